"""A gang's loads and stores.

Sixteen addresses are usually equal or evenly spaced, and then one host instruction serves them
all. A *run* of instructions tests once for the spacings that `Strides` expects of its accesses.
Any other access goes lane by lane.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import native
from .divergence import Divergence, Strides
from .flow import Step
from .ir import Value, bits_of, spell
from .isa.memory import Access, access, is_ordered, state_space, vector_length
from .isa.op import Op
from .program import GANG
from .progressions import Progressions
from .state import Outcome, WorkerRecord
from .syntax import Instruction, Register, leaves
from .watcher import PROBE

if TYPE_CHECKING:
    from .gang import Gang

_ADDRESS_OPERAND = {"ld": 1, "st": 0}
_WIDEST_SPACING = 4  # in elements; beyond it, a vector would be mostly gaps
_MOST_COLUMNS = 32  # accesses with wider spacing that are written out, at sixteen moves each
# Steps between two accesses of a run. If its test fails, they too go thread by thread.
_LONGEST_GAP = 8
_PREFETCH_BYTES, _WHOLE_PREFETCH_BYTES = 2048, 256


def _is_close(stride: int, size: int, count: int) -> bool:
    return 0 <= stride <= size * max(count, _WIDEST_SPACING)


def _transposed(rows: list[Value]) -> list[Value]:
    """Two 4x4 squares side by side, by the host's own shuffles. LLVM finds far worse ones."""

    def unpack(first: Value, second: Value, order: tuple[int, ...]) -> list[Value]:
        return [first.shuffle([at + i + j for i in (0, 4) for j in order], second) for at in (0, 2)]

    upper, lower = (unpack(rows[at], rows[at + 1], (0, 8, 1, 9)) for at in (0, 2))
    return [row for pair in zip(upper, lower, strict=True) for row in unpack(*pair, (0, 1, 8, 9))]


def _load_fours(start: Value, type: str) -> list[Value]:
    """Four consecutive 32-bit words for each thread of a whole gang."""
    join, fours = start.code.concatenate, [(start + 16 * i).load(type, 4) for i in range(GANG)]
    halves = (_transposed([join(fours[at + i :: 4][:2]) for i in range(4)]) for at in (0, 8))
    return [join(pair) for pair in zip(*halves, strict=True)]


def _store_fours(start: Value, values: list[Value]) -> None:
    for at in (0, 8):
        rows = _transposed([value.spread(GANG).shuffle(range(at, at + 8)) for value in values])
        for thread in range(8):
            lanes = range(4, 8) if thread >= 4 else range(4)
            (start + 16 * (at + thread)).store(rows[thread % 4].shuffle(lanes))


def choose_words(row: Value, lanes: Value) -> Value:
    """Each lane's choice among 32 words.

    Eight at a time: LLVM knows that as one AVX2 permutation, and takes any more through the stack.
    """
    code, eights = row.code, [(row + 32 * index).load("i32", 8) for index in range(4)]

    def choose(lane: Value) -> Value:
        position, is_odd = lane % 8, (lane & 8).ne(0)
        positions = [position.lane(index) for index in range(8)]
        a, b, c, d = (code.gather([eight.lane(at) for at in positions]) for eight in eights)
        return (lane & 16).ne(0).select(is_odd.select(d, c), is_odd.select(b, a))

    return code.concatenate([choose(lanes.shuffle(range(at, at + 8))) for at in range(0, GANG, 8)])


class GangMemory:
    def __init__(self, gang: Gang, known: Divergence) -> None:
        self._gang, self._code = gang, gang.code
        self._known, self._strides = known, Strides(gang.flow)
        self.progressions = Progressions(gang, known, self._strides)
        self._columns = 0
        # For each access of the current run: the first lane's address, and the stride.
        self._tested: dict[Instruction, tuple[Value, int]] = {}

    def _spaced_pointer(self, step: Step) -> Register | None:
        """The register that a load or store goes through, if it is likely to be evenly spaced."""
        if step.instruction.opcode not in _ADDRESS_OPERAND:
            return None
        op = Op(self._gang, step.instruction)
        pointer = next(leaves(op.operand(_ADDRESS_OPERAND[op.opcode])), None)
        if is_ordered(op) or not isinstance(pointer, Register) or not self._known.varies(pointer):
            return None
        stride, size, count = self._strides.of(pointer), op.bits // 8, vector_length(op)
        if stride is None or stride % (size * count):
            return None
        if pointer.bits < 32 or (pointer.bits == 32 and state_space(op) in ("", "global")):
            return None
        if _is_close(stride, size, count):
            return pointer
        if self._gang.is_whole and count == 1 and self._columns < _MOST_COLUMNS:
            self._columns += 1
            return pointer
        return None

    def runs(self, steps: list[Step]) -> Iterator[tuple[range, list[Step]]]:
        """Divides a block's steps into runs, whose pointers are all known at their start."""
        start = end = 0
        accesses: list[Step] = []
        written: set[Register] = set()
        for index, step in enumerate(steps):
            if pointer := self._spaced_pointer(step):
                between = sum(other.instruction.mnemonic != PROBE for other in steps[end:index])
                if not accesses or pointer in written or between > _LONGEST_GAP:
                    yield range(start, end), accesses
                    start, accesses, written = index, [], set()
                    while start > end and steps[start - 1].instruction.mnemonic == PROBE:
                        start -= 1  # so that an access's probes know its spacing too
                    yield range(end, start), []
                accesses.append(step)
                end = index + 1
            written.update(step.writes)
        yield range(start, end), accesses
        yield range(end, len(steps)), []

    def test(self, accesses: list[Step]) -> Value:
        """Whether these are aligned and spaced as expected, which is assumed until `forget`."""
        gang, code = self._gang, self._code
        firsts: dict[object, Value] = {}
        holds, skewed = code.constant("i1", 1), code.constant("i32", 0)
        for step in accesses:
            op = Op(gang, step.instruction)
            where = access(op, _ADDRESS_OPERAND[op.opcode], op.bits // 8 * vector_length(op))
            assert isinstance(where.origin, Register)
            stride = self._strides.of(where.origin) or 0
            if (key := (where.origin, where.pointer.type)) not in firsts:
                firsts[key], is_even = self.progressions.of(where.origin, where.pointer).start()
                holds &= is_even
            skewed |= firsts[key].resize(32) + where.offset % where.align & where.align - 1
            start = gang.host_address(where.space, firsts[key]) + where.offset
            self._tested[step.instruction] = start, stride
        return holds & skewed.eq(0)

    def spacing(self, instruction: Instruction, where: Access) -> tuple[Value, int] | None:
        """The first lane's address and the stride, if the lanes are sure to be evenly spaced."""
        if instruction in self._tested:
            return self._tested[instruction]
        if where.pointer.lanes == 1:
            return self._gang.host_address(where.space, where.pointer) + where.offset, 0
        return None

    def forget(self) -> None:
        self._tested.clear()

    def load(self, where: Access, type: str, count: int, ordered: bool) -> list[Value]:
        size = bits_of(type) // 8
        if self._gang.instruction in self._tested:
            start, stride = self._tested[self._gang.instruction]
        elif where.pointer.lanes == 1:
            start, stride = self._gang.address(where), 0
        else:
            return [self._by_lane(where, index * size, type) for index in range(count)]
        if stride == 0:
            loaded = start.load(type, count, ordered)
            return [loaded.lane(index) for index in range(count)]
        if not _is_close(stride, size, count):
            return [self._code.gather([(start + stride * i).load(type) for i in range(GANG)])]
        spacing = stride // size
        self._look_ahead(where, start, stride)
        if self._gang.is_whole and size == count == 4:
            return _load_fours(start, type)
        wide = start.load_where(self._widened_mask(spacing, count), type)
        return [wide.shuffle(range(index, GANG * spacing, spacing)) for index in range(count)]

    def store(self, where: Access, values: list[Value], ordered: bool) -> None:
        size, count = values[0].bits // 8, len(values)
        if self._gang.instruction in self._tested:
            start, stride = self._tested[self._gang.instruction]
        elif where.pointer.lanes == 1:
            start, stride = self._gang.address(where), 0
        else:
            for index, value in enumerate(values):
                self._by_lane(where, index * size, value.type, value.spread(GANG))
            return
        if stride == 0:  # any one thread's store may be the last
            lane = self._gang.mask.first_set()
            start.store(self._code.gather([value.lane(lane) for value in values]), ordered)
            return
        if not _is_close(stride, size, count):
            for index in range(GANG):
                (start + stride * index).store(values[0].lane(index))
            return
        spacing = stride // size
        self._look_ahead(where, start, stride)
        if self._gang.is_whole and size == count == 4:
            _store_fours(start, values)
            return
        order = [i % spacing % count * GANG + i // spacing for i in range(GANG * spacing)]
        wide = self._code.concatenate([value.spread(GANG) for value in values]).shuffle(order)
        start.store_where(self._widened_mask(spacing, count), wide)

    def _look_ahead(self, where: Access, start: Value, stride: int) -> None:
        """The host's prefetcher is slow to follow masked accesses, or the rows of a tile.

        A loop's lines are often a power of two apart, and would only push each other out.
        """
        if self._gang.is_whole and self._gang.flow.has_loops:
            return
        distance = _WHOLE_PREFETCH_BYTES if self._gang.is_whole else _PREFETCH_BYTES
        for line in range(0, GANG * stride if where.space in ("", "global") else 0, 64):
            (start + (distance + line)).prefetch()

    def _widened_mask(self, spacing: int, count: int) -> Value:
        mask = self._gang.mask
        if spacing == 1:
            return mask
        order = [i // spacing if i % spacing < count else GANG for i in range(GANG * spacing)]
        return mask.shuffle(order, self._code.constant("i1", 0).spread(GANG))

    def _by_lane(self, where: Access, offset: int, type: str, value: Value | None = None) -> Value:
        gang, pointer = self._gang, where.pointer.spread(GANG)
        base = gang.host_address(where.space, self._code.constant("i64", 0)) + where.offset + offset
        align = self._code.constant("i64", 0 if offset else where.align - 1)
        name = f"{'load' if value is None else 'store'}.{type}.at.{pointer.type}"
        arguments = [gang.worker.base, gang.first, gang.mask.to_bitmask(), base, align, pointer]
        arguments += [] if value is None else [value]
        result = spell(type, GANG) if value is None else "void"
        if name not in self._code.library.functions:
            self._define_by_lane(name, type, result, arguments)
        return Value(self._code, type, self._code.call(name, result, *arguments).text, GANG)

    def _define_by_lane(self, name: str, type: str, result: str, arguments: list[Value]) -> None:
        types = [spell(argument.type, argument.lanes) for argument in arguments]
        code = self._code.library.define(name, result, *types, attributes="noinline")
        worker = WorkerRecord(code)
        _, first, mask, base, align, pointers, *stored = (
            Value(code, argument.type, parameter.text, argument.lanes)
            for argument, parameter in zip(arguments, code.parameters, strict=True)
        )
        addresses = pointers.resize(64, signed=True) + base
        misaligned = (addresses & align).ne(0) & mask.to_flags()
        with code.when(misaligned.any(), likely=False):
            worker.set("thread", first + misaligned.first_set())
            native.leave(worker, Outcome.MISALIGNED_ADDRESS)
        if stored:
            spilled, data = code.slot(addresses), code.slot(stored[0])
            with code.each_bit(mask) as lane:
                worker.address("thread").store(first + lane, volatile=True)
                spilled.get_lane(lane).store(data.get_lane(lane), volatile=True)
            code.ret()
            return
        if pointers.bits == 32:  # within a window, where a fault need not name its very thread
            code.ret(addresses.load_each(mask.to_flags(), type))
            return
        # Into a register: reading a vector back from single stores would wait for all before them.
        spilled, loaded = code.slot(mask.to_flags().select(addresses, worker.base)), []
        for index in range(GANG):
            worker.address("thread").store(first + index, volatile=True)
            loaded.append(spilled.get_lane(code.constant("i32", index)).load(type, volatile=True))
        code.ret(code.gather(loaded))
