"""Parses PTX into a `Unit` by recursive descent. Anything else is a `PtxError` with its line.

Which instructions exist is not known here: that is the business of `isa`.
"""

from __future__ import annotations

import math
import os
import re

from .errors import PtxError
from .syntax import (
    TYPE_BITS,
    Address,
    Callee,
    Float,
    Function,
    Group,
    Instruction,
    Label,
    Not,
    Operand,
    Pointer,
    Register,
    Special,
    Statement,
    Unit,
    Variable,
    leaves,
    substitute,
)
from .tokens import Tokens, is_name

MAX_VARIABLE_BYTES = 1 << 32
MAX_ALIGNMENT = 1 << 16

_SPACES = (".global", ".const", ".shared", ".local", ".param", ".reg")
_LINKAGES = (".visible", ".extern", ".weak", ".common")
_FUNCTION_DIRECTIVES = (
    *(".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm", ".maxnreg", ".noreturn"),
    *(".abi_preserve", ".abi_preserve_control"),
)
_LABEL_USERS = ("bra", "brx", "call")
_BRACKETS = {"{": "}", "(": ")"}
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7][0-7])|(.))")
_KERNEL = re.compile(r"\.visible \.entry ([\w$]+)\(")
_STATIC = re.compile(r"\.(?:global|const)\s+\.")
_VERSION = re.compile(r"\d+\.\d+")


def parse(text: str) -> Unit:
    return _Parser(text).unit()


class LazyParser:
    """Leaves each kernel that is laid out as LLVM writes it until it is asked for.

    No other code can refer to what is inside a kernel, unless it declares device memory.
    """

    def __init__(self, text: str) -> None:
        self.pending: dict[str, tuple[str, int]] = {}  # each one's text and first line
        kept: list[str] = []
        end, line = 0, 1
        for start in _KERNEL.finditer(text) if "/*" not in text else ():
            kernel = text[start.start() : text.find("\n}\n", start.end()) + 2]
            is_whole = kernel.count("{") == kernel.count("}") > 0 and kernel.count(".entry ") == 1
            starts_line = text.endswith("\n", 0, start.start())
            if (
                is_whole
                and starts_line
                and not _STATIC.search(kernel)
                and start[1] not in self.pending
            ):
                kept += text[end : start.start()], "\n" * kernel.count("\n")
                line += kept[-2].count("\n")
                self.pending[start[1]] = kernel, line
                line, end = line + len(kept[-1]), start.start() + len(kernel)
        self._parser = _Parser("".join([*kept, text[end:]]))
        self.unit = self._parser.unit()

    def parse(self, name: str) -> Function:
        """Adds a pending kernel to the unit."""
        self._parser.add(*self.pending[name])
        del self.pending[name]
        return self.unit.functions[name]


def _unquote(token: str) -> str:
    """A string's text. Its other bytes than ASCII's are in octal."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if escape[1] else escape[2]

    return os.fsdecode(_ESCAPE.sub(byte, token[1:-1].encode(errors="replace")))


class _Scope:
    def __init__(self) -> None:
        self.names: dict[str, Operand] = {}
        self.ranges: dict[str, tuple[int, int]] = {}  # `%r<9>`: the prefix's count and bits

    def find(self, name: str) -> Operand:
        if name in self.names:
            return self.names[name]
        prefix = name.rstrip("0123456789")
        if prefix in self.ranges and 0 < len(name) - len(prefix) < 12:
            count, bits = self.ranges[prefix]
            if int(name[len(prefix) :]) < count:
                return self.names.setdefault(name, Register(name, bits))
        return None


class _Parser(Tokens):
    def unit(self) -> Unit:
        self._unit = Unit({}, {}, [], {}, {})
        self._position_in_source: tuple[int, int, int] | None = None
        self._scopes = [_Scope()]
        self._takes_labels = False
        self._header()
        while self.next:
            self._top_level()
        return self._unit

    def add(self, text: str, line: int) -> None:
        """Parses one more definition into the unit."""
        self.start(text, line)
        del self._scopes[1:]
        self._top_level()

    def _header(self) -> None:
        self.expect(".version")
        if not _VERSION.fullmatch(self.next):
            raise self.error("a version")
        self.take()
        self.expect(".target")
        self.name()
        while self.accept(","):
            self.name()
        if not self.accept(".address_size") or self.count() != 64:
            raise PtxError("the CPU device needs `.address_size 64`", self.line)

    def _top_level(self) -> None:
        if self._annotation():
            return
        extern = self.next in _LINKAGES and self.take() == ".extern"
        if self.next in (".entry", ".func"):
            self._function()
        elif self.accept(".alias"):
            alias = self.name()
            self.expect(",")
            if self.next not in self._unit.functions:
                raise self.error("a function")
            self._unit.functions[alias] = self._unit.functions[self.take()]._replace(name=alias)
            self.expect(";")
        elif self.next in (".global", ".const", ".shared"):
            for variable in self._declaration():
                assert isinstance(variable, Variable)
                variable.extern = extern
                self._unit.variables[variable.name] = variable
        else:
            raise self.error("a function or a variable")

    def _annotation(self) -> bool:
        """Takes a directive that does not change what the code does."""
        if self.next in (".file", ".loc"):
            line = self.line
            if self.take() == ".loc":
                self._position_in_source = self.count(), self.count(), self.count()
            else:
                number = self.count()
                self._unit.files[number] = _unquote(self.next)
            while self.line == line and self.next[:1] in ('"', ","):
                while self.next and self.line == line:
                    self.take()
        elif self.accept(".pragma"):
            self.skip_past(";")
        elif self.accept(".section"):
            self.skip_past("}")
        else:
            return False
        return True

    # Declarations

    def _declare(self, name: str, meaning: Operand) -> None:
        names = self._scopes[-1].names
        if name != "_" and name in names:
            raise PtxError(f"`{name}` is declared twice", self.line)
        names[name] = meaning

    def _declaration(self) -> list[Variable | Register]:
        attributes = self._attributes()
        return [item for _ in self.items(";") for item in self._declarator(*attributes)]

    def _attributes(self) -> tuple[str, str, int, int]:
        """The state space, type, vector length and alignment."""
        if self.next not in _SPACES:
            raise self.error("a state space")
        space, type, length, align, pointee = self.take()[1:], "", 1, 0, False
        while self.next.startswith("."):
            if self.next[1:] in TYPE_BITS:
                type = self.take()[1:]
            elif self.next in (".v2", ".v4"):
                length = int(self.take()[2])
            elif self.accept(".align"):
                value = self.count()
                if value.bit_count() != 1 or value > MAX_ALIGNMENT:
                    raise PtxError(f"an alignment of {value} is not supported", self.line)
                align = align if pointee else value
            elif self.next == ".ptr" or (pointee and self.next in _SPACES):
                pointee = bool(self.take())
            elif self.accept(".attribute"):
                self.skip_past(")")
            else:
                raise self.error("a type")
        if not type or (type == "pred" and space != "reg"):
            raise self.error("a type")
        return space, type, length, max(align, TYPE_BITS[type] // 8 * length)

    def _declarator(
        self, space: str, type: str, length: int, align: int
    ) -> list[Variable | Register]:
        line, name, bits = self.line, self.name(), TYPE_BITS[type]
        if space == "reg":
            return self._registers(name, bits, length)
        shape = []
        while self.accept("["):
            shape.append(0 if self.next == "]" else self.integer())
            self.expect("]")
            if len(shape) > 16 or shape[-1] < 0:
                raise PtxError(f"`{name}` has an impossible shape", line)
        shape += [length] * (length > 1)
        variable = Variable(name, space, type, math.prod(shape) * bits // 8, align, line)
        self._check_size(variable.size or math.prod(shape[1:]), name)
        earlier = self._scopes[-1].names.get(name)
        if isinstance(earlier, Variable) and earlier.extern:
            earlier.size, variable = variable.size, earlier
        else:
            self._declare(name, variable)
            self._unit.statics.extend([variable] * (space in ("global", "const")))
        if space in ("global", "const") and self.accept("="):
            variable.values = self._initialiser(shape)
            size = len(variable.values) * bits // 8
            if size > variable.size > 0:
                raise PtxError(f"`{name}` has too many initialisers", line)
            variable.size = variable.size or size
        return [variable]

    def _check_size(self, size: int, name: str, limit: int = MAX_VARIABLE_BYTES) -> None:
        if size > limit:
            raise PtxError(f"`{name}` is larger than the limit of {limit} bytes", self.line)

    def _registers(self, name: str, bits: int, length: int) -> list[Variable | Register]:
        if length == 1 and self.accept("<"):
            self._scopes[-1].ranges[name] = self.count(), bits
            self.expect(">")
            return []
        registers = [Register(name, bits) for _ in range(length)]
        self._declare(name, Group("{", tuple(registers)) if length > 1 else registers[0])
        for fields in ("xyzw", "rgba") * (length > 1):
            for field, register in zip(fields, registers, strict=False):
                self._declare(f"{name}.{field}", register)
        return [*registers]

    def _initialiser(self, shape: list[int]) -> list[int | Float | Pointer]:
        if not self.accept("{"):
            return [self._initial_value()]
        values: list[int | Float | Pointer] = []
        row = math.prod(shape[1:])
        with self.nested():
            for _ in self.items("}"):
                if self.next == "{":
                    self._check_size(len(values) + row, "a nested initialiser", 1 << 24)
                    values += [0] * (-len(values) % max(row, 1)) + self._initialiser(shape[1:])
                else:
                    values.append(self._initial_value())
        return values

    def _initial_value(self) -> int | Float | Pointer:
        if is_name(self.next) and self.next != "WARP_SZ":
            generic = self.accept("generic")
            if generic:
                self.expect("(")
            name = self.name()
            target = self._find(name)
            if not isinstance(target, Variable | Callee):
                raise PtxError(f"`{name}` is not declared", self.line)
            if generic:
                self.expect(")")
            return Pointer(target, self._offset(), generic)
        value = self.constant()
        if not (isinstance(value, int) and value and self.accept("(")):
            return value
        with self.nested():
            masked = self._initial_value()
        self.expect(")")
        if isinstance(masked, Pointer):
            return masked._replace(mask=value)
        if isinstance(masked, Float):
            raise PtxError("a mask needs an integer or an address", self.line)
        return (masked & value) // (value & -value)

    def _offset(self) -> int:
        return self.integer() if self.next in ("+", "-") else 0

    # Functions

    def _parameters(self) -> list[Variable | Register]:
        if not self.accept("("):
            return []
        return [item for _ in self.items(")") for item in self._declarator(*self._attributes())]

    def _function(self) -> None:
        line, is_kernel = self.line, self.take() == ".entry"
        self._scopes.append(_Scope())
        self._position_in_source = None
        results, name = self._parameters(), self.name()
        self._scopes[0].names[name] = Callee(name)
        parameters, directives = self._parameters(), {}
        while self.next not in ("{", ";"):
            if self._annotation():
                continue
            if self.next not in _FUNCTION_DIRECTIVES:
                raise self.error("a function's body")
            directive, values = self.take()[1:], []
            while self.next[:1].isdigit() or self.accept(","):
                values.append(self.count())
            directives[directive] = tuple(values)
        body = None if self.accept(";") else self._block()
        self._scopes.pop()
        function = Function(name, is_kernel, results, parameters, directives, body, line)
        _check_labels(function)
        earlier = self._unit.functions.get(name)
        if earlier is None or earlier.body is None:
            self._unit.functions[name] = function
        elif body is not None:
            raise PtxError(f"`{name}` is defined twice", line)

    def _block(self) -> list[Statement]:
        self.expect("{")
        self._scopes.append(_Scope())
        body: list[Statement] = []
        with self.nested():
            while not self.accept("}"):
                if self.next == "{":
                    body += self._block()
                elif self.next in _SPACES:
                    self._declaration()
                elif not self._annotation():
                    self._statement(body)
        names = self._scopes.pop().names

        def bind(leaf: Operand) -> Operand:
            if not isinstance(leaf, _Forward) or leaf.name not in names:
                return leaf
            found = names[leaf.name]
            return substitute(found, bind) if isinstance(found, Group) else found

        for index, statement in enumerate(body):
            if isinstance(statement, Instruction) and statement.mnemonic.startswith(_LABEL_USERS):
                operands = tuple(substitute(operand, bind) for operand in statement.operands)
                body[index] = statement._replace(operands=operands)
        return body

    def _statement(self, body: list[Statement]) -> None:
        line = self.line
        guard = self._operand() if self.accept("@") else None
        if not (guard is None or isinstance(guard, Register | Not)):
            raise PtxError("a guard must be a predicate register", line)
        word = self.name()
        if guard is None and self.accept(":"):
            self._label(word, body)
            return
        while self.next.startswith("."):
            word += self.take()
        self._takes_labels = word.startswith(_LABEL_USERS)
        operands = tuple(self._operand() for _ in self.items(";"))
        self._takes_labels = False
        body.append(Instruction(word, operands, guard, line))
        if self._position_in_source:
            self._unit.positions[line] = self._position_in_source

    def _label(self, name: str, body: list[Statement]) -> None:
        if self.accept(".branchtargets"):
            self._declare(name, Group("{", tuple(_Forward(self.name()) for _ in self.items(";"))))
        elif self.next in (".callprototype", ".calltargets"):
            # An indirect call is checked against its actual target instead.
            self.skip_past(";")
            self._declare(name, Group("{", ()))
        else:
            label = Label(name)
            self._declare(name, label)
            body.append(label)

    # Operands

    def _find(self, name: str) -> Operand:
        for scope in reversed(self._scopes):
            if (found := scope.find(name)) is not None:
                return found
        return None

    def _operand(self) -> Operand:
        token = self.next
        if is_name(token) and token != "WARP_SZ":
            operand = self._named(self.take())
            if self.next == "|":
                self.take()
                return Group("|", (operand, self._named(self.name())))
            if self.next in ("+", "-"):
                return Address(operand, self._offset())
            if isinstance(operand, Variable) and self.accept("["):
                offset = self.integer() * TYPE_BITS[operand.type] // 8
                self.expect("]")
                return Address(operand, offset)
            return operand
        if self.accept("["):
            named = is_name(self.next)
            address = Address(self._named(self.take()) if named else self.count(), self._offset())
            self.expect("]")
            return address
        if token == "{" or (token == "(" and self._takes_labels):
            self.take()
            with self.nested():
                return Group(token, tuple(self._operand() for _ in self.items(_BRACKETS[token])))
        if self.accept("!"):
            return Not(self._named(self.take())) if is_name(self.next) else int(not self.count())
        return self.constant()

    def _named(self, name: str) -> Operand:
        if name == "_":
            return None
        found = self._find(name)
        if self._takes_labels and (found is None or isinstance(found, Label)):
            return _Forward(name)  # an inner scope may yet define it
        if found is not None:
            return found
        if name.startswith("%"):
            return Special(name[1:])
        raise PtxError(f"`{name}` is not declared", self.line)


class _Forward(Label):
    """A use of a label, until the end of the scope that defines it."""


def _check_labels(function: Function) -> None:
    for instruction in function.instructions():
        if instruction.mnemonic.startswith(_LABEL_USERS):
            for leaf in leaves(*instruction.operands):
                if isinstance(leaf, _Forward):
                    raise PtxError(f"`{leaf.name}` is not declared", instruction.line)
