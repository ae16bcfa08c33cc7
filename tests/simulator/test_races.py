"""Races by happens-before: each bug beside its mended twin, and the correct patterns that look like bugs."""

import numpy as np
import pytest
from support.harness import fault_of, llvm, run
from support.pairs import F2, F, I, launch, numbers, paired, zeros

import lanewise as lw

# Within a wave.


@paired("global-race", "between lanes")
def test_lanes_scatter_to_repeated_indices(mended):
    @lw.kernel(block=64)
    def scatter(places: I, x: F, y: F):
        y[places[lw.thread_id.x]] = x[lw.thread_id.x]

    places, x, y = np.random.default_rng(1).permutation(64).astype("i4"), np.arange(64, dtype="f4"), zeros(64)
    places[50] = places[50 if mended else 3]
    launch(scatter, places, x, y)
    return y[places], x


@paired("lds-race", "between lanes")
def test_vectors_of_neighbouring_lanes_overlap(mended):
    @lw.kernel(block=64)
    def spread(x: F2, y: F):
        tile, t = lw.lds(256, lw.f32), lw.thread_id.x
        start = t * (4 if mended else 3)
        tile[start : start + 4] = x[t, 0:4]
        lw.barrier()
        y[t] = tile[start]

    x, y = numbers(64, 4), zeros(64)
    launch(spread, x, y)
    return y, x[:, 0]


@paired("lane-exchange", "lw.wave_barrier")
def test_reduction_within_a_wave_has_no_wave_barrier(mended):
    @lw.kernel(block=32)
    def total(x: F, out: F):
        sums, t = lw.lds(32, lw.f32), lw.thread_id.x
        sums[t] = x[t]
        for distance in (16, 8, 4, 2, 1):
            if mended:
                lw.wave_barrier()
            if t < distance:
                sums[t] += sums[t + distance]
        if t == 0:
            out[0] = sums[t]

    x, out = numbers(32), zeros(1)
    launch(total, x, out, chip="gfx1201")
    return out, x.sum()


@paired("lane-exchange")
def test_a_load_is_remembered_where_idle_lanes_point_outside_lds(mended):
    @lw.kernel(block=64)
    def total(x: F, out: F):
        sums, t = lw.lds(64, lw.f32), lw.thread_id.x
        sums[t] = x[t]
        lw.barrier()
        for distance in (32, 16, 8, 4, 2, 1):
            if t < 32:
                added = sums[t] + sums[t + distance]
                if mended:
                    lw.wave_barrier()
                sums[t] = added
            if mended:
                lw.wave_barrier()
        if t == 0:
            out[0] = sums[t]

    x, out = numbers(64), zeros(1)
    launch(total, x, out)
    return out, x.sum()


@paired("lane-exchange")
def test_lanes_pass_data_through_global_memory(mended):
    @lw.kernel(block=64)
    def shift(x: F, scratch: F, y: F):
        t = lw.thread_id.x
        scratch[t] = x[t]
        if mended:
            lw.wave_barrier()
        y[t] = scratch[t + 1]

    x, y = numbers(64), zeros(64)
    launch(shift, x, zeros(65), y)
    return y, np.append(x[1:], 0)


@paired("lane-exchange")
def test_one_lane_tells_the_others(mended):
    @lw.kernel(block=64)
    def tell(x: F, y: F):
        word, t = lw.lds(1, lw.f32), lw.thread_id.x
        if t == 5:
            word[0] = x[t]
        if mended:
            lw.wave_barrier()
        y[t] = word[0]

    x, y = numbers(64), zeros(64)
    launch(tell, x, y)
    return y, x[5]


def test_exchanges_that_the_compiler_cannot_reorder_pass():
    @lw.kernel(block=64)
    def rotate_and_difference(x: F, y: F):
        tile, t = lw.lds(64, lw.f32), lw.thread_id.x
        tile[t] = x[t]
        y[t] = tile[(t + 1) % 64]
        x[t] = x[t + 1] - x[t]

    x, y = numbers(65), zeros(64)
    expected = np.roll(x[:64], -1), np.diff(x)
    launch(rotate_and_difference, x, y)
    np.testing.assert_array_equal((y, x[:64]), expected)


# Between waves.


@paired("global-race", "between waves")
def test_the_last_wave_overwrites_what_the_first_has_read(mended):
    @lw.kernel(block=256)
    def take(x: F, y: F):
        t = lw.thread_id.x
        y[t] = x[(t + 64) % 256] if t < 192 else 0.0
        if mended:
            lw.barrier()
        x[t] = 0

    x, y = numbers(256), zeros(256)
    expected = np.append(x[64:], np.zeros(64))
    launch(take, x, y)
    return y, expected


@paired("lds-race", "does not wait")
def test_a_store_is_in_flight_at_a_bare_barrier(mended):
    @lw.kernel(block=128)
    def reverse(x: F, y: F):
        tile, t = lw.lds(128, lw.f32), lw.thread_id.x
        tile[t] = x[t]
        lw.wait(**{"ds" if mended else "load": 0})
        lw.rocdl.s_barrier()
        y[t] = tile[127 - t]

    x, y = numbers(128), zeros(128)
    launch(reverse, x, y)
    return y, x[::-1]


@paired("lds-race")
def test_a_wait_leaves_one_store_too_many_in_flight(mended):
    @lw.kernel(block=128)
    def reverse(x: F, y: F):
        first, second, t = lw.lds(128, lw.f32), lw.lds(128, lw.f32), lw.thread_id.x
        first[t] = x[t]
        second[t] = x[t]
        lw.wait(ds=1 if mended else 2)
        lw.rocdl.s_barrier()
        y[t] = first[127 - t]

    x, y = numbers(128), zeros(128)
    launch(reverse, x, y)
    return y, x[::-1]


@paired("lds-race")
def test_a_load_is_still_unused_at_a_second_bare_barrier(mended):
    @lw.kernel(block=128)
    def reverse(x: F, y: F):
        tile, t = lw.lds(128, lw.f32), lw.thread_id.x
        tile[t] = x[t]
        lw.barrier()
        value = tile[127 - t]
        lw.rocdl.s_barrier()
        if mended:
            y[t] = value
        lw.rocdl.s_barrier()
        tile[t] = 0
        y[t] = value

    x, y = numbers(128), zeros(128)
    launch(reverse, x, y)
    return y, x[::-1]


@paired("lds-race")
def test_one_buffer_serves_where_two_are_needed(mended):
    @lw.kernel(block=128)
    def total(x: F2, y: F):
        tiles, t, value = lw.lds((2, 128), lw.f32), lw.thread_id.x, lw.f32(0)
        for row in range(x.shape[0]):
            tiles[row % 2 * mended, t] = x[row, t]
            lw.barrier()
            value += tiles[row % 2 * mended, 127 - t]
        y[t] = value

    x, y = numbers(5, 128), zeros(128)
    launch(total, x, y)
    return y, x.sum(0)[::-1]


@paired("lds-race")
def test_a_race_follows_more_loads_than_are_put_aside(mended):
    @lw.kernel(block=128)
    def total(x: F, y: F, count: lw.i32):
        tile, t, value = lw.lds(256, lw.f32), lw.thread_id.x, lw.f32(0)
        tile[t] = tile[t + 128] = x[t]
        lw.barrier()
        value = tile[255 - t]
        for _ in range(count):
            value += tile[t]
        if mended:
            lw.barrier()
        tile[t + 128] = 0
        y[t] = value

    x, y = numbers(128), zeros(128)
    launch(total, x, y, 3000)
    return y, x[::-1] + 3000 * x


@paired("lds-race")
def test_a_value_that_was_overwritten_still_races(mended):
    @lw.kernel(block=128)
    def settle(y: I):
        flag = lw.lds(1, lw.i32)
        if lw.wave_id() == 0:
            flag[0] = 1 if mended else 0
        flag[0] = 1
        y[lw.thread_id.x] = flag[0]

    launch(settle, y := zeros(128, dtype="i4"))
    return y, 1


@paired("lds-race")
def test_a_flag_in_lds_is_relaxed(mended):
    @lw.kernel(block=128)
    def hand_over(x: F, y: F):
        tile, flag, t = lw.lds(64, lw.f32), lw.lds(1, lw.i32), lw.thread_id.x
        order = "acq_rel" if mended else "relaxed"
        flag[0] = 0
        lw.barrier()
        if t >= 64:
            tile[t - 64] = x[t]
            lw.atomic_exchange(flag, 0, 1, order=order, scope="workgroup")
        else:
            while lw.atomic_add(flag, 0, 0, order=order, scope="workgroup") == 0:
                pass
            y[t] = tile[t]

    x, y = numbers(128), zeros(64)
    launch(hand_over, x, y)
    return y, x[64:]


@pytest.mark.parametrize("waiter", [0, 1])
@pytest.mark.parametrize("among", ["wave", "workgroup"])
def test_a_flag_is_not_polled_by_plain_loads(waiter, among):
    @lw.kernel(block=128 if among == "wave" else 64)
    def poll(flag: I):
        if (lw.wave_id() if among == "wave" else lw.block_id.x) == waiter:
            while flag[0] == 0:
                pass
        else:
            flag[0] = 1

    with pytest.raises(lw.KernelFault, match="atomic") as caught:
        launch(poll, zeros(1, dtype="i4"), grid=1 if among == "wave" else 2, threads=1)
    assert caught.value.kind == "global-race"


# Between workgroups.


def locked_sum(take, give, grid=40, chip=None):
    @lw.kernel(block=64)
    def total(x: F, lock: I, out: F):
        if lw.thread_id.x == 0:
            while lw.atomic_cas(lock, 0, 0, 1, **take) != 0:
                pass
            out[0] += x[lw.block_id.x]
            lw.atomic_exchange(lock, 0, 0, **give)

    x, out = numbers(grid), zeros(1)
    source = lw.compile(total, chip=chip) if chip else total
    launch(source, x, zeros(1, dtype="i4"), out, grid=grid, chip=chip or "gfx942")
    return out, x.sum()


@paired("global-race")
def test_a_lock_is_taken_without_acquiring(mended):
    return locked_sum({"order": "acq_rel" if mended else "relaxed"}, {})


@paired("global-race")
def test_a_lock_is_given_back_without_releasing(mended):
    return locked_sum({}, {"order": "acq_rel" if mended else "relaxed"})


@paired("global-race")
def test_machine_code_takes_a_lock_without_invalidating_its_caches(mended):
    take = {"order": "acq_rel" if mended else "relaxed"}
    return locked_sum(take, {}, chip="gfx942")


@paired("global-race")
def test_machine_code_gives_a_lock_back_without_waiting_for_its_store(mended):
    return locked_sum({}, {"order": "acq_rel" if mended else "relaxed"}, chip="gfx1100")


@paired("global-race", "scope")
def test_an_atomic_is_for_one_workgroup_only(mended):
    @lw.kernel(block=64)
    def count(out: I):
        lw.atomic_add(out, 0, 1, scope="agent" if mended else "workgroup")

    launch(count, out := zeros(1, dtype="i4"), grid=3)
    return out, 192


@paired("global-race")
def test_each_workgroup_takes_its_own_lock(mended):
    @lw.kernel(block=1)
    def total(locks: I, out: I):
        which = 0 if mended else lw.block_id.x % 2
        while lw.atomic_cas(locks, which, 0, 1) != 0:
            pass
        out[0] += lw.i32(lw.block_id.x)
        lw.atomic_exchange(locks, which, 0)

    launch(total, zeros(2, dtype="i4"), out := zeros(1, dtype="i4"), grid=10)
    return out, 45


@paired("global-race")
def test_a_flag_is_raised_before_the_other_waves_have_stored(mended):
    @lw.kernel(block=128)
    def chain(x: F2, done: I):
        b, t = lw.block_id.x, lw.thread_id.x
        if b > 0:
            if t == 0:
                while lw.atomic_add(done, b - 1, 0) == 0:
                    pass
            lw.barrier()
            x[b, t] += x[b - 1, t]
        if mended:
            lw.barrier()
        if t == 0:
            lw.atomic_add(done, b, 1)

    x = numbers(6, 128)
    expected = x.cumsum(0)
    launch(chain, x, zeros(6, dtype="i4"), grid=6)
    return x, expected


@paired("global-race")
def test_a_look_back_goes_further_than_its_flags(mended):
    """The order passes from flag to flag, but not across a workgroup that does not wait."""

    @lw.kernel(block=1)
    def look_back(x: F, y: F, done: I):
        b = lw.block_id.x
        if b > 0 and (mended or b != 20):
            while lw.atomic_add(done, b - 1, 0) == 0:
                pass
        y[b] = x[b] + (y[b - 7] if b >= 7 and b != 20 else 0.0)
        lw.atomic_exchange(done, b, 1)

    x, y = numbers(40), zeros(40)
    launch(look_back, x, y, zeros(40, dtype="i4"), grid=40)
    expected = x.copy()
    for b in set(range(7, 40)) - {20}:
        expected[b] = x[b::-7][: (b - 20) // 7 + 1 if b % 7 == 6 and b > 20 else None].sum()
    return y, expected


@paired("global-race")
def test_a_second_grid_barrier_is_missing(mended):
    @lw.kernel(block=64)
    def smooth(x: F, arrived: I):
        i, count = lw.block_id.x * 64 + lw.thread_id.x, lw.grid_dim.x

        def meet(times):
            lw.barrier()
            if lw.thread_id.x == 0:
                lw.atomic_add(arrived, 0, 1)
                while lw.atomic_add(arrived, 0, 0) < times * count:
                    pass
            lw.barrier()

        x[i] *= 2
        meet(1)
        value = x[(i + 64) % len(x)]
        if mended:
            meet(2)
        x[i] = value

    x = numbers(5 * 64)
    expected = np.roll(2 * x, -64)
    launch(smooth, x, zeros(1, dtype="i4"), grid=5)
    return x, expected


@paired("global-race")
def test_a_counter_is_read_while_others_add_to_it(mended):
    @lw.kernel(block=1)
    def count(counter: I, seen: I):
        ticket = lw.atomic_add(counter, 0, 1, order="relaxed")
        seen[lw.block_id.x] = ticket + 1 if mended else counter[0]

    launch(count, zeros(1, dtype="i4"), seen := zeros(9, dtype="i4"), grid=9)
    return np.sort(seen), np.arange(1, 10)


@paired("global-race")
def test_views_overlap_by_one_element(mended):
    @lw.kernel(block=64)
    def double(x: F, y: F):
        i = lw.block_id.x * 64 + lw.thread_id.x
        y[i] = 2 * x[i]

    whole = numbers(256)
    expected, start = 2 * whole[:128], 128 if mended else 127
    launch(double, whole[:128], whole[start : start + 128], grid=2)
    return whole[128:], expected


@paired("global-race", r"workgroup \(0, 0, 0\)")
def test_workgroups_that_are_65535_apart_share_a_byte(mended):
    @lw.kernel(block=1)
    def number(y: lw.Array[lw.u8]):
        b = lw.block_id.x
        y[b if mended else b % 65535] = lw.u8(b)

    launch(number, y := zeros(65536, dtype="u1"), grid=65536)
    return y, np.arange(65536) % 256


@paired("global-race")
def test_a_pointer_from_memory_leads_to_an_array_that_is_read(mended):
    body = """%target = load ptr, ptr %table
      %from = getelementptr i32, ptr %x, i32 %g
      %value = load i32, ptr %from
      %next = add i32 %g, 1
      %to = getelementptr i32, ptr %target, i32 %next
      store i32 %value, ptr %to"""
    x, y = np.arange(5, dtype="i4"), zeros(5, dtype="i4")
    target = y if mended else x
    run(
        llvm("ptr %table, ptr %x", body),
        np.array([target.ctypes.data]),
        x,
        grid=4,
        block=1,
        pointees=[target],
    )
    return y[1:], x[:4]


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("clash", [0, 19_000])
def test_a_race_is_found_on_any_number_of_threads_and_names_both_accesses(threads, clash):
    @lw.kernel(block=64)
    def number(y: I, clash: lw.i32):
        b = lw.i32(lw.block_id.x)
        y[b * 64 + lw.thread_id.x] = b
        if b == clash + 700:
            y[clash * 64] = -1

    y = zeros(20_000 * 64, dtype="i4")
    with pytest.raises(lw.KernelFault) as caught:
        launch(number, y, clash, grid=20_000, threads=threads)
    lines = {caught.value.location.source_line().strip(), caught.value.related[0][0].source_line().strip()}
    assert caught.value.kind == "global-race" and lines == {
        "y[b * 64 + lw.thread_id.x] = b",
        "y[clash * 64] = -1",
    }
    launch(number, y, clash, grid=20_000, threads=threads, ignore={"global-race"})
    assert (y[1::64] == np.arange(20_000)).all()


@pytest.mark.parametrize("seed", range(4))
def test_random_accesses_race_exactly_when_a_plain_model_says_so(seed):
    """Each wave makes one load and one store in each of two phases, with a barrier between the phases."""

    @lw.kernel(block=128)
    def shuffle(plan: lw.Array[lw.i32, 2], memory: lw.Array[lw.u8], out: lw.Array[lw.u8, 2]):
        wave = lw.block_id.x * 2 + lw.wave_id()
        for phase in (0, 1):
            if lw.lane_id() == 0:
                out[wave, phase] = memory[plan[wave, 2 * phase]]
                memory[plan[wave, 2 * phase + 1]] = lw.u8(1 + wave * 2 + phase)
            lw.barrier()

    rng, verdicts = np.random.default_rng(seed), set()
    for _ in range(40):
        plan = rng.integers(0, 200, (6, 4), dtype="i4")
        steps = [(wave, step // 2, step % 2, plan[wave, step]) for wave in range(6) for step in range(4)]
        races = any(
            a[3] == b[3] and a[2] and a[0] != b[0] and (a[0] // 2 != b[0] // 2 or a[1] == b[1])
            for a in steps
            for b in steps
        )
        try:
            launch(shuffle, plan, zeros(200, dtype="u1"), zeros(6, 2, dtype="u1"), grid=3)
            found = False
        except lw.KernelFault:
            found = True
        assert found == races, plan
        verdicts.add(found)
    assert verdicts == {False, True}


# Loads that race, and whose values are dropped.


@pytest.mark.parametrize("keeper", [0, 3])
def test_every_wave_loads_and_one_stores_in_place(keeper, capsys):
    @lw.kernel(block=256)
    def double(x: F):
        i = lw.block_id.x * 64 + lw.lane_id()
        value = x[i] * 2
        if lw.wave_id() == keeper:
            x[i] = value
        if lw.thread_id.x == 0:
            print(lw.block_id.x)

    x = numbers(256)
    expected = 2 * x
    launch(double, x, grid=4)
    np.testing.assert_array_equal(x, expected)
    assert capsys.readouterr().out.split() == ["0", "1", "2", "3"]


def test_a_plain_load_may_seed_a_compare_exchange():
    @lw.kernel(block=64)
    def add(total: I):
        guess = total[0]
        while (seen := lw.atomic_cas(total, 0, guess, guess + 2)) != guess:
            guess = seen

    launch(add, total := zeros(1, dtype="i4"), grid=3)
    assert total[0] == 384


def test_two_fences_order_plain_accesses_around_relaxed_atomics():
    body = """%own = getelementptr i32, ptr %parts, i32 %g
      store i32 %g, ptr %own
      fence syncscope("SCOPE") release
      %ticket = atomicrmw add ptr %counter, i32 1 monotonic
      %last = icmp eq i32 %ticket, 3
      br i1 %last, label %sum, label %end
      sum: fence syncscope("agent") acquire
      %all = load <4 x i32>, ptr %parts, align 4
      store <4 x i32> %all, ptr %out, align 4
      store i32 0, ptr %counter
      br label %end
      end:"""
    arrays = np.zeros((3, 4), np.int32)
    kernels = [
        llvm("ptr %parts, ptr %counter, ptr %out", body.replace("SCOPE", s)) for s in ("agent", "workgroup")
    ]
    run(kernels[0], *arrays, grid=4, block=1)
    assert arrays[1:].tolist() == [[0] * 4, [0, 1, 2, 3]]
    assert fault_of(kernels[1], *arrays, grid=4, block=1, match="between workgroups").kind == "global-race"


@paired("lds-race", "no barrier orders")
def test_a_line_of_many_narrow_stores_keeps_each_of_them(mended):
    @lw.kernel(block=128)
    def interleave(x: F2, y: F2):
        tile, t = lw.lds((64, 16), lw.f32), lw.thread_id.x
        for round in lw.no_unroll(0, 2):
            for column in lw.unroll(0, 16, 2):
                is_stray = round == 1 and column == 4 and t == 77 and not mended
                place = column + t // 64 - (1 if is_stray else 0)
                tile[t % 64, place] = x[t % 64, column + t // 64] + round
            lw.barrier()
            y[t % 64, t // 64 * 8 : t // 64 * 8 + 8] = tile[63 - t % 64, t // 64 * 8 : t // 64 * 8 + 8]
            lw.barrier()

    x, y = numbers(64, 16), zeros(64, 16)
    launch(interleave, x, y)
    return y, x[::-1] + 1


@paired("global-race")
def test_counters_are_read_while_others_count(mended):
    @lw.kernel(block=64)
    def count(counts: I, seen: I):
        lw.atomic_add(counts, lw.thread_id.x % 4, 1, order="relaxed")
        seen[lw.block_id.x * 64 + lw.thread_id.x] = 5 if mended else counts[0]

    counts, seen = np.zeros(4, np.int32), np.zeros(192, np.int32)
    launch(count, counts, seen, grid=3)
    return counts, np.full(4, 48)


@paired("lds-race", "no barrier orders")
def test_counters_in_lds_are_read_before_all_waves_have_counted(mended):
    @lw.kernel(block=256)
    def count(x: I, out: I):
        counts, t = lw.lds(256, lw.i32), lw.thread_id.x
        counts[t] = 0
        lw.barrier()
        for i in range(t, len(x), 256):
            lw.atomic_add(counts, x[i], 1)
            if mended or i < 256:
                lw.barrier()
        out[t] = counts[t]

    x, out = np.random.default_rng(3).integers(0, 256, 2048, np.int32), np.zeros(256, np.int32)
    launch(count, x, out)
    return out, np.bincount(x, minlength=256)


@paired("global-race", "between workgroups")
def test_every_workgroup_stores_the_same_table_and_reads_it(mended):
    @lw.kernel(block=128)
    def look_up(x: F, table: F, y: F):
        t, group = lw.thread_id.x, lw.block_id.x
        table[t] = x[t] + (0 if mended else group // 2)
        lw.barrier()
        y[group * 128 + t] = table[127 - t]

    x, y = numbers(128), zeros(384)
    launch(look_up, x, zeros(128), y, grid=3)
    return y, np.tile(x[::-1], 3)
