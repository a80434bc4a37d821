"""What reporting a panic costs a kernel that does not panic: `python -m benchmarks.panic_cost`.

Each benchmark kernel is built twice: as always, and with every panic a bare `trap`. The SASS
instructions that each build issues are counted as in kernels/count.py, both for the entry that the
launch takes and for the general one. It fails if reporting adds over 5% to the former.
"""

import argparse
import sys
from unittest import mock

from oxide_py import codegen, compiler
from oxide_py.cli import console
from oxide_py.codegen import passes, pipeline
from oxide_py.ir.parse import parse
from oxide_py.lower.panics import REPORT, panics
from oxide_py.lower.unit import Unit
from oxide_py.options import Options

from .kernels import sides
from .kernels.cases import CASES
from .kernels.count import count

LIMIT = 1.05


def trap_only(unit: Unit) -> None:
    """Gives each reporting function a body that only traps."""
    for name in [name for name in unit.module.functions if name.startswith(REPORT)]:
        header = f"define internal void {name}(ptr %a, ptr %b, i64 %c, i32 %d, i64 %e, i64 %f)"
        body = "alwaysinline {\n  call void @llvm.trap()\n  unreachable\n}"
        unit.module.add(parse(f"{header} {body}\ndeclare void @llvm.trap()"))


def build(name: str, arch: str, reporting: bool) -> sides.Side:
    """In this process, where the table of passes can be changed."""
    steps = list(passes.PROGRAM_PASSES)
    if not reporting:
        steps.insert(steps.index(panics) + 1, trap_only)
    with (
        mock.patch.object(passes, "PROGRAM_PASSES", steps),
        mock.patch.object(codegen, "generate", pipeline.run),
    ):
        built = compiler.trace_path(sides.SOURCES / f"{name}.rs", Options((arch,))).output.bundle
    assert reporting or not built.images[0].panic_sites
    return sides.Side(sides.RUST, built, built.kernels[0])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.panic_cost", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL", help=", ".join(CASES))
    parser.add_argument("--arch", default="sm_90", choices=("sm_80", "sm_90"))
    parser.add_argument("--small", action="store_true", help="use the CPU device's sizes")
    arguments = parser.parse_args()

    rows, too_costly = [], []
    for name in arguments.names or CASES:
        problem = CASES[name].problem(arguments.small)
        builds = [build(name, arguments.arch, reporting) for reporting in (True, False)]
        row, reference = [name], problem.reference()
        for general in (False, True):
            ours, bare = (count(it, problem, reference, general).per_element for it in builds)
            row += [f"{ours:.2f}", f"{bare:.2f}", f"{ours / bare - 1:+.1%}"]
            if not general and ours > LIMIT * bare:
                too_costly.append(name)
        rows.append(row)

    console.say(f"SASS instructions per element for {arguments.arch}")
    console.table(("kernel", "as launched", "trap", "cost", "general entry", "trap", "cost"), rows)
    if too_costly:
        sys.exit(f"reporting costs too much in {', '.join(too_costly)}")


if __name__ == "__main__":
    main()
