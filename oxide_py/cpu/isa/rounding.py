"""Floating-point formats, and correct rounding to them in every mode without branches.

A narrow format's value is carried in a `float`. A result that needs rounding is carried in a
`double`, either exact or rounded to odd, from which any narrower rounding is still correct.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ..ir import Value

MODES = "rn|rz|rm|rp"
_TO_INTEGER = {"rn": "roundeven", "rz": "trunc", "rm": "floor", "rp": "ceil", "rna": "round"}
_HOST_MODES = {"rz": 0, "rn": 1, "rp": 2, "rm": 3}


class Format(NamedTuple):
    bits: int
    fraction: int  # bits after the point
    lowest: int  # the exponent of the smallest normal number
    largest: float


F64 = Format(64, 52, -1022, 1.7976931348623157e308)
F32 = Format(32, 23, -126, (2 - 2**-23) * 2.0**127)
TF32 = Format(32, 10, -126, (2 - 2**-10) * 2.0**127)
BF16 = Format(16, 7, -126, (2 - 2**-7) * 2.0**127)
F16 = Format(16, 10, -14, 65504.0)
E5M2 = Format(8, 2, -14, 57344.0)
E4M3 = Format(8, 3, -6, 448.0)

FORMATS = {
    **{"f64": F64, "f32": F32, "tf32": TF32, "e5m2x2": E5M2, "e4m3x2": E4M3},
    **{"f16": F16, "f16x2": F16, "bf16": BF16, "bf16x2": BF16},
}


def is_nan(x: Value) -> Value:
    return x.compare("uno", x)


def widen(x: Value) -> Value:
    return x.cast("fpext", "double")


def flush(x: Value, form: Format) -> Value:
    """Subnormal numbers become zero of the same sign."""
    zero = x.code.constant(x.type, 0).apply("copysign", x)
    return (x.apply("fabs") < 2.0**form.lowest).select(zero, x)


def to_integral(x: Value, mode: str) -> Value:
    return x.apply(_TO_INTEGER[mode])


def decode(bits: Value, form: Format) -> Value:
    if form.bits >= 32:
        return bits.view("float" if form.bits == 32 else "double")
    if form is BF16:
        return (bits.resize(32) << 16).view("float")
    if form is E4M3:  # an f16 with another bias, and no infinity
        half = (bits & 0x80).resize(16) << 8 | (bits & 0x7F).resize(16) << 7
        return (bits & 0x7F).eq(0x7F).select(math.nan, decode(half, F16) * 256)
    half = bits.resize(16) << 8 if form is E5M2 else bits
    return half.view("half").cast("fpext", "float")


def encode(x: Value, form: Format) -> Value:
    """The bits of a value that the format holds exactly. Narrow NaNs are the canonical one."""
    if form.bits >= 32:
        return x.view(f"i{form.bits}")
    if form is BF16:
        bits = (x.view("i32") >> 16).resize(16)
    elif form is E4M3:
        half = (x / 256).cast("fptrunc", "half").view("i16")
        bits = (half >> 8 & 0x80 | half >> 7 & 0x7F).resize(8)
    else:
        half = x.cast("fptrunc", "half").view("i16")
        bits = half if form is F16 else (half >> 8).resize(8)
    return is_nan(x).select((1 << form.bits - 1) - 1, bits)


def narrow(x: Value, form: Format, mode: str) -> Value:
    """Rounds a float or a double to the format."""
    if form is F64:
        return widen(x)
    if form is F32 and (mode == "rn" or x.type == "float"):
        return x.cast("fptrunc", "float")
    if form is F32:
        nearest = x.cast("fptrunc", "float")
        bits, back = nearest.view("i32"), widen(nearest)
        toward_zero = bits - (back.apply("fabs") > x.apply("fabs")).resize(32)
        return _directed(toward_zero, back.compare("one", x), mode).view("float")
    if form is F16 and mode == "rn" and x.type == "float":
        return x.cast("fptrunc", "half").cast("fpext", "float")
    x = widen(x)
    # Scale so that the format's last place is 1, and round to an integer.
    exponent = (x.view("i64") >> 52 & 0x7FF).apply("umax", 1023 + form.lowest) - form.fraction
    scaled = x * (2046 - exponent << 52).view("double")
    rounded = to_integral(scaled, mode) * (exponent << 52).view("double")
    above = form.largest if mode in ("rz", "rm") else math.inf
    below = -form.largest if mode in ("rz", "rp") else -math.inf
    rounded = (rounded > form.largest).select(above, rounded)
    rounded = (rounded < -form.largest).select(below, rounded)
    return x.apply("fabs").eq(math.inf).select(x, rounded).cast("fptrunc", "float")


def _directed(toward_zero: Value, inexact: Value, mode: str) -> Value:
    """From the bits of a truncated result, those in another mode."""
    if mode == "odd":
        return toward_zero | inexact.resize(toward_zero.bits)
    if mode == "rz":
        return toward_zero
    outward = toward_zero.compare("slt" if mode == "rm" else "sge", 0)
    return toward_zero + (inexact & outward).resize(toward_zero.bits)


def _sum_and_error(a: Value, b: Value) -> tuple[Value, Value]:
    """Knuth's two-sum: the rounded sum, and exactly what it lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def round_sum(a: Value, b: Value, mode: str) -> Value:
    """The sum of two doubles that does not overflow, in a mode or to "odd"."""
    if mode == "rn":
        return a + b
    total, error = _sum_and_error(a, b)
    bits, inexact = total.view("i64"), error.compare("one", 0)
    toward_zero = bits - (inexact & (bits ^ error.view("i64")).compare("slt", 0)).resize(64)
    return _directed(toward_zero, inexact, mode).view("double")


def odd_sum(a: Value, b: Value, mode: str) -> Value:
    """The sum, ready for `narrow` in that mode. Rounding down, x - x is negative zero."""
    return -round_sum(-a, -b, "odd") if mode == "rm" else round_sum(a, b, "odd")


def directed_fma(a: Value, b: Value, c: Value, mode: str) -> Value:
    """Of floats: the nearest result, moved by one place if it is on the wrong side.

    Every `expf` has one, and this takes half the work of `odd_sum` and `narrow`.
    """
    if mode == "rm":
        return -directed_fma(-a, b, -c, "rp")
    nearest = a.apply("fma", b, c)
    product, addend, back = widen(a) * widen(b), widen(c), widen(nearest)
    # The larger term less the result is exact in a double, so what was lost has the right sign.
    leads = product.apply("fabs") > addend.apply("fabs")
    lost = leads.select(product, addend) - back + leads.select(addend, product)
    bits = nearest.view("i32")
    if mode == "rz":
        return (bits - (lost * back < 0).resize(32)).view("float")
    return (lost > 0).select(bits + (bits.ashr(31) | 1), bits).view("float")


def in_host_mode(mode: str, operation: str, *operands: Value) -> Value:
    """A double operation under the processor's own rounding mode. Scalars only."""
    code = operands[0].code
    with code.at_entry():
        cell = code.value("ptr", 1, "alloca [3 x double]").cast("ptrtoint", "i64")
    for index, operand in enumerate(operands):
        (cell + 8 * index).store(operand, volatile=True)
    # The volatile accesses keep the operation between the two changes of mode.
    code.intrinsic("llvm.set.rounding", "void", 1, f"i32 {_HOST_MODES[mode]}")
    first, *rest = ((cell + 8 * i).load("double", volatile=True) for i in range(len(operands)))
    is_binary = operation in ("fadd", "fmul", "fdiv")
    result = code.binary(operation, first, *rest) if is_binary else first.apply(operation, *rest)
    cell.store(result, volatile=True)
    code.intrinsic("llvm.set.rounding", "void", 1, f"i32 {_HOST_MODES['rn']}")
    return cell.load("double", volatile=True)
