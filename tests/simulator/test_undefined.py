"""Undefined values, broken promises and launches past a chip's limits, each beside its mended twin."""

import re

import numpy as np
import pytest
from support import ROOT
from support.harness import llvm, mlir, run
from support.pairs import F2, F, I, launch, numbers, paired, zeros

import lanewise as lw
from lanewise.cli.main import main
from lanewise.simulator.checks.catalogue import check_of, kinds

STORE = "\n%own = getelementptr i32, ptr %out, i32 %t\nstore i32 %value, ptr %own"


def stored(body, *args, parameters="", before="", **options):
    out = zeros(64, dtype="i4")
    run(llvm("ptr %out" + parameters, body + STORE, before), out, *args, **options)
    return out


# Undefined values.


@paired("uninitialised-private", "is stored")
def test_private_memory_is_left_over_from_the_last_workgroup(mended):
    @lw.kernel(block=64)
    def keep(x: F, y: F2):
        kept, t = lw.private(4, lw.f32), lw.thread_id.x
        if mended or lw.block_id.x == 0:
            kept[t % 4] = x[t]
        y[lw.block_id.x, t] = kept[t % 4]

    x, y = numbers(64), zeros(2, 64)
    launch(keep, x, y, grid=2, threads=1)
    return y, [x, x]


@paired("uninitialised-private")
def test_undefined_data_keeps_its_source_through_lds(mended):
    @lw.kernel(block=64)
    def pass_on(x: F, y: F):
        kept, tile, t = lw.private(2, lw.f32), lw.lds(64, lw.f32), lw.thread_id.x
        kept[0] = x[t]
        tile[t] = kept[0 if mended else t // 63]
        lw.barrier()
        y[t] = tile[63 - t]

    x, y = numbers(64), zeros(64)
    launch(pass_on, x, y)
    return y, x[::-1]


@paired("uninitialised-lds", "is printed")
def test_uninitialised_lds_is_printed(mended):
    @lw.kernel(block=1)
    def show(y: I):
        word = lw.lds(2, lw.i32)
        word[0] = y[0] = 7
        print(word[0 if mended else 1])

    launch(show, y := zeros(1, dtype="i4"))
    return y, 7


@paired("inactive-lane")
def test_a_shuffle_reads_a_lane_that_the_block_lacks(mended):
    @lw.kernel(block=48)
    def reverse(x: F, y: F):
        t = lw.thread_id.x
        y[t] = lw.shuffle(x[t], (47 if mended else 63) - t)

    x, y = numbers(48), zeros(48)
    launch(reverse, x, y)
    return y, x[::-1]


@paired("inactive-lane", "decides a branch")
def test_a_lane_that_has_returned_is_read(mended):
    @lw.kernel(block=64)
    def follow(x: F, y: F):
        t = lw.thread_id.x
        if t == 9:
            return
        if lw.read_lane(x[t], 8 if mended else 9) > 0:
            y[t] = 1

    launch(follow, numbers(64), y := zeros(64))
    return y, np.arange(64) != 9


@paired("poison", "poison or undef")
def test_a_variable_is_set_on_one_path_only(mended):
    body = f"""%some = icmp ult i32 %t, {64 if mended else 60}
      br i1 %some, label %set, label %join
      set: br label %join
      join: %value = phi i32 [%t, %set], [undef, %entry]"""
    return stored(body), np.arange(64)


@paired("poison")
def test_an_element_that_was_never_inserted_is_used(mended):
    body = f"""%pair = insertelement <2 x i32> poison, i32 %t, i32 0
      %twice = add <2 x i32> %pair, %pair
      %value = extractelement <2 x i32> %twice, i32 {int(not mended)}"""
    return stored(body), 2 * np.arange(64)


@paired("poison", "past the end")
def test_an_element_is_inserted_past_the_end(mended):
    body = """%new = insertelement <4 x i32> zeroinitializer, i32 %t, i32 %at
      %value = extractelement <4 x i32> %new, i32 3"""
    return stored(body, 3 if mended else 4, parameters=", i32 %at"), np.arange(64)


def test_a_launch_that_starts_again_updates_its_arrays_once():
    @lw.kernel(block=64)
    def increment(x: F2, count: I):
        tile, t = lw.lds(64, lw.f32), lw.thread_id.x
        x[lw.block_id.x, t] += lw.where(t < 64, 1.0, tile[t]) + lw.where(count[1] > 0, tile[t], 0.0)
        lw.atomic_add(count, 0, 1)

    whole, count = numbers(3000, 80), zeros(2, dtype="i4")
    expected = whole + (np.arange(80) < 64)
    launch(increment, whole[:, :64], count, grid=3000)
    assert (whole == expected).all() and count[0] == 3000 * 64


# Promises and addresses.


@paired("misaligned", "aligned to 16")
def test_a_vector_is_less_aligned_than_it_says(mended):
    body = f"""%at = mul i32 %t, {4 if mended else 2}
      %from = getelementptr i32, ptr %x, i32 %at
      %four = load <4 x i32>, ptr %from, align 16
      %value = extractelement <4 x i32> %four, i32 0"""
    x = numbers(256, dtype="i4")
    return stored(body, x, parameters=", ptr %x"), x[::4]


@paired("misaligned", "array's start")
def test_an_assumed_alignment_does_not_hold(mended):
    body = """%aligned = memref.assume_alignment %x, 16 : memref<?xf32>
      %v = memref.load %aligned[%t] : memref<?xf32>
      memref.store %v, %y[%t] : memref<?xf32>"""
    x, y = numbers(68)[4 if mended else 1 :], zeros(64)
    run(mlir("%x: memref<?xf32>, %y: memref<?xf32>", body), x, y)
    return y, x[:64]


@paired("broken-promise", "single lane")
def test_a_lane_number_differs_between_lanes(mended):
    body = f"""%lane = lshr i32 %t, {6 if mended else 5}
      %square = mul i32 %t, %t
      %base = add i32 %square, 3
      %value = call i32 @llvm.amdgcn.readlane.i32(i32 %base, i32 %lane)"""
    return stored(body, before="declare i32 @llvm.amdgcn.readlane.i32(i32, i32)"), 3


@paired("broken-promise", "assumes")
def test_an_assumption_about_an_argument_is_false(mended):
    body = "%small = icmp ult i32 %n, 10\ncall void @llvm.assume(i1 %small)\n%value = add i32 %n, %t"
    out = stored(body, 9 if mended else 10, parameters=", i32 %n", before="declare void @llvm.assume(i1)")
    return out, 9 + np.arange(64)


@paired("broken-promise", "only lanes 0-39")
def test_a_maximum_is_promised_all_lanes(mended):
    @lw.kernel(block=64)
    def largest(x: F, out: F):
        if lw.thread_id.x < 40:
            out[0] = lw.wave_max(x[lw.thread_id.x], all_active=not mended)

    x, out = numbers(64), zeros(1)
    launch(largest, x, out)
    return out, x[:40].max()


@paired("out-of-bounds", r"\[0, 8\]")
def test_a_vector_load_from_lds_leaves_its_row(mended):
    @lw.kernel(block=8)
    def tail(x: F2, y: F2):
        tile, t, start = lw.lds((9, 8), lw.f32), lw.thread_id.x, 4 if mended else 5
        tile[t, 0:8] = x[t, 0:8]
        lw.barrier()
        y[t, 0:4] = tile[t, start + t // 8 : start + t // 8 + 4]

    x, y = numbers(8, 8), zeros(8, 4)
    launch(tail, x, y)
    return y, x[:, 4:]


@paired("outside-view")
def test_a_pointer_loads_from_the_gap_of_a_view(mended):
    body = f"""%at = mul i32 %t, {2 if mended else 1}
      %from = getelementptr i32, ptr %x, i32 %at
      %value = load i32, ptr %from"""
    x = numbers(128, dtype="i4")[::2]
    return stored(body, x, parameters=", ptr %x"), x


BUFFERS = """declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr, i16, i64, i32)
  declare i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8), i32, i32, i32)"""


def through_a_buffer(size, first, index="%index = add i32 %first, %t"):
    body = f"""%rsrc = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr %x, i16 0, i64 %size, i32 159744)
      {index}
      %offset = shl i32 %index, 2
      %value = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %rsrc, i32 %offset, i32 0, i32 0)"""
    x = np.arange(1, 65, dtype="i4")
    return stored(body, x, size, first, parameters=", ptr %x, i64 %size, i32 %first", before=BUFFERS)


@paired("buffer-wrap", "wraps to 0")
def test_an_index_that_should_be_out_of_range_wraps_into_it(mended):
    return through_a_buffer(256, -3 if mended else 1 << 30), np.maximum(np.arange(-2, 62), 0)


@pytest.mark.parametrize(
    "index",
    [
        f"%sum = add i32 %first, %t\n %index = add i32 %sum, {2**30 - 8}",
        f"%row = add i32 %first, {2**27 - 7}\n %start = shl i32 %row, 3\n %index = add i32 %start, %t",
    ],
    ids=["element", "row"],
)
def test_llvm_clears_the_bits_of_a_constant_that_the_offset_loses(index):
    first = 7 if "%row" in index else 8
    assert through_a_buffer(256, first, index).tolist() == list(range(1, 65))


@paired("poison", "is stored")
def test_a_buffer_drops_the_undefined_operands_of_an_atomic(mended):
    add = "i32 @llvm.amdgcn.raw.ptr.buffer.atomic.add.i32"
    body = f"""%rsrc = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p0(ptr %out, i16 0, i64 %size, i32 159744)
      %offset = shl i32 %t, 2
      %is_low = icmp ult i32 %t, 8
      %value = select i1 %is_low, i32 %t, i32 poison
      call {add}(i32 %value, ptr addrspace(8) %rsrc, i32 %offset, i32 0, i32 0)"""
    declarations = f"{BUFFERS}\ndeclare {add}(i32, ptr addrspace(8), i32, i32, i32)"
    run(llvm("ptr %out, i64 %size", body, declarations), out := np.ones(16, "i4"), 32 if mended else 36)
    return out, [*range(1, 9), *[1] * 8]


@paired("buffer-wrap", "size")
def test_a_buffers_size_wraps(mended):
    return through_a_buffer(256 if mended else (1 << 32) + 16, 0), np.arange(1, 65)


# Launches.


@paired("launch-limit", "at most 256")
def test_a_block_is_larger_than_mlirs_default(mended):
    body = "%v = arith.index_cast %t : index to i32\nmemref.store %v, %y[%t] : memref<?xi32>"
    run(mlir("%y: memref<?xi32>", body), y := zeros(257, dtype="i4"), block=256 if mended else 257)
    return y[:256], np.arange(256)


@paired("launch-limit", "along y and z")
def test_a_grid_is_too_deep_for_its_chip(mended):
    @lw.kernel(block=1)
    def count(y: I):
        y[lw.block_id.z] = 1

    launch(count, y := zeros(65537, dtype="i4"), grid=(1, 1, 65537), chip="gfx1100" if mended else "gfx1250")
    return y, 1


@paired("launch-limit", "131,056")
def test_private_memory_fits_only_a_wave_of_32(mended):
    @lw.kernel(block=1)
    def keep(y: I):
        kept = lw.private(40_000, lw.i32)
        kept[y[0]] = 5
        y[0] = kept[y[0]]

    launch(keep, y := zeros(1, dtype="i4"), chip="gfx1030", wave=32 if mended else 64)
    return y, 5


@paired("deadlock", "more than 96")
def test_lds_leaves_too_little_room_for_a_grid_barrier(mended):
    @lw.kernel(block=1)
    def meet(arrived: I):
        tile = lw.lds(16_000, lw.i32)
        tile[0] = 1
        lw.atomic_add(arrived, 0, tile[0])
        while lw.atomic_add(arrived, 0, 0) < lw.grid_dim.x:
            pass

    launch(meet, arrived := zeros(1, dtype="i4"), chip="gfx1100", grid=96 if mended else 97)
    return arrived, 96


# Kinds.


def test_the_docs_list_every_kind_and_say_which_can_be_ignored():
    page = (ROOT / "docs" / "checks.md").read_text(encoding="utf-8")
    always, optional = (re.findall(r"(?m)^\| `([a-z-]+)` \|", part) for part in page.split("\n## ")[1:3])
    assert sorted(always + optional) == list(kinds())
    assert sorted(optional) == [kind for kind in kinds() if check_of(kind).is_optional]


@pytest.mark.parametrize(
    ("ignore", "problem"),
    [
        ("lds-race", "set of kinds"),
        ({"global_race"}, "global-race"),
        ({"trap"}, "cannot be ignored"),
        (3, "set of"),
    ],
)
def test_ignore_takes_the_kinds_that_can_be_ignored(ignore, problem):
    with pytest.raises(lw.Error, match=problem):
        stored("%value = add i32 %t, 0", ignore=ignore)


def test_the_command_ignores_one_kind_and_keeps_the_others(tmp_path, capsys):
    body = "%v = arith.index_cast %g : index to i32\nmemref.store %v, %y[%t] : memref<?xi32>"
    (kernel := tmp_path / "k.mlir").write_text(str(mlir("%y: memref<?xi32>", body)))
    np.save(array := tmp_path / "y.npy", zeros(4, dtype="i4"))
    words = ["run", str(kernel), "--chip", "gfx942", "--grid", "2", "--block", "4", str(array), "--ignore"]
    assert main([*words, "lds-race,poison"]) == 1 and "race between workgroups" in capsys.readouterr().err
    assert main([*words, "global-race"]) == 0 and np.load(array).tolist() == [1] * 4
