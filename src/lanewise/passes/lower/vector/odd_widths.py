"""Vectors of `i4`, `i6` and other odd widths, on whose elements LLVM's AMDGPU back end aborts or never finishes.

Such a vector becomes a run of bits. Shifts reach its elements, and arithmetic is done on scalars.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from math import lcm

from lanewise.dialects.llvm.aggregates import ExtractElement, InsertElement, ShuffleVector
from lanewise.dialects.llvm.arithmetic import Bitcast, ICmp
from lanewise.dialects.llvm.constants import Constant, Placeholder
from lanewise.dialects.llvm.intrinsics import IntegerReduction
from lanewise.dialects.llvm.symbols import Func
from lanewise.dialects.llvm.types import ArrayType, FuncType, StructType
from lanewise.ir.attributes import DenseElementsAttr, TypeAttr
from lanewise.ir.core import Op, Value
from lanewise.ir.effects import remove_dead_ops
from lanewise.ir.limits import MAX_SIMULATED_INTEGER_BITS
from lanewise.ir.rewrite import Rewriter, RuleSet, rewrite
from lanewise.ir.types import IntegerType, Type, VectorType, i32, vector
from lanewise.passes.lower.conversion.kernel_rewriter import KernelRewriter
from lanewise.passes.lower.conversion.rewriter import LlvmRewriter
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
_SIGNED = ("ashr", "sdiv", "srem", "sext", "sitofp", "abs", "smax", "smin")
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
    return (
        is_odd(type) and type.element.bits < 32 and _as_words(type).element.bits <= MAX_SIMULATED_INTEGER_BITS
    )


def _as_words(type: Type) -> Type:
    return IntegerType(type.bits) if type.bits % 32 else vector(type.bits // 32, i32)


def _in_words(type: Type) -> Type:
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
    if isinstance(op, Func):
        op.attrs["function_type"] = TypeAttr(_in_words(op.function_type))


@_tidying.rule
def skip_idle_cast(op: Bitcast, b: Rewriter) -> Value | None:
    return op.operands[0] if op.operands[0].type is op.results[0].type else None


class _Packed:
    """A vector as words, taken in runs: the fewest words that hold a whole number of elements."""

    def __init__(self, b: LlvmRewriter, type: Type) -> None:
        self.b, self.type, self.width, self.words = b, type, type.element.bits, _as_words(type)
        self.run_type = IntegerType(lcm(32, self.width)) if self.words.shape else self.words
        self.per_run = self.run_type.bits // self.width

    def _places(self, run: int | Value) -> Iterator[tuple[Value, Value]]:
        """The position of each word of a run, and the bit at which it starts."""
        b, count = self.b, self.run_type.bits // 32
        for word in range(count):
            if isinstance(run, int):
                position = b.i32(run * count + word)
            else:
                position = b.llvm.add(b.llvm.mul(run, b.i32(count)), b.i32(word))
            yield position, b.number(32 * word, self.run_type)

    def read(self, row: Value, run: int | Value) -> Value:
        b, words = self.b, self.b.bitcast(row, self.words)
        if not words.type.shape:
            return words
        parts = [
            b.llvm.shl(b.resize(b.llvm.extractelement(words, position), self.run_type), start)
            for position, start in self._places(run)
        ]
        return reduce(b.llvm.or_, parts)

    def write(self, row: Value, run: int | Value, bits: Value) -> Value:
        b, words = self.b, self.b.bitcast(row, self.words)
        if not words.type.shape:
            return b.bitcast(bits, self.type)
        for position, start in self._places(run):
            words = b.llvm.insertelement(words, b.resize(b.llvm.lshr(bits, start), i32), position)
        return b.bitcast(words, self.type)

    def starts(self) -> list[Value]:
        """The bit of a run at which each of its elements starts."""
        return [self.b.number(start, self.run_type) for start in range(0, self.run_type.bits, self.width)]


def _low_bits(b: LlvmRewriter, value: Value, width: int, type: Type) -> Value:
    """With no cast to the odd width, which LLVM would turn back into an op on a vector."""
    value = b.resize(value, type)
    return b.llvm.and_(value, b.number((1 << width) - 1, type)) if width < type.bits else value


def _elements(b: LlvmRewriter, row: Value) -> list[Value]:
    """Packed ones come as i32, since LLVM would gather arithmetic at their own width into vectors again."""
    type = row.type
    if not _is_packed(type):
        return [b.element(row, place) for place in range(type.count)]
    packed = _Packed(b, type)
    runs = [packed.read(row, run) for run in range(type.count // packed.per_run)]
    shifted = [b.llvm.lshr(bits, start) for bits in runs for start in packed.starts()]
    return [_low_bits(b, bits, packed.width, i32) for bits in shifted]


def _moved_to(b: LlvmRewriter, element: Value, width: int, start: Value) -> Value:
    """Frozen, since poison in one element would spread to all the bits."""
    return b.llvm.shl(_low_bits(b, b.llvm.freeze(element), width, start.type), start)


def _joined(b: LlvmRewriter, elements: list[Value], type: Type) -> Value:
    if not _is_packed(type):
        return b.vector_of(elements)
    packed, row, rest = _Packed(b, type), b.llvm.mlir_zero(type=type), iter(elements)
    for run in range(type.count // packed.per_run):
        parts = [_moved_to(b, element, packed.width, start) for start, element in zip(packed.starts(), rest)]
        row = packed.write(row, run, reduce(b.llvm.or_, parts))
    return row


def _operand(op: Op, b: LlvmRewriter, row: Value) -> list[Value]:
    """Its elements, extended as the op reads them."""
    elements = _elements(b, row)
    if not _is_packed(row.type):
        return elements
    if not op.name.endswith(_SIGNED) and not (isinstance(op, ICmp) and op.predicate.startswith("s")):
        return elements
    spare = b.i32(32 - row.type.element.bits)
    return [b.llvm.ashr(b.llvm.shl(element, spare), spare) for element in elements]


@rules.named(*_ELEMENTWISE)
def scalarize(op: Op, b: LlvmRewriter) -> Value | None:
    if not _touches_elements(op):
        return None
    whole = op.results[0].type
    element = i32 if _is_packed(whole) else whole.element
    spare = element.bits - whole.element.bits

    def build(*scalars: Value) -> Value:
        if op.name in ("llvm.trunc", "llvm.zext", "llvm.sext"):
            return b.resize(scalars[0], element, signed=op.name == "llvm.sext")
        if spare and op.name == "llvm.intr.cttz":
            scalars = (b.llvm.or_(scalars[0], b.i32(1 << whole.element.bits)),)
        attrs = {name: attribute for name, attribute in op.attrs.items() if name != "overflowFlags"}
        result = b.insert(type(op)(list(scalars), [element], attrs)).results[0]
        return b.llvm.sub(result, b.i32(spare)) if spare and op.name == "llvm.intr.ctlz" else result

    return _joined(b, [build(*each) for each in zip(*(_operand(op, b, row) for row in op.operands))], whole)


@rules.named(*_REDUCTIONS)
def reduce_wider(op: IntegerReduction, b: LlvmRewriter) -> Value | None:
    if not _is_packed(op.input.type):
        return None
    return b.resize(b.op(op.name, b.vector_of(_operand(op, b, op.input))), op.res.type)


@rules.rule
def pack_constant(op: Constant, b: LlvmRewriter) -> Value | None:
    type, value = op.results[0].type, op.attrs["value"]
    if not _is_packed(type) or not isinstance(value, DenseElementsAttr):
        return None
    width = type.element.bits
    bits = sum(code % (1 << width) << width * place for place, code in enumerate(value.all_codes))
    words = _as_words(type)
    numbers = [bits >> 32 * n & 0xFFFFFFFF for n in range(words.count)] if words.shape else bits
    return b.bitcast(b.number(numbers, words), type)


@rules.rule
def shift_element(op: ExtractElement | InsertElement, b: LlvmRewriter) -> Value | None:
    row, *inserted, position = op.operands
    if not _is_packed(row.type):
        return None
    packed, position = _Packed(b, row.type), b.resize(position, i32)
    run, place = (divide(position, b.i32(packed.per_run)) for divide in (b.llvm.udiv, b.llvm.urem))
    bits, width = packed.read(row, run), packed.width
    start = b.resize(b.llvm.mul(place, b.i32(width)), bits.type)
    if not inserted:
        return b.resize(b.llvm.lshr(bits, start), row.type.element)
    others = b.llvm.xor(b.llvm.shl(b.number((1 << width) - 1, bits.type), start), b.number(-1, bits.type))
    return packed.write(
        row, run, b.llvm.or_(b.llvm.and_(bits, others), _moved_to(b, inserted[0], width, start))
    )


@rules.rule
def shuffle_without_poison(op: ShuffleVector, b: LlvmRewriter) -> Value | None:
    mask = [max(pick, 0) for pick in op.mask]
    if _is_packed(op.results[0].type):
        elements = [element for row in op.operands for element in _elements(b, row)]
        return _joined(b, [elements[pick] for pick in mask], op.results[0].type)
    return None if mask == list(op.mask) else b.shuffle(op.operands[0], op.operands[1], mask)


@rules.named("llvm.mlir.poison", "llvm.mlir.undef")
def fill_with_zeros(op: Placeholder, b: LlvmRewriter) -> Value | None:
    """A vector of any type may be only partly filled, and then be seen as one of odd elements."""
    type = op.results[0].type
    return b.llvm.mlir_zero(type=type) if isinstance(type, VectorType | ArrayType) else None
