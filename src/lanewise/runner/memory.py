"""A host program's memory: who made each allocation, who may reach it, and when it ends."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from lanewise.abi.arguments import Pointer
from lanewise.ir.diagnostics import KernelFault, Location
from lanewise.simulator.launch.hosting import Host
from lanewise.simulator.launch.workspace import LARGEST_ARRAY
from lanewise.simulator.state import region_address, split_address

KIND = "host-memory"


class Origin(Enum):
    HEAP = "memref.alloc"
    STACK = "memref.alloca"
    DEVICE = "gpu.alloc"
    GLOBAL = "memref.global"


@dataclass
class Allocation:
    name: str
    data: NDArray[np.uint8]
    origin: Origin
    item_bytes: int = 1
    is_on_host: bool = True
    is_on_device: bool = False
    ended: str = ""
    """How, once it has."""

    @property
    def size(self) -> int:
        return len(self.data)


class Memory:
    """`location` is that of the request being served."""

    location: Location

    def __init__(self, host: Host) -> None:
        self.host = host
        self.allocations = {
            number: Allocation(name, data, Origin.GLOBAL) for number, (name, data) in host.declared().items()
        }
        self.scopes: list[list[int]] = []

    def fault(self, message: str, help: str | None = None) -> KernelFault:
        fault = KernelFault(message, self.location, help=help)
        fault.kind = KIND
        return fault

    def allocate(self, origin: Origin, size: int, item_bytes: int, is_shared: bool = False) -> int:
        try:
            if size >= LARGEST_ARRAY:
                raise MemoryError
            data = np.zeros(size, np.uint8)
        except MemoryError:
            raise self.fault(f"cannot allocate {size:,} bytes") from None
        on_device = origin is Origin.DEVICE
        name = f"the {'device ' if on_device else ''}array from line {self.location.line}"
        allocation = Allocation(name, data, origin, item_bytes, is_shared or not on_device, on_device)
        if (number := self.host.new_region()) is None:
            raise self.fault("too many arrays are allocated at once", "free those that are no longer needed")
        self.allocations[number] = allocation
        if allocation.is_on_host:
            self.host.open(number, name, data, item_bytes)
        else:
            self.host.close(number, name, "is in the GPU's memory: copy it with gpu.memcpy")
        if origin is Origin.STACK:
            self.scopes[-1].append(number)
        return region_address(number)

    def free(self, address: int, origin: Origin) -> None:
        allocation, offset = self.find(address)
        if offset or allocation.origin is not origin:
            came_from = "a view of it" if offset else allocation.origin.value
            raise self.fault(
                f"cannot free {allocation.name}: this comes from {came_from}, not {origin.value}"
            )
        self._end(split_address(address)[0], f"was freed at line {self.location.line}")

    def end_scope(self) -> None:
        for number in self.scopes.pop():
            self._end(number, "ended with its scope")

    def _end(self, number: int, how: str) -> None:
        allocation = self.allocations[number]
        self.host.close(number, allocation.name, how, is_for_good=True)
        allocation.data, allocation.ended = allocation.data[:0].copy(), how

    def find(self, address: int, from_host: bool = False) -> tuple[Allocation, int]:
        """The allocation that an address is in, and its offset there."""
        number, offset = split_address(address)
        if (allocation := self.allocations.get(number)) is None:
            raise self.fault("a pointer leads into no array")
        if allocation.ended:
            raise self.fault(f"{allocation.name} {allocation.ended}")
        if from_host and not allocation.is_on_host:
            raise self.fault(f"{allocation.name} is in the GPU's memory", "copy it with gpu.memcpy")
        return allocation, offset

    def span(self, address: int, size: int) -> NDArray[np.uint8]:
        allocation, offset = self.find(address, from_host=True)
        if not 0 <= offset <= offset + size <= allocation.size:
            raise self.fault(f"out-of-bounds access of {size} bytes at byte {offset} of {allocation.name}")
        return allocation.data[offset : offset + size]

    def for_kernel(self, address: int, name: str) -> Pointer:
        allocation, offset = self.find(address)
        if not allocation.is_on_device:
            raise self.fault(
                f"{name} is {allocation.name}, which is in host memory that the GPU cannot reach",
                "call gpu.host_register on it first, or copy it to a gpu.alloc",
            )
        return Pointer(
            f"{name} ({allocation.name})", allocation.data.view(f"V{allocation.item_bytes}"), offset
        )
