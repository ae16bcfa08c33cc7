"""convert-amdgpu-to-rocdl gives the text that MLIR 22 gives where that is right, and refuses what it refuses.

tests/lowering/test_right_values.py has the cases in which it is wrong.
"""

import re
import subprocess
from itertools import product

import pytest
from support import tool
from support.lanes import split
from support.samples import amdgpu as samples
from support.samples.amdgpu import Sample, after

import lanewise as lw
from lanewise.hardware.chips import CHIPS

FAMILIES = "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"
WIDE, OCP = ("f32", "f16", "bf16"), ("f8E4M3FN", "f8E5M2")


def normal(text):
    """Values are renumbered by first use, and casts left out: MLIR orders those by when it needs them."""
    casts = dict(re.findall(r"(%\d+) = builtin.unrealized_conversion_cast (%arg\d+) :", text))
    lines = [line for line in text.splitlines() if not re.search(r"conversion_cast|^\s*(module|}|$)", line)]
    names = {}
    body = re.sub(
        r"%\d+", lambda m: casts.get(m[0]) or names.setdefault(m[0], f"%v{len(names)}"), "\n".join(lines)
    )
    return " ".join(body.split())


def without_size_check(text):
    """The constant, comparison and branch before a trap, and the blocks around it."""
    return re.sub(r".*constant\(4294967295 .*\n.*icmp.*\n.*cond_br.*\n(.*\n){4}", "", text)


def ours(sample, chip):
    try:
        lowered = after(sample.function(), "convert-amdgpu-to-rocdl", f"chipset={chip}")
        return normal(without_size_check(lowered))
    except lw.CompileError as error:
        assert "internal error" not in str(error) and error.location.line == samples.OP_LINE
        return ""


def compare(cases, chip):
    command = [tool("mlir-opt-22"), "--split-input-file", f"--convert-amdgpu-to-rocdl=chipset={chip}"]
    text = "\n// -----\n".join(sample.function() for sample in cases)
    outputs = subprocess.run(command, input=text, capture_output=True, text=True).stdout.split("// -----")
    assert len(outputs) == len(cases)
    for sample, theirs in zip(cases, outputs):
        assert ours(sample, chip) == normal(theirs), sample.text


def every_matrix_op():
    cases = {}
    for chip in FAMILIES:
        for wave in CHIPS[chip].waves:
            for form in samples.matrix_forms(chip, wave):
                cases[samples.matrix_sample(form)] = cases[samples.matrix_sample(form, scaled=False)] = form
    return cases


@pytest.mark.parametrize("chip", FAMILIES)
def test_matrix_ops_of_every_chip(chip):
    # On gfx950, MLIR passes bf16 to the sparse intrinsics of gfx942, which take i16.
    cases = [
        sample
        for sample, form in every_matrix_op().items()
        if not (chip == "gfx950" and form.row.sparse and form.a_type == "bf16" and form.a.items == 4)
    ]
    compare(cases, chip)


@pytest.mark.parametrize("chip", ["gfx90a", "gfx950", "gfx1100", "gfx1201", "gfx1250"])
def test_matrix_modifiers(chip):
    modifiers = {
        "mfma": ["cbsz = 1 : i32, abid = 1 : i32", "negateA, negateC", "negateB", "reducePrecision"],
        "smfmac": ["cbsz = 1 : i32, abid = 1 : i32", "cbsz = 1 : i32, abid = 7 : i32"],
        "wmma": ["clamp", "unsignedA", "unsignedB, clamp", "subwordOffset = 1 : i32"],
    }
    forms = [form for form in samples.matrix_forms(chip, CHIPS[chip].wave) if form.a_type != "bf16"]
    cases = [
        samples.matrix_sample(form, modifier, scaled=False)
        for form in forms
        for modifier in modifiers[form.row.kind]
        if not (form.row.scale_block and form.row.kind == "wmma")
        and not (form.a_type == "xf32" and modifier == "reducePrecision")
    ]
    cases += [
        samples.matrix_sample(
            form, "unsignedA, unsignedB" * (form.a_type[:2] == "iu"), "bcast_third_16", False, "ui"
        )
        for form in forms
    ]
    compare(cases, chip)


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1201", "gfx1250"])
def test_8_bit_floats(chip):
    cases = []
    for small, existing in product(CHIPS[chip].fp8, (False, True)):
        cases += [samples.trunc_fp8(small, word, existing) for word in range(2)]
        cases += [samples.stochastic_fp8(small, index, existing) for index in range(4)]
        sources = small, f"vector<1x{small}>", f"vector<3x{small}>", f"vector<4x{small}>"
        cases += [samples.ext_fp8(*each) for each in product(sources, range(4), ["f32"])]
        cases += [samples.ext_fp8(*each) for each in product(sources, range(2), ["vector<2xf32>"])]
    compare(cases, chip)


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1250"])
def test_scaled_conversions(chip):
    cases = []
    for small, wide, index in product((*OCP, "f4E2M1FN"), WIDE, range(4)):
        if index > 1 and small in OCP:
            continue
        cases += [samples.scaled_ext(count, small, index, wide) for count in (1, 3, 4, 8)]
        cases += [
            samples.scaled_trunc(count, wide, index, small, keep) for count in (1, 2) for keep in (0, 1)
        ]
    for small, wide in zip((*OCP, "f6E2M3FN", "f6E3M2FN", "f4E2M1FN"), WIDE * 2):
        cases += [
            samples.scaled_ext_matrix(small, wide, 32, 0, byte)
            for byte in (0, 2)
            if not byte or small not in OCP  # where MLIR is right
        ]
    compare(cases, chip)


def test_cross_lane_ops():
    kinds = (
        "quad_perm([3, 0, 2, 1]) | row_shl(3 : i32) | row_shr(15 : i32) | row_ror(1 : i32) | wave_shl"
        "| wave_shr | wave_ror | wave_rol(unit) | row_mirror | row_half_mirror | row_bcast_15 | row_bcast_31"
        "| row_shl(16 : i32) | quad_perm([0, 1, 2]) | row_mirror(1 : i32)"
    )
    scalars = "i1", "i4", "i8", "f8E5M2", "bf16", "f16", "i32", "f32", "i64", "f64"
    masks = "row_mask = 10 : i32, bank_mask = 3 : i32, bound_ctrl = true"
    cases = [samples.dpp(kind, type, masks) for kind, type in product(kinds.split("|"), scalars)]
    for type in *scalars, "i128", "vector<3xi8>", "vector<1xf32>", "vector<8xf16>":
        cases += [
            samples.swizzle("28 1 2", type),
            *(samples.permlane_swap(size, type) for size in (8, 16, 32)),
        ]
    compare(cases, "gfx950")


@pytest.mark.parametrize("chip", ["gfx803", "gfx908", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250"])
def test_buffers_and_waits(chip):
    cases = [Sample("lds_barrier"), Sample("sched_barrier allow = <salu|ds_read>")]
    for counts in "", "load(60) ds(9)", "load(17) exp(1)", "ds(60) exp(9)", "tensor(1)" * (chip != "gfx1201"):
        cases.append(Sample(f"memory_counter_wait {counts}"))
    for type in "i8", "bf16", "f64", "vector<2xi8>", "vector<3xf32>", "vector<8xf16>", "vector<8xf32>":
        element = split(type)[1]
        for shape in "?x8x{}", "4x8x{}, strided<[16, 1], offset: 3>", "?x?x{}, strided<[?, ?], offset: ?>, 1":
            memref = f"memref<{shape.format(element)}>"
            cases.append(samples.buffer_load(memref, type, "indexOffset = 2 : i32", rank=2))
        cases.append(samples.buffer_write("store", f"memref<64x{element}>", type, "boundsCheck = false"))
    for options in "", "validBytes(%b) boundsCheck(false)", "cacheSwizzleStride(%c) boundsCheck(false)":
        source, space = "memref<8xf16, strided<[2]>", "#amdgpu.address_space<fat_raw_buffer>"
        text = f"fat_raw_buffer_cast %a {options} : {source}> to {source}, {space}>"
        cases.append(Sample(text, (f"{source}>", "i64", "i14"), "memref"))
    for type in "i8", "f32", "f64", "vector<3xf32>", "vector<4xf32>":
        memrefs = "memref<?x8xf32, 1>", "memref<64xf32, 3>"
        cases.append(
            Sample(f"gather_to_lds %a[%c, %c], %b[%c] : {type}, {', '.join(memrefs)}", (*memrefs, "index"))
        )
    compare(cases, chip)


def test_tensor_descriptors():
    options = (
        "",
        "padShared(%c every %c) atomicBarrier(%f[%b] : memref<8xi64, 3>)",
        "iterate %b, %c, %b",
    )
    others = "index", "i32", "vector<16xi1>", "i1", "memref<8xi64, 3>"
    cases = []
    for rank, option, element in product(range(1, 7), options, ("i8", "f64")):
        sizes, strides = [*map(str, range(11, 10 + rank)), "%b"], ["%b", *map(str, range(21, 26))][: rank - 1]
        tile = f"globalSize [{', '.join(sizes)}] globalStride [{', '.join([*strides, '1'])}]"
        tile += f" sharedSize {[36, 35, 33, 33, 32, 31][-rank:]} {option}"
        # MLIR gives a tile of three dimensions a fourth size, unless iteration takes its place.
        if rank > 3 if "iterate" in option else rank == 3:
            continue
        base, result = f"!amdgpu.tdm_base<{element}>", "!amdgpu.tdm_descriptor"
        cases.append(Sample(f"make_dma_descriptor %a {tile} : {base} -> {result}", (base, *others), result))
        for count, index in (3, "i32"), (8, "i32"), (5, "i16"), (16, "i16"):
            if "iterate" in option:
                break
            base, rows = f"!amdgpu.tdm_gather_base<{element}, {index}>", f"vector<{count}x{index}>"
            text = f"make_gather_dma_descriptor %a[%g] {tile} : {base}, {rows} -> {result}"
            cases.append(Sample(text, (base, *others, rows), result))
    compare(cases, "gfx1250")
