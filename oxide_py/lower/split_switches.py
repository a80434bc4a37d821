"""Turns the cases that panic in a `switch` on a length back into checks, which can be proved.

LLVM makes one such `switch` out of the checks in `c[0] + c[1]`.
"""

from __future__ import annotations

import re
from collections import defaultdict

from ..ir import text
from ..ir.flow import Flow
from ..ir.instruction import Phi
from ..ir.model import Block
from ..proof.branches import panicking_blocks
from .unit import Unit

_MOST_CHECKS = 16
_SWITCH = re.compile(rf"i64 (.*), label (%{text.NAME}) \[(.*)\]")
_CASE = re.compile(rf"i64 (-?\d+), label (%{text.NAME})")


def split_switches(unit: Unit) -> None:
    for function in unit.module.definitions():
        if any(it.instructions[-1].opcode == "switch" for it in function.blocks):
            flow = Flow(function)
            panicking = panicking_blocks(flow)
            function.body = [new for it in function.blocks for new in _split(it, flow, panicking)]


def _split(block: Block, flow: Flow, panicking: set[str]) -> list[Block]:
    switch, label = block.instructions[-1], f"%{block.label}"
    if switch.opcode != "switch" or not (parts := _SWITCH.fullmatch(switch.operands)):
        return [block]
    value, default, listed = parts.groups()
    cases = _CASE.findall(listed)
    # The proof of `!= 0` is what lets those of the other cases take the value for a length.
    checks = sorted((it for it in cases if it[1] in panicking), key=lambda it: it[0] != "0")
    if default in panicking or not 0 < len(checks) <= _MOST_CHECKS:
        return [block]

    blocks, sources = [block], defaultdict(list)
    block.instructions.pop()
    for number, (constant, target) in enumerate(checks):
        fails, following = (text.derived(label, f"{it}{number}") for it in ("fails", "case"))
        sources[target].append(f"%{blocks[-1].label}")
        blocks[-1].instructions += [
            switch.beside(f"{fails} = icmp eq i64 {value}, {constant}"),
            switch.beside(f"br i1 {fails}, label {target}, label {following}"),
        ]
        blocks.append(Block(following[1:], []))
    rest = " ".join(f"i64 {it}, label {to}" for it, to in cases if to not in panicking)
    switch.metadata.pop("prof", None)  # it has a weight for each case
    switch.opcode = "switch" if rest else "br"
    switch.operands = f"i64 {value}, label {default} [ {rest} ]" if rest else f"label {default}"
    blocks[-1].instructions.append(switch)

    for successor in flow.successors[label]:
        for instruction in flow.blocks[successor].instructions:
            if instruction.opcode == "phi":
                phi, left = Phi.parse(instruction.operands), iter(sources[successor])
                moved = [
                    (it, next(left, following) if source == label else source)
                    for it, source in phi.sources
                ]
                instruction.operands = str(phi._replace(sources=moved))
    return blocks
