"""Spells out the waits that LLVM gets wrong, above all for what comes from the previous round of a loop.

LLVM drops each wait of a release that finds nothing in flight, and decides so before it has seen any back edge.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from lanewise.codegen.guards.listing import NAME, Listing
from lanewise.hardware.chips import Chip, Feature
from lanewise.hardware.counters import encode_waitcnt

_ORDERS = (" release", " acq_rel", " seq_cst")
_RELEASE = re.compile(
    rf"  (?:{NAME} = )?(?:fence|store atomic|atomicrmw|cmpxchg)\b.*(?:{'|'.join(_ORDERS)})\b"
)
_MAY_USE_MEMORY = re.compile(rf"  (?:{NAME} = )?(?:load|store|atomicrmw|cmpxchg|fence|call|tail) ")
_WITHIN_A_WAVE = re.compile(r'syncscope\("(?:wavefront|singlethread)')
_ACCESS = re.compile(
    r"  (?:%\S+ = )?(?:(load|store|atomicrmw|cmpxchg) .*?\bptr (?:addrspace\((\d)\))?"
    r"|.*call .*@llvm\.((?:mem|masked|amdgcn\.[\w.]*(?:load|store|read|atomic))[\w.]*))"
)
_LDS, _LOAD, _STORE, _LOAD_TO_LDS = "ds", "load", "store", "load to LDS"
# No intrinsic waits for stores on gfx10 and gfx11. A store to an empty buffer is dropped, but LLVM waits for it.
_DROPPED_STORE = "raw.buffer.store.i32(i32 0, <4 x i32> zeroinitializer, i32 0, i32 0, i32 0)"
Kinds = frozenset[str]


class _InFlight(NamedTuple):
    every: Kinds = frozenset()
    carried: Kinds = frozenset()  # over a back edge, with nothing since that LLVM would see


def _issued(text: str) -> tuple[set[str], set[str]]:
    """The kinds of access that an instruction may be, and those that it is sure to be."""
    if not (found := _ACCESS.match(text)) or found[2] == "5":
        return set(), set()
    opcode, space, intrinsic = found.groups()
    if space == "3" or (intrinsic or "").startswith("amdgcn.ds."):
        return {_LDS}, {_LDS}
    if intrinsic and re.search(r"\.lds\b", intrinsic):
        return set() if re.search("async|tensor", intrinsic) else {_LOAD_TO_LDS}, set()
    name = opcode or intrinsic
    kinds = {kind for kind in (_LOAD, _STORE) if kind in name} or {_LOAD, _STORE}
    may_be_lds = not space and not name.startswith("amdgcn")
    return kinds | {_LDS} if may_be_lds else kinds, {_STORE} if opcode == "store" else set()


def _counts_stores_apart(chip: Chip) -> bool:
    return bool(chip.has & (Feature.WAITCNT_GFX10 | Feature.WAITCNT_GFX11 | Feature.SPLIT_COUNTERS))


def _awaited(listing: Listing, text: str, chip: Chip) -> set[str]:
    if not _RELEASE.match(text) or _WITHIN_A_WAVE.search(text):
        return set()
    spaces = listing.metadata(text, "mmra")
    kinds = set() if '"global"' in spaces and '"local"' not in spaces else {_LDS, _LOAD_TO_LDS}
    # Before RDNA, a workgroup's accesses go through one cache, in order.
    is_in_order = not _counts_stores_apart(chip) and 'syncscope("workgroup' in text
    return (
        kinds if is_in_order or '"local"' in spaces and '"global"' not in spaces else kinds | {_LOAD, _STORE}
    )


def _waits(kinds: Kinds, chip: Chip) -> list[str]:
    if Feature.SPLIT_COUNTERS in chip.has:
        return [f"s.wait.{kind}cnt(i16 0)" for kind in sorted(kinds - {_LOAD_TO_LDS})]
    counted_apart = _counts_stores_apart(chip)
    counts = {"lgkm" if kind == _LDS else "vm": 0 for kind in kinds if kind != _STORE or not counted_apart}
    waits = [f"s.waitcnt(i32 {encode_waitcnt(chip, counts)})"] if counts else []
    return [*waits, _DROPPED_STORE] if counted_apart and _STORE in kinds else waits


def counted_load_to_lds(listing: Listing) -> None:
    """With the counter at zero before each such load, no count can include one."""
    wait, wall = f"s.waitcnt(i32 {encode_waitcnt(listing.chip, {'lgkm': 0})})", "sched.barrier(i32 0)"
    for line in listing.find(r"call .*@llvm\.amdgcn\.(?:global\.load\.lds|load\.to\.lds\.p[014])\("):
        for number, call in (line.number, wall), (line.number, wait), (line.number + 1, wall):
            listing.insert(number, f"call void @llvm.amdgcn.{call}")


def loop_carried_waits(listing: Listing) -> None:
    if not any(order in listing.text for order in _ORDERS):
        return
    from lanewise.ir.cfg import postorder  # It brings the IR core, which a worker does not need otherwise.

    blocks, chip = listing.blocks, listing.chip
    order = postorder([next(iter(blocks))], lambda name: blocks[name].targets)[::-1]
    position = {name: number for number, name in enumerate(order)}
    if all(position[target] > position[name] for name in order for target in blocks[name].targets):
        return
    steps = {
        name: [
            (number, awaited, *issued)
            for number, text in blocks[name].lines
            if _MAY_USE_MEMORY.match(text)
            if any((awaited := _awaited(listing, text, chip), *(issued := _issued(text))))
        ]
        for name in order
    }
    at_start, missed = dict.fromkeys(order, _InFlight()), dict[int, Kinds]()
    while True:
        before = dict(at_start)
        for name in order:
            every, carried = at_start[name]
            for number, awaited, possible, certain in steps[name]:
                missed[number] = carried & awaited
                every, carried = every - awaited | possible, carried - awaited - certain
            for target in blocks[name].targets:
                known, brought = at_start[target], carried if position[target] > position[name] else every
                at_start[target] = _InFlight(known.every | every, known.carried | brought)
        if at_start == before:
            break
    for number, kinds in missed.items():
        for call in _waits(kinds, chip):
            listing.insert(number, f"call void @llvm.amdgcn.{call}")
