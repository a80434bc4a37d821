"""Builds PTX for the CPU device's tests, and launches it with NumPy arrays."""

import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from oxide_py import cpu, nvidia_tools
from oxide_py.cpu import jit

HERE = Path(__file__).parent


def header(arch="sm_80"):
    return f".version 8.8\n.target {arch}\n.address_size 64\n"


def load(text, arch="sm_80"):
    """A module of hand-written PTX, which ptxas must accept."""
    return _module(_accepted(header(arch) + text, arch), jit.processor())


@cache
def _accepted(ptx, arch):
    nvidia_tools.assemble(ptx, arch)
    return ptx


@cache
def _module(ptx, processor):
    """A module keeps its code, so each processor needs its own."""
    return cpu.Module(ptx)


@cache
def nvcc(path, *flags):
    command = [nvidia_tools.find("nvcc"), "-arch=sm_80", "-ptx", *flags, path, "-o", "/dev/stdout"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def entry(body, declarations="", directives=""):
    """The kernel `k`. %out points at this thread's word of its array, and %i is the thread."""
    return f"""{declarations}
    .visible .entry k(.param .u64 array) {directives} {{
        .reg .b32 %i, %r<16>; .reg .b64 %array, %out, %w<8>; .reg .pred %p<8>;
        ld.param.u64 %array, [array];
        mov.u32 %i, %tid.x; mov.u32 %r0, %ntid.x; mov.u32 %r1, %ctaid.x;
        mad.lo.u32 %i, %r1, %r0, %i;
        mad.wide.u32 %out, %i, 4, %array;
        {body}
        ret;
    }}"""


def dimensions(shape):
    return (*np.atleast_1d(shape).tolist(), 1, 1)[:3]


def launch(kernel, grid, block, *arguments, shared=0, **options):
    packed = bytearray(kernel.argument_bytes)
    for (offset, size), argument in zip(kernel.parameters, arguments, strict=True):
        number = argument.ctypes.data if isinstance(argument, np.ndarray) else argument
        packed[offset : offset + size] = number.to_bytes(size, "little")
    kernel.launch(dimensions(grid), dimensions(block), shared, bytes(packed), **options)


def run(text, block, grid=1, arch="sm_80", **options):
    """The words that the threads of `entry`'s kernel leave."""
    out = np.zeros(grid * block, np.uint32)
    launch(load(text, arch).kernel("k"), grid, block, out, **options)
    return out.tolist()


def evaluate(cases, columns, arch="sm_80"):
    """Runs pieces of PTX on each row of 64-bit inputs, once in each form of the kernel.

    A piece reads %a, %b and %c and writes %d, each with a size as its suffix: `%d16`, `%a64`.
    %a1 to %d1 are predicates.
    """
    sizes = (16, 32, 64)
    lines = [f".reg .b{n} %a{n}, %b{n}, %c{n}, %d{n};" for n in sizes]
    lines.append(".reg .pred %a1, %b1, %c1, %d1;")
    lines.append(f"mad.wide.u32 %out, %i, {8 * (len(cases) + 3)}, %array;")
    for index, name in enumerate("abc"):
        lines += [f"ld.global.b{n} %{name}{n}, [%out+{8 * index}];" for n in sizes]
        lines.append(f"and.b32 %r0, %{name}32, 1; setp.ne.b32 %{name}1, %r0, 0;")
    for index, case in enumerate(cases, 3):
        size = next((n for n in sizes if f"%d{n}" in case), 1)
        lines.append(f"{case}; selp.b16 %d16, 1, 0, %d1;" if size == 1 else f"{case};")
        lines.append(f"st.global.b{max(size, 16)} [%out+{8 * index}], %d{max(size, 16)};")
    kernel = load(entry("\n".join(lines)), arch).kernel("k")
    rows = len(columns[0])
    for optimise in (False, True):
        table = np.zeros((-(-rows // 64) * 64, len(cases) + 3), np.uint64)
        for index, column in enumerate(columns):
            table[:rows, index] = np.array(column, np.uint64)
        launch(kernel, len(table) // 64, 64, table, optimise=optimise)
        yield table[:rows, 3:].T.tolist()
