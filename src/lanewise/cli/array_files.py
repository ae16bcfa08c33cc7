"""Arrays in .npy files, of which a run changes only the array's own bytes."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from lanewise.cache import file_identity
from lanewise.cli.replacing import blaming, copy_bytes, replace_files
from lanewise.hardware.numpy_types import numpy_dtype
from lanewise.ir.diagnostics import Error, Location

_CHUNK = 1 << 20


class ArrayFile:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._identity = file_identity(path)
            with open(path, "rb") as file:
                self.array = np.lib.format.read_array(file, allow_pickle=False)
                self._end = file.tell()
        except Exception as error:  # NumPy hands a damaged header to Python's own parsers.
            reason = getattr(error, "strerror", None) or error
            help = "an argument is a number, null, or a file written by numpy.save"
            if "'<f1'" in str(reason):
                help = "NumPy cannot load the float8_e5m2 that it saves: save array.view('V1') in its place"
            elif isinstance(error, MemoryError):
                help = "free some memory, or use a smaller array"
            raise Error(f"cannot read this as an array: {reason}", Location(path), help=help) from None
        self._start = self._end - self.array.nbytes

    def viewed(self, dtype: str) -> np.ndarray:
        if not dtype:
            return self.array
        if (type := named_type(dtype)) is not None and type.itemsize == self.array.itemsize:
            return self.array.view(type)
        problem = f"{dtype!r} is not a type of {self.array.itemsize}-byte elements"
        raise Error(problem, Location(self.path), help="name a type of NumPy or ml_dtypes, such as bfloat16")

    def _bytes(self) -> memoryview:
        return self.array.ravel("K").view(np.uint8).data if self.array.nbytes else memoryview(b"")

    def has_changed(self) -> bool:
        if file_identity(self.path) != self._identity:
            raise Error("the file changed while the kernel ran, so no file was written", Location(self.path))
        data = self._bytes()
        with blaming(self.path), open(self.path, "rb") as file:
            file.seek(self._start)
            chunks = (bytes(data[at : at + _CHUNK]) for at in range(0, len(data), _CHUNK))
            return any(file.read(len(chunk)) != chunk for chunk in chunks)

    def write(self, draft: BinaryIO) -> None:
        """With the file's own header, and whatever follows the array."""
        with open(self.path, "rb") as file:
            draft.write(file.read(self._start))
            draft.write(self._bytes())
            file.seek(self._end)
            copy_bytes(file, draft)


def named_type(name: str) -> np.dtype[np.generic] | None:
    with suppress(TypeError, ValueError, SyntaxError):
        return None if (dtype := numpy_dtype(name)).hasobject else dtype
    return None


class ArrayFiles:
    def __init__(self) -> None:
        self._files: list[ArrayFile] = []

    def open(self, path: str) -> ArrayFile:
        """A file that is named twice, also through a link, is one array."""
        for file in self._files:
            with suppress(OSError, ValueError):
                if os.path.samefile(path, file.path):
                    return file
        self._files.append(ArrayFile(path))
        return self._files[-1]

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self._files]

    def save_changes(self) -> None:
        changed = {file.path: file.write for file in self._files if file.has_changed()}
        replace_files(changed)
        for path in changed:
            print(f"wrote {path}", file=sys.stderr)
