"""The memory that Python and the generated code share, and the numbers they pass each other."""

from __future__ import annotations

import ctypes
from enum import IntEnum, IntFlag, auto
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar
from zlib import crc32

from lanewise.simulator.emitter import Function, Operand, Val

# A pointer is a region's number and an offset from the middle of that region's share of the address space.
# So it keeps its array however it is computed, and no host address ever reaches a kernel.
REGION_SHIFT = {64: 38, 32: 22}
KERNEL, SCHEDULER = "lanewise.kernel", "lanewise.run"
MAX_REGIONS = 1024
NAMED_BARRIERS = 16
ALIGNMENT = 64
MAX_DETAILS = 24
# The host's memory as arrays of each width, which is the quickest way for Python to reach a word.
_MEMORY = {
    ctypes.sizeof(word): (word * (1 << 57)).from_address(0)
    for word in (ctypes.c_uint8, ctypes.c_uint16, ctypes.c_uint32, ctypes.c_int64)
}

Number = TypeVar("Number", int, Val)
"""Python sees a record's fields as ints, and generated code as values."""


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def region_address(region: int, bits: int = 64) -> int:
    """As on the chip, the low half of a flat address is the address in LDS or private memory."""
    middle = (2 * region + 1) << (REGION_SHIFT[bits] - 1)
    return middle if bits == 32 else middle + region_address(region, 32)


class Mode(NamedTuple):
    """What the generated code does besides running the kernel."""

    lanes: int
    checks: bool = False
    """The checks that can be switched off are on, but for those in `ignored`."""
    exact: bool = False
    """Matrix instructions round as the chip does, and not in plain FMA order."""
    ignored: tuple[str, ...] = ()
    tracking: tuple[str, ...] = ()
    """The kinds of undefined data that values carry shadows for. A launch starts again so when it meets some."""
    counting: bool = False
    watching: bool = False
    """The last store to one byte is noted."""

    def has(self, kind: str) -> bool:
        """Whether the check of this kind is on."""
        return kind == "trap" or (self.checks and kind not in self.ignored)


class Status(IntEnum):
    """Why a wave, or the scheduler, returned."""

    ENDED = 0
    AT_BARRIER = auto()
    POLLING = auto()
    PAUSED = auto()
    PRINTING = auto()
    FAULTED = auto()


class Sink(IntEnum):
    """Where undefined data must not arrive."""

    STORE = 0
    BRANCH = auto()
    ADDRESS = auto()
    ATOMIC = auto()
    PRINT = auto()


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
    TENSOR = auto()
    TENSOR_MARKS = auto()


class Inline:
    """A field of this many bytes. Reading it gives their address."""

    def __init__(self, size: int) -> None:
        self.size, self.offset = size, 0

    def __get__(self, record: Record[Number], owner: type) -> Number:
        return record.address + self.offset


class Word(Inline):
    """An integer field, which must be aligned. Generated code sees a narrow one zero-extended to i64."""

    def __init__(self, size: int = 8) -> None:
        super().__init__(size)
        self._memory = _MEMORY[size]

    def __get__(self, record: Record[Number], owner: type) -> Number:
        address = record.address + self.offset
        return self._memory[address // self.size] if isinstance(address, int) else self._load(address)

    def __set__(self, record: Record[Number], value: Number | int) -> None:
        address = record.address + self.offset
        if isinstance(address, int):
            self._memory[address // self.size] = value
        else:
            self._store(address, address.f.coerce(value, "i64"))

    def _load(self, address: Val) -> Val:
        return address.load(f"i{8 * self.size}").to("i64")

    def _store(self, address: Val, value: Val) -> None:
        address.store(value.to(f"i{8 * self.size}"))


class Address(Word):
    """A field that holds a host address."""

    def _load(self, address: Val) -> Val:
        return address.load("ptr")

    def _store(self, address: Val, value: Val) -> None:
        address.store(value)


class Record(Generic[Number]):
    """Fields that lie one after another from `address` on. Reading one loads it, and assigning one stores it."""

    SIZE: ClassVar[int] = 0
    FIELDS: ClassVar[dict[str, Inline]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Inline)}
        cls.FIELDS = cls.FIELDS | own
        for field in own.values():
            field.offset, cls.SIZE = cls.SIZE, cls.SIZE + field.size

    def __init__(self, address: Number) -> None:
        self.address: Number = address

    def __add__(self, index: Number | int) -> Self:
        """A later element of an array of such records."""
        return type(self)(self.address + index * self.SIZE)

    def address_of(self, field: str) -> Number:
        return self.address + self.FIELDS[field].offset


class Region(Record[Number]):
    """One allocation."""

    host = Address()
    size = Word()
    space = Word()
    # Each is its size if it may be used so, and else 0.
    readable = Word()
    writable = Word()
    in_lds = Word()
    in_private = Word()
    # In a strided view, the bytes after the first `width` of every `pitch` are not the array's.
    pitch = Word()
    width = Word()
    number = Word()
    known_as = Word()  # a pointee's address, as pointers in memory have it


class Wave(Record[Number]):
    """The head of a wave's frame. The slots of its values follow."""

    worker = Address()
    index = Word()
    lanes = Word()  # the mask of those that it has
    exec = Word()
    resume = Word()  # the number of the place at which it goes on
    site = Word()  # where it stopped
    private = Word()  # the offset of its lane 0 in private memory
    message = Word()  # the offset in the frame of what it prints
    joined = Word()  # the key of its named barrier
    released = Word()  # by that barrier


class NamedBarrier(Record[Number]):
    key = Word()
    members = Word()
    signals = Word()


class Tally(Record[Number]):
    """What has been counted at one site."""

    executions = Word()
    lds_cycles = Word()
    ideal_lds_cycles = Word()
    lines = Word()
    ideal_lines = Word()


class Fault(Record[Number]):
    """What generated code knew when it stopped. The details are its check's own."""

    kind = Word()  # as `kind_code` gives it
    site = Word()
    lane = Word()
    details = Inline(8 * MAX_DETAILS)


class Worker(Record[Number]):
    """A context, and the workgroup that is running in it. The kernel's arguments follow."""

    kernel = Address()
    context = Word()  # its number
    is_alone = Word()  # One thread runs the whole launch.
    weight = Word()  # the fuel that a wave's turn takes
    fuel = Word()
    status = Word()

    queue = Address()  # of the number of the next workgroup that no context has taken
    batch = Word()
    batch_end = Word()
    groups = Word()
    group = Word()
    finished = Word()
    grid_x, grid_y, grid_z = Word(), Word(), Word()
    block_x, block_y, block_z = Word(), Word(), Word()
    group_x, group_y, group_z = Word(), Word(), Word()

    waves = Word()
    frames = Address()
    frame_size = Word()
    wave = Word()  # the one that is running
    # Masks of waves. `turn` has those that have yet to run in this round.
    live, waiting, signalled, turn = Word(), Word(), Word(), Word()
    named_barriers = Inline(NAMED_BARRIERS * NamedBarrier.SIZE)
    polled = Word()
    changed_memory = Word()
    clock = Word()

    regions = Address()
    last_region = Word()
    pointees = Word()  # how many of the last regions are theirs
    lds = Address()
    lds_size = Word()
    private = Address()
    private_size = Word()  # for each lane

    tallies = Address()
    banks = Word()
    wide_read_groups = Inline(16)  # four masks of 32 lanes, as in the chip's `Lds`
    states = Address()  # of the observers, one after another
    notes = Address()  # theirs on each region
    fault = Inline(Fault.SIZE)
    jump_buffer = Inline(512)

    def wave_at(self, index: Number) -> Wave[Number]:
        return Wave(self.frames + index * self.frame_size)


def kind_code(kind: str) -> int:
    return crc32(kind.encode())


class InsertionPoint:
    """Where generated code stands. Every helper's first parameters are its wave's frame and its site."""

    def __init__(self, f: Function, frame: Val | None = None) -> None:
        self.f, self.frame, self.site = f, frame or f.parameters[0], f.parameters[1]
        self.wave = Wave(self.frame)
        self.worker = Worker(self.wave.worker)

    def service(self, name: str, *arguments: Operand, returns: str = "void") -> Val:
        """Call one of the functions that all helpers share. Its integer parameters are i64."""
        values = [self.f.coerce(argument, "i64") for argument in arguments]
        widened = [value if value.type == "ptr" else value.to("i64") for value in values]
        return self.f.call(f"lanewise.{name}", returns, self.frame, self.site, *widened)

    def fault(self, kind: str, lane: Operand, *details: Operand) -> None:
        """Return to Python from any depth. Without a kind, the site gives both the kind and the words."""
        fault = Fault(self.worker.fault)
        fault.kind, fault.site, fault.lane = kind_code(kind), self.site, self.f.coerce(lane, "i64")
        for position, detail in enumerate(details):
            (fault.details + 8 * position).store(self.f.coerce(detail, "i64").to("i64"))
        self.worker.status = Status.FAULTED
        self.f.call("_longjmp", "void", self.worker.jump_buffer, self.f.const("i32", 1))
        self.f.line("unreachable")
        self.f.start(self.f.label())

    def fault_in(self, lanes: Val, kind: str, *details: Operand) -> None:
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
