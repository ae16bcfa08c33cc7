"""`lw.analyze`: what a kernel takes of the chip, and what a launch of it does, line by line."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from lanewise.abi.geometry import launch_geometry
from lanewise.abi.signature import pick_kernel
from lanewise.codegen.binary import Binary, Kernel
from lanewise.codegen.compile import compile
from lanewise.ir.diagnostics import Error, Location
from lanewise.program import load
from lanewise.progress import Progress
from lanewise.report.listing import Line, Listing, kernel_listings
from lanewise.report.occupancy import Occupancy, occupancy
from lanewise.target import Target, make_target

if TYPE_CHECKING:
    from lanewise.simulator.counting import Count

COUNTERS = ("lds_cycles", "ideal_lds_cycles", "transactions", "ideal_transactions")


class KernelReport(NamedTuple):
    resources: Kernel
    dynamic_lds_bytes: int
    occupancy: Occupancy
    listing: Listing
    counts: list[Count] | None  # None without a launch

    @property
    def lines(self) -> dict[Line, Counter[str]]:
        """For each source line: its `instructions` and, from a launch, `COUNTERS` and `matrix_instructions`."""
        found: dict[Line, Counter[str]] = defaultdict(Counter)
        for instruction in self.listing.instructions:
            if instruction.line:
                found[instruction.line]["instructions"] += 1
        for count in self.counts or ():
            totals = found[count.location.file, count.location.line]
            totals.update({name: getattr(count, name) for name in COUNTERS})
            totals["matrix_instructions"] += count.executions * count.is_matrix
        return dict(sorted(found.items()))

    @property
    def matrix_instructions(self) -> Counter[str]:
        """How often each ran, over all waves."""
        totals = Counter[str]()
        for count in self.counts or ():
            totals[count.operation] += count.executions * count.is_matrix
        return +totals


class Report:
    """`str(report)` is for a terminal, and a notebook shows the page."""

    def __init__(
        self, target: Target, kernels: dict[str, KernelReport], locations: dict[Line, Location]
    ) -> None:
        self.chip, self.wave, self.kernels, self._locations = (
            target.chip.name,
            target.wave,
            kernels,
            locations,
        )

    def source_line(self, line: Line) -> str:
        return (self._locations.get(line) or Location(*line)).source_line()

    @property
    def models(self) -> dict[str, str]:
        """What the counts of a launch mean."""
        if all(kernel.counts is None for kernel in self.kernels.values()):
            return {}
        from lanewise.simulator.counting import GLOBAL_MODEL, LDS_MODEL

        return {"lds": LDS_MODEL, "global_memory": GLOBAL_MODEL}

    def json(self) -> str:
        kernels = {name: self._facts(kernel) for name, kernel in self.kernels.items()}
        return json.dumps(
            {"chip": self.chip, "wave": self.wave, "kernels": kernels, "models": self.models}, indent=2
        )

    def _facts(self, kernel: KernelReport) -> dict[str, Any]:
        names = ["instructions", *([] if kernel.counts is None else [*COUNTERS, "matrix_instructions"])]
        lines = [
            {
                "file": line[0],
                "line": line[1],
                "source": self.source_line(line),
                **{name: totals[name] for name in names},
            }
            for line, totals in kernel.lines.items()
        ]
        return {
            **kernel.resources._asdict(),
            "dynamic_lds_bytes": kernel.dynamic_lds_bytes,
            "occupancy": kernel.occupancy.waves,
            "max_occupancy": kernel.occupancy.most,
            "occupancy_limited_by": kernel.occupancy.limited_by,
            "occupancy_allowed_by": kernel.occupancy.allowed_by,
            "instruction_mix": kernel.listing.mix,
            **({} if kernel.counts is None else {"matrix_instructions": kernel.matrix_instructions}),
            "lines": lines,
        }

    def __str__(self) -> str:
        from lanewise.report.analysis_views import as_terminal_text

        return as_terminal_text(self)

    def html(self) -> str:
        from lanewise.report.analysis_views import as_page

        return as_page(self)

    def _repr_html_(self) -> str:
        from lanewise.report.page import notebook_frame

        return notebook_frame(self.html())


def analyze(
    source: Any,
    *args: Any,
    chip: str,
    grid: Any = None,
    block: Any = None,
    kernel: str | None = None,
    lds_bytes: int = 0,
    wave: int | None = None,
    saturate_fp8: bool = False,
    bare_pointers: bool = False,
    cache: bool = True,
    threads: int | None = None,
    fast: bool = False,
    timeout: float | None = None,
    progress: bool | Progress | None = None,
) -> Report:
    """Report on a file, module or Python kernel. With `grid` it is also simulated on `args`, which it writes to.

    The options are those of `simulate`.
    """
    if args and grid is None:
        raise Error(
            "there are arguments for a launch, but no grid", help="give the grid too, or leave them out"
        )
    target = make_target(chip, wave, saturate_fp8, bare_pointers)
    options: dict[str, Any] = {
        "chip": chip,
        "wave": wave,
        "saturate_fp8": saturate_fp8,
        "bare_pointers": bare_pointers,
    }
    binary = compile(source, **options, cache=cache, line_tables=True)
    listings = dict(zip(binary.kernels, kernel_listings(binary.asm), strict=True))
    names, counts = list(listings), None
    if kernel is not None or grid is not None or not names:
        names = [pick_kernel(binary.kernels, kernel).name]
    if grid is not None:
        from lanewise.simulator.launch import count

        options |= {"grid": grid, "block": block, "kernel": kernel, "lds_bytes": lds_bytes, "cache": cache}
        counts = count(
            source, *args, **options, threads=threads, fast=fast, timeout=timeout, progress=progress
        )
    reports = {
        name: _kernel_report(binary, target, name, listings[name], block, lds_bytes, counts) for name in names
    }
    places = [op.location for op in load(source, target).module().walk()]
    return Report(target, reports, {(place.file, place.line): place for place in places})


def _kernel_report(
    binary: Binary, target: Target, name: str, listing: Listing, block: Any, lds_bytes: int, counts: Any
) -> KernelReport:
    resources, signature = binary.kernels[name], binary.signatures[name]
    lds = resources.lds_bytes + lds_bytes
    if not resources.lds_bytes <= lds <= target.chip.lds_bytes:
        free = target.chip.lds_bytes - resources.lds_bytes
        raise Error(
            f"{name} has room for 0 to {free} bytes of dynamic LDS, not {lds_bytes}", signature.location
        )
    known = block is not None or signature.block
    size = prod(launch_geometry(signature, 1, block)[1]) if known else None
    threads = (size, size) if size else (1, resources.max_threads)
    # LLVM pads the allocation up to the occupancy that it expects, so the padding counts only where it decides.
    registers = (resources.vgprs, resources.sgprs), (listing.allocated_vgprs, listing.allocated_sgprs)
    candidates = [occupancy(target.chip, target.wave, *pair, lds, threads) for pair in registers]
    found = min(candidates, key=lambda candidate: candidate.waves)
    return KernelReport(resources, lds_bytes, found, listing, counts)
