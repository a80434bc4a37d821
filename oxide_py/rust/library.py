"""oxide-py's own crates, compiled once for a toolchain and shared by every program.

Cargo never builds them as part of a user's crate. There it sees an empty stand-in for each, which
the wrapper swaps for the compiled one. So their dependencies stay at our locked versions, and
neither enter the user's Cargo.lock nor need the network a second time.
"""

from __future__ import annotations

import logging
from pathlib import Path
from typing import NamedTuple

from .. import cache, host_platform
from ..errors import CompileError
from ..hand_back import hand_back
from . import identity, portable, wrapper
from .inputs import digest, files_below
from .session import Session

log = logging.getLogger(__name__)

_FRONT_END = Path(__file__).resolve().parent
CRATES = _FRONT_END.with_name("crates")


class Library(NamedTuple):
    folder: Path
    crates: dict[str, str]  # each crate's name and compiled file
    modules: list[str]  # the IR of those that are not proc macros

    @property
    def search_flag(self) -> str:
        return f"-Ldependency={self.folder}"


def prepare(session: Session) -> Library:
    """The compiled crates, built now if this is their first use."""
    flags = wrapper.device_flags(session.options.debug_assertions)
    home = cache.cache_dir() / "library" / cache.key(session.toolchain.version)
    folder = home / cache.key(flags, _sources_digest())
    if not (index := cache.read_json(folder / "index.json")):
        hand_back()
        with session.working_in(home):
            if not (index := cache.read_json(folder / "index.json")):
                index = _build(session, flags, home, folder)
                cache.write_json(folder / "index.json", index)
    crates, modules = index
    return Library(
        folder,
        {crate: str(folder / file) for crate, file in crates.items()},
        [str(folder / file) for file in modules],
    )


def _sources_digest() -> str:
    """The front end counts too: programs' plans are kept by the library they were made with."""
    entry = cache.cache_dir() / "digests" / f"{identity.own_stamp()}.json"
    if not (known := cache.read_json(entry)):
        known = cache.key([digest(it) for it in files_below(CRATES) + files_below(_FRONT_END)])
        cache.write_json(entry, known)
    return str(known)


def _build(
    session: Session, flags: list[str], home: Path, folder: Path
) -> tuple[dict[str, str], list[str]]:
    import shutil

    from .cargo import Cargo

    host_platform.linker()
    log.warning("Building oxide-py's Rust crates for %s, once", session.toolchain.version)
    settings = wrapper.Settings(
        flags=[*flags, f"--remap-path-prefix={CRATES}="],
        prebuilt={},
        adjustments=portable.ADJUSTMENTS,
        local=str(CRATES),
        mirrored=False,
        defer=False,
        side="",
    )
    cargo = Cargo(session, CRATES / "Cargo.toml", home, home, settings)
    cargo.variables["CARGO_ENCODED_RUSTFLAGS"] = ""
    try:
        cargo.run("fetch", "--locked", "--target", session.toolchain.host)
    except CompileError as error:
        raise CompileError(
            f"{error}\n\nThe first build downloads the dependencies of oxide-py's macros from "
            "crates.io. With a network connection, run: oxide-py build vecadd"
        ) from None
    built = cargo.check("--frozen", "--all-features")

    # Cargo reuses its files' names, so other builds get copies that nothing will overwrite.
    folder.mkdir(exist_ok=True)
    crates, modules = {}, []
    for artifact in built.artifacts:
        if artifact.for_device and artifact.kind != "proc-macro":
            modules.append(Path(shutil.copy(artifact.beside(".ll"), folder)).name)
        elif artifact.kind != "proc-macro" or artifact.file.suffix == ".rmeta":
            continue
        shutil.copy(artifact.file, folder)
        if artifact.manifest.is_relative_to(CRATES):
            crates[artifact.crate] = artifact.file.name
    return crates, modules
