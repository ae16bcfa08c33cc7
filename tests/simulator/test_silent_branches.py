"""A branch on undefined data that only picks a value is a fault where that value is stored."""

import numpy as np
import pytest

import lanewise as lw

KERNEL = """
@tile = internal addrspace(3) global [64 x i32] undef
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %written, i32 %stored) {
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %mine = getelementptr i32, ptr addrspace(3) @tile, i32 %lane
  %writes = icmp ult i32 %lane, %written
  br i1 %writes, label %write, label %read
write:
  store i32 %lane, ptr addrspace(3) %mine
  br label %read
read:
  %value = load volatile i32, ptr addrspace(3) %mine
  %small = icmp ult i32 %value, 5
  br i1 %small, label %join, label %other
other:
  br label %join
join:
  %picked = phi i32 [ 1, %read ], [ 2, %other ]
  %stores = icmp ult i32 %lane, %stored
  br i1 %stores, label %store, label %end
store:
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %lane
  store i32 %picked, ptr addrspace(1) %at
  br label %end
end:
  ret void
}
"""


def test_only_the_lanes_that_store_what_was_picked_count(tmp_path):
    (file := tmp_path / "k.ll").write_text(KERNEL)
    out, launch = np.zeros(64, np.int32), {"chip": "gfx942", "grid": 1, "block": 64}
    lw.simulate(file, out, 8, 8, **launch)
    assert out.tolist() == [1] * 5 + [2] * 3 + [0] * 56
    with pytest.raises(lw.KernelFault) as caught:
        lw.simulate(file, out, 8, 9, **launch)
    assert (caught.value.kind, caught.value.lane) == ("uninitialised-lds", 8)
