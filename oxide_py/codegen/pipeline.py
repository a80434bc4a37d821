"""Runs the passes for each target: on the program, and then on its parts, side by side."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from ..bundle.model import Bundle, Image, Kernel
from ..errors import CompileError, InternalError, OxideError
from ..ir.parse import MAX_CHARACTERS, parse
from ..lower.problems import Unsupported
from ..lower.unit import Unit
from ..targets import find_target
from . import part_cache, passes
from .forks import fork_map
from .job import Job, Output, Stage
from .join import join, join_ir
from .parts import Part, split


def answer(job: Job) -> Output | OxideError:
    return _caught(lambda: run(job))


def run(job: Job) -> Output:
    first, *others = (
        _compile(job._replace(trace=job.trace and arch == job.options.arch[0]), arch)
        for arch in job.options.arch
    )
    bundles = [it.bundle for it in (first, *others)]
    kernels = tuple(map(_for_all_targets, zip(*(it.kernels for it in bundles), strict=True)))
    bundle = first.bundle._replace(kernels=kernels, images=tuple(it.images[0] for it in bundles))
    return first._replace(bundle=bundle)


def _for_all_targets(versions: tuple[Kernel, ...]) -> Kernel:
    """A bundle describes a kernel once, so it keeps the variants on which all targets agree."""
    agreed = (it for it in versions[0].variants if all(it in other.variants for other in versions))
    return versions[0]._replace(variants=tuple(agreed))


def _compile(job: Job, arch: str) -> Output:
    try:
        return _compile_in_parts(job, arch)
    except Unsupported:
        # Source positions slow every pass, so a build carries them only to explain a failure.
        # Whole, the program also shows the problems of all its kernels.
        unit = _read_program(job, arch, keep_lines=True)
        _apply((*passes.PROGRAM_PASSES, *passes.PART_PASSES), unit, trace=False)
        raise


def _compile_in_parts(job: Job, arch: str) -> Output:
    started = time.perf_counter()
    whole = _read_program(job, arch, job.options.lineinfo)
    stages = [_stage(parse, started, _texts(whole))] if job.trace else []
    stages += _apply(passes.PROGRAM_PASSES, whole, job.trace)

    started = time.perf_counter()
    parts = [it for it in split(whole) if not job.only or it.has_any(job.only)]
    if job.trace:
        stages.append(_stage(split, started, (str(it.unit(whole).module) for it in parts)))
    built = _build_parts(job, whole, parts)
    for same in zip(*(it.stages for it in built), strict=True):
        texts = tuple(text for it in same for text in it.texts)
        stages.append(same[0]._replace(seconds=sum(it.seconds for it in same), texts=texts))

    started = time.perf_counter()
    images = [it.bundle.images[0] for it in built]
    image, llvm_ir = join(images, whole.target), ""
    if job.trace:
        *_, named, _emitted = stages
        stages.append(_stage(join, started, [image.ptx]))
        llvm_ir = join_ir(named.texts, images)
    kernels = {kernel.symbol: kernel for it in built for kernel in it.bundle.kernels}
    statics = {static.symbol for it in built for static in it.bundle.statics}
    bundle = Bundle(
        job.name,
        tuple(kernels[it.symbol] for it in whole.kernels.values() if it.symbol in kernels),
        (image,),
        tuple(it for it in whole.statics.values() if it.symbol in statics),
        generics=tuple(whole.generics),
    )
    return Output(bundle, llvm_ir, tuple(stages))


def _build_parts(job: Job, whole: Unit, parts: list[Part]) -> list[Output]:
    is_cached = job.toolchain and not job.trace
    paths = [part_cache.path_of(it, whole, job.toolchain) for it in parts if is_cached]
    kept = zip(paths, parts, strict=False)
    done = {at: Output(it) for at, pair in enumerate(kept) if (it := part_cache.load(*pair))}

    def build(at: int) -> Output:
        unit = parts[at].unit(whole)
        stages = _apply(passes.PART_PASSES, unit, job.trace)
        image = Image(unit.target.name, unit.ptx, tuple(unit.panic_sites))
        bundle = Bundle("", tuple(unit.kernels.values()), (image,), tuple(unit.statics.values()))
        if is_cached:
            part_cache.store(paths[at], parts[at], bundle)
        return Output(bundle, stages=tuple(stages))

    # Dealt out in order of size, the shares come to about the same.
    left = sorted(set(range(len(parts))) - set(done), key=lambda at: -len(parts[at].code.ir))
    for at, outcome in zip(
        left, fork_map(lambda it: _caught(lambda: build(it)), left), strict=True
    ):
        if isinstance(outcome, OxideError):
            raise outcome
        done[at] = outcome
    return [done[at] for at in range(len(parts))]


def _caught[T](work: Callable[[], T]) -> T | OxideError:
    """Its result, or an error that can go to another process."""
    try:
        return work()
    except (CompileError, InternalError) as error:
        return error
    except OSError as error:
        return CompileError(f"code generation could not use a file: {error}")
    except Exception:
        import traceback

        return InternalError(f"code generation failed\n{traceback.format_exc()}")


def _read_program(job: Job, arch: str, keep_lines: bool) -> Unit:
    target = find_target(arch)
    folders = Path(job.sysroot_libs), Path(job.cache_dir), Path(job.source_dir)
    unit = Unit(job.options, target, job.rustc, *folders, keep_lines, target.ptx)
    unit.crates = [parse(_read(Path(path))) for path in job.modules]
    return unit


def _read(path: Path) -> str:
    if path.stat().st_size > MAX_CHARACTERS:
        raise CompileError(f"the LLVM IR of {path.stem} is past the limit of 1 GiB for one crate")
    return path.read_text(encoding="utf-8", errors="replace")


def _apply(steps: Iterable[Callable[[Unit], None]], unit: Unit, trace: bool) -> list[Stage]:
    stages = []
    for step in steps:
        started = time.perf_counter()
        step(unit)
        if trace:
            stages.append(_stage(step, started, _texts(unit)))
    return stages


def _stage(step: Callable[..., object], started: float, texts: Iterable[str]) -> Stage:
    seconds = time.perf_counter() - started
    summary = (step.__doc__ or sys.modules[step.__module__].__doc__ or "").splitlines()[0]
    return Stage(step.__name__, summary, seconds, tuple(texts))


def _texts(unit: Unit) -> Iterable[str]:
    return [unit.ptx] if unit.ptx else map(str, unit.crates or [unit.module])
