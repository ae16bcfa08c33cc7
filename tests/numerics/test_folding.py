"""canonicalize and cse keep a program's results."""

import os
import random
import re

import numpy as np
import pytest
from support.arrays import kernel
from support.generators.kernels import THREADS, RandomKernel
from support.harness import run_passes

import lanewise as lw

SEEDS = range(int(os.environ.get("LANEWISE_RANDOM_KERNELS", 4)))
SIMPLIFY = "canonicalize{test-convergence},cse,canonicalize{test-convergence}"


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels_still_match_numpy(seed):
    made = RandomKernel(seed)
    arrays, passes = made.arguments(), "convert-scf-to-cf," * (seed % 2) + SIMPLIFY
    lw.simulate(run_passes(made.text, passes), *arrays, chip="gfx942", grid=1, block=THREADS)
    for array, wanted in zip(arrays, made.expected()):
        np.testing.assert_array_equal(array, wanted)


class Foldable:
    """A random program that is thick with constants, identities and round trips. Every value is stored."""

    TYPES = {"i": "i8", "f": "f32", "c": "i1", "v": "vector<4xi8>", "m": "vector<2x4xi8>"}
    RECIPES = (
        *(
            ("i", f"arith.{op} @i, @i : i8")
            for op in ["addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
        ),
        *(
            ("i", f"arith.{op} @i, @small : i8")
            for op in ["divsi", "divui", "remsi", "remui", "shli", "shrsi", "shrui"]
        ),
        *(("i", f"arith.{op} @i, @small : i8") for op in ["floordivsi", "ceildivsi", "ceildivui"]),
        *(("i", f"math.{op} @i : i8") for op in ["absi", "ctlz", "cttz", "ctpop"]),
        *(("c", f"arith.cmpi {how}, @i, @i : i8") for how in ["eq", "ne", "slt", "sge", "ugt", "ule"]),
        *(("c", f"arith.cmpf {how}, @f, @f : f32") for how in ["oeq", "one", "ult", "oge", "uno"]),
        *(
            ("f", f"arith.{op} @f, @f : f32")
            for op in ["addf", "subf", "mulf", "divf", "maximumf", "minimumf"]
        ),
        *(
            ("f", f"{op} @f : f32")
            for op in ["arith.negf", "math.absf", "math.round", "math.roundeven", "math.floor"]
        ),
        *(("f", f"arith.{op} @i : i8 to f32") for op in ("sitofp", "uitofp")),
        *(("i", f"arith.{op} @c : i1 to i8") for op in ("extsi", "extui")),
        *(("c", f"arith.{op} @c, @c : i1") for op in ("xori", "andi", "addi", "maxsi")),
        ("c", "arith.trunci @i : i8 to i1"),
        ("i", "arith.select @c, @i, @i : i8"),
        ("i", "scf.if @c -> i8 { %x = arith.addi @i, @i : i8 scf.yield %x : i8 } else { scf.yield @i : i8 }"),
        ("i", "scf.if @c -> i8 { scf.yield @i : i8 } else { scf.yield @i : i8 }"),
        (
            "i",
            """scf.for %k = %c1 to %c@4 step %c1 iter_args(%x = @i) -> i8 {
            %y = arith.addi %x, @i : i8 scf.yield %y : i8 }""",
        ),
        ("v", "arith.addi @v, @v : vector<4xi8>"),
        ("v", "vector.broadcast @i : i8 to vector<4xi8>"),
        ("v", "vector.from_elements @i, @i, @i, @i : vector<4xi8>"),
        ("v", "vector.shuffle @v, @v [@8, @8, @8, @8] : vector<4xi8>, vector<4xi8>"),
        ("v", "vector.insert @i, @v [%c@4] : i8 into vector<4xi8>"),
        ("v", "vector.extract @m[@2] : vector<4xi8> from vector<2x4xi8>"),
        ("i", "vector.extract @v[@4] : i8 from vector<4xi8>"),
        ("i", "vector.extract @m[@2, %c@4] : i8 from vector<2x4xi8>"),
        ("m", "vector.broadcast @v : vector<4xi8> to vector<2x4xi8>"),
        ("m", "vector.insert @v, @m [@2] : vector<4xi8> into vector<2x4xi8>"),
        ("m", "vector.insert @i, @m [@2, @4] : i8 into vector<2x4xi8>"),
        (
            "m",
            """vector.transpose @m, [1, 0] : vector<2x4xi8> to vector<4x2xi8>;
            vector.shape_cast $ : vector<4x2xi8> to vector<2x4xi8>""",
        ),
        (
            "m",
            """vector.extract_strided_slice @v {offsets = [@3], sizes = [2], strides = [1]}
              : vector<4xi8> to vector<2xi8>;
            vector.insert_strided_slice $, @m {offsets = [@2, @3], strides = [1]}
              : vector<2xi8> into vector<2x4xi8>""",
        ),
        (
            "i",
            """affine.apply affine_map<(d)[s] -> (d * 3 + s mod 3)>(%t)[%c@8];
            affine.min affine_map<(d)[s] -> (d floordiv 2 - s, 40)>($)[%t]; arith.index_cast $ : index to i8""",
        ),
    )

    def __init__(self, seed, size=250):
        self.random, self.lines = random.Random(seed), []
        self.values = {kind: [] for kind in (*self.TYPES, "small")}
        for kind, texts in {"i": "0 1 -1 -128 7", "small": "1 2 7", "f": "0.0 -0.0 1.0 2.5 0.1"}.items():
            for text in texts.split():
                self.add(kind, f"arith.constant {text} : {self.TYPES.get(kind, 'i8')}")
        self.add("c", "arith.constant true")
        self.add("v", "arith.constant dense<[1, -2, 3, 4]> : vector<4xi8>")
        self.add("m", "arith.constant dense<5> : vector<2x4xi8>")
        self.add("i", "arith.index_cast %t : index to i8")
        for _ in range(size):
            self.add(*self.random.choice(self.RECIPES))
        for name, kind in (("bytes", "i"), ("floats", "f")):
            for n, value in enumerate(self.values[kind]):
                self.lines += [
                    f"%{name}{n} = arith.constant {n} : index",
                    f"memref.store {value}, %{name}[%t, %{name}{n}] : !{name}",
                ]

    def add(self, kind, recipe):
        for step in recipe.split(";"):
            text = re.sub(r"@(\w+)", lambda match: self.pick(match[1]), step).replace(
                "$", f"%v{len(self.lines) - 1}"
            )
            self.lines.append(f"%v{len(self.lines)} = {text}")
        self.values[kind].append(f"%v{len(self.lines) - 1}")

    def pick(self, kind):
        if kind.isdigit():
            return str(self.random.randrange(int(kind)))
        values = self.values[kind]
        return self.random.choice(self.random.choice([values, values[:6], values[-2:], values[-2:]]))


@pytest.mark.parametrize("seed", SEEDS)
def test_folded_programs_give_the_same_bits(seed):
    made, outputs, sizes = Foldable(seed), [], []
    for passes in ("", SIMPLIFY):
        arrays = {
            "bytes": np.zeros((64, len(made.values["i"])), "i1"),
            "floats": np.zeros((64, len(made.values["f"])), "f4"),
        }
        module = run_passes(kernel("\n".join(made.lines), arrays), passes)
        lw.simulate(module, *arrays.values(), chip="gfx942", grid=1, block=64, fast=True)
        floats = np.where(np.isnan(arrays["floats"]), np.float32("nan"), arrays["floats"])
        outputs.append(np.hstack([arrays["bytes"], floats.view("i4")]))
        sizes.append(sum(not op.is_constant for op in module.walk()))
    np.testing.assert_array_equal(*outputs)
    assert sizes[1] < 0.9 * sizes[0]


def test_a_long_chain_needs_no_deep_recursion():
    type = "vector<2xf32>"
    lines = [f"%v{n + 1} = vector.shuffle %v{n}, %v{n} [1, 0] : {type}, {type}" for n in range(3000)]
    lines += [f"%r = vector.extract %v3000[0] : f32 from {type}", "return %r : f32"]
    module = run_passes(f"func.func @f(%v0: {type}) -> f32 {{ {' '.join(lines)} }}", SIMPLIFY)
    assert [op.static_position for op in module.walk() if op.name == "vector.extract"] == [(0,)]
