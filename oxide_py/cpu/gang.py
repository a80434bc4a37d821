"""A kernel's fast form: sixteen threads at a time, one in each lane of a vector.

Each block runs under a mask of the threads that have reached it. What `divergence` finds to be
the same in all of them stays scalar. A thread that is bound to trap leaves the gang for scalar
code, so a bounds check costs the others one comparison.

Masks are dear on a host without AVX-512, so each block has a second copy for a *whole* gang. A gang
leaves that copy where its threads part, and returns to it where they have all met again.
"""

from __future__ import annotations

from collections.abc import Callable

from . import native
from .divergence import Divergence, earliest
from .flow import Block, Step
from .gang_memory import GangMemory, choose_words
from .ir import Code, Library, Slot, Value, bits_of
from .isa.memory import Access
from .limits import WARP_SIZE
from .lockstep import Lockstep
from .program import GANG, Program
from .scalar import Thread
from .shapes import Layout
from .state import Outcome, Wait
from .syntax import Instruction, Register
from .threads import Threads
from .warps import Warps


def define_step(library: Library, program: Program, layout: Layout, watched: bool) -> None:
    code = library.define("step", "void", "i64")
    gang = Gang(program, code, layout, watched)
    threads = gang.worker.launch.fixed("threads")
    with gang.lockstep.rounds(), gang.warps.gangs() as first:
        gang.begin(first)
        gang.worker.set("thread", first)
        if gang.flow.has_stops:
            gang.resume()
        else:
            gang.start(threads)
    code.ret()
    gang.write_doomed_blocks()


class Gang(Threads):
    lanes = GANG
    mask: Value  # the threads that are running; never none

    def __init__(self, program: Program, code: Code, layout: Layout, watched: bool) -> None:
        super().__init__(program, program.kernel, code)
        self._known = Divergence(program, layout)
        self._memory = GangMemory(self, self._known)
        self._layout = layout
        self._first_lane_only = False  # while a step is written whose result has a shape
        self._slots: dict[Register, Slot] = {}
        self._masks = {block: Slot(code, "i1", GANG) for block in self._known.waiting}
        self._turns = {block: code.label() for block in self._known.waiting}
        self._whole_labels = {block: code.label() for block in self._known.waiting}
        self._whole_starts = [code.label() for _ in self.flow.resume_points]
        self._everyone = code.constant("i1", 1).spread(GANG)
        self._finished = code.label()
        self.lockstep = Lockstep(self.worker, self.flow, enabled=not watched)
        self.warps = Warps(self.worker, self.flow, self.lockstep, enabled=not watched)
        self._loner, self._loner_index = Thread(program, program.kernel, code), Slot(code, "i32")

    # Control flow

    def start(self, threads: Value) -> None:
        """Runs a gang through a kernel that has no stops."""
        self.code.jump_if(self.first + GANG <= threads, self._whole_starts[0], likely=True)
        self._write_blocks(self.index < threads, self.code.constant("i32", 0))

    def resume(self) -> None:
        """Takes a gang's ready threads to their next stops, one resume point at a time."""
        code, whole = self.code, self.code.label()
        point = code.slot(self.warps.point.get())
        pending = code.slot(code.constant(f"i{GANG}", 0))
        code.jump_if(point.get().ne(0), whole)
        code.jump_if(self.lockstep.has_counted(self.first), self._finished)
        point.set(self.worker.get("resume", self.first))
        # Nonzero in a lane that is not ready, or not where the first is.
        strays = self.field("wait") | self.field("resume") ^ point.get()
        code.jump_if(strays.is_zero(), whole, likely=True)
        pending.set(self.field("wait").eq(Wait.READY).to_bitmask())
        with code.loop() as done:
            ready = pending.get()
            code.jump_if(ready.eq(0), done)
            leader = self.first + ready.apply("cttz", flag=True).resize(32)
            their_point = self.worker.get("resume", leader)
            mask = ready.to_flags() & self.field("resume").eq(their_point)
            pending.set(ready & ~mask.to_bitmask())
            masked = code.label()
            code.jump(masked)
            code.place(whole)
            code.switch(point.get(), self._whole_starts[0], self._whole_starts)
            code.place(masked)
            self._write_blocks(mask, their_point)

    def _write_blocks(self, mask: Value, point: Value) -> None:
        """Runs the threads of `mask` from a resume point until all have stopped or exited."""
        code, flow = self.code, self.flow
        starts = [code.label() for _ in flow.resume_points]
        code.switch(point, starts[0], starts)
        for masked, whole, block in zip(
            starts, self._whole_starts, flow.resume_points, strict=True
        ):
            for label in (masked, whole):
                code.place(label)
                for register in flow.members(block.live_in):
                    if register not in self.saved:
                        self._slot(register).set(0)
                if label is masked:
                    self._proceed(set(), {block: mask})
                else:
                    self._go_whole(block)

        headers = {header for _, header in flow.back_edges()}
        joins = set().union(*self._known.waiting.values())
        for block in self._known.waiting:
            code.place(self._whole_labels[block])
            self.mask = self._everyone
            if block in headers:
                self.burn_fuel()
            self._leave_whole(block, self.run(block))
        for block, waiting in self._known.waiting.items():
            code.place(self._turns[block])
            code.jump_if(self._masks[block].get().any(), self.labels[block])
            self._proceed(waiting, {})
            code.place(self.labels[block])
            self.mask = self._masks[block].get()
            if block in joins:
                code.jump_if(self.mask.to_bitmask().eq(-1), self._whole_labels[block])
            if block in headers:
                self.burn_fuel()
            self._leave(block, self.run(block))
        code.place(self._finished)

    def _ways(self, block: Block, last: Value | None) -> dict[Block, Value]:
        """Who goes to each successor, once any thread that is bound to trap has been seen off."""
        ways: dict[Block, Value] = {}
        for index, target in enumerate(block.successors):
            if last is None:
                taken = self.code.constant("i1", 1)
            else:
                taken = last.eq(index) if block.end == "table" else ~last if index else last
            ways[target] = ways[target] | taken if target in ways else taken
        for target in [target for target in ways if target.doomed]:
            taken = ways.pop(target)
            with self.code.when(self.anyone(taken), likely=False):
                self._proceed(set(), {target: self.among(taken)})
        return ways

    def _leave_whole(self, block: Block, last: Value | None) -> None:
        code = self.code
        if block.end in ("stop", "ret", "exit"):
            self.lockstep.arrive(block, last, self.first, self._finished)
            self.warps.arrive(block, last, self.first, self._finished)
            self.pause(block, last)
            code.jump(self._finished)
            return
        ways = self._ways(block, last)
        splits, final = self._known.splits(block), [*ways][-1]
        for target, taken in ways.items():
            if target is final and not splits:
                code.jump(self._whole_labels[target])
                return
            code.jump_if(~(~taken).any(), self._whole_labels[target])
        waiting = self._known.waiting[block]
        for other in sorted(waiting, key=lambda b: b.position):
            self._masks[other].set(0)
        self._proceed(waiting, {target: self.among(taken) for target, taken in ways.items()})

    def _go_whole(self, block: Block) -> None:
        if block.doomed:
            self._abandon(block, self._everyone)
        else:
            self.code.jump(self._whole_labels[block])

    def _leave(self, block: Block, last: Value | None) -> None:
        waiting = self._known.waiting[block]
        if block.end in ("stop", "ret", "exit"):
            self.warps.note_arrival(block)
            self.pause(block, last)
            self._proceed(waiting, {})
            return
        ways = self._ways(block, last)
        if self._known.splits(block):
            self._proceed(waiting, {target: self.among(taken) for target, taken in ways.items()})
            return
        *others, final = ways
        for target in others:
            with self.code.when(ways[target]):
                self._proceed(waiting, {target: self.mask})
        self._proceed(waiting, {final: self.mask})

    def _proceed(self, waiting: set[Block], arrivals: dict[Block, Value]) -> None:
        """Goes to the earliest block that may have threads. A lone arrival is sure to have some."""
        candidates = waiting | arrivals.keys()
        if not candidates:
            self.code.jump(self._finished)
            return
        first = earliest(candidates)
        if first.doomed:
            self._abandon(first, arrivals[first])
            return
        for block, mask in arrivals.items():
            self._masks[block].set(self._masks[block].get() | mask if block in waiting else mask)
        for block in sorted(self._known.waiting[first] - candidates, key=lambda b: b.position):
            self._masks[block].set(0)
        self.code.jump((self.labels if [*arrivals] == [first] else self._turns)[first])

    def _abandon(self, block: Block, mask: Value) -> None:
        """One doomed thread goes on alone. Its fault will end the launch."""
        lane = mask.first_set()
        self._loner_index.set(self.first + lane)
        self.worker.set("thread", self.first + lane)
        for register in self.flow.members(block.live_in):
            if register not in self.saved:
                value = self._expanded(register, self.get_register(register))
                self._loner.set_register(register, value.lane(lane), block)
        self.code.jump(self._loner.labels[block])

    def write_doomed_blocks(self) -> None:
        never = self.code.label()
        self._loner.write_blocks(
            [b for b in self.flow.blocks if b.doomed], never, self._loner_index
        )
        self.code.end("unreachable")

    def run_steps(self, block: Block) -> None:
        live = [block.live_out | self.flow.set_of(block.last.reads if block.last else ())]
        for step in reversed(block.steps):
            live.append(live[-1] & ~self.flow.set_of(step.writes) | self.flow.set_of(step.reads))
        live.reverse()
        progressions = self._memory.progressions
        progressions.clear()
        for run, accesses in self._memory.runs(block.steps):
            steps = block.steps[run.start : run.stop]
            if accesses:
                self._run_tested(steps, accesses, live[run.stop])
            for step in steps:
                if accesses:
                    progressions.forget(step)
                else:
                    progressions.follow(step)
                    self.execute([step])

    def _run_tested(self, steps: list[Step], accesses: list[Step], live_after: int) -> None:
        """Writes steps twice: for accesses that are spaced as expected, and for any others."""
        code, bits = self.code, self.flow.bits
        written = (register for step in steps for register in step.writes)
        outputs = {r: self._new_slot(r) for r in written if bits[r] & live_after}
        self.check_alignment()
        spaced, scattered, done = code.label(), code.label(), code.label()
        code.branch(self._memory.test(accesses), spaced, scattered, likely=True)
        before = self._values
        for label in (spaced, scattered):
            code.place(label)
            self._values = dict(before)
            self.execute(steps)
            self.check_alignment()
            self._memory.forget()
            for register, slot in outputs.items():
                slot.set(self.held(register))
            code.jump(done)
        code.place(done)
        self._values = before
        for register, slot in outputs.items():
            self.write(register, slot.get())

    def execute(self, steps: list[Step]) -> None:
        for step in steps:
            self._first_lane_only = any(self._known.stride(r) is not None for r in step.writes)
            super().execute([step])
        self._first_lane_only = False

    @property
    def is_whole(self) -> bool:
        return self.mask is self._everyone

    def running(self) -> Value:
        return self.mask

    def among(self, condition: Value) -> Value:
        """The running threads for which a condition holds."""
        return self.mask.select(condition, 0)

    def anyone(self, condition: Value) -> Value:
        return condition if condition.lanes == 1 else self.among(condition).any()

    def fault_if(self, condition: Value, outcome: Outcome) -> None:
        with self.code.when(self.anyone(condition), likely=False):
            self.worker.set("thread", self.first + self.among(condition).first_set())
            native.leave(self.worker, outcome)

    def each(self, function: Callable[..., Value], *values: Value) -> Value:
        results: list[Slot] = []

        def keep(lane: Value, *scalars: Value) -> None:
            result = function(*scalars)
            slot = Slot(self.code, result.type, GANG)
            slot.set_lane(lane, result)
            results.append(slot)

        self.for_each(keep, self.code.vector("i32", range(GANG)), *values)
        return results[0].get().freeze()

    def for_each(self, function: Callable[..., object], *values: Value) -> None:
        spilled = [value if value.lanes == 1 else self.code.slot(value) for value in values]
        code = self.code
        with code.count(GANG) if self.is_whole else code.each_bit(self.mask.to_bitmask()) as lane:
            function(*(v if isinstance(v, Value) else v.get_lane(lane) for v in spilled))

    # Registers and memory

    def _slot(self, register: Register) -> Slot:
        if register not in self._slots:
            self._slots[register] = self._new_slot(register)
        return self._slots[register]

    def _new_slot(self, register: Register) -> Slot:
        lanes = GANG if self._known.stride(register) is None else 1
        return Slot(self.code, f"i{register.bits}", lanes)

    def _expanded(self, register: Register, held: Value) -> Value:
        if stride := self._known.stride(register):
            return self.code.vector(held.type, range(GANG)) * stride + held
        return held

    def read(self, register: Register) -> Value:
        held = self.held(register)
        return held if self._first_lane_only else self._expanded(register, held)

    def write(self, register: Register, value: Value) -> None:
        if value.lanes > 1 and (stride := self._known.stride(register)) is not None:
            value = value.lane(0 if stride else self.mask.first_set())  # `each` skips idle lanes
        super().write(register, value)

    def load_saved(self, register: Register, home: Value, type: str) -> Value:
        stride = self._known.stride(register)
        if stride is None:
            return home.load(type, GANG)
        lane = self.mask.first_set()  # other threads may not have written theirs
        value = (home + lane.resize(64) * (bits_of(type) // 8)).load(type)
        return value - lane.resize(value.bits) * stride if stride else value

    def get_register(self, register: Register) -> Value:
        return self._slot(register).get()

    def set_register(self, register: Register, value: Value, block: Block) -> None:
        is_needed = self.flow.bits[register] & self._known.needed_elsewhere(block)
        if is_needed and self._known.stride(register) is None:
            value = self.mask.select(value, self.get_register(register))
        self._slot(register).set(value)

    def tid(self, axis: int) -> Value:
        if self._layout is Layout.ANY:
            return super().tid(axis)
        first = super().tid(axis).lane(0)
        return first if axis else self.code.vector("i32", range(GANG)) + first

    def pick(self, row: Value, lane: Value) -> Value:
        if lane.lanes == 1:
            return self._loner.pick(row, lane)
        return choose_words(row, lane)

    def by_lane(self, function: Callable[[Value], list[Value]]) -> list[Value]:
        code, done = self.code, self.code.label()
        results: list[Slot] = []
        for start in range(0, WARP_SIZE, GANG):
            with code.when((self.first % WARP_SIZE).eq(start)):
                values = function(code.vector("i32", range(start, start + GANG)))
                results = results or [Slot(code, value.type, GANG) for value in values]
                for slot, value in zip(results, values, strict=True):
                    slot.set(value)
                code.jump(done)
        code.end("unreachable")
        code.place(done)
        return [slot.get() for slot in results]

    def store_own(self, address: Value, value: Value) -> None:
        if self.is_whole:
            address.store(value.spread(GANG))
        else:
            address.blend(self.mask, value)

    def spacing(self, instruction: Instruction, where: Access) -> tuple[Value, int] | None:
        return self._memory.spacing(instruction, where)

    def load(self, where: Access, type: str, count: int, ordered: bool) -> list[Value]:
        return self._memory.load(where, type, count, ordered)

    def store(self, where: Access, values: list[Value], ordered: bool) -> None:
        self._memory.store(where, values, ordered)
