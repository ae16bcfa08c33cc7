"""Buffer accesses, atomics and the LDS ops in the simulator, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from support.arrays import check
from support.harness import gpu_func, gpu_module, kernel_text, mlir, run
from support.lanes import split
from support.samples import amdgpu as samples

from lanewise.hardware.chips import CHIPS

FAT, LDS = "#amdgpu.address_space<fat_raw_buffer>", "#gpu.address_space<workgroup>"
LANES = np.arange(64, dtype=np.int32)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100", "gfx1250"])
def test_load_past_either_end_gives_zero(chip):
    data, lanes = np.arange(1, 21, dtype=np.float16), LANES[: CHIPS[chip].wave]
    result = samples.buffer_load("memref<?xf16>", "f16", "indexOffset = -3 : i32").applied(
        data, lanes, chip=chip
    )
    np.testing.assert_array_equal(result.view(np.float16).ravel(), np.pad(data, (3, len(lanes) - 23)))


def test_load_follows_strides():
    data = np.arange(8 * 32, dtype=np.int8).reshape(8, 32)[:, 8:24]
    sample = samples.buffer_load("memref<8x16xi8, strided<[?, 1], offset: ?>>", "vector<2xi8>", rank=2)
    result = sample.applied(data, LANES // 8, LANES % 8 * 2, chip="gfx942")
    np.testing.assert_array_equal(result.view(np.int8), data.reshape(64, 2))


def test_store_past_the_end_is_dropped():
    whole, rows = np.zeros(256, np.float32), np.arange(256, dtype=np.float32).reshape(64, 4) + 1
    samples.buffer_write("store", "memref<?xf32>", "vector<4xf32>").applied(
        whole[:100], LANES * 4, rows, chip="gfx942"
    )
    np.testing.assert_array_equal(whole, np.pad(rows.ravel()[:100], (0, 156)))


@pytest.mark.parametrize(
    ("chip", "name", "type", "dtype", "combine"),
    [
        ("gfx942", "fadd", "f32", np.float32, np.add),
        ("gfx1030", "fadd", "f32", np.float32, np.add),
        ("gfx1100", "fadd", "vector<2xf16>", np.float16, np.add),
        ("gfx942", "fadd", "vector<2xbf16>", ml_dtypes.bfloat16, np.add),
        ("gfx950", "fadd", "vector<2xbf16>", ml_dtypes.bfloat16, np.add),
        ("gfx942", "fmax", "f32", np.float32, np.fmax),
        ("gfx1100", "fmax", "f32", np.float32, np.fmax),
        ("gfx1100", "fmax", "f64", np.float64, np.fmax),
        ("gfx942", "smax", "i32", np.int32, np.maximum),
        ("gfx942", "umin", "i32", np.uint32, np.minimum),
    ],
)
def test_atomic_in_hardware_or_in_a_loop(chip, name, type, dtype, combine):
    lanes, (count, element) = LANES[: CHIPS[chip].wave], split(type)
    random = np.random.default_rng(0)
    memory, values = (
        random.integers(-9, 9, (5, count)).astype(dtype),
        random.integers(-9, 9, (len(lanes), count)),
    )
    values, places, expected = values.astype(dtype), lanes % 6, memory.copy()  # Place 5 is past the end.
    if name == "fmax":
        values[3] = np.nan
    for place, value in zip(places[places < 5], values[places < 5]):
        expected[place] = combine(expected[place], value)
    sample = samples.buffer_write(f"atomic_{name}", f"memref<?x{element}>", type)
    sample.applied(memory.ravel(), places * count, values, chip=chip)
    np.testing.assert_array_equal(memory, expected)


def test_compare_and_swap():
    memory, before = np.arange(64.0), np.arange(64.0)
    found = samples.buffer_swap("memref<64xf64>", "f64").applied(
        memory, LANES, -before, before // 2 * 2, chip="gfx942"
    )
    np.testing.assert_array_equal(found.view(np.float64).ravel(), before)
    np.testing.assert_array_equal(memory, np.where(LANES % 2, before, -before))


@pytest.mark.parametrize(
    ("options", "layout", "valid"),
    [
        ("", ", strided<[1], offset: 8>", 40),
        ("resetOffset", "", 40),
        ("validBytes(%bytes) resetOffset", "", 10),
    ],
)
def test_fat_buffer_ends_where_its_memref_does(options, layout, valid):
    view, fat = "memref<40xi32, strided<[1], offset: 8>>", f"memref<40xi32{layout}, {FAT}>"
    body = f"""
    %lane = gpu.thread_id x
    %bytes = arith.constant 40 : i64
    %view = memref.subview %data[8][40][1] : memref<128xi32> to {view}
    %fat = amdgpu.fat_raw_buffer_cast %view {options} : {view} to {fat}
    %x = memref.load %fat[%lane] : {fat}
    memref.store %x, %out[%lane] : memref<64xi32>"""
    data, out = np.arange(128, dtype=np.int32), np.full(64, -1, np.int32)
    run(kernel_text("%data: memref<128xi32>, %out: memref<64xi32>", body), data, out, chip="gfx942")
    np.testing.assert_array_equal(out, np.pad(data[8 : 8 + valid], (0, 64 - valid)))


@pytest.mark.parametrize(("chip", "width"), [("gfx908", 1), ("gfx950", 4)])
def test_gather_to_lds_then_read_from_another_wave(chip, width):
    data, tile = f"memref<128x{width}xf32>", f"memref<128x{width}xf32, {LDS}>"
    body = f"""
    %thread = gpu.thread_id x
    %zero = arith.constant 0 : index
    %wave_bit = arith.constant 64 : index
    %last = arith.constant 127 : index
    %mirrored = arith.subi %last, %thread : index
    %wave_start = arith.andi %thread, %wave_bit : index
    amdgpu.gather_to_lds %data[%mirrored, %zero], %tile[%wave_start, %zero]
        : vector<{width}xf32>, {data}, {tile}
    amdgpu.sched_barrier allow = <none>
    amdgpu.memory_counter_wait load(0)
    amdgpu.lds_barrier
    %other = arith.xori %thread, %wave_bit : index
    %row = vector.load %tile[%other, %zero] : {tile}, vector<{width}xf32>
    vector.store %row, %out[%thread, %zero] : {data}, vector<{width}xf32>"""
    rows = np.arange(128 * width, dtype=np.float32).reshape(128, width)
    out = np.zeros_like(rows)
    text = gpu_func(f"%data: {data}, %out: {data}", body, attributions=f"workgroup(%tile: {tile})")
    run(gpu_module(text), rows, out, chip=chip, block=128)
    np.testing.assert_array_equal(out, np.roll(rows[::-1], 64, axis=0))


@pytest.mark.parametrize(("element", "dtype", "count"), [("f16", np.float16, 4), ("i8", np.int8, 8)])
def test_transpose_load(element, dtype, count):
    data, row = f"memref<64x{count}x{element}>", f"vector<{count}x{element}>"
    tile = f"{data[:-1]}, {LDS}>"
    body = f"""
    %lane = gpu.thread_id x
    %zero = arith.constant 0 : index
    %own = vector.load %data[%lane, %zero] : {data}, {row}
    vector.store %own, %tile[%lane, %zero] : {tile}, {row}
    %column = amdgpu.transpose_load %tile[%lane, %zero] : {tile} -> {row}
    vector.store %column, %out[%lane, %zero] : {data}, {row}"""
    rows = np.random.default_rng(0).integers(-128, 128, (64, count)).astype(dtype)
    out = np.zeros_like(rows)
    run(
        gpu_module(gpu_func(f"%data: {data}, %out: {data}", body, attributions=f"workgroup(%tile: {tile})")),
        rows,
        out,
        chip="gfx950",
    )
    np.testing.assert_array_equal(out, rows.reshape(4, count, 16).swapaxes(1, 2).reshape(64, count))


@pytest.mark.parametrize(("chip", "words"), [("gfx950", 20_000), ("gfx1201", 128), ("gfx908", 128)])
def test_waves_meet_at_an_lds_barrier_at_the_far_end_of_lds(chip, words):
    body = f"""
        %lds = memref.alloc() : memref<{words}xi32, 3>
        %mine = affine.apply affine_map<(t) -> ({words - 128} + t)>(%t)
        %mirror = affine.apply affine_map<(t) -> ({words - 1} - t)>(%t)
        memref.store %x, %lds[%mine] : memref<{words}xi32, 3>
        amdgpu.lds_barrier
        %y = memref.load %lds[%mirror] : memref<{words}xi32, 3>"""
    x = np.arange(128, dtype=np.int32) ** 2
    check(body, {"x": x}, {"y": x[::-1]}, chip=chip)


def test_tensor_transfers_move_a_tile_through_lds():
    tile = f"memref<4x8xf32, {LDS}>"

    def transfer(op, array, row, column):
        return f"""
        %{array}_base = amdgpu.make_dma_base %{array}[%c{row}, %c{column}], %tile[%c0, %c0]
            : memref<16x32xf32>, {tile} -> !amdgpu.tdm_base<f32>
        %{array}_tile = amdgpu.make_dma_descriptor %{array}_base globalSize [16, 32] globalStride [32, 1]
            sharedSize [4, 8] : !amdgpu.tdm_base<f32> -> !amdgpu.tdm_descriptor
        amdgpu.{op} %{array}_tile : !amdgpu.tdm_descriptor
        amdgpu.memory_counter_wait tensor(0)"""

    body = transfer("tensor_load_to_lds", "a", 2, 5) + transfer("tensor_store_from_lds", "b", 7, 1)
    a = np.arange(512, dtype=np.float32).reshape(16, 32)
    b, want = np.zeros((2, 16, 32), np.float32)
    want[7:11, 1:9] = a[2:6, 5:13]
    kernel = mlir("%a: memref<16x32xf32>, %b: memref<16x32xf32>", body, f"%tile: {tile}")
    run(kernel, a, b, chip="gfx1250", block=32)
    np.testing.assert_array_equal(b, want)
