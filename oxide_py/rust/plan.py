"""A crate's plan: its built dependencies, and the rustc commands that remain for the crate itself.

Cargo makes the plan. It is kept, so an edit to the crate's own sources needs no cargo.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from .. import cache
from ..hand_back import hand_back
from . import inputs
from .library import Library
from .session import Command, Session


class Plan(NamedTuple):
    name: str
    commands: list[Command]  # the library's before the binary's
    dependencies: list[str]  # their IR
    host_commands: list[Command]  # as `commands`, if an executable is wanted


def load_or_make(session: Session, library: Library, package: Path, work: Path) -> Plan:
    """The caller holds the lock on `work`, where the plan's files lie."""
    entry = work / "plan.json"
    request = [*session.options.features, session.options.bin, session.executable]
    kept = cache.read_json(entry)
    if kept and (kept["request"], kept["fingerprint"]) == (
        request,
        inputs.fingerprint(kept["inputs"]),
    ):
        session.inputs.include(kept["inputs"])
        name, device, dependencies, host = kept["plan"]
        return Plan(name, [Command(*c) for c in device], dependencies, [Command(*c) for c in host])

    hand_back()
    from .planner import make_plan

    entry.unlink(missing_ok=True)  # cargo is about to overwrite what it refers to
    plan = make_plan(session, library, package, work)
    if taken := session.inputs.snapshot():
        snapshot, fingerprint = taken
        kept = {"plan": plan, "request": request, "inputs": snapshot, "fingerprint": fingerprint}
        cache.write_json(entry, kept)
    return plan
