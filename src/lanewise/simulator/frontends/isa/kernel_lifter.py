"""A kernel of a code object: its memory, and the registers that its waves start with."""

from __future__ import annotations

import struct

from lanewise.hardware.chips import Feature
from lanewise.ir.diagnostics import Location
from lanewise.machine_code.code_object import CodeObject, KernelEntry
from lanewise.machine_code.decoder import EXEC, TTMP, Decoded, decoder_for
from lanewise.machine_code.lines import LineTable
from lanewise.machine_code.text import InstructionLocation
from lanewise.simulator.frontends.isa.calls import Linker
from lanewise.simulator.frontends.isa.flow import Placed
from lanewise.simulator.frontends.isa.lifter import Lifter
from lanewise.simulator.frontends.isa.machine import APERTURES, Machine
from lanewise.simulator.frontends.isa.masks import ALL_LANES
from lanewise.simulator.frontends.isa.memory_units import SCRATCH_FLAGS
from lanewise.simulator.frontends.isa.terms import Term
from lanewise.simulator.frontends.isa.words import FILES, MODE
from lanewise.simulator.graph.nodes import I32, I64, Node, const, raw
from lanewise.simulator.instructions.builder import Builder
from lanewise.simulator.instructions.ids import thread_number
from lanewise.simulator.plan import Allocation
from lanewise.simulator.state import Space

_AXES = "xyz"
_DYNAMIC_STACK_BYTES = 128 << 10
_PRELOAD_PROLOGUE = 256  # Firmware that preloads arguments skips this much code, which would load them.
_QUEUE_BYTES = 256


class KernelLifter:
    def __init__(self, b: Builder, code: CodeObject, kernel: KernelEntry, has_whole_waves: bool) -> None:
        self.b, self.code, self.kernel, self.has_whole_waves = b, code, kernel, has_whole_waves
        self.descriptor, self.lines = kernel.descriptor, LineTable(code)
        self.decoder = decoder_for(code.chip, kernel.descriptor.wave)
        self.has_apertures = False

    def lift(self) -> None:
        b, code, descriptor = self.b, self.code, self.descriptor
        b.location, b.is_compiled = Location(code.name), True
        b.site()
        b.cluster = self.kernel.cluster
        entries = {kernel.descriptor.entry for kernel in code.kernels.values()}
        skips = descriptor.preloaded and Feature.WAITCNT_GFX9 in code.chip.has
        entry = descriptor.entry + _PRELOAD_PROLOGUE * bool(skips)
        self.lds()  # Static LDS counts against the chip's, whether it is used or not.
        stretches = Linker(self._decode, code.functions.keys() - entries, code.pointers).link(entry)
        Lifter(b, self, stretches, self._locate).lift(self._start)

    def _decode(self, address: int) -> Decoded:
        decoded = self.decoder.decode(self.code.code_at(address))
        self.has_apertures |= any(
            each.file == "s" and each.number in APERTURES for each in decoded.operands.values()
        )
        return decoded

    def _locate(self, placed: Placed) -> Location:
        instruction = InstructionLocation(self.code.name, *placed, self.code.chip)
        source = self.lines.at(placed.address)
        return Location(*source, instruction) if source.line else instruction

    # Memory.

    def lds(self) -> Node:
        size = self.descriptor.lds_bytes
        return self.b.allocate("LDS", 32, lambda: Allocation("LDS", Space.LDS, size, filled="dynamic"))

    def private(self) -> Node:
        size = self.descriptor.scratch_bytes
        if self.descriptor.has_dynamic_stack:
            most = self.code.chip.max_wave_scratch // self.descriptor.wave
            size = max(size, min(size + _DYNAMIC_STACK_BYTES, most))
        return self.b.allocate("scratch", 32, lambda: Allocation("scratch memory", Space.PRIVATE, size))

    def code_address(self, offset: int) -> Node:
        return const(self.b.allocate("image", 64, self._image).bits + offset, 8)

    def _image(self) -> Allocation:
        """Code finds its data by distances, so the whole object is one allocation."""
        code, image = self.code, bytearray(self.code.image)
        for place, target in code.pointers.items():
            struct.pack_into("<Q", image, place, self.code_address(target).bits)
        writable = any(variable.writable for variable in code.variables.values())
        members = tuple((name, address) for name, (address, *_) in code.variables.items())
        return Allocation(
            "the code object", Space.GLOBAL, len(image), bytes(image), writable, members=members
        )

    def _arguments(self) -> Node:
        size = self.kernel.argument_bytes
        return self.b.allocate(
            "arguments",
            64,
            lambda: Allocation("the kernel's arguments", Space.GLOBAL, size, b"", False, "arguments"),
        )

    def argument(self, address: int, size: int) -> Node | None:
        """What a load from a constant address gives, if that is among the arguments."""
        offset = address - self._arguments().bits
        return (
            self.b.argument(offset, raw(size)) if 0 <= offset <= self.kernel.argument_bytes - size else None
        )

    # Registers.

    def _start(self, m: Machine) -> None:
        registers, descriptor = m.registers, self.descriptor
        registers.put(MODE, [registers.constant(descriptor.mode)])
        has_architected_ids = Feature.SPLIT_COUNTERS in m.chip.has
        for name, register in descriptor.registers.items():
            if not (has_architected_ids and name.startswith("group")):
                registers.put(register, registers.split(self._first_value(m, name)))
        for register, offset in descriptor.preloaded.items():
            registers.put(
                register, registers.split(self.argument(self._arguments().bits + offset, 4) or const(0, 4))
            )
        if has_architected_ids:
            x, y, z = (self._id(m, "workgroup", axis) for axis in _AXES)
            y |= z << 16 if "group z" in descriptor.registers else 0
            for number, value in (7, y), (8, self._wave(m) << 25), (9, x):
                registers.put(TTMP + number, registers.split(value.node))
        self._number_threads(m)

    def _first_value(self, m: Machine, name: str) -> Node:
        match name.split():
            case ["scratch", "buffer"]:
                return const(SCRATCH_FLAGS << 96, 16)
            case ["dispatch"]:
                return self.b.value("amdgcn.dispatch.ptr", result=I64)
            case ["queue"]:
                return self.b.allocate(
                    "queue", 64, lambda: Allocation("the queue", Space.GLOBAL, _QUEUE_BYTES, b"", False)
                )
            case ["arguments"]:
                return self._arguments()
            case ["scratch", "size"]:
                return const(self.descriptor.scratch_bytes, 4)
            case ["group", "info"]:
                waves = self._threads(m) + (self.b.mode.lanes - 1) >> self.b.mode.lanes.bit_length() - 1
                return (self._wave(m).compare("eq", 0).to("u32") << 31 | waves).node
            case ["group", axis]:
                return self._id(m, "workgroup", axis).node
        return const(0, 4)  # the dispatch's id, and where the wave's scratch starts

    def _id(self, m: Machine, of: str, axis: str) -> Term:
        return m.term(self.b.value(f"amdgcn.{of}.id.{axis}", result=I32))

    def _wave(self, m: Machine) -> Term:
        return m.term(self.b.value("amdgcn.wave.id", result=I32))

    def _threads(self, m: Machine) -> Term:
        x, y, z = (m.term(self.b.state(f"block_{axis}", 4)) for axis in _AXES)
        return x * y * z

    def _number_threads(self, m: Machine) -> None:
        registers, limits = m.registers, self.kernel.block or (self.kernel.max_threads,) * 3
        # The mask changes nothing, but says which bits can be set.
        ids = [
            self._id(m, "workitem", axis) & (1 << max(limit - 1, 0).bit_length()) - 1
            for axis, limit in zip(_AXES[: self.descriptor.thread_axes], limits)
        ]
        if m.chip.registers.accumulators == "shared" or Feature.WMMA in m.chip.has:  # These pack them in v0.
            ids = [sum((each << 10 * position for position, each in enumerate(ids[1:], 1)), ids[0])]
        registers.put(FILES["v"], [registers.split(each.node)[0] for each in ids])
        mask = ALL_LANES
        if not self.has_whole_waves:
            mask = registers.mask_of(m.term(thread_number(self.b)).compare("lt", self._threads(m)).node)
        registers.put(EXEC, registers.bits(mask))
