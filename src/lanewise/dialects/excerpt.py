"""Cuts MLIR text down to one function and what it reaches, for text that cannot be read whole."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lanewise.dialects.iree import EXPORTS
from lanewise.ir.diagnostics import Error
from lanewise.ir.lexer import Source

_FUNCTIONS = ("gpu.func", "func.func", "llvm.func")
_NESTING = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)
_is_op_name = re.compile(r"[A-Za-z_]\w*\.[\w.]+|module").fullmatch
_ALIAS = re.compile(r"[#!][\w$.-]+")


class _Definition(NamedTuple):
    name: str  # a symbol with its @, or an alias
    tokens: range
    op: str = ""


def excerpt(text: str, choose: Callable[[list[str]], str]) -> str:
    """The other functions, and the aliases that only they use, become spaces: all else keeps its place.

    `choose` picks among the functions' names. If it cannot, nothing is cut.
    """
    tokens = (source := Source(text, "")).tokens() + ["", ""]
    unreached: defaultdict[str, list[range]] = defaultdict(list)
    try:
        if sum(_NESTING.get(token, 0) for token in tokens):
            return text
        definitions = list(_definitions(tokens))
        chosen = choose([each.name[1:] for each in definitions if each.op in _FUNCTIONS])
    except Error:
        return text
    # What lies around the definitions may name every kernel, so there only aliases count.
    around, pending = list(tokens), [f"@{chosen}"]
    for name, span, op in definitions:
        around[span.start : span.stop] = [""] * len(span)
        unreached[name].append(span)
        pending += [name] if op.endswith(".global") else []
    pending += _ALIAS.findall(" ".join(around))
    while pending:
        for span in unreached.pop(pending.pop(), ()):
            used = tokens[span.start : span.stop]
            pending += *(_symbol(token) for token in used if token[0] == "@"), *_ALIAS.findall(" ".join(used))
    pieces, done = list[str](), 0
    for span in sorted((span for spans in unreached.values() for span in spans), key=lambda span: span.start):
        start, end = source.token_start(span.start), source.token_start(span[-1]) + len(tokens[span[-1]])
        pieces += text[done:start], re.sub(r".+", lambda line: " " * len(line[0]), text[start:end])
        done = end
    return "".join(pieces) + text[done:]


def _definitions(tokens: list[str]) -> Iterator[_Definition]:
    """Aliases, globals and functions. An export counts as a part of its function."""
    start = 0
    while token := tokens[start]:
        op, end = token.strip('"'), start + 1
        if _defines_alias(tokens, start):
            yield _Definition(token, range(start, end := _end(tokens, start + 3)))
        elif _starts_an_op(tokens, start) and (op in _FUNCTIONS + EXPORTS or op.endswith(".global")):
            span = range(start, end := _end(tokens, end))
            stated = (tokens[at + 2] for at in span if tokens[at] == ("as" if token == op else "sym_name"))
            name = next(stated, "") or next((tokens[at] for at in span if tokens[at][0] == "@"), "")
            yield _Definition(_symbol(name), span, op)
        start = end


def _end(tokens: list[str], at: int) -> int:
    """Where the next op or alias starts, or the region ends."""
    depth = _NESTING.get(tokens[at - 1], 0)
    while token := tokens[at]:
        if not depth and (token == "}" or _starts_an_op(tokens, at) or _defines_alias(tokens, at)):
            break
        depth, at = depth + _NESTING.get(token, 0), at + 1
    return at


def _starts_an_op(tokens: list[str], at: int) -> bool:
    return bool(_is_op_name(tokens[at].strip('"') if tokens[at + 1] == "(" else tokens[at]))


def _defines_alias(tokens: list[str], at: int) -> bool:
    return tokens[at][0] in "#!" and tokens[at + 1] == "=" and bool(tokens[at + 2])


def _symbol(token: str) -> str:
    return "@" + token.removeprefix("@").strip('"')
