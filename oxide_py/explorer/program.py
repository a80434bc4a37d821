"""One target's code as it ships, with all that is known of where it came from."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .. import compiler
from ..bundle.model import Bundle, Image, Kernel
from ..lower.source_lines import is_library_file
from ..options import Options
from . import listing
from .checks import Check, all_checks
from .listing import Line, Place


class Sources:
    """The program's own files."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder  # None for a saved bundle, whose paths may mean anything here
        self._files: dict[str, list[str]] = {}

    def lines(self, file: str) -> list[str]:
        """Split as rustc counts them. A library's file, or one that is gone, has none."""
        if file not in self._files:
            self._files[file] = []
            if self._folder and not is_library_file(file) and (self._folder / file).is_file():
                source = (self._folder / file).read_bytes().decode("utf-8-sig", errors="replace")
                self._files[file] = source.replace("\r\n", "\n").removesuffix("\n").split("\n")
        return self._files[file]

    def line(self, place: Place) -> str:
        lines = self.lines(place.file)
        return lines[place.line - 1] if 0 < place.line <= len(lines) else ""


class Program(NamedTuple):
    kernels: tuple[Kernel, ...]
    image: Image
    ptx: list[Line]
    sources: Sources
    checks: dict[str, list[Check]] | None = None  # by the kernel's symbol
    twin_ir: str = ""


def saved(bundle: Bundle, image: Image) -> Program:
    """All that a bundle tells without its source."""
    return Program(bundle.kernels, image, listing.read_ptx(image.ptx), Sources(None))


def explain(
    path: Path, options: Options, bundle: Bundle, image: Image, only: tuple[str, ...] = ()
) -> Program:
    """Explains an image built from this path with these options, or `only` those kernels."""
    options = options._replace(arch=(image.target,))
    twin = compiler.trace_path(path, options._replace(lineinfo=True), only)
    output, twin_image = twin.output, twin.output.bundle.images[0]
    folder = Path(twin.steps[-1].command.folder)  # where rustc ran on the root crate
    ptx = listing.read_ptx(image.ptx, folder)
    if not options.lineinfo:
        ptx = listing.carry(ptx, listing.read_ptx(twin_image.ptx, folder))
    traced = {it.name for it in output.bundle.kernels}
    kernels = tuple(it for it in bundle.kernels if it.name in traced)
    sites = tuple(it for it in image.panic_sites if traced.issuperset(it.kernels))
    stages = output.stages
    if (output.bundle.kernels, twin_image.panic_sites) != (kernels, sites):
        # The twin was optimised differently, so its checks are not those that ship.
        stages = compiler.trace_path(path, options, only).output.stages
    checks = all_checks(stages, kernels, sites)
    return Program(bundle.kernels, image, ptx, Sources(folder), checks, output.llvm_ir)


def signature(kernel: Kernel) -> str:
    return f"{kernel.name}({', '.join(f'{it.name}: {it.type.name}' for it in kernel.parameters)})"
