"""What a GPU refuses or faults on, and the process that must outlive it."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from cpu.support import entry, header, launch, load, run

from oxide_py import cpu
from oxide_py.cpu import workers

COUNT = entry("bar.sync 0; st.global.u32 [%out], %i;")
RECURSE = """.func (.param .b32 r) down(.param .b32 n) {{
    .reg .b32 %n; .reg .pred %p; .local .b8 pad[100];
    ld.param.b32 %n, [n]; st.local.b8 [pad], 1; setp.eq.b32 %p, %n, 0; @%p bra END; {stop}
    sub.u32 %n, %n, 1;
    {{ .param .b32 a; .param .b32 b; st.param.b32 [a], %n; call (b), down, (a);
       ld.param.b32 %n, [b]; }}
    add.u32 %n, %n, 1;
    END: st.param.b32 [r], %n; ret;
}}"""
DESCEND = """{{ .param .b32 a; .param .b32 b; st.param.b32 [a], {depth}; call (b), down, (a);
    ld.param.b32 %r2, [b]; st.global.u32 [%out], %r2; }}"""
PANIC = """.global .u32 lock;
.func panic() .noreturn {
    .reg .b32 %old; .reg .pred %lost;
    atom.global.cas.b32 %old, [lock], 0, 1; setp.ne.b32 %lost, %old, 0;
    SPIN: @%lost bra SPIN;
    trap;
}"""

FAULTS = [
    ("trap", "trap;", ""),
    ("illegal address", "ld.global.u32 %r2, [%w0]; st.global.u32 [%out], %r2;", ""),
    ("illegal address", "mul.wide.u32 %w1, %i, 0x10000000; st.u32 [%w1+16], %i;", ""),
    ("illegal address", "mov.u32 %r2, tile; st.shared.u32 [%r2+2048], 1;", ".shared .b32 tile[8];"),
    ("misaligned address", "st.global.u32 [%out+2], 1;", ""),
    ("misaligned address", "atom.global.add.u64 %w1, [%out], 1;", ""),
    ("illegal instruction", "bar.warp.sync 1;", ""),
    ("invalid pc", "p: .callprototype _ (); add.u64 %w1, %w0, 8; call %w1, p;", ""),
    ("stack overflow", DESCEND.format(depth=10**9), RECURSE.format(stop="")),
    ("stack overflow", DESCEND.format(depth=10**9), RECURSE.format(stop="activemask.b32 %n;")),
]


@pytest.mark.usefixtures("each_width")
@pytest.mark.parametrize(("kind", "code", "declarations"), FAULTS)
def test_a_fault_names_its_thread_and_leaves_the_device_usable(kind, code, declarations, optimise):
    text = entry(f"mov.b64 %w0, 0; setp.ne.u32 %p0, %i, 165; @%p0 ret; {code}", declarations)
    with pytest.raises(cpu.Fault) as caught:
        run(text, 64, 4, optimise=optimise)
    fault = caught.value
    assert (fault.kind, fault.block) == (kind, (2, 0, 0))
    # One vector instruction serves sixteen threads, and the host cannot say for which it faulted.
    assert fault.thread == (37, 0, 0) or (optimise, kind, fault.thread[0]) == (
        True,
        "illegal address",
        32,
    )
    assert run(COUNT, 64, 4) == list(range(256))


@pytest.mark.parametrize("stop", ["", "bar.sync 0;"])
def test_sixteen_kilobytes_of_recursion_fit(stop, optimise):
    text = entry(DESCEND.format(depth=160), RECURSE.format(stop=stop))
    assert run(text, 40, optimise=optimise) == [160] * 40


def test_threads_that_lose_the_race_to_panic_are_stopped(optimise):
    text = entry("setp.gt.u32 %p0, %i, 70; @%p0 call panic;", PANIC)
    kernel = load(f"{text} // {optimise}").kernel("k")
    with pytest.raises(cpu.Fault, match=r"trap in kernel `k`, block \("):
        launch(kernel, 100_000, 32, 0, optimise=optimise)


@pytest.mark.parametrize(
    "code",
    [
        "@%p0 bar.sync 1; @!%p0 bar.sync 2;",
        "bar.sync 1, 128;",
        "setp.eq.u32 %p0, %i, 0; @%p0 bar.warp.sync -1; bar.sync 0;",
    ],
)
def test_deadlock(code, optimise):
    with pytest.raises(cpu.Fault, match="deadlock"):
        run(entry(f"setp.lt.u32 %p0, %i, 32; {code}"), 64, optimise=optimise)


SPINS = [
    "L: mov.b32 %r3, 1; atom.exch.b32 %r2, [%array], %r3; setp.ne.u32 %p0, %r2, 0; @%p0 bra L;",
    "L: ld.volatile.global.u32 %r2, [%array]; setp.eq.u32 %p0, %r2, 0; @%p0 bra L;",
    "L: atom.global.cas.b32 %r2, [%array], 0, 1; setp.ne.u32 %p0, %r2, 0; @%p0 bra L; bar.sync 0;",
]


@pytest.mark.parametrize("code", SPINS)
def test_spinning_for_ever_is_a_deadlock(code, optimise, monkeypatch):
    monkeypatch.setattr(workers, "DEADLOCK_SECONDS", 0.01)
    with pytest.raises(cpu.Fault, match="deadlock"):
        run(entry(code), 64, 5, optimise=optimise)


@pytest.mark.parametrize(
    "wait",
    [
        "atom.global.add.u32 %r2, [%array], 1;",
        "ld.volatile.global.u32 %r3, [%array]; add.u32 %r4, %r4, 1; add.u32 %r2, %r3, %r4;",
        "ld.volatile.global.u32 %r2, [%array]; add.u32 %r3, %r2, 1;"
        "atom.global.cas.b32 %r2, [%array], %r2, %r3;",
    ],
)
def test_polling_that_gets_somewhere_is_no_deadlock(wait, optimise, monkeypatch):
    monkeypatch.setattr(workers, "DEADLOCK_SECONDS", 0)
    code = f"mov.u32 %r4, 0; L: {wait} setp.lt.u32 %p0, %r2, 9000; @%p0 bra L;"
    assert run(entry(f"{code} st.global.u32 [%out], 9999;"), 1, optimise=optimise) == [9999]


def test_a_long_queue_for_a_lock_is_no_deadlock(optimise, monkeypatch):
    monkeypatch.setattr(workers, "DEADLOCK_SECONDS", 0)
    code = """L: ld.volatile.global.u32 %r2, [%array]; sub.u32 %r3, 4095, %i;
        setp.ne.u32 %p0, %r2, %r3; @%p0 bra L;
        add.u32 %r2, %r2, 1; st.volatile.global.u32 [%array], %r2;"""
    assert run(entry(code), 256, 16, optimise=optimise)[0] == 4096


@pytest.mark.parametrize(
    ("directive", "grid", "block", "shared", "message"),
    [
        ("", 0, 1, 0, "grid"),
        ("", (1, 65536), 1, 0, "grid"),
        ("", 1, (1, 1, 65), 0, "block"),
        ("", 1, (32, 33), 0, "more than the 1024"),
        (".maxntid 16, 4", 1, 65, 0, "more than the 64"),
        (".reqntid 16, 4", 1, 64, 0, r"needs a block of \(16, 4, 1\)"),
        ("", 1, 1, 163 * 1024 + 1, "shared memory"),
    ],
)
def test_launch_limits(directive, grid, block, shared, message):
    with pytest.raises(cpu.LimitError, match=message):
        launch(load(entry("trap;", "", directive)).kernel("k"), grid, block, 0, shared=shared)


def test_too_much_static_shared_memory():
    module = cpu.Module(header() + entry(".shared .b8 big[49153]; st.shared.b8 [big], 1;"))
    with pytest.raises(cpu.PtxError, match="49153 bytes of static shared memory"):
        module.kernel("k")


@pytest.mark.parametrize(
    "loop",
    ["", "bar.sync 0;", "ld.volatile.global.u32 %r2, [%array]; setp.ne.u32 %p0, %r2, 0; @%p0 ret;"],
)
def test_ctrl_c_stops_an_endless_kernel(loop, optimise):
    kernel = load(entry(f"st.global.u32 [%array+4], 1; L: {loop} bra L;")).kernel("k")
    flags = np.zeros(2, np.uint32)

    def interrupt():
        while not flags[1]:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            launch(kernel, 8, 32, flags, optimise=optimise)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert run(COUNT, 64, 4) == list(range(256))


def test_launches_from_many_threads():
    kernel, outs = load(COUNT + "// not compiled yet").kernel("k"), np.zeros((6, 64_000), np.uint32)
    threads = [threading.Thread(target=launch, args=(kernel, 1000, 64, out)) for out in outs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (outs == np.arange(64_000)).all()


def in_new_process(script):
    start = f"""
import contextlib, ctypes, faulthandler, mmap, os, resource, numpy as np
from oxide_py import cpu
def fault():
    with contextlib.suppress(cpu.Fault):
        cpu.Module({header() + COUNT!r}).kernel("k").launch((1, 1, 1), (1, 1, 1), 0, bytes(8))
        os._exit(1)
def count():
    out = np.zeros(640_000, np.uint32)
    kernel = cpu.Module({header() + COUNT!r}).kernel("k")
    kernel.launch((10_000, 1, 1), (64, 1, 1), 0, out.ctypes.data.to_bytes(8, "little"))
    assert (out == np.arange(out.size)).all()
count()
"""
    command = [sys.executable, "-X", "faulthandler", "-c", start + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_a_forked_child_can_compile_and_launch():
    result = in_new_process("child = os.fork(); count(); assert not child or os.wait()[1] == 0")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("before", ["", "faulthandler.disable(); faulthandler.enable(); count()"])
def test_a_crash_outside_a_kernel_reaches_the_earlier_handler(before):
    crash = "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); ctypes.string_at(8)"
    result = in_new_process(f"{before}\n{crash}")
    assert result.returncode == -signal.SIGSEGV
    assert "Fatal Python error" in result.stderr


def test_faults_are_caught_after_the_program_changes_its_handlers():
    result = in_new_process("faulthandler.disable(); fault(); faulthandler.enable(); fault()")
    assert (result.returncode, result.stderr) == (0, "")


def test_recursion_overflows_before_a_small_host_stack_does():
    text = entry(DESCEND.format(depth=10**9), RECURSE.format(stop="").replace("[100]", "[1]"))
    result = in_new_process(f"""
import threading
kernel = cpu.Module({header() + text!r}).kernel("k")
kernel.compile((1, 1, 1), optimise=False)
threading.stack_size(128 << 10)
arguments, options = ((1, 1, 1), (1, 1, 1), 0, bytes(8)), dict(optimise=False)
threading.Thread(target=kernel.launch, args=arguments, kwargs=options).start()
""")
    assert result.returncode == 0 and "Fault: stack overflow" in result.stderr


def test_code_links_where_the_only_free_pages_are_far_apart():
    result = in_new_process("""
from oxide_py.cpu.host import libc
from oxide_py.cpu.jit import NativeCode
def reserve(size):
    return libc.mmap(0, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
space = reserve(16 << 32)
while reserve(4096) > space:
    pass
for hole in range(16):
    libc.munmap(space + (hole << 32), 4096)
code = NativeCode("define double @f() { ret double 2.5 }", "f", optimise=False)
assert ctypes.CFUNCTYPE(ctypes.c_double)(code["f"])() == 2.5
""")
    assert result.returncode == 0, result.stderr


def test_limits_do_not_load_llvm():
    script = "import sys; from oxide_py.cpu import limits; sys.exit('llvmlite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("before", ["ld.global.u32 %r3, [%w1];", "st.u32 [%w1], 1;", "call f;"])
@pytest.mark.parametrize("threads", [9, 16])
def test_a_vector_access_is_not_blamed_on_the_last_thread_to_go_alone(before, threads):
    body = f"""mul.lo.u32 %r2, %i, %i; mad.wide.u32 %w1, %r2, 4, %array; {before}
        setp.gt.u32 %p0, %i, 3; @%p0 ret; mul.wide.u32 %w0, %i, 4; st.global.u32 [%w0], 1;"""
    kernel = load(entry(body, ".func f() { ret; }")).kernel("k")
    with pytest.raises(cpu.Fault, match="illegal address") as caught:
        launch(kernel, 1, threads, np.zeros(256, np.uint32), optimise=True)
    assert caught.value.thread == (0, 0, 0)
