"""The amdgpu-* passes and canonical forms: what each removes, and that the kernel computes the same."""

import numpy as np
import pytest
from support.harness import gpu_func, run
from support.samples import amdgpu as samples
from support.samples.amdgpu import Sample, after

FAT, LDS = "#amdgpu.address_space<fat_raw_buffer>", "#gpu.address_space<workgroup>"


def rewritten(parameters, body, name, options="", attributions=""):
    prologue = "%lane = gpu.thread_id x\n%zero = arith.constant 0 : index\n"
    text = gpu_func(parameters, prologue + body, attributions=attributions)
    return after(f"gpu.module @m {{{text}}}", name, options)


def test_atomic_is_emulated_only_where_missing_and_also_inside_a_branch():
    body = """
    %first = arith.constant 0 : i32
    %limit = arith.constant 9 : index
    %low = arith.cmpi ult, %lane, %limit : index
    %x = memref.load %values[%lane] : memref<64xf32>
    scf.if %low {
      amdgpu.raw_buffer_atomic_fmax %x -> %top[%first] : f32 -> memref<1xf32>, i32
    }"""
    parameters = "%values: memref<64xf32>, %top: memref<1xf32>"
    kept, emulated = (
        rewritten(parameters, body, "amdgpu-emulate-atomics", f"chipset={chip}")
        for chip in ("gfx1100", "gfx942")
    )
    assert "cmpswap" not in kept and "fmax" not in emulated
    values, top = np.random.default_rng(0).random(64, np.float32), np.zeros(1, np.float32)
    run(emulated, values, top)
    assert top[0] == values[:9].max()


@pytest.mark.parametrize(
    ("view", "type", "indices", "pick"),
    [
        (
            "subview %data[3, 1] [1, 64] [1, 2] : memref<4x256xf32> to",
            "memref<64xf32, strided<[2], offset: 769>>",
            "%lane",
            lambda data: data[3, 1:129:2],
        ),
        (
            "expand_shape %data [[0], [1, 2]] output_shape [4, 64, 4] : memref<4x256xf32> into",
            "memref<4x64x4xf32>",
            "%zero, %lane, %zero",
            lambda data: data[0, ::4],
        ),
        (
            "collapse_shape %data [[0, 1]] : memref<4x256xf32> into",
            "memref<1024xf32>",
            "%square",
            lambda data: data.ravel()[np.arange(64) ** 2 % 1024],
        ),
    ],
    ids=["subview", "expand", "collapse"],
)
def test_gather_reads_the_same_elements_behind_a_view(view, type, indices, pick):
    tile = f"memref<64xf32, {LDS}>"
    body = f"""
    %square = affine.apply affine_map<()[s0, s1] -> ((s0 * s1) mod 1024)>()[%lane, %lane]
    %view = memref.{view} {type}
    amdgpu.gather_to_lds %view[{indices}], %tile[%zero] : f32, {type}, {tile}
    amdgpu.memory_counter_wait load(0)
    %x = memref.load %tile[%lane] : {tile}
    memref.store %x, %out[%lane] : memref<64xf32>"""
    parameters = "%data: memref<4x256xf32>, %out: memref<64xf32>"
    text = rewritten(parameters, body, "amdgpu-fold-memrefs-ops", attributions=f"workgroup(%tile: {tile})")
    assert "gather_to_lds %arg0[" in text
    data, out = np.arange(1024, dtype=np.float32).reshape(4, 256), np.zeros(64, np.float32)
    run(text, data, out)
    np.testing.assert_array_equal(out, pick(data))


@pytest.mark.parametrize("size", ["101", "?"])
def test_masked_load_from_a_buffer_that_ends_inside_a_word(size):
    data, fat = f"memref<{size}xi8>", f"memref<{size}xi8, {FAT}>"
    body = f"""
    %fat = amdgpu.fat_raw_buffer_cast %data : {data} to {fat}
    %start = affine.apply affine_map<()[s0] -> (s0 * 4)>()[%lane]
    %left = affine.apply affine_map<()[s0] -> (101 - s0)>()[%start]
    %mask = vector.create_mask %left : vector<4xi1>
    %other = arith.constant dense<-1> : vector<4xi8>
    %x = vector.maskedload %fat[%start], %mask, %other : {fat}, vector<4xi1>, vector<4xi8> into vector<4xi8>
    vector.store %x, %out[%start] : memref<256xi8>, vector<4xi8>"""
    text = rewritten(f"%data: {data}, %out: memref<256xi8>", body, "amdgpu-maskedload-to-load")
    assert "vector.load" in text
    values, out = np.arange(101, dtype=np.int8), np.zeros(256, np.int8)
    run(text, values, out)
    np.testing.assert_array_equal(out, np.pad(values, (0, 155), constant_values=-1))


def test_mask_of_one_condition_becomes_a_branch():
    types = "memref<?xf32>, vector<1xi1>, vector<1xf32>"
    body = f"""
    %size = memref.dim %data, %zero : memref<?xf32>
    %inside = arith.cmpi ult, %lane, %size : index
    %mask = vector.broadcast %inside : i1 to vector<1xi1>
    %ones = arith.constant dense<1.0> : vector<1xf32>
    %x = vector.maskedload %data[%lane], %mask, %ones : {types} into vector<1xf32>
    %y = arith.addf %x, %ones : vector<1xf32>
    vector.maskedstore %data[%lane], %mask, %y : {types}"""
    text = rewritten("%data: memref<?xf32>", body, "amdgpu-maskedload-to-load")
    assert "masked" not in text
    data = np.arange(64, dtype=np.float32)
    run(text, data[:40])
    np.testing.assert_array_equal(data, np.arange(64) + (np.arange(64) < 40))


@pytest.mark.parametrize(("flag", "layout", "offset"), [("", ", offset: ?", 5), ("resetOffset", "", 0)])
def test_metadata_is_read_from_the_source_of_a_cast(flag, layout, offset):
    view, fat = "memref<3xi64, strided<[2], offset: ?>>", f"memref<3xi64, strided<[2]{layout}>, {FAT}>"
    body = f"""
    %five = arith.constant 5 : index
    %view = memref.subview %out[%five] [3] [2] : memref<16xi64> to {view}
    %fat = amdgpu.fat_raw_buffer_cast %view {flag} : {view} to {fat}
    %base, %offset, %size, %stride = memref.extract_strided_metadata %fat
        : {fat} -> memref<i64, {FAT}>, index, index, index
    %all = vector.from_elements %offset, %size, %stride : vector<3xindex>
    %numbers = arith.index_cast %all : vector<3xindex> to vector<3xi64>
    vector.store %numbers, %out[%zero] : memref<16xi64>, vector<3xi64>"""
    text = rewritten("%out: memref<16xi64>", body, "amdgpu-resolve-strided-metadata")
    assert "fat_raw_buffer" not in text
    out = np.zeros(16, np.int64)
    run(text, out)
    assert out[:3].tolist() == [offset, 3, 2]


@pytest.mark.parametrize(
    ("memref", "position", "attributes", "folds"),
    [
        ("memref<4xf32>", 4, "", True),
        ("memref<4xf32>", 3, "", False),
        ("memref<4xf32>", 3, "indexOffset = 1 : i32", True),
        ("memref<4xf32>", 4, "boundsCheck = false", False),
        ("memref<4xf32>", 2**30, "", False),  # The byte offset wraps to zero.
        ("memref<4xf32, strided<[8], offset: 9>>", 3, "", False),
        ("memref<4xf32, strided<[8], offset: 9>>", 4, "", True),
    ],
)
def test_only_an_access_past_the_end_is_folded(memref, position, attributes, folds):
    text = f"""func.func @f(%a: {memref}) -> f32 {{
      %b = arith.constant {position} : i32
      {samples.buffer_load(memref, "f32", attributes).statement()}
      return %r : f32 }}"""
    assert ("raw_buffer_load" not in after(text, "canonicalize")) == folds


def test_neighbouring_waits_and_barriers_merge():
    ops = ["memory_counter_wait load(3) ds(1)", "memory_counter_wait load(2) exp(4)", *["lds_barrier"] * 3]
    body = "\n".join(Sample(op).statement() for op in (*ops, "memory_counter_wait ds(0)"))
    lines = after(f"func.func @f() {{ {body} \n return }}", "canonicalize").split("amdgpu.")[1:]
    assert [line.split("\n")[0] for line in lines] == [
        "memory_counter_wait load(2) ds(1) exp(4)",
        "lds_barrier",
        "memory_counter_wait ds(0)",
    ]


@pytest.mark.parametrize(("inserted_at", "selected"), [(0, 3), (1, None)])
def test_scale_is_selected_in_place_only_if_it_is_the_one_that_was_moved(inserted_at, selected):
    scales, data = "vector<4xf8E8M0FNU>", "vector<32xf4E2M1FN>"
    text = f"""func.func @f(%all: vector<2x3xf8E8M0FNU>, %b: {scales}, %x: {data}, %c: vector<4xf32>)
        -> vector<4xf32> {{
      %last = vector.extract %all[1, 2] : f8E8M0FNU from vector<2x3xf8E8M0FNU>
      %a = vector.insert %last, %b[{inserted_at}] : f8E8M0FNU into {scales}
      %d = amdgpu.scaled_mfma 16x16x128 (%a[0] * %x) * (%b[0] * %x) + %c
          : {scales}, {data}, {scales}, {data}, vector<4xf32>
      return %d : vector<4xf32> }}"""
    output = after(text, "canonicalize")
    assert ("offsets = [2]" in output and f"[{selected}] *" in output) == bool(selected)
    assert ("vector.insert" in output) != bool(selected)
