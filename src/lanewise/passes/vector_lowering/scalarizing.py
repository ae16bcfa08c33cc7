"""Takes apart the vector arithmetic on which LLVM's AMDGPU back end aborts, or never finishes."""

from __future__ import annotations

from functools import reduce

from lanewise.dialects.builtin import f64
from lanewise.ir.core import Op, Value
from lanewise.ir.rewrite import RuleSet
from lanewise.ir.types import IntegerType, Type, VectorType, i32, vector
from lanewise.passes.conversion.rewriter import LlvmRewriter

rules = RuleSet()
_ELEMENTWISE = """add sub mul shl lshr ashr and or xor sdiv udiv srem urem icmp select trunc zext sext sitofp uitofp
    fptosi fptoui intr.abs intr.ctlz intr.cttz intr.ctpop intr.smax intr.smin intr.umax intr.umin intr.copysign"""
_NATIVE_WIDTHS = (1, 8, 16, 32, 64)
_ONE_DOUBLE = vector(1, f64)


def is_awkward(type: Type) -> bool:
    if not isinstance(type, VectorType):
        return False
    return type is _ONE_DOUBLE or (
        isinstance(type.element, IntegerType) and type.element.bits not in _NATIVE_WIDTHS
    )


def _straddles_words(type: Type) -> bool:
    """LLVM can only pass such a vector on as a run of bits, so shifts pack and unpack it."""
    return is_awkward(type) and type.element.bits < 32 and bool(32 % type.element.bits)


def _as_words(type: Type) -> Type:
    return IntegerType(type.bits) if type.bits % 32 else vector(type.bits // 32, i32)


def _elements(b: LlvmRewriter, row: Value) -> list[Value]:
    type = row.type
    if not _straddles_words(type):
        return [b.element(row, place) for place in range(type.count)]
    bits = b.bitcast(b.bitcast(row, _as_words(type)), IntegerType(type.bits))
    starts = [b.number(start, bits.type) for start in range(0, type.bits, type.element.bits)]
    return [b.resize(b.llvm.lshr(bits, start), type.element) for start in starts]


def _joined(b: LlvmRewriter, elements: list[Value]) -> Value:
    type = vector(len(elements), elements[0].type)
    if not _straddles_words(type):
        return b.vector_of(elements)
    whole = IntegerType(type.bits)
    starts = [b.number(start, whole) for start in range(0, type.bits, type.element.bits)]
    bits = reduce(
        b.llvm.or_, [b.llvm.shl(b.resize(each, whole), start) for each, start in zip(elements, starts)]
    )
    return b.bitcast(b.bitcast(bits, _as_words(type)), type)


@rules.rule(*(f"llvm.{name}" for name in _ELEMENTWISE.split()))
def scalarize(op: Op, b: LlvmRewriter) -> Value | None:
    (result,) = op.results
    picks_whole = op.name == "llvm.select" and not op.operands[0].type.shape
    if picks_whole or not any(is_awkward(value.type) for value in (result, *op.operands)):
        return None

    def build(*scalars: Value) -> Value:
        return b.insert(type(op)(list(scalars), [result.type.element], dict(op.attrs))).results[0]

    return _joined(b, [build(*scalars) for scalars in zip(*(_elements(b, row) for row in op.operands))])


@rules.rule("llvm.extractelement", "llvm.insertelement")
def try_each_position(op: Op, b: LlvmRewriter) -> Value | None:
    row, *inserted, position = op.operands
    if position.constant or not is_awkward(row.type):
        return None
    places = range(row.type.count)
    tests = [b.llvm.icmp(position, b.number(place, position.type), predicate="eq") for place in places]
    elements = _elements(b, row)
    if inserted:
        return _joined(b, [b.llvm.select(test, *inserted, old) for test, old in zip(tests, elements)])
    found = elements[0]
    for test, element in zip(tests[1:], elements[1:]):
        found = b.llvm.select(test, element, found)
    return found
