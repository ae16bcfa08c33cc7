"""Reads LLVM IR text for AMD GPUs into the llvm and rocdl dialects."""

from __future__ import annotations

import re
from typing import Any

from lanewise.dialects.builtin import Module
from lanewise.dialects.llvm.layout import TRIPLE
from lanewise.dialects.llvm.symbols import DECLARATION_LINKAGES, LINKING_KEYWORDS, Func, Global
from lanewise.dialects.llvm.types import FuncType
from lanewise.hardware.chips import CHIPS
from lanewise.ir.attributes import Attribute, DenseArrayAttr, StringAttr, integer
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.diagnostics import Error, unexpected
from lanewise.ir.files import check_length
from lanewise.ir.types import Type, i32
from lanewise.ir.verifier import verify
from lanewise.llvmir.reading import attributes
from lanewise.llvmir.reading.body import BodyReader
from lanewise.llvmir.reading.constants import ConstantReader
from lanewise.llvmir.reading.cursor import Cursor, LLVMSource
from lanewise.llvmir.reading.metadata import MetadataReader
from lanewise.llvmir.writer import TARGET_ATTRIBUTES

# The field of a function or a global that each keyword sets, and to what.
_KEYWORDS: dict[str, dict[str, Any]] = {
    **{word: {key: word} for key, kind in LINKING_KEYWORDS.items() for word in kind.cases},
    "dso_local": {"dso_local": True},
    "dso_preemptable": {},
}


def read_llvm(text: str, file: str = "<string>", first_line: int = 1) -> Op:
    """A verified module. An op's location is that of its debug info, or else its place in the text."""
    check_length(text, file)
    reader = _ModuleReader(Cursor(LLVMSource(text.removeprefix("\ufeff"), file, first_line)))
    try:
        return reader.read()
    except Error:
        raise
    except Exception as failure:
        raise unexpected(failure, reader.cursor.here(), "reading LLVM IR") from failure


def _record_tritons_launch(module: Op) -> None:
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
        self.module = Module.build(body=Block(), location=cursor.here())
        self._debug_places: dict[Op, int] = {}

    def read(self) -> Op:
        while self.cursor.peek():
            op = self._entity()
            # Intrinsics are ops, and globals such as llvm.used speak only to a linker.
            if op and not op.sym_name.startswith("llvm."):
                self.module.body.entry.append(op)
        if self.metadata.producer() == "triton":
            _record_tritons_launch(self.module)
        verify(self.module)  # First, so that a fault in the text is shown in the text.
        for op, node in self._debug_places.items():
            op.location = self.metadata.location(node) or op.location
        return self.module

    def _entity(self) -> Op | None:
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

    def _keywords(self) -> dict[str, Any]:
        return {key: value for word in self.cursor.words(_KEYWORDS) for key, value in _KEYWORDS[word].items()}

    def _placement(self, fields: dict[str, Any]) -> bool:
        """Read one clause that says where a function or a global lies, if one comes next."""
        cursor = self.cursor
        if cursor.accept("align"):
            fields["alignment"] = cursor.alignment()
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

    def _global(self) -> Op:
        cursor = self.cursor
        location, name = cursor.here(), cursor.name("@")
        cursor.expect("=")
        fields = self._keywords()
        declared = fields.get("linkage") in DECLARATION_LINKAGES
        fields["addr_space"] = cursor.address_space()
        fields["externally_initialized"] = cursor.accept("externally_initialized")
        fields["constant"] = cursor.one_of(("global", "constant"), "'global' or 'constant'") == "constant"
        type = cursor.type()
        if not declared:
            fields |= self._initializer(type, fields.get("linkage", "external"))
        while cursor.accept(","):
            if not (self._placement(fields) or self._attachments()):
                raise cursor.expected("'align', 'section', 'comdat' or metadata")
        attributes.read_function_attributes(cursor)
        return Global.build(sym_name=name, global_type=type, location=location, **fields)

    def _initializer(self, type: Type, linkage: str) -> dict[str, Any]:
        if linkage != "external" and (self.cursor.accept("undef") or self.cursor.accept("poison")):
            return {}
        constants = ConstantReader(self.cursor)
        contents = constants.read(type)
        if not isinstance(contents, Value):
            return {"value": contents}
        constants.b.llvm.return_(contents)
        return {"initializer": constants.b.block}

    def _function(self) -> Op:
        cursor = self.cursor
        location, defined = cursor.here(), cursor.take() == "define"
        self._attachments()
        fields = self._keywords()
        for word in cursor.words(attributes.CONVENTIONS):
            fields["c_conv"] = attributes.CONVENTIONS[word]
        result_attrs, results = attributes.read_parameter_attributes(cursor), cursor.result_types()
        fields["sym_name"] = cursor.name("@")
        if fields["sym_name"].startswith("llvm.") and not defined:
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

    def _trailing_attributes(self, fields: dict[str, Any]) -> dict[str, Attribute]:
        fields |= self._keywords()
        self.cursor.address_space()
        found = attributes.read_function_attributes(self.cursor)
        while self._placement(fields):
            found |= attributes.read_function_attributes(self.cursor)
        return attributes.function_attributes(found, kernel=fields.get("c_conv") == "amdgpu_kernelcc")
