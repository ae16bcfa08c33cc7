"""Writing a command's result: all of it or none of it."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from lanewise.ir.diagnostics import Error, Location


def write_output(path: str | os.PathLike[str] | None, content: str | bytes) -> None:
    """Write to the file `path`, or to standard output for `-` or None."""
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    if path is None or path == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:  # A rename would replace /dev/null or a pipe.
                device.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise Error(f"cannot write the file: {error.strerror}", Location(os.fspath(path))) from None


def _replace(path: str, data: bytes) -> None:
    draft = os.path.join(os.path.dirname(path), f".lanewise-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(draft, os.stat(path).st_mode & 0o777)
            file.write(data)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
