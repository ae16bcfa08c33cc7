"""`lw.analyze`: what a kernel takes of the chip, and what a launch of it does, line by line."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from lanewise.abi.geometry import Sizes, dynamic_lds_bytes, launch_geometry
from lanewise.abi.signature import KernelSignature
from lanewise.codegen.binary import Kernel, read_kernels
from lanewise.codegen.compile import compile
from lanewise.ir.diagnostics import Error, Location
from lanewise.program import is_machine_code, load_for
from lanewise.progress import Progress
from lanewise.report.analysis_source import SourceFacts, source_facts
from lanewise.report.findings import STRICTER, HotLoop, examine
from lanewise.report.listing import Line, Listing, kernel_listings, line_at, own_line, place_of
from lanewise.report.loops import hot_loops
from lanewise.report.occupancy import PADDING, Occupancy, occupancy
from lanewise.report.tables import Json
from lanewise.target import Target

if TYPE_CHECKING:
    from lanewise.program import Source
    from lanewise.simulator.launch.counting import Count

COUNTERS = ("lds_cycles", "ideal_lds_cycles", "transactions", "ideal_transactions")
_UNSIZED_LDS = (
    "The code uses dynamic LDS, which the occupancy above leaves out. Give its size with --lds-bytes, or "
    "lds_bytes= in Python; for Triton, that is the compiled kernel's metadata.shared."
)


class KernelReport(NamedTuple):
    resources: Kernel
    dynamic_lds_bytes: int
    threads: tuple[int, int]  # the smallest and the largest workgroup that occupancy was worked out for
    occupancy: Occupancy
    listing: Listing
    counts: list[Count] | None  # None without a launch
    load_waits: dict[Line, int]  # how many loads each wait in the source leaves in flight

    @property
    def lines(self) -> dict[Line, Counter[str]]:
        """For each source line: its `instructions` and, from a launch, `COUNTERS` and `matrix_instructions`."""
        found: dict[Line, Counter[str]] = defaultdict(Counter)
        for instruction in self.listing.instructions:
            if instruction.line:
                found[instruction.line]["instructions"] += 1
        for count in self.counts or ():
            totals = found[own_line([line_at(place.file, place.line) for place in count.location.chain()])]
            totals.update({name: getattr(count, name) for name in COUNTERS})
            totals["matrix_instructions"] += count.executions * count.is_matrix
        return dict(sorted(found.items()))

    @property
    def loops(self) -> list[HotLoop]:
        lines = self.lines
        return [examine(code, self.load_waits, lines) for code in hot_loops(self.listing.instructions)]

    @property
    def matrix_instructions(self) -> Counter[str]:
        """How often each ran, over all waves."""
        totals = Counter[str]()
        for count in self.counts or ():
            totals[count.operation] += count.executions * count.is_matrix
        return +totals


class Report:
    """`str(report)` is for a terminal, and a notebook shows the page."""

    def __init__(self, target: Target, kernels: dict[str, KernelReport], facts: SourceFacts) -> None:
        self.chip, self.wave, self.kernels, self._facts = target.chip.name, target.wave, kernels, facts

    def source_line(self, line: Line) -> str:
        return self._facts.quotes.get(line) or Location(*line).source_line()

    @property
    def notes(self) -> list[str]:
        """What the figures leave out, and where the code does not do what the source asks."""
        sized = any(each.dynamic_lds_bytes or each.counts is not None for each in self.kernels.values())
        stricter = [
            f"{place_of(finding.line)}: {finding.text}. {finding.remedy}"
            for kernel in self.kernels.values()
            for loop in kernel.loops
            for finding in loop.findings
            if finding.kind == STRICTER
        ]
        return [
            *([_UNSIZED_LDS] if self._facts.has_dynamic_lds and not sized else []),
            *dict.fromkeys(stricter),
        ]

    @property
    def models(self) -> dict[str, str]:
        """What the counts of a launch mean."""
        if all(kernel.counts is None for kernel in self.kernels.values()):
            return {}
        from lanewise.simulator.launch.counting import GLOBAL_MODEL, LDS_MODEL

        return {"lds": LDS_MODEL, "global_memory": GLOBAL_MODEL}

    def json(self) -> str:
        kernels = {name: self._entry(kernel) for name, kernel in self.kernels.items()}
        target = {"chip": self.chip, "wave": self.wave}
        return json.dumps(
            {**target, "kernels": kernels, "models": self.models, "notes": self.notes}, indent=2
        )

    def _entry(self, kernel: KernelReport) -> Json:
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
            "hot_loops": list(map(_loop_entry, kernel.loops)),
        }

    def __str__(self) -> str:
        from lanewise.report.analysis_text import as_terminal_text

        return as_terminal_text(self)

    def html(self) -> str:
        from lanewise.report.analysis_page import as_page

        return as_page(self)

    def _repr_html_(self) -> str:
        from lanewise.report.page import notebook_frame

        return notebook_frame(self.html())


def _loop_entry(loop: HotLoop) -> Json:
    def place(line: Line | None) -> dict[str, Json]:
        return dict(zip(("file", "line"), line or (None, None)))

    return {
        "instructions": loop.instructions,
        "matrix_instructions": loop.matrix_instructions,
        "instructions_per_matrix_instruction": loop.per_matrix_instruction,
        "costliest_lines": [{**place(line), "instructions": count} for line, count in loop.costliest],
        "findings": [
            {"kind": each.kind, **place(each.line), "text": each.text, "remedy": each.remedy}
            for each in loop.findings
        ],
    }


def analyze(
    source: Source,
    *args: object,
    chip: str | None = None,
    grid: Sizes | None = None,
    block: Sizes | None = None,
    kernel: str | None = None,
    lds_bytes: int = 0,
    pointees: Sequence[object] = (),
    symbols: Mapping[str, object] | None = None,
    wave: int | None = None,
    saturate_fp8: bool = False,
    bare_pointers: bool = False,
    cache: bool = True,
    threads: int | None = None,
    fast: bool = False,
    ignore: Iterable[str] = (),
    timeout: float | None = None,
    progress: bool | Progress | None = None,
) -> Report:
    """Report on whatever `simulate` takes. With `grid` it is also simulated on `args`, which it writes to.

    The options are those of `simulate`.
    """
    if (args or pointees or symbols) and grid is None:
        raise Error(
            "there are arguments for a launch, but no grid", help="give the grid too, or leave them out"
        )
    options: dict[str, Any] = {
        "chip": chip,
        "wave": wave,
        "saturate_fp8": saturate_fp8,
        "bare_pointers": bare_pointers,
        "cache": cache,
    }
    read = _read_machine_code if is_machine_code(source) else _compile
    found, counts = read(source, kernel, kernel is not None or grid is not None, options), None
    if grid is not None:
        from lanewise.simulator.launch.api import count

        options |= {"grid": grid, "block": block, "kernel": kernel, "lds_bytes": lds_bytes}
        options |= {"pointees": pointees, "symbols": symbols, "ignore": ignore}
        counts = count(
            found.source, *args, **options, threads=threads, fast=fast, timeout=timeout, progress=progress
        )
    reports, target = {}, found.target
    for name, (resources, signature, listing) in found.kernels.items():
        sizes = min(signature.min_threads, resources.max_threads), resources.max_threads
        if block is not None or signature.block:
            sizes = (prod(launch_geometry(signature, signature.grid or 1, block)[1]),) * 2
        free = target.chip.lds_bytes - resources.lds_bytes
        dynamic = dynamic_lds_bytes(signature, lds_bytes, free, target.chip.name)
        waves = _occupancy(target, resources, listing, resources.lds_bytes + dynamic, sizes)
        reports[name] = KernelReport(
            resources, dynamic, sizes, waves, listing, counts, found.facts.load_waits
        )
    return Report(target, reports, found.facts)


class _Subject(NamedTuple):
    source: object  # for the simulator
    target: Target
    kernels: dict[str, tuple[Kernel, KernelSignature, Listing]]
    facts: SourceFacts


def _compile(source: Source, kernel: str | None, only_one: bool, options: dict[str, Any]) -> _Subject:
    program, target = load_for(
        source, *(options[name] for name in ("chip", "wave", "saturate_fp8", "bare_pointers"))
    )
    program = program.only(kernel) if only_one else program
    binary = compile(program, **options, line_tables=True)
    listings = zip(binary.kernels, kernel_listings(binary.asm), strict=True)
    kernels = {name: (binary.kernels[name], binary.signatures[name], listing) for name, listing in listings}
    return _Subject(program, target, kernels, source_facts(program, target.chip, options["cache"]))


def _read_machine_code(source: Any, kernel: str | None, only_one: bool, options: dict[str, Any]) -> _Subject:
    from lanewise.report.disassembly import disassembled
    from lanewise.simulator.frontends.isa.machine_program import MachineProgram, open_code

    code, _ = open_code(source, options["chip"])
    names = [kernel] if only_one or not code.kernels else list(code.kernels)
    programs = [MachineProgram(source, options["chip"], options["wave"], name) for name in names]
    with code.reading("metadata"):
        resources = read_kernels(code.data)
    kernels = {
        each.kernel.name: (resources[each.kernel.name], each.signature, disassembled(code, each.kernel))
        for each in programs
    }
    return _Subject(source, programs[0].target, kernels, SourceFacts({}, False, {}))


def _occupancy(target: Target, used: Kernel, listing: Listing, lds: int, sizes: tuple[int, int]) -> Occupancy:
    found = occupancy(target.chip, target.wave, used.vgprs, used.sgprs, lds, sizes)
    padded = occupancy(target.chip, target.wave, listing.least_vgprs, listing.least_sgprs, lds, sizes).waves
    if padded < found.waves:  # Otherwise the padding only follows another limit.
        return found._replace(waves=padded, allowed_by=found.allowed_by | {PADDING: padded})
    return found
