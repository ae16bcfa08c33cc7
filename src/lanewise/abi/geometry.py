"""Checks a launch's grid, block and LDS against the kernel and against what any AMD GPU can dispatch."""

from __future__ import annotations

import operator
from numbers import Integral
from typing import SupportsIndex

from lanewise.abi.signature import Extent, KernelSignature
from lanewise.hardware.chips import MAX_WORKGROUP_SIZE
from lanewise.ir.diagnostics import Error

Sizes = SupportsIndex | tuple[SupportsIndex, ...] | list[int]

_MOST_THREADS_PER_AXIS = 2**32 - 1  # A dispatch packet counts threads in 32 bits.


def launch_geometry(
    signature: KernelSignature, grid: Sizes, block: Sizes | None = None
) -> tuple[Extent, Extent]:
    """Three sizes each. A grid may be empty; the block defaults to the kernel's own."""
    location = signature.location
    if block is None and signature.block is None:
        raise Error(
            f"{signature} does not state its block size", location, help="pass one, such as block=256"
        )
    grid = _extent(signature, "grid", grid, signature.grid, smallest=0)
    block = _extent(
        signature, "block", (signature.block or 1) if block is None else block, signature.block, smallest=1
    )
    threads = block[0] * block[1] * block[2]
    if threads > signature.max_threads:
        raise Error(
            f"block {block} has {threads} threads, but {signature} takes at most {signature.max_threads}",
            location,
            help="use a smaller block, or state this one in the kernel; "
            f"no kernel takes more than {MAX_WORKGROUP_SIZE}",
        )
    for axis, blocks, size in zip("xyz", grid, block):
        if blocks * size > _MOST_THREADS_PER_AXIS:
            raise Error(
                f"the grid is too large along {axis}: an axis holds at most {_MOST_THREADS_PER_AXIS} threads",
                location,
                help="spread the work over more axes, or do more of it in each thread",
            )
    return grid, block


def dynamic_lds_bytes(signature: KernelSignature, lds_bytes: object, free: int, chip: str) -> int:
    """`free` is what the compiled kernel's static LDS leaves of the chip's."""
    if not isinstance(lds_bytes, Integral) or not 0 <= int(lds_bytes) <= free:
        raise Error(
            f"lds_bytes is {lds_bytes!r}, but {signature} has room for 0 to {free} on {chip}",
            signature.location,
        )
    return int(lds_bytes)


def _extent(
    signature: KernelSignature, what: str, given: Sizes, fixed: Extent | None, smallest: int
) -> Extent:
    try:
        sizes = list(map(operator.index, given if isinstance(given, (tuple, list)) else [given]))
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < smallest:
        raise Error(
            f"{what} must be one to three integers of at least {smallest}, but is {given!r}",
            signature.location,
            help=f"write {what}=64 or {what}=(8, 8)",
        )
    x, y, z, *_ = *sizes, 1, 1
    if fixed is not None and (x, y, z) != fixed:
        raise Error(f"{signature} is built for {what} {fixed}, not {(x, y, z)}", signature.location)
    return x, y, z
