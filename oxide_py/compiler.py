"""Rust in, a bundle out: the front end, then code generation, behind the cache.

The cache holds each bundle under the fingerprint of all that its build read. For each program it
also keeps the list of those inputs, from which the fingerprint is taken again. Finding a bundle
there runs no tool and imports none.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from . import bundle, cache
from .bundle.model import Bundle
from .errors import BundleError, CompileError
from .options import Options
from .rust import identity, inputs, toolchain

if TYPE_CHECKING:
    from . import codegen
    from .rust.session import Step


class Build(NamedTuple):
    steps: list[Step]  # the runs of cargo and rustc
    output: codegen.Output
    host: bytes  # the executable, without its bundle


def build_source(text: str, options: Options) -> Bundle:
    """Compile Rust text, which messages call `kernel.rs`."""
    return build_path(source_file(text), options)


def source_file(text: str) -> Path:
    data = text.encode(errors="surrogatepass")
    path = cache.cache_dir() / "sources" / cache.key(data) / "kernel.rs"
    if not path.exists() or path.read_bytes() != data:
        cache.write(path, data)
    return path


def build_path(path: Path, options: Options) -> Bundle:
    """Compile a crate's folder or a `.rs` file."""
    return build_identified(path, options)[0]


def build_identified(path: Path, options: Options) -> tuple[Bundle, str]:
    """The bundle, and a text that changes with anything that its build read."""
    built, file = _cached(_program(path), options, executable=False)
    return built, file.name


def build_executable(path: Path, options: Options) -> Path:
    """Compile a program with a Rust `fn main`, to a file in the cache that ends with its bundle."""
    return _cached(_program(path), options, executable=True)[1]


def _cached(path: Path, options: Options, executable: bool) -> tuple[Bundle, Path]:
    """The bundle, and the file in the cache that ends with it."""
    read = inputs.Inputs()  # early, since a build waits for the clock to tick past it
    rust = toolchain.find()
    request = cache.key(path, options, executable, rust, identity.compiler_identity())
    listing = cache.cache_dir() / "inputs" / f"{request}.json"

    def entry(fingerprint: str) -> Path:
        key = cache.key(request, fingerprint)
        if executable:  # a program sees its own file's name
            return cache.cache_dir() / "executables" / key / (options.bin or path.stem)
        return cache.cache_dir() / "bundles" / f"{key}.oxb"

    snapshot = cache.read_json(listing)
    if snapshot and (fingerprint := inputs.fingerprint(snapshot)):
        try:
            return bundle.load(file := entry(fingerprint), lazily=True), file
        except BundleError:
            pass

    built = _build(path, options, rust, read, trace=False, executable=executable)
    # If a source changed meanwhile, the result gets a name under which no later build looks.
    snapshot, fingerprint = read.snapshot() or (None, os.urandom(16).hex())
    if snapshot or executable:
        cache.write(entry(fingerprint), built.host + bundle.encode(built.output.bundle), executable)
    if snapshot:
        cache.write_json(listing, snapshot)
    return built.output.bundle, entry(fingerprint)


def trace_path(path: Path, options: Options, only: tuple[str, ...] = ()) -> Build:
    """Compile afresh, and keep what each stage did. Given `only`, other kernels may be left out."""
    return _build(_program(path), options, toolchain.find(), inputs.Inputs(), trace=True, only=only)


def _build(
    path: Path,
    options: Options,
    rust: toolchain.Toolchain,
    read: inputs.Inputs,
    trace: bool,
    executable: bool = False,
    only: tuple[str, ...] = (),
) -> Build:
    from . import codegen

    codegen.prepare()  # LLVM loads while rustc runs

    from .rust.programs import emit_ir
    from .rust.session import Session

    session = Session(rust, options, read, executable)
    with emit_ir(session, path) as ir:
        job = codegen.Job(
            ir.name,
            ir.modules,
            rust.rustc,
            rust.libdir,
            str(cache.cache_dir()),
            options,
            trace,
            ir.source_dir,
            toolchain=cache.key(rust, identity.compiler_identity()),
            only=only,
        )
        output = codegen.generate(job)
        host = ir.executable.result().read_bytes() if ir.executable else b""
        return Build(session.steps, output, host)


def _program(path: Path) -> Path:
    """The crate's folder or the source file, by a path that does not depend on this process."""
    if not path.exists():
        raise CompileError(f"{path} does not exist")
    if path.name == "Cargo.toml":
        return path.parent.resolve()
    if path.is_dir():
        if not (path / "Cargo.toml").is_file():
            raise CompileError(f"{path} is not a crate: it has no Cargo.toml")
        return path.resolve()
    if path.suffix.lower() != ".rs" or not path.is_file():
        raise CompileError(f"{path} is neither a crate's folder nor a .rs file")
    return path.parent.resolve() / path.name
