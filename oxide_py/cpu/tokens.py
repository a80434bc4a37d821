"""PTX text as a stream of tokens, and the constant expressions among them."""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .errors import PtxError
from .syntax import Float

MAX_CHARACTERS = 64 << 20
MAX_NESTING = 64

_TOKEN = re.compile(
    r"""[ \t\r]*+(
        [A-Za-z_$%][\w$.]*+(?:::[\w.]++)*+
      | \.[A-Za-z_]\w*+(?:::\w++)*+
      | \d++\.?\d*+[eE][-+]\d++ | \d[\w.]*+
      | //[^\n]*+ | /\*(?s:.*?)(?:\*/|\Z)
      | "(?:[^"\\\n]|\\.)*+"?
      | << | >> | \n++ | . | \Z
    )""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_$%]")
_WORD = 2**64 - 1

# Precedence and meaning.
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda a, b: a << (b & 63)),
    ">>": (4, lambda a, b: a >> (b & 63)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)),
    "%": (6, lambda a, b: (a & _WORD) % (b & _WORD)),
}
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": lambda a: int(not a),
}


def is_name(token: str) -> bool:
    return token != "%" and _NAME.match(token) is not None


def _signed(value: int) -> int:
    return (value + 2**63 & _WORD) - 2**63


class Tokens:
    """`next` is the token ahead, and the empty string at the end."""

    def __init__(self, text: str) -> None:
        self.start(text, 1)

    def start(self, text: str, line: int) -> None:
        if len(text) > MAX_CHARACTERS:
            raise PtxError(f"the PTX is longer than the limit of {MAX_CHARACTERS >> 20} MiB")
        self._tokens: list[str] = []
        self._lines: list[int] = []
        for token in _TOKEN.findall(text.removeprefix("\ufeff").rstrip("\0")):
            if token[:1] == "\n":
                line += len(token)
            elif token.startswith(("//", "/*")):
                if token[1] == "*" and not token.endswith("*/"):
                    raise PtxError("this comment never ends", line)
                line += token.count("\n")
            else:
                self._tokens.append(token)
                self._lines.append(line)
        self._position = self._depth = 0
        self.next = self._tokens[0]

    @property
    def line(self) -> int:
        return self._lines[self._position]

    def error(self, expected: str) -> PtxError:
        found = f"`{self.next[:60]}`" if self.next else "the end"
        return PtxError(f"expected {expected}, found {found}", self.line)

    def take(self) -> str:
        token = self.next
        if not token:
            raise self.error("more")
        self._position += 1
        self.next = self._tokens[self._position]
        return token

    def accept(self, token: str) -> bool:
        return self.next == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.error(f"`{token}`")

    def name(self) -> str:
        if not is_name(self.next):
            raise self.error("a name")
        return self.take()

    def skip_past(self, token: str) -> None:
        while self.take() != token:
            pass

    def items(self, closing: str) -> Iterator[None]:
        """Yields before each item of a comma-separated list, then takes its closing token."""
        if self.next != closing:
            yield
            while self.accept(","):
                yield
        self.expect(closing)

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise PtxError(f"nesting is deeper than the limit of {MAX_NESTING}", self.line)
        yield
        self._depth -= 1

    def integer(self, precedence: int = 0) -> int:
        value = self.constant(precedence)
        if not isinstance(value, int):
            raise PtxError("expected an integer, found a float", self.line)
        return value

    def count(self) -> int:
        """A literal that is not negative."""
        value = self._literal()
        if not isinstance(value, int) or value < 0:
            raise PtxError("expected a count", self.line)
        return value

    def constant(self, precedence: int = 0) -> int | Float:
        """A float, or an integer expression in 64-bit arithmetic."""
        value = self._unary()
        while isinstance(value, int) and self.next in _BINARY:
            binds, apply = _BINARY[self.next]
            if binds <= precedence:
                break
            self.take()
            try:
                with self.nested():
                    value = _signed(apply(value, self.integer(binds)))
            except ZeroDivisionError:
                raise PtxError("a constant divides by zero", self.line) from None
        return value

    def _unary(self) -> int | Float:
        if self.next not in _UNARY and self.next != "(":
            return self._literal()
        sign = self.take()
        with self.nested():
            value = self.constant() if sign == "(" else self._unary()
        if sign == "(":
            self.expect(")")
            return value
        if isinstance(value, int):
            return _signed(_UNARY[sign](value))
        if sign not in "+-":
            raise PtxError(f"`{sign}` needs an integer", self.line)
        return Float(value.pattern ^ (sign == "-") << value.bits - 1, value.bits)

    def _literal(self) -> int | Float:
        text = self.next.lower()
        value: int | Float
        try:
            if text == "warp_sz":
                value = 32
            elif not text[:1].isdigit():
                raise ValueError
            elif (text[:2], len(text)) in (("0f", 10), ("0d", 18)):
                value = Float(int(text[2:], 16), 4 * len(text) - 8)
            elif not text.startswith("0x") and ("." in text or "e" in text):
                value = Float(struct.unpack("Q", struct.pack("d", float(text)))[0], 64)
            else:
                digits = text.removesuffix("u")
                value = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
                if value > _WORD:
                    raise ValueError
                value = _signed(value)
        except ValueError:
            raise self.error("a number of at most 64 bits") from None
        self.take()
        return value
