"""The `llvm.intr.*` ops: LLVM's target-independent intrinsics, each declared when first named."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from lanewise.dialects.llvm.aggregates import element_of_first_operand
from lanewise.dialects.llvm.arithmetic import FastMath, bools_like_first_operand
from lanewise.dialects.llvm.attributes import Alignment
from lanewise.dialects.llvm.calls import WithParameterAttributes
from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.intrinsic_call import RESULT, Intrinsic
from lanewise.dialects.llvm.types import Floats, Integers, LLVMValue, Pointer, Pointers, StructType, Vector
from lanewise.ir.attributes import quote
from lanewise.ir.constraints import Constraint, Signless
from lanewise.ir.core import Op, Value
from lanewise.ir.fields import Attr, Operand, Operands, OptionalOperand, Result
from lanewise.ir.kinds import STRING, UNIT, Int, IntArray, ListOf
from lanewise.ir.types import Type, i1, i8, i32

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

_CALL_SYNTAX = "`(` operands `)` attr-dict `:` functional-type(operands, results)"
_ALIGNMENT = Alignment(i32)


def _vector_of(elements: Constraint, noun: str) -> Constraint:
    return Constraint(f"a 1-D vector of {noun}", lambda type: type.rank == 1 and elements.accepts(type))


class IntrinsicOp(Op):
    """A family of intrinsics with one shape. Without a `syntax`, MLIR prints them in generic form."""

    intrinsic: ClassVar[Intrinsic]
    overloads: ClassVar[tuple[int, ...]] = (0,)
    aligned: ClassVar[int | None] = None  # the argument that carries the op's `alignment`


class Elementwise(IntrinsicOp):
    pure = True
    syntax: ClassVar[str | None] = _CALL_SYNTAX

    def verify(self) -> None:
        if len({value.type.shape for value in self.operands + self.results}) > 1:
            raise self.error("works element by element, so its operands and its result need one shape")


class FloatUnary(Elementwise, FastMath):
    a = Operand(Floats)
    res = Result(like=a)


class FloatBinary(FloatUnary):
    b = Operand(like=FloatUnary.__dict__["a"])


class FloatTernary(FloatBinary):
    c = Operand(like=FloatUnary.__dict__["a"])


class IntegerUnary(Elementwise):
    a = Operand(Integers)
    res = Result(like=a)


class IntegerBinary(IntegerUnary):
    b = Operand(like=IntegerUnary.__dict__["a"])


class IntegerTernary(IntegerBinary):
    c = Operand(like=IntegerUnary.__dict__["a"])


class CountZeros(IntegerUnary):
    is_zero_poison = Attr(i1)
    syntax = None


class Abs(IntegerUnary):
    is_int_min_poison = Attr(i1)
    syntax = None


class _ThreeWay(IntegerBinary):
    res = Result(Integers)
    overloads = (RESULT, 0)


class _Expect(IntegerBinary):
    syntax = "$a `,` $b attr-dict `:` type($a)"


class _RoundToInteger(Elementwise):
    a = Operand(Floats)
    res = Result(Integers)
    overloads = (RESULT, 0)


class FloatClass(Elementwise):
    a = Operand(Floats)
    bit = Attr(Int(i32, range(1024)))
    res = Result(infer=bools_like_first_operand)
    syntax = None


class _Ldexp(FloatUnary):
    power = Operand(Integers)
    overloads = (0, 1)


class _Powi(IntrinsicOp, FastMath):
    pure = True
    a, power = Operand(Floats), Operand(Signless)
    res = Result(like=a)
    overloads, syntax = (0, 1), _CALL_SYNTAX


class _FloatToPair(IntrinsicOp, FastMath):
    pure = True
    a = Operand(Floats)
    res = Result(infer=lambda op: StructType((op.a.type, op.a.type)))
    syntax = _CALL_SYNTAX


class _Frexp(_FloatToPair):
    res = Result(infer=lambda op: StructType((op.a.type, op.a.type.with_element(i32))))
    overloads = (RESULT,)


class _WithOverflow(IntrinsicOp):
    pure = True
    a = Operand(Integers)
    b = Operand(like=a)
    res = Result(infer=lambda op: StructType((op.a.type, bools_like_first_operand(op))))


class IntegerReduction(IntrinsicOp):
    pure = True
    input = Operand(_vector_of(Integers, "integers"))
    res = Result(infer=element_of_first_operand)


class FloatReduction(IntegerReduction, FastMath):
    input = Operand(_vector_of(Floats, "floats"))
    syntax = _CALL_SYNTAX


class OrderedReduction(IntrinsicOp, FastMath):
    pure = True
    start_value = Operand(infer=lambda op: op.input.type.element)
    input = Operand(_vector_of(Floats, "floats"))
    res = Result(like=start_value)
    overloads = (1,)


class _StepVector(IntrinsicOp):
    pure = True
    res = Result(_vector_of(Integers, "integers"))
    overloads, syntax = (RESULT,), "attr-dict `:` type($res)"


class _PointerMask(Elementwise):
    ptr, mask = Operand(Pointers), Operand(Integers)
    res = Result(like=ptr)
    overloads, syntax = (0, 1), "$ptr `,` $mask attr-dict `:` functional-type(operands, results)"


def _mask_for_result(op: MaskedLoad | ExpandLoad) -> Type:
    return op.res.type.with_element(i1)


class MaskedLoad(IntrinsicOp):
    only_reads = True
    data: Operand = Operand(Pointer)
    mask = Operand(infer=_mask_for_result)
    res = Result(Vector)
    pass_thru = OptionalOperand(like=res)
    alignment, nontemporal = Attr(_ALIGNMENT), Attr(UNIT)
    overloads, aligned = (RESULT, 0), 0
    always_restated = True
    syntax = "operands attr-dict `:` functional-type(operands, results)"


class MaskedStore(IntrinsicOp):
    value = Operand(Vector)
    data: Operand = Operand(Pointer)
    mask = Operand(infer=bools_like_first_operand)
    alignment = Attr(_ALIGNMENT)
    overloads, aligned = (0, 1), 1
    always_restated = True
    syntax = "$value `,` $data `,` $mask attr-dict `:` type($value) `,` type($mask) `into` type($data)"


def _check_one_pointer_per_element(op: Gather | Scatter) -> None:
    if op.data.type.shape != op.mask.type.shape:
        raise op.error(f"needs one pointer for each of its {op.mask.type.count} elements")


class Gather(MaskedLoad):
    data = Operand(_vector_of(Pointers, "pointers"))

    def verify(self) -> None:
        _check_one_pointer_per_element(self)


class Scatter(MaskedStore):
    data = Operand(_vector_of(Pointers, "pointers"))

    def verify(self) -> None:
        _check_one_pointer_per_element(self)


class ExpandLoad(IntrinsicOp, WithParameterAttributes):
    only_reads = True
    ptr, mask, passthru = Operand(Pointer), Operand(infer=_mask_for_result), Operand(Vector)
    res = Result(like=passthru)
    overloads = (RESULT,)


class CompressStore(IntrinsicOp, WithParameterAttributes):
    value, ptr, mask = Operand(Vector), Operand(Pointer), Operand(infer=bools_like_first_operand)


class MemoryCopy(IntrinsicOp, WithParameterAttributes):
    dst, src, len = Operand(Pointer), Operand(Pointer), Operand(Signless)
    is_volatile = Attr(i1, name="isVolatile")
    overloads = (0, 1, 2)


class MemorySet(IntrinsicOp, WithParameterAttributes):
    dst, val, len = Operand(Pointer), Operand(i8), Operand(Signless)
    is_volatile = Attr(i1, name="isVolatile")
    overloads = (0, 2)


class _OnPointer(IntrinsicOp):
    ptr = Operand(Pointer)
    syntax = "$ptr attr-dict `:` type($ptr)"


class _StackSave(IntrinsicOp):
    res = Result(Pointer)
    overloads, syntax = (RESULT,), "attr-dict `:` type($res)"


class _Prefetch(IntrinsicOp):
    addr = Operand(Pointer)
    rw, hint, cache = Attr(Int(i32, range(2))), Attr(Int(i32, range(4))), Attr(Int(i32, range(2)))


class _Trap(IntrinsicOp):
    overloads, syntax = (), "attr-dict"


class Assume(IntrinsicOp):
    cond, op_bundle_operands = Operand(i1), Operands(LLVMValue)
    op_bundle_sizes = Attr(IntArray(i32), default=())
    op_bundle_tags = Attr(ListOf(STRING), optional=True)
    overloads = ()

    def bundles(self) -> list[tuple[str, list[Value]]]:
        values = iter(self.op_bundle_operands)
        tags = self.op_bundle_tags or ()
        return [(tag, [next(values) for _ in range(size)]) for tag, size in zip(tags, self.op_bundle_sizes)]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        def bundle() -> tuple[str, list[Value]]:
            tag = parser.string()
            parser.expect("(")
            values = parser.typed_operands()
            parser.expect(")")
            return tag, values

        condition = parser.operand()
        bundles = parser.list_in("[]", bundle) if parser.peek() == "[" else []
        parser.typed([condition], [parser.colon_type()])
        return cls.build(
            condition,
            [value for _, values in bundles for value in values],
            op_bundle_sizes=[len(values) for _, values in bundles],
            op_bundle_tags=[tag for tag, _ in bundles] or None,
            attrs=parser.attr_dict(),
        )

    def show(self, printer: Printer) -> str:
        bundles = ", ".join(f"{quote(tag)}({printer.typed_values(values)})" for tag, values in self.bundles())
        attrs = printer.attr_dict(self, ["op_bundle_sizes", "op_bundle_tags"])
        return f" {printer.names[self.cond]}{bundles and f' [{bundles}]'} : i1{attrs}"

    def verify(self) -> None:
        sizes = self.op_bundle_sizes
        fits = sum(sizes) == len(self.op_bundle_operands) and min(sizes, default=0) >= 0
        if not fits or len(sizes) != len(self.op_bundle_tags or ()):
            raise self.error("needs a tag and a size for each operand bundle")


_FAMILIES: dict[type[IntrinsicOp], str] = {
    FloatUnary: "acos asin atan ceil cos cosh exp exp10 exp2 fabs floor log log10 log2 nearbyint rint round "
    "roundeven sin sinh sqrt tan tanh trunc",
    FloatBinary: "atan2 copysign maximum maximumnum maxnum minimum minimumnum minnum pow",
    FloatTernary: "fma fmuladd",
    IntegerUnary: "bitreverse bswap ctpop",
    IntegerBinary: "smax smin umax umin sadd.sat ssub.sat sshl.sat uadd.sat usub.sat ushl.sat",
    IntegerTernary: "fshl fshr",
    CountZeros: "ctlz cttz",
    Abs: "abs",
    _ThreeWay: "scmp ucmp",
    _Expect: "expect",
    _RoundToInteger: "llrint llround lrint lround",
    FloatClass: "is.fpclass",
    _Ldexp: "ldexp",
    _Powi: "powi",
    _FloatToPair: "sincos",
    _Frexp: "frexp",
    _WithOverflow: " ".join(f"{sign}{what}.with.overflow" for sign in "su" for what in ("add", "sub", "mul")),
    IntegerReduction: " ".join(
        f"vector.reduce.{how}" for how in ["add", "mul", "and", "or", "xor", "smax", "smin", "umax", "umin"]
    ),
    FloatReduction: "vector.reduce.fmax vector.reduce.fmin vector.reduce.fmaximum vector.reduce.fminimum",
    OrderedReduction: "vector.reduce.fadd vector.reduce.fmul",
    _StepVector: "stepvector",
    _PointerMask: "ptrmask",
    MaskedLoad: "masked.load",
    MaskedStore: "masked.store",
    Gather: "masked.gather",
    Scatter: "masked.scatter",
    ExpandLoad: "masked.expandload",
    CompressStore: "masked.compressstore",
    MemoryCopy: "memcpy memmove",
    MemorySet: "memset",
    _OnPointer: "lifetime.start lifetime.end stackrestore",
    _StackSave: "stacksave",
    _Prefetch: "prefetch",
    _Trap: "trap debugtrap",
    Assume: "assume",
}
_BASES = {f"intr.{name}": base for base, names in _FAMILIES.items() for name in names.split()}


def _define(mnemonic: str) -> type[Op]:
    base, name = _BASES[mnemonic], mnemonic.replace("intr", "llvm", 1)
    op = llvm.define(mnemonic, base, f"LLVM's intrinsic `{name}`.", newer=name.endswith("mumnum"))
    # Integer attributes follow the operands as immediates. An alignment goes on its pointer instead.
    attrs = [field.name for field in op.declaration.attrs if type(field.kind) is Int]
    op.intrinsic = Intrinsic(name, base.overloads, tuple(enumerate(attrs, len(op.declaration.operands))))
    return op


llvm.family(_BASES, _define)
