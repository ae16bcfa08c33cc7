"""What a kernel's variables hold, besides Python's own compile-time values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from itertools import cycle, islice, repeat
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from lanewise.ir.core import Value
from lanewise.language.context import current, refuse
from lanewise.language.dtypes import DType, Literal, ValueType

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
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

        def __getattr__(self, name: str) -> Any: ...
        def __mul__(self, other: Any) -> Any: ...
        def __rtruediv__(self, other: Any) -> Any: ...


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

    def __iter__(self) -> Iterator[Any]:
        return iter([self[position] for position in range(len(self))])

    def __getitem__(self, key: Any) -> Any:
        from lanewise.language.vectors import part_of

        return part_of(self, key)


class Composite(Runtime):
    """Made of `parts`. Where paths meet, two with the same `frame` merge part by part."""

    frame: Any
    parts: tuple[Any, ...]

    def with_parts(self, parts: Iterable[Any]) -> Any:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), parts=tuple(parts))
        return twin


class Fragment(Composite, Numeric):
    """A lane's share of a matrix tile: one vector for each instruction-sized part. Operators act on each element."""

    advice = "write it to an array with mma.store(C, row, column, acc)"

    def __init__(self, role: str, tiling: Any, parts: Iterable[LaneValue]) -> None:
        self.role, self.frame, self.parts = role, (role, tiling), tuple(parts)
        self.per_row = role == "per-row"  # one column of an accumulator's parts, which stands for all

    def __getitem__(self, key: Any) -> Any:
        raise refuse("a fragment is spread over the lanes, so it has no elements to pick", help=self.advice)

    def stretches_to(self, other: Fragment) -> bool:
        """Whether this has one value for each row of `other`, an accumulator of any width."""
        return self.per_row and other.role == "acc" and other.frame[1]._replace(rows=0) == self.frame[1]

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.parts[0].dtype


class FixedList(Sequence[Any]):
    """A list made in a kernel. Its items are variables, so that branches, loops and helpers can assign them."""

    def __init__(self, items: Iterable[Any], variables: dict[Any, Any] | None = None) -> None:
        items = tuple(items)
        self.twins: set[FixedList] = set()  # lists that are this very list on some of the paths here
        (current().variables if variables is None else variables)[self] = items

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        found = self.items[key]
        return FixedList(found) if isinstance(key, slice) else defined(found)

    def __setitem__(self, key: Any, value: Any) -> None:
        items = list(self.items)
        items[key] = value
        if len(items) != len(self):
            raise refuse("a list keeps its length in a kernel")
        variables = current().variables
        variables[self] = tuple(items)
        for twin in self.twins & variables.keys():
            variables[twin] = Unset(
                "on only some paths, this is a list that was changed under another name",
                "copy it with list(...) where it gets the second name",
            )

    def __add__(self, other: Iterable[Any]) -> FixedList:
        return FixedList([*self, *other])

    def __radd__(self, other: Iterable[Any]) -> FixedList:
        return FixedList([*other, *self])

    def __mul__(self, times: int) -> FixedList:
        return FixedList(self.items * times)

    __rmul__ = __mul__

    @property
    def items(self) -> tuple[Any, ...]:
        return defined(current().variables[self])


class Unset:
    """In place of a variable that cannot be used here. It is an error only once it is read."""

    def __init__(self, message: str, help: str) -> None:
        self.message, self.help = message, help


def defined(value: Any) -> Any:
    if isinstance(value, Unset):
        raise refuse(value.message, value.help)
    return value


def is_runtime(value: Any) -> bool:
    if isinstance(value, (tuple, list, FixedList, dict)):
        return any(map(is_runtime, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Runtime)


def describe(value: Any) -> str:
    if isinstance(value, LaneValue):
        return f"a value of type {value.type}"
    if isinstance(value, Fragment):
        return f"a matrix fragment ({value.role}) of {value.dtype.name}"
    if isinstance(value, Runtime):
        return repr(value)
    if isinstance(value, (Literal, DType, type(None))):
        return f"{value!r:.40}"
    if isinstance(value, (FunctionType, type)):
        return f"the {'class' if isinstance(value, type) else 'function'} {value.__name__}"
    name = "list" if isinstance(value, FixedList) else type(value).__name__
    return f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def span_of(value: Any) -> Span:
    """The least and the greatest that an integer can be."""
    if isinstance(value, LaneValue):
        return value.span or (value.dtype.min, value.dtype.max)
    return value, value


def elementwise(function: FunctionT) -> FunctionT:
    """Lets a function of scalars and vectors take matrix fragments too."""

    @wraps(function)
    def mapped(*arguments: Any, **named: Any) -> Any:
        fragments = [argument for argument in arguments if isinstance(argument, Fragment)]
        if not fragments:
            return function(*arguments, **named)
        first = next((each for each in fragments if not each.per_row), fragments[0])
        if any(other.frame != first.frame and not other.stretches_to(first) for other in fragments):
            raise refuse("these fragments are of different matrices, so their elements do not pair up")
        columns = [cycle(each.parts) if isinstance(each, Fragment) else repeat(each) for each in arguments]
        rows = list(islice(zip(*columns), len(first.parts)))
        # Parts often repeat, and are then computed once.
        distinct = {tuple(map(id, row)): row for row in rows}
        results = {key: function(*row, **named) for key, row in distinct.items()}
        return first.with_parts(results[tuple(map(id, row))] for row in rows)

    return cast(FunctionT, mapped)
