"""The arith ops behind reductions and atomics."""

from __future__ import annotations

from math import inf, nan

from lanewise.ir.types import FloatType, Type


def atomic_operation(kind: str) -> str:
    return f"arith.{kind}i" if kind[:-1] in ("max", "min") else f"arith.{kind}"


def neutral_element(name: str, element: Type) -> float:
    """The operand with which an arith op gives its other operand."""
    name = name.removeprefix("arith.")
    if isinstance(element, FloatType):
        format = element.format
        if name.endswith("numf") and format.nan_code is not None:
            return nan
        top = format.max_value if format.infinity_code is None else inf
        return {"addf": -0.0, "mulf": 1.0}.get(name, top if name.startswith("min") else -top)
    lowest = 1 << (element.bits - 1)
    return {"muli": 1, "andi": -1, "minui": -1, "minsi": lowest - 1, "maxsi": lowest}.get(name, 0)
