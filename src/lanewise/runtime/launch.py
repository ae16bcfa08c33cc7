"""Checks a launch as the simulator does, and queues it on a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.abi.arguments import Buffer, pack
from lanewise.abi.geometry import dynamic_lds_bytes, launch_geometry
from lanewise.abi.signature import KernelSignature
from lanewise.ir.diagnostics import Error
from lanewise.runtime.hip import connect


def launch(
    hsaco: bytes,
    chip: str,
    signature: KernelSignature,
    args: Sequence[Any],
    grid: Any,
    block: Any,
    lds_bytes: int,
    free_lds: int,
    stream: Any,
) -> None:
    gpus = connect()
    grid, block = launch_geometry(signature, grid, block)
    lds_bytes = dynamic_lds_bytes(signature, lds_bytes, free_lds, chip)
    handle, device = _stream_handle(stream), gpus.current()
    packed = pack(signature, args, handle)
    for buffer in packed.buffers:
        _check_device(signature, buffer, device)
    function = gpus.function(device, hsaco, chip, signature.name)
    if 0 not in grid:  # HIP refuses an empty grid.
        gpus.launch(function, (*grid, *block), lds_bytes, handle, packed.data)


def _stream_handle(stream: Any) -> int:
    if stream is None:
        return 0
    handle = getattr(stream, "cuda_stream", stream)  # PyTorch's name for it, on ROCm too.
    if hasattr(handle, "as_c_void_p"):  # hip-python's streams.
        handle = handle.as_c_void_p().value or 0
    if type(handle) is not int or handle < 0:
        raise Error(
            f"a value of type {type(stream).__name__} is not a stream",
            help="pass a PyTorch or hip-python stream, or the address of a hipStream_t",
        )
    return handle


def _check_device(signature: KernelSignature, buffer: Buffer, device: int) -> None:
    if buffer.array.device not in (None, device):
        raise Error(
            f"{buffer.name} of '{signature.name}' is on GPU {buffer.array.device}, but the current GPU is {device}",
            signature.location,
            help="move the array, or make its GPU the current one",
        )
