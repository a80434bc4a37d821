"""Which symbols of a module lead to which."""

from __future__ import annotations

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from .model import Module, reachable


class Graph:
    """A snapshot: it does not follow later changes to a symbol that it has looked at."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._references: dict[str, list[str]] = {}

    def references(self, name: str) -> list[str]:
        if name not in self._references:
            symbol = self._module.get(name)
            self._references[name] = symbol.references() if symbol else []
        return self._references[name]

    def reach(self, *roots: str) -> dict[str, str | None]:
        """Every symbol that the roots lead to, with the one that first led to it."""
        return reachable(roots, self.references)

    def in_order(self, names: Iterable[str]) -> list[str]:
        """These symbols, each after those among them that it refers to."""
        sorter = TopologicalSorter(among := dict.fromkeys(names, ()))
        for name in among:
            sorter.add(name, *(it for it in self.references(name) if it in among))
        return list(sorter.static_order())

    def find_cycle(self, names: Iterable[str]) -> list[str] | None:
        """Some of these symbols that refer to each other in a ring, if there are any."""
        try:
            self.in_order(names)
        except CycleError as error:
            return list(error.args[1])
        return None
