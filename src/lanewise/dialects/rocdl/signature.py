"""A row of the rocdl tables: an intrinsic's arguments, the op's syntax, and the chips that have it."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from lanewise.hardware.chips import Feature

_ARGUMENT = re.compile(r"(#?)(\w+):([=\w]+?)(=0)?(?:<(\d+))?([*!?]*)")


class Argument(NamedTuple):
    """Written `name:type`, with these marks:

    `#name` is an attribute, `=0` gives it a default and `<4` a bound; `name:=other` has the type of another.
    After the type, `*` says that it is part of the intrinsic's name, `!` that LLVM needs a constant, and `?`
    that the op takes any type although LLVM does not.
    """

    name: str
    type: str
    is_attribute: bool
    has_default: bool
    bound: int  # 0 for none
    overloaded: bool
    constant: bool
    unchecked: bool

    @property
    def key(self) -> str:
        return snake_case(self.name)


class Signature(NamedTuple):
    doc: str
    inputs: str  # the intrinsic's arguments, in order
    output: str = ""  # the type of `res`
    syntax: str = "attr-dict"  # MLIR's notation, in which $* lists all operands
    needs: Feature = Feature.NONE
    traits: str = ""  # pure, convergent, and those that add fields: memory, range, attributes, variadic, old
    newer: bool = False  # whether it came after MLIR 22
    in_llvm: bool = True  # whether LLVM 22 has the intrinsic

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return _parse(self.inputs)

    @property
    def result(self) -> Argument | None:
        return _parse(f"res:{self.output}")[0] if self.output else None


Table = dict[str, Signature]


def snake_case(name: str) -> str:
    return re.sub("([A-Z])", r"_\1", name).lower()


@cache
def _parse(text: str) -> tuple[Argument, ...]:
    arguments = []
    for word in text.split():
        found = _ARGUMENT.fullmatch(word)
        assert found, word
        attribute, name, type, default, bound, marks = found.groups()
        flags = "*" in marks, "!" in marks or bool(attribute), "?" in marks
        arguments.append(Argument(name, type, bool(attribute), bool(default), int(bound or 0), *flags))
    return tuple(arguments)
