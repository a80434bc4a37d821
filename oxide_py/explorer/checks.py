"""What became of each check in each entry, read from the IR before and after the passes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from ..bundle.model import Kernel, PanicSite
from ..codegen import Stage
from ..ir import text
from ..ir.parse import parse
from ..lower.source_lines import is_library_file
from ..proof.branches import edges
from .branches import OTHER, Branch, Code, Site
from .listing import Place
from .reasons import Reasons

State = Literal["removed", "hoisted", "deferred", "remains"]

_HOISTED = "one test before the loop picks a copy of it without the check"
_DEFERRED = "the loop tests it without a branch, and runs again with the check if it failed"
_ANY_LAUNCH = "this entry takes any launch, so it can assume nothing"
_NO_VARIANT = "a guard on the launch could remove it, but the kernel has no such variant"
_BARRIER = "; its loop may wait for other threads, so it cannot be hoisted"


class Fate(NamedTuple):
    state: State
    reason: str
    in_loop: bool = False

    def __str__(self) -> str:
        return f"{self.state}{' in a loop' * self.in_loop}: {self.reason}"


class Check(NamedTuple):
    place: Place
    title: str
    fates: dict[str, Fate]  # by the entry's symbol


def entry_symbols(kernel: Kernel) -> list[str]:
    """In the order in which a launch tries them."""
    return [*(it.symbol for it in kernel.variants), kernel.symbol]


def message(site: PanicSite) -> str:
    return "".join(it if isinstance(it, str) else "_" for it in site.message)


def all_checks(
    stages: Sequence[Stage], kernels: Sequence[Kernel], panic_sites: Sequence[PanicSite]
) -> dict[str, list[Check]]:
    """By the kernel's symbol."""
    messages = {Place(it.file, it.line, it.column): message(it) for it in panic_sites}
    parts = next(len(it.texts) for it in stages if it.name == "split")
    histories = [_History(stages, part, messages) for part in range(parts)]
    history_of = {symbol: it for it in histories for symbol in it.symbols}
    return {it.symbol: history_of[it.symbol].checks(it) for it in kernels}


class _History:
    """The stages that decide about checks, in one part of a program."""

    def __init__(self, stages: Sequence[Stage], part: int, messages: dict[Place, str]) -> None:
        at = {stage.name: number for number, stage in enumerate(stages)}
        parsed: dict[str, Code] = {}

        def before(name: str, later: int = 0) -> Code:
            source = stages[at[name] - 1 + later].texts[part]
            if source not in parsed:
                parsed[source] = Code(parse(source))
            return parsed[source]

        self.written, self.optimised = before("optimise"), before("variants")
        self.guarded, self.final = before("variants", 1), before("panic_sites")
        self.rolled, self.versioned = before("version_loops"), before("version_loops", 1)
        # `names` keeps the functions in their order.
        old, new = (before("names", it).module.functions for it in (0, 1))
        self.symbols = dict(zip(map(text.plain, new), old, strict=True))
        self._messages = messages

    def checks(self, kernel: Kernel) -> list[Check]:
        """The program's own, and those of libraries that outlast LLVM's first run."""
        general = self.symbols[kernel.symbol]
        own = (it for it in self.written.branches(general) if _is_own(it.site))
        judge = _Judge(self, kernel)
        left = (
            it for entry in entry_symbols(kernel) for it in self.final.branches(self.symbols[entry])
        )
        sites = {it.site for it in (*own, *self.optimised.branches(general), *left)}
        ordered = sorted(sites, key=lambda it: (not _is_own(it), it))
        return [Check(site.place, self._title(site), judge.fates(site)) for site in ordered]

    def _title(self, site: Site) -> str:
        said = self._messages.get(site.place)
        return f'check ("{said}")' if said and site.kind == OTHER else site.kind


def _is_own(site: Site) -> bool:
    return site.place.line > 0 and not is_library_file(site.place.file)


class _Judge:
    def __init__(self, history: _History, kernel: Kernel) -> None:
        self._history, self._kernel = history, kernel
        self._general = history.symbols[kernel.symbol]
        self._live: dict[tuple[Code, str], dict[Site, list[Branch]]] = {}

    def fates(self, site: Site) -> dict[str, Fate]:
        symbols = self._history.symbols
        return {it: self._fate(site, symbols[it]) for it in entry_symbols(self._kernel)}

    def _branches(self, code: Code, entry: str, site: Site) -> list[Branch]:
        if (code, entry) not in self._live:
            found = self._live[code, entry] = {}
            for branch in code.branches(entry):
                found.setdefault(branch.site, []).extend([branch] if branch.live else [])
        return self._live[code, entry].get(site, [])

    def _fate(self, site: Site, entry: str) -> Fate:
        history = self._history
        if not (left := self._branches(history.final, entry, site)):
            is_optimised_away = not self._branches(history.optimised, self._general, site)
            if is_optimised_away or self._branches(history.guarded, entry, site):
                return Fate("removed", "LLVM proves that it cannot fail")
            return Fate("removed", "the guard proves that it cannot fail")
        # Hoisted, a check is left only in the blocks that `version_loops` added.
        versioned = self._branches(history.versioned, entry, site)
        old = [it for it in versioned if it.label in history.rolled.flow(it.function).blocks]
        if versioned and not old:
            if any(map(self._is_deferred, self._branches(history.rolled, entry, site))):
                return Fate("deferred", _DEFERRED)
            return Fate("hoisted", _HOISTED)
        in_loop = any(history.final.flow(it.function).innermost_latches(it.label) for it in left)
        return Fate("remains", self._reason(site, entry), in_loop)

    def _is_deferred(self, branch: Branch) -> bool:
        """Whether the loop without the branch keeps its condition, which it freezes for a flag."""
        tests = edges(self._history.rolled.flow(branch.function), branch.label)
        kept = {("freeze", f"i1 {it.condition}") for it in tests}
        block = self._history.versioned.flow(branch.function).blocks[branch.label]
        return any((it.opcode, it.operands) in kept for it in block.instructions)

    def _reason(self, site: Site, entry: str) -> str:
        for branch in self._branches(self._history.optimised, self._general, site):
            if branch.function != self._general:
                return "it is in a function that was not inlined, where no guard reaches"
            if obstacle := self._reasons.obstacle(branch):
                return obstacle + _BARRIER * self._reasons.is_held_by_barrier(branch.label)
        if not self._kernel.variants:
            return _NO_VARIANT
        return _ANY_LAUNCH if entry == self._general else "this entry's guard does not cover it"

    @cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self._history.optimised.module, self._general, self._kernel)
