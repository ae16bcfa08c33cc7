"""Functions of 16-bit floats that a GPU computes in f32. torch's code for the CPU rounds on the way, or is slow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor

_NARROW = (torch.float16, torch.bfloat16)


def _functions_named(names: str) -> frozenset[object]:
    homes = torch, Tensor, torch.nn.functional
    return frozenset(getattr(home, name) for home in homes for name in names.split() if hasattr(home, name))


# A GPU's library sums much as the kernel under test does. Here, only a sum without error adds none of its own.
_PRODUCTS = _functions_named("linear matmul __matmul__ mm bmm addmm baddbmm")
ROUNDED_ONCE = _PRODUCTS | _functions_named(
    "layer_norm group_norm rms_norm softmax log_softmax cross_entropy"
)


def in_float32(
    function: Callable[..., Tensor], args: Sequence[object], kwargs: Mapping[str, object]
) -> Tensor:
    return _widened(function, args, kwargs, _NARROW, torch.float32)


def _widened(
    function: Callable[..., Tensor],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    narrow: Sequence[torch.dtype],
    wide: torch.dtype,
) -> Tensor:
    def widen(value: object) -> object:
        return value.to(wide) if isinstance(value, Tensor) and value.dtype in narrow else value

    named = {name: value if name == "out" else widen(value) for name, value in kwargs.items()}
    return function(*[widen(value) for value in args], **named)


def out_dtype_of(args: Sequence[object], kwargs: Mapping[str, object]) -> torch.dtype | None:
    """That of a product, which torch takes only on GPUs. It follows the last matrix."""
    is_positional = len(args) > 2 and isinstance(args[-2], Tensor) and isinstance(args[-1], torch.dtype)
    return args[-1] if is_positional else kwargs.get("out_dtype")


def rounded_once(
    function: Callable[..., Tensor], args: Sequence[object], kwargs: dict[str, object]
) -> Tensor:
    given = [*args, *(value for name, value in kwargs.items() if name != "out")]
    dtypes = {each.dtype for each in given if isinstance(each, Tensor) and each.is_floating_point()}
    if dtype := out_dtype_of(args, kwargs):
        args = args if kwargs.pop("out_dtype", None) else args[:-1]
    elif len(dtypes) != 1 or (dtype := dtypes.pop()) not in _NARROW or kwargs.get("dtype"):
        return function(*args, **kwargs)
    out = kwargs.pop("out", None)
    with torch.autocast("cpu", enabled=False) if torch.is_autocast_enabled("cpu") else nullcontext():
        wide = torch.float64 if function in _PRODUCTS else torch.float32
        result = _widened(function, args, kwargs, (*_NARROW, torch.float32), wide).to(dtype)
    return out.resize_(result.shape).copy_(result) if isinstance(out, Tensor) else result
