"""The CPU device against NumPy and PoCL, and the sanitizer against a plain launch.

    python -m benchmarks.cpu_device [--pocl PREFIX] [--only NAME ...]

The kernels are those of `benchmarks.kernels`, launched through the Python API on device arrays.
PoCL runs their CUDA twins, respelt as OpenCL C. It needs `pip install pyopencl`, and PREFIX from
`micromamba create -p PREFIX -c conda-forge pocl-cpu=7.1`. Each time is the best of several
launches after the first, and every result is checked. The sanitizer runs on one core, so
`taskset -c 0` before the command gives its cost core for core.
"""

import argparse
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

import numpy as np

import oxide_py as ox
from oxide_py.checking import TOOLS
from oxide_py.checking.findings import render
from oxide_py.checking.journal import Journal
from oxide_py.cpu import limits
from oxide_py.testing import check

from .kernels.cases import CASES
from .kernels.sides import SOURCES

ELEMENTS = 8_000_001
SIZES = {
    **dict.fromkeys(("vecadd", "saxpy", "mul_f16", "reduction", "scan"), (ELEMENTS,)),
    "add_u8": (4 * ELEMENTS,),
    "grid_stride": (ELEMENTS, 1_056),
    "histogram": (ELEMENTS, 128),
    "transpose": (2_000, 2_400),
    "convolution": (1_200, 1_600),
    "softmax": (4_000, 1_000),
    "sgemm_naive": (512, 512, 512),
    "sgemm_tiled": (512, 512, 512),
    "sgemm_registers": (512, 512, 512),
    "nbody": (65_537, 256),
    "black_scholes": (2_000_001,),
    "murmur3": (500_001, 16),
    "spmv": (100_001,),
    "stencil": (190, 200, 210),
    "kmeans": (50_001, 32, 20),
    "rms_norm": (2_000, 4_000),
    "search": (1_000_001, 10_000),
}

# Each writes the kernel's output in place. `spare` is a scratch array of the same size.
NUMPY = {
    "vecadd": lambda a, b, c, **_: np.add(a, b, out=c),
    "saxpy": lambda alpha, x, y, spare, **_: np.add(y, np.multiply(x, alpha, out=spare), out=y),
    "add_u8": lambda a, b, c, **_: np.add(a, np.minimum(b, np.invert(a, out=c), out=c), out=c),
    "mul_f16": lambda a, b, c, **_: np.multiply(a, b, out=c),
    "grid_stride": lambda scale, offset, x, y, **_: np.add(np.multiply(x, scale, out=y), offset, y),
}

WITH_BARRIERS = ("reduction", "transpose", "histogram", "sgemm_tiled", "sgemm_registers")
# Not `scan`: PoCL skips a shuffle in a branch that only one sub-group takes.
WITH_SHUFFLES = ("softmax", "rms_norm")
OPENCL_SPELLINGS = {
    r'extern "C" __global__ void( __launch_bounds__\(\w+\))?': "kernel void",
    r"((?:const )?(?:unsigned char|unsigned|float)\*) __restrict__": r"global \1 restrict",
    r"constexpr int (.*);": r"enum { \1 };",
    r"__shared__": "local",
    r"__syncthreads\(\)": "barrier(CLK_LOCAL_MEM_FENCE)",
    r"__shfl_xor_sync\(0xffffffff, ": "sub_group_shuffle_xor(",
    r"\b(exp|fmax|sqrt)f\b": r"\1",
    r"atomicAdd": "atomic_add",
    r"\bhalf\b": "half_",
    **{
        rf"{name}\.{axis}": f"(int)get_{function}({index})"
        for name, function in {
            "threadIdx": "local_id",
            "blockIdx": "group_id",
            "blockDim": "local_size",
            "gridDim": "num_groups",
        }.items()
        for index, axis in enumerate("xy")
    },
}


def best(run, options):
    clock, times = time.process_time if options.cpu_time else time.perf_counter, []
    while len(times) < 3 or sum(times) < options.seconds:
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def make(name):
    return CASES[name].make(np.random.default_rng(0), *SIZES.get(name, CASES[name].small))


def check_outputs(problem, read):
    for name, expected in problem.reference().items():
        check(read(name).reshape(expected.shape), expected, problem.tolerance, problem.tolerance)


def ours(name, options):
    problem = make(name)
    kernel = ox.load(SOURCES / f"{name}.rs", device="cpu")[name]
    values = {each.name: problem.values[each.name] for each in kernel.signature.parameters}
    arrays = {k: ox.to_device(v, "cpu") for k, v in values.items() if isinstance(v, np.ndarray)}
    launch, arguments = kernel[problem.grid, problem.block], (values | arrays).values()
    launch(*arguments)
    check_outputs(problem, lambda output: arrays[output].numpy())
    return best(lambda: launch(*arguments), options)


def with_numpy(name, options):
    problem = make(name)
    values = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in problem.values.items()}
    values["spare"] = np.empty(problem.elements, np.float32)
    NUMPY[name](**values)
    check_outputs(problem, values.get)
    return best(lambda: NUMPY[name](**values), options)


def with_pocl(name, options):
    os.environ["OCL_ICD_VENDORS"] = str(options.pocl / "etc" / "OpenCL" / "vendors")
    os.environ["POCL_CPU_MAX_CU_COUNT"] = str(limits.cores())
    import pyopencl as cl

    source, problem = (SOURCES / f"{name}.cu").read_text(), make(name)
    for cuda, opencl in OPENCL_SPELLINGS.items():
        source = re.sub(cuda, opencl, source)
    if name in WITH_SHUFFLES:
        warps = "__attribute__((intel_reqd_sub_group_size(32)))"
        source = source.replace("kernel void", f"{warps} kernel void")
    context = cl.Context(cl.get_platforms()[0].get_devices())
    queue, (kernel,) = cl.CommandQueue(context), cl.Program(context, source).build().all_kernels()
    arguments = {}
    for declaration in re.search(rf"{name}\((.*?)\)", source, re.S)[1].split(","):
        value = problem.values[parameter := declaration.split()[-1]]
        is_array, copied = isinstance(value, np.ndarray), cl.mem_flags.COPY_HOST_PTR
        arguments[parameter] = cl.Buffer(context, copied, 0, value) if is_array else np.int32(value)
    threads = tuple(np.multiply(problem.grid, (*problem.block, 1)[: len(problem.grid)]))
    block = (*problem.block, 1)[: len(threads)]

    def launch():
        kernel(queue, threads, block, *arguments.values()).wait()

    def read(output):
        cl.enqueue_copy(queue, host := np.empty_like(problem.values[output]), arguments[output])
        return host

    launch()
    check_outputs(problem, read)
    return best(launch, options)


def sanitized(name, options):
    """In a new process, as `oxide-py sanitize` would run it."""
    with tempfile.TemporaryDirectory() as folder:
        journal = Journal(Path(folder))
        with (
            mock.patch.dict(os.environ, journal.environment(TOOLS)),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            seconds = pool.submit(ours, name, options).result()
        report = journal.read()
    if report.findings or not report.launches:
        sys.exit("\n".join([f"`{name}` was not found clean", *map(render, report.findings)]))
    return seconds


def compare(names, sides, options):
    """Prints a table of the first side's time, the second's, and their ratio."""
    if not (names := [name for name in names if name in (options.only or names)]):
        return
    print(f"\n| Kernel | {' | '.join(f'{label}, ms' for label in sides)} | Ratio |")
    print("|---|---:|---:|---:|")
    ratios = []
    for name in names:
        first, second = (measure(name, options) for measure in sides.values())
        ratios.append(first / second)
        print(f"| {name} | {1e3 * first:.2f} | {1e3 * second:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"| Geometric mean | | | {geometric_mean(ratios):.2f} |")


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.cpu_device",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--pocl", type=Path, metavar="PREFIX", help="where PoCL is installed")
    add("--only", nargs="+", choices=CASES, metavar="NAME", help="these kernels alone")
    add("--table", choices=("numpy", "pocl", "sanitizer"), help="this table alone")
    add("--seconds", type=float, default=0.5, help="for how long to repeat each launch")
    add("--cpu-time", action="store_true", help="count CPU time, which suits a busy machine")
    options = parser.parse_args()
    if options.table == "pocl" and not options.pocl:
        parser.error("that table needs --pocl")
    print(f"On {limits.cores()} cores. NumPy and the sanitizer use one.")
    twins = (*WITH_BARRIERS, *WITH_SHUFFLES) if options.pocl else ()
    for table, names, sides in (
        ("numpy", NUMPY, {"CPU device": ours, "NumPy": with_numpy}),
        ("pocl", twins, {"CPU device": ours, "PoCL": with_pocl}),
        ("sanitizer", CASES, {"Sanitized": sanitized, "Plain": ours}),
    ):
        if options.table in (None, table):
            compare(names, sides, options)


if __name__ == "__main__":
    main()
