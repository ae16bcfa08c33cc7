"""Which simulated device is current, and what has run on it."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from lanewise.hardware.chips import Chip
from lanewise.ir.diagnostics import Error, counted
from lanewise.progress import Progress
from lanewise.triton.options import Options


@dataclass
class Tally:
    launches: int = 0
    faults: Counter[str] = field(default_factory=Counter)  # by kind
    spills: dict[str, int] = field(default_factory=dict)  # the most registers, by kernel

    def note_spills(self, kernel: str, registers: int) -> None:
        self.spills[kernel] = max(registers, self.spills.get(kernel, 0))

    def add(self, other: Tally) -> None:
        self.launches += other.launches
        self.faults.update(other.faults)
        for kernel, registers in other.spills.items():
            self.note_spills(kernel, registers)

    def lines(self) -> Iterator[str]:
        launches = "1 launch" if self.launches == 1 else f"{self.launches} launches"
        yield f"{launches}, {counted(self.faults.total(), 'fault')}"
        yield from (f"{count:6} {kind}" for kind, count in self.faults.most_common())
        if self.spills:
            yield "kernels that spill, with the most registers spilled:"
            yield from (f"{count:6} {kernel}" for kernel, count in Counter(self.spills).most_common())


@dataclass(frozen=True, eq=False)
class Device:
    chip: Chip
    options: Options
    tally: Tally = field(default_factory=Tally)
    is_trial: bool = False  # The autotuner is trying a configuration, which must leave no trace.
    # For `simulate`, which takes host memory, and has no compiled kernel to return.
    is_direct: bool = False
    pointees: Sequence[object] = ()
    progress: bool | Progress = False

    @property
    def needs_machine_code(self) -> bool:
        return not self.is_direct or self.options.get("machine_code", False)


class _ThisThread(threading.local):
    device: Device | None = None


devices: list[Device] = []  # the open `device` blocks, which hold for all threads
_this_thread = _ThisThread()


def current() -> Device:
    if device := _this_thread.device:
        return device
    if not devices:
        raise Error(
            "no simulated device is active", help="do this inside `with lanewise.triton.device(chip):`"
        )
    return devices[-1]


@contextmanager
def in_this_thread(device: Device) -> Iterator[None]:
    before, _this_thread.device = _this_thread.device, device
    try:
        yield
    finally:
        _this_thread.device = before
