"""The wrappers in which IREE and Wave put a kernel. Reading keeps the kernels and what is stated about them.

Each executable becomes a gpu.module. The host program around them is skipped, as only IREE's runtime can run it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from lanewise.ir.attributes import UNIT, ArrayAttr, DenseArrayAttr, IntegerAttr, StringAttr, TypeAttr, integer
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.diagnostics import CompileError
from lanewise.ir.dialect import IREE_NAMES, Dialect, op_class
from lanewise.ir.symbols import symbol_name
from lanewise.ir.types import FunctionType, MemRefType, i8, i32

if TYPE_CHECKING:
    from lanewise.ir.parser import Parser

_EXECUTABLES = ("stream.executable", "hal.executable", "hal.executable.variant")
EXPORTS = ("stream.executable.export", "hal.executable.export", "iree_codegen.dispatch_config")
_SUBSPAN, _BINDING = "stream.binding.subspan", "!stream.binding"
_HEADER = "header"  # the attribute that holds a skimmed op's own text
_BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}

_HELP = "give Lanewise the output of iree-compile --compile-to=executable-targets"


class _IreeOp(Op):
    """In custom form, only the tokens of its own line and its brackets are known."""

    registered = False

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        if cls.name == _SUBSPAN:
            return _read_subspan(cls, parser)
        if not parser.owner.symbol_table:  # Its results have unknown types, so nothing after it can be read.
            parser.unbind_results()
            _skim(parser, whole_region=True)
            return cls([])
        header = StringAttr(" ".join(_skim(parser, until_body=cls.name in _EXECUTABLES)))
        return cls([], attrs={_HEADER: header}, regions=[parser.region()] if cls.name in _EXECUTABLES else [])


def _make_op(name: str) -> type[Op]:
    return type("IreeOp", (_IreeOp,), {"name": name, "symbol_table": name in _EXECUTABLES})


def _skim(parser: Parser, whole_region: bool = False, until_body: bool = False) -> list[str]:
    start, depth = parser.position, 0
    while token := parser.peek():
        if not depth:
            if token == "}" or (until_body and token == "{" and parser.peek(-1) != "attributes"):
                break
            ends_line = parser.here().line > parser.here(parser.position - 1).line
            if ends_line and not whole_region and not until_body and token not in ("{", "attributes"):
                break
        depth += _BRACKETS.get(parser.take(), 0)
    return parser.tokens[start : parser.position]


def _read_subspan(cls: type[Op], parser: Parser) -> Op:
    """`%binding[%offset] : !stream.binding -> memref<?xf16>{%size}`"""
    binding, offset = parser.operand(), parser.list_in("[]", parser.operand)
    parser.typed([binding], [parser.colon_type()])
    parser.expect("->")
    type = parser.type()
    sizes = parser.list_in("{}", parser.operand) if parser.peek() == "{" and parser.peek(1)[:1] == "%" else []
    return cls([binding, *offset, *sizes], [type], parser.attr_dict())


class _Stated(NamedTuple):
    """What the text of an export or of a `translation_info` says."""

    text: str

    @classmethod
    def by(cls, op: Op) -> _Stated:
        header = op.attrs.get(_HEADER)
        return cls(
            header.value if header else " ".join(f"{key} = {value}" for key, value in op.attrs.items())
        )

    def find(self, pattern: str) -> str | None:
        found = re.search(pattern, self.text)
        return found and found[1]

    @property
    def function(self) -> str | None:
        patterns = r" as \( @(\S+)", r"function_ref = @(\S+)", r'sym_name = ("[^"]*")', r"@(\S+)"
        return next((name.strip('"') for name in map(self.find, patterns) if name), None)

    @property
    def block(self) -> tuple[int, ...] | None:
        sizes = self.find(r"workgroup_size = (?:\[|array<i64:)([^]>]*)")
        return (*map(int, re.findall(r"\b\d{1,9}\b", sizes)), 1, 1, 1)[:3] if sizes else None

    @property
    def function_attributes(self) -> list[list[str]]:
        entries = self.find(r"llvm_func_attrs = \{([^}]*)") or ""
        return [list(pair) for pair in re.findall(r'"?([\w-]+)"? = "([^"]*)"', entries)]


def _members(op: Op) -> list[Op]:
    return [inner for region in op.regions for block in region.blocks for inner in block.ops]


def _device_modules(op: Op, exports: list[Op], chip: str | None) -> Iterator[Op]:
    """An export names a function of the module that it stands in, or stands beside."""
    members = _members(op)
    exports = exports + [inner for inner in members if inner.name in EXPORTS]
    if op.name == "hal.executable.variant":
        chip = _Stated.by(op).find(r'arch = "(gfx\w+)"')
    if op.name == "builtin.module" and exports:
        yield _device_module(members, exports, chip)
        return
    for inner in members:
        if inner.name in (*_EXECUTABLES, "builtin.module"):
            yield from _device_modules(inner, exports, chip)


def _device_module(members: list[Op], exports: list[Op], chip: str | None) -> Op:
    body = Block()
    for op in members:
        if op.name not in EXPORTS:
            body.append(op)
    functions = {symbol_name(op): op for op in body.ops if op.name in ("func.func", "llvm.func")}
    for export in exports:
        stated = _Stated.by(export)
        kernel = functions.get(stated.function)
        if kernel is None or not kernel.regions[0].blocks:
            raise export.error(f"names @{stated.function}, which is no function of its module")
        _bind_arguments(kernel)
        _mark_kernel(kernel, _Stated(f"{stated.text} {kernel.attrs.pop('translation_info', '')}"), chip)
    return op_class("gpu.module").build(body=body, location=export.location)


def _mark_kernel(kernel: Op, stated: _Stated, chip: str | None) -> None:
    attrs = kernel.attrs
    attrs["rocdl.kernel" if kernel.name == "llvm.func" else "gpu.kernel"] = UNIT
    if block := stated.block:
        attrs["gpu.known_block_size"] = DenseArrayAttr(block, i32)
    if wave := stated.find(r"subgroup_size = (\d{1,3})\b"):
        attrs["lanewise.wave"] = integer(int(wave))
    if chip:
        attrs["target_cpu"] = StringAttr(chip)
    if pairs := stated.function_attributes:
        attrs["passthrough"] = ArrayAttr(tuple(ArrayAttr(tuple(map(StringAttr, pair))) for pair in pairs))


def _bind_arguments(kernel: Op) -> None:
    """A binding becomes the memref that the kernel sees it as. One that it never looks at takes any array."""
    arguments = kernel.regions[0].entry.args
    bindings = [argument for argument in arguments if argument.type.text == _BINDING]
    views: dict[Value, Value] = {}
    for op in [op for op in kernel.walk() if op.name == _SUBSPAN and len(op.operands) > 1 and op.results]:
        binding, offset, view = op.operands[0], op.operands[1].constant, op.results[0]
        if not isinstance(view.type, MemRefType):
            raise op.error(f"gives {view.type}, but Lanewise reads only kernels on memrefs", help=_HELP)
        whole = isinstance(offset, IntegerAttr) and not offset.value
        if (
            binding not in bindings
            or not whole
            or (binding in views.values() and binding.type is not view.type)
        ):
            raise op.error("must view an argument of its kernel from offset 0, and as one type")
        binding.type, views[view] = view.type, binding
    for binding in bindings:
        if binding not in views.values():
            binding.type = MemRefType((), i8)
    if bindings:
        for op in kernel.walk():
            op.operands = [views.get(operand, operand) for operand in op.operands]
            for block in [block for region in op.regions for block in region.blocks]:
                block.ops = [inner for inner in block.ops if not views.keys() & inner.results]
        kernel.attrs["function_type"] = TypeAttr(FunctionType(tuple(each.type for each in arguments), ()))


def unwrap(module: Op) -> None:
    if devices := list(_device_modules(module, [], None)):
        module.attrs, module.regions[0].entry.ops = {"gpu.container_module": UNIT}, []
        for number, device in enumerate(devices):
            device.attrs["sym_name"] = StringAttr(f"executable_{number}")
            module.regions[0].entry.append(device)
    for op in module.walk():
        if isinstance(op, _IreeOp):
            raise CompileError(f"unknown op '{op.name}'", op.location, help=_HELP)


for _name in IREE_NAMES:
    Dialect(_name, keeps_unknown_attributes=True, unknown_op=_make_op, unwrap=unwrap)
