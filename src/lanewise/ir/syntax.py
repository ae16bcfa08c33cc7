"""An op's `syntax`, in MLIR's assembly-format notation, as a tree that the reader and writer share."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from lanewise.ir.declare import Declaration
from lanewise.ir.fields import Attr

_WORD = re.compile(r"`[^`]*`|custom<\w+>|\$?[\w-]+|\S")

# For `custom<Name>(...)`: read(parser) gives a tuple with a value per argument, or None for an absent
# optional group; show(printer, *values) gives the text. Values are as the op's fields give them.
DIRECTIVES: dict[str, tuple[Callable[..., Any], Callable[..., str]]] = {}


class Element:
    """`kind` is "literal", "field", "all" (operands or results), "custom", "group", or a directive's name."""

    __slots__ = ("kind", "subject", "parts", "otherwise", "anchor", "unshown")

    def __init__(self, kind: str, subject: Any = None, parts: list[Element] | None = None) -> None:
        self.kind, self.subject, self.parts = kind, subject, parts or []
        self.otherwise: list[Element] = []
        self.anchor = False
        self.unshown: list[Attr] = []  # of an attr-dict: the attributes that have no other place

    def leaves(self) -> Iterator[Element]:
        yield self
        for part in self.parts + self.otherwise:
            yield from part.leaves()


def syntax_tree(declaration: Declaration) -> Element:
    words = _WORD.findall(declaration.op_class.syntax or "")[::-1]

    def sequence() -> list[Element]:
        elements = []
        while words and words[-1] not in (")", "|"):
            if words[-1] == ",":
                words.pop()
            elements.append(element())
            if words and words[-1] == "^":
                elements[-1].anchor = bool(words.pop())
        return elements

    def parenthesised() -> list[Element]:
        words.pop()
        elements = sequence()
        words.pop()
        return elements

    def element() -> Element:
        if words[-1] == "(":
            group = Element("group", parts=parenthesised())
            if words.pop() == ":":
                group.otherwise = parenthesised()
                words.pop()
            return group
        word = words.pop()
        if word[0] == "`":
            return Element("literal", word[1:-1])
        if word[0] == "$":
            return Element("field", declaration.fields[word[1:]])
        if word in ("operands", "results"):
            return Element("all", word)
        if word.startswith("attr-dict"):
            return Element("attr-dict", word != "attr-dict")
        if word == "oilist":
            clauses = []
            while words.pop() != ")":
                clauses.append(Element("group", parts=sequence()))
            return Element(word, parts=clauses)
        if word.startswith("custom<"):
            return Element("custom", DIRECTIVES[word[7:-1]], parenthesised())
        parts = parenthesised()
        if word == "qualified":
            return parts[0] if parts[0].kind != "field" else Element(word, parts[0].subject)
        return Element(word, parts=parts)

    tree = Element("group", parts=sequence())
    shown = [leaf.subject for leaf in tree.leaves()]
    for leaf in tree.leaves():
        if leaf.kind == "attr-dict":
            leaf.unshown = [field for field in declaration.attrs if field not in shown]
    return tree
