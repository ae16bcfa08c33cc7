"""LLVM's types. Integers, floats and 1-D vectors are the builtin ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.llvm.dialect import llvm
from lanewise.ir.attributes import quote
from lanewise.ir.constraints import Constraint, Signless, instance_of
from lanewise.ir.types import FloatType, SignatureType, Type, VectorType, i1

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser

MAX_ADDRESS_SPACE = (1 << 24) - 1
MOVED_SPACES = {15: 3}  # LLVM 24 gives named barriers a space of their own. LLVM 22 has them in LDS.
FLOAT_NAMES = {
    "f16": "half",
    "bf16": "bfloat",
    "f32": "float",
    "f64": "double",
    "f80": "x86_fp80",
    "f128": "fp128",
}


@llvm.type("void")
class VoidType(Type):
    def spell(self) -> str:
        return "!llvm.void"


@llvm.type("ptr")
class PointerType(Type):
    space: int = 0

    @classmethod
    def parse(cls, parser: AttributeParser) -> Type:
        if not parser.accept("<"):
            return cls()
        if not 0 <= (space := parser.integer()) <= MAX_ADDRESS_SPACE:
            raise parser.error(f"an address space is from 0 to {MAX_ADDRESS_SPACE}", parser.position - 1)
        parser.expect(">")
        return cls(MOVED_SPACES.get(space, space))

    def spell(self) -> str:
        return f"!llvm.ptr<{self.space}>" if self.space else "!llvm.ptr"


@llvm.type("array")
class ArrayType(Type):
    length: int
    item: Type

    @classmethod
    def parse(cls, parser: AttributeParser) -> Type:
        parser.expect("<")
        start, sizes = parser.position, parser.dimensions()
        if len(sizes) != 1 or sizes[0] is None:
            raise parser.error("an array has one fixed length, as in array<4 x f32>", start)
        item = _member(parser)
        parser.expect(">")
        return cls(sizes[0], item)

    def spell(self) -> str:
        return f"!llvm.array<{self.length} x {_nested(self.item)}>"


@llvm.type("struct")
class StructType(Type):
    members: tuple[Type, ...]
    packed: bool = False
    name: str = ""

    @classmethod
    def parse(cls, parser: AttributeParser) -> Type:
        parser.expect("<")
        name = ""
        if parser.peek().startswith('"'):
            name = parser.string()
            parser.expect(",")
        packed = parser.accept("packed")
        members = parser.list_in("()", lambda: _member(parser))
        parser.expect(">")
        return cls(tuple(members), packed, name)

    def spell(self) -> str:
        name = f"{quote(self.name)}, " if self.name else ""
        return (
            f"!llvm.struct<{name}{'packed ' if self.packed else ''}({', '.join(map(_nested, self.members))})>"
        )


@llvm.type("func")
class FuncType(SignatureType):
    """`results` holds one type, or none."""

    inputs: tuple[Type, ...]
    results: tuple[Type, ...]
    variadic: bool = False

    @classmethod
    def parse(cls, parser: AttributeParser) -> Type:
        parser.expect("<")
        result = _nested_type(parser)
        inputs = parser.list_in("()", lambda: None if parser.accept("...") else _member(parser))
        if None in inputs[:-1]:
            raise parser.error("'...' comes last", parser.position - 1)
        parser.expect(">")
        return cls(tuple(filter(None, inputs)), () if result is void else (result,), None in inputs)

    def spell(self) -> str:
        inputs = [*map(_nested, self.inputs), *(["..."] if self.variadic else [])]
        return f"!llvm.func<{_nested(self.results[0] if self.results else void)} ({', '.join(inputs)})>"


void, ptr = VoidType(), PointerType()


def _nested(type: Type) -> str:
    return type.text.removeprefix("!llvm.")


def _nested_type(parser: AttributeParser) -> Type:
    """Inside one of the dialect's types, the others may go without their prefix."""
    if parser.peek() not in llvm.type_readers:
        return parser.type()
    parser.deeper()
    type = llvm.type_readers[parser.take()](parser)
    parser.depth -= 1
    return type


def _member(parser: AttributeParser) -> Type:
    start, type = parser.position, _nested_type(parser)
    if isinstance(type, VoidType | FuncType):
        raise parser.error(f"no value has the type {type}", start)
    return type


def member_type(aggregate: Type | None, position: int) -> Type | None:
    """The type at one position of a struct or an array, or None if it has no such position."""
    if isinstance(aggregate, StructType):
        return aggregate.members[position] if 0 <= position < len(aggregate.members) else None
    return aggregate.item if isinstance(aggregate, ArrayType) and 0 <= position < aggregate.length else None


def is_llvm_type(type: Type) -> bool:
    """Whether LLVM has values of this type."""
    if isinstance(type, StructType):
        return all(map(is_llvm_type, set(type.members)))
    return is_llvm_type(type.item) if isinstance(type, ArrayType) else NonAggregate.accepts(type)


def _alone_or_in_vector(scalar: Constraint) -> Constraint:
    return Constraint(
        f"{scalar}, alone or in a 1-D vector",
        lambda type: scalar.accepts(
            type.element if isinstance(type, VectorType) and type.rank == 1 else type
        ),
    )


Float = Constraint("an LLVM float", lambda type: isinstance(type, FloatType) and type.text in FLOAT_NAMES)
Pointer = instance_of(PointerType, "a pointer")
Integers, Floats, Pointers = map(_alone_or_in_vector, (Signless, Float, Pointer))
Bools = _alone_or_in_vector(Constraint("i1", lambda type: type is i1))
NonAggregate = _alone_or_in_vector(Signless | Float | Pointer)
Vector = Constraint(
    "a 1-D vector of an LLVM type", lambda type: isinstance(type, VectorType) and NonAggregate.accepts(type)
)
Aggregate = Constraint("a struct or an array", lambda type: isinstance(type, StructType | ArrayType))
LLVMValue = Constraint("of an LLVM type", is_llvm_type)
