"""The matrix table against the manuals' own formulas and LLVM's assembler, without the reference data."""

import re
import subprocess

import pytest
from support import tool
from support.matrices import form_on

from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix import matching
from lanewise.hardware.matrix_encoding import opcode
from lanewise.hardware.matrix_forms import forms, forms_taking
from lanewise.hardware.matrix_layout import ITEM, LANE, Layout

FAMILIES = list({chip.family: chip for chip in CHIPS.values() if forms(chip, chip.wave)}.values())


@pytest.mark.parametrize("chip", ["gfx908", "gfx942", "gfx950"])
def test_dense_mfma_follows_the_rule_of_the_cdna_manuals(chip):
    for each in forms(CHIPS[chip], 64):
        row = each.row
        if row.sparse or row.scale_block or row.a_type == "f64":
            continue
        per_lane = row.k * row.m * row.blocks // 64
        for block, i, k in each.a.elements():
            place = (i + row.m * (block + row.blocks * (k // per_lane)), k % per_lane)
            assert each.a.place(i, k, block) == each.b.place(k, i, block) == place
        side_by_side = -(-64 // (row.m * row.n // 4))
        stacked = 64 // side_by_side // row.n
        for block, i, j in each.d.elements():
            lane = j + row.n * (i // 4 % stacked + stacked * (block % side_by_side))
            item = i % 4 + 4 * (i // (4 * stacked) + row.m // (4 * stacked) * (block // side_by_side))
            assert each.d.place(i, j, block) == (lane, item)


@pytest.mark.parametrize(
    ("chip", "wave", "name", "operand", "lane", "expected"),
    [
        ("gfx1100", 32, "wmma.f32.16x16x16.f16", "a", 19, [(3, k) for k in range(16)]),
        ("gfx1100", 32, "wmma.f32.16x16x16.f16", "d", 19, [(i, 3) for i in range(1, 16, 2)]),
        ("gfx1100", 64, "wmma.f32.16x16x16.f16", "d", 35, [(i, 3) for i in (2, 6, 10, 14)]),
        ("gfx1201", 32, "wmma.f32.16x16x16.f16", "a", 0, [(0, k) for k in (0, 1, 2, 3, 8, 9, 10, 11)]),
        ("gfx1201", 32, "wmma.f32.16x16x16.f16", "d", 19, [(i, 3) for i in range(8, 16)]),
        ("gfx1250", 32, "wmma.f32.16x16x32.f16", "b", 17, [(k, 1) for k in (*range(8, 16), *range(24, 32))]),
        (
            "gfx950",
            64,
            "mfma.scale.f32.32x32x64.f8f6f4",
            "a",
            33,
            [(1, k) for k in (*range(16, 32), *range(48, 64))],
        ),
        ("gfx942", 64, "mfma.f64.16x16x4f64", "d", 18, [(i, 2) for i in (1, 5, 9, 13)]),
    ],
)
def test_what_one_lane_holds(chip, wave, name, operand, lane, expected):
    layout = getattr(form_on(chip, name, wave), operand)
    assert [layout.element(lane, item)[1:] for item in range(layout.items)] == expected


def test_formats_change_the_layout():
    mixed = form_on("gfx950", "mfma.scale.f32.16x16x128.f8f6f4").with_fields({"cbsz": 4, "blgp": 2})
    assert (mixed.a_type, mixed.operand_type("a"), mixed.operand_type("b")) == (
        "f4E2M1FN",
        ("i32", 4),
        ("i32", 6),
    )
    assert [mixed.a.element(16, item)[2] for item in range(32)] == list(range(32, 64))
    assert mixed.scale("a", 2).place(5, 3) == (53, 2)


def test_modifiers_move_where_inputs_are_read():
    blocks = form_on("gfx942", "mfma.f32.16x16x4f16")
    assert [blocks.a_place(1, 2, block, cbsz=1, abid=1)[0] for block in range(4)] == [17, 17, 49, 49]
    assert [blocks.b_place(2, 1, block, blgp=3)[0] for block in range(4)] == [17, 33, 49, 1]
    sparse = form_on("gfx942", "smfmac.f32.16x16x32.f16")
    assert (sparse.sparse_index(3).place(0, 0), sparse.sparse_index(3, cbsz=1).place(0, 0)) == (
        (0, 12),
        (0, 0),
    )
    high = form_on("gfx1100", "wmma.f16.16x16x16.f16").with_fields({"opsel": 1}).d
    assert [high.element(0, item) for item in range(4)] == [None, (0, 0, 0), None, (0, 2, 0)]


def test_a_layout_must_cover_its_matrix():
    Layout(16, row=LANE[:4], col=ITEM[:2] + LANE[4:]).checked(1, 16, 16, 64)
    for col, wave in ((ITEM[:2] + LANE[4:5], 64), (ITEM[:2] + LANE[3:5], 64), (ITEM[:2] + LANE[4:], 32)):
        with pytest.raises(AssertionError):
            Layout(16, row=LANE[:4], col=col).checked(1, 16, 16, wave)


def test_lookups_know_the_fp8_families():
    def names(chip, element):
        return [
            each.row.name for each in forms_taking(CHIPS[chip], 64, element, element) if not each.row.sparse
        ]

    assert names("gfx942", "f8E4M3FNUZ") == ["mfma.f32.32x32x16.fp8.fp8", "mfma.f32.16x16x32.fp8.fp8"]
    assert names("gfx942", "f8E4M3FN") == names("gfx950", "f8E4M3FNUZ") == []
    assert [row.name for row in matching("wmma", 16, 16, 16, "ui8", "si8", "i32")] == [
        "wmma.i32.16x16x16.iu8"
    ] * 2


def assembly(each):
    def registers(first, count, file="v"):
        return f"{file}[{first}:{first + count - 1}]"

    file = "a" if each.chip.registers.accumulators == "separate" else "v"
    result = registers(0, (each.c if each.row.sparse else each.d).registers, file)
    third = (
        registers(128, each.sparse_index().registers)
        if each.row.sparse
        else registers(0, each.c.registers, file)
    )
    scales = [registers(130, 32 // each.row.scale_block)] * 2 if each.row.scale_block else []
    return f"{each.mnemonic} " + ", ".join(
        [result, registers(64, each.a.registers), registers(96, each.b.registers), third, *scales]
    )


@pytest.mark.parametrize(
    ("chip", "wave"), [(chip, wave) for chip in FAMILIES for wave in chip.waves], ids=str
)
def test_mnemonics_register_counts_and_opcodes_agree_with_llvms_assembler(chip, wave):
    every = forms(chip, wave)
    flags = ["-triple=amdgcn", f"-mcpu={chip}", f"-mattr=+wavefrontsize{wave}", "-show-encoding"]
    done = subprocess.run(
        [tool("llvm-mc-22"), *flags], input="\n".join(map(assembly, every)), capture_output=True, text=True
    )
    assert done.stderr == ""
    found = [
        (name, int(code.split(",")[-6], 16))
        for name, code in re.findall(r"(v_\w+) .*encoding: \[(.*)\]", done.stdout)
    ]
    mask = 0x7F if chip.wave == 64 else 0xFF
    assert [(name, code & mask) for name, code in found] == [(each.mnemonic, opcode(each)) for each in every]


@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
def test_cycles_agree_with_llvms_scheduling_model(chip):
    # llvm-mca gives a scaled instruction one figure, whatever its formats.
    every = [each for each in forms(CHIPS[chip], 64) if not each.row.scale_block]
    command = [
        tool("llvm-mca-22"),
        "-mtriple=amdgcn",
        f"-mcpu={chip}",
        "-iterations=1",
        "-resource-pressure=0",
    ]
    done = subprocess.run(command, input="\n".join(map(assembly, every)), capture_output=True, text=True)
    passes = re.findall(r"^ *\d+ +\d+ +(\d+)\.00 .*v_", done.stdout, re.MULTILINE)
    assert [4 * int(count) for count in passes] == [each.cycles for each in every]
