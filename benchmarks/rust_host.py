"""A program with a Rust host: from an empty cache to its first result, and after an edit.

Each step is timed as a whole `oxide-py` process. The targets are 30 s and 1 s, on two cores.

    python benchmarks/rust_host.py [--runs N] [EXAMPLE]
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from edits import edit_kernels

from oxide_py.cli import console
from oxide_py.cli.flags import examples_folder

OXIDE_PY = Path(sys.executable).with_name("oxide-py")


def seconds(command: str, crate: Path) -> float:
    start = time.perf_counter()
    child = subprocess.run([OXIDE_PY, command], cwd=crate, capture_output=True, text=True)
    taken = time.perf_counter() - start
    if child.returncode or (command == "run" and "SUCCESS" not in child.stdout):
        raise SystemExit(f"`oxide-py {command}` failed:\n{child.stdout}{child.stderr}")
    return taken


def after_an_edit(command: str, crate: Path) -> float:
    file = crate / "src/main.rs"
    file.write_text(edit_kernels(file.read_text()))
    return seconds(command, crate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("example", nargs="?", default="saxpy")
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OXIDE_CACHE_DIR"] = scratch
        crate = Path(shutil.copytree(examples_folder() / arguments.example, f"{scratch}/crate"))
        times = {"run, from an empty cache": seconds("run", crate)}
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        times["  the processor's time in that"] = used.ru_utime + used.ru_stime
        for step, measure, command in (
            ("build, after an edit", after_an_edit, "build"),
            ("run, after an edit", after_an_edit, "run"),
            ("run, with no edit", seconds, "run"),
        ):
            times[step] = statistics.median(measure(command, crate) for _ in range(arguments.runs))

    console.say(f"`{arguments.example}`; the later steps are medians of {arguments.runs} runs")
    console.table(("step", "seconds"), [(step, f"{taken:.2f}") for step, taken in times.items()])


if __name__ == "__main__":
    main()
