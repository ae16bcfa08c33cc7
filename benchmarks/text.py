"""lanewise-opt reading, verifying and printing 20,000 ops, of several kinds, against mlir-opt and xDSL."""

import random
import tracemalloc
from itertools import pairwise

from harness import SCRATCH, SCRIPTS, best_time, command_time, row, run_each, tool
from support import piped

import lanewise as lw

OPS = 20_000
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


def kernels(ops):
    rng = random.Random(1)
    return "".join(function(f"f{number}", rng) for number in range(ops // 200))


def in_one_function(lines):
    return "\n".join(["func.func @f(%i: index, %c: i1, %x: i32) {", *lines, "return\n}"])


def straight(ops):
    return in_one_function(f"%v{n} = arith.addi %x, {f'%v{n - 1}' if n else '%x'} : i32" for n in range(ops))


def blocks(ops):
    rng, last = random.Random(1), ops // 2
    lines = [
        f"^b{n}(%a{n}: i32): %s{n} = arith.addi %a{n}, %x : i32\n"
        f"cf.cond_br %c, ^b{n + 1}(%s{n} : i32), ^b{min(max(0, n + rng.randint(-9, 9)), last)}(%a{n} : i32)"
        for n in range(last)
    ]
    return in_one_function(["cf.br ^b0(%x : i32)", *lines, f"^b{last}(%r: i32):"])


def functions(ops):
    return "".join(
        f"func.func @f{n}(%x: f32, %y: f32) -> f32 {{\n%a = arith.addf %x, %y : f32\n"
        f"%b = func.call @f{n // 2}(%a, %x) : (f32, f32) -> f32\nreturn %b : f32\n}}\n"
        for n in range(ops // 4)
    )


def inputs():
    rng = random.Random(1)
    yield "in generic form", piped("mlir-opt-22", kernels(OPS), "--mlir-print-op-generic")
    yield "with locations", piped("mlir-opt-22", kernels(OPS), "--mlir-print-debuginfo")
    yield (
        "in the llvm dialect",
        piped("mlir-opt-22", kernels(OPS // 3), "--convert-scf-to-cf", "--convert-to-llvm"),
    )
    yield "in 10,000 blocks", blocks(OPS)
    yield "in 5,000 functions", functions(OPS)
    numbers = (f"%v{n} = arith.constant {rng.random():.6e} : f32" for n in range(OPS))
    yield "no two constants alike", in_one_function(numbers)
    yield (
        "no two types alike",
        in_one_function(f"%v{n} = memref.alloca() : memref<{n}x4xf32>" for n in range(OPS)),
    )
    maps = (
        f"%v{n} = affine.apply affine_map<(d)[s] -> (d * {n} + s floordiv 4)>(%i)[%i]" for n in range(OPS)
    )
    yield "no two affine maps alike", in_one_function(maps)
    rows = (", ".join(f"{rng.uniform(-9, 9):.4f}" for _ in range(1024)) for _ in range(200))
    constants = (f"%v{n} = arith.constant dense<[{row}]> : vector<1024xf32>" for n, row in enumerate(rows))
    yield "200,000 numbers instead", in_one_function(constants)


def against_xdsl():
    (path := SCRATCH / "ops.mlir").write_text(kernels(OPS))
    ours = command_time(SCRIPTS / "lanewise-opt", path, repeats=10)
    xdsl = command_time(SCRIPTS / "xdsl-opt", path, repeats=2)
    row("lanewise-opt, 20,000 ops: time / xDSL's", ours / xdsl, at_most=0.1, detail=f"{xdsl:.2f} s")


def against_mlir():
    programs, path = (SCRIPTS / "lanewise-opt", tool("mlir-opt-22")), SCRATCH / "ops.mlir"
    others = [(f"the same, {kind}", text) for kind, text in inputs()]
    for work, text in ("lanewise-opt, 20,000 ops", kernels(OPS)), *others:
        path.write_text(text)
        ours, mlir = (command_time(program, path, repeats=10) for program in programs)
        row(f"{work}: time / mlir-opt-22's", ours / mlir, at_most=5, detail=f"{ours:.3f} s, {mlir:.3f} s")


def time_and_memory(text):
    seconds = best_time(lambda: str(lw.parse(text)), repeats=3)
    tracemalloc.start()
    str(lw.parse(text))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak


def growth():
    for parts, make in {"ops": straight, "blocks": blocks, "functions": functions}.items():
        costs = {ops: time_and_memory(make(ops)) for ops in (1_000, 10_000, 100_000)}
        for few, many in pairwise(costs):
            for measure, small, large in zip(("time", "memory"), costs[few], costs[many]):
                work = f"reading and printing {parts}, {few:,} to {many:,} ops: {measure}"
                row(work, large / small, at_most=12)


if __name__ == "__main__":
    run_each(against_xdsl, against_mlir, growth)
