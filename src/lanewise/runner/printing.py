"""The text that `vector.print` and MLIR's runner library print."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lanewise.runner.values import MemRef

PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}
# By the ending of a function's name. C++ streams print an i8 as a character.
ELEMENTS = {
    "I8": "S1",
    "I16": "i2",
    "I32": "i4",
    "I64": "i8",
    "Ind": "u8",
    "F16": "f2",
    "BF16": "bfloat16",
    "F32": "f4",
    "F64": "f8",
}

Nested = float | bytes | Sequence["Nested"]


def number(value: float | bytes) -> str:
    if isinstance(value, bytes):
        return (value or b"\0").decode(errors="surrogateescape")
    if isinstance(value, int):
        return str(value)
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else f"{value:g}"


def vector(values: Nested) -> str:
    if isinstance(values, int | float | bytes):
        return number(values)
    return f"( {', '.join(map(vector, values))} )"


def heading(memref: MemRef, is_ranked: bool) -> str:
    return (
        f"{'Memref' if is_ranked else 'Unranked Memref'} base@ = {memref.aligned:#x} rank = {len(memref.sizes)} "
        f"offset = {memref.offset} sizes = {list(memref.sizes)} strides = {list(memref.strides)}"
    )


def contents(values: Nested, rank: int, depth: int = 0) -> str:
    if isinstance(values, int | float | bytes):
        return number(values) if rank else f"[{number(values)}]"
    separator = ", " + ("\n" if depth + 1 < rank else "") + " " * (depth + 1)
    return f"[{separator.join(contents(each, rank, depth + 1) for each in values)}]"
