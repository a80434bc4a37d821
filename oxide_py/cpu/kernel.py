"""A kernel: checks a launch as a driver would, compiles on first use, and runs.

A kernel has two forms. The quick one compiles in a few milliseconds. The fast one is optimised
vector code, made for a large launch or once the quick one has used up as much time as that costs.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import time
from array import array
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache

from . import gang, jit, limits, native, scalar, scheduler
from .errors import Dim3, Fault, LimitError
from .ir import Library
from .program import GANG, Program, Signature
from .shapes import Layout
from .state import Launch
from .watcher import Watcher
from .workers import Needs, Run

# The fast form pays for itself from about so many threads. Loops make each thread's work longer.
_LARGE_LAUNCH, _LARGE_LOOPING_LAUNCH = 1 << 20, 1 << 16
_FAST_COMPILE_COST = 8  # as a multiple of the quick form's
_LONG_LAUNCH = 1 << 18  # threads from which the other cores are woken at once
_CHUNK_THREADS = 1 << 14  # the most that a worker claims at a time

_serial = itertools.count(1)

Linker = Callable[[Watcher | None], Program]


class _Form(Enum):
    QUICK = auto()
    SCALAR = auto()  # optimised, for blocks too small to fill a vector
    BACKWARDS = auto()  # one thread at a time, from the last


def _fast_form(block: Dim3, threads: int) -> _Form | Layout:
    """A layout stands for the vector code that assumes it."""
    if threads < GANG // 2:
        return _Form.SCALAR
    if block[0] % GANG == 0:
        return Layout.ROWS
    return Layout.LINE if block[0] == threads else Layout.ANY


def _compile(
    program: Program, form: _Form | Layout, watcher: Watcher | None
) -> tuple[jit.NativeCode, int]:
    """The code, and the address of its step."""
    library = Library()
    if isinstance(form, Layout):
        gang.define_step(library, program, form, watched=watcher is not None)
    else:
        scalar.define_step(library, program, backwards=form is _Form.BACKWARDS)
    scalar.define_functions(library, program)
    step = watcher.wrap_step(library) if watcher else "step"
    code = jit.NativeCode(library, step, optimise=form is not _Form.QUICK)
    return code, code[step]


@lru_cache(maxsize=256)
def _coordinates(block: Dim3) -> array[int]:
    width, height, _ = block
    threads = range(limits.MAX_THREADS_PER_BLOCK)
    rows = [thread // width for thread in threads]
    columns = [thread % width for thread in threads]
    return array("I", columns + [row % height for row in rows] + [row // height for row in rows])


def _dimensions(values: tuple[int, ...]) -> tuple[int, ...]:
    return (*values, 1, 1)[:3]


class Kernel:
    def __init__(self, signature: Signature, link: Linker, watcher: Watcher | None = None) -> None:
        self._signature, self._link, self._watcher = signature, link, watcher
        self.name = signature.function.name
        self.parameters = tuple((at, place.size) for place, at in signature.arguments.items())
        self.argument_bytes = signature.argument_bytes
        self.static_shared_bytes = signature.static_shared_bytes
        directives = signature.function.directives
        self.required_block = (
            _dimensions(directives["reqntid"]) if "reqntid" in directives else None
        )
        bound = self.required_block or directives.get("maxntid") or (limits.MAX_THREADS_PER_BLOCK,)
        self.max_threads = min(math.prod(bound), limits.MAX_THREADS_PER_BLOCK)
        self._program: Program | None = None
        self._forms: dict[_Form | Layout, tuple[jit.NativeCode, int]] = {}
        self._schedule = 0
        self._budget = 0.0  # seconds that the quick form may yet run

    def launch(
        self,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        arguments: bytes,
        cooperative: bool = False,
        *,
        optimise: bool | None = None,
        replay: bool = False,
    ) -> None:
        """Runs to completion. `optimise` forces one form, and does not change results.

        A `replay` takes blocks and their threads from last to first, and prints nothing.
        """
        block = block[0], block[1], block[2]
        threads, blocks = block[0] * block[1] * block[2], grid[0] * grid[1] * grid[2]
        shared = self._signature.dynamic_start + shared_bytes
        self._check(grid, block, shared_bytes, len(arguments))
        resident = limits.MULTIPROCESSORS * limits.blocks_per_multiprocessor(threads, shared)
        if cooperative and blocks > resident:
            raise LimitError(
                f"a cooperative launch of `{self.name}` has {blocks} blocks, "
                f"and only {resident} of this size can be resident"
            )

        program = self._program or self.prepare()
        flow, best = program.kernel.flow, _fast_form(block, threads)
        if replay:
            optimise, best = True, _Form.BACKWARDS
        large = threads * blocks >= (_LARGE_LOOPING_LAUNCH if flow.has_loops else _LARGE_LAUNCH)
        fast = (large or best in self._forms or self._budget < 0) if optimise is None else optimise
        step = self._step(program, best if fast else _Form.QUICK)
        tids = _coordinates(block)
        workspace = (ctypes.c_uint64 * 8)() if cooperative else None
        launch = Launch(
            *(step, self._schedule, tids.buffer_info()[0], blocks),
            1 if flow.yields else min(blocks // 64, _CHUNK_THREADS // threads) + 1,
            *(next(_serial), ctypes.addressof(workspace) if workspace else 0),
            *(threads, shared_bytes, tuple(grid), block),
            backwards=replay,
        )
        needs = Needs(
            program.gang_bytes * -(-threads // GANG),
            program.stack_start + program.stack_bytes * threads,
            shared,
            max(self._signature.shared_alignment, 1024),
            program.recursive,
        )
        start = time.perf_counter()

        def still_running(launch: Launch) -> None:
            if optimise is None and not fast and time.perf_counter() - start > self._budget:
                launch.step = self._step(program, best)

        run = Run(launch, needs, bytes(arguments), resident, still_running, self._watcher)
        failure = run.execute(long=threads * blocks >= _LONG_LAUNCH)
        if not fast:
            self._budget -= time.perf_counter() - start
        if failure:
            x, y, z = tids[failure.thread :: limits.MAX_THREADS_PER_BLOCK]
            kind = failure.outcome.name.lower().replace("_", " ")
            raise Fault(kind, self.name, failure.block, (x, y, z))

    def compile(self, block: Dim3, optimise: bool) -> None:
        """Compiles a form ahead of its first launch."""
        self._step(self.prepare(), _fast_form(block, math.prod(block)) if optimise else _Form.QUICK)

    def _check(self, grid: Dim3, block: Dim3, shared_bytes: int, argument_bytes: int) -> None:
        for what, (x, y, z), most in (
            ("grid", grid, limits.MAX_GRID),
            ("block", block, limits.MAX_BLOCK),
        ):
            if not (0 < x <= most[0] and 0 < y <= most[1] and 0 < z <= most[2]):
                raise LimitError(f"a {what} of {(x, y, z)} is not between (1, 1, 1) and {most}")
        if self.required_block and block != self.required_block:
            raise LimitError(f"`{self.name}` needs a block of {self.required_block}, not {block}")
        if math.prod(block) > self.max_threads:
            raise LimitError(
                f"a block of {block} has more than the {self.max_threads} threads "
                f"that `{self.name}` allows"
            )
        room = limits.MAX_SHARED_BYTES - self._signature.dynamic_start
        if not 0 <= shared_bytes <= room:
            raise LimitError(
                f"`{self.name}` has room for {room} bytes of dynamic shared memory, "
                f"not {shared_bytes}"
            )
        if not self.argument_bytes <= argument_bytes <= limits.MAX_ARGUMENT_BYTES:
            raise LimitError(
                f"`{self.name}` takes {self.argument_bytes} bytes of arguments, "
                f"not {argument_bytes}"
            )

    def prepare(self) -> Program:
        with jit.lock:
            native.routines()
            if self._program is None:
                program = self._link(self._watcher)
                if program.kernel.flow.has_stops:
                    self._schedule = scheduler.routines()["schedule"]
                self._program = program
            return self._program

    def _step(self, program: Program, form: _Form | Layout) -> int:
        if form not in self._forms:
            with jit.lock:
                if form not in self._forms:
                    start = time.perf_counter()
                    self._forms[form] = _compile(program, form, self._watcher)
                    if form is _Form.QUICK:
                        self._budget = _FAST_COMPILE_COST * (time.perf_counter() - start)
        return self._forms[form][1]
