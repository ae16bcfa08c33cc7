"""Calls in machine code, from clang's own code objects, unoptimised ones above all."""

import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import tool
from support.assembly import assembled
from support.harness import fault_of, run

LANE = np.arange(64, dtype=np.int32)
SOURCE = """
#define F __attribute__((device, noinline)) int
#define K extern "C" __attribute__((global)) void
#define T __builtin_amdgcn_workitem_id_x()
F fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
F twice(int n) { return 2 * n; }
F negated(int n) { return -n; }
F last(int (*f)(int), int n) { return f(n + 1); }
F graphics(int n) { return __builtin_amdgcn_cubeid(n, 1, 2); }
K drawn(int* y) { y[T] = graphics(T); }
K recursive(int* y) { y[T] = fibonacci(T % 8) + twice(T); }
K pointers(int* y) {
    for (int round = 0; round < y[64]; round++) y[T] += twice(round) + last(T % 3 ? twice : negated, T);
}
"""


@pytest.fixture(
    scope="module",
    params=["gfx90a -O0", "gfx1201 -O2"]
    + [pytest.param(each, marks=pytest.mark.slow) for each in ("gfx90a -O2", "gfx1100 -O0", "gfx1250 -O0")],
)
def launch(request, tmp_path_factory):
    (chip, level), file = request.param.split(), tmp_path_factory.mktemp("calls") / "k.hsaco"
    flags = f"-x hip --offload-arch={chip} --offload-device-only --no-gpu-bundle-output -nogpulib -nogpuinc"
    subprocess.run(
        [tool("clang-22"), *flags.split(), level, "-", "-o", file], input=SOURCE, text=True, check=True
    )
    return lambda kernel, y: run(file, y, chip=chip, kernel=kernel)


def test_recursion_beside_a_function_that_cannot_run(launch):
    launch("recursive", y := np.zeros(64, np.int32))
    assert_array_equal(y, np.take([0, 1, 1, 2, 3, 5, 8, 13], LANE % 8) + 2 * LANE)


def test_a_function_is_called_by_name_and_through_a_pointer(launch):
    launch("pointers", y := np.int32([0] * 64 + [3]))
    assert_array_equal(y[:64], 6 + 3 * (LANE + 1) * np.where(LANE % 3, 2, -1))


@pytest.mark.parametrize(("lanes", "first"), [("0x60", 5), ("0", 0)])
def test_a_trap_is_the_fault_of_the_first_lane_that_is_on(lanes, first):
    kernel = assembled(f"s_mov_b64 exec, {lanes}\ns_trap 2")
    assert fault_of(kernel, LANE.copy(), match="trapped").lane == first
