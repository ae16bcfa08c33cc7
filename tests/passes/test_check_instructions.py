"""Each refused program differs from an accepted one by its target, or by one edit."""

import pytest
from support.samples.rocdl import kernel

import lanewise as lw
from lanewise.passes.check.instructions import check_instructions
from lanewise.target import make_target

F16_MFMA = {"a": "v4f16", "b": "v4f16", "c": "v4f32", "res": "v4f32"}
BLOCK_MFMA = {**F16_MFMA, "c": "v16f32", "res": "v16f32", "cbsz": 1}
SCALED = {"a": "v4i32", "b": "v8i32", "c": "v4f32", "res": "v4f32", "cbsz": 4}
WMMA = {"a": "v16f16", "b": "v16f16", "c": "v8f32", "res": "v8f32"}
HALF_WMMA = {"a": "v8f16", "b": "v8f16", "c": "v8f16", "res": "v8f16"}


def check(text, chip, wave=None, **options):
    check_instructions(lw.parse(text), make_target(chip, wave), **options)


def refusal(text, chip, line_has, wave=None):
    with pytest.raises(lw.CompileError) as caught:
        check(text, chip, wave)
    assert line_has in text.splitlines()[caught.value.location.line - 1]
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "choice", "good", "bad", "words"),
    [
        ("mfma.f32.16x16x16f16", F16_MFMA, "gfx942", "gfx1100", "try 16x16x16 (wmma.f32.16x16x16.f16)"),
        ("mfma.f32.16x16x16f16", F16_MFMA, "gfx908", "gfx1030", "gfx1030 has no matrix unit"),
        ("mfma.i32.16x16x16i8", {"c": "v4i32", "res": "v4i32"}, "gfx90a", "gfx942", "16x16x32 (mfma.i32"),
        ("mfma.f32.16x16x16f16", {**F16_MFMA, "blgp": 1}, "gfx90a", "gfx942", "'blgp' to be 0 in"),
        ("wmma.f32.16x16x16.f16", WMMA, "gfx1100", "gfx1201", "to be vector<8xf16> on gfx1201"),
        (
            "update.dpp",
            {"dppCtrl": 0x142},
            "gfx942",
            "gfx1100",
            "available on gfx906, gfx908, gfx90a, gfx942, gfx950",
        ),
        ("global.load.lds", {"size": 16}, "gfx950", "gfx942", "load 1, 2 or 4 bytes"),
        ("raw.ptr.buffer.atomic.fmax", {"*": "f32"}, "gfx1100", "gfx942", "it takes f64"),
        ("cvt.scalef32.pk.f32.fp4", {}, "gfx950", "gfx942", "available on gfx950"),
        ("ballot", {"*": "i32"}, "gfx1100", "gfx942", "it takes i64"),
    ],
)
def test_what_another_chip_has(name, choice, good, bad, words):
    check(kernel(name, choice), good)
    assert words in refusal(kernel(name, choice), bad, name)


@pytest.mark.parametrize(
    ("chip", "name", "choice", "change", "words"),
    [
        ("gfx942", "mfma.f32.16x16x16f16", F16_MFMA, {"cbsz": 9}, "'cbsz' to be 0"),
        ("gfx942", "mfma.f32.16x16x16f16", F16_MFMA, {"a": "v4bf16"}, "to be vector<4xf16>"),
        ("gfx942", "mfma.f32.16x16x4f16", {**BLOCK_MFMA, "abid": 1}, {"abid": 2}, "0 to 1 when 'cbsz' is 1"),
        ("gfx950", "mfma.scale.f32.16x16x128.f8f6f4", SCALED, {"cbsz": 2}, "to be vector<6xi32>"),
        ("gfx950", "mfma.scale.f32.16x16x128.f8f6f4", {**SCALED, "blgp": 4}, {"blgp": 5}, "from 0 to 4"),
        ("gfx950", "mfma.scale.f32.16x16x128.f8f6f4", {**SCALED, "opselA": 3}, {"opselA": 4}, "from 0 to 3"),
        ("gfx1100", "wmma.f32.16x16x16.f16", WMMA, {"c": "v4f32", "res": "v4f32"}, "ask for wave=64"),
        ("gfx1201", "wmma.f16.16x16x16.f16", HALF_WMMA, {"opsel": 1}, "'opsel' to be 0"),
        ("gfx942", "update.dpp", {"dppCtrl": 0x101}, {"dppCtrl": 0x100}, "row_shl to be from 1 to 15"),
        ("gfx942", "update.dpp", {"dppCtrl": 0x143}, {"dppCtrl": 0x144}, "0x144, which is no DPP control"),
        ("gfx942", "update.dpp", {"rowMask": 15}, {"rowMask": 16}, "'rowMask' to be from 0 to 15"),
        ("gfx942", "cvt.f32.fp8", {"byteSel": 3}, {"byteSel": -1}, "'byteSel' to be from 0 to 3"),
        ("gfx942", "ds_swizzle", {"offset": 65535}, {"offset": 65536}, "from 0 to 65535"),
    ],
)
def test_fields_and_fragments(chip, name, choice, change, words):
    check(kernel(name, choice), chip)
    assert words in refusal(kernel(name, choice | change), chip, name)


@pytest.mark.parametrize(
    ("name", "choice", "old", "new", "words"),
    [
        ("ds_swizzle", {}, "(%src, %offset)", "(%src, %thread)", "needs a constant for 'offset'"),
        (
            "cvt.f32.fp8",
            {},
            "f32)\n  llvm.store %res, %own : f32",
            "f16)\n  llvm.store %res, %own : f16",
            "gives f32",
        ),
    ],
)
def test_what_only_llvm_would_have_noticed(name, choice, old, new, words):
    check(kernel(name, choice), "gfx942")
    assert words in refusal(kernel(name, choice).replace(old, new), "gfx942", name)


def function(body):
    header = "llvm.func @k(%i: i32, %f: f32, %p: !llvm.ptr<1>) attributes {rocdl.kernel}"
    return f"{header} {{\n{body}\nllvm.return\n}}"


def test_an_mfma_needs_all_its_fields():
    text = function("%r = rocdl.mfma.f64.4x4x4f64 %f, %f, %f : (f32, f32, f32) -> f32")
    assert "a, b, c, cbsz, abid and blgp" in refusal(text, "gfx942", "mfma")


@pytest.mark.parametrize(
    ("call", "good", "bad"),
    [
        ('"llvm.amdgcn.tanh.f32"(%f) : (f32) -> f32', "gfx1250", "gfx950"),
        ('"llvm.amdgcn.permlane64"(%i) : (i32) -> i32', "gfx1100", "gfx1030"),
        ('"llvm.amdgcn.prng.b32"(%i) : (i32) -> i32', "gfx950", "gfx942"),
        ('"llvm.amdgcn.s.memtime"() : () -> i64', "gfx942", "gfx1201"),
    ],
)
def test_intrinsics_called_by_name(call, good, bad):
    text = function(f"%r = llvm.call_intrinsic {call}")
    check(text, good)
    assert f"{bad} has no instruction for" in refusal(text, bad, "call_intrinsic")


def test_an_intrinsic_called_as_a_function():
    text = "llvm.func @llvm.amdgcn.tanh.f32(f32) -> f32\n"
    text += function("%r = llvm.call @llvm.amdgcn.tanh.f32(%f) : (f32) -> f32")
    check(text, "gfx1250")
    assert "available on gfx125x" in refusal(text, "gfx942", "llvm.call")


def test_a_buffer_must_fit_its_descriptor():
    def buffer(size):
        return function(f"""%size = llvm.mlir.constant({size} : i64) : i64
            %stride = llvm.mlir.constant(0 : i16) : i16
            %r = rocdl.make.buffer.rsrc %p, %stride, %size, %i : <1> to <8>""")

    check(buffer(2**32 - 1), "gfx942")
    check(buffer(2**32), "gfx1250")
    assert "at most 4,294,967,295" in refusal(buffer(2**32), "gfx942", "make.buffer")


def lds_module(floats):
    return f"""llvm.mlir.global internal @small() {{addr_space = 3 : i32}} : !llvm.array<384 x f32>
        llvm.mlir.global internal @large() {{addr_space = 3 : i32}} : !llvm.array<{floats} x f32>
        llvm.mlir.global internal @unused() {{addr_space = 3 : i32}} : !llvm.array<16000 x f32>
        llvm.func @helper() {{
          %p = llvm.mlir.addressof @large : !llvm.ptr<3>
          llvm.call @helper() : () -> ()
          llvm.return
        }}
        """ + function("%q = llvm.mlir.addressof @small : !llvm.ptr<3>\nllvm.call @helper() : () -> ()")


def test_lds_counts_what_a_kernel_reaches():
    check(lds_module(16000), "gfx942")
    check(lds_module(16001), "gfx950")
    text = refusal(lds_module(16001), "gfx942", "@large")
    assert "@k needs 65,540 bytes of LDS" in text and "fit on gfx950, gfx125x" in text


def test_a_workgroup_has_at_most_1024_threads():
    text = function("").replace(
        "rocdl.kernel", "rocdl.kernel, rocdl.reqd_work_group_size = array<i32: 32, 32, 1>"
    )
    check(text, "gfx942")
    assert "2,048 threads" in refusal(text.replace("32, 1>", "32, 2>"), "gfx942", "@k")
