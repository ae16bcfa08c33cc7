"""Dialects: the ops, types and attributes under one prefix, loaded when first named."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from lanewise.ir.attributes import Attribute
from lanewise.ir.core import Op
from lanewise.ir.declare import Declaration
from lanewise.ir.kinds import Enum, Flags
from lanewise.ir.types import Type

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser

OpClass = TypeVar("OpClass", bound=type[Op])
TypeClass = TypeVar("TypeClass", bound=type[Type])
AttributeClass = TypeVar("AttributeClass", bound=type[Attribute])

NAMES = (
    *("affine", "amdgpu", "arith", "builtin", "cf", "func", "gpu", "index"),
    *("llvm", "math", "memref", "rocdl", "scf", "spirv", "test", "ub", "vector"),
)
IREE_NAMES = ("flow", "hal", "iree_codegen", "stream", "util")  # which last only while a text is read
_dialects: dict[str, Dialect] = {}
_loaded: set[str] = set()
_op_classes: dict[str, type[Op]] = {}


class Dialect:
    """`unknown_op` makes a class for any op that is not declared.

    A dialect with `unwrap` only wraps kernels: its types are carried along, its ops are read in custom form too,
    and once the text is read, `unwrap` takes them all out of the module.
    """

    def __init__(
        self,
        name: str,
        keeps_unknown_attributes: bool = False,
        unknown_op: Callable[[str], builtins.type[Op]] | None = None,
        unwrap: Callable[[Op], None] | None = None,
    ) -> None:
        self.name, self.keeps_unknown_attributes = name, keeps_unknown_attributes
        self.unknown_op, self.unwrap = unknown_op, unwrap
        self.op_makers: dict[str, Callable[[str], builtins.type[Op]] | None] = {}
        # Each reads what follows the mnemonic in `!dialect.mnemonic` or `#dialect.mnemonic`.
        self.type_readers: dict[str, Callable[[AttributeParser], Type]] = {}
        self.attribute_readers: dict[str, Callable[[AttributeParser], Attribute]] = {}
        # By full name, checks of the ops that carry one of this dialect's discardable attributes.
        self.attribute_checks: dict[str, Callable[[Op], None]] = {}
        _dialects[name] = self

    def op(self, mnemonic: str, **traits: bool | int | str | tuple[str, ...]) -> Callable[[OpClass], OpClass]:
        """Declare the decorated class as an op. The keywords are the traits listed in `Op`."""

        def declare(op_class: OpClass) -> OpClass:
            op_class.name = f"{self.name}.{mnemonic}"
            for trait, value in traits.items():
                setattr(op_class, trait, value)
            op_class.declaration = Declaration(op_class)
            self.op_makers.setdefault(mnemonic, None)
            return _op_classes.setdefault(op_class.name, op_class)  # type: ignore[return-value]

        return declare

    def define(self, mnemonic: str, base: OpClass, doc: str, /, **members: Any) -> OpClass:
        """Declare an op from a table row: `members` are further fields, traits and methods."""
        made: Any = type(mnemonic, (base,), {"__doc__": doc, "__slots__": (), **members})
        return self.op(mnemonic)(made)

    def family(self, mnemonics: Iterable[str], make: Callable[[str], builtins.type[Op]]) -> None:
        """Ops that `make` defines, each when it is first needed."""
        self.op_makers.update(dict.fromkeys(mnemonics, make))

    def table(self, base: builtins.type[Op], docs: dict[str, str], **members: Any) -> None:
        """Ops that differ only in name and description."""
        self.family(docs, lambda mnemonic: self.define(mnemonic, base, docs[mnemonic], **members))

    def all_ops(self) -> list[builtins.type[Op]]:
        return [op_class(f"{self.name}.{mnemonic}") for mnemonic in sorted(self.op_makers)]

    def type(self, mnemonic: str) -> Callable[[TypeClass], TypeClass]:
        def register(cls: TypeClass) -> TypeClass:
            self.type_readers[mnemonic] = cls.parse
            return cls

        return register

    def attribute(self, mnemonic: str) -> Callable[[AttributeClass], AttributeClass]:
        def register(cls: AttributeClass) -> AttributeClass:
            self.attribute_readers[mnemonic] = cls.parse
            return cls

        return register

    def enum(self, mnemonic: str, cases: str | Mapping[str, int], brackets: bool = False) -> Enum:
        """An attribute that is one of `cases`."""
        kind = Enum(cases, name=f"{self.name}.{mnemonic}", brackets=brackets)
        self.attribute_readers[mnemonic] = kind.parse
        return kind

    def flags(self, mnemonic: str, cases: str | Mapping[str, int], separator: str = "|") -> Flags:
        """An attribute that is a set of `cases`, in brackets."""
        kind = Flags(cases, name=f"{self.name}.{mnemonic}", brackets=True, separator=separator)
        self.attribute_readers[mnemonic] = kind.parse
        return kind


def find_dialect(name: str) -> Dialect | None:
    if name not in _loaded and (name in NAMES or name in IREE_NAMES):
        import_module(f"lanewise.dialects.{name if name in NAMES else 'iree'}")
        _loaded.add(name)
    return _dialects.get(name)


def find_op(name: str) -> type[Op] | None:
    if name not in _op_classes:
        prefix, _, mnemonic = name.partition(".")
        dialect = find_dialect(prefix)
        if dialect and (make := dialect.op_makers.get(mnemonic)):
            make(mnemonic)
    return _op_classes.get(name)


def op_class(name: str) -> type[Op]:
    return find_op(name) or _op_classes[name]


def unregistered_op(name: str) -> type[Op]:
    """A class for an op about which nothing is known."""
    return type("Unregistered", (Op,), {"name": name, "registered": False})
