"""All checks. A module in this folder is one, and its name is its kind, so nothing else lists them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from lanewise.ir.diagnostics import Error, suggestion

if TYPE_CHECKING:
    from lanewise.simulator.checks.support.observer import Check


@cache
def kinds() -> tuple[str, ...]:
    files = os.listdir(os.path.dirname(__file__))
    names = {name.removesuffix(".py") for name in files if name.endswith(".py")} - {"__init__", "catalogue"}
    return tuple(sorted(name.replace("_", "-") for name in names))


@cache
def check_of(kind: str) -> type[Check]:
    module = import_module(f"{__package__}.{kind.replace('-', '_')}")
    return next(each for each in vars(module).values() if getattr(each, "kind", None) == kind)


def ignorable(ignore: Iterable[str]) -> tuple[str, ...]:
    """The kinds that `ignore=` names, in order."""
    if isinstance(ignore, str) or not isinstance(ignore, Iterable):
        raise Error(f"ignore must be a set of kinds, but is {ignore!r}", help='write ignore={"global-race"}')
    names = list(ignore)
    for kind in names:
        if kind not in kinds():
            known = [each for each in kinds() if check_of(each).is_optional]
            help = suggestion(str(kind), known) or f"these can be ignored: {', '.join(known)}"
            raise Error(f"no check has the kind {kind!r}", help=help)
        if not check_of(kind).is_optional:
            raise Error(f"'{kind}' cannot be ignored, since a kernel cannot go on after such a fault")
    return tuple(sorted(set(names)))
