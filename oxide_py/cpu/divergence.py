"""What is known before a gang of threads runs in lockstep.

A gang runs the earliest block at which it has threads, so those that skip ahead wait there for
the rest. From the blocks at which threads may be waiting follows everything else: a register is
one scalar for the whole gang unless it comes from something that has no `Shape`, or is written
while a waiting thread still needs its old value.
"""

from __future__ import annotations

from . import shapes
from .flow import Block, Flow, Step
from .program import GANG, Program
from .shapes import Layout, Shape
from .syntax import Address, Callee, Operand, Register, Special, Variable


class Divergence:
    def __init__(self, program: Program, layout: Layout) -> None:
        self._routine, self._layout = program.kernel, layout
        self._flow = flow = program.kernel.flow
        self._blocks = [block for block in flow.blocks if not block.doomed]
        self._settled = self._find_settled()
        self._shapes: dict[Register, Shape | None] = {
            **dict.fromkeys(flow.members(flow.blocks[0].live_in), shapes.constant(0)),
            **dict.fromkeys(flow.members(flow.set_of(program.saved) & ~self._settled)),
        }
        # The later blocks that may have threads when a block's turn comes.
        self.waiting: dict[Block, set[Block]] = {block: set() for block in self._blocks}
        while self._spread_shapes() | self._spread_waiting():
            pass

    def _shape(self, operand: Operand) -> Shape | None:
        if isinstance(operand, Register):
            return self._shapes.get(operand)
        if isinstance(operand, int):
            return shapes.constant(operand)
        if isinstance(operand, Special):
            return shapes.special(operand.name, self._layout)
        if isinstance(operand, Variable | Callee) and operand not in self._routine.frame:
            return Shape()
        return None

    def stride(self, operand: Operand) -> int | None:
        """By how much it is sure to grow from one thread to the next."""
        shape = self._shape(operand)
        return shape.stride if shape else None

    def varies(self, operand: Operand) -> bool:
        return isinstance(operand, Register | Special | Variable) and self.stride(operand) != 0

    def _find_settled(self) -> int:
        """Registers that only ever get one value in a thread, however often they are written."""
        flow, settled = self._flow, 0
        writers = flow.writer_counts()
        for step in flow.steps():
            reads_memory = step.instruction.opcode in ("ld", "ldu", "mbarrier")
            if (
                step.rule.pure
                and not (reads_memory and set(step.sources) - {*self._routine.parameters})
                and not flow.set_of(step.reads) & ~settled
                and not step.reads_clock
            ):
                settled |= flow.set_of(r for r in step.writes if writers[r] == 1)
        return settled

    def needed_elsewhere(self, block: Block) -> int:
        """The registers that waiting threads need kept while a block runs."""
        live = 0
        for other in self.waiting[block]:
            live |= other.live_in
        return live

    def splits(self, block: Block) -> bool:
        """Whether the threads that survive a block may leave it by different ways."""
        ways = {successor for successor in block.successors if not successor.doomed}
        return (
            len(ways) > 1 and block.last is not None and any(map(self.varies, block.last.sources))
        )

    def _spread_shapes(self) -> bool:
        before, bits = dict(self._shapes), self._flow.bits
        for block in self._blocks:
            needed = self.needed_elsewhere(block) & ~self._settled
            for step in block.steps:
                result = self._result(step)
                for register in step.writes:
                    shape = None if bits[register] & needed else result
                    self._shapes[register] = shapes.join(self._shapes.get(register, shape), shape)
        return self._shapes != before

    def _result(self, step: Step) -> Shape | None:
        if not step.rule.pure or not step.writes:
            return None
        if shape := shapes.of_result(step.instruction, self._shape):
            return shape
        return None if any(map(self.varies, [*step.sources, *step.reads])) else Shape()

    def _spread_waiting(self) -> bool:
        changed = False
        for block in self._blocks:
            ways = {to for to in block.successors if not to.doomed and block.end != "stop"}
            outcomes = [ways] if self.splits(block) else [{way} for way in ways]
            for arrivals in (set(), *outcomes):
                if candidates := self.waiting[block] | arrivals:
                    first = earliest(candidates)
                    candidates.remove(first)
                    changed |= not candidates <= self.waiting[first]
                    self.waiting[first] |= candidates
        return changed


def earliest(blocks: set[Block]) -> Block:
    return min(blocks, key=lambda block: block.position)


class Strides:
    """Guesses by how much a register grows from one thread to the next.

    A guess only chooses which pattern a memory access tests for, so a wrong one costs time alone.
    """

    def __init__(self, flow: Flow, proved: Divergence) -> None:
        self._proved = proved
        self._known: dict[Register, int | None] = {}
        self._shifted: dict[Operand, int] = {}  # the low bits in which a right shift's lanes differ
        for step in flow.steps():
            stride = self._guess(step)
            for register in step.writes:
                if not self._known.get(register):
                    self._known[register] = stride

    def of(self, operand: Operand) -> int | None:
        if isinstance(operand, Address):
            return self.of(operand.base)
        if (stride := self._proved.stride(operand)) is not None:
            return stride
        if isinstance(operand, Register):
            return self._known.get(operand, 0)
        if isinstance(operand, Special):
            return int(operand.name in ("tid.x", "laneid"))
        return None if isinstance(operand, Variable) and operand.space == "local" else 0

    def _guess(self, step: Step) -> int | None:
        opcode, sources = step.instruction.opcode, step.instruction.operands[1:]
        if opcode in ("selp", "min", "max"):  # usually a clamp that does nothing
            return self.of(sources[0]) or self.of(sources[1]) if len(sources) > 1 else None
        match opcode, step.instruction.operands:  # `x / 16 * 8` arrives as `x >> 1 & ~7`
            case "shr", (target, source, int(count)):
                self._shifted[target] = ((self.of(source) or -1) * GANG - 1) >> (count & 63)
            case "and", (_, source, int(mask)) if not mask & self._shifted.get(source, -1):
                return 0
        strides = [stride for stride in map(self.of, sources) if stride is not None]
        if not step.rule.pure or len(strides) < len(sources):
            return None
        if not any(strides):
            return 0
        if opcode in ("mov", "cvt", "cvta", "add", "or"):
            return sum(strides)
        if opcode == "sub":
            return strides[0] - sum(strides[1:])
        if opcode == "mad" and not any(strides[:2]):
            return sum(strides)
        constant, stride = sources[1] if len(sources) > 1 else None, strides[0]
        if not isinstance(constant, int):
            return stride if opcode in ("and", "rem") else None
        span = stride * GANG
        match opcode:
            case "mul" | "mad":
                return stride * constant + sum(strides[2:])
            case "shl":
                return stride << (constant & 63)
            case "shr" | "div":
                divisor = 1 << (constant & 63) if opcode == "shr" else constant or 1
                return stride // divisor if stride % divisor == 0 or divisor >= span else None
            case "rem":
                return stride if constant >= span else None
            case "and":
                kept = constant & span - stride
                return stride if kept == span - stride else None if kept else 0
        return None
