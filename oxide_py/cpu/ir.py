"""Writes LLVM IR as text, from Python expressions.

A `Value` is a scalar or a vector. Operators work lane by lane and broadcast scalars and Python
numbers, so one piece of code describes an instruction for one thread or for many. Addresses are
plain i64. (llvmlite.ir has no broadcasting, and is several times slower.)
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

FLOAT_BITS = {"half": 16, "float": 32, "double": 64}

type Scalar = Value | int | float


def bits_of(type: str) -> int:
    return FLOAT_BITS.get(type) or int(type[1:])


def spell(type: str, lanes: int) -> str:
    return type if lanes == 1 else f"<{lanes} x {type}>"


def _mangle(type: str, lanes: int) -> str:
    name = f"f{FLOAT_BITS[type]}" if type in FLOAT_BITS else type
    return name if lanes == 1 else f"v{lanes}{name}"


def _operator(integer: str, real: str = "", swap: bool = False) -> Callable[[Value, Scalar], Value]:
    def apply(self: Value, other: Scalar) -> Value:
        operands = (other, self) if swap else (self, other)
        return self.code.binary(real if self.type in FLOAT_BITS else integer, *operands)

    return apply


def _comparison(integer: str, real: str = "") -> Callable[[Value, Scalar], Value]:
    return lambda self, other: self.compare(real if self.type in FLOAT_BITS else integer, other)


class Value:
    """`>>` and the ordering operators treat integers as unsigned."""

    __slots__ = ("code", "lanes", "text", "type")

    def __init__(self, code: Code, type: str, text: str, lanes: int = 1) -> None:
        self.code, self.type, self.text, self.lanes = code, type, text, lanes

    def __str__(self) -> str:
        return f"{spell(self.type, self.lanes)} {self.text}"

    @property
    def bits(self) -> int:
        return bits_of(self.type)

    __add__ = __radd__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __rsub__ = _operator("sub", "fsub", swap=True)
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __rtruediv__ = _operator("", "fdiv", swap=True)
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rlshift__ = _operator("shl", swap=True)
    __rshift__ = _operator("lshr")
    ashr = _operator("ashr")
    eq = _comparison("eq", "oeq")
    ne = _comparison("ne", "une")
    __lt__ = _comparison("ult", "olt")
    __le__ = _comparison("ule", "ole")
    __gt__ = _comparison("ugt", "ogt")
    __ge__ = _comparison("uge", "oge")

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        if self.type in FLOAT_BITS:
            return self.code.value(self.type, self.lanes, f"fneg {self}")
        return 0 - self

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth until it runs")

    def compare(self, predicate: str, other: Scalar) -> Value:
        a, b = self.code.unify(self, other)
        kind = "fcmp" if a.type in FLOAT_BITS else "icmp"
        return self.code.value("i1", a.lanes, f"{kind} {predicate} {a}, {b.text}")

    def select(self, yes: Scalar, no: Scalar) -> Value:
        a, b = self.code.unify(yes, no, lanes=self.lanes)
        return self.code.value(a.type, a.lanes, f"select {self}, {a}, {b}")

    def cast(self, how: str, type: str) -> Value:
        if type == self.type:
            return self
        return self.code.value(type, self.lanes, f"{how} {self} to {spell(type, self.lanes)}")

    def view(self, type: str) -> Value:
        """The same bits as another type."""
        return self.cast("bitcast", type)

    def resize(self, bits: int, signed: bool = False) -> Value:
        how = "trunc" if bits < self.bits else "sext" if signed else "zext"
        return self.cast(how, f"i{bits}")

    def apply(self, intrinsic: str, *others: Scalar, flag: bool = False) -> Value:
        """A lane-wise LLVM intrinsic. With `flag`, one that ends in an is-poison argument."""
        operands = self.code.unify(self, *others)
        lanes = operands[0].lanes
        name = f"llvm.{intrinsic}.{_mangle(self.type, lanes)}"
        return self.code.intrinsic(name, self.type, lanes, *operands, *["i1 false"] * flag)

    def saturate(self, bits: int, signed: bool) -> Value:
        """A float truncated to the nearest integer of this size."""
        types = f"{_mangle(f'i{bits}', self.lanes)}.{_mangle(self.type, self.lanes)}"
        name = f"llvm.fpto{'s' if signed else 'u'}i.sat.{types}"
        return self.code.intrinsic(name, f"i{bits}", self.lanes, self)

    # Across lanes

    def spread(self, lanes: int) -> Value:
        if self.lanes == lanes or lanes == 1:
            return self
        if self.text[0] != "%":
            return Value(self.code, self.type, f"splat ({self})", lanes)
        first = Value(self.code, self.type, "poison", lanes).with_lane(0, self)
        return first.shuffle([0] * lanes)

    def lane(self, index: Value | int) -> Value:
        if self.lanes == 1:
            return self
        position = f"i32 {index}" if isinstance(index, int) else index
        return self.code.value(self.type, 1, f"extractelement {self}, {position}")

    def with_lane(self, index: Value | int, value: Value) -> Value:
        position = f"i32 {index}" if isinstance(index, int) else index
        return self.code.value(self.type, self.lanes, f"insertelement {self}, {value}, {position}")

    def shuffle(self, order: Sequence[int], other: Value | None = None) -> Value:
        second = f"{spell(self.type, self.lanes)} poison" if other is None else other
        text = f"shufflevector {self}, {second}, {self.code.vector('i32', order)}"
        return self.code.value(self.type, len(order), text)

    def reduce(self, operation: str) -> Value:
        name = f"llvm.vector.reduce.{operation}.{_mangle(self.type, self.lanes)}"
        return self.code.intrinsic(name, self.type, 1, self)

    def to_bitmask(self) -> Value:
        return self.code.value(f"i{self.lanes}", 1, f"bitcast {self} to i{self.lanes}")

    def to_flags(self) -> Value:
        return self.code.value("i1", self.bits, f"bitcast {self} to <{self.bits} x i1>")

    def first_set(self) -> Value:
        return self.to_bitmask().apply("cttz", flag=True).resize(32)

    def freeze(self) -> Value:
        """Gives lanes that nothing has written some fixed value."""
        return self.code.value(self.type, self.lanes, f"freeze {self}")

    def is_zero(self) -> Value:
        """In every lane. LLVM has a good test for up to 256 bits."""
        if self.bits * self.lanes > 256:
            half = self.lanes // 2
            return (self.shuffle(range(half)) | self.shuffle(range(half, self.lanes))).is_zero()
        whole = f"i{self.bits * self.lanes}"
        return self.code.value(whole, 1, f"bitcast {self} to {whole}").eq(0)

    def any(self) -> Value:
        return self if self.lanes == 1 else self.to_bitmask().ne(0)

    # As an address

    def pointer(self) -> Value:
        return self.cast("inttoptr", "ptr")

    def load(self, type: str, lanes: int = 1, volatile: bool = False) -> Value:
        text = f"load {'volatile ' * volatile}{spell(type, lanes)}, {self.pointer()}, align 1"
        return self.code.value(type, lanes, text)

    def store(self, value: Value, volatile: bool = False) -> None:
        self.code.emit(f"store {'volatile ' * volatile}{value}, {self.pointer()}, align 1")

    def prefetch(self) -> None:
        self.code.intrinsic(
            "llvm.prefetch.p0", "void", 1, self.pointer(), "i32 0", "i32 3", "i32 1"
        )

    def fill(self, byte: int, size: Value | int) -> None:
        count = self.code.constant("i64", size) if isinstance(size, int) else size
        arguments = self.pointer(), f"i8 {byte}", count, "i1 false"
        self.code.intrinsic("llvm.memset.p0.i64", "void", 1, *arguments)

    def load_where(self, mask: Value, type: str) -> Value:
        """Consecutive elements, and zero in the lanes outside the mask."""
        zero = self.code.constant(type, 0).spread(mask.lanes)
        name = f"llvm.masked.load.{_mangle(type, mask.lanes)}.p0"
        return self.code.intrinsic(name, type, mask.lanes, self.pointer(), mask, zero)

    def blend(self, mask: Value, value: Value) -> None:
        """For memory that is all ours. Volatile, or LLVM makes it a masked store, slow on AMD."""
        self.store(mask.select(value, self.load(value.type, mask.lanes, volatile=True)))

    def store_where(self, mask: Value, value: Value) -> None:
        name = f"llvm.masked.store.{_mangle(value.type, value.lanes)}.p0"
        self.code.intrinsic(name, "void", 1, value, self.pointer(), mask)


class Slot:
    """A mutable local, which LLVM turns into SSA values."""

    def __init__(self, code: Code, type: str, lanes: int = 1) -> None:
        self.code, self.type, self.lanes = code, type, lanes
        with code.at_entry():
            self.pointer = code.value("ptr", 1, f"alloca {spell(type, lanes)}")

    def get(self) -> Value:
        text = f"load {spell(self.type, self.lanes)}, {self.pointer}"
        return self.code.value(self.type, self.lanes, text)

    def set(self, value: Scalar) -> None:
        value = value if isinstance(value, Value) else self.code.constant(self.type, value)
        self.code.emit(f"store {value.spread(self.lanes)}, {self.pointer}")

    def _address(self, lane: Value) -> Value:
        return self.pointer.cast("ptrtoint", "i64") + lane.resize(64) * (bits_of(self.type) // 8)

    def get_lane(self, lane: Value) -> Value:
        return self._address(lane).load(self.type)

    def set_lane(self, lane: Value, value: Value) -> None:
        self._address(lane).store(value)


class Library:
    """An LLVM module."""

    def __init__(self) -> None:
        self.functions: dict[str, Code] = {}
        self.declarations: dict[str, str] = {}

    def define(self, name: str, result: str, *parameters: str, attributes: str = "") -> Code:
        self.functions[name] = Code(self, name, result, parameters, attributes)
        return self.functions[name]

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *map(str, self.functions.values())])


class Code:
    """A function being written. Its first block is left open for `at_entry`."""

    def __init__(
        self, library: Library, name: str, result: str, parameters: Sequence[str], attributes: str
    ) -> None:
        self.library = library
        self.parameters = [Value(self, type, f"%p{i}") for i, type in enumerate(parameters)]
        self._header = (
            f"define {result} @{name}({', '.join(map(str, self.parameters))}) nounwind {attributes}"
            ' null_pointer_is_valid "no-jump-tables"="true" "min-legal-vector-width"="512" {'
        )
        self._entry: list[str] = []
        self._lines = ["br label %start", "start:"]
        self._count = 0
        self._open = True

    def __str__(self) -> str:
        return "\n".join([self._header, *self._entry, *self._lines, "}"])

    def emit(self, text: str) -> None:
        self._lines.append(text)

    def value(self, type: str, lanes: int, text: str) -> Value:
        self._count += 1
        name = f"%v{self._count}"
        self._lines.append(f"{name} = {text}")
        return Value(self, type, name, lanes)

    def constant(self, type: str, number: int | float) -> Value:
        if type in FLOAT_BITS:
            if type == "float":
                (number,) = struct.unpack("f", struct.pack("f", number))
            return Value(self, type, "0x" + struct.pack(">d", number).hex())
        half = 1 << bits_of(type) - 1
        return Value(self, type, str((int(number) + half) % (2 * half) - half))

    def vector(self, type: str, numbers: Sequence[int]) -> Value:
        return Value(self, type, f"<{', '.join(f'{type} {n}' for n in numbers)}>", len(numbers))

    def gather(self, scalars: Sequence[Value]) -> Value:
        """The vector of these scalars."""
        if len(scalars) == 1:
            return scalars[0]
        vector = Value(self, scalars[0].type, "poison", len(scalars))
        for index, scalar in enumerate(scalars):
            vector = vector.with_lane(index, scalar)
        return vector

    def concatenate(self, vectors: Sequence[Value]) -> Value:
        """Of a power of two of vectors."""
        while len(vectors) > 1:
            order = range(2 * vectors[0].lanes)
            vectors = [
                a.shuffle(order, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors[0]

    def unify(self, *operands: Scalar, lanes: int = 1) -> list[Value]:
        """The operands with one type and one number of lanes. Bare numbers are i32."""
        type = "i32"
        for operand in operands:
            if isinstance(operand, Value):
                type, lanes = operand.type, max(lanes, operand.lanes)
        return [
            (operand if isinstance(operand, Value) else self.constant(type, operand)).spread(lanes)
            for operand in operands
        ]

    def binary(self, operation: str, left: Scalar, right: Scalar) -> Value:
        a, b = self.unify(left, right)
        return self.value(a.type, a.lanes, f"{operation} {a}, {b.text}")

    def slot(self, initial: Value) -> Slot:
        slot = Slot(self, initial.type, initial.lanes)
        slot.set(initial)
        return slot

    # Calls

    def call(
        self, target: str | int | Value, result: str, *arguments: Value | str, attributes: str = ""
    ) -> Value:
        """Calls a function of this library by name, or any function by address."""
        if isinstance(target, int):
            target = self.constant("i64", target)
        callee = f"@{target}" if isinstance(target, str) else target.pointer().text
        text = f"call {result} {callee}({', '.join(map(str, arguments))}) {attributes}"
        if result != "void":
            return self.value(result, 1, text)
        self.emit(text)
        return Value(self, "void", "")

    def intrinsic(self, name: str, type: str, lanes: int, *arguments: Value | str) -> Value:
        result = spell(type, lanes)
        if name not in self.library.declarations:
            types = (
                spell(a.type, a.lanes) if isinstance(a, Value) else a.split()[0] for a in arguments
            )
            self.library.declarations[name] = f"declare {result} @{name}({', '.join(types)})"
        return Value(self, type, self.call(name, result, *arguments).text, lanes)

    # Control flow

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def place(self, label: str) -> None:
        """Starts a block. The one before falls into it."""
        self.jump(label)
        self.emit(f"{label}:")
        self._open = True

    def end(self, terminator: str) -> None:
        if self._open:
            self.emit(terminator)
        self._open = False

    def jump(self, label: str) -> None:
        self.end(f"br label %{label}")

    def branch(self, condition: Value, yes: str, no: str, likely: bool | None = None) -> None:
        weights = (
            ""
            if likely is None
            else (
                f', !prof !{{!"branch_weights", i32 {"2000, i32 1" if likely else "1, i32 2000"}}}'
            )
        )
        self.end(f"br {condition}, label %{yes}, label %{no}{weights}")

    def switch(self, value: Value, default: str, cases: Sequence[str]) -> None:
        table = " ".join(f"{value.type} {i}, label %{label}" for i, label in enumerate(cases))
        self.end(f"switch {value}, label %{default} [{table}]")

    def ret(self, value: Value | int | None = None) -> None:
        self.end(f"ret {'void' if value is None else self.unify(value)[0]}")

    def jump_if(self, condition: Value, label: str, likely: bool | None = None) -> None:
        rest = self.label()
        self.branch(condition, label, rest, likely)
        self.place(rest)

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        then, rest = self.label(), self.label()
        self.branch(condition, then, rest, likely)
        self.place(then)
        yield
        self.place(rest)

    @contextmanager
    def loop(self) -> Iterator[str]:
        """Repeats its body until that jumps to the label given."""
        top, done = self.label(), self.label()
        self.place(top)
        yield done
        self.jump(top)
        self.place(done)

    @contextmanager
    def count(self, end: Value | int, step: int = 1) -> Iterator[Value]:
        """Runs its body for an i32 from zero up to `end`, and at least once."""
        counter = self.slot(self.constant("i32", 0))
        with self.loop() as done:
            index = counter.get()
            yield index
            counter.set(index + step)
            self.jump_if(counter.get() >= end, done)

    @contextmanager
    def each_bit(self, mask: Value) -> Iterator[Value]:
        """Runs its body for the position of each set bit, from the lowest."""
        remaining = self.slot(mask)
        with self.loop() as done:
            bits = remaining.get()
            self.jump_if(bits.eq(0), done)
            remaining.set(bits & bits - 1)
            yield bits.apply("cttz", flag=True).resize(32)

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Writes straight-line code into the first block, so that it runs once and dominates."""
        lines, self._lines = self._lines, self._entry
        yield
        self._lines = lines
