"""Afterwards, small floats are only moved, reinterpreted or given to instructions that the chip has."""

from __future__ import annotations

from lanewise.dialects.builtin import FLOATS, f16, f32, f64
from lanewise.ir.core import Op
from lanewise.ir.rewrite import rewrite
from lanewise.target import Target

_UNUSUAL_FLOATS = frozenset(FLOATS.values()) - {f16, f32, f64}
_ALWAYS = ("math.fpowi", "math.ipowi", "arith.scaling_extf", "arith.scaling_truncf")


def _needs_rewrites(module: Op) -> bool:
    for op in module.walk():
        if op.name in _ALWAYS or "roundingmode" in op.attrs:
            return True
        for value in op.operands + op.results:
            if value.type.element in _UNUSUAL_FLOATS:
                return True
    return False


def rewrite_exactly(module: Op, target: Target) -> None:
    if _needs_rewrites(module):  # Most kernels need none, and need not load them.
        from lanewise.passes.numerics import arithmetic, conversions, scaling

        rewrite(module, conversions.rules | scaling.rules | arithmetic.rules, target)
