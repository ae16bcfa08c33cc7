"""Writes host LLVM IR as text. Types are their LLVM spelling; values overload Python's operators.

Integer constants are folded and dead branches left out, as a draft gets no passes that would do so.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

Operand: TypeAlias = "Val | int | float"
FLOAT_BITS = {"half": 16, "float": 32, "double": 64}
_LIKELY = ', !prof !{!"branch_weights", i32 1000, i32 1}'
_PACKING = {"half": "e", "float": "f", "double": "d"}
_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "eq": operator.eq,
    "ne": operator.ne,
}
# The right operand that leaves the left one as it is, and that which is the result whatever the left one is.
_NEUTRAL = {
    "add": 0,
    "sub": 0,
    "or": 0,
    "xor": 0,
    "shl": 0,
    "lshr": 0,
    "ashr": 0,
    "mul": 1,
    "udiv": 1,
    "and": -1,
}
_ABSORBING = {"mul": 0, "and": 0, "or": -1}


def vec(element: str, count: int) -> str:
    """A vector type; a count of 0 gives the scalar."""
    return f"<{count} x {element}>" if count else element


@lru_cache(maxsize=1024)
def element_of(type: str) -> str:
    return type[type.index("x ") + 2 : -1] if type[0] == "<" else type


@lru_cache(maxsize=1024)
def count_of(type: str) -> int:
    return int(type[1 : type.index(" ")]) if type[0] == "<" else 0


@lru_cache(maxsize=1024)
def bits_of(type: str) -> int:
    """The width of one element."""
    element = element_of(type)
    return 64 if element == "ptr" else FLOAT_BITS.get(element) or int(element[1:])


@lru_cache(maxsize=1024)
def _mangled(type: str) -> str:
    element = element_of(type)
    name = "p0" if element == "ptr" else f"f{FLOAT_BITS[element]}" if element in FLOAT_BITS else element
    return f"v{count_of(type)}{name}" if type[0] == "<" else name


def _literal(element: str, number: float) -> str:
    if element in FLOAT_BITS:
        rounded = struct.unpack(_PACKING[element], struct.pack(_PACKING[element], number))[0]
        return "0x" + struct.pack(">d", rounded).hex().upper()
    if element == "ptr":
        return "null"
    return str(int(number) & ((1 << bits_of(element)) - 1))


def _operator(integer: str, floating: str = "", swapped: bool = False) -> Callable[[Val, Operand], Val]:
    def apply(self: Val, other: Operand) -> Val:
        if self.type == "ptr":
            type, text = (other.type, other.text) if isinstance(other, Val) else ("i64", str(int(other)))
            if text == "0":
                return self
            return self.f.emit(
                vec("ptr", count_of(type)), f"getelementptr i8, ptr {self.text}, {type} {text}"
            )
        opcode = floating if element_of(self.type) in FLOAT_BITS else integer
        return self.f.binary(opcode, other, self) if swapped else self.f.binary(opcode, self, other)

    return apply


class Val:
    """An SSA value. Numbers and scalars are broadcast to the other operand; `pointer + n` counts bytes."""

    __slots__ = ("f", "type", "text")

    def __init__(self, f: Function, type: str, text: str) -> None:
        self.f, self.type, self.text = f, type, text

    def __format__(self, _: str = "") -> str:
        return f"{self.type} {self.text}"

    __str__ = __format__

    @property
    def element(self) -> str:
        return element_of(self.type)

    @property
    def count(self) -> int:
        return count_of(self.type)

    @property
    def bits(self) -> int:
        return bits_of(self.type)

    @property
    def is_float(self) -> bool:
        return element_of(self.type) in FLOAT_BITS

    __add__, __radd__ = _operator("add", "fadd"), _operator("add", "fadd", True)
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", True)
    __mul__, __rmul__ = _operator("mul", "fmul"), _operator("mul", "fmul", True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", True)
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __and__, __rand__ = _operator("and"), _operator("and", swapped=True)
    __or__, __ror__ = _operator("or"), _operator("or", swapped=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swapped=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swapped=True)
    __rshift__, __rrshift__ = _operator("lshr"), _operator("lshr", swapped=True)
    ashr = _operator("ashr")

    def __invert__(self) -> Val:
        return self ^ -1

    def __neg__(self) -> Val:
        return self.f.emit(self.type, f"fneg {self}") if self.is_float else 0 - self

    def cmp(self, predicate: str, other: Operand) -> Val:
        """An icmp or fcmp, by LLVM's predicate name."""
        a, b = self.f.pair(self, other)
        if a.text.isdigit() and b.text.isdigit() and predicate in _FOLDS:
            return self.f.const("i1", _FOLDS[predicate](int(a.text), int(b.text)))
        return self.f.emit(vec("i1", a.count), f"{'f' if a.is_float else 'i'}cmp {predicate} {a}, {b.text}")

    def select(self, chosen: Operand, otherwise: Operand) -> Val:
        a, b = [value.splat(self.count) for value in self.f.pair(chosen, otherwise)]
        if self.text.isdigit():
            return b if self.text == "0" else a
        return self.f.emit(a.type, f"select {self}, {a}, {b}")

    def cast(self, opcode: str, element: str) -> Val:
        type = vec(element, count_of(self.type))
        if self.text.isdigit() and opcode in ("zext", "trunc"):
            return self.f.const(type, int(self.text))
        return self if type == self.type else self.f.emit(type, f"{opcode} {self} to {type}")

    def to(self, element: str, signed: bool = False) -> Val:
        """Convert each element's value. Float to integer saturates, and NaN gives 0."""
        if element == self.type:
            return self
        wider, sign = bits_of(element) > bits_of(self.type), "s" if signed else "u"
        if element in FLOAT_BITS:
            return self.cast(("fpext" if wider else "fptrunc") if self.is_float else f"{sign}itofp", element)
        if self.is_float:
            type = vec(element, self.count)
            return self.f.intrinsic(f"fpto{sign}i.sat", self, returns=type, overloads=(type, self.type))
        return self.cast(("sext" if signed else "zext") if wider else "trunc", element)

    def bitcast(self, type: str) -> Val:
        return self if type == self.type else self.f.emit(type, f"bitcast {self} to {type}")

    def view(self, element: str) -> Val:
        """The same bits as elements of another type, like NumPy's view."""
        count = max(self.count, 1) * self.bits // bits_of(element)
        return self.bitcast(vec(element, count if self.count or count > 1 else 0))

    def splat(self, count: int) -> Val:
        """A scalar in each of `count` elements. A vector stays as it is."""
        if self.count or not count:
            return self
        type, one = vec(self.type, count), vec(self.type, 1)
        if self.text.isdigit():
            return self.f.const(type, int(self.text))
        first = self.f.emit(one, f"insertelement {one} poison, {self}, i32 0")
        return self.f.emit(type, f"shufflevector {first}, {one} poison, <{count} x i32> zeroinitializer")

    def __getitem__(self, index: Val | int) -> Val:
        return self.f.emit(self.element, f"extractelement {self}, {self.f.coerce(index, 'i32')}")

    def insert(self, index: Val | int, value: Operand) -> Val:
        item, position = self.f.coerce(value, self.element), self.f.coerce(index, "i32")
        return self.f.emit(self.type, f"insertelement {self}, {item}, {position}")

    def shuffle(self, indices: Iterable[int], other: Val | None = None) -> Val:
        """Elements by constant index, `other`'s following this vector's. An index of -1 is anything."""
        items = [f"i32 {index}" if index >= 0 else "i32 poison" for index in indices]
        mask = f"<{len(items)} x i32> <{', '.join(items)}>"
        second = other or self.f.poison(self.type)
        return self.f.emit(vec(self.element, len(items)), f"shufflevector {self}, {second}, {mask}")

    def repeat(self, times: int) -> Val:
        """Each element `times` times in a row."""
        return self if times == 1 else self.shuffle(i // times for i in range(self.count * times))

    def reduce(self, operation: str) -> Val:
        return self.f.intrinsic(f"vector.reduce.{operation}", self, returns=self.element)

    def any(self) -> Val:
        """Whether any bit is set."""
        return (self.reduce("or") if self.count else self).cmp("ne", 0)

    def load(self, type: str, align: int = 1) -> Val:
        return self.f.emit(type, f"load {type}, {self}, align {align}")

    def store(self, value: Val, align: int = 1) -> None:
        self.f.line(f"store {value}, {self}, align {align}")


class Variable:
    """A value that changes in loops and branches."""

    def __init__(self, f: Function, initial: Val) -> None:
        self._type, self._address = initial.type, f.scratch(max(initial.count, 1) * max(initial.bits // 8, 1))
        self.set(initial)

    def get(self) -> Val:
        return self._address.load(self._type)

    def set(self, value: Operand) -> None:
        self._address.store(self._address.f.coerce(value, self._type))


class Module:
    """Functions and constants that are compiled together."""

    def __init__(self) -> None:
        self.items: dict[Hashable, str] = {}
        self.locals: dict[Hashable, Function] = {}

    def __str__(self) -> str:
        return "\n".join(self.items.values())


class Function:
    """One function being written. `finish` adds it to its module."""

    def __init__(
        self, module: Module, name: str, parameters: Sequence[str], returns: str = "void", linkage: str = ""
    ) -> None:
        self.module, self.name, self.returns, self._linkage = module, name, returns, linkage
        self.parameters = [Val(self, type, f"%p{i}") for i, type in enumerate(parameters)]
        self.attributes = 'nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512"'
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self.line = self._lines.append

    def finish(self) -> None:
        self.line("ret void" if self.returns == "void" else "unreachable")
        parameters = ", ".join(map(str, self.parameters))
        head = f"define {self._linkage} {self.returns} @{self.name}({parameters}) {self.attributes} {{"
        self.module.items[self.name] = "\n".join([head, "entry:", *self._allocas, *self._lines, "}"])

    def label(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def emit(self, type: str, instruction: str) -> Val:
        """Any instruction that has a result."""
        self._names += 1
        name = f"%v{self._names}"
        self.line(f"{name} = {instruction}")
        return Val(self, type, name)

    def const(self, type: str, value: float | Iterable[float]) -> Val:
        """A number, in every element if `type` is a vector; or a vector of `type` from a list."""
        element = element_of(type)
        if not isinstance(value, int | float) and isinstance(value, Iterable):  # Flags are iterable too.
            items = [f"{element} {_literal(element, number)}" for number in value]
            return Val(self, vec(element, len(items)), f"<{', '.join(items)}>")
        text = _literal(element, value)
        return Val(self, type, f"splat ({element} {text})" if type[0] == "<" else text)

    def poison(self, type: str) -> Val:
        return Val(self, type, "poison")

    def coerce(self, value: Operand, type: str) -> Val:
        if isinstance(value, Val):
            return value if value.type == type else value.splat(count_of(type))
        return self.const(type, value)

    def pair(self, left: Operand, right: Operand) -> Sequence[Val]:
        """As `alike`, with a short way for the usual case."""
        if isinstance(left, Val):
            if not isinstance(right, Val):
                return left, self.const(left.type, right)
            if left.type == right.type:
                return left, right
        return self.alike(left, right)

    def alike(self, *operands: Operand) -> list[Val]:
        type = max((value for value in operands if isinstance(value, Val)), key=lambda v: v.count).type
        return [self.coerce(value, type) for value in operands]

    def binary(self, opcode: str, left: Operand, right: Operand) -> Val:
        a, b = self.pair(left, right)
        if a.text.isdigit():
            if b.text.isdigit() and opcode in _FOLDS:
                return self.const(a.type, _FOLDS[opcode](int(a.text), int(b.text)))
            if opcode in _ABSORBING:  # These also commute.
                a, b = b, a
        if b.text.isdigit():
            number, modulus = int(b.text), 1 << bits_of(b.type)
            if opcode in _NEUTRAL and number == _NEUTRAL[opcode] % modulus:
                return a
            if opcode in _ABSORBING and number == _ABSORBING[opcode] % modulus:
                return b
        return self.emit(a.type, f"{opcode} {a.type} {a.text}, {b.text}")

    def concat(self, parts: Sequence[Val]) -> Val:
        """Vectors of one element type, end to end."""
        if len(parts) == 1:
            return parts[0]
        a, b = self.concat(parts[: len(parts) // 2]), self.concat(parts[len(parts) // 2 :])
        width = max(a.count, b.count)
        x, y = (
            v if v.count == width else v.shuffle([*range(v.count), *[-1] * (width - v.count)]) for v in (a, b)
        )
        return x.shuffle([*range(a.count), *range(width, width + b.count)], y)

    def call(self, name: str, returns: str, *arguments: Val) -> Val:
        """Call a function outside the module, such as one of the C library's."""
        if name not in self.module.items:
            self.module.items[name] = f"declare {returns} @{name}({', '.join(a.type for a in arguments)})"
        return self.call_pointer(f"@{name}", returns, *arguments)

    def call_pointer(self, callee: str, returns: str, *arguments: Val) -> Val:
        text = f"call {returns} {callee}({', '.join(map(str, arguments))})"
        if returns != "void":
            return self.emit(returns, text)
        self.line(text)
        return self.poison("void")

    def intrinsic(self, name: str, *arguments: Val, returns: str = "", overloads: Sequence[str] = ()) -> Val:
        """Call `llvm.<name>`. The result and the name's suffix default to the first argument's type."""
        suffix = ".".join(map(_mangled, overloads or [arguments[0].type]))
        return self.call(f"llvm.{name}.{suffix}", returns or arguments[0].type, *arguments)

    def math(self, name: str, *operands: Operand) -> Val:
        """An intrinsic whose operands and result share one type: fma, umin, fabs, ..."""
        return self.intrinsic(name, *self.alike(*operands))

    def outline(self, build: Callable[..., Val | None], *arguments: Val, static: tuple[Any, ...] = ()) -> Val:
        """Call `build(f, *arguments, *static)` as a function of its own, written once per module."""
        key = (build, static, *(argument.type for argument in arguments))
        if key not in self.module.locals:
            name = f"{build.__name__}.{len(self.module.locals)}"
            inner = Function(self.module, name, [argument.type for argument in arguments], linkage="internal")
            inner.attributes += " noinline"
            self.module.locals[key] = inner
            if result := build(inner, *inner.parameters, *static):
                inner.returns = result.type
                inner.ret(result)
            inner.finish()
        callee = self.module.locals[key]
        return self.call_pointer(f"@{callee.name}", callee.returns, *arguments)

    def table(self, element: str, values: Iterable[float]) -> Val:
        """A pointer to constant data."""
        items = [f"{element} {_literal(element, number)}" for number in values]
        name = f"@table.{len(self.module.items)}"
        self.module.items[name] = (
            f"{name} = private constant [{len(items)} x {element}] [{', '.join(items)}], align 64"
        )
        return Val(self, "ptr", name)

    def scratch(self, size: int) -> Val:
        """A pointer to `size` bytes of stack, aligned to 64."""
        name = "%" + self.label()
        self._allocas.append(f"{name} = alloca [{size} x i8], align {min(64, 1 << (size - 1).bit_length())}")
        return Val(self, "ptr", name)

    def variable(self, initial: Val) -> Variable:
        return Variable(self, initial)

    def copy(self, target: Val, source: Val, size: Operand) -> None:
        arguments = target, source, self.coerce(size, "i64"), self.const("i1", 0)
        self.call("llvm.memcpy.p0.p0.i64", "void", *arguments)

    def fill(self, target: Val, byte: int, size: Operand) -> None:
        arguments = target, self.const("i8", byte), self.coerce(size, "i64"), self.const("i1", 0)
        self.call("llvm.memset.p0.i64", "void", *arguments)

    def prefetch(self, address: Val) -> None:
        """Any address will do."""
        self.call("llvm.prefetch.p0", "void", address, *(self.const("i32", n) for n in (0, 3, 1)))

    def start(self, label: str) -> None:
        self.line(f"{label}:")

    def jump(self, label: str) -> None:
        """Leave for `label`. Code that follows is unreachable until the next `fall_into`."""
        self.line(f"br label %{label}")
        self.start(self.label())

    def fall_into(self, label: str) -> None:
        self.line(f"br label %{label}")
        self.start(label)

    def jump_if(self, condition: Val, label: str, is_likely: bool = False) -> None:
        otherwise = self.label()
        self.line(f"br {condition}, label %{label}, label %{otherwise}{_LIKELY if is_likely else ''}")
        self.start(otherwise)

    def ret(self, value: Operand | None = None) -> None:
        self.line("ret void" if value is None else f"ret {self.coerce(value, self.returns)}")
        self.start(self.label())

    @contextmanager
    def when(self, condition: Val) -> Iterator[None]:
        if condition.text.isdigit():
            before = len(self._lines)
            yield
            if condition.text == "0":
                del self._lines[before:]
            return
        body, end = self.label(), self.label()
        self.line(f"br {condition}, label %{body}, label %{end}")
        self.start(body)
        yield
        self.fall_into(end)

    @contextmanager
    def forever(self, unroll: int = 1) -> Iterator[str]:
        """A loop, left by jumping to the label it gives. LLVM unrolls it only as far as asked."""
        head, end = self.label(), self.label()
        self.fall_into(head)
        yield end
        hint = '!"llvm.loop.unroll.disable"' if unroll == 1 else f'!"llvm.loop.unroll.count", i32 {unroll}'
        node = f"!{len(self.module.items)}"
        self.module.items[node] = f"{node} = distinct !{{{node}, !{{{hint}}}}}"
        self.line(f"br label %{head}, !llvm.loop {node}")
        self.start(end)

    @contextmanager
    def loop(self, stop: Val | int, step: int = 1, unroll: int = 1) -> Iterator[Val]:
        """Count an i64 from 0 up to `stop`."""
        if isinstance(stop, int) and 0 < stop <= step:
            yield self.const("i64", 0)
            return
        counter = self.variable(self.const("i64", 0))
        with self.forever(unroll) as end:
            index = counter.get()
            self.jump_if(index.cmp("sge", stop), end)
            yield index
            counter.set(index + step)

    @contextmanager
    def each_bit(self, mask: Val) -> Iterator[Val]:
        """The position of each set bit, lowest first."""
        left = self.variable(mask)
        with self.forever() as end:
            bits = left.get()
            self.jump_if(bits.cmp("eq", 0), end)
            left.set(bits & (bits - 1))
            yield self.intrinsic("cttz", bits, self.const("i1", 1))
