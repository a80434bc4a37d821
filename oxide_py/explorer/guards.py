"""A variant's guard, in terms of the kernel's parameters and the launch's shape."""

from __future__ import annotations

import re
from collections import Counter
from itertools import product

from ..bundle.model import Kernel, Step, Type, Variant
from ..proof.polynomial import LIMIT

# A sum: the coefficient of each product of named factors.
_Sum = dict[tuple[str, ...], int]
_DISTANCE = re.compile(r"max\(([^-+]*) - ([^-+]*), \2 - \1\)")


def entries(kernel: Kernel) -> dict[str, list[str]]:
    """What a launch must meet to take each entry, in the order in which it tries them."""
    found = {it.symbol: _conditions(kernel, it) or ["any launch"] for it in kernel.variants}
    return found | {kernel.symbol: ["any other launch" if found else "any launch"]}


def _conditions(kernel: Kernel, variant: Variant) -> list[str]:
    found = inequalities(kernel, variant.guard)
    buffers = [it for it in kernel.parameters if it.type.kind in ("slice", "pointer")]
    written = [it.name for it in buffers if it.written]
    if variant.disjoint and written and len(buffers) > 1:
        verb = "overlaps" if len(written) == 1 else "overlap"
        found.append(f"{', '.join(written)} {verb} no other argument")
    if variant.align > 1:
        found.append(f"every slice starts at a multiple of {variant.align} bytes")
    if variant.coarsening > 1:
        found.append(f"(each thread then does the work of {variant.coarsening})")
    return found


def inequalities(kernel: Kernel, guard: tuple[Step, ...]) -> list[str]:
    """Those that say that something fits 31 bits come last, as one: `a, b < 2^31`."""
    values: list[_Sum] = []
    demands: list[_Sum] = []  # none may be positive
    for step in guard:
        if step.operation == "at_most":
            demands.append(_add(values[step.left], values[step.right], -1))
        elif step.operation == "div":
            demands.append(_add({(): 1}, values[step.right], -1))
        values.append(_value(kernel, step, values))
    relations, small = [], []
    for demand in _strongest(demands):
        slack = demand.get((), 0)
        left = {factors: it for factors, it in demand.items() if factors and it > 0}
        right = {factors: -it for factors, it in demand.items() if factors and it < 0}
        if not left and slack <= 0:
            continue
        if left and not right and -slack >= LIMIT // 2:
            small.append(_show(_add(left, {(): slack + LIMIT - 1})))
        elif not left and slack == 1 and (apart := _DISTANCE.fullmatch(_show(right))):
            relations.append(f"{apart[1]} != {apart[2]}")
        elif not left:
            relations.append(f"{_show(right)} >= {slack}")
        elif slack > 0:
            relations.append(f"{_show(_add(left, {(): slack - 1}))} < {_show(right)}")
        else:
            relations.append(f"{_show(left)} <= {_show(_add(right, {(): -slack}))}")
    fitting = [f"{', '.join(small)} < 2^31"] if small else []
    return [*relations, *fitting]


def _strongest(demands: list[_Sum]) -> list[_Sum]:
    """Of those that differ only by a constant, the one that implies the others."""
    kept: dict[frozenset[object], _Sum] = {}
    for demand in demands:
        key = frozenset(it for it in demand.items() if it[0])
        kept[key] = max(kept.get(key, demand), demand, key=lambda it: it.get((), 0))
    return list(kept.values())


def _value(kernel: Kernel, step: Step, values: list[_Sum]) -> _Sum:
    operation, left, right = step
    match operation:
        case "number":
            return _add({}, {(): left})
        case "argument":
            return {(argument_name(kernel, left, right),): 1}
        case "block" | "grid":
            return {(f"{operation}.{'xyz'[left]}",): 1}
        case "add" | "sub":
            return _add(values[left], values[right], 1 if operation == "add" else -1)
        case "mul":
            terms: Counter[tuple[str, ...]] = Counter()
            for (one, first), (other, second) in product(
                values[left].items(), values[right].items()
            ):
                terms[tuple(sorted(one + other, key=_reading_order))] += first * second
            return _add({}, terms)
        case "min" | "max":  # `min(a - n, b - n)` reads better as `min(a, b) - n`
            shared = dict(it for it in values[left].items() if it in values[right].items())
            rests = (_show(_add(values[it], shared, -1)) for it in (left, right))
            return _add({(f"{operation}({', '.join(rests)})",): 1}, shared)
        case "div" | "and":
            sides = (_operand(values[it]) for it in (left, right))
            return {(f"({(' / ' if operation == 'div' else ' & ').join(sides)})",): 1}
    return {(f"{operation}({left}, {right})",): 1}


def _reading_order(factor: str) -> tuple[bool, str]:
    return factor.startswith("block."), factor


def _add(first: _Sum, second: _Sum, sign: int = 1) -> _Sum:
    total = {it: first.get(it, 0) + sign * second.get(it, 0) for it in first | second}
    return {factors: it for factors, it in total.items() if it}


def _show(value: _Sum) -> str:
    shown = ""
    for factors, times in sorted(value.items(), key=lambda it: (it[1] < 0, not it[0])):
        number = [str(abs(times))] if abs(times) != 1 or not factors else []
        shown += f" {'-' if times < 0 else '+'} {' * '.join([*number, *factors])}"
    return shown.removeprefix(" + ").strip() or "0"


def _operand(value: _Sum) -> str:
    shown = _show(value)
    is_single = shown.isdigit() or list(value.items()) == [((shown,), 1)]
    return shown if is_single else f"({shown})"


def argument_name(kernel: Kernel, offset: int, size: int) -> str:
    """How Rust would write the integer at this place among the packed arguments."""
    for name, kind, start, _ in kernel.parameters:
        if start <= offset < start + kind.size:
            return _part(name, kind, offset - start, size)
    return f"arguments[{offset}..{offset + size}]"


def _part(name: str, kind: Type, offset: int, size: int) -> str:
    if kind.kind == "array" and kind.element and kind.element.size >= size:
        index, within = divmod(offset, kind.element.size)
        return _part(f"{name}[{index}]", kind.element, within, size)
    for field in kind.fields if kind.kind in ("struct", "slice") else ():
        if field.offset <= offset and offset + size <= field.offset + field.type.size:
            member = "len()" if (kind.kind, field.name) == ("slice", "length") else field.name
            return _part(
                f"{name}.{member.removeprefix('__')}", field.type, offset - field.offset, size
            )
    if size != kind.size:
        return f"{name}.bytes[{offset}..{offset + size}]"
    is_signed = kind.kind == "scalar" and kind.name.startswith("i")
    return f"({name} as u{kind.name[1:]})" if is_signed else name
