"""The simulator as a driver of Triton's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from lanewise.hardware import products
from lanewise.hardware.chips import MAX_WORKGROUP_SIZE
from lanewise.triton import internals
from lanewise.triton.backend import Backend
from lanewise.triton.launcher import Code, Launcher
from lanewise.triton.patching import Shared
from lanewise.triton.state import current, in_this_thread

if TYPE_CHECKING:
    import torch


class Utilities:
    def get_device_properties(self, device: int = 0) -> dict[str, int | str]:
        chip = current().chip
        product = products.product_of(chip)
        return {
            "arch": chip.name,
            "warpSize": chip.wave,
            "max_shared_mem": chip.lds_bytes,
            "max_num_regs": products.registers_per_processor(chip),
            "max_threads_per_sm": products.threads_per_processor(chip),
            "multiprocessor_count": product.processors,
            "sm_clock_rate": 1000 * product.clock_mhz,
            # Programs divide by these, and nothing else follows from them here.
            "mem_clock_rate": 1_000_000,
            "mem_bus_width": 1024,
            "cooperativeLaunch": 1,
        }

    def load_binary(
        self, name: str, hsaco: bytes, lds_bytes: int, device: int
    ) -> tuple[Code, Code, int, int, int]:
        """The module, the function, its registers, its words of scratch memory and its most threads."""
        code, registers, scratch_words = _load(name, hsaco)
        return code, code, registers, scratch_words, MAX_WORKGROUP_SIZE

    def unload_module(self, module: Code) -> None:
        """The simulator's own caches hold what was built."""


@lru_cache(maxsize=256)
def _load(name: str, hsaco: bytes) -> tuple[Code, int, int]:
    if not hsaco:
        return Code(hsaco, 0), 0, 0
    from lanewise.codegen.binary import read_kernels

    kernel = read_kernels(hsaco)[name]
    return Code(hsaco, kernel.spills), kernel.vgprs, kernel.scratch_bytes // 4


class Driver(DriverBase):
    utils, launcher_cls = Utilities(), Launcher

    @classmethod
    def is_active(cls) -> bool:
        return True

    def map_python_to_cpp_type(self, type: str) -> str:
        return internals.cpp_type(type)

    def get_current_target(self) -> GPUTarget:
        chip = current().chip
        return GPUTarget("hip", chip.name, chip.wave)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        """There is only one."""

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return current().chip.version[:2]

    def get_active_torch_device(self) -> torch.device:
        import torch

        return torch.device("cuda", 0)

    def get_device_interface(self) -> object:
        import torch

        return torch.cuda

    def get_benchmarker(self) -> object:
        from triton.testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> torch.Tensor:
        import torch

        return torch.empty(0, device="cuda")

    def clear_cache(self, cache: torch.Tensor) -> None:
        """No cache is simulated."""


def trial(launch: Callable[[], object], quantiles: Sequence[float] = ()) -> list[float]:
    """Simulated time says nothing about the chip's, so all that runs ties, and the first of them wins."""
    with in_this_thread(replace(current(), is_trial=True)):
        launch()
    return [1.0 for _ in quantiles]


as_tritons_driver = Shared(lambda patches: internals.install(patches, Backend, Driver(), trial))
