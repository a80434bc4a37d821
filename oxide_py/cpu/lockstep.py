"""Takes a block through barriers without the scheduler, for as long as all of it stays together.

A whole gang that reaches the barrier at which all gangs before it are waiting is only counted. If
that holds to the last, the next round starts at once. If not, the counted gangs' waits are written
after all, and the scheduler finds the block as it always does.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import native
from .flow import Block, Flow
from .ir import Value
from .program import GANG
from .state import Wait, WorkerRecord


class Lockstep:
    def __init__(self, worker: WorkerRecord, flow: Flow, enabled: bool) -> None:
        self._code, self._worker, self._flow = worker.base.code, worker, flow
        self._enabled = enabled and flow.has_stops
        zero = self._code.constant("i32", 0)
        self.point = self._code.slot(zero)  # where all threads resume; zero if each has its own
        self._next, self._counted = self._code.slot(zero), self._code.slot(zero)

    @contextmanager
    def rounds(self) -> Iterator[None]:
        """Repeats a pass over the block's gangs."""
        if not self._enabled:
            yield
            return
        code, worker = self._code, self._worker
        threads = worker.launch.fixed("threads")
        with code.loop() as done:
            self._counted.set(0)
            yield
            code.jump_if(self._counted.get().ne(threads), done)
            self.point.set(self._next.get())
            worker.set("busy", 1)
            native.burn_fuel(worker, threads // 8 + 1)
        with code.when(self._counted.get().ne(0)), code.count(self._counted.get(), GANG) as first:
            worker.set("wait", code.constant("i32", Wait.BLOCK).spread(GANG), first)
            worker.set("resume", self._next.get().spread(GANG), first)

    def has_counted(self, first: Value) -> Value:
        """Whether a gang is at this round's barrier, though its threads are marked as ready."""
        return first < self._counted.get()

    def arrive(self, block: Block, wait: Value | None, first: Value, counted: str) -> None:
        """For a whole gang at the end of a block. Jumps to the label if the gang was counted."""
        if not self._enabled or wait is None or wait.text != f"{Wait.BLOCK:d}":
            return
        code, point = self._code, self._flow.resume_points.index(block.successors[0])
        self._next.set(first.eq(0).select(point, self._next.get()))
        with code.when(self._counted.get().eq(first) & self._next.get().eq(point), likely=True):
            self._counted.set(first + GANG)
            code.jump(counted)
