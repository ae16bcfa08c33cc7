"""HIP's ways to pass data between waves, from source and as machine code: each a bug beside its mended twin."""

import subprocess
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import tool
from support.harness import fault_of, run

import lanewise as lw

PRELUDE = """
#define T __builtin_amdgcn_workitem_id_x()
#define B __builtin_amdgcn_workgroup_id_x()
#define I (B * 128 + T)
#define SHARED __attribute__((shared))
#define FENCE(order, scope) __builtin_amdgcn_fence(__ATOMIC_##order, scope)
#define SYNC FENCE(RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), FENCE(ACQUIRE, "workgroup")
#define GROUP 3
#define AGENT 4
#define LOAD(p, order, scope) __hip_atomic_load(p, __ATOMIC_##order, scope)
#define STORE(p, v, order, scope) __hip_atomic_store(p, v, __ATOMIC_##order, scope)
#define COUNT(p) __hip_atomic_fetch_add(p, 1, __ATOMIC_RELAXED, AGENT)
"""
X = np.arange(2048, dtype=np.int32) ** 2
LAST = """SHARED bool last; parts[I] = x[I]; if (%s) FENCE(SEQ_CST, "agent"); SYNC;
    if (T == 0) last = COUNT(flags) == 15; SYNC;
    if (last) { if (%s) FENCE(SEQ_CST, "agent"); y[T] = parts[T] + parts[T + 1024]; }"""
# The body, in which M says that it is mended, and the start of y.
CASES = {
    "one_wave_does_not_release": (LAST % ("M || T < 64", "true"), X[:128] + X[1024:1152]),
    "the_last_workgroup_does_not_acquire": (LAST % ("true", "M"), X[:128] + X[1024:1152]),
    "a_flag_is_stored_too_soon": (
        """if (B == 0) { parts[T] = x[T]; if (M) SYNC; if (T == 0) STORE(flags, 1, RELEASE, AGENT); }
        if (B == 3) { if (T == 0) while (!LOAD(flags, ACQUIRE, AGENT)); SYNC; y[T] = parts[127 - T]; }""",
        X[127::-1],
    ),
    "lds_changes_after_its_flag": (
        """SHARED int tile[64], ready; if (T == 0) ready = 0; SYNC;
        if (T == 64) { for (int j = 0; j < 64; j++) tile[j] = x[j]; STORE(&ready, 1, RELEASE, GROUP);
            if (!M) tile[3] = x[99]; }
        if (T < 64) { while (!LOAD(&ready, ACQUIRE, GROUP)) __builtin_amdgcn_s_sleep(1); y[I] = tile[63 - T]; }""",
        X[63::-1],
    ),
    "memory_changes_after_its_workgroups_flag": (
        """if (T == 64) { parts[B] = x[B]; STORE(flags + B, 1, RELEASE, GROUP); if (!M) parts[B] = x[77]; }
        if (T == 0) { while (!LOAD(flags + B, ACQUIRE, GROUP)); y[B] = parts[B]; }""",
        X[:16],
    ),
    "a_product_is_reset_while_others_retry_theirs": (
        """if (!M && B == 0) y[T] = 7;
        int seen = LOAD(y + T, RELAXED, AGENT);
        while (!__hip_atomic_compare_exchange_weak(y + T, &seen, seen + x[I], 0, 0, AGENT));""",
        X.reshape(16, 128).sum(0),
    ),
    "a_lock_is_given_back_too_soon": (
        """if (T) return;
        for (int free = 0; !__hip_atomic_compare_exchange_weak(flags, &free, 1, __ATOMIC_ACQUIRE, 0, AGENT);) free = 0;
        if (!M) STORE(flags, 0, RELEASE, AGENT);
        y[0] += x[B];
        if (M) STORE(flags, 0, RELEASE, AGENT);""",
        X[:16].sum(keepdims=True),
    ),
    "one_reader_of_many_does_not_report": (
        """if (T == 0) { y[B] = x[9] + B; FENCE(SEQ_CST, "agent"); if (M || B != 9) COUNT(flags);
            if (B == 15) { while (LOAD(flags, ACQUIRE, AGENT) < 15 + M); x[9] = 5; } }""",
        81 + np.arange(16),
    ),
}
# These chips write stores through, so the barrier's own wait releases them.
RIGHT_AS_COMPILED = {("one_wave_does_not_release", chip) for chip in ("gfx90a", "gfx1100", "gfx1201")}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    @cache
    def build(chip):
        head = 'extern "C" __attribute__((global)) void {}_{}(int* x, int* y, int* parts, int* flags)'
        text = PRELUDE + "\n".join(
            f"{head.format(name, mended)} {{ const bool M = {mended}; {body} }}"
            for name, (body, _) in CASES.items()
            for mended in (0, 1)
        )
        file = tmp_path_factory.mktemp("races") / "k.ll"
        flags = (
            f"-x hip --offload-arch={chip} --offload-device-only -nogpulib -nogpuinc -O2 -w -S -emit-llvm -"
        )
        subprocess.run([tool("clang-22"), *flags.split(), "-o", file], input=text, text=True, check=True)
        return {"source": file, "compiled": lw.compile(file, chip=chip)}

    return build


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("chip", "form"),
    [("gfx942", "source"), ("gfx90a", "compiled")]
    + [pytest.param(chip, "compiled", marks=pytest.mark.slow) for chip in ("gfx942", "gfx1100", "gfx1201")],
)
def test_the_bug_faults_and_its_twin_is_right(built, chip, form, name):
    kernel, options, want = built(chip)[form], {"chip": chip, "grid": 16, "block": 128}, CASES[name][1]
    run(kernel, X.copy(), y := 0 * X, 0 * X, 0 * X, kernel=f"{name}_1", **options)
    assert_array_equal(y[: len(want)], want)
    if form == "source" or (name, chip) not in RIGHT_AS_COMPILED:
        fault_of(kernel, X.copy(), 0 * X, 0 * X, 0 * X, kernel=f"{name}_0", match="race", **options)
