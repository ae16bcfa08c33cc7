"""Reading source files."""

from __future__ import annotations

import os

from lanewise.ir.diagnostics import CompileError, Location, QuotedLocation
from lanewise.ir.limits import MAX_FILE_BYTES


def read_source(file: str | os.PathLike[str] | int, name: str) -> str:
    """The text of a file or file descriptor. Bytes that are not UTF-8 survive, for comments and strings."""
    try:
        with open(
            file, encoding="utf-8-sig", errors="surrogateescape", closefd=not isinstance(file, int)
        ) as stream:
            text = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise CompileError(
            f"cannot read the file: {getattr(error, 'strerror', error)}", Location(name)
        ) from None
    check_length(text, name)
    return text


def check_length(text: str, name: str) -> None:
    if len(text) > MAX_FILE_BYTES:
        place = QuotedLocation(name, 1, 1, "")
        raise CompileError(f"the text is longer than {MAX_FILE_BYTES >> 20} MiB, which is the limit", place)
