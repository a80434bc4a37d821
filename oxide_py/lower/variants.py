"""Adds faster entries for the launches that a guard allows, which are nearly all.

A host knows what a C++ compiler cannot: the lengths, the overlap and the launch's shape. Given
those, a variant has no bounds check that would pass anyway, indexes with 32 bits, and reads its
inputs through the read-only cache. The general entry stays for every other launch.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..bundle.model import Kernel, Variant
from ..ir import text
from ..ir.copy import copy_function
from ..ir.graph import Graph
from ..ir.instruction import Instruction
from ..ir.model import Function, Module
from ..proof.branches import always_take
from ..proof.launch import LaunchProver, WholeTablesProver, llvm_parameters
from .coarsen import coarsen
from .convergence import is_convergent
from .elementwise import ALIGN
from .narrow import narrow
from .neighbours import share_addresses
from .rust_types import contains
from .slices import slices_of
from .unit import Unit

_LARGEST_KERNEL = 3000  # instructions; a longer one gains too little for the time that it takes
_without_access = text.keyword_remover("readnone|readonly|writeonly")


def variants(unit: Unit) -> None:
    if not unit.options.variants:
        return
    graph = Graph(unit.module)
    for symbol, kernel in unit.kernels.items():
        general = unit.module.functions[symbol]
        if sum(1 for _ in general.instructions()) <= _LARGEST_KERNEL:
            reached = [unit.module.functions.get(name) for name in graph.reach(symbol)]
            code = [it for function in reached if function for it in function.instructions()]
            unaliased = _unaliased(unit.module, kernel, code)
            unit.update_kernel(
                symbol, variants=tuple(_variants(unit.module, general, kernel, unaliased))
            )


def _variants(
    module: Module, general: Function, kernel: Kernel, unaliased: dict[int, str]
) -> Iterator[Variant]:
    def specialise(
        suffix: str, kind: type[LaunchProver]
    ) -> tuple[Function, LaunchProver, list[bool]]:
        function = copy_function(
            module, general, text.spell("@", text.plain(general.name) + suffix)
        )
        for position, promise in unaliased.items():
            parameter = function.parameters[position]
            attributes = _without_access(f" {parameter.attributes}")
            function.parameters[position] = parameter._replace(attributes=promise + attributes)
        prover = kind(function, kernel)
        outcomes = []
        for label, edge in list(prover.checks()):
            outcomes.append(prover.prove(label, edge))
            if outcomes[-1]:
                always_take(prover.flow, label, edge)
        return function, prover, outcomes

    fast, prover, proven = specialise("$fast", LaunchProver)
    buffers = sum(it.type.kind in ("slice", "pointer") for it in kernel.parameters)
    if len(unaliased) == buffers > 0 and not prover.flow.has_cycle:
        wide, wide_prover, outcomes = specialise("$wide", WholeTablesProver)
        if all(outcomes) and (factor := coarsen(module, wide, kernel, wide_prover)):
            yield Variant(text.plain(wide.name), wide_prover.guard(), True, ALIGN, factor)
    share_addresses(prover)
    narrowed = narrow(module, fast, prover, {it.length for it in slices_of(fast, kernel).values()})
    reads_only = "noalias readonly" in unaliased.values()
    if any(proven) or narrowed or reads_only:
        module.functions[fast.name] = fast
        yield Variant(text.plain(fast.name), prover.guard(), disjoint=bool(unaliased))


def _unaliased(module: Module, kernel: Kernel, code: list[Instruction]) -> dict[int, str]:
    """What can be promised of each LLVM parameter, once the host has seen that none overlap."""
    for parameter in kernel.parameters:
        kind = parameter.type
        is_buffer = kind.kind in ("slice", "pointer") and not kind.raw
        if contains(
            kind.element if is_buffer and kind.element else kind, "pointer", "slice", "opaque"
        ):
            return {}  # the host cannot tell how far such a pointer reaches
    if any(map(_sees_other_kernels, code)):
        return {}
    alone = not any(_meets_other_threads(module, it) for it in code)
    return {
        position: "noalias" if parameter.written else "noalias readonly"
        for position, (parameter, offset) in enumerate(llvm_parameters(kernel))
        if parameter.type.kind in ("slice", "pointer") and offset == parameter.offset
        if alone or not parameter.written
    }


def _sees_other_kernels(instruction: Instruction) -> bool:
    """Whether it could wait for the host or another kernel, and then read what that wrote."""
    words = instruction.operands.split()
    if instruction.opcode in ("atomicrmw", "cmpxchg"):
        return "monotonic," not in words
    return instruction.opcode == "fence" or (
        instruction.opcode == "load" and words[0] in ("atomic", "volatile")
    )


def _meets_other_threads(module: Module, instruction: Instruction) -> bool:
    if instruction.opcode == "call":
        call = instruction.call()
        return is_convergent(module, call) or "sideeffect" in call.callee
    if instruction.opcode == "store":
        return instruction.operands.startswith(("atomic ", "volatile "))
    return instruction.opcode in ("atomicrmw", "cmpxchg")
