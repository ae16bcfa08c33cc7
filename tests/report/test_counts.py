"""A launch's counts, against the documented models written with Python's sets."""

import json
from collections import Counter

import numpy as np
import pytest

import lanewise as lw

ROUNDS, BYTES = 24, 32768
NAMES = ("lds_cycles", "ideal_lds_cycles", "transactions", "ideal_transactions")


def lds_model(touched, size, banks):
    """`touched` has, for each lane, the address of each byte of its access that is switched on."""
    cycles = []
    for start in range(0, size, 16):
        together = banks // {1: 1, 2: 2, 3: 4, 4: 4}[-(-min(16, size - start) // 4)]
        for first in range(0, len(touched), together):
            group = touched[first : first + together]
            words = {at // 4 for lane in group for byte, at in lane.items() if start <= byte < start + 16}
            cycles += [max(Counter(word % banks for word in words).values())] if words else []
    return np.array([sum(cycles), len(cycles), 0, 0])


def global_model(touched):
    addresses = {at for lane in touched for at in lane.values()}
    return np.array([0, 0, len({at // 128 for at in addresses}), -(-len(addresses) // 128)])


def launch(tmp_path, chip, wave, flags, access, seed):
    """Runs `access` on random offsets and flags. Gives the counts of its last line, and those inputs."""
    rng = np.random.default_rng(seed)
    strides = rng.choice([0, 1, 2, 3, 4, 8, 16, 32, 33, 64, 127], (ROUNDS, 1))
    offsets = (np.arange(wave) * strides + rng.integers(0, 40, (ROUNDS, 1))).astype(np.int32) * 4
    offsets[::4] = rng.permuted(offsets[::4], axis=1)
    on = rng.random((ROUNDS, wave, flags)) < rng.choice([0, 0.1, 0.7, 1, 1], (ROUNDS, 1, 1))
    text = f"""@tile = addrspace(3) global [{BYTES} x i8] poison
    define amdgpu_kernel void @k(ptr addrspace(1) %x, ptr addrspace(1) %offsets, ptr addrspace(1) %on) {{
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %round = call i32 @llvm.amdgcn.workgroup.id.x()
      %first = mul i32 %round, {wave}
      %i = add i32 %first, %lane
      %offset.at = getelementptr i32, ptr addrspace(1) %offsets, i32 %i
      %offset = load i32, ptr addrspace(1) %offset.at
      %on.at = getelementptr [{flags} x i8], ptr addrspace(1) %on, i32 %i
      %bytes = load <{flags} x i8>, ptr addrspace(1) %on.at, align 1
      %mask = icmp ne <{flags} x i8> %bytes, zeroinitializer
      %flag = extractelement <{flags} x i1> %mask, i32 0
      %global = getelementptr i8, ptr addrspace(1) %x, i32 %offset
      %lds = getelementptr i8, ptr addrspace(3) @tile, i32 %offset
      {access} ; counted
      ret void
    }}"""
    (path := tmp_path / "k.ll").write_text(text)
    arrays = np.zeros(BYTES, np.uint8), offsets, on.astype(np.uint8)
    report = lw.analyze(path, *arrays, chip=chip, wave=wave, grid=ROUNDS, block=wave)
    (line,) = [
        each for each in json.loads(report.json())["kernels"]["k"]["lines"] if "; counted" in each["source"]
    ]
    return [line[name] for name in NAMES], offsets, on


def bytes_touched(offsets, on, size):
    return [
        {byte: offset + byte for byte in range(size) if flags[byte * len(flags) // size]}
        for offset, flags in zip(offsets.tolist(), on.tolist())
    ]


@pytest.mark.parametrize("space", ["lds", "global"])
@pytest.mark.parametrize(
    ("chip", "wave", "banks", "count", "bits"),
    [
        ("gfx942", 64, 32, 1, 16),
        ("gfx942", 64, 32, 3, 32),
        ("gfx942", 64, 32, 10, 32),
        ("gfx950", 64, 64, 8, 16),
        ("gfx1100", 32, 32, 8, 8),
    ],
)
def test_masked_vectors_count_the_elements_that_are_on(tmp_path, space, chip, wave, banks, count, bits):
    number, size = 3 if space == "lds" else 1, count * bits // 8
    access = (
        f"call void @llvm.masked.store.v{count}i{bits}.p{number}(<{count} x i{bits}> zeroinitializer, "
        f"ptr addrspace({number}) align 4 %{space}, <{count} x i1> %mask)"
    )
    found, offsets, on = launch(tmp_path, chip, wave, count, access, seed=size)
    rounds = [bytes_touched(*each, size) for each in zip(offsets, on)]
    models = [lds_model(each, size, banks) if space == "lds" else global_model(each) for each in rounds]
    assert found == sum(models).tolist()


def test_a_read_of_uninitialised_lds_counts_once(tmp_path):
    access = "%word = load volatile i32, ptr addrspace(3) %lds"
    found, offsets, on = launch(tmp_path, "gfx942", 64, 1, access, seed=2)
    assert found == sum(lds_model(bytes_touched(at, on[0] | True, 4), 4, 32) for at in offsets).tolist()


def test_a_flat_atomic_counts_each_lane_where_it_lands(tmp_path):
    access = """%a = addrspacecast ptr addrspace(3) %lds to ptr
      %b = addrspacecast ptr addrspace(1) %global to ptr
      %flat = select i1 %flag, ptr %a, ptr %b
      %old = atomicrmw xchg ptr %flat, i32 1 monotonic"""
    found, offsets, on = launch(tmp_path, "gfx942", 64, 1, access, seed=0)
    models = [
        lds_model(bytes_touched(at, flags, 4), 4, 32) + global_model(bytes_touched(at, ~flags, 4))
        for at, flags in zip(offsets, on)
    ]
    assert found == sum(models).tolist()


def test_a_buffer_counts_only_the_words_that_its_descriptor_allows(tmp_path):
    access = """%buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(
        ptr addrspace(1) %x, i16 0, i64 256, i32 822243328)
      call void @llvm.amdgcn.raw.ptr.buffer.store.v4i32(
        <4 x i32> zeroinitializer, ptr addrspace(8) %buffer, i32 %offset, i32 0, i32 0)""".replace("(\n", "(")
    found, offsets, _ = launch(tmp_path, "gfx1100", 32, 1, access, seed=1)
    inside = offsets[..., None] + np.arange(0, 16, 4) < 256
    assert found == sum(global_model(bytes_touched(*each, 16)) for each in zip(offsets, inside)).tolist()
