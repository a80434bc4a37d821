"""`oxide-py inspect`: a program's device code by source line, its variants and its checks."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from itertools import groupby

from ..bundle.model import Bundle, Kernel
from ..errors import OxideError
from ..explorer import program, report, sass
from . import console, flags
from .build import load

_STYLES = {
    "heading": "bold",
    "source": "cyan",
    "removed": "green",
    "hoisted": "blue",
    "deferred": "blue",
    "remains": "yellow",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--kernel", metavar="NAME", action="append", help="show only this kernel; repeatable")
    add("--checks", action="store_true", help="show the entries and the checks, without the code")
    add("--sass", action="store_true", help="add registers, spills and machine code, from ptxas")


def inspect(arguments: argparse.Namespace) -> int:
    path, options = flags.program_path(arguments), flags.options(arguments)
    built = load(arguments, path, options)
    kernels = _chosen(built, arguments.kernel)
    has_source = path.is_dir() or path.name == "Cargo.toml" or path.suffix.lower() == ".rs"
    for image in built.images:
        with console.working(f"Tracing {arguments.program} to its source"):
            if has_source:
                explained = program.explain(
                    path, options, built, image, (*(arguments.kernel or ()),)
                )
            else:
                explained = program.saved(built, image)
            rows = list(_rows(arguments, explained, kernels))
        for role, group in groupby(rows, lambda it: it.role):
            console.say("\n".join(it.text for it in group), _STYLES.get(role, ""))
    return 0


def _chosen(built: Bundle, names: list[str] | None) -> list[Kernel]:
    known = [kernel.name for kernel in built.kernels]
    if unknown := [name for name in names or () if name not in known]:
        raise OxideError(f"{built.name} has no kernel `{unknown[0]}`, only {', '.join(known)}")
    return [kernel for kernel in built.kernels if not names or kernel.name in names]


def _rows(
    arguments: argparse.Namespace, explained: program.Program, kernels: list[Kernel]
) -> Iterator[report.Row]:
    code = sass.machine_code(explained.ptx, explained.image.target) if arguments.sass else None
    if not arguments.checks:
        yield from report.annotated_ptx(explained, kernels)
        if code:
            yield from report.annotated_sass(explained, kernels, code)
    for kernel in kernels:
        yield from report.summary(explained, kernel, code)
