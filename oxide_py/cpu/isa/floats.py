"""Floating-point arithmetic on f64, f32, f16, bf16 and their pairs.

An approximate instruction is at least as accurate here as the ISA promises.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ..ir import Value
from ..syntax import TYPE_BITS
from .op import Op, join_bits, split_bits
from .rounding import (
    F32,
    F64,
    FORMATS,
    MODES,
    Format,
    decode,
    directed_fma,
    encode,
    flush,
    in_host_mode,
    is_nan,
    narrow,
    odd_sum,
    widen,
)
from .table import rule

HALVES = "f16|f16x2"
BFLOATS = "bf16|bf16x2"


def rounding_mode(op: Op) -> str:
    return op.has(*MODES.split("|"), "rna") or "rn"


def read_floats(op: Op, index: int, type: str) -> list[Value]:
    """An operand's one or two numbers, after `.ftz`."""
    form, value = FORMATS[type], op.read(index, type)
    parts = [value] if form.bits == TYPE_BITS[type] else split_bits(value, form.bits)
    numbers = [decode(part, form) for part in parts]
    flushes = op.has("ftz") and (form is F32 or op.opcode != "cvt")
    return [flush(number, form) if flushes else number for number in numbers]


def finish(op: Op, x: Value, form: Format) -> Value:
    """A rounded result after `.ftz`, `.sat` and `.relu`."""
    if op.has("ftz") and (form is F32 or op.opcode != "cvt"):
        x = flush(x, form)
    if op.has("sat"):
        x = (x > 0).select((x < 1).select(x, 1), 0)
    if op.has("relu"):
        x = (x <= 0).select(0, x)
    return x if form.bits >= 32 else encode(x, form)


def _compute(op: Op, count: int, function: Callable[..., Value]) -> Value:
    op.expect(count + 1)
    form = FORMATS[op.type]
    sources = [read_floats(op, index + 1, op.type) for index in range(count)]
    results = [
        finish(op, narrow(function(*numbers), form, rounding_mode(op)), form)
        for numbers in zip(*sources, strict=True)
    ]
    return results[0] if len(results) == 1 else join_bits(results)


def _rounded(op: Op, operation: str, *numbers: Value) -> Value:
    """An IEEE operation, as a value that `narrow` will round correctly."""
    form, mode = FORMATS[op.type], rounding_mode(op)
    if form is F64 and mode != "rn":
        return op.threads.each(partial(in_host_mode, mode, operation), *numbers)
    if form is F32 and operation == "fma" and mode != "rn":
        return directed_fma(numbers[0], numbers[1], numbers[2], mode)
    # Rounding twice to nearest is harmless from a float to 16 bits, except in an fma.
    if mode != "rn" or (operation == "fma" and form.bits == 16):
        numbers = tuple(map(widen, numbers))
        if operation == "fadd":
            return odd_sum(numbers[0], numbers[1], mode)
        if operation == "fma":
            return odd_sum(numbers[0] * numbers[1], numbers[2], mode)
    if operation in ("fma", "sqrt"):
        return numbers[0].apply(operation, *numbers[1:])
    return op.code.binary(operation, *numbers)


@rule("add|sub|mul", "f32", f"{MODES}? ftz? sat?")
@rule("add|sub|mul", "f64", f"{MODES}?")
@rule("add|sub|mul", HALVES, "rn? ftz? sat?")
@rule("add|sub|mul", BFLOATS, "rn?")
@rule("div", "f32", f"{MODES}|full ftz?")
@rule("div", "f64", MODES)
def arithmetic(op: Op) -> Value:
    if op.opcode == "sub":
        return _compute(op, 2, lambda a, b: _rounded(op, "fadd", a, -b))
    return _compute(op, 2, partial(_rounded, op, f"f{op.opcode}"))


@rule("fma|mad", "f32", f"{MODES} ftz? sat?")
@rule("fma|mad", "f64", MODES)
@rule("fma", HALVES, "rn ftz? sat|relu?")
@rule("fma", BFLOATS, "rn relu?")
def fused_multiply_add(op: Op) -> Value:
    return _compute(op, 3, partial(_rounded, op, "fma"))


@rule("div", "f32", "approx ftz?")
def divide_approximately(op: Op) -> Value:
    """The divisor's reciprocal is never subnormal."""
    return _compute(op, 2, lambda a, b: a / (b.apply("fabs") > 2.0**126).select(b * math.inf, b))


@rule("rcp", "f32", f"{MODES}|approx ftz?")
@rule("rcp", "f64", MODES)
def reciprocal(op: Op) -> Value:
    return _compute(op, 1, lambda a: _rounded(op, "fdiv", op.code.constant(a.type, 1), a))


@rule("sqrt", "f32", f"{MODES}|approx ftz?")
@rule("sqrt", "f64", MODES)
def square_root(op: Op) -> Value:
    """Given a bare root, LLVM makes `x < 0 ? NAN : sqrt(x)` into it, whose NaN has other bits."""
    return _compute(op, 1, lambda x: _rounded(op, "sqrt", x).apply("canonicalize"))


@rule("rcp|rsqrt", "f64", "approx ftz")
def first_estimate(op: Op) -> Value:
    """Reads and writes the upper 32 bits only."""

    def upper(x: Value) -> Value:
        return (x.view("i64") & -(1 << 32)).view("double")

    def estimate(x: Value) -> Value:
        divisor = upper(x).apply("sqrt") if op.opcode == "rsqrt" else upper(x)
        return is_nan(x).select(math.nan, upper(1 / divisor))

    return _compute(op, 1, estimate)


def _exp2(x: Value) -> Value:
    """Written out, unlike its kin below, because every `expf` ends in it and it must vectorise."""
    bounded = (x > 200).select(200, (x > -200).select(x, -200))
    whole = bounded.apply("roundeven")
    series = x.code.constant("float", 0)
    for power in reversed(range(8)):
        series = series.apply("fma", bounded - whole, math.log(2) ** power / math.factorial(power))
    exponent = whole.cast("fptosi", "i32")
    for part in (exponent.ashr(1), exponent - exponent.ashr(1)):  # in one step it could overflow
        series *= (part + 127 << 23).view("float")
    return is_nan(x).select(x, series)


_APPROXIMATIONS: dict[str, Callable[[Value], Value]] = {
    "ex2": _exp2,
    "rsqrt": lambda x: 1 / x.apply("sqrt"),
    "lg2": lambda x: x.apply("log2"),
    "sin": lambda x: x.apply("sin"),
    "cos": lambda x: x.apply("cos"),
    "tanh": lambda x: x.apply("tanh"),
}


@rule("ex2|lg2|sin|cos|rsqrt", "f32", "approx ftz?")
@rule("rsqrt", "f64", "approx")
@rule("tanh", f"f32|{HALVES}|{BFLOATS}", "approx")
@rule("ex2", HALVES, "approx")
@rule("ex2", BFLOATS, "approx ftz")
def approximate(op: Op) -> Value:
    return _compute(op, 1, _APPROXIMATIONS[op.opcode])


@rule("abs|neg", f"f32|{HALVES}", "ftz?")
@rule("abs|neg", f"f64|{BFLOATS}")
def change_sign(op: Op) -> Value:
    if FORMATS[op.type].bits == 16 and not op.has("ftz"):
        (bits,), signs = op.sources(1), 0x8000_8000
        return bits ^ signs if op.opcode == "neg" else bits & ~signs
    return _compute(op, 1, lambda x: -x if op.opcode == "neg" else x.apply("fabs"))


@rule("copysign", "f32|f64")
def copy_sign(op: Op) -> Value:
    sign, magnitude = op.sources(2)
    return magnitude.apply("copysign", sign)


@rule("min|max", f"f32|{HALVES}", "ftz? NaN?")
@rule("min|max", f"f32|{HALVES}", "ftz? NaN? xorsign abs")
@rule("min|max", BFLOATS, "NaN?")
@rule("min|max", BFLOATS, "NaN? xorsign abs")
@rule("min|max", "f64")
def extremum(op: Op) -> Value:
    name = f"{op.opcode}imum" + ("" if op.has("NaN") else "num")

    def pick(a: Value, b: Value) -> Value:
        if not op.has("xorsign"):
            return a.apply(name, b)
        sign = (a.view("i32") ^ b.view("i32")).view("float")
        return a.apply("fabs").apply(name, b.apply("fabs")).apply("copysign", sign)

    return _compute(op, 2, pick)


# Each takes the magnitude and the smallest normal number. The ISA counts zero as normal.
_CLASSES: dict[str, Callable[[Value, float], Value]] = {
    "finite": lambda x, _: x < math.inf,
    "infinite": lambda x, _: x.eq(math.inf),
    "number": lambda x, _: ~is_nan(x),
    "notanumber": lambda x, _: is_nan(x),
    "normal": lambda x, least: (x >= least) & (x < math.inf) | x.eq(0),
    "subnormal": lambda x, least: (x < least) & (x > 0),
}


@rule("testp", "f32|f64", "|".join(_CLASSES))
def classify(op: Op) -> Value:
    magnitude = op.sources(1)[0].apply("fabs")
    return _CLASSES[op.has(*_CLASSES)](magnitude, 2.0 ** FORMATS[op.type].lowest)
