"""Rules for pointers, variables, and ordinary accesses to memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanewise.dialects.llvm.layout import BUFFER, FAT_POINTER, GENERIC, WORKGROUP, size_of, stored_size
from lanewise.dialects.llvm.types import ArrayType, StructType
from lanewise.hardware.chips import Feature
from lanewise.ir.core import Op, Value
from lanewise.ir.types import Type
from lanewise.passes.check.mark_accesses import ARRAY_NAME, CHECK_FUNCTIONS
from lanewise.simulator.frontends.llvm.arithmetic import constant_bytes, value_bytes
from lanewise.simulator.frontends.llvm.builder import (
    SPACES,
    Builder,
    Instruction,
    Refusal,
    Tree,
    members,
    packed_size,
    rule,
    shape_of,
    shapes_of,
    splat,
)
from lanewise.simulator.frontends.llvm.descriptors import (
    BASE_BITS,
    is_descriptor,
    pack_descriptor,
    unpack_descriptor,
)
from lanewise.simulator.graph.effects import Access, BoundsRule, Event, Moment, Update
from lanewise.simulator.graph.nodes import I1, I8, I32, I64, SCALAR_SIZES, Call, Node, Opcode, const
from lanewise.simulator.host.accesses import points_into
from lanewise.simulator.instructions import atomics
from lanewise.simulator.meaning import Helper, Shape
from lanewise.simulator.plan import Allocation
from lanewise.simulator.state import REGION_SHIFT, Counter, Intent, Space

if TYPE_CHECKING:
    from lanewise.simulator.frontends.llvm.functions import Reader

_MAX_GLOBAL_BYTES = 1 << 30
_TRITON_BUFFER_BYTES, _TRITON_NO_LDS = 0x7FFFFFFE, 0x7FFFFFFF
_TRITON_LDS = "global_smem"
_WIDEST_COPY = 256


class Pointer:
    """An address, or for a buffer the descriptor, the scalar offset and the offset."""

    def __init__(self, b: Builder, value: Tree, space: int, scalar_offset: Node | None = None) -> None:
        if space not in SPACES and space != FAT_POINTER:
            raise Refusal(f"it cannot access address space {space}")
        self.b, self.space = b, space
        self.address: Node = value[3] if space == FAT_POINTER else value
        self.descriptor = [*value[:3], scalar_offset or const(0, 4)] if space == FAT_POINTER else []

    def __add__(self, offset: Node | int) -> Pointer:
        shape = Shape("int", 8 * self.address.size)
        step = offset if isinstance(offset, int) else self.b.resize(offset, I64, shape.bits)
        moved = self.b.compute("add", shape, self.address, step)
        if self.descriptor:
            return Pointer(self.b, (*self.descriptor[:3], moved), self.space, self.descriptor[3])
        return Pointer(self.b, moved, self.space)

    def likely_space(self) -> Space:
        """A flat address that is computed from a variable's goes where that variable is."""
        base = self.address
        while self.space == GENERIC and base.computes == "add":
            base = base.args[0]
        if self.space == GENERIC and (variable := self.b.allocation_at(base)):
            return Space(variable.space)
        return SPACES.get(self.space, Space.GLOBAL)

    def lanes_meant(self) -> Node | None:
        """LDS drops a store that is out of range, which is how Triton switches lanes off on gfx1250."""
        arms = self.address.args[1:] if self.space == WORKGROUP and self.address.computes == "select" else []
        if self.b.is_imported and _TRITON_NO_LDS in [arm.constant for arm in arms]:
            return self.b.compare("ne", I32, self.address, _TRITON_NO_LDS)
        return None

    def access(
        self,
        size: int,
        intent: Intent,
        *values: Node,
        mask: Node | None = None,
        update: Update | None = None,
        counters: tuple[Counter, ...] = (),
    ) -> Node:
        b, space = self.b, self.likely_space()
        bounds = _bounds_rule(b) if self.descriptor else None
        access = Access(
            size, 8 * self.address.size, space, intent, mask.size if mask else 0, bounds, update, counters
        )
        if self.descriptor and b.is_imported and self.descriptor[1].constant == _TRITON_BUFFER_BYTES:
            access = access._replace(stands_for_pointer=True)
        label = "atomic" if update else "store" if values else "load"
        args = [self.address, *values, *[mask] * bool(mask)]
        if self.descriptor:
            args += b.compute("and", I64, self.descriptor[0], (1 << BASE_BITS) - 1), *self.descriptor[1:]
        return b.block.add(Node(Opcode.ACCESS, args, size * access.has_result, access, b.site(label)))  # type: ignore[arg-type]

    def load(self, type: Type, intent: Intent = Intent.READ, mask: Node | None = None) -> Tree:
        if isinstance(type, ArrayType | StructType):
            shapes_of(type)
            return tuple((self + offset).load(member, intent) for member, offset in members(type))
        if is_descriptor(type):
            return unpack_descriptor(self.b, self.access(stored_size(type), intent))
        shape = shape_of(type)
        return self.b.from_bytes(self.access(packed_size(shape), intent, mask=mask), shape)

    def store(self, value: Tree, type: Type, intent: Intent = Intent.WRITE, mask: Node | None = None) -> None:
        if isinstance(type, ArrayType | StructType):
            for part, (member, offset) in zip(value, members(type)):
                (self + offset).store(part, member, intent, mask)
        else:
            data = (
                pack_descriptor(self.b, value)
                if is_descriptor(type)
                else self.b.to_bytes(value, shape_of(type))
            )
            self.access(data.size, intent, data, mask=mask)

    def update(self, name: str, shape: Shape, *values: Node) -> Node:
        if name not in atomics.NAMES or shape.size not in SCALAR_SIZES:
            raise Refusal(f"it has no atomic {name} on {shape}")
        return self.access(shape.size, Intent.WRITE | Intent.ATOMIC, *values, update=Update(name, shape))


def _bounds_rule(b: Builder) -> BoundsRule:
    has = b.target.chip.has
    if Feature.BUFFER_BOUNDS_SELECT in has:
        return BoundsRule.SELECTED
    return BoundsRule.END if Feature.BUFFER_45_BIT_SIZE in has else BoundsRule.START


def pointer(b: Builder, i: Instruction, position: int) -> Pointer:
    return Pointer(b, i.args[position], i.op.operands[position].type.element.space)


# Pointers.


def _broadcast(b: Builder, value: Node, shape: Shape, count: int) -> Node:
    return b.join([value] * count) if shape.count < count else value


@rule("getelementptr")
def read_address(b: Builder, i: Instruction) -> Tree:
    base, dynamic = i.args[0], iter(i.args[1:])
    is_fat = type(base) is tuple and i.op.operands[0].type.space == FAT_POINTER
    shape = I32 if is_fat else i.result
    address = base[3] if is_fat else _broadcast(b, base, i.shape(), shape.count)
    for index, stride in i.op.offsets():
        if isinstance(index, Value):
            given = shape_of(index.type)
            steps = b.resize(next(dynamic), given, shape.bits, signed=True)
            offset = b.compute("mul", shape, _broadcast(b, steps, given, shape.count), stride)
        else:
            offset = splat(index * stride, shape)
        address = b.compute("add", shape, address, offset)
    return (*base[:3], address) if is_fat else address


@rule("ptrtoint inttoptr ptrtoaddr")
def read_pointer_bits(b: Builder, i: Instruction) -> Tree:
    source, result = i.op.operands[0].type, i.op.results[0].type
    if is_descriptor(source):
        bits = Shape("int", 8 * stored_size(source))
        return b.resize(b.from_bytes(pack_descriptor(b, i.args[0]), bits), bits, i.result.bits)
    if is_descriptor(result):
        bits = Shape("int", 8 * stored_size(result))
        return unpack_descriptor(b, b.to_bytes(b.resize(i.args[0], i.shape(), bits.bits), bits))
    return b.resize(i.args[0], i.shape(), i.result.bits)


@rule("ptrmask")
def read_masked_pointer(b: Builder, i: Instruction) -> Node:
    return b.compute("and", i.result, i.args[0], b.resize(i.args[1], i.shape(1), i.result.bits, signed=True))


@rule("addrspacecast amdgcn.addrspacecast.nonnull")
def read_space_cast(b: Builder, i: Instruction) -> Tree:
    spaces = i.op.operands[0].type.element.space, i.op.results[0].type.element.space
    if spaces == (BUFFER, FAT_POINTER):
        return (*i.args[0], const(0, 4))
    b.has_flat_lds |= SPACES.get(spaces[0]) is Space.LDS
    return moved_to_space(b, i.args[0], i.shape(), i.result)


def moved_to_space(b: Builder, address: Node, before: Shape, after: Shape) -> Node:
    if before.bits == after.bits:
        return address
    wide = I64._replace(count=after.count)
    old, new = REGION_SHIFT[before.bits], REGION_SHIFT[after.bits]
    address = b.resize(address, before, 64)
    region = b.compute("shl", wide, b.compute("lshr", wide, address, old), new)
    offset = b.compute(
        "add", wide, b.compute("and", wide, address, (1 << old) - 1), ((1 << new) - (1 << old)) // 2
    )
    moved = b.compute(
        "select", wide, b.compare("eq", wide, address, 0), 0, b.compute("add", wide, region, offset)
    )
    return b.resize(moved, wide, after.bits)


@rule("amdgcn.is.shared amdgcn.is.private")
def read_space_test(b: Builder, i: Instruction) -> Node:
    space = Space.LDS if "shared" in i.name else Space.PRIVATE
    return b.call(Call(Helper(points_into, (space,)), (I64,), (I1,)), i.args[0])


# Variables.


@rule("mlir.addressof")
def read_variable(b: Reader, i: Instruction) -> Node:
    variable = b.symbols.lookup(i.op, i.op.global_name)
    if variable.name != "llvm.mlir.global":
        if variable not in b.calls.addressed:
            raise Refusal(f"it takes the address of '{variable.sym_name}', which has no body")
        return const(b.calls.addressed.index(variable) + 1, i.result.size)
    size, name = size_of(variable.global_type), variable.sym_name
    if SPACES[variable.addr_space] is not Space.LDS:
        return b.allocate(variable, i.result.bits, lambda: _global_variable(b, variable))
    if not size:
        b.has_triton_lds |= b.is_imported and name == _TRITON_LDS
        return b.allocate("dynamic", 32, lambda: Allocation("dynamic LDS", Space.LDS, 0, filled="dynamic"))
    # Lowerings make up the names that start so.
    which = f"from line {variable.location.line}" if name.startswith("__") else f"'{name}'"
    return b.allocate(variable, 32, lambda: Allocation(f"the LDS array {which}", Space.LDS, size))


def _global_variable(b: Reader, variable: Op) -> Allocation:
    type, op, data = variable.global_type, b.op, b""
    if size_of(type) > _MAX_GLOBAL_BYTES:
        raise Refusal(f"a global variable takes at most {_MAX_GLOBAL_BYTES} bytes", "pass an array instead")
    if "value" in variable.attrs:
        data = constant_bytes(b, variable.attrs["value"], type)
    elif variable.regions[0].blocks:
        made_by = variable.regions[0].entry.ops[-1].operands[0].owner.name
        if made_by not in ("llvm.mlir.zero", "llvm.mlir.undef", "llvm.mlir.poison"):
            [(_, value)], b.op = b.read_region(variable.regions[0], []), op
            if (known := value_bytes(b, value, type)) is None:
                raise Refusal(f"it cannot work out the initial value of '{variable.sym_name}'")
            data = known
    name = f"the {'constant' if variable.constant else 'variable'} '{variable.sym_name}'"
    return Allocation(
        name, Space.GLOBAL, size_of(type), data, not variable.constant, symbol=variable.sym_name
    )


# Accesses.


def _ordering(op: Op) -> Intent:
    return Intent.ATOMIC if op.volatile_ or op.ordering != "not_atomic" else Intent.READ


@rule("load")
def read_load(b: Builder, i: Instruction) -> Tree:
    return pointer(b, i, 0).load(i.op.results[0].type, _ordering(i.op))


@rule("store")
def read_store(b: Builder, i: Instruction) -> None:
    target, intent = pointer(b, i, 1), Intent.WRITE | _ordering(i.op)
    if b.has_triton_lds and target.space == WORKGROUP:
        # Triton's layouts repeat elements across waves, and a reduction may round each copy differently.
        intent |= Intent.COPY
    target.store(i.args[0], i.op.operands[0].type, intent, target.lanes_meant())


@rule("atomicrmw")
def read_atomic(b: Builder, i: Instruction) -> Node:
    return pointer(b, i, 0).update(i.op.bin_op.strip("_"), i.result, i.args[1])


@rule(*(f"amdgcn.{space}.atomic.{name}.num" for space in ("flat", "global") for name in ("fmax", "fmin")))
def read_float_extreme(b: Builder, i: Instruction) -> Node:
    return pointer(b, i, 0).update(i.name.split(".")[-2], i.result, i.args[1])


@rule("cmpxchg")
def read_compare_exchange(b: Builder, i: Instruction) -> Tree:
    old = pointer(b, i, 0).update("cmpxchg", i.shape(1), i.args[2], i.args[1])
    return old, b.compare("eq", i.shape(1), old, i.args[1])


def _whole_bytes(shape: Shape) -> Shape:
    if shape.bits != 8 * shape.element_size:
        raise Refusal(f"the elements of {shape} are not whole bytes")
    return shape


def _passed_through(b: Builder, i: Instruction, loaded: Node) -> Node:
    rest = i.args[2] if i.args[2:] else 0
    return b.compute("select", i.result._replace(kind="int"), i.args[1], loaded, rest)


@rule("masked.load")
def read_masked_load(b: Builder, i: Instruction) -> Node:
    loaded = pointer(b, i, 0).access(_whole_bytes(i.result).size, Intent.READ, mask=i.args[1])
    return _passed_through(b, i, loaded)


@rule("masked.store")
def read_masked_store(b: Builder, i: Instruction) -> None:
    pointer(b, i, 1).access(_whole_bytes(i.shape()).size, Intent.WRITE, i.args[0], mask=i.args[2])


def _element_pointers(b: Builder, i: Instruction, position: int, shape: Shape) -> list[tuple[Pointer, Node]]:
    """Each element's pointer and flag. Compressed elements follow one another in memory."""
    flags = b.elements(i.args[position + 1], i.shape(position + 1))
    if "gather" in i.name or "scatter" in i.name:
        space = i.op.operands[position].type.element.space
        pointers = [Pointer(b, each, space) for each in b.elements(i.args[position], i.shape(position))]
    else:
        pointers = [pointer(b, i, position)]
        for flag in flags[:-1]:
            pointers.append(pointers[-1] + b.compute("mul", I64, b.resize(flag, I1, 64), shape.element_size))
    return list(zip(pointers, flags))


@rule("masked.gather masked.expandload")
def read_gather(b: Builder, i: Instruction) -> Node:
    size, places = i.result.element_size, _element_pointers(b, i, 0, _whole_bytes(i.result))
    return _passed_through(b, i, b.join([each.access(size, Intent.READ, mask=flag) for each, flag in places]))


@rule("masked.scatter masked.compressstore")
def read_scatter(b: Builder, i: Instruction) -> None:
    places = _element_pointers(b, i, 1, _whole_bytes(i.shape()))
    for value, (each, flag) in zip(b.elements(i.args[0], i.shape()), places):
        each.access(value.size, Intent.WRITE, value, mask=flag)


@rule("memcpy memcpy.inline memmove memset memset.inline")
def read_block_move(b: Builder, i: Instruction) -> None:
    target, length = pointer(b, i, 0), b.resize(i.args[2], i.shape(2), 64)

    def move(offset: Node, size: int) -> None:
        is_set = "memset" in i.name
        data = b.join([i.args[1]] * size) if is_set else (pointer(b, i, 1) + offset).access(size, Intent.READ)
        (target + offset).access(size, Intent.WRITE, data)

    if length.constant and length.constant <= _WIDEST_COPY:
        return move(const(0, 8), length.constant)
    loop, done = b.block_taking(I64)
    b.jump(loop, const(0, 8))
    b.block = loop
    b.block, after = b.branch(b.compare("ult", I64, done, length))
    offset = done
    if i.name == "memmove" and i.shape(0) == i.shape(1):  # Backwards, when the target follows the source.
        from_end = b.compute("sub", I64, b.compute("sub", I64, length, done), 1)
        offset = b.select(b.compare("ugt", i.shape(0), i.args[0], i.args[1]), from_end, done)
    move(offset, I8.size)
    b.jump(loop, b.compute("add", I64, done, 1))
    b.block = after


@rule(*CHECK_FUNCTIONS)
def read_index_check(b: Builder, i: Instruction) -> None:
    b.event(Event(Moment.INDICES), *i.args, site=b.site(i.op.attrs[ARRAY_NAME].value, len(i.args) // 2))
