"""The LLVM type that stands for each builtin type."""

from __future__ import annotations

import re

from lanewise.dialects.llvm.layout import (
    BUFFER,
    CONSTANT,
    FAT_POINTER,
    GENERIC,
    GLOBAL,
    PRIVATE,
    STRUCTURED_POINTER,
    WORKGROUP,
)
from lanewise.dialects.llvm.types import FLOAT_NAMES, ArrayType, PointerType, StructType, is_llvm_type
from lanewise.hardware.chips import WIDEST_ACCESS
from lanewise.ir.attributes import (
    Attribute,
    DenseElementsAttr,
    FloatAttr,
    IntegerAttr,
    dense_codes,
    integer,
    wrap_integer,
)
from lanewise.ir.core import Op
from lanewise.ir.diagnostics import CompileError, listed
from lanewise.ir.types import (
    ComplexType,
    FloatType,
    FunctionType,
    IntegerType,
    MemRefType,
    Type,
    UnrankedMemRefType,
    VectorType,
    index,
    vector,
)

LDS_ALIGNMENT = WIDEST_ACCESS  # which a view of bytes may ask for
_INDEX_ENTRY = r"\bindex\s*[=,]\s*(\d{1,3})\b"
_NAMED_SPACES = {
    "#gpu.address_space<global>": GLOBAL,
    "#gpu.address_space<workgroup>": WORKGROUP,
    "#gpu.address_space<private>": PRIVATE,
    "#gpu.address_space<constant>": CONSTANT,
    "#amdgpu.address_space<fat_raw_buffer>": FAT_POINTER,
    "#amdgpu.address_space<buffer_rsrc>": BUFFER,
    "#amdgpu.address_space<fat_structured_buffer>": STRUCTURED_POINTER,
}


def is_small_float(type: Type) -> bool:
    """Whether LLVM has no such float, so that its elements travel as integers."""
    element = type.element
    return isinstance(element, FloatType) and element.text not in FLOAT_NAMES


def address_space(memref: MemRefType | UnrankedMemRefType) -> int:
    space = memref.space
    if space is None or isinstance(space, IntegerAttr):
        return space.value if space else GENERIC
    if space.text not in _NAMED_SPACES:
        raise CompileError(
            f"{memref} is in a memory space that AMD GPUs lack",
            help=f"use a number, {listed(_NAMED_SPACES, 'or')}",
        )
    return _NAMED_SPACES[space.text]


def require_llvm_type(op: Op, type: Type, lowered: Type) -> None:
    if not is_llvm_type(lowered):
        raise op.error(f"has a value of the type {type.text:.100}, which a kernel cannot use")


def stated_index_bits(op: Op | None) -> int:
    """The width that the nearest `dlti.dl_spec` around an op gives to `index`, or 0."""
    while op:
        if "dlti.dl_spec" in op.attrs and (found := re.search(_INDEX_ENTRY, op.attrs["dlti.dl_spec"].text)):
            return int(found[1])
        op = op.parent_op
    return 0


def in_llvm_elements(constant: Attribute, element: Type) -> Attribute:
    """The same bits, for a number or a dense constant whose element type was converted to this one."""
    if constant.type and constant.type.element is element:
        return constant
    if isinstance(constant, DenseElementsAttr):
        codes = (wrap_integer(code, element) for code in constant.codes)
        return dense_codes(codes, constant.type.with_element(element))
    return integer(constant.code if isinstance(constant, FloatAttr) else constant.value, element)


class TypeConverter(dict[Type, Type]):
    """Maps each type to its LLVM form. Types that it does not know stay as they are."""

    def __init__(self, index_bits: int = 64) -> None:
        self.index_type = IntegerType(index_bits)

    def pointer(self, memref: MemRefType | UnrankedMemRefType) -> Type:
        return PointerType(address_space(memref))

    def __missing__(self, type: Type) -> Type:
        return self.setdefault(type, self._convert(type))

    def _convert(self, type: Type) -> Type:
        if type is index:
            return self.index_type
        if isinstance(type, VectorType):
            return nested_arrays(type.shape[:-1], self._row(type))
        if isinstance(type, MemRefType):
            return self._descriptor(type)
        if isinstance(type, UnrankedMemRefType):
            return StructType((self.index_type, PointerType(GENERIC)))
        if isinstance(type, ComplexType):
            return StructType((self[type.part],) * 2)
        if isinstance(type, FunctionType):
            return PointerType(GENERIC)
        if isinstance(type, IntegerType) or (type.element is type and is_small_float(type)):
            return IntegerType(type.bits)
        lowers_to = getattr(type, "lowers_to", None)  # A dialect's own type may name its LLVM form.
        return self[lowers_to] if lowers_to else type

    def _row(self, type: VectorType) -> Type:
        """It gets an entry of its own, so that the values list every vector type that was made."""
        row = vector(type.shape[-1:] or 1, self[type.element])
        return self.setdefault(row, row)

    def _descriptor(self, memref: MemRefType) -> Type:
        if memref.strides_and_offset is None:
            raise CompileError(
                f"the layout of {memref} has no strides",
                help="use a strided<[...]> layout, and apply the map to the indices",
            )
        pointer = self.pointer(memref)
        extents = (ArrayType(memref.rank, self.index_type),) * 2 if memref.rank else ()
        return StructType((pointer, pointer, self.index_type, *extents))


def nested_arrays(shape: tuple[int, ...], item: Type) -> Type:
    for size in reversed(shape):
        item = ArrayType(size, item)
    return item
