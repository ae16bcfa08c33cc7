"""docs/chips.md: the chips, and which of them has each instruction."""

from lanewise.hardware.chips import CHIPS, Chip, Feature, chips_with, spell_chips
from lanewise.hardware.lanes import DPP_CONTROLS
from lanewise.hardware.matrix import BY_NAME
from lanewise.report.chips import chip_table
from lanewise.report.tables import Table, as_markdown

_PAGE = """\
# Chips

`lanewise chips` prints this table, and `lanewise chips --json` all facts. The first wave size is the
default; `wave=64` (`--wave 64`) picks the other. LDS is the most that one workgroup can have.

{chips}

FNUZ chips take `f8E4M3FNUZ` and `f8E5M2FNUZ` in their fp8 instructions, and OCP chips `f8E4M3FN` and
`f8E5M2`. The passes of `lanewise-opt` also take any other `gfx` version, which has the features of the
nearest one below.

## What is refused

`compile` and `simulate` refuse these at their source line, and say what would work:

- an instruction, an operand type or a DPP control that the chip lacks, whether it comes from an op or from
  `llvm.call_intrinsic`;
- a matrix fragment of the wrong size for the chip and the wave size;
- a field that is out of range or not constant, such as `cbsz` on an instruction with one block;
- more LDS than a workgroup has, more than 1,024 threads in a workgroup, or a buffer of a constant size that
  its descriptor cannot hold (4 GiB, and 32 TiB on gfx1250).

A `rocdl` op is accepted exactly where LLVM 22 selects it and its assembler knows the result. LLVM selects
some `cvt.scalef32` conversions for gfx908 to gfx942, which lack them, and on gfx1250 a buffer over LDS,
which would reach global memory; these are refused.

## Registers and LDS

Register counts are per lane, in the default wave size. They agree with the occupancy that LLVM 22 reports.

{resources}

## Matrix instructions

`lanewise layout CHIP NAME` [draws](layout.md) each. Those marked * have no `rocdl` op: call them with
`llvm.call_intrinsic`.

{matrix}

## DPP controls

A row is 16 lanes, and n is the control's argument.

{dpp}

## Features

{features}
"""


def _chips(needs: Feature) -> str:
    return spell_chips(chips_with(needs)) if needs else "all"


def _resources() -> Table:
    groups: dict[tuple[str, ...], list[Chip]] = {}
    for chip in CHIPS.values():
        file, granule, addressable, waves, accumulators = map(str, chip.registers)
        facts = file, granule, addressable, accumulators, waves, str(chip.lds.banks), str(chip.lds.granule)
        groups.setdefault(facts, []).append(chip)
    heading = ("VGPRs a SIMD", "step", "most a wave", "AGPRs", "waves a SIMD", "LDS banks", "LDS block")
    return Table(
        "", [("chips", *heading), *((spell_chips(chips), *facts) for facts, chips in groups.items())]
    )


def _matrix() -> Table:
    table = [("name", "MxNxK", "blocks", "A", "B", "D", "chips")]
    for name, rows in BY_NAME.items():
        row, chips = rows[0], spell_chips(chip for each in rows for chip in chips_with(each.needs))
        label = f"`{name}`" + (" *" if not row.has_op else "")
        table.append((label, row.shape, str(row.blocks), row.a_type, row.b_type, row.d_type, chips))
    return Table("", table)


def render() -> str:
    controls = [(f"`{c.name}`", c.codes, c.meaning, _chips(c.needs)) for c in DPP_CONTROLS.values()]
    tables = {
        "chips": chip_table(),
        "resources": _resources(),
        "matrix": _matrix(),
        "dpp": Table("", [("control", "codes", "meaning", "chips"), *controls]),
        "features": Table(
            "", [("feature", "chips"), *((f"`{each.name}`", _chips(each)) for each in Feature)]
        ),
    }
    return _PAGE.format(**{name: as_markdown(table) for name, table in tables.items()})
