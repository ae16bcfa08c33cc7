import json
import re

import pytest
from support import llvm_file, piped
from support.samples.rocdl import samples

import lanewise as lw
from lanewise.dialects.rocdl import op_for_intrinsic, rocdl
from lanewise.ir.printer import print_op
from lanewise.llvmir.writer import write_llvm

OF_MLIR_22 = {op.name.removeprefix("rocdl."): op for op in rocdl.all_ops() if not op.newer}
EVERY_OP = "".join(text for name, _, text in samples() if name in OF_MLIR_22)


def in_function(body, arguments="%i: i32, %f: f32"):
    return f"llvm.func @f({arguments}) {{\n{body}\nllvm.return\n}}"


def test_every_op_reads_back_from_both_forms():
    module = lw.parse(EVERY_OP)
    read = {op.name.removeprefix("rocdl.") for op in module.walk()}
    assert read >= {name for name in OF_MLIR_22 if name in rocdl.op_makers}
    assert str(lw.parse(str(module))) == str(module)
    assert str(lw.parse(print_op(module, generic=True))) == str(module)


def test_both_forms_of_every_op_agree_with_mlir():
    module = lw.parse(EVERY_OP)
    theirs = piped("mlir-opt-22", EVERY_OP)
    assert str(module).split() == theirs.split()
    assert piped("mlir-opt-22", print_op(module, generic=True)) == theirs
    assert str(lw.parse(piped("mlir-opt-22", EVERY_OP, "--mlir-print-op-generic"))) == str(module)


def test_every_op_becomes_the_call_that_mlir_makes():
    def calls(ir):
        return [re.sub(r"%[\w.]+", "%", line) for line in re.findall(r"call (.*@llvm\.amdgcn.*\))", ir)]

    # LLVM has no intrinsic for `exp`.
    text = "".join(text for name, _, text in samples() if name != "exp" and name in OF_MLIR_22)
    assert calls(write_llvm(lw.parse(text))) == calls(piped("mlir-translate-22", text, "--mlir-to-llvmir"))


def test_the_ops_and_their_field_names_are_mlirs():
    source = llvm_file("include/mlir/Dialect/LLVMIR/ROCDLOps.td").read_text()
    include = llvm_file("include")
    records = json.loads(piped("llvm-tblgen-22", source, "--dump-json", f"-I{include}"))
    theirs = {records[name]["opName"]: records[name] for name in records["!instanceof"]["Op"]}
    assert set(theirs) == set(OF_MLIR_22)
    for name, op in OF_MLIR_22.items():
        record = theirs[name]
        names = [re.sub("([A-Z])", r"_\1", name).lower() for _, name in record["arguments"]["args"]]
        assert names == [key for key in op.declaration.fields if key != "res"], op.name
        assert op.pure == any(trait["def"] == "Pure" for trait in record["traits"]), op.name


def test_an_intrinsic_leads_to_its_op():
    assert op_for_intrinsic("llvm.amdgcn.ds.bpermute").name == "rocdl.ds_bpermute"
    assert op_for_intrinsic("llvm.amdgcn.wmma.f32.16x16x16.fp8.bf8").name == "rocdl.wmma.f32.16x16x16.fp8_bf8"
    assert op_for_intrinsic("llvm.amdgcn.swmmac.f32.16x16x32.f16") is None
    assert op_for_intrinsic("llvm.amdgcn.barrier") is None


@pytest.mark.parametrize(
    ("good", "old", "new", "message"),
    [
        ("%r = rocdl.cvt.pkrtz %f, %f : vector<2xf16>", "%f, %f", "%f, %i", "'src_b' to be f32"),
        ("%r = rocdl.cvt.scalef32.pk.f32.fp4 %i[0], %f : vector<2xf32>", "2xf32", "2xf16", "vector<2xf32>"),
        ("%r = rocdl.update.dpp %f, %f with 1, 15, 15, true : f32", "%f, %f", "%i, %f", "i32"),
        ("%r = rocdl.rcp %f f32 -> f32", "%f f32", "%i i32", "an LLVM float"),
        ('"rocdl.s.nop"() {count = 1 : i16} : () -> ()', "i16", "i32", "'count' to be an i16"),
        ("%r = rocdl.workitem.id.x range <i32, 0, 64> : i32", "<i32, 0, 64>", "unit", "a range"),
    ],
)
def test_a_wrong_type_is_refused_at_its_line(good, old, new, message):
    lw.parse(in_function(good))
    with pytest.raises(lw.Error, match=rf":2:\d+: error: .*{message}"):
        lw.parse(in_function(good.replace(old, new)))


def test_only_an_llvm_function_is_a_kernel():
    lw.parse("llvm.func @k() attributes {rocdl.kernel}")
    with pytest.raises(lw.Error, match="only an llvm.func"):
        lw.parse("func.func private @k() attributes {rocdl.kernel}")


def test_a_target_prints_what_differs_from_the_defaults():
    given = 'link = ["a.bc"], O = 2, flags = {daz}, chip = "gfx942"'
    text = f"gpu.module @m [#rocdl.target<{given}>, #rocdl.target] {{}}"
    assert '[#rocdl.target<chip = "gfx942", flags = {daz}, link = ["a.bc"]>, #rocdl.target]' in str(
        lw.parse(text)
    )


@pytest.mark.parametrize(
    "parameters",
    ["O = 4", 'chip = ""', 'abi = "700"', "link = [1]", 'link = "a"', "flags = 1", "O = 1, O = 2", "x = 1"],
)
def test_a_bad_target_is_refused(parameters):
    with pytest.raises(lw.Error, match=r":1:\d+: error"):
        lw.parse(f"gpu.module @m [#rocdl.target<{parameters}>] {{}}")
