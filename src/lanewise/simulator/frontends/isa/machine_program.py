"""One kernel of a code object, as something that the simulator can be given."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING

from lanewise import cache
from lanewise.abi.geometry import Sizes, launch_geometry
from lanewise.abi.metadata import signature_from_metadata
from lanewise.abi.parameters import Kind, Parameter, Symbol
from lanewise.abi.signature import KernelSignature, pick_kernel
from lanewise.ir.diagnostics import Location, counted
from lanewise.machine_code.code_object import CodeObject, read_file
from lanewise.program import Program
from lanewise.target import Target, find_chip

if TYPE_CHECKING:
    from lanewise.program import Compiled


class MachineProgram(Program):
    def __init__(
        self,
        source: Compiled | str | os.PathLike[str],
        chip: str | None,
        wave: int | None,
        kernel: str | None,
    ) -> None:
        signatures: Mapping[str, KernelSignature] = getattr(source, "signatures", {})
        self.code, digest = open_code(source, chip)
        self.name = self.code.name
        self.kernel = pick_kernel(self.code.kernels, kernel, Location(self.name))
        self.target = Target(self.code.chip, self.kernel.descriptor.wave)
        if wave not in (None, self.target.wave):
            problem = f"'{self.kernel.name}' is for waves of {self.target.wave} lanes, not of {wave!r}"
            raise self.code.error(problem, "leave the wave size out")
        self.signature = signatures.get(self.kernel.name) or self._foreign_signature()
        self.has_whole_waves, self.promises = True, getattr(source, "promises", self.promises)
        self.fingerprint = f"{digest} {self.name} {self.signature.to_plain()} {self.promises}"

    def _foreign_signature(self) -> KernelSignature:
        symbols = tuple(
            Symbol(name, Parameter("", counted(size, "byte"), Kind.BYTES, size=size), not writable)
            for name, (_, size, writable) in self.code.variables.items()
            if not name.endswith(".kd")
        )
        return signature_from_metadata(self.kernel.metadata, Location(self.name))._replace(symbols=symbols)

    def fit(self, grid: Sizes, block: Sizes | None) -> None:
        """Code for blocks of whole waves knows that it starts with all lanes on."""
        self.has_whole_waves = prod(launch_geometry(self.signature, grid, block)[1]) % self.target.wave == 0
        self.fingerprint += f" {self.has_whole_waves}"


def open_code(source: Compiled | str | os.PathLike[str], chip: str | None) -> tuple[CodeObject, str]:
    """With a digest of its bytes."""
    name = os.fsdecode(source) if isinstance(source, (str, os.PathLike)) else "hsaco"
    data = read_file(name) if isinstance(source, (str, os.PathLike)) else source.hsaco
    return _opened(data, name, None if chip is None else find_chip(chip).name)


@lru_cache(maxsize=16)
def _opened(data: bytes, name: str, chip: str | None) -> tuple[CodeObject, str]:
    return CodeObject(data, name, chip), cache.digest(data)
