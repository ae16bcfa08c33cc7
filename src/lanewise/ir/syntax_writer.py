"""Turns an op's syntax into a function that prints it, spaced as MLIR spaces it."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from lanewise.ir.core import Op, Value
from lanewise.ir.declare import Declaration
from lanewise.ir.fields import Attr, OperandField, RegionField, SuccessorField, ValueField
from lanewise.ir.kinds import UNIT
from lanewise.ir.syntax import Element, syntax_tree
from lanewise.ir.types import spell_results

if TYPE_CHECKING:
    from lanewise.ir.printer import Printer

Writer = Callable[[Op, "Printer"], str]


def make_writer(declaration: Declaration) -> Writer:
    tree = syntax_tree(declaration)
    shown = frozenset(leaf.subject.name for leaf in tree.leaves() if isinstance(leaf.subject, Attr))
    return _Compiler(shown).sequence(tree.parts)


class _Compiler:
    def __init__(self, shown_attributes: frozenset[str]) -> None:
        self.shown_attributes = shown_attributes
        self.wants_space, self.after_punctuation = True, False

    def sequence(self, elements: list[Element]) -> Writer:
        """Fixed text goes into one template, so that only the varying parts cost anything."""
        template, writers = "", []
        for element in elements:
            if element.kind == "literal":
                template += self._literal(element.subject).replace("%", "%%")
            elif element.kind in ("group", "oilist", "attr-dict"):
                template += "%s"
                writers.append(self._optional(element))
            elif not (isinstance(element.subject, Attr) and element.subject.kind is UNIT):
                template += " %s" if self.wants_space or not self.after_punctuation else "%s"
                self.wants_space, self.after_punctuation = True, False
                writers.append(_writer(element))
        return lambda op, printer: template % tuple([write(op, printer) for write in writers])

    def _literal(self, text: str) -> str:
        if not text.strip():
            self.wants_space, self.after_punctuation = False, not text
            return text
        hugs = len(text) == 1 and text in (">)}]," if self.after_punctuation else "<>(){}[],")
        space = " " if self.wants_space and not hugs else ""
        self.wants_space, self.after_punctuation = (
            text not in "<({[",
            not (text[0].isalpha() or text[0] == "_"),
        )
        return space + text

    def _optional(self, element: Element) -> Writer:
        if element.kind == "attr-dict":
            self.after_punctuation = False
            shown, keyword = self.shown_attributes, element.subject
            return lambda op, printer: printer.attr_dict(op, shown, keyword) if op.attrs else ""
        if element.kind == "oilist":
            clauses = []
            for clause in element.parts:
                self.wants_space, self.after_punctuation = True, False
                clauses.append(self._optional(clause))
            return lambda op, printer: "".join([write(op, printer) for write in clauses])
        anchors = [part for part in element.parts if part.anchor] or element.parts
        tests = [
            _presence(leaf)
            for part in anchors
            for leaf in part.leaves()
            if leaf.kind in ("field", "all", "qualified")
        ]
        before = self.wants_space, self.after_punctuation
        otherwise = self.sequence(element.otherwise) if element.otherwise else None
        self.wants_space, self.after_punctuation = before
        present = self.sequence(element.parts)

        def write(op: Op, printer: Printer) -> str:
            for test in tests:
                if test(op):
                    return present(op, printer)
            return otherwise(op, printer) if otherwise else ""

        return write


def _presence(element: Element) -> Callable[[Op], object]:
    field = element.subject
    if isinstance(field, Attr):
        return lambda op: field.name in op.attrs
    if isinstance(field, RegionField):
        return lambda op: op.regions[field.position].blocks
    return _values(element)


def _values(element: Element) -> Callable[[Op], list[Value]]:
    return attrgetter(element.subject) if element.kind == "all" else element.subject.values


def _writer(element: Element) -> Writer:
    field, kind = element.subject, element.kind
    if kind == "custom":
        getters = list(map(_directive_argument, element.parts))
        return lambda op, printer: field[1](printer, *[get(op) for get in getters])
    if kind == "functional-type":
        inputs, results = map(_values, element.parts)
        return lambda op, printer: (
            f"({printer.types(inputs(op))}) -> {spell_results(v.type for v in results(op))}"
        )
    if kind == "type":
        return _type_writer(element.parts[0])
    if isinstance(field, Attr):
        show = attrgetter("text") if kind == "qualified" else field.kind.show
        return lambda op, printer: show(op.attrs.get(field.name, field.default))
    if isinstance(field, RegionField):
        return lambda op, printer: printer.region(
            op.regions[field.position], implicit_end=bool(field.ends_with)
        )
    if isinstance(field, SuccessorField):
        return lambda op, printer: printer.names[op.successors[field.position]]
    if kind == "field" and field.single and field.anchored:
        position = field.position
        return lambda op, printer: printer.names[op.operands[position]]
    values = _values(element)
    return lambda op, printer: printer.values(values(op))


def _type_writer(target: Element) -> Writer:
    field = target.subject
    if isinstance(field, ValueField) and field.single and field.anchored:
        position = field.position
        if isinstance(field, OperandField):
            return lambda op, printer: op.operands[position].type.text
        return lambda op, printer: op.results[position].type.text
    values = _values(target)
    return lambda op, printer: printer.types(values(op))


def _directive_argument(element: Element) -> Callable[[Op], Any]:
    if element.kind != "type":
        return attrgetter(element.subject if element.kind == "all" else element.subject.key)
    get = _directive_argument(element.parts[0])

    def types(op: Op) -> Any:
        found = get(op)
        return [value.type for value in found] if isinstance(found, list) else found and found.type

    return types
