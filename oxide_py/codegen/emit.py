"""Generates PTX, at the lowest version that has everything the module uses."""

from __future__ import annotations

import re

from ..ir import llvm, text
from ..ir.graph import Graph
from ..ir.model import Module, Variable
from ..lower.unit import Unit
from ..targets import Target
from .signs import exact_signs

_FORWARD = "$$forward"  # in no name that the `names` pass chose, even for a kernel `forward`
_HEADER = re.compile(r".*?^\.version .*?^\.target \w+", re.DOTALL | re.MULTILINE)
_FORWARD_DECLARATION = re.compile(rf"^\.extern .* ([\w$]+){re.escape(_FORWARD)}\b.*", re.MULTILINE)
_POINTER_BYTES = 8


def emit(unit: Unit) -> None:
    module = unit.module
    if any(it.references() and 0 < it.align < _POINTER_BYTES for it in module.variables.values()):
        unit.ptx_version = max(unit.ptx_version, 71)  # an address is then given byte by byte
    if any(name.startswith("@llvm.fabs.") and name.endswith("f16") for name in module.functions):
        unit.ptx_version = max(unit.ptx_version, 65)  # before `abs.f16`, a NaN went through f32
    _break_cycles(module)
    # Left to LLVM, this order would depend on where its heap happens to lie.
    module.variables = {it: module.variables[it] for it in Graph(module).in_order(module.variables)}
    unit.ptx = _declare_ahead(ptx_of(module, unit.target, unit.ptx_version))


def ptx_of(module: Module, target: Target, version: int) -> str:
    ptx = exact_signs(llvm.emit(module, target, version))
    major, minor = divmod(version, 10)
    return _HEADER.sub(f".version {major}.{minor}\n.target {target.name}", ptx, count=1)


def _break_cycles(module: Module) -> None:
    """LLVM cannot order statics that point to each other, but PTX can declare one ahead."""
    while cycle := Graph(module).find_cycle(module.variables):
        target = module.variables[cycle[0]]
        target.linkage = ""
        forward = target.name + _FORWARD
        for variable in module.variables.values():
            variable.value = variable.value and text.replace(variable.value, {target.name: forward})
        declaration = Variable(forward, "external", [], "global", target.type, None, target.align)
        declaration.prefix = [word for word in target.prefix if word.startswith("addrspace")]
        module.variables[forward] = declaration


def _declare_ahead(ptx: str) -> str:
    """Turns each stand-in into a declaration, which must have the very type of the definition."""

    def declaration(stand_in: re.Match[str]) -> str:
        definition = re.search(rf"^\.visible (.* {re.escape(stand_in[1])}(\[\d+\])?) = ", ptx, re.M)
        assert definition
        return f".extern {definition[1]};"

    return _FORWARD_DECLARATION.sub(declaration, ptx).replace(_FORWARD, "")
