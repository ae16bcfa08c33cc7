"""MLIR text as a list of token strings, and the way back from a token to its line and column."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from typing import TypeVar

from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.interned import lazy
from lanewise.ir.limits import MAX_NESTING, MAX_NUMBER_DIGITS, MAX_RANK, MAX_TOKENS

T = TypeVar("T")

# A type or attribute with short, plain parameters is one token, so that its second use is one lookup.
_PLAIN = r'[^<>"/\n-]{0,400}+'
_ANGLED = rf"<{_PLAIN}(?:<{_PLAIN}(?:<{_PLAIN}>{_PLAIN})*+>{_PLAIN})*+>"
_OPEN_STRING = r'"(?:[^"\\\n]++|\\.)*+'
TOKEN = re.compile(
    rf"""\s*+(?://[^\n]*+\s*+)*+(
        %(?:\d++|[\w$.-]++)(?:\#\d++)?+
      | [,:=(){{}}\]]
      | (?:vector|memref|[!\#][\w.]++){_ANGLED}
      | [A-Za-z_][\w$.]*+
      | (?<!memref<|vector<|tensor<)0x[0-9a-fA-F]++
      | (?:(?:\d++|[?*])x)++                    # the sizes of a shape
      | \d++(?:\.\d*+(?:[eE][-+]?\d++)?)?
      | [@^\#!][\w$.-]++
      | @?{_OPEN_STRING}"?                      # an unclosed one too, or each quote in it would start a scan
      | ->|\.\.\.|\S|\Z
    )""",
    re.VERBOSE | re.ASCII,
)
_KEYWORD_STARTS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_")
_is_unclosed = re.compile(_OPEN_STRING).fullmatch
_is_sizes = re.compile(r"(?:(?:[0-9]{1,18}|\?)x)++").fullmatch
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_NAMED_ESCAPES = {b"n": b"\n", b"t": b"\t", b"\\": b"\\", b'"': b'"'}


class Source:
    pattern = TOKEN  # its one group is a token

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        self.text, self.file, self.first_line = text, file, first_line
        self._starts: list[int] = []

    def tokens(self) -> list[str]:
        if len(self.text) <= MAX_TOKENS:
            return self.pattern.findall(self.text)
        *pieces, rest = self.pattern.split(self.text, MAX_TOKENS)  # Slower, but it can stop.
        if rest:
            raise CompileError(
                f"the text has more than {MAX_TOKENS} tokens, which is the limit", TokenLocation(self, 0)
            )
        return pieces[1::2]

    def token_start(self, token: int) -> int:
        """Where a token is. The text is scanned a second time, and only as far as anyone asks."""
        starts = self._starts
        if len(starts) <= token:
            starts = starts[:-1]
            for match in self.pattern.finditer(self.text, self._starts[-1] if starts else 0):
                starts.append(match.start(1))
                if len(starts) > 2 * token:
                    break
            self._starts = starts
        return min(starts[min(token, len(starts) - 1)], self._end)

    def place(self, token: int) -> tuple[int, int]:
        """A token's line and column."""
        offset = self.token_start(token)
        line = bisect_right(self.line_starts, offset) - 1
        return self.first_line + line, offset - self.line_starts[line] + 1

    def line_at(self, token: int) -> str:
        return self.lines[self.place(token)[0] - self.first_line]

    @lazy
    def _end(self) -> int:
        return len(self.text.rstrip())

    @lazy
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @lazy
    def line_starts(self) -> list[int]:
        from itertools import accumulate

        return [0, *accumulate(len(line) + 1 for line in self.lines)]


class TokenLocation(Location):
    """Most locations are never shown, so the line and column are worked out on first use."""

    __slots__ = ("source", "token")

    def __init__(self, source: Source, token: int) -> None:
        self.source, self.token = source, token

    def __getattr__(self, name: str) -> object:
        if name not in Location.__slots__:
            raise AttributeError(name)
        Location.__init__(self, self.source.file, *self.source.place(self.token))
        return getattr(self, name)

    def source_line(self) -> str:
        return self.source.line_at(self.token).rstrip()


class TokenReader:
    """A cursor over the tokens. The last token is the empty string."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.tokens: list[str] = source.tokens()
        self.tokens += ["", ""]
        self.position = 0
        self.depth = self.deepest = 0
        self._outer_token: int | None = None

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.position + ahead]

    def take(self) -> str:
        token = self.tokens[self.position]
        if not token:
            raise self.error("the text ends too soon")
        self.position += 1
        return token

    def accept(self, token: str) -> bool:
        if self.tokens[self.position] == token:
            self.position += 1
            return True
        return False

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if self.tokens[self.position] != token:
                raise self.expected(f"'{token}'")
            self.position += 1

    def here(self, position: int | None = None) -> Location:
        position = self.position if position is None else position
        return TokenLocation(self.source, position if self._outer_token is None else self._outer_token)

    def error(self, message: str, at: int | None = None, help: str | None = None) -> CompileError:
        return CompileError(message, self.here(at), help=help)

    def expected(self, what: str) -> CompileError:
        token = self.peek()
        found = ascii(token[:60]) if token else "the end"
        if "\udc80" <= token <= "\udcff":
            found = f"the byte 0x{ord(token[0]) & 0xFF:02X}, which is not UTF-8"
        error = self.error(f"expected {what}, but found {found}")
        # What is missing from the end of a line belongs to that line, not to the next.
        if self.position and (last := self.here(self.position - 1)).line < self.here().line:
            error.related = ((last, "it should follow this"),)
        return error

    def deeper(self) -> None:
        """Count one more level of nesting; the caller takes one off `depth` afterwards."""
        self.depth += 1
        if self.depth > self.deepest:
            self.reach_depth(self.depth)

    def reach_depth(self, depth: int, at: int | None = None) -> None:
        self.deepest = depth
        if depth > MAX_NESTING:
            raise self.error(f"this nests more than {MAX_NESTING} levels deep, which is the limit", at)

    def inside_token(self, read: Callable[[], T]) -> T:
        """Apply `read` to the parts of the current token, if it is a whole `name<...>`."""
        token = self.tokens[self.position]
        if len(token) < 3 or token[-1] != ">" or '"' in token:  # An unclosed string can end in anything.
            return read()
        saved = self.tokens, self.position + 1, self._outer_token
        if self._outer_token is None:
            self._outer_token = self.position
        split = token.index("<")
        self.tokens, self.position = [token[:split], *TOKEN.findall(token, split), "", ""], 0
        value = read()
        if self.peek():
            raise self.expected("nothing more in this type or attribute")
        self.tokens, self.position, self._outer_token = saved
        return value

    def separated(self, read: Callable[[], T]) -> list[T]:
        """One or more items with commas between them."""
        items = [read()]
        while self.tokens[self.position] == ",":
            self.position += 1
            items.append(read())
        return items

    def list_in(self, brackets: str, read: Callable[[], T]) -> list[T]:
        """Any number of items with commas between them, in brackets such as "()"."""
        tokens, closer = self.tokens, brackets[1]
        if tokens[self.position] != brackets[0]:
            raise self.expected(f"'{brackets[0]}'")
        self.position += 1
        items = [] if tokens[self.position] == closer else [read()]
        while tokens[self.position] == ",":
            self.position += 1
            items.append(read())
        if tokens[self.position] != closer:
            raise self.expected(f"',' or '{closer}'")
        self.position += 1
        return items

    def at_keyword(self) -> bool:
        return self.tokens[self.position][:1] in _KEYWORD_STARTS

    def keyword(self) -> str:
        token = self.tokens[self.position]
        if token[:1] not in _KEYWORD_STARTS:
            raise self.expected("a name")
        self.position += 1
        return token

    def integer(self) -> int:
        token = self.tokens[self.position]
        if token.isdigit() and token.isascii() and len(token) <= MAX_NUMBER_DIGITS:
            self.position += 1
            return int(token)
        sign = -1 if self.accept("-") else 1
        token = self.peek()
        is_hex = token.startswith("0x") and token[-1] != "x"
        if not token.isascii() or not (token.isdigit() or is_hex):
            raise self.expected("an integer")
        if len(token) > MAX_NUMBER_DIGITS:
            raise self.error(f"this number has more than {MAX_NUMBER_DIGITS} digits, which is the limit")
        self.position += 1
        return sign * int(token, 16 if is_hex else 10)

    def string(self) -> str:
        token = self.peek()
        if token[:1] != '"':
            raise self.expected("a string")
        return self._unquote(token)

    def symbol(self) -> str:
        token = self.peek()
        if len(token) < 2 or token[0] != "@":
            raise self.expected("a name that starts with '@'")
        return self._unquote(token[1:]) if token[1] == '"' else self.take()[1:]

    def _unquote(self, token: str) -> str:
        if _is_unclosed(token):
            raise self.error("this string is never closed")
        text = token[1:-1]
        if "\\" in text:
            text = _ESCAPE.sub(self._unescape, text.encode("utf-8", "surrogateescape")).decode(
                "utf-8", "surrogateescape"
            )
        self.position += 1
        return text

    def _unescape(self, match: re.Match[bytes]) -> bytes:
        if len(match[1]) == 1 and match[1] not in _NAMED_ESCAPES:
            raise self.error(
                "this string has an unknown escape", help='use \\\\, \\", \\n, \\t or two hex digits'
            )
        return _NAMED_ESCAPES.get(match[1]) or bytes.fromhex(match[1].decode())

    def dimensions(self) -> list[int | None]:
        """The sizes in `4x?x` or `4 x`, each followed by its x. What comes after the last x is left."""
        sizes: list[str] = []
        while (token := self.peek())[:1].isdigit() or token[:1] == "?":
            if token[-1] != "x":
                following = self.peek(1)
                if following[:1] != "x":
                    break
                self.tokens[self.position + 1] = following[1:]
                token += "x"
                self.position += following == "x"
            sizes += token[:-1].split("x", MAX_RANK)
            if len(sizes) > MAX_RANK:
                raise self.error(f"this shape has more than {MAX_RANK} dimensions, which is the limit")
            if not _is_sizes(token):
                raise self.expected("sizes such as 4x8x")
            self.position += 1
        return [None if size == "?" else int(size) for size in sizes]
