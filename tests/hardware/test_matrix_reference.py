"""The matrix table against AMD's matrix instruction calculator and Triton's layout code."""

import gzip
import json

import pytest
from support import shared

import lanewise as lw
from lanewise.hardware.chips import CHIPS
from lanewise.hardware.matrix_forms import forms

CALCULATOR = json.loads(gzip.decompress(shared("hardware/matrix-layouts.json.gz").read_bytes()))
TRITON = json.loads(gzip.decompress(shared("hardware/triton-layouts-gfx950-gfx1250.json.gz").read_bytes()))
CHIP_OF = {arch: CHIPS[name] for name, arch in CALCULATOR["chips"].items() if name in CHIPS}
TYPE_NAMES = {"fp64": "f64", "fp32": "f32", "fp16": "f16", "int8": "i8", "int32": "i32"}


def by_mnemonic(arch, wave):
    return {form.mnemonic: form for form in reversed(forms(CHIP_OF[arch], int(wave)))}


def held(table):
    """{(lane, slot): element} of the slots in use."""
    return {(lane, slot): cell for lane, row in enumerate(table) for slot, cell in enumerate(row) if cell}


def ours(layout, pairs=False):
    """The calculator gives a pair of sparse values one slot, named by the first dense column of its four."""
    step = 2 if pairs else 1
    return {
        (lane, item // step): [block, row, col * step]
        for block, row, col in layout.elements()
        if col % step == 0
        for lane, item in layout.places(row, col, block)
    }


@pytest.mark.parametrize("arch", CHIP_OF)
def test_every_instruction_agrees_with_the_calculator(arch):
    for wave in CHIP_OF[arch].waves:
        table = by_mnemonic(arch, wave)
        assert set(table) == set(CALCULATOR["archs"][arch])
        for mnemonic, facts in CALCULATOR["archs"][arch].items():
            form = table[mnemonic]
            row = form.row
            assert [row.m, row.n, row.k, row.blocks, row.sparse, form.cycles, form.operations] == [
                facts[key] for key in ("m", "n", "k", "blocks", "sparse", "cycles", "ops")
            ], mnemonic
            for name in "abd":
                theirs = facts[f"{name}_type"].removeprefix("amd_")
                assert getattr(row, f"{name}_type") == TYPE_NAMES.get(theirs, theirs), mnemonic
            for name, operand in facts["waves"][str(wave)].items():
                layout = form.sparse_index() if name == "index" else getattr(form, name.lower())
                pairs = row.sparse and name in ("A", "index")
                assert layout.width * (1 + pairs) == operand["slot_bits"], (mnemonic, name)
                assert ours(layout, pairs) == held(operand["map"]), (mnemonic, name)
            limits = form.field_limits
            allowed = {
                "cbsz_abid": limits.get("cbsz"),
                "blgp": limits.get("blgp"),
                "cd_opsel": limits.get("opsel"),
            }
            assert {name for name, limit in allowed.items() if limit} == set(facts["modifiers"]) - {"neg"}


@pytest.mark.parametrize("arch", CHIP_OF)
def test_the_pictures_give_the_calculators_answers(arch):
    """Its slots, as bits of a lane. A sparse slot stands for four dense columns."""
    for mnemonic, facts in CALCULATOR["archs"][arch].items():
        for wave, operands in facts["waves"].items():
            picture = lw.layout(arch, mnemonic, wave=int(wave), dense=True)
            for name, operand in operands.items():
                bits, columns = operand["slot_bits"], 4 if facts["sparse"] and name in ("A", "index") else 1
                expected = {
                    (lane, slot, block, row, col + step)
                    for (lane, slot), (block, row, col) in held(operand["map"]).items()
                    for step in range(columns)
                }
                found = {(s.lane, s.start // bits, s.block, s.row, s.col) for s in picture.held(name)}
                assert found == expected, (mnemonic, wave, name)


@pytest.mark.parametrize(
    "sample", CALCULATOR["samples"], ids=lambda s: f"{s['instruction']}-{s['modifiers']}"
)
def test_modifiers_agree_with_the_calculator(sample):
    form, fields = by_mnemonic(sample["arch"], sample["wave"])[sample["instruction"]], sample["modifiers"]
    if sample["operand"] == "index":
        found = ours(
            form.sparse_index(fields.get("abid", fields.get("opsel")), fields.get("cbsz", 0)), pairs=True
        )
    elif sample["operand"] == "D":
        found = ours(form.with_fields(fields).d)
    else:
        layout, place = (form.a, form.a_place) if sample["operand"] == "A" else (form.b, form.b_place)
        found = {}
        for block, row, col in layout.elements():
            found.setdefault(place(row, col, block, **fields), []).append([block, row, col])
    expected = held(sample["map"])
    assert found == (
        {place: sorted(cell) for place, cell in expected.items()} if sample.get("multi") else expected
    )


@pytest.mark.parametrize(
    ("chip", "label"), [(c, label) for c in ("gfx950", "gfx1250") for label in TRITON[c]]
)
def test_newer_chips_agree_with_triton(chip, label):
    shape, kind = label.split()[:2]
    types = {"16-bit": ("f16", "bf16"), "8-bit": ("fp8", "bf8", "iu8")}.get(kind, (kind,))
    found = [
        form
        for form in forms(CHIPS[chip], CHIPS[chip].wave)
        if form.row.shape == shape and form.row.a_type in types and not form.row.sparse
    ]
    assert found
    expected = TRITON[chip][label]
    for form in found:
        for name in "ABD":
            assert ours(getattr(form, name.lower())) == held(expected[name]), (form.mnemonic, name)
        if form.row.scale_block == 32:
            # Triton fills both halves of a wave32 with the scales, so either selector finds them.
            selectors = range(2 if chip == "gfx1250" else 1)
            scales = {k: v for select in selectors for k, v in ours(form.scale("a", select)).items()}
            assert scales == held(expected["scaleA"])
