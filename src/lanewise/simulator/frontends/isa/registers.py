"""A wave's registers as values of the graph.

A write under a partial EXEC is remembered as a blend, which a read under the same lanes sees through. So
code inside an `if` pays for no masking, unless a value outlives it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import groupby
from typing import TypeAlias

from lanewise.machine_code.decoder import EXEC, SCC
from lanewise.simulator.frontends.isa import lane_moves
from lanewise.simulator.frontends.isa.known_bits import extended, summands
from lanewise.simulator.frontends.isa.masks import ALL_LANES, NO_LANES, Masks
from lanewise.simulator.frontends.isa.words import (
    FILES,
    SKIPPING,
    Bits,
    Blend,
    Deferred,
    Join,
    Merge,
    Part,
    Spilled,
    Word,
)
from lanewise.simulator.graph.nodes import I1, I32, I64, Block, Node, Opcode, assemble, const, raw
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.instruction import Refusal
from lanewise.simulator.state import all_lanes

Atom: TypeAlias = Node | tuple[Part, ...]  # a flag of each lane, or scalar registers with a bit for each
_FLAGS = (SCC, SKIPPING)
_DEEPEST_BLEND, _MOST_PATHS = 32, 24


class RegisterFile:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self.words: dict[int, Word] = {}
        self.masks: Masks[Atom] = Masks()
        self.mask_words = b.mode.lanes // 32
        self.exec = ALL_LANES
        self.is_strict = (
            False  # Registers that have not been set hold what the compiler put there, not zeros.
        )
        self.sums: dict[Node, Node] = {}
        """For each 64-bit sum that was made of two instructions, what the first one gave."""
        self.products: dict[Node, list[Node]] = {}
        """For each full product of two words, those and what was added to it."""
        self._constants: dict[int, Part] = {}
        self._scalars: set[Node] = set()
        self._origins: dict[Node, Part] = {}
        self._made: dict[tuple[Block, Hashable], Node] = {}
        self._open_phis: list[tuple[Node, Join, range, int]] = []
        self.zero = self.constant(0)

    # Reading.

    def get(self, first: int, count: int = 1) -> list[Word]:
        if self.is_strict and any(register not in self.words for register in range(first, first + count)):
            raise Refusal("it reads a register that is no operand and has not been set", "make it an operand")
        return [self.words.get(register, self.zero) for register in range(first, first + count)]

    def read(self, first: int, count: int = 1, lanes: int = ALL_LANES) -> Node:
        """The registers end to end. The value need only be right in `lanes`."""
        if first in _FLAGS:
            return self._flag_in(first)
        return self.node(self.parts(self.get(first, count), lanes), first >= FILES["v"])

    def known(self, register: int) -> int | None:
        word = self.words.get(register, self.zero)
        return word.node.constant if type(word) is Part else None

    def parts(self, words: Sequence[Word], lanes: int) -> list[Part]:
        seen = [word if type(word) is Part else self._seen_in(word, lanes) for word in words]
        found = [word for word in seen if type(word) is Part]
        if len(found) == len(seen):
            return found
        runs = groupby(enumerate(seen), lambda entry: _kinship(*entry))
        return [part for _, run in runs for part in self._resolve([word for _, word in run], lanes)]

    def node(self, parts: Sequence[Part], is_vector: bool) -> Node:
        whole, start = parts[0]
        if len(parts) == 1:
            return whole if whole.size == 4 else self._extracted(parts[0], is_vector)
        if whole.size == 4 * len(parts) and all(part == (whole, 4 * n) for n, part in enumerate(parts)):
            return whole
        if len(parts) == 2 and all(part.node.size <= 8 for part in parts):
            return self.pair(self.node(parts[:1], is_vector), self.node(parts[1:], is_vector), is_vector)
        if not is_vector:
            return self.b.join([self.node([part], False) for part in parts])
        return self.b.add(assemble([(node, offset, 4) for node, offset in parts]))

    def known_pair(self, low: Node, high: Node) -> Node | None:
        """The i64 that these two words came from."""
        whole, offset = self._origins.get(high, (high, 0))
        if (
            offset == 4
            and whole.size == 8
            and (self.sums.get(whole) is low or self._origins.get(low) == (whole, 0))
        ):
            return whole
        is_sign = high.computes == "ashr" and high.args[0] is low and high.args[1].constant == 31
        return extended(self.b, low, signed=True) if is_sign else None

    def pair(self, low: Node, high: Node, is_vector: bool) -> Node:
        """Two words as an i64, in a form that keeps an address a sum of its per-lane and uniform parts."""
        b, (whole, _) = self.b, self._origins.get(high, (high, 0))
        if known := self.known_pair(low, high) or self._wide_product(low, high):
            return known
        if is_vector and whole.op is not Opcode.CONST and whole not in self._scalars:
            return b.join([low, high])
        return b.compute("add", I64, extended(b, low), b.compute("shl", I64, b.resize(high, I32, 64), 32))

    def _wide_product(self, low: Node, high: Node) -> Node | None:
        """Compilers multiply the low words in full, and add the two cross products to the high word of that."""
        whole, offset = self._origins.get(low, (low, 0))
        if offset or whole not in self.products or high.computes != "add":
            return None
        *factors, addend = self.products[whole]
        terms, highs = summands(high), [self.zero.node] * 2
        crossing = [term for term in terms if self._origins.get(term) != (whole, 4)]
        for side, factor in enumerate(factors):
            if term := next(
                (each for each in crossing if each.computes == "mul" and factor in each.args), None
            ):
                crossing.remove(term)
                terms.remove(term)
                highs[1 - side] = term.args[term.args[0] is factor]
        if crossing or len(terms) != 1:
            return None
        x, y = (self.pair(*words, is_vector=True) for words in zip(factors, highs))
        return self.b.compute("add", I64, self.b.compute("mul", I64, x, y), addend)

    def _extracted(self, part: Part, is_vector: bool) -> Node:
        b, (whole, offset) = self.b, part
        if (key := (b.block, part)) not in self._made:
            if whole.size == 8 and (
                not is_vector or whole.op in (Opcode.COMPUTE, Opcode.STATE, Opcode.FIRST)
            ):
                node = b.resize(b.compute("lshr", I64, whole, 8 * offset), I64, 32)  # This can stay uniform.
            else:
                node = b.slice(whole, offset, 4)
            self._made[key], self._origins[node] = node, part
        return self._made[key]

    def _seen_in(self, word: Word, lanes: int) -> Word:
        while type(word) is Blend and (written := self.masks.within(word.lanes, lanes)) <= ALL_LANES:
            word = word.new if written else word.old
        if type(word) is Merge:
            return word.phis.get(ALL_LANES) or word.phis.get(self._wanted(word, lanes)) or word
        return word

    def _wanted(self, merge: Merge, lanes: int) -> int:
        narrows = merge.register >= FILES["v"] and self.masks.covers(merge.join.exec, lanes)
        return merge.join.exec if narrows else ALL_LANES

    def _resolve(self, run: list[Word], lanes: int) -> list[Part]:
        first = run[0]
        if isinstance(first, Part):
            return [first]
        if isinstance(first, Bits):
            return self.split(self.word_of(first.mask))[first.half :][:1]
        if isinstance(first, Merge):
            return self._phi([word for word in run if type(word) is Merge], 4 * len(run), lanes)
        if (key := (self.b.block, (*run, lanes))) not in self._made:
            if isinstance(first, Blend):
                self._made[key] = self._blended([word for word in run if type(word) is Blend], lanes)
            else:
                self._made[key] = first.make() if isinstance(first, Deferred) else self._with_spills(first)
        return self.split(self._made[key])

    def _blended(self, blends: list[Blend], lanes: int) -> Node:
        new = self.node([blend.new for blend in blends], True)
        old = self.node(self.parts([blend.old for blend in blends], lanes), True)
        return lane_moves.blend(self.b, self.word_of(blends[0].lanes), new, old)

    def _with_spills(self, word: Spilled) -> Node:
        b, value = self.b, self.node(self.parts([word.old], ALL_LANES), True)
        for lane, scalar in word.lanes.items():
            spilled = self.node(self.parts([scalar], ALL_LANES), False)
            value = b.value("amdgcn.writelane", spilled, const(lane, 4), value, result=I32)
        return value

    def _flag_in(self, register: int) -> Node:
        word = self.words.get(register, self.zero)
        if type(word) is Merge and not word.phis:
            return self._phi([word], 1, ALL_LANES)[0].node
        node = self.parts([word], ALL_LANES)[0].node
        return const(node.bits, 1) if node.op is Opcode.CONST else node

    # Writing.

    def constant(self, bits: int) -> Part:
        """Equal constants are one object, so that paths which agree need no phi."""
        if bits not in self._constants:
            self._constants[bits] = Part(const(bits, 4))
        return self._constants[bits]

    def split(self, node: Node) -> list[Part]:
        offsets = range(0, node.size, 4)
        if node.op is Opcode.CONST:
            return [self.constant(node.bits >> 8 * offset & 0xFFFFFFFF) for offset in offsets]
        return [self._origins.get(node) or Part(node, offset) for offset in offsets]

    def put(self, first: int, words: Sequence[Word]) -> None:
        self.words.update(enumerate(words, first))
        self._scalars.update([word.node for word in words if type(word) is Part and first < FILES["v"]])
        if first - 1 <= EXEC < first + len(words):
            self.note_exec()

    def write(self, first: int, parts: Sequence[Part], lanes: int) -> None:
        """Into vector registers."""
        if lanes == ALL_LANES:
            return self.words.update(enumerate(parts, first))
        for register, part in enumerate(parts, first):
            old = self.words.get(register)
            while type(old) is Blend and self.masks.covers(lanes, old.lanes):
                old = old.old
            if type(old) is Blend and old.depth > _DEEPEST_BLEND:
                [old] = self.parts([old], ALL_LANES)
            self.words[register] = Blend(lanes, part, old or self.zero)

    # Sets of lanes.

    def note_exec(self) -> None:
        self.words.update(enumerate(self.bits(self.mask_at(EXEC)), EXEC))
        self.exec = self.mask_at(EXEC)

    def mask_at(self, first: int, words: dict[int, Word] | None = None) -> int:
        """Now, or in the registers that another path left."""
        return self.mask_in([(words or self.words).get(first + n, self.zero) for n in range(self.mask_words)])

    def bits(self, mask: int) -> list[Word]:
        if self.masks.paths[mask] > _MOST_PATHS:
            mask = self.masks.of(tuple(self.split(self.word_of(mask))[: self.mask_words]))
        return [Bits(mask, half) for half in range(self.mask_words)]

    def mask_in(self, words: Sequence[Word]) -> int:
        if type(first := words[0]) is Bits and all(word == (first.mask, n) for n, word in enumerate(words)):
            return first.mask
        parts = tuple(self.parts(words, ALL_LANES))
        if len(set(parts)) == 1 and parts[0].node.constant in (0, 0xFFFFFFFF):
            return ALL_LANES if parts[0].node.constant else NO_LANES
        return self.masks.of(parts)

    def mask_of(self, flag: Node) -> int:
        return flag.bits if flag.op is Opcode.CONST else self.masks.of(flag)

    def word_of(self, mask: int) -> Node:
        """As a uniform i64."""
        if (key := (self.b.block, mask)) not in self._made:
            self._made[key] = self._lanes_of(mask, const(all_lanes(self.b.mode.lanes), 8))
        return self._made[key]

    def _lanes_of(self, mask: int, among: Node) -> Node:
        if mask <= ALL_LANES:
            return among if mask else const(0, 8)
        b, (rank, otherwise, chosen) = self.b, self.masks.choices[mask]
        if isinstance(atom := self.masks.atoms[rank], Node):
            taken = b.add(Node(Opcode.LANES_WHERE, [atom, among], 8))
        else:
            taken = b.compute("and", I64, self._atom_word(atom), among)
        rest = self._lanes_of(otherwise, b.compute("xor", I64, among, taken)) if otherwise else const(0, 8)
        return b.compute("or", I64, self._lanes_of(chosen, taken), rest)

    def _atom_word(self, parts: tuple[Part, ...]) -> Node:
        value = self.node(parts, False)
        return self.b.resize(value, raw(value.size), 64)

    def flag_of(self, mask: int) -> Node:
        """As a flag of each lane."""
        if mask <= ALL_LANES:
            return const(mask, 1)
        b, (rank, otherwise, chosen) = self.b, self.masks.choices[mask]
        if not isinstance(flag := self.masks.atoms[rank], Node):
            flag = lane_moves.deal(b, self._atom_word(flag))
        sides = (
            [(flag, chosen), (b.compute("xor", I1, flag, 1), otherwise)] if otherwise else [(flag, chosen)]
        )
        terms = [b.compute("and", I1, test, self.flag_of(side)) for test, side in sides]
        return reduce(lambda x, y: b.compute("or", I1, x, y), terms)

    # Where paths meet.

    def _phi(self, merges: list[Merge], size: int, lanes: int) -> list[Part]:
        first, wanted = merges[0], self._wanted(merges[0], lanes)
        if first.register < FILES["v"] and len(merges) > 2:  # Only scalars of up to eight bytes are uniform.
            return [part for merge in merges for part in self._phi([merge], 4, lanes)]
        phi = first.join.block.add(Node(Opcode.PHI, (), size))
        self._open_phis.append((phi, first.join, range(first.register, first.register + len(merges)), wanted))
        for position, merge in enumerate(merges):
            merge.phis[wanted] = Part(phi, 4 * position)
        return [merge.phis[wanted] for merge in merges]

    def fill_phis(self) -> None:
        """Once every path is known. An argument may need further phis."""
        while self._open_phis:
            phi, join, registers, lanes = self._open_phis.pop()
            for self.b.block, self.words in join.paths:
                phi.args.append(self.read(registers.start, len(registers), lanes))


def _kinship(position: int, word: Word) -> Hashable:
    """Neighbours with the same key become one node."""
    if type(word) is Merge:
        return word.join, word.register - position
    return ("blend", word.lanes) if type(word) is Blend else position
