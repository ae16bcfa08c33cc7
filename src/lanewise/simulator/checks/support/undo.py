"""Keeps what a launch overwrites and may also read, so that it can start again."""

from __future__ import annotations

import ctypes
from enum import IntEnum, auto

import numpy as np

from lanewise.simulator.checks.support.arena import Arena, Usage
from lanewise.simulator.checks.support.observer import Observer, Service
from lanewise.simulator.checks.support.scene import Area, MemoryStretch, Scene
from lanewise.simulator.checks.support.touch import Touch
from lanewise.simulator.emitter import Val
from lanewise.simulator.plan import Role
from lanewise.simulator.state import Address, InsertionPoint, Number, Record, Space, Word, Worker

_PAGE_SHIFT = 12
_PAGE = 1 << _PAGE_SHIFT
_MOST_PAGES_AT_ONCE = 16  # An access that spans more is likely to skip most.


class Page(IntEnum):
    UNTOUCHED = 0
    BEING_KEPT = auto()
    KEPT = auto()


class Keeping(Record[Number]):
    """A region's part in the stretch of memory that is kept."""

    pages = Address()  # a `Page` for each; null if nothing is kept
    copy = Address()
    memory = Address()
    size = Word()
    offset = Word()  # of the region in the stretch


class Undo(Observer):
    note_size = Keeping.SIZE

    def prepare(self, scene: Scene, arena: Arena, threads: int) -> None:
        plan, stretches = scene.plan, [each for each in scene.stretches if each.role & Role.WRITTEN]
        # What atomics return may differ next time, and with it the places that are written.
        may_differ = any(each.role & Role.OBSERVED for each in stretches)
        may_repeat = may_differ or plan.observes or plan.has_undefined
        may_repeat |= any(each.role & Role.SKIMMED or not each.role & Role.TARGETED for each in stretches)
        self.areas = scene.areas
        self.kept = [
            (
                stretch,
                arena.take(_page_count(stretch)),
                arena.take(stretch.size, Usage.OVERWRITTEN),
            )
            for stretch in stretches
            if may_repeat and (may_differ or stretch.role & Role.READ)
        ]

    def furnish(self, worker: Worker[int], arena: Arena) -> None:
        for stretch, pages, copy in self.kept:
            for number in stretch.numbers:
                note = Keeping(self.note_at(worker, number))
                note.pages, note.copy, note.memory, note.size = pages, copy, stretch.start, stretch.size
                note.offset = self.areas[number].start - stretch.start

    def on_access(self, touch: Touch) -> None:
        if not touch.writes or touch.space is not Space.GLOBAL:
            return
        f, note = touch.place.f, Keeping(self.note_at(touch.place.worker, touch.region.number))
        with f.when(note.pages.cmp("ne", 0)):
            is_narrow = touch.extent.cmp("ule", _MOST_PAGES_AT_ONCE * _PAGE)
            size = is_narrow.select(touch.extent, touch.size)
            with f.each_bit(is_narrow.select(f.const("i64", 1), touch.lanes)) as lane:
                start = note.offset + is_narrow.select(touch.start, touch.offset(lane))
                first = start >> _PAGE_SHIFT
                with f.loop((start + size - 1 >> _PAGE_SHIFT) - first + 1) as step:
                    state = f.emit("i8", f"load atomic i8, {note.pages + (first + step)} acquire, align 1")
                    with f.when(state.cmp("ne", Page.KEPT)):
                        touch.place.service("keep_page", note.address, first + step)

    def services(self) -> list[Service]:
        return [self.keep_page]

    def keep_page(self, place: InsertionPoint, note_at: Val, page: Val) -> None:
        """One thread copies it, and any other that is about to write to it waits."""
        f, note = place.f, Keeping(note_at)
        state, start = note.pages + page, page << _PAGE_SHIFT
        with f.forever():
            seen = f.emit("i8", f"atomicrmw umax {state}, i8 {Page.BEING_KEPT:d} acq_rel")
            with f.when(seen.cmp("eq", Page.UNTOUCHED)):
                f.copy(note.copy + start, note.memory + start, f.math("umin", note.size - start, _PAGE))
                f.line(f"store atomic i8 {Page.KEPT:d}, {state} release, align 1")
            with f.when(seen.cmp("ne", Page.BEING_KEPT)):
                f.ret()
            f.call("sched_yield", "i32")

    def rewind(self) -> None:
        for stretch, pages, copy in self.kept:
            kept = np.flatnonzero(_bytes_at(pages, _page_count(stretch))).tolist()
            for area in (self.areas[number] for number in stretch.numbers):
                for page in kept if area.writable else ():
                    _restore(area, stretch.start + page * _PAGE, copy - stretch.start)


def _page_count(stretch: MemoryStretch) -> int:
    return -(-stretch.size // _PAGE)


def _bytes_at(address: int, size: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


def _restore(area: Area, page: int, distance: int) -> None:
    """The gaps of a view are not the launch's to write."""
    start, end = max(page, area.start), min(page + _PAGE, area.start + area.size)
    pitch, width = area.gaps
    if start < end and not pitch:
        ctypes.memmove(start, start + distance, end - start)
    elif start < end:
        is_own = np.arange(start - area.start, end - area.start) % pitch < width
        np.copyto(_bytes_at(start, end - start), _bytes_at(start + distance, end - start), where=is_own)
