"""A launch's values, from the words of a command line."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Any

import numpy as np

from lanewise.cli.array_files import ArrayFiles, named_type
from lanewise.ir.diagnostics import Error
from lanewise.ir.limits import MAX_NESTING

_CLOSERS = {"(": ")", "[": "]"}


class Values:
    def __init__(self, arguments: list[str], symbols: list[str]) -> None:
        self.files, self.pointees = ArrayFiles(), list[np.ndarray]()
        self.arguments = list(map(self._read, arguments))
        self.symbols: dict[str, object] = {}
        for word in symbols:
            name, _, value = word.partition("=")
            if not value or name in self.symbols:
                raise Error(f"--symbol takes NAME=ARG, once for each name, but got {word!r}")
            self.symbols[name] = self._read(value)

    @property
    def options(self) -> dict[str, Any]:
        return {"pointees": self.pointees, "symbols": self.symbols}

    def _read(self, word: str) -> object:
        if word[:1] not in _CLOSERS or os.path.exists(word):
            return self._single(word)
        tokens = [
            "",
            *reversed([token.strip() for token in re.findall(r"[][(),]|[^][(),\s][^][(),]*", word)]),
        ]
        value = self._nested(tokens, word, 0)
        if tokens != [""]:
            raise _malformed(word)
        return value

    def _nested(self, tokens: list[str], word: str, depth: int) -> object:
        """The next token is the last."""
        if (first := tokens.pop()) in ("", ",", ")", "]") or depth > MAX_NESTING:
            raise _malformed(word)
        if first not in _CLOSERS:
            return self._single(first)
        items = []
        while tokens[-1] != _CLOSERS[first]:
            items.append(self._nested(tokens, word, depth + 1))
            if tokens[-1] != _CLOSERS[first] and tokens.pop() != ",":
                raise _malformed(word)
        tokens.pop()
        return tuple(items) if first == "(" else self._table(items, word)

    def _table(self, items: list[object], word: str) -> np.ndarray:
        arrays = [item for item in items if isinstance(item, np.ndarray)]
        if len(arrays) != sum(item is not None for item in items):
            raise _malformed(word)
        self.pointees += arrays
        return np.array(
            [item.ctypes.data if isinstance(item, np.ndarray) else 0 for item in items], np.uint64
        )

    def _single(self, word: str) -> object:
        if word == "null":
            return None
        if (number := _number(word)) is not None:
            return number
        head, _, dtype = word.rpartition(":")
        if (number := _number(head)) is not None and not os.path.exists(word):
            return _typed(number, dtype)
        path, dtype = (head, dtype) if head.lower().endswith(".npy") else (word, "")
        return self.files.open(path).viewed(dtype)


def _number(word: str) -> float | None:
    for read in (int, lambda text: int(text, 0), float):
        with suppress(ValueError):
            return read(word)
    return None


def _typed(number: float, name: str) -> np.generic:
    if (dtype := named_type(name)) is not None and dtype.kind not in "SUMm":
        with suppress(ArithmeticError, TypeError, ValueError), np.errstate(over="raise"):
            value = dtype.type(number)
            if dtype.kind not in "biu" or value == number:
                return value
    raise Error(
        f"{number} is no {name}", help="after the colon, name a type of NumPy or ml_dtypes that holds it"
    )


def _malformed(word: str) -> Error:
    help = "a struct is (x.npy,2,(3,4)), and a table of pointers to arrays is [x.npy,y.npy,null]"
    return Error(f"cannot read the argument {word!r:.200}", help=help)
