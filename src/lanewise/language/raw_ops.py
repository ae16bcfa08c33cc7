"""`lw.amdgpu` and `lw.rocdl`: any op of these dialects, built from its declaration."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from lanewise.ir import attributes
from lanewise.ir.attribute_parser import AttributeParser
from lanewise.ir.attributes import ArrayAttr, Attribute
from lanewise.ir.core import Op, Value
from lanewise.ir.diagnostics import listed, suggestion
from lanewise.ir.dialect import find_dialect, op_class
from lanewise.ir.fields import Attr, OperandField
from lanewise.ir.kinds import Keywords
from lanewise.ir.lexer import Source
from lanewise.ir.types import MemRefType, Type, index
from lanewise.language.arrays import Array
from lanewise.language.context import builder, refuse
from lanewise.language.conversion import convert, element_type, integer, number, promoted
from lanewise.language.dtypes import DType, ValueType, dtype_of_ir, i32
from lanewise.language.swizzling import unswizzled
from lanewise.language.values import FixedList, LaneValue, Runtime
from lanewise.language.vectors import as_index


class Handle(Runtime):
    """A result that only other ops take, such as a tensor descriptor."""

    def __init__(self, ir: Value) -> None:
        self.ir = ir

    def __repr__(self) -> str:
        return f"a value of type {self.ir.type}"


Result = LaneValue | Array | Handle


class Ops:
    """Operands go in the order of the op reference, attributes by name, and the result's type in `type=`."""

    def __init__(self, dialect: str) -> None:
        self._dialect = dialect

    def __getattr__(self, name: str) -> Callable[..., Result | tuple[Result, ...] | None]:
        dialect = find_dialect(self._dialect)
        if name.startswith("_") or dialect is None:
            raise AttributeError(name)
        known = {mnemonic.replace(".", "_"): mnemonic for mnemonic in dialect.op_makers}
        if name not in known:
            raise refuse(f"{self._dialect} has no op {name}", help=suggestion(name, list(known)))
        return lambda *operands, **fields: _build(
            op_class(f"{self._dialect}.{known[name]}"), operands, fields
        )


def _build(
    cls: type[Op], operands: tuple[object, ...], given: dict[str, object]
) -> Result | tuple[Result, ...] | None:
    declaration, type = cls.declaration, given.pop("type", None)
    if len(operands) > len(declaration.operands):
        raise refuse(f"{cls.name} takes the operands {listed(field.key for field in declaration.operands)}")
    given |= {field.key: operand for field, operand in zip(declaration.operands, operands)}
    fields: dict[str, object] = {}
    for key, value in given.items():
        field = declaration.fields.get(key)
        if not isinstance(field, (Attr, OperandField)):
            raise refuse(f"{cls.name} has no '{key}'", help=suggestion(key, list(declaration.fields)))
        if isinstance(field, Attr):
            fields[key] = _attribute(field, value)
        elif field.single or field.optional:
            fields[key] = None if value is None else _operand(field, value)
        else:
            fields[key] = [
                _operand(field, each)
                for each in (value if isinstance(value, (tuple, FixedList)) else [value])
            ]
    if missing := [
        field.key for field in declaration.operands if field.single and fields.get(field.key) is None
    ]:
        raise refuse(f"{cls.name} needs {listed(missing)}", help="the op reference lists its operands")
    op = builder().insert(cls.build(type=type and _type(type), **fields))
    declaration.check(op)
    results = tuple(_result(result, [type, *given.values()]) for result in op.results)
    return results if len(results) > 1 else next(iter(results), None)


def _attribute(field: Attr, value: object) -> object:
    kind = field.kind
    if isinstance(kind, Keywords) and isinstance(value, str) and value not in kind.cases:
        raise refuse(f"{value!r} is no choice for {field.key}", help=f"use {listed(kind.cases, 'or')}")
    if isinstance(value, (DType, ValueType)):
        return value.ir
    return plain_attribute(value) if getattr(kind, "holder", None) is Attribute else value


def plain_attribute(value: object) -> Attribute | None:
    """For a field that takes any attribute: an i32, or a list of them."""
    if value is None:
        return None
    if isinstance(value, Iterable) and not isinstance(value, Runtime):
        return ArrayAttr(tuple(map(_as_i32, value)))
    return _as_i32(value)


def _as_i32(value: object) -> Attribute:
    return attributes.integer(integer(value, "this field").__index__(), i32.ir)


def _type(type: object) -> Type:
    if isinstance(type, str):
        return AttributeParser(Source(type, "type=")).type()
    return (type if isinstance(type, ValueType) else element_type(type)).ir


def _operand(field: OperandField, value: object) -> Value:
    if isinstance(value, Array):
        if not unswizzled(value).is_whole:
            raise refuse(f"an op takes a whole array, not a view of {value.name}")
        return value.memref
    if field.fixed is index:
        return as_index(integer(value, field.key))
    if not isinstance(value, (LaneValue, Handle)):
        value = number(value)
        dtype = dtype_of_ir(field.fixed) if field.fixed else None
        if dtype is None and field.fixed and field.fixed.bits and not isinstance(value, LaneValue):
            return builder().constant(value, field.fixed)
        value = convert(value, dtype) if dtype else promoted(value, arithmetic=False)[0]
    return value.ir


def _result(ir: Value, hints: list[object]) -> Result:
    """IR integers have no sign, so a result takes that of the type asked for or of an operand."""
    if isinstance(ir.type, MemRefType):
        source = next(hint for hint in hints if isinstance(hint, Array))
        return Array(ir, source.dtype, source.name, source.shape)
    dtypes = [getattr(hint, "dtype", hint) for hint in hints]
    dtype = next((each for each in dtypes if isinstance(each, DType) and each.ir is ir.type.element), None)
    dtype = dtype or dtype_of_ir(ir.type.element)
    return LaneValue(ir, dtype) if dtype else Handle(ir)


amdgpu, rocdl = Ops("amdgpu"), Ops("rocdl")
