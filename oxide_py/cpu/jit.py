"""Turns LLVM IR into native code in this process."""

from __future__ import annotations

import itertools
import os
import threading
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from ..errors import InternalError
from .ir import Library

# Held while anything compiles, and across a fork, so that a child never inherits half of it.
lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)

_serial = itertools.count()


class Processor(NamedTuple):
    """What code is compiled for, in LLVM's words."""

    name: str
    features: str  # as in "+avx2,-avx512f"


@cache
def processor() -> Processor:
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


@cache
def _machine(target: Processor, optimise: bool) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=target.name,
        features=target.features,
        opt=2 if optimise else 0,
        reloc="pic",
        codemodel="small",
    )


def vector_words() -> int:
    """The 32-bit words that the host can permute with one instruction."""
    return 16 if "+avx512f" in processor().features.split(",") else 8


@cache
def _engine() -> Any:
    """JITLink maps a library in one piece.

    The default linker maps code and constants apart, and ends the process if the system happens to
    put them beyond each other's 32-bit reach.
    """
    machine = _machine(processor(), False)
    return llvm.create_lljit_compiler(machine, use_jit_link=True, suppress_errors=True)


def _compile(text: str, optimise: bool) -> bytes:
    """The IR is already close to what should run, so few passes repay their time."""
    machine = _machine(processor(), optimise)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        if optimise:
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        image: bytes = machine.emit_object(module)
        return image


class NativeCode:
    """A compiled library. Its code lasts as long as this object."""

    def __init__(self, library: Library | str, *exports: str, optimise: bool) -> None:
        with lock:
            try:
                image = _compile(str(library), optimise)
                linker = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
                for name in exports:
                    linker.export_symbol(name)
                self._linked = linker.link(_engine(), f"oxide{next(_serial)}")
            except RuntimeError as error:
                raise InternalError(f"the CPU device could not compile a kernel: {error}") from None

    def __getitem__(self, name: str) -> int:
        address: int = self._linked[name]
        return address
