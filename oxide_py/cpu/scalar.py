"""Code that runs one thread at a time: every called function, and a kernel's quick form.

The kernel's `step` is a loop over the block's threads. Each runs from its resume point to its
next stop.
"""

from __future__ import annotations

from collections.abc import Callable

from . import native
from .flow import Block
from .ir import Code, Library, Slot, Value
from .isa.memory import Access
from .program import Program, Routine
from .state import Outcome, Wait
from .syntax import Register
from .threads import Threads


def define_step(library: Library, program: Program, backwards: bool) -> None:
    code = library.define("step", "void", "i64")
    thread = Thread(program, program.kernel, code)
    worker, done = thread.worker, code.label()
    threads = worker.launch.fixed("threads")
    with code.count(threads) as turn:
        index = threads - 1 - turn if backwards else turn
        points = [thread.labels[block] for block in thread.flow.resume_points]
        if thread.flow.has_stops:
            code.jump_if(worker.get("wait", index).ne(Wait.READY), done)
        worker.set("thread", index)
        thread.begin(index)
        if thread.flow.has_stops:
            code.switch(worker.get("resume", index), points[0], points)
        thread.write_blocks(thread.flow.blocks, done)
    code.ret()


def define_functions(library: Library, program: Program) -> None:
    """Each takes the worker, the thread, its frame's start and its parameters' addresses."""
    for routine in program.routines.values():
        cold = "cold" if routine.flow.blocks[0].doomed else ""
        types = ["i64", "i32", "i32", *["i32"] * len(routine.parameters)]
        code = library.define(routine.symbol, "void", *types, attributes=cold)
        thread = Thread(program, routine, code)
        _, index, stack, *places = code.parameters
        thread.begin(index, stack)
        thread.places = dict(zip(routine.parameters, places, strict=True))
        if program.recursive:
            thread.check_stack(stack + routine.frame_bytes)
            host_stack = Slot(code, "i8").pointer.cast("ptrtoint", "i64")
            thread.fault_if(host_stack < thread.worker.get("floor"), Outcome.STACK_OVERFLOW)
            thread.burn_fuel()
        thread.write_blocks(thread.flow.blocks, code.label())
        code.ret()


class Thread(Threads):
    lanes = 1

    def __init__(self, program: Program, routine: Routine, code: Code) -> None:
        super().__init__(program, routine, code)
        self._slots: dict[Register, Slot] = {}
        self._faults: dict[Outcome, str] = {}

    def write_blocks(self, blocks: list[Block], done: str, index: Slot | None = None) -> None:
        """With `index`, which thread this is becomes known only on entry to a block."""
        code, flow = self.code, self.flow
        headers = {header for _, header in flow.back_edges()}
        for block in blocks:
            code.place(self.labels[block])
            if index:
                self.begin(index.get())
            if block is flow.blocks[0]:
                for register in flow.members(block.live_in):
                    self._slot(register).set(0)
            if block in headers:
                self.burn_fuel()
            last, targets = self.run(block), [self.labels[to] for to in block.successors]
            if block.end == "jump":
                code.jump(targets[0])
            elif block.end == "branch" and last is not None:
                taken, other = (to.doomed for to in block.successors)
                code.branch(last, targets[0], targets[1], None if taken == other else other)
            elif block.end == "table" and last is not None:
                code.switch(last, done, targets)
            elif block.end == "fault":
                code.end("unreachable")
            else:
                self.pause(block, last)
                code.jump(done)
        for outcome, label in self._faults.items():
            code.place(label)
            native.leave(self.worker, outcome)
            code.end("unreachable")
        code.place(done)

    def _slot(self, register: Register) -> Slot:
        if register not in self._slots:
            self._slots[register] = Slot(self.code, f"i{register.bits}")
        return self._slots[register]

    def get_register(self, register: Register) -> Value:
        return self._slot(register).get()

    def set_register(self, register: Register, value: Value, block: Block) -> None:
        self._slot(register).set(value)

    def running(self) -> Value:
        return self.code.constant("i1", 1)

    def load(self, where: Access, type: str, count: int, ordered: bool) -> list[Value]:
        loaded = self.address(where).load(type, count, ordered)
        return [loaded.lane(index) for index in range(count)]

    def store(self, where: Access, values: list[Value], ordered: bool) -> None:
        self.address(where).store(self.code.gather(values), ordered)

    def pick(self, row: Value, lane: Value) -> Value:
        return (row + lane.resize(64) * 4).load("i32")

    def store_own(self, address: Value, value: Value) -> None:
        address.store(value)

    def each(self, function: Callable[..., Value], *values: Value) -> Value:
        return function(*values)

    def for_each(self, function: Callable[..., object], *values: Value) -> None:
        function(*values)

    def fault_if(self, condition: Value, outcome: Outcome) -> None:
        label = self._faults.setdefault(outcome, self.code.label())
        self.code.jump_if(condition, label, likely=False)
