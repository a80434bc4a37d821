"""Direct calls, in the form that `link` gives them: `call callee, stack, results..., arguments...`.

Every result and argument is memory in the local window, and the callee gets its address.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import native
from ..ir import Value
from ..state import Outcome
from ..syntax import Callee
from .op import Op
from .table import rule


def _vprintf(op: Op, result: Value, format: Value, arguments: Value) -> None:
    worker = op.threads.worker
    text = format.load("i64")
    result.store(op.code.constant("i32", -1))
    with op.code.when(text.ne(0)):
        op.code.call(
            native.routines()["call_host"], "void", worker.base, text, arguments.load("i64")
        )
        status = worker.get("request").resize(32)
        with op.code.when(status.compare("slt", 0)):
            native.leave(worker, Outcome.ILLEGAL_ADDRESS)
        result.store(status)


def _assert_fail(op: Op, *_: Value) -> None:
    native.leave(op.threads.worker, Outcome.ASSERTION_FAILURE)


# What the driver supplies, with the number of results and arguments together.
SYSTEM_CALLS: dict[str, tuple[int, Callable[..., None]]] = {
    "vprintf": (3, _vprintf),
    "__assertfail": (5, _assert_fail),
}


@rule("call", "", "uni?", writes=False)
def call(op: Op) -> None:
    threads, callee = op.threads, op.operands[0]
    assert isinstance(callee, Callee)
    addresses = op.sources(len(op.operands) - 1)
    threads.check_alignment()

    def run(thread: Value, stack: Value, *places: Value) -> None:
        threads.worker.set("thread", thread)
        if callee.name in threads.program.routines:
            name = threads.program.routines[callee.name].symbol
            op.code.call(name, "void", threads.worker.base, thread, stack, *places)
        else:
            local = threads.window("local")[0]
            SYSTEM_CALLS[callee.name][1](op, *(local + place.resize(64) for place in places))

    threads.for_each(run, threads.index, *addresses)
    threads.worker.set("thread", threads.first)  # for a gang's later faults
