"""Where a tensor would be on a machine with a GPU. Its storage carries the mark, so that views share it."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from enum import IntEnum

import torch

from lanewise.triton.pytorch.internals import unintercepted

_MARK = "_lanewise_residence"


class Residence(IntEnum):
    """An operation's result has the highest of its operands'."""

    HOST = 0
    PINNED = 1  # On the host, and kernels can reach it. So is what was made before the device's block.
    UNSEEN = 2  # Made by C++ code, as gradients are. It passes for the device's, and moving it always copies.
    DEVICE = 3


def _storage_of(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    try:
        return tensor.untyped_storage()
    except (RuntimeError, ValueError):  # It is sparse, or a wrapper of functorch's.
        return None


def residence(tensor: torch.Tensor) -> Residence:
    return getattr(_storage_of(tensor), _MARK, Residence.UNSEEN)


def storage_residence(storage: torch.UntypedStorage) -> Residence:
    return getattr(storage, _MARK, Residence.UNSEEN)


def settle_storage(storage: torch.UntypedStorage | None, where: Residence) -> None:
    """Memory never moves, so the first mark stays."""
    if storage is not None and where is not Residence.UNSEEN:
        vars(storage).setdefault(_MARK, where)


def settle(tensor: torch.Tensor, where: Residence) -> torch.Tensor:
    settle_storage(_storage_of(tensor), where)
    return tensor


def is_on_device(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and residence(tensor) >= Residence.UNSEEN


def is_reachable(tensor: torch.Tensor) -> bool:
    return residence(tensor) is not Residence.HOST or not tensor.numel()


def _classes(base: type[torch.Tensor]) -> Iterator[type[torch.Tensor]]:
    yield base
    for derived in base.__subclasses__():
        yield from _classes(derived)


def live_storages() -> list[torch.UntypedStorage]:
    """Those of all tensors in the host's memory."""
    plain = {
        kind for kind in _classes(torch.Tensor) if kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    }
    with unintercepted():
        tensors = [found for found in gc.get_referrers(*plain) if type(found) in plain and found.is_cpu]
        return list(
            {id(storage): storage for storage in map(_storage_of, tensors) if storage is not None}.values()
        )
