"""Runs a block whose threads wait for one another. Native code, compiled once in a process.

A round calls the kernel's `step`, which takes each ready thread to its next stop, and then makes
ready the threads whose wait is over. The scheduler moves words between lanes, and knows nothing
of what the operations mean.
"""

from __future__ import annotations

from functools import cache

from .ir import Library, Value
from .jit import NativeCode
from .limits import MAX_THREADS_PER_BLOCK, WARP_SIZE
from .native import burn_fuel, leave
from .state import BARRIERS, WAIT_KIND, WAIT_WORDS, Outcome, Wait, WorkerRecord


@cache
def routines() -> NativeCode:
    """Call with `jit.lock` held.

    schedule(worker) -> Outcome
    release_warp(worker, first thread) -> whether any of its warp operations was completed
    """
    library = Library()
    _define_release_warp(library)
    _Scheduler(library).write()
    return NativeCode(library, *library.functions, optimise=True)


class _Rows:
    """The worker's fields that have a word for each thread, a warp at a time."""

    def __init__(self, worker: WorkerRecord) -> None:
        self._worker = worker

    def get(self, field: str, warp: Value) -> Value:
        return self._worker.get(field, warp, WARP_SIZE)

    def set(self, field: str, warp: Value, lanes: Value, value: Value | int) -> None:
        self._worker.address(field, warp).blend(lanes.to_flags(), *lanes.code.unify(value))

    def wake(self, warp: Value, lanes: Value, answer: Value) -> None:
        self.set("answer", warp, lanes, answer)
        self.set("wait", warp, lanes, Wait.READY)


def _define_release_warp(library: Library) -> None:
    code = library.define("release_warp", "i32", "i64", "i32")
    worker, warp = WorkerRecord(code), code.parameters[1]
    rows = _Rows(worker)
    waits, masks = rows.get("wait", warp), rows.get("mask", warp)
    live = waits.ne(Wait.EXITED).to_bitmask()
    pending = code.slot((waits & WAIT_KIND).eq(Wait.WARP).to_bitmask())
    met, words = (code.slot(code.constant("i32", 0)) for _ in range(2))
    with code.loop() as done:
        code.jump_if(pending.get().eq(0), done)
        leader = warp + pending.get().apply("cttz", flag=True)
        wait, mask = worker.get("wait", leader), worker.get("mask", leader)
        group = (waits.eq(wait) & masks.eq(mask)).to_bitmask()
        pending.set(pending.get() & ~group)
        with code.when(group.eq(mask & live)):
            met.set(met.get() | group)
            words.set(words.get().apply("umax", wait & WAIT_WORDS))
    with code.when(met.get().ne(0)):
        with code.count(words.get()) as word:
            row = warp + word * MAX_THREADS_PER_BLOCK
            rows.set("received", row, met.get(), rows.get("sent", row))
        rows.wake(warp, met.get(), masks & live)
        code.ret(1)

    # Lanes reconverge: those furthest behind go first, once no others can catch up with them.
    converging = waits.eq(Wait.CONVERGENCE)
    with code.when(converging.any(), likely=False):
        points = converging.select(rows.get("resume", warp), -1)
        group = points.eq(points.reduce("umin")).to_bitmask()
        rows.wake(warp, group, group)
        code.ret(1)
    code.ret(0)


class _Scheduler:
    def __init__(self, library: Library) -> None:
        self.code = library.define("schedule", "i32", "i64")
        self.worker = WorkerRecord(self.code)
        self.rows = _Rows(self.worker)
        self.threads = self.worker.launch.fixed("threads")
        self.zero = self.code.constant("i32", 0)

    def write(self) -> None:
        code, worker = self.code, self.worker
        with code.when(worker.get("resident").eq(0)):
            self._start_block()
        patience = code.slot(worker.get("patience"))
        self.progress, self.polled = code.slot(self.zero), code.slot(self.zero)
        with code.loop():
            code.call(worker.launch.get("step"), "void", worker.base)
            burn_fuel(worker, self.threads // 8 + 1)
            alive, elsewhere = self._survey()
            with code.when(alive.eq(0)):
                worker.set("resident", 0)
                code.ret(Outcome.DONE)
            with code.when(elsewhere.eq(0)), code.count(self.threads, WARP_SIZE) as warp:
                waits = self.rows.get("wait", warp)
                worker.set("wait", waits.eq(Wait.BLOCK).select(Wait.READY, waits), warp)
                worker.set("busy", 1)
            with code.when(elsewhere.ne(0)):
                self._release_all(alive)
                patience.set(patience.get() - self.polled.get().ne(0).resize(32))
                with code.when(patience.get().eq(0)):
                    code.ret(Outcome.STALLED)
        code.end("unreachable")

    def _start_block(self) -> None:
        worker = self.worker
        worker.set("resident", 1)
        worker.set("busy", 1)
        for field in ("arrived", "tally"):
            worker.set(field, self.zero.spread(BARRIERS))
        with self.code.count(self.threads, WARP_SIZE) as warp:
            exists = self.code.vector("i32", range(WARP_SIZE)) + warp < self.threads
            worker.set("wait", exists.select(Wait.READY, Wait.EXITED), warp)
            worker.set("resume", self.zero.spread(WARP_SIZE), warp)

    def _survey(self) -> tuple[Value, Value]:
        """The threads in unfinished warps, and whether any is not at the plain block barrier."""
        alive, elsewhere = self.code.slot(self.zero), self.code.slot(self.zero)
        with self.code.count(self.threads, WARP_SIZE) as warp:
            waits = self.rows.get("wait", warp)
            live = waits.ne(Wait.EXITED)
            alive.set(alive.get() + live.any().select(WARP_SIZE, 0))
            elsewhere.set(elsewhere.get() | (live & waits.ne(Wait.BLOCK)).to_bitmask())
        return alive.get(), elsewhere.get()

    def _release_all(self, alive: Value) -> None:
        code = self.code
        self.progress.set(0)
        self.polled.set(0)
        with code.count(self.threads, WARP_SIZE) as warp:
            waits = self.rows.get("wait", warp)
            live = waits.ne(Wait.EXITED).to_bitmask()
            with code.when(live.ne(0)):
                moved = code.call("release_warp", "i32", self.worker.base, warp)
                self.progress.set(self.progress.get() | moved)
                self._release_polls(warp, waits)
                self._count_arrival(warp, waits, live, alive)
        self.worker.set("busy", self.worker.get("busy") | self.progress.get())
        stuck = (self.progress.get() | self.polled.get()).eq(0)
        with code.when(stuck, likely=False), code.count(self.threads) as thread:
            self.worker.set("thread", thread)
            with code.when(self.worker.get("wait", thread).ne(Wait.EXITED)):
                leave(self.worker, Outcome.DEADLOCK)

    def _release_polls(self, warp: Value, waits: Value) -> None:
        code, worker = self.code, self.worker
        polling = (waits & WAIT_KIND).eq(Wait.POLLING).to_bitmask()
        with code.when(polling.ne(0)):
            worker.set("busy", worker.get("busy") | waits.eq(Wait.POLLING).to_bitmask())
            self.rows.set("wait", warp, polling, Wait.READY)
            self.polled.set(1)

    def _count_arrival(self, warp: Value, waits: Value, live: Value, alive: Value) -> None:
        """A barrier counts whole warps, once all of a warp's live threads have reached it."""
        code, worker = self.code, self.worker
        leader = warp + live.apply("cttz", flag=True)
        wait = worker.get("wait", leader)
        with code.when((wait >= Wait.BLOCK) & waits.eq(wait).to_bitmask().eq(live)):
            kind, number = wait & WAIT_KIND, wait & BARRIERS - 1
            with code.when(kind.ne(Wait.PARKED)):
                count = kind.eq(Wait.BLOCK).select(0, worker.get("mask", leader))
                votes = (self.rows.get("sent", warp).ne(0).to_bitmask() & live).apply("ctpop")
                worker.set("expected", count, number)
                worker.set("arrived", worker.get("arrived", number) + WARP_SIZE, number)
                worker.set("tally", worker.get("tally", number) + votes, number)
                passes = kind.eq(Wait.ARRIVAL)
                self.rows.set("wait", warp, live, passes.select(Wait.READY, number | Wait.PARKED))
                self.progress.set(self.progress.get() | passes.resize(32))
            expected = worker.get("expected", number)
            with code.when(worker.get("arrived", number) >= expected.eq(0).select(alive, expected)):
                with code.count(self.threads, WARP_SIZE) as other:
                    parked = self.rows.get("wait", other).eq(number | Wait.PARKED).to_bitmask()
                    self.rows.wake(other, parked, worker.get("tally", number))
                self.progress.set(1)
                worker.set("arrived", 0, number)
                worker.set("tally", 0, number)
