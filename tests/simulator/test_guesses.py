"""The simulator guesses that lanes do not wrap and that they agree. Where they do not, results stay NumPy's."""

import operator

import numpy as np
import pytest
from support.harness import fault_of, llvm, run

import lanewise as lw
from lanewise.simulator.checks.support.arena import Arena, Usage

GROUPS = 6
THREAD, GROUP = np.tile(np.arange(64), GROUPS), np.repeat(np.arange(GROUPS), 64)
VALUE = """%own = mul i32 %t, %stride
    %shared = mul i32 %g, %step
    %start = add i32 %shared, %base
    %x = add i32 %own, %start
    %first = mul i32 %g, 64
    %place = add i32 %first, %t
    %to = getelementptr i32, ptr addrspace(1) %out, i32 %place
"""
PARAMETERS = "ptr addrspace(1) %out, i32 %stride, i32 %step, i32 %base"
TYPES = {"s": np.int32, "u": np.uint32}


def values_near_the_ends(seed):
    """Each row has the three parameters, and then every thread's `%x`."""
    rng = np.random.default_rng(seed)
    for _ in range(150):
        stride, step = rng.choice([0, 1, 1, -1, 3, -5, 2**25 + 1, 2**31 - 1]), rng.choice([0, 1, 64, -40])
        base = rng.choice([0, 2**31]) + rng.choice([0, 64, rng.integers(-300, 100), rng.integers(-300, 100)])
        x = THREAD * stride + GROUP * step + base
        yield np.array([stride, step, base]).astype(np.int32), x.astype(np.uint32), rng


@pytest.mark.parametrize("predicate", [sign + name for sign in "su" for name in ("lt", "le", "gt", "ge")])
def test_a_comparison_whose_lanes_may_disagree_or_wrap(predicate):
    body = f"""%left = icmp {predicate} i32 %x, %limit
        %right = icmp {predicate} i32 %limit, %x
        br i1 %left, label %one, label %next
        one: br label %next
        next: %low = phi i32 [1, %one], [0, %entry]
        br i1 %right, label %two, label %end
        two: %both = or i32 %low, 2
        br label %end
        end: %flags = phi i32 [%both, %two], [%low, %next]
        store i32 %flags, ptr addrspace(1) %to"""
    kernel, compare = llvm(f"{PARAMETERS}, i32 %limit", VALUE + body), getattr(operator, predicate[1:])
    for numbers, x, rng in values_near_the_ends(1):
        x, out = x.view(TYPES[predicate[0]]), np.zeros(64 * GROUPS, np.int32)
        limit = rng.choice(x)
        run(kernel, out, *numbers, limit.view(np.int32), grid=GROUPS)
        assert (out == compare(x, limit) + 2 * compare(limit, x)).all()


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("sign", "sz")
def test_an_address_from_a_widened_sum_that_may_wrap(sign, is_masked):
    load = """br i1 %inside, label %load, label %end
        load: %found = load i32, ptr addrspace(1) %from
        br label %end
        end: %value = phi i32 [%found, %load], [-1, %entry]"""
    masked = """%flags = insertelement <1 x i1> poison, i1 %inside, i32 0
        %found = call <1 x i32> @llvm.masked.load.v1i32.p1(ptr addrspace(1) %from, <1 x i1> %flags, <1 x i32> <i32 -1>)
        %value = extractelement <1 x i32> %found, i32 0"""
    body = f"""%wide = {sign}ext i32 %x to i64
        %index = sub i64 %wide, %origin
        %inside = icmp ult i64 %index, 200
        %from = getelementptr i32, ptr addrspace(1) %table, i64 %index
        {masked if is_masked else load}
        store i32 %value, ptr addrspace(1) %to"""
    declared = "declare <1 x i32> @llvm.masked.load.v1i32.p1(ptr addrspace(1), <1 x i1>, <1 x i32>)"
    kernel = llvm(f"{PARAMETERS}, ptr addrspace(1) %table, i64 %origin", VALUE + body, declared)
    table = np.arange(1000, 1200, dtype=np.int32)
    for numbers, x, rng in values_near_the_ends(2):
        wide, out = (
            x.view(np.int32 if sign == "s" else np.uint32).astype(np.int64),
            np.zeros_like(x, np.int32),
        )
        origin = rng.choice(wide) - rng.integers(200)
        run(kernel, out, *numbers, table, origin, grid=GROUPS)
        assert (out == np.where((wide - origin >= 0) & (wide - origin < 200), wide - origin + 1000, -1)).all()


def test_a_mask_of_several_flags_that_come_from_one_number():
    body = """%inside = icmp ult i32 %x, 100
        %word = select i1 %inside, i32 257, i32 65536
        %bytes = bitcast i32 %word to <4 x i8>
        %flags = trunc <4 x i8> %bytes to <4 x i1>
        %row = getelementptr <4 x i32>, ptr addrspace(1) %out, i32 %place
        %items = bitcast <4 x i32> <i32 1, i32 2, i32 3, i32 4> to <4 x i32>
        call void @llvm.masked.store.v4i32.p1(<4 x i32> %items, ptr addrspace(1) %row, <4 x i1> %flags)"""
    run(llvm(PARAMETERS, VALUE + body), out := np.zeros((128, 4), np.int32), 1, 64, 0, grid=2)
    assert out.tolist() == [[1, 2, 0, 0]] * 100 + [[0, 0, 3, 0]] * 28


def truncated(x, by):
    return np.sign(x) * np.sign(by) * (abs(x) // abs(by))


INDICES = {
    "udiv i32 %x, %by": lambda x, by: x % 2**32 // (by % 2**32),
    "urem i32 %x, %by": lambda x, by: x % 2**32 % (by % 2**32),
    "sdiv i32 %x, %by": truncated,
    "srem i32 %x, %by": lambda x, by: x - by * truncated(x, by),
    "lshr i32 %x, 6": lambda x, by: x % 2**32 >> 6,
    "ashr i32 %x, 7": lambda x, by: x >> 7,
    "and i32 %x, 127": lambda x, by: x & 127,
    "call i32 @llvm.smin.i32(i32 %x, i32 %by)": np.minimum,
    "call i32 @llvm.umax.i32(i32 %by, i32 %x)": lambda x, by: np.maximum(x % 2**32, by % 2**32),
}


@pytest.mark.parametrize("operation", INDICES)
def test_an_index_that_is_divided_or_clamped(operation):
    body = f"""%y = {operation}
        %index = sub i32 %y, %origin
        %inside = icmp ult i32 %index, 200
        br i1 %inside, label %load, label %end
        load: %from = getelementptr i32, ptr addrspace(1) %table, i32 %index
        %found = load i32, ptr addrspace(1) %from
        store i32 %found, ptr addrspace(1) %to
        br label %end
        end:"""
    kernel = llvm(f"{PARAMETERS}, ptr addrspace(1) %table, i32 %by, i32 %origin", VALUE + body)
    table = np.arange(1000, 1200, dtype=np.int32)
    for numbers, x, rng in values_near_the_ends(3):
        by, out = int(rng.choice([1, 7, 64, 100, 128, -3])), np.zeros_like(x, np.int32)
        y = INDICES[operation](x.view(np.int32).astype(np.int64), by)
        origin = rng.choice(y) - rng.integers(200)
        run(kernel, out, *numbers, table, by, origin.astype(np.int32), grid=GROUPS)
        assert (out == np.where((index := (y - origin) % 2**32) < 200, index + 1000, 0)).all()


def test_the_lane_that_wraps_is_out_of_bounds():
    body = """%wide = sext i32 %x to i64
        %index = sub i64 %wide, %origin
        %at = getelementptr i32, ptr addrspace(1) %out, i64 %index
        store i32 %t, ptr addrspace(1) %at"""
    kernel, base = llvm(f"{PARAMETERS}, i64 %origin", VALUE + body), 2**31 - 100
    fault = fault_of(kernel, np.zeros(128, np.int32), 1, 64, base, base, grid=2, match="out-of-bounds")
    assert (fault.workgroup, fault.lane) == ((1, 0, 0), 36)


def test_a_value_made_in_a_phis_place_spares_the_lanes_that_have_left():
    @lw.kernel(block=64)
    def steps(x: lw.Array[lw.i32], out: lw.Array[lw.i32, 2]):
        t = lw.thread_id.x
        value, before, total = x[t], 0, 0
        while value != 1:
            before = value
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            if value == 40:
                break
            total += value
        out[t, 0], out[t, 1], out[t, 2] = value, before, total

    x, out, wanted = np.arange(1, 65, dtype=np.int32), np.zeros((64, 3), np.int32), []
    run(steps, x, out)
    for value in x.tolist():
        path = [0, value]
        while path[-1] != 1 and (len(path) == 2 or path[-1] != 40):
            path.append(path[-1] // 2 if path[-1] % 2 == 0 else 3 * path[-1] + 1)
        wanted.append([path[-1], path[-2], sum(each for each in path[2:] if each != 40)])
    assert out.tolist() == wanted


def test_memory_from_an_earlier_launch_is_cleared():
    def taken(arena, size):
        return np.ctypeslib.as_array(
            (np.ctypeslib.ctypes.c_uint8 * size).from_address(arena.take(size, Usage.DENSE))
        )

    for size in (1 << 20, 1 << 19, 1 << 20):
        memory = taken(arena := Arena(), size)
        assert not memory.any()
        memory[:] = 7
        del arena
