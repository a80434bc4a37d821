"""Gives every symbol a name that PTX can spell. A kernel gets its own, where that is possible."""

from __future__ import annotations

import re
from collections import Counter

from ..bundle.panic_record import CHANNEL, REPORTER
from ..ir import text
from .address_spaces import DYNAMIC_SHARED
from .unit import Unit

_IDENTIFIER = re.compile(r"[a-zA-Z][\w$]*|[_$][\w$]+", re.ASCII)
# What all parts of a program refer to.
_COMMON = {"@vprintf": "vprintf", f"@{REPORTER}": REPORTER, DYNAMIC_SHARED: "oxide_dynamic_shared"}
_RESERVED = {"WARP_SZ", "function_name", "inlined_at", CHANNEL, *_COMMON.values()}


def public_names(unit: Unit) -> None:
    """Chooses the PTX names of kernels and statics, by which a host finds them."""
    taken = set(_RESERVED)
    for symbol, kernel in unit.kernels.items():
        unit.update_kernel(symbol, symbol=_claim(kernel.name, taken))
    uses = Counter(static.name for static in unit.statics.values())
    for symbol, static in unit.statics.items():
        # Statics that share a name go by their full paths.
        name = unit.declared_at[symbol].function if uses[static.name] > 1 else static.name
        unit.statics[symbol] = static._replace(name=name, symbol=_claim(name, taken))


def names(unit: Unit) -> None:
    """Gives every symbol its PTX name, which no other part of the program has."""
    chosen = {symbol: it.symbol for symbol, it in (unit.kernels | unit.statics).items()}
    taken = {*_RESERVED, *chosen.values()}
    for symbol, kernel in unit.kernels.items():
        variants = []
        for variant in kernel.variants:
            name = _claim(f"{kernel.symbol}${variant.symbol.rpartition('$')[2]}", taken)
            chosen[text.spell("@", variant.symbol)] = name
            variants.append(variant._replace(symbol=name))
        unit.update_kernel(symbol, variants=tuple(variants))
    for name in (it.name for it in unit.module.symbols()):
        if name not in chosen and not name.startswith("@llvm."):
            chosen[name] = _COMMON.get(name) or _claim(text.plain(name) + unit.suffix, taken)
    unit.module.rename({old: f"@{new}" for old, new in chosen.items() if old != f"@{new}"})
    unit.kernels = {f"@{it.symbol}": it for it in unit.kernels.values()}
    unit.statics = {f"@{it.symbol}": it for it in unit.statics.values()}


def _claim(wish: str, taken: set[str]) -> str:
    name = re.sub(r"[^\w$]", _escape, wish, flags=re.ASCII)
    if not _IDENTIFIER.fullmatch(name):
        name = f"_${name}"
    while name in taken:
        name += "$"
    taken.add(name)
    return name


def _escape(match: re.Match[str]) -> str:
    return "_" if match[0] in ".:" else f"${ord(match[0]):x}$"
