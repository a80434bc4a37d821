"""Lets one thread do the work of several, so that an elementwise kernel moves 16 bytes at a time.

The thread loads all its elements, runs the kernel on each of those copies, and stores the results.
The host launches that many times fewer blocks.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import gcd

from ..bundle.model import Kernel
from ..ir import text
from ..ir.addresses import access_bytes
from ..ir.copy import copy_function
from ..ir.flow import Flow
from ..ir.instruction import Instruction, Operand
from ..ir.model import Block, Function, Module
from ..ir.parse import parse
from ..proof.branches import always_take
from ..proof.context import Unprovable
from ..proof.launch import LaunchProver
from .elementwise import ALIGN, MOST_BYTES, Elementwise, Stream
from .slices import slices_of
from .unroll import loop_hint

_MOST_INSTRUCTIONS = 1000  # in all the copies together
_REGISTER = "@llvm.nvvm.read.ptx.sreg."
_INDEX = "%thread-index"


def coarsen(module: Module, function: Function, kernel: Kernel, prover: LaunchProver) -> int:
    """Adds the function to the module as a coarsened entry, and gives the factor; or gives 0."""

    def recognise() -> tuple[Elementwise, int]:
        shape = Elementwise(module, function, kernel, prover)
        return shape, _factor(function, shape)

    if not (found := prover.ledger.attempt(recognise)):
        return 0
    shape, factor = found
    alone = _for_one_index(module, function, shape, "alone")
    staged = _for_one_index(module, function, shape, "staged")
    _use_copies(function, staged, shape)
    slices = slices_of(function, kernel)
    function.parameters = [
        it._replace(attributes=f"{it.attributes} align {ALIGN}") if it.value in slices else it
        for it in function.parameters
    ]
    function.body = _entry(module, function, shape, factor, alone.name, staged.name)
    module.functions |= {it.name: it for it in (function, alone, staged)}
    module.add(
        parse("\n".join(f"declare i32 {_REGISTER}{it}.x()" for it in ("tid", "ntid", "ctaid")))
    )
    return factor


def _factor(function: Function, shape: Elementwise) -> int:
    """The fewest elements that fill whole accesses to one slice, if that is not too much."""
    strides = [it.stride for it in shape.streams.values()]
    size = sum(1 for _ in function.instructions())
    factor = min(ALIGN // gcd(ALIGN, it) for it in strides)
    while factor * size > _MOST_INSTRUCTIONS or factor * max(strides) > MOST_BYTES:
        factor //= 2
        if factor < 2:
            raise Unprovable
    return factor


def _for_one_index(module: Module, function: Function, shape: Elementwise, role: str) -> Function:
    """The kernel as a function of its index."""
    element = copy_function(
        module, function, text.spell("@", f"{text.plain(function.name)}.{role}")
    )
    element.linkage, element.prefix, element.attributes = "internal", [], ["alwaysinline"]
    element.parameters = [Operand(it.type, it.value) for it in function.parameters]
    element.parameters.append(Operand("i64", _INDEX))
    for instruction in element.instructions():
        if shape.indices.get(instruction.result or "") == "i32":
            instruction.become("trunc", f"i64 {_INDEX} to i32")
        elif instruction.result in shape.indices:
            instruction.become("add", f"i64 {_INDEX}, 0")
    return element


def _use_copies(original: Function, staged: Function, shape: Elementwise) -> None:
    """Makes it take a pointer to a copy of each of its elements, which are within all limits."""
    twins = dict(zip(original.instructions(), staged.instructions(), strict=True))
    flow, fields = Flow(staged), {}
    for label, edge in shape.limit_edges.items():
        always_take(flow, label, edge)
    for number, stream in enumerate(shape.streams.values()):
        staged.parameters.append(Operand("ptr", f"%element-{number}"))
        for instruction, _, _, offset in stream.accesses:
            name = f"%element-{number}-{offset}"
            fields[name] = f"{name} = getelementptr i8, ptr %element-{number}, i64 {offset}"
            value, _, *rest = text.split(instruction.operands)
            twins[instruction].become(instruction.opcode, ", ".join([value, f"ptr {name}", *rest]))
    start = staged.blocks[0].instructions
    start[:0] = map(start[-1].beside, fields.values())


def _entry(
    module: Module, function: Function, shape: Elementwise, factor: int, alone: str, staged: str
) -> list[Block]:
    source = function.blocks[0].instructions[-1]
    arguments = "".join(f"{it.type} {it.value}, " for it in function.parameters)
    streams = list(enumerate(shape.streams.items()))
    start = [
        *(
            f"%copy-{at} = alloca [{it.stride * factor} x i8], align {ALIGN}"
            for at, (_, it) in streams
        ),
        *(f"%wide-{it} = call i32 {_REGISTER}{it}.x()" for it in ("tid", "ntid", "ctaid")),
        "%wide-block = mul nuw nsw i32 %wide-ctaid, %wide-ntid",
        "%wide-thread = add nuw nsw i32 %wide-block, %wide-tid",
        f"%wide-first = mul nuw nsw i32 %wide-thread, {factor}",
        "%wide-0 = zext nneg i32 %wide-first to i64",
        f"%wide-last = add nuw nsw i32 %wide-first, {factor - 1}",
        *(f"%wide-{it} = add nuw nsw i64 %wide-0, {it}" for it in range(1, factor)),
    ]
    is_whole = "true"
    for number, (limit, kind) in enumerate(
        dict.fromkeys((it.right, it.type) for it in shape.limits)
    ):
        narrowed = f"trunc i64 {limit} to i32" if kind == "i64" else f"add i32 {limit}, 0"
        start += [
            f"%wide-limit{number} = {narrowed}",
            f"%wide-within{number} = icmp ult i32 %wide-last, %wide-limit{number}",
            f"%wide-all{number} = select i1 {is_whole}, i1 %wide-within{number}, i1 false",
        ]
        is_whole = f"%wide-all{number}"

    whole = [line for at, stream in streams for line in _transfer(at, *stream, factor, "load")]
    for lane in range(factor):
        whole += (
            f"%lane-{lane}-{at} = getelementptr i8, ptr %copy-{at}, i64 {lane * it.stride}"
            for at, (_, it) in streams
        )
        elements = "".join(f", ptr %lane-{lane}-{at}" for at, _ in streams)
        whole.append(f"call void {staged}({arguments}i64 %wide-{lane}{elements})")
    whole += (line for at, stream in streams for line in _transfer(at, *stream, factor, "store"))

    blocks = {
        "wide-start": [*start, f"br i1 {is_whole}, label %wide-whole, label %wide-part"],
        "wide-whole": [*whole, "ret void"],
        "wide-part": [
            "%wide-index = phi i64 [ %wide-0, %wide-start ], [ %wide-next, %wide-part ]",
            f"call void {alone}({arguments}i64 %wide-index)",
            "%wide-next = add nuw nsw i64 %wide-index, 1",
            f"%wide-more = icmp ult i64 %wide-index, %wide-{factor - 1}",
            "br i1 %wide-more, label %wide-part, label %wide-end",
        ],
        "wide-end": ["ret void"],
    }
    body = [Block(label, list(map(source.beside, lines))) for label, lines in blocks.items()]
    # The limits are computed from the arguments alone, so they can come first.
    limits: list[Instruction] = shape.sources([it.right for it in shape.limits])
    body[0].instructions[:0] = map(replace, limits)
    body[2].instructions[-1].metadata["llvm.loop"] = loop_hint(
        module, '!"llvm.loop.unroll.disable"'
    )
    return body


def _transfer(number: int, base: str, stream: Stream, factor: int, opcode: str) -> Iterator[str]:
    """Moves a thread's elements into its copy, or out of it, as vectors of their smallest part."""
    if not stream.has(opcode):
        return
    total = stream.stride * factor
    width = gcd(ALIGN, total)
    part = min((it.type for it in stream.accesses), key=access_bytes)
    if not part.isalnum() or width % access_bytes(part):
        part = "i8"
    vector = f"<{width // access_bytes(part)} x {part}>"
    first = f"%{opcode}-{number}"
    yield f"{first} = getelementptr inbounds [{stream.stride} x i8], ptr {base}, i64 %wide-0"
    for offset in range(0, total, width):
        memory, copy, value = (f"{first}-{offset}-{it}" for it in ("memory", "copy", "value"))
        origin, destination = (memory, copy) if opcode == "load" else (copy, memory)
        yield f"{memory} = getelementptr inbounds i8, ptr {first}, i64 {offset}"
        yield f"{copy} = getelementptr inbounds i8, ptr %copy-{number}, i64 {offset}"
        yield f"{value} = load {vector}, ptr {origin}, align {width}"
        yield f"store {vector} {value}, ptr {destination}, align {width}"
