"""What the ops of the vector dialect share."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.dialect import Dialect
from lanewise.ir.types import Type, VectorType

vector = Dialect("vector")


def shaped(shape: Sequence[int], element: Type) -> Type:
    """A vector, or the element itself when there are no dimensions."""
    return VectorType(tuple(shape), element) if shape else element
