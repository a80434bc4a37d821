"""Recognises a kernel in which each thread works on its own element of each slice.

Such a kernel starts with `if index < length`, uses its position only as that index, and has no
loop. It may also read a table, at a place that does not follow from the index.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import partial
from math import gcd
from typing import NamedTuple

from ..bundle.model import Kernel
from ..ir import text
from ..ir.addresses import access_bytes, address_of, root_of
from ..ir.instruction import Binary, Call, Instruction
from ..ir.model import Function, Module, reachable
from ..proof.branches import Comparison, Edge, comparisons, edges
from ..proof.context import Context, Demands, Unprovable
from ..proof.launch import LaunchProver, extent, llvm_parameters, position
from ..proof.polynomial import LIMIT, Polynomial, constant
from .purity import is_harmless, is_pure
from .slices import slices_of

ALIGN = 16  # the bytes of the widest access, and so the most elements that a thread takes
MOST_BYTES = 64  # that a thread holds of one slice

_REGISTER = "@llvm.nvvm.read.ptx."
# One instruction of inline PTX that works on its operands alone, as in libdevice's `tanhf`.
_ARITHMETIC = re.compile(r"\s*(rcp|rsqrt|sqrt|ex2|lg2|tanh|sin|cos|cvt|fma|dp[24]a)\.[^;%]*;\s*")


class Access(NamedTuple):
    instruction: Instruction
    label: str
    type: str
    offset: int  # within the thread's element


@dataclass
class Stream:
    """A slice that threads go through in order."""

    stride: int  # the bytes of a thread's element
    accesses: list[Access] = field(default_factory=list)

    def has(self, opcode: str) -> bool:
        return any(it.instruction.opcode == opcode for it in self.accesses)


class Elementwise:
    """Raises `Unprovable` for any other kernel. Its checks must have been proved."""

    def __init__(
        self, module: Module, function: Function, kernel: Kernel, prover: LaunchProver
    ) -> None:
        self._module, self._prover, self._flow = module, prover, prover.flow
        self._slices = slices_of(function, kernel)
        pairs = zip(function.parameters, llvm_parameters(kernel), strict=True)
        self._written = {it.value for it, (parameter, _) in pairs if parameter.written}
        entry = next(iter(self._flow.blocks))
        self._context = context = prover.at(entry)
        self._index = position(context, "grid", 0) * extent(context, "block", 0)
        self._index += position(context, "block", 0)

        self.limits: list[Comparison] = []  # each is `index < right`
        self.limit_edges: dict[str, Edge] = {}
        self.streams: dict[str, Stream] = {}  # by the slice's pointer
        self.indices: dict[str, str] = {}  # the values that are the thread's index, and their types

        unlimited, body = self._find_limits(entry)
        live = reachable([entry], self._live_successors)
        blocks = [it for it in self._flow.reachable if it in live]
        for label in blocks:
            for instruction in self._flow.blocks[label].instructions:
                self._admit(instruction, label, is_limited=label not in unlimited)
        if not self.limits or not self.streams:
            raise Unprovable
        self._require_position_only_as_index(blocks)
        self._require_same_traffic(blocks)
        self._require_room(prover.at(body))

    def sources(self, values: list[str], through_loads: bool = True) -> list[Instruction]:
        """The instructions that the values are computed from, short of the thread's index."""

        def operands(value: str) -> list[str]:
            instruction = None if value in self.indices else self._flow.instruction(value)
            if not instruction or (instruction.opcode == "load" and not through_loads):
                return []
            return text.names(instruction.operands)

        found = reachable(values, operands).keys() - self.indices.keys()
        return [it for name, (it, _) in self._flow.definitions.items() if name in found]

    def _live_successors(self, label: str) -> list[str]:
        """For a thread that is within all limits."""
        if label in self.limit_edges:
            return [self.limit_edges[label].target]
        proved = (it for it in edges(self._flow, label) if it.condition == str(it.taken_if).lower())
        return [it.target for it in proved] or self._flow.successors[label]

    def _find_limits(self, label: str) -> tuple[set[str], str]:
        """The blocks that come before any limit, and the first after all of them."""
        unlimited = set()
        while True:
            if not self.limits:
                unlimited.add(label)
            for edge in edges(self._flow, label):
                tests = list(comparisons(self._flow, edge.condition, edge.taken_if))
                leaves = self._flow.blocks[edge.other_target].instructions[0].opcode == "ret"
                if leaves and all(map(self._is_limit, tests)):
                    self.limits += tests
                    self.limit_edges[label] = edge
            following = self._live_successors(label)
            if len(following) != 1 or len(self._flow.predecessors[following[0]]) > 1:
                return unlimited, label
            label = following[0]

    def _is_limit(self, test: Comparison) -> bool:
        is_bound = test.predicate in ("ult", "slt") and self._is_index(test.left, test.type)
        return is_bound and all(map(self._can_come_first, self.sources([test.right])))

    def _can_come_first(self, instruction: Instruction) -> bool:
        """Whether it works on the arguments alone, of which a struct's fields are loaded."""
        if instruction.opcode == "load":
            outcome = self._read(instruction.result or "", text.split(instruction.operands)[0])
            return bool(outcome and outcome[0].known)
        is_uniform = instruction.opcode != "phi" and _REGISTER not in instruction.operands
        return is_uniform and is_harmless(self._module, instruction)

    def _read(self, value: str, kind: str) -> tuple[Polynomial, Demands] | None:
        read = partial(self._prover.values.read, self._context, value, kind)
        return self._prover.ledger.apart(read)

    def _is_index(self, value: str, kind: str) -> bool:
        outcome = self._read(value, kind)
        return bool(outcome and outcome[0] == self._index and self._prover.ledger.accept(outcome))

    def _admit(self, instruction: Instruction, label: str, is_limited: bool) -> None:
        if instruction.opcode == "call" and not self._is_arithmetic(instruction.call()):
            raise Unprovable
        if instruction.opcode in ("alloca", "atomicrmw", "cmpxchg", "fence", "unreachable"):
            raise Unprovable
        if instruction.opcode not in ("load", "store"):
            return
        value, operand = text.split(instruction.operands)[:2]
        kind, pointer = text.words(value)[0], text.words(operand)[-1]
        if not (size := access_bytes(kind)):
            raise Unprovable
        if instruction.opcode == "load" and self._is_table(pointer):
            return
        base, offset = self._offset(pointer)
        within = offset.terms.get((), 0)
        stride = next((it for monomial, it in offset if monomial), 0)
        if stride > MOST_BYTES:
            raise Unprovable
        stream = self.streams.setdefault(base, Stream(stride))
        if offset != self._index * stream.stride + within or not 0 <= within <= stride - size:
            raise Unprovable
        if not is_limited:  # the launch's extra threads would make this access too
            raise Unprovable
        stream.accesses.append(Access(instruction, label, kind, within))

    def _is_arithmetic(self, call: Call) -> bool:
        if call.assembly is None:
            return is_pure(self._module, call) or call.callee == "@llvm.assume"
        return "sideeffect" not in call.callee and bool(_ARITHMETIC.fullmatch(call.assembly))

    def _is_table(self, pointer: str) -> bool:
        root = root_of(self._flow, pointer)
        sources = self.sources([pointer], through_loads=False)
        is_input = not self._flow.instruction(root) and root not in self._written
        return is_input and not any(_REGISTER in it.operands for it in sources)

    def _offset(self, pointer: str) -> tuple[str, Polynomial]:
        """The slice that it points into, and how many bytes."""
        offset = constant(0)
        while address := address_of(self._flow.instruction(pointer)):
            pointer = address.base
            offset += (
                self._prover.values.read(self._context, address.position, "i64") * address.stride
            )
        if pointer not in self._slices:
            raise Unprovable
        return pointer, offset

    def _require_position_only_as_index(self, blocks: list[str]) -> None:
        code = [it for label in blocks for it in self._flow.blocks[label].instructions]
        for instruction in code:
            if instruction.result and instruction.opcode in ("add", "or"):
                kind = Binary.parse(instruction.operands).type
                if self._is_index(instruction.result, kind):
                    self.indices[instruction.result] = kind
        effects = [name for it in code if not it.result for name in text.names(it.operands)]
        if any(_REGISTER in it.operands for it in self.sources(effects)):
            raise Unprovable

    def _require_same_traffic(self, blocks: list[str]) -> None:
        """Elements move whole, so every path must read some of each input and write all outputs."""
        moved: dict[str, set[tuple[str, int | None]]] = {label: set() for label in blocks}
        wanted: set[tuple[str, int | None]] = set()  # a slice's byte that is stored, or any load
        for base, stream in self.streams.items():
            for instruction, label, kind, offset in stream.accesses:
                if instruction.opcode == "store":
                    moved[label] |= {(base, offset + it) for it in range(access_bytes(kind))}
                    wanted |= {(base, it) for it in range(stream.stride)}
                else:
                    moved[label].add((base, None))
                    wanted.add((base, None))
        arriving: dict[str, set[tuple[str, int | None]]] = {}
        for label in blocks:
            so_far = arriving.get(label, set()) | moved[label]
            for successor in self._live_successors(label):
                arriving[successor] = arriving.get(successor, so_far) & so_far
            if not self._flow.successors[label] and so_far != wanted:
                raise Unprovable

    def _require_room(self, within_limits: Context) -> None:
        small = partial(self._prover.values.small, self._context)
        for base, stream in self.streams.items():  # an element is read to its end
            length, element_bytes = self._slices[base]
            unit = gcd(stream.stride, element_bytes)
            end = (self._index + 1) * (stream.stride // unit)
            within_limits.require(end - small(length, "i64") * (element_bytes // unit))
        first, *_ = [small(it.right, it.type) for it in self.limits]
        block = extent(self._context, "block", 0)
        threads = extent(self._context, "grid", 0) * block
        # Coarsened, the launch grows by up to a block; its extra threads must have nothing to do.
        self._context.require(first - threads)
        self._context.require(threads + ALIGN * block.most - (LIMIT - 1))
