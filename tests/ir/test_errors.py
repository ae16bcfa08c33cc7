"""Invalid text. In each case `«bad|good»` gives the faulty program and its nearest valid one."""

import pickle
import re
import subprocess

import pytest
from support import ROOT, tool

import lanewise as lw

HEAD = "func.func @f(%i: index, %n: i32, %x: f32, %b: i1, %v: vector<4xf32>, %m: memref<4x8xf32>) {"
CASES = [
    ("%r = arith.addi %n«|,» %n : i32", "expected ','"),
    ("%r = arith.«adf|addf» %x, %x : f32", "did you mean arith.addf"),
    ("%r = arith.addi %n, «%x|%n» : i32", "%x is f32, but is used here as i32"),
    ("%r = arith.«addi|addf» %x, %x : f32", "needs 'lhs' to be a signless integer"),
    ("%r = arith.negf «%y|%x» : f32", "%y is not defined"),
    ("«%x|%r» = arith.negf %x : f32", "%x is defined twice"),
    ("%r«:2|» = arith.negf %x : f32", "gives 1 result, not 2"),
    ("%r = arith.negf «%r|%x» : f32", "not defined on every path"),
    ("%r = arith.constant «256|255» : i8", "256 does not fit in i8"),
    ("%r = arith.constant «1|1.0» : f32", "write 1.0"),
    ("%r = arith.constant dense<[1, 2«, 3|»]> : vector<2xi8>", "has 3 items"),
    ("%r = arith.extf %x : f32 to «f16|f64»", "wider than f32"),
    ("%r = arith.cmpi «lt|slt», %n, %n : i32", "one of eq, ne, slt"),
    ('%r = "arith.negf"(%x«, %x|») : (f32«, f32|») -> f32', "needs 1 operand, but has 2"),
    ('%r = "arith.cmpi"(%n, %n) «|<{predicate = 1}>» : (i32, i32) -> i1', "needs the attribute 'predicate'"),
    ("%r = memref.load %m[%i«|, %i»] : memref<4x8xf32>", "needs 2 subscripts"),
    ("memref.store «%n|%x», %m[%i, %i] : memref<4x8xf32>", "needs 'value' to be f32"),
    ("%r = memref.cast %m : memref<4x8xf32> to memref<«5|?»x8xf32>", "differs"),
    (
        "%r = memref.subview %m[1, 0] [2, 8] [1, 1] : memref<4x8xf32> to "
        "memref<2x8xf32, strided<[8, 1]«|, offset: 8»>>",
        "offset: 8",
    ),
    ("%r = memref.collapse_shape %m [[0, 1]] : memref<4x8xf32> into memref<«30|32»xf32>", "sizes differ"),
    ("%r = vector.extract %v[«4|3»] : f32 from vector<4xf32>", "outside"),
    ("%r = vector.shuffle %v, %v [«8|7»] : vector<4xf32>, vector<4xf32>", "below 8"),
    ("%r = vector.reduction <«xor|add»>, %v : vector<4xf32> into f32", "cannot do 'xor' on f32"),
    ("%r = vector.broadcast %v : vector<4xf32> to vector<«4x2|2x4»xf32>", "cannot broadcast"),
    ("%r = scf.if %b -> f32 { scf.yield %x : f32 } «|else { scf.yield %x : f32 }»", "needs an else"),
    (
        "%r = scf.for %j = %i to %i step %i iter_args(%a = %x) -> f32 { scf.yield «%n : i32|%a : f32» }",
        "yields",
    ),
    ("%r = affine.apply affine_map<(a, b) -> (a «*|+» b)>(%i, %i)", "not affine"),
    (
        "func.call @«g|f»(%i, %n, %x, %b, %v, %m) : (index, i32, f32, i1, vector<4xf32>, memref<4x8xf32>) -> ()",
        "@g",
    ),
    ("cf.br ^next«(%x : f32)|» ^next:", "passes \\(f32\\)"),
    ("cf.br «^nowhere|^next» ^next:", "nowhere is not defined"),
    ("«return|» %r = arith.negf %x : f32", None),
    ('cf.assert %b, "open«|"»', "never closed"),
]


def program(line, side):
    return f"{HEAD}\n  {re.sub(r'«(.*?)[|](.*?)»', lambda match: match[side], line)}\n  return\n}}"


@pytest.mark.parametrize(("line", "cause"), CASES)
def test_errors_name_the_line_and_the_cause(line, cause):
    assert lw.parse(program(line, 2)).name == "builtin.module"
    with pytest.raises(lw.CompileError, match=cause) as caught:
        lw.parse(program(line, 1), "k.mlir")
    heading, shown, caret = str(caught.value).splitlines()[:3]
    assert re.match(rf"k.mlir:2:{len(caret)}: error: ", heading)
    assert shown == program(line, 1).splitlines()[1].rstrip()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_mlir_agrees_on_which_are_valid():
    def accepted(text):
        return subprocess.run([tool("mlir-opt-22")], input=text.encode(), capture_output=True).returncode == 0

    assert [line for line, _ in CASES if accepted(program(line, 1)) or not accepted(program(line, 2))] == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"ML\xefR\x0dMLIR22", "MLIR bytecode"),
        (b"BC\xc0\xde", "LLVM bitcode"),
        ("module {}".encode("utf-16"), "UTF-16"),
        (b"module { \xe9 }", "1:10: .* 0xE9, which is not UTF-8"),
        (b"", "no kernel"),
    ],
)
def test_a_file_that_is_no_program_is_named_for_what_it_is(data, cause, tmp_path):
    (file := tmp_path / "a file.mlir").write_bytes(data)
    with pytest.raises(lw.CompileError, match=f"a file.mlir.*{cause}"):
        lw.compile(file, chip="gfx942")


@pytest.mark.parametrize("given", [None, b"module {}", ROOT / "README.md"])
def test_only_text_is_parsed(given):
    with pytest.raises(lw.CompileError, match="as a str"):
        lw.parse(given)
