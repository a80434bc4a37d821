"""An edit recompiles only the kernels that it changed, and gives what a fresh build gives."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oxide_py as ox
from oxide_py import cache, compiler
from oxide_py.options import Options

SUITE = Path(__file__).parents[2] / "benchmarks/kernels/sources"
FIRST = "#[cuda_device::kernel] fn first(x: &mut [u32]) { x[0] = x[1] / x[2] }\n"
CALLERS = """
use cuda_device::kernel;
#[inline(never)]
fn at(x: &[u32], i: usize) -> u32 { x[i] }
#[kernel]
fn near(x: &[u32], out: &mut u32) { *out = at(x, *out as usize) }
#[kernel]
fn far(x: &[u32], out: &mut u32) { *out = at(x, 100 + *out as usize) + x[1] }
"""

pytestmark = pytest.mark.usefixtures("private_cache")


def parts():
    return {path: path.stat().st_ino for path in cache.cache_dir().glob("parts/*")}


def afresh(source, **options):
    for folder in ("parts", "bundles"):
        shutil.rmtree(cache.cache_dir() / folder)
    return ox.compile(source, **options).bundle


def test_a_new_kernel_above_the_others_is_the_only_one_compiled():
    names = ("vecadd", "scan", "softmax", "histogram", "spmv")
    others = "".join(f"mod {it} {{\n{(SUITE / f'{it}.rs').read_text()}}}\n" for it in names)
    ox.compile(others + CALLERS)
    before = parts()
    edited = ox.compile(FIRST + others + CALLERS).bundle
    assert len(before) == 7
    assert parts().items() > before.items()
    assert len(parts()) == 8
    assert edited == afresh(FIRST + others + CALLERS)


@pytest.mark.parametrize("lines", [0, 1, 7])
def test_a_kept_kernel_panics_at_its_new_line(lines):
    ox.compile(CALLERS)
    before = parts()
    module = ox.compile("\n" * lines + FIRST + CALLERS, device="cpu")
    assert len(parts()) == len(before) + 1
    with pytest.raises(
        ox.KernelPanic, match=rf"100\n  at kernel.rs:{5 + lines}:37 in kernel `far`"
    ):
        module.far[1, 1](np.zeros(3, np.uint32), np.zeros(1, np.uint32))


def test_a_kernel_that_reads_its_place_follows_it():
    source = (
        "#[cuda_device::kernel] fn k(x: &mut u32) { *x = core::panic::Location::caller().line() }"
    )
    for line in (1, 2, 9):
        out = np.zeros(1, np.uint32)
        ox.compile("\n" * (line - 1) + source, device="cpu").k[1, 1](out)
        assert out[0] == line


def test_data_that_looks_like_a_place_is_data():
    source = """
    #[repr(C)] struct Note(&'static str, u32, u32);
    static mut KEPT: Note = Note("a.rs", 1, 1);
    const NOTES: [&Note; 2] = [&Note("a.rs", NUMBER, 1), &Note("a.rs", 5, 1)];
    #[cuda_device::kernel]
    fn k(x: &mut u32) { unsafe { KEPT.1 += NOTES[*x as usize].1; *x = KEPT.1 } }
    """
    for number in (20, 30):
        out = np.zeros(1, np.uint32)
        ox.compile(source.replace("NUMBER", str(number)), device="cpu").k[1, 1](out)
        assert out[0] == number + 1


def test_a_static_has_one_address_and_a_function_pointer_outlives_a_launch():
    source = """
    use cuda_device::kernel;
    static TABLE: [u32; 3] = [10, 20, 30];
    fn look_up(x: u32) -> u32 { x + TABLE[2 * x as usize] }
    #[kernel]
    fn give(at: &mut [usize]) {
        (at[0], at[1]) = (TABLE.as_ptr() as usize, look_up as fn(u32) -> u32 as usize);
    }
    #[kernel]
    fn take(at: &[usize], out: &mut u32) { *out = (at[0] == TABLE.as_ptr() as usize) as u32 }
    #[kernel]
    fn call(at: &[usize], out: &mut u32) {
        *out = unsafe { core::mem::transmute::<usize, fn(u32) -> u32>(at[1]) }(*out);
    }
    """
    module = ox.compile(source, device="cpu")
    addresses, out = np.zeros(2, np.uint64), np.zeros(1, np.uint32)
    module.give[1, 1](addresses)
    module.take[1, 1](addresses, out)
    assert out[0] == 1
    module.call[1, 1](addresses, out)
    assert out[0] == 31


def test_an_edit_to_a_function_reaches_all_its_callers():
    for added in (1, 2):
        module = ox.compile(CALLERS.replace("{ x[i] }", f"{{ x[i] + {added} }}"), device="cpu")
        for name, expected in (("near", added), ("far", 101 + added)):
            out = np.zeros(1, np.uint32)
            module[name][1, 1](np.arange(200, dtype=np.uint32), out)
            assert out[0] == expected


@pytest.mark.parametrize("option", [{"fmad": False}, {"variants": False}, {"arch": "sm_90"}])
def test_an_option_is_not_served_from_a_build_without_it(option):
    source = (SUITE / "saxpy.rs").read_text()
    plain = ox.compile(source).bundle
    assert plain != ox.compile(source, **option).bundle == afresh(source, **option)


def test_a_damaged_part_is_compiled_again():
    built = ox.compile(CALLERS).bundle
    for path in parts():
        path.write_bytes(path.read_bytes()[:-40])
    assert ox.compile(CALLERS + "// edited").bundle == built


def test_the_processors_do_not_show_in_the_result():
    script = (
        "import os, sys, oxide_py as ox; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    )
    script += "; print(ox.compile(sys.argv[1]).ptx, end='')"
    alone = subprocess.check_output([sys.executable, "-c", script, FIRST + CALLERS], text=True)
    assert alone == afresh(FIRST + CALLERS).images[0].ptx


def test_the_constants_that_a_table_points_to_come_in_one_order():
    words = ", ".join(f'"word {it}"' for it in range(40))
    source = f"""
    #[cuda_device::kernel]
    fn k(x: &mut usize) {{ *x = (&[{words}])[*x].as_bytes()[5].into() }}
    """
    assert ox.compile(source).bundle == afresh(source) == afresh(source)


def test_the_joined_ir_numbers_its_panics_as_the_ptx_does():
    output = compiler.trace_path(compiler.source_file(FIRST + CALLERS), Options()).output
    numbers = re.findall(r'asm "mov.u32 \$0, (.*);"', output.llvm_ir)
    assert sorted(map(int, numbers)) == list(range(len(output.bundle.images[0].panic_sites)))


def test_a_fork_that_dies_is_not_waited_for():
    script = """if True:
        import os
        from oxide_py.codegen.forks import fork_map
        os.sched_getaffinity = lambda _: range(3)
        print(fork_map(abs, range(-7, 0)), flush=True)
        print(fork_map(lambda it: it or os.kill(os.getpid(), 9), [1, 0, 2]))
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "[7, 6, 5, 4, 3, 2, 1]\n")
