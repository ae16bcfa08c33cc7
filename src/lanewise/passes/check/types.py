"""The chip check before lowering, while ops still show their types."""

from __future__ import annotations

from collections.abc import Hashable

from lanewise.dialects.builtin import FLOATS
from lanewise.dialects.memref.access import AtomicUpdate
from lanewise.ir.core import Op
from lanewise.passes.lower.conversion.types import is_small_float
from lanewise.target import Target

_ABSENT_FLOATS = frozenset(FLOATS[name] for name in ("tf32", "f80", "f128"))
_COMPUTING = ("arith.", "math.")
_ONLY_MOVING = ("arith.constant", "arith.select", "arith.bitcast")


def check_types(module: Op, target: Target, knows_wave: bool = True) -> None:
    products: set[Hashable] = set()  # A kernel has hundreds that are alike.
    for op in module.walk():
        if op.name.startswith(_COMPUTING):
            if op.operands and op.name not in _ONLY_MOVING:
                _check_floats(op, target)
        elif op.name.startswith("amdgpu."):
            if op.name.endswith(("mfma", "wmma")):
                if (signature := op.signature()) in products:
                    continue
                products.add(signature)
            from lanewise.passes.check.amdgpu import check

            check(op, target, knows_wave)
        elif isinstance(op, AtomicUpdate):
            _check_atomic(op, target)


def _check_floats(op: Op, target: Target) -> None:
    for value in (*op.operands, *op.results):
        if value.type.element in _ABSENT_FLOATS:
            raise op.error(
                f"computes with {value.type.element}, which {target.chip} does not have",
                help="use f32 or f64",
            )


def _check_atomic(op: AtomicUpdate, target: Target) -> None:
    type = op.results[0].type
    if is_small_float(type) and op.kind != "assign":
        raise op.error(
            f"computes with {type}, for which {target.chip} has no atomics",
            help="accumulate in f32, f16 or bf16, and convert afterwards",
        )
