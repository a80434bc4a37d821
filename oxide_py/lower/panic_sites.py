"""Moves panics' messages and locations out of the code, into the bundle's table of sites.

A panic is left as one call with its site's number. Where the location or the text is still a
run-time choice, as in a `#[track_caller]` function that was not inlined, there is a site for
each constant that could arrive, and the failing thread compares pointers to pick one.
"""

from __future__ import annotations

import re
import struct
from itertools import count, product
from math import prod
from typing import NamedTuple

from ..bundle.model import PanicSite
from ..bundle.panic_record import REPORTER
from ..ir import text
from ..ir.constants import byte_string
from ..ir.graph import Graph
from ..ir.instruction import Instruction, Operand
from ..ir.model import Function, Module
from ..ir.parse import parse
from .panics import FORMAT_TEMPLATE, PANICS, REPORT, Case, report_symbol
from .provenance import Provenance
from .unit import Unit

type Place = tuple[str, int, int]  # file, line and column

# A site's number within its part, as the PTX has it until the parts are joined.
SITE_NUMBER = re.compile(r"oxide_site\((\d+)\)")

_STOP = f"@{REPORTER}"
_CASES = {report_symbol(path): panic.cases for path, panic in PANICS.items()}
_MOST_SITES = 4096  # for one call; beyond it the text is given up, and the location kept
_LOCATION = re.compile(rf'<\{{ ptr (@{text.NAME}), \[16 x i8\] (c"[^"]*") \}}>')
_UNKNOWN_PLACE = ("<unknown>", 0, 0)
_UNKNOWN_TEXT = "{}"


class _Choice[T](NamedTuple):
    options: list[T]
    which: str = "0"  # an i32


def panic_sites(unit: Unit) -> None:
    module = unit.module
    if not _CASES.keys() & module.functions.keys():
        return
    graph = Graph(module)
    kernels: dict[str, dict[str, None]] = {}
    for symbol, kernel in unit.entries().items():
        for name in graph.reach(symbol):
            kernels.setdefault(name, {})[kernel.name] = None
    provenance = Provenance(module)
    for function in module.definitions():
        if _CASES.keys() & graph.references(function.name):
            sites = _Sites(unit, provenance, function, tuple(kernels.get(function.name, ())))
            function.rewrite(sites.number)
    module.add(parse(f"declare void {_STOP}(i32, i64, i64) cold noreturn nounwind"))


class _Sites:
    """Numbers the sites of one function."""

    def __init__(
        self, unit: Unit, provenance: Provenance, function: Function, kernels: tuple[str, ...]
    ) -> None:
        self.module, self.sites = unit.module, unit.panic_sites
        self.provenance, self.function, self.kernels = provenance, function, kernels
        self.names = (f"%panic.site.{number}" for number in count())
        self.lines: list[str] = []

    def number(self, instruction: Instruction) -> list[Instruction] | None:
        if instruction.opcode != "call" or REPORT not in instruction.operands:
            return None
        call = instruction.call()
        location, pointer, length, case, *values = call.arguments
        self.lines = []
        cases, places = self._cases(_CASES[call.callee], case), self._places(location)
        texts = self._texts(pointer, length)
        if prod(len(it.options) for it in (cases, places, texts)) > _MOST_SITES:
            texts = _Choice([_UNKNOWN_TEXT])
        site = self._emit(f'call i32 asm "mov.u32 $0, oxide_site({len(self.sites)});", "=r"()')
        stride = 1
        for options, index in (texts, places, cases):
            if len(options) > 1:
                site = self._emit(f"add i32 {site}, {self._emit(f'mul i32 {index}, {stride}')}")
                stride *= len(options)
        for kind, place, words in product(cases.options, places.options, texts.options):
            self.sites.append(PanicSite(_message(kind.message, words), *place, self.kernels))
        recorded = ", ".join(f"i64 {it.value}" for it in values)
        self.lines.append(f"call void {_STOP}(i32 {site}, {recorded})")
        return [instruction.beside(line) for line in self.lines]

    def _emit(self, operation: str) -> str:
        name = next(self.names)
        self.lines.append(f"{name} = {operation}")
        return name

    def _cases(self, cases: tuple[Case, ...], case: Operand) -> _Choice[Case]:
        if case.value.isdigit():
            return _Choice([cases[int(case.value)]])
        return _Choice(list(cases), case.value)

    def _places(self, location: Operand) -> _Choice[Place]:
        if not location.value.startswith("%"):
            return _Choice([constant_place(self.module, location.value) or _UNKNOWN_PLACE])
        options, index = [_UNKNOWN_PLACE], "0"
        for name in self.provenance.variables(self.function, location.value):
            if place := constant_place(self.module, name):
                is_it = self._emit(f"icmp eq ptr {location.value}, {name}")
                index = self._emit(f"select i1 {is_it}, i32 {len(options)}, i32 {index}")
                options.append(place)
        return _Choice(options, index)

    def _texts(self, pointer: Operand, length: Operand) -> _Choice[str]:
        if pointer.value == "null" or length.value == "0":
            return _Choice([""])
        known = {
            (name, size): words
            for name in self.provenance.variables(self.function, pointer.value)
            for size, words in _readings(byte_string(self.module.variables[name])).items()
        }
        if length.value.lstrip("-").isdigit() and (pointer.value, int(length.value)) in known:
            return _Choice([known[pointer.value, int(length.value)]])
        is_empty = self._emit(f"icmp eq i64 {length.value}, 0")
        options, index = [_UNKNOWN_TEXT, ""], self._emit(f"zext i1 {is_empty} to i32")
        for (name, size), words in known.items():
            starts = self._emit(f"icmp eq ptr {pointer.value}, {name}")
            ends = self._emit(f"icmp eq i64 {length.value}, {size}")
            is_it = self._emit(f"and i1 {starts}, {ends}")
            index = self._emit(f"select i1 {is_it}, i32 {len(options)}, i32 {index}")
            options.append(words)
        return _Choice(options, index)


def constant_place(module: Module, name: str) -> Place | None:
    """The file, line and column in a constant `core::panic::Location`."""
    variable = module.variables.get(name)
    if not (match := _LOCATION.fullmatch(variable.value or "") if variable else None):
        return None
    file = byte_string(module.variables.get(match[1]))
    length, line, column = struct.unpack("<QII", text.unescape(match[2]))
    return (file[:length].decode(errors="replace"), line, column) if file else None


def _readings(data: bytes | None) -> dict[int, str]:
    """What the bytes say as a string and as a template, by the length that stands for each."""
    if data is None:
        return {}
    readings = {len(data): data.decode(errors="replace")}
    if (template := _template(data)) is not None:
        readings[FORMAT_TEMPLATE] = template
    return readings


def _template(data: bytes) -> str | None:
    """Decodes the bytes that `format_args!` compiles to, with `{}` for each argument."""
    pieces, at = [], 0
    while at < len(data) and (lead := data[at]):
        at += 1
        if lead >= 0xC0:  # a placeholder; its low bits say which options follow
            pieces.append(b"{}")
            at += sum(size for bit, size in enumerate((4, 2, 2, 2)) if lead >> bit & 1)
            continue
        if lead == 0x80:
            lead, at = int.from_bytes(data[at : at + 2], "little"), at + 2
        pieces.append(data[at : at + lead])
        at += lead
    return b"".join(pieces).decode(errors="replace") if at == len(data) - 1 else None


def _message(template: str, words: str) -> tuple[str | int, ...]:
    fields: dict[str, str | int] = {"{0}": 0, "{1}": 1, "{text}": words}
    fields["{detail}"] = f": {words}" if words else ""
    parts = (fields.get(part, part) for part in re.split(r"(\{\w+\})", template))
    return tuple(part for part in parts if part != "") or ("explicit panic",)
