"""Reads calls. One of an intrinsic becomes that intrinsic's op, where there is one that fits."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from lanewise.dialects.llvm.attributes import FASTMATH
from lanewise.dialects.llvm.calls import Call, CallIntrinsic, InlineAsm
from lanewise.dialects.llvm.intrinsic_call import Intrinsic, stems
from lanewise.dialects.llvm.types import FuncType, PointerType, ptr
from lanewise.ir.attributes import TRUE, Attribute, IntegerAttr, integer
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import CompileError, listed
from lanewise.ir.dialect import find_op, op_class
from lanewise.ir.types import Type, i1, i32, i64
from lanewise.llvmir.instructions import SIZE_FUNCTIONS
from lanewise.llvmir.reading.attributes import (
    CONVENTIONS,
    parameter_lists,
    read_function_attributes,
    read_parameter_attributes,
)
from lanewise.llvmir.reading.cursor import Fields
from lanewise.llvmir.reading.instructions import flag_fields
from lanewise.llvmir.reading.newer import CallArgument, arguments_in_llvm_22, expanded

if TYPE_CHECKING:
    from lanewise.llvmir.reading.body import BodyReader

# These take metadata, and only inform debuggers and optimisers.
_DROPPED = ("@llvm.dbg.", "@llvm.experimental.noalias.scope.decl")
_EXTENTS = {function: extent for extent, function in SIZE_FUNCTIONS.items()}
_EXEC_SHIFTS = {"exec": 0, "exec_lo": 0, "exec_hi": 32}
_ASM_WORDS = ("sideeffect", "alignstack", "inteldialect")


class _Site(NamedTuple):
    flags: list[str]
    results: tuple[Type, ...]
    result_attrs: dict[str, Attribute]
    arguments: list[CallArgument]


def read_call(r: BodyReader, first_word: str) -> Op | Value | None:
    cursor = r.cursor
    if first_word != "call":
        cursor.expect("call")
    flags, conventions = cursor.words(FASTMATH.cases), cursor.words(CONVENTIONS)
    result_attrs = read_parameter_attributes(cursor)
    space = cursor.address_space()
    results = cursor.result_types()
    inputs = (
        cursor.list_in("()", lambda: None if cursor.accept("...") else cursor.type())
        if cursor.peek() == "("
        else []
    )
    if cursor.peek().startswith(_DROPPED):
        cursor.take()
        cursor.skip()
        read_function_attributes(cursor)
        return None
    if cursor.peek().startswith("@llvm.read_register.") and results in ((i32,), (i64,)):
        return _read_register(r, results[0])
    cls, fields, pointer = _callee(r, space)
    name = str(fields.get("intrin") or fields.get("callee") or "")
    arguments = cursor.list_in("()", lambda: _argument(r, name))
    site = _Site(flags, results, result_attrs, arguments_in_llvm_22(r, name, arguments))
    read_function_attributes(cursor)
    if cursor.peek() == "[":
        if name != "llvm.assume":
            raise cursor.error("this call has operand bundles, which no AMD GPU call uses")
        cursor.skip()
    if name == "llvm.amdgcn.ballot.i32" and len(arguments) == 1:  # Headers hold it for waves of 64 too.
        return r.b.llvm.trunc(r.b.rocdl.ballot(*_values(r, arguments), type=i64), type=i32)
    if op := _dedicated_op(r, name, site):
        return r.b.insert(op)
    if value := expanded(r, name, site.arguments):
        return value
    if cls is Call:
        fields["c_conv"] = CONVENTIONS[conventions[-1]] if conventions else None
        fields["tail_call_kind"] = None if first_word == "call" else first_word
        fields["var_callee_type"] = (
            FuncType(tuple(filter(None, inputs)), results, True) if None in inputs else None
        )
    attrs = (
        {}
        if cls is InlineAsm
        else parameter_lists([each.attrs for each in site.arguments], [result_attrs] * len(results))
    )
    operands = pointer + _values(r, site.arguments)
    return r.b.create(cls, operands, types=results, attrs=attrs, **fields, **flag_fields(cls, flags))


def _read_register(r: BodyReader, type: Type) -> Value:
    """Older device libraries read EXEC so, which is a ballot of all active lanes."""
    cursor = r.cursor
    cursor.take()
    cursor.expect("(", "metadata")
    register = r.metadata.first_string(at := r.metadata.skip())
    cursor.expect(")")
    read_function_attributes(cursor)
    if register not in _EXEC_SHIFTS:
        raise cursor.error(
            f"llvm.read_register can read only {listed(_EXEC_SHIFTS)} here, not {register!r}", at
        )
    lanes = r.b.rocdl.ballot(r.constants.value(TRUE, i1), type=i64)
    lanes = r.b.llvm.lshr(lanes, r.constants.value(integer(_EXEC_SHIFTS[register], i64), i64))
    return lanes if type is i64 else r.b.llvm.trunc(lanes, type=type)


def _callee(r: BodyReader, space: int) -> tuple[type[Op], Fields, list[Value]]:
    """The op that can call it, that op's fields, and for an indirect call the pointer."""
    cursor = r.cursor
    if cursor.accept("asm"):
        words, text = cursor.words(_ASM_WORDS), cursor.string()
        cursor.expect(",")
        fields: Fields = {"has_side_effects": "sideeffect" in words, "is_align_stack": "alignstack" in words}
        return InlineAsm, fields | {"asm_string": text, "constraints": cursor.string()}, []
    if not cursor.peek().startswith("@"):
        pointer = r.value(PointerType(space))  # Clang keeps a vtable's entries as global pointers.
        return Call, {}, [r.b.llvm.addrspacecast(pointer, type=ptr) if space else pointer]
    name = cursor.name("@")
    return (CallIntrinsic, {"intrin": name}, []) if name.startswith("llvm.") else (Call, {"callee": name}, [])


def _argument(r: BodyReader, callee: str) -> CallArgument:
    if r.cursor.peek() == "metadata":
        raise r.cursor.error(f"Lanewise has no op for {callee}, which takes metadata as an argument")
    type, attrs = r.cursor.type(), read_parameter_attributes(r.cursor)
    return CallArgument(r.operand(type), type, attrs)


def _values(r: BodyReader, arguments: list[CallArgument]) -> list[Value]:
    return [r.constants.value(operand, type) for operand, type, _ in arguments]


def _dedicated_op(r: BodyReader, name: str, site: _Site) -> Op | None:
    if name in _EXTENTS and site.results == (i64,) and len(site.arguments) == 1:
        axis = site.arguments[0].operand
        if isinstance(axis, IntegerAttr) and axis.value in range(3):
            return _fitted(r, op_class(f"rocdl.{_EXTENTS[name]}.dim.{'xyz'[axis.value]}"), [], site, {})
    if not (found := name.startswith("llvm.") and _intrinsic_class(name)):
        return None
    (cls, intrinsic), arguments, attrs = found, dict(enumerate(site.arguments)), dict[str, Attribute]()
    for position, key in intrinsic.immediates:
        if position not in arguments or not isinstance(
            immediate := arguments.pop(position).operand, IntegerAttr
        ):
            return None
        attrs[key] = immediate
    if (aligned := getattr(cls, "aligned", -1)) in arguments:
        alignment = arguments[aligned].attrs.get("llvm.align")
        attrs["alignment"] = cls.declaration.fields["alignment"].wrap(alignment.value if alignment else 1)
    return _fitted(r, cls, _values(r, list(arguments.values())), site, attrs)


def _intrinsic_class(name: str) -> tuple[type[Op], Intrinsic] | None:
    from lanewise.dialects.rocdl import op_for_intrinsic

    for stem in stems(name):
        cls = op_for_intrinsic(stem) or find_op(stem.replace("llvm.", "llvm.intr.", 1))
        intrinsic: Intrinsic | None = getattr(cls, "intrinsic", None)
        if not cls or not intrinsic or cls.newer and cls.name.startswith("llvm."):
            continue
        if stem == name or intrinsic.overloads:
            return cls, intrinsic
    return None


def _fitted(
    r: BodyReader, cls: type[Op], operands: list[Value], site: _Site, attrs: dict[str, Attribute]
) -> Op | None:
    """None if the op cannot hold this call, as when the intrinsic has changed since LLVM 22."""
    declaration = cls.declaration
    if "range" in declaration.fields and "llvm.range" in site.result_attrs:
        attrs["range"] = site.result_attrs["llvm.range"]
    if "res_attrs" in declaration.fields:
        attrs |= parameter_lists(
            [each.attrs for each in site.arguments[: len(operands)]], [site.result_attrs]
        )
    attrs = {key: value for key, value in attrs.items() if value is not declaration.defaults.get(key)}
    op = cls(operands, site.results, attrs, location=r.b.location)
    for key, value in flag_fields(cls, site.flags).items():
        setattr(op, key, value)
    try:
        declaration.check(op)
        op.verify()
    except CompileError:
        return None
    return op
