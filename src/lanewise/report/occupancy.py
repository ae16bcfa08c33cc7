"""How many waves of a kernel fit on one SIMD, and what stops more. The model is LLVM's, with LDS in
whole blocks, which LLVM leaves out."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.hardware.chips import SIMDS, Chip

PADDING = "register padding"

# On CDNA, the waves that fit when each has at most this many SGPRs. RDNA gives every wave a full set.
_WAVES_BY_SGPRS = {80: 10, 88: 9, 100: 8, 128: 7}


class Occupancy(NamedTuple):
    waves: int
    most: int  # the chip's own limit
    allowed_by: dict[str, int]  # for each resource, the waves that it alone would allow

    @property
    def limited_by(self) -> list[str]:
        """Nothing when the chip is full."""
        return [name for name, waves in self.allowed_by.items() if waves == self.waves < self.most]


def occupancy(
    chip: Chip, wave: int, vgprs: int, sgprs: int, lds_bytes: int, threads: tuple[int, int]
) -> Occupancy:
    """`threads` is the smallest and the largest workgroup that it may be launched with."""
    registers, most = chip.registers, chip.registers.waves
    granules, granule = registers.file // registers.granule, registers.granule * chip.wave // wave
    small, large = (-(-count // wave) for count in threads)
    by_size = _by_workgroups(chip, small, large, most * SIMDS)
    allocated = lds_bytes + -lds_bytes % chip.lds.granule
    by_lds = _by_workgroups(chip, small, large, chip.lds.pool // max(1, allocated))
    by_sgprs = next(count for limit, count in _WAVES_BY_SGPRS.items() if sgprs <= limit)
    allowed = {
        "VGPRs": max(1, granules // max(1, -(-vgprs // granule))),
        "SGPRs": by_sgprs if _is_cdna(chip) else most,
        "LDS": by_lds if by_lds < by_size else most,
        "workgroup size": max(by_size, by_lds),
    }
    allowed = {name: min(most, count) for name, count in allowed.items()}
    return Occupancy(min(allowed.values()), most, allowed)


def _is_cdna(chip: Chip) -> bool:
    return chip.waves == (64,)


def _by_workgroups(chip: Chip, small: int, large: int, most_groups: int) -> int:
    """Workgroups fit only whole. Sizes are in waves, and the better end of their range counts."""
    slots, barriers = chip.registers.waves * SIMDS, 16 if _is_cdna(chip) else 32

    def groups(size: int) -> int:
        return min(most_groups, slots // size, barriers if size > 1 else slots)

    waves = large * groups(large)
    if small * groups(small) > waves:  # The small workgroups may then grow into the slots that they leave.
        waves = groups(small) * min(large, slots // groups(small))
    return max(1, -(-waves // SIMDS))
