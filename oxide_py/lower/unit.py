"""The state that the passes hand on: a program, or a part of one, on its way to one target."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from ..bundle.model import Generic, Kernel, PanicSite, Static
from ..ir import text
from ..ir.debug_info import Frame
from ..ir.model import Module
from ..options import Options
from ..targets import Target


@dataclass
class Unit:
    options: Options
    target: Target
    rustc: str
    sysroot_libs: Path
    cache_dir: Path
    source_dir: Path
    keep_lines: bool  # whether instructions keep their source positions
    ptx_version: int  # rises with the features in use

    crates: list[Module] = field(default_factory=list)  # until `link` joins them
    module: Module = field(default_factory=Module)
    suffix: str = ""  # ends the names that are private to this part of the program
    ptx: str = ""

    # These are keyed by symbol.
    kernels: dict[str, Kernel] = field(default_factory=dict)
    statics: dict[str, Static] = field(default_factory=dict)  # those that a host can reach
    shared: dict[str, int] = field(default_factory=dict)  # each shared array's alignment
    declared_at: dict[str, Frame] = field(default_factory=dict)  # of all three
    titles: dict[str, str] = field(default_factory=dict)  # functions' Rust names

    generics: list[Generic] = field(default_factory=list)
    panic_sites: list[PanicSite] = field(default_factory=list)

    def update_kernel(self, symbol: str, /, **facts: object) -> None:
        self.kernels[symbol] = self.kernels[symbol]._replace(**facts)  # type: ignore[arg-type]

    def entries(self) -> dict[str, Kernel]:
        """The symbols of the kernels and of their variants."""
        variants = ((it, kernel) for kernel in self.kernels.values() for it in kernel.variants)
        return self.kernels | {text.spell("@", it.symbol): kernel for it, kernel in variants}

    def roots(self) -> list[str]:
        """What must stay even if nothing refers to it. A host may set any constant memory."""
        constants = (name for name, static in self.statics.items() if static.space == "constant")
        return [*self.entries(), *constants]
