"""Vectors of `i4`, `i6` and other odd widths, on whose elements LLVM's AMDGPU back end aborts or never finishes.

Such a vector becomes a run of bits. Shifts reach its elements, and arithmetic is done on scalars.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from lanewise.dialects.llvm.types import ArrayType, FuncType, StructType
from lanewise.ir.attributes import DenseElementsAttr, TypeAttr, constant
from lanewise.ir.core import Op, Value
from lanewise.ir.effects import remove_dead_ops
from lanewise.ir.rewrite import RuleSet, rewrite
from lanewise.ir.types import IntegerType, Type, VectorType, i32, vector
from lanewise.passes.conversion.kernel_rewriter import KernelRewriter
from lanewise.passes.conversion.rewriter import LlvmRewriter
from lanewise.target import Target

rules, _tidying = RuleSet(), RuleSet()
_NAMES = """add sub mul shl lshr ashr and or xor sdiv udiv srem urem icmp select trunc zext sext sitofp uitofp
    fptosi fptoui intr.abs intr.ctlz intr.cttz intr.ctpop intr.smax intr.smin intr.umax intr.umin"""
_ELEMENTWISE = [f"llvm.{name}" for name in _NAMES.split()]
_REDUCTIONS = [
    f"llvm.intr.vector.reduce.{how}"
    for how in ["add", "mul", "and", "or", "xor", "smax", "smin", "umax", "umin"]
]
_ON_ELEMENTS = {*_ELEMENTWISE, *_REDUCTIONS, "llvm.extractelement", "llvm.insertelement"}
_MOVES = "bitcast br cond_br switch select freeze load store insertvalue extractvalue call return mlir.zero"
_ONLY_MOVING = {f"llvm.{name}" for name in _MOVES.split()}
_MOST_PACKED_BITS = 1024  # the widest integer of the simulator
_NATIVE_WIDTHS = (1, 8, 16, 32, 64)


def remove_odd_vectors(device: Op, target: Target) -> None:
    """Code that only passes such vectors along, as to matrix instructions, is left as it is."""
    if not any(map(_touches_elements, device.walk())):
        return
    KernelRewriter(rules, target).run(device)
    remove_dead_ops(device)
    ops = list(device.walk())
    users = [op for op in ops if any(_is_packed(value.type) for value in (*op.operands, *op.results))]
    if all(op.name in _ONLY_MOVING for op in users):
        for op in ops:
            _retype(op)
        rewrite(device, _tidying)


def is_odd(type: Type) -> bool:
    element = type.element
    return (
        isinstance(type, VectorType)
        and isinstance(element, IntegerType)
        and element.bits not in _NATIVE_WIDTHS
    )


def _touches_elements(op: Op) -> bool:
    if op.name not in _ON_ELEMENTS or (op.name == "llvm.select" and not op.operands[0].type.shape):
        return False
    return any(is_odd(value.type) for value in (*op.results, *op.operands))


def _is_packed(type: Type) -> bool:
    return is_odd(type) and type.element.bits < 32 and type.bits <= _MOST_PACKED_BITS


def _as_words(type: Type) -> Type:
    return IntegerType(type.bits) if type.bits % 32 else vector(type.bits // 32, i32)


def _in_words(type: Any) -> Any:
    if isinstance(type, ArrayType):
        return ArrayType(type.length, _in_words(type.item))
    if isinstance(type, StructType):
        return StructType(tuple(map(_in_words, type.members)), *type.parameters[1:])
    if isinstance(type, FuncType):
        return FuncType(
            tuple(map(_in_words, type.inputs)), tuple(map(_in_words, type.results)), type.variadic
        )
    return _as_words(type) if _is_packed(type) else type


def _retype(op: Op) -> None:
    for value in (
        *op.results,
        *(each for region in op.regions for block in region.blocks for each in block.args),
    ):
        value.type = _in_words(value.type)
    if op.name == "llvm.func":
        op.attrs["function_type"] = TypeAttr(_in_words(op.function_type))


@_tidying.rule("llvm.bitcast")
def skip_idle_cast(op: Op, _: object) -> Value | None:
    return op.operands[0] if op.operands[0].type is op.results[0].type else None


def _bits_of(b: LlvmRewriter, row: Value) -> Value:
    return b.bitcast(b.bitcast(row, _as_words(row.type)), IntegerType(row.type.bits))


def _from_bits(b: LlvmRewriter, bits: Value, type: Type) -> Value:
    return b.bitcast(b.bitcast(bits, _as_words(type)), type)


def _low_bits(b: LlvmRewriter, value: Value, width: int, type: Type) -> Value:
    """With no cast to the odd width, which LLVM would turn back into an op on a vector."""
    value = b.resize(value, type)
    return b.llvm.and_(value, b.number((1 << width) - 1, type)) if width < type.bits else value


def _elements(b: LlvmRewriter, row: Value, wider: Type | None = None) -> list[Value]:
    type = row.type
    if not _is_packed(type):
        return [b.element(row, place) for place in range(type.count)]
    bits, width = _bits_of(b, row), type.element.bits
    starts = [b.number(start, bits.type) for start in range(0, type.bits, width)]
    return [_low_bits(b, b.llvm.lshr(bits, start), width, wider or type.element) for start in starts]


def _moved_to(b: LlvmRewriter, element: Value, width: int, start: Value) -> Value:
    """Frozen, since poison in one element would spread to all the bits."""
    return b.llvm.shl(_low_bits(b, b.llvm.freeze(element), width, start.type), start)


def _joined(b: LlvmRewriter, elements: list[Value], type: Type) -> Value:
    if not _is_packed(type):
        return b.vector_of(elements)
    width = type.element.bits
    starts = [b.number(start, IntegerType(type.bits)) for start in range(0, type.bits, width)]
    parts = [_moved_to(b, element, width, start) for element, start in zip(elements, starts)]
    return _from_bits(b, reduce(b.llvm.or_, parts), type)


@rules.rule("llvm.trunc", "llvm.zext")
def pack_or_unpack(op: Op, b: LlvmRewriter) -> Value | None:
    (source,), type = op.operands, op.results[0].type
    if not _is_packed(type if op.name == "llvm.trunc" else source.type):
        return None
    return _joined(b, _elements(b, source, type.element), type)


@rules.rule(*_ELEMENTWISE)
def scalarize(op: Op, b: LlvmRewriter) -> Value | None:
    if not _touches_elements(op):
        return None
    element, columns = op.results[0].type.element, zip(*(_elements(b, row) for row in op.operands))
    return _joined(
        b,
        [b.insert(type(op)(list(each), [element], dict(op.attrs))).results[0] for each in columns],
        op.results[0].type,
    )


@rules.rule(*_REDUCTIONS)
def reduce_wider(op: Op, b: LlvmRewriter) -> Value | None:
    if not _is_packed(op.input.type):
        return None
    wide = [b.resize(each, i32, signed=".sm" in op.name) for each in _elements(b, op.input)]
    return b.resize(b.op(op.name, b.vector_of(wide)), op.res.type)


@rules.rule("llvm.mlir.constant")
def pack_constant(op: Op, b: LlvmRewriter) -> Value | None:
    type, value = op.results[0].type, op.attrs["value"]
    if not _is_packed(type) or not isinstance(value, DenseElementsAttr):
        return None
    width, whole = type.element.bits, IntegerType(type.bits)
    bits = sum(code % (1 << width) << width * place for place, code in enumerate(value.all_codes))
    return _from_bits(b, b.llvm.mlir_constant(value=constant(bits, whole), type=whole), type)


@rules.rule("llvm.extractelement", "llvm.insertelement")
def shift_element(op: Op, b: LlvmRewriter) -> Value | None:
    row, *inserted, position = op.operands
    if not _is_packed(row.type):
        return None
    bits, width = _bits_of(b, row), row.type.element.bits
    start = b.llvm.mul(b.resize(position, bits.type), b.number(width, bits.type))
    if not inserted:
        return b.resize(b.llvm.lshr(bits, start), row.type.element)
    others = b.llvm.xor(b.llvm.shl(b.number((1 << width) - 1, bits.type), start), b.number(-1, bits.type))
    return _from_bits(
        b, b.llvm.or_(b.llvm.and_(bits, others), _moved_to(b, inserted[0], width, start)), row.type
    )


@rules.rule("llvm.shufflevector")
def shuffle_without_poison(op: Op, b: LlvmRewriter) -> Value | None:
    mask = [max(pick, 0) for pick in op.mask]
    if _is_packed(op.results[0].type):
        elements = [element for row in op.operands for element in _elements(b, row)]
        return _joined(b, [elements[pick] for pick in mask], op.results[0].type)
    return None if mask == list(op.mask) else b.shuffle(op.operands[0], op.operands[1], mask)


@rules.rule("llvm.mlir.poison", "llvm.mlir.undef")
def fill_with_zeros(op: Op, b: LlvmRewriter) -> Value | None:
    """A vector of any type may be only partly filled, and then be seen as one of odd elements."""
    type = op.results[0].type
    return b.llvm.mlir_zero(type=type) if isinstance(type, VectorType | ArrayType) else None
