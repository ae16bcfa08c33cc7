"""A function of LLVM IR as LLVM prints it, with just enough structure to find a pattern and edit it.

llvmlite cannot change a module, so guards work on its text. Only lines that a guard asks for are read.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import NamedTuple

from lanewise.hardware.chips import Chip

NAME = r'%(?:[-\w$.]+|"[^"]*")'
_NAMES = re.compile(NAME)
_SCALAR = r"(?:i\d+|half|bfloat|float|double)"
_TYPE = rf"(?:{_SCALAR}|<\d+ x {_SCALAR}>)"
_OPERAND = re.compile(
    rf"(?:({_TYPE}) )?(?:[a-z_]+(?:\([^)]*\))? )*?({NAME}|splat \(.*\)|<.*>|\S+)(?: to .*)?"
)
_INSTRUCTION = re.compile(
    rf"  (?:({NAME}) = )?(?:tail )?(\w+) ((?:[a-z]+(?:\([^)]*\))? )*?)(?:({_TYPE}|void|{{.*?}}|ptr\b) (.*))"
)
_CALL = re.compile(r'@([-\w$.]+|"[^"]*")\((.*)\)')
_COMMA_OR_BRACKET = re.compile(r'"[^"]*"|[,<(\[{}\])>]')
_LABELS = re.compile(r'^([-\w$.]+|"[^"]*"):|label %([-\w$.]+|"[^"]*")', re.MULTILINE)
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


class Typed(NamedTuple):
    type: str
    value: str

    def __str__(self) -> str:
        return f"{self.type} {self.value}"

    @property
    def is_constant(self) -> bool:
        return not self.value.startswith("%")

    @property
    def element(self) -> str:
        return self.type.rpartition(" ")[2].rstrip(">")

    @property
    def length(self) -> int:
        return int(self.type[1:].partition(" ")[0]) if self.type.startswith("<") else 1

    @property
    def bits(self) -> int:
        """Of one element; 0 if it is no number."""
        return _FLOAT_BITS.get(self.element) or (int(self.element[1:]) if self.element[:1] == "i" else 0)

    def with_element(self, element: str) -> str:
        return f"<{self.length} x {element}>" if self.type.startswith("<") else element

    def literal(self, element: str, number: float) -> str:
        """A constant of the same shape."""
        return f"splat ({element} {number})" if self.type.startswith("<") else str(number)


class Line(NamedTuple):
    """One instruction. A call's `opcode` is its callee, and that of a load or an address is empty."""

    number: int
    opcode: str
    flags: tuple[str, ...]
    result: Typed
    operands: tuple[Typed, ...]

    def has(self, flag: str) -> bool:
        return flag in self.flags or "fast" in self.flags


def _split(text: str) -> Iterator[str]:
    depth = start = 0
    for found in _COMMA_OR_BRACKET.finditer(text):
        depth += (found[0] in "<([{") - (found[0] in ">)]}")
        if found[0] == "," and not depth:
            yield text[start : found.start()].strip()
            start = found.end()
    yield text[start:].strip()


def _read(number: int, text: str) -> Line:
    found = _INSTRUCTION.fullmatch(text)
    if not found:
        return Line(number, "", (), Typed("", ""), ())
    name, opcode, flags, type, rest = found.groups()
    if opcode == "call" and (call := _CALL.match(rest)):
        opcode, rest = call.groups()
    parts = [_OPERAND.fullmatch(part) for part in _split(rest) if not part.startswith("!")]
    operands = tuple(Typed(part[1] or type, part[2]) if part else Typed("", "") for part in parts)
    if cast := re.match(rf".* to ({_TYPE})", rest):
        type = cast[1]
    elif opcode == "select":
        type = operands[1].type
    elif opcode in ("icmp", "fcmp"):
        type = operands[0].with_element("i1")
    return Line(number, opcode, tuple(flags.split()), Typed(type, name or ""), operands)


class BasicBlock(NamedTuple):
    lines: list[tuple[int, str]]  # with their numbers
    targets: list[str]


class Listing:
    """Edits take effect in `edited`, so every guard sees the function as LLVM left it."""

    def __init__(self, text: str, module: str, chip: Chip) -> None:
        self.text, self.module, self.chip = text, module, chip
        self._read: dict[int, Line] = {}
        self._before: defaultdict[int, list[str]] = defaultdict(list)
        self._changed: dict[int, str] = {}
        self._hidden: set[tuple[int, str]] = set()
        self._zeros: dict[tuple[int, str], Typed] = {}
        self._new_edges: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)  # by their targets
        self._last_parts: dict[str, tuple[int, str]] = {}  # of the blocks that were split
        self._numbers = count()

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _mentions(self) -> tuple[dict[str, int], dict[str, list[int]]]:
        definitions: dict[str, int] = {}
        uses: defaultdict[str, list[int]] = defaultdict(list)
        for number, text in enumerate(self._lines):
            names = _NAMES.findall(text) if text.startswith("  ") else []
            if text.startswith("  %"):
                definitions[names.pop(0)] = number
            for name in names:
                uses[name].append(number)
        return definitions, uses

    def _line(self, number: int) -> Line:
        if number not in self._read:
            self._read[number] = _read(number, self._lines[number])
        return self._read[number]

    def find(self, pattern: str) -> Iterator[Line]:
        """The instructions whose text has this regular expression."""
        number = position = 0
        for found in re.finditer(f"{pattern}.*", self.text):
            number += self.text.count("\n", position, found.start())
            position = found.start()
            if (line := self._line(number)).opcode:
                yield line

    def definition(self, operand: Typed) -> Line | None:
        number = self._mentions[0].get(operand.value)
        return None if number is None else self._line(number)

    def opcode_of(self, operand: Typed) -> str:
        return line.opcode if (line := self.definition(operand)) else ""

    def users(self, line: Line) -> list[Line]:
        return self.users_of(line.result)

    def users_of(self, value: Typed) -> list[Line]:
        return [self._line(number) for number in self._mentions[1].get(value.value, ())]

    def text_of(self, line: Line) -> str:
        return self._changed.get(line.number, self._lines[line.number])

    def metadata(self, text: str, kind: str) -> str:
        """The text of the node that an instruction has of this kind, with those that it lists."""
        nodes = [self._nodes[name] for name in re.findall(rf"!{kind} (!\d+)", text)]
        return " ".join(
            [*nodes, *(self._nodes[name] for node in nodes for name in re.findall(r"!\d+", node))]
        )

    @cached_property
    def _nodes(self) -> dict[str, str]:
        return dict(re.findall(r"\n(!\d+) = (?:distinct )?(!\{.*)", self.module))

    @cached_property
    def blocks(self) -> dict[str, BasicBlock]:
        """By their labels, the entry first."""
        blocks: defaultdict[str, BasicBlock] = defaultdict(lambda: BasicBlock([], []))
        name = ""
        for number, text in enumerate(self._lines[1:], 1):
            for label, target in _LABELS.findall(text) if ":" in text or "label" in text else ():
                name = label or name
                blocks[name].targets.extend([target] if target else [])
            blocks[name].lines.append((number, text))
        return dict(blocks)

    @cached_property
    def sources(self) -> defaultdict[str, list[str]]:
        """Of each block, one for each edge."""
        sources: defaultdict[str, list[str]] = defaultdict(list)
        for name, block in self.blocks.items():
            for target in block.targets:
                sources[target].append(name)
        return sources

    @cached_property
    def _prefix(self) -> str:
        """The text may have been guarded before."""
        return next(f"%guard.{n}." for n in count() if f"guard.{n}." not in self.text)

    def new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def add(self, before: int, type: str, instruction: str) -> Typed:
        """A new instruction before the line of this number."""
        name = self.new_name()
        self._before[before].append(f"  {name} = {instruction}")
        return Typed(type, name)

    def insert(self, before: int, instruction: str) -> None:
        """One that has no result."""
        self._before[before].append(f"  {instruction}")

    def insert_first(self, before: int, instruction: str) -> None:
        """Ahead of whatever else that line is given."""
        self._before[before].insert(0, f"  {instruction}")

    def cast(self, before: int, opcode: str, value: Typed, type: str) -> Typed:
        return value if value.type == type else self.add(before, type, f"{opcode} {value} to {type}")

    def binary(self, before: int, opcode: str, first: Typed, second: Typed | int) -> Typed:
        other = first.literal(first.element, second) if isinstance(second, int) else second.value
        return self.add(before, first.type, f"{opcode} {first}, {other}")

    def intrinsic(self, before: int, name: str, first: Typed, *others: Typed | str) -> Typed:
        """LLVM declares it, and works out the types in its name."""
        arguments = ", ".join(map(str, (first, *others)))
        return self.add(before, first.type, f"call {first.type} @llvm.{name}({arguments})")

    def rewrite(self, line: Line, text: str) -> None:
        self._changed[line.number] = text

    def redefine(self, line: Line, instruction: str) -> None:
        place = re.search(r", !dbg !\d+", self._lines[line.number])
        self.rewrite(line, f"  {line.result.value} = {instruction}{place[0] if place else ''}")

    @cached_property
    def is_reducible(self) -> bool:
        """Whether each cycle of blocks has one way in: then blocks with one predecessor merge until one is left."""
        if "label %" not in self.text:
            return True
        sources = {name: set(self.sources[name]) - {name} for name in self.blocks}
        targets = {name: set(block.targets) - {name} for name, block in self.blocks.items()}
        pending = list(sources)
        while pending:
            if len(sources.get(block := pending.pop(), ())) == 1:
                (only,) = sources.pop(block)
                targets[only].discard(block)
                for target in targets.pop(block, ()):
                    sources[target].discard(block)
                    if target != only:
                        sources[target].add(only)
                        targets[only].add(target)
                    pending.append(target)
        return not any(sources.values())

    def split_last_edge(self, number: int) -> None:
        """Puts a detour on the last edge that the line names."""
        text, new, end = self._changed.get(number, self._lines[number]), self.new_name(), len(self._lines) - 1
        target = re.findall(rf"label ({NAME})", text)[-1]
        head, _, tail = text.rpartition(f"label {target}")
        self._changed[number] = f"{head}label {new}{tail}"
        self._before[end].append(f"{new[1:]}:")
        self._new_edges[target].append(
            (self._block_of(number), self._detour(end, self.unknown_zero(number, 32)))
        )
        self.insert(end, f"br label {target}")

    def split_block(self, before: int) -> None:
        block, rest = self._block_of(before), self._detour(before, self.unknown_zero(before, 32))
        if self._last_parts.get(block, (0, ""))[0] <= before:
            self._last_parts[block] = before, rest

    def _detour(self, before: int, zero: Typed) -> str:
        """A branch round an empty block, which only the last passes remove. Returns the block after it."""
        never, empty, rest = self.add(before, "i1", f"icmp ne {zero}, 0"), self.new_name(), self.new_name()
        self._before[before] += [f"  br {never}, label {empty}, label {rest}", f"{empty[1:]}:"]
        self._before[before] += ["  call void @llvm.sideeffect()", f"  br label {rest}", f"{rest[1:]}:"]
        return rest

    def _block_of(self, number: int) -> str:
        for earlier in range(number, 0, -1):
            if found := _LABELS.match(self._lines[earlier]):
                return f"%{found[1]}"
        return f"%{len(re.findall(r' %[0-9]+[,)]', self._lines[0]))}"  # The entry's number follows the arguments'.

    def _redirect_phis(self) -> None:
        def last_part(found: re.Match[str]) -> str:
            return self._last_parts.get(found[0], (0, found[0]))[1]

        block = ""
        for number, text in enumerate(self._lines):
            if found := _LABELS.match(text):
                block = f"%{found[1]}"
            elif " = phi " in text:
                phi = self._changed.get(number, text)
                for old, new in self._new_edges[block]:
                    phi = phi.replace(f", {old} ]", f", {new} ]", 1)
                self._changed[number] = re.sub(rf"{NAME}(?= \])", last_part, phi)

    def unknown_zero(self, before: int, bits: int, serial: int = 0, registers: str = "s") -> Typed:
        """A zero that LLVM cannot see into. In scalar registers, it leaves uniform values uniform."""
        start, word = before, "i32" if bits <= 32 else "i64"
        while self._lines[start - 1].startswith("  ") and " = phi " not in self._lines[start - 1]:
            start -= 1
        call = (
            f'call {word} asm "", "={registers},0,i"({word} 0, i32 {serial}) nounwind willreturn memory(none)'
        )
        if (start, call) not in self._zeros:  # One serves a whole block.
            self._zeros[start, call] = zero = Typed(word, self.new_name())
            self.insert_first(start, f"{zero.value} = {call}")
        return self.cast(before, "trunc" if bits < 64 else "sext", self._zeros[start, call], f"i{bits}")

    def disguised(self, before: int, value: Typed, zero: Typed | None = None) -> Typed:
        """The same bits, of which LLVM knows nothing: neither where they come from, nor their range."""
        integers, zero = value.with_element(f"i{value.bits}"), zero or self.unknown_zero(before, value.bits)
        if integers != zero.type:
            first = self.add(before, integers, f"insertelement {integers} poison, {zero}, i32 0")
            spread = f"shufflevector {first}, {integers} poison, <{value.length} x i32> zeroinitializer"
            zero = self.add(before, integers, spread)
        mixed = self.add(
            before, integers, f"xor {self.cast(before, 'bitcast', value, integers)}, {zero.value}"
        )
        return self.cast(before, "bitcast", mixed, value.type)

    def hide_operand(self, line: Line, operand: Typed, zero: Typed | None = None) -> None:
        if (line.number, operand.value) not in self._hidden:
            self._hidden.add((line.number, operand.value))
            whole = rf"(?<= ){re.escape(operand.value)}(?=[,)]| to |$)"
            name = self.disguised(line.number, operand, zero).value
            self.rewrite(line, re.sub(whole, name, self.text_of(line), count=1))

    def hide_result(self, line: Line) -> None:
        if (line.number, "") not in self._hidden:
            self._hidden.add((line.number, ""))
            plain, after = Typed(line.result.type, self.new_name()), line.number + 1
            self.rewrite(line, self.text_of(line).replace(line.result.value, plain.value, 1))
            # Right after it, and so before what the next line has been given.
            later, self._before[after] = self._before[after], []
            # Another zero than an operand's, as a value may be hidden as both, and one zero would cancel itself.
            same = self.disguised(after, plain, self.unknown_zero(after, plain.bits, serial=1))
            self._before[after] += [f"  {line.result.value} = bitcast {same} to {same.type}", *later]

    def edited(self) -> str:
        if not self._changed and not self._before:
            return self.text
        if self._new_edges or self._last_parts:
            self._redirect_phis()
        return "\n".join(
            text
            for number, old in enumerate(self._lines)
            for text in (*self._before.get(number, ()), self._changed.get(number, old))
        )
