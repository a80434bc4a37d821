"""LLVM's O3, which runs before our own optimisations and after them."""

from __future__ import annotations

from ..ir import llvm
from ..ir.flow import Flow
from .for_sanitizer import forbid_speculation
from .prune import drop_unreached
from .unit import Unit


def optimise(unit: Unit) -> None:
    """Runs LLVM's O3, but leaves all but tiny loops rolled up for the later passes to read."""
    _run(unit, keep_loops=True)


def optimise_again(unit: Unit) -> None:
    """Runs LLVM's O3 on the variants and loops, which it now unrolls."""
    has_variants = any(kernel.variants for kernel in unit.kernels.values())
    if has_variants or any(Flow(function).has_cycle for function in unit.module.definitions()):
        _run(unit, keep_loops=False)


def _run(unit: Unit, keep_loops: bool) -> None:
    drop_unreached(unit)
    forbid_speculation(unit)
    unit.module = llvm.optimise(unit.module, unit.target, keep_loops)
    drop_unreached(unit)
