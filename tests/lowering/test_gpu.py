import ml_dtypes
import numpy as np
import pytest
from support.arrays import LANES, check, random, refusal, run_on

import lanewise as lw

# Each takes another way across the middle of the wave.
TARGETS = [("gfx942", 64), ("gfx950", 64), ("gfx1100", 32), ("gfx1100", 64), ("gfx1030", 64)]


def constants(*numbers):
    return "\n".join(f"%n{number} = arith.constant {number} : i32" for number in set(numbers))


@pytest.mark.parametrize(("chip", "wave", "known"), [("gfx942", 64, False), ("gfx1201", 32, True)])
def test_ids_and_sizes(chip, wave, known):
    grid, block = (2, 3, 1), (5, 4, 7)
    z, y, x = np.indices((7, 12, 10))
    number = (z * 4 + y % 4) * 5 + x % 5
    expected = {
        **{"thread_id y": y % 4, "block_id x": x // 5, "block_id z": 0, "block_dim z": 7, "grid_dim y": 3},
        **{"lane_id": number % wave, "subgroup_id : index": number // wave},
        **{"subgroup_size : index": wave, "num_subgroups : index": -(-140 // wave)},
    }
    lines = [f"%{axis} = gpu.global_id {axis}" for axis in "xyz"]
    for n, op in enumerate(expected):
        lines += [f"%i{n} = gpu.{op}", f"%v{n} = arith.index_cast %i{n} : index to i32"]
        lines += [f"memref.store %v{n}, %out[%c{n}, %z, %y, %x] : !out"]
    out = np.full((len(expected), *x.shape), -1, np.int32)
    attributes = "attributes {known_block_size = array<i32: 5, 4, 7>}" * known
    run_on("\n".join(lines), {"out": out}, chip=chip, grid=grid, block=block, attributes=attributes)
    for found, (op, wanted) in zip(out, expected.items()):
        np.testing.assert_array_equal(found, wanted, err_msg=op)


@pytest.mark.parametrize(("chip", "wave"), TARGETS)
def test_shuffles(chip, wave):
    lane, x = np.arange(wave), random((wave, 3), np.int16)
    at = random(wave, low=0, high=wave, seed=1)
    cases = {f"xor{n}": ("xor", f"%n{n}", lane ^ n) for n in (5, 16, wave // 2, wave - 1)}
    cases |= {"up": ("up", "%n5", lane - 5), "down": ("down", "%n5", lane + 5), "idx": ("idx", "%at", at)}
    lines, expected = [constants(5, 16, wave // 2, wave - 1, wave)], {}
    for name, (mode, offset, source) in cases.items():
        lines += [f"%{name}_any, %{name}_valid = gpu.shuffle {mode} %x, {offset}, %n{wave} : vector<3xi16>"]
        lines += [f"%{name} = arith.select %{name}_valid, %{name}_any, %x : vector<3xi16>"]
        valid = (source >= 0) & (source < wave)
        expected |= {name: x[np.where(valid, source, lane)], f"{name}_valid": valid}
    lines += [
        f"%rotated, %inside = gpu.rotate %x, 3, {wave} : vector<3xi16>",
        "%first = gpu.subgroup_broadcast %x, first_active_lane : vector<3xi16>",
        "%fifth = gpu.subgroup_broadcast %at, specific_lane %n5 : i32",
    ]
    expected |= {"rotated": np.roll(x, -3, 0), "first": x[lane * 0], "fifth": at[lane * 0 + 5]}
    check("\n".join(lines), {"x": x, "at": at}, expected, chip=chip, wave=wave)


def test_a_shuffle_among_a_number_of_lanes_that_is_no_power_of_two():
    x, lane = random(23), np.arange(23)
    body = f"{constants(4, 23)} \n %y, %valid = gpu.shuffle down %x, %n4, %n23 : i32"
    body += "\n %z = arith.select %valid, %y, %x : i32"
    check(body, {"x": x}, {"valid": lane + 4 < 23, "z": np.append(x[4:], x[19:])})


def test_a_shuffle_of_elements_narrower_than_a_byte():
    x = random((LANES, 3), np.int8, 0, 8).astype(ml_dtypes.int4)
    body = f"{constants(33, 64)} \n %y, %valid = gpu.shuffle xor %x, %n33, %n64 : vector<3xi4>"
    check(body, {"x": x}, {"y": x[np.arange(LANES) ^ 33]})


def cluster_totals(x, rule, size, stride, active):
    thread = np.arange(len(x))
    cluster = thread & ~((size - 1) * stride)
    return np.stack(
        [
            rule.reduce(x[(cluster == mine) & (active | (thread == t) & ~active[t])], 0, x.dtype)
            for t, mine in enumerate(cluster)
        ]
    )


@pytest.mark.parametrize(("chip", "wave"), TARGETS)
def test_subgroup_reductions_in_full_and_partial_waves(chip, wave):
    threads = 2 * wave + 11
    x, v = random(threads, np.float32), random((threads, 2), np.int64, seed=1)
    active = random(threads, bool, 0, 2, seed=2)
    everyone = active | True
    body = """
        %sum = gpu.subgroup_reduce add %x : (f32) -> f32
        %most = gpu.subgroup_reduce maxsi %v cluster(size = 16) : (vector<2xi64>) -> vector<2xi64>
        %strided = gpu.subgroup_reduce add %x cluster(size = 4, stride = 8) : (f32) -> f32
        %some = scf.if %active -> f32 {
          %least = gpu.subgroup_reduce minnumf %x cluster(size = 8) : (f32) -> f32
          scf.yield %least : f32
        } else { scf.yield %x : f32 }"""
    expected = {
        "sum": cluster_totals(x, np.add, wave, 1, everyone),
        "most": cluster_totals(v, np.maximum, 16, 1, everyone),
        "strided": cluster_totals(x, np.add, 4, 8, everyone),
        "some": np.where(active, cluster_totals(x, np.minimum, 8, 1, active), x),
    }
    check(body, {"x": x, "v": v, "active": active}, expected, chip=chip, wave=wave)


def test_a_uniform_reduction_is_straight_dpp_code():
    body = "%v = memref.load %x[%t] : !x \n %s = gpu.subgroup_reduce add %v uniform : (f32) -> f32"
    x = random(LANES, np.float32)
    total, attributes = x.sum(), "attributes {known_block_size = array<i32: 64, 1, 1>}"
    module = run_on(f"{body} \n memref.store %s, %x[%t] : !x", {"x": x}, attributes=attributes)
    assert set(x) == {total}
    asm = lw.compile(module, chip="gfx942").asm
    assert asm.count("v_add_f32_dpp") == 4 and "s_cbranch" not in asm and "ds_bpermute" not in asm


@pytest.mark.parametrize(
    "op",
    [
        "%r = gpu.subgroup_reduce add %n32 cluster(size = 64) : (i32) -> i32",
        "%r:2 = gpu.shuffle xor %n32, %n32, %n64 : i32",
        "%r:2 = gpu.rotate %n32, 1, 64 : i32",
        "%r = gpu.subgroup_broadcast %n64, specific_lane %n32 : i32",
    ],
)
def test_code_for_64_lanes_is_refused_in_waves_of_32(op):
    body = f"{constants(32, 64)} \n {op}"
    run_on(body, {}, chip="gfx1100", wave=64)
    message, line = refusal(body, chip="gfx1100")
    assert "a wave has 32" in message and line == op


@pytest.mark.parametrize(("chip", "threads"), [("gfx942", 1), ("gfx942", 203), ("gfx1100", 1024)])
def test_workgroup_reductions_in_a_loop(chip, threads):
    x = random(threads)
    body = """
        %total = scf.for %i = %c0 to %c2 step %c1 iter_args(%v = %x) -> i32 {
          %sum = gpu.all_reduce add %v uniform {} : (i32) -> i32
          %next = arith.xori %sum, %x : i32
          scf.yield %next : i32
        }
        %most = gpu.all_reduce %x uniform {
        ^bb0(%a: i32, %b: i32):
          %larger = arith.maxsi %a, %b : i32
          gpu.yield %larger : i32
        } : (i32) -> i32"""
    total = (x.sum(dtype=np.int32) ^ x).sum(dtype=np.int32) ^ x
    expected = {"total": total, "most": np.full_like(x, x.max())}
    check(body, {"x": x}, expected, chip=chip, ignore={"launch-limit"})  # It states no block.


def test_printf(capfd):
    body = f"""
        %half = arith.constant 0.5 : f16
        %wide = arith.constant -5 : i32
        gpu.printf "{"%ld " * 7}%.2f %d <&>\\n", %t, {", ".join(f"%c{n}" for n in range(6))}, %half, %wide
            : {"index, " * 7} f16, i32"""
    run_on(body, {}, block=2)
    assert capfd.readouterr().out.splitlines() == [f"{t} 0 1 2 3 4 5 0.50 -5 <&>" for t in range(2)]
