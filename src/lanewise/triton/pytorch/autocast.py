"""Autocast for "cuda". torch's own for the CPU narrows the same products, but widens fewer functions."""

from __future__ import annotations

from collections.abc import Callable

import torch

from lanewise.triton.patching import Patches
from lanewise.triton.pytorch.internals import OPERATORS

# From the list "CUDA Ops that can autocast to float32" in torch's manual, less those that the CPU's has too.
_WIDENED = """
    __pow__ __rdiv__ __rpow__ __rtruediv__ acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1
    group_norm layer_norm log log_softmax log10 log1p log2 logsumexp softmin softplus norm normalize pdist pow
    reciprocal renorm rsqrt sinh softmax sum tan
"""
_IN_FLOAT32 = tuple(_WIDENED.split())


def widens(function: object) -> bool:
    """By its name, since torch.compile's guards lose track of a method in a set of functions."""
    if not torch.is_autocast_enabled("cuda") or isinstance(function, OPERATORS):
        return False
    return getattr(function, "__name__", "") in _IN_FLOAT32


def install(patches: Patches) -> None:
    """The CPU's autocast follows that of "cuda"."""
    set_enabled, set_dtype = torch.set_autocast_enabled, torch.set_autocast_dtype
    cpu_dtype = torch.get_autocast_dtype("cpu")

    def follow() -> None:
        set_enabled("cpu", enabled := torch.is_autocast_enabled("cuda"))
        set_dtype("cpu", torch.get_autocast_dtype("cuda") if enabled else cpu_dtype)

    def followed(setter: Callable[..., None]) -> Callable[..., None]:
        def set_both(*args: object) -> None:
            setter(*args)
            if args[0] != "cpu":
                follow()

        return set_both

    patches.set(torch, set_autocast_enabled=followed(set_enabled), set_autocast_dtype=followed(set_dtype))
