"""How `s_waitcnt` packs its three counters into one immediate, and a barrier in LDS its counts into one word."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntFlag

from lanewise.hardware.chips import Chip, Feature

# The bits of the immediate that hold each counter, lowest first. The first row that a chip has applies.
_GFX11 = {"vm": (*range(10, 16),), "exp": (0, 1, 2), "lgkm": (*range(4, 10),)}
_LAYOUTS = {
    Feature.WAITCNT_GFX11: _GFX11,
    Feature.SPLIT_COUNTERS: _GFX11,
    Feature.WAITCNT_GFX10: {"vm": (0, 1, 2, 3, 14, 15), "exp": (4, 5, 6), "lgkm": (*range(8, 14),)},
    Feature.WAITCNT_GFX9: {"vm": (0, 1, 2, 3, 14, 15), "exp": (4, 5, 6), "lgkm": (8, 9, 10, 11)},
    Feature.NONE: {"vm": (0, 1, 2, 3), "exp": (4, 5, 6), "lgkm": (8, 9, 10, 11)},
}
SPLIT_COUNTER_MAX = 63  # for s_wait_loadcnt and its kin
# The first bit and the width of each part of a barrier's state.
BARRIER_FIELDS = {"pending_count": (0, 29), "phase": (29, 3), "phase_parity": (29, 1), "init_count": (32, 32)}


class Stage(IntFlag):
    """The kinds of asynchronous copy, which marks can count apart."""

    TENSOR = 1
    GLOBAL_LOAD_ASYNC_TO_LDS = 2
    GLOBAL_LOAD_ASYNC_TO_LDS_MCAST = 4
    GLOBAL_STORE_ASYNC_FROM_LDS = 8
    BUFFER_GLOBAL_LOAD = 32


def waitcnt_layout(chip: Chip) -> Mapping[str, tuple[int, ...]]:
    return next(layout for needs, layout in _LAYOUTS.items() if needs in chip.has)


def decode_waitcnt(chip: Chip, immediate: int) -> dict[str, int]:
    """The counters that it waits for. All ones never waits."""
    layout = waitcnt_layout(chip)
    counts = {
        name: sum((immediate >> bit & 1) << at for at, bit in enumerate(bits))
        for name, bits in layout.items()
    }
    return {name: count for name, count in counts.items() if count.bit_count() < len(layout[name])}


def encode_waitcnt(chip: Chip, counts: Mapping[str, int]) -> int:
    """A counter that is left out, or too large for its field, gets all ones, which never waits."""
    immediate = 0
    for counter, bits in waitcnt_layout(chip).items():
        count = counts.get(counter, -1)
        count = -1 if count >> len(bits) else count
        immediate |= sum((count >> position & 1) << bit for position, bit in enumerate(bits))
    return immediate
