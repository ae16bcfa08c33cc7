"""The kernel descriptor: the 64 bytes that tell the chip how to start a kernel's waves."""

from __future__ import annotations

from struct import Struct
from typing import NamedTuple

from lanewise.hardware.chips import Chip

LAYOUT = Struct("<II8xq20xIIIHH4x")
# What the first scalar registers can be given, in order, and how many registers each takes.
_USER_REGISTERS = {
    "scratch buffer": 4,
    "dispatch": 2,
    "queue": 2,
    "arguments": 2,
    "dispatch id": 2,
    "flat scratch": 2,
    "scratch size": 1,
}
# What follows them, by the bit of COMPUTE_PGM_RSRC2 that asks for it.
_SYSTEM_REGISTERS = {"group x": 7, "group y": 8, "group z": 9, "group info": 10, "scratch offset": 0}
_WAVE32, _DYNAMIC_STACK = 1 << 10, 1 << 11

# The fields of the MODE register.
ROUNDING, SUBNORMALS, DX10_CLAMP, IEEE, FP16_OVERFLOW = 0xF, 0xF0, 1 << 8, 1 << 9, 1 << 23


class Descriptor(NamedTuple):
    entry: int  # the address of the first instruction
    lds_bytes: int
    scratch_bytes: int  # for each lane
    has_dynamic_stack: bool
    wave: int
    mode: int  # the MODE register's first value
    registers: dict[str, int]  # the first scalar register of each value that a wave starts with
    preloaded: dict[int, int]  # for scalar registers that start with an argument, its offset
    thread_axes: int  # how many of a thread's ids it is given


def read_descriptor(data: bytes, address: int, chip: Chip) -> Descriptor:
    lds_bytes, scratch_bytes, entry, _, first, second, properties, preload = LAYOUT.unpack(data)
    registers, taken = {}, 0
    for bit, (name, count) in enumerate(_USER_REGISTERS.items()):
        if properties >> bit & 1:
            registers[name], taken = taken, taken + count
    preloaded = {taken + word: 4 * ((preload >> 7) + word) for word in range(preload & 0x7F)}
    taken = second >> 1 & 0x3F  # The count of user registers, which may leave some unused.
    for name, bit in _SYSTEM_REGISTERS.items():
        if second >> bit & 1:
            registers[name], taken = taken, taken + 1
    mode = first >> 12 & (ROUNDING | SUBNORMALS)
    for flag, bit in (DX10_CLAMP, 21), (IEEE, 23), (FP16_OVERFLOW, 26):
        mode |= flag * (first >> bit & 1)
    return Descriptor(
        address + entry,
        lds_bytes,
        scratch_bytes,
        bool(properties & _DYNAMIC_STACK),
        32 if properties & _WAVE32 and 32 in chip.waves else chip.waves[-1],
        mode,
        registers,
        preloaded,
        min(second >> 11 & 3, 2) + 1,
    )
