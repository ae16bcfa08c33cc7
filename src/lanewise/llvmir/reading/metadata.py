"""Reads the metadata that matters to a kernel, and only when something refers to it."""

from __future__ import annotations

import os.path
from typing import NamedTuple

from lanewise.dialects.llvm.attributes import MMRATag, Record
from lanewise.ir.attributes import TRUE, UNIT, ArrayAttr, Attribute, DenseArrayAttr, integer
from lanewise.ir.diagnostics import Location
from lanewise.ir.limits import MAX_NESTING
from lanewise.ir.types import i32
from lanewise.llvmir.metadata import MARKS, UNROLL_HINTS
from lanewise.llvmir.reading.cursor import Cursor

_UNIT_KINDS = {f"!{kind}": name for name, kind in MARKS.items()} | {"!nontemporal": "nontemporal"}
_UNROLL_KEYS = {hint: key for key, hint in UNROLL_HINTS.items()}


class Node(NamedTuple):
    """Where each part's tokens start: by name for debug info, by number for a tuple."""

    start: int
    parts: dict[str | int, int]


class MetadataReader:
    """A node is known by the position of a token: its number, or the node itself."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self._nodes: dict[int, Node] = {}
        self._files: dict[int, str] = {}
        self._locations: dict[int, tuple[Location | None, int]] = {}

    def skip(self) -> int:
        """Pass over a node or its number, and give its position."""
        cursor = self.cursor
        start = cursor.position
        cursor.accept("distinct")
        if not cursor.peek().startswith("!"):
            raise cursor.expected("metadata")
        token = cursor.take()
        if token == "!" or cursor.peek() == "(":
            cursor.skip()
        elif token[1] != '"':
            cursor.check_defined(cursor.position - 1)
        return start

    def _node(self, position: int) -> Node:
        cursor = self.cursor
        start = cursor.find(cursor.tokens[position]) or position
        if start not in self._nodes:
            with cursor.at(start):
                cursor.accept("distinct")
                opening = cursor.peek(1)
                if not cursor.peek().startswith("!") or opening not in ("(", "{"):
                    raise cursor.expected("a metadata node that is defined")
                cursor.take()
                parts = cursor.list_in("()" if opening == "(" else "{}", self._part)
            self._nodes[start] = Node(start, {name or number: at for number, (name, at) in enumerate(parts)})
        return self._nodes[start]

    def _part(self) -> tuple[str | None, int]:
        cursor = self.cursor
        name = cursor.label() if cursor.peek().endswith(":") else None
        start = cursor.position
        cursor.skip()
        while cursor.peek() not in (",", ")", "}"):
            cursor.skip()
        return name, start

    def _string(self, position: int) -> str:
        with self.cursor.at(position):
            return self.cursor.name("!") if self.cursor.peek().startswith('!"') else self.cursor.string()

    def _number(self, position: int | None) -> int:
        if position is None:
            return 0
        with self.cursor.at(position):
            self.cursor.accept("i32")
            return self.cursor.bounded((1 << 32) - 1, "this number")

    def _is_string(self, node: Node, part: int) -> bool:
        return part in node.parts and self.cursor.tokens[node.parts[part]].startswith('!"')

    def first_string(self, position: int) -> str | None:
        node = self._node(position)
        return self._string(node.parts[0]) if self._is_string(node, 0) else None

    def producer(self) -> str | None:
        """The compiler that the debug info names."""
        if units := self.cursor.find("!llvm.dbg.cu"):
            for unit in map(self._node, self._node(units).parts.values()):
                if "producer" in unit.parts:
                    return self._string(unit.parts["producer"])
        return None

    # Locations.

    def location(self, position: int) -> Location | None:
        """The source line of a DILocation or a DISubprogram, with the calls that it was inlined at."""
        return self._location(self._node(position))[0]

    def _location(self, node: Node) -> tuple[Location | None, int]:
        """Also gives the number of callers."""
        if node.start not in self._locations:
            cursor, parts = self.cursor, node.parts
            with cursor.at(node.start):
                cursor.deeper()
                caller, depth = (
                    self._location(self._node(parts["inlinedAt"])) if "inlinedAt" in parts else (None, 0)
                )
                cursor.depth -= 1
            if depth >= MAX_NESTING:
                raise cursor.error(
                    f"this is inlined more than {MAX_NESTING} levels deep, which is the limit", node.start
                )
            line, column, file = (
                self._number(parts.get("line")),
                self._number(parts.get("column")),
                self._file(node),
            )
            # Line 0 marks code that an optimiser merged from several lines.
            place = Location(file, line, column or 1, caller) if line and file else caller
            self._locations[node.start] = place, depth + 1
        return self._locations[node.start]

    def _file(self, node: Node) -> str:
        """The file of the nearest scope that names one."""
        passed: set[int] = set()
        while node.start not in self._files and node.start not in passed:
            passed.add(node.start)
            parts = node.parts
            if "filename" in parts:
                names = [self._string(parts[key]) for key in ("directory", "filename") if key in parts]
                self._files[node.start] = os.path.join(*names)
            for key in ("file", "scope"):
                if key in parts and self.cursor.tokens[parts[key]] != "null":
                    node = self._node(parts[key])
                    break
        file = self._files.get(node.start, "")
        self._files.update(dict.fromkeys(passed, file))
        return file

    # Attachments.

    def attributes(self, kind: str, position: int) -> dict[str, Attribute]:
        """What stands for an attachment in MLIR. Others are hints that LLVM may drop as well."""
        if kind in _UNIT_KINDS:
            return {_UNIT_KINDS[kind]: UNIT}
        if kind == "!mmra":
            return {"llvm.mmra": self._tags(self._node(position))}
        if kind == "!llvm.loop":
            return self._loop(self._node(position))
        if kind == "!reqd_work_group_size":
            sizes = tuple(
                integer(self._number(part), i32).value for part in self._node(position).parts.values()
            )
            if len(sizes) != 3 or min(sizes) < 1:
                raise self.cursor.error("a workgroup has three sizes, each at least 1", position)
            return {"rocdl.reqd_work_group_size": DenseArrayAttr(sizes, i32)}
        return {}

    def _tags(self, node: Node) -> Attribute:
        if self._is_string(node, 0):
            return self._tag(node)
        return ArrayAttr(tuple(self._tag(self._node(part)) for part in node.parts.values()))

    def _tag(self, node: Node) -> Attribute:
        if len(node.parts) != 2:
            raise self.cursor.error("a memory model tag is two strings", node.start)
        return MMRATag(*map(self._string, node.parts.values()))

    def _loop(self, loop: Node) -> dict[str, Attribute]:
        hints = {}
        for node in map(self._node, loop.parts.values()):
            if self._is_string(node, 0) and (key := _UNROLL_KEYS.get(self._string(node.parts[0]))):
                hints[key] = integer(self._number(node.parts.get(1)), i32) if key == "count" else TRUE
        unroll = Record("loop_unroll", tuple(hints.items()))
        return {"loop_annotation": Record("loop_annotation", (("unroll", unroll),))} if hints else {}
