"""Reads address arithmetic: a base pointer, and an index that is scaled by an element's size."""

from __future__ import annotations

import re
from typing import NamedTuple

from . import text
from .flow import Flow
from .instruction import Instruction

SCALAR_BYTES = {"i8": 1, "i16": 2, "half": 2, "bfloat": 2, "i32": 4, "float": 4}
SCALAR_BYTES |= {"i64": 8, "double": 8, "ptr": 8, "i128": 16}

_VECTOR = re.compile(r"<(\d+) x (\w+)>")
_ELEMENT = re.compile(r"(?:[a-z]+ )*((?:\[\d+ x )*)(\w+)\]*")


class Address(NamedTuple):
    base: str
    position: str  # the index, an i64
    stride: int


def access_bytes(kind: str) -> int:
    """The size of a scalar or a vector of them; 0 for any other type."""
    if vector := _VECTOR.fullmatch(kind):
        return int(vector[1]) * SCALAR_BYTES.get(vector[2], 0)
    return SCALAR_BYTES.get(kind, 0)


def address_of(instruction: Instruction | None) -> Address | None:
    """If it is a `getelementptr` with one index, as rustc's are."""
    if not instruction or instruction.opcode != "getelementptr":
        return None
    element, base, *indices = text.split(instruction.operands)
    match = _ELEMENT.fullmatch(element)
    if not match or match[2] not in SCALAR_BYTES or len(indices) != 1:
        return None
    if (
        not indices[0].startswith("i64 ")
        or not base.startswith("ptr ")
        or "ptr addrspace(" in base[:14]
    ):
        return None
    stride = SCALAR_BYTES[match[2]]
    for count in re.findall(r"\d+", match[1]):
        stride *= int(count)
    return Address(base[4:], indices[0][4:], stride)


def root_of(flow: Flow, pointer: str) -> str:
    """What is left of a pointer without its offsets."""
    while (instruction := flow.instruction(pointer)) and instruction.opcode == "getelementptr":
        pointer = text.split(instruction.operands)[1].removeprefix("ptr ")
    return pointer
