"""LLVM IR out, against mlir-translate and LLVM's own reader."""

import random
import re
from pathlib import Path

import llvmlite.binding
import pytest
from support import piped, shared

import lanewise as lw
from lanewise.cli.translate import main
from lanewise.dialects.llvm.dialect import llvm
from lanewise.ir.attributes import quote
from lanewise.llvmir.writer import write_llvm

ALL_OPS = Path(__file__).with_name("all_ops.mlir").read_text()


def as_llvm_prints_it(text):
    module = llvmlite.binding.parse_assembly(text)
    module.verify()
    return str(module)


def normalised(text):
    """Constants folded and names dropped, since mlir-translate folds as it builds."""
    folded = piped("opt-22", text, "-S", "-passes=function(instsimplify,simplifycfg),strip")
    return [
        re.sub(r" #\d+|\s*;.*", "", line)
        for line in folded.splitlines()
        if line.startswith(("  ", "@", "define"))
    ]


def assert_same_as_mlir(text):
    assert normalised(write_llvm(lw.parse(text))) == normalised(
        piped("mlir-translate-22", text, "--mlir-to-llvmir")
    )


def test_every_kind_of_op_is_what_mlir_translate_makes_of_it():
    straight = ALL_OPS[: ALL_OPS.index("llvm.func @branches")]
    assert_same_as_mlir(straight.replace('<"named", ', "<"))


def test_every_rocdl_op_is_what_mlir_translate_makes_of_it():
    assert_same_as_mlir(shared("conformance/llvm22/Target/LLVMIR/rocdl.mlir").read_text())


@pytest.mark.parametrize("line_tables", [False, True])
def test_llvm_accepts_every_kind_of_op(line_tables):
    text = as_llvm_prints_it(write_llvm(lw.parse(ALL_OPS), line_tables=line_tables))
    assert "call float @llvm.amdgcn.fract.f32(" in text.replace(" afn", "")
    assert ("!DILocation(line: 28, column: 8" in text) == line_tables


def test_each_elementwise_intrinsic_has_llvms_name_and_types():
    lines = []
    for op in llvm.all_ops():
        fields = op.declaration.fields
        if "a" in fields and fields["res"].like and "power" not in fields and op.syntax:
            type = "vector<2xf32>" if "fastmath_flags" in fields else "vector<2xi32>"
            count = len(op.declaration.operands)
            lines.append(
                f'"{op.name}"({", ".join(["%" + type[-4]] * count)}) : ({", ".join([type] * count)}) -> {type}'
            )
    text = "llvm.func @f(%f: vector<2xf32>, %i: vector<2xi32>) {\n" + "\n".join(lines) + "\nllvm.return }"
    ours = write_llvm(lw.parse(text))
    assert len(lines) > 45
    assert re.findall("call .*", as_llvm_prints_it(ours)) == re.findall("call .*", ours)


@pytest.mark.parametrize(
    ("type", "bits"), [("f16", 16), ("bf16", 16), ("f32", 32), ("f64", 64), ("f128", 128)]
)
def test_float_constants_keep_their_bits(type, bits):
    rng = random.Random(bits)
    top = (1 << bits - 1) - 1
    codes = [0, 1, top + 1, top, top - top // 512, *(rng.getrandbits(bits) for _ in range(200))]
    text = "".join(
        f"""llvm.mlir.global @g{n}() : i{bits} {{
          %f = llvm.mlir.constant({code:#x} : {type}) : {type}
          %i = llvm.bitcast %f : {type} to i{bits}
          llvm.return %i : i{bits} }}\n"""
        for n, code in enumerate(codes)
    )
    folded = re.findall(rf"global i{bits} (-?\d+)", as_llvm_prints_it(write_llvm(lw.parse(text))))
    assert [int(number) % (1 << bits) for number in folded] == codes


def test_names_and_strings_stay_text():
    nasty = 'x"() {\n ret void }\n define void @evil\\22; é'
    text = f"""llvm.mlir.global constant @text({quote(nasty)}) {{section = {quote(nasty)}}}
      llvm.func @{quote(nasty)}() attributes {{passthrough = [[{quote(nasty)}, {quote(nasty)}]]}} {{
        llvm.fence syncscope({quote(nasty)}) acquire loc({quote(nasty)}:1:1)
        llvm.return
      }}"""
    module = llvmlite.binding.parse_assembly(write_llvm(lw.parse(text), line_tables=True))
    module.verify()
    assert [function.name for function in module.functions] == [nasty]


def test_two_edges_to_one_block_each_pass_their_own_value():
    text = """llvm.func @f() -> i32 {
      %no = llvm.mlir.constant(false) : i1
      %one = llvm.mlir.constant(1 : i32) : i32
      %two = llvm.mlir.constant(2 : i32) : i32
      llvm.cond_br %no, ^end(%one : i32), ^end(%two : i32)
    ^end(%chosen: i32):
      llvm.return %chosen : i32
    }"""
    assert "ret i32 2" in piped("opt-22", write_llvm(lw.parse(text)), "-S", "-O1")


def test_later_insertions_into_an_initializer_win():
    type = "!llvm.struct<(i8, array<2 x i8>)>"
    text = f"""llvm.mlir.global @g() : {type} {{
      %one = llvm.mlir.constant(1 : i8) : i8
      %two = llvm.mlir.constant(2 : i8) : i8
      %zeros = llvm.mlir.zero : !llvm.array<2 x i8>
      %0 = llvm.mlir.undef : {type}
      %1 = llvm.insertvalue %one, %0[1, 0] : {type}
      %2 = llvm.insertvalue %zeros, %1[1] : {type}
      %3 = llvm.insertvalue %two, %2[1, 1] : {type}
      llvm.return %3 : {type}
    }}"""
    assert '{ i8 undef, [2 x i8] c"\\00\\02" }' in as_llvm_prints_it(write_llvm(lw.parse(text)))


def test_the_command_refuses_an_op_that_is_not_lowered(tmp_path, capsys):
    source, output = tmp_path / "in.mlir", tmp_path / "out.ll"
    template = "llvm.func @f(%x: i32) {{\n  %y = {} %x, %x : i32\n  llvm.return\n}}"
    source.write_text(template.format("llvm.add"))
    assert main(["-mlir-to-llvmir", str(source), "-o", str(output)]) == 0
    source.write_text(template.format("arith.addi"))
    assert main(["--mlir-to-llvmir", str(source), "-o", str(output)]) == 1
    assert f"{source}:2:8: error: 'arith.addi'" in capsys.readouterr().err
    assert "%2 = add i32 %0, %0" in output.read_text()
    assert main([str(source)]) == 1
