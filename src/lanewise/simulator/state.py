"""The memory that Python and the generated code share, and the numbers they pass each other."""

from __future__ import annotations

import ctypes
from enum import IntEnum, IntFlag, auto
from typing import Any, NamedTuple

from lanewise.simulator.emitter import Function, Operand, Val

# A pointer is a region's number and an offset from the middle of that region's share of the address space.
# So it keeps its array however it is computed, and no host address ever reaches a kernel.
REGION_SHIFT = {64: 38, 32: 22}
KERNEL, SCHEDULER = "lanewise.kernel", "lanewise.run"
OWNERS = 0xFFFF  # Bytes of global memory know the workgroup that stored them, modulo this.
MAX_REGIONS = 1024
MAX_TRANSFERS = 64  # The counters that hardware waits on have six bits.
NAMED_BARRIERS = 16
ALIGNMENT = 64
OWNER_BYTES = 2
LDS_STAMP_BYTES = 8  # for each byte, who wrote it and who read it
SITE_MASK, ATOMIC_STAMP, WAVE_SHIFT, EPOCH_SHIFT = 0x7FFF, 0x8000, 16, 21


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def region_address(region: int, bits: int = 64) -> int:
    return (2 * region + 1) << (REGION_SHIFT[bits] - 1)


class Mode(NamedTuple):
    """What the generated code does besides running the kernel."""

    lanes: int
    checks: bool = False
    exact: bool = False
    """Matrix instructions round as the chip does, and not in plain FMA order."""
    tracking: bool = False
    """Values carry shadows. A launch turns to such code when it first reads uninitialised LDS."""
    counting: bool = False

    def has(self, kind: str) -> bool:
        """Whether the check of this kind is on."""
        return self.checks or kind == "trap"


class Status(IntEnum):
    """Why a wave, or the scheduler, returned."""

    ENDED = 0
    AT_BARRIER = auto()
    POLLING = auto()
    PAUSED = auto()
    PRINTING = auto()
    NEEDS_TRACKING = auto()
    FAULTED = auto()


class Fault(IntEnum):
    OUT_OF_BOUNDS = auto()
    BAD_INDEX = auto()
    WILD_OFFSET = auto()
    IN_GAP = auto()
    READ_ONLY = auto()
    MISALIGNED = auto()
    UNCERTAIN_BOUNDS = auto()
    LDS_RACE = auto()
    EARLY_READ = auto()
    GLOBAL_CONFLICT = auto()
    UNINITIALISED = auto()
    DIVERGENT_BARRIER = auto()
    UNSIGNALLED_BARRIER = auto()
    EMPTY_BARRIER = auto()
    PARTIAL_MATRIX = auto()
    STATED = auto()  # Its site says what went wrong.


class Sink(IntEnum):
    """Where uninitialised data must not arrive."""

    STORE = 0
    BRANCH = auto()
    ADDRESS = auto()
    ATOMIC = auto()


class Space(IntEnum):
    GLOBAL = 0
    LDS = auto()
    PRIVATE = auto()


class Intent(IntFlag):
    """How an access uses memory."""

    READ = 0
    WRITE = 1
    ATOMIC = 2
    DEFERRED = 4  # a load to LDS, which lands only when a wait covers it
    COPY = 8  # a store to LDS of an element that other waves may hold too, and any wave's copy will do


class Counter(IntEnum):
    """What a wave can wait for."""

    MEMORY = 0
    ASYNC = auto()
    MARKS = auto()
    FENCE = auto()
    STORES = auto()  # to global memory, on chips that count them apart from loads
    LDS = auto()


def _words(names: str, **arrays: int) -> list[tuple[str, Any]]:
    fields: list[tuple[str, Any]] = [(name, ctypes.c_int64) for name in names.split()]
    return fields + [(name, ctypes.c_int64 * length) for name, length in arrays.items()]


class Region(ctypes.Structure):
    """One allocation. Each of `readable` to `in_private` is its size if it may be used so, and else 0.

    In a strided view, the bytes after the first `width` of every `pitch` are not the array's.
    """

    _fields_ = _words("host size space owners readable writable in_lds in_private pitch width")


class Wave(ctypes.Structure):
    """The head of a wave's frame. The slots of its values follow."""

    _fields_ = _words(
        "worker index lanes exec resume site private transfers transfer_count message joined released",
        issued=len(Counter),
    )


class Transfer(ctypes.Structure):
    """A load to LDS that is under way: its lanes, their offsets, and what each counter then read."""

    _fields_ = _words("lanes size", issued=len(Counter), offsets=32)


class NamedBarrier(ctypes.Structure):
    _fields_ = _words("key members signals")


class Tally(ctypes.Structure):
    _fields_ = _words("executions lds_cycles ideal_lds_cycles lines ideal_lines")


class Worker(ctypes.Structure):
    """A seat, and the workgroup that is running in it. The kernel's arguments follow."""

    _fields_ = _words(
        "kernel weight fuel status queue batch groups group batch_end finished "
        "grid_x grid_y grid_z block_x block_y block_z group_x group_y group_z "
        "waves frames frame_size wave live waiting signalled turn is_last_round regions last_region pointees "
        "lds lds_size stamps epoch stamp owner changed_memory polled private private_size transfers "
        "clock tallies banks uninitialised_site fault fault_site fault_lane",
        named_barriers=NAMED_BARRIERS * ctypes.sizeof(NamedBarrier) // 8,
        details=20,
        jump_buffer=64,
    )


class Record:
    """A structure as generated code sees it: reading a field loads it, and assigning one stores it."""

    def __init__(self, address: Val, layout: type[ctypes.Structure]) -> None:
        vars(self).update(address=address, _layout=layout)

    def at(self, field: str) -> Val:
        return self.address + getattr(self._layout, field).offset

    def pointer(self, field: str) -> Val:
        return self.at(field).load("ptr")

    def __getattr__(self, field: str) -> Val:
        return self.at(field).load("i64")

    def __setattr__(self, field: str, value: Operand) -> None:
        self.at(field).store(value if isinstance(value, Val) else self.address.f.const("i64", value))


def element(array: Val, index: Val | int, layout: type[ctypes.Structure]) -> Record:
    return Record(array + index * ctypes.sizeof(layout), layout)


class Place:
    """Where generated code stands. Every helper's first parameters are its wave's frame and its site."""

    def __init__(self, f: Function, frame: Val | None = None) -> None:
        self.f, self.frame, self.site = f, frame or f.parameters[0], f.parameters[1]
        self.wave = Record(self.frame, Wave)
        self.worker = Record(self.wave.pointer("worker"), Worker)

    def service(self, name: str, *arguments: Operand, returns: str = "void") -> Val:
        """Call one of the functions that all helpers share. Its integer parameters are i64."""
        values = [self.f.coerce(argument, "i64") for argument in arguments]
        widened = [value if value.type == "ptr" else value.to("i64") for value in values]
        return self.f.call(f"lanewise.{name}", returns, self.frame, self.site, *widened)

    def leave(self, status: Status) -> None:
        """Return to Python from any depth."""
        self.worker.status = status
        self.f.call("_longjmp", "void", self.worker.at("jump_buffer"), self.f.const("i32", 1))
        self.f.line("unreachable")
        self.f.start(self.f.label())

    def fault(self, kind: Fault, lane: Operand, *details: Operand) -> None:
        worker = self.worker
        worker.fault, worker.fault_site = kind, self.site.to("i64")
        worker.fault_lane = self.f.coerce(lane, "i64").to("i64")
        for position, detail in enumerate(details):
            (worker.at("details") + 8 * position).store(self.f.coerce(detail, "i64").to("i64"))
        self.leave(Status.FAULTED)

    def fault_in(self, lanes: Val, kind: Fault, *details: Operand) -> None:
        """Fault at the first of these lanes, if there is one."""
        with self.f.when(lanes.any()):
            self.fault(kind, lowest_bit(lanes), *details)


def as_mask(flags: Val) -> Val:
    """A vector of i1 as the bits of an integer of at least 64."""
    return flags.bitcast(f"i{flags.count}").to(f"i{max(64, flags.count)}")


def lowest_bit(mask: Val) -> Val:
    return mask.f.intrinsic("cttz", mask, mask.f.const("i1", 0)).to("i64")


def all_lanes(lanes: int) -> int:
    return (1 << lanes) - 1


def split_address(address: int) -> tuple[int, int]:
    """The region and the offset of a 64-bit address."""
    region = address % 2**64 >> REGION_SHIFT[64]
    return region, address % 2**64 - region_address(region)
