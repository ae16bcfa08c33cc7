"""Finds a kernel or a global by its symbol, or by the name that it has in C++."""

from __future__ import annotations

import re
from collections.abc import Collection

from lanewise.ir.diagnostics import Error, Location, listed, suggestion

_MOST_LISTED = 8
# What a programmer may leave out, or put elsewhere: `fill<2>(const int *)` is `fill<2u>(int const*)`.
_NOISE = r"\(anonymous namespace\)::|\b(?:const|volatile|__restrict__|restrict)\b|(?<=\d)[uUlL]+\b|\([\w:]+\)(?=-?\d)"


def readable(symbol: str) -> str:
    """The C++ name of a symbol that has one, with its parameter list. Clang adds endings after a dot."""
    if not symbol.startswith("_Z") or not symbol.isascii() or "\0" in symbol:
        return symbol.removesuffix(".managed")
    import pycxxfilt

    try:
        return (pycxxfilt.demangle(symbol.partition(".")[0]) or symbol).removeprefix("void ")
    except ValueError:
        return symbol


def short_name(symbol: str) -> str:
    return _without_last(readable(symbol), "()")


def _without_last(name: str, brackets: str) -> str:
    """Without the pair of brackets that ends it, if one does."""
    opener, closer = brackets[0], brackets[1]
    start = len(name) if name.endswith(closer) else 0
    while (start := name.rfind(opener, 0, start)) >= 0:
        if name.count(opener, start) == name.count(closer, start):
            return name[:start]
    return name


def _plain(name: str) -> str:
    return re.sub(r"\s", "", re.sub(_NOISE, "", name.strip().removeprefix("void ")))


def matches(name: str, symbols: Collection[str]) -> list[str]:
    """The symbols that fit best: whole, or else without parameters, template arguments or namespaces."""
    if name in symbols:
        return [name]
    full = {symbol: readable(symbol) for symbol in symbols}
    if exact := [symbol for symbol in symbols if full[symbol] == name]:
        return exact
    wanted = _plain(name)
    called = {symbol: _plain(_without_last(each, "()")) for symbol, each in full.items()}
    whole = {symbol: _plain(each) for symbol, each in full.items()} if wanted.endswith(")") else {}
    templates = {symbol: _without_last(each, "<>") for symbol, each in called.items()}
    for scope in ("", ".*::"):
        fits = re.compile(scope + re.escape(wanted)).fullmatch
        for forms in (whole, called, templates):
            if found := [symbol for symbol, form in forms.items() if fits(form)]:
                return found
    return []


def choices(symbols: Collection[str]) -> str:
    """For a message: the shortest names that tell the symbols apart."""
    for spell in (short_name, readable, str):
        if len(set(names := list(map(spell, symbols)))) == len(names):
            break
    more = [f"one of {len(names) - _MOST_LISTED} more"] if len(names) > _MOST_LISTED else []
    return listed([*map(repr, names[:_MOST_LISTED]), *more], "or")


def find_symbol(name: object, symbols: Collection[str], what: str, location: Location | None) -> str:
    found = matches(name, symbols) if isinstance(name, str) else []
    if len(found) > 1:
        raise Error(f"{len(found)} {what}s are named {name!r}", location, help=f"choose {choices(found)}")
    if not found:
        close = suggestion(str(name), list(dict.fromkeys(map(short_name, symbols))))
        help = close or f"choose {choices(symbols)}" if symbols else None
        raise Error(f"there is no {what} named {name!r}", location, help=help)
    return found[0]


def kernel_symbol(symbols: Collection[str], name: str | None, location: Location | None = None) -> str:
    """That of the kernel of that name, or of the only one."""
    if not symbols:
        raise Error("there is no kernel to launch", location, help="mark a gpu.func with `kernel`")
    if name is not None:
        return find_symbol(name, symbols, "kernel", location)
    if len(symbols) > 1:
        help = f"pass kernel={choices(symbols)}"
        raise Error(f"there are {len(symbols)} kernels to choose from", location, help=help)
    return next(iter(symbols))
