"""Reads each of LLVM's instructions but for calls, branches and phis."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from lanewise.dialects.llvm import attributes
from lanewise.dialects.llvm.arithmetic import CASTS
from lanewise.dialects.llvm.layout import bits_of
from lanewise.dialects.llvm.types import PointerType
from lanewise.ir.attributes import integer
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import listed
from lanewise.ir.dialect import op_class
from lanewise.ir.kinds import Enum
from lanewise.ir.types import IntegerType, Type, VectorType, i32
from lanewise.llvmir.instructions import UNIT_FLAGS
from lanewise.llvmir.reading.constants import GEP_WORDS
from lanewise.llvmir.reading.cursor import Cursor, Fields

if TYPE_CHECKING:
    from lanewise.llvmir.reading.body import BodyReader

# Called after the opcode. Gives the op that it built, or that op's result.
Reader = Callable[["BodyReader", str], Op | Value | None]
INSTRUCTIONS: dict[str, Reader] = {}

_PROMISES = (
    "samesign",
    "nonnull",
    "elementwise",
)  # An access that is atomic as a whole is so in each element.
_FLAG_WORDS = {*UNIT_FLAGS.values(), *attributes.FASTMATH.cases, *attributes.OVERFLOW.cases, *_PROMISES} - {
    "none"
}
_OPERAND_COUNTS = {"fneg": 1, "freeze": 1, "select": 3, "extractelement": 2, "insertelement": 3}


def _reads(*opcodes: str) -> Callable[[Reader], Reader]:
    def register(read: Reader) -> Reader:
        INSTRUCTIONS.update(dict.fromkeys(opcodes, read))
        return read

    return register


def flag_fields(cls: type[Op], words: list[str]) -> Fields:
    """The op's fields for the keywords after an opcode. Those that it has no field for are only promises."""
    fields: Fields = {}
    for field in cls.declaration.attrs if words else ():
        if field.kind in (attributes.FASTMATH, attributes.OVERFLOW):
            fields[field.key] = [word for word in words if word in field.kind.cases]
        elif field.name in UNIT_FLAGS:
            fields[field.key] = UNIT_FLAGS[field.name] in words
    return fields


def _class_and_flags(r: BodyReader, opcode: str) -> tuple[type[Op], Fields]:
    cls = op_class(f"llvm.{opcode}")
    return cls, flag_fields(cls, r.cursor.words(_FLAG_WORDS))


def _values(r: BodyReader, count: int) -> list[Value]:
    values = [r.value()]
    while len(values) < count:
        r.cursor.expect(",")
        values.append(r.value())
    return values


def _keyword(cursor: Cursor, kind: Enum) -> str:
    """MLIR starts some with an underscore, where C++ has the word already."""
    word = cursor.peek()
    word = word if word in kind.cases else f"_{word}"
    if word not in kind.cases:
        raise cursor.expected(listed((case.removeprefix("_") for case in kind.cases), "or"))
    cursor.take()
    return word


@_reads("add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "shl", "ashr", "lshr", "and", "or", "xor")
@_reads("fadd", "fsub", "fmul", "fdiv", "frem", "icmp", "fcmp")
def _binary(r: BodyReader, opcode: str) -> Value:
    cls, fields = _class_and_flags(r, opcode)
    if opcode.endswith("cmp"):
        fields["predicate"] = _keyword(r.cursor, cls.declaration.fields["predicate"].kind)
    left = r.value()
    r.cursor.expect(",")
    return r.b.create(cls, left, r.value(left.type), **fields)


@_reads(*_OPERAND_COUNTS)
def _with_typed_operands(r: BodyReader, opcode: str) -> Value:
    cls, fields = _class_and_flags(r, opcode)
    return r.b.create(cls, *_values(r, _OPERAND_COUNTS[opcode]), **fields)


@_reads(*CASTS, "bitcast", "ptrtoaddr")
def _cast(r: BodyReader, opcode: str) -> Value:
    # ptrtoaddr gives the same bits as ptrtoint, and only promises more to alias analysis.
    cls, fields = _class_and_flags(r, "ptrtoint" if opcode == "ptrtoaddr" else opcode)
    source = r.value()
    r.cursor.expect("to")
    type = r.cursor.type()
    return (
        _same_bits(r, source, type) if opcode == "bitcast" else r.b.create(cls, source, type=type, **fields)
    )


def _same_bits(r: BodyReader, source: Value, type: Type) -> Value:
    """A byte type, which is read as an integer, may also hold a pointer."""
    was, becomes = (isinstance(each.element, PointerType) for each in (source.type, type))
    return r.b.op(
        "llvm.bitcast" if was == becomes else "llvm.ptrtoint" if was else "llvm.inttoptr", source, type=type
    )


def _resized(r: BodyReader, value: Value, type: Type) -> Value:
    if value.type is type:
        return value
    return r.b.op("llvm.zext" if value.type.bits < type.bits else "llvm.trunc", value, type=type)


@_reads("bitextract")
def _extract_bits(r: BodyReader, opcode: str) -> Value:
    type = r.cursor.type()
    r.cursor.expect(",")
    whole, offset = _values(r, 2)
    shifted = r.b.llvm.lshr(whole, _resized(r, offset, whole.type))
    return _same_bits(r, _resized(r, shifted, IntegerType(bits_of(type))), type)


@_reads("bitinsert")
def _insert_bits(r: BodyReader, opcode: str) -> Value:
    whole, part, offset = _values(r, 3)
    type, bits, offset = whole.type, bits_of(part.type), _resized(r, offset, whole.type)
    mask = r.b.llvm.shl(r.constants.value(integer((1 << bits) - 1, type), type), offset)
    placed = r.b.llvm.shl(_resized(r, _same_bits(r, part, IntegerType(bits)), type), offset)
    return r.b.op("llvm.or", r.b.op("llvm.xor", whole, r.b.op("llvm.and", whole, mask)), placed)


@_reads("shufflevector")
def _shuffle(r: BodyReader, opcode: str) -> Value:
    cursor, vectors = r.cursor, _values(r, 2)
    cursor.expect(",")
    at, type = cursor.position, cursor.type()
    if not isinstance(type, VectorType) or type.element is not i32:
        raise cursor.error("the mask is a constant vector of i32", at)

    def index(typed: bool = True) -> int:
        if typed:
            cursor.expect("i32")
        if cursor.accept("poison") or cursor.accept("undef"):
            return -1
        return (
            cursor.bounded((1 << 31) - 1, "an index") if typed or not cursor.accept("zeroinitializer") else 0
        )

    if cursor.peek() == "<":
        mask = cursor.list_in("<>", index)
    else:
        cursor.spell_out(type.count, at)
        mask = (cursor.list_in("()", index) if cursor.accept("splat") else [index(typed=False)]) * type.count
    if len(mask) != type.count:
        raise cursor.error(f"this mask needs {type.count} indices", at)
    return r.b.llvm.shufflevector(*vectors, mask=mask)


@_reads("extractvalue", "insertvalue")
def _member(r: BodyReader, opcode: str) -> Value:
    values, position = _values(r, 1 if opcode == "extractvalue" else 2), []
    while r.more():
        position.append(r.cursor.bounded((1 << 32) - 1, "an index"))
    return r.b.op(f"llvm.{opcode}", *values, position=position)


@_reads("getelementptr")
def _address(r: BodyReader, opcode: str) -> Value:
    flags, elem_type = r.cursor.words(GEP_WORDS), r.cursor.type()
    r.cursor.expect(",")
    operands = [r.typed_operand()]
    while r.more():
        operands.append(r.typed_operand())
    return r.constants.address(r.b, elem_type, operands, flags)


def _comma_and(cursor: Cursor, word: str) -> bool:
    return cursor.peek(1) == word and cursor.accept(",")


def _alignment(cursor: Cursor) -> int | None:
    return cursor.alignment() if _comma_and(cursor, "align") and cursor.take() else None


@_reads("alloca")
def _alloca(r: BodyReader, opcode: str) -> Value:
    cursor, elem_type = r.cursor, r.cursor.type()
    counted = cursor.peek(1) not in ("align", "addrspace") and r.more()
    size = r.value() if counted else r.constants.value(integer(1, i32), i32)
    alignment = _alignment(cursor)
    space = cursor.address_space() if _comma_and(cursor, "addrspace") else 0
    return r.b.llvm.alloca(size, elem_type=elem_type, alignment=alignment, type=PointerType(space))


def _orderings(cursor: Cursor, *keys: str) -> Fields:
    fields: Fields = {}
    if cursor.accept("syncscope"):
        cursor.expect("(")
        fields["syncscope"] = cursor.string()
        cursor.expect(")")
    return fields | {key: _keyword(cursor, attributes.ORDERING) for key in keys}


@_reads("load", "store")
def _load_or_store(r: BodyReader, opcode: str) -> Op | Value:
    cursor = r.cursor
    atomic, (cls, fields) = cursor.accept("atomic"), _class_and_flags(r, opcode)
    if opcode == "load":
        fields["type"] = cursor.type()
        cursor.expect(",")
    operands = _values(r, len(cls.declaration.operands))
    fields |= _orderings(cursor, "ordering") if atomic else {}
    return r.b.create(cls, *operands, alignment=_alignment(cursor), **fields)


@_reads("atomicrmw")
def _read_modify_write(r: BodyReader, opcode: str) -> Value:
    cls, fields = _class_and_flags(r, opcode)
    bin_op, operands = _keyword(r.cursor, attributes.ATOMIC_OPERATION), _values(r, 2)
    fields |= _orderings(r.cursor, "ordering")
    return r.b.create(cls, *operands, bin_op=bin_op, alignment=_alignment(r.cursor), **fields)


@_reads("cmpxchg")
def _compare_exchange(r: BodyReader, opcode: str) -> Value:
    (cls, fields), operands = _class_and_flags(r, opcode), _values(r, 3)
    fields |= _orderings(r.cursor, "success_ordering", "failure_ordering")
    return r.b.create(cls, *operands, alignment=_alignment(r.cursor), **fields)


@_reads("fence")
def _fence(r: BodyReader, opcode: str) -> Op:
    return r.b.op("llvm.fence", **_orderings(r.cursor, "ordering"))


@_reads("ret")
def _return(r: BodyReader, opcode: str) -> Op:
    return r.b.llvm.return_(None if r.cursor.accept("void") else r.value())


@_reads("unreachable")
def _unreachable(r: BodyReader, opcode: str) -> Op:
    return r.b.llvm.unreachable()
