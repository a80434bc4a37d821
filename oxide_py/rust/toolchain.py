"""Which Rust compiles kernels. The choice is remembered until a file that it rests on changes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from .. import cache, host_platform
from .inputs import stamp

PINNED = "1.100.1"
OLDEST = (1, 100)  # the passes know the names and the layouts in its `core`
NEWEST_LLVM = 23  # the `respell` pass knows how its IR differs from llvmlite's


class Toolchain(NamedTuple):
    rustc: str  # the real programs, since rustup's proxies cost more than a small compilation
    cargo: str
    version: str  # as `rustc -V` prints it
    release: str
    llvm: str
    host: str
    libdir: str

    @property
    def problem(self) -> str | None:
        """Why it cannot compile kernels, if so."""
        if tuple(map(int, self.release.split(".")[:2])) < OLDEST:
            return f"is too old (oxide-py needs {OLDEST[0]}.{OLDEST[1]} or later)"
        if int(self.llvm.split(".")[0]) > NEWEST_LLVM:
            return f"is too new (it uses LLVM {self.llvm}; oxide-py reads up to {NEWEST_LLVM})"
        if self.host != host_platform.rust_target():
            return f"is for {self.host}, not {host_platform.rust_target()}"
        return None


def locate(program: str) -> str | None:
    """One of Rust's programs: on the PATH, or where rustup puts it."""
    for folder in (*os.get_exec_path(), cargo_home() / "bin"):
        if os.access(candidate := f"{folder or '.'}/{program}", os.X_OK):
            return str(Path(candidate).absolute())
    return None


def cargo_home() -> Path:
    return Path(os.environ.get("CARGO_HOME") or "~/.cargo").expanduser()


def find() -> Toolchain:
    """The user's default Rust if it will do, or else the pinned release, installed if need be."""
    rustc = locate("rustc")
    rustup_home = Path(os.environ.get("RUSTUP_HOME") or "~/.rustup").expanduser()
    question = cache.key(
        host_platform.rust_target(),
        (PINNED, OLDEST, NEWEST_LLVM),
        rustc and (rustc, stamp(rustc)),
        os.environ.get("RUSTUP_TOOLCHAIN"),
        stamp(rustup_home / "settings.toml"),
    )
    entry = cache.cache_dir() / "toolchains" / f"{question}.json"
    known = cache.read_json(entry)
    if known and all(stamp(path) == seen for path, seen in known["stamps"].items()):
        return Toolchain(*known["chosen"])

    from ..hand_back import hand_back
    from . import install

    hand_back()
    chosen, default = install.choose()
    # The default is watched even if it was refused: `rustup update` may make it fit.
    programs = [chosen.rustc, chosen.cargo, *([default.rustc] if default else [])]
    cache.write_json(entry, {"chosen": chosen, "stamps": {path: stamp(path) for path in programs}})
    return chosen
