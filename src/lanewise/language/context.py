"""The kernel that is being traced, as the language's functions see it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from lanewise.hardware.chips import Chip
from lanewise.ir.attributes import constant
from lanewise.ir.builder import Builder
from lanewise.ir.core import Block, Op, Region, Value
from lanewise.ir.diagnostics import CompileError, Location
from lanewise.ir.effects import is_droppable
from lanewise.ir.types import Type

if TYPE_CHECKING:
    from lanewise.language.known_bits import Bits
    from lanewise.language.recording import Record

P = ParamSpec("P")
T = TypeVar("T")
# What each variable holds: any of Python's values, or one of the language's. A list's items are kept under the list.
Variables = dict[Hashable, object]
MOST_STEPS = 100_000  # statements traced and items unrolled, in one kernel


class Trace:
    # Traces a call of a Python function; the interpreter provides it.
    call: Callable[[object, tuple[object, ...], dict[str, object]], Any]

    def __init__(self, chip: Chip, wave: int, block: tuple[int, ...] | None, location: Location) -> None:
        self.chip, self.wave, self.block_size = chip, wave, block
        self.region = Region([Block()])
        self.b = Builder(self.region.entry, location)
        self.reachable = True
        self.variables: Variables = {}
        self.prologue = Builder()  # for constants and ids, which every path may use
        self.memories: dict[str, list[Value]] = {"workgroup": [], "private": []}
        self.alignments: dict[Value, int] = {}  # of loop counters, which no op shows
        self.known_bits: dict[tuple[Value, int], Bits] = {}  # by how deep the search may go
        self._once: dict[Hashable, Any] = {}
        self.lds_barriers: set[Op] = set()  # whose form depends on the rest of the kernel
        self.records: dict[Record, tuple[Value, Value]] | None = None  # only for `lw.captured`
        self._steps = 0
        self.loops = 0  # how many have been entered

    def once(self, key: Hashable, build: Callable[[Builder], T]) -> T:
        if key not in self._once:
            self.prologue.location = self.b.location
            self._once[key] = build(self.prologue)
        return self._once[key]

    def once_here(self, key: Hashable, build: Callable[[], T]) -> T:
        """For pure ops: a tile's addresses repeat the same few sums many times in one block."""
        if (key := (self.b.block, key)) not in self._once:
            self._once[key] = build()
        return self._once[key]

    def constant(self, value: float | range, type: Type) -> Value:
        key = (value, type) if isinstance(value, int) else constant(value, type)  # 0.0 == -0.0
        return self._once.get(key) or self.once(key, lambda b: b.constant(constant(value, type), type))

    def memory_unchanged(self) -> Callable[[], bool]:
        """A test of whether nothing has written to memory, or waited for others' writes, from here on."""
        block, position, blocks, loops = (
            self.b.block,
            len(self.b.block.ops),
            len(self.region.blocks),
            self.loops,
        )

        def test() -> bool:
            since = [
                *block.ops[position:],
                *(op for later in self.region.blocks[blocks:] for op in later.ops),
            ]
            return loops == self.loops and all(
                op.terminator or is_droppable(op) or op.name == "cf.assert" for op in since
            )

        return test

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise refuse(
                f"this kernel unrolls to more than {MOST_STEPS} steps", help="use a loop over range()"
            )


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


def inlined(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a part of the language that is itself written in the language."""

    @wraps(function)
    def traced(*arguments: P.args, **named: P.kwargs) -> T:
        return current().call(function, arguments, named)

    return traced


def is_ours(thing: object) -> bool:
    """Whether a function, class or instance is part of the language."""
    return str(getattr(thing, "__module__", "")).startswith("lanewise.language")
