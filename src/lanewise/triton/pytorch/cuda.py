"""Stand-ins for `torch.cuda`: one GPU, whose work is done by the time that a call returns."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import wraps
from typing import NoReturn, Self

import torch
from torch import Generator as _HostGenerator

from lanewise.hardware import products
from lanewise.hardware.chips import MAX_WORKGROUP_SIZE, Feature
from lanewise.ir.diagnostics import Error
from lanewise.triton.patching import Patches
from lanewise.triton.pytorch import internals
from lanewise.triton.pytorch.mode import GPU, Place, residence_at
from lanewise.triton.state import current, devices

_HIP_VERSION = "7.2.0"


@dataclass(frozen=True)
class Properties:
    name: str
    gcnArchName: str
    major: int
    minor: int
    multi_processor_count: int
    total_memory: int
    warp_size: int
    L2_cache_size: int
    regs_per_multiprocessor: int
    max_threads_per_multi_processor: int
    shared_memory_per_block: int
    shared_memory_per_block_optin: int
    shared_memory_per_multiprocessor: int
    max_threads_per_block: int = MAX_WORKGROUP_SIZE
    is_integrated: int = 0
    is_multi_gpu_board: int = 0
    uuid: str = "00000000-0000-0000-0000-000000000000"


def properties(device: Place | None = None) -> Properties:
    chip = current().chip
    product = products.product_of(chip)
    return Properties(
        f"AMD {product.name}",
        chip.name,
        *chip.version[:2],
        multi_processor_count=product.processors,
        total_memory=_host_memory("SC_PHYS_PAGES"),  # Suites ask in order to skip what would not fit.
        warp_size=chip.wave,
        L2_cache_size=product.l2_mib << 20,
        regs_per_multiprocessor=products.registers_per_processor(chip),
        max_threads_per_multi_processor=products.threads_per_processor(chip),
        shared_memory_per_block=chip.lds_bytes,
        shared_memory_per_block_optin=chip.lds_bytes,
        shared_memory_per_multiprocessor=chip.lds.pool,
    )


def _host_memory(pages: str) -> int:
    return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE")


def _nothing(*args: object, **kwargs: object) -> None:
    pass


def _giving(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


class Event:
    """Its times are the simulator's."""

    synchronize = wait = _nothing

    def __init__(self, *args: object, **kwargs: object) -> None:
        self.seconds = 0.0

    def record(self, stream: object = None) -> None:
        self.seconds = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: Event) -> float:
        return 1000 * (end.seconds - self.seconds)


class Stream:
    cuda_stream = stream_id = priority = device_index = 0
    device = GPU
    __init__ = __exit__ = synchronize = wait_event = wait_stream = _nothing

    def __enter__(self) -> Self:
        return self

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record()
        return event


class _AnyGenerator(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _HostGenerator)


class Generator(_HostGenerator, metaclass=_AnyGenerator):
    """Draws the CPU's numbers."""

    def __new__(cls, device: Place = "cpu") -> torch.Generator:
        return super().__new__(cls) if residence_at(device) else _HostGenerator(device)

    @property
    def device(self) -> torch.device:
        return GPU


def _choose(device: Place) -> None:
    if device != -1:
        residence_at(device)


@contextmanager
def _chosen(index: int | None) -> Iterator[None]:
    _choose(index or 0)
    yield


def _no_graphs(*args: object, **kwargs: object) -> NoReturn:
    raise Error("the simulated GPU cannot capture a graph", help="call the function itself")


_STREAM = Stream()
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "is_available is_initialized is_bf16_supported": _giving(True),
    "is_current_stream_capturing": _giving(False),
    "device_count": _giving(1),
    "current_device current_device_index": _giving(0),
    "current_accelerator": _giving(torch.device("cuda")),
    "set_device set_device_index": _choose,
    "get_device_properties": properties,
    "get_device_name": lambda device=None: properties().name,
    "get_device_capability": lambda device=None: current().chip.version[:2],
    "get_arch_list": lambda: [current().chip.name],
    "is_tf32_supported": lambda: Feature.MFMA_XF32 in current().chip.has,
    "current_stream default_stream": _giving(_STREAM),
    "stream": lambda stream: nullcontext(),
    "device_index": _chosen,
    "init synchronize set_stream empty_cache ipc_collect set_per_process_memory_fraction set_sync_debug_mode "
    "reset_peak_memory_stats reset_max_memory_allocated reset_accumulated_memory_stats": _nothing,
    "memory_allocated max_memory_allocated memory_reserved max_memory_reserved": _giving(0),
    "memory_stats": lambda device=None: defaultdict(int),
    "memory_summary": _giving("The simulated GPU uses the host's memory."),
    "mem_get_info": lambda device=None: (_host_memory("SC_AVPHYS_PAGES"), properties().total_memory),
    # The device draws from the CPU's generator.
    "manual_seed manual_seed_all": lambda seed: torch.default_generator.manual_seed(int(seed)) and None,
    "seed seed_all": _nothing,
    "initial_seed": torch.initial_seed,
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "get_rng_state_all": lambda: [torch.get_rng_state()],
    "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    "set_rng_state_all": lambda states: torch.set_rng_state(states[0]),
}


def _while_simulating(real: Callable[..., object], stand_in: Callable[..., object]) -> Callable[..., object]:
    """A module that is imported inside the block may keep this function for longer."""

    @wraps(real)
    def either(*args: object, **kwargs: object) -> object:
        return (stand_in if devices else real)(*args, **kwargs)

    return either


def install(patches: Patches) -> None:
    for names, stand_in in _FUNCTIONS.items():
        for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.accelerator):
            for name in vars(module).keys() & names.split():
                patches.set(module, **{name: _while_simulating(getattr(module, name), stand_in)})
    patches.set(torch.cuda, Event=Event, Stream=Stream, ExternalStream=Stream)
    patches.set(torch.cuda, default_generators=(torch.default_generator,))
    patches.set(torch.cuda.CUDAGraph, __new__=_no_graphs)
    patches.set(torch.cuda.nvtx, range_push=_nothing, range_pop=_nothing, mark=_nothing)
    patches.set(torch.version, hip=_HIP_VERSION, cuda=None)
    module_of = torch.get_device_module
    patches.set(
        torch,
        Generator=Generator,
        get_device_module=wraps(module_of)(lambda device=None: module_of(device or GPU)),
    )
    internals.without_driver(patches)
    start_profile = torch.autograd.profiler.profile.__init__

    def profile_host(*args: object, **kwargs: object) -> None:
        start_profile(*args, **kwargs | {"use_cuda": False, "use_device": None, "use_cpu": True})

    patches.set(torch.autograd.profiler.profile, __init__=profile_host)
