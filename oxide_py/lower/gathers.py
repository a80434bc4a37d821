"""Puts off the checks on indices that a loop loads from memory, as in `x[columns[j]]`.

No guard can know those, and a branch for each would make every load wait for the one before. A
loop that only reads needs none: once an index is out of bounds it reads element 0 instead, and at
its end it starts over in the copy with all the checks, which panics where the source says.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..ir import text
from ..ir.addresses import Address, access_bytes, address_of, root_of
from ..ir.flow import Flow, Loop
from ..ir.instruction import Instruction, Phi
from ..ir.model import Block, Function, Module, reachable
from ..proof.branches import Edge, always_take, comparisons, edges
from ..proof.context import Unprovable
from ..proof.prover import Prover
from .purity import is_harmless
from .slices import Slice

_ORDERED = ("atomic", "volatile")


class Gather(NamedTuple):
    label: str
    edge: Edge
    addresses: list[Instruction]


def find_gathers(
    module: Module,
    prover: Prover,
    loop: Loop,
    checks: list[tuple[str, Edge]],
    slices: Mapping[str, Slice],
) -> list[Gather]:
    """The loop's unproven checks, if it is safe to run on past them. Adds the demands for that."""
    flow = prover.flow
    code = [(it, label) for label in _path(prover, loop) for it in flow.blocks[label].instructions]
    prover.require_end(loop)  # or a failed check might never be reported
    gathers: dict[tuple[str, str], Gather] = {}
    for label, edge in checks:
        (predicate, _, index, length), *more = comparisons(flow, edge.condition, edge.taken_if)
        if predicate != "ult" or more or (index, length) in gathers:
            raise Unprovable
        gathers[index, length] = Gather(label, edge, [])
    for instruction, label in code:
        if instruction.opcode == "load" and instruction.operands.split()[0] not in _ORDERED:
            element, address, (length, _) = _element(prover, instruction, slices)
            context = prover.at(label)
            last = prover.values.small(context, length, "i64") - 1
            gather = gathers.get((address.position, length))
            if gather and flow.dominates(gather.edge.target, flow.definitions[element][1]):
                context.require(-last)
                gather.addresses.append(flow.definitions[element][0])
            else:
                context.require(prover.values.small(context, address.position, "i64") - last)
        elif not is_harmless(module, instruction):
            raise Unprovable
    return list(gathers.values())


def _path(prover: Prover, loop: Loop) -> list[str]:
    """The loop's blocks, if they branch only to panic, and no loaded value decides its end."""
    flow, checked = prover.flow, dict(prover.checks())
    path = [label for label in flow.reachable if label in loop.blocks]
    if loop.children or loop.latch in checked or not edges(flow, loop.latch):
        raise Unprovable
    if any(len(flow.successors[it]) > 1 and it not in (*checked, loop.latch) for it in path):
        raise Unprovable

    def operands(value: str) -> list[str]:
        return text.names(flow.definitions[value][0].operands) if flow.varies(value, loop) else []

    sources = reachable([edges(flow, loop.latch)[0].condition], operands)
    if any(flow.varies(it, loop) and flow.definitions[it][0].opcode == "load" for it in sources):
        raise Unprovable
    return path


def _element(
    prover: Prover, load: Instruction, slices: Mapping[str, Slice]
) -> tuple[str, Address, Slice]:
    """The pointer to the element of a slice that it reads, or reads a field of."""
    kind, pointer = text.split(load.operands)[:2]
    pointer, offset = pointer.removeprefix("ptr "), 0
    if not (found := slices.get(root_of(prover.flow, pointer))):
        raise Unprovable
    address = address_of(prover.flow.instruction(pointer))
    if address and address.stride == 1 and address.position in map(str, range(found.element_bytes)):
        offset = int(address.position)
        pointer, address = address.base, address_of(prover.flow.instruction(address.base))
    if not address or address.base not in slices or address.stride != found.element_bytes:
        raise Unprovable
    if not 0 < access_bytes(kind) <= found.element_bytes - offset:
        raise Unprovable
    return pointer, address, found


def put_off(
    function: Function, flow: Flow, loop: Loop, gathers: list[Gather], again: str, prefix: str
) -> None:
    """Rewrites the loop, which goes on to the block `again` if a check has failed."""
    first = passed = f"%{prefix}.passed"
    for number, (label, edge, addresses) in enumerate(gathers):
        instructions, name = flow.blocks[label].instructions, f"%{prefix}.{number}"
        lines = [
            f"{name}.frozen = freeze i1 {edge.condition}",
            f"{name}.within = icmp eq i1 {name}.frozen, {str(edge.taken_if).lower()}",
            f"{name} = and i1 {passed}, {name}.within",
        ]
        if addresses:
            lines += _index_or_zero(flow, text.split(addresses[0].operands)[-1], name)
        instructions[-1:-1] = map(instructions[-1].beside, lines)
        for address in dict.fromkeys(addresses):
            address.operands = f"{address.operands.rpartition(', ')[0]}, i64 {name}.index"
        always_take(flow, label, edge)
        passed = name
    phi = Phi("i1", [("true", loop.preheader), (passed, loop.latch)])
    flow.blocks[loop.header].instructions.insert(0, Instruction(first, "phi", str(phi)))

    [after] = (it for it in flow.successors[loop.latch] if it != loop.header)
    branch, end = flow.blocks[loop.latch].instructions[-1], f"%{prefix}.end"
    branch.operands = text.replace(branch.operands, {after: end})
    verdict = branch.beside(f"br i1 {passed}, label {after}, label {again}")
    function.blocks.append(Block(end[1:], [verdict]))
    for instruction in flow.blocks[after].instructions:
        if instruction.opcode == "phi":
            instruction.operands = text.replace(instruction.operands, {loop.latch: end})


def _index_or_zero(flow: Flow, index: str, passed: str) -> list[str]:
    """An index of 32 bits stays so. It is below 2^31, and ptxas does better with a signed one."""
    source = flow.instruction(index.removeprefix("i64 "))
    if not source or source.opcode != "zext" or text.words(source.operands)[-4] != "i32":
        return [f"{passed}.index = select i1 {passed}, {index}, i64 0"]
    return [
        # LLVM would widen a plain `select`.
        f'{passed}.short = call i32 asm "selp.b32 $0, $1, 0, $2;", "=r,r,b"'
        f"(i32 {text.words(source.operands)[-3]}, i1 {passed}) nounwind willreturn memory(none)",
        f"{passed}.index = sext i32 {passed}.short to i64",
    ]
