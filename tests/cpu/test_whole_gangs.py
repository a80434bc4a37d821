"""The short cuts that the fast form takes while a gang, or a whole block, stays together."""

import numpy as np
import pytest
from cpu.support import entry, launch, load, run

from oxide_py.cpu import host

pytestmark = pytest.mark.usefixtures("each_width")


@pytest.mark.parametrize(
    ("count", "stride"), [(4, 16), (4, 48), (2, 8), (1, 132), (1, -4), (1, 12)]
)
def test_each_thread_loads_and_stores_its_own_words(count, stride):
    registers = ", ".join(f"%r{4 + n}" for n in range(count))
    vector = f".v{count}" * (count > 1)
    body = f"""mad.wide.s32 %w0, %i, {stride}, %array;
        ld.global{vector}.u32 {{{registers}}}, [%w0+256];
        {"".join(f"mad.lo.u32 %r{4 + n}, %r{4 + n}, {n + 2}, %i;" for n in range(count))}
        st.global{vector}.u32 [%w0+8192], {{{registers}}};"""
    data = np.arange(4096, dtype=np.uint32)
    expected = data.copy()
    for i, n in np.ndindex(40, count):
        at = i * stride // 4 + n
        expected[2048 + at] = data[64 + at] * (n + 2) + i
    launch(load(entry(body)).kernel("k"), 1, 40, data, optimise=True)
    assert data.tolist() == expected.tolist()


@pytest.mark.parametrize(("type", "base"), [("u32", 2**32 - 5), ("s32", 2**31 - 5)])
@pytest.mark.parametrize(
    "widen", ["mul.wide.{0} %w0, %r2, 4;", "cvt.s64.{0} %w0, %r2; shl.b64 %w0, %w0, 2;"]
)
def test_an_index_that_wraps_round_within_a_gang_is_not_taken_as_consecutive(type, base, widen):
    body = f"""add.u32 %r2, %i, {base}; {widen.format(type)}
        add.s64 %w0, %w0, %array; st.global.u32 [%w0], 1;"""
    memory = host.Memory((1 << 35,))
    start = memory.starts[0] + (1 << 34) - 4 * base
    launch(load(entry(body)).kernel("k"), 1, 16, start + 4096, optimise=True)
    first, wrapped = start + 4096 + 4 * base, start + 4096 + 4 * (base + 5 - 2**32)
    assert host.read_memory(first, 64) == b"\1\0\0\0" * 5 + bytes(44)
    assert host.read_memory(wrapped, 48) == b"\1\0\0\0" * 11 + bytes(4)


@pytest.mark.parametrize("threads", [64, 70])
@pytest.mark.parametrize("split", [0, 5, 16, 48])
@pytest.mark.parametrize("others", ["ret;", "bar.sync 0;", "bar.warp.sync %r8; bar.sync 0;"])
def test_a_block_that_parts_between_barriers(threads, split, others):
    """Each round passes values one thread down. In the third, the first threads do otherwise."""
    body = f"""
        .shared .u32 ring[128]; mov.u32 %r3, ring; mad.lo.u32 %r3, %i, 4, %r3;
        mov.u32 %r2, %i; mov.u32 %r4, 0; mov.u32 %r8, %lanemask_eq; st.shared.u32 [%r3+4], 0;
        bar.sync 0;
        ROUND: st.shared.u32 [%r3], %r2;
        setp.eq.u32 %p0, %r4, 2; setp.lt.and.u32 %p0, %i, {split}, %p0; @!%p0 bra TOGETHER;
        {others} bra ON;
        TOGETHER: bar.sync 0;
        ON: ld.shared.u32 %r2, [%r3+4]; bar.sync 0;
        add.u32 %r4, %r4, 1; setp.lt.u32 %p1, %r4, 5; @%p1 bra ROUND;
        st.global.u32 [%out], %r2;"""
    gone = split if others == "ret;" else 0
    expected = [i + 5 if gone <= i < threads - 5 else 0 for i in range(threads)]
    assert run(entry(body), threads, optimise=True) == expected


@pytest.mark.parametrize("threads", [32, 27])
def test_scattered_accesses_leave_out_the_threads_that_are_elsewhere(threads):
    """Those would go through a null pointer."""
    body = """mad.wide.u32 %w1, %i, 8, %array;
        ld.global.u64 %w0, [%w1+256]; setp.eq.u64 %p0, %w0, 0; @%p0 ret;
        ld.global.u32 %r2, [%w0]; add.u32 %r2, %r2, %i; st.global.u32 [%w0], %r2;"""
    data = np.arange(128, dtype=np.uint32)
    targets = {i: i * 7 % 32 for i in range(threads) if i % 3 or i >= 16}
    data[64:].view(np.uint64)[:] = [
        data.ctypes.data + 4 * targets[i] if i in targets else 0 for i in range(32)
    ]
    expected = data.copy()
    expected[list(targets.values())] += np.array(list(targets), np.uint32)
    launch(load(entry(body)).kernel("k"), 1, threads, data, optimise=True)
    assert data.tolist() == expected.tolist()


def test_more_columns_than_are_written_out():
    loads = "".join(f"ld.global.u32 %r3, [%w0+{4 * n}]; add.u32 %r2, %r2, %r3;" for n in range(40))
    body = f"""mad.wide.u32 %w0, %i, 164, %array; mov.u32 %r2, 0; {loads}
        st.global.u32 [%w0+160], %r2;"""
    rows = np.arange(32 * 41, dtype=np.uint32).reshape(32, 41)
    launch(load(entry(body)).kernel("k"), 1, 32, rows, optimise=True)
    assert rows[:, 40].tolist() == rows[:, :40].sum(1).tolist()


@pytest.mark.parametrize("block", [(32, 1), (24, 2)])
@pytest.mark.parametrize(
    ("address", "step"),
    [
        ("mad.lo.u32 %r4, %i, 0xfffffffc, %r3; ld.shared.u32 %r2, [%r4+128];", -1),
        ("shl.b32 %r7, %i, 30; mad.lo.u32 %r4, %r7, 4, %r3; ld.shared.u32 %r2, [%r4+128];", 0),
        (
            """cvt.u64.u32 %w2, %i; cvt.u64.u32 %w1, %r3; mad.lo.u64 %w0, %w2, 0x100000004, %w1;
            ld.shared.u32 %r2, [%w0+128];""",
            1,
        ),
    ],
)
def test_a_stride_wraps_round_with_a_shared_address(address, step, block):
    body = f""".shared .u32 table[64]; mov.u32 %r3, table; mov.u32 %r5, 0;
        FILL: mad.lo.u32 %r6, %r5, 4, %r3; st.shared.u32 [%r6], %r5;
        add.u32 %r5, %r5, 1; setp.lt.u32 %p0, %r5, 64; @%p0 bra FILL;
        {address} st.global.u32 [%out], %r2;"""
    out = np.zeros(block[0], np.uint32)
    launch(load(entry(body)).kernel("k"), 1, block, out, optimise=True)
    assert out.tolist() == [32 + step * i for i in range(block[0])]
