"""Functions of 16-bit floats that a GPU computes in f32. torch's code for the CPU rounds on the way, or is slow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

_NARROW = (torch.float16, torch.bfloat16)


def functions_named(names: str) -> frozenset[object]:
    homes = torch, Tensor, torch.nn.functional
    return frozenset(getattr(home, name) for home in homes for name in names.split() if hasattr(home, name))


ROUNDED_ONCE = functions_named(
    "layer_norm group_norm rms_norm softmax log_softmax cross_entropy linear matmul __matmul__ mm bmm addmm baddbmm"
)


def in_float32(
    function: Callable[..., Tensor], args: Sequence[object], kwargs: Mapping[str, object]
) -> Tensor:
    widened = {name: value if name == "out" else _widened(value) for name, value in kwargs.items()}
    return function(*[_widened(value) for value in args], **widened)


def _widened(value: object) -> object:
    return value.float() if isinstance(value, Tensor) and value.dtype in _NARROW else value


def rounded_once(
    function: Callable[..., Tensor], args: Sequence[object], kwargs: dict[str, object]
) -> Tensor:
    """This also gives products their `out_dtype`, which torch has only on GPUs."""
    given = [
        value
        for value in (*args, *kwargs.values())
        if isinstance(value, Tensor) and value is not kwargs.get("out")
    ]
    dtypes = {tensor.dtype for tensor in given if tensor.is_floating_point()}
    if len(dtypes) != 1 or (dtype := dtypes.pop()) not in _NARROW or kwargs.get("dtype"):
        return function(*args, **kwargs)
    if args and isinstance(args[-1], torch.dtype):
        *args, kwargs["out_dtype"] = args
    out, dtype = kwargs.pop("out", None), kwargs.pop("out_dtype", None) or dtype
    result = in_float32(function, args, kwargs).to(dtype)
    return out.resize_(result.shape).copy_(result) if isinstance(out, Tensor) else result
