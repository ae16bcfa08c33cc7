"""Which lane reads which: DPP, swizzles, permlanes and transposed loads."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.hardware.chips import Feature


class DppControl(NamedTuple):
    """One kind of DPP control. Its code is `base` plus an argument.

    `source` gives the lane that a lane reads, from that lane and the argument, or None if there is none.
    A row is 16 lanes, and a bank is 4 neighbouring lanes of a row.
    """

    name: str  # as `amdgpu.dpp` spells it, where it has the kind
    base: int
    arguments: range
    needs: Feature
    source: Callable[[int, int], int | None]
    meaning: str

    @property
    def has_argument(self) -> bool:
        return len(self.arguments) > 1

    @property
    def codes(self) -> str:
        first, last = self.base + self.arguments[0], self.base + self.arguments[-1]
        return f"{first:#x} to {last:#x}" if self.has_argument else f"{first:#x}"


def _select(lane: int, selectors: int, bits: int) -> int:
    """Each lane of a group of `2 ** bits` reads the lane of that group which its own field names."""
    last = (1 << bits) - 1
    return lane & ~last | selectors >> bits * (lane & last) & last


_ALL, _WAVE, _NONE, _SHIFTS = Feature.NONE, Feature.DPP_WAVE, range(1), range(1, 16)

# fmt: off
DPP_CONTROLS: dict[str, DppControl] = {control.name: control for control in (
    DppControl("quad_perm", 0x000, range(256), _ALL, lambda lane, n: _select(lane, n, 2),
               "lane i of each four reads the lane of those four that selector i names"),
    DppControl("row_shl", 0x100, _SHIFTS, _ALL, lambda lane, n: lane + n if lane % 16 + n < 16 else None,
               "lane L reads L + n; the last n lanes of each row have no source"),
    DppControl("row_shr", 0x110, _SHIFTS, _ALL, lambda lane, n: lane - n if lane % 16 >= n else None,
               "lane L reads L - n; the first n lanes of each row have no source"),
    DppControl("row_ror", 0x120, _SHIFTS, _ALL, lambda lane, n: lane & ~15 | (lane - n) % 16,
               "lane L reads L - n, wrapping within its row"),
    DppControl("wave_shl", 0x130, _NONE, _WAVE, lambda lane, _: lane + 1 if lane < 63 else None,
               "lane L reads L + 1; lane 63 has no source"),
    DppControl("wave_rol", 0x134, _NONE, _WAVE, lambda lane, _: (lane + 1) % 64,
               "lane L reads L + 1, and lane 63 reads lane 0"),
    DppControl("wave_shr", 0x138, _NONE, _WAVE, lambda lane, _: lane - 1 if lane else None,
               "lane L reads L - 1; lane 0 has no source"),
    DppControl("wave_ror", 0x13C, _NONE, _WAVE, lambda lane, _: (lane - 1) % 64,
               "lane L reads L - 1, and lane 0 reads lane 63"),
    DppControl("row_mirror", 0x140, _NONE, _ALL, lambda lane, _: lane ^ 15,
               "lane L reads L xor 15, which reverses each row"),
    DppControl("row_half_mirror", 0x141, _NONE, _ALL, lambda lane, _: lane ^ 7,
               "lane L reads L xor 7, which reverses each half of a row"),
    DppControl("row_bcast_15", 0x142, _NONE, _WAVE, lambda lane, _: (lane & ~15) - 1 if lane > 15 else None,
               "each row reads the last lane of the row before it; row 0 has no source"),
    DppControl("row_bcast_31", 0x143, _NONE, _WAVE, lambda lane, _: 31 if lane > 31 else None,
               "rows 2 and 3 read lane 31; rows 0 and 1 have no source"),
    DppControl("row_share", 0x150, range(16), Feature.DPP_ROW_SHARE, lambda lane, n: lane & ~15 | n,
               "each row reads its own lane n (CDNA calls this row_newbcast)"),
    DppControl("row_xmask", 0x160, range(16), Feature.DPP_ROW_XMASK, lambda lane, n: lane ^ n,
               "lane L reads L xor n"),
)}
# fmt: on


def decode_dpp(code: int) -> tuple[DppControl, int] | None:
    """The control and argument that a code holds, or None if no chip gives it a meaning."""
    for control in DPP_CONTROLS.values():
        if code - control.base in control.arguments:
            return control, code - control.base
    return None


def pack_selectors(selectors: list[int], bits: int) -> int:
    """The immediate for quad_perm (2 bits each), dpp8 (3 bits) or permlane16 (4 bits)."""
    return sum(selector << bits * position for position, selector in enumerate(selectors))


def dpp_writes(lane: int, row_mask: int, bank_mask: int) -> bool:
    """Whether the masks let a lane be written. They do not limit which lanes are read."""
    return bool(row_mask >> lane // 16 & bank_mask >> lane % 16 // 4 & 1)


def dpp8_source(lane: int, selectors: int) -> int:
    return _select(lane, selectors, 3)


def swizzle_bitmode(and_mask: int, or_mask: int, xor_mask: int) -> int:
    """The offset of `ds_swizzle` for these masks. Leaving bit 15 clear selects this mode."""
    return and_mask | or_mask << 5 | xor_mask << 10


def swizzle_source(lane: int, offset: int) -> int:
    """`ds_swizzle` in all four modes: FFT, rotate, quad permute and bit masks. Each stays within 32 lanes."""
    half, own, mask = lane & 32, lane & 31, offset & 31
    if offset >= 0xE000:
        return half | int(f"{own:05b}"[::-1], 2) >> mask.bit_count() | own & mask
    if offset >= 0xC000:
        step = -(offset >> 5 & 31) if offset >> 10 & 1 else offset >> 5 & 31
        return half | own & mask | (own + step) & ~mask & 31
    if offset >= 0x8000:
        return _select(lane, offset, 2)
    return half | (own & mask | offset >> 5 & 31) ^ offset >> 10 & 31


def permlane16_source(lane: int, selectors: int, other_row: bool = False) -> int:
    """`permlane16`, or with `other_row` `permlanex16`. `selectors` is both operands, the second on top."""
    return _select(lane, selectors, 4) ^ 16 * other_row


def permlane64_source(lane: int, wave: int) -> int:
    return (lane ^ 32) % wave


def permlane_swap_source(result: int, lane: int, size: int) -> tuple[int, int]:
    """The operand (0 or 1) and lane that a lane of result 0 or 1 takes, in `permlane16_swap` or `32_swap`.

    The odd groups of `size` lanes in the first operand trade places with the even groups of the second.
    """
    return int(bool(lane & size)), lane & ~size | size * result


class TransposedLoad(NamedTuple):
    """Each lane names an address, and `source(lane, item)` gives the lane and item whose load lands there."""

    needs: Feature
    element_bits: int
    items: int
    source: Callable[[int, int], tuple[int, int]]

    @property
    def size(self) -> int:
        """The bytes at each address."""
        return self.element_bits * self.items // 8

    @property
    def alignment(self) -> int:
        """CDNA4's manual asks for the size (11.4), which for 12 bytes can only mean a word's."""
        return self.size & -self.size if self.needs is Feature.DS_READ_TR else 1


def _contiguous(items: int) -> Callable[[int, int], tuple[int, int]]:
    """Each 16 lanes load, in lane order, a matrix with 16 columns. Each of them then takes one column."""
    return lambda lane, item: divmod((lane & ~15) * items + item * 16 + lane % 16, items)


def _eight_by_eight(lane: int, item: int) -> tuple[int, int]:
    return lane & ~7 | item, lane % 8


def _fours_in_row(lane: int, item: int) -> tuple[int, int]:
    return lane & ~15 | item // 4 * 8 | lane // 8 % 2 * 4 | item % 4, lane % 8


def _alternating(run: int) -> Callable[[int, int], tuple[int, int]]:
    """The two halves of the wave take turns at runs of `run` lanes."""
    return lambda lane, item: (item // run * 2 * run + lane // 16 * run + item % run, lane % 16)


# By rocdl name, in the chip's default wave size. The maps are those of AMD's emulator, rocjitsu.
TRANSPOSED_LOADS: dict[str, TransposedLoad] = {
    "ds.read.tr4.b64": TransposedLoad(Feature.DS_READ_TR, 4, 16, _contiguous(16)),
    "ds.read.tr6.b96": TransposedLoad(Feature.DS_READ_TR, 6, 16, _contiguous(16)),
    "ds.read.tr8.b64": TransposedLoad(Feature.DS_READ_TR, 8, 8, _contiguous(8)),
    "ds.read.tr16.b64": TransposedLoad(Feature.DS_READ_TR, 16, 4, _contiguous(4)),
    "ds.load.tr4.b64": TransposedLoad(Feature.DS_LOAD_TR, 4, 16, _alternating(8)),
    "ds.load.tr6.b96": TransposedLoad(Feature.DS_LOAD_TR, 6, 16, _alternating(4)),
    "ds.load.tr8.b64": TransposedLoad(Feature.DS_LOAD_TR, 8, 8, _fours_in_row),
    "ds.load.tr16.b128": TransposedLoad(Feature.DS_LOAD_TR, 16, 8, _eight_by_eight),
    "global.load.tr4.b64": TransposedLoad(Feature.DS_LOAD_TR, 4, 16, _alternating(8)),
    "global.load.tr6.b96": TransposedLoad(Feature.DS_LOAD_TR, 6, 16, _alternating(4)),
    "global.load.tr.b64": TransposedLoad(Feature.GLOBAL_LOAD_TR, 8, 8, _eight_by_eight),
    "global.load.tr.b128": TransposedLoad(Feature.GLOBAL_LOAD_TR, 16, 8, _eight_by_eight),
}
