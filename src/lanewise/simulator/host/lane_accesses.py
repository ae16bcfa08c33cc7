"""The general way to memory, one lane at a time. Helpers come here when a whole wave's access is not safe."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from lanewise.simulator.checks.lds_checks import UNWRITTEN, WRITTEN, LdsChecker, Span, has
from lanewise.simulator.emitter import Val, vec
from lanewise.simulator.graph.moves import copy_bytes
from lanewise.simulator.state import (
    OWNER_BYTES,
    REGION_SHIFT,
    Fault,
    Intent,
    Mode,
    Place,
    Record,
    Region,
    Sink,
    Space,
    Transfer,
    as_mask,
    element,
    lowest_bit,
    region_address,
)


def find_region(place: Place, address: Val) -> tuple[Record, Val]:
    """An address's region, and its offset there. The last region is empty, and stands for all unknown ones."""
    shift, wide = REGION_SHIFT[address.bits], address.to("i64")
    if address.bits == 64:
        own = place.f.variable(wide)
        with place.f.when(place.worker.pointees.any()):
            own.set(place.service("from_host", wide, returns="i64"))
        wide = own.get()
    number = place.f.math("umin", wide >> shift, place.worker.last_region)
    return element(place.worker.pointer("regions"), number, Region), (wide & ((1 << shift) - 1)) - (
        1 << (shift - 1)
    )


def from_host(place: Place, mode: Mode, address: Val) -> Val:
    """A pointee's host address as one in its region, and any other as it is. Theirs are last, and sorted."""
    f, worker, regions = place.f, place.worker, place.worker.pointer("regions")
    low, count = f.variable(worker.last_region - worker.pointees), f.variable(worker.pointees)
    with f.forever() as found:
        f.jump_if(count.get().cmp("eq", 1), found)
        middle = low.get() + (count.get() >> 1)
        low.set(element(regions, middle, Region).host.cmp("ule", address).select(middle, low.get()))
        count.set(count.get() - (count.get() >> 1))
    region = element(regions, low.get(), Region)
    offset = address - region.host
    return offset.cmp("ult", region.size).select(
        (low.get() << REGION_SHIFT[64]) + region_address(0) + offset, address
    )


def to_flat(address: Val) -> Val:
    """The 64-bit form of an address."""
    if address.bits == 64:
        return address
    wide, narrow, full = address.to("i64"), REGION_SHIFT[32], REGION_SHIFT[64]
    return (wide >> narrow << full) + (wide & ((1 << narrow) - 1)) + ((1 << full) - (1 << narrow)) // 2


def fits(offset: Val, size: Val, limit: Val) -> Val:
    return offset.cmp("ult", limit) & (offset + size).cmp("ule", limit)


class OwnerChecker:
    """Each byte of an array remembers the workgroup that stored it first. Owner 0 conflicts with none."""

    def __init__(self, place: Place, region: Record) -> None:
        self.place, self.owner = place, place.worker.owner.to("i16")
        self.start, self.owners = region.host, region.pointer("owners")
        self.pitch, self.width = region.pitch, region.width

    def store(self, run: Span) -> None:
        f, address = self.place.f, run.memory.cast("ptrtoint", "i64")
        with f.when(self.pitch.any()):
            inside = f.math("usub.sat", self.width, (address - self.start) % self.pitch)
            with f.when(inside.cmp("ult", run.size)):
                self.place.fault(Fault.IN_GAP, run.lane_of(inside), address + inside)
        owners_at = self.owners + (address - self.start) * OWNER_BYTES
        owners = owners_at.load(vec("i16", run.size))
        foreign = owners.cmp("ne", 0) & owners.cmp("ne", self.owner)
        with f.when(as_mask(foreign).any()):
            f.line("fence acquire")
            conflicts = as_mask(foreign & run.differs())
            with f.when(conflicts.any() & self.owner.any()):
                byte = lowest_bit(conflicts)
                other = (owners_at + byte * OWNER_BYTES).load("i16")
                self.place.fault(Fault.GLOBAL_CONFLICT, run.lane_of(byte), address + byte, other)
        copy_bytes(run.memory, run.data, run.size)
        f.line("fence release")  # Another thread that sees the owner must see the value too.
        # After an identical store the byte stays the other workgroup's, so that changing it is still a race.
        owners_at.store((foreign & self.owner.any()).select(owners, self.owner.splat(run.size)))


def _locate(place: Place, lane: Val, address: Val, size: Val, intent: Val, spaces: Val) -> tuple[Record, Val]:
    f = place.f
    region, offset = find_region(place, address)
    with f.when(~(spaces >> region.space & 1).any()):
        place.fault(Fault.OUT_OF_BOUNDS, lane, 0, size)
    with f.when(~fits(offset, size, region.size)):
        place.fault(Fault.OUT_OF_BOUNDS, lane, address, size)
    with f.when(has(intent, Intent.WRITE) & region.space.cmp("eq", Space.GLOBAL) & ~region.writable.any()):
        place.fault(Fault.READ_ONLY, lane, address)
    own = place.wave.private + lane * place.worker.private_size
    return region, region.pointer("host") + offset + region.space.cmp("eq", Space.PRIVATE).select(own, 0)


def _in_runs(whole: Span, size: Val, visit: Callable[[Span], None]) -> None:
    f = size.f
    for step in (4, 1):
        with f.when((size % 4).cmp("eq" if step == 4 else "ne", 0)), f.loop(size, step) as at:
            visit(Span(whole.memory + at, whole.data + at, whole.shadow + at, step, whole.lane_of))


def access(
    place: Place,
    mode: Mode,
    addresses: Val,
    lanes: Val,
    data: Val,
    shadow: Val,
    stride: Val,
    size: Val,
    intent: Val,
    spaces: Val,
) -> None:
    """Move `size` bytes for each of `lanes`, whose values are `stride` apart in `data`."""
    f, writes, atomic = place.f, has(intent, Intent.WRITE), has(intent, Intent.ATOMIC)
    with f.when(atomic):
        f.line("fence seq_cst")
        place.worker.polled = 1
        place.worker.changed_memory |= writes.to("i64")
    with f.each_bit(lanes) as lane:
        region, memory = _locate(place, lane, (addresses + lane * 8).load("i64"), size, intent, spaces)
        run = Span(memory, data + lane * stride, shadow + lane * stride, 0, lambda _: lane)
        if mode.tracking:
            with f.when(writes), f.loop(size) as byte, f.when((run.shadow + byte).load("i8").any()):
                place.fault(Fault.UNINITIALISED, lane, Sink.STORE)
        if mode.checks:
            with f.when(region.space.cmp("eq", Space.LDS)):
                _check_lds(LdsChecker(place, mode), run, size, intent)
            with f.when(region.owners.any() & writes & ~atomic):
                _in_runs(run, size, OwnerChecker(place, region).store)
        f.copy(writes.select(memory, run.data), writes.select(run.data, memory), size)


def _check_lds(checker: LdsChecker, run: Span, size: Val, intent: Val) -> None:
    for writes, rule in enumerate((checker.read, checker.write)):
        with checker.f.when(has(intent, Intent.WRITE).cmp("eq", writes)):
            _in_runs(run, size, partial(rule, intent=intent))


def atomic_target(
    place: Place, mode: Mode, lane: Val, address: Val, size: Val, overwrites: Val, is_used: Val, spaces: Val
) -> Val:
    """The host address for one lane's read-modify-write."""
    f, intent = place.f, place.f.const("i64", Intent.WRITE | Intent.ATOMIC)
    region, memory = _locate(place, lane, address, size, intent, spaces)
    with f.when((memory.cast("ptrtoint", "i64") & (size - 1)).any()):
        place.fault(Fault.MISALIGNED, lane, address, size)
    if mode.checks:
        with f.when(region.space.cmp("eq", Space.LDS)):
            checker = LdsChecker(place, mode)
            whole = Span(memory, memory, memory, 0, lambda _: lane)
            _in_runs(whole, size, partial(checker.update, intent=intent))
            states = checker.addresses(memory)[0]
            with f.when(is_used.any()), f.loop(size) as byte:
                state = (states + byte).load("i8")
                with f.when(state.cmp("eq", UNWRITTEN)):
                    place.worker.uninitialised_site = place.site.to("i64")
                    place.fault(Fault.UNINITIALISED, lane, Sink.ATOMIC)
            with f.when(overwrites.any()):
                f.fill(states, WRITTEN, size)
    return memory


def land(place: Place, mode: Mode, record: Val) -> None:
    transfer, checker = Record(record, Transfer), LdsChecker(place, mode)
    with place.f.each_bit(transfer.lanes) as lane:
        region, offset = find_region(place, (transfer.at("offsets") + lane * 4).load("i32"))
        memory = region.pointer("host") + offset
        with place.f.when(region.in_lds.any()):
            whole = Span(memory, memory, memory, 0, lambda _: lane)
            _in_runs(whole, transfer.size, lambda run: checker.land(run.memory, run.size))
    transfer.lanes = 0
