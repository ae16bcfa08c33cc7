"""Arithmetic and math on the types that LLVM cannot compute with, and the math ops that it lacks."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.dialects.builtin import bf16, f32, f64
from lanewise.dialects.math import Classify, FloatPower, IntegerPower, math
from lanewise.dialects.vector.combining import Contract
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.rewrite import Rewriter, RuleSet
from lanewise.ir.types import Type, float_format, i32, i64, index
from lanewise.passes.lower.conversion.types import is_small_float
from lanewise.passes.numerics.formula import Term
from lanewise.passes.numerics.packed_floats import as_float

rules = RuleSet()

_ARITH = "addf subf mulf divf remf negf maximumf minimumf maxnumf minnumf maximumnumf minimumnumf cmpf fptosi fptoui"
_VECTOR = "fma reduction multi_reduction scan outerproduct contract"
_MATH = [f"math.{name}" for name in math.op_makers]
_COMPUTING = [
    *(f"arith.{name}" for name in _ARITH.split()),
    *(f"vector.{name}" for name in _VECTOR.split()),
    *("gpu.subgroup_reduce", "gpu.all_reduce", *_MATH),
]
_FUSED = ("math.fma", "vector.fma")
# LLVM does these on bf16 with no conversion, and lowering sees to `fma`.
_ON_BITS = ("math.absf", "math.copysign", "math.isfinite", "math.isinf", "math.isnan", "math.isnormal")


@rules.named("math.isnormal")
def classify_small(op: Classify, b: Rewriter) -> Value | None:
    """A small float's subnormals are normal in f32."""
    if not is_small_float(op.operand.type):
        return None
    format = float_format(op.operand.type)
    size = abs(Term(b, as_float(b, op.operand, f32)))
    normal = size.apply("arith.cmpf", 2.0**format.min_exponent, predicate="oge")
    return (normal & size.apply("math.isfinite")).value


@rules.named(*_COMPUTING)
def compute_wider(op: Op, b: Rewriter) -> Sequence[Value] | None:
    """f32 has over twice the digits, so rounding again gives what rounding once would, for + - * / and sqrt."""
    lacks_bf16 = op.name.startswith("math.") and op.name not in (*_ON_BITS, *_FUSED)

    def is_lacking(type: Type) -> bool:
        return is_small_float(type) or (lacks_bf16 and type.element is bf16)

    lacking = [value for value in op.operands if is_lacking(value.type)]
    if not lacking or any(region.blocks for region in op.regions):
        return None
    # A fused sum needs more digits than f32 has, and a product of E8M0 values more range.
    small = lacking[0].type.element
    wide: Type = f64 if op.name in _FUSED or not float_format(small).has_zero else f32
    if isinstance(op, Contract) and not is_lacking(op.result.type):
        wide = op.result.type.element
    twin = op.clone({value: as_float(b, value, wide) for value in dict.fromkeys(lacking)})
    b.insert(twin)
    results = []
    for old, new in zip(op.results, twin.results):
        if is_lacking(old.type):
            new.type = old.type.with_element(wide)
        results.append(as_float(b, new, old.type.element))
    return results


@rules.rule
def fit_exponent(op: FloatPower, b: Rewriter) -> Value | None:
    """OCML takes only an i32."""
    power = Term(b, op.rhs)
    if power.element is i32:
        return None
    if power.element.bits < 32:
        return b.math.fpowi(op.lhs, power.resized(i32, signed=True).value, fastmath=op.fastmath)
    power = power.cast("index_cast", i64) if power.element is index else power
    base = Term(b, as_float(b, op.lhs, f64))
    size = abs(base).apply("math.powf", power.cast("sitofp", f64))
    result = size.unless((power & 1).differs(0), size.apply("math.copysign", base))
    return as_float(b, result.value, op.result.type.element)


@rules.rule
def raise_integer(op: IntegerPower, b: Rewriter) -> Value:
    """Squares and multiplies. A negative power is truncated: only 1 and -1 do not give 0."""
    base, power = Term(b, op.lhs), Term(b, op.rhs)
    if base.element.bits == 1:
        return (base | power ^ 1).value
    body = Block([index, *[op.result.type] * 3])
    with b.inside(body):
        product, square, rest = (Term(b, argument) for argument in body.args[1:])
        following = product.unless((rest & 1).differs(0), product * square), square * square, rest >> 1
        b.scf.yield_([term.value for term in following])
    lower, upper, step = (b.constant(number, index) for number in (0, base.element.bits, 1))
    starts = [base.like(1).value, op.lhs, op.rhs]
    loop = b.scf.for_(lower, upper, step, starts, body=body, types=[op.result.type] * 3)
    vanishes = (power < 0) & base.differs(1) & base.differs(-1)
    return Term(b, loop.results[0]).unless(vanishes, 0).value
