"""What all families of instructions ask of a use: its immediates and its types."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.dialects.rocdl.signature import snake_case
from lanewise.simulator.meaning import Meaning, Use

Describe = Callable[[Use], Meaning]


def attribute(use: Use, name: str) -> int:
    """An immediate that a rocdl op holds as an attribute, by its name in MLIR."""
    return int(getattr(use.op, snake_case(name)))


def immediate(use: Use, index: int, name: str) -> int:
    """An intrinsic's argument `index`, which its rocdl op may hold as the attribute `name`."""
    if use.name.startswith("rocdl.") and index >= len(use.operands):
        return attribute(use, name)
    if index >= len(use.operands):
        raise use.refusal(f"it has no operand {index} ({name})")
    return use.constant(index)


def expect_default_overflow(use: Use) -> None:
    if use.saturates and any(shape.element == "half" for shape in use.results):
        raise use.refusal("it has no model of its f16 result once the kernel has set MODE.FP16_OVFL")


def expect_sizes(use: Use, operands: Sequence[int], results: Sequence[int]) -> None:
    """Refuse a use whose leading operands, or whose results, are not of these sizes in bytes."""
    found = [shape.size for shape in use.operands[: len(operands)]], [shape.size for shape in use.results]
    if found != (list(operands), list(results)):
        raise wrong_types(use, f"operands of {list(operands)} bytes and results of {list(results)}")


def wrong_types(use: Use, expected: str) -> Exception:
    operands, results = (", ".join(map(str, shapes)) for shapes in (use.operands, use.results))
    return use.refusal(f"its type is ({operands}) -> ({results})", help=f"it has {expected}")
