"""Writes a module of the llvm and rocdl dialects as LLVM IR text."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from lanewise.dialects.llvm.symbols import Func, Global
from lanewise.ir.attributes import quote
from lanewise.ir.cfg import definition_order
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.diagnostics import Error, unexpected
from lanewise.ir.kinds import STRING
from lanewise.ir.symbols import Symbols
from lanewise.ir.types import Type
from lanewise.llvmir.attributes import attribute_of, spell_function_attributes, spell_parameter_attributes
from lanewise.llvmir.initializers import spell_initializer
from lanewise.llvmir.instructions import refuse, spell_convention, writer_for
from lanewise.llvmir.metadata import INSTRUCTION_ATTRIBUTES, LineTable, Metadata
from lanewise.llvmir.spelling import spell_global, spell_result, spell_type

TARGET_ATTRIBUTES = {"datalayout": "llvm.data_layout", "triple": "llvm.target_triple"}


def write_llvm(module: Op, *, line_tables: bool = False) -> str:
    """`module` is a verified builtin.module or gpu.module. As in MLIR, modules inside it are left out.

    With `line_tables`, the generated code says which source line each instruction came from.
    """
    return ModuleWriter(module, line_tables).text()


class ModuleWriter:
    def __init__(self, module: Op, line_tables: bool) -> None:
        self.op, self.line_tables = module, line_tables
        self.symbols = Symbols().of(module)
        self.metadata = Metadata()
        self._declarations: dict[str, str] = {}
        self._attribute_groups: dict[str, int] = {}

    def text(self) -> str:
        header = ["; ModuleID = 'LLVMDialectModule'", 'source_filename = "LLVMDialectModule"']
        for word, name in TARGET_ATTRIBUTES.items():
            if value := attribute_of(self.op, name, STRING):
                header.append(f"target {word} = {quote(value)}")
        variables, functions = [], []
        for op in self.op.regions[0].entry.ops:
            try:
                if isinstance(op, Func):
                    functions.append(self._function(op))
                elif isinstance(op, Global):
                    variables.append(_global(op))
                elif op.name != "gpu.module":
                    refuse(self, op)
            except Error:
                raise
            except Exception as failure:
                raise unexpected(failure, op.location, "writing LLVM IR") from failure
        groups = [f"attributes #{number} = {{ {text} }}" for text, number in self._attribute_groups.items()]
        sections = [header, variables, *functions, self._declarations.values(), groups, self.metadata.lines()]
        return "\n\n".join(["\n".join(lines) for lines in sections if lines]) + "\n"

    def declare(self, name: str, inputs: Sequence[Type], results: Sequence[Type]) -> str:
        """The operand that names a function which the module need not declare itself."""
        if name not in self._declarations and name not in self.symbols:
            parameters = ", ".join(map(spell_type, inputs))
            self._declarations[name] = f"declare {spell_result(results)} @{name}({parameters})"
        return "@" + name

    def _function(self, op: Func) -> list[str]:
        defined = bool(op.body.blocks)
        convention = spell_convention("amdgpu_kernelcc" if "rocdl.kernel" in op.attrs else op.c_conv)
        head = f"{_linking(op)}{convention}{_signature(op, defined)}{_unnamed(op, ' {}')}"
        if attributes := spell_function_attributes(op):
            head += f" #{self._attribute_groups.setdefault(attributes, len(self._attribute_groups))}"
        head += _placement(op, " ")
        if not defined:
            return [f"declare {head}"]
        body = BodyWriter(self, op)
        debug = f" !dbg {body.line_table.subprogram}" if body.line_table else ""
        return [f"define {head}{debug}{self.metadata.of_function(op)} {{", *body.write(), "}"]


def _linking(op: Func | Global) -> str:
    words = [op.linkage] if "linkage" in op.attrs else []
    if op.dso_local:
        words.append("dso_local")
    if "visibility_" in op.attrs:
        words.append(op.visibility_)
    return "".join(f"{word} " for word in words)


def _unnamed(op: Func | Global, template: str) -> str:
    return template.format(op.unnamed_addr) if "unnamed_addr" in op.attrs else ""


def _placement(op: Func | Global, separator: str) -> str:
    section = f"{separator}section {quote(op.section)}" if op.section else ""
    return section + (f"{separator}align {op.alignment}" if op.alignment else "")


def _signature(op: Func, named: bool) -> str:
    type, parameters = op.function_type, []
    for number, (input, attrs) in enumerate(zip(type.inputs, op.arg_attrs or [{}] * len(type.inputs))):
        name = f"%{number}" if named else ""
        parameters.append(
            f"{spell_type(input)} {spell_parameter_attributes(op, attrs, input)}{name}".rstrip()
        )
    result = "".join(spell_parameter_attributes(op, *pair) for pair in zip(op.res_attrs or (), type.results))
    if type.variadic:
        parameters.append("...")
    return f"{result}{spell_result(type.results)} {spell_global(op.sym_name)}({', '.join(parameters)})"


def _global(op: Global) -> str:
    initializer = spell_initializer(op)
    text = "external " if initializer is None and op.linkage == "external" else ""
    text += _linking(op) + _unnamed(op, "{} ")
    if op.addr_space:
        text += f"addrspace({op.addr_space}) "
    if op.externally_initialized:
        text += "externally_initialized "
    text += "constant" if op.constant else "global"
    contents = f"{spell_type(op.global_type)} {initializer or ''}".rstrip()
    return f"{spell_global(op.sym_name)} = {text} {contents}{_placement(op, ', ')}"


class BodyWriter:
    """Values are numbered as LLVM numbers them, and constants are written where they are used."""

    def __init__(self, module: ModuleWriter, function: Func) -> None:
        self.module, self.body = module, function.body
        self.blocks = definition_order(self.body)
        self.line_table = LineTable(module.metadata, function) if module.line_tables else None
        self.names: dict[Value | Block, str] = {
            block: f"%bb{number}" for number, block in enumerate(self.blocks)
        }
        self._numbers = count()
        self.names |= {argument: self.new_name() for argument in self.body.entry.args}
        self.names[self.body.entry] = self.new_name()
        self._lines: list[str] = []
        self._detours: list[str] = []
        self._incoming: dict[Value, list[str]] = {}

    def write(self) -> list[str]:
        lines, phis = self._lines, {}
        for block in self.blocks:
            if block is not self.body.entry:
                lines.append(f"\n{self.names[block][1:]}:")
                for argument in block.args:
                    self.names[argument] = self.new_name()
                    phis[argument] = len(lines)
                    lines.append(f"  {self.names[argument]} = phi {spell_type(argument.type)} ")
            self._write_ops(block)
        for argument, line in phis.items():  # The last branch first, as MLIR lists them.
            lines[line] += ", ".join(reversed(self._incoming.get(argument, ())))
        return lines + self._detours

    def _write_ops(self, block: Block) -> None:
        for op in block.ops:
            text = writer_for(op.declaration)(self, op) if op.registered else refuse(self, op)
            if text is None:
                continue
            if not INSTRUCTION_ATTRIBUTES.isdisjoint(op.attrs):
                text += self.module.metadata.of_instruction(op)
            if name := self.emit(op, text, bool(op.results)):
                self.names[op.results[0]] = name

    def emit(self, op: Op, text: str, named: bool = False) -> str:
        """Add an instruction that comes from `op`. If it is `named`, give the name of its result."""
        if self.line_table:
            text += f", !dbg {self.line_table.place(op.location)}"
        name = self.new_name() if named else ""
        self._lines.append(f"  {name} = {text}" if named else f"  {text}")
        return name

    def new_name(self) -> str:
        return f"%{next(self._numbers)}"

    def typed(self, value: Value) -> str:
        return f"{spell_type(value.type)} {self.names[value]}"

    def edges(self, branch: Op) -> list[str]:
        """The label to branch to for each successor, whose phis learn what this branch passes."""
        assert branch.parent
        labels, reached = [], set()
        for position, block in enumerate(branch.successors):
            source, label = self.names[branch.parent], self.names[block]
            if block in reached and block.args:  # A phi has one value per predecessor, not per edge.
                source = label = f"%detour{len(self._detours)}"
                self._detours.append(f"\n{label[1:]}:\n  br label {self.names[block]}")
            reached.add(block)
            for argument, value in zip(block.args, branch.operands[branch.successor_slice(position)]):
                self._incoming.setdefault(argument, []).append(f"[ {self.names[value]}, {source} ]")
            labels.append(f"label {label}")
        return labels
