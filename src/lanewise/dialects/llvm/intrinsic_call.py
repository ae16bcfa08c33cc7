"""How an op stands for a call of an LLVM intrinsic. Both directions of translation read this."""

import re
from collections.abc import Iterator
from typing import NamedTuple

RESULT = -1


class Intrinsic(NamedTuple):
    """`overloads` names the types that end the intrinsic's name: RESULT, or an argument's position.

    `immediates` pairs an argument's position with the attribute that holds it. Operands fill the rest.
    `returns_like` is the argument whose type the intrinsic returns, where the op's own result need not say.
    """

    name: str
    overloads: tuple[int, ...] = ()
    immediates: tuple[tuple[int, str], ...] = ()
    returns_like: int | None = None


def stems(name: str) -> Iterator[str]:
    """An intrinsic's name, then what is left as each type is dropped from its end."""
    yield name
    stem, _, last = name.rpartition(".")
    while re.fullmatch(r"([va]\d+)*(i|p|b?f)\d+", last):
        yield stem
        stem, _, last = stem.rpartition(".")
