"""Proves that a gang's addresses are evenly spaced, with as little vector work as it can.

An address is usually an index, scaled, widened and added to a base. Only the index is tested, once
for all addresses that a block makes from it, and the rest is worked out for the first lane alone.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from .divergence import Divergence, Strides
from .flow import Step
from .ir import Value
from .isa.op import Op
from .program import GANG
from .shapes import INDEX_TYPES
from .syntax import TYPE_BITS, Register

if TYPE_CHECKING:
    from .gang import Gang

_LINEAR = {
    *((opcode, ()) for opcode in ("mov", "cvt", "add", "sub", "shl")),
    *((opcode, (half,)) for opcode in ("mul", "mad") for half in ("lo", "wide")),
}


class Progression(NamedTuple):
    """Lanes that may go up by `stride`. `start` gives the first, and whether they really do."""

    stride: int
    start: Callable[[], tuple[Value, Value]]

    def then(self, function: Callable[[Value], Value], factor: int = 1) -> Progression:
        @cache
        def start() -> tuple[Value, Value]:
            first, holds = self.start()
            return function(first), holds

        return Progression(self.stride * factor, start)

    def widened(self, signed: bool) -> Progression:
        """From 32 bits to 64, which keeps the spacing unless the lanes wrap round."""

        @cache
        def start() -> tuple[Value, Value]:
            first, holds = self.start()
            wide, span = first.resize(64, signed), self.stride * (GANG - 1)
            return wide, holds & (first + span).resize(64, signed).eq(wide + span)

        return Progression(self.stride, start)


class Progressions:
    """What is known of the registers in the block being written."""

    def __init__(self, gang: Gang, known: Divergence, strides: Strides) -> None:
        self._gang, self._known, self._strides = gang, known, strides
        self._found: dict[Register, Progression] = {}

    def clear(self) -> None:
        self._found.clear()

    def of(self, register: Register, value: Value) -> Progression:
        """`value` is the register's, or its low half."""
        if (proved := self._known.stride(register)) is not None:
            start = self._gang.held(register).resize(value.bits), value.code.constant("i1", 1)
            return Progression(proved, lambda: start)
        found, stride = self._found.get(register), self._strides.of(register) or 0
        if found and found.stride == stride:
            return found.then(lambda first: first.resize(value.bits))
        tested = Progression(stride, cache(lambda: self._test(value, stride)))
        if value.bits == register.bits:
            self._found[register] = tested
        return tested

    def follow(self, step: Step) -> None:
        """Call just before the step is written, at a place that all of the block passes."""
        made = self._derive(step) if any(map(self._strides.of, step.writes)) else None
        self.forget(step)
        if made:
            self._found[step.writes[0]] = made

    def forget(self, step: Step) -> None:
        for register in step.writes:
            self._found.pop(register, None)

    def _test(self, value: Value, stride: int) -> tuple[Value, Value]:
        lanes = value.spread(GANG).freeze()
        steps = value.code.vector(value.type, [stride * lane for lane in range(GANG)])
        first = lanes.lane(0)
        return first, self._gang.mask.select(lanes - steps ^ first, 0).is_zero()

    def _derive(self, step: Step) -> Progression | None:
        op = Op(self._gang, step.instruction)
        if (op.opcode, op.modifiers) not in _LINEAR or not INDEX_TYPES.issuperset(op.types):
            return None
        varying = [at for at, it in enumerate(op.operands) if at and self._known.varies(it)]
        if len(varying) != 1 or len(step.sources) != len(op.operands) - 1:
            return None
        at, target = varying[0], op.operands[0]
        source, bits = op.operands[at], TYPE_BITS[op.types[0]] << bool(op.has("wide"))
        if not (isinstance(source, Register) and isinstance(target, Register)):
            return None
        if (source.bits, target.bits) != (bits if at == 3 else op.bits, bits):
            return None
        if self._strides.of(source) is None:
            return None
        return _apply(op, at, bits, self.of(source, self._gang.read(source)))


def _apply(op: Op, at: int, bits: int, lanes: Progression) -> Progression | None:
    """The result of an instruction whose operand `at` is these lanes, and whose others agree."""
    if at == 3:
        product = op.read(1).resize(bits, op.signed) * op.read(2).resize(bits, op.signed)
        return lanes.then(lambda first: first + product)
    if bits > op.bits:
        lanes = lanes.widened(op.signed)
    match op.opcode, op.operands[2:3]:
        case "mov" | "cvt", ():
            return lanes.then(lambda first: first.resize(bits))
        case "add", _:
            other = op.read(3 - at)
            return lanes.then(lambda first: first + other)
        case "sub", _ if at == 1:
            other = op.read(2)
            return lanes.then(lambda first: first - other)
        case "shl", (int(count),) if 0 <= count < 16:
            return lanes.then(lambda first: first << count, 1 << count)
        case "mul" | "mad", (int(factor),) if 0 <= factor < 1 << 16:
            other = (
                op.read(3, f"b{bits}") if op.opcode == "mad" else op.code.constant(f"i{bits}", 0)
            )
            return lanes.then(lambda first: first * factor + other, factor)
    return None
