"""Bounds on polynomials, given the inequalities that hold at one place in the code.

Every method that succeeds adds to `Ledger` the demands that its answer rests on.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

from .polynomial import LIMIT, Atom, Atoms, Polynomial, constant

# Limits on the search. Past them a proof fails, which only leaves a check in place.
_DEEPEST = 60
_MOST_FACTS = 24
_MOST_REWRITES = 24
_MOST_ALTERNATIVES = 3
# A bound with a larger coefficient comes from a hash or from a type's range, and no real launch
# would meet it. Giving up one proof is better than a guard that always fails.
_PLAUSIBLE = 1 << 24

Demands = dict[Polynomial, None]  # a set that keeps its order


class Unprovable(Exception):
    pass


class Fact(NamedTuple):
    at_most_zero: Polynomial
    demands: Demands


class Ledger:
    """Collects the demands of the proof in progress."""

    def __init__(self) -> None:
        self.demands: Demands = {}
        self._depth = 0

    def apart[T](self, work: Callable[[], T]) -> tuple[T, Demands] | None:
        """The result and its demands, which do not count yet. None if it is unprovable."""
        outer, self.demands = self.demands, {}
        self._depth += 1
        try:
            return (work(), self.demands) if self._depth < _DEEPEST else None
        except Unprovable:
            return None
        finally:
            self.demands = outer
            self._depth -= 1

    def accept[T](self, outcome: tuple[T, Demands] | None) -> T:
        if outcome is None:
            raise Unprovable
        self.demands |= outcome[1]
        return outcome[0]

    def attempt[T](self, work: Callable[[], T]) -> T | None:
        outcome = self.apart(work)
        return outcome and self.accept(outcome)


class Context:
    def __init__(
        self,
        atoms: Atoms,
        ledger: Ledger,
        ceiling: Callable[[Context, Atom], Polynomial],
        facts: tuple[Fact, ...] = (),
    ) -> None:
        self.atoms, self.ledger, self.facts = atoms, ledger, facts
        self._ceiling = ceiling  # a known upper bound of an unknown atom
        self._remembered: dict[Hashable, Any] = {}

    def knowing(self, facts: list[Fact]) -> Context:
        if not facts:
            return self
        return Context(self.atoms, self.ledger, self._ceiling, (*self.facts, *facts)[-_MOST_FACTS:])

    def divided(self, fact: Fact) -> Iterator[Fact]:
        """From `row * width + column < length`, that `row <= (length - 1) / width`."""
        value = fact.at_most_zero
        unknown = value.unknown_terms()
        if any(value.terms[it] < 0 for it in unknown):
            return
        rest = Polynomial(it for it in value if it[0] not in unknown)
        for atom in dict.fromkeys(it for term in unknown for it in term if it.kind == "input"):
            rows = (value - rest).factor_of((atom,))
            width = Polynomial([((atom,), 1)])
            if bound := self.ledger.apart(partial(self.quotient, -rest, width)):
                yield Fact(rows - bound[0], fact.demands | bound[1])

    def supposing(self, ceilings: dict[Polynomial, Polynomial]) -> Context:
        """One in which these atoms have these ceilings, and no fact holds."""

        def ceiling(context: Context, atom: Atom) -> Polynomial:
            return ceilings.get(Polynomial([((atom,), 1)])) or self._ceiling(context, atom)

        return Context(self.atoms, self.ledger, ceiling)

    def remember[T](self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._remembered:
            self._remembered[key] = None  # so that a circular argument fails
            self._remembered[key] = self.ledger.apart(work)
        outcome: tuple[T, Demands] | None = self._remembered[key]
        return self.ledger.accept(outcome)

    def input(self, *source: object) -> Polynomial:
        """A value that the guard reads. Its span holds only because this demands it."""
        atom = self.atoms.get("input", *source, known=True)
        self.ledger.demands[atom - (LIMIT - 1)] = None
        return atom

    def require(self, *at_most_zero: Polynomial, roughly: bool = False) -> None:
        """Demands what makes one of these hold. `roughly` does without the facts, if it can."""
        if any(it.most <= 0 for it in at_most_zero):
            return
        bounds = [bound for it in at_most_zero for bound in self._bounds(it, roughly)]
        certain = next((it for it in bounds if it[0].most <= 0), None)
        possible = [certain] if certain else [it for it in bounds if _is_plausible(it[0])]
        bound = self._least_of(possible)
        if not certain:
            self.ledger.demands[bound] = None

    def require_small(self, value: Polynomial, signed: bool = False) -> None:
        """Demands that it lies in [0, 2^31), or in [-2^31, 2^31)."""
        self.require(-value - (LIMIT if signed else 0), roughly=signed)
        self.require(value - (LIMIT - 1), roughly=True)

    def upper(self, value: Polynomial) -> Polynomial:
        """A known upper bound."""
        return self._least_of(self._bounds(value, roughly=False))

    def choose(self, kind: str, values: list[Polynomial]) -> Polynomial:
        """The `min` or `max` of known values."""

        def pair(left: Polynomial, right: Polynomial) -> Polynomial:
            if (left - right).most <= 0 or (right - left).most <= 0:
                return left if ((left - right).most <= 0) == (kind == "min") else right
            pick = min if kind == "min" else max
            span = pick(left.least, right.least), pick(left.most, right.most)
            return self.atoms.get(kind, left, right, known=True, span=span)

        return reduce(pair, values)

    def quotient(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
        """Of known values, rounded down."""
        self.require(-divisor + 1)
        if divisor.value and (exact := dividend.divided_exactly(divisor.value)):
            return exact
        if dividend.value is not None and divisor.value:
            return constant(dividend.value // divisor.value)
        smallest = max(divisor.least, 1)
        span = min(dividend.least, 0), max(dividend.most, 0) // smallest
        return self.atoms.get("div", dividend, divisor, known=True, span=span)

    def _least_of(self, bounds: list[tuple[Polynomial, Demands]]) -> Polynomial:
        if not bounds:
            raise Unprovable
        return self.choose("min", [self.ledger.accept(bound) for bound in bounds])

    def _bounds(self, value: Polynomial, roughly: bool) -> list[tuple[Polynomial, Demands]]:
        """The bound from each atom's ceiling, and the best of those that use the facts."""
        plain = self.ledger.apart(partial(self._substitute_ceilings, value))
        found = [plain] if plain else []
        if plain and (roughly or plain[0].most <= 0):
            return found
        fewest = len(value.unknown_terms()) - 1 if plain and not value.known else LIMIT
        rewrites = list(self._rewrites(value).items())[1:]
        for rewrite, demands in sorted(rewrites, key=lambda it: len(it[0].unknown_terms())):
            if len(rewrite.unknown_terms()) > fewest or len(found) > _MOST_ALTERNATIVES:
                break
            if bound := self.ledger.apart(partial(self._substitute_ceilings, rewrite)):
                found.append((bound[0], demands | bound[1]))
                fewest = len(rewrite.unknown_terms())
        return found

    def _rewrites(self, value: Polynomial) -> dict[Polynomial, Demands]:
        """Polynomials that are at least the value: it, less a positive multiple of some facts."""
        found: dict[Polynomial, Demands] = {value: {}}
        for fact, fact_demands in reversed(self.facts):
            pivots = [it for it in fact if it[0] and not any(atom.known for atom in it[0])]
            for rewrite, demands in list(found.items()):
                for monomial, coefficient in pivots:
                    multiple = rewrite.factor_of(monomial).divided_exactly(coefficient)
                    if multiple and multiple.terms and all(it > 0 for _, it in multiple):
                        found.setdefault(rewrite - multiple * fact, demands | fact_demands)
            if len(found) > _MOST_REWRITES:
                best = sorted(list(found)[1:], key=lambda it: len(it.unknown_terms()))
                found = {it: found[it] for it in (value, *best[:_MOST_REWRITES])}
        return found

    def _substitute_ceilings(self, value: Polynomial) -> Polynomial:
        total = constant(0)
        for monomial, coefficient in value:
            term = constant(coefficient)
            for atom in monomial:
                if atom.known:
                    term *= Polynomial([((atom,), 1)])
                elif coefficient < 0:
                    term *= 0
                else:
                    term *= self.remember(atom, partial(self._ceiling, self, atom))
            total += term
        if total.most > 0 and any(it > _PLAUSIBLE for _, it in total):
            raise Unprovable
        return total


def _is_plausible(at_most_zero: Polynomial) -> bool:
    """Whether a real launch could meet the demand. One that wants arguments to be 0 is no use."""
    are_inputs = all(atom.least >= 0 for atom in at_most_zero.atoms())
    return at_most_zero.least <= 0 and not (are_inputs and all(it > 0 for _, it in at_most_zero))
