"""LLVM makes narrow accesses ones of whole words, which may reach past an array's end."""

import numpy as np
import pytest
from support.harness import fault_of, llvm, run

import lanewise as lw

POINTERS = "ptr addrspace(1) noalias align 16 %x, ptr addrspace(1) noalias %out"
STORE = "%to = getelementptr i16, ptr addrspace(1) %out, i32 %t\nstore i16 %value, ptr addrspace(1) %to"


def test_a_scalar_load_of_an_arrays_last_half_word():
    kernel = llvm(
        POINTERS, f"%value = load i16, ptr addrspace(1) %x, align 4, !invariant.load !0\n{STORE}", "!0 = !{}"
    )
    binary, memory, out = (
        lw.compile(kernel, chip="gfx942"),
        np.array([7, 9], np.int16),
        np.zeros(64, np.int16),
    )
    assert "global_load" not in binary.asm
    run(binary, memory[:1], out)
    assert (out == 7).all()
    fault_of(binary, memory[:0], out, match="out-of-bounds")


@pytest.mark.parametrize("chip", ["gfx950", "gfx1100"])
@pytest.mark.parametrize(
    ("operation", "combine"), [("add", np.add), ("or", np.bitwise_or), ("xor", np.bitwise_xor)]
)
def test_narrow_atomics_leave_what_follows_the_array_alone(chip, operation, combine):
    body = f"""%place = urem i32 %t, 3
        %at = getelementptr i16, ptr addrspace(1) %x, i32 %place
        %own = trunc i32 %t to i16
        %old = atomicrmw {operation} ptr addrspace(1) %at, i16 %own syncscope("agent") monotonic"""
    binary, memory = lw.compile(llvm(POINTERS, body), chip=chip), np.array([100, 200, 300, 400], np.int16)
    wanted = memory.copy()
    combine.at(wanted, np.arange(64) % 3, np.arange(64, dtype=np.int16))
    run(binary, memory[:3], np.zeros(1, np.int16), chip=chip)
    assert memory.tolist() == wanted.tolist()
    fault_of(binary, memory[:2], np.zeros(1, np.int16), chip=chip, match="out-of-bounds")
