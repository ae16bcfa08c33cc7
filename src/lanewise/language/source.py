"""Finding the syntax tree of a Python function."""

from __future__ import annotations

import ast
import linecache
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple

from lanewise.ir.diagnostics import CompileError, Location, QuotedLocation

Definition = ast.FunctionDef | ast.Lambda
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
_NEW_SCOPES = (ast.FunctionDef, ast.Lambda, *_COMPREHENSIONS)


class Source(NamedTuple):
    file: str
    lines: list[str]

    def location(self, node: ast.stmt | ast.expr | ast.arg, caller: Location | None = None) -> Location:
        line = self.lines[node.lineno - 1].rstrip()
        column = node.col_offset if line.isascii() else len(line.encode()[: node.col_offset].decode())
        return QuotedLocation(self.file, node.lineno, column + 1, line, caller)


def source_of(function: FunctionType) -> Source:
    """Notebooks and doctests put their cells in `linecache` too.

    A file may be edited while Python runs, and reloaded or not. So the texts that it has had are kept.
    """
    code = function.__code__
    linecache.checkcache(file := code.co_filename)
    latest, seen = Source(file, linecache.getlines(file, function.__globals__)), _versions(file)
    if latest not in seen:
        seen.appendleft(latest)
    if len(seen) == 1:
        return latest
    return next((each for each in tuple(seen) if code in _compiled("".join(each.lines))), latest)


@lru_cache(maxsize=256)
def _versions(file: str) -> deque[Source]:
    return deque(maxlen=16)


@lru_cache(maxsize=32)
def _compiled(text: str) -> list[CodeType]:
    try:
        found = [compile(text, "", "exec", dont_inherit=True)]
    except SyntaxError:
        return []
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, CodeType)]
    return found


def definition_of(code: CodeType, source: Source, caller: Location | None) -> Definition:
    found = _definitions("".join(source.lines), code.co_name == "<lambda>").get(
        (code.co_name, code.co_firstlineno), []
    )
    if len(found) > 1:  # Lambdas on one line: the innermost that holds all of this code.
        spots = [(line, start) for line, _, start, end in code.co_positions() if end]
        found = [
            node
            for node in found
            if all(isinstance(node, ast.Lambda) and _covers(node.body, *spot) for spot in spots)
        ][-1:]
    if not found:
        raise CompileError(
            f"the source of {code.co_name} cannot be found, and a kernel is compiled from its source",
            caller or Location(code.co_filename, code.co_firstlineno, 1),
            note="python -c, standard input, exec and %%time keep no source",
            help="define it in a file or a plain notebook cell; restart if the file has changed since",
        )
    return found[0]


def _covers(node: ast.expr, line: int | None, column: int | None) -> bool:
    return (node.lineno, node.col_offset) <= (line, column) <= (node.end_lineno, node.end_col_offset)


@lru_cache(maxsize=32)
def _tree(text: str) -> list[ast.stmt]:
    try:
        return ast.parse(text).body
    except SyntaxError:
        return []


@lru_cache(maxsize=64)
def _definitions(text: str, with_lambdas: bool) -> dict[tuple[str, int], list[Definition]]:
    """By name and first line, which is that of the first decorator. Expressions hold only lambdas."""
    found: dict[tuple[str, int], list[Definition]] = {}
    nodes: list[ast.AST] = list(_tree(text))
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found.setdefault((node.name, first), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        nodes += [
            each for each in ast.iter_child_nodes(node) if with_lambdas or not isinstance(each, ast.expr)
        ]
    return found


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _NEW_SCOPES):
            yield from _in_scope(child)


def _walrus_names(comprehension: ast.AST) -> list[str]:
    """`:=` in a comprehension binds in the function around it."""
    return [each.target.id for each in ast.walk(comprehension) if isinstance(each, ast.NamedExpr)]


@lru_cache(maxsize=1024)
def bound_names(node: ast.AST) -> tuple[str, ...]:
    """The names that a function, loop or comprehension binds in its own scope."""
    names, outer = [], set()
    for child in _in_scope(node):
        if isinstance(child, ast.Name) and not isinstance(child.ctx, ast.Load):
            names.append(child.id)
        elif isinstance(child, (ast.arg, ast.FunctionDef)):
            names.append(child.arg if isinstance(child, ast.arg) else child.name)
        elif isinstance(child, ast.Nonlocal):
            outer.update(child.names)
        elif isinstance(child, _COMPREHENSIONS):
            names += _walrus_names(child)
    if isinstance(node, _COMPREHENSIONS):
        outer.update(_walrus_names(node))
    return tuple(name for name in dict.fromkeys(names) if name not in outer)
