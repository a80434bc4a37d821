"""A kernel with all that it calls, and where each of its variables and registers lives."""

from __future__ import annotations

from . import limits
from .call_graph import CallGraph
from .errors import PtxError
from .first_values import FirstValues
from .flatten import Flattener, stack_variables
from .flow import Flow
from .image import Image
from .recompute import recompute_after_stops
from .syntax import Function, Register, Statement, Variable, align_up, lay_out, leaves
from .watcher import Watcher

# Threads whose saved registers lie side by side, and which vector code runs together.
GANG = 16
_CALL_BYTES = 16  # what a frame costs on a GPU besides its variables


class Signature:
    """What a launch must know of a kernel, found without compiling it."""

    def __init__(self, graph: CallGraph, name: str) -> None:
        self.function = graph.function(name)
        self.arguments, self.argument_bytes = lay_out(_places(self.function))
        variables = dict.fromkeys(
            operand
            for function in map(graph.function, (name, *graph.reachable(name)))
            for instruction in function.instructions()
            for operand in leaves(*instruction.operands)
            if isinstance(operand, Variable)
        )
        self.alignment = max([16, *(v.align for v in variables if v.space in ("local", "param"))])
        shared = [variable for variable in variables if variable.space == "shared"]
        self.shared, self.static_shared_bytes = lay_out(v for v in shared if not v.extern)
        self.shared_alignment = max([16, *(variable.align for variable in shared)])
        dynamic = [variable for variable in shared if variable.extern]
        self.dynamic_start = align_up(
            self.static_shared_bytes, max([1, *(v.align for v in dynamic)])
        )
        self.shared.update(dict.fromkeys(dynamic, self.dynamic_start))
        self.check("arguments", self.argument_bytes, limits.MAX_ARGUMENT_BYTES)
        self.check("static shared memory", self.static_shared_bytes, limits.MAX_STATIC_SHARED_BYTES)

    def check(self, what: str, size: int, limit: int) -> None:
        if size > limit:
            message = f"`{self.function.name}` has {size} bytes of {what}, and the limit is {limit}"
            raise PtxError(message, self.function.line)


def _places(function: Function) -> list[Variable]:
    return [place for place in function.parameters if isinstance(place, Variable)]


class Routine:
    """What becomes one native function."""

    frame_bytes: int

    def __init__(
        self, symbol: str, function: Function, body: list[Statement], flow: Flow, alignment: int
    ) -> None:
        self.symbol, self.flow, self.parameters = symbol, flow, _places(function)
        self.frame, size = lay_out(v for v in stack_variables(body) if v not in self.parameters)
        self.frame_bytes = align_up(size + _CALL_BYTES * (not function.is_kernel), alignment)
        self.callees = [name for name in dict.fromkeys(s.callee for s in flow.steps()) if name]


class Program:
    def __init__(
        self, graph: CallGraph, image: Image, signature: Signature, watcher: Watcher | None
    ) -> None:
        self.image, self.signature = image, signature
        function, alignment = signature.function, signature.alignment
        body = Flattener(graph, alignment).kernel(function.name)
        self.kernel = Routine("step", function, body, graph.flow(body), alignment)

        self.routines: dict[str, Routine] = {}
        reachable, pending = graph.reachable(function.name), list(self.kernel.callees)
        while pending:
            if (name := pending.pop()) in reachable and name not in self.routines:
                callee = graph.function(name)
                body, symbol = callee.body or [], f"f{len(self.routines)}"
                self.routines[name] = Routine(symbol, callee, body, graph.flow(body), alignment)
                pending += self.routines[name].callees
        self.recursive = any(name in graph.reachable(name) for name in reachable)

        depth = self._stack_depth(self.kernel, {})
        signature.check("local memory", depth, limits.MAX_LOCAL_BYTES)
        self.stack_start = align_up(signature.argument_bytes, alignment)
        self.stack_bytes = align_up(depth + self.recursive * limits.RECURSION_BYTES, alignment)

        FirstValues(self.kernel.flow).separate()
        if watcher:
            watcher.instrument(self)
        recompute_after_stops(self.kernel.flow, self.kernel.parameters)
        for routine in (self.kernel, *self.routines.values()):
            routine.flow.find_live_registers()

        # A register that is live across a stop stays in memory: its offset in a gang's share.
        flow, live = self.kernel.flow, 0
        for block in flow.resume_points[1:]:
            live |= block.live_in
        self.saved: dict[Register, int] = {}
        self.gang_bytes = 0
        for register in sorted(flow.members(live), key=lambda register: -register.bits):
            self.saved[register] = self.gang_bytes
            self.gang_bytes += GANG * max(register.bits // 8, 1)
        self.gang_bytes = align_up(self.gang_bytes, 64)

    def _stack_depth(self, routine: Routine, known: dict[Routine, int]) -> int:
        if routine not in known:
            known[routine] = 0
            callees = (self.routines[name] for name in routine.callees if name in self.routines)
            deepest = max((self._stack_depth(callee, known) for callee in callees), default=0)
            known[routine] = routine.frame_bytes + deepest
        return known[routine]
