"""Proves that a register goes up evenly from each thread of a gang to the next.

Such a register is kept as one scalar, the first lane's value, so indices and addresses cost no
vector work. What is proved holds for all sixteen lanes, whether or not their threads are running.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from .isa.special import PER_THREAD
from .isa.table import split
from .limits import MAX_THREADS_PER_BLOCK, WARP_SIZE
from .program import GANG
from .syntax import TYPE_BITS, Instruction, Operand, Register

INDEX_TYPES = {f"{kind}{bits}" for kind in "bsu" for bits in (32, 64)}
_GANG_BITS = GANG.bit_length() - 1


class Layout(Enum):
    """How a block's threads fall into gangs."""

    ANY = auto()
    LINE = auto()  # they differ only in x
    ROWS = auto()  # each row is a whole number of gangs


class Shape(NamedTuple):
    """Lane n holds the first lane's value plus n strides, wrapping round."""

    stride: int = 0
    zeros: int = 0  # low bits that are clear in the first lane
    top: int = 2**64 - 1  # no lane exceeds it, as an unsigned number

    def within(self, bits: int) -> Shape:
        half = 1 << bits - 1
        stride = (self.stride + half) % (2 * half) - half
        return Shape(stride, min(self.zeros, bits), min(self.top, 2 * half - 1))

    @property
    def lane_bits(self) -> int | None:
        """The only bits in which lanes differ, if the strides never carry beyond them."""
        reach = (self.stride * (GANG - 1)).bit_length()
        if self.stride < 0 or reach > min(self.zeros, 31):
            return None
        return (1 << reach) - (self.stride & -self.stride or 1)


def _trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1 if number else 64


def constant(number: int) -> Shape:
    return Shape(0, _trailing_zeros(number), number % 2**64)


def special(name: str, layout: Layout) -> Shape | None:
    coordinate = Shape(top=MAX_THREADS_PER_BLOCK - 1)
    if name == "laneid":
        return Shape(1, _GANG_BITS, WARP_SIZE - 1)
    if name == "ntid.x":
        return Shape(0, _GANG_BITS * (layout is Layout.ROWS), MAX_THREADS_PER_BLOCK)
    if name.startswith("tid.") and layout is not Layout.ANY:
        return coordinate._replace(stride=1, zeros=_GANG_BITS) if name == "tid.x" else coordinate
    return None if name in PER_THREAD else Shape()


def join(a: Shape | None, b: Shape | None) -> Shape | None:
    """What holds for either. A bound that rises is given up, so that loops settle."""
    if a is None or b is None or a.stride != b.stride:
        return None
    return Shape(a.stride, min(a.zeros, b.zeros), a.top if b.top <= a.top else Shape().top)


def of_result(
    instruction: Instruction, shape_of: Callable[[Operand], Shape | None]
) -> Shape | None:
    """For the integer arithmetic that keeps lanes evenly spaced. None for anything else."""
    opcode, types, modifiers = split(instruction.mnemonic)
    if not types or not INDEX_TYPES.issuperset(types) or not instruction.operands:
        return None
    target, *operands = instruction.operands
    bits, signed, wide = TYPE_BITS[types[-1]], types[-1][0] == "s", modifiers == ("wide",)
    result_bits = 1 if opcode == "setp" else TYPE_BITS[types[0]] << wide
    if not isinstance(target, Register) or target.bits != result_bits:
        return None
    shapes = []
    for index, operand in enumerate(operands):
        size = result_bits if index == 2 else bits
        shape = shape_of(operand)
        if shape and result_bits > size:
            shape = _widened(shape.within(size), signed)
        elif shape:
            shape = shape.within(size)
        if shape is None:
            return None
        shapes.append(shape)
    # A negative literal is known exactly only while it has the instruction's own size.
    literals = [
        it if isinstance(it, int) and (not wide or 0 <= it < 2**31) else None for it in operands
    ]
    result = _apply(".".join((opcode, *modifiers)), shapes, literals, bits, signed)
    return result and result.within(result_bits)


def _apply(
    name: str, shapes: list[Shape], literals: Sequence[int | None], bits: int, signed: bool
) -> Shape | None:
    match name, shapes, literals:
        case "mov" | "cvt" | "cvta.to.global" | "cvta.global", [a], _:
            return a
        case "add", [a, b], _:
            return _sum(a, b)
        case "sub", [a, b], _:
            return Shape(a.stride - b.stride, min(a.zeros, b.zeros))
        case "mul.lo" | "mul.wide", [a, b], [_, factor]:
            return _product(a, b, factor)
        case "mad.lo" | "mad.wide", [a, b, c], [_, factor, _]:
            product = _product(a, b, factor)
            return product and _sum(product, c)
        case "shl", [a, _], [_, int(count)] if 0 <= count < bits:
            return _product(a, constant(1 << count), 1 << count)
        case "shr", [a, _], [_, int(count)] if 0 <= count < bits:
            if a.lane_bits is None or a.lane_bits >> count:
                return None
            return Shape() if signed and a.top >> bits - 1 else Shape(top=a.top >> count)
        case "and", [a, b], [_, int(mask)] if a.lane_bits is not None:
            if mask & a.lane_bits not in (0, a.lane_bits):
                return None
            stride = a.stride if mask & a.lane_bits else 0
            return Shape(stride, max(a.zeros, b.zeros), min(a.top, b.top))
        case "or", [a, b], _:
            return _union(a, b) or _union(b, a)
        case "setp.lt" | "setp.ge", [a, b], _:
            return _comparison(a, b)
        case "setp.gt" | "setp.le", [a, b], [_, bound]:
            return _comparison(b, a) if bound is None else _comparison(a, constant(bound + 1))
    return None


def _widened(shape: Shape, signed: bool) -> Shape | None:
    """From 32 bits to 64, which keeps the spacing unless the lanes wrap round."""
    if shape.top < 2**31:
        return shape
    if shape.lane_bits is None:
        return None
    return Shape(shape.stride, shape.zeros) if signed else shape


def _sum(a: Shape, b: Shape) -> Shape:
    return Shape(a.stride + b.stride, min(a.zeros, b.zeros), a.top + b.top)


def _product(a: Shape, b: Shape, factor: int | None) -> Shape | None:
    if b.stride or (a.stride and factor is None):
        return None
    return Shape(a.stride * (factor or 0), a.zeros + b.zeros, a.top * b.top)


def _union(a: Shape, b: Shape) -> Shape | None:
    """`a | b`, where `b` is the same in all lanes and has none of the bits in which they differ."""
    if b.stride or a.lane_bits is None:
        return None
    is_below = b.top < a.stride & -a.stride
    is_above = not a.lane_bits >> b.zeros
    return _sum(a, b) if is_below or is_above else None


def _comparison(lanes: Shape, bound: Shape) -> Shape | None:
    """All lanes are on one side of a bound that is rounder than their differences."""
    if bound.stride or lanes.lane_bits is None or lanes.lane_bits >> bound.zeros:
        return None
    return Shape()
