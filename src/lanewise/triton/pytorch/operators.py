"""Custom operators whose Python code is registered for "CUDA". The dispatcher sees only the CPU's tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

import torch
from torch.library import Library

from lanewise.triton.patching import Patches
from lanewise.triton.pytorch import internals
from lanewise.triton.pytorch.memory import Residence
from lanewise.triton.pytorch.mode import in_mode, residence_of_result


def install(patches: Patches) -> None:
    register = Library.impl
    forwarders: dict[str, Callable[[], None]] = {}  # what removes each

    def forward(name: str) -> None:
        if name in forwarders:
            forwarders.pop(name)()
        forwarders[name] = internals.register_for_cpu(name, _either_kernel(name))

    @wraps(register)
    def register_and_forward(library: Library, *args: object, **kwargs: object) -> None:
        register(library, *args, **kwargs)
        for name in internals.written_for_cuda(library, args[0] if args else kwargs["op_name"]):
            forward(name)

    patches.callback(lambda: [remove() for remove in forwarders.values()])
    patches.set(Library, impl=register_and_forward)
    for name in internals.written_for_cuda():
        forward(name)


def _either_kernel(name: str) -> Callable[..., object]:
    on_device = torch.library.get_kernel(name, "CUDA")
    on_host = torch.library.get_kernel(name, "CPU") if internals.has_cpu_kernel(name) else on_device

    def either(keys: torch.DispatchKeySet, *args: object, **kwargs: object) -> object:
        with internals.unintercepted():
            is_hosts = residence_of_result([*args, *kwargs.values()]) is Residence.HOST
        return (on_host if is_hosts else on_device).call_boxed(keys, *args, **kwargs)

    return in_mode(either)
