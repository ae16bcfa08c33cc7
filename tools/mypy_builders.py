"""A mypy plugin that gives `b.llvm.add` and the like the signature that follows from the op's declaration."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path

from mypy import errorcodes
from mypy.nodes import ARG_NAMED_OPT, ARG_OPT, ARG_POS, ArgKind, TypeInfo
from mypy.plugin import AttributeContext, Plugin, ReportConfigContext
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    LiteralType,
    NoneType,
    Type,
    TypeOfAny,
    UnionType,
    get_proper_type,
)

import lanewise.dialects
from lanewise.ir import kinds
from lanewise.ir.builder import op_for_method
from lanewise.ir.declare import Declaration
from lanewise.ir.dialect import NAMES

_BUILDER = "lanewise.ir.builder"
_ATTRIBUTE, _TYPE = "lanewise.ir.attributes.Attribute", "lanewise.ir.types.Type"
_CORE = "lanewise.ir.core"


class Builders(Plugin):
    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        """Makes mypy look at the builders' users again when a declaration has changed."""
        if ctx.id != _BUILDER:
            return None
        sources = sorted(Path(lanewise.dialects.__path__[0]).rglob("*.py"))
        return sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        owner, _, name = fullname.rpartition(".")
        hook = {f"{_BUILDER}.Builder": self._dialect, f"{_BUILDER}.DialectBuilder": self._method}.get(owner)
        return partial(hook, name) if hook else None

    def _dialect(self, name: str, ctx: AttributeContext) -> Type:
        found = get_proper_type(ctx.default_attr_type)
        if not isinstance(found, Instance) or found.type.name != "DialectBuilder":
            return found
        if name not in NAMES:
            return _missing(ctx, f'A builder has no attribute or dialect "{name}"')
        return found.copy_modified(args=[LiteralType(name, self._named("builtins.str"))])

    def _method(self, name: str, ctx: AttributeContext) -> Type:
        builder = get_proper_type(ctx.type)
        dialect = get_proper_type(builder.args[0]) if isinstance(builder, Instance) else None
        if not isinstance(dialect, LiteralType):
            return ctx.default_attr_type
        if (cls := op_for_method(str(dialect.value), name)) is None:
            return _missing(ctx, f'{dialect.value} has no op "{name}"')
        names, arg_kinds, types = zip(*self._parameters(cls.declaration))
        result = self._value() if cls.declaration.has_one_result else self._named(f"{_CORE}.Op")
        return CallableType(types, list(arg_kinds), names, result, self._named("builtins.function"), cls.name)

    def _parameters(self, declaration: Declaration) -> Iterator[tuple[str, ArgKind, Type]]:
        value, type, attribute = self._value(), self._named(_TYPE), self._named(_ATTRIBUTE)
        block, region = self._named(f"{_CORE}.Block"), self._named(f"{_CORE}.Region")
        required = True
        for operand in declaration.operands:
            required &= operand.single
            given = value if operand.single else _optional(value)
            if not operand.single and not operand.optional:
                given = _optional(value, self._several(value))
            yield operand.key, ARG_POS if required else ARG_OPT, given
        for attr in declaration.attrs:
            yield attr.key, ARG_NAMED_OPT, _optional(self._given(attr.kind), attribute)
        for body in declaration.regions:
            either = UnionType([block, region])
            yield body.key, ARG_NAMED_OPT, _optional(either, self._several(either))
        for successor in declaration.successors:
            yield successor.key, ARG_NAMED_OPT, _optional(block, self._several(block))
        yield "type", ARG_NAMED_OPT, type
        yield "types", ARG_NAMED_OPT, self._several(type)
        yield "attrs", ARG_NAMED_OPT, _optional(self._mapping(attribute))

    def _given(self, kind: kinds.Kind) -> Type:
        """What Python may give for an attribute of this kind, besides the attribute."""
        number, text = self._named("builtins.int"), self._named("builtins.str")
        if isinstance(kind, kinds.ListOf):
            return self._several(UnionType([self._given(kind.item), self._named(_ATTRIBUTE)]))
        if isinstance(kind, kinds.Int) or kind is kinds.UNIT:
            return number
        if isinstance(kind, kinds.IntArray | kinds.Flags):
            return self._several(text if isinstance(kind, kinds.Flags) else number)
        if isinstance(kind, kinds.Enum) or kind in (kinds.STRING, kinds.SYMBOL, kinds.SYMBOL_NAME):
            return text
        if kind is kinds.DICTIONARY:
            return self._mapping(self._named(_ATTRIBUTE))
        return self._named(_ATTRIBUTE if isinstance(kind, kinds.Whole) else _TYPE)

    def _named(self, fullname: str, *args: Type) -> Instance:
        symbol = self.lookup_fully_qualified(fullname)
        assert symbol and isinstance(symbol.node, TypeInfo), fullname
        return Instance(symbol.node, list(args))

    def _value(self) -> Instance:
        return self._named(f"{_CORE}.Value", self._named(_TYPE))

    def _several(self, item: Type) -> Instance:
        return self._named("typing.Iterable", item)

    def _mapping(self, item: Type) -> Instance:
        return self._named("typing.Mapping", self._named("builtins.str"), item)


def _optional(*choices: Type) -> Type:
    return UnionType([*choices, NoneType()])


def _missing(ctx: AttributeContext, message: str) -> Type:
    ctx.api.fail(message, ctx.context, code=errorcodes.ATTR_DEFINED)
    return AnyType(TypeOfAny.from_error)


def plugin(version: str) -> type[Plugin]:
    return Builders
