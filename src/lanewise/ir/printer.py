"""Prints ops as MLIR does, in custom or generic form."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import groupby
from operator import attrgetter

from lanewise.ir.attributes import quote, spell_entries
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.diagnostics import UNKNOWN, Location
from lanewise.ir.fields import SEGMENTS
from lanewise.ir.garbage import collector_paused
from lanewise.ir.types import spell_results

# Attributes that MLIR prints once at the top and names below, by the stem of their alias.
_ALIASED = {
    "map": r"affine_map<[^>]*>[^>]*>",
    "set": r"affine_set<(?:>=|[^>])*+>",
    "mmra_tag": r'#llvm\.mmra_tag<"[^"]*":"[^"]*">',
}
_ALIAS_HINTS = ("affine_", "mmra_tag")
_type_text = attrgetter("type.text")


@collector_paused()
def print_op(op: Op, generic: bool = False, locations: bool = False, aliases: bool = True) -> str:
    """The text of an op and all inside it. Values from outside it are shown as `%outer`."""
    printer = Printer(generic, locations)
    if op.parent:
        printer.names = _WithOuterValues()
    around = Block()
    around.ops = [op]
    printer.name_values([around], (0, 0, 0), set())
    text = printer.lines([op])
    return _with_aliases(text) if aliases and any(hint in text for hint in _ALIAS_HINTS) else text


class _WithOuterValues(dict[Value | Block, str]):
    def __missing__(self, key: Value | Block) -> str:
        return "^outer" if isinstance(key, Block) else "%outer"


def _with_aliases(text: str) -> str:
    aliases: dict[str, dict[str, str]] = {stem: {} for stem in _ALIASED}

    def alias(match: re.Match[str]) -> str:
        if not (kind := match.lastgroup):
            return match[0]
        return aliases[kind].setdefault(match[0], f"#{kind}{len(aliases[kind]) or ''}")

    # Strings match first, and stay as they are. A group at the end lets the search skip to a first letter.
    choices = "|".join(f"{pattern}(?P<{stem}>)" for stem, pattern in _ALIASED.items())
    text = re.sub(rf'"(?:[^"\\]++|\\.)*+"|{choices}', alias, text)
    return (
        "".join(f"{name} = {value}\n" for group in aliases.values() for value, name in group.items()) + text
    )


def _by_hint(hints: Iterable[str], results: list[Value]) -> list[tuple[str, list[Value]]]:
    unnamed = iter(results)
    return [(hint, [next(unnamed) for _ in run]) for hint, run in groupby(hints)]


def spell_location(location: Location) -> str:
    if location is UNKNOWN:
        return "unknown"
    place = f"{quote(location.file)}:{location.line}:{location.column}"
    return f"callsite({place} at {spell_location(location.caller)})" if location.caller else place


class Printer:
    """An op's `show` gives the text after its name, starting with a space where one is due."""

    def __init__(self, generic: bool, locations: bool) -> None:
        self.generic, self.locations = generic, locations
        self.names: dict[Value | Block, str] = {}  # of values and blocks
        self.indent = ""
        self._default_prefix = "builtin."
        self._heads: dict[type[Op], str | None] = {}

    def name_values(self, blocks: list[Block], start: tuple[int, int, int], taken: set[str]) -> None:
        """Number a region's own values, then each nested region's from where those end."""
        number, argument, clashes = start
        names, claimed, nested = self.names, [], list[Region]()
        for position, block in enumerate(blocks):
            names[block] = f"^bb{position}"
            for value in block.args:
                if position:
                    names[value], number = f"%{number}", number + 1
                else:
                    names[value], argument = f"%arg{argument}", argument + 1
            for op in block.ops:
                results = op.results
                if op.regions:
                    nested += op.regions
                if not results:
                    continue
                if self.generic or not (hints := op.result_names()):
                    groups: Iterable[tuple[str | None, list[Value]]] = ((None, results),)
                else:
                    groups = ((hints[0], results),) if len(results) == 1 else _by_hint(hints, results)
                for hint, group in groups:
                    if hint is None:
                        name, number = str(number), number + 1
                    else:
                        name = hint
                        while name in taken:
                            name, clashes = f"{hint}_{clashes}", clashes + 1
                        taken.add(name)
                        claimed.append(name)
                    if len(group) == 1:
                        names[group[0]] = f"%{name}"
                    else:
                        names.update((result, f"%{name}#{n}") for n, result in enumerate(group))
        for region in nested:
            self.name_values(region.blocks, (number, argument, clashes), taken)
        taken.difference_update(claimed)

    def lines(self, ops: list[Op]) -> str:
        names, heads, indent, prefix = self.names, self._heads, self.indent, self._default_prefix
        lines = []
        for op in ops:
            cls, results = type(op), op.results
            head = heads[cls] if cls in heads else self._head(cls)
            if head is None or (text := op.show(self)) is None:
                text = self._generic(op)
            else:
                text = (head.removeprefix(prefix) if head.count(".") == 1 else head) + text
            if self.locations:
                text += f" loc({spell_location(op.location)})"
            if len(results) == 1:
                lines.append(f"{indent}{names[results[0]]} = {text}\n")
            else:
                lines.append(f"{indent}{self._result_list(results) if results else ''}{text}\n")
        return "".join(lines)

    def _head(self, cls: type[Op]) -> str | None:
        custom = not self.generic and (cls.syntax is not None or cls.show is not Op.show)
        return self._heads.setdefault(cls, cls.name if custom else None)

    def _result_list(self, results: list[Value]) -> str:
        groups = Counter(self.names[result].partition("#")[0] for result in results)
        listed = ", ".join(name if count == 1 else f"{name}:{count}" for name, count in groups.items())
        return f"{listed} = "

    def _generic(self, op: Op) -> str:
        text = f"{quote(op.name)}({self.values(op.operands)})"
        if op.successors:
            text += f"[{self.values(op.successors)}]"
        attrs = op.attrs
        if op.registered:
            attrs = op.declaration.defaults | attrs
            own = sorted(op.declaration.inherent & attrs.keys())
            text += f" <{spell_entries([(name, attrs.pop(name)) for name in own])}>" if own else ""
        if op.regions:
            text += f" ({', '.join(map(self.region, op.regions))})"
        if attrs:
            text += " " + spell_entries(sorted(attrs.items()))
        return f"{text} : ({self.types(op.operands)}) -> {spell_results(value.type for value in op.results)}"

    def region(self, region: Region, entry_label: bool = True, implicit_end: bool = False) -> str:
        """Without `entry_label` the op has shown the entry's arguments. `implicit_end` hides a bare terminator."""
        outer, owner = (self.indent, self._default_prefix), region.parent
        assert owner
        self.indent, self._default_prefix = self.indent + "  ", f"{owner.default_dialect}."
        parts = ["{\n"]
        for position, block in enumerate(region.blocks):
            ops = block.ops
            if position or (
                entry_label and (block.args or (not ops and (self.generic or not owner.registered)))
            ):
                arguments = f"({self.arguments(block.args)})" if block.args else ""
                parts.append(f"{outer[0]}{self.names[block]}{arguments}:\n")
            if implicit_end and ops and ops[-1].terminator and not ops[-1].operands and not ops[-1].attrs:
                ops = ops[:-1]
            parts.append(self.lines(ops))
        self.indent, self._default_prefix = outer
        return "".join(parts) + self.indent + "}"

    def values(self, values: Iterable[Value | Block]) -> str:
        return ", ".join(map(self.names.__getitem__, values))

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join(map(_type_text, values))

    def typed_values(self, values: list[Value]) -> str:
        return f"{self.values(values)} : {self.types(values)}" if values else ""

    def arguments(self, values: Iterable[Value]) -> str:
        return ", ".join([f"{self.names[value]}: {value.type.text}" for value in values])

    def assignments(self, arguments: Iterable[Value], values: Iterable[Value]) -> str:
        return ", ".join(
            f"{self.names[argument]} = {self.names[value]}" for argument, value in zip(arguments, values)
        )

    def successor(self, block: Block, values: list[Value]) -> str:
        return self.names[block] + (f"({self.typed_values(values)})" if values else "")

    def attr_dict(self, op: Op, shown: Collection[str] = (), keyword: bool = False) -> str:
        """` {...}` with the attributes that are not `shown` elsewhere, or nothing."""
        entries = [
            (name, attribute)
            for name, attribute in op.attrs.items()
            if name not in shown and not (name == SEGMENTS and op.declaration.segmented)
        ]
        return f"{' attributes' if keyword else ''} {spell_entries(sorted(entries))}" if entries else ""
