"""The routines that the compiler adds to a module, whose accesses are not the program's.

One reports a panic. The others each stand for one atomic operation: a byte's, say, as a loop on the
word around it. The sanitizer checks that operation in their place, where it is called.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..bundle.panic_record import REPORTER
from ..cpu.isa.op import Op
from ..cpu.isa.table import rule
from ..cpu.syntax import Address, Callee, Function, Instruction, Operand, Statement, Unit, leaves

_ATOMIC = re.compile(
    r"oxide_atomic_(?P<operation>\w+?)_(?P<type>i\d+|half|float|double|ptr)"
    r"_(?P<ordering>\w+?)_(?P<scope>cta|gpu|sys)_"
)
_BITS = {"half": 16, "float": 32, "double": 64, "ptr": 64}
_ACQUIRING, _RELEASING = ({way, "acq_rel", "seq_cst"} for way in ("acquire", "release"))


@rule("<load>|<store>|<update>", "b8|b16|b32|b64", "relaxed|acquire|release cta?", writes=False)
def _marker(op: Op) -> None:
    """No PTX can spell these. They do nothing, and say what the call beside them does."""


def mark_helpers(unit: Unit) -> set[int]:
    """Adds those markers, and gives the PTX lines that are not to be checked."""
    lines: set[int] = set()
    for function in unit.functions.values():
        if function.name == REPORTER or _ATOMIC.match(function.name):
            lines.update(instruction.line for instruction in function.instructions())
        else:
            mark_calls(function)
    return lines


def mark_calls(function: Function) -> None:
    if function.body:
        function.body[:] = _marked(function.body)


def _marked(body: list[Statement]) -> Iterator[Statement]:
    stored: dict[Operand, Operand] = {}
    for statement in body:
        if not isinstance(statement, Instruction):
            yield statement
            continue
        operands = [*leaves(*statement.operands)]
        if statement.mnemonic.startswith("st.param") and len(operands) == 2:
            stored[operands[0]] = operands[1]
        names = (_ATOMIC.match(it.name) if isinstance(it, Callee) else None for it in operands)
        at, name = next(((at, name) for at, name in enumerate(names) if name), (0, None))
        if name is None or statement.opcode != "call":
            yield statement
            continue
        kind = name["operation"] if name["operation"] in ("load", "store") else "update"
        bits, scope = _BITS.get(name["type"]) or name["type"][1:], ".cta" * (name["scope"] == "cta")
        marker = statement._replace(operands=(Address(stored[operands[at + 1]], 0),))
        # It releases before anyone can see its write, and acquires once it has read.
        order = "release" if name["ordering"] in _RELEASING and kind != "load" else "relaxed"
        yield marker._replace(mnemonic=f"<{kind}>.{order}{scope}.b{bits}")
        yield statement
        if kind != "store":
            order = "acquire" if name["ordering"] in _ACQUIRING else "relaxed"
            yield marker._replace(mnemonic=f"<load>.{order}{scope}.b{bits}")
