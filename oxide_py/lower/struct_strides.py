"""Spells a step over structs as one over their bytes, whose size the later passes can read."""

from __future__ import annotations

from ..ir import llvm, text
from .unit import Unit


def struct_strides(unit: Unit) -> None:
    steps = []
    for instruction in unit.module.instructions():
        if instruction.opcode == "getelementptr":
            element, *rest = text.split(instruction.operands)
            *flags, kind = text.words(element)
            if len(rest) == 2 and ("%" in kind or "{" in kind):
                steps.append((instruction, flags, kind, rest))
    if not steps:
        return
    sizes = llvm.sizes_of({kind for _, _, kind, _ in steps}, unit.module)
    for instruction, flags, kind, rest in steps:
        instruction.operands = ", ".join([" ".join([*flags, f"[{sizes[kind]} x i8]"]), *rest])
