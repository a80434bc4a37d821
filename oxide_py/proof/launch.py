"""Proofs about a whole kernel, whose guard the host checks against the arguments and the shape."""

from __future__ import annotations

import re

from ..bundle.model import Kernel, Parameter, Step
from ..ir import text
from ..ir.flow import Flow
from ..ir.model import Function
from .context import Context
from .guards import Arithmetic
from .polynomial import LIMIT, Atom, Polynomial, constant
from .prover import Prover, essential

_REGISTER = re.compile(r"@llvm\.nvvm\.read\.ptx\.sreg\.(n?)(tid|ctaid)\.([xyz])\(")
_MOST = {"block": (1024, 1024, 64), "grid": (LIMIT - 1, 65535, 65535)}


def llvm_parameters(kernel: Kernel) -> list[tuple[Parameter, int]]:
    """For each of the entry's LLVM parameters, the Rust one and its offset among the arguments."""
    return [
        (parameter, parameter.offset + offset)
        for parameter in kernel.parameters
        for offset in (
            [field.offset for field in parameter.type.fields]
            if parameter.type.kind == "slice"
            else [0]
        )
    ]


class LaunchProver(Prover):
    def __init__(self, function: Function, kernel: Kernel) -> None:
        pairs = list(zip(function.parameters, llvm_parameters(kernel), strict=True))
        self._scalars = {it.value: at for it, (_, at) in pairs if it.type != "ptr"}
        self._structs = {
            it.value: at
            for it, (_, at) in pairs
            if "byval(" in it.attributes and "readonly" in it.attributes.split()
        }
        self._flow = Flow(function)
        super().__init__(self._flow, None, self._given)

    def guard(self) -> tuple[Step, ...]:
        """For all that has been proved so far."""
        arithmetic = Arithmetic(_read_input)
        arithmetic.require(essential(self.ledger.demands))
        return tuple(arithmetic.steps)

    def small_parameters(self) -> list[str]:
        """Those that the guard keeps below 2^31."""
        read = {
            it.operands[0]
            for demand in self.ledger.demands
            for it in demand.atoms()
            if it.kind == "input"
        }
        return [name for name, offset in self._scalars.items() if offset in read]

    def _given(self, context: Context, value: str, kind: str) -> Polynomial | None:
        size = int(kind[1:]) // 8
        if value in self._scalars:
            return context.input(self._scalars[value], size)
        instruction = self._flow.instruction(value)
        if instruction and instruction.opcode == "load":
            offset = self._argument_offset(text.split(instruction.operands)[1].removeprefix("ptr "))
            return None if offset is None else context.input(offset, size)
        if instruction and (register := _REGISTER.search(instruction.operands)):
            level, axis = "block" if register[2] == "tid" else "grid", "xyz".index(register[3])
            return (extent if register[1] else position)(context, level, axis)
        return None

    def _argument_offset(self, pointer: str) -> int | None:
        instruction = self._flow.instruction(pointer)
        if not instruction or instruction.opcode != "getelementptr":
            return self._structs.get(pointer)
        element, base, *indices = text.split(instruction.operands)
        start, offset = self._structs.get(base.removeprefix("ptr ")), indices[-1].split()[-1]
        is_fixed = element.split()[-1] == "i8" and len(indices) == 1 and offset.isdigit()
        return start + int(offset) if start is not None and is_fixed else None


class WholeTablesProver(LaunchProver):
    """Also demands 256 entries of a table that a byte indexes, which many launches will lack."""

    def _given(self, context: Context, value: str, kind: str) -> Polynomial | None:
        instruction = self._flow.instruction(value)
        if instruction and instruction.opcode == "zext":
            source, byte = text.words(instruction.operands)[-4:-2]
            if source == "i8":
                return context.atoms.get("byte", byte, constant(256), known=False, span=(0, 255))
        return super()._given(context, value, kind)


def extent(context: Context, level: str, axis: int) -> Polynomial:
    """The number of threads in a "block", or of blocks in the "grid"."""
    return context.atoms.get(level, axis, known=True, span=(1, _MOST[level][axis]))


def position(context: Context, level: str, axis: int) -> Polynomial:
    count, most = extent(context, level, axis), _MOST[level][axis] - 1
    return context.atoms.get("position", count, known=False, span=(0, most))


def _read_input(atom: Atom) -> Step:
    numbers = [it for it in atom.operands if isinstance(it, int)]
    return Step("argument" if atom.kind == "input" else atom.kind, *numbers)
