"""The chips side by side, for `lanewise chips` and the manual."""

from __future__ import annotations

from lanewise.hardware.chips import CHIPS, Chip, Feature
from lanewise.hardware.matrix_forms import forms
from lanewise.report.tables import Json, Table


def chip_facts(chip: Chip) -> dict[str, Json]:
    return {
        "name": chip.name,
        "family": chip.family,
        "products": chip.products,
        "waves": chip.waves,
        "lds": chip.lds._asdict(),
        "registers": chip.registers._asdict(),
        "fp8": chip.fp8,
        "features": [feature.name for feature in Feature if feature in chip.has],
    }


def chip_table() -> Table:
    return Table(
        "", [("chip", "family", "wave", "LDS", "matrix", "fp8", "found in"), *map(_row, CHIPS.values())]
    )


def _row(chip: Chip) -> tuple[str, ...]:
    rows = [form.row for form in forms(chip, chip.wave)]
    kinds = [row.kind.upper() for row in rows] + ["scaled" for row in rows if row.scale_block]
    fp8 = "FNUZ" if Feature.FP8_FNUZ in chip.has else "OCP" if Feature.FP8_OCP in chip.has else "-"
    sizes = ", ".join(map(str, chip.waves)), f"{chip.lds_bytes // 1024} KiB"
    return chip.name, chip.family, *sizes, ", ".join(dict.fromkeys(kinds)) or "-", fp8, chip.products
