"""The main loop that the tiled kernels share: each step multiplies tiles in LDS while the next ones load."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import lanewise as lw
from lanewise.hardware.chips import Chip, Feature

State = TypeVar("State")


class Step(NamedTuple):
    number: lw.Integer
    tiles: list[lw.Array]  # one of each stream
    at_edge: bool  # known while compiling, so that the main loop needs no masks


def pipeline(
    streams: Sequence[lw.Stream],
    state: State,
    compute: Callable[[State, Step], State],
    steps: lw.Integer,
    plain_steps: lw.Integer,
) -> State:
    """Repeats `state = compute(state, step)`. Steps from `plain_steps` on, and ragged ones, are peeled off."""
    sides = len(streams[0].tiles)  # two, where loads go straight to LDS
    quick = min(plain_steps, *[each.quick_steps for each in streams]) // sides * sides
    if quick > 0:
        for each, fetch in zip(streams, [each.fetch(0) for each in streams]):
            each.land(fetch)
        for first in lw.no_unroll(0, quick, sides):
            for side in lw.unroll(sides):
                lw.lds_barrier()
                fetches = [each.fetch(first + side + 1, (side + 1) % sides) for each in streams]
                state = compute(state, Step(first + side, [each.tiles[side] for each in streams], False))
                if sides == 1:
                    lw.lds_barrier()
                for each, fetch in zip(streams, fetches):
                    each.land(fetch)
    for number in lw.no_unroll(quick, steps):
        lw.lds_barrier()
        for each in streams:
            each.copy(number)
        lw.lds_barrier()
        state = compute(state, Step(number, [each.tiles[0] for each in streams], True))
    return state


def two_waves(chip: Chip) -> int:
    """As `waves_per_eu`: within 256 registers, LLVM keeps sums out of AGPRs. On gfx908 they are always there."""
    return 1 if chip.registers.accumulators == "separate" else 2


def has_large_fragments() -> bool:
    """RDNA3 holds a copy of A and B in each 16 lanes."""
    return Feature.WMMA_REPEATED in lw.chip().has


def shortest_k(dtype: lw.DType) -> int:
    """Of a product of 16-bit values on this chip, from 16 up."""
    return 16 if lw.matrix(16, 16, 16, a=dtype).instruction(lw.chip().name) else 32


def multiply_tiles(
    mma: lw.Matrix, tile_a: lw.Array, row: lw.Integer, tile_b: lw.Array, column: lw.Integer, acc: lw.Fragment
) -> lw.Fragment:
    """Adds the product of some rows of each tile, along their whole length."""
    depth, widens = int(tile_a.shape[1]), tile_a.dtype is not mma.a
    for k in lw.no_unroll(0, depth, mma.k) if widens else lw.unroll(0, depth, mma.k):
        acc = mma(mma.load_a(tile_a, row, k), mma.load_b(tile_b, column, k), acc)
        if has_large_fragments():
            lw.schedule_barrier()  # LLVM would load all fragments first, and run out of registers.
    return acc
