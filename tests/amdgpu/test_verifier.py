"""Each op that is not valid on any chip, beside the nearest one that is."""

import pytest
from support.samples import amdgpu as samples
from support.samples.amdgpu import Sample

import lanewise as lw
from lanewise.ir.printer import print_op

FAT = "#amdgpu.address_space<fat_raw_buffer>"
H4, H8, F4, F8 = "vector<4xf16>", "vector<8xf16>", "vector<4xf32>", "vector<8xf32>"


def product(name, shape, a, b, c, rest=""):
    return Sample(f"{name} {shape} %a * %b + %c {rest} : {a}, {b}, {c}", (a, b, c, "vector<4xi8>"), c)


def mfma(shape="16x16x16", a=H4, b=H4, c=F4, fields="", blgp="none"):
    return product("mfma", shape, a, b, c, f"{{{fields}}} blgp = {blgp}")


def sparse(a=H4, fields=""):
    return product("sparse_mfma", "16x16x32", a, H8, F4, f"sparse(%d : vector<4xi8>) {{{fields}}}")


def scaled_wmma(element):
    inputs = "vector<4xf8E4M3FN>", f"vector<64x{element}>", F8
    lanes = "a_first_scale_lane = 0 : i32, b_first_scale_lane = 0 : i32"
    text = f"scaled_wmma 16x16x128 (%a * %b) * (%a * %b) + %c {{{lanes}}} : {', '.join(inputs[:2] + inputs)}"
    return Sample(text, inputs, F8)


def fat_buffer(flag):
    source = "memref<4xf32, strided<[1], offset: 2>>"
    return Sample(f"fat_raw_buffer_cast %a {flag} : {source} to memref<4xf32, {FAT}>", (source,), "memref")


def gather(transfer="f32", dst="memref<8xf32, 3>", indices="%c"):
    text = f"gather_to_lds %a[{indices}], %b[%c] : {transfer}, memref<8xf32>, {dst}"
    return Sample(text, ("memref<8xf32>", dst, "index"))


def transposed(type):
    return Sample(f"transpose_load %a[%b] : memref<64xi8, 3> -> {type}", ("memref<64xi8, 3>", "index"), type)


def descriptor(strides):
    base, result = "!amdgpu.tdm_base<i8>", "!amdgpu.tdm_descriptor"
    tile = f"globalSize [4, %b] globalStride {strides} sharedSize [2, 2]"
    text = f"make_dma_descriptor %a {tile} : {base} -> {result}"
    return Sample(text, (base, "index"), result)


DOUBLES = "16x16x4", "f64", "f64", "vector<4xf64>"
CASES = [
    (mfma(), mfma("16x16x32"), "needs 8 of A's values"),
    (mfma(), mfma("16x16"), "expected a shape MxNxK"),
    (mfma(), mfma(b="vector<4xbf16>"), "cannot multiply f16 by bf16"),
    (mfma(), mfma(c="vector<16xf32>"), "needs 4 of C's values"),
    (mfma(fields="cbsz = 1 : i32, abid = 1 : i32"), mfma(fields="abid = 1 : i32"), "abid < 2"),
    (mfma(*DOUBLES, "negateA"), mfma(fields="negateA"), "only f64"),
    (mfma(blgp="rotate_16_right"), mfma(*DOUBLES, blgp="rotate_16_right"), "blgp = none"),
    (sparse(), sparse(H8), "needs 4 of A's values"),
    (sparse(fields="abid = 3 : i32"), sparse(fields="abid = 4 : i32"), "sets 0 to 3"),
    (
        product("wmma", "16x16x16", H8, H8, F8),
        product("wmma", "16x16x16", H8, H8, F8, "{clamp}"),
        "only on integers",
    ),
    (scaled_wmma("f4E2M1FN"), scaled_wmma("f6E2M3FN"), "only by f8E8M0FNU"),
    (
        *(samples.scaled_ext_matrix("f4E2M1FN", "f16", 32, 0, byte) for byte in (2, 1)),
        "firstScaleByte 0 or 2",
    ),
    (samples.trunc_fp8("f8E5M2", 1), samples.trunc_fp8("f8E5M2", 2), "from 0 to 1"),
    (samples.dpp("row_shr(1 : i32)"), samples.dpp("row_shr(unit)"), "distance from 1 to 15"),
    (samples.dpp("quad_perm([0, 1, 2, 3])"), samples.dpp('quad_perm([0, 1, 2, "3"])'), "four selectors"),
    (samples.dpp("row_mirror", "i64"), samples.dpp("row_mirror", "i65"), "up to 64 bits"),
    (samples.swizzle("0 0 0", F4), samples.swizzle("0 0 0", "vector<[4]xf32>"), "1-D vector"),
    (fat_buffer("resetOffset"), fat_buffer(""), "offset: 2"),
    (
        samples.buffer_load("memref<4xf32, 1>", F4),
        samples.buffer_load("memref<4xf32, 3>", F4),
        "global memory",
    ),
    (samples.buffer_load("memref<4xf16>", H4), samples.buffer_load("memref<4xf16>", F4), "one element type"),
    (gather(), gather("f64"), "1, 2, 4, 12 or 16 bytes"),
    (gather(), gather(indices="%c, %c"), "needs 1 subscript"),
    (gather(), gather(dst="memref<8xf32, strided<[2]>, 3>"), "last stride"),
    (transposed(H4), transposed(H8), "gives vector<4xf16>"),
    (descriptor("[%b, 1]"), descriptor("[1, %b]"), "the constant 1"),
    (descriptor("[8, 1]"), descriptor("[1]"), "needs 2 entries in globalStride"),
]


@pytest.mark.parametrize(("good", "bad", "message"), CASES, ids=[case[2] for case in CASES])
def test_invalid_op_is_refused_and_its_twin_survives_printing(good, bad, message):
    program = lw.parse(good.function())
    assert str(lw.parse(str(program))) == str(lw.parse(print_op(program, generic=True))) == str(program)
    with pytest.raises(lw.CompileError, match=message) as refusal:
        lw.parse(bad.function())
    assert refusal.value.location.line == samples.OP_LINE


def test_each_faulty_function_is_reported():
    with pytest.raises(lw.CompileError) as refusal:
        lw.parse(gather("f64").function("f") + gather().function("g") + transposed(H8).function("h"))
    assert [error.location.line for error in (refusal.value, *refusal.value.others)] == [3, 13]
