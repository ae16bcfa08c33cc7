"""The llvm dialect's text and verifiers, and the data layout."""

import random
import re
import subprocess
from pathlib import Path

import pytest
from support import piped, tool

import lanewise as lw
from lanewise.dialects.builtin import f16, f32, f64
from lanewise.dialects.llvm import layout
from lanewise.dialects.llvm.dialect import llvm
from lanewise.dialects.llvm.types import ArrayType, PointerType, StructType
from lanewise.ir.printer import print_op
from lanewise.ir.types import IntegerType, vector
from lanewise.llvmir.spelling import spell_type

ALL_OPS = Path(__file__).with_name("all_ops.mlir").read_text()


@pytest.mark.parametrize("generic", [False, True])
def test_printed_text_reads_back_as_the_same_module(generic):
    module = lw.parse(ALL_OPS)
    assert str(lw.parse(print_op(module, generic=generic))) == str(module)


@pytest.mark.parametrize("flags", [[], ["--mlir-print-op-generic"]])
@pytest.mark.parametrize("generic", [False, True])
def test_mlir_and_we_read_each_other(flags, generic):
    ours = print_op(lw.parse(piped("mlir-opt-22", ALL_OPS, *flags)), generic=generic)
    assert piped("mlir-opt-22", ours) == piped("mlir-opt-22", ALL_OPS)


def test_mlir_has_every_op_that_we_declare():
    text = "\n// -----\n".join(f'"{op.name}"() : () -> ()' for op in llvm.all_ops())
    done = subprocess.run(
        [tool("mlir-opt-22"), "--split-input-file"], input=text, text=True, capture_output=True
    )
    assert "expected 2 operands" in done.stderr
    assert "unregistered" not in done.stderr


FRAME = """llvm.mlir.global internal @g() {{addr_space = 3 : i32}} : i32
llvm.func @v(i32, ...)
llvm.func @f(%i: i32, %l: i64, %x: f32, %v: vector<4xf32>, %m: vector<4xi1>,
             %p: !llvm.ptr, %s: !llvm.struct<(i32, f32)>) {{
  {}
  llvm.return
}}"""

# «accepted¦refused»
NEAR_MISSES = [
    "llvm.«add¦fadd» %i, %i : i32",
    "llvm.add %i, «%i¦%l» : i32",
    "llvm.add %i, %i overflow<«nsw¦exact»> : i32",
    'llvm.icmp "«slt¦olt»" %i, %i : i32',
    "llvm.zext %i : i32 to «i64¦i32»",
    "llvm.fptrunc %v : vector<4xf32> to vector<«4¦2»xf16>",
    "llvm.bitcast %v : vector<4xf32> to «i128¦i64»",
    "llvm.«ptrtoint¦bitcast» %p : !llvm.ptr to i64",
    "llvm.select %m, «%v, %v : vector<4xi1>, vector<4xf32>¦%x, %x : vector<4xi1>, f32»",
    "llvm.mlir.constant(1.0 : f32) : «f32¦f64»",
    "llvm.mlir.constant(1.0 : f8E5M2) : «i8¦f8E5M2»",
    "llvm.mlir.constant(dense<1> : vector<4xi32>) : vector<«4¦3»xi32>",
    "llvm.mlir.poison : «vector<4xi32>¦vector<2x2xi32>»",
    "llvm.shufflevector %v, %v [0, «7¦8»] : vector<4xf32>",
    "llvm.extractvalue %s[«1¦2»] : !llvm.struct<(i32, f32)>",
    "llvm.insertvalue %x, %s[«1¦0»] : !llvm.struct<(i32, f32)>",
    "llvm.getelementptr %p[0, «1] : (!llvm.ptr¦%i] : (!llvm.ptr, i32») -> !llvm.ptr, !llvm.struct<(i32, f32)>",
    "llvm.getelementptr %p[0] : (!llvm.ptr) -> !llvm.ptr«¦<3>», i8",
    "llvm.load %p {alignment = «4¦3» : i64} : !llvm.ptr -> i32",
    "llvm.load %p atomic «acquire¦release» {alignment = 4 : i64} : !llvm.ptr -> i32",
    "llvm.store %i, %p atomic release «{alignment = 4 : i64}¦» : i32, !llvm.ptr",
    "llvm.atomicrmw «fadd¦add» %p, %x monotonic : !llvm.ptr, f32",
    "llvm.cmpxchg %p, %i, %i acq_rel «acquire¦acq_rel» : !llvm.ptr, i32",
    "llvm.fence «acquire¦monotonic»",
    "llvm.mlir.addressof @g : !llvm.ptr<«3¦1»>",
    "llvm.mlir.addressof @«v¦w» : !llvm.ptr",
    "llvm.call @v(%i, %x) «vararg(!llvm.func<void (i32, ...)>)¦» : (i32, f32) -> ()",
    'llvm.call_intrinsic "«llvm.¦»trap"() : () -> ()',
    "llvm.intr.sqrt(%x) : (f32) -> «f32¦f16»",
    "llvm.intr.masked.load %p, %m {alignment = 4 : i32} : (!llvm.ptr, vector<4xi1>) -> vector<«4¦8»xf32>",
    "llvm.switch %i : i32, ^next [1: ^next, «2¦1»: ^next] ^next:",
    "«¦llvm.mlir.global @inner() : i32»",
    "llvm.return «¦%i : i32» ^next:",
]


@pytest.mark.parametrize("pair", NEAR_MISSES)
def test_a_near_miss_is_refused_at_its_line(pair):
    accepted, refused = (FRAME.format(re.sub("«(.*)¦(.*)»", choice, pair)) for choice in (r"\1", r"\2"))
    assert lw.parse(accepted).name == "builtin.module"
    with pytest.raises(lw.CompileError) as caught:
        lw.parse(refused)
    assert caught.value.location.line == 5
    assert "internal error" not in caught.value.message


def random_type(rng, depth=3):
    scalar = rng.choice([f16, f32, f64, IntegerType(rng.choice([1, 8, 16, 24, 32, 48, 64, 128]))])
    kind = rng.choice(["scalar", "pointer", "vector"] + ["array", "struct", "struct"] * bool(depth))
    if kind == "array":
        return ArrayType(rng.randrange(5), random_type(rng, depth - 1))
    if kind == "struct":
        return StructType(
            tuple(random_type(rng, depth - 1) for _ in range(rng.randrange(4))), rng.random() < 0.2
        )
    return {
        "scalar": scalar,
        "pointer": PointerType(rng.randrange(10)),
        "vector": vector(rng.randint(1, 9), scalar),
    }[kind]


def test_sizes_and_alignments_are_llvms():
    rng = random.Random(0)
    types = [random_type(rng) for _ in range(300)]
    # The second of two lies at the type's size, and one after a byte at its alignment.
    probes = [
        probe for type in map(spell_type, types) for probe in ((type, "1"), (f"{{ i8, {type} }}", "0, i32 1"))
    ]
    text = f'target datalayout = "{layout.DATA_LAYOUT}"\n' + "".join(
        f"@g{n} = global i64 ptrtoint (ptr getelementptr ({type}, ptr null, i32 {indices}) to i64)\n"
        for n, (type, indices) in enumerate(probes)
    )
    folded = re.findall(r"global i64 (\d+)", piped("opt-22", text, "-S", "-passes=globalopt"))
    assert list(map(int, folded)) == [of(type) for type in types for of in (layout.size_of, layout.align_of)]
