"""Where each function, global, type and metadata node of a file is, found without reading any of them.

LLVM starts each on a new line, so one search at the speed of a regular expression finds them all.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from itertools import accumulate, chain, pairwise

from lanewise.ir.interned import lazy
from lanewise.ir.lexer import Source

_NAME = r'(?:[-\w$.\\]++|"[^"\n]*+")'
_START = rf"""[ \t]*+(?:
    (?P<lazy> !{_NAME}(?=[ \t]*+=) | %{_NAME}(?=[ \t]*+=\s*+type\b) | \${_NAME}(?=[ \t]*+=) )
  | attributes[ \t]++(?P<group>\#\d++)
  | (?P<head>de(?:fine|clare)\s[^@]{{0,4000}}+)(?P<function>@{_NAME})
  | (?P<variable>@{_NAME})(?=[ \t]*+=)
  | (?P<header>target|source_filename|module)\s
)"""
_FIRST_START = re.compile(_START, re.VERBOSE | re.ASCII)
_LATER_START = re.compile(
    r"\n(?![ ][ ]%[0-9])" + _START, re.VERBOSE | re.ASCII
)  # It gives up on most lines at once.
_STRING_OR_COMMENT = re.compile(r'("[^"\n]*+"|;[^\n]*+)|/\*(?s:.*?)(?:\*/|\Z)')
_IS_LOCAL = re.compile(r"\s*+=\s*+(private|internal|appending)\b")
_LINE_COUNT_STEP = 1 << 12
_SPAN_CHARACTERS = 1 << 10  # To find a token's place, its span is scanned again.


class Outline:
    """The text is cut into numbered parts, each of which starts with one definition."""

    def __init__(self, text: str) -> None:
        if "*" in text and "/*" in text:  # The search for one character is fifty times as fast.
            text = _STRING_OR_COMMENT.sub(lambda found: found[1] or " " * len(found[0]), text)
        self.bounds = [0]
        self.headers = [0]  # the parts that define no name, and so concern every kernel
        self.parts: dict[str, int] = {}  # by the name that each defines, as it is spelt
        self.kernels: list[str] = []
        self.public_variables: list[str] = []
        for found in chain(filter(None, [_FIRST_START.match(text)]), _LATER_START.finditer(text)):
            number, kind = len(self.bounds), found.lastgroup or ""
            self.bounds.append(found.start())
            if kind == "header" or self.parts.setdefault(found[kind], number) != number:
                self.headers.append(number)  # A second definition is read too, and refused.
            elif (
                kind == "function" and found["head"].startswith("define") and "amdgpu_kernel" in found["head"]
            ):
                self.kernels.append(found[kind])
            elif kind == "variable" and not _IS_LOCAL.match(text, found.end()):
                self.public_variables.append(found[kind])
        self.bounds.append(len(text))


class LLVMSource(Source):
    """Its parts become tokens one at a time and in any order, so a token's number says nothing of its place."""

    # A label or a field's name keeps its colon. A comment that is never closed is one token.
    pattern = re.compile(
        r"""\s*+(?: (?: ;[^\n]*+ | /\*(?s:.*?)\*/ ) \s*+ )*+
        ( [%@!$c]?"[^"\n]*+":? | [%@!\#]?[-+\w$.\\]++:? | /\*(?s:.*) | \S | \Z )""",
        re.VERBOSE | re.ASCII,
    )

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        super().__init__(text, file, first_line)
        self._first_tokens: list[int] = []
        self._spans: list[tuple[int, int]] = []
        self._starts_in_span: dict[int, list[int]] = {}

    def tokens(self) -> list[str]:
        return []

    def cut(self, start: int, end: int, first_token: int) -> list[str]:
        """The tokens of a part, which will have the numbers from `first_token` on."""
        text, tokens = self.text, list[str]()
        step = _SPAN_CHARACTERS if text.find("/*", start, end) < 0 else end  # Only a comment can span lines.
        while True:
            stop = text.find("\n", start + step, end) + 1 or end
            self._first_tokens.append(first_token + len(tokens))
            self._spans.append((start, stop))
            tokens += self.pattern.findall(text, start, stop)
            while tokens and not tokens[-1]:
                tokens.pop()
            if (start := stop) == end:
                return tokens

    def token_start(self, token: int) -> int:
        span = bisect_right(self._first_tokens, token) - 1
        if span not in self._starts_in_span:
            start, end = self._spans[span]
            starts = [found.start(1) for found in self.pattern.finditer(self.text, start, end) if found[1]]
            self._starts_in_span[span] = [*starts, start + len(self.text[start:end].rstrip())]
        starts = self._starts_in_span[span]
        return starts[min(token - self._first_tokens[span], len(starts) - 1)]

    @lazy
    def _lines_before_step(self) -> list[int]:
        steps = range(0, len(self.text) + 1, _LINE_COUNT_STEP)
        return [0, *accumulate(self.text.count("\n", start, end) for start, end in pairwise(steps))]

    def place(self, token: int) -> tuple[int, int]:
        offset = self.token_start(token)
        step, rest = divmod(offset, _LINE_COUNT_STEP)
        line = self._lines_before_step[step] + self.text.count("\n", offset - rest, offset)
        return self.first_line + line, offset - self.text.rfind("\n", 0, offset)

    def line_at(self, token: int) -> str:
        offset = self.token_start(token)
        end = self.text.find("\n", offset)
        return self.text[self.text.rfind("\n", 0, offset) + 1 : None if end < 0 else end]
