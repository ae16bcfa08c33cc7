"""Runs one of Triton's compiled kernels in the simulator."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from math import prod
from typing import NamedTuple, Protocol

import numpy as np
from triton.compiler import ASTSource

from lanewise.abi.arrays import describe_array, is_array
from lanewise.ir.diagnostics import Error, KernelFault, Location
from lanewise.simulator.launch.api import simulate
from lanewise.triton import addresses, internals
from lanewise.triton.addresses import bytes_at
from lanewise.triton.arguments import as_scalar, is_tensor, memory_of, runtime_arguments
from lanewise.triton.program import kernel_program, machine_code
from lanewise.triton.state import Device, current

Hook = Callable[[object], None] | None
_SCRATCH = ("global_scratch", "profile_scratch")  # Triton ends every kernel's arguments with these pointers.


class Metadata(Protocol):
    name: str
    num_warps: int
    warp_size: int
    shared: int
    lanewise_llir: str
    lanewise_reads_addresses: bool  # It turns pointers into integers.
    lanewise_follows_addresses: bool  # It turns integers into pointers.


class Code(NamedTuple):
    """What Triton holds as the handle of a loaded kernel."""

    hsaco: bytes
    spills: int


class Launcher:
    def __init__(self, source: ASTSource, metadata: Metadata) -> None:
        self.source, self.metadata = source, metadata

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        code: Code,
        packed_metadata: object,
        launch_metadata: object,
        before: Hook,
        after: Hook,
        *values: object,
    ) -> None:
        __tracebackhide__ = True
        device = current()
        if device.is_trial and not device.options.get("every_config"):
            return
        if before:
            before(launch_metadata)
        device.tally.launches += 1
        if code.spills:
            device.tally.note_spills(f"{self.metadata.name} on {device.chip}", code.spills)
        try:
            with ExitStack() as stack:
                if "torch" in sys.modules:
                    from lanewise.triton.pytorch.internals import unintercepted

                    stack.enter_context(unintercepted())
                self._run(device, code, (x, y, z), values)
        except KernelFault as fault:
            fault.help = self._advice(device, fault) or fault.help
            device.tally.faults[fault.kind] += 1
            raise fault.with_traceback(None) from None  # The simulator's frames say nothing about the kernel.
        if after:
            after(launch_metadata)

    def _run(self, device: Device, code: Code, grid: tuple[int, int, int], given: Sequence[object]) -> None:
        metadata, signature, options = self.metadata, self.source.signature, device.options
        if getattr(metadata, "tensordesc_meta", None):
            problem = f"tensor descriptors that are made on the host cannot be passed to {device.chip}"
            raise Error(problem, self._location, help="make it in the kernel, with tl.make_tensor_descriptor")
        arguments = list(runtime_arguments(signature, signature.values(), given))
        values = [
            _pointer(device, position, value) if type[0] == "*" else as_scalar(type, value)
            for position, (_, type, value) in enumerate(arguments)
        ]
        values += [self._scratch(name, prod(grid)) for name in _SCRATCH]
        names = (*(name for name, _, _ in arguments), *_SCRATCH)
        pointees = self._pointees(device, names, values)
        with _undone([*values, *pointees.values()] if device.is_trial else []):
            simulate(
                machine_code(metadata.name, code.hsaco, names, self._location)
                if options.get("machine_code")
                else kernel_program(metadata.name, metadata.lanewise_llir, names),
                *values,
                chip=device.chip.name,
                grid=grid,
                block=metadata.num_warps * metadata.warp_size,
                lds_bytes=metadata.shared,
                pointees=pointees,
                progress=device.progress,
                fast=options.get("fast", False),
                ignore=options.get("ignore", ()),
                threads=options.get("threads"),
                timeout=options.get("timeout"),
            )

    def _pointees(self, device: Device, names: Sequence[str], values: list[object]) -> dict[str, object]:
        """The arrays that the kernel reaches by their host addresses, under the names that faults give them."""
        pointees = {f"pointees[{n}]": memory_of(array) for n, array in enumerate(device.pointees)}
        if self.metadata.lanewise_follows_addresses:
            for storage in addresses.reached_from([*values, *getattr(self.source, "constants", {}).values()]):
                pointees[f"the tensor at {storage.ctypes.data:#x}"] = storage
        if self.metadata.lanewise_reads_addresses:  # It may compare them, or leave them for the next kernel.
            for position, value in enumerate(values):
                if is_array(value):
                    pointees[f"argument {position} ('{names[position]}')"] = value
                    values[position] = describe_array(value, None).address
        return pointees

    def _advice(self, device: Device, fault: KernelFault) -> str | None:
        if fault.kind == "outside-view" and not device.is_direct:
            marker = f'@pytest.mark.lanewise(ignore={{"{fault.kind}"}})'
            return f"{fault.help}. In pytest, that is --lanewise-ignore {fault.kind}, or {marker}"
        if fault.lacks_array and self.metadata.lanewise_follows_addresses:
            return "if the pointer was made from an address, keep its tensor alive, or pass its array in pointees=[...]"
        if fault.kind in ("lds-race", "early-read") and "amdgcn.s.setprio" in self.metadata.lanewise_llir:
            return "if Triton's ping-pong schedule did this, TRITON_HIP_USE_BLOCK_PINGPONG=0 avoids it"
        return None

    @cached_property
    def _location(self) -> Location:
        is_python = isinstance(self.source, ASTSource)
        return internals.locate(self.source.fn) if is_python else Location(self.metadata.name)

    def _scratch(self, name: str, workgroups: int) -> object:
        if not (size := workgroups * (getattr(self.metadata, f"{name}_size", 0) or 0)):
            return None
        alignment = getattr(self.metadata, f"{name}_align")
        given = internals.profile_buffer(size, alignment) if name == "profile_scratch" else None
        return np.zeros(size, np.uint8) if given is None else given


def _pointer(device: Device, position: int, value: object) -> object:
    """The array that a pointer argument leads to."""
    value = memory_of(value)
    if is_tensor(value) and not device.is_direct:
        from lanewise.triton.pytorch.memory import is_reachable

        if not is_reachable(value):
            problem = f"Pointer argument (at {position}) cannot be accessed from Triton (cpu tensor?)"
            raise ValueError(f'{problem}: as on the chip, it needs device="cuda"')
    if value is None or is_array(value):
        return value
    address = value.data_ptr() if hasattr(value, "data_ptr") else value
    if not isinstance(address, int):
        raise TypeError("Pointer argument must be either uint64 or have data_ptr method")
    if not address:
        return None
    for storage in addresses.reached_from([address])[:1]:
        return storage[address - storage.ctypes.data :]
    raise ValueError(f"Pointer argument (at {position}) cannot be accessed from Triton: it is in no tensor")


@contextmanager
def _undone(values: Sequence[object]) -> Iterator[None]:
    """Puts back what the arrays among `values` hold now."""
    arrays = [describe_array(value, None) for value in values if is_array(value)]
    memories = [bytes_at(*array.storage(), array) for array in arrays if array.writable]
    saved = [memory.copy() for memory in memories]
    try:
        yield
    finally:
        for memory, before in zip(memories, saved):
            memory[:] = before
