"""Each limit of docs/limits.md, from both sides."""

import os
import re
import resource
import subprocess
import sys

import numpy as np
import pytest

import lanewise as lw

STORE = "memref.store %x, %out[%t] : memref<?xf32>"


def kernel(body="", before="", inside=""):
    """It stores 1 at its thread's place in `out`, once."""
    return f"""{before} gpu.module @m {{ {inside} gpu.func @k(%out: memref<?xf32>) kernel {{
      %t = gpu.thread_id x
      %x = arith.constant 1.0 : f32
      %yes = arith.constant true
      {body if STORE in body else body + " " + STORE}
      gpu.return }} }}"""


def carrying(attribute, before=""):
    return kernel(f"gpu.barrier {{a.a = {attribute}}}", before)


def aliases(count, first, step):
    """#a0 is `first`, and each later one is `step` with the one before for each @."""
    return f"#a0 = {first}\n" + "".join(f"#a{n + 1} = {step.replace('@', f'#a{n}')}\n" for n in range(count))


def sum_of_remainders(count):
    return " + ".join(f"i mod {n + 2}" for n in range(count))


def in_global(count, data):
    return kernel(inside=f"memref.global @g : memref<{count}xi8> = {data}")


# For each: the program of a given size, a size just within the limit, and one beyond it.
LIMITS = {
    "regions": (lambda n: kernel("scf.if %yes {" * n + STORE + "}" * n), 60, 100_000),
    "attributes": (lambda n: carrying("[" * n + "]" * n), 60, 100_000),
    "types": (lambda n: carrying("tuple<" * n + ">" * n), 58, 100_000),
    "locations": (lambda n: kernel(STORE + " loc(" + '"a"(' * n + "unknown)" + ")" * n), 60, 100_000),
    "affine": (
        lambda n: kernel(f"%i = affine.apply affine_map<(i) -> ({sum_of_remainders(n)})>(%t)"),
        195,
        100_000,
    ),
    "nested aliases": (lambda n: carrying(f"#a{n}", aliases(n, "1", "[@]")), 60, 3000),
    "doubling aliases": (lambda n: carrying(f"#a{n}", aliases(n, "1", "[@, @]")), 18, 60),
    "uses of an alias": (lambda n: carrying(f"[{'#a17, ' * n}1]", aliases(17, "1", "[@, @]")), 10, 100_000),
    "vector": (lambda n: kernel(f"%v = ub.poison : vector<{n}xi8>"), 16_384, 16_385),
    "value": (lambda n: kernel(f"%v = ub.poison : vector<{n}x1xf32>"), 4096, 4097),
    "aggregate": (lambda n: kernel(f"%v = llvm.mlir.zero : !llvm.array<{n} x f32>"), 4096, 10**9),
    "constant": (lambda n: in_global(n, "dense<1>"), 1 << 20, (1 << 20) + 1),
    "global": (lambda n: in_global(n, "uninitialized"), 1 << 20, 1 << 40),
    "integer type": (lambda n: kernel(f"%i = arith.constant 1 : i{n}"), 4096, 4097),
    "number": (lambda n: carrying("9" * n + " : i4096"), 1200, 1_000_000),
    "rank": (lambda n: carrying(f"memref<{'1 x ' * n}f32>"), 32, 100_000),
    "tokens": (lambda n: carrying(f"#a.b<{'1,' * n}1>"), 1000, 7_000_000),
    "file": (lambda n: kernel() + " " * n, 15 << 20, 40 << 20),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_kernel_within_a_limit_compiles_and_runs(name):
    make, within, _ = LIMITS[name]
    module, out = lw.parse(make(within)), np.zeros(3, np.float32)
    assert lw.compile(module, chip="gfx942").hsaco
    lw.simulate(module, out, chip="gfx942", grid=1, block=2)
    assert out.tolist() == [1, 1, 0]


@pytest.mark.parametrize("name", LIMITS)
def test_a_kernel_beyond_a_limit_is_refused_in_little_memory(name, tmp_path):
    make, _, beyond = LIMITS[name]
    (file := tmp_path / "k.mlir").write_text(make(beyond))
    done = subprocess.run(
        [os.path.join(os.path.dirname(sys.executable), "lanewise"), "compile", file, "--chip", "gfx942"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert re.match(r".*k\.mlir:\d+:\d+: error: .*limit", done.stderr), done.stderr
