"""Reading source files."""

from __future__ import annotations

import os
from itertools import islice

from lanewise.ir.diagnostics import CompileError, Location, QuotedLocation
from lanewise.ir.limits import MAX_FILE_BYTES

_CHUNK = 1 << 20
# What a file is, by its first bytes, and how to get the text.
_NOT_TEXT = {
    "ML\udcefR": ("MLIR bytecode", "mlir-opt prints it as text"),
    "BC\udcc0": ("LLVM bitcode", "llvm-dis turns it into a .ll file"),
    "\x7fELF": ("compiled code", "give the source that it was compiled from"),
    **dict.fromkeys(["\udcff\udcfe", "\udcfe\udcff"], ("in UTF-16", "save it as UTF-8")),
}


def read_source(file: str | os.PathLike[str] | int, name: str, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file or file descriptor. Bytes that are not UTF-8 survive, for comments and strings."""
    try:
        with open(
            file, encoding="utf-8", errors="surrogateescape", closefd=not isinstance(file, int)
        ) as stream:
            # One read up to the limit would ask for that much memory, however short the file is.
            text = "".join(islice(iter(lambda: stream.read(_CHUNK), ""), limit // _CHUNK + 1))
    except (OSError, ValueError) as error:
        raise unreadable(name, error) from None
    check_length(text, name, limit)
    text = text.removeprefix("\ufeff")
    for start, (kind, help) in _NOT_TEXT.items():
        if text.startswith(start):
            raise CompileError(f"this file is {kind}, not text in UTF-8", Location(name), help=help)
    return text


def unreadable(name: str, error: Exception) -> CompileError:
    return CompileError(f"cannot read the file: {getattr(error, 'strerror', error)}", Location(name))


def check_length(text: str, name: str, limit: int = MAX_FILE_BYTES) -> None:
    if len(text) > limit:
        place = QuotedLocation(name, 1, 1, "")
        raise CompileError(f"the text is longer than {limit >> 20} MiB, which is the limit", place)
