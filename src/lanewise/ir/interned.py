"""Immutable values of which only one copy exists, so that `is` compares them and hashing is free."""

from __future__ import annotations

import os
from _thread import RLock
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, ClassVar, Generic, Self, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

_alive: WeakValueDictionary[tuple[type[Interned], tuple[Hashable, ...]], Interned] = WeakValueDictionary()
_lock = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class lazy(Generic[T]):
    """A property computed once. Unlike `cached_property` in Python 3.11, it takes no lock to outlive a fork."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name = compute, compute.__name__

    def __get__(self, instance: Any, owner: type) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self.name, self.compute(instance))


@lru_cache(maxsize=8192)  # The weak table decides identity; this only keeps the busy entries quick.
def _intern(cls: type[Interned], given: tuple[Hashable, ...]) -> Interned:
    made, parameters = object.__new__(cls), given
    if len(given) < len(cls.fields):
        parameters += tuple([getattr(cls, name) for name in cls.fields[len(given) :]])
    made.__dict__.update(zip(cls.fields, parameters, strict=True), parameters=parameters)
    with _lock:
        return _alive.setdefault((cls, parameters), made)


class Interned:
    """A subclass annotates its fields, with defaults if any, and is called with them in order."""

    fields: ClassVar[tuple[str, ...]] = ()
    parameters: tuple[Any, ...]

    def __init_subclass__(cls) -> None:
        declared = cls.__annotations__.items()
        cls.fields = tuple(name for name, hint in declared if "ClassVar" not in str(hint)) or cls.fields

    def __new__(cls, *parameters: Hashable) -> Self:
        return _intern(cls, parameters)  # type: ignore[arg-type, return-value]

    def spell(self) -> str:
        """MLIR's notation for this value."""
        raise NotImplementedError

    @lazy
    def text(self) -> str:
        return self.spell()

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[Self], tuple[Hashable, ...]]:
        return type(self), self.parameters
