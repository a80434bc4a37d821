"""The memory that one launch may reach, by name, and the shadows that it gets for that launch."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cpu.state import Worker
from ..cpu.syntax import Variable, align_up
from .memory import Allocation
from .origins import Origin
from .probes import Probes
from .shadow import Range, spare_cells
from .sites import Mode

_DYNAMIC_SHARED = "dynamic shared memory"
_ELEMENTS = "$of"  # in a build for the sanitizer, their size follows this in a shared array's name
_PART = "$in$"  # and then the kernel with which it was compiled
_ALLOCATED_SPACES = ("", "global", "const")
_SPARE_ARRAYS = 16
_LINE_BYTES = 64  # of the host's cache, which a gang's stamps should not straddle


class Array(NamedTuple):
    """A part of an allocation, as the Rust source knows it."""

    name: str  # as a message gives it; empty if it has none
    start: int
    size: int
    allocation: Allocation | None
    element: int = 0  # the size of one, if that is known
    zero: int | None = None  # a raw pointer's own address: it may reach all of its allocation

    def holds(self, address: int) -> bool:
        return self.start <= address < self.start + self.size


def static_name(variable: Variable) -> str:
    """The last name in a symbol that rustc mangled."""
    if variable.extern:
        return _DYNAMIC_SHARED
    symbol = name = variable.name.partition(_PART)[0].partition(_ELEMENTS)[0]
    position = 0
    pattern = re.compile(r"C?s[0-9a-zA-Z]*_|B[0-9a-zA-Z]*_|([1-9][0-9]*)_?")
    while symbol.startswith("_R") and (found := pattern.search(symbol, position)):
        position = found.end() + int(found[1] or 0)
        name = symbol[found.end() : position] or name
    return f"`{name}`"


def _element_size(variable: Variable) -> int:
    digits = variable.name.partition(_PART)[0].rpartition(_ELEMENTS)[2]
    return int(digits) if digits.isdecimal() else 0


class Shadows:
    """Stamps are kept only for memory that the kernel may write, and so never for its inputs."""

    def __init__(self, probes: Probes, arrays: Mapping[Origin, Array], races: bool) -> None:
        self._cell, self._orders, self._races = probes.cell, probes.orders, races
        self._modes: dict[Allocation | None, Mode] = {}  # None for pointers of unknown origin
        for _, use, origin in probes.sites:
            if use and use.space in _ALLOCATED_SPACES and (origin is None or origin in arrays):
                key = None if origin is None else arrays[origin].allocation
                self._modes[key] = self._modes.get(key, Mode(0)) | use.mode
        self._tables: dict[Allocation, Range] = {}
        self._cells: list[NDArray[np.uint64]] = []

    def range_of(self, array: Array, is_shared: bool = False) -> Range:
        """What is freed, or was never allocated, gets an empty one."""
        allocation = array.allocation
        if allocation is None or allocation.freed:
            return Range()
        if allocation not in self._tables:
            self._tables[allocation] = self._new_tables(allocation, is_shared)
        range_ = Range.from_buffer_copy(self._tables[allocation])
        range_.start = max(array.start, allocation.address)
        range_.size = max(min(array.start + array.size, allocation.end) - range_.start, 0)
        range_.unwatched = 0 if range_.written or range_.writes else range_.size
        return range_

    def settle(self) -> None:
        """Passes on its cells, and stops following the allocations that are written all over."""
        spare_cells[:] = [*self._cells, *spare_cells][:_SPARE_ARRAYS]
        for allocation in self._tables:
            if allocation.written is not None and allocation.written.all():
                allocation.written = None

    def _new_tables(self, allocation: Allocation, is_shared: bool) -> Range:
        tables = Range(is_shared=is_shared)
        if allocation.written is not None:
            tables.written = allocation.written.ctypes.data - allocation.address
        mode = self._modes.get(allocation, Mode(0)) | self._modes.get(None, Mode(0))
        if is_shared:
            mode = Mode.READS | Mode.WRITES | Mode.STRONG
        if self._races and Mode.WRITES in mode:
            tables.writes = self._new_cells(allocation)
            if mode & (Mode.READS | Mode.STRONG):
                tables.first_reads = self._new_cells(allocation)
                tables.last_reads = self._new_cells(allocation)
            if self._orders and Mode.STRONG in mode:
                tables.clocks = self._new_cells(allocation, are_stamps=False)
        return tables

    def _new_cells(self, allocation: Allocation, are_stamps: bool = True) -> int:
        count = allocation.size // self._cell + 2 + _LINE_BYTES // 8
        fitting = [(len(it), at) for at, it in enumerate(spare_cells) if len(it) >= count]
        reuses = fitting and are_stamps  # an old clock passes for an old stamp, but not the reverse
        cells = spare_cells.pop(min(fitting)[1]) if reuses else np.zeros(count, np.uint64)
        self._cells.append(cells)
        return align_up(int(cells.ctypes.data) - allocation.address // self._cell * 8, _LINE_BYTES)


def shared_arrays(
    worker: Worker, places: Mapping[Variable, int], size: int, tracks_writes: bool
) -> tuple[Allocation, dict[Origin, Array]]:
    """A worker's shared memory, and the variables in it."""
    memory = Allocation(worker.shared, size, None, not tracks_writes)
    return memory, {
        variable: Array(
            static_name(variable),
            worker.shared + offset,
            size - offset if variable.extern else variable.size,
            memory,
            _element_size(variable),
        )
        for variable, offset in places.items()
    }
