"""What a kernel is compiled for: a chip, a wave size and the options that change its meaning."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.hardware.chips import CHIPS, Chip, parse_chipset
from lanewise.ir.diagnostics import CompileError, Location, listed, suggestion


class Target(NamedTuple):
    chip: Chip
    wave: int
    saturate_fp8: bool = False
    bare_pointers: bool = False


def find_chip(name: str) -> Chip:
    """One of the chips that `compile` and `simulate` support."""
    if isinstance(name, str) and name in CHIPS:
        return CHIPS[name]
    product = chip_in_product(str(name))
    raise CompileError(
        f"unknown chip {name!r}",
        note=f"the chips are {listed(CHIPS)}",
        help=f"{name} is {product}" if product else suggestion(str(name).lower(), list(CHIPS)),
    )


def chip_in_product(name: str) -> Chip | None:
    model = name.upper().rstrip("XA")
    return next(
        (chip for chip in CHIPS.values() if model and model in chip.products.upper().split(", ")), None
    )


def make_target(
    chip: str, wave: int | None = None, saturate_fp8: bool = False, bare_pointers: bool = False
) -> Target:
    found = find_chip(chip)
    if wave is not None and wave not in found.waves:
        raise CompileError(
            f"{found} has no waves of {wave!r} lanes", help=f"its wave size is {listed(found.waves, 'or')}"
        )
    return Target(found, int(wave or found.wave), bool(saturate_fp8), bool(bare_pointers))


def chipset_option(name: str = "gfx000", location: Location | None = None) -> Chip:
    """The chip for a named pass's `chipset=` option, which may be older than any that we support."""
    chip = parse_chipset(name)
    if chip is None:
        raise CompileError(
            f"{name!r} is not a chipset name", location, help="write gfx and a version, such as gfx942"
        )
    return chip
