"""Sets of lanes as boolean functions, so that the lifter can prove that EXEC is full again after a branch.

A mask is the number of a node in a binary decision diagram. Equal functions have equal numbers.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

Atom = TypeVar("Atom", bound=Hashable)
NO_LANES, ALL_LANES = 0, 1
_LAST = 1 << 62  # The two leaves come after every atom.


class Choice(NamedTuple):
    rank: int  # of its atom; older atoms are asked first
    otherwise: int
    chosen: int


class Masks(Generic[Atom]):
    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.choices = [Choice(_LAST, NO_LANES, NO_LANES), Choice(_LAST, ALL_LANES, ALL_LANES)]
        self.paths = [1, 1]  # how much work it is to evaluate each
        self.ranks = [0, 0]  # the atoms that each depends on, as bits
        self._of_atom: dict[Atom, int] = {}
        self._numbers: dict[Choice, int] = {}
        self._known: dict[tuple[int, ...], int] = {}

    def of(self, atom: Atom) -> int:
        if atom not in self._of_atom:
            self._of_atom[atom] = self._choice(len(self.atoms), NO_LANES, ALL_LANES)
            self.atoms.append(atom)
        return self._of_atom[atom]

    def choose(self, condition: int, chosen: int, otherwise: int) -> int:
        if condition <= ALL_LANES or chosen == otherwise:
            return chosen if condition else otherwise
        if (key := (condition, chosen, otherwise)) not in self._known:
            rank = min([self.choices[mask].rank for mask in key])
            off, on = zip(*[self._sides(mask, rank) for mask in key])
            self._known[key] = self._choice(rank, self.choose(*off), self.choose(*on))
        return self._known[key]

    def both(self, a: int, b: int) -> int:
        return self.choose(a, b, NO_LANES)

    def within(self, mask: int, lanes: int) -> int:
        """A mask, most often a simpler one, that agrees with `mask` in these lanes."""
        if mask == lanes:
            return ALL_LANES
        if mask <= ALL_LANES or lanes <= ALL_LANES:
            return mask
        if (key := (mask, lanes)) not in self._known:
            rank = min(self.choices[mask].rank, self.choices[lanes].rank)
            sides = [pair for pair in zip(self._sides(mask, rank), self._sides(lanes, rank)) if pair[1]]
            parts = [self.within(*pair) for pair in sides]
            self._known[key] = self._choice(rank, parts[0], parts[-1])
        return self._known[key]

    def covers(self, mask: int, lanes: int) -> bool:
        return self.within(mask, lanes) == ALL_LANES

    def bound(self, masks: Sequence[int]) -> int:
        """One of these that covers the others, and that asks nothing which they do not. Or else all lanes."""
        for widest in masks:
            if all(
                self.covers(widest, each) and not self.ranks[widest] & ~self.ranks[each] for each in masks
            ):
                return widest
        return ALL_LANES

    def _sides(self, mask: int, rank: int) -> tuple[int, int]:
        choice = self.choices[mask]
        return (choice.otherwise, choice.chosen) if choice.rank == rank else (mask, mask)

    def _choice(self, rank: int, otherwise: int, chosen: int) -> int:
        if otherwise == chosen:
            return chosen
        if (choice := Choice(rank, otherwise, chosen)) not in self._numbers:
            self._numbers[choice] = len(self.choices)
            self.choices.append(choice)
            self.paths.append(self.paths[otherwise] + self.paths[chosen])
            self.ranks.append(self.ranks[otherwise] | self.ranks[chosen] | 1 << rank)
        return self._numbers[choice]


class LaneSet(Generic[Atom]):
    """A mask with the operators of an integer."""

    def __init__(self, masks: Masks[Atom], mask: int) -> None:
        self.masks, self.mask = masks, mask

    def _choose(self, chosen: int, otherwise: int) -> LaneSet[Atom]:
        return LaneSet(self.masks, self.masks.choose(self.mask, chosen, otherwise))

    def __invert__(self) -> LaneSet[Atom]:
        return self._choose(NO_LANES, ALL_LANES)

    def __and__(self, other: LaneSet[Atom]) -> LaneSet[Atom]:
        return self._choose(other.mask, NO_LANES)

    def __or__(self, other: LaneSet[Atom]) -> LaneSet[Atom]:
        return self._choose(ALL_LANES, other.mask)

    def __xor__(self, other: LaneSet[Atom]) -> LaneSet[Atom]:
        return self._choose((~other).mask, other.mask)
