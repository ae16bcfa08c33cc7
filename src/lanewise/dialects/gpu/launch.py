"""Launches, as host code writes them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lanewise.dialects.gpu.base import check_attributions, gpu, read_attributions, show_attributions
from lanewise.dialects.gpu.modules import GpuFunc
from lanewise.ir.constraints import any_of
from lanewise.ir.core import Argument, Op, Value
from lanewise.ir.fields import Attr, Body, Operand, Operands, OptionalOperand, OptionalResult
from lanewise.ir.functions import check_types
from lanewise.ir.kinds import NESTED_SYMBOL, SYMBOL, UNIT, Int
from lanewise.ir.symbols import Symbols
from lanewise.ir.syntax import DIRECTIVES
from lanewise.ir.types import Type, i32, i64, index

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser
    from lanewise.ir.printer import Printer

_Size = any_of(index, i32, i64)


@gpu.type("async.token")
class AsyncToken(Type):
    @property
    def lowers_to(self) -> Type:
        from lanewise.dialects.llvm.types import ptr  # Reading gpu ops should not load llvm.

        return ptr

    def spell(self) -> str:
        return "!gpu.async.token"


def _read_async(parser: Parser) -> tuple[Type | None, list[Value]]:
    token = AsyncToken() if parser.accept("async") else None
    return token, parser.list_in("[]", parser.operand) if parser.peek() == "[" else []


def _show_async(printer: Printer, token: object, dependencies: list[Value]) -> str:
    return (" async" if token else "") + (f" [{printer.values(dependencies)}]" if dependencies else "")


def _read_size_type(parser: Parser) -> tuple[Type]:
    return (parser.type() if parser.accept(":") else index,)


def _read_kernel_operands(parser: Parser) -> tuple[list[Value]] | None:
    if not parser.accept("args"):
        return None
    return (parser.list_in("()", lambda: parser.typed([parser.operand()], [parser.colon_type()])[0]),)


DIRECTIVES["Async"] = _read_async, _show_async
DIRECTIVES["SizeType"] = _read_size_type, lambda printer, type: f" : {type}" if type is not index else ""
DIRECTIVES["KernelOperands"] = (
    _read_kernel_operands,
    lambda printer, values: f"args({', '.join(printer.typed_values([value]) for value in values)})",
)


class LaunchLike(Op):
    async_dependencies = Operands(AsyncToken())
    grid_size_x = Operand(_Size)
    grid_size_y, grid_size_z = Operand(like=grid_size_x), Operand(like=grid_size_x)
    block_size_x, block_size_y, block_size_z = (
        Operand(like=grid_size_x),
        Operand(like=grid_size_x),
        Operand(like=grid_size_x),
    )
    cluster_size_x, cluster_size_y, cluster_size_z = (
        OptionalOperand(_Size),
        OptionalOperand(_Size),
        OptionalOperand(_Size),
    )
    dynamic_shared_memory_size = OptionalOperand(i32)
    async_token = OptionalResult(AsyncToken())

    def sizes(self, level: str) -> list[Value]:
        """Those of the "grid", "block" or "cluster" that it has."""
        return [size for axis in "xyz" if (size := getattr(self, f"{level}_size_{axis}"))]

    def verify(self) -> None:
        if len(self.sizes("cluster")) not in (0, 3):
            raise self.error("needs all three cluster sizes, or none")


# The keyword for each level, and where its ids and its sizes start among the arguments of a launch's body.
_LEVELS = {"cluster": ("clusters", 12, 15), "grid": ("blocks", 0, 6), "block": ("threads", 3, 9)}


@gpu.op("launch")
class Launch(LaunchLike):
    """Runs its region as a kernel. The region takes the block and thread ids, then the grid and block sizes."""

    module, function = Attr(SYMBOL, optional=True), Attr(SYMBOL, optional=True)
    workgroup_count = Attr(Int(i64, range(1 << 31)), default=0, name="workgroup_attributions", inherent=False)
    body = Body()

    @property
    def index_count(self) -> int:
        return 18 if self.cluster_size_x else 12

    @property
    def workgroup_attributions(self) -> list[Value]:
        return self.body.entry.args[self.index_count :][: self.workgroup_count]

    @property
    def private_attributions(self) -> list[Value]:
        return self.body.entry.args[self.index_count + self.workgroup_count :]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        token, dependencies = _read_async(parser)
        fields: dict[str, Any] = {}
        arguments: dict[int, Argument] = {}
        for level, (keyword, first_id, first_size) in _LEVELS.items():
            if level != "cluster" or parser.peek() == keyword:
                ids, sizes, values = _read_level(parser, keyword)
                arguments |= dict(enumerate(ids, first_id)) | dict(enumerate(sizes, first_size))
                fields |= {f"{level}_size_{axis}": value for axis, value in zip("xyz", values)}
        if parser.accept("dynamic_shared_memory_size"):
            fields["dynamic_shared_memory_size"] = parser.operand()
        for key in ("module", "function"):
            if parser.accept(key):
                parser.expect("(")
                fields[key] = parser.symbol()
                parser.expect(")")
        workgroup, private = (read_attributions(parser, space, {}) for space in ("workgroup", "private"))
        body = parser.region([*(arguments[n] for n in sorted(arguments)), *workgroup, *private])
        fields |= {"workgroup_count": len(workgroup), "body": body, "attrs": parser.attr_dict()}
        return cls.build(dependencies, types=[token] if token else [], **fields)

    def show(self, printer: Printer) -> str:
        text, arguments = (
            _show_async(printer, self.async_token, self.async_dependencies),
            self.body.entry.args,
        )
        for level, (keyword, first_id, first_size) in _LEVELS.items():
            if self.sizes(level):
                sizes = printer.assignments(arguments[first_size:], self.sizes(level))
                text += f" {keyword}({printer.values(arguments[first_id : first_id + 3])}) in ({sizes})"
        if self.dynamic_shared_memory_size:
            text += f" dynamic_shared_memory_size {printer.names[self.dynamic_shared_memory_size]}"
        text += "".join(f" {key}({self.attrs[key]})" for key in ("module", "function") if key in self.attrs)
        text += show_attributions(printer, "workgroup", self.workgroup_attributions)
        text += show_attributions(printer, "private", self.private_attributions)
        attrs = printer.attr_dict(self, ("module", "function", "workgroup_attributions"))
        return f"{text} {printer.region(self.body, entry_label=False)}{attrs}"

    def verify(self) -> None:
        super().verify()
        count = self.index_count
        check_types(
            self, "has a body that starts with", self.body.entry.args[:count], [index] * count, "passes"
        )
        if len(self.workgroup_attributions) != self.workgroup_count:
            raise self.error(f"needs {self.workgroup_count} further arguments for its workgroup memory")
        check_attributions(self, "workgroup", self.workgroup_attributions)
        check_attributions(self, "private", self.private_attributions)


def _read_level(parser: Parser, keyword: str) -> tuple[list[Argument], list[Argument], list[Value]]:
    start = parser.position
    parser.expect(keyword)
    ids = parser.list_in("()", lambda: parser.argument(index))
    parser.expect("in")
    sizes, values = parser.assignments()
    if len(ids) != 3 or len(sizes) != 3:
        raise parser.error(f"'{keyword}' takes three ids and three sizes", start)
    for size in sizes:
        size.type = index
    return ids, sizes, parser.typed(values, [index] * 3)


@gpu.op("terminator", terminator=True, pure=True, parents=("gpu.launch",))
class Terminator(Op):
    """Ends the region of a launch."""

    syntax = "attr-dict"


def _three(level: str, anchor: str = "") -> str:
    return f"`in` ` ` `(` ${level}_size_x{anchor} `,` ${level}_size_y `,` ${level}_size_z `)`"


@gpu.op("launch_func")
class LaunchFunc(LaunchLike):
    """Launches a kernel of a GPU module."""

    kernel = Attr(NESTED_SYMBOL)
    kernel_operands, async_object = Operands(), OptionalOperand()
    cooperative = Attr(UNIT, inherent=False)
    syntax = f"""`` custom<Async>(type($async_token), $async_dependencies)
        (`<` $async_object^ `:` type($async_object) `>`)? $kernel
        (`clusters` {_three("cluster", "^")})? `blocks` {_three("grid")} `threads` {_three("block")}
        `` custom<SizeType>(type($grid_size_x)) (`dynamic_shared_memory_size` $dynamic_shared_memory_size^)?
        (`cooperative` $cooperative^)? (custom<KernelOperands>($kernel_operands)^)? attr-dict"""

    def verify_symbols(self, symbols: Symbols) -> None:
        module = symbols.lookup(self, self.kernel.value)
        if module and module.name == "gpu.binary":
            return
        kernel = symbols.lookup(self, self.kernel)
        if kernel is None or "gpu.kernel" not in kernel.attrs:
            raise self.error(f"launches {self.kernel}, which is no kernel")
        if isinstance(kernel, GpuFunc):
            check_types(
                self, "passes", self.kernel_operands, kernel.function_type.inputs, f"{self.kernel} takes"
            )
