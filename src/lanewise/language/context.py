"""The kernel that is being traced, as the language's functions see it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar, cast

from lanewise.hardware.chips import Chip
from lanewise.ir.attributes import constant
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Region, Value
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.types import Type

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


class Trace:
    call: Callable[..., Any]  # traces a call of a Python function; the interpreter provides it

    def __init__(self, chip: Chip, wave: int, block: tuple[int, ...] | None, location: Location) -> None:
        self.chip, self.wave, self.block_size = chip, wave, block
        self.region = Region([Block()])
        self.b = Builder(self.region.entry, location)
        self.reachable = True
        # What each variable holds here. A list's items are kept under the list itself.
        self.variables: dict[Any, Any] = {}
        self.prologue = Builder()  # for constants and ids, which every path may use
        self.memories: dict[str, list[Value]] = {"workgroup": [], "private": []}
        self.alignments: dict[Value, int] = {}  # of loop counters, which no op shows
        self._once: dict[Any, Any] = {}

    def once(self, key: Any, build: Callable[[Builder], Any]) -> Any:
        if key not in self._once:
            self.prologue.location = self.b.location
            self._once[key] = build(self.prologue)
        return self._once[key]

    def once_here(self, key: Any, build: Callable[[], Any]) -> Any:
        """For pure ops: a tile's addresses repeat the same few sums many times in one block."""
        if (key := (self.b.block, key)) not in self._once:
            self._once[key] = build()
        return self._once[key]

    def constant(self, value: Any, type: Type) -> Value:
        key = (value, type) if isinstance(value, int) else constant(value, type)  # 0.0 == -0.0
        return self.once(key, lambda b: b.constant(constant(value, type), type))


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Trace:
    if (trace := _current.get()) is None:
        raise CompileError("this works only inside a kernel", help="use it in a function marked @lw.kernel")
    return trace


def builder() -> Builder:
    return current().b


@contextmanager
def tracing(trace: Trace | None) -> Iterator[None]:
    token = _current.set(trace)
    try:
        yield
    finally:
        _current.reset(token)


def refuse(message: str, help: str | None = None, note: str | None = None) -> CompileError:
    """An error at the line being traced."""
    trace = _current.get()
    return CompileError(message, trace.b.location if trace else None, note, help)


def inlined(function: FunctionT) -> FunctionT:
    """Marks a part of the language that is itself written in the language."""

    @wraps(function)
    def traced(*arguments: Any, **named: Any) -> Any:
        return current().call(function, arguments, named)

    return cast(FunctionT, traced)


def is_ours(thing: object) -> bool:
    """Whether a function, class or instance is part of the language."""
    return str(getattr(thing, "__module__", "")).startswith("lanewise.language")
