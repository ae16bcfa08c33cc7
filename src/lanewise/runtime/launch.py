"""Checks a launch as the simulator does, and queues it on a GPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lanewise.abi.arguments import Buffer, Packed, check_set, pack
from lanewise.abi.geometry import Sizes, dynamic_lds_bytes, launch_geometry
from lanewise.abi.signature import KernelSignature
from lanewise.ir.diagnostics import Error
from lanewise.runtime.hip import Gpus, connect

_LEGACY_DEFAULT_STREAM = 1  # The array interface's number for the null stream, which ROCm 6.0 does not know.


def launch(
    hsaco: bytes,
    chip: str,
    signature: KernelSignature,
    args: Sequence[object],
    *,
    grid: Sizes,
    block: Sizes | None,
    lds_bytes: int,
    free_lds: int,
    stream: object,
    pointees: Sequence[object],
    symbols: Mapping[str, object] | None,
) -> None:
    gpus = connect()
    grid, block = launch_geometry(signature, grid, block)
    lds_bytes = dynamic_lds_bytes(signature, lds_bytes, free_lds, chip)
    queue, device = _stream_handle(stream), gpus.current()
    packed = pack(signature, args, queue, pointees, symbols)
    _wait_for_arrays(gpus, signature, packed, device, queue)
    module = gpus.module(device, hsaco, chip)
    check_set(signature, module.symbols_set | {symbol.name for symbol in packed.symbols})
    addresses = {symbol: module.address_of(symbol.name) for symbol in packed.symbols}
    _copy(gpus, [(addresses[symbol], each.start, each) for symbol, each in packed.symbols.items()], queue)
    module.symbols_set.update(symbol.name for symbol in packed.symbols)
    if 0 not in grid:  # HIP refuses an empty grid.
        module.launch(signature.name, (*grid, *block), lds_bytes, queue, packed.data)
    written = [
        (key, each) for key, each in packed.symbols.items() if each.array.writable and not key.is_constant
    ]
    _copy(gpus, [(each.start, addresses[symbol], each) for symbol, each in written], queue)


def _stream_handle(stream: object) -> int:
    handle = 0 if stream is None else stream
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif hasattr(stream, "as_c_void_p"):  # hip-python
        handle = stream.as_c_void_p().value or 0
    handle = getattr(handle, "cuda_stream", getattr(handle, "ptr", handle))  # PyTorch, on ROCm too, and CuPy
    if type(handle) is not int or not 0 <= handle < 1 << 64:
        raise Error(
            f"a value of type {type(stream).__name__} is not a stream",
            help="pass a stream of PyTorch, CuPy or hip-python, or the address of a hipStream_t",
        )
    return 0 if handle == _LEGACY_DEFAULT_STREAM else handle


def _wait_for_arrays(gpus: Gpus, signature: KernelSignature, packed: Packed, device: int, queue: int) -> None:
    """A DLPack tensor has been told of the stream. An array interface names its own, for us to wait for."""
    producers = set()
    for buffer in (*packed.buffers, *packed.pointees, *packed.symbols.values()):
        if buffer.array.device not in (None, device):
            raise Error(
                f"{buffer.name} of {signature} is on GPU {buffer.array.device}, but the current GPU is {device}",
                signature.location,
                help="move the array, or make its GPU the current one",
            )
        if buffer.array.stream is not None:
            producers.add(_stream_handle(buffer.array.stream))
    for producer in sorted(producers - {queue}):
        gpus.wait_for(producer, queue)


def _copy(gpus: Gpus, copies: list[tuple[int, int, Buffer]], queue: int) -> None:
    """Each is a target, a source, and the caller's array that is one of them."""
    for target, source, buffer in copies:
        gpus.copy(target, source, buffer.end - buffer.start, queue)
    if not all(buffer.array.on_device for _, _, buffer in copies):
        gpus.synchronize(queue)  # The caller may change or read a host array at once.
