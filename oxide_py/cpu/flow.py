"""A function as basic blocks, in an order that keeps each loop together, with live registers.

A *stop* is where a thread may have to wait for others: a barrier, a warp operation, or the end of
an iteration of a loop that polls. It ends a block, and the thread resumes at the next.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from .errors import PtxError
from .isa import Rule, find_rule
from .isa.integers import CARRY, reads_carry, writes_carry
from .isa.special import CLOCKS
from .isa.table import split
from .syntax import Callee, Group, Instruction, Label, Operand, Register, Special, Statement, leaves

End = Literal["jump", "branch", "table", "stop", "ret", "exit", "fault"]

_IDEMPOTENT = {"cas", "exch", "and", "or", "min", "max"}


class Step:
    """An instruction without its guard, and the registers that it touches."""

    __slots__ = ("instruction", "reads", "rule", "sources", "writes")

    def __init__(self, instruction: Instruction, completes: bool = True) -> None:
        self.instruction = instruction
        self.rule: Rule = find_rule(instruction)
        first = int(self.rule.writes)
        self.sources = list(leaves(*instruction.operands[first:]))
        self.reads = _registers(self.sources) + [CARRY] * reads_carry(instruction)
        self.writes = _registers(leaves(*instruction.operands[: first * completes]))
        self.writes += [CARRY] * writes_carry(instruction)

    @property
    def reads_clock(self) -> bool:
        return any(isinstance(it, Special) and it.name in CLOCKS for it in self.sources)

    @property
    def callee(self) -> str | None:
        first = self.sources[0] if self.instruction.mnemonic == "call" else None
        return first.name if isinstance(first, Callee) else None


class Block:
    """`last` is a branch's condition, a table's index, or the arrival at a stop."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.end: End = "ret"
        self.last: Step | None = None
        self.successors: list[Block] = []  # for a branch: taken, not taken
        self.position = 0
        self.doomed = (
            False  # a thread that gets here never finishes, and so neither does the launch
        )
        self.live_in = self.live_out = 0

    def finish(self, end: End, *successors: Block, last: Step | None = None) -> Block:
        self.end, self.successors, self.last = end, list(successors), last
        return self

    @property
    def ends_in_warp_operation(self) -> bool:
        if self.end != "stop" or self.last is None:
            return False
        opcode, _, modifiers = split(self.last.instruction.mnemonic)
        return opcode not in ("bar", "barrier") or "warp" in modifiers

    @property
    def all_steps(self) -> list[Step]:
        return [*self.steps, self.last] if self.last else self.steps


class Flow:
    """Sets of registers are integers, with one bit for each."""

    def __init__(
        self,
        body: Iterable[Statement],
        returns: Callable[[str], bool],
        polls: Callable[[str], bool],
    ) -> None:
        entry = _split(body, returns)
        self.blocks = _ordered(entry)
        self.bits: dict[Register, int] = {}
        self.used = {r for step in self.steps() for r in step.reads}
        self._callee_polls = polls
        self.yields = self._add_yields()
        if self.yields:
            self.blocks = _ordered(entry)
        self.resume_points = [entry] + [b.successors[0] for b in self.blocks if b.end == "stop"]
        self.has_stops = len(self.resume_points) > 1
        self.has_loops = any(self.back_edges())

    def steps(self) -> Iterator[Step]:
        return (step for block in self.blocks for step in block.all_steps)

    def back_edges(self) -> Iterator[tuple[Block, Block]]:
        return ((b, to) for b in self.blocks for to in b.successors if to.position <= b.position)

    def polls(self, blocks: Iterable[Block], deeply: bool = True) -> bool:
        """Whether these blocks look at something that another thread may change."""
        return any(
            (step.rule.polls and (not step.writes or not self.used.isdisjoint(step.writes)))
            or (deeply and step.callee is not None and self._callee_polls(step.callee))
            for block in blocks
            if not block.doomed
            for step in block.steps
        )

    def _add_yields(self) -> bool:
        edges = [
            (latch, header)
            for latch, header in self.back_edges()
            if self.polls(self.blocks[header.position : latch.position + 1])
        ]
        for latch, header in edges:
            pause = Block().finish("stop", Block().finish("jump", header))
            latch.successors = [pause if to is header else to for to in latch.successors]
        return bool(edges)

    def loop_of(self, pause: Block) -> list[Block]:
        """The blocks of the polling loop in which threads pause here."""
        header = pause.successors[0].successors[0]
        last = max(latch.position for latch, to in self.back_edges() if to is header)
        return self.blocks[header.position : last + 1]

    def spins(self, pause: Block) -> bool:
        """Whether another turn of a polling loop can change nothing that the last did not."""
        loop = self.loop_of(pause)
        steps = [step for block in loop for step in block.all_steps]
        written = self.set_of(register for step in steps for register in step.writes)
        loaded = 0  # the registers that depend on memory
        for step in steps:
            if (
                step.rule.polls
                or step.instruction.opcode == "ld"
                or self.set_of(step.reads) & loaded
            ):
                loaded |= self.set_of(step.writes)

        def is_idle(step: Step) -> bool:
            opcode, _, modifiers = split(step.instruction.mnemonic)
            if opcode == "atom":
                repeats = not _IDEMPOTENT.isdisjoint(modifiers)
                return repeats and not self.set_of(step.reads) & loaded
            if step.reads_clock:
                return False
            return step.rule.pure and opcode not in ("st", "red", "call", "cp")

        return not loop[0].live_in & written and all(map(is_idle, steps))

    def writer_counts(self) -> Counter[Register]:
        """How many steps write each register. One that is repeated after stops counts once."""
        return Counter(register for step in set(self.steps()) for register in step.writes)

    def find_live_registers(self) -> None:
        live = self._liveness(past_stops=True)
        for block in self.blocks:
            block.live_in = live[block]
            for successor in block.successors:
                block.live_out |= live[successor]

    def needed_before_stops(self) -> dict[Block, int]:
        """The registers that a thread may read between a block's start and its next stop."""
        return self._liveness(past_stops=False)

    def _liveness(self, past_stops: bool) -> dict[Block, int]:
        summaries = []
        for block in reversed(self.blocks):
            reads = writes = 0
            for step in reversed(block.all_steps):
                written = self.set_of(step.writes)
                reads, writes = reads & ~written | self.set_of(step.reads), writes | written
            summaries.append((block, reads, writes))
        live_in, changed = dict.fromkeys(self.blocks, 0), True
        while changed:
            changed = False
            for block, live, writes in summaries:
                for successor in block.successors if past_stops or block.end != "stop" else ():
                    live |= live_in[successor] & ~writes
                changed |= live != live_in[block]
                live_in[block] = live
        return live_in

    def set_of(self, registers: Iterable[Register]) -> int:
        result = 0
        for register in registers:
            if register not in self.bits:
                self.bits[register] = 1 << len(self.bits)
            result |= self.bits[register]
        return result

    def members(self, registers: int) -> list[Register]:
        return [register for register, bit in self.bits.items() if registers & bit]


def _registers(operands: Iterable[Operand]) -> list[Register]:
    return [operand for operand in operands if isinstance(operand, Register)]


def _split(body: Iterable[Statement], returns: Callable[[str], bool]) -> Block:
    labelled: dict[Label, Block] = {}

    def target(label: Operand, line: int = 0) -> Block:
        if not isinstance(label, Label):
            raise PtxError("a branch needs a label", line)
        return labelled.setdefault(label, Block())

    entry = block = Block()
    for statement in body:
        if isinstance(statement, Label):
            block = block.finish("jump", target(statement)).successors[0]
            continue
        opcode, operands, line = statement.opcode, statement.operands, statement.line
        after = Block()
        if statement.guard is not None:
            taken = target(operands[0], line) if opcode == "bra" and operands else Block()
            test = Step(Instruction("bra", (statement.guard,), None, line))
            block.finish("branch", taken, after, last=test)
            block = Block() if opcode == "bra" else taken
        step = Step(statement)
        if opcode == "bra":
            block.finish("jump", target(operands[0] if operands else None, line))
        elif opcode == "brx":
            if len(operands) != 2 or not isinstance(operands[1], Group):
                raise PtxError("`brx.idx` needs an index and a list of targets", line)
            block.finish("table", *(target(label, line) for label in operands[1].items), last=step)
        elif opcode in ("ret", "exit"):
            block.finish("ret" if opcode == "ret" else "exit")
        elif opcode in ("trap", "brkpt", "<bad call>") or (
            step.callee and not returns(step.callee)
        ):
            block.finish("fault").steps.append(step)
        else:
            if step.rule.arrive:
                arrival = Step(statement, completes=False)
                block = block.finish("stop", Block(), last=arrival).successors[0]
            block.steps.append(step)
            if statement.guard is None:
                continue
            block.finish("jump", after)
        block = after
    return entry


def _ordered(entry: Block) -> list[Block]:
    """Reverse postorder, with each loop's blocks together and the doomed ones last."""
    blocks: list[Block] = []
    predecessors: dict[Block, list[Block]] = {entry: []}
    stack = [(entry, iter(entry.successors))]
    while stack:
        block, successors = stack[-1]
        successor = next(successors, None)
        if successor is None:
            blocks.append(stack.pop()[0])
            continue
        if successor not in predecessors:
            stack.append((successor, iter(successor.successors)))
        predecessors.setdefault(successor, []).append(block)
    blocks.reverse()
    rank = {block: index for index, block in enumerate(blocks)}

    def ancestors(starts: list[Block], above: int) -> set[Block]:
        found: set[Block] = set()
        while starts:
            if (block := starts.pop()) not in found and rank[block] > above:
                found.add(block)
                starts += predecessors[block]
        return found

    finishing = ancestors([b for b in blocks if b.end in ("ret", "exit", "stop")], -1)
    headers: dict[Block, list[int]] = {block: [] for block in blocks}
    for block in blocks:
        block.doomed = block not in finishing
        latches = [other for other in predecessors[block] if rank[other] > rank[block]]
        for member in {block, *ancestors(latches, rank[block])}:
            headers[member].append(rank[block])
    blocks.sort(key=lambda block: (block.doomed, headers[block]))
    for position, block in enumerate(blocks):
        block.position = position
    return blocks
