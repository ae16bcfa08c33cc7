"""`lw.captured`: what a simulated kernel gave to `lw.capture`, as NumPy arrays."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from lanewise.abi.geometry import Sizes, launch_geometry
from lanewise.abi.lowered import kernel_functions, read_signature
from lanewise.ir.diagnostics import Error, counted
from lanewise.language.kernel import Kernel
from lanewise.language.recording import Record
from lanewise.program import load
from lanewise.simulator.checks.catalogue import ignorable
from lanewise.simulator.launch.api import simulate
from lanewise.target import make_target


def captured(
    kernel: Kernel,
    *args: object,
    chip: str,
    grid: Sizes,
    block: Sizes | None = None,
    wave: int | None = None,
    ignore: Iterable[str] = (),
    **options: Any,
) -> dict[str, np.ndarray]:
    """Simulates a Python kernel as `lw.simulate` does, and gives each name's last value in each workgroup.

    An array's first dimension is the workgroup. Then comes the thread for a value, and the wave for a fragment.
    Where some never came to the capture, the array is masked.
    """
    if not isinstance(kernel, Kernel):
        raise Error(f"only a Python kernel has captures, not a value of type {type(kernel).__name__}")
    target = make_target(chip, wave)
    module, records = kernel.trace_with_records(target.chip, target.wave)
    (function,) = kernel_functions(load(kernel, target).lowered(target, for_simulator=True)).values()
    signature = read_signature(function)
    if len(args) != len(signature.parameters):
        raise Error(f"{signature} takes {counted(len(signature.parameters), 'argument')}, not {len(args)}")
    groups, threads = map(prod, launch_geometry(signature, grid, block))
    arrays = []
    for record in records:
        owners = groups, threads if record.owner == "thread" else -(-threads // target.wave)
        arrays += [np.zeros((*owners, *record.stored), record.dtype.numpy), np.zeros(owners, bool)]
    if any(record.owner == "workgroup" for record in records):  # A tile need not be full to be looked at.
        ignore = [*ignorable(ignore), "uninitialised-lds"]
    simulate(module, *args, *arrays, chip=chip, grid=grid, block=block, wave=wave, ignore=ignore, **options)
    found = {}
    for record, data, written in zip(records, arrays[::2], arrays[1::2]):
        if written.any():
            if record.name in found:
                raise Error(f"values of different types or shapes were captured as {record.name!r}")
            found[record.name] = _result(record, data, written)
    return found


def _result(record: Record, data: np.ndarray, written: np.ndarray) -> np.ndarray:
    if record.owner == "workgroup":
        data, written = data[np.arange(len(data)), written.argmax(1)], np.asarray(written.any(1))
    elif record.owner == "wave":
        data = data[(..., *(slice(None) if size else 0 for size in record.shape))]
    data = data.reshape(*written.shape, *filter(None, record.shape))
    if written.all():
        return data
    return np.ma.masked_array(data, np.broadcast_to(~written.T, data.T.shape).T)
