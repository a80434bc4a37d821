"""From an edit to PTX: oxide-py against NVIDIA's compilers, on the same kernels.

The sides of a table run in turn, each after an edit that no cache has seen. The first table times
whole processes against `nvcc -ptx`, with the compile server and without, and the second does so on
files of many kernels. The third times a running Python against Numba and NVRTC, where those are
installed, and the loading of a cached build.

    python benchmarks/compile_time.py [--runs N] [--only processes|large|python] [PROGRAM ...]

numba-cuda adds to the start of every Python beside it, so take the first tables without it.
"""

import argparse
import compileall
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import NamedTuple

from edits import edit_kernels

import oxide_py as ox
from oxide_py import nvidia_tools
from oxide_py.cli import console
from oxide_py.cli.flags import examples_folder

ARCH = "sm_80"
HERE = Path(__file__).parent
OXIDE_PY = Path(sys.executable).with_name("oxide-py")


class Program(NamedTuple):
    kernel: str
    path: Path  # a crate or a file
    twin: Path
    edited: int = 0  # how many of its kernels an edit changes; 0 is all

    def copy_to(self, folder: Path) -> "Program":
        folder.mkdir()
        copy = shutil.copytree if self.path.is_dir() else shutil.copy
        path = Path(copy(self.path, folder / self.path.name))
        return self._replace(path=path, twin=Path(shutil.copy(self.twin, folder)))

    def edit(self) -> None:
        source = self.path / "src/lib.rs" if self.path.is_dir() else self.path
        source.write_text(edit_kernels(source.read_text(), self.edited))
        self.twin.write_text(self.twin.read_text() + "// edited\n")


PROGRAMS = {
    f"examples/{twin.stem}": Program(twin.stem, examples_folder() / twin.stem, twin)
    for twin in sorted(HERE.glob("twins/*.cu"))
} | {
    twin.stem: Program(twin.stem, twin.with_suffix(".rs"), twin)
    for twin in sorted(HERE.glob("kernels/sources/*.cu"))
}


def whole_suite(folder: Path, copies: int, edited: int) -> Program:
    """All the suite's kernels in one file, and their twins in another, so many times over."""
    rust, twins = ["#![feature(f16)]"], ["#include <cuda_fp16.h>"]
    suite = (it for it in PROGRAMS.values() if it.path.is_file())
    for (name, path, twin, _), copy in product(suite, range(copies)):
        texts = (re.sub(r"(?m)^(#!\[|#include).*", "", it.read_text()) for it in (path, twin))
        own, theirs = (it.replace(f" {name}(", f" {name}{copy}(") for it in texts)
        theirs = re.sub(r'(?s)extern "C" [^{]*_vectorised\(.*', "", theirs)
        rust.append(f"mod {name}{copy} {{\n{own}}}")
        twins.append(f"namespace in_{name}{copy} {{\n{theirs}}}")
    folder.mkdir()
    program = Program("vecadd", folder / "suite.rs", folder / "suite.cu", edited)
    program.path.write_text("\n".join(rust))
    program.twin.write_text("\n".join(twins))
    return program


def large_files(folder: Path) -> dict[str, Program]:
    return {
        f"the suite x {copies}, {which} edited": whole_suite(
            folder / f"{which}{copies}", copies, count
        )
        for copies in (1, 5)
        for which, count in (("one kernel", 1), ("all", 0))
    }


class Side(NamedTuple):
    ptx: Callable[[], str]
    after_an_edit: bool = True


def medians(program: Program, sides: dict[str, Side], runs: int) -> dict[str, float]:
    """Each side's time in ms. The first round builds dependencies and warms the file cache."""
    samples: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(1 + runs):
        for name, side in sides.items():
            if side.after_an_edit:
                program.edit()
            start = time.perf_counter()
            ptx = side.ptx()
            samples[name].append((time.perf_counter() - start) * 1000)
            if ".entry" not in ptx or program.kernel not in ptx:
                raise SystemExit(f"{name} gave no kernel called {program.kernel}")
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def process(*command: str | Path, **variables: str) -> Side:
    def ptx() -> str:
        words, environment = [*command, "-o", "-"], os.environ | variables
        return subprocess.check_output(words, env=environment, text=True)

    return Side(ptx)


def processes(program: Program) -> dict[str, Side]:
    ours = OXIDE_PY, "build", program.path, "--emit=ptx", f"--arch={ARCH}"
    return {
        "oxide-py": process(*ours, OXIDE_SERVER="1"),
        "no server": process(*ours, OXIDE_SERVER="0"),
        "nvcc": process(nvidia_tools.find("nvcc"), "-ptx", f"-arch={ARCH}", program.twin),
    }


def python(program: Program) -> dict[str, Side]:
    def load() -> str:
        return ox.load(program.path, arch=ARCH).ptx

    sides = {"oxide-py": Side(load), "cached": Side(load, after_an_edit=False)}
    if find_spec("numba_cuda"):
        import numba_twins

        if program.path.is_file() and program.kernel in numba_twins.SIGNATURES:
            sides["Numba"] = Side(lambda: numba_twins.ptx(program.kernel, ARCH))
    with suppress(ImportError, RuntimeError):
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
        sides["NVRTC"] = Side(lambda: nvrtc_ptx(program.twin))
    return sides


def nvrtc_ptx(source: Path) -> str:
    from cuda.bindings import nvrtc

    headers = nvidia_tools.find("nvcc").parents[1] / "include"
    # NVRTC has no <math.h>, and keeps compilations on disk unless told not to.
    flags = [f"-arch=compute_{ARCH[3:]}", f"-I{headers}", "-DINFINITY=(1/0.f)", "--no-cache"]
    _, program = nvrtc.nvrtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], [])
    nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1] or 1)
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(program)
    return ptx.decode()


# For each table: its title, its sides, and the ratios to show.
TABLES = {
    "processes": ("Whole processes", processes, [("oxide-py", "nvcc"), ("no server", "nvcc")]),
    "large": ("Whole processes, on large files", processes, [("oxide-py", "nvcc")]),
    "python": ("In a running Python", python, [("oxide-py", "Numba"), ("oxide-py", "NVRTC")]),
}


def show(times: dict[str, dict[str, float]], pairs: list[tuple[str, str]]) -> None:
    sides = list(dict.fromkeys(side for row in times.values() for side in row))
    columns = {
        side: {name: f"{row[side]:.1f}" for name, row in times.items() if side in row}
        for side in sides
    }
    for ours, theirs in pairs:
        if ratios := {n: row[ours] / row[theirs] for n, row in times.items() if theirs in row}:
            ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
            columns[f"{ours} / {theirs}"] = {name: f"{it:.2f}x" for name, it in ratios.items()}
    names = [*times, "geometric mean"]
    rows = [(name, *(column.get(name, "") for column in columns.values())) for name in names]
    console.table(("program", *columns), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), metavar="PROGRAM")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=TABLES)
    arguments = parser.parse_args()
    if unknown := set(arguments.programs) - set(PROGRAMS):
        parser.error(f"there is no program {min(unknown)}; there are: {', '.join(PROGRAMS)}")

    compileall.compile_dir(Path(ox.__file__).parent, quiet=1)  # as pip does on installing
    with tempfile.TemporaryDirectory() as scratch:
        programs = {
            name: PROGRAMS[name].copy_to(Path(scratch, str(index)))
            for index, name in enumerate(arguments.programs)
        }
        for table in [arguments.only] if arguments.only else TABLES:
            title, sides, pairs = TABLES[table]
            rows = large_files(Path(scratch)) if table == "large" else programs
            times = {name: medians(it, sides(it), arguments.runs) for name, it in rows.items()}
            console.say(f"\n{title}, for {ARCH}, in ms: medians of {arguments.runs} runs")
            show(times, pairs)


if __name__ == "__main__":
    main()
