"""A gang's loads and stores.

Sixteen addresses are usually equal or evenly spaced, and then one host instruction serves them
all. Where `shapes` cannot prove it, a *run* of instructions tests once for the spacings that
`Strides` expects of its accesses. Any other access goes lane by lane.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING

from . import jit, native
from .divergence import Divergence, Strides
from .flow import Step
from .ir import Value, bits_of, spell
from .isa.memory import Access, access, is_ordered, state_space, vector_length
from .isa.op import Op
from .limits import WARP_SIZE
from .program import GANG
from .progressions import Progressions
from .state import Outcome, WorkerRecord
from .syntax import Instruction, Register, leaves
from .watcher import PROBE

if TYPE_CHECKING:
    from .gang import Gang

_ADDRESS_OPERAND = {"ld": 1, "st": 0}
_WIDEST_SPACING = 4  # in elements; beyond it, a vector would be mostly gaps
_STRIDE_LIMIT = 2**31 // GANG  # from here on, 32-bit addresses may wrap round within a gang
_MOST_COLUMNS = 32  # accesses with wider spacing that are written out, at sixteen moves each
_LONGEST_GAP = 8  # steps between two accesses of a run, all of which is written twice
_PREFETCH_BYTES, _WHOLE_PREFETCH_BYTES = 2048, 256


def _is_close(stride: int, size: int, count: int) -> bool:
    return 0 <= stride <= size * max(count, _WIDEST_SPACING)


def _transposed(rows: list[Value]) -> list[Value]:
    """Two 4x4 squares side by side, by the host's own shuffles. LLVM finds far worse ones."""

    def unpack(first: Value, second: Value, order: tuple[int, ...]) -> list[Value]:
        return [first.shuffle([at + i + j for i in (0, 4) for j in order], second) for at in (0, 2)]

    upper, lower = (unpack(rows[at], rows[at + 1], (0, 8, 1, 9)) for at in (0, 2))
    return [row for pair in zip(upper, lower, strict=True) for row in unpack(*pair, (0, 1, 8, 9))]


def _load_fours(start: Value, stride: int, type: str) -> list[Value]:
    """Four consecutive 32-bit words for each thread of a whole gang."""
    join, fours = start.code.concatenate, [(start + stride * i).load(type, 4) for i in range(GANG)]
    halves = (_transposed([join(fours[at + i :: 4][:2]) for i in range(4)]) for at in (0, 8))
    return [join(pair) for pair in zip(*halves, strict=True)]


def _store_fours(start: Value, stride: int, values: list[Value]) -> None:
    for at in (0, 8):
        rows = _transposed([value.spread(GANG).shuffle(range(at, at + 8)) for value in values])
        for thread in range(8):
            lanes = range(4, 8) if thread >= 4 else range(4)
            (start + stride * (at + thread)).store(rows[thread % 4].shuffle(lanes))


def _move_column(stride: int, type: str, start: Value, *stored: Value) -> Value:
    """Loads or stores, and gives the elements either way."""
    places = [start + stride * lane for lane in range(GANG)]
    if not stored:
        return start.code.gather([place.load(type) for place in places])
    for lane, place in enumerate(places):
        place.store(stored[0].lane(lane))
    return stored[0]


def _move_scattered(type: str, is_whole: bool, *arguments: Value) -> Value:
    """The same, at any addresses."""
    _, first, mask, base, align, pointers, *stored = arguments
    code, addresses = first.code, pointers.resize(64, signed=True) + base
    worker = WorkerRecord(code)
    with code.when(~(addresses & align).is_zero(), likely=False):
        misaligned = (addresses & align).ne(0).to_bitmask() & mask
        with code.when(misaligned.ne(0)):
            worker.set("thread", first + misaligned.to_flags().first_set())
            native.leave(worker, Outcome.MISALIGNED_ADDRESS)
    if not is_whole:  # idle lanes use a spare cell, which is cheaper than a branch for each
        spare = code.slot(code.constant(type, 0)).pointer.cast("ptrtoint", "i64")
        addresses = mask.to_flags().select(addresses, spare)
    spilled, data, loaded = code.slot(addresses), [*map(code.slot, stored)], []
    for lane in (code.constant("i32", index) for index in range(GANG)):
        # A load's fault within a window need not name its very thread.
        if stored or pointers.bits == 64:
            worker.address("thread").store(first + lane, volatile=True)
        if stored:
            spilled.get_lane(lane).store(data[0].get_lane(lane), volatile=True)
        else:
            loaded.append(spilled.get_lane(lane).load(type, volatile=True))
    worker.address("thread").store(first, volatile=True)  # for the gang's later faults
    # Into a register: reading a vector back from single stores would wait for all before them.
    return stored[0] if stored else code.gather(loaded)


def choose_words(row: Value, lanes: Value) -> Value:
    """Each lane's choice among a warp's words.

    A register at a time: LLVM knows that as one permutation, and takes any more through the stack.
    """
    code, width = row.code, jit.vector_words()
    # Volatile, or LLVM may load across two recent stores, and the host then waits for both.
    parts = [(row + 4 * at).load("i32", width, volatile=True) for at in range(0, WARP_SIZE, width)]

    def choose(lane: Value) -> Value:
        position = lane % width
        positions = [position.lane(index) for index in range(width)]
        choices = [code.gather([part.lane(at) for at in positions]) for part in parts]
        while len(choices) > 1:
            is_second = (lane & WARP_SIZE // len(choices)).ne(0)
            choices = [is_second.select(b, a) for a, b in batched(choices, 2)]
        return choices[0]

    starts = range(0, GANG, width)
    return code.concatenate([choose(lanes.shuffle(range(at, at + width))) for at in starts])


class GangMemory:
    def __init__(self, gang: Gang, known: Divergence) -> None:
        self._gang, self._code = gang, gang.code
        self._known, self._strides = known, Strides(gang.flow, known)
        self.progressions = Progressions(gang, known, self._strides)
        self._columns = 0
        # For each access of the current run: the first lane's address, and the stride.
        self._tested: dict[Instruction, tuple[Value, int]] = {}

    def _spaced_pointer(self, instruction: Instruction) -> Register | None:
        """The register that a load or store goes through, if it is likely to be evenly spaced."""
        if instruction.opcode not in _ADDRESS_OPERAND:
            return None
        op = Op(self._gang, instruction)
        pointer = next(leaves(op.operand(_ADDRESS_OPERAND[op.opcode])), None)
        if is_ordered(op) or not isinstance(pointer, Register) or not self._known.varies(pointer):
            return None
        stride, size, count = self._strides.of(pointer), op.bits // 8, vector_length(op)
        if stride is None or stride % (size * count) or abs(stride) >= _STRIDE_LIMIT:
            return None
        if pointer.bits < 32 or (pointer.bits == 32 and state_space(op) in ("", "global")):
            return None
        if _is_close(stride, size, count):
            return pointer
        return pointer if self._gang.is_whole and (count == 1 or size == count == 4) else None

    def runs(self, steps: list[Step]) -> Iterator[tuple[range, list[Step]]]:
        """Divides a block's steps into runs, whose pointers are all known at their start."""
        start = end = 0
        accesses: list[Step] = []
        written: set[Register] = set()
        for index, step in enumerate(steps):
            pointer = self._spaced_pointer(step.instruction)
            if pointer and self._known.stride(pointer) is None:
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
        if not (proved := self._proved(instruction, where)):
            return None
        first, stride = proved
        return self._gang.host_address(first.space, first.pointer) + first.offset, stride

    def _proved(self, instruction: Instruction, where: Access) -> tuple[Access, int] | None:
        """The first lane's access and the stride, if they need no test."""
        if where.pointer.lanes == 1:
            return where, 0
        pointer = self._spaced_pointer(instruction)
        if pointer and (stride := self._known.stride(pointer)):
            first = self._gang.held(pointer).resize(where.pointer.bits)
            return where._replace(pointer=first), stride
        return None

    def _locate(self, where: Access) -> tuple[Value, int] | None:
        """As `spacing`, for the access being written, whose alignment it has checked."""
        instruction = self._gang.instruction
        if proved := instruction not in self._tested and self._proved(instruction, where):
            return self._gang.address(proved[0]), proved[1]
        return self._tested.get(instruction)

    def forget(self) -> None:
        self._tested.clear()

    def load(self, where: Access, type: str, count: int, ordered: bool) -> list[Value]:
        size = bits_of(type) // 8
        if not (located := self._locate(where)):
            return [self._by_lane(where, index * size, type) for index in range(count)]
        start, stride = located
        if stride == 0:
            loaded = start.load(type, count, ordered)
            return [loaded.lane(index) for index in range(count)]
        if _is_close(stride, size, count):
            self._look_ahead(where, start, stride)
        elif count == 1:
            return [self._column(start, stride, type)]
        if self._gang.is_whole and size == count == 4:
            return _load_fours(start, stride, type)
        spacing = stride // size
        wide = start.load_where(self._widened_mask(spacing, count), type)
        return [wide.shuffle(range(index, GANG * spacing, spacing)) for index in range(count)]

    def store(self, where: Access, values: list[Value], ordered: bool) -> None:
        size, count = values[0].bits // 8, len(values)
        if not (located := self._locate(where)):
            for index, value in enumerate(values):
                self._by_lane(where, index * size, value.type, value.spread(GANG))
            return
        start, stride = located
        if stride == 0:  # any one thread's store may be the last
            lane = self._gang.mask.first_set()
            start.store(self._code.gather([value.lane(lane) for value in values]), ordered)
            return
        if _is_close(stride, size, count):
            self._look_ahead(where, start, stride)
        elif count == 1:
            self._column(start, stride, values[0].type, values[0].spread(GANG))
            return
        if self._gang.is_whole and size == count == 4:
            _store_fours(start, stride, values)
            return
        spacing = stride // size
        order = [i % spacing % count * GANG + i // spacing for i in range(GANG * spacing)]
        wide = self._code.concatenate([value.spread(GANG) for value in values]).shuffle(order)
        start.store_where(self._widened_mask(spacing, count), wide)

    def _column(self, start: Value, stride: int, type: str, *stored: Value) -> Value:
        """A whole gang's elements, far apart. The first few are written out, and the rest call."""
        self._columns += 1
        if self._columns <= _MOST_COLUMNS:
            return _move_column(stride, type, start, *stored)
        name = f"{'store' if stored else 'load'}.{type}.every.{stride}"
        return self._call(name, type, partial(_move_column, stride, type), start, *stored)

    def _call(self, name: str, type: str, define: Callable[..., Value], *values: Value) -> Value:
        """Calls a function that gives an element for each lane, and defines it on first use."""
        library, result = self._code.library, spell(type, GANG)
        if name not in library.functions:
            types = (spell(value.type, value.lanes) for value in values)
            code = library.define(name, result, *types, attributes="noinline")
            pairs = zip(values, code.parameters, strict=True)
            code.ret(define(*(Value(code, v.type, given.text, v.lanes) for v, given in pairs)))
        return Value(self._code, type, self._code.call(name, result, *values).text, GANG)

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
        name += ".whole" * gang.is_whole
        arguments = [gang.worker.base, gang.first, gang.mask.to_bitmask(), base, align, pointer]
        arguments += [] if value is None else [value]
        return self._call(name, type, partial(_move_scattered, type, gang.is_whole), *arguments)
