"""Lowers the arith dialect to the llvm dialect."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.dialects.arith import (
    Cast,
    CompareFloats,
    CompareIntegers,
    Constant,
    ConvertFloat,
    FlushDenormals,
    IndexCast,
    Select,
    TruncateFloat,
)
from lanewise.dialects.builtin import bf16, f32
from lanewise.ir.attributes import Attribute, DenseElementsAttr, dense_codes
from lanewise.ir.builder import Builder
from lanewise.ir.core import Op, Value
from lanewise.ir.dialect import op_class
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, TensorType, Type, float_format
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
from lanewise.passes.lower.conversion.types import in_llvm_elements, is_small_float

rules = RuleSet()

# Ops that differ from LLVM's only in name.
_SAME = {
    **{f"{name}i": name for name in ("add", "sub", "mul", "and", "or", "xor", "shl", "trunc")},
    **{f"{name}f": f"f{name}" for name in ("add", "sub", "mul", "div", "rem", "neg")},
    **{f"{name}{sign}i": sign + name for name in ("div", "rem") for sign in "su"},
    **{f"{name}{sign}i": f"intr.{sign}{name}" for name in ("max", "min") for sign in "su"},
    **{
        f"{name}f": f"intr.{name}"
        for name in ("maximum", "minimum", "maxnum", "minnum", "maximumnum", "minimumnum")
    },
    **{name: name for name in ("sitofp", "uitofp", "fptosi", "fptoui")},
    **{"shrsi": "ashr", "shrui": "lshr", "extsi": "sext", "extui": "zext"},
    **{"extf": "fpext", "truncf": "fptrunc", "cmpi": "icmp", "cmpf": "fcmp"},
}
_TWINS = {f"arith.{name}": f"llvm.{twin}" for name, twin in _SAME.items()}
_FLAGS = {"overflowFlags": "overflow_flags", "fastmath": "fastmath_flags", "isExact": "is_exact"}
_FLOAT_CONSTANT_PREDICATES = {"true": "_true", "false": "_false"}


def run(op: Op, *, index_bitwidth: int = 0) -> None:
    LlvmRewriter(rules, index_bits=index_bitwidth).run(op)


def build_lowered(
    b: LlvmRewriter, name: str, *operands: Value, **fields: str | Type | dict[str, Attribute]
) -> Value:
    """What an arith op lowers to, for passes that must leave the program's own arith ops alone."""
    op = op_class(name).build(*operands, location=b.location, **fields)
    lowered = rules.for_class(type(op))[0](op, b)
    assert isinstance(lowered, Value | list)
    return lowered if isinstance(lowered, Value) else lowered[0]


class _Lowering(Builder):
    """Builds arith ops on scalars and rows, each as what it lowers to."""

    def __init__(self, b: LlvmRewriter) -> None:
        self.b = b

    def create(self, cls: type[Op], /, *operands: Any, **fields: Any) -> Value:
        return build_lowered(self.b, cls.name, *operands, **fields)


def fuse_bf16(op: Op, b: LlvmRewriter) -> Value | None:
    """The rule for an `fma`, which LLVM would round to f32 and then again to bf16."""
    type = op.results[0].type
    if type.element is not bf16:
        return None
    from lanewise.passes.numerics.software import fma_in_bf16

    return b.map_rows(lambda _, *rows: fma_in_bf16(_Lowering(b), *rows), type, *b.all_lowered(op.operands))


def _carried_fields(op: Op, twin: type[Op]) -> dict[str, str | bool | frozenset[str]]:
    fields = {
        key: getattr(op, "fastmath" if name == "fastmath" else key)
        for name, key in _FLAGS.items()
        if name in op.attrs and key in twin.declaration.fields
    }
    if isinstance(op, CompareIntegers | CompareFloats):
        fields["predicate"] = _FLOAT_CONSTANT_PREDICATES.get(op.predicate, op.predicate)
    return fields


@rules.named(*_TWINS)
def lower_twin(op: Op, b: LlvmRewriter) -> Value | None:
    type = op.results[0].type
    if is_small_float(type) or is_small_float(op.operands[0].type) or "roundingmode" in op.attrs:
        return None  # LLVM has no such arithmetic.
    twin = op_class(_TWINS[op.name])
    fields = _carried_fields(op, twin) if op.attrs else {}
    if len(type.shape) < 2:
        return b.create(twin, *b.all_lowered(op.operands), type=b.types[type], **fields)
    return b.map_rows(
        lambda row_type, *rows: b.create(twin, *rows, type=row_type, **fields),
        type,
        *b.all_lowered(op.operands),
    )


@rules.rule
def lower_rounding_truncation(op: TruncateFloat, b: LlvmRewriter) -> Value | None:
    if op.roundingmode != "to_nearest_even" or is_small_float(op.result.type):
        return None
    return b.arith.truncf(op.input, type=op.result.type)


@rules.rule
def lower_conversion(op: ConvertFloat, b: LlvmRewriter) -> Value:
    wide = b.arith.extf(op.input, type=op.input.type.with_element(f32))
    return b.arith.truncf(wide, roundingmode=op.roundingmode, type=op.result.type)


@rules.rule
def lower_flush(op: FlushDenormals, b: LlvmRewriter) -> Value:
    """On the bits, which leaves every NaN as it is. A format without a negative zero gets the other."""
    format = float_format(op.result.type)

    def flush(type: Type, row: Value) -> Value:
        bits = b.bitcast(row, type.with_element(IntegerType(format.bits)))
        size = b.llvm.and_(bits, b.number((1 << format.bits - 1) - 1, bits.type))
        largest = b.number((1 << format.mantissa_bits) - 1, bits.type)
        subnormal = b.llvm.icmp(b.llvm.sub(size, b.number(1, bits.type)), largest, predicate="ult")
        zero = b.llvm.and_(bits, b.number(format.encode(-0.0), bits.type))
        return b.bitcast(b.llvm.select(subnormal, zero, bits), type)

    return b.map_rows(flush, op.result.type, b.lowered(op.operand))


@rules.rule
def lower_constant(op: Constant, b: LlvmRewriter) -> Value | None:
    value, type = op.attrs["value"], op.results[0].type
    if isinstance(type, TensorType):
        return None
    if not b.optimizes or value.type is (row_type := b.row_type(type)):
        return b.literal(value, b.types[type])
    # Constants that are already in their LLVM types, row by row, can be shared.
    retyped = in_llvm_elements(value, b.types[type.element])
    if not isinstance(retyped, DenseElementsAttr):
        return b.literal(retyped, row_type)
    codes, length = retyped.all_codes, row_type.count
    rows = [dense_codes(codes[start : start + length], row_type) for start in range(0, len(codes), length)]
    return b.from_rows([b.literal(row, row_type) for row in rows], type)


@rules.named("arith.bitcast")
def lower_bitcast(op: Cast, b: LlvmRewriter) -> Value:
    return b.map_rows(lambda type, row: b.bitcast(row, type), op.result.type, b.lowered(op.input))


@rules.rule
def lower_index_cast(op: IndexCast, b: LlvmRewriter) -> Value:
    signed = op.name == "arith.index_cast"
    return b.map_rows(lambda type, row: b.resize(row, type, signed), op.result.type, b.lowered(op.input))


@rules.rule
def lower_select(op: Select, b: LlvmRewriter) -> Value:
    condition, *choices = b.all_lowered(op.operands)
    type = op.result.type
    if op.condition.type.rank:
        return b.map_rows(lambda _, *rows: b.llvm.select(*rows), type, condition, *choices)
    if type.bits:
        return b.map_rows(lambda _, *rows: b.llvm.select(condition, *rows), type, *choices)
    return b.llvm.select(condition, *choices)


def _expansion(*names: str) -> Callable[[Callable[..., tuple[Value, ...]]], None]:
    """Registers `build(name, b, lhs, rhs)`, which gives all results of an op for one row of its operands."""

    def register(build: Callable[..., tuple[Value, ...]]) -> None:
        @rules.named(*names)
        def lower(op: Op, b: LlvmRewriter) -> list[Value]:
            pairs = zip(*[b.rows(b.lowered(operand), operand.type) for operand in op.operands])
            outcomes = zip(*[build(op.name, b, lhs, rhs) for lhs, rhs in pairs])
            return [b.from_rows(rows, result.type) for rows, result in zip(outcomes, op.results)]

    return register


@_expansion("arith.ceildivsi", "arith.floordivsi")
def _round_signed_quotient(name: str, b: LlvmRewriter, lhs: Value, rhs: Value) -> tuple[Value]:
    up, zero = name == "arith.ceildivsi", b.number(0, lhs.type)
    quotient = b.llvm.sdiv(lhs, rhs)
    inexact = b.llvm.icmp(lhs, b.llvm.mul(quotient, rhs), predicate="ne")
    signs = [b.llvm.icmp(operand, zero, predicate="slt") for operand in (lhs, rhs)]
    went_the_other_way = b.llvm.and_(inexact, b.llvm.icmp(*signs, predicate="eq" if up else "ne"))
    stepped = b.llvm.add(quotient, b.number(1 if up else -1, lhs.type))
    return (b.llvm.select(went_the_other_way, stepped, quotient),)


@_expansion("arith.ceildivui")
def _round_unsigned_quotient(name: str, b: LlvmRewriter, lhs: Value, rhs: Value) -> tuple[Value]:
    zero, one = b.number(0, lhs.type), b.number(1, lhs.type)
    is_zero = b.llvm.icmp(lhs, zero, predicate="eq")
    return (b.llvm.select(is_zero, zero, b.llvm.add(b.llvm.udiv(b.llvm.sub(lhs, one), rhs), one)),)


@_expansion("arith.addui_extended")
def _add_with_carry(name: str, b: LlvmRewriter, lhs: Value, rhs: Value) -> tuple[Value, Value]:
    if b.optimizes:  # LLVM finds the carry in this form too, and it needs no struct.
        total = b.llvm.add(lhs, rhs)
        return total, b.llvm.icmp(total, lhs, predicate="ult")
    both = b.llvm.intr_uadd_with_overflow(lhs, rhs)
    return b.member(both, 0), b.member(both, 1)


@_expansion("arith.subui_extended")
def _subtract_with_borrow(name: str, b: LlvmRewriter, lhs: Value, rhs: Value) -> tuple[Value, Value]:
    return b.llvm.sub(lhs, rhs), b.llvm.icmp(lhs, rhs, predicate="ult")


@_expansion("arith.mulsi_extended", "arith.mului_extended")
def _multiply_wide(name: str, b: LlvmRewriter, lhs: Value, rhs: Value) -> tuple[Value, Value]:
    type, bits = lhs.type, lhs.type.element.bits
    wide = type.with_element(IntegerType(2 * bits))
    product = b.llvm.mul(*[b.resize(factor, wide, name == "arith.mulsi_extended") for factor in (lhs, rhs)])
    low = b.resize(product, type)
    return low, b.resize(b.llvm.lshr(product, b.number(bits, wide)), type)
