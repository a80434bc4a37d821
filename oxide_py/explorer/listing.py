"""Lines of LLVM IR, PTX and SASS, each with the line of Rust that it came from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ..ir import text
from ..ir.debug_info import Node
from ..ir.model import Module


class Place(NamedTuple):
    file: str  # as rustc recorded it
    line: int
    column: int = 0

    def __str__(self) -> str:
        shown = self._replace(
            file=re.sub(r"^(/rustc/\w+|.*/rustlib/src/rust)/library/", "", self.file)
        )
        return ":".join(str(part) for part in shown if part)


class Line(NamedTuple):
    text: str
    function: str = ""  # the symbol of the one that it belongs to
    place: Place | None = None
    origin: int | None = None  # for SASS, the index of its line of PTX
    note: str = ""


_PTX_FUNCTION = re.compile(r"(?:\.visible |\.weak )?\.(?:entry|func) +(?:\([^)]*\) *)?([\w$]+)")
_PTX_FILE = re.compile(r'^\s*\.file\s+(\d+) "(.*)"', re.MULTILINE)
_PTX_POSITION = re.compile(r"\s*\.loc\s+(\d+) (\d+) (\d+)")
_PTX_DEBUG = re.compile(r"\s*(\.loc\s|\.file\s|\.section\s|\$L__(tmp|func_))")
_PTX_INSTRUCTION = re.compile(r"\s*(?!prototype_)(?:.*[{;:]\s*)?(@!?%?\w+\s+)?[a-z][^;]*;")
_LOCAL = re.compile(rf"%{text.NAME}")
_RENUMBERED = re.compile(
    r"^mov\.u32 %r\d+, \d+|"  # a panic site's number
    r"(%(?:r|rd|rs|rq|p|f|fd)?|\bU?[RP]|\$L__BB\d+_|\.L_x_|prototype_|callseq )\d+"
)
_ATTACHMENTS = re.compile(r",? !dbg !\d+|(?<=[a-z]) !\d+\b| #\d+\b")


def is_instruction(ptx: str) -> bool:
    return bool(_PTX_INSTRUCTION.match(ptx.partition("//")[0]))


def without_metadata(ir: str) -> str:
    """A line of IR less its position and its nodes' numbers, which change with every pass."""
    return _ATTACHMENTS.sub("", ir) if ir.startswith((" ", "define ")) else ir


def read_ptx(ptx: str, folder: Path | None = None) -> list[Line]:
    """Every line, with the place that the `.loc` before it gives, relative to the folder."""
    files = {number: _file_name(name) for number, name in _PTX_FILE.findall(ptx)}
    if folder:
        files = {number: name.removeprefix(f"{folder}/") for number, name in files.items()}
    lines: list[Line] = []
    function, place, depth = "", None, 0
    for line in ptx.removesuffix("\n").split("\n"):
        code = line.partition("//")[0]
        if not depth and (start := _PTX_FUNCTION.match(line)):
            function, place = start[1], None
        elif position := _PTX_POSITION.match(line):
            file, number, column = position.groups()
            place = Place(files[file], int(number), int(column)) if int(number) else None
        lines.append(Line(line, function, place if depth and is_instruction(line) else None))
        if function:
            depth += code.count("{") - code.count("}")
            if not depth and code.rstrip().endswith((";", "}")):
                function = ""
    return _placed_by_use(lines)


def _file_name(literal: str) -> str:
    """An assembler's string has octal escapes for the bytes outside ASCII."""
    return literal.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def read_ir(module: Module) -> list[Line]:
    """The lines of every function that is defined."""
    places: dict[str | None, Place | None] = {}
    lines: list[Line] = []
    for function in module.definitions():
        name = text.plain(function.name)
        lines.append(Line(without_metadata(str(function).partition("\n")[0]), name))
        for block in function.blocks:
            lines += [Line(f"{block.label}:", name)] if block.label else []
            for instruction in block.instructions:
                if (location := instruction.metadata.get("dbg")) not in places:
                    places[location] = _place(Node(module, location)) if location else None
                lines.append(Line(without_metadata(f"  {instruction}"), name, places[location]))
        lines.append(Line("}", name))
    return _placed_by_use(lines)


def _place(location: Node) -> Place | None:
    file, line = location["scope"]["file"].string("filename"), location.number("line")
    return Place(file, line, location.number("column")) if line else None


def _placed_by_use(lines: list[Line]) -> list[Line]:
    """LLVM forgets the place of what it moves or merges. That goes to the next line to use it."""
    used_at: dict[tuple[str, str], Place] = {}
    for index in reversed(range(len(lines))):
        line = lines[index]
        if not (names := [(line.function, it) for it in _LOCAL.findall(line.text)]):
            continue
        if line.place is None and _defines(line.text) and names[0] in used_at:
            line = lines[index] = line._replace(place=used_at[names[0]])
        if line.place:
            used_at |= dict.fromkeys(names, line.place)
    return lines


def _defines(line: str) -> bool:
    """Whether the first name in a line of IR or PTX is the one that it sets."""
    words = line.split(maxsplit=2)
    return len(words) == 3 and (words[1] == "=" or (words[1][0] == "%" and words[0][0].islower()))


def carry(shipped: Sequence[Line], twin: Sequence[Line]) -> list[Line]:
    """The shipped lines, with the places of the twin's. Where the two differ, a line has none."""
    twins = by_function([it for it in twin if not _PTX_DEBUG.match(it.text)])
    carried: list[Line] = []
    for function, group in groupby(shipped, lambda it: it.function):
        ours, theirs = list(group), twins.get(function, []) if function else []
        for mine, other in _matches(ours, theirs):
            ours[mine] = theirs[other]._replace(text=ours[mine].text)
        carried += ours
    return carried


def _matches(ours: list[Line], theirs: list[Line]) -> Iterator[tuple[int, int]]:
    left, right = (
        {at: _RENUMBERED.sub(r"\1", it.text.strip()) for at, it in enumerate(side) if it.text}
        for side in (ours, theirs)
    )
    first, second = list(left.values()), list(right.values())
    if first == second:
        yield from zip(left, right, strict=True)
        return
    left_at, right_at = list(left), list(right)
    for start, other, size in SequenceMatcher(None, first, second).get_matching_blocks():
        yield from zip(left_at[start : start + size], right_at[other : other + size], strict=True)


def by_function(lines: Sequence[Line]) -> dict[str, list[Line]]:
    """Each function's lines. Its definition, which comes last, displaces a declaration."""
    return {name: list(group) for name, group in groupby(lines, lambda it: it.function) if name}
