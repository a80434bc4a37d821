"""`inspect` and `pipeline --html`, as a user runs them. The page is tried in a real browser."""

import re
import shutil
import subprocess
import sys

import pytest
from programs import DEVICE, manifest, write

from oxide_py import nvidia_tools

HOSTILE = "</script><img src=x onerror=alert(1)><!-- $data ${x} \x1b[31m é \u2028 */ \\"
FILES = {
    "Cargo.toml": manifest("app", DEVICE),
    # As an editor on Windows saves it.
    "src/lib.rs": "\ufeff"
    + f"""use cuda_device::{{DisjointSlice, kernel}};
#[path = "<b>é.rs"]
mod helper;

#[kernel]
pub fn gather(x: &[f32], at: &[u32], mut y: DisjointSlice<f32>) {{
    if let Some((out, index)) = y.get_mut_indexed() {{
        let source = at[index.get()] as usize;
        let value = x[source]; // {HOSTILE}
        *out = helper::root(value);
    }}
}}

#[kernel]
pub fn constructor(flag: &mut u32) {{
    assert!(*flag == 0, "</script><img src=x>\\n.entry");
    *flag = 1;
}}
""".replace("\n", "\r\n"),
    "src/<b>é.rs": "pub fn root(value: f32) -> f32 {\n    value.sqrt()\n}\n",
}


@pytest.fixture(scope="module")
def crate(tmp_path_factory):
    return write(tmp_path_factory.mktemp("app"), FILES)


@pytest.fixture(scope="module")
def oxide(crate):
    def run(*words, status=0):
        command = [sys.executable, "-m", "oxide_py", *words, "--arch", "sm_80"]
        result = subprocess.run(command, cwd=crate, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return run


@pytest.fixture(scope="module")
def inspected(oxide):
    return oxide("inspect", "--sass")


def under(listing, instruction):
    """The source lines under which an instruction is listed."""
    parts = re.split(r"(?m)^//\| (src/.*|subroutine .*)$", listing)
    return {
        line for line, code in zip(parts[1::2], parts[2::2], strict=True) if instruction in code
    }


def test_without_its_comments_the_output_is_the_ptx_that_ships(oxide, inspected):
    assert re.sub(r"(?m)^//\|.*\n", "", inspected) == oxide("build", "--emit=ptx", "-o-")
    assert nvidia_tools.assemble(inspected, "sm_80")
    assert re.fullmatch(r"[ -~\t\n]*", inspected)


def test_ptx_and_sass_are_listed_by_source_line(inspected):
    assert under(inspected, "sqrt.rn") == {r"src/<b>\u{e9}.rs:2  value.sqrt()"}
    roots = {it for it in under(inspected, "MUFU.RSQ") if "slowpath" not in it}
    assert roots == under(inspected, "sqrt.rn")
    assert "src/lib.rs:10  *out = helper::root(value);" in under(inspected, "STG.E")
    assert re.search(r"//\|   gather\$fast  \d+ registers, no spills\n", inspected)


def test_spills_are_reported():
    loads = "".join(f"ld.volatile.global.b32 %r{it}, [%rd0+{4 * it}];" for it in range(64))
    stores = "".join(f"st.volatile.global.b32 [%rd0], %r{it};" for it in range(64))
    ptx = f""".version 7.0 .target sm_80 .address_size 64
        .entry k(.param .u64 p) .maxnreg 24 {{ .reg .b32 %r<64>; .reg .b64 %rd0;
        ld.param.u64 %rd0, [p]; {loads} {stores} }}"""
    usage = nvidia_tools.disassemble(ptx, "sm_80")[1]["k"]
    assert re.match(r"24 registers, spills \d{3} bytes and reloads \d{3}, ", str(usage))


@pytest.mark.parametrize("name", ["gather", "constructor"])
def test_a_kernel_alone_is_shown_as_among_the_others(oxide, name):
    whole, alone = (oxide("inspect", *it).split("\n") for it in ((), ("--kernel", name)))
    assert any(f"kernel {name}(" in line for line in alone)
    remaining = iter(whole)
    assert [line for line in alone if line not in remaining] == []


def test_one_kernels_checks(oxide):
    shown = oxide("inspect", "--checks", "--kernel", "gather")
    assert "constructor" not in shown and ".entry" not in shown
    assert "min(grid.x * block.x, y.len()) <= at.len()" in shown
    caret = r"src/lib.rs:9:21  bounds check\n//\|( +)let value = x.*\n//\|\1 {12}\^\n"
    assert re.search(caret + ".*remains: the index depends on a value loaded from `at`", shown)
    assert "no kernel `scatter`, only " in oxide("inspect", "--kernel", "scatter", status=1)


def test_a_saved_bundle_shows_guards_and_checks_but_reads_no_source(oxide):
    oxide("build", "--lineinfo")
    shown = oxide("inspect", "app.oxb")
    assert "<= at.len()" in shown and "src/lib.rs:9:21  index out of bounds" in shown
    assert re.search(r"(?m)^//\| /.*src/lib.rs:9$", shown) and "let value" not in shown
    assert nvidia_tools.assemble(shown, "sm_80")


def test_the_page_does_not_replace_a_source_file(oxide, crate):
    assert "not a .html file" in oxide("pipeline", "--html", "src/lib.rs", status=1)
    assert (crate / "src/lib.rs").read_bytes() == FILES["src/lib.rs"].encode()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, timeout=120_000)


def test_the_page_in_a_browser(browser, oxide, crate):
    oxide("pipeline", "--html", "out/page.html")
    page, events, address = browser.new_page(), [], (crate / "out/page.html").as_uri()
    page.set_default_timeout(120_000)
    for event in ("pageerror", "console", "dialog"):
        page.on(event, lambda it: events.append(it))
    page.on("request", lambda it: it.url == address or events.append(it))
    page.goto(address)

    def texts(selector):
        return "\n".join(page.locator(selector).all_text_contents())

    def point_at(pane, words):
        page.locator(f"#{pane} .row", has_text=words).first.hover()

    def choose(kernel):
        page.select_option("#kernels", label=page.locator("option", has_text=kernel).inner_text())

    choose("gather")
    point_at("rust", "value.sqrt()")
    assert "llvm.sqrt" in texts("#ir .lit") and "MUFU" in texts("#sass .lit")
    assert re.fullmatch(r"\s*sqrt\.rn\.f32 .*;", texts("#ptx .lit"))

    point_at("ptx", "st.global")
    assert texts("#rust .lit").strip() == "*out = helper::root(value);"
    assert "STG" in texts("#sass .exact")
    assert re.search(r"Stores %\w+, 32 bits, to global memory", texts("#explanation"))

    point_at("rust", "let source")
    assert "check remains" in texts("#rust .lit")
    page.get_by_role("button", name="gather$fast").click()
    assert "<= at.len()" in texts("#conditions")
    point_at("rust", "let source")
    assert "removed: the guard proves" in texts("#explanation")

    page.check("#with-notes")
    assert "through the read-only cache" in texts("#ptx .note")

    choose("constructor")
    point_at("rust", "assert!")
    assert "</script><img src=x>" in texts("#explanation")
    assert HOSTILE in texts("#rust .row") and "src/<b>é.rs" in texts("#rust .heading")

    page.click("#show-passes")
    stage = page.locator("#stages button", has_text=re.compile("^variants"))
    assert re.search(r"[\d.]+ ms", stage.inner_text())
    stage.click()
    assert re.search(r"(?m)^\+define .*gather\$fast", texts("#diff .plus"))
    assert page.locator("img, b").count() == 0 and events == []


def test_without_nvidias_tools_the_page_lacks_only_sass(crate):
    script = (
        "import sys, cuda.pathfinder as finder, oxide_py.cli as cli; "
        "finder.find_nvidia_binary_utility = lambda name: None; sys.exit(cli.main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", script, "pipeline", "--arch=sm_80", "--html", "bare.html"]
    result = subprocess.run(command, cwd=crate, capture_output=True, text=True, check=True)
    page = (crate / "bare.html").read_text()
    assert "pip install" in result.stderr and "pip install" in page
    assert "sqrt.rn.f32" in page and "MUFU" not in page
