"""A variant gives the general entry's bits and its panics, on both sides of every guard."""

import mmap
import random
import re
import struct

import numpy as np
import pytest

import oxide_py as ox
from oxide_py.bundle import variants
from oxide_py.runtime import dispatch

# Each kernel has the parameters (a: &[T], b: &[T], out: &mut [T], p: usize, q: u32, r: i32).
BODIES = {
    "elementwise": "if i < out.len() { out[i] = mix(a[i], b[i]) }",
    "two_limits": "if i < p && i < out.len() { out[i] = mix(a[i], b[0]) }",
    "by_hand": "let i = blockIdx_x() * blockDim_x() + threadIdx_x();"
    "if i < q { out[i as usize] = mix(a[i as usize], b[i as usize]) }",
    "signed": "let i = (blockIdx_x() * blockDim_x() + threadIdx_x()) as i32;"
    "if i < q as i32 + r { out[i as usize] = mix(a[i as usize], out[i as usize]) }",
    "worked_out_limits": "if i < p && i < p - 1 && i < out.len() / 2 * 2 { out[i] = a[i] }",
    "branches": "if i < out.len() { let (x, y) = (a[i], b[i]); out[i] = match x as u32 % 5 {"
    "0 => (y as f32).sqrt() as T, 1 => (x as f32 / 50.0).tanh() as T + 1 as T,"
    "2 => mix(x, y), _ => y } }",
    "triples": "if i < out.len() { out[i] = mix(mix(a[3 * i], a[3 * i + 2]), a[3 * i + 1]) }",
    "every_other": "if i < out.len() { out[i] = a[2 * i] }",
    "swapped_pairs": "if i < p { (out[2 * i], out[2 * i + 1]) = (a[2 * i + 1], out[2 * i]) }",
    "table": "if i < out.len() { out[i] = b[a[i] as u32 as u8 as usize] }",
    "some_stored": "if i < out.len() && a[i] > 40 as T { out[i] = 1 as T }",
    "half_stored": "if i < p / 2 { out[2 * i] = a[i] }",
    "some_read": "if i < out.len() { out[i] = if a[i] > 88 as T { b[i] } else { 1 as T } }",
    "second_element": "if i < out.len() { out[i] = mix(mix(a[0], a[1]), b[i]) }",
    "cases": "if i < out.len() { out[i] = match p { 1 => a[i], 0 | 16 | 17 => panic!(), 2 => b[i],"
    "65 => unreachable!(), 15 | 64 => mix(a[i], b[i]), _ => 3 as T } }",
    "unequal": "if i < out.len() { out[i] = mix(a[i / 2 + p % 2], b[q as usize % 2]);"
    "assert!(p != 16 && q as usize != p + 1 && i + p != 115) }",
    "seeded": "assert!(p != 1 && r != 1); if i < out.len() { out[i] = a[i / 2] }",
    "modes": "if i < out.len() { out[i] = match r { 0 => panic!(), 1 => a[i], 2 => b[i],"
    "_ => 3 as T } }",
    "tail": "if i < out.len() { let w = &a[i..]; out[i] = mix(mix(w[0], w[1]), w[2]) }",
    "halo": "static mut TILE: SharedArray<T, 34> = SharedArray::UNINIT;"
    "let t = threadIdx_x() as usize; unsafe { TILE[t + 1] = if i < p { a[i] } else { 0 as T };"
    "TILE[blockDim_x() as usize % 33 + 1] = 7 as T; sync_threads();"
    "if i < out.len() { out[i] = TILE[t + 2] } }",
    "own_lane": "if i < out.len() { out[i] = mix(a[i], threadIdx_x() as T) }",
    "unguarded": "out[i] = mix(a[i], b[i / 2]);",
    "shifted": "if i < out.len() { out[i] = mix(a[i + p], b[(i as i32 + r) as usize]) }",
    "neighbours": "if i > 0 && i + 1 < p { out[i] = mix(a[i - 1], a[i + 1]) }",
    "reversed": "if i < p { out[i] = mix(a[p - 1 - i], b[i % (q as usize + 1)]) }",
    "wrapping": "if i < out.len() { out[i] = a[(i as u32 * q) as usize] }",
    "clamped": "if i < out.len() { let j = (i as i32 + r).max(0).min(q as i32);"
    "out[i] = mix(a[j as usize], b[i & 7]) }",
    "window": "if i < out.len() { let mut s = b[0]; for d in -(r % 4)..=r % 4 {"
    "let j = i as i32 + d; if j >= 0 && j < q as i32 { s = mix(s, a[j as usize]) } } out[i] = s }",
    "grid_stride": "let mut j = i; while j < p { out[j] = mix(a[j], b[j]);"
    "j += (gridDim_x() * blockDim_x()) as usize }",
    "step_by": "for j in (i..p).step_by((gridDim_x() * blockDim_x()) as usize) {"
    "out[j] = mix(a[j], b[j]) }",
    "lanes": "if i < out.len() { let mut s = 0 as T; for j in (i % 4..p).step_by(4) {"
    "s = mix(s, a[j + i / 4 % 2]) } out[i] = s }",
    "sparse": "if i < out.len() { let mut s = 0 as T; for j in 0..p % 19 {"
    "s = mix(s, a[b[j] as u32 as usize]) } out[i] = s }",
    "bisection": "if i < out.len() { let (mut low, mut high) = (0, p); while low < high {"
    "let m = (low + high) / 2; if a[m] < b[i] { low = m + 1 } else { high = m } }"
    "out[i] = a[low.min(q as usize)] }",
    "row_width": "let (row, column) = (blockIdx_x() as usize, threadIdx_x() as usize);"
    "let w = q as usize % 64; if column < w && row * w + column < out.len() {"
    "out[row * w + column] = mix(a[row * 9 + 1], b[column]) }",
    "rows": "let (k, n) = (q as usize % 7, p % 9 + 1); if i < out.len() { let mut s = 0 as T;"
    "for j in 0..k { s = mix(s, mix(a[i / n * k + j], b[j * n + i % n])) } out[i] = s }",
    "transposed": "let (h, w) = (p % 8, q as usize % 8);"
    "if i < out.len() { out[i] = a[i % h * w + i / h] }",
    "pairs": "let w = p % 8; if i < out.len() { let mut s = b[0]; for x in 0..2 {"
    "s = mix(s, a[i / w * w * 2 + i % w * 2 + x]) } out[i] = s }",
    "fives": "let w = p % 8; if i < out.len() { let mut s = b[0]; for x in 0..5 {"
    "s = mix(s, a[i / w * w * 5 + i % w * 5 + x]) } out[i] = s }",
    "tiles": "if i < out.len() { let mut s = 0 as T; for t in 0..(q % 50).div_ceil(8) {"
    "let j = t * 8 + threadIdx_x() % 8; if j < q { s = mix(s, a[j as usize]) } } out[i] = s }",
    "gather": "if i < out.len() { let j = b[i] as usize; if j < p { out[i] = a[j] } }",
    "halving": "static mut TILE: SharedArray<T, 32> = SharedArray::UNINIT;"
    "let t = threadIdx_x() as usize; unsafe { TILE[t] = if i < p { a[i] } else { 0 as T };"
    "let mut s = blockDim_x() as usize / 2; while s > 0 { sync_threads();"
    "if t < s { TILE[t] = mix(TILE[t], TILE[t + s]) } s /= 2 }"
    "if t == 0 { out[blockIdx_x() as usize] = TILE[0] } }",
}
ELEMENTS = {
    "f32": (np.float32, "x * 1.1 + y * 0.3"),
    "u8": (np.uint8, "x.wrapping_mul(3) ^ y"),
}
COARSENED = {"elementwise", "two_limits", "by_hand", "signed", "worked_out_limits", "branches"}
COARSENED |= {"triples", "every_other", "swapped_pairs", "table", "second_element", "pairs"}


def source(element):
    kernels = "".join(
        f"#[kernel] fn {name}(a: &[T], b: &[T], out: &mut [T], p: usize, q: u32, r: i32) {{\n"
        f"let i = index_2d_col(); {body} }}\n"
        for name, body in BODIES.items()
    )
    mix = f"fn mix(x: T, y: T) -> T {{ {ELEMENTS[element][1]} }}"
    return f"#![allow(unused)] use cuda_device::*; type T = {element}; {mix}\n{kernels}"


@pytest.fixture(scope="module", params=ELEMENTS)
def modules(request):
    module = ox.compile(source(request.param), device="cpu")
    general = tuple(kernel._replace(variants=()) for kernel in module.bundle.kernels)
    return module, ox.Module(module.bundle._replace(kernels=general), "cpu"), request.param


@pytest.fixture
def chosen(monkeypatch):
    """The suffix of the entry that each launch took."""
    taken = []

    def choose(*launch):
        variant = variants.choose(*launch)
        taken.append(variant.symbol.partition("$")[2] if variant else "general")
        return variant

    monkeypatch.setattr(dispatch, "choose", choose)
    return taken


def outcome(kernel, shape, a, b, out, scalars):
    """The output's bytes, or where it panicked. Which thread is first to panic is not fixed."""
    try:
        kernel[shape](a, b, out, *scalars)
    except ox.KernelPanic as panic:
        return re.sub(r"\d+", "", panic.message)
    return out.tobytes()


@pytest.mark.parametrize("name", BODIES)
def test_generated_launches_agree(modules, chosen, name):
    module, general, element = modules
    rng = random.Random(name)
    data = (np.random.default_rng(0).random(4096) * 90).astype(ELEMENTS[element][0])
    for _ in range(150):
        block = rng.choice([1, 4, 8, 32, 32, 33])
        size = rng.choice([0, 1, 15, 16, 17, 64, 100])
        grid = max(1, -(-size // block) + rng.choice([0, 0, 0, 1, -1]))

        def near(base):
            return max(0, base + rng.choice([0, 0, 0, 0, 1, -1, 3]))

        lengths = [near(rng.choice([size, size, grid * block, 3000])) for _ in range(3)]
        scalars = near(size), rng.choice([near(size), 1, 2, 2**31]), rng.randint(-2, 3)
        skew = rng.choice([0, 0, 0, 1])
        a, b = data[skew:][: lengths[0]], data[512:][: lengths[1]]
        launch = [((grid, block), a, b, data[::-1][: lengths[2]].copy(), scalars) for _ in "12"]
        assert outcome(module[name], *launch[0]) == outcome(general[name], *launch[1]), launch[0]
    assert {"general", "fast"} <= set(chosen)
    assert ("wide" in chosen) == (name in COARSENED)


@pytest.mark.parametrize(
    ("name", "lengths", "p", "q"),
    [
        ("rows", (18, 15, 30), 4, 3),
        ("transposed", (30, 0, 30), 5, 6),
        ("fives", (150, 1, 30), 5, 0),
        ("tail", (32, 0, 30), 0, 0),
    ],
)
def test_matrices_of_exactly_the_right_size_need_no_checks(modules, chosen, name, lengths, p, q):
    module, _, element = modules
    a, b, out = (np.ones(length, ELEMENTS[element][0]) for length in lengths)
    module[name][1, 32](a, b, out, p, q, 0)
    assert chosen == ["fast"]
    entries = {it.partition("(")[0]: it for it in module.ptx.split(".entry ")}
    assert "oxide_panic" in entries[name]
    assert "oxide_panic" not in entries[f"{name}$fast"]


@pytest.mark.parametrize("name", ["seeded", "modes"])
def test_an_argument_that_is_only_compared_may_be_huge_or_negative(modules, chosen, name):
    module, _, element = modules
    a, b, out = (np.ones(30, ELEMENTS[element][0]) for _ in "123")
    module[name][1, 32](a, b, out, 2**63 + 5, 0, -3)
    assert chosen == ["fast"]


def test_an_output_that_overlaps_an_input_takes_the_general_entry(modules):
    kernel = modules[0].elementwise.signature
    size = 64 * kernel.parameters[0].type.element.size

    def choose(out):
        arguments = struct.pack("<7QIi", 4096, 64, 8192, 64, out, 64, 0, 0, 0)
        return variants.choose(kernel, arguments, (2, 1, 1), (32, 1, 1))

    assert [choose(out) for out in (4096, 4096 + size - 16, 8192 - size + 16)] == [None] * 3
    assert choose(4096 + size) == choose(8192 - size) == kernel.variants[0]


@pytest.mark.parametrize("offset", [2**31 - 65, 2**31 - 64, 2**31 + 5, 2**32 - 7, 2**32 + 5])
def test_lengths_past_32_bits(offset):
    """The pages that nothing touches cost no memory, so the CPU device is given them directly."""
    from oxide_py import cpu

    module = ox.compile(source("u8"), device="cpu")
    kernel = next(it for it in module.bundle.kernels if it.name == "shifted")
    huge = np.frombuffer(mmap.mmap(-1, offset + 64, mmap.MAP_PRIVATE), np.uint8)
    huge[offset:] = np.arange(64)
    b, out = np.full(64, 5, np.uint8), np.zeros(64, np.uint8)
    slices = [number for array in (huge, b, out) for number in (array.ctypes.data, array.size)]
    arguments = struct.pack("<7QIi", *slices, offset, 0, 0)
    grid, block = (2, 1, 1), (32, 1, 1)
    variant = variants.choose(kernel, arguments, grid, block)
    assert (variant is not None) == (huge.size < 2**31)
    cpu.Module(module.ptx).kernel((variant or kernel).symbol).launch(grid, block, 0, arguments)
    assert list(out) == [value * 3 % 256 ^ 5 for value in range(64)]


def test_variants_can_be_left_out():
    module = ox.compile(source("u8"), variants=False)
    assert not any(kernel.variants for kernel in module.bundle.kernels)
    assert module.ptx.count(".entry") == len(BODIES)
