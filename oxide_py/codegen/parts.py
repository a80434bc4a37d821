"""Splits the program into parts that compile alone: a kernel each, with all that it calls.

Parts are compiled side by side, and one that an edit left unchanged comes from the cache. So a
part says nothing of the rest of the program, nor of where in its file it stands.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from ..bundle.model import Kernel, Static
from ..ir import text
from ..ir.graph import Graph
from ..ir.model import Function, Module, Variable, reachable
from ..ir.parse import parse
from ..lower.panic_sites import Place, constant_place
from ..lower.unit import Unit

_MOST_COPIED = 200_000  # characters of IR; kernels that have more in common stay together
_NUMBERED = re.compile(rf"{text.STRING}|[!#]\d+\b")
_PLACE = "@oxide.place."


class Code(NamedTuple):
    """All of the program that decides a part's PTX."""

    ir: str  # with the sources' places left blank
    kernels: dict[str, Kernel]
    statics: dict[str, Static]
    shared: dict[str, int]
    suffix: str


class Part(NamedTuple):
    code: Code
    locations: list[str]  # what fills each blank: a constant `Location`
    places: list[Place]  # and what that says

    def has_any(self, kernels: Collection[str]) -> bool:
        return any(it.name in kernels for it in self.code.kernels.values())

    def unit(self, whole: Unit) -> Unit:
        module = parse(self.code.ir)
        for number, location in enumerate(self.locations):
            module.variables[f"{_PLACE}{number}"].value = location
        _, kernels, statics, shared, suffix = self.code
        unit = replace(whole, module=module, suffix=suffix, panic_sites=[])
        unit.kernels, unit.statics, unit.shared = dict(kernels), dict(statics), dict(shared)
        return unit


def split(unit: Unit) -> list[Part]:
    graph = Graph(unit.module)
    groups = _groups(unit, graph)
    return [_part(unit, graph.reach(*roots), len(groups) > 1) for roots in groups]


def reads_places(ptx: str) -> bool:
    """Whether a part's code holds a place as data, as it does for `Location::caller()`."""
    return _PLACE[1:].replace(".", "_") in ptx


def _groups(unit: Unit, graph: Graph) -> list[list[str]]:
    """The roots of each part."""
    roots = unit.roots()
    users: dict[str, list[str]] = defaultdict(list)
    for root in roots:
        for name in graph.reach(root):
            users[name].append(root)
    common: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in users:
        if len(users[name]) > 1:
            common[tuple(users[name])].append(name)
    ties = [among for among, names in common.items() if not _can_copy(unit.module, names)]
    # Constant memory has one limit for the whole program.
    ties.append(tuple(it for it in roots if it not in unit.kernels))
    neighbours: dict[str, list[str]] = defaultdict(list)
    for among in ties:
        for root in among:
            neighbours[root].append(among[0])
            neighbours[among[0]].append(root)
    leaders: dict[str, str] = {}
    groups: dict[str, list[str]] = defaultdict(list)
    for root in roots:
        if root not in leaders:
            leaders |= dict.fromkeys(reachable([root], neighbours.__getitem__), root)
        groups[leaders[root]].append(root)
    return list(groups.values()) or [[]]


def _can_copy(module: Module, names: list[str]) -> bool:
    symbols = [it for name in names if (it := module.get(name)) and it.defined]
    return not any(map(_has_identity, symbols)) and sum(map(_size, symbols)) <= _MOST_COPIED


def _has_identity(symbol: Function | Variable) -> bool:
    if isinstance(symbol, Function):
        return "ptx_kernel" in symbol.prefix
    return symbol.kind != "constant" or "unnamed_addr" not in symbol.prefix


def _size(symbol: Function | Variable) -> int:
    if isinstance(symbol, Variable):
        return len(symbol.value or "")
    return sum(len(it.operands) for it in symbol.instructions())


def _part(unit: Unit, reached: Collection[str], has_others: bool) -> Part:
    """rustc numbers kernels' entries and constants over the whole crate, so they get new names."""
    whole = unit.module
    module = replace(whole, types={}, variables={}, functions={}, attribute_groups={})
    renamed: dict[str, str] = {}
    places: dict[str, Place] = {}
    for name in reached:
        if name in whole.functions:
            module.functions[name] = whole.functions[name]
            if name in unit.kernels:
                renamed[name] = text.spell("@", f"oxide.kernel.{unit.kernels[name].symbol}")
        elif place := _source_place(whole, name):
            renamed[name] = f"{_PLACE}{len(places)}"
            places[name] = place
            # `externally_initialized` keeps LLVM from reading what will fill it.
            prefix = [*whole.variables[name].prefix, "externally_initialized"]
            module.variables[name] = replace(whole.variables[name], prefix=prefix, value="undef")
        else:
            module.variables[name] = whole.variables[name]
            if whole.variables[name].linkage == "private":
                renamed[name] = f"@oxide.constant.{len(module.variables)}"

    def within[T](facts: dict[str, T]) -> dict[str, T]:
        return {renamed.get(it, it): facts[it] for it in reached if it in facts}

    kernels, statics = within(unit.kernels), within(unit.statics)
    suffix = f"$in${next(iter((kernels | statics).values())).symbol}" if has_others else ""
    code = Code(_canonical(module, whole, renamed), kernels, statics, within(unit.shared), suffix)
    locations = [text.replace(whole.variables[name].value or "", renamed) for name in places]
    return Part(code, locations, list(places.values()))


def _source_place(module: Module, name: str) -> Place | None:
    """A program's own data can have the layout of a `Location`, and LLVM should see that."""
    place = None if _has_identity(module.variables[name]) else constant_place(module, name)
    return place if place and place[0].endswith(".rs") else None


def _canonical(module: Module, whole: Module, renamed: dict[str, str]) -> str:
    """Its text with just the types and attributes that it uses, numbered as they first appear."""
    source = text.replace(str(module), renamed)

    def types_in(code: str) -> list[str]:
        return [it for it in text.names(code) if it in whole.types] if whole.types else []

    types = reachable(types_in(source), lambda name: types_in(whole.types[name]))
    numbers: dict[str, str] = {}

    def renumber(match: re.Match[str]) -> str:
        found = match[0]
        return found if found[0] == '"' else numbers.setdefault(found, f"{found[0]}{len(numbers)}")

    source = _NUMBERED.sub(renumber, source)
    lines = [f"{name} = type {whole.types[name]}" for name in types]
    lines += (
        f"attributes {new} = {{ {whole.attribute_groups[old]} }}"
        for old, new in numbers.items()
        if old[0] == "#"
    )
    return "\n".join([*lines, source])
