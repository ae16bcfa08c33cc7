"""torch.compile. It traces the host's tensors, and Inductor writes Triton kernels for them as for the chip."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

import torch

from lanewise.triton.driver import trial
from lanewise.triton.patching import Patches
from lanewise.triton.pytorch import cuda
from lanewise.triton.pytorch.mode import CPU, GPU
from lanewise.triton.state import devices

_INDUCTOR_SETTINGS = {
    "cpu_backend": "triton",
    "compile_threads": 1,  # Its worker processes would not have our driver.
    "use_static_cuda_launcher": False,
    "autotune_local_cache": False,
    "triton.autotune_pointwise": False,
    # Each of these would turn to C++ or to a library of the CPU's, for what a GPU does in Triton.
    "cpp.weight_prepack": False,
    "layout_optimization": False,
}


def install(patches: Patches) -> None:
    patches.when_imported("torch._dynamo", lambda: _patch_dynamo(patches))
    patches.when_imported("torch._inductor.compile_fx", lambda: _patch_inductor(patches))


@contextmanager
def for_current_chip() -> Iterator[None]:
    """torch remembers what it has compiled and found out about the GPU, and expects no other chip."""
    forget = _forget if len(devices) < 2 or devices[-2].chip != devices[-1].chip else lambda: None
    forget()
    try:
        yield
    finally:
        forget()


def _forget() -> None:
    if "torch._dynamo" not in sys.modules:
        return
    from torch.utils import _triton

    torch._dynamo.reset_code_caches()
    for function in (_triton.has_triton, _triton.triton_backend, _triton.triton_hash_with_backend):
        function.cache_clear()
    if codecache := sys.modules.get("torch._inductor.codecache"):
        codecache.CacheBase.get_system.cache_clear()


def _patch_dynamo(patches: Patches) -> None:
    from torch._dynamo import device_interface
    from torch._dynamo.variables import ConstantVariable, TensorVariable

    class Interface(device_interface.CpuInterface):
        Event, Stream, device = cuda.Event, cuda.Stream, torch.cuda.device
        current_stream = staticmethod(torch.cuda.current_stream)
        get_device_properties = staticmethod(cuda.properties)
        get_compute_capability = staticmethod(lambda device=None: cuda.properties().gcnArchName)
        set_device = raise_if_triton_unavailable = staticmethod(lambda device=None: None)
        exchange_device = maybe_exchange_device = staticmethod(lambda device: 0)

        class Worker:
            get_device_properties = staticmethod(cuda.properties)
            current_device = staticmethod(lambda: 0)

    register = device_interface.register_interface_for_device
    patches.callback(register, "cuda", device_interface.get_interface_for_device("cuda"))
    register("cuda", Interface)
    patches.set(
        TensorVariable,
        method_attr_device=lambda tensor, _: ConstantVariable.create(
            GPU if tensor.device == CPU else tensor.device
        ),
        method_attr_is_cuda=lambda tensor, _: ConstantVariable.create(tensor.device == CPU),
    )


def _patch_inductor(patches: Patches) -> None:
    from torch._inductor import compile_fx, config
    from torch._inductor.runtime.benchmarking import benchmarker
    from torch._inductor.runtime.hints import DeviceProperties

    def benchmark(fn: Callable[[], object], *args: object, **kwargs: object) -> float:
        return trial(fn, [0.5])[0]

    @wraps(compile_graph := compile_fx.compile_fx)
    def compile_on_host(*args: object, **kwargs: object) -> object:
        """If it finds a GPU, Inductor makes example tensors there."""
        with Patches() as meanwhile:
            meanwhile.set(torch.cuda, is_available=lambda: False)
            return compile_graph(*args, **kwargs)

    patches.set(compile_fx, compile_fx=compile_on_host)
    describe = DeviceProperties.create.__wrapped__
    patches.enter_context(config.patch(_INDUCTOR_SETTINGS))
    patches.set(DeviceProperties, create=classmethod(lambda kind, device: describe(kind, GPU)))
    patches.set(torch._C, _cuda_cudaCachingAllocator_is_enabled=lambda: True)
    patches.set(benchmarker, benchmark=benchmark)
