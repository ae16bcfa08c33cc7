"""The metadata nodes of a module being written: those that ops' attributes ask for, and line tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from lanewise.dialects.llvm.attributes import MMRATag, Record, RecordOf
from lanewise.dialects.llvm.symbols import Func
from lanewise.ir.attributes import TRUE, ArrayAttr, IntegerAttr, StringAttr, quote
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import UNKNOWN, Location, printable
from lanewise.ir.kinds import IntArray, ListOf, Whole
from lanewise.ir.types import i32
from lanewise.llvmir.attributes import attribute_of, checked_attribute

# Unit attributes that become a node with nothing to say but its name.
MARKS = {
    "invariant": "invariant.load",
    "rocdl.ignore_denormal_mode": "amdgpu.ignore.denormal.mode",
    "rocdl.last_use": "amdgpu.last.use",
    "rocdl.no_fine_grained_memory": "amdgpu.no.fine.grained.memory",
    "rocdl.no_remote_memory": "amdgpu.no.remote.memory",
}
UNROLL_HINTS = {
    "disable": "llvm.loop.unroll.disable",
    "full": "llvm.loop.unroll.full",
    "runtimeDisable": "llvm.loop.unroll.runtime.disable",
    "count": "llvm.loop.unroll.count",
}
_WORK_GROUP_SIZES = ("work_group_size_hint", "reqd_work_group_size", "rocdl.reqd_work_group_size")
_MAX_LINE, _MAX_COLUMN = (1 << 32) - 1, (1 << 16) - 1


class Metadata:
    def __init__(self) -> None:
        self.nodes: list[str] = []
        self._known: dict[str | Record, str] = {}
        self.named = {"llvm.module.flags": self.tuple(["i32 2", '!"Debug Info Version"', "i32 3"])}

    def node(self, text: str) -> str:
        """The reference to the node with this text."""
        return self._known.get(text) or self._known.setdefault(text, self.new(text))

    def new(self, text: str) -> str:
        self.nodes.append(text)
        return f"!{len(self.nodes) - 1}"

    def tuple(self, items: Iterable[str]) -> str:
        return self.node(f"!{{{', '.join(items)}}}")

    def _self_referring(self, items: list[str]) -> str:
        return self.new(f"distinct !{{{', '.join([f'!{len(self.nodes)}', *items])}}}")

    def lines(self) -> list[str]:
        named = [f"!{name} = !{{{node}}}" for name, node in self.named.items()]
        return [*named, "", *(f"!{number} = {text}" for number, text in enumerate(self.nodes))]

    def of_instruction(self, op: Op) -> str:
        """`, !kind !7` for each attribute of the op that LLVM holds as metadata."""
        text = ""
        for name in sorted(INSTRUCTION_ATTRIBUTES.intersection(op.attrs)):
            kind, make = (
                _MAKERS[name] if name in _MAKERS else (MARKS[name], lambda self, op, name: self.tuple([]))
            )
            text += f", !{kind} {make(self, op, name)}"
        return text

    def of_function(self, function: Op) -> str:
        nodes = {
            name.removeprefix("rocdl."): self.tuple(f"i32 {size}" for size in sizes)
            for name in _WORK_GROUP_SIZES
            if (sizes := attribute_of(function, name, IntArray(i32)))
        }
        return "".join(f" !{kind} {node}" for kind, node in nodes.items())

    def _branch_weights(self, op: Op, name: str) -> str:
        return self.tuple(
            ['!"branch_weights"', *(f"i32 {size}" for size in checked_attribute(op, name, IntArray(i32)))]
        )

    def _memory_model_tags(self, op: Op, name: str) -> str:
        tag = Whole("a #llvm.mmra_tag", MMRATag)
        several = isinstance(op.attrs[name], ArrayAttr)
        tags = checked_attribute(op, name, ListOf(tag)) if several else [checked_attribute(op, name, tag)]
        nodes = [self.tuple([f"!{quote(each.prefix)}", f"!{quote(each.suffix)}"]) for each in tags]
        return nodes[0] if len(nodes) == 1 else self.tuple(nodes)

    def _alias_scopes(self, op: Op, name: str) -> str:
        nodes = []
        for scope in checked_attribute(op, name, ListOf(RecordOf("alias_scope"))):
            if not isinstance(domain := scope.value.get("domain"), Record):
                raise op.error(f"needs each scope in '{name}' to have a domain")
            nodes.append(self._identified(scope, [self._identified(domain, [])]))
        return self.tuple(nodes)

    def _identified(self, record: Record, items: list[str]) -> str:
        """A scope or a domain, which is told from others by a string or else by being distinct."""
        if record not in self._known:
            id, description = record.value.get("id"), record.value.get("description")
            items += [f"!{description}"] if isinstance(description, StringAttr) else []
            named = isinstance(id, StringAttr)
            self._known[record] = self.tuple([f"!{id}", *items]) if named else self._self_referring(items)
        return self._known[record]

    def _loop(self, op: Op, name: str) -> str:
        """Only the hints that matter on a GPU."""
        annotation = checked_attribute(op, name, RecordOf(name))
        if annotation not in self._known:
            hints = [['!"llvm.loop.mustprogress"']] if annotation.value.get("mustProgress") is TRUE else []
            unroll = annotation.value.get("unroll")
            for key, value in unroll.entries if isinstance(unroll, Record) else ():
                if key == "count" and isinstance(value, IntegerAttr):
                    hints.append([f'!"{UNROLL_HINTS[key]}"', f"i32 {value.value}"])
                elif key in UNROLL_HINTS and value is TRUE:
                    hints.append([f'!"{UNROLL_HINTS[key]}"'])
                elif key == "disable":
                    hints.append(['!"llvm.loop.unroll.enable"'])
            self._known[annotation] = self._self_referring(list(map(self.tuple, hints)))
        return self._known[annotation]


_MAKERS: dict[str, tuple[str, Callable[[Metadata, Op, str], str]]] = {
    "nontemporal": ("nontemporal", lambda metadata, op, name: metadata.tuple(["i32 1"])),
    "branch_weights": ("prof", Metadata._branch_weights),
    "llvm.mmra": ("mmra", Metadata._memory_model_tags),
    "alias_scopes": ("alias.scope", Metadata._alias_scopes),
    "noalias_scopes": ("noalias", Metadata._alias_scopes),
    "loop_annotation": ("llvm.loop", Metadata._loop),
}
INSTRUCTION_ATTRIBUTES = frozenset([*MARKS, *_MAKERS])


class LineTable:
    """The debug info that takes one function's instructions back to their source lines."""

    def __init__(self, metadata: Metadata, function: Func) -> None:
        self.metadata = metadata
        file, line = self._file(function.location), min(function.location.line, _MAX_LINE)
        if "llvm.dbg.cu" not in metadata.named:
            unit = f'language: DW_LANG_C, file: {file}, producer: "Lanewise", emissionKind: LineTablesOnly'
            # LLVM copies the unit of a function with fat buffer pointers, and then aborts if only one is listed.
            units = [metadata.new(f"distinct !DICompileUnit({unit})") for _ in range(2)]
            metadata.named["llvm.dbg.cu"] = ", ".join(units)
        type = metadata.node(f"!DISubroutineType(types: {metadata.tuple([])})")
        self.subprogram = metadata.new(
            f"distinct !DISubprogram(name: {quote(function.sym_name)}, file: {file}, line: {line}, "
            f"type: {type}, scopeLine: {line}, spFlags: DISPFlagDefinition, "
            f"unit: {metadata.named['llvm.dbg.cu'].partition(',')[0]})"
        )
        self._scopes = {function.location.file: self.subprogram, UNKNOWN.file: self.subprogram}
        self._places: dict[Location, str] = {}

    def _file(self, location: Location) -> str:
        name = printable(location.file)  # LLVM copies it into the assembly's comments as it is.
        return self.metadata.node(f'!DIFile(filename: {quote(name)}, directory: "")')

    def place(self, location: Location) -> str:
        if location not in self._places:
            if location.file not in self._scopes:
                fields = f"scope: {self.subprogram}, file: {self._file(location)}, discriminator: 0"
                self._scopes[location.file] = self.metadata.node(f"!DILexicalBlockFile({fields})")
            caller = f", inlinedAt: {self.place(location.caller)}" if location.caller else ""
            numbers = f"line: {min(location.line, _MAX_LINE)}, column: {min(location.column, _MAX_COLUMN)}"
            self._places[location] = self.metadata.node(
                f"!DILocation({numbers}, scope: {self._scopes[location.file]}{caller})"
            )
        return self._places[location]
