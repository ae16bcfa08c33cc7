"""A place in memory, and the accesses that go through it."""

from __future__ import annotations

from lanewise.hardware.chips import Feature
from lanewise.simulator.graph.effects import Access, BoundsRule, Ordering, Update
from lanewise.simulator.graph.nodes import I32, I64, SCALAR_SIZES, Node, Opcode, const
from lanewise.simulator.instructions import atomics
from lanewise.simulator.instructions.builder import Builder, packed_size
from lanewise.simulator.instructions.descriptors import BASE_BITS, pack_descriptor, unpack_descriptor
from lanewise.simulator.instructions.instruction import (
    BUFFER,
    FAT_POINTER,
    LDS,
    Descriptor,
    Instruction,
    PointerShape,
    Refusal,
    Value,
    ValueShape,
    plain_shape,
)
from lanewise.simulator.meaning import Shape
from lanewise.simulator.state import REGION_SHIFT, Counter, Intent, Space

_WIDENED_UPDATES = ("cmpxchg", "and", "or", "xor")  # those that LLVM makes of narrow atomics


class Pointer:
    """An address, or a buffer with an offset and a scalar offset. Its accesses are ordered and aligned alike."""

    def __init__(
        self,
        b: Builder,
        value: Value,
        shape: PointerShape,
        scalar_offset: Node | None = None,
        ordering: Ordering | None = None,
        alignment: int = 1,
    ) -> None:
        self.b, self.shape, self.scalar_offset = b, shape, scalar_offset
        self.ordering, self.alignment = ordering, alignment
        self.buffer = value if isinstance(value, Descriptor) else None
        self.address = value.offset if isinstance(value, Descriptor) else value

    def __add__(self, offset: Node | int) -> Pointer:
        shape = Shape("int", 8 * self.address.size)
        step = offset if isinstance(offset, int) else self.b.resize(offset, I64, shape.bits)
        moved = self.b.compute("add", shape, self.address, step)
        value = self.buffer._replace(offset=moved) if self.buffer else moved
        return Pointer(self.b, value, self.shape, self.scalar_offset, self.ordering)

    def likely_space(self) -> Space:
        """A flat address that is computed from a variable's goes where that variable is."""
        if self.shape.space is not None:
            return self.shape.space
        base = self.address
        while base.computes == "add":
            base = base.args[0]
        variable = self.b.allocation_at(base)
        return Space(variable.space) if variable else Space.GLOBAL

    def lanes_meant(self, *unused: int) -> Node | None:
        """LDS drops a store that is out of range, which a producer may use to switch lanes off."""
        if self.shape != LDS:
            return None
        for arm in self.address.args[1:] if self.address.computes == "select" else [self.address]:
            if arm.constant is not None and arm.constant in (*unused, self.b.promises.unused_lds_address):
                return self.b.compare("ne", I32, self.address, arm.constant)
        return None

    def access(
        self,
        size: int,
        intent: Intent,
        *values: Node,
        mask: Node | None = None,
        update: Update | None = None,
        counters: tuple[Counter, ...] = (),
        may_be_widened: bool = False,
    ) -> Node:
        b, buffer = self.b, self.buffer
        access = Access(
            size,
            8 * self.address.size,
            self.likely_space(),
            intent | Intent.ATOMIC if self.ordering else intent,
            mask.size if mask else 0,
            _bounds_rule(b) if buffer else None,
            update,
            counters,
            self.ordering or Ordering(),
            self.alignment,
            may_be_widened=may_be_widened and not buffer and size % 4 == 0,
        )
        args = [self.address, *values, mask] if mask else [self.address, *values]
        if buffer:
            base = b.compute("and", I64, buffer.base, (1 << BASE_BITS) - 1)
            args += base, _bytes_bound(b, buffer), buffer.flags, self.scalar_offset or const(0, 4)
            if b.promises.unbounded_buffer_bytes == (buffer.records.constant or 0):
                access = access._replace(stands_for_pointer=True)
        site = b.site("atomic" if update else "store" if values else "load")
        return b.block.add(Node(Opcode.ACCESS, args, size * access.has_result, access, site))

    def load(self, shape: ValueShape) -> Value:
        if shape in (BUFFER, FAT_POINTER):
            return unpack_descriptor(self.b, self.access(shape.bits // 8, Intent.READ))
        shape = plain_shape(shape)
        return self.b.from_bytes(self.access(packed_size(shape), Intent.READ), shape)

    def store(self, value: Value, shape: ValueShape, intent: Intent = Intent.WRITE) -> None:
        if isinstance(value, Descriptor):
            data = pack_descriptor(self.b, value, shape == FAT_POINTER)
        else:
            data = self.b.to_bytes(value, plain_shape(shape))
        self.access(data.size, intent, data, mask=self.lanes_meant())

    def update(self, name: str, shape: Shape, *values: Node, is_native: bool = True) -> Node:
        """LLVM makes a loop of compare-and-swap for an atomic whose instruction would give another result."""
        if name not in atomics.NAMES or shape.size not in SCALAR_SIZES:
            raise Refusal(f"it has no atomic {name} on {shape}")
        how, b = Update(name, shape), self.b
        if name == "fadd" and shape.element == "float":
            always = (
                is_native and Feature.FADD_FLUSHES in b.target.chip.has and self.likely_space() != Space.LDS
            )
            how = how._replace(flushes_inputs=always or 32 in b.flushed, flushes_result=32 in b.flushed)
        is_widened = b.is_compiled and name in _WIDENED_UPDATES and self.shape != LDS
        return self.access(
            shape.size, Intent.WRITE | Intent.ATOMIC, *values, update=how, may_be_widened=is_widened
        )


def _bytes_bound(b: Builder, buffer: Descriptor) -> Node:
    """Nothing is in range of an unbound buffer."""
    if not (format_bits := b.target.chip.buffer_format_bits):
        return buffer.records
    is_bound = b.compare("ne", I32, b.compute("and", I32, buffer.flags, format_bits), 0)
    if is_bound.constant is not None:
        return buffer.records if is_bound.constant else const(0, 8)
    return b.select(is_bound, buffer.records, const(0, 8))


def _bounds_rule(b: Builder) -> BoundsRule:
    has = b.target.chip.has
    if Feature.BUFFER_BOUNDS_SELECT in has:
        return BoundsRule.SELECTED
    return BoundsRule.END if Feature.BUFFER_45_BIT_SIZE in has else BoundsRule.START


def pointer_shape(shape: ValueShape) -> PointerShape:
    if not isinstance(shape, PointerShape):
        raise Refusal(f"it needs a pointer in place of {shape}")
    return shape


def pointer(b: Builder, i: Instruction, position: int) -> Pointer:
    shape = pointer_shape(i.shapes[position])
    if shape == BUFFER:
        raise Refusal("it cannot access address space 8")
    return Pointer(b, i.operands[position], shape, None, i.ordering, i.alignment)


def moved_to_space(b: Builder, address: Node, before: Shape, after: Shape) -> Node:
    if after.bits <= before.bits:
        return b.resize(address, before, after.bits)
    wide, address = I64._replace(count=after.count), b.resize(address, before, 64)
    region = b.compute("shl", wide, b.compute("lshr", wide, address, REGION_SHIFT[32]), REGION_SHIFT[64])
    moved = b.compute("add", wide, region, b.compute("add", wide, address, 1 << (REGION_SHIFT[64] - 1)))
    return b.compute("select", wide, b.compare("eq", wide, address, 0), 0, moved)
