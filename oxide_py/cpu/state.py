"""The memory that Python, the scheduler and compiled kernels share, and what its codes mean."""

from __future__ import annotations

from ctypes import Structure, c_uint32, c_uint64
from enum import IntEnum
from functools import cached_property
from typing import Any

from .ir import Code, Value
from .limits import MAX_THREADS_PER_BLOCK

BARRIERS = 16
EXCHANGE_WORDS = 9  # the most that a thread contributes to a warp operation (a sparse mma's)

_Dim3 = c_uint32 * 3
_PerThread = c_uint32 * MAX_THREADS_PER_BLOCK


class Launch(Structure):
    """One launch, seen by all of its workers."""

    _fields_ = (
        ("step", c_uint64),  # runs each ready thread of a block to its next stop
        ("schedule", c_uint64),  # runs a block by steps; zero if one step is all it takes
        ("tids", c_uint64),  # the threads' x, then y, then z, each as a per-thread array
        ("blocks", c_uint64),
        ("chunk", c_uint64),  # blocks claimed at a time
        ("serial", c_uint64),
        ("workspace", c_uint64),  # zeroed memory for a cooperative launch's grid barrier
        ("threads", c_uint32),
        ("dynamic_shared", c_uint32),
        ("nctaid", _Dim3),
        ("ntid", _Dim3),
        ("stop", c_uint32),
        ("backwards", c_uint32),  # the last block runs first
        ("_apart", c_uint64 * 8),  # keeps the contended counter off the cache line above
        ("next_block", c_uint64),
    )


class Worker(Structure):
    """Runs blocks, one at a time. All of a block's state is here, so it can be put aside."""

    _fields_ = (
        ("launch", c_uint64),
        ("host", c_uint64),  # a function that serves `request` in Python
        ("shared", c_uint64),
        ("local", c_uint64),  # the kernel's arguments, then each thread's stack
        ("registers", c_uint64),  # those that live across a stop
        ("next_block", c_uint64),
        ("end_block", c_uint64),
        ("alarm", c_uint64),  # when to call the host next; zero until the clock starts
        ("floor", c_uint64),  # how low recursion may take the host's own stack
        ("request", c_uint64 * 2),  # printf's format and arguments, or zero and a `Request`
        ("watch", c_uint64),  # a watcher's own state
        ("ctaid", _Dim3),
        ("thread", c_uint32),
        ("resident", c_uint32),  # a block was started and has not finished
        ("fuel", c_uint32),  # loop iterations left until the next look at the clock
        ("patience", c_uint32),  # rounds of polling that a block gets before it is put aside
        ("busy", c_uint32),  # since the host cleared it, some thread did more than spin
        ("jump", c_uint64 * 64),
        ("arrived", c_uint32 * BARRIERS),
        ("expected", c_uint32 * BARRIERS),
        ("tally", c_uint32 * BARRIERS),
        ("wait", _PerThread),
        ("resume", _PerThread),
        ("mask", _PerThread),  # a warp operation's member mask, or a barrier's thread count
        ("answer", _PerThread),  # the lanes that took part, or the barrier's tally
        ("sent", _PerThread * EXCHANGE_WORDS),
        ("received", _PerThread * EXCHANGE_WORDS),
    )


class Wait(IntEnum):
    """What a thread is waiting for. The low 16 bits hold the detail."""

    READY = 0
    EXITED = 1 << 16
    POLLING = 2 << 16
    SPINNING = POLLING | 1  # in a loop that does the same again until memory changes
    CONVERGENCE = 3 << 16  # activemask
    WARP = 4 << 16  # the operation's tag << 4 | the words it exchanges
    BLOCK = 5 << 16  # plain `bar.sync 0`
    BARRIER = 6 << 16  # the barrier's number, here and below
    ARRIVAL = 7 << 16
    PARKED = 8 << 16  # its warp has been counted


WAIT_KIND, WAIT_WORDS = 0xFFFF_0000, 15  # parts of a `Wait`


class Request(IntEnum):
    """Why compiled code calls Python, if not to print."""

    ALARM = 0
    WATCHER = 1


class Outcome(IntEnum):
    """Why a worker returned. Those from TRAP on are faults, and their names are the kinds."""

    DONE = 0
    STALLED = 1
    STOPPED = 2
    TRAP = 3
    ILLEGAL_ADDRESS = 4
    MISALIGNED_ADDRESS = 5
    STACK_OVERFLOW = 6
    DEADLOCK = 7
    ILLEGAL_INSTRUCTION = 8
    INVALID_PC = 9
    ASSERTION_FAILURE = 10


class Record:
    """Compiled code's view of one of the structures above."""

    def __init__(self, layout: type[Structure], base: Value) -> None:
        self._layout, self.base = layout, base
        self._types = {field[0]: field[1] for field in layout._fields_}
        self._fixed: dict[tuple[str, int], Value] = {}

    def _type(self, name: str) -> str:
        element: Any = self._types[name]
        while hasattr(element, "_length_"):
            element = element._type_
        return "i64" if element is c_uint64 else "i32"

    def address(self, name: str, index: Value | int = 0) -> Value:
        size = 8 if self._type(name) == "i64" else 4
        offset: int = getattr(self._layout, name).offset
        if isinstance(index, int):
            return self.base + (offset + index * size)
        return self.base + offset + index.resize(64) * size

    def get(self, name: str, index: Value | int = 0, lanes: int = 1) -> Value:
        return self.address(name, index).load(self._type(name), lanes)

    def set(self, name: str, value: Value | int, index: Value | int = 0) -> None:
        if isinstance(value, int):
            value = self.base.code.constant(self._type(name), value)
        self.address(name, index).store(value)

    def fixed(self, name: str, index: int = 0) -> Value:
        """A field that does not change while the function runs, loaded once."""
        if (name, index) not in self._fixed:
            with self.base.code.at_entry():
                self._fixed[name, index] = self.get(name, index)
        return self._fixed[name, index]


class WorkerRecord(Record):
    """The worker that a compiled function takes as its first parameter."""

    def __init__(self, code: Code) -> None:
        super().__init__(Worker, code.parameters[0])

    @cached_property
    def launch(self) -> Record:
        return Record(Launch, self.fixed("launch"))
