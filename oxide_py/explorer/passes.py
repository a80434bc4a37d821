"""Each stage of a compilation with its time, and the lines that it changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..compiler import Build
from .listing import without_metadata

_TOOL_SUMMARIES = {
    "cargo fetch": "Downloads the dependencies of oxide-py's own crates.",
    "cargo update": "Completes a copy of the lock file.",
    "cargo check": "Compiles dependencies to LLVM IR.",
    "rustc": "Checks the Rust, and writes LLVM IR for the host.",
}
_CONTEXT = 3
_MOST_PAIRS = 10**8  # of lines to compare; past it, what lies between equal ends counts as new
_NOISE = ("!", "attributes #", ";", "    #dbg_")
# LLVM prints these and our own printer does not, which is no change.
_UNPRINTED = re.compile(r"(?<=:) +; (preds = |No pred).*|(?<= )tail (?=call )")
_FUNCTION = re.compile(r'(?:define|declare) [^@]*(@"[^"]*"|@[^(]*)')


class Pass(NamedTuple):
    name: str
    summary: str
    seconds: float
    lines: int | None = None  # of code that it leaves; None for a tool
    diff: tuple[str, ...] = ()  # each starts with `+`, `-` or a space, or with `@` for a heading

    def changes(self, sign: str) -> int:
        return sum(line[0] == sign for line in self.diff)


def passes(build: Build) -> list[Pass]:
    found = []
    for step in build.steps:
        program, first, *_ = step.command.arguments
        tool = "rustc" if first.startswith("-") else f"{Path(program).name} {first}"
        found.append(Pass(tool, _TOOL_SUMMARIES.get(tool, ""), step.seconds))
    before: dict[str, list[str]] = {}
    previous: tuple[str, ...] = ()
    clean = cache(lambda line: _UNPRINTED.sub("", without_metadata(line)))  # most lines recur
    for stage in build.output.stages:
        after = before if stage.texts == previous else _parts("\n".join(stage.texts), clean)
        size = sum(map(len, after.values()))
        found.append(Pass(stage.name, stage.summary, stage.seconds, size, (*_diff(before, after),)))
        before, previous = after, stage.texts
    return found


def _parts(code: str, clean: Callable[[str], str]) -> dict[str, list[str]]:
    """The lines of each function, and under "" the others. Metadata is left out."""
    parts: dict[str, list[str]] = {"": []}
    current = parts[""]
    for line in code.split("\n"):
        if line.startswith(_NOISE):
            continue
        if line.startswith("de") and (start := _FUNCTION.match(line)):
            current = parts.setdefault(start[1] if line.startswith("define") else "", [])
        if line.startswith(("    ", "  ]")) and current and current[-1].startswith("  switch "):
            current[-1] += f" {clean(line).strip()}"  # as our own printer has it
        elif line:
            current.append(clean(line))
        if line == "}":
            current = parts[""]
    return parts


def _diff(before: dict[str, list[str]], after: dict[str, list[str]]) -> Iterator[str]:
    # A function that only changed its name still has its body.
    gone = {tuple(lines[1:]): name for name, lines in before.items() if name not in after}
    left = dict(before)
    for name, new in after.items():
        old = left.pop(name if name in before else gone.pop(tuple(new[1:]), name), [])
        yield from _hunks(name, old, new)
    for name, old in left.items():
        yield from _hunks(name, old, [])


def _hunks(name: str, old: list[str], new: list[str]) -> Iterator[str]:
    if old == new:
        return
    heading = name or "@ outside functions"
    if len(old) * len(new) > _MOST_PAIRS:
        pairs = enumerate(zip(old, new, strict=False))
        same = next((at for at, (left, right) in pairs if left != right), 0)
        yield from (heading, *(f"-{it}" for it in old[same:]), *(f"+{it}" for it in new[same:]))
        return
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        yield heading
        for change, start, end, new_start, new_end in group:
            yield from (f"{' ' if change == 'equal' else '-'}{it}" for it in old[start:end])
            yield from (f"+{it}" for it in new[new_start:new_end] if change != "equal")
