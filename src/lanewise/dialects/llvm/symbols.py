"""Functions and globals, and their addresses."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.llvm.attributes import (
    ALIGNMENT,
    CALLING_CONVENTION,
    LINKAGE,
    UNNAMED_ADDRESS,
    VISIBILITY,
    RecordOf,
    TargetFeatures,
    accept_keyword,
)
from lanewise.dialects.llvm.constants import check_constant
from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.types import MAX_ADDRESS_SPACE, ArrayType, FuncType, Pointer, is_llvm_type, void
from lanewise.ir.attributes import StringAttr, spell_symbol
from lanewise.ir.core import Op, Region
from lanewise.ir.fields import Attr, Body, Result
from lanewise.ir.functions import SIGNATURE_ATTRIBUTES, FunctionLike, Signature, check_types, show_signature
from lanewise.ir.kinds import ANY, STRING, SYMBOL, SYMBOL_NAME, TYPE, UNIT, Int, ListOf, Whole
from lanewise.ir.symbols import Symbols
from lanewise.ir.types import Type, i8, i32

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

DECLARATION_LINKAGES = ("external", "extern_weak")
LINKING_KEYWORDS = {"linkage": LINKAGE, "visibility_": VISIBILITY, "unnamed_addr": UNNAMED_ADDRESS}


class _Linked(Op):
    linkage = Attr(LINKAGE, default="external")
    visibility_ = Attr(VISIBILITY, default="default")
    unnamed_addr = Attr(UNNAMED_ADDRESS, default="named_addr")
    dso_local = Attr(UNIT)
    alignment = Attr(ALIGNMENT, optional=True)
    section = Attr(STRING, optional=True)

    @staticmethod
    def parse_keywords(parser: Parser) -> dict[str, str]:
        return {key: word for key, kind in LINKING_KEYWORDS.items() if (word := accept_keyword(parser, kind))}

    def linking_keywords(self) -> list[str]:
        """Those that are not the default. LLVM IR spells them as MLIR does."""
        return [getattr(self, key) for key in LINKING_KEYWORDS if key in self.attrs]


@llvm.op("func")
class Func(FunctionLike, _Linked):
    """A function, or without a body the declaration of one. `rocdl.kernel` makes it a kernel."""

    sym_visibility = Attr(STRING, optional=True)
    c_conv = Attr(CALLING_CONVENTION, default="ccc", name="CConv")
    passthrough = Attr(ListOf(ANY), optional=True)
    memory_effects = Attr(RecordOf("memory_effects"), optional=True)
    target_cpu = Attr(STRING, optional=True)
    target_features = Attr(Whole("a #llvm.target_features", TargetFeatures), optional=True)
    always_inline, no_inline, convergent_ = Attr(UNIT), Attr(UNIT), Attr(UNIT, name="convergent")
    no_unwind, will_return = Attr(UNIT), Attr(UNIT)
    always_restated = True

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        keywords = cls.parse_keywords(parser)
        if convention := accept_keyword(parser, CALLING_CONVENTION):
            keywords["c_conv"] = convention
        name, signature = parser.symbol(), Signature(parser, allow_variadic=True)
        results = tuple(type for type in signature.results if type is not void)
        type = FuncType(tuple(signature.inputs), results, signature.variadic)
        attrs = signature.attrs | parser.keyword_attr_dict()
        body = parser.region(signature.arguments, needs_block=True) if parser.peek() == "{" else Region()
        return cls.build(sym_name=name, function_type=type, attrs=attrs, body=body, **keywords)

    def show(self, printer: Printer) -> str:
        words = [
            *self.linking_keywords(),
            *([self.c_conv] if "CConv" in self.attrs else []),
            spell_symbol(self.sym_name),
        ]
        attrs = printer.attr_dict(self, [*SIGNATURE_ATTRIBUTES, *LINKING_KEYWORDS, "CConv"], keyword=True)
        body = f" {printer.region(self.body, entry_label=False)}" if self.body.blocks else ""
        return f" {' '.join(words)}{show_signature(self, printer, self.function_type.variadic)}{attrs}{body}"

    def verify(self) -> None:
        type = self.function_type
        if not isinstance(type, FuncType):
            raise self.error(f"needs a type such as !llvm.func<i32 (ptr)>, not {type}")
        if len(type.results) > 1:
            raise self.error("has more than one result", help="return a struct")
        for part in {*type.inputs, *type.results}:
            if not is_llvm_type(part):
                raise self.error(f"has {part} in its signature, which is no LLVM type")
        if not self.body.blocks and self.linkage not in DECLARATION_LINKAGES:
            raise self.error(f"has no body, so its linkage cannot be {self.linkage}", help="make it external")
        if self.always_inline and self.no_inline:
            raise self.error("cannot be both 'always_inline' and 'no_inline'")
        self.verify_signature()


@llvm.op("mlir.global", isolated=True)
class Global(_Linked):
    """A variable or a constant in memory. Its first contents are `value`, or what `initializer` returns."""

    sym_name = Attr(SYMBOL_NAME)
    global_type = Attr(TYPE)
    constant = Attr(UNIT)
    externally_initialized = Attr(UNIT)
    value = Attr(ANY, optional=True)
    addr_space = Attr(Int(i32, range(MAX_ADDRESS_SPACE + 1)), default=0)
    initializer = Body(single_block=True, optional=True)
    always_restated = True

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        keywords = cls.parse_keywords(parser)
        constant, name = parser.accept("constant"), parser.symbol()
        parser.expect("(")
        value = None if parser.peek() == ")" else parser.attribute()
        parser.expect(")")
        attrs = parser.attr_dict()
        if isinstance(value, StringAttr) and parser.peek() != ":":
            type: Type = ArrayType(len(value.data), i8)
        else:
            type = parser.colon_type()
        body = parser.region() if parser.peek() == "{" else Region()
        return cls.build(
            sym_name=name,
            global_type=type,
            constant=constant,
            value=value,
            initializer=body,
            attrs=attrs,
            **keywords,
        )

    def show(self, printer: Printer) -> str:
        words = self.linking_keywords()
        if "linkage" not in self.attrs:
            words.insert(0, "external")
        if self.constant:
            words.append("constant")
        words.append(f"{spell_symbol(self.sym_name)}({self.value or ''})")
        with_space = self.__class__([], attrs=self.declaration.defaults | self.attrs)
        attrs = printer.attr_dict(
            with_space, [*LINKING_KEYWORDS, "sym_name", "global_type", "constant", "value"]
        )
        type = "" if isinstance(self.value, StringAttr) else f" : {self.global_type}"
        body = f" {printer.region(self.initializer)}" if self.initializer.blocks else ""
        return f" {' '.join(words)}{attrs}{type}{body}"

    def verify(self) -> None:
        if not is_llvm_type(self.global_type):
            raise self.error(f"needs an LLVM type, not {self.global_type}")
        if self.value:
            check_constant(self, self.value, self.global_type)
        for block in self.initializer.blocks:
            if self.value or not block.ops or block.ops[-1].name != "llvm.return":
                raise self.error("needs either a value, or an initializer that ends with llvm.return")
            check_types(self, "is initialized with", block.ops[-1].operands, [self.global_type], "it holds")
            for op in block.ops:
                if not op.pure:
                    raise op.error("has an effect, so it cannot be part of an initializer")


@llvm.op("mlir.addressof", pure=True)
class AddressOf(Op):
    """The address of a global or a function."""

    global_name = Attr(SYMBOL)
    res = Result(Pointer)
    syntax = "$global_name attr-dict `:` type($res)"

    def verify_symbols(self, symbols: Symbols) -> None:
        target = symbols.lookup(self, self.global_name)
        if not isinstance(target, Global | Func):
            raise self.error(
                f"names @{self.global_name}, which is no llvm.mlir.global or llvm.func of this module"
            )
        space = target.addr_space if isinstance(target, Global) else 0
        if space != self.res.type.space:
            raise self.error(f"gives {self.res.type}, but @{self.global_name} is in address space {space}")
