"""`lw.verify`."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lanewise import cache as disk
from lanewise.abi.arguments import pack
from lanewise.abi.geometry import Sizes
from lanewise.abi.signature import KernelSignature
from lanewise.codegen.binary import Binary
from lanewise.codegen.compile import compile
from lanewise.ir.diagnostics import Error, KernelFault, counted
from lanewise.program import Program, is_machine_code, load_for
from lanewise.simulator.checks.catalogue import ignorable
from lanewise.simulator.launch.api import last_store, simulate
from lanewise.target import Target
from lanewise.verification.comparing import Difference, first_difference
from lanewise.verification.copies import Copies
from lanewise.verification.precision import Precisions, precisions

if TYPE_CHECKING:
    from lanewise.program import Source

MISMATCH = "mismatch"


class _Result(NamedTuple):
    name: str
    array: np.ndarray
    precision: int


def verify(
    source: Source,
    *args: object,
    chip: str,
    grid: Sizes,
    kernel: str | None = None,
    binary: Binary | str | os.PathLike[str] | None = None,
    tolerance: float | None = None,
    pointees: Sequence[object] = (),
    symbols: Mapping[str, object] | None = None,
    ignore: Iterable[str] = (),
    wave: int | None = None,
    saturate_fp8: bool = False,
    bare_pointers: bool = False,
    cache: bool = True,
    **options: Any,
) -> None:
    """Run a kernel from its source and as machine code, on copies of the arguments, and compare the results.

    A difference raises `KernelFault`, with the element and the instruction that stored it. Bits must be equal,
    except where the kernel allows other roundings or uses approximate functions; `tolerance` sets the relative
    error that all floats may have. `binary` is the machine code, if not Lanewise's own. The other options are
    those of `simulate`.
    """
    if is_machine_code(source):
        raise Error(
            "verify compares a source with its machine code", help="pass the source, and this as binary="
        )
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance >= 0):
        raise Error(f"tolerance must be a number of at least 0, but is {tolerance!r}")
    program, target = load_for(source, chip, wave, saturate_fp8, bare_pointers)
    for_target: dict[str, Any] = {"chip": chip, "wave": target.wave, "cache": cache}
    for_target |= {"saturate_fp8": saturate_fp8, "bare_pointers": bare_pointers}
    signature, allowed = _analysed(program.only(kernel), target, cache)
    binary = binary or compile(program, kernel=signature.name, line_tables=True, **for_target)
    options |= for_target | {"grid": grid, "kernel": signature.name, "ignore": ignorable(ignore)}
    options["block"] = options.get("block") or signature.block
    if allowed.has_atomics:  # So that workgroups take their turns in the same order both times.
        options["threads"] = options.get("threads") or 1
    runs = _Runs(signature, allowed, args, pointees, symbols, options)
    wanted, found = runs.results(program), runs.machine_results(binary)
    for number, (ours, theirs) in enumerate(zip(wanted, found)):
        if difference := first_difference(ours.array, theirs.array, ours.precision, tolerance):
            raise runs.mismatch(program, binary, number, ours.name, difference)


def _analysed(program: Program, target: Target, cached: bool) -> tuple[KernelSignature, Precisions]:
    def analyse() -> tuple[tuple[object, ...], tuple[Any, ...]]:
        from lanewise.abi.lowered import kernel_functions, read_signature

        (function,) = kernel_functions(program.lowered(target, for_simulator=True)).values()
        return read_signature(function).to_plain(), tuple(precisions(function))

    key = disk.key("verify", program.fingerprint, target.chip.name, target[1:]) if cached else None
    signature, allowed = disk.remembered(key, analyse)
    return KernelSignature.from_plain(signature), Precisions(*allowed)


class _Runs(NamedTuple):
    signature: KernelSignature
    allowed: Precisions
    args: Sequence[object]
    pointees: Sequence[object]
    symbols: Mapping[str, object] | None
    options: dict[str, Any]

    def _prepared(self) -> tuple[Copies, dict[str, Any]]:
        copies = Copies(self.args, self.pointees, self.symbols, "outside-view" in self.options["ignore"])
        return copies, self.options | {"pointees": copies.pointees, "symbols": copies.symbols}

    def _arrays(self, copies: Copies) -> Iterator[_Result]:
        packed, slots = (
            pack(self.signature, copies.args, None, copies.pointees, copies.symbols),
            self.signature.slots,
        )
        allowed = self.allowed
        numbers = [sum(slot.offset <= buffer.places[-1] for slot in slots) - 1 for buffer in packed.buffers]
        for buffer, precision in (
            *zip(packed.buffers, (allowed.arguments[number] for number in numbers)),
            *((each, allowed.symbols[symbol.name]) for symbol, each in packed.symbols.items()),
            *((each, allowed.elsewhere) for each in packed.pointees),
        ):
            if buffer.array.writable and isinstance(buffer.array.owner, np.ndarray):
                yield _Result(buffer.name, np.asarray(buffer.array.owner), precision)

    def results(self, code: object) -> list[_Result]:
        copies, options = self._prepared()
        simulate(code, *copies.args, **options)
        return list(self._arrays(copies))

    def machine_results(self, binary: object) -> list[_Result]:
        try:
            with redirect_stdout(io.StringIO()):  # The source has printed already.
                return self.results(binary)
        except KernelFault as fault:
            fault.note = f"{fault.note}; only the machine code does this, and the source ran to its end"
            raise

    def _store(self, code: object, number: int, difference: Difference) -> KernelFault | None:
        copies, options = self._prepared()
        address = list(self._arrays(copies))[number].array.ctypes.data + difference.address
        with redirect_stdout(io.StringIO()):
            return last_store(code, *copies.args, address=address, **options)

    def mismatch(
        self, program: Program, binary: object, number: int, name: str, difference: Difference
    ) -> KernelFault:
        by_source, by_machine = (self._store(code, number, difference) for code in (program, binary))
        index, field, _, wanted, found, count, rule = difference
        fault = by_machine or by_source or KernelFault("", self.signature.location)
        fault.kind, fault.help = MISMATCH, rule
        stores = "stores" if by_machine else "never stores it, and leaves"
        fault.message = (
            f"element {list(index)}{field} of {name} differs: the source gives {wanted!s}, and the machine code "
            f"{stores} {found!s}" + (f"; so do {counted(count - 1, 'more element')}" if count > 1 else "")
        )
        fault.args = (fault.message,)
        if by_machine and by_source and by_source.location:
            fault.related = ((by_source.location, "the source stores it here"),)
        return fault
