"""Races with one among very many accesses to a byte, where all the others are in order."""

import numpy as np
import pytest
from support.pairs import F, I, launch, numbers, zeros

import lanewise as lw

GRID = 700
STRAGGLERS = [0, 5, 6, 300, GRID - 2]


def verdict(kernel, *arguments, **options):
    try:
        launch(kernel, *arguments, **options)
    except lw.KernelFault as fault:
        return fault
    return None


@lw.kernel(block=128)
def scale_and_renew(x: F, scale: F, tickets: I, straggler: lw.i32):
    """The last workgroup to finish replaces the factors. A straggler reads its own after taking its ticket."""
    t, group, is_last = lw.thread_id.x, lw.block_id.x, lw.lds(1, lw.i32)
    if group != straggler:
        x[group * 128 + t] *= scale[t % 8]
    lw.barrier()
    if t == 0:
        is_last[0] = lw.i32(lw.atomic_add(tickets, 0, 1) == lw.grid_dim.x - 1)
    lw.barrier()
    if group == straggler and t == 70:
        x[group * 128 + t] *= scale[6]
    if is_last[0] != 0 and t < 8:
        scale[7 - t] = -1.0


@pytest.mark.parametrize("threads", [1, 2])
def test_the_last_workgroup_overwrites_what_all_have_read(threads):
    x, scale = numbers(GRID * 128), numbers(8)
    expected = x * np.tile(scale, GRID * 16)
    launch(scale_and_renew, x, scale, zeros(1, dtype="i4"), -1, grid=GRID, threads=threads)
    np.testing.assert_array_equal(x, expected)
    assert (scale == -1).all()


@pytest.mark.parametrize("straggler", STRAGGLERS)
def test_one_of_many_loads_comes_too_late(straggler):
    arrays = numbers(GRID * 128), numbers(8), zeros(1, dtype="i4")
    fault = verdict(scale_and_renew, *arrays, straggler, grid=GRID, threads=1)
    assert (fault.kind, fault.workgroup, fault.lane) == ("global-race", (GRID - 1, 0, 0), 1)
    assert f"load by workgroup ({straggler}, 0, 0)" in fault.message


@lw.kernel(block=64)
def count_and_copy(counts: I, tickets: I, out: I, straggler: lw.i32):
    t, group, is_last = lw.thread_id.x, lw.block_id.x, lw.lds(1, lw.i32)
    if group != straggler:
        lw.atomic_add(counts, t, t, order="relaxed")
    lw.barrier()
    if t == 0:
        is_last[0] = lw.i32(lw.atomic_add(tickets, 0, 1) == lw.grid_dim.x - 1)
    lw.barrier()
    if group == straggler:
        lw.atomic_add(counts, t, t, order="relaxed")
    if is_last[0] != 0:
        out[t] = counts[t]
        if t == 0:
            tickets[0] = 0


@pytest.mark.parametrize("chip", [None, "gfx942"], ids=["source", "machine code"])
@pytest.mark.parametrize("straggler", [-1, *STRAGGLERS])
def test_one_of_many_atomics_comes_too_late(straggler, chip):
    counts, tickets, out = (zeros(n, dtype="i4") for n in (64, 1, 64))
    kernel = lw.compile(count_and_copy, chip=chip) if chip else count_and_copy
    fault = verdict(kernel, counts, tickets, out, straggler, grid=GRID, threads=1)
    if straggler < 0:
        assert fault is None and tickets[0] == 0
        np.testing.assert_array_equal(out, GRID * np.arange(64))
    else:
        assert fault.kind == "global-race" and f"atomic by workgroup ({straggler}, 0, 0)" in fault.message


@lw.kernel(block=128)
def rounds(x: F, scale: F, arrived: I, writer: lw.i32, careless: lw.i32):
    """In the careless round, the writer's second wave reads the factor again with no barrier before the store."""
    t, group = lw.thread_id.x, lw.block_id.x

    def meet(times):
        lw.barrier()
        if t == 0:
            lw.atomic_add(arrived, 0, 1)
            while lw.atomic_add(arrived, 0, 0) < times * lw.grid_dim.x:
                pass
        lw.barrier()

    for round in lw.no_unroll(0, 3):
        x[group * 128 + t] += scale[0]
        meet(2 * round + 1)
        if group == writer and round == careless and t == 64:
            x[group * 128 + t] += scale[0]
        if group == writer and t == 0:
            scale[0] += 1.0
        meet(2 * round + 2)


@pytest.mark.parametrize("writer", [0, 9, 23])
@pytest.mark.parametrize("careless", [-1, 0, 2])
def test_a_workgroup_overwrites_what_it_has_read_among_many_in_each_round(writer, careless):
    x, scale = numbers(24 * 128), zeros(1)
    expected = x + 3
    fault = verdict(rounds, x, scale, zeros(1, dtype="i4"), writer, careless, grid=24)
    if careless < 0:
        assert fault is None and scale[0] == 3
        np.testing.assert_array_equal(x, expected)
    else:
        assert (fault.kind, fault.workgroup) == ("global-race", (writer, 0, 0))


@lw.kernel(block=64)
def scatter_and_gather(places: I, data: lw.Array[lw.u8], tickets: I, out: lw.Array[lw.u8], straggler: lw.i32):
    t, group, is_last = lw.thread_id.x, lw.block_id.x, lw.lds(1, lw.i32)
    if group != straggler:
        data[places[group * 64 + t]] = lw.u8(group + t)
    lw.barrier()
    if t == 0:
        is_last[0] = lw.i32(lw.atomic_add(tickets, 0, 1) == lw.grid_dim.x - 1)
    lw.barrier()
    if group == straggler:
        data[places[group * 64 + t]] = lw.u8(group + t)
    if is_last[0] != 0:
        for i in range(t, len(out), 64):
            out[i] = data[i]


@pytest.mark.parametrize("straggler", [-1, 0, 40, 98])
def test_one_of_many_stores_to_a_line_comes_too_late(straggler):
    places = np.random.default_rng(5).permutation(6400).astype("i4")
    data, out = zeros(2, 6400, dtype="u1")
    fault = verdict(
        scatter_and_gather, places, data, zeros(1, dtype="i4"), out, straggler, grid=100, threads=1
    )
    if straggler < 0:
        assert fault is None
        np.testing.assert_array_equal(out[places], np.add.outer(range(100), range(64)).ravel())
    else:
        assert fault.kind == "global-race" and f"store by workgroup ({straggler}, 0, 0)" in fault.message
