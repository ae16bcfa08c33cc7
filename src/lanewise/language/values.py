"""What a kernel's variables hold, besides Python's own compile-time values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import repeat
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, Protocol, Self, TypeVar, overload

from lanewise.ir.core import Value
from lanewise.language.context import Variables, current, refuse
from lanewise.language.dtypes import DType, Literal, ValueType

if TYPE_CHECKING:
    from lanewise.language.tiling import Tiling

P = ParamSpec("P")
T = TypeVar("T")
ResultT = TypeVar("ResultT", covariant=True)
Span = tuple[int, int]


class Runtime:
    """Something that exists only while the kernel runs."""

    advice: str | None = None  # how to get a number out of it

    def __bool__(self) -> bool:
        raise refuse(
            f"{describe(self)} has no single truth value here",
            help=self.advice or "test one scalar, or use lw.where",
        )

    def __index__(self) -> int:
        raise refuse(
            f"this needs a compile-time number, but has {describe(self)} that is known only when the kernel runs",
            help="use a constant, or count with `for i in lw.unroll(n)`",
        )


class Numeric(Runtime):
    """Has Python's operators, which `arithmetic` defines."""

    dtype: DType
    __array_ufunc__ = None  # so that a NumPy number on the left leaves the operator to this side

    if TYPE_CHECKING:

        @overload
        def __add__(self, other: Number) -> Self: ...
        @overload
        def __add__(self, other: Fragment) -> Fragment: ...
        def __add__(self, other: Operand) -> Numeric: ...
        def __radd__(self, other: Literal) -> Self: ...
        def __neg__(self) -> Self: ...

        __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __add__
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __lt__ = __le__ = __gt__ = __ge__ = __add__
        __eq__ = __ne__ = __add__  # type: ignore[assignment]
        __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = __radd__
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = __radd__
        __pos__ = __abs__ = __invert__ = __neg__


class LaneValue(Numeric):
    """A scalar or a short vector, of which each lane has its own. `span` bounds an integer scalar."""

    def __init__(self, ir: Value, dtype: DType, span: Span | None = None) -> None:
        self.ir, self.dtype, self.span = ir, dtype, span
        self.length: int | None = ir.type.shape[0] if ir.type.shape else None

    @property
    def type(self) -> ValueType:
        return ValueType(self.dtype, self.length)

    def __len__(self) -> int:
        if self.length is None:
            raise refuse(f"this needs a vector, but has {describe(self)}")
        return self.length

    def __iter__(self) -> Iterator[LaneValue]:
        return iter([self[position] for position in range(len(self))])

    def __getitem__(self, key: Integer | slice) -> LaneValue:
        from lanewise.language.vectors import part_of

        return part_of(self, key)


class Composite(Runtime, Generic[T]):
    """Made of `parts`. Where paths meet, two with the same `frame` merge part by part."""

    parts: tuple[T, ...]

    @property
    def frame(self) -> Hashable:
        raise NotImplementedError

    def with_parts(self, parts: Iterable[T]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), parts=tuple(parts))
        return twin


class Fragment(Composite[LaneValue], Numeric):
    """A lane's share of a matrix tile: one vector for each instruction-sized part. Operators act on each element.

    One that is the same along each row has no columns in its tiling, and scalars for parts; likewise for columns.
    """

    advice = "write it to an array with mma.store(C, row, column, acc)"
    # Loads it again in another layout, unless memory may have changed since.
    reload: Callable[[Tiling], Fragment | None] | None = None

    def __init__(self, role: str, tiling: Tiling, parts: Iterable[LaneValue]) -> None:
        self.role, self.tiling, self.parts = role, tiling, tuple(parts)

    def with_parts(self, parts: Iterable[LaneValue]) -> Fragment:
        return Fragment(self.role, self.tiling, parts)

    def __getitem__(self, key: object) -> NoReturn:
        raise refuse("a fragment is spread over the lanes, so it has no elements to pick", help=self.advice)

    def parts_for(self, tiling: Tiling) -> list[LaneValue] | None:
        """What pairs up with each part of a tiling that this one fills, or stretches to."""
        own = self.tiling
        if (
            own.layout != tiling.layout
            or own.rows not in (0, tiling.rows)
            or own.cols not in (0, tiling.cols)
        ):
            return None
        parts = dict(zip(own.origins(), self.parts))
        return [parts[own.rows and row, own.cols and col] for row, col in tiling.origins()]

    @property
    def frame(self) -> Hashable:
        return self.role, self.tiling

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.parts[0].dtype


Number = LaneValue | Literal
Integer = LaneValue | int
Index = Sequence[Integer]
Truth = LaneValue | bool
Operand = Number | Fragment


class FixedList:
    """A list made in a kernel. Its items are variables, so that branches, loops and helpers can assign them."""

    name = "an item of this list"
    index, count, __reversed__ = Sequence.index, Sequence.count, Sequence.__reversed__

    def __init__(self, items: Iterable[object], variables: Variables | None = None) -> None:
        items = tuple(items)
        self.twins: set[FixedList] = set()  # lists that are this very list on some of the paths here
        (current().variables if variables is None else variables)[self] = items

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[object]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: int | slice) -> object:
        return FixedList(self.items[key]) if isinstance(key, slice) else defined(self.items[key])

    def __setitem__(self, key: int | slice, value: object) -> None:
        items = list(self.items)
        items[key] = value  # type: ignore[index]
        if len(items) != len(self):
            raise refuse("a list keeps its length in a kernel")
        variables = current().variables
        variables[self] = tuple(items)
        for twin in self.twins & variables.keys():
            variables[twin] = Unset(
                "on only some paths, this is a list that was changed under another name",
                "copy it with list(...) where it gets the second name",
            )

    def __add__(self, other: Iterable[object]) -> FixedList:
        return FixedList([*self, *other])

    def __radd__(self, other: Iterable[object]) -> FixedList:
        return FixedList([*other, *self])

    def __mul__(self, times: int) -> FixedList:
        return FixedList(self.items * times)

    __rmul__ = __mul__

    @property
    def items(self) -> tuple[object, ...]:
        items = defined(current().variables[self])
        assert isinstance(items, tuple)
        return items


Sequence.register(FixedList)


class Unset:
    """In place of a variable that cannot be used here. It is an error only once it is read."""

    def __init__(self, message: str, help: str) -> None:
        self.message, self.help = message, help


def defined(value: T | Unset) -> T:
    if isinstance(value, Unset):
        raise refuse(value.message, value.help)
    return value


def is_runtime(value: object) -> bool:
    if isinstance(value, (tuple, list, FixedList, dict)):
        return any(map(is_runtime, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Runtime)


def describe(value: object) -> str:
    if isinstance(value, LaneValue):
        return f"a value of type {value.type}"
    if isinstance(value, Fragment):
        kind = "per-column" if not value.tiling.rows else value.role if value.tiling.cols else "per-row"
        return f"a matrix fragment ({kind}) of {value.dtype.name}"
    if isinstance(value, Runtime):
        return repr(value)
    if isinstance(value, (Literal, DType, type(None))):
        return f"{value!r:.40}"
    if isinstance(value, (FunctionType, type)):
        return f"the {'class' if isinstance(value, type) else 'function'} {value.__name__}"
    name = "list" if isinstance(value, FixedList) else type(value).__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def span_of(value: Number) -> Span:
    """The least and the greatest that an integer can be."""
    if isinstance(value, LaneValue):
        return value.span or value.dtype.span
    return int(value), int(value)


class Elementwise(Protocol[P, ResultT]):
    """A function of scalars and vectors that gives a fragment where it is given one."""

    @overload
    def __call__(self, *arguments: P.args, **named: P.kwargs) -> ResultT: ...
    @overload
    def __call__(
        self, *arguments: Operand | Callable[..., object] | str | None, **named: Operand | str | None
    ) -> Fragment: ...


def elementwise(function: Callable[P, ResultT]) -> Elementwise[P, ResultT]:
    """Lets a function of scalars and vectors take matrix fragments too."""

    apply: Callable[..., Any] = function

    @wraps(function)
    def mapped(*arguments: object, **named: object) -> Any:
        if Fragment not in map(type, arguments):
            return apply(*arguments, **named)
        fragments = [argument for argument in arguments if isinstance(argument, Fragment)]
        first = fragments[0]
        tiling = first.tiling._replace(
            rows=max(each.tiling.rows for each in fragments), cols=max(each.tiling.cols for each in fragments)
        )
        columns = [
            each.parts_for(tiling) if isinstance(each, Fragment) else repeat(each) for each in arguments
        ]
        if None in columns or any(each.role != first.role for each in fragments):
            raise refuse("these fragments are of different matrices, so their elements do not pair up")
        rows = list(zip(*filter(None, columns)))
        # Parts often repeat, and are then computed once.
        distinct = {tuple(map(id, row)): row for row in rows}
        results = {key: apply(*row, **named) for key, row in distinct.items()}
        return Fragment(first.role, tiling, [results[tuple(map(id, row))] for row in rows])

    return mapped
