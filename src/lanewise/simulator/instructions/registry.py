"""The meaning of each instruction, by its name. A meaning adds to the graph what the instruction does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias, TypeVar

if TYPE_CHECKING:
    from lanewise.simulator.instructions.builder import Builder
    from lanewise.simulator.instructions.instruction import Instruction, Outcome

Meaning: TypeAlias = "Callable[[Builder, Instruction], Outcome]"
M = TypeVar("M", bound=Meaning)
T = TypeVar("T")
Varied: TypeAlias = "Callable[[Builder, Instruction, T], Outcome]"

# The modules that hold meanings, the most used first. Each is imported when those before it lack a name.
_FAMILIES = [
    "arithmetic",
    "vectors",
    "memory",
    "ids",
    "barriers",
    "buffers",
    "system",
    "cross_lane",
    "votes",
    "matrix",
    "transposes",
    "math_functions",
    "float_modes",
    "scalar",
    "conversions",
    "dots",
    "messages",
    "division",
    "requests",
    "device_library",
    "clusters",
    "tensor_dma",
]
_MEANINGS: dict[str, Meaning] = {}


def meaning(*names: str) -> Callable[[M], M]:
    """Each name may also be several, with spaces between."""

    def register(run: M) -> M:
        for name in " ".join(names).split():
            assert name not in _MEANINGS, f"{name} has two meanings"
            _MEANINGS[name] = run
        return run

    return register


def meanings(variants: Mapping[str, T]) -> Callable[[Varied[T]], Varied[T]]:
    """For a function that serves several names, and is told what sets each apart."""

    def bound(run: Varied[T], variant: T) -> Meaning:
        return lambda b, i: run(b, i, variant)

    def register(run: Varied[T]) -> Varied[T]:
        for name, variant in variants.items():
            meaning(name)(bound(run, variant))
        return run

    return register


def first_known(*names: str) -> str | None:
    """The first of these names that has a meaning."""
    for family in ("", *_FAMILIES):
        if family:
            import_module(f"{__package__}.{family}")
        if known := next((name for name in names if name in _MEANINGS), None):
            return known
    return None


def find_meaning(name: str) -> Meaning | None:
    return _MEANINGS[name] if name in _MEANINGS or first_known(name) else None
