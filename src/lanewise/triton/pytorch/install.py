"""Puts the stand-ins in place, for the length of a block."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps

import torch

from lanewise.triton.patching import Patches, Shared
from lanewise.triton.pytorch import autocast, compiling, cuda, internals, memory, operators
from lanewise.triton.pytorch.memory import Residence
from lanewise.triton.pytorch.mode import entered, in_mode


@contextmanager
def as_a_gpu() -> Iterator[None]:
    with _stand_ins, compiling.for_current_chip(), entered():
        yield


def _install(patches: Patches) -> None:
    for storage in memory.live_storages():
        memory.settle_storage(storage, Residence.PINNED)
    default, from_numpy, start = internals.default_device(), torch.from_numpy, threading.Thread.start

    def start_in_mode(thread: threading.Thread) -> None:
        vars(thread)["run"] = in_mode(thread.run)
        start(thread)

    patches.callback(lambda: internals.default_device() == default or torch.set_default_device(default))
    patches.set(threading.Thread, start=start_in_mode)  # Each thread has its own modes.
    patches.set(
        torch, from_numpy=wraps(from_numpy)(lambda array: memory.settle(from_numpy(array), Residence.HOST))
    )
    internals.around_backward(patches, in_mode)
    hooks = torch.autograd.graph.saved_tensors_hooks  # They run inside an operation, where our mode is off.
    set_hooks = hooks.__init__
    patches.set(
        hooks,
        __init__=lambda self, pack_hook, unpack_hook: set_hooks(
            self, in_mode(pack_hook), in_mode(unpack_hook)
        ),
    )
    cuda.install(patches)
    autocast.install(patches)
    operators.install(patches)
    _install_saving(patches)
    compiling.install(patches)


def _install_saving(patches: Patches) -> None:
    tag_of, restore = torch.serialization.location_tag, torch.serialization.default_restore_location

    def tag(storage: torch.UntypedStorage) -> object:
        real = tag_of(storage)
        return "cuda:0" if real == "cpu" and memory.storage_residence(storage) >= Residence.UNSEEN else real

    def restore_on_host(storage: torch.UntypedStorage, location: str) -> object:
        if not location.startswith(("cuda", "cpu")):
            return restore(storage, location)
        memory.settle_storage(storage, Residence.HOST if location == "cpu" else Residence.DEVICE)
        return storage

    patches.set(torch.serialization, location_tag=tag, default_restore_location=restore_on_host)


_stand_ins = Shared(_install)
