"""LLVM IR in: what is read, what is refused, and that it then runs and compiles."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import piped

import lanewise as lw
from lanewise.cli.translate import main
from lanewise.llvmir.reader import read_llvm
from lanewise.llvmir.writer import write_llvm

HERE = Path(__file__).parent
REVERSE, TANGLE = HERE / "reverse.ll", HERE / "tangle.ll"


def ops_named(module, name):
    return [op for op in module.walk() if op.name == name]


def test_reading_what_we_write_changes_nothing_more():
    once = write_llvm(read_llvm(write_llvm(lw.parse((HERE / "all_ops.mlir").read_text()))))
    assert write_llvm(read_llvm(once)) == once


def test_what_mlir_translate_prints_comes_back_from_it_unchanged():
    def instructions(text):
        lines = re.sub(r'( #\d+|, !| \[ ").*', "", text.replace("%named", "{ i8, float }")).splitlines()
        return [line for line in lines if line.startswith(("  ", "@", "define"))]

    original = piped("mlir-translate-22", (HERE / "all_ops.mlir").read_text(), "--mlir-to-llvmir")
    again = piped("mlir-translate-22", str(read_llvm(original)), "--mlir-to-llvmir")
    assert instructions(again) == instructions(original)


def test_debug_locations_are_kept_with_their_callers():
    module = read_llvm(REVERSE.read_text(), "reverse.ll")
    to_lds, to_memory = ops_named(module, "llvm.store")
    assert (str(to_lds.location), str(to_lds.location.caller)) == ("tiles.py:40:5", "kernels/reverse.py:6:2")
    assert str(to_memory.location) == "kernels/reverse.py:7:5"
    assert str(ops_named(module, "llvm.fmul")[0].location) == "kernels/reverse.py:6:2"  # line 0 of a callee
    assert str(ops_named(module, "llvm.sub")[0].location) == "reverse.ll:20:9"  # no debug info
    again = ops_named(read_llvm(write_llvm(module, line_tables=True)), "llvm.store")[0].location
    assert (str(again), str(again.caller)) == ("tiles.py:40:5", "kernels/reverse.py:6:2")


@pytest.mark.parametrize(
    ("type", "literal", "code"),
    [
        ("float", "f0x3FB8AA3B", 0x3FB8AA3B),
        ("float", "0x3FB99999A0000000", 0x3DCCCCCD),
        ("float", "-inf", 0xFF800000),
        ("float", "+qnan", 0x7FC00000),
        ("float", "-snan(0x5)", 0xFF800005),
        ("float", "0x7FF0000020000000", 0x7F800001),
        ("float", "-0.000000e+00", 0x80000000),
        ("half", "0xH3C01", 0x3C01),
        ("half", "1.500000e+00", 0x3E00),
        ("bfloat", "0xRFF80", 0xFF80),
        ("double", "0x1", 1),
    ],
)
def test_float_literals_of_llvm_22_and_24(type, literal, code):
    assert ops_named(read_llvm(f"@g = global {type} {literal}"), "llvm.mlir.global")[0].value.code == code


def test_an_intrinsic_becomes_its_op_only_if_that_fits():
    module = read_llvm("""define void @f(i32 %x) {
      call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %x, i32 273, i32 15, i32 3, i1 true)
      call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %x, i32 %x, i32 15, i32 3, i1 true)
      call i32 @llvm.amdgcn.perm(i32 %x, i32 %x, i32 7)
      call void @llvm.dbg.value(metadata i32 %x, metadata !{}, metadata !DIExpression())
        #dbg_value(i32 %x, !{}, !DIExpression(), !{})
      ret void
    }""")
    (dpp,) = ops_named(module, "rocdl.update.dpp")
    assert (dpp.dpp_ctrl, dpp.row_mask, dpp.bank_mask, dpp.bound_ctrl) == (273, 15, 3, True)
    names = [op.intrin for op in ops_named(module, "llvm.call_intrinsic")]
    assert names == ["llvm.amdgcn.update.dpp.i32", "llvm.amdgcn.perm"]


def test_a_matrix_intrinsic_without_llvm_22s_negation_flags_becomes_its_op():
    module = read_llvm("""define void @f(<16 x half> %a, <16 x half> %b, <8 x float> %c) {
      call <8 x float> @llvm.amdgcn.wmma.f32.16x16x32.f16.v8f32.v16f16(
        <16 x half> %a, <16 x half> %b, i16 1, <8 x float> %c, i1 false, i1 true)
      ret void
    }""")
    assert (
        "(i1 false, <16 x half> %0, i1 false, <16 x half> %1, i16 1, <8 x float> %2, i1 false, i1 true)"
        in (write_llvm(module))
    )


def test_dynamic_lds_and_raw_pointers_run():
    x = np.arange(256, dtype=np.float32)
    out = np.zeros_like(x)
    lw.simulate(REVERSE, x, out, chip="gfx942", grid=2, block=128, lds_bytes=528)
    assert out.tolist() == (3 * x.reshape(2, 128)[:, ::-1]).ravel().tolist()
    with pytest.raises(lw.KernelFault, match=r"^tiles.py:40:5: error"):
        lw.simulate(REVERSE, x, out, chip="gfx942", grid=2, block=128, lds_bytes=524)
    with pytest.raises(lw.CompileError, match="gfx942"):
        lw.simulate(REVERSE, x, out, chip="gfx950", grid=2, block=128, lds_bytes=528)


def test_constant_expressions_and_ptrtoaddr_run(tmp_path):
    file, out, start = (
        tmp_path / "offset.ll",
        np.zeros(1, np.int32),
        "i32 ptrtoint (ptr addrspace(3) @lds to i32)",
    )
    file.write_text(f"""@lds = addrspace(3) global [64 x i8] poison, align 64
      define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
        %start = ptrtoaddr ptr addrspace(3) @lds to i32
        %offset = sub i32 sub (i32 xor (i32 add nuw nsw ({start}, i32 12), i32 5), i32 2), %start
        store i32 %offset, ptr addrspace(1) %out
        ret void
      }}""")
    lw.simulate(file, out, chip="gfx942", grid=1, block=1)
    assert out[0] == (12 ^ 5) - 2


def test_a_file_from_triton_brings_its_workgroup_size(tmp_path):
    file, x, out = tmp_path / "reverse.llir", np.arange(128, dtype=np.float32), np.zeros(128, np.float32)
    file.write_text(REVERSE.read_text().replace("DW_LANG_C,", 'DW_LANG_C, producer: "triton",'))
    lw.simulate(file, x, out, chip="gfx942", grid=1, lds_bytes=528)
    assert out.tolist() == (3 * x[::-1]).tolist()
    with pytest.raises(lw.Error, match=r"built for block \(128, 1, 1\)"):
        lw.simulate(file, x, out, chip="gfx942", grid=1, block=64, lds_bytes=528)


def test_irregular_control_flow_runs():
    def tangle(n, limit):
        doubling = n % 2
        while True:
            n = 2 * n if doubling else n + [3, 5, 0, 0][n % 4] + 1
            if (n % 10 in (0, 4)) if doubling else n >= limit:
                return n
            doubling = not doubling

    out, total = np.zeros(64, np.int32), np.zeros(1, np.int32)
    lw.simulate(TANGLE, out, total, 500, chip="gfx1100", grid=1)
    expected = [tangle(lane, 500) for lane in range(64)]
    assert (out - 1000).tolist() == expected
    assert total[0] == sum(expected)


def test_llvm_ir_compiles_with_its_own_workgroup_limit():
    assert lw.compile(REVERSE, chip="gfx942").kernels["reverse"].max_threads == 128
    assert "s_swappc_b64" in lw.compile(TANGLE, chip="gfx1100").asm


def test_compile_refuses_by_name_an_intrinsic_that_llvm_22_lacks(tmp_path):
    file = tmp_path / "newer.ll"
    template = "define amdgpu_kernel void @k() {{\n  call void @llvm.amdgcn.{}()\n  ret void\n}}"
    file.write_text(template.format("wave.barrier"))
    assert lw.compile(file, chip="gfx950").hsaco
    file.write_text(template.format("asyncmark"))
    with pytest.raises(lw.CompileError, match=r"newer.ll:2:3: error: .*llvm\.amdgcn\.asyncmark"):
        lw.compile(file, chip="gfx950")


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("add i32 %x, %step", "add i64 %x, %step", "%x is i32, but is used here as i64"),
        ("add i32 %plus, 1", "add i32 %minus, 1", "%minus is not defined"),
        ("%plus = add", "%x = add", "%x is defined twice"),
        ("%plus = add", "%plus = plus", "expected an instruction"),
        ("add i32 %plus, 1", "add i32 %plus, 1.5", "expected an integer"),
        ("label %double, label %done,", "label %double, label %gone,", "%gone is not defined"),
        ("%y = phi i32 [ %lane, %entry ], ", "%y = phi i32 ", "no value for the branch from %entry"),
        ("urem i32 %twice, 10", "urem i32 %sum, 10", "not defined on every path"),
        ("label %double, label %done,", "label %double, label %entry,", "the first block"),
        ("noalias align 4", "noalias align 3", "power of two"),
        ("!llvm.loop !1", "!llvm.loop !7", "!7 is not defined"),
        ("[i32 3, i32 5]", "[i32 3]", "not the members of a [2 x i32]"),
        ("load i32, ptr addrspace(4) %at", "load i32, i32* %at", "typed pointers"),
        ("call fastcc i32 @step", "call fastcc i32 @stop", "@stop"),
        ("{ i8, i32 }", "{ i8, %pair }", "nests more than"),
        ("{ i8, i32 }", "{ i8, <99999 x i8> }", "from 1 to 16384"),
        ("%plus = add", "/* %plus = add", "never closed"),
        ("%pair = type", 'target triple = "x86_64-linux" %pair = type', "not for an AMD GPU"),
    ],
)
def test_malformed_text_is_refused_at_its_line(good, bad, message):
    text = TANGLE.read_text()
    with pytest.raises(lw.CompileError, match=re.escape(message)) as caught:
        read_llvm(text.replace(good, bad), "tangle.ll")
    assert caught.value.location.line == text[: text.index(good)].count("\n") + 1


@pytest.mark.parametrize(
    "text",
    [
        "@g = external global " + "[1 x " * 5000 + "i8" + "]" * 5000,
        "%t0 = type i8\n"
        + "".join(f"%t{n + 1} = type {{ %t{n}, %t{n} }}\n" for n in range(60))
        + "@g = external global %t60",
        "@g = global ptr " + "getelementptr (i8, ptr " * 5000,
        "define void @f() { ret void, !dbg !0 }\n!0 = !DILocation(line: 1, inlinedAt: !0)",
        "@g = global i8 " + "9" * 5000,
        "@g = global [2000000 x i8] [i8 1",
        "@g = global [1 x [1000000 x i8]] [[1000000 x i8] poison]\n" * 5,
        "define void @f() {\n"
        + "shufflevector <1 x i8> poison, <1 x i8> poison, <16384 x i32> zeroinitializer\n" * 300,
    ],
    ids=lambda text: text[:40],
)
def test_input_past_the_limits_is_refused(text):
    with pytest.raises(lw.CompileError, match="limit"):
        read_llvm(text)


def test_the_command_reads_a_file_with_a_bom_crlf_tabs_and_comments(tmp_path, capsys):
    file = tmp_path / "from windows.ll"
    text = "\ufeff; é\n/* two\nlines; */" + TANGLE.read_text().rstrip().replace("  ", "\t")
    file.write_bytes(text.replace("\n", "\r\n").encode())
    assert main(["--import-llvm", str(file)]) == 0
    assert str(lw.parse(capsys.readouterr().out)) == str(read_llvm(TANGLE.read_text()))


REPEATED = """
define i32 @f(i32 %a, i32 %b, i64 %wide) !dbg !0 {{
  %x = sub nsw i32 %a, %a, !dbg !1
  %y = sub nsw i32 %a, %b, !dbg !1
  %z = sub nsw i32 {}, !dbg !2
  ret i32 %z
}}
!0 = distinct !DISubprogram(name: "f", file: !DIFile(filename: "f.py", directory: ""), line: 1)
!1 = !DILocation(line: 2, scope: !0)
!2 = !DILocation(line: 3, scope: !0)
"""


def test_an_instruction_that_repeats_another_has_its_own_operands_and_place():
    *_, x, y, z, _ = read_llvm(REPEATED.format("%y, %x")).walk()
    assert (z.operands, z.attrs, z.location.line) == (y.results + x.results, y.attrs, 3)
    for operands, message in [("%a, %wide", "%wide is i64"), ("%a, %none", "%none is not defined")]:
        with pytest.raises(lw.CompileError, match=message):
            read_llvm(REPEATED.format(operands))
