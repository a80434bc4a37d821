"""Warp operations in each form of a kernel: together, in parts, and with lanes missing."""

import random

import numpy as np
import pytest
from cpu.support import entry, header, launch, load, run

from oxide_py import cpu
from oxide_py.cpu import jit

pytestmark = pytest.mark.usefixtures("each_width")

FORMS = pytest.mark.parametrize("optimise", [False, True])
SOURCES = {
    "up": lambda lane, b, width: lane - b if lane % width >= b else lane,
    "down": lambda lane, b, width: lane + b if lane % width + b < width else lane,
    "bfly": lambda lane, b, width: lane ^ b if (lane ^ b) // width <= lane // width else lane,
    "idx": lambda lane, b, width: lane // width * width + b % width,
}
# Each member mask as PTX that leaves it in %r4, and as the lanes that a thread names.
MASKS = {
    "mov.b32 %r4, -1;": lambda lane: range(32),
    "and.b32 %r4, %i, 16; shl.b32 %r4, 0xffff, %r4;": lambda lane: range(
        lane & 16, (lane | 15) + 1
    ),
    "and.b32 %r4, %i, 28; shl.b32 %r4, 0xf, %r4;": lambda lane: range(lane & 28, (lane | 3) + 1),
    "and.b32 %r4, %i, 1; shl.b32 %r4, 0x55555555, %r4;": lambda lane: range(lane & 1, 32, 2),
}


def shuffle(generator):
    """A step is PTX that gives %r3 from %r2, and the same from a lane and its members' values."""
    mode, b = generator.choice(list(SOURCES)), generator.randrange(32)
    width, varies = generator.choice([32, 32, 8]), generator.random() < 0.4
    c = (32 - width) << 8 | (0 if mode == "up" else 31)
    text = f"mad.lo.u32 %r5, %i, 7, {b}; shfl.sync.{mode}.b32 %r3, %r2, {'%r5' if varies else b}"

    def meaning(lane, values):
        return values.get(SOURCES[mode](lane, (b + 7 * lane * varies) % 32, width), 0)

    return f"{text}, {c}, %r4;", meaning


def vote(generator):
    text = "setp.lt.s32 %p2, %r2, 0; vote.sync.ballot.b32 %r3, %p2, %r4;"
    return text, lambda _, values: sum(value >> 31 << lane for lane, value in values.items())


def total(generator):
    return "redux.sync.add.u32 %r3, %r2, %r4;", lambda _, values: sum(values.values())


def generate(seed):
    """Steps, each with its mask, the threads that take a second copy of it, and what follows."""
    generator = random.Random(seed)
    return [
        (
            generator.choice([shuffle, shuffle, shuffle, vote, total])(generator),
            generator.choices(list(MASKS), (4, 1, 1, 1))[0],
            generator.choice([0, 0, 0, 1, 16, 32]),
            generator.choice(["", "", "", "bar.sync 0;", "bar.warp.sync %r4;"]),
            generator.choice([0] * 8 + [5, 16, 48]),
        )
        for _ in range(8)
    ]


def to_ptx(steps):
    lines = ["mad.lo.u32 %r2, %i, 0x9e3779b9, 1;"]
    for index, ((text, _), mask, split, pause, gone) in enumerate(steps):
        lines.append(f"{mask} and.b32 %r6, %i, {split}; setp.ne.u32 %p0, %r6, 0;")
        lines.append(f"@%p0 bra OTHER{index}; {text} bra ON{index}; OTHER{index}: {text}")
        lines.append(f"ON{index}: mad.lo.u32 %r2, %r2, 0x01000193, %r3; {pause}")
        lines.append(f"setp.lt.u32 %p1, %i, {gone}; @%p1 bra END;")
    return entry("\n".join([*lines, "END: st.global.u32 [%out], %r2;"]))


def model(steps, threads):
    values, first = [(i * 0x9E3779B9 + 1) % 2**32 for i in range(threads)], 0
    for (_, meaning), mask, _, _, gone in steps:
        before = list(values)
        for i in range(first, threads):
            members = ((lane, i // 32 * 32 + lane) for lane in MASKS[mask](i % 32))
            sent = {lane: before[other] for lane, other in members if first <= other < threads}
            values[i] = (before[i] * 0x01000193 + meaning(i % 32, sent)) % 2**32
        first = max(first, gone)
    return values


@pytest.mark.parametrize("seed", range(12))
def test_generated_program(seed):
    steps = generate(seed)
    text = to_ptx(steps)
    for threads, optimise in ((96, False), (96, True), (80, True), (128, True), (55, True)):
        assert run(text, threads, optimise=optimise) == model(steps, threads)


@pytest.mark.parametrize("words", [8, 16])
def test_a_shuffle_with_either_size_of_host_register(words, monkeypatch):
    monkeypatch.setattr(jit, "vector_words", lambda: words)
    body = """mul.lo.u32 %r2, %i, 11; shfl.sync.idx.b32 %r2, %i, %r2, 31, -1;
        st.global.u32 [%out], %r2;"""
    out = np.zeros(64, np.uint32)
    launch(cpu.Module(header() + entry(body)).kernel("k"), 1, 64, out, optimise=True)
    assert out.tolist() == [i & 32 | i * 11 % 32 for i in range(64)]


@FORMS
def test_half_a_warp_shuffles_while_the_other_half_is_at_the_barrier(optimise):
    body = """bar.sync 0; atom.global.add.u32 %r2, [%out], 1000; add.u32 %r2, %r2, %i;
        and.b32 %r3, %i, 16; setp.eq.u32 %p0, %r3, 0; @%p0 bra WAIT;
        shfl.sync.bfly.b32 %r2, %r2, 1, 31, 0xffff0000;
        WAIT: bar.sync 0; st.global.u32 [%out], %r2;"""
    expected = [i ^ 1 if i & 16 else i for i in range(64)]
    assert run(entry(body), 64, optimise=optimise) == expected


@FORMS
@pytest.mark.parametrize("limit", [0, 5, 16, 32, 48])
def test_the_active_mask_is_those_that_came_this_way(optimise, limit):
    body = f"""setp.lt.u32 %p0, %i, {limit}; @%p0 ret;
        activemask.b32 %r2; st.global.u32 [%out], %r2;"""
    present = (1 << 64) - (1 << limit)
    expected = [(present >> (i & 32)) % 2**32 * (i >= limit) for i in range(64)]
    assert run(entry(body), 64, optimise=optimise) == expected


@FORMS
def test_lanes_that_poll_are_not_left_behind_by_those_that_shuffle(optimise):
    """Each half of the warp stops once on its way, so they arrive together."""
    body = """mov.u32 %r2, 0; setp.lt.u32 %p0, %i, 16; @%p0 bra POLL;
        shfl.sync.bfly.b32 %r2, %r2, 1, 31, 0xffff0000; bra MEET;
        POLL: ld.volatile.global.u32 %r3, [%out]; add.u32 %r2, %r2, %r3; add.u32 %r2, %r2, 1;
        setp.lt.u32 %p1, %r2, 2; @%p1 bra POLL;
        MEET: activemask.b32 %r2; st.global.u32 [%out], %r2;"""
    assert run(entry(body), 32, optimise=optimise) == [2**32 - 1] * 32


@FORMS
def test_a_warp_that_loops_until_a_later_one_has_run_makes_way(optimise):
    body = """setp.ge.u32 %p0, %i, 32; @%p0 bra SET;
        AGAIN: bar.warp.sync -1; ld.global.u32 %r2, [%out+128]; setp.eq.u32 %p1, %r2, 0;
        @%p1 bra AGAIN;
        SET: st.global.u32 [%out], 7;"""
    assert run(entry(body), 64, optimise=optimise) == [7] * 64


@FORMS
def test_halves_of_a_warp_at_different_operations_are_a_deadlock(optimise):
    body = """setp.lt.u32 %p0, %i, 16; @%p0 bra OTHER; shfl.sync.up.b32 %r2, %i, 1, 0, -1; ret;
        OTHER: vote.sync.ballot.b32 %r2, %p0, -1;"""
    with pytest.raises(cpu.Fault, match="deadlock"):
        launch(load(entry(body)).kernel("k"), 1, 32, np.zeros(32, np.uint32), optimise=optimise)
