"""A bounded cache in memory."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Keeps the values last used. It takes no lock: threads that race only build a value twice."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[Hashable, T] = {}

    def peek(self, key: Hashable) -> T | None:
        return self._values.get(key)

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        value = self._values.pop(key, None)
        return self.put(key, build() if value is None else value)

    def put(self, key: Hashable, value: T) -> T:
        self._values.pop(key, None)
        self._values[key] = value
        if len(self._values) > self._capacity:
            with suppress(KeyError, RuntimeError):  # Another thread got in between.
                del self._values[next(iter(self._values))]
        return value
