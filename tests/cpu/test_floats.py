"""Floating-point instructions, bit for bit against exact arithmetic in fractions."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from cpu.support import evaluate

# Bits of exponent and of fraction.
FORMATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52), "e5m2": (5, 2)}
MODES = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def size(type):
    return 1 + sum(FORMATS[type])


def value(bits, type):
    """Every such number is a Python float."""
    e, f = FORMATS[type]
    sign, exponent, fraction = (-1.0) ** (bits >> e + f & 1), bits >> f & 2**e - 1, bits & 2**f - 1
    if exponent == 2**e - 1:
        return math.nan if fraction else sign * math.inf
    return sign * math.ldexp(
        fraction + (exponent > 0) * 2**f, max(exponent, 1) - 2 ** (e - 1) + 1 - f
    )


def rounded(x, type, mode):
    """A float stands for itself, if it is zero or not finite."""
    if isinstance(x, float) and (x == 0 or not math.isfinite(x)):
        return x
    (e, f), x = FORMATS[type], Fraction(x)
    exponent = abs(x.numerator).bit_length() - x.denominator.bit_length()
    exponent -= abs(x) < Fraction(2) ** exponent
    place = Fraction(2) ** (max(exponent, 2 - 2 ** (e - 1)) - f)
    result, largest = abs(MODES[mode](x / place) * place), value((2**e - 1 << f) - 1, type)
    if result > largest:
        result = largest if mode in ("rz", "rm" if x > 0 else "rp") else math.inf
    return -float(result) if x < 0 else float(result)


def samples(type, count):
    (e, f), generator = FORMATS[type], random.Random(type)
    one, infinity, sign = 2 ** (e - 1) - 1 << f, 2**e - 1 << f, 1 << e + f
    edges = [
        0,
        1,
        2**f - 1,
        2**f,
        one,
        one + 1,
        one + (3 << f - 1),
        infinity - 1,
        infinity,
        sign - 1,
    ]
    edges += [edge | sign for edge in edges[:-1:2]] + [infinity - 1 | sign]
    rows = [(a, b, generator.choice(edges)) for a, b in itertools.product(edges, edges)]

    def near_one():
        return one + generator.randrange(-12 << f, 12 << f) | sign * generator.getrandbits(1)

    rows += [(near_one(), near_one(), near_one()) for _ in range(count)]
    return rows + [tuple(generator.getrandbits(size(type)) for _ in "abc") for _ in range(count)]


def check(cases, type, rows=None, arch="sm_80"):
    """Each case is PTX, the result's type, and a function of the inputs' values."""
    rows = rows or samples(type, 64)
    inputs = [[value(x, type) for x in row] for row in rows] if type in FORMATS else rows
    expected = [[model(*row) for row in inputs] for _, _, model in cases]
    for results in evaluate([case[0] for case in cases], list(zip(*rows, strict=True)), arch):
        for (text, result, _), column, wanted in zip(cases, results, expected, strict=True):
            for row, bits, want in zip(inputs, column, wanted, strict=True):
                if result in FORMATS:
                    assert value(bits, result).hex() == want.hex(), (text, row)
                else:
                    assert bits == want % 2**result, (text, row)


def fma(a, b, c, mode):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if exact := Fraction(a) * Fraction(b) + Fraction(c):
        return exact
    signs = math.copysign(1, a) * math.copysign(1, b), math.copysign(1, c)
    return math.copysign(0, min(signs) if mode == "rm" else max(signs))


def ordinary(*numbers):
    return all(x != 0 and math.isfinite(x) for x in numbers)


def product(a, b):
    return Fraction(a) * Fraction(b) if ordinary(a, b) else a * b


def ratio(a, b):
    with np.errstate(all="ignore"):
        return Fraction(a) / Fraction(b) if ordinary(a, b) else float(np.divide(a, b))


def root(a):
    if a < 0 or not ordinary(a):
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**700)
    floor = math.isqrt(scaled)
    return Fraction(2 * floor + (floor * floor != scaled), 2**701)


def flush(x, least=2.0**-126):
    return math.copysign(0, x) if abs(x) < least else x


def extremum(pick, a, b):
    numbers = [x for x in (a, b) if not math.isnan(x)] or [a]
    return pick(numbers, key=lambda x: (x, math.copysign(1, x)))


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64"])
def test_arithmetic(type):
    n = size(type)
    operations = {
        "add": ("ab", lambda a, b, c, m: fma(a, 1.0, b, m)),
        "sub": ("ab", lambda a, b, c, m: fma(a, 1.0, -b, m)),
        "mul": ("ab", lambda a, b, c, m: product(a, b)),
        "fma": ("abc", fma),
    }
    if n > 16:
        operations["div"] = "ab", lambda a, b, c, m: ratio(a, b)
        operations["rcp"] = "a", lambda a, b, c, m: ratio(1.0, a)
        operations["sqrt"] = "a", lambda a, b, c, m: root(a)
    cases = [
        (
            f"{name}.{mode}.{type} %d{n}, {', '.join(f'%{x}{n}' for x in operands)}",
            type,
            lambda a, b, c, f=f, mode=mode: rounded(f(a, b, c, mode), type, mode),
        )
        for name, (operands, f) in operations.items()
        for mode in (MODES if n > 16 else ["rn"])
    ]
    ab = f"%a{n}, %b{n}"
    cases += [
        (f"min.{type} %d{n}, {ab}", type, lambda a, b, c: extremum(min, a, b)),
        (f"max.{type} %d{n}, {ab}", type, lambda a, b, c: extremum(max, a, b)),
        (f"neg.{type} %d{n}, %a{n}", type, lambda a, b, c: -a),
        (f"abs.{type} %d{n}, %a{n}", type, lambda a, b, c: abs(a)),
        (f"setp.ne.{type} %d1, {ab}", 1, lambda a, b, c: a < b or a > b),
        (f"setp.geu.{type} %d1, {ab}", 1, lambda a, b, c: not a < b),
        (f"setp.nan.{type} %d1, {ab}", 1, lambda a, b, c: math.isnan(a) or math.isnan(b)),
    ]
    check(cases, type, arch="sm_90")


@pytest.mark.usefixtures("each_width")
def test_a_directed_fma_whose_terms_cancel_or_are_far_apart():
    generator = np.random.default_rng(0)
    a, b = (generator.normal(size=(2, 128)) * 2.0 ** generator.integers(-75, 64, 128)).astype("f4")
    scales = generator.choice([-1, -1, -1 - 2**-20, -0.5, 2**-25, -(2**-60), 2**30, -(2**60)], 128)
    with np.errstate(over="ignore"):
        c = (a.astype("f8") * b * scales).astype("f4")
    cases = [
        (
            f"fma.{mode}.f32 %d32, %a32, %b32, %c32",
            "f32",
            lambda a, b, c, mode=mode: rounded(fma(a, b, c, mode), "f32", mode),
        )
        for mode in MODES
    ]
    check(cases, "f32", np.stack([a, b, c], 1).view("u4").tolist())


def test_modifiers():
    def sum_of(a, b):
        return rounded(fma(a, 1.0, b, "rn"), "f32", "rn")

    dab = "%d32, %a32, %b32"
    cases = [
        (f"add.ftz.f32 {dab}", "f32", lambda a, b, c: flush(sum_of(flush(a), flush(b)))),
        (f"add.sat.f32 {dab}", "f32", lambda a, b, c: min(sum_of(a, b), 1.0) if a + b > 0 else 0.0),
        ("copysign.f32 %d32, -2.0, %b32", "f32", lambda a, b, c: -abs(b)),
        (
            f"max.NaN.f32 {dab}",
            "f32",
            lambda a, b, c: math.nan if math.isnan(a) or math.isnan(b) else extremum(max, a, b),
        ),
        ("setp.eq.ftz.f32 %d1, %a32, %b32", 1, lambda a, b, c: flush(a) == flush(b)),
        ("testp.subnormal.f32 %d1, %a32", 1, lambda a, b, c: 0 < abs(a) < 2.0**-126),
        ("testp.finite.f32 %d1, %a32", 1, lambda a, b, c: math.isfinite(a)),
        (
            "cvt.rn.relu.f16.f32 %d16, %a32",
            "f16",
            lambda a, b, c: rounded(0.0 if a <= 0 else a, "f16", "rn"),
        ),
        ("add.f32 %d32, %a32, -1.5e0", "f32", lambda a, b, c: sum_of(a, -1.5)),
    ]
    check(cases, "f32")


def test_pairs_keep_their_order():
    high = "mov.b32 {_, %d16}, %r2"
    pack = "mov.b32 %r2, {%c16, %a16}; mov.b32 %r3, {%a16, %b16}"
    cases = [
        (
            f"{pack}; mul.f16x2 %r2, %r2, %r3; {high}",
            "f16",
            lambda a, b, c: rounded(product(a, b), "f16", "rn"),
        ),
        (f"{pack}; setp.lt.f16x2 %d1|%p0, %r2, %r3", 1, lambda a, b, c: c < a),
        (f"{pack}; set.lt.f16x2.f16x2 %r2, %r2, %r3; {high}", "f16", lambda a, b, c: float(a < b)),
        (
            f"cvt.f32.f16 %r2, %a16; cvt.rz.bf16x2.f32 %r2, %r2, 0f00000000; {high}",
            "bf16",
            lambda a, b, c: rounded(a, "bf16", "rz"),
        ),
    ]
    check(cases, "f16")


def to_integer(x, mode, bits, is_signed, source):
    if math.isnan(x):
        return 1 << bits - 1 if 64 in (bits, size(source)) else 0
    low, high = -(1 << bits - 1) * is_signed, (1 << bits - is_signed) - 1
    return max(low, min(MODES[mode](x) if math.isfinite(x) else x, high))


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64"])
def test_conversions_from_floats(type):
    n, cases = size(type), []
    for mode in MODES:
        for to in ("f16", "bf16", "f32"):
            if size(to) < n:
                text = f"cvt.{mode}.{to}.{type} %d{size(to)}, %a{n}"
                cases.append((text, to, lambda a, b, c, to=to, m=mode: rounded(a, to, m)))
        for bits, kind in ((16, "s"), (32, "u"), (32, "s"), (64, "u"), (64, "s")):
            how = mode, bits, kind == "s", type
            text = f"cvt.{mode}i.{kind}{bits}.{type} %d{bits}, %a{n}"
            cases.append((text, bits, lambda a, b, c, how=how: to_integer(a, *how)))
        cases.append(
            (
                f"cvt.{mode}i.{type}.{type} %d{n}, %a{n}",
                type,
                lambda a, b, c, m=mode: math.copysign(MODES[m](a), a) if math.isfinite(a) else a,
            )
        )
    if n < 64:
        cases.append((f"cvt.f64.{type} %d64, %a{n}", "f64", lambda a, b, c: a))
    check(cases, type, arch="sm_90")


@pytest.mark.parametrize("source", ["s32", "u32", "s64", "u64"])
def test_conversions_from_integers(source):
    n, generator = int(source[1:]), random.Random(1)
    numbers = [(1 << k) + d for k in range(n) for d in (-1, 0, 1)] + [2**n - 1]
    numbers += [(1 << k) + (1 << k - f) + 1 for k in range(25, n) for f in (8, 11, 24)]
    numbers += [generator.getrandbits(n) for _ in range(40)]
    bias = 2 ** (n - 1) * (source[0] == "s")
    cases = [
        (
            f"cvt.{mode}.{to}.{source} %d{size(to)}, %a{n}",
            to,
            lambda a, to=to, mode=mode: rounded((a + bias) % 2**n - bias or 0.0, to, mode),
        )
        for to in ("f16", "bf16", "f32", "f64")
        for mode in MODES
    ]
    check(cases, source, [(number,) for number in numbers], arch="sm_90")


def test_eight_bit_floats():
    def e4m3(bits):
        exponent, fraction = bits >> 3 & 15, bits & 7
        magnitude = math.ldexp(fraction + 8 * (exponent > 0), max(exponent, 1) - 10)
        return math.nan if bits & 127 == 127 else (-1.0) ** (bits >> 7) * magnitude

    decode = "cvt.rn.f16x2.{0}x2 %r2, %a16"
    back = "cvt.rn.satfinite.{0}x2.f16x2 %d16, %r2"
    cases = [
        (f"{decode}; cvt.u16.u32 %d16, %r2".format("e4m3"), "f16", e4m3),
        (f"{decode}; cvt.u16.u32 %d16, %r2".format("e5m2"), "f16", lambda a: value(a, "e5m2")),
        (f"{decode}; {back}".format("e4m3"), 16, lambda a: 127 if a == 255 else a),
        ("cvt.rn.satfinite.e4m3x2.f32 %d16, 1000.0, -1.06", 16, lambda a: 0x7EB8),
        ("cvt.rna.tf32.f32 %d32, 0f3F801000", 32, lambda a: 0x3F802000),
    ]
    check(cases, "bytes", [(byte,) for byte in range(256)], arch="sm_89")


def test_approximations_are_within_the_promised_error():
    functions = {
        **{"ex2": np.exp2, "lg2": np.log2, "sin": np.sin, "cos": np.cos, "tanh": np.tanh},
        **{"rcp": np.reciprocal, "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x)},
    }
    x = np.float32([*np.linspace(-160, 140, 997), 0, np.inf, -np.inf, np.nan])
    cases = [f"{name}.approx.f32 %d32, %a32" for name in functions]
    for results in evaluate(cases, [x.view(np.uint32)]):
        for function, column in zip(functions.values(), results, strict=True):
            with np.errstate(all="ignore"):
                expected = function(x.astype(float)).astype(np.float32)
            np.testing.assert_allclose(
                np.uint32(column).view(np.float32), expected, 2**-22, 2**-149
            )
