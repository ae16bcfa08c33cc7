"""A kernel that lacks a barrier, so its result depends on how the waves are timed. Try: python race.py"""

import numpy as np

import lanewise as lw


@lw.kernel(block=128)
def reverse(x: lw.Array[lw.i32]) -> None:
    tile, t = lw.lds(128, lw.i32), lw.thread_id.x
    tile[t] = x[t]
    # To mend it, put lw.barrier() here.
    x[t] = tile[127 - t]


if __name__ == "__main__":
    x = np.arange(128, dtype=np.int32)
    try:
        lw.simulate(reverse, x, chip="gfx942", grid=1)
    except lw.KernelFault as fault:
        print(fault)
    else:
        print(x)
