"""Native code that looks at where a block's threads are waiting, after each step.

Threads that have exited count as arrived, so returning early is no fault. But a thread that went
round a barrier and on into the code after it has skipped it. To tell them apart, threads note the
last *landmark* that they passed: a piece of code that touches memory.
"""

from __future__ import annotations

from ..cpu.flow import Block, Flow
from ..cpu.ir import Library, Value
from ..cpu.limits import WARP_SIZE
from ..cpu.state import WAIT_KIND, Wait
from .shadow import Event, State

EXPORTS = ("end_step",)


def blocks_beyond(flow: Flow) -> list[set[Block]]:
    """For each resume point, the blocks that come after it and never lead back to it."""
    forwards = {block: block.successors for block in flow.blocks}
    backwards: dict[Block, list[Block]] = {block: [] for block in flow.blocks}
    for block in flow.blocks:
        for successor in block.successors:
            backwards[successor].append(block)
    stops = [backwards[point][0] for point in flow.resume_points[1:]]
    return [set(), *(_reach(stop, forwards) - _reach(stop, backwards) for stop in stops)]


def _reach(start: Block, edges: dict[Block, list[Block]]) -> set[Block]:
    found, pending = {start}, [start]
    while pending:
        fresh = [block for block in edges[pending.pop()] if block not in found]
        found.update(fresh)
        pending += fresh
    return found


def define(library: Library) -> None:
    state = State(library.define("end_step", "void", "i64"))
    code, worker = state.code, state.worker
    threads = worker.launch.get("threads")
    leader = code.slot(code.constant("i32", -1))  # the first thread at a barrier of the whole block

    def row(field: str, warp: Value) -> Value:
        return worker.get(field, warp, WARP_SIZE)

    def departed(warp: Value) -> Value:
        has_passed = state.watch.get("passed", warp, WARP_SIZE).ne(0)
        exists = code.vector("i32", range(WARP_SIZE)) + warp < threads
        return (row("wait", warp).eq(Wait.EXITED) & has_passed & exists).to_bitmask()

    def report(event: Event, thread: Value, other: Value) -> None:
        where = worker.get("resume", thread), thread, "i64 0", other.resize(64)
        code.call("report", "void", worker.base, f"i32 {event:d}", *where)

    def check_skipped(thread: Value, warp: Value, lanes: Value) -> None:
        with code.each_bit(lanes) as lane:
            point, landmark = worker.get("resume", thread), state.watch.get("passed", warp + lane)
            index = point * state.session.get("landmarks") + landmark
            with code.when((state.session.get("beyond") + index.resize(64)).load("i8").ne(0)):
                report(Event.SKIPPED, thread, warp + lane)

    # Most steps end with every thread at one barrier.
    apart = code.slot(code.constant("i32", 0).spread(WARP_SIZE))
    with code.count(threads, WARP_SIZE) as warp:
        elsewhere = row("resume", warp) ^ worker.get("resume")
        apart.set(apart.get() | row("wait", warp) ^ Wait.BLOCK | elsewhere)
    with code.when(apart.get().is_zero()):
        code.ret()

    with code.count(threads, WARP_SIZE) as warp:
        waits = row("wait", warp)
        is_for_all = row("mask", warp).eq(0)
        waiting = waits.eq(Wait.BLOCK) | (waits & WAIT_KIND).eq(Wait.BARRIER) & is_for_all
        with code.when(waiting.any()):
            first = leader.get().apply("umin", warp + waiting.first_set())
            leader.set(first)
            elsewhere = row("resume", warp).ne(worker.get("resume", first))
            strays = waiting & elsewhere & waits.eq(worker.get("wait", first))
            with code.when(strays.any(), likely=False):
                report(Event.OTHER_BARRIER, first, warp + strays.first_set())
        gone, exchanging = departed(warp), (waits & WAIT_KIND).eq(Wait.WARP).to_bitmask()
        with code.when(gone.ne(0) & exchanging.ne(0), likely=False):
            thread = warp + exchanging.apply("cttz", flag=True)
            check_skipped(thread, warp, gone & worker.get("mask", thread))
    with code.when(leader.get().ne(-1)), code.count(threads, WARP_SIZE) as warp:
        check_skipped(leader.get(), warp, departed(warp))
    code.ret()
