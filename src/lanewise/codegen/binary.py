"""A compiled code object, and what its metadata says about each kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from lanewise import cache
from lanewise.codegen import device_libraries
from lanewise.codegen.job import Job
from lanewise.hardware.chips import CHIPS

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from lanewise.abi.geometry import Sizes
    from lanewise.abi.signature import KernelSignature


class Kernel(NamedTuple):
    name: str
    vgprs: int  # on chips where AGPRs share the register file, LLVM counts them in
    sgprs: int
    agprs: int
    lds_bytes: int  # static LDS only
    spills: int  # registers of either kind
    scratch_bytes: int  # per lane
    wave: int
    max_threads: int


class Binary:
    """All but `hsaco` is worked out on first use."""

    def __init__(
        self,
        hsaco: bytes,
        wave: int,
        job: tuple[Any, ...],
        signatures: list[tuple[Any, ...]],
        cache_key: str | None,
    ) -> None:
        self.hsaco, self.wave = hsaco, wave
        self._job, self._signatures = Job(*job), signatures
        self._cache_key = cache_key
        self._known: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<Binary for {self.chip}: {', '.join(self.kernels)} ({len(self.hsaco)} bytes)>"

    @property
    def chip(self) -> str:
        return self._job.chip

    @property
    def asm(self) -> str:
        return self._emit("asm")

    @property
    def llvm_ir(self) -> str:
        """Linked and optimised: what LLVM's code generator was given."""
        return self._emit("llvm")

    @property
    def metadata(self) -> dict[str, Any]:
        """The code object's metadata note."""
        if "metadata" not in self._known:
            self._known["metadata"] = read_metadata(self.hsaco)
        return self._known["metadata"]

    @property
    def kernels(self) -> dict[str, Kernel]:
        if "kernels" not in self._known:
            self._known["kernels"] = read_kernels(self.hsaco)
        return self._known["kernels"]

    @property
    def signatures(self) -> dict[str, KernelSignature]:
        """What each kernel takes, with the offsets and sizes that the metadata gives."""
        if "signatures" not in self._known:
            from lanewise.abi.signature import KernelSignature

            entries = {entry[".name"]: entry for entry in self.metadata["amdhsa.kernels"]}
            found = [KernelSignature.from_plain(plain) for plain in self._signatures if plain[0] in entries]
            self._known["signatures"] = {one.name: _placed(one, entries[one.name]) for one in found}
        return self._known["signatures"]

    def launch(
        self,
        *args: object,
        grid: Sizes,
        block: Sizes | None = None,
        kernel: str | None = None,
        lds_bytes: int = 0,
        stream: object = None,
        pointees: Sequence[object] = (),
        symbols: Mapping[str, object] | None = None,
    ) -> None:
        """Queue a kernel on the current AMD GPU, and return without waiting for it."""
        from lanewise.abi.signature import pick_kernel
        from lanewise.runtime.launch import launch

        signature = pick_kernel(self.signatures, kernel)
        free_lds = CHIPS[self.chip].lds_bytes - self.kernels[signature.name].lds_bytes
        launch(
            self.hsaco,
            self.chip,
            signature,
            args,
            grid=grid,
            block=block,
            lds_bytes=lds_bytes,
            free_lds=free_lds,
            stream=stream,
            pointees=pointees,
            symbols=symbols,
        )

    def _emit(self, format: str) -> str:
        if format not in self._known:
            # The job may have been made on another machine, whose folders this one lacks.
            job = self._job._replace(folders=self._job.folders + device_libraries.folders())
            key = self._cache_key and cache.key(self._cache_key, format)
            self._known[format] = cache.remembered(key, lambda: job.run(format).output)
        return self._known[format]


def read_metadata(hsaco: bytes) -> dict[str, Any]:
    from lanewise.machine_code.elf import ElfFile

    return ElfFile(hsaco).metadata()


def read_kernels(hsaco: bytes) -> dict[str, Kernel]:
    return {entry[".name"]: _kernel(entry) for entry in read_metadata(hsaco)["amdhsa.kernels"]}


def _kernel(entry: dict[str, Any]) -> Kernel:
    return Kernel(
        name=entry[".name"],
        vgprs=int(entry[".vgpr_count"]),
        sgprs=int(entry[".sgpr_count"]),
        agprs=int(entry.get(".agpr_count", 0)),
        lds_bytes=int(entry[".group_segment_fixed_size"]),
        spills=entry.get(".vgpr_spill_count", 0) + entry.get(".sgpr_spill_count", 0),
        scratch_bytes=entry[".private_segment_fixed_size"],
        wave=entry[".wavefront_size"],
        max_threads=entry[".max_flat_workgroup_size"],
    )


def _placed(signature: KernelSignature, entry: dict[str, Any]) -> KernelSignature:
    explicit = [row for row in entry.get(".args", ()) if not row[".value_kind"].startswith("hidden_")]
    slots = [
        slot._replace(offset=row[".offset"], size=row[".size"])
        for slot, row in zip(signature.slots, explicit)
    ]
    return signature._replace(slots=tuple(slots), max_threads=entry[".max_flat_workgroup_size"])
