"""MLIR text, in and out."""

import random
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import tool

import lanewise as lw
from lanewise.hardware.floats import FORMATS
from lanewise.ir.printer import print_op

STANDARD_OPS = (Path(__file__).parent / "standard_ops.mlir").read_text()
ATTRIBUTES = r"""
!pair = vector<2xf32>
#space = #gpu.address_space<workgroup>
module attributes {
  a.ints = [1, -2 : i8, 255 : ui8, 0x7f : i32, true, 18446744073709551615],
  a.floats = [1.5, 0.1 : f32, 0xFF800000 : f32, 1.0e-30 : bf16, -0.0 : f16, 448.0 : f8E4M3FN, 0.333333333333],
  a.dense = [dense<[[1, 2], [3, 4]]> : vector<2x2xi32>, dense<1.0> : !pair, dense<"0x0000803F00000040"> : !pair,
             dense<[true, false]> : vector<2xi1>, dense<6.0> : vector<f4E2M1FN>, dense<> : tensor<0xi8>],
  a.arrays = [array<i64>, array<i32: 1, -2>, array<f32: 0.5>, array<i1: true>],
  a.text = "tab\09 quote\" backslash\\ affine_map<(d0) -> (d0)> \C3\A9 \FF",
  "a.odd name" = {nested = {unit}, symbol = @outer::@"in ner"},
  a.types = [memref<0xf32>, memref<?x4 x !pair, strided<[?, 1], offset: 3>, #space>, memref<*xi8, 1>, (i1) -> (),
             memref<4xf32, affine_map<(d0) -> (d0 * 2 + 1)>>, complex<f32>, tuple<si8, index>, tensor<?xf64>],
  a.maps = [affine_map<(i, j)[n] -> (i - j * 2 - 1, -i, (i + n) mod 4, j ceildiv 3 - (i floordiv 2) * 5)>,
            affine_set<(i)[n] : (i >= 2, n == i)>]
} {}
"""


def mlir_opt(text, *flags):
    done = subprocess.run([tool("mlir-opt-22"), *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def words(text):
    return re.sub(r"//.*", "", text).split()


@pytest.mark.parametrize("text", [STANDARD_OPS, ATTRIBUTES], ids=["ops", "attributes"])
class TestAgainstMlir:
    def test_we_print_what_mlir_prints(self, text):
        assert words(str(lw.parse(text))) == words(mlir_opt(text))

    def test_mlir_reads_our_generic_form(self, text):
        assert mlir_opt(print_op(lw.parse(text), generic=True, locations=True)) == mlir_opt(text)

    def test_we_read_mlirs_generic_form(self, text):
        generic = mlir_opt(text, "--mlir-print-op-generic", "--mlir-print-debuginfo")
        assert str(lw.parse(generic)) == str(lw.parse(text))

    def test_both_forms_read_back(self, text):
        module = lw.parse(text)
        assert (
            str(lw.parse(str(module))) == str(lw.parse(print_op(module, generic=True))) == str(module.clone())
        )


@pytest.mark.parametrize("name", [name for name, row in FORMATS.items() if row.dtype and row.bits <= 16])
def test_every_small_float_constant_reads_as_ml_dtypes_does_and_prints_back(name):
    dtype = np.dtype(getattr(ml_dtypes, FORMATS[name].dtype, "float16"))
    codes = np.arange(1 << FORMATS[name].bits, dtype=f"u{dtype.itemsize}")[
        :: 1 if dtype.itemsize == 1 else 61
    ]
    module = lw.parse("\n".join(f"arith.constant {code:#x} : {name}" for code in codes))
    constants = [op.value for op in lw.parse(str(module)).body.entry.ops]
    assert [constant.code for constant in constants] == codes.tolist()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(
            [each.value for each in constants], codes.view(dtype).astype(np.float64)
        )


def test_random_floats_and_long_constants_survive_mlir():
    rng = random.Random(3)
    lines = [f"arith.constant {rng.getrandbits(bits):#x} : f{bits}" for bits in (32, 64) for _ in range(300)]
    lines += [f"arith.constant {rng.randint(0, 10**n)}.0 : f32" for n in range(20)]
    lines.append(f"arith.constant dense<{[rng.randint(-8, 7) for _ in range(128)]}> : vector<128xi4>")
    text = "\n".join(lines)
    assert mlir_opt(str(lw.parse(text))) == mlir_opt(text)
    assert str(lw.parse(mlir_opt(text))) == str(lw.parse(text))


@pytest.mark.parametrize(
    "element", ["f16", "bf16", "f32", "f64", "f8E4M3FN", "i1", "i4", "i8", "i32", "i64", "i72"]
)
@pytest.mark.parametrize("shape", [(3,), (2, 70)])
def test_lists_of_numbers_read_as_in_mlir(element, shape):
    rng = random.Random(element)

    def literal():
        if "f" in element:
            return (
                f"{rng.uniform(-9, 9):.{rng.randint(1, 17)}f}e{rng.randint(-9, 1 if 'E' in element else 5)}"
            )
        bits = int(element[1:])
        return str(rng.randrange(-(1 << bits - 1), 1 << bits))

    rows = [f"[{', '.join(literal() for _ in range(shape[-1]))}]" for _ in range(2)]
    data = rows[0] if len(shape) == 1 else f"[{', '.join(rows)}]"
    text = f"arith.constant dense<{data}> : vector<{'x'.join(map(str, shape))}x{element}>"
    assert mlir_opt(str(lw.parse(text))) == mlir_opt(text)
    assert str(lw.parse(mlir_opt(text))) == str(lw.parse(text))


def test_locations_are_kept():
    text = """
    func.func @f() { return loc(callsite(#inner at fused["host.py":9:2, unknown])) }
    #inner = loc("name"("kernel.py":3:4 to :8))
    """
    function, ret = list(lw.parse(text, "f.mlir").walk())[1:]
    assert list(map(str, [function.location, *ret.location.chain()])) == [
        "f.mlir:2:5",
        "kernel.py:3:4",
        "host.py:9:2",
    ]


def test_values_may_be_used_above_their_definition():
    text = "func.func @f() -> i8 {\n cf.br ^b\n^a:\n return %x : i8\n^b:\n %x = arith.constant 1 : i8\n cf.br ^a\n}"
    assert "return %c1_i8 : i8" in str(lw.parse(text))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: re.sub(r"(?m)^  ", "\t", text),
        lambda text: text.replace("\n", " // größer ✓\n").rstrip(),
    ],
    ids=["crlf", "cr", "bom", "tabs", "comments"],
)
def test_the_way_a_file_was_saved_makes_no_difference(change):
    assert str(lw.parse(change(STANDARD_OPS))) == str(lw.parse(STANDARD_OPS))
