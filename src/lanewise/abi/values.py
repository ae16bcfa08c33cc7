"""How MLIR's element types are held in NumPy, and the bits of a number passed by value."""

from __future__ import annotations

import math
import operator
import struct
from functools import cache
from numbers import Real

import numpy as np

from lanewise.abi.parameters import Parameter
from lanewise.ir.diagnostics import Error, Location

_STRUCT_FLOATS = {"f16": struct.Struct("<e"), "f32": struct.Struct("<f"), "f64": struct.Struct("<d")}


class Mismatch(Exception):
    """An argument that does not fit its parameter. The message continues "argument 1 of 'kernel' ..."."""

    def __init__(self, problem: str, help: str | None = None) -> None:
        self.problem, self.help = problem, help
        self.path = ""  # to the member of a struct

    def error(self, subject: str, location: Location) -> Error:
        member = f"member {self.path} of " if self.path else ""
        return Error(f"{member}{subject} {self.problem}", location, help=self.help)


def is_integer(element: str) -> bool:
    return element.startswith(("i", "si", "ui"))


@cache
def dtypes_for(element: str, bits: int) -> tuple[str, ...]:
    """The dtypes that can hold an element type, the most natural first. Narrow types take a byte each."""
    raw = ("uint8", "int8") if bits < 8 else ()
    if element == "i1":
        return ("bool", *raw)
    if is_integer(element):
        kinds = {"s": ("int",), "u": ("uint",)}.get(element[0], ("int", "uint"))
        return (*(f"{kind}{bits}" for kind in kinds), *raw)
    _, marker, encoding = element.partition("E")
    if marker:
        return (f"float{bits}_e{encoding.lower()}", *raw)
    return (element.replace("f", "float"),)


def value_bits(parameter: Parameter, value: object) -> int:
    """A scalar's or a vector's bits, with lane 0 lowest."""
    if not parameter.lanes:
        return _scalar_bits(parameter, value)
    items = np.asarray(value, dtype=object)
    if items.shape != parameter.lanes:
        raise Mismatch(f"must be a sequence of {parameter.lanes[-1]} numbers")
    return sum(_scalar_bits(parameter, item) << lane * parameter.bits for lane, item in enumerate(items))


def _scalar_bits(parameter: Parameter, value: object) -> int:
    if is_integer(parameter.element):
        return _integer_bits(parameter.element, parameter.bits, value)
    if not hasattr(value, "__float__") or not (isinstance(value, Real) or _is_of_ml_dtypes(value)):
        raise Mismatch(f"must be a number, but is of type {type(value).__name__}")
    try:
        return _float_bits(parameter.element, parameter.bits, float(value))
    except OverflowError:
        raise Mismatch(f"is out of range for {parameter.element}") from None


def _is_of_ml_dtypes(value: object) -> bool:
    return type(value).__module__ == "ml_dtypes"


def _integer_bits(element: str, bits: int, value: object) -> int:
    try:
        if not (hasattr(value, "__index__") or isinstance(value, np.bool_)):
            raise TypeError
        number = int(value) if isinstance(value, np.bool_) else operator.index(value)
    except TypeError:
        raise Mismatch(f"must be an integer, but is of type {type(value).__name__}") from None
    lowest = 0 if element[0] == "u" else -(1 << bits - 1)
    highest = (1 << bits - (element[0] == "s")) - 1
    if not lowest <= number <= highest:
        raise Mismatch(f"is out of range for {element}", f"pass a value from {lowest} to {highest}")
    return number & (1 << bits) - 1


def _float_bits(element: str, bits: int, number: float) -> int:
    if element in _STRUCT_FLOATS:
        return int.from_bytes(_STRUCT_FLOATS[element].pack(number), "little")
    import ml_dtypes

    dtype = getattr(ml_dtypes, dtypes_for(element, bits)[0], None)
    if dtype is None:
        raise Mismatch(f"cannot be passed: NumPy has no {element} numbers")
    if math.isfinite(number) and abs(number) > float(ml_dtypes.finfo(dtype).max):
        raise OverflowError
    return int.from_bytes(np.array(number).astype(dtype).tobytes(), "little")
