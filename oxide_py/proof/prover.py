"""Puts the parts together for one region of a function: a loop, or a whole kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from ..ir.flow import Flow, Loop
from .branches import Comparison, Edge, comparisons, edges, panicking_blocks
from .context import Context, Demands, Fact, Ledger, Unprovable
from .counts import as_count
from .induction import Induction, iteration_of
from .polynomial import LIMIT, Atom, Atoms, Polynomial
from .values import Scope, Values


class Prover:
    def __init__(self, flow: Flow, region: Loop | None, given: Scope) -> None:
        """`given` has the polynomial of each value that the guard knows, and None for the rest."""
        self.flow, self.ledger = flow, Ledger()
        self._blocks = region.blocks if region else flow.reachable
        self._panics = panicking_blocks(flow)
        self._loops = {it.header: it for it in flow.loops if it.header in self._blocks}
        self.values = Values(flow, given, lambda *arguments: self._induction.counter(*arguments))
        self._induction = Induction(flow, list(self._loops.values()), self._panics, self.values)
        self._outside = Context(Atoms(), self.ledger, self._ceiling)
        self._contexts: dict[str, Context] = {}
        for label in flow.reachable:  # a block's dominators come before it
            if label in self._blocks:
                self._contexts[label] = self._enter(label)

    def at(self, label: str) -> Context:
        return self._contexts[label]

    def covers(self, value: str) -> bool:
        """Whether an instruction in the region defines it."""
        return value in self.flow.definitions and self.flow.definitions[value][1] in self._contexts

    def checks(self) -> Iterator[tuple[str, Edge]]:
        """Each block that branches to a panic, and the edge that does not."""
        for label in self._contexts:
            for edge in edges(self.flow, label):
                if edge.other_target in self._panics and edge.target not in self._panics:
                    yield label, edge

    def prove(self, label: str, edge: Edge) -> bool:
        """Adds the demands under which a block always takes this edge, if there are any."""
        earlier = self.ledger.demands

        def all_hold() -> bool:
            for comparison in comparisons(self.flow, edge.condition, edge.taken_if):
                self._prove(self.at(label), comparison, earlier)
            return True

        return bool(self.ledger.attempt(all_hold))

    def require_end(self, loop: Loop) -> None:
        """Adds the demands under which a loop ends without the help of its checks."""
        context = self.at(loop.header)
        context.upper(iteration_of(context, loop))

    def _prove(self, context: Context, comparison: Comparison, earlier: Demands) -> None:
        predicate, kind, *operands = comparison
        signed = predicate[0] == "s" or predicate == "eq"
        left, right = (self.values.small(context, it, kind, signed) for it in operands)
        if predicate == "ne":  # a divisor against 0, or an index against a length
            if right.value == 0 or (left.known and not right.known):
                left, right = right, left
            elif left.known or right.value is not None:
                self._prove_apart(context, left - right, earlier)
                return
        context.require(left - right + int(predicate[1:] == "lt" or predicate == "ne"))
        if predicate == "eq":
            context.require(right - left)

    def _prove_apart(self, context: Context, difference: Polynomial, earlier: Demands) -> None:
        """For a `!=` of which either side may be the larger."""
        # An argument that no earlier proof keeps small may be a seed, or negative.
        if any(_is_span(it) and it not in earlier for it in self.ledger.demands):
            raise Unprovable
        if difference.known:
            context.require(-context.choose("max", [difference, -difference]) + 1)
        else:
            context.require(difference + 1, -difference + 1)

    def _enter(self, label: str) -> Context:
        flow = self.flow
        context = self._contexts.get(flow.dominator(label), self._outside)
        statements: list[Callable[[], list[Polynomial]]] = []
        if loop := self._loops.get(label):
            tests = self._induction.tests(loop)
            statements += (partial(self._induction.inequalities, context, loop, it) for it in tests)
        elif len(sources := flow.predecessors[label]) == 1:
            for edge in edges(flow, sources[0]):
                if edge.target == label and edge.other_target not in self._panics:
                    known = comparisons(flow, edge.condition, edge.taken_if)
                    statements += (partial(self._inequalities, context, it) for it in known)
        outcomes = filter(None, map(self.ledger.apart, statements))
        facts = [Fact(it, demands) for found, demands in outcomes for it in found]
        return context.knowing([*facts, *(it for fact in facts for it in context.divided(fact))])

    def _inequalities(self, context: Context, comparison: Comparison) -> list[Polynomial]:
        predicate, kind, left_value, right_value = comparison
        if predicate == "ne":
            if right_value != "0":
                raise Unprovable
            if count := as_count(self.flow, left_value):
                return [-self.values.distance(context, count, kind) + 1]
            return [-self.values.small(context, left_value, kind) + 1]
        slack = int(predicate.endswith("lt"))
        if predicate[0] != "u":
            left, right = (self.values.small(context, it, kind, True) for it in comparison[2:])
            return [left - right + slack, *([right - left] if predicate == "eq" else [])]
        # A negative number would compare as huge. LLVM writes `0 <= x && x < n` this way.
        left = self.values.read(context, left_value, kind)
        right = self.values.small(context, right_value, kind)
        context.require(-left - LIMIT, roughly=True)
        if left.most >= 2 ** int(kind[1:]):
            context.require(left - (LIMIT - 1), roughly=True)
        return [left - right + slack, *([-left] if left.least < 0 else [])]

    def _ceiling(self, context: Context, atom: Atom) -> Polynomial:
        if atom.kind == "iteration":
            return self._induction.iteration_ceiling(context, atom)
        if atom.kind == "value":
            value, kind = map(str, atom.operands)
            recurring = self._induction.phi_ceiling(context, value, kind)
            return recurring or self.values.ceiling(context, value, kind)
        count = atom.operands[-1]  # of a position, such as a thread's in its block
        assert isinstance(count, Polynomial)
        return count - 1


def essential(demands: Demands) -> list[Polynomial]:
    """The demands, less those that another implies."""
    spans = list(filter(_is_span, demands))  # the others rest on these
    kept: list[Polynomial] = []
    for demand in demands:
        if not _is_span(demand) and not any((demand - other).most <= 0 for other in kept):
            kept = [other for other in kept if (other - demand).most > 0] + [demand]
    return spans + kept


def _is_span(demand: Polynomial) -> bool:
    """Whether it keeps an input small, which the bounds of polynomials take for granted."""
    return demand.most <= 0
