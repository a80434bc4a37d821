"""Works out cheap registers again after a stop, so that they need not be kept in memory.

These are the indices and addresses that come from a thread's coordinates and the kernel's
arguments alone. Each has one instruction that writes it, and so one value in a thread.
"""

from __future__ import annotations

from .flow import Flow, Step
from .syntax import Register, Variable

INDEX_OPCODES = {"mov", "cvt", "cvta", "add", "sub", "mul", "mad", "shl", "shr", "and", "or"}
_LONGEST_RECIPE = 16  # steps


def recompute_after_stops(flow: Flow, parameters: list[Variable]) -> None:
    """Adds the steps to each resume point. Call before live registers are found."""
    if not flow.has_stops or flow.yields:  # a polling loop that wrote more would not seem to spin
        return
    recipes = _find_recipes(flow, parameters)
    needed = flow.needed_before_stops()
    for block in flow.resume_points[1:]:
        wanted = [recipes[r] for r in flow.members(needed[block]) if r in recipes]
        block.steps[:0] = dict.fromkeys(step for recipe in wanted for step in recipe)


def _find_recipes(flow: Flow, parameters: list[Variable]) -> dict[Register, list[Step]]:
    """For each such register, the steps that make it from nothing."""
    recipes: dict[Register, list[Step]] = {}
    writers = flow.writer_counts()
    for step in flow.steps():
        if (
            [writers[register] for register in step.writes] == [1]
            and all(register in recipes for register in step.reads)
            and _is_cheap(step, parameters)
        ):
            recipe = [*dict.fromkeys(s for r in step.reads for s in recipes[r]), step]
            if len(recipe) <= _LONGEST_RECIPE:
                recipes[step.writes[0]] = recipe
    return recipes


def _is_cheap(step: Step, parameters: list[Variable]) -> bool:
    opcode = step.instruction.opcode
    if opcode == "ld":
        return all(source in parameters for source in step.sources)
    return (opcode in INDEX_OPCODES or opcode == "setp") and not step.reads_clock
