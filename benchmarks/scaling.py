"""How a build grows from 20 to 200 kernels in a crate: `python -m benchmarks.scaling`.

The crate repeats the benchmark kernels, each copy in a module of its own. Every size is built in a
new process, and times are processor time. Growth is what the last 90 kernels add over what the 90
before them added: 1.0 is linear and 2.4 quadratic. It fails above 1.3 in total time or in memory.
"""

import gc
import multiprocessing
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from itertools import cycle
from pathlib import Path
from unittest import mock

from oxide_py import codegen, compiler
from oxide_py.cli import console
from oxide_py.codegen import passes, pipeline
from oxide_py.lower.unit import Unit
from oxide_py.options import Options

from .kernels.sides import SOURCES

# Ten, so that each size has the same mix.
KERNELS = "vecadd saxpy grid_stride reduction scan transpose histogram softmax sgemm_naive spmv"
SIZES = (20, 110, 200)
LIMIT = 1.3
_TOTAL, _MEMORY = "total, s", ("rustc's peak, MiB", "the passes' peak, MiB")


def crate(size: int) -> str:
    modules = []
    for number, name in zip(range(size), cycle(KERNELS.split())):
        source = (SOURCES / f"{name}.rs").read_text().replace(f"fn {name}(", f"fn kernel{number}(")
        modules.append(f"mod copy{number} {{\n{source}}}\n")
    return "".join(modules)


def measure(size: int) -> dict[str, float]:
    """Runs the passes in this process, where each can be timed."""
    seconds: Counter[str] = Counter()

    def timed(step: Callable[[Unit], None]) -> Callable[[Unit], None]:
        @wraps(step)
        def run(unit: Unit) -> None:
            start = time.process_time()
            step(unit)
            seconds[f"  {step.__name__}"] += time.process_time() - start

        return run

    def generate(job: codegen.Job) -> codegen.Output:
        return pipeline.run(job._replace(trace=False, toolchain=""))

    gc.disable()  # as in the worker
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(passes, "PROGRAM_PASSES", [*map(timed, passes.PROGRAM_PASSES)]),
        mock.patch.object(passes, "PART_PASSES", [*map(timed, passes.PART_PASSES)]),
        mock.patch.object(pipeline, "fork_map", map),
        mock.patch.object(codegen, "generate", generate),
    ):
        (path := Path(folder, "many.rs")).write_text(crate(size))
        start = time.process_time()
        built = compiler.trace_path(path, Options()).output.bundle
        own = time.process_time() - start
    assert len(built.kernels) == size
    rustc, ours = map(resource.getrusage, (resource.RUSAGE_CHILDREN, resource.RUSAGE_SELF))
    seconds["  rustc"] = rustc.ru_utime + rustc.ru_stime
    peaks = {name: it.ru_maxrss / 1024 for name, it in zip(_MEMORY, (rustc, ours), strict=True)}
    return {_TOTAL: own + seconds["  rustc"], **dict(seconds.most_common()), **peaks}


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        _warming_up, *results = pool.map(measure, [10, *SIZES], chunksize=1)
    first, middle, last = results
    shown = [name for name in last if last[name] >= last[_TOTAL] / 100]
    growth = {name: (last[name] - middle[name]) / (middle[name] - first[name]) for name in shown}
    rows = [(it, *(f"{each[it]:.2f}" for each in results), f"{growth[it]:.2f}") for it in shown]
    console.table(("kernels", *map(str, SIZES), "growth"), rows)
    if max(growth[name] for name in (_TOTAL, *_MEMORY)) > LIMIT:
        sys.exit("a build grows faster than its crate")


if __name__ == "__main__":
    main()
