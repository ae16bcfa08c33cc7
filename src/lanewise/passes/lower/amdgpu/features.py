"""Refusing an op, or an 8-bit float type, that the chip lacks."""

from __future__ import annotations

from lanewise.hardware.chips import CHIPS, Chip, Feature, chips_with, spell_chips
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import listed
from lanewise.ir.types import Type


def require(op: Op, chip: Chip, needs: Feature, what: str, help: str | None = None) -> None:
    if needs not in chip.has:
        raise op.error(
            f"needs {what}, which {chip} does not have",
            note=f"available on {spell_chips(chips_with(needs))}",
            help=help,
        )


def fp8_name(op: Op, chip: Chip, element: Type) -> str:
    """`fp8` or `bf8`. Both families go by those names, so the wrong one would be misread in silence."""
    if element.text not in chip.fp8:
        owners = spell_chips(other for other in CHIPS.values() if element.text in other.fp8)
        own = f"its 8-bit floats are {listed(chip.fp8)}; " if chip.fp8 else ""
        raise op.error(
            f"uses {element}, for which {chip} has no instructions",
            note=f"available on {owners}",
            help=f"{own}arith.extf and arith.truncf convert any type on any chip",
        )
    return ("fp8", "bf8")[chip.fp8.index(element.text)]
