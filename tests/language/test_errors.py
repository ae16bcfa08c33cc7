"""Each faulty kernel marks the line that its error must name."""

import numpy as np
import pytest

import lanewise as lw

mma = lw.matrix(16, 16, 16, a=lw.f16)
TABLE = [1, 2, 3]


def appends(x, n):
    values = []
    values.append(x[0])  # here


def appends_outside(x, n):
    TABLE.append(4)  # here


def stores_a_float_as_an_integer(x, n):
    n[0] = x[0]  # here


def stores_a_wider_float(x, n):
    x[0] = lw.f64(x[1])  # here


def loads_the_wrong_type(x, n):
    mma.load_a(lw.lds((16, 16), lw.f32))  # here


def sets_in_one_branch(x, n):
    if n[0] > 0:
        value = x[0]
    x[1] = value  # here


def sets_only_in_a_loop(x, n):
    for i in range(n[0]):
        value = x[i]
    x[1] = value  # here


def changes_type_in_a_loop(x, n):
    total = lw.f16(0)
    for i in range(n[0]):
        total += x[i]  # here
    x[0] = total


def indexes_a_list_with_data(x, n):
    x[0] = TABLE[n[0]]  # here


def indexes_with_a_float(x, n):
    x[0] = x[n[0] / 2]  # here


def slices_by_data(x, n):
    x[0] = sum(x[0 : n[0]])  # here


def branches_on_a_vector(x, n):
    if x[0:4] > 0:  # here
        x[0] = 0


def uses_numpy(x, n):
    x[0] = np.exp(x[1])  # here


def catches(x, n):
    try:  # here  # noqa: SIM105
        x[0] = 1
    except ValueError:
        pass


def recurses(x, n):
    recurses(x, n)  # here


def sizes_lds_by_data(x, n):
    lw.lds(n[0], lw.f32)  # here


def misspells(x, n):
    x[0] = undefined_name  # here  # noqa: F821


def adds_arrays(x, n):
    x[0] = x + 1  # here


def unrolls_for_ever(x, n):
    for _ in lw.unroll(10**9):  # here
        pass


def shifts_by_zero_lanes(x, n):
    x[0] = lw.dpp(x[0], "row_shl", 0)  # here


def compares_an_array(x, n):
    if n == 0:  # here
        x[0] = 0


def forgets_the_axis(x, n):
    if lw.thread_id == 0:  # here
        x[0] = 0


def compares_a_function(x, n):
    if lw.lane_id == 0:  # here
        x[0] = 0


def forgets_to_call(x, n):
    lw.barrier  # here  # noqa: B018


def formats_with_percent(x, n):
    print("%s" % x[0])  # here  # noqa: UP031


def picks_by_a_mask(x, n):
    x[0] = sum(x[x[0:4] > 0])  # here


def uses_a_numpy_type(x, n):
    lw.zeros(4, np.float32)  # here


def changes_a_list_under_another_name(x, n):
    first, second = [1], [2]
    chosen = first if n[0] else second
    chosen[0] = 3
    x[0] = first[0]  # here


def shares_an_iterator_between_paths(x, n):
    pairs = zip((0, 1), (2, 3))
    if n[0]:
        x[0] = sum(a * b for a, b in pairs)
    else:
        x[0] = sum(a + b for a, b in pairs)  # here


def chooses_an_array(x, n):
    (x if n[0] else n)[0] = 1  # here


def starts_inside_a_group(x, n):
    lw.matrix(16, 16, 128, a=lw.f4e2m1fn, scaled=True).load_scale_a(lw.lds((16, 8), lw.u8), 0, 16)  # here


def leaves_out_operands(x, n):
    lw.amdgpu.mfma(x[0])  # here


@pytest.mark.parametrize(
    ("helper", "advice"),
    [
        (appends, r"\[f\(i\) for i in range"),
        (appends_outside, "nothing grows"),
        (stores_a_float_as_an_integer, r"write lw.i32\(value\)"),
        (stores_a_wider_float, r"write lw.f32\(value\)"),
        (loads_the_wrong_type, r"lw.Array\[lw.f16, 2\]"),
        (sets_in_one_branch, "give value a value before the branch"),
        (sets_only_in_a_loop, "give value a value before"),
        (changes_type_in_a_loop, "f16 and a value of type f32"),
        (indexes_a_list_with_data, "lw.unroll"),
        (indexes_with_a_float, "divide with //"),
        (slices_by_data, r"x\[i : i \+ 4\]"),
        (branches_on_a_vector, "lw.where"),
        (uses_numpy, "functions of lw"),
        (catches, "use assert"),
        (recurses, "as a loop"),
        (sizes_lds_by_data, "compile-time"),
        (misspells, "undefined_name"),
        (adds_arrays, "index it"),
        (unrolls_for_ever, "range"),
        (shifts_by_zero_lanes, "row_shl"),
        (compares_an_array, "index it"),
        (forgets_the_axis, "write lw.thread_id.x"),
        (compares_a_function, "call it"),
        (forgets_to_call, "call it"),
        (formats_with_percent, r'print\(f"'),
        (picks_by_a_mask, "lw.where"),
        (uses_a_numpy_type, "such as lw.f32"),
        (changes_a_list_under_another_name, "copy it"),
        (shares_an_iterator_between_paths, "keep its items as a tuple"),
        (chooses_an_array, "parts of one array"),
        (starts_inside_a_group, "multiple of 32"),
        (leaves_out_operands, "needs source_b"),
    ],
)
def test_unsupported_python_is_refused_at_its_line(helper, advice):
    @lw.kernel(block=64)
    def faulty(x: lw.Array[lw.f32], n: lw.Array[lw.i32]):
        helper(x, n)

    with pytest.raises(lw.CompileError, match=advice) as caught:
        lw.compile(faulty, chip="gfx942")
    heading, line = str(caught.value).splitlines()[:2]
    assert heading.startswith(f"{__file__}:")
    assert "# here" in line or helper is unrolls_for_ever
    assert "helper(x, n)" in str(caught.value) or helper is recurses


def test_a_variable_that_differs_between_paths_is_fine_until_it_is_read():
    @lw.kernel(block=1)
    def reuse(x: lw.Array[lw.f32], n: lw.i32):
        if n > 0:
            scratch = x[0:2]
            x[0] = scratch[1]
        else:
            scratch = n
        scratch = 5
        x[1] = scratch

    x = np.array([1, 2], np.float32)
    lw.simulate(reuse, x, 1, chip="gfx942", grid=1)
    assert x.tolist() == [2, 5]


def test_faults_name_the_python_line_and_the_array():
    @lw.kernel(block=64)
    def overrun(values: lw.Array[lw.f32]):
        assert values.shape[0] > 1, "too short"
        values[lw.thread_id.x + 1] = 0

    with pytest.raises(
        lw.KernelFault, match=r"(?s)test_errors.py:\d+:9: error: .*values.*64.*thread_id.x \+ 1"
    ):
        lw.simulate(overrun, np.zeros(64, np.float32), chip="gfx942", grid=1)
    with pytest.raises(lw.KernelFault, match="too short"):
        lw.simulate(overrun, np.zeros(1, np.float32), chip="gfx942", grid=1)


def test_a_parameter_needs_a_type():
    with pytest.raises(lw.CompileError, match=r"(?s)x needs a type.*lw.Array"):

        @lw.kernel(block=64)
        def untyped(x):
            pass


def test_a_kernel_without_source_says_so():
    with pytest.raises(lw.CompileError, match="source of nowhere cannot be found"):
        exec("@lw.kernel(block=1)\ndef nowhere(): pass", {"lw": lw})
