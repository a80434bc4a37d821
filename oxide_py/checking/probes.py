"""Adds the sanitizer's calls to a kernel, as steps among its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container
from ctypes import sizeof
from functools import cache, partial
from typing import NamedTuple

from ..bundle.panic_record import REPORTER
from ..cpu.errors import PtxError
from ..cpu.flow import Block, Flow, Step
from ..cpu.gang import Gang
from ..cpu.ir import Library, Value
from ..cpu.isa.memory import access
from ..cpu.isa.op import Op
from ..cpu.isa.sync import shuffle_source
from ..cpu.isa.table import rule, split
from ..cpu.jit import NativeCode
from ..cpu.program import GANG, Program
from ..cpu.state import Record
from ..cpu.syntax import Address, Group, Instruction, Operand, Register, Variable, leaves
from ..cpu.watcher import PROBE
from . import accesses, order, postponed, stops
from .choices import Choice, Choices
from .gang_checks import GangChecks
from .origins import Origin, Origins
from .shadow import MAX_SITES, Event, Range, State, is_within, outside
from .sites import Mode, Use, uses
from .source import Source

_MASKED = ("shfl", "vote", "match", "redux", "elect")
_LARGEST_CELL = 8
_WIDEST_STRIDE = 1 << 30  # so that a gang's span cannot wrap round
_LOOK_AHEAD = 32  # steps from a load to the choice of its value


class Site(NamedTuple):
    instruction: Instruction
    use: Use | None = None
    origin: Origin | None = None


@cache
def routines() -> NativeCode:
    """Compiled once in a process."""
    library, parts = Library(), (accesses, order, postponed, stops)
    for part in parts:
        part.define(library)
    return NativeCode(library, *(name for part in parts for name in part.EXPORTS), optimise=True)


@rule(PROBE, writes=False)
def _unassigned(op: Op) -> None:
    """No PTX can spell it. Each probe is given a meaning of its own."""


def _probe(step: Step, meaning: Callable[[Op, State], None]) -> Step:
    """A step that sees another's operands."""

    def write(op: Op) -> None:
        meaning(Op(op.threads, step.instruction), State(op.code, op.threads.worker))

    line = step.instruction.line
    probe = Step(Instruction(PROBE, (Group("(", tuple(step.sources)),), None, line))
    probe.rule = probe.rule._replace(meaning=write)
    return probe


def is_private(origin: Origin | None) -> bool:
    return isinstance(origin, Variable) and origin.space in ("local", "param")


def _is_shared(origin: Origin | None) -> bool:
    return isinstance(origin, Variable) and origin.space == "shared"


class Probes:
    """A site's number is its place in `sites`. The first are the kernel's resume points."""

    def __init__(self, program: Program, pointers: Container[int], source: Source) -> None:
        flow = program.kernel.flow
        self._source = source
        self.origins: dict[Origin, int] = {}  # each one's place among a worker's ranges
        self.orders = False  # whether anything is released or acquired
        self.landmarks: list[Site] = []
        # A resume point comes from the stop before it, and a poll has no instruction of its own.
        self.sites = [Site(Instruction("", (), None, 0)) for _ in flow.resume_points]
        for block in flow.blocks:
            if block.end == "stop":
                point = flow.resume_points.index(block.successors[0])
                self.sites[point] = Site((block.last or _poll(flow, block)).instruction)
        self._marked: list[Block] = []
        beyond = stops.blocks_beyond(flow)
        self._after_stops = set().union(*beyond)
        # The fence in a panic's report orders nothing of the program's.
        called = (routine for name, routine in program.routines.items() if name != REPORTER)
        for routine in (program.kernel, *called):
            origins = Origins(routine.flow, program.signature.arguments, pointers)
            needed = {register for step in routine.flow.steps() for register in step.reads}
            choices = Choices(routine.flow)
            for block in routine.flow.blocks:
                self._add_to(block, origins, needed, choices)
        for point, block in enumerate((b for b in flow.blocks if b.end == "stop"), 1):
            if block.last:
                self._add_around_stop(point, block, block.last)
        if len(self.sites) > MAX_SITES:
            raise PtxError(f"the sanitizer takes at most {MAX_SITES} accesses in a kernel")
        self.beyond = bytes(b in blocks for blocks in beyond for b in (None, *self._marked))
        stores = (s.use for s in self.sites if s.use and not is_private(s.origin))
        self.cell = min([_LARGEST_CELL, *(use.size for use in stores if Mode.WRITES in use.mode)])
        self._has_stops = flow.has_stops

    def wrap_step(self, library: Library) -> str:
        code = library.define("checked_step", "void", "i64")
        synchronises = f"i32 {self._has_stops or self.orders:d}"
        code.call(routines()["begin_step"], "void", *code.parameters, synchronises)
        code.call("step", "void", *code.parameters)
        if self._has_stops:
            code.call(routines()["end_step"], "void", *code.parameters)
        code.ret()
        return "checked_step"

    # Where they go

    def _add_to(
        self, block: Block, origins: Origins, needed: set[Register], choices: Choices
    ) -> None:
        steps: list[Step] = []
        put_off: defaultdict[Step, list[Step]] = defaultdict(list)
        for index, step in enumerate(block.steps):
            instruction = step.instruction
            steps += put_off[step]
            is_checked = instruction.line not in self._source.unchecked_lines
            for use in uses(instruction, needed) if is_checked else ():
                if use.operand >= len(instruction.operands):
                    continue  # its own rule refuses it
                address = instruction.operands[use.operand]
                site = Site(instruction, use, origins.of(address))
                if _is_plainly_valid(use, address):
                    continue
                if site.origin is not None and not is_private(site.origin):
                    self.origins.setdefault(site.origin, len(self.origins))
                self.orders |= bool(use.mode & (Mode.ACQUIRES | Mode.RELEASES))
                if use.mode == Mode.READS and instruction.opcode == "ld":
                    later = block.steps[index + 1 : index + _LOOK_AHEAD]
                    site = self._put_off(site, step, partial(choices.of, later=later), put_off)
                steps.append(self._check(site, step))
                if block in self._after_stops and self._marked[-1:] != [block]:
                    self._marked.append(block)
                    self.landmarks.append(site)
                    steps.append(_probe(step, partial(_pass_landmark, len(self._marked))))
            if instruction.opcode in ("fence", "membar"):
                self.orders = True
                steps.append(_probe(step, _fence))
            calls = instruction.opcode == "<bad call>" or (step.callee and not block.doomed)
            if calls and self._source.can_show(instruction.line):
                steps.append(_probe(step, _note_call))
            steps.append(step)
        block.steps = steps

    def _check(self, site: Site, step: Step) -> Step:
        self.sites.append(site)
        return _probe(step, partial(self._access, len(self.sites) - 1))

    def _put_off(
        self,
        site: Site,
        load: Step,
        choice_of: Callable[[Operand, Step], Choice | None],
        put_off: dict[Step, list[Step]],
    ) -> Site:
        """Has each value that may be thrown away checked where it is chosen. Gives what is left."""
        use, (targets, address, *_) = site.use, load.instruction.operands
        assert use
        unused = use.unused
        for index, target in enumerate(leaves(targets)):
            if choice := choice_of(target, load):
                unused |= 1 << index
                operands = target, Address(address, index * use.element), choice.step.sources[-1]
                part = Use(1, use.space, use.element, use.mode, use.element, when=choice.when)
                step = Step(load.instruction._replace(operands=operands))
                put_off[choice.step].append(self._check(site._replace(use=part), step))
        return site._replace(use=use._replace(unused=unused))

    def _add_around_stop(self, point: int, block: Block, step: Step) -> None:
        opcode, _, modifiers = split(step.instruction.mnemonic)
        before: list[Callable[[Op, State], None]] = []
        after: list[Callable[[Op, State], None]] = []
        if opcode in _MASKED or "warp" in modifiers:
            before.append(partial(_check_mask, point))
        if opcode == "shfl" and "idx" in modifiers:
            after.append(partial(_check_source, point))
        if "warp" in modifiers:
            after.append(lambda op, state: _call_each(op, "sync_warp"))
        elif opcode in ("bar", "barrier"):
            reduces = "red" in modifiers
            if len(step.instruction.operands) - 2 * reduces == 1:
                after.append(lambda op, state: order.leave_block_barrier(state))
            else:
                self.orders = True
                before.append(lambda op, state: _call_each(op, "arrive", op.read(reduces, "u32")))
                if "arrive" not in modifiers:
                    after.append(lambda op, _: _call_each(op, "depart", op.read(reduces, "u32")))
        block.steps += [_probe(step, meaning) for meaning in before]
        block.successors[0].steps[:0] = [_probe(step, meaning) for meaning in after]

    # What they do

    def _access(self, number: int, op: Op, state: State) -> None:
        threads, code = op.threads, op.code
        _, use, origin = self.sites[number]
        assert use
        where = access(op, use.operand, 1, use.space)
        address = threads.host_address(where.space, where.pointer) + where.offset
        size = _size(op, use)
        if isinstance(origin, Variable) and is_private(origin):
            offset = address - threads.host_address("local", threads.address_of(origin))
            limit = code.constant("i64", origin.size)
            with code.when(outside(offset, size, limit).any(), likely=False):
                arguments = code.constant("i32", number), threads.index, offset, size, limit
                threads.for_each(partial(_call, state, "local_access"), *arguments)
            return

        range_ = code.constant("i64", 0)
        if origin is not None:
            range_ = state.watch.get("ranges") + self.origins[origin] * sizeof(Range)
        tag = code.constant("i32", accesses.tag(number, use))

        def needs_more(start: Value, stride: int) -> Value:
            """Whether it takes more than a test of bounds, which is cheap enough to inline."""
            if origin is None or _is_shared(origin) or use.length is not None:
                return code.constant("i1", 1)
            return ~is_within(Record(Range, range_), "unwatched", start, stride, use.size)

        if isinstance(threads, Gang) and use.length is None and use.lanes == 32:
            running = threads.running() & size.ne(0) if use.when is not None else threads.running()
            checks = GangChecks(code.library, use, self.cell, routines())
            is_needed, spacing = running.any(), threads.spacing(op.instruction, where)
            if spacing is None or not 0 <= spacing[1] <= _WIDEST_STRIDE:
                name, address = checks.full(), address.spread(GANG)
            elif _is_shared(origin) and use.mode == Mode.READS:
                name, address = checks.postponing(spacing[1]), spacing[0]
            else:
                name, address = checks.full(spacing[1]), spacing[0]
                is_needed &= needs_more(*spacing)
            with code.when(is_needed):
                gang = threads.first, running.to_bitmask(), address
                code.call(name, "void", state.worker.base, range_, tag, *gang)
            return

        def check(thread: Value, address: Value, size: Value) -> None:
            with code.when(size.ne(0) & needs_more(address, 0)):
                details = code.constant("i32", accesses.details(use))
                _call(state, "access", range_, tag, details, thread, address, size)

        threads.for_each(check, threads.index, address, size)


def _poll(flow: Flow, pause: Block) -> Step:
    """The first step that polls in the loop which this block ends."""
    steps = [step for block in flow.loop_of(pause) for step in block.steps]
    return next(step for step in steps if step.rule.polls or step.callee)


def _is_plainly_valid(use: Use, address: Operand) -> bool:
    """Whether it is a fixed part of a parameter or a local variable."""
    offset = 0
    while isinstance(address, Address):
        offset += address.offset
        address = address.base
    if not isinstance(address, Variable):
        return use.space == "param"
    return is_private(address) and 0 <= offset <= address.size - use.size


def _size(op: Op, use: Use) -> Value:
    """The bytes that each thread touches, which may be none."""
    size = op.code.constant("i64", use.size)
    if use.when is not None:
        return op.read(2, "pred").eq(int(use.when)).select(size, 0)
    if use.length is not None:
        limit = op.operand(use.length)
        if isinstance(limit, Register) and limit.bits == 1:
            return op.read(use.length, "pred").select(0, size)
        return op.read(use.length, "u32").resize(64)
    return size if use.lanes == 32 else (op.threads.lane < use.lanes).select(size, 0)


def _call(state: State, name: str, *arguments: Value | str) -> None:
    state.code.call(routines()[name], "void", state.worker.base, *arguments)


def _call_each(op: Op, name: str, *arguments: Value) -> None:
    state = State(op.code, op.threads.worker)
    op.threads.for_each(partial(_call, state, name), op.threads.index, *arguments)


def _fence(op: Op, state: State) -> None:
    _call_each(op, "fence", op.code.constant("i32", not op.has("cta")))


def _note_call(op: Op, state: State) -> None:
    state.session.set("call_line", op.instruction.line)


def _pass_landmark(number: int, op: Op, state: State) -> None:
    place = state.watch.address("passed", op.threads.first)
    op.threads.store_own(place, op.code.constant("i32", number))


def _check_mask(point: int, op: Op, state: State) -> None:
    mask = op.read(len(op.operands) - 1, "b32")
    _report_lanes(op, state, (mask >> op.threads.lane & 1).eq(0), Event.NOT_IN_MASK, point, mask)


def _check_source(point: int, op: Op, state: State) -> None:
    source, _ = shuffle_source(op, op.threads.lane)
    is_absent = (op.threads.field("answer") >> source & 1).eq(0)
    _report_lanes(op, state, is_absent, Event.ABSENT_SOURCE, point, source)


def _report_lanes(
    op: Op, state: State, wrong: Value, event: Event, site: int, other: Value
) -> None:
    def report(thread: Value, wrong: Value, other: Value) -> None:
        with op.code.when(wrong.ne(0)):
            _call(state, "report", f"i32 {event:d}", f"i32 {site}", thread, "i64 0", other)

    with op.code.when(wrong.any(), likely=False):
        op.threads.for_each(report, op.threads.index, wrong.resize(8), other.resize(64))
