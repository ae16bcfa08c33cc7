"""Where MLIR 22's passes give wrong values, the named passes give the right ones, or a located error."""

import ml_dtypes
import numpy as np
import pytest
from support.arrays import kernel, random
from support.harness import LDS, fault_of, named_pipeline, run, run_passes
from support.samples import amdgpu as samples
from support.samples.amdgpu import Sample, after

import lanewise as lw
from lanewise.hardware.counters import encode_waitcnt
from lanewise.target import find_chip

T = np.arange(64)
FP8 = ml_dtypes.float8_e4m3fn
BUFFER = "#amdgpu.address_space<fat_raw_buffer>"


def lowered(body, arrays, chip="gfx942", first="", types=None):
    module = run_passes(kernel(body, arrays, types=types), first + named_pipeline(chip))
    # Whatever was left, the simulator would lower by itself.
    assert {op.name.partition(".")[0] for op in list(module.walk())[2:]} <= {"llvm", "rocdl"}
    return module


def result(body, like, *, chip="gfx942", wave=None, first="", types=None, **inputs):
    """What the body leaves in `%out`, which starts as `like`."""
    arrays = inputs | {"out": like.copy()}
    run(lowered(body, arrays, chip, first, types), *arrays.values(), chip=chip, wave=wave)
    return arrays["out"]


def elementwise(op, type, like, **options):
    """`op` reads element t of each array `x` as `%vx`."""
    names = [name for name, value in options.items() if isinstance(value, np.ndarray)]
    loads = "".join(f"%v{name} = memref.load %{name}[%t] : !{name}\n" for name in names)
    return result(f"{loads}%r = {op} : {type}\nmemref.store %r, %out[%t] : !out", like, **options)


def same_bits(found, wanted):
    np.testing.assert_array_equal(
        found.view(np.uint8), np.ascontiguousarray(wanted, found.dtype).view(np.uint8)
    )


# Conversions and math.


def test_f64_rounds_once_to_fp8():
    x = (1.0625 + 2.0**-30) * 2.0 ** (T % 8)
    found = elementwise("arith.truncf %vx", "f64 to f8E4M3FN", np.zeros(64, FP8), x=x, chip="gfx950")
    same_bits(found, 1.125 * 2.0 ** (T % 8))


def test_scaled_truncation_obeys_its_rounding_mode_and_saturation():
    options = {"x": np.float32(1.12 * 2.0 ** (T % 16)), "s": np.full(64, 2, "f4"), "chip": "gfx950"}
    types, exact = "f32, f32 to f8E4M3FN", 2.0 ** (T % 16 - 1)
    found = elementwise("arith.scaling_truncf %vx, %vs toward_zero", types, np.zeros(64, FP8), **options)
    same_bits(found, np.minimum(exact, 448))
    first = "convert-arith-to-amdgpu{chipset=gfx950 saturate-fp8-truncf},"
    found = elementwise("arith.scaling_truncf %vx, %vs", types, np.zeros(64, FP8), first=first, **options)
    same_bits(found, np.minimum(1.125 * exact, 448))


def test_an_f64_scale_keeps_its_exponent():
    x, s = (T % 8).astype(FP8), np.full(64, 4 - 2.0**-40)
    found = elementwise(
        "arith.scaling_extf %vx, %vs", "f8E4M3FN, f64 to f32", np.zeros(64, "f4"), x=x, s=s, chip="gfx950"
    )
    same_bits(found, 2 * (T % 8))


def test_a_stated_rounding_mode_beats_packed_rounding_to_zero():
    x = np.float32((1 + 0.75 * 2.0**-10) * 2.0 ** (T % 8))
    first = "convert-arith-to-amdgpu{allow-packed-f16-round-to-zero},"
    found = elementwise(
        "arith.truncf %vx to_nearest_even", "f32 to f16", np.zeros(64, "f2"), x=x, first=first
    )
    same_bits(found, x.astype("f2"))


def test_a_scale_broadcast_along_a_leading_dimension():
    x, s = random((64, 2, 2), FP8, -8, 8), np.float32([2, 8])
    body = """
        %v = vector.load %x[%t, %c0, %c0] : !x, vector<2x2xf8E4M3FN>
        %two = vector.load %s[%c0] : !s, vector<2xf32>
        %four = vector.broadcast %two : vector<2xf32> to vector<2x2xf32>
        %r = arith.scaling_extf %v, %four : vector<2x2xf8E4M3FN>, vector<2x2xf32> to vector<2x2xf32>
        vector.store %r, %out[%t, %c0, %c0] : !out, vector<2x2xf32>"""
    same_bits(result(body, np.zeros(x.shape, "f4"), x=x, s=s, chip="gfx950"), x.astype("f4") * s)


def test_fma_on_bf16_rounds_once():
    """17 * 17 is a tie in bf16, which only the tiny addend breaks."""
    x, z = np.full(64, 17, ml_dtypes.bfloat16), (2.0 ** -(40 + T)).astype(ml_dtypes.bfloat16)
    same_bits(elementwise("math.fma %vx, %vx, %vz", "bf16", x, x=x, z=z), np.full(64, 290))


@pytest.mark.parametrize("first", ["", "convert-math-to-rocdl{chipset=gfx942},"])
def test_clamping_keeps_nan(first):
    x, low, high = np.float32(T - 32), np.full(64, -8, "f4"), np.full(64, 8, "f4")
    x[1] = low[2] = high[3] = np.nan
    found = elementwise("math.clampf %vx to [%vlow, %vhigh]", "f32", x, x=x, low=low, high=high, first=first)
    np.testing.assert_array_equal(found, np.maximum(np.minimum(x, high), low))


def test_a_sum_of_negative_zeros_is_negative():
    body = """
        %v = vector.load %x[%t, %c0] : !x, vector<4xf32>
        %r = vector.reduction <add>, %v : vector<4xf32> into f32
        memref.store %r, %out[%t] : !out"""
    same_bits(result(body, np.ones(64, "f4"), x=-np.zeros((64, 4), "f4")), -np.zeros(64))


# Memory and control flow.


@pytest.mark.parametrize("first", ["", "finalize-memref-to-llvm,"])
def test_an_allocation_in_workgroup_memory_is_shared(first):
    body = """
        %tile = memref.alloc() : !tile
        %v = memref.load %x[%t] : !x
        memref.store %v, %tile[%t] : !tile
        gpu.barrier
        %other = arith.subi %c63, %t : index
        %r = memref.load %tile[%other] : !tile
        memref.store %r, %out[%t] : !out
        memref.dealloc %tile : !tile"""
    x = random(64)
    same_bits(result(body, x, x=x, first=first, types={"tile": f"memref<64xi32, {LDS}>"}), x[::-1])


@pytest.mark.parametrize(("dtype", "element"), [(np.bool_, "i1"), (ml_dtypes.int4, "i4")])
def test_a_narrow_element_has_its_own_byte_in_a_vector_access(dtype, element):
    x = random((64, 8), dtype, 0, 2 if element == "i1" else 8)
    body = f"""
        %v = vector.load %x[%t, %c0] : !x, vector<8x{element}>
        %r = arith.extui %v : vector<8x{element}> to vector<8xi32>
        vector.store %r, %out[%t, %c0] : !out, vector<8xi32>"""
    same_bits(result(body, np.zeros(x.shape, "i4"), x=x), x.astype("i4"))


@pytest.mark.parametrize(("stride", "promises"), [("-1", False), ("?", False), ("2", True)])
def test_only_a_stride_known_to_be_positive_promises_no_unsigned_wrap(stride, promises):
    body = "%v = memref.load %x[%t] : !x\nmemref.store %v, %x[%c0] : !x"
    module = lowered(body, {"x": T}, types={"x": f"memref<64xi64, strided<[{stride}], offset: 64>>"})
    assert ("nuw" in str(module)) == promises


def test_all_64_bits_of_an_index_count():
    body = """
        %i = memref.load %x[%t] : !x
        %mask = vector.create_mask %i : vector<4xi1>
        %last = vector.extract %mask[3] : i1 from vector<4xi1>
        %case = scf.index_switch %i -> index
          case 1 { scf.yield %c2 : index }
          default { scf.yield %c0 : index }
        %flag = arith.index_castui %last : i1 to index
        %r = arith.addi %case, %flag : index
        memref.store %r, %out[%t] : !out"""
    x, types = (T % 8 - 4 << 32) + T // 8, dict.fromkeys(("x", "out"), "memref<64xindex>")
    same_bits(result(body, x, x=x, types=types), 2 * (x == 1) + (x > 3))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%v = vector.type_cast %x : !x to memref<vector<2x3xf32>>", "padded"),
        ("scf.forall (%i) in (4) {} {mapping = [#gpu.thread<x>]}", "spread over threads"),
        ("%r, %ok = gpu.shuffle xor %n, %n, %n : i32", "needs 128 lanes"),
        ("%r = arith.sitofp %n : i32 to f128", "does not have"),
        ("%r = amdgpu.swizzle_bitmode %n 32 0 1 : i32", "and_mask = 32"),
        ("%r = amdgpu.raw_buffer_load %huge[%n] : !huge, i32 -> f32", "less than 4 GiB"),
    ],
)
def test_what_has_no_right_code_is_refused_at_its_line(line, message):
    arrays, types = {"x": np.zeros((2, 3), "f4"), "huge": T}, {"huge": f"memref<{2**30}xf32>"}
    text = kernel(f"%n = arith.constant 128 : i32\n{line}", arrays, types=types)
    with pytest.raises(lw.CompileError, match=message) as caught:
        run_passes(text, "convert-scf-to-cf,convert-gpu-to-rocdl{chipset=gfx942}")
    assert line in caught.value.location.source_line()


# Across lanes. A named pass is not told which wave size an RDNA kernel will get.

WAVES = [("gfx942", 64), ("gfx1030", 32), ("gfx1030", 64), ("gfx1100", 32), ("gfx1100", 64)]


def shuffle(mode, offset, width):
    return f"""
        %v = memref.load %x[%t] : !x
        %offset = arith.constant {offset} : i32
        %width = arith.constant {width} : i32
        %none = arith.constant -1 : i32
        %moved, %valid = gpu.shuffle {mode} %v, %offset, %width : i32
        %r = arith.select %valid, %moved, %none : i32
        memref.store %r, %out[%t] : !out"""


@pytest.mark.parametrize(("chip", "wave"), WAVES)
def test_a_shuffle_from_below_lane_0_is_not_valid(chip, wave):
    x = np.int32(T + 100)
    found = result(shuffle("up", 3, wave), x, x=x, chip=chip, wave=wave)
    same_bits(found, np.where(T % wave < 3, -1, x - 3))


def test_a_width_need_not_be_a_power_of_two():
    x = np.int32(T + 100)
    same_bits(result(shuffle("down", 4, 23), x, x=x)[:23], np.where(T + 4 < 23, x + 4, -1)[:23])


@pytest.mark.parametrize("mode", ["xor", "down"])
def test_a_shuffle_that_turns_out_wider_than_the_wave_traps(mode):
    x = np.int32(T)
    module = lowered(shuffle(mode, 1, 64), {"x": x, "out": x}, "gfx1100")
    fault_of(
        module, x, x.copy(), chip="gfx1100", wave=32, match="more lanes than a wave has", at="gpu.shuffle"
    )


@pytest.mark.parametrize(("chip", "wave"), WAVES)
def test_reductions_and_wave_numbers_follow_the_wave_size(chip, wave):
    body = """
        %v = memref.load %x[%t] : !x
        %sum = gpu.subgroup_reduce add %v : (i64) -> i64
        %id = gpu.subgroup_id : index
        %count = gpu.num_subgroups : index
        %id64 = arith.index_cast %id : index to i64
        %count64 = arith.index_cast %count : index to i64
        %r = vector.from_elements %sum, %id64, %count64 : vector<3xi64>
        vector.store %r, %out[%t, %c0] : !out, vector<3xi64>"""
    x = random(64, "i8")
    found = result(body, np.zeros((64, 3), "i8"), x=x, chip=chip, wave=wave)
    sums = np.repeat(x.reshape(-1, wave).sum(axis=1), wave)
    np.testing.assert_array_equal(found.T, [sums, T // wave, np.full(64, 64 // wave)])


# Buffers.


def test_a_negative_index_offset_is_added():
    body = """
        %lane = arith.index_cast %t : index to i32
        %r = amdgpu.raw_buffer_load {indexOffset = -2 : i32} %x[%lane] : !x, i32 -> i32
        memref.store %r, %out[%t] : !out"""
    x = random(64)
    same_bits(result(body, x, x=x), [0, 0, *x[:-2]])


@pytest.mark.parametrize(("offset", "stated"), [("16", "16"), ("%c16", "?")])
def test_a_fat_buffer_covers_the_offset_that_it_keeps(offset, stated):
    view = f"64xi32, strided<[1], offset: {stated}>"
    body = f"""
        %view = memref.subview %x[{offset}][64][1] : !x to memref<{view}>
        %buffer = amdgpu.fat_raw_buffer_cast %view : memref<{view}> to memref<{view}, {BUFFER}>
        %r = memref.load %buffer[%t] : memref<{view}, {BUFFER}>
        memref.store %r, %out[%t] : !out"""
    x = random(80)
    same_bits(result(body, x[:64], x=x), x[16:])


WIDE = "%wide = memref.reinterpret_cast %x to offset: [0], sizes: [4], strides: [%step] : !x to !wide\n"
TOO_LARGE = {
    "raw": WIDE + "%r = amdgpu.raw_buffer_load %wide[%first] : !wide, i32 -> i32",
    "fat": WIDE + "%b = amdgpu.fat_raw_buffer_cast %wide : !wide to !fat",
    "endless": WIDE + "%b = amdgpu.fat_raw_buffer_cast %wide validBytes(%endless) : !wide to !fat",
    "stated": f"%b = amdgpu.fat_raw_buffer_cast %x validBytes(%bytes) : !x to memref<1xi32, {BUFFER}>",
}


@pytest.mark.parametrize("chip", ["gfx942", "gfx1250"])
@pytest.mark.parametrize("kind", TOO_LARGE)
def test_a_buffer_that_turns_out_to_span_4_gib_traps(kind, chip):
    """In a loop, which has no room for a branch while `convert-amdgpu-to-rocdl` runs."""
    body = f"""
        %first = arith.constant 0 : i32
        %endless = arith.constant -1 : i64
        %stated = memref.load %x[%c0] : !x
        %step = arith.index_cast %stated : i32 to index
        %span = arith.muli %step, %c16 : index
        %bytes = arith.index_cast %span : index to i64
        scf.for %i = %c0 to %c2 step %c1 {{
          {TOO_LARGE[kind]}
        }}"""
    types = {"wide": "memref<4xi32, strided<[?]>>", "fat": f"memref<4xi32, strided<[?]>, {BUFFER}>"}
    x = np.int32([2**28])
    source = lw.parse(kernel(body, {"x": x}, types=types))
    named = lowered(body, {"x": x}, chip, f"convert-amdgpu-to-rocdl{{chipset={chip}}},", types)
    for module in source, named:
        fault_of(module, x, chip=chip, match="smaller than 4 GiB", at="amdgpu.")
        run(module, x - 1, chip=chip)
    assert "s_trap" in lw.compile(source, chip=chip).asm


def test_the_machine_code_traps_on_a_buffer_of_4_gib():
    body = f"""
        %bytes = memref.load %x[%c0] : !x
        %b = amdgpu.fat_raw_buffer_cast %x validBytes(%bytes) : !x to memref<2xi64, {BUFFER}>
        memref.store %bytes, %b[%c1] : memref<2xi64, {BUFFER}>"""
    x = np.int64([2**32 - 1, 0])
    binary = lw.compile(lw.parse(kernel(body, {"x": x})), chip="gfx942")
    fault_of(binary, x + 17, block=1, match="trapped")
    run(binary, x, block=1)
    assert x[1] == x[0]


@pytest.mark.parametrize("first", ["", "amdgpu-emulate-atomics{chipset=gfx942},"])
def test_a_number_beats_nan_in_an_emulated_maximum(first):
    body = """
        %lane = arith.index_cast %t : index to i32
        %v = memref.load %x[%t] : !x
        amdgpu.raw_buffer_atomic_fmax %v -> %out[%lane] : f32 -> !out, i32"""
    x, held = random(64, "f4"), random(64, "f4", seed=1)
    x[::4] = held[1::4] = np.nan
    same_bits(result(body, held, x=x, first=first), np.fmax(x, held))


# What only the text shows.


def ops_after(sample, chip, name):
    module = lw.parse(after(sample.function(), "convert-amdgpu-to-rocdl", f"chipset={chip}"))
    return [op for op in module.walk() if op.name.startswith(name)]


def test_waits_bound_each_counter():
    both = Sample("memory_counter_wait load(3) store(5)")
    (wait,) = ops_after(both, "gfx942", "rocdl.s.waitcnt")
    assert wait.bitfield == encode_waitcnt(find_chip("gfx942"), {"vm": 3})
    assert [fence.syncscope for fence in ops_after(both, "gfx1100", "llvm.fence")] == ["agent"]
    assert [op.count for op in ops_after(Sample("memory_counter_wait load(70)"), "gfx1201", "rocdl")] == [63]


def test_an_unsigned_fragment_needs_no_flag():
    form = next(form for form in samples.matrix_forms("gfx1100", 32) if form.a_type == "iu8")
    (product,) = ops_after(samples.matrix_sample(form, integers="ui"), "gfx1100", "rocdl.wmma")
    assert not product.sign_a and not product.sign_b


def test_scale_byte_1_is_not_byte_0():
    cases = [samples.scaled_ext_matrix("f4E2M1FN", "f32", 16, 0, byte) for byte in (0, 1)]
    assert [ops_after(case, "gfx1250", "rocdl.cvt")[0].scale_sel for case in cases] == [0b100, 0b110]


def test_the_smallest_scales_are_not_taken_for_none():
    body = """
        %least = arith.constant 0x00 : f8E8M0FNU
        %a = arith.constant dense<448.0> : vector<32xf8E4M3FN>
        %zero = arith.constant dense<0.0> : vector<4xf32>
        %r = amdgpu.scaled_mfma 16x16x128 (%least[0] * %a) * (%least[0] * %a) + %zero
          : f8E8M0FNU, vector<32xf8E4M3FN>, f8E8M0FNU, vector<32xf8E4M3FN>, vector<4xf32>
        vector.store %r, %out[%t, %c0] : !out, vector<4xf32>"""
    assert (
        "v_mfma_scale"
        in lw.compile(lowered(body, {"out": np.ones((64, 4), "f4")}, "gfx950"), chip="gfx950").asm
    )


def descriptor_words(text, inputs, result):
    """A tensor descriptor as words, in which whatever is no constant counts as 0."""
    module = lw.parse(
        after(Sample(text, inputs, result).function(), "convert-amdgpu-to-rocdl", "chipset=gfx1250")
    )

    def fold(value):
        op = value.owner
        if value.constant or op.name not in ("llvm.or", "llvm.shl", "llvm.zext"):
            return value.constant.value if value.constant else 0
        left, right = [*map(fold, op.operands), 0][:2]
        return left << right if op.name == "llvm.shl" else left | right

    return [fold(op.value) for op in module.walk() if op.name == "llvm.insertelement"]


def test_the_fields_of_a_tensor_descriptor():
    base, memrefs = "!amdgpu.tdm_base<i8>", ("memref<8xi8, 1>", "memref<8xi8, 3>")
    tile = "globalSize [9, 9, 9, 9] globalStride [1, 1, 1, 1] sharedSize [4, 3, 2, 1] workgroupMask %b"
    result = "!amdgpu.tdm_descriptor"
    words = descriptor_words(
        f"make_dma_descriptor %a {tile} : {base} -> {result}", (base, "vector<16xi1>"), result
    )
    assert (words[0] >> 21 & 1, words[8 + 3] >> 16) == (0, 4)  # the early timeout, and the tile's fourth size
    result = "!amdgpu.tdm_gather_base<i8, i16>"
    text = f"make_gather_dma_base %a[%c], %b[%c] : {', '.join(memrefs)} -> {result}"
    assert descriptor_words(text, (*memrefs, "index"), result)[0] >> 30 == 0b10
