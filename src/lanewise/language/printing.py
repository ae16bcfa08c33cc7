"""`print` in a kernel, as a format for printf and its arguments."""

from __future__ import annotations

import re
from collections.abc import Iterable

from lanewise.language.context import builder, refuse
from lanewise.language.conversion import convert
from lanewise.language.dtypes import f64, i64, u64
from lanewise.language.values import FixedList, Fragment, LaneValue, Runtime, describe, is_runtime

_SPEC = re.compile(r"([<>]?)([+ ]?#?0?\d*(?:\.\d+)?)([dxXofFeEgG]?)")


class Formatted(Runtime):
    """Text with values in it."""

    def __init__(self, template: str, values: Iterable[LaneValue] = ()) -> None:
        self.template, self.values = template, list(values)

    def __repr__(self) -> str:
        return "text with run-time values in it, which only print takes"

    @staticmethod
    def of(value: object, spec: str = "") -> Formatted:
        if isinstance(value, Formatted):
            return value
        if not is_runtime(value):
            return Formatted(
                format(list(value) if isinstance(value, FixedList) else value, spec).replace("%", "%%")
            )
        if isinstance(value, LaneValue) and value.length is None:
            return _scalar(value, spec)
        if not isinstance(value, (LaneValue, Fragment, tuple, FixedList)):
            raise refuse(f"cannot print {describe(value)}", help="print its elements")
        opening, closing = "()" if isinstance(value, tuple) else "[]"
        items = [Formatted.of(item, spec) for item in (value.parts if isinstance(value, Fragment) else value)]
        return Formatted.of(Formatted.joined([opening, Formatted.joined(items, ", "), closing]))

    @staticmethod
    def joined(pieces: Iterable[object], separator: str = "") -> str | Formatted:
        """A str if all the pieces are."""
        pieces = list(pieces)
        if all(isinstance(piece, str) for piece in pieces):
            return separator.join(map(str, pieces))
        parts = list(map(Formatted.of, pieces))
        template = separator.replace("%", "%%").join(part.template for part in parts)
        return Formatted(template, [value for part in parts for value in part.values])


def _scalar(value: LaneValue, spec: str) -> Formatted:
    match = _SPEC.fullmatch(spec)
    if not match or (value.dtype.is_float and match[3] in tuple("dxXo")):
        raise refuse(
            f"cannot print {describe(value)} with the format '{spec}'", help="use one such as 5d, x or .3f"
        )
    flags, letter = ("-" if match[1] == "<" else "") + match[2], match[3]
    if value.dtype.is_float or letter in tuple("fFeEgG"):
        return Formatted(f"%{flags}{letter or 'g'}", [convert(value, f64)])
    decimal = "d" if value.dtype.is_signed else "u"
    wide = convert(value, i64 if value.dtype.is_signed else u64)
    return Formatted(f"%{flags}ll{decimal if letter in ('', 'd') else letter}", [wide])


def kernel_print(*items: object, sep: str = " ", end: str = "\n", flush: bool = False) -> None:
    line = Formatted.of(Formatted.joined([Formatted.joined(items, sep), end]))
    builder().gpu.printf([value.ir for value in line.values], format=line.template)
