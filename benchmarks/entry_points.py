"""Every command and Python entry point, timed on a small input and on a large one.

Small is one kernel on 1,024 elements. Large is 100 kernels in one file, on 16 million elements.
Kernels run on the CPU device, so the times are oxide-py's own.

    python benchmarks/entry_points.py [--runs N] [WORD ...]    # only the rows with these words
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from edits import edit_kernels

import oxide_py as ox
from oxide_py.cli import console
from oxide_py.cli.flags import examples_folder

SOURCES = Path(__file__).parent / "kernels/sources"
OXIDE_PY = Path(sys.executable).with_name("oxide-py")
MIX = ("vecadd", "sgemm_naive", "reduction", "spmv")
SIZES = {"small": (1, 1 << 10), "large": (100, 1 << 24)}  # kernels and elements

MANIFEST = '[package]\nname = "timed"\nedition = "2024"\n[dependencies]\ncuda-device = "0.1"\n'
HOST = """\
import pathlib, numpy as np, oxide_py as ox
a, c = np.ones({elements}, np.float32), np.zeros({elements}, np.float32)
ox.load(pathlib.Path(__file__).parent).vecadd0[{elements}](a, a, c)
assert (c == 2).all()
"""

Action = Callable[[], object]


def source(kernels: int) -> str:
    def kernel(number: int) -> str:
        name = MIX[number % len(MIX)]
        text = (SOURCES / f"{name}.rs").read_text().replace(f"fn {name}(", f"fn {name}{number}(")
        return f"mod m{number} {{\n{text}}}\n"

    return "".join(map(kernel, range(kernels)))


def command(*words: str | Path) -> Action:
    return lambda: subprocess.run([OXIDE_PY, *words], check=True, capture_output=True)


def python(statement: str) -> Action:
    words = [sys.executable, "-c", f"import oxide_py\n{statement}"]
    return lambda: subprocess.run(words, check=True)


def edited(file: Path, action: Action, kernels: int = 1) -> Action:
    def edit_first() -> None:
        file.write_text(edit_kernels(file.read_text(), kernels))
        action()

    return edit_first


def sized_rows(crate: Path, kernels: int, elements: int) -> dict[str, Action]:
    (code := crate / "src/lib.rs").parent.mkdir(parents=True)
    code.write_text(source(kernels))
    (crate / "Cargo.toml").write_text(MANIFEST)
    (crate / "host.py").write_text(HOST.format(elements=elements))
    module, saved = ox.load(crate), crate / "saved.oxb"
    module.save(saved)
    a, c = np.ones(elements, np.float32), np.zeros(elements, np.float32)
    device_a, device_c = ox.to_device(a), ox.to_device(c)
    launch = module.vecadd0[elements]
    build = command("build", crate, "-o", crate / "out.oxb")
    return {
        "build, unchanged": build,
        "build, one kernel edited": edited(code, build),
        "build, all kernels edited": edited(code, build, kernels),
        "build --emit cubin": command("build", crate, "--emit=cubin", "-o", crate / "out.cubin"),
        "run, unchanged": command("run", crate),
        "run, edited": edited(code, command("run", crate)),
        "run --verify": command("run", crate, "--verify"),
        "sanitize": command("sanitize", crate),
        "test": command("test", crate),
        "inspect": command("inspect", crate),
        "pipeline": command("pipeline", crate),
        "ox.compile, new text": lambda: ox.compile(edit_kernels(code.read_text())),
        "ox.load, cached": lambda: ox.load(crate),
        "ox.load, cached, with Python's start": python(f"oxide_py.load({str(crate)!r})"),
        "ox.load, a bundle": lambda: ox.load(saved),
        "Module.save": lambda: module.save(saved),
        "first launch of a module": lambda: ox.load(saved).vecadd0[elements](a, a, c),
        "launch, host arrays": lambda: launch(a, a, c),
        "launch, device arrays": lambda: (launch(device_a, device_a, device_c), ox.synchronize()),
        "ox.to_device": lambda: ox.to_device(a),
        "ox.zeros": lambda: ox.zeros(elements, np.float32),
        "DeviceArray.numpy": device_c.numpy,
        "ox.testing.check": lambda: ox.testing.check(c, c),
    }


def unsized_rows(folder: Path) -> dict[str, Action]:
    code = folder / "hosted.rs"
    code.write_text((examples_folder() / "saxpy/src/main.rs").read_text())
    return {
        "build, edited, Rust host": edited(code, command("build", code, "-o", folder / "hosted")),
        "run, unchanged, Rust host": command("run", code),
        "new": lambda: command("new", Path(tempfile.mkdtemp(dir=folder), "project"))(),
        **{name: command(name) for name in ("--version", "list", "targets", "doctor")},
        "import oxide_py, with Python's start": python(""),
    }


def milliseconds(action: Action, runs: int) -> float:
    """The median, after one run that fills the caches."""
    times = []
    for _ in range(1 + runs):
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", default=[""], metavar="WORD")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    os.environ["OXIDE_DEVICE"] = "cpu"
    compileall.compile_dir(Path(ox.__file__).parent, quiet=1)  # as pip does on installing
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (sized_rows(Path(scratch, name), *size) for name, size in SIZES.items())
        small |= unsized_rows(Path(scratch))

        def cell(rows: dict[str, Action], name: str) -> str:
            return f"{milliseconds(rows[name], arguments.runs):,.2f}" if name in rows else ""

        names = [name for name in small if any(word in name for word in arguments.words)]
        rows = [(name, cell(small, name), cell(large, name)) for name in names]
    console.say(f"In ms: medians of {arguments.runs} runs")
    console.table(("what", *SIZES), rows)


if __name__ == "__main__":
    main()
