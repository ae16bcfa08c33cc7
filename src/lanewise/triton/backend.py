"""Triton's AMD compiler, which also leaves the LLVM IR that we simulate in each kernel's metadata."""

from __future__ import annotations

import re
from collections.abc import Callable

from triton import knobs
from triton.backends.compiler import BaseBackend, GPUTarget

from lanewise.triton import internals
from lanewise.triton.arguments import HostArray
from lanewise.triton.state import current

Facts = dict[str, object]  # a kernel's metadata, as the stages fill it
_REVISION = 2  # of what we add to the entries of Triton's cache
_PRINTS = re.compile(r"\btt\.(?:print|assert)\b")

_POINTERS_IN_MEMORY = "!tt.ptr<!tt.ptr<"


class Backend(internals.HIPBackend):
    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self.makes_machine_code = current().needs_machine_code

    def hash(self) -> str:
        return f"{self.target}-lanewise-{_REVISION}-{self.makes_machine_code and super().hash()}"

    @staticmethod
    def get_tensor_specialization(argument: object, **options: bool) -> str:
        """Triton's own spends a second on importing PyTorch to measure an array, and fails without it."""
        if not isinstance(argument, HostArray):
            return str(internals.HIPBackend.get_tensor_specialization(argument, **options))
        as_buffer = "S" if knobs.amd.use_buffer_ops and argument.fits_a_buffer() else ""
        return f"{BaseBackend.get_tensor_specialization(argument, **options)}{as_buffer}"

    def add_stages(
        self, stages: dict[str, Callable[..., object]], options: internals.HIPOptions, language: object
    ) -> None:
        super().add_stages(stages, options, language)
        to_llvm = stages["llir"]

        def to_llvm_and_keep(module: internals.Module, facts: Facts) -> object:
            simulated = None
            if _PRINTS.search(text := str(module)):
                # Left as calls, printing is the simulator's; linked in, it would wait for a HIP runtime to answer.
                unlinked = internals.without_library(options, "ockl")
                simulated = self.make_llir(internals.copy_of(module, text), dict(facts), unlinked)
            result = to_llvm(module, facts)
            for fact, op in (("reads_addresses", "tt.ptr_to_int"), ("follows_addresses", "tt.int_to_ptr")):
                facts[f"lanewise_{fact}"] = op in text or _POINTERS_IN_MEMORY in text
            facts["lanewise_llir"] = simulated or result
            return result

        stages["llir"] = to_llvm_and_keep
        if not self.makes_machine_code:
            stages.update(amdgcn=_only_name, hsaco=lambda *_: b"")


def _only_name(llvm_ir: str, facts: Facts) -> str:
    facts["name"] = re.findall(r"define .*amdgpu_kernel void @(\"[^\"]+\"|[^(]+)", llvm_ir)[0].strip('"')
    return ""
