"""Takes a warp through its shuffles, votes and the like without going back to the scheduler.

A warp is two gangs, which take turns for as long as either can go on. When the first reaches a warp
operation whole, it is only *held*. If the second then gets there whole, and all name the full
mask, they exchange their words and both resume. In any other case their waits are written, and the
scheduler's own routine sorts out who meets whom.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import scheduler
from .flow import Block, Flow
from .ir import Value
from .limits import MAX_THREADS_PER_BLOCK, WARP_SIZE
from .lockstep import Lockstep
from .program import GANG
from .state import WAIT_KIND, WAIT_WORDS, Wait, WorkerRecord

# Operations after which a warp makes way, in case it is looping until another has done something.
_TURNS = 1024


class Warps:
    def __init__(self, worker: WorkerRecord, flow: Flow, lockstep: Lockstep, enabled: bool) -> None:
        self._code, self._worker = worker.base.code, worker
        self._flow, self._lockstep = flow, lockstep
        self._enabled = enabled and any(block.ends_in_warp_operation for block in flow.blocks)
        zero, slot = self._code.constant("i32", 0), self._code.slot
        # Where all threads of the current warp resume; zero if each has its own.
        self.point = slot(zero) if self._enabled else lockstep.point
        self._first, self._turns, self._any_waiting = slot(zero), slot(zero), slot(zero)
        self._held_point, self._held_wait = slot(zero), slot(zero)
        self._next_gang = self._code.label()

    @contextmanager
    def gangs(self) -> Iterator[Value]:
        """A pass over the block, which gives each gang's first thread."""
        code, threads = self._code, self._worker.launch.fixed("threads")
        if not self._enabled:
            with code.count(threads, GANG) as first:
                yield first
            return
        with code.count(threads, WARP_SIZE) as warp:
            self._first.set(warp)
            self._turns.set(_TURNS)
            self.point.set(self._lockstep.point.get())
            code.place(self._next_gang)
            yield (first := self._first.get())
            self._first.set(first + GANG)
            code.jump_if(first.eq(warp) & (first + GANG < threads), self._next_gang)
            with code.when(self._any_waiting.get().ne(0)):
                self._release(warp)

    def _release(self, warp: Value) -> None:
        code, worker = self._code, self._worker
        self._any_waiting.set(0)
        with code.when(self._held_point.get().ne(0)):
            worker.set("wait", self._held_wait.get().spread(GANG), warp)
            worker.set("resume", self._held_point.get().spread(GANG), warp)
            self._held_point.set(0)
        goes_on = self._turns.get().ne(0)
        if self._flow.yields:  # lanes that poll keep pace, so `activemask` is as in the quick form
            goes_on &= ~(worker.get("wait", warp, WARP_SIZE) & WAIT_KIND).eq(Wait.POLLING).any()
        with code.when(goes_on):
            moved = code.call(scheduler.routines()["release_warp"], "i32", worker.base, warp)
            with code.when(moved.ne(0)):
                self._repeat(warp, 0)

    def _repeat(self, warp: Value, point: int) -> None:
        self._worker.set("busy", 1)
        self._turns.set(self._turns.get() - 1)
        self._first.set(warp)
        self.point.set(point)
        self._code.jump(self._next_gang)

    def _is_own(self, block: Block) -> bool:
        return self._enabled and block.ends_in_warp_operation

    def note_arrival(self, block: Block) -> None:
        """For any threads at the end of a block."""
        if self._is_own(block):
            self._any_waiting.set(1)

    def arrive(self, block: Block, wait: Value | None, first: Value, held: str) -> None:
        """For a whole gang at the end of a block. Falls through if its wait must be written."""
        if wait is None or not self._is_own(block):
            return
        code, worker = self._code, self._worker
        point, warp = self._flow.resume_points.index(block.successors[0]), first & -WARP_SIZE
        self.note_arrival(block)
        with code.when(first.eq(warp)):
            self._held_point.set(point)
            self._held_wait.set(wait)
            code.jump(held)
        meets = self._held_point.get().eq(point) & self._turns.get().ne(0)
        if int(wait.text) & WAIT_KIND == Wait.WARP:
            meets &= (~worker.get("mask", warp, WARP_SIZE)).is_zero()
        with code.when(meets, likely=True):
            for word in range(int(wait.text) & WAIT_WORDS):
                row = warp + word * MAX_THREADS_PER_BLOCK
                worker.set("received", worker.get("sent", row, WARP_SIZE), row)
            worker.set("answer", code.constant("i32", -1).spread(WARP_SIZE), warp)
            self._held_point.set(0)
            self._any_waiting.set(0)
            self._repeat(warp, point)
