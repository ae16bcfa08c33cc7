"""The product that stands for each chip when a program asks about its GPU. Figures are from AMD's data sheets."""

from __future__ import annotations

from typing import NamedTuple

from lanewise.hardware.chips import Chip


class Product(NamedTuple):
    name: str
    processors: int  # as HIP counts them: compute units, or on RDNA pairs of them
    clock_mhz: int
    l2_mib: int


_PRODUCTS = {
    "gfx906": Product("Instinct MI60", 64, 1800, 4),
    "gfx908": Product("Instinct MI100", 120, 1502, 8),
    "gfx90a": Product("Instinct MI210", 104, 1700, 8),
    "gfx942": Product("Instinct MI300X", 304, 2100, 4),
    "gfx950": Product("Instinct MI355X", 256, 2400, 4),
    "gfx1030": Product("Radeon RX 6900 XT", 40, 2250, 4),
    "gfx1031": Product("Radeon RX 6700 XT", 20, 2581, 3),
    "gfx1032": Product("Radeon RX 6600 XT", 16, 2589, 2),
    "gfx1033": Product("Steam Deck", 4, 1600, 1),
    "gfx1034": Product("Radeon RX 6500 XT", 8, 2815, 1),
    "gfx1035": Product("Radeon 680M", 6, 2200, 2),
    "gfx1100": Product("Radeon RX 7900 XTX", 48, 2500, 6),
    "gfx1101": Product("Radeon RX 7800 XT", 30, 2430, 4),
    "gfx1102": Product("Radeon RX 7600", 16, 2655, 2),
    "gfx1103": Product("Radeon 780M", 6, 2700, 2),
    "gfx1150": Product("Radeon 890M", 8, 2900, 2),
    "gfx1151": Product("Radeon 8060S", 20, 2900, 2),
    "gfx1152": Product("Radeon 860M", 4, 3000, 1),
    "gfx1200": Product("Radeon RX 9060 XT", 16, 3130, 4),
    "gfx1201": Product("Radeon RX 9070 XT", 32, 2970, 8),
}


def product_of(chip: Chip) -> Product:
    """A chip without a public product gets round figures."""
    return _PRODUCTS.get(chip.name) or Product(chip.name, 64, 2000, 4)


def registers_per_processor(chip: Chip) -> int:
    return 4 * chip.registers.file * chip.wave


def threads_per_processor(chip: Chip) -> int:
    return 4 * chip.registers.waves * chip.wave


def most_resident(chip: Chip, waves: int, lds_bytes: int) -> int:
    """How many workgroups of this size its product can hold at once, if each wave takes few registers."""
    by_lds = chip.lds.pool // max(1, lds_bytes + -lds_bytes % chip.lds.granule)
    product = _PRODUCTS.get(chip.name) or _PRODUCTS["gfx942"]
    return product.processors * max(1, min(4 * chip.registers.waves // waves, by_lds))
