"""Reads LLVM's constants: as an attribute where one can hold them, and otherwise as ops."""

from __future__ import annotations

import re
import struct
from math import isnan

from lanewise.dialects.llvm.constants import constant, scalars_in
from lanewise.dialects.llvm.memory import CONSTANT_INDICES, getelementptr
from lanewise.dialects.llvm.types import ArrayType, PointerType, StructType, member_type
from lanewise.ir.attributes import (
    Attribute,
    DenseElementsAttr,
    FloatAttr,
    IntegerAttr,
    StringAttr,
    dense_codes,
    from_code,
    integer,
)
from lanewise.ir.builder import Builder
from lanewise.ir.core import Value
from lanewise.ir.limits import MAX_CONSTANT_ELEMENTS, MAX_RANK
from lanewise.ir.types import FloatType, IntegerType, TensorType, Type, VectorType, i1, i8, i32
from lanewise.llvmir.initializers import CONSTANT_CASTS
from lanewise.llvmir.reading.cursor import Cursor
from lanewise.llvmir.spelling import HEX_LETTERS, PLACEHOLDERS, spell_type, swap_halves

Operand = Value | Attribute
_PLACEHOLDER_OPS = {word: name for name, word in PLACEHOLDERS.items()} | {"null": "llvm.mlir.zero"}
GEP_WORDS = ("inbounds", "nusw", "nuw")
_ARITHMETIC = ("add", "sub", "xor")
_EXPRESSIONS = frozenset([*CONSTANT_CASTS, *_ARITHMETIC, "getelementptr"])
_match_bits = re.compile(r"(f?0x[HRKL]?)([0-9A-Fa-f]{1,32})").fullmatch
_match_decimal = re.compile(r"[-+]?(inf|\d+\.\d*([eE][-+]?\d+)?)", re.ASCII).fullmatch
_match_nan = re.compile(r"([-+]?)([qs]?)nan").fullmatch


def _dense_type(type: Type) -> Type | None:
    """The type of a dense attribute for a vector, or nested arrays, of numbers."""
    count, element = scalars_in(type)
    if not element.bits or not 0 < count <= MAX_CONSTANT_ELEMENTS or type is element:
        return None
    shape: tuple[int, ...] = ()
    while isinstance(type, ArrayType):
        shape, type = (*shape, type.length), type.item
    return type if not shape else TensorType(shape + type.shape, element) if len(shape) < MAX_RANK else None


class ConstantReader:
    """The ops go in one block, which is to come before all their uses."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.b = cursor, Builder()
        self._values: dict[tuple[Attribute | str | Type, ...], Value] = {}

    def value(self, operand: Operand, type: Type) -> Value:
        if isinstance(operand, Value):
            return operand
        if (operand, type) not in self._values:
            self._values[operand, type] = constant(self.b, operand, type)
        return self._values[operand, type]

    def read(self, type: Type) -> Operand:
        cursor = self.cursor
        token = cursor.peek()
        self.b.location = cursor.here()
        if token in _PLACEHOLDER_OPS:
            if token == "null" and not isinstance(type, PointerType):
                raise cursor.error(f"null is a pointer, not {spell_type(type)}")
            return self._placeholder(_PLACEHOLDER_OPS[cursor.take()], type)
        if token.startswith("@"):
            name = cursor.name("@")
            if (name, type) not in self._values:
                self._values[name, type] = self.b.llvm.mlir_addressof(global_name=name, type=type)
            return self._values[name, type]
        if token in _EXPRESSIONS:
            return self._expression(type)
        if isinstance(type, IntegerType):
            return integer(
                cursor.take() == "true" if type is i1 and token in ("true", "false") else cursor.integer(),
                type,
            )
        if isinstance(type, FloatType):
            return FloatAttr(self._float_code(type), type)
        if isinstance(type, PointerType):
            raise cursor.expected("a pointer")
        return self._compound(type)

    def _placeholder(self, name: str, type: Type) -> Operand:
        if name == "llvm.mlir.zero" and (dense := _dense_type(type)):
            return DenseElementsAttr((0,), dense)
        if name == "llvm.mlir.zero" and type.bits:
            return from_code(0, type)
        return self._placeholder_op(name, type)

    def _placeholder_op(self, name: str, type: Type) -> Value:
        if (name, "", type) not in self._values:
            self._values[name, "", type] = self.b.op(name, type=type)
        return self._values[name, "", type]

    def _float_code(self, type: FloatType) -> int:
        cursor, format = self.cursor, type.format
        token, infinity, quiet_nan = cursor.peek(), format.infinity_code, format.nan_code
        assert infinity and quiet_nan  # Each of LLVM's float types has both.
        if _match_decimal(token):
            return format.encode(float(cursor.take()))
        if nan := _match_nan(token):
            cursor.take()
            payload = cursor.list_in("()", self._payload) if cursor.peek() == "(" else [int(nan[2] == "s")]
            quiet = quiet_nan - infinity
            return (
                format.sign_bit * (nan[1] == "-") | infinity | quiet * (nan[2] != "s") | sum(payload) % quiet
            )
        bits = _match_bits(token)
        prefix, code = (bits[1], int(bits[2], 16)) if bits else ("", 0)
        if prefix in ("f0x", f"0x{HEX_LETTERS.get(type.text, 'none')}") and code >> type.bits == 0:
            cursor.take()
            return swap_halves(code) if prefix == "0xL" else code
        if prefix != "0x" or code >> 64 or type.bits > 64:
            raise cursor.expected(f"a constant of type {spell_type(type)}")
        cursor.take()
        if isnan(value := struct.unpack(">d", code.to_bytes(8))[0]):  # The payload keeps its leading bits.
            fraction = (code & (1 << 52) - 1) >> 52 - format.mantissa_bits
            return format.sign_bit * (code >> 63) | (infinity | fraction if fraction else quiet_nan)
        return format.encode(value)

    def _payload(self) -> int:
        if not (bits := _match_bits(self.cursor.peek())):
            raise self.cursor.expected("the bits of a NaN's payload")
        self.cursor.take()
        return int(bits[2], 16)

    def _typed(self) -> tuple[Operand, Type]:
        type = self.cursor.type()
        return self.read(type), type

    def _expression(self, type: Type) -> Value:
        cursor = self.cursor
        start, opcode = cursor.position, cursor.take()
        flags = cursor.words((*GEP_WORDS, "nsw") if opcode in _ARITHMETIC else GEP_WORDS)
        if cursor.accept("inrange"):  # A promise about which entries of a vtable are used.
            cursor.skip()
        cursor.deeper()
        cursor.expect("(")
        if opcode == "getelementptr":
            elem_type = cursor.type()
            cursor.expect(",")
            result = self.address(self.b, elem_type, cursor.separated(self._typed), flags)
        elif opcode in _ARITHMETIC:
            left = self.value(*self._typed())
            cursor.expect(",")
            result = self.b.op(f"llvm.{opcode}", left, self.value(*self._typed()))
        else:
            source = self.value(*self._typed())
            cursor.expect("to")
            result = self.b.op(f"llvm.{opcode}", source, type=cursor.type())
        cursor.expect(")")
        cursor.depth -= 1
        if result.type is not type:
            raise cursor.error(f"this is {spell_type(result.type)}, but is used as {spell_type(type)}", start)
        return result

    def address(
        self, b: Builder, elem_type: Type, operands: list[tuple[Operand, Type]], flags: list[str]
    ) -> Value:
        """A getelementptr, whose small constant indices need no operand."""
        indices = [
            index.value
            if isinstance(index, IntegerAttr) and type is not i1 and index.value in CONSTANT_INDICES
            else self.value(index, type)
            for index, type in operands[1:]
        ]
        return getelementptr(b, self.value(*operands[0]), elem_type, indices, flags)

    def _compound(self, type: Type) -> Operand:
        cursor = self.cursor
        start = cursor.position
        if scalars_in(type)[0] > MAX_CONSTANT_ELEMENTS:
            raise cursor.error(
                f"this constant has more than {MAX_CONSTANT_ELEMENTS} elements, which is the limit"
            )
        if cursor.peek().startswith('c"'):
            text = StringAttr(cursor.name("c"))
            if type is not ArrayType(len(text.data), i8):
                raise cursor.error(
                    f"this string has {len(text.data)} bytes, so it is no {spell_type(type)}", start
                )
            return text
        cursor.deeper()
        if isinstance(type, VectorType) and cursor.accept("splat"):
            items, length = cursor.list_in("()", self._typed), 1
        elif isinstance(type, StructType):
            if type.packed:
                cursor.expect("<")
            items, length = cursor.list_in("{}", self._typed), len(type.members)
            if type.packed:
                cursor.expect(">")
        else:
            brackets, length = ("[]", type.length) if isinstance(type, ArrayType) else ("<>", type.count)
            items = cursor.list_in(brackets, self._typed)
        cursor.depth -= 1
        wanted = [member_type(type, position) or type.element for position in range(len(items))]
        if len(items) != length or [item_type for _, item_type in items] != wanted:
            raise cursor.error(f"these are not the members of a {spell_type(type)}", start)
        return self._dense(items, type, start) or self._assembled(items, type)

    def _dense(self, items: list[tuple[Operand, Type]], type: Type, at: int) -> Attribute | None:
        dense, codes = _dense_type(type), list[int]()
        if dense is None:
            return None
        self.cursor.spell_out(scalars_in(type)[0] if isinstance(type, ArrayType) else len(items), at)
        for item, item_type in items:
            if isinstance(item, DenseElementsAttr):
                codes += item.all_codes
            elif isinstance(item, IntegerAttr | FloatAttr):
                codes.append(item.code if isinstance(item, FloatAttr) else item.value)
            elif isinstance(item, Value) and item.owner.name in PLACEHOLDERS:
                codes += [0] * scalars_in(item_type)[0]  # Any value may stand for poison or undef.
            else:
                return None
        return dense_codes(codes, dense)

    def _assembled(self, items: list[tuple[Operand, Type]], type: Type) -> Value:
        whole = self._placeholder_op("llvm.mlir.zero", type)
        parts = [self.value(*item) for item in items]
        if isinstance(type, VectorType):
            for position, part in enumerate(parts):
                whole = self.b.llvm.insertelement(whole, part, self.value(integer(position, i32), i32))
            if len(parts) < type.count:  # A splat.
                whole = self.b.llvm.shufflevector(whole, whole, mask=[0] * type.count)
        else:
            for position, part in enumerate(parts):
                whole = self.b.llvm.insertvalue(whole, part, position=[position])
        return whole
