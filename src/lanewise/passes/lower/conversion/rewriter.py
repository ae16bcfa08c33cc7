"""The builder that rules get when they lower to the llvm dialect."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import TYPE_CHECKING

from lanewise.dialects.llvm.layout import size_of
from lanewise.dialects.llvm.memory import getelementptr
from lanewise.dialects.llvm.types import ArrayType, FuncType, PointerType
from lanewise.ir.attributes import Attribute, StringAttr, constant, integer
from lanewise.ir.core import Block, Op, Value
from lanewise.ir.diagnostics import CompileError
from lanewise.ir.dialect import op_class
from lanewise.ir.rewrite import Rewriter, RuleSet
from lanewise.ir.types import IntegerType, Type, VectorType, i8, i32, i64, index, vector
from lanewise.passes.lower.conversion.types import TypeConverter

if TYPE_CHECKING:
    from lanewise.hardware.chips import Chip

Position = tuple[int, ...]
_I32 = i32  # In the class body, the name is that of a method.


def row_positions(type: Type) -> Iterator[Position]:
    """Where each 1-D row of a vector lies in its nested arrays."""
    return product(*map(range, type.shape[:-1]))


class LlvmRewriter(Rewriter):
    """Emits what MLIR 22 emits, wherever that is right. All helpers take and give values of LLVM types."""

    # Two options, which `compile` and `simulate` set. Neither changes a value.
    optimizes = False  # Use whatever is known, for fewer ops than MLIR's form has.
    kernel_abi = False  # The module is a whole program, of which only the kernels are called, by Lanewise.

    def __init__(
        self,
        rules: RuleSet,
        context: object = None,
        *,
        chip: Chip | None = None,
        index_bits: int = 0,
        bare_pointers: bool = False,
    ) -> None:
        self.types = TypeConverter(index_bits or 64)
        super().__init__(rules, context, self.types.__getitem__)
        self.index_type = self.types.index_type
        self._chip = chip
        self.waves = chip.waves if chip else (64,)  # A named pass is not told which of them it will be.
        self.bare_pointers = bare_pointers
        self._names_taken: dict[tuple[Op, str], int] = {}

    @property
    def chip(self) -> Chip:
        """For the rules of passes that take one."""
        assert self._chip
        return self._chip

    @property
    def wave(self) -> int:
        """The most lanes that a wave may have."""
        return max(self.waves)

    def wave_size(self) -> Value:
        """As an i32."""
        return self.i32(self.wave) if len(self.waves) == 1 else self.rocdl.wavefrontsize(type=i32)

    def error(self, message: str, help: str | None = None) -> CompileError:
        return CompileError(message, self.location, help=help)

    # Constants.

    def literal(self, attribute: Attribute, type: Type) -> Value:
        return self.llvm.mlir_constant(value=attribute, type=type)

    def number(self, value: float | Iterable[float], type: Type) -> Value:
        """For a vector type, one number is splat and several are its elements."""
        return self.literal(constant(value, type), type)

    def integer(self, value: int, type: Type) -> Value:
        return self.literal(integer(value, type), type)

    def i32(self, value: int) -> Value:
        return self.integer(value, i32)

    def i64(self, value: int) -> Value:
        return self.integer(value, i64)

    def index_constant(self, value: int) -> Value:
        return self.literal(integer(value, index), self.index_type)

    def as_index(self, item: int | Value) -> Value:
        return self.index_constant(item) if isinstance(item, int) else self.lowered(item)

    def poison(self, type: Type) -> Value:
        return self.llvm.mlir_poison(type=type)

    def undef(self, type: Type) -> Value:
        return self.llvm.mlir_undef(type=type)

    # Structs and arrays.

    def member(self, aggregate: Value, *position: int) -> Value:
        return self.llvm.extractvalue(aggregate, position=position) if position else aggregate

    def with_member(self, aggregate: Value, member: Value, position: Position) -> Value:
        return self.llvm.insertvalue(aggregate, member, position=position) if position else member

    def aggregate(self, type: Type, members: Iterable[tuple[Position, Value]]) -> Value:
        """A generator of members keeps MLIR's order, in which each is built just before it is inserted."""
        whole = self.poison(type)
        for position, member in members:
            whole = self.with_member(whole, member, position)
        return whole

    # Vectors.

    def element(self, row: Value, position: int, index_type: Type = _I32) -> Value:
        return self.llvm.extractelement(row, self.integer(position, index_type))

    def with_element(self, row: Value, element: Value, position: int, index_type: Type = _I32) -> Value:
        return self.llvm.insertelement(row, element, self.integer(position, index_type))

    def vector_of(self, elements: Sequence[Value], index_type: Type = _I32) -> Value:
        row = self.poison(vector(len(elements), elements[0].type))
        for position, element in enumerate(elements):
            row = self.with_element(row, element, position, index_type)
        return row

    def shuffle(self, first: Value, second: Value, mask: Iterable[int]) -> Value:
        return self.llvm.shufflevector(first, second, mask=tuple(mask))

    def splat(self, element: Value, type: Type) -> Value:
        blank = self.poison(type)
        first = self.with_element(blank, element, 0)
        return first if type.count == 1 else self.shuffle(first, blank, [0] * type.count)

    def row_type(self, type: Type) -> Type:
        """The LLVM type of one row of a vector, or of a scalar."""
        return self.types[vector(type.shape[-1], type.element) if len(type.shape) > 1 else type]

    def rows(self, value: Value, type: Type) -> list[Value]:
        """`type` is the one that the value had before lowering, here and below."""
        return [self.member(value, *position) for position in row_positions(type)]

    def from_rows(self, rows: Iterable[Value], type: Type) -> Value:
        if len(type.shape) < 2:
            return next(iter(rows))
        return self.aggregate(self.types[type], zip(row_positions(type), rows))

    def map_rows(self, build: Callable[..., Value], type: Type, *operands: Value) -> Value:
        """`build(row type, *rows)` on each row of a result of this type, or once on scalars."""
        if len(type.shape) < 2:
            return build(self.types[type], *operands)
        row_type = self.row_type(type)
        rows = ([self.member(operand, *place) for operand in operands] for place in row_positions(type))
        return self.from_rows((build(row_type, *each) for each in rows), type)

    def map_elements(self, build: Callable[..., Value], type: Type, *operands: Value) -> Value:
        """`build(*scalars)` for each element of a result of this type. Scalar operands are shared."""

        def build_row(row_type: Type, *rows: Value) -> Value:
            result = self.poison(row_type)
            for position in range(row_type.count):
                at = self.number(position, self.index_type)
                scalars = [self.llvm.extractelement(row, at) if row.type.shape else row for row in rows]
                result = self.llvm.insertelement(result, build(*scalars), at)
            return result

        return self.map_rows(build_row, type, *operands) if isinstance(type, VectorType) else build(*operands)

    # Casts and memory.

    def bitcast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self.llvm.bitcast(value, type=type)

    def resize(self, value: Value, type: Type, signed: bool = False) -> Value:
        if value.type is type:
            return value
        widen = self.llvm.sext if signed else self.llvm.zext
        return (widen if type.bits > value.type.bits else self.llvm.trunc)(value, type=type)

    def in_space(self, address: Value, type: Type) -> Value:
        return address if address.type is type else self.llvm.addrspacecast(address, type=type)

    def stored_type(self, memref: Type, type: Type) -> Type:
        """How a value that is loaded from a memref, or stored to it, lies in memory.

        Each element has whole bytes of its own. MLIR overlooks that for vectors, which LLVM packs.
        """
        element = type.element
        if memref.element.shape or not isinstance(element, IntegerType):
            return type
        return type.with_element(IntegerType(8 * size_of(element)))

    def gep(self, base: Value, element: Type, *indices: int | Value, flags: Iterable[str] = ()) -> Value:
        return getelementptr(self, base, element, indices, flags)

    def stack_slot(
        self, element: Type, count: Value, space: int = 0, alignment: int | None = None, fresh: bool = False
    ) -> Value:
        """With `fresh`, the slot of an earlier round of a loop may still be in use."""
        return self.llvm.alloca(count, elem_type=element, alignment=alignment, type=PointerType(space))

    def spill(self, value: Value) -> Value:
        """The address of a copy on the stack."""
        slot = self.stack_slot(value.type, self.index_constant(1))
        self.llvm.store(value, slot)
        return slot

    # Symbols.

    def fresh_name(self, prefix: str) -> str:
        """The prefix and a number, which no symbol of the current table has."""
        key, known = (self.table, prefix), self.symbols.of(self.table)
        number = self._names_taken.get(key, 0)
        while f"{prefix}{number}" in known:
            number += 1
        self._names_taken[key] = number + 1
        return f"{prefix}{number}"

    def declare_function(self, name: str, type: Type, at_start: bool = False) -> None:
        build = op_class("llvm.func").build
        found = self.declare(name, lambda: build(sym_name=name, function_type=type), at_start)
        if found.name != "func.func" and getattr(found, "function_type", None) is not type:
            raise CompileError(
                f"this needs @{name} to be {type}, but the module already has it as something else",
                related=((found.location, "it comes from here"),),
            )

    def call(self, name: str, result: Type | None, *arguments: Value) -> Op:
        """Call a library function, and declare it if it is new."""
        results = (result,) if result else ()
        self.declare_function(name, FuncType(tuple(each.type for each in arguments), results))
        return self.llvm.call(list(arguments), callee=name, types=results)

    def call_for(self, name: str, result: Type, *arguments: Value) -> Value:
        return self.call(name, result, *arguments).results[0]

    def global_address(self, name: str, type: Type, space: int, **fields: str | int | Attribute) -> Value:
        """The address of an `llvm.mlir.global`, which is declared if it is new."""
        build = op_class("llvm.mlir.global").build
        self.declare(name, lambda: build(sym_name=name, global_type=type, addr_space=space, **fields), True)
        return self.llvm.mlir_addressof(global_name=name, type=PointerType(space))

    def new_global(self, prefix: str, type: Type, space: int, **fields: str | int | Attribute) -> Value:
        return self.global_address(self.fresh_name(prefix), type, space, linkage="internal", **fields)

    def string_constant(self, prefix: str, text: str, space: int = 0) -> Value:
        """The address of the first character of a C string."""
        value = StringAttr(text + "\0")
        type = ArrayType(len(value.data), i8)
        return self.gep(self.new_global(prefix, type, space, value=value, constant=True), type, 0, 0)

    # Control flow.

    def jump(self, target: Block, *values: Value) -> Op:
        return self.llvm.br(list(values), dest=target)

    def branch(
        self,
        condition: Value,
        then: Block,
        otherwise: Block,
        then_values: Sequence[Value] = (),
        other_values: Sequence[Value] = (),
    ) -> Op:
        return self.llvm.cond_br(condition, then_values, other_values, true_dest=then, false_dest=otherwise)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """What is built inside runs only where the condition holds."""
        then, after = Block(), Block()
        self.branch(condition, then, after)
        self.start(then)
        yield
        self.jump(after)
        self.start(after)

    @contextmanager
    def ending_unless(self, condition: Value) -> Iterator[None]:
        """What is built inside runs where the condition fails, and must not come back."""
        failed, after = Block(), Block()
        self.branch(condition, after, failed)
        self.start(failed)
        yield
        self.llvm.unreachable()
        self.start(after)

    def trap_unless(self, condition: Value, message: str) -> None:
        """The message is for the simulator, which reports it."""

        def build() -> list[Value]:
            with self.ending_unless(condition):
                self.llvm.intr_trap(attrs={"lanewise.message": StringAttr(message)})
            return []

        self.with_branches(build)

    def choose(self, condition: Value, build: Callable[[], Value], otherwise: Value) -> Value:
        """What `build` gives where the condition holds. It does not run elsewhere."""
        then, after = Block(), Block([otherwise.type])
        self.branch(condition, then, after, (), [otherwise])
        self.start(then)
        self.jump(after, build())
        return self.start(after).args[0]

    @contextmanager
    def counting_to(self, count: Value) -> Iterator[Value]:
        """A loop around what is built inside, whose counter this yields."""
        header, body, after = Block([count.type]), Block(), Block()
        self.jump(header, self.number(0, count.type))
        counter = self.start(header).args[0]
        self.branch(self.llvm.icmp(counter, count, predicate="slt"), body, after)
        self.start(body)
        yield counter
        self.jump(header, self.llvm.add(counter, self.number(1, count.type)))
        self.start(after)
