"""What `inspect` says of each check is what the shipped PTX does."""

import re
from functools import cache
from pathlib import Path

import pytest

from oxide_py import compiler
from oxide_py.explorer import listing, program
from oxide_py.explorer.checks import entry_symbols
from oxide_py.options import Options

SOURCE = Path(__file__).with_name("checks.rs")
FIXTURES = Path(__file__).parents[2] / "fixtures"
EXPECTED = {
    number: line.partition(" // ")[2]
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
    if " // " in line
}


@cache
def explained(path=SOURCE, **options):
    bundle = compiler.build_path(path, Options(**options))
    return program.explain(path, Options(**options), bundle, bundle.images[0])


def fates(code, entry):
    """By line, in each kernel's entry of this rank."""
    return {
        check.place.line: str(check.fates[entry_symbols(kernel)[entry]])
        for kernel in code.kernels
        for check in code.checks[kernel.symbol]
    }


@pytest.mark.parametrize("line", EXPECTED)
def test_the_fate_of_a_check_and_its_reason(line):
    assert re.match(EXPECTED[line], fates(explained(), 0)[line])


def test_no_other_check_is_reported():
    assert fates(explained(), 0).keys() == EXPECTED.keys()


def test_what_a_guard_removes_remains_in_the_general_entry():
    guarded = [line for line, fate in EXPECTED.items() if "the guard" in fate]
    general, alone = fates(explained(), -1), fates(explained(variants=False), 0)
    for line in guarded:
        assert re.match("remains.*takes any launch", general[line])
        assert re.match("remains.*has no such variant", alone[line])


@pytest.mark.parametrize("path", [SOURCE, FIXTURES / "panics/messages.rs"], ids=lambda it: it.stem)
def test_the_checks_said_to_be_left_are_the_sites_that_the_ptx_reports(path):
    code = explained(path)
    lines = listing.by_function(code.ptx)
    bodies = {name: "\n".join(it.text for it in own) for name, own in lines.items()}
    for kernel in code.kernels:
        for entry in entry_symbols(kernel):
            called = re.findall(r"call(?:\.uni)? (?:\(\w+\), )?([\w$]+)", bodies[entry])
            ptx = "\n".join(bodies[it] for it in {entry, *called})
            # A range check adds the kind of its failure to its first site's number.
            numbers = re.findall(r"begin inline asm\s+mov.u32 %r\d+, (\d+);", ptx)
            assert len(numbers) == len(re.findall(r"call\S* oxide_panic", ptx))
            shipped = {code.image.panic_sites[int(it)][1:4] for it in numbers}
            checks = code.checks[kernel.symbol]
            said = {it.place for it in checks if it.fates[entry].state != "removed"}
            assert said == shipped != set()


def test_every_instruction_of_an_entry_has_a_line_of_the_program():
    code = explained()
    entries = {it for kernel in code.kernels for it in entry_symbols(kernel)}
    lines = [it for it in code.ptx if it.function in entries and listing.is_instruction(it.text)]
    assert {it.place.file for it in lines if it.place} == {"checks.rs"}
    assert sum(it.place is None for it in lines) < len(lines) / 20
    for opcode, source in (("shfl", "shuffle_xor"), ("bar", "sync_threads"), ("div", "/=")):
        places = [it.place for it in lines if it.text.strip().startswith(opcode)]
        assert places and all(source in code.sources.line(it) for it in places)


def test_a_line_that_the_twin_lacks_gets_no_place():
    def lines(*texts):
        return [listing.Line(it, "f") for it in texts]

    twin = lines("ld %r1;", ".loc 1 2 3", "mul %r2, %r1;", "st %r2;")
    twin = [it._replace(place=listing.Place("a.rs", at)) for at, it in enumerate(twin, 1)]
    shipped = lines("ld %r7;", "add %r8, %r7;", "st %r8;")
    carried = listing.carry(shipped, twin)
    assert [it.text for it in carried] == [it.text for it in shipped]
    assert [it.place and it.place.line for it in carried] == [1, None, 4]
