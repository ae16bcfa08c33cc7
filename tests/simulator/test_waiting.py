"""Workgroups that wait for one another, and waves that meet at named barriers."""

import numpy as np
import pytest
from support.harness import fault_of, llvm, run

# Each workgroup stores its number, waits until `needed` have done so, and then copies its right neighbour's.
GRID_BARRIER = """%own = getelementptr i32, ptr %data, i32 %g
  store i32 %g, ptr %own
  %arrived = atomicrmw add ptr %counter, i32 1 release
  br label %poll
  poll: %seen = atomicrmw add ptr %counter, i32 0 acquire
  %all = icmp uge i32 %seen, %needed
  br i1 %all, label %go, label %poll
  go: %right = getelementptr i32, ptr %own, i32 1
  %value = load i32, ptr %right
  %target = getelementptr i32, ptr %out, i32 %g
  store i32 %value, ptr %target"""


def grid_barrier(groups, needed):
    kernel = llvm("ptr %counter, ptr %data, ptr %out, i32 %needed", GRID_BARRIER)
    return (
        kernel,
        np.zeros(1, np.int32),
        np.full(groups + 1, -1, np.int32),
        np.zeros(groups, np.int32),
        needed,
    )


@pytest.mark.parametrize("threads", [1, 3])
def test_a_workgroup_may_wait_for_later_ones(threads):
    run(*(launch := grid_barrier(100, 100)), grid=100, block=1, threads=threads)
    assert launch[3].tolist() == [*range(1, 100), -1]
    fault_of(*grid_barrier(100, 101), grid=100, block=1, threads=threads, match="deadlock", at="%poll")


def test_one_lane_may_poll_for_its_whole_workgroup():
    """The lane tells the others through LDS, as in Triton."""
    body = """%leads = icmp eq i32 %t, 0
      %arrived = atomicrmw add ptr %counter, i32 1 release
      br label %loop
      loop: br i1 %leads, label %poll, label %share
      poll: %seen = atomicrmw add ptr %counter, i32 0 acquire
      store i32 %seen, ptr addrspace(3) @told
      br label %share
      share: fence syncscope("workgroup") release
      call void @llvm.amdgcn.s.barrier()
      %count = load i32, ptr addrspace(3) @told
      fence syncscope("workgroup") release
      call void @llvm.amdgcn.s.barrier()
      %all = icmp uge i32 %count, 1280
      br i1 %all, label %done, label %loop
      done:"""
    kernel = llvm(
        "ptr %counter", body, "@told = addrspace(3) global i32 undef\ndeclare void @llvm.amdgcn.s.barrier()"
    )
    run(kernel, counter := np.zeros(1, np.int32), grid=10, block=128)
    assert counter[0] == 1280
    fault_of(kernel, np.zeros(1, np.int32), grid=9, block=128, match="deadlock")


def test_waiting_for_more_workgroups_than_a_gpu_holds_is_a_deadlock():
    found = fault_of(*grid_barrier(700, 700 * 1024), grid=700, block=1024, fast=True, match="deadlock")
    assert "no GPU holds more than 608" in str(found)


# Wave 2 fills LDS for wave 0. Wave 1 takes no part, and waits at the workgroup's barrier meanwhile.
NAMED = """%wave = lshr i32 %t, 5
  %lane = and i32 %t, 31
  %slot = getelementptr i32, ptr addrspace(3) @tile, i32 %lane
  call void @llvm.amdgcn.s.barrier.init(ptr addrspace(3) @named, i32 {members})
  call void @llvm.amdgcn.s.barrier()
  switch i32 %wave, label %end [i32 0, label %consumer  i32 2, label %producer]
  producer: store i32 %t, ptr addrspace(3) %slot
  fence syncscope("workgroup") release
  {release}
  br label %end
  consumer: call void @llvm.amdgcn.s.barrier.join(ptr addrspace(3) @named)
  call void @llvm.amdgcn.s.barrier.signal.var(ptr addrspace(3) @named, i32 0)
  call void @llvm.amdgcn.s.barrier.wait(i16 1)
  %value = load i32, ptr addrspace(3) %slot
  %target = getelementptr i32, ptr %out, i32 %lane
  store i32 %value, ptr %target
  br label %end
  end: call void @llvm.amdgcn.s.barrier()"""
DECLARED = """@tile = addrspace(3) global [32 x i32] undef
  @named = addrspace(3) global [4 x i32] undef
  declare void @llvm.amdgcn.s.barrier()
  declare void @llvm.amdgcn.s.barrier.init(ptr addrspace(3), i32)
  declare void @llvm.amdgcn.s.barrier.join(ptr addrspace(3))
  declare void @llvm.amdgcn.s.barrier.signal.var(ptr addrspace(3), i32)
  declare void @llvm.amdgcn.s.barrier.leave(i16)
  declare void @llvm.amdgcn.s.barrier.wait(i16)"""
SIGNAL = "call void @llvm.amdgcn.s.barrier.signal.var(ptr addrspace(3) @named, i32 0)"
LEAVE = "call void @llvm.amdgcn.s.barrier.join(ptr addrspace(3) @named)\ncall void @llvm.amdgcn.s.barrier.leave(i16 1)"


def named(members, release=SIGNAL):
    return llvm("ptr %out", NAMED.format(members=members, release=release), DECLARED), np.zeros(32, np.int32)


@pytest.mark.parametrize("release", [SIGNAL, LEAVE], ids=["signal", "leave"])
@pytest.mark.parametrize("chip", ["gfx1201", "gfx1250"])
def test_a_named_barrier_releases_when_its_members_have_come(chip, release):
    run(*(launch := named(2, release)), chip=chip, block=96, grid=3)
    assert launch[1].tolist() == [*range(64, 96)]


@pytest.mark.parametrize(("members", "fault"), [(3, "deadlock"), (1, "LDS race"), (0, "no members")])
def test_a_wrong_count_of_members_is_a_fault(members, fault):
    fault_of(*named(members), chip="gfx1201", block=96, match=fault)


def test_a_loop_that_waits_for_the_clock_ends():
    body = """%start = call i64 @llvm.readcyclecounter()
      br label %wait
      wait: %now = call i64 @llvm.readcyclecounter()
      %passed = sub i64 %now, %start
      %early = icmp ult i64 %passed, 100000
      br i1 %early, label %wait, label %done
      done: store i64 %passed, ptr %out"""
    run(llvm("ptr %out", body, "declare i64 @llvm.readcyclecounter()"), out := np.zeros(1, np.int64))
    assert out[0] >= 100000
