"""Gives an index a register of its own, where a loop goes on to reuse the one that it has.

`shapes` and `recompute` know one thing of each register, so without this they would know nothing
of an index that is later a loop's counter, nor of any address that is made from it.
"""

from __future__ import annotations

from .flow import Block, Flow, Step
from .recompute import INDEX_OPCODES
from .syntax import Instruction, Operand, Register, Special, substitute


class FirstValues:
    """A register is *intact* where nothing but its first writer can have written it last."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        writers = flow.writer_counts()
        first_writers: dict[Register, Step] = {}
        for step in flow.steps():
            for register in step.writes:
                first_writers.setdefault(register, step)
        self._writers = {
            step
            for register, step in first_writers.items()
            if writers[register] > 1 and _makes_index(step)
        }
        self._copies: dict[Operand, Operand] = {
            register: Register(register.name, register.bits)
            for step in self._writers
            for register in step.writes
        }

    def separate(self) -> None:
        """Has each first writer fill a copy too, which is read wherever the register is intact."""
        if not self._writers:
            return
        for block, intact in self._intact_on_entry().items():
            steps = []
            for step in block.steps:
                steps += self._rewritten(step, intact)
                intact = self._after(step, intact)
            block.steps = steps

    def _after(self, step: Step, intact: int) -> int:
        written = self._flow.set_of(step.writes)
        return intact | written if step in self._writers else intact & ~written

    def _intact_on_entry(self) -> dict[Block, int]:
        blocks = self._flow.blocks
        on_entry = dict.fromkeys(blocks, -1) | {blocks[0]: 0}
        before = None
        while on_entry != before:
            before = dict(on_entry)
            for block in blocks:
                intact = on_entry[block]
                for step in block.steps:
                    intact = self._after(step, intact)
                for successor in block.successors:
                    on_entry[successor] &= intact
        return on_entry

    def _rewritten(self, step: Step, intact: int) -> list[Step]:
        names: dict[Operand, Operand] = {
            r: self._copies[r] for r in step.reads if self._flow.set_of([r]) & intact
        }
        # A stop's instruction is also that of the arrival before it.
        if step.rule.arrive or not (names or step in self._writers):
            return [step]
        instruction, count = step.instruction, int(step.rule.writes)
        targets = instruction.operands[:count]
        sources = [
            substitute(o, lambda it: names.get(it, it)) for o in instruction.operands[count:]
        ]
        if step not in self._writers:
            return [Step(instruction._replace(operands=(*targets, *sources)))]
        (register,) = step.writes
        copy = self._copies[register]
        move = Instruction(f"mov.b{register.bits}", (register, copy), None, instruction.line)
        return [Step(instruction._replace(operands=(copy, *sources))), Step(move)]


def _makes_index(step: Step) -> bool:
    return (
        step.instruction.opcode in INDEX_OPCODES
        and [*step.instruction.operands[:1]] == step.writes
        and step.writes[0].bits in (32, 64)
        and any(isinstance(source, Register | Special) for source in step.sources)
    )
