"""Reads LLVM IR text for AMD GPUs into the llvm and rocdl dialects."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

from lanewise.dialects.builtin import Module
from lanewise.dialects.llvm.symbols import DECLARATION_LINKAGES, LINKING_KEYWORDS, Func, Global
from lanewise.dialects.llvm.types import FuncType
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.rocm import TRIPLE
from lanewise.ir.attributes import ArrayAttr, Attribute, DenseArrayAttr, StringAttr, SymbolRefAttr, integer
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.diagnostics import UNKNOWN, Error, unexpected
from lanewise.ir.files import check_length
from lanewise.ir.garbage import collector_paused
from lanewise.ir.limits import MAX_LLVM_FILE_BYTES
from lanewise.ir.types import Type, i32
from lanewise.ir.verifier import verify
from lanewise.llvmir.reading import attributes
from lanewise.llvmir.reading.body import BodyReader
from lanewise.llvmir.reading.constants import ConstantReader
from lanewise.llvmir.reading.cursor import Cursor, Fields, NotInOutline
from lanewise.llvmir.reading.metadata import MetadataReader
from lanewise.llvmir.reading.outline import LLVMSource, Outline
from lanewise.llvmir.writer import TARGET_ATTRIBUTES

# The field of a function or a global that each keyword sets, and to what.
_KEYWORDS: dict[str, Fields] = {
    **{word: {key: word} for key, kind in LINKING_KEYWORDS.items() for word in kind.cases},
    "dso_local": {"dso_local": True},
    "dso_preemptable": {},
}
_CONSTRUCTORS = {"@llvm.global_ctors"}


def read_llvm(
    text: str, file: str = "<string>", first_line: int = 1, choose: Callable[[list[str]], str] | None = None
) -> Op:
    """A verified module. An op's location is that of its debug info, or else its place in the text.

    `choose` picks one of the kernels' names. Then only that kernel and what it reaches are read.
    """
    check_length(text, file, MAX_LLVM_FILE_BYTES)
    text = text.removeprefix("\ufeff")
    outline = Outline(text)
    if choose and outline.kernels:
        with suppress(NotInOutline):
            return _ModuleReader(Cursor(LLVMSource(text, file, first_line), outline)).read(choose)
    return _ModuleReader(Cursor(LLVMSource(text, file, first_line), outline)).read(None)


def _unspelt(symbol: str) -> str:
    """The name that `@name` or `@"name"` stands for."""
    if symbol[1] != '"':
        return symbol[1:]
    cursor = Cursor(LLVMSource(symbol, "<name>"), Outline(symbol))
    with cursor.at(cursor.load_all()):
        return cursor.name("@")


def _record_tritons_launch(module: Module) -> None:
    """Triton states the workgroup size only as a limit, and the wave size not at all, yet its code needs both."""
    if chip := CHIPS.get(getattr(module.attrs.get("lanewise.chip"), "value", "")):
        module.attrs["lanewise.wave"] = integer(chip.wave)
    for op in module.body.entry.ops:
        sizes = op.attrs.get("rocdl.flat_work_group_size")
        if sizes and (found := re.fullmatch(r"1,([1-9][0-9]{1,3})", sizes.value)):
            op.attrs.setdefault("rocdl.reqd_work_group_size", DenseArrayAttr((int(found[1]), 1, 1), i32))


class _ModuleReader:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.metadata = cursor, MetadataReader(cursor)
        self.module = Module.build(body=Block())
        self._debug_places: dict[Op, int] = {}
        self._aliases: dict[Attribute, Attribute] = {}

    def read(self, choose: Callable[[list[str]], str] | None) -> Op:
        try:
            with collector_paused():
                return self._finish(
                    self._reached(choose) if choose else self._entities(self.cursor.load_all())
                )
        except (Error, NotInOutline):
            raise
        except Exception as failure:
            raise unexpected(failure, self.cursor.here(), "reading LLVM IR") from failure

    def _reached(self, choose: Callable[[list[str]], str]) -> list[Op]:
        """The kernel that is chosen and all that it names, in the order of the text."""
        cursor, outline = self.cursor, self.cursor.outline
        kernels = {_unspelt(name): name for name in outline.kernels}
        name = choose(list(kernels))
        found = {0: self._entities(cursor.load(outline.headers))}
        cursor.symbols_named += [kernels[name], *_CONSTRUCTORS & outline.parts.keys()]
        for symbol in cursor.symbols_named:  # It grows as they are read.
            part = outline.parts.get(symbol)
            if part is None and not symbol.startswith("@llvm."):
                raise NotInOutline
            if part is not None and part not in found:
                found[part] = self._entities(cursor.load([part]))
        if unused := [each for each in outline.public_variables if outline.parts[each] not in found]:
            names = ArrayAttr(tuple(StringAttr(_unspelt(each)) for each in unused))
            found[outline.parts[kernels[name]]][0].attrs["lanewise.unused_globals"] = names
        return [op for part in sorted(found) for op in found[part]]

    def _entities(self, start: int) -> list[Op]:
        self.cursor.position, ops = start, list[Op]()
        if self.module.location is UNKNOWN:
            self.module.location = self.cursor.here()
        while self.cursor.peek():
            op = self._entity()
            # Intrinsics are ops, and globals such as llvm.used speak only to a linker.
            if op and not op.sym_name.startswith("llvm."):
                ops.append(op)
        return ops

    def _finish(self, ops: list[Op]) -> Op:
        for op in ops:
            self.module.body.entry.append(op)
        for op in self.module.walk() if self._aliases else ():
            op.attrs = {key: self._aliases.get(value, value) for key, value in op.attrs.items()}
        if self.metadata.producer() == "triton":
            _record_tritons_launch(self.module)
        verify(self.module)  # First, so that a fault in the text is shown in the text.
        places = {node: self.metadata.location(node) for node in dict.fromkeys(self._debug_places.values())}
        for op, node in self._debug_places.items():
            op.location = places[node] or op.location
        return self.module

    def _entity(self) -> Func | Global | None:
        cursor = self.cursor
        token = cursor.peek()
        if token in ("define", "declare"):
            return self._function()
        if token.startswith("@"):
            return self._global()
        if cursor.accept("target"):
            self._target()
        elif cursor.accept("source_filename"):
            cursor.expect("=")
            cursor.string()
        elif cursor.accept("attributes"):
            cursor.name("#")
            cursor.expect("=")
            attributes.read_group(cursor)
        elif token == "module":
            raise cursor.error("this is module-level assembly, which Lanewise does not take")
        elif token[0] in "!%$" and cursor.peek(1) == "=":
            self._skip_definition()
        else:
            raise cursor.expected("a function, a global, a type, attributes or metadata")
        return None

    def _skip_definition(self) -> None:
        """Metadata and types are read where they are used, and a lone module has no use for comdats."""
        cursor = self.cursor
        sigil = cursor.take()[0]
        cursor.take()
        if sigil == "!":
            self.metadata.skip()
        else:
            cursor.expect("type" if sigil == "%" else "comdat")
            cursor.skip()

    def _target(self) -> None:
        cursor = self.cursor
        word = cursor.one_of(TARGET_ATTRIBUTES, "'triple' or 'datalayout'")
        cursor.expect("=")
        at, value = cursor.position, cursor.string()
        if word == "triple":
            # Versions of LLVM after 22 name the chip: amdgpu9.42 is gfx942.
            if not (found := re.match(r"amdgcn-|amdgpu(?:(\d+)\.(\w\w))?[\w.]*-", value)):
                raise cursor.error(
                    f"this is LLVM IR for {value!r:.60}, not for an AMD GPU", at, f"target {TRIPLE}"
                )
            if found[1]:
                self.module.attrs["lanewise.chip"] = StringAttr(f"gfx{found[1]}{found[2]}")
            value = TRIPLE
        self.module.attrs[TARGET_ATTRIBUTES[word]] = StringAttr(value)

    def _keywords(self) -> Fields:
        return {key: value for word in self.cursor.words(_KEYWORDS) for key, value in _KEYWORDS[word].items()}

    def _placement(self, fields: Fields) -> bool:
        """Read one clause that says where a function or a global lies, if one comes next."""
        cursor = self.cursor
        if cursor.accept("align"):
            fields["alignment"] = cursor.alignment()
        elif cursor.accept("prefalign"):
            cursor.skip()
        elif cursor.accept("section"):
            fields["section"] = cursor.string()
        elif not cursor.accept("comdat"):
            return False
        elif cursor.peek() == "(":
            cursor.skip()
        return True

    def _attachments(self) -> list[tuple[str, int]]:
        cursor, found = self.cursor, []
        while cursor.peek().startswith("!") and cursor.peek(1) != "=":
            found.append((cursor.take(), self.metadata.skip()))
        return found

    def _global(self) -> Global | None:
        cursor = self.cursor
        if cursor.peek() in _CONSTRUCTORS:
            raise cursor.error(
                f"{cursor.peek()} lists code that runs when a module loads, which Lanewise never runs"
            )
        location, name = cursor.here(), cursor.name("@")
        cursor.expect("=")
        fields = self._keywords()
        if cursor.accept("alias"):
            self._alias(name)
            return None
        declared = fields.get("linkage") in DECLARATION_LINKAGES
        fields["addr_space"] = cursor.address_space()
        fields["externally_initialized"] = cursor.accept("externally_initialized")
        fields["constant"] = cursor.one_of(("global", "constant"), "'global' or 'constant'") == "constant"
        type = cursor.type()
        if not declared:
            fields |= self._initializer(type, is_external="linkage" not in fields)
        if fields["externally_initialized"] and (storage := f"@{name}.managed") in cursor.outline.parts:
            fields |= self._managed(storage, type)
        while cursor.accept(","):
            if not (self._placement(fields) or self._attachments()):
                raise cursor.expected("'align', 'section', 'comdat' or metadata")
        attributes.read_function_attributes(cursor)
        return Global.build(sym_name=name, global_type=type, location=location, **fields)

    def _alias(self, name: str) -> None:
        """Another name for a symbol, as C++ constructors have. Its uses get the symbol itself."""
        cursor = self.cursor
        cursor.result_types()
        if cursor.peek() == "(":
            cursor.skip()
        cursor.expect(",")
        cursor.type()
        self._aliases[SymbolRefAttr(name)] = SymbolRefAttr(cursor.name("@"))

    def _initializer(self, type: Type, is_external: bool) -> Fields:
        if not is_external and (self.cursor.accept("undef") or self.cursor.accept("poison")):
            return {}
        constants = ConstantReader(self.cursor)
        contents = constants.read(type)
        if not isinstance(contents, Value):
            return {"value": contents}
        constants.b.llvm.return_(contents)
        return {"initializer": constants.b.block}

    def _managed(self, storage: str, type: Type) -> Fields:
        """A `__managed__` variable is a pointer to its storage, which HIP sets as the host program starts."""
        self.cursor.symbols_named.append(storage)
        b = Builder(location=self.cursor.here())
        b.llvm.return_(b.llvm.mlir_addressof(global_name=storage[1:], type=type))
        return {"initializer": b.block, "externally_initialized": False, "constant": True}

    def _function(self) -> Func:
        cursor = self.cursor
        location, defined = cursor.here(), cursor.take() == "define"
        self._attachments()
        fields = self._keywords()
        for word in cursor.words(attributes.CONVENTIONS):
            fields["c_conv"] = attributes.CONVENTIONS[word]
        result_attrs, results = attributes.read_parameter_attributes(cursor), cursor.result_types()
        fields["sym_name"] = name = cursor.name("@")
        if name.startswith("llvm.") and not defined:
            cursor.skip()  # Its parameters may be metadata, which has no type here.
            self._trailing_attributes(fields)
            return Func.build(location=location, **fields)
        body = BodyReader(cursor, self.metadata, self._debug_places)
        fields["function_type"], arg_attrs = self._parameters(body, results)
        attrs = attributes.parameter_lists(
            arg_attrs, [result_attrs] * len(results)
        ) | self._trailing_attributes(fields)
        attachments = self._attachments() if defined else []
        op = Func.build(
            attrs=attrs, location=location, **fields, **({"body": body.read()} if defined else {})
        )
        for kind, node in attachments:
            op.attrs.update(self.metadata.attributes(kind, node))
            if kind == "!dbg":
                self._debug_places[op] = node
        return op

    def _parameters(
        self, body: BodyReader, results: tuple[Type, ...]
    ) -> tuple[FuncType, list[dict[str, Attribute]]]:
        cursor, arg_attrs = self.cursor, []

        def parameter() -> Type | None:
            if cursor.peek() == "..." and cursor.peek(1) == ")":
                cursor.take()
                return None
            type = cursor.type()
            arg_attrs.append(attributes.read_parameter_attributes(cursor))
            at = cursor.position
            body.add_parameter(cursor.name("%") if cursor.peek().startswith("%") else None, type, at)
            return type

        inputs = cursor.list_in("()", parameter)
        return FuncType(tuple(filter(None, inputs)), results, None in inputs), arg_attrs

    def _trailing_attributes(self, fields: Fields) -> dict[str, Attribute]:
        fields |= self._keywords()
        self.cursor.address_space()
        found = attributes.read_function_attributes(self.cursor)
        while self._placement(fields):
            found |= attributes.read_function_attributes(self.cursor)
        return attributes.function_attributes(found, kernel=fields.get("c_conv") == "amdgpu_kernelcc")
