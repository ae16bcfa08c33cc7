"""GPU modules, their functions, and compiled binaries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.func import FunctionReturn
from lanewise.dialects.gpu.base import check_attributions, gpu, read_attributions, show_attributions
from lanewise.ir.attributes import Attribute, OpaqueAttr, StringAttr, spell_symbol
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.fields import Attr, Body
from lanewise.ir.functions import SIGNATURE_ATTRIBUTES, FunctionLike, Signature, show_signature
from lanewise.ir.kinds import DICTIONARY, SYMBOL_NAME, UNIT, Int, IntArray, ListOf, Spelt, Whole
from lanewise.ir.types import FunctionType, i32, i64

if TYPE_CHECKING:
    from lanewise.ir.attribute_parser import AttributeParser
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer


_HANDLER = Spelt("a #gpu.select_object", r"#gpu\.select_object")
_TARGET = Spelt("a target such as #rocdl.target", r"#\w+\.target")


@gpu.op("module", isolated=True, symbol_table=True)
class GpuModule(Op):
    """The kernels, functions and globals that are compiled into one code object."""

    sym_name = Attr(SYMBOL_NAME)
    targets = Attr(ListOf(_TARGET), optional=True)
    offloading_handler = Attr(_HANDLER, optional=True, name="offloadingHandler")
    body = Body(single_block=True, optional=True)
    syntax = "$sym_name (`<` $offloading_handler^ `>`)? ($targets^)? attr-dict-with-keyword $body"

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        visibility = {"sym_visibility": parser.attribute()} if parser.peek().startswith('"') else {}
        op = cls.declaration.read(parser)
        op.attrs |= visibility
        if not op.regions[0].blocks:
            op.regions[0].append(Block())
        return op

    def verify(self) -> None:
        if not self.body.blocks:
            raise self.error("needs a block")
        if self.targets == ():
            raise self.error("has an empty list of targets")


@gpu.op("func", parents=("gpu.module",))
class GpuFunc(FunctionLike):
    """A kernel, or a function that kernels call. Workgroup and private memory follow its arguments."""

    sym_name = Attr(SYMBOL_NAME, inherent=False)
    kernel = Attr(UNIT, name="gpu.kernel", inherent=False)
    workgroup_count = Attr(Int(i64, range(1 << 31)), default=0, name="workgroup_attributions", inherent=False)
    workgroup_attrib_attrs = Attr(ListOf(DICTIONARY), optional=True)
    private_attrib_attrs = Attr(ListOf(DICTIONARY), optional=True)
    known_block_size = Attr(IntArray(i32), optional=True)
    known_grid_size = Attr(IntArray(i32), optional=True)
    known_cluster_size = Attr(IntArray(i32), optional=True)
    body = Body()

    @property
    def workgroup_attributions(self) -> list[Value]:
        return self.body.entry.args[len(self.function_type.inputs) :][: self.workgroup_count]

    @property
    def private_attributions(self) -> list[Value]:
        return self.body.entry.args[len(self.function_type.inputs) + self.workgroup_count :]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        name, start, signature = parser.symbol(), parser.position, Signature(parser)
        if len(signature.arguments) < len(signature.inputs):
            raise parser.error("the arguments of a gpu.func need names", start)
        attrs = signature.attrs
        workgroup, private = (read_attributions(parser, space, attrs) for space in ("workgroup", "private"))
        kernel = {"kernel": True} if parser.accept("kernel") else {}
        attrs |= parser.keyword_attr_dict()
        body = parser.region([*signature.arguments, *workgroup, *private], needs_block=True)
        return cls.build(
            sym_name=name,
            function_type=signature.type,
            workgroup_count=len(workgroup),
            body=body,
            attrs=attrs,
            **kernel,
        )

    def show(self, printer: Printer) -> str:
        text = f" {spell_symbol(self.sym_name)}{show_signature(self, printer)}"
        text += show_attributions(
            printer, "workgroup", self.workgroup_attributions, self.workgroup_attrib_attrs
        )
        text += show_attributions(printer, "private", self.private_attributions, self.private_attrib_attrs)
        shown = ("gpu.kernel", "workgroup_attributions", "workgroup_attrib_attrs", "private_attrib_attrs")
        if self.kernel:
            text += " kernel"
        text += printer.attr_dict(self, SIGNATURE_ATTRIBUTES + shown, keyword=True)
        return f"{text} {printer.region(self.body, entry_label=False)}"

    def verify(self) -> None:
        if not isinstance(self.function_type, FunctionType):
            raise self.error(f"needs a function type, not {self.function_type}")
        self.verify_signature(extra_arguments=True)
        if self.kernel and self.function_type.results:
            raise self.error(
                "is a kernel, which returns nothing", help="write the result to a memref argument"
            )
        if len(self.workgroup_attributions) != self.workgroup_count:
            raise self.error(f"needs {self.workgroup_count} further arguments for its workgroup memory")
        check_attributions(self, "workgroup", self.workgroup_attributions)
        check_attributions(self, "private", self.private_attributions)
        for key in ("known_block_size", "known_grid_size", "known_cluster_size"):
            if (size := getattr(self, key)) is not None and (len(size) != 3 or min(size) < 1):
                raise self.error(f"needs '{key}' to be three numbers above zero")


@gpu.op("return", parents=("gpu.func",))
class Return(FunctionReturn):
    """Leaves the function. In a kernel it ends the thread."""


@gpu.attribute("object")
class ObjectAttr(Attribute):
    """One compiled form of a module. `format` is offload, assembly, bin or fatbin."""

    target: Attribute
    format: str
    contents: StringAttr
    properties: Attribute | None = None
    kernels: Attribute | None = None

    @classmethod
    def parse(cls, parser: AttributeParser) -> Attribute:
        parser.expect("<")
        target, extras, format = parser.attribute(), {}, "fatbin"
        parser.expect(",")
        for key in ("properties", "kernels"):
            if parser.accept(key):
                parser.expect("=")
                is_table = parser.peek() == "<"
                extras[key] = OpaqueAttr(parser.bracketed_text()) if is_table else parser.attribute()
                parser.expect(",")
        if parser.peek() in ("offload", "assembly", "bin", "fatbin"):
            format = parser.take()
            parser.expect("=")
        contents = StringAttr(parser.string())
        parser.expect(">")
        return cls(target, format, contents, extras.get("properties"), extras.get("kernels"))

    def spell(self) -> str:
        extras = {"properties": self.properties, "kernels": self.kernels}
        named = "".join(f"{key} = {value}, " for key, value in extras.items() if value)
        format = "" if self.format == "fatbin" else f"{self.format} = "
        return f"#gpu.object<{self.target}, {named}{format}{self.contents}>"


@gpu.op("binary")
class Binary(Op):
    """A module, compiled for one or more targets."""

    sym_name = Attr(SYMBOL_NAME)
    offloading_handler = Attr(_HANDLER, default=OpaqueAttr("#gpu.select_object"), name="offloadingHandler")
    objects = Attr(ListOf(Whole("a #gpu.object", ObjectAttr)))
    syntax = "$sym_name (`<` $offloading_handler^ `>`)? attr-dict $objects"
