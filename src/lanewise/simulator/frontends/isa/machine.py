"""The wave that instructions are lifted on: how an operand is read and written, and which rule lifts what."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Protocol, TypeVar

from lanewise.hardware.chips import Feature
from lanewise.machine_code import descriptor
from lanewise.machine_code.decoder import (
    EXEC,
    INLINE_FLOATS,
    M0,
    NULL,
    SCC,
    VCC,
    WHOLE_WORD,
    Decoded,
    Operand,
)
from lanewise.simulator.frontends.isa.lane_moves import CHOICES, pick
from lanewise.simulator.frontends.isa.masks import ALL_LANES, NO_LANES
from lanewise.simulator.frontends.isa.registers import RegisterFile
from lanewise.simulator.frontends.isa.terms import FLAG, SHAPES, Term, float_bits
from lanewise.simulator.frontends.isa.words import (
    FILES,
    INDEXING,
    MODE,
    SKIPPING,
    VGPR_BANKS,
    Deferred,
    Part,
    Word,
)
from lanewise.simulator.graph.folding import signed
from lanewise.simulator.graph.nodes import I32, I64, Node, Opcode, const
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.builder import Operand as Argument
from lanewise.simulator.instructions.instruction import Refusal, ValueShape

# The high words of flat addresses in LDS and in private memory. No array's address has either.
SHARED_APERTURE, PRIVATE_APERTURE, SCRATCH_APERTURE = 1 << 16, 2 << 16, 1 << 26
APERTURES = {
    230: SCRATCH_APERTURE << 32,
    231: SCRATCH_APERTURE,
    235: SHARED_APERTURE << 32,
    236: SHARED_APERTURE << 32 | 0xFFFFFFFF,
    237: PRIVATE_APERTURE << 32,
    238: PRIVATE_APERTURE << 32 | 0xFFFFFFFF,
}
_IS_ZERO = {251: VCC, 252: EXEC}
# Which of the four settings of register indexing, and of gfx1250's banks, an operand follows.
_SLOTS = {"src0": 0, "address": 0, "src1": 1, "data": 1, "src2": 2, "data1": 2, "dst": 3}
_BANK = 256


class Surroundings(Protocol):
    """Where the code finds its memory."""

    has_apertures: bool  # It may make flat addresses of LDS or private memory.

    def lds(self) -> Node: ...
    def private(self) -> Node: ...
    def code_address(self, offset: int) -> Node: ...
    def argument(self, address: int, size: int) -> Node | None: ...


Rule = Callable[["Machine", Decoded], None]
R = TypeVar("R", bound=Rule)
_RULES: list[tuple[re.Pattern[str], Rule]] = []


def lifts(pattern: str) -> Callable[[R], R]:
    """For the instructions whose whole names match."""

    def register(rule: R) -> R:
        _RULES.append((re.compile(pattern), rule))
        return rule

    return register


@cache
def rule_for(name: str) -> Rule | None:
    return next((rule for pattern, rule in _RULES if pattern.fullmatch(name)), None)


class Machine:
    def __init__(self, b: Builder, surroundings: Surroundings) -> None:
        self.b, self.surroundings, self.chip = b, surroundings, b.target.chip
        self.registers = RegisterFile(b)
        self.registers.put(VGPR_BANKS, [self.registers.zero] * 3)  # and INDEXING and SKIPPING
        self.masks = self.registers.masks
        self.next_address = 0
        self.lanes = ALL_LANES
        """Those that a vector instruction runs on."""
        self.carries: dict[Node, tuple[str, Term, Term, Node]] = {}
        self.held_back: list[Callable[[], None]] | None = None
        """While the halves of a dual instruction read their operands, the writes that are to follow."""
        self.resting_mask, self._resting_lanes = ALL_LANES, b.prologue.add(Node(Opcode.LANES, (), 8))
        """The lanes that are on in the graph between instructions."""
        self._is_masked = False
        self.is_gfx9 = Feature.WAITCNT_GFX9 in self.chip.has

    def start_instruction(self, next_address: int) -> None:
        registers, self.next_address = self.registers, next_address
        self.lanes = registers.exec
        if registers.known(SKIPPING) != 0:
            self.lanes = self.masks.choose(registers.mask_of(registers.read(SKIPPING)), NO_LANES, self.lanes)

    def rest_under(self, lanes: Node) -> None:
        """For code that starts with only these lanes on."""
        self.registers.put(EXEC, self.registers.split(lanes)[: self.registers.mask_words])
        self.lanes = self.resting_mask = self.registers.exec
        self._resting_lanes = lanes

    def under_exec(self) -> None:
        """What follows in this instruction sees which lanes are on."""
        if self.lanes != self.resting_mask:
            self.under(self.registers.word_of(self.lanes))

    def under(self, lanes: Node) -> None:
        self.b.add(Node(Opcode.SET_EXEC, [lanes], 0))
        self._is_masked = True

    def under_all_lanes(self) -> None:
        if self._is_masked:
            self.b.add(Node(Opcode.SET_EXEC, [self._resting_lanes], 0))
            self._is_masked = False

    def results(self, name: str, *operands: Argument, shapes: list[ValueShape]) -> tuple[Node, ...]:
        outcome = self.b.emit(name, *operands, result=shapes)
        assert type(outcome) is tuple
        return outcome

    def setting(self, register: int) -> int:
        if (value := self.registers.known(register)) is None:
            raise Refusal("the MODE register differs between the paths that lead here")
        return value

    def follow_float_mode(self) -> int:
        mode = self.setting(MODE)
        self.b.saturates, self.b.flushed = bool(mode & descriptor.FP16_OVERFLOW), _flushed_widths(mode)
        return mode

    def term(self, value: Node | int, type: str = "u32") -> Term:
        return Term(self.b, const(value, SHAPES[type].size) if isinstance(value, int) else value, type)

    def scalar(self, register: int, type: str = "u32") -> Term:
        return self.term(self.registers.read(register, max(1, SHAPES[type].size // 4)), type)

    @property
    def scc(self) -> Term:
        return self.scalar(SCC, FLAG)

    def set_scc(self, make: Callable[[], Term]) -> None:
        """Few instructions' SCC is ever read, so it is worked out only then."""
        self.registers.words[SCC] = Deferred(lambda: make().node)

    # Reading operands.

    def words(self, operand: Operand, type: str = "") -> list[Word]:
        """Of a scalar register or a constant, which means other bits to each type."""
        registers, (file, number, count, *_) = self.registers, operand
        if file == "s" and number < 128:
            return [registers.zero] * count if number == NULL else registers.get(number, count)
        value = (
            self._special(number)
            if file == "s"
            else _constant_bits(operand, type or f"b{32 * min(count, 2)}")
        )
        return [*registers.split(const(value, 4 * count) if isinstance(value, int) else value)[:count]]

    def _special(self, number: int) -> Node | int:
        if number in APERTURES:
            return APERTURES[number]
        if number in _IS_ZERO:
            return self.any_lane(self.registers.mask_at(_IS_ZERO[number])).compare("eq", 0).to("u64").node
        if number != SCC:
            raise Refusal(f"it has no model of scalar operand {number}")
        return self.scc.to("u64").node

    def parts(self, d: Decoded, field: str, type: str = "", lanes: int | None = None) -> list[Part]:
        operand, registers = d.operands[field], self.registers
        if operand.file not in ("v", "a"):
            return registers.parts(self.words(operand, type), ALL_LANES)
        first, index = self._place(d, field)
        lanes = self.lanes if lanes is None else lanes
        if index is None:
            return registers.parts(registers.get(first, operand.words), lanes)
        return [self.indexed(first + word, index, lanes) for word in range(operand.words)]

    def value(self, d: Decoded, field: str, type: str = "", lanes: int | None = None) -> Node:
        """All the bytes of an operand, with no modifier applied."""
        return self.registers.node(self.parts(d, field, type, lanes), d.operands[field].file in ("v", "a"))

    def source(self, d: Decoded, field: str, type: str, half: int = 0) -> Term:
        operand = d.operands[field]
        word = self.value(d, field, type) if field != "src0" or "dpp" not in d.extension else self.permuted(d)
        selector = d.modifiers.get(f"{field}_sel", WHOLE_WORD)
        half = half if operand.half is None else operand.half
        if selector < 4 or (selector < WHOLE_WORD and SHAPES[type].bits > 16):
            start, width = (8 * selector, 8) if selector < 4 else (16 * (selector - 4), 16)
            word = (self.term(word, "i32" if operand.sext else "u32") >> start).low(width).node
        elif selector < WHOLE_WORD:
            half = selector - 4
        term = self.portion(word, type, half, operand.file in ("v", "a"))
        if operand.abs or operand.neg:
            real = term.view(f"f{term.width}")
            real = abs(real) if operand.abs else real
            term = (-real if operand.neg else real).view(type)
        return term

    def portion(self, word: Node, type: str, half: int, is_vector: bool) -> Term:
        size = SHAPES[type].size
        if size == word.size and not half:
            return Term(self.b, word, type)
        if size == 2 and is_vector:
            return self.term(self.b.slice(word, 2 * half, 2), type)
        return (self.term(word, f"u{8 * word.size}") >> 16 * half).to(f"u{8 * size}").view(type)

    def permuted(self, d: Decoded) -> Node:
        """The first source after DPP, with zero in the lanes that have no source."""
        b, fields = self.b, d.modifiers
        value = self.value(d, "src0", lanes=ALL_LANES if fields["fi"] else self.registers.exec)
        if not fields["fi"] and self.registers.exec != self.resting_mask:
            self.under(self.registers.word_of(self.registers.exec))
        shape = I64 if value.size == 8 else I32
        if d.extension == "dpp8":
            moved = b.value("amdgcn.mov.dpp8", (value, shape), fields["selectors"], result=shape)
        else:
            operands = (const(0, value.size), shape), (value, shape), fields["control"], 15, 15, 1
            moved = b.value("amdgcn.update.dpp", *operands, result=shape)
        self.under_all_lanes()
        return moved

    def mask(self, operand: Operand) -> int:
        return self.registers.mask_in(self.words(operand._replace(words=self.registers.mask_words)))

    def flag(self, operand: Operand) -> Term:
        """Each lane's bit of a scalar operand."""
        return self.term(self.registers.flag_of(self.masks.within(self.mask(operand), self.lanes)), FLAG)

    def any_lane(self, mask: int) -> Term:
        return self.term(self.registers.word_of(mask), "u64").compare("ne", 0)

    # Registers by number.

    def _place(self, d: Decoded, field: str) -> tuple[int, Term | None]:
        operand, registers = d.operands[field], self.registers
        first = FILES[operand.file] + operand.number
        if (
            registers.known(VGPR_BANKS) == registers.known(INDEXING) == 0
            or (slot := bank_slot(d, field)) is None
        ):
            return first, None
        is_indexed = self.setting(INDEXING) >> slot & 1 and d.encoding.startswith("vop")
        return first + _BANK * (self.setting(VGPR_BANKS) >> 2 * slot & 3), self.scalar(
            M0
        ) & 0xFF if is_indexed else None

    def first_register(self, d: Decoded, field: str) -> int | None:
        """Unless it depends on M0."""
        first, index = self._place(d, field)
        return first if index is None else None

    def _reach(self, first: int) -> range:
        """The registers that an index may name."""
        end = (
            VCC
            if first < FILES["v"]
            else first - first % FILES["v"] + max(_BANK, self.chip.registers.addressable)
        )
        return range(first, min(end, first + _BANK))

    def indexed(self, first: int, index: Term, lanes: int = ALL_LANES) -> Part:
        registers, value = self.registers, const(0, 4)
        if (offset := index.node.constant) is not None:
            return registers.parts(registers.get(first + offset), lanes)[0]
        known = [register for register in self._reach(first) if register in registers.words]
        for start in range(first, max(known, default=0) + 1, CHOICES):
            choices = [
                registers.read(each, 1, lanes) if each in known else value
                for each in range(start, start + CHOICES)
            ]
            value = pick(self.b, (index - (start - first)).node, value, choices)
        return registers.split(value if first >= FILES["v"] else self.b.first(value))[0]

    def write_indexed(self, first: int, index: Term, part: Part, lanes: int) -> None:
        registers = self.registers
        offset = index.node.constant
        for register in self._reach(first) if offset is None else [first + offset]:
            is_meant = index.compare("eq", register - first)
            if first >= FILES["v"]:
                registers.write(register, [part], self.masks.both(lanes, registers.mask_of(is_meant.node)))
            else:
                chosen = is_meant.choose(self.term(registers.node([part], False)), self.scalar(register))
                registers.put(register, registers.split(chosen.node))

    # Writing operands.

    def write(self, d: Decoded, field: str, value: Node | Sequence[Part], lanes: int | None = None) -> None:
        operand, registers = d.operands[field], self.registers
        parts = registers.split(value) if isinstance(value, Node) else value
        if self.held_back is not None:
            return self.held_back.append(lambda: self.write(d, field, parts, lanes))
        if operand.file == "s":
            return self.put(operand, parts)
        first, index = self._place(d, field)
        lanes = self.lanes if lanes is None else lanes
        if index is None:
            return registers.write(first, parts, lanes)
        for word, part in enumerate(parts):
            self.write_indexed(first + word, index, part, lanes)

    def put(self, operand: Operand, words: Sequence[Word]) -> None:
        if operand.number != NULL:
            self.registers.put(operand.number, words)

    def write_flags(self, operand: Operand, flag: Term) -> int:
        """A bit for each lane, which is 0 in those that are off."""
        mask = self.masks.both(self.lanes, self.registers.mask_of(flag.node))
        self.put(operand, self.registers.bits(mask))
        return mask

    def write_half(self, d: Decoded, field: str, value: Node, half: int, keeps_rest: bool = True) -> None:
        rest = self.b.slice(self.value(d, field), 2 - 2 * half, 2) if keeps_rest else const(0, 2)
        self.write(d, field, self.b.join([rest, value] if half else [value, rest]))


def bank_slot(d: Decoded, field: str) -> int | None:
    if field == "data" and d.encoding == "buffer":
        return _SLOTS["dst"]
    return _SLOTS.get("src2" if field == "src1" and "fmamk" in d.name else field)


@cache
def _flushed_widths(mode: int) -> set[int]:
    return {bits for bits in (16, 32, 64) if not mode_field(mode, descriptor.SUBNORMALS, bits)}


@cache
def mode_field(mode: int, field: int, bits: int) -> int:
    """Of MODE's two settings in this field, the one for floats of this width."""
    return (mode & field) // (field & -field) >> 2 * (bits != 32) & 3


def _constant_bits(operand: Operand, type: str) -> int:
    file, number, *_ = operand
    width = SHAPES[type].bits
    if file == "float":
        return float_bits(INLINE_FLOATS[number], type if type == "bf16" else f"f{max(16, width)}")
    if file == "literal" and width == 64:
        return number << 32 if type == "f64" else signed(number, 32) if type == "i64" else number
    return number
