"""Vectors that LLVM's back end or the simulator takes only once lowering has taken them apart."""

import ml_dtypes
import numpy as np
import pytest
from support.arrays import LANES, check, kernel, random, refusal, run_on

import lanewise as lw

T = np.arange(LANES)


@pytest.mark.parametrize("bits", [4, 6, 24])
def test_arithmetic_on_odd_widths(bits):
    x, y = random((LANES, 3), seed=1), random((LANES, 3), seed=2)
    narrow = f"vector<3xi{bits}>"
    body = f"""
        %a = arith.trunci %x : vector<3xi32> to {narrow}
        %b = arith.trunci %y : vector<3xi32> to {narrow}
        %low, %high = arith.mului_extended %a, %b : {narrow}
        %place = arith.remui %t, %c3 : index
        %one = vector.extract %low[%place] : i{bits} from {narrow}
        %mixed = vector.insert %one, %high[%place] : i{bits} into {narrow}
        %z = arith.extui %mixed : {narrow} to vector<3xi32>"""
    high, low = divmod(np.int64(x % 2**bits) * (y % 2**bits), 2**bits)
    high[T, T % 3] = low[T, T % 3]
    check(body, {"x": x, "y": y}, {"z": np.int32(high)}, chip="gfx1100")


@pytest.mark.parametrize(("bits", "count"), [(4, 16), (6, 3)])
def test_a_vector_of_odd_elements_is_built_one_by_one(bits, count):
    x, narrow = random(LANES, np.int8, 0, 8), f"vector<{count}xi{bits}>"
    body = f"""
        %one = arith.trunci %x : i8 to i{bits}
        %blank = ub.poison : {narrow}
        %row = scf.for %i = %c0 to %c2 step %c1 iter_args(%so_far = %blank) -> {narrow} {{
          %more = vector.insert %one, %so_far[%i] : i{bits} into {narrow}
          scf.yield %more : {narrow}
        }}
        %second = vector.extract %row[1] : i{bits} from {narrow}
        %y = arith.extui %second : i{bits} to i8"""
    check(body, {"x": x}, {"y": x})
    text = kernel(f"%x = memref.load %a[%t] : !a {body} \n memref.store %y, %a[%t] : !a", {"a": x})
    assert "store_byte" in lw.compile(lw.parse(text), chip="gfx942").asm  # Poison would have removed it.


def test_signs_and_bit_counts_of_packed_elements():
    x = (np.arange(8 * LANES).reshape(LANES, 8) * 3 + T[:, None]).astype(np.int32) % 16 - 8
    body = """
        %a = arith.trunci %x : vector<8xi32> to vector<8xi4>
        %three = arith.constant dense<-3> : vector<8xi4>
        %q = arith.divsi %a, %three : vector<8xi4>
        %l = math.ctlz %a : vector<8xi4>
        %r = math.cttz %a : vector<8xi4>
        %m = vector.reduction <minsi>, %a : vector<8xi4> into i4
        %least = arith.extsi %m : i4 to i32
        %quotient = arith.extsi %q : vector<8xi4> to vector<8xi32>
        %leading = arith.extui %l : vector<8xi4> to vector<8xi32>
        %trailing = arith.extui %r : vector<8xi4> to vector<8xi32>"""
    length = np.vectorize(lambda n: int(n).bit_length(), otypes=[np.int32])
    expected = {"least": x.min(1), "quotient": np.int32(x / -3), "leading": 4 - length(x & 15)}
    check(body, {"x": x}, expected | {"trailing": np.where(x, length(x & -x) - 1, 4)})


def test_six_bit_floats_pass_between_blocks():
    codes = random((LANES, 2, 32), np.uint8, 0, 64)
    body = """
        %six = arith.trunci %codes : vector<2x32xi8> to vector<2x32xi6>
        %all = arith.bitcast %six : vector<2x32xi6> to vector<2x32xf6E3M2FN>
        %first = vector.extract %all[0] : vector<32xf6E3M2FN> from vector<2x32xf6E3M2FN>
        %last = scf.for %i = %c0 to %t step %c8 iter_args(%row = %first) -> vector<32xf6E3M2FN> {
          %second = vector.extract %all[1] : vector<32xf6E3M2FN> from vector<2x32xf6E3M2FN>
          scf.yield %second : vector<32xf6E3M2FN>
        }
        %wide = arith.extf %last : vector<32xf6E3M2FN> to vector<32xf32>"""
    wide = codes[T, np.minimum(T, 1)].view(ml_dtypes.float6_e3m2fn).astype(np.float32)
    check(body, {"codes": codes}, {"wide": wide}, chip="gfx950")


def test_the_sign_of_a_vector_of_one_double():
    x, y = random((LANES, 1), np.float64, seed=1), random((LANES, 1), np.float64, seed=2)
    check("%z = math.copysign %x, %y : vector<1xf64>", {"x": x, "y": y}, {"z": np.copysign(x, y)})


@pytest.mark.parametrize("count", [5, 6, 7])
def test_halves_convert_at_any_length(count):
    x, y = random((LANES, count), np.float16, seed=1), random((LANES, count), np.float32, seed=2)
    body = f"""
        %wide = arith.extf %x : vector<{count}xf16> to vector<{count}xf32>
        %narrow = arith.truncf %y : vector<{count}xf32> to vector<{count}xf16>"""
    check(body, {"x": x, "y": y}, {"wide": np.float32(x), "narrow": np.float16(y)})


def test_gather_and_scatter_on_a_buffer():
    x, out = random((LANES, 4)), np.zeros((LANES, 4), np.int32)
    body = """
        %from = amdgpu.fat_raw_buffer_cast %x : !x to !buffer
        %to = amdgpu.fat_raw_buffer_cast %out : !out to !buffer
        %places = arith.constant dense<[3, 1000, 0, 2]> : vector<4xi32>
        %mask = arith.constant dense<[true, true, true, false]> : vector<4xi1>
        %all = arith.constant dense<true> : vector<4xi1>
        %pad = arith.constant dense<-7> : vector<4xi32>
        %v = vector.gather %from[%t, %c0] [%places], %mask, %pad
            : !buffer, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
        %order = arith.constant dense<[1, 0, 3, 2]> : vector<4xindex>
        vector.scatter %to[%t, %c0] [%order], %all, %v : !buffer, vector<4xindex>, vector<4xi1>, vector<4xi32>"""
    run_on(
        body,
        {"x": x, "out": out},
        types={"buffer": "memref<64x4xi32, #amdgpu.address_space<fat_raw_buffer>>"},
    )
    assert out.tolist() == [[0, row[3], -7, row[0]] for row in x]


def test_memory_is_seen_as_vectors_unless_they_are_padded():
    x = random((LANES, 2, 4))
    body = """
        %tile = memref.alloca() : memref<2x{0}xi32>
        %rows = vector.type_cast %tile : memref<2x{0}xi32> to memref<2xvector<{0}xi32>>"""
    moves = """
        vector.store %x, %tile[%c0, %c0] : memref<2x4xi32>, vector<2x4xi32>
        %y = memref.load %rows[%c1] : memref<2xvector<4xi32>>"""
    check(body.format(4) + moves, {"x": x}, {"y": x[:, 1]})
    assert "padded" in refusal(body.format(3))[0]
