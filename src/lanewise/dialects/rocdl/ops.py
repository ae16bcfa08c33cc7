"""Turns the rows of the family tables into ops, each when it is first needed."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from lanewise.dialects.builtin import FLOATS
from lanewise.dialects.llvm.attributes import ConstantRange, RecordOf
from lanewise.dialects.llvm.intrinsic_call import RESULT, Intrinsic
from lanewise.dialects.llvm.types import Float, Floats, Integers, LLVMValue, Pointer, PointerType, StructType
from lanewise.dialects.newer import ROCDL_ENUMS
from lanewise.dialects.rocdl import conversions, dots, memory, waiting, wave
from lanewise.dialects.rocdl.matrix import matrix_signature
from lanewise.dialects.rocdl.signature import Argument, Signature, Table, snake_case
from lanewise.dialects.rocdl.target import TargetAttr
from lanewise.hardware.chips import Feature
from lanewise.hardware.matrix import BY_NAME
from lanewise.ir.attributes import Attribute
from lanewise.ir.constraints import Constraint, vector_of
from lanewise.ir.core import Op
from lanewise.ir.dialect import Dialect, op_class
from lanewise.ir.fields import Attr, Field, Operand, Operands, OptionalResult, Result
from lanewise.ir.kinds import DICTIONARY, ListOf, Spelt, Whole
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import IntegerType, Type, i32, vector

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser

rocdl = Dialect("rocdl")
rocdl.attribute("target")(TargetAttr)
rocdl.attribute_readers |= {mnemonic: names.parse for mnemonic, names in ROCDL_ENUMS.items()}

_TABLE: Table = wave.OPS | waiting.OPS | memory.OPS | conversions.OPS | dots.OPS

# These stand for a call of the device library or for several instructions.
_WITHOUT_INTRINSIC = re.compile(r"barrier|(workgroup|grid)\.dim\..")

_TYPE_CLASSES: dict[str, Constraint | Type] = {
    "any": LLVMValue,
    "float": Float,
    "pointer": Pointer,
    "floats": Floats,
    "integers": Integers,
    **{f"{name}s": vector_of(FLOATS[name], rank=1) | FLOATS[name] for name in ("f16", "bf16", "f32")},
}


class RocdlOp(Op):
    needs: ClassVar[Feature]
    intrinsic: ClassVar[Intrinsic | None]


class _StrippedRange(Whole[ConstantRange]):
    """`<i32, 0, 64>`, without the attribute's name."""

    def parse(self, parser: AttributeParser) -> Attribute:
        return ConstantRange.parse(parser) if parser.peek() == "<" else parser.attribute()

    def show(self, attribute: Attribute) -> str:
        return attribute.text.removeprefix("#llvm.constant_range")


_RANGE = _StrippedRange("a range of integers", ConstantRange)


def _read_short_type(parser: AttributeParser) -> tuple[Type]:
    """A pointer or a struct may go without its name: `<3>`, `<(i32, i32)>`."""
    if parser.peek() != "<":
        return (parser.type(),)
    return ((StructType if parser.peek(1) == "(" else PointerType).parse(parser),)


DIRECTIVES["ShortType"] = _read_short_type, lambda printer, type: re.sub(r"^!llvm\.\w+(?=<)", "", type.text)


@cache
def signature_of(name: str) -> Signature:
    """`name` is an op's without `rocdl.`, or that of a matrix instruction which has no op."""
    return _TABLE.get(name) or matrix_signature(BY_NAME[name][0])


@cache
def names_by_intrinsic() -> dict[str, str]:
    """The names that `signature_of` takes, by intrinsic."""
    return {
        _intrinsic_name(name): name for name in (*_TABLE, *BY_NAME) if not _WITHOUT_INTRINSIC.fullmatch(name)
    }


def op_for_intrinsic(intrinsic: str) -> type[Op] | None:
    """The op for an intrinsic, whose name comes without the types that overload it.

    What LLVM 22 has stays a call unless MLIR 22 has its op.
    """
    name = names_by_intrinsic().get(intrinsic)
    known = name in rocdl.op_makers and not (signature_of(name).newer and signature_of(name).in_llvm)
    return op_class(f"rocdl.{name}") if known else None


@cache
def exact_type(word: str) -> Type | None:
    """The type that a table means by a word such as `v2f16` or `p3`; None for a word that allows several."""
    if word == "pair":
        return StructType((i32, i32))
    found = re.fullmatch(r"(?:v(\d+))?(i|p|b?f)(\d+)", word)
    if not found:
        return None
    count, kind, size = found.groups()
    scalar: Type = (
        {"i": IntegerType, "p": PointerType}[kind](int(size)) if kind in "ip" else FLOATS[kind + size]
    )
    return vector(int(count), scalar) if count else scalar


def _intrinsic_name(name: str) -> str:
    return "llvm.amdgcn." + name.replace("_", ".")


def _define(name: str) -> type[Op]:
    signature = signature_of(name)
    traits = signature.traits.split()
    fields: dict[str, Any] = {}
    if "variadic" in traits:
        fields["args"] = Operands(LLVMValue)
    else:
        for argument in signature.arguments:
            fields[argument.key] = _field(Operand, argument, fields)
    operands = " `,` ".join(f"${key}" for key, field in fields.items() if isinstance(field, Operand))
    if signature.result:
        fields["res"] = _field(Result, signature.result, fields)
    elif "old" in traits:
        fields["res"] = OptionalResult(like=fields["vdata"])
    return rocdl.define(
        name,
        RocdlOp,
        signature.doc,
        **fields,
        **_optional_attributes(traits),
        syntax=re.sub(r"\$\w+", lambda field: snake_case(field[0]), signature.syntax).replace("$*", operands),
        pure="pure" in traits,
        convergent="convergent" in traits,
        needs=signature.needs,
        newer=signature.newer,
        intrinsic=None if _WITHOUT_INTRINSIC.fullmatch(name) else _intrinsic(name, signature),
    )


def _field(sort: type[Operand] | type[Result], argument: Argument, earlier: dict[str, Any]) -> Field:
    if argument.is_attribute:
        type = exact_type(argument.type)
        assert type
        return Attr(type, 0 if argument.has_default else None, name=argument.name)
    if argument.type.startswith("="):
        return sort(LLVMValue, like=earlier[argument.type[1:]])
    return sort(
        LLVMValue if argument.unchecked else exact_type(argument.type) or _TYPE_CLASSES[argument.type]
    )


def _optional_attributes(traits: list[str]) -> dict[str, Attr]:
    if "memory" in traits:
        scopes = {
            name: Attr(ListOf(RecordOf("alias_scope")), optional=True)
            for name in ("alias_scopes", "noalias_scopes")
        }
        return scopes | {"tbaa": Attr(ListOf(Spelt("a #llvm.tbaa_tag", r"#llvm\.tbaa_tag")), optional=True)}
    if "attributes" in traits:
        return {name: Attr(ListOf(DICTIONARY), optional=True) for name in ("arg_attrs", "res_attrs")}
    return {"range": Attr(_RANGE, optional=True)} if "range" in traits else {}


def _intrinsic(name: str, signature: Signature) -> Intrinsic:
    numbered = list(enumerate(signature.arguments))
    overloads = [RESULT] if signature.result and signature.result.overloaded else []
    overloads += [position for position, argument in numbered if argument.overloaded]
    immediates = [(position, argument.name) for position, argument in numbered if argument.is_attribute]
    returns_like = 0 if ".buffer.atomic." in name else 2 if "variadic" in signature.traits else None
    return Intrinsic(_intrinsic_name(name), tuple(overloads), tuple(immediates), returns_like)


def _check_kernel_mark(op: Op) -> None:
    if op.name != "llvm.func":
        raise op.error("has the attribute 'rocdl.kernel', which only an llvm.func can have")


rocdl.family([*_TABLE, *(name for name, rows in BY_NAME.items() if rows[0].has_op)], _define)
rocdl.attribute_checks["rocdl.kernel"] = _check_kernel_mark
