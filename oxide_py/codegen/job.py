"""What goes to the worker, and what comes back."""

from __future__ import annotations

from typing import NamedTuple

from ..bundle.model import Bundle
from ..options import Options


class Job(NamedTuple):
    name: str
    modules: tuple[str, ...]  # paths of LLVM IR: the root crate's, then its dependencies'
    rustc: str
    sysroot_libs: str
    cache_dir: str
    options: Options
    trace: bool = False
    source_dir: str = ""  # what the source paths that rustc recorded are relative to
    toolchain: str = ""  # changes with any tool; without it, nothing is cached
    only: tuple[str, ...] = ()  # if there are any, just the parts with these kernels are compiled


class Stage(NamedTuple):
    name: str
    summary: str
    seconds: float
    texts: tuple[str, ...]  # the IR or PTX that the stage left, of each crate or part


class Output(NamedTuple):
    bundle: Bundle
    llvm_ir: str = ""  # this and the stages are the first target's, and come only with `trace`
    stages: tuple[Stage, ...] = ()
