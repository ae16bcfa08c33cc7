"""lanewise-opt reading, verifying and printing 20,000 ops, against mlir-opt and xDSL."""

import random
import tempfile
from pathlib import Path

from harness import SCRIPTS, command_time, row

SCALAR, VECTOR, ARRAY = "f32", "vector<4xf32>", "memref<?x256xf32>"


def function(name, rng):
    """About 200 ops of the kinds that kernels are made of, in dialects that all three tools have."""
    values = {"index": ["%n"], SCALAR: ["%x"], VECTOR: ["%v"]}
    lines = []
    for number in range(196):
        (i, j), (x, y), (v, w) = (rng.choices(values[type], k=2) for type in values)
        type, text = rng.choice(
            [
                ("index", f"arith.constant {rng.randrange(4096)} : index"),
                ("index", f"arith.{rng.choice(['addi', 'muli', 'remui'])} {i}, {j} : index"),
                (SCALAR, f"memref.load %a[{i}, {j}] : {ARRAY}"),
                (SCALAR, f"arith.{rng.choice(['addf', 'mulf'])} {x}, {y} : {SCALAR}"),
                (SCALAR, f"vector.extract {v}[{rng.randrange(4)}] : {SCALAR} from {VECTOR}"),
                (VECTOR, f"vector.load %a[{i}, {j}] : {ARRAY}, {VECTOR}"),
                (VECTOR, f"arith.addf {v}, {w} : {VECTOR}"),
                (None, f"vector.store {v}, %a[{i}, {j}] : {ARRAY}, {VECTOR}"),
            ]
        )
        lines.append(f"%t{number} = {text}" if type else text)
        values.get(type, []).append(f"%t{number}")
    head = f"func.func @{name}(%a: {ARRAY}, %n: index, %x: {SCALAR}, %v: {VECTOR}) {{"
    return "\n  ".join([head, "scf.for %k = %n to %n step %n {", *lines, "}", "func.return\n}\n"])


with tempfile.TemporaryDirectory() as folder:
    rng, path = random.Random(1), Path(folder) / "ops.mlir"
    path.write_text("".join(function(f"f{number}", rng) for number in range(100)))
    ours = command_time(SCRIPTS / "lanewise-opt", path, repeats=10)
    mlir, xdsl = (
        command_time("mlir-opt-22", path, repeats=10),
        command_time(SCRIPTS / "xdsl-opt", path, repeats=2),
    )
    row(
        "lanewise-opt, 20,000 ops: time / mlir-opt-22's",
        ours / mlir,
        at_most=5,
        detail=f"{ours:.3f} s, {mlir:.3f} s",
    )
    row("lanewise-opt, 20,000 ops: time / xDSL's", ours / xdsl, at_most=0.1, detail=f"{xdsl:.2f} s")
