"""Index arithmetic, which the fast form keeps in scalars where it can prove that to be right.

Generated programs hold the proofs to account, across barriers, guards and reused registers.
"""

import operator
import random

import numpy as np
import pytest
from cpu.support import entry, header, launch, load, run

from oxide_py import cpu
from oxide_py.cpu.divergence import Divergence
from oxide_py.cpu.shapes import Layout

LITERALS = (1, 2, 3, 4, 7, 8, 15, 16, 24, 31, 32, 48, 255, -1, -8, -16, 2**31 - 16, 2**31 - 5)
COUNTS = (0, 1, 2, 3, 4, 5, 27, 28, 31)
SPECIALS = ("%tid.x", "%tid.y", "%ntid.x", "%ctaid.x", "%laneid")
ARITHMETIC = {
    **{"add.s": operator.add, "sub.s": operator.sub, "mul.lo.s": operator.mul},
    **{"and.b": operator.and_, "or.b": operator.or_},
}
COMPARISONS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}


def typed(number, kind, bits):
    number %= 2**bits
    return number - 2**bits if kind == "s" and number >> bits - 1 else number


def operation(generator, operand):
    """Its name, its result's size, its operands, and what it means."""
    bits, kind = generator.choice([32, 32, 64]), generator.choice("su")
    a, literal = operand(bits), generator.choice(LITERALS)
    b = operand(bits) if generator.random() < 0.3 else literal
    name, count = generator.choice(list(ARITHMETIC)), generator.choice(COUNTS)
    comparison = generator.choice(list(COMPARISONS))
    choices = [
        *[(f"{name}{bits}", bits, (a, b), ARITHMETIC[name])] * 5,
        (f"shl.b{bits}", bits, (a, count), operator.lshift),
        (f"shr.{kind}{bits}", bits, (a, count), lambda x, n: typed(x, kind, bits) >> n),
        (f"mad.lo.s{bits}", bits, (a, b, operand(bits)), lambda x, y, z: x * y + z),
        (f"cvt.s64.{kind}32", 64, (operand(32),), lambda x: typed(x, kind, 32)),
        ("cvt.u32.u64", 32, (operand(64),), int),
        (
            f"mad.wide.{kind}32",
            64,
            (operand(32), literal, operand(64)),
            lambda x, y, z: typed(x, kind, 32) * typed(y, kind, 32) + z,
        ),
        (
            f"setp.{comparison}.{kind}{bits}",
            1,
            (a, b),
            lambda *pair: COMPARISONS[comparison](*(typed(x, kind, bits) for x in pair)),
        ),
    ]
    return generator.choice(choices)


def generate(seed):
    """Registers by size, and steps of (guard, name, target, size, operands, meaning)."""
    generator = random.Random(seed)
    registers = {1: [], 32: [], 64: []}
    steps = []

    def add(name, bits, operands, meaning, reuses=False):
        guard = None
        if reuses and registers[bits]:
            target, guard = (
                generator.choice(registers[bits]),
                generator.choice([None, *registers[1]]),
            )
        else:
            registers[bits].append(target := f"%v{len(steps)}")
        steps.append((guard, name, target, bits, operands, meaning))

    def operand(bits):
        return generator.choice(registers[bits][: generator.choice([3, 12, None])])

    for special in SPECIALS:
        add("mov.u32", 32, (special,), int)
    add("mad.lo.s32", 32, ("%v3", "%v2", "%v0"), lambda x, y, z: x * y + z)
    add("cvt.u64.u32", 64, ("%v0",), int)
    for _ in range(60):
        add(*operation(generator, operand), reuses=generator.random() < 0.08)
    return registers, steps


def to_ptx(registers, steps):
    """Every register ends up in the thread's row of the array."""
    lines = [f".reg .{'pred' if n == 1 else f'b{n}'} {r};" for n in registers for r in registers[n]]
    for index, (guard, name, target, _, operands, _) in enumerate(steps):
        lines.append(
            f"{f'@{guard}' if guard else ''} {name} {target}, {', '.join(map(str, operands))};"
        )
        lines += ["bar.sync 0;"] * (index % 23 == 22)
    count = sum(map(len, registers.values()))
    lines.append("mov.u32 %r2, %tid.y; mov.u32 %r3, %nctaid.x; mul.lo.u32 %r3, %r3, %r0;")
    lines.append(f"mad.lo.u32 %r2, %r2, %r3, %i; mad.wide.u32 %w0, %r2, {8 * count}, %array;")
    for index, (bits, register) in enumerate((n, r) for n in registers for r in registers[n]):
        if bits == 1:
            lines.append(f"@{register} st.global.b32 [%w0+{8 * index}], 1;")
        else:
            lines.append(f"st.global.b{bits} [%w0+{8 * index}], {register};")
    return entry("\n".join(lines))


def model(registers, steps, *specials):
    values = dict(zip(SPECIALS, specials, strict=True))
    for guard, _, target, bits, operands, meaning in steps:
        if guard is None or values[guard]:
            values[target] = meaning(*(values.get(it, it) for it in operands)) % 2**bits
    return [values[register] for names in registers.values() for register in names]


@pytest.mark.usefixtures("each_width")
@pytest.mark.parametrize("seed", range(6))
def test_generated_program(seed):
    program = generate(seed)
    kernel = load(to_ptx(*program)).kernel("k")
    for (width, height), optimise in (((48, 2), False), ((48, 2), True), ((41, 1), True)):
        expected = [
            model(*program, x, y, width, block, (y * width + x) % 32)
            for y, block, x in np.ndindex(height, 3, width)
        ]
        out = np.zeros_like(expected, np.uint64)
        launch(kernel, 3, (width, height), out, optimise=optimise)
        assert out.tolist() == expected


@pytest.mark.parametrize("layout", [Layout.ROWS, Layout.LINE])
def test_what_is_proved_of_generated_programs_holds_in_every_lane(layout):
    """Nothing is compiled, so it can try many more."""
    width, proved = 48 if layout is Layout.ROWS else 41, 0
    for seed in range(150):
        registers, steps = generate(seed)
        program = cpu.Module(header() + to_ptx(registers, steps)).kernel("k").prepare()
        known, flow = Divergence(program, layout), program.kernel.flow
        final = {register.name: register for step in flow.steps() for register in step.reads}
        names = [(bits, name) for bits in registers for name in registers[bits]]
        for first, block in ((0, 0), (16, 1), (32, 2**28 - 1)):
            lanes = range(first, first + 16)
            gang = [model(registers, steps, x, 0, width, block, x % 32) for x in lanes]
            for (bits, name), values in zip(names, zip(*gang, strict=True), strict=True):
                if (stride := known.stride(final[name])) is not None:
                    proved += 1
                    wanted = [(values[0] + stride * lane) % 2**bits for lane in range(16)]
                    assert list(values) == wanted, (seed, name)
    assert proved > 10_000


HIGH_WORD = "cvt.u64.u32 %w1, %r4; shr.u64 %w1, %w1, 16; cvt.u32.u64 %r5, %w1;"
# %r2 is the thread's x, and %p0 is true in all threads. Each case leaves a result in %r5.
CASES = {
    "a second write is less round": (
        "mov.u32 %r3, 32; @%p0 mov.u32 %r3, 5; add.u32 %r4, %r2, %r3; shr.u32 %r5, %r4, 4;",
        lambda x: x + 5 >> 4,
    ),
    "a second write is larger": (
        f"mov.u32 %r3, 1; @%p0 mov.u32 %r3, -7; add.u32 %r4, %r2, %r3; {HIGH_WORD}",
        lambda x: (x - 7) % 2**32 >> 16,
    ),
    "a negative number is widened": (
        """sub.s32 %r3, %r0, 9999; cvt.s64.s32 %w0, %r3; shr.u64 %w2, %w0, 32;
        cvt.u32.u64 %r6, %w2; add.u32 %r4, %r2, %r6;"""
        + HIGH_WORD,
        lambda x: (x - 1) % 2**32 >> 16,
    ),
    "the branch taken writes again": (
        """add.u32 %r3, %r2, 1; @%p0 bra A; bra B; A: mov.u32 %r3, 9; B: mov.u32 %r5, %r3;""",
        lambda x: 9,
    ),
    "the branch not taken writes again": (
        """add.u32 %r3, %r2, 1; @!%p0 bra A; mov.u32 %r3, 9; bra B;
        A: mov.u32 %r6, 0; B: mov.u32 %r5, %r3;""",
        lambda x: 9,
    ),
    "it is kept across a barrier by some of a gang": (
        """div.u32 %r3, 640, %r0; mad.lo.u32 %r4, %r2, 3, %r3;
        setp.lt.u32 %p1, %r2, 5; @%p1 ret; bar.sync 0; mov.u32 %r5, %r4;""",
        lambda x: 3 * x + 20 if x >= 5 else 0,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_shape_holds_when(name):
    text, meaning = CASES[name]
    body = f"mov.u32 %r2, %tid.x; setp.ne.u32 %p0, %r0, 0; {text} st.global.u32 [%out], %r5;"
    assert run(entry(body), 32, optimise=True) == [meaning(x) for x in range(32)]


def test_an_address_from_the_coordinates_is_not_kept_across_a_barrier():
    body = """mov.u32 %r3, %tid.x; mad.wide.u32 %w0, %r3, 4, %array;
        ld.global.u32 %r2, [%w0]; bar.sync 0;
        AGAIN: st.global.u32 [%w0], %r2; add.u32 %r3, %r3, %r0;
        setp.lt.u32 %p0, %r3, 99; @%p0 bra AGAIN;"""
    saved = load(entry(body)).kernel("k").prepare().saved
    assert {register.name for register in saved} == {"%r2", "%r3"}


@pytest.mark.parametrize("stride", [4, 132])
def test_a_misaligned_address_with_a_shape_blames_the_first_thread_to_use_it(stride):
    body = f"""setp.lt.u32 %p0, %i, {5 * (stride == 4) + 16}; @%p0 ret;
        mad.wide.u32 %w0, %i, {stride}, %array; st.global.u32 [%w0+2], 1;"""
    with pytest.raises(cpu.Fault, match="misaligned") as caught:
        launch(load(entry(body)).kernel("k"), 1, 32, np.zeros(2048, np.uint32), optimise=True)
    assert caught.value.thread == (21 if stride == 4 else 16, 0, 0)
