"""The body of a bundle: the model as nested tag-length-value records.

`SCHEMA` is the whole mapping. To add an optional field, give it a default in the model and an
unused tag here: old readers skip it, and old bundles read as the default. Never reuse a tag.
"""

from __future__ import annotations

import struct
from functools import partial
from typing import Any, get_args

from ..errors import BundleError
from .deferred import Deferred
from .model import (
    Bundle,
    Field,
    Generic,
    Image,
    Kernel,
    Kind,
    PanicSite,
    Parameter,
    Static,
    Step,
    Type,
    Variant,
)

MAX_RECORDS = 1 << 22
MAX_TYPE_DEPTH = 100
MAX_TYPE_PARTS = 1 << 20  # of one type, written out as a tree
MAX_ARGUMENT_BYTES = 32764  # CUDA's own limit

_HEAD = struct.Struct("<HI")  # tag, length of the value
_NUMBER_BYTES = 16
_SMALL_BYTES = 64

# The kinds of value. A class of the model stands for its records, except that a `Type` is written
# once, in a table, and is its index there wherever it is used.
NUMBER, FLAG, TEXT, C_TEXT, PIECE = "number", "flag", "text", "C text", "piece"

# For each class, tag: (field, kind). A list around the kind marks a field that repeats.
SCHEMA: dict[Any, dict[int, tuple[str, Any]]] = {
    Bundle: {
        2: ("name", TEXT),
        3: ("kernels", [Kernel]),
        4: ("images", [Image]),
        5: ("statics", [Static]),
        6: ("generics", [Generic]),
    },
    Generic: {
        1: ("name", TEXT),
        2: ("variables", [TEXT]),
        3: ("constants", [TEXT]),
        4: ("parameters", [TEXT]),
        5: ("listed", [TEXT]),
    },
    Type: {
        1: ("kind", TEXT),
        2: ("name", TEXT),
        3: ("size", NUMBER),
        4: ("align", NUMBER),
        5: ("element", Type),
        6: ("count", NUMBER),
        7: ("fields", [Field]),
        8: ("tag", Field),
        9: ("mutable", FLAG),
        10: ("raw", FLAG),
    },
    Field: {1: ("name", TEXT), 2: ("offset", NUMBER), 3: ("type", Type), 4: ("tag_value", NUMBER)},
    Kernel: {
        1: ("name", TEXT),
        2: ("symbol", TEXT),
        3: ("parameters", [Parameter]),
        4: ("argument_bytes", NUMBER),
        5: ("argument_align", NUMBER),
        6: ("dimensions", NUMBER),
        7: ("max_threads", NUMBER),
        8: ("shared_bytes", NUMBER),
        9: ("dynamic_shared", FLAG),
        10: ("unbounded_stack", FLAG),
        20: ("cooperative", FLAG),
        21: ("variants", [Variant]),
    },
    Variant: {
        1: ("symbol", TEXT),
        2: ("guard", [Step]),
        3: ("disjoint", FLAG),
        4: ("align", NUMBER),
        5: ("coarsening", NUMBER),
    },
    Step: {1: ("operation", TEXT), 2: ("left", NUMBER), 3: ("right", NUMBER)},
    Parameter: {1: ("name", TEXT), 2: ("type", Type), 3: ("offset", NUMBER), 4: ("written", FLAG)},
    Static: {1: ("name", TEXT), 2: ("symbol", TEXT), 3: ("space", TEXT), 4: ("type", Type)},
    Image: {2: ("target", TEXT), 3: ("ptx", C_TEXT), 4: ("panic_sites", [PanicSite])},
    PanicSite: {
        1: ("message", [PIECE]),
        2: ("file", TEXT),
        3: ("line", NUMBER),
        4: ("column", NUMBER),
        5: ("kernels", [TEXT]),
    },
}

# Most of a bundle's records, which only a kernel's first launch or a panic needs.
_DEFERRED = ("variants", "panic_sites")

# Two records that the model has no field for.
_TYPE_TABLE_ENTRY = 1  # in a Bundle, before its first use
_TARGET_TAG = 1  # in an Image: 80 for sm_80, so that a thin reader need not parse names


def write(bundle: Bundle) -> bytes:
    writer = _Writer()
    body = writer.members(bundle)
    return b"".join(_record(_TYPE_TABLE_ENTRY, entry) for entry in writer.table) + body


def read(data: memoryview, lazily: bool = False) -> Bundle:
    bundle: Bundle = _Reader(_DEFERRED if lazily else ()).members(Bundle, data)
    if not bundle.images:
        raise _malformed("it has no image")
    for kernel in bundle.kernels:
        if kernel.argument_bytes > MAX_ARGUMENT_BYTES:
            raise _malformed(f"`{kernel.name}` has over {MAX_ARGUMENT_BYTES} bytes of arguments")
        for parameter in kernel.parameters:
            if parameter.offset + _extent(parameter.type) > kernel.argument_bytes:
                raise _malformed(f"`{parameter.name}` lies outside `{kernel.name}`'s arguments")
    return bundle


def _extent(type_: Type) -> int:
    """A parameter's bytes. A slice goes field by field, so its tail padding is left out."""
    if type_.kind == "slice":
        return max(field.offset + field.type.size for field in type_.fields)
    return type_.size


def _malformed(cause: str) -> BundleError:
    return BundleError(f"the bundle is malformed: {cause}")


def _record(tag: int, value: bytes) -> bytes:
    return _HEAD.pack(tag, len(value)) + value


def _number(value: int) -> bytes:
    return value.to_bytes((value.bit_length() + 7) // 8, "little")


class _Writer:
    def __init__(self) -> None:
        self.table: dict[bytes, int] = {}
        self._indices: dict[int, int] = {}  # by identity: hashing a type would walk all of it

    def members(self, item: Any) -> bytes:
        parts = []
        if isinstance(item, Image):
            digits = "".join(filter(str.isdecimal, item.target))
            parts.append(_record(_TARGET_TAG, _number(int(digits or 0))))
        for tag, (name, kind) in SCHEMA[type(item)].items():
            value = getattr(item, name)
            if isinstance(kind, list):
                parts += [_record(tag, self._value(kind[0], each)) for each in value]
            elif name not in item._field_defaults or value != item._field_defaults[name]:
                parts.append(_record(tag, self._value(kind, value)))
        return b"".join(parts)

    def _value(self, kind: Any, value: Any) -> bytes:
        if kind in (NUMBER, FLAG):
            return _number(value)
        if kind == TEXT:
            return str.encode(value)
        if kind == C_TEXT:
            if "\0" in value:
                raise BundleError("PTX cannot contain a NUL character")
            return str.encode(value) + b"\0"
        if kind == PIECE:
            return b"\0" + value.encode() if isinstance(value, str) else b"\1" + _number(value)
        if kind is Type:
            if id(value) not in self._indices:
                entry = self.members(value)
                self._indices[id(value)] = self.table.setdefault(entry, len(self.table))
            return _number(self._indices[id(value)])
        return self.members(value)


class _Reader:
    def __init__(self, deferred: tuple[str, ...]) -> None:
        self._deferred = deferred
        self._types: list[Type] = []
        self._measures: dict[int, tuple[int, int]] = {}  # by identity: depth and parts
        self._records = 0
        self._small: dict[tuple[Any, bytes], Any] = {}  # guards and parameters repeat a lot

    def members(self, class_: Any, data: memoryview) -> Any:
        schema = SCHEMA[class_]
        values: dict[str, Any] = {}
        lists: dict[str, list[Any]] = {n: [] for n, k in schema.values() if isinstance(k, list)}
        end = 0
        while end < len(data):
            self._records += 1
            if self._records > MAX_RECORDS:
                raise _malformed(f"it has more than {MAX_RECORDS} records")
            start = end + _HEAD.size
            tag, length = _HEAD.unpack_from(data, end) if start <= len(data) else (0, 0)
            end = start + length
            if end > len(data):
                raise _malformed(f"a record runs past the end of its {class_.__name__}")
            if tag in schema:
                name, kind = schema[tag]
                if name in lists:
                    lists[name].append(data[start:end])
                else:
                    values[name] = self._value(kind, data[start:end])
            elif class_ is Bundle and tag == _TYPE_TABLE_ENTRY:
                self._add_type(self.members(Type, data[start:end]))
        for name, kind in schema.values() if lists else ():
            if lists.get(name) and name in self._deferred:
                values[name] = Deferred(partial(self._values, kind[0], lists[name]))
            elif name in lists:
                values[name] = self._values(kind[0], lists[name])
        try:
            return class_(**values)
        except TypeError:
            missing = set(class_._fields) - set(class_._field_defaults) - set(values)
            raise _malformed(f"a {class_.__name__} lacks its {min(missing)}") from None

    def _values(self, kind: Any, records: list[memoryview]) -> tuple[Any, ...]:
        return tuple([self._value(kind, data) for data in records])

    def _value(self, kind: Any, data: memoryview) -> Any:
        if len(data) > _SMALL_BYTES:
            return self._decode(kind, data)
        if (key := (kind, data.tobytes())) not in self._small:
            self._small[key] = self._decode(kind, data)
        return self._small[key]

    def _decode(self, kind: Any, data: memoryview) -> Any:
        if kind == NUMBER:
            if len(data) > _NUMBER_BYTES:
                raise _malformed(f"a number has more than {_NUMBER_BYTES} bytes")
            return int.from_bytes(data, "little")
        if kind == TEXT:
            try:
                return str(data, "utf-8")
            except UnicodeDecodeError:
                raise _malformed("a text is not UTF-8") from None
        if kind == FLAG:
            return bool(self._value(NUMBER, data))
        if kind == C_TEXT:
            text, nul, rest = self._value(TEXT, data).partition("\0")
            if rest or not nul:
                raise _malformed("its PTX does not end at a NUL")
            return text
        if kind == PIECE:
            return self._value(NUMBER if any(data[:1]) else TEXT, data[1:])
        if kind is Type:
            index = self._value(NUMBER, data)
            if index >= len(self._types):
                raise _malformed(f"type {index} is used before it is defined")
            return self._types[index]
        return self.members(kind, data)

    def _add_type(self, type_: Type) -> None:
        if problem := _problem(type_):
            raise _malformed(f"the type `{type_.name}` {problem}")
        inner = [type_.element, *(field and field.type for field in (type_.tag, *type_.fields))]
        measures = [self._measures[id(each)] for each in inner if each]
        depth = 1 + max((depth for depth, _ in measures), default=0)
        parts = 1 + sum(parts for _, parts in measures)
        if depth > MAX_TYPE_DEPTH or parts > MAX_TYPE_PARTS:
            raise BundleError(
                f"the type `{type_.name}` is past the limit of {MAX_TYPE_DEPTH} levels "
                f"and {MAX_TYPE_PARTS} parts"
            )
        self._measures[id(type_)] = depth, parts
        self._types.append(type_)


def _problem(type_: Type) -> str | None:
    if type_.kind not in get_args(Kind):
        return f"is of the unknown kind {type_.kind!r}"
    if type_.align.bit_count() != 1:
        return f"has the alignment {type_.align}"
    if type_.kind in ("array", "slice") and type_.element is None:
        return "has no element type"
    if type_.element and type_.kind == "array" and type_.size != type_.count * type_.element.size:
        return "is not the size of its elements"
    if type_.kind == "slice" and not {"pointer", "length"} <= {f.name for f in type_.fields}:
        return "lacks a pointer or a length"
    if any(f and f.offset + f.type.size > type_.size for f in (type_.tag, *type_.fields)):
        return "has a field outside it"
    return None
