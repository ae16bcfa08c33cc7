import ml_dtypes
import numpy as np
import pytest
from support.arrays import LANES, check, random, refusal, run_on

import lanewise as lw
from lanewise.passes.pipeline import lower
from lanewise.target import make_target

T = np.arange(LANES)
LDS = "#gpu.address_space<workgroup>"


def test_views_address_what_numpy_views_do():
    x = random((LANES, 4, 6))
    body = """
        %any = memref.cast %x_all : !x_all to memref<?x?x?xi32>
        %mine = memref.subview %any[%t, 1, %c1] [1, 2, %c3] [1, 2, %c2]
            : memref<?x?x?xi32> to memref<2x?xi32, strided<[?, ?], offset: ?>>
        %strided = memref.load %mine[%c1, %c2] : memref<2x?xi32, strided<[?, ?], offset: ?>>
        %turned = memref.transpose %mine (i, j) -> (j, i)
            : memref<2x?xi32, strided<[?, ?], offset: ?>> to memref<?x2xi32, strided<[?, ?], offset: ?>>
        %transposed = memref.load %turned[%c2, %c0] : memref<?x2xi32, strided<[?, ?], offset: ?>>
        %flat = memref.collapse_shape %any [[0], [1, 2]] : memref<?x?x?xi32> into memref<?x?xi32>
        %collapsed = memref.load %flat[%t, %c8] : memref<?x?xi32>
        %rows = memref.dim %flat, %c0 : memref<?x?xi32>
        %folded = memref.expand_shape %flat [[0], [1, 2]] output_shape [%rows, 3, %c8]
            : memref<?x?xi32> into memref<?x3x?xi32>
        %expanded = memref.load %folded[%t, %c2, %c1] : memref<?x3x?xi32>
        %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %mine
            : memref<2x?xi32, strided<[?, ?], offset: ?>> -> memref<i32>, index, index, index, index, index
        %again = memref.reinterpret_cast %base to offset: [%offset], sizes: [%sizes#1], strides: [%strides#1]
            : memref<i32> to memref<?xi32, strided<[?], offset: ?>>
        %reinterpreted = memref.load %again[%c1] : memref<?xi32, strided<[?], offset: ?>>
        %shape = memref.alloca() : memref<2xindex>
        memref.store %rows, %shape[%c0] : memref<2xindex>
        memref.store %c4, %shape[%c1] : memref<2xindex>
        %narrow = memref.reshape %any(%shape) : (memref<?x?x?xi32>, memref<2xindex>) -> memref<?x?xi32>
        %reshaped = memref.load %narrow[%t, %c1] : memref<?x?xi32>
        %axis = arith.remui %t, %c3 : index
        %dim = memref.dim %any, %axis : memref<?x?x?xi32>
        %size = arith.index_cast %dim : index to i64
        %unranked = memref.cast %any : memref<?x?x?xi32> to memref<*xi32>
        %ranked = memref.cast %unranked : memref<*xi32> to memref<?x4x6xi32>
        %aligned = memref.assume_alignment %ranked, 4 : memref<?x4x6xi32>
        %global = memref.memory_space_cast %aligned : memref<?x4x6xi32> to memref<?x4x6xi32, 1>
        %recast = memref.load %global[%t, %c3, %c5] : memref<?x4x6xi32, 1>"""
    mine = x[:, 1::2, 1::2]
    expected = {
        **{"strided": mine[:, 1, 2], "transposed": mine[:, 0, 2], "reinterpreted": mine[:, 0, 1]},
        **{"collapsed": x.reshape(LANES, -1)[:, 8], "expanded": x.reshape(LANES, 3, 8)[:, 2, 1]},
        **{"size": np.array(x.shape)[T % 3], "recast": x[:, 3, 5], "reshaped": x.reshape(-1, 4)[T, 1]},
    }
    check(body, {"x": x}, expected)


def test_negative_strides():
    x, y = random((LANES, 3)), np.zeros(LANES, np.int32)
    body = "%v = memref.load %x[%t, %c2] : !x \n memref.store %v, %y[%t] : !y"
    module = run_on(
        body, {"x": x[::-1, ::-1], "y": y}, types={"x": "memref<?x?xi32, strided<[?, ?], offset: ?>>"}
    )
    assert y.tolist() == x[::-1, 0].tolist()
    lower(module, make_target("gfx942"))
    assert "nuw" not in str(module).partition("llvm.load")[0]


def test_globals_stack_and_copies():
    x, pick = random((LANES, 2, 3)), random(LANES, np.int64, 0, 3, seed=1)
    before = """
        memref.global "private" constant @table : memref<2x3xf32> = dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.5]]>
        memref.global @answer : memref<i32> = dense<42>"""
    body = """
        %i = arith.index_cast %pick : i64 to index
        %table = memref.get_global @table : memref<2x3xf32>
        %entry = memref.load %table[%c1, %i] : memref<2x3xf32>
        %one = memref.get_global @answer : memref<i32>
        %answer = memref.load %one[] : memref<i32>
        %mine = memref.subview %x_all[%t, 0, 0] [1, 2, 3] [1, 1, 1]
            : !x_all to memref<2x3xi32, strided<[3, 1], offset: ?>>
        %copied = scf.for %round = %c0 to %c2 step %c1 iter_args(%unused = %answer) -> i32 {
          %stack = memref.alloca() : memref<2x3xi32>
          %private = memref.alloc() : memref<2x3xi32, #gpu.address_space<private>>
          memref.copy %mine, %stack : memref<2x3xi32, strided<[3, 1], offset: ?>> to memref<2x3xi32>
          memref.copy %stack, %private : memref<2x3xi32> to memref<2x3xi32, #gpu.address_space<private>>
          %v = memref.load %private[%round, %i] : memref<2x3xi32, #gpu.address_space<private>>
          memref.dealloc %private : memref<2x3xi32, #gpu.address_space<private>>
          scf.yield %v : i32
        }"""
    expected = {
        "entry": np.float32([4, 5, 6.5])[pick],
        "answer": np.full(LANES, 42, np.int32),
        "copied": x[T, 1, pick],
    }
    check(body, {"x": x, "pick": pick}, expected, before=before)


def test_workgroup_allocations_are_lds_that_a_loop_can_swap():
    x, y = random(LANES), np.zeros(LANES, np.int32)
    body = """
        %bytes = memref.alloc() : memref<512xi8, #lds>
        %c256 = arith.constant 256 : index
        %ping = memref.view %bytes[%c256][] : memref<512xi8, #lds> to !tile
        %pong = memref.alloc() : !tile
        %first = memref.load %x[%t] : !x
        memref.store %first, %ping[%t] : !tile
        %next = affine.apply affine_map<()[t] -> ((t + 1) mod 64)>()[%t]
        %last:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%from = %ping, %to = %pong) -> (!tile, !tile) {
          gpu.barrier
          %v = memref.load %from[%next] : !tile
          memref.store %v, %to[%t] : !tile
          scf.yield %to, %from : !tile, !tile
        }
        %rotated = memref.load %last#0[%t] : !tile
        memref.store %rotated, %y[%t] : !y
        memref.dealloc %pong : !tile""".replace("#lds", LDS)
    module = run_on(body, {"x": x, "y": y}, types={"tile": f"memref<64xi32, {LDS}>"})
    assert y.tolist() == np.roll(x, -3).tolist()
    assert lw.compile(module, chip="gfx942").kernels["main"].lds_bytes == 512 + 256


def test_dynamic_shared_memory():
    x = random(LANES)
    body = f"""
        %bytes = gpu.dynamic_shared_memory : memref<?xi8, {LDS}>
        %tile = memref.view %bytes[%c8][] : memref<?xi8, {LDS}> to memref<64xi32, {LDS}>
        memref.store %x, %tile[%t] : memref<64xi32, {LDS}>
        gpu.barrier
        %other = affine.apply affine_map<()[t] -> (63 - t)>()[%t]
        %y = memref.load %tile[%other] : memref<64xi32, {LDS}>"""
    check(body, {"x": x}, {"y": x[::-1]}, lds_bytes=264)


ATOMICS = {
    np.int32: {
        **{"addi": np.add, "muli": np.multiply, "maxs": np.maximum, "mins": np.minimum},
        **{"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor},
    },
    np.uint32: {"maxu": np.maximum, "minu": np.minimum},
    np.float32: {"addf": np.add, "maximumf": np.maximum, "minnumf": np.minimum, "mulf": np.multiply},
}


@pytest.mark.parametrize("dtype", ATOMICS)
def test_atomics(dtype):
    kinds, element = ATOMICS[dtype], "f32" if dtype is np.float32 else "i32"
    x = random(LANES) | 1 if element == "i32" else np.random.default_rng(0).choice([-1, 0.5, 1, 2], LANES)
    x, cells = x.astype(dtype), np.ones(len(kinds), dtype)
    lines = [
        f"%r{n} = memref.atomic_rmw {kind} %v, %cells[%c{n}] : ({element}, !cells) -> {element}"
        for n, kind in enumerate(kinds)
    ]
    module = run_on("\n".join(["%v = memref.load %x[%t] : !x", *lines]), {"x": x, "cells": cells})
    assert cells.tolist() == [rule.reduce(x, initial=1, dtype=dtype) for rule in kinds.values()]
    assert lw.compile(module, chip="gfx942").hsaco


def test_a_generic_atomic_gives_each_thread_a_different_old_value():
    cell, seen = np.zeros((), np.float32), np.zeros(2 * LANES, np.float32)
    body = """
        %old = memref.generic_atomic_rmw %cell[] : !cell {
        ^bb0(%current: f32):
          %three = arith.constant 3.0 : f32
          %new = arith.addf %current, %three : f32
          memref.atomic_yield %new : f32
        }
        memref.store %old, %seen[%t] : !seen"""
    run_on(body, {"cell": cell, "seen": seen}, block=len(seen))
    assert cell == 3 * len(seen) and sorted(seen) == list(range(0, 3 * len(seen), 3))


@pytest.mark.parametrize(("dtype", "element"), [(bool, "i1"), (ml_dtypes.float4_e2m1fn, "f4E2M1FN")])
def test_vector_and_scalar_accesses_agree_on_where_narrow_elements_lie(dtype, element):
    x = random((LANES, 8), np.float32, -2, 3).astype(dtype)
    body = f"""
        %scalar = memref.load %x_all[%t, %c5] : !x_all
        %item = vector.extract %x[5] : {element} from vector<8x{element}>
        %reversed = vector.shuffle %x, %x [7, 6, 5, 4, 3, 2, 1, 0] : vector<8x{element}>, vector<8x{element}>"""
    check(body, {"x": x}, {"scalar": x[:, 5], "item": x[:, 5], "reversed": x[:, ::-1]})


IN_LOOP = f"""
    %first = memref.alloc() : memref<4xf32, {LDS}>
    %last = scf.for %i = %c0 to %t step %c1 iter_args(%before = %first) -> memref<4xf32, {LDS}> {{
      %new = memref.alloc() : memref<4xf32, {LDS}>
      scf.yield %new : memref<4xf32, {LDS}>
    }}"""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%new = memref.alloc() : memref<4xf32>", "no heap"),
        (f"%new = memref.alloc(%t) : memref<?xf32, {LDS}>", "static sizes"),
        (IN_LOOP, "laid out once"),
        ('%new = memref.alloca() : memref<4xf32, "texture">', "memory space"),
    ],
)
def test_allocations_that_a_kernel_cannot_have(body, cause):
    message, line = refusal(body)
    assert cause in message and line.startswith("%new")


def test_lds_has_no_initial_value():
    declaration = f"memref.global @tile : memref<4xi32, {LDS}> = "
    run_on("", {}, before=declaration + "uninitialized")
    message, line = refusal("", before=declaration + "dense<1>")
    assert "initial value" in message and line.startswith("memref.global")


def test_bare_pointers_need_static_memrefs():
    x = np.zeros(LANES, np.int64)
    body = "%v = arith.index_cast %t : index to i64 \n memref.store %v, %x[%t] : !x"
    run_on(body, {"x": x}, bare_pointers=True)
    assert x.tolist() == T.tolist()
    message, line = refusal(body, {"x": x}, types={"x": "memref<?xi64>"}, bare_pointers=True)
    assert "bare pointer" in message and "gpu.func" in line


def test_a_buffer_that_turns_out_to_span_4_gib_faults():
    x = random(4)
    body = """
        %step = arith.constant {} : index
        %wide = memref.reinterpret_cast %x to offset: [0], sizes: [4], strides: [%step] : !x to !wide
        %first = arith.constant 0 : i32
        %v = amdgpu.raw_buffer_load %wide[%first] : !wide, i32 -> i32
        memref.store %v, %x[%c1] : !x"""
    options = {"types": {"wide": "memref<4xi32, strided<[?]>>"}, "block": 1}
    with pytest.raises(lw.KernelFault, match="smaller than 4 GiB"):
        run_on(body.format(2**28), {"x": x}, **options)
    run_on(body.format(2**28 - 1), {"x": x}, **options)
    assert x[1] == x[0]
