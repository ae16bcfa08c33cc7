"""Keeps the accesses that a line has no room for, where workgroups synchronise.

A line holds only a few of the loads or atomics that many workgroups make to one byte. A merged entry stands for
the rest. If an access conflicts with that, the launch starts again, and the journal brings each of them here.
"""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterator

from lanewise.simulator.checks.support.conflicts import LINE, MERGED, Entry
from lanewise.simulator.checks.support.journal import Clash, Eviction, LaneMap, News, Published, copy_of

_WHO = Entry.FIELDS["tick"].offset  # From here on, an entry says who made the access, and when.


class _Crowd:
    """What one merged entry stands for."""

    def __init__(self) -> None:
        self.bytes = 0
        self.members: defaultdict[bytes, int] = defaultdict(int)
        self.followed: defaultdict[tuple[int, int, int], int] = defaultdict(int)
        """The bytes on which a wave's accesses of some traits are known to follow them all."""


class Forgotten:
    def __init__(self) -> None:
        self.crowds: defaultdict[tuple[int, int], _Crowd] = defaultdict(_Crowd)  # by line and traits
        self.published: dict[tuple[int, int], int] = {}  # by workgroup and wave
        self.lanes: dict[int, bytes] = {}  # by workgroup

    def read(self, news: int, address: int) -> None:
        if news == News.PUBLISHED:
            record = Published(address)
            self.published[record.group, record.wave] = record.tick
        elif news == News.LANES:
            self.lanes[LaneMap(address).group] = ctypes.string_at(LaneMap(address).lanes, LINE)
        else:
            self._add(Eviction(address))

    def _add(self, eviction: Eviction[int]) -> None:
        entry, kept, new = Entry(eviction.entry), eviction.kept, eviction.bytes
        crowd = self.crowds[eviction.line, entry.traits | MERGED]
        if crowd.bytes & ~kept:  # A store has taken the place of some.
            members = {who: bytes & kept for who, bytes in crowd.members.items() if bytes & kept}
            crowd.members = defaultdict(int, members)
        crowd.bytes = kept | new
        crowd.members[ctypes.string_at(entry.address + _WHO, Entry.SIZE - _WHO)] |= new
        crowd.followed.clear()

    def clashes(self, clash: Clash[int], is_ordered: Callable[[Entry[int]], bool]) -> Iterator[Clash[int]]:
        """For a clash with a merged entry, one with each of its members that the access does not follow."""
        now, bytes = Entry(clash.now), clash.bytes
        crowd, asker = self.crowds[clash.line, Entry(clash.earlier).traits], (now.group, now.wave, now.traits)
        if not (doubtful := bytes & ~crowd.followed[asker]):
            return
        record = copy_of(clash)
        own, unordered = Clash(ctypes.addressof(record)), 0
        earlier = Entry(own.earlier)
        for who, shared in crowd.members.items():
            if not (shared := shared & doubtful):
                continue
            ctypes.memmove(earlier.address + _WHO, who, len(who))
            if earlier.group == asker[0]:
                own.since = published = self.published[asker[0], earlier.wave]
                if earlier.wave == asker[1] or earlier.tick <= published:
                    continue
            if not is_ordered(earlier):
                unordered |= shared
                own.bytes, own.lane = shared, self.lanes[asker[0]][(shared & -shared).bit_length() - 1]
                own.passed_barrier = False
                yield own
        crowd.followed[asker] |= doubtful & ~unordered
