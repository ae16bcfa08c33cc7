"""The ub dialect: values and places with no defined meaning."""

from __future__ import annotations

from lanewise.ir.attributes import Attribute
from lanewise.ir.core import Op
from lanewise.ir.dialect import Dialect
from lanewise.ir.fields import Attr, Result
from lanewise.ir.kinds import Whole

ub = Dialect("ub")


@ub.attribute("poison")
class PoisonAttr(Attribute):
    def spell(self) -> str:
        return "#ub.poison"


@ub.op("poison", pure=True)
class Poison(Op):
    """A value that must not decide anything."""

    value = Attr(Whole("#ub.poison", PoisonAttr), default=PoisonAttr())
    result = Result()
    syntax = "attr-dict (`<` $value^ `>`)? `:` type($result)"


@ub.op("unreachable", terminator=True)
class Unreachable(Op):
    """Ends a block that never runs."""

    syntax = "attr-dict"
