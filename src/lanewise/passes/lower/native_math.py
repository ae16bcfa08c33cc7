"""The math that needs no OCML: what LLVM's back end lowers accurately, and what `afn` leaves to the chip."""

from __future__ import annotations

from collections.abc import Callable
from math import e, log, log2, log10, tau

from lanewise.dialects.arith import FloatBinary, FloatUnary
from lanewise.dialects.builtin import bf16, f16, f32, f64
from lanewise.ir.core import Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import Type, float_format
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter

rules = RuleSet()

# For each op: the instruction, and the factors of its operand and of its result.
_INSTRUCTIONS = {
    "math.exp2": ("exp2", 1, 1),
    "math.exp": ("exp2", log2(e), 1),
    "math.log2": ("log", 1, 1),
    "math.log": ("log", 1, log(2)),
    "math.log10": ("log", 1, log10(2)),
    "math.sqrt": ("sqrt", 1, 1),
    "math.rsqrt": ("rsq", 1, 1),
    "math.sin": ("sin", 1 / tau, 1),
    "math.cos": ("cos", 1 / tau, 1),
}
_NEAR_A_ROOT = ("math.sin", "math.cos")  # There the rounding of the operand's product is all of the result.
# The types in which LLVM's intrinsic of the same name is within an ulp or two.
_INTRINSICS = {
    **dict.fromkeys(("math.floor", "math.ceil"), (f16, f32, f64)),
    **dict.fromkeys(("math.exp2", "math.log2", "math.log10"), (f32,)),
}
_SUBNORMAL_SCALE = 2.0**24


def _call(b: LlvmRewriter, intrinsic: str, value: Value) -> Value:
    return b.llvm.call_intrinsic([value], intrin=intrinsic, types=[value.type]).results[0]


def _instruction(b: LlvmRewriter, name: str, value: Value) -> Value:
    return _call(b, f"llvm.amdgcn.{name}", value)


def _times(b: LlvmRewriter, value: Value, factor: float) -> Value:
    return value if factor == 1 else b.llvm.fmul(value, b.number(factor, value.type))


def _for_each(op: FloatUnary, b: LlvmRewriter, build: Callable[[Value], Value]) -> Value:
    return b.map_elements(build, op.result.type, b.lowered(op.operand))


@rules.named(*_INSTRUCTIONS)
def use_instruction(op: FloatUnary, b: LlvmRewriter) -> Value | None:
    """In f32 the instructions flush subnormals. For f16 they are accurate, if factors are applied in f32."""
    element, (name, before, after) = op.result.type.element, _INSTRUCTIONS[op.name]
    is_accurate = element is f16 and op.name not in (*_NEAR_A_ROOT, "math.sqrt")
    if element not in (f16, f32) or not (is_accurate or "afn" in op.fastmath):
        return None

    def build(value: Value) -> Value:
        if element is f32 or before == after == 1:
            return _times(b, _instruction(b, name, _times(b, value, before)), after)
        wide = _times(b, _instruction(b, name, _times(b, b.llvm.fpext(value, type=f32), before)), after)
        return b.llvm.fptrunc(wide, type=f16)

    return _for_each(op, b, build)


@rules.named(*_INTRINSICS)
def use_intrinsic(op: FloatUnary, b: LlvmRewriter) -> Value | None:
    if op.result.type.element not in _INTRINSICS[op.name]:
        return None
    name = op.name.replace("math", "llvm.intr")
    return b.map_rows(
        lambda _, row: b.op(name, row, fastmath_flags=op.fastmath), op.result.type, b.lowered(op.operand)
    )


@rules.named("math.rsqrt")
def invert_root(op: FloatUnary, b: LlvmRewriter) -> Value | None:
    def in_f64(value: Value) -> Value:
        root = b.llvm.intr_sqrt(value, fastmath_flags=op.fastmath)
        return b.llvm.fdiv(b.number(1, f64), root, fastmath_flags=op.fastmath)

    def in_f32(value: Value) -> Value:
        least_normal = b.number(2.0 ** float_format(f32).min_exponent, f32)
        is_subnormal = b.llvm.fcmp(value, least_normal, predicate="olt")
        root = _instruction(b, "rsq", b.llvm.select(is_subnormal, _times(b, value, _SUBNORMAL_SCALE), value))
        return b.llvm.select(is_subnormal, _times(b, root, _SUBNORMAL_SCALE**0.5), root)

    builders: dict[Type, Callable[[Value], Value]] = {f32: in_f32, f64: in_f64}
    build = builders.get(op.result.type.element)
    return _for_each(op, b, build) if build else None


@rules.named("arith.remf")
def use_remainder(op: FloatBinary, b: LlvmRewriter) -> Value | None:
    """LLVM expands `frem` to an exact loop. Under `afn` it would give a quotient's rounding error instead."""
    if op.result.type.element not in (f16, bf16, f32, f64):
        return None

    def build(*pair: Value) -> Value:
        rest = b.llvm.frem(*[b.llvm.fpext(each, type=f32) if each.type is bf16 else each for each in pair])
        # This keeps LLVM from narrowing it to bf16, for which it has no expansion.
        rest = _call(b, "llvm.canonicalize", rest)
        return b.llvm.fptrunc(rest, type=bf16) if pair[0].type is bf16 else rest

    return b.map_elements(build, op.result.type, *b.all_lowered(op.operands))
