"""Which accesses have been put in order by atomics and named barriers, from the journal's records of those.

Within a workgroup, what a wave knows is a vector clock. Across workgroups such clocks would grow with the grid.
So the releases to the device are laid out in chains, each of which is in order, and a wave knows a position in
some chains. A lock, a ticket counter or a chained scan is one chain, however many workgroups take part.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from lanewise.simulator.checks.support.conflicts import Entry
from lanewise.simulator.checks.support.touch import Trait
from lanewise.simulator.graph.effects import Scope
from lanewise.simulator.state import Space

_ALL_WAVES, _ATOMIC = -1, Trait.ATOMIC.value
Ticks = dict[tuple[int, int], int]  # by wave and space
Positions = dict[int, int]  # by chain


class Knowledge(NamedTuple):
    """What is known to have happened. Its parts are shared, and never changed."""

    ticks: Ticks = {}
    positions: Positions = {}


class Coverage(NamedTuple):
    """The ticks up to which a write covers the accesses of its own wave, and of all waves."""

    own_global: int
    own_lds: int
    own_released: int
    all_global: int
    all_lds: int
    all_released: int


class Release(NamedTuple):
    chain: int
    position: int
    completed: Ticks
    """The accesses that it covers if they are atomics, which need no cache written back."""
    released: Ticks


class Workgroup:
    def __init__(self) -> None:
        self.known: defaultdict[int, Knowledge] = defaultdict(Knowledge)  # by wave
        self.seen: defaultdict[int, Knowledge] = defaultdict(Knowledge)  # read, but perhaps not acquired
        self.shared = self.shared_seen = Knowledge()  # by all its waves, since a barrier
        self.locations: dict[int, Knowledge] = {}
        self.observed: set[int] = set()  # the locations that it has read
        self.releases: list[Release] = []


def _covers(ticks: Ticks, wave: int, space: int, tick: int) -> bool:
    return tick <= max(ticks.get((wave, space), 0), ticks.get((_ALL_WAVES, space), 0))


def _later(a: Ticks, b: Ticks) -> Ticks:
    return a | {key: tick for key, tick in b.items() if tick > a.get(key, 0)} if a and b else a or b


class HappensBefore:
    def __init__(self) -> None:
        self.groups: defaultdict[int, Workgroup] = defaultdict(Workgroup)
        self.pasts: dict[int, Positions] = {}  # all that is known at each location
        self.lengths: list[int] = []
        self.sequels: dict[int, tuple[int, int]] = {}  # for a chain that has ended, a release after its last

    def write(self, number: int, wave: int, location: int, scope: int, coverage: Coverage) -> None:
        group = self.groups[number]
        known = self._joined(group.known[wave], group.shared)
        own = {(wave, Space.GLOBAL): coverage.own_global, (wave, Space.LDS): coverage.own_lds}
        shared = {(_ALL_WAVES, Space.GLOBAL): coverage.all_global, (_ALL_WAVES, Space.LDS): coverage.all_lds}
        completed = _later(known.ticks, dict([*own.items(), *shared.items()]))
        if scope >= Scope.WORKGROUP:
            told = Knowledge(completed, known.positions)
            group.locations[location] = self._joined(group.locations.get(location, Knowledge()), told)
        if scope == Scope.DEVICE:
            released: Ticks = {(_ALL_WAVES, Space.GLOBAL): coverage.all_released}
            if coverage.own_released >= 0:
                released = _later(known.ticks, released | {(wave, Space.GLOBAL): coverage.own_released})
            group.releases.append(Release(*self._extend(location, known.positions), completed, released))

    def _extend(self, location: int, known: Positions) -> tuple[int, int]:
        """A release continues a chain whose end it knows. Other such chains end, and lead to it."""
        past = dict(self._merged(self.pasts.get(location, {}), known))
        ends = [c for c, position in past.items() if position == self.lengths[c] and c not in self.sequels]
        if not ends:
            ends.append(len(self.lengths))
            self.lengths.append(0)
        chain = max(ends, key=self.lengths.__getitem__)
        past[chain] = self.lengths[chain] = self.lengths[chain] + 1
        for other in ends:
            if other != chain:
                self.sequels[other] = chain, past[chain]
                del past[other]
        self.pasts[location] = past
        return chain, past[chain]

    def read(self, number: int, wave: int, location: int, scope: int) -> None:
        group = self.groups[number]
        ticks, positions = (
            group.locations.get(location, Knowledge()) if scope >= Scope.WORKGROUP else Knowledge()
        )
        if scope == Scope.DEVICE:
            positions = self._merged(positions, self.pasts.get(location, {}))
        group.seen[wave] = self._joined(group.seen[wave], Knowledge(ticks, positions))
        group.observed.add(location)

    def acquire(self, number: int, wave: int, scope: int, spaces: int) -> None:
        group = self.groups[number]
        if scope >= Scope.WORKGROUP:
            ticks, positions = self._joined(group.seen[wave], group.shared_seen)
            ticks = {key: tick for key, tick in ticks.items() if spaces >> key[1] & 1}
            reaches_out = scope == Scope.DEVICE and spaces >> Space.GLOBAL & 1
            group.known[wave] = self._joined(
                group.known[wave], Knowledge(ticks, positions if reaches_out else {})
            )

    def barrier(self, number: int) -> None:
        """An acquire empties the caches of its whole workgroup, so any barrier passes it on."""
        group = self.groups[number]
        for known in group.known.values():
            group.shared = self._joined(group.shared, known)
        for seen in group.seen.values():
            group.shared_seen = self._joined(group.shared_seen, seen)
        group.known.clear()

    def has_observed(self, number: int, locations: range) -> bool:
        return not self.groups[number].observed.isdisjoint(locations)

    def order_before(self, now: Entry[int], space: int) -> Callable[[Entry[int]], bool]:
        """A test of whether an earlier access is in order with this one.

        An atomic goes past the caches, so as the later access it needs no acquire, and as the earlier no release.
        """
        group = self.groups[own := now.group]
        known = [group.known[now.wave], group.shared]
        if now.traits & _ATOMIC:
            known += group.seen[now.wave], group.shared_seen

        def is_ordered(earlier: Entry[int]) -> bool:
            number, access = earlier.group, (earlier.wave, space, earlier.tick)
            if number == own:
                return any(_covers(each.ticks, *access) for each in known)
            is_atomic = earlier.traits & _ATOMIC
            return number in self.groups and any(
                _covers(release.completed if is_atomic else release.released, *access)
                and any(self._knows(each.positions, release.chain, release.position) for each in known)
                for release in reversed(self.groups[number].releases)
            )

        return is_ordered

    def _knows(self, positions: Positions, chain: int, position: int) -> bool:
        while positions.get(chain, 0) < position:
            if chain not in self.sequels:
                return False
            chain, position = self.sequels[chain]
        return True

    def _merged(self, a: Positions, b: Positions) -> Positions:
        if not (a and b) or a is b:
            return a or b
        both = a | {chain: position for chain, position in b.items() if position > a.get(chain, 0)}
        return {
            c: n for c, n in both.items() if c not in self.sequels or not self._knows(both, *self.sequels[c])
        }

    def _joined(self, a: Knowledge, b: Knowledge) -> Knowledge:
        return Knowledge(_later(a.ticks, b.ticks), self._merged(a.positions, b.positions))
