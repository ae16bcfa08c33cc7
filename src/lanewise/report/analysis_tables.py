"""The tables and sentences of a kernel report, which its text and its page share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from lanewise.ir.diagnostics import counted, listed, printable
from lanewise.report.analysis import KernelReport, Report
from lanewise.report.listing import Line, place_of
from lanewise.report.occupancy import PADDING
from lanewise.report.tables import Table

COSTS = {"LDS cycles": "lds_cycles", "Transactions": "transactions"}
LAUNCH_COLUMNS = [*COSTS, "Matrix"]
_SOURCE_WIDTH = 50
_CAVEAT = "In brackets is each count over its ideal. These are counts, not times."


def _resources(kernel: KernelReport) -> Table:
    used, occupancy, (least, most) = kernel.resources, kernel.occupancy, kernel.threads
    limit = f"limited by {listed(occupancy.limited_by)}" if occupancy.limited_by else "the chip's limit"
    dynamic = f", and {kernel.dynamic_lds_bytes:,} dynamic" if kernel.dynamic_lds_bytes else ""
    rows = [
        ["Resource", "Used", "Waves allowed"],
        ["VGPRs", f"{used.vgprs}" + (f", with {used.agprs} AGPRs" if used.agprs else "")],
        ["SGPRs", str(used.sgprs)],
        ["LDS", f"{used.lds_bytes:,} bytes{dynamic}"],
        ["Workgroup size", f"{'up to ' if least < most else ''}{counted(most, 'thread')}"],
    ]
    if PADDING in occupancy.allowed_by:
        rows.append([PADDING.capitalize(), "added by LLVM, as for amdgpu-waves-per-eu"])
    for row, waves in zip(rows[1:], occupancy.allowed_by.values(), strict=True):
        row.append(str(waves))
    rows.append(["Spills", f"{used.spills} registers; {used.scratch_bytes} bytes of scratch a lane", ""])
    return Table(f"Occupancy: {occupancy.waves} of {occupancy.most} waves per SIMD, {limit}", rows)


def summary_tables(kernel: KernelReport) -> list[Table]:
    mix = kernel.listing.mix
    rows = [["Kind", "Count"], *([kind, f"{count:,}"] for kind, count in mix.items())]
    tables = [_resources(kernel), Table(f"Instructions in the code: {sum(mix.values()):,}", rows)]
    if ran := kernel.matrix_instructions:
        rows = [["Instruction", "Count"], *([name, f"{count:,}"] for name, count in ran.items())]
        tables.append(Table("Matrix instructions run, over all waves", rows))
    return tables


def quoted(report: Report, line: Line) -> str:
    return printable(report.source_line(line).strip())[:_SOURCE_WIDTH]


def loop_sections(report: Report, kernel: KernelReport) -> Iterator[tuple[Table, list[str]]]:
    """For each hot loop, its costliest lines, and what was found in it. The findings of a kind share their remedy."""
    for number, loop in enumerate(loops := kernel.loops, 1):
        title = f"Hot loop {number} of {len(loops)}: {counted(loop.instructions, 'instruction')}"
        if products := loop.matrix_instructions:
            title += f", {loop.per_matrix_instruction:.3g} for each of its {counted(products, 'matrix instruction')}"
        rows = [[place_of(line), str(count), quoted(report, line)] for line, count in loop.costliest]
        sentences = []
        for remedy, findings in groupby(loop.findings, key=lambda finding: finding.remedy):
            sentences += [f"{place_of(each.line)}: {each.kind}: {each.text}." for each in findings]
            sentences.append(f"Remedy: {remedy}" if remedy else "There is nothing to mend in that.")
        if kernel.counts is None and kernel.listing.mix.get("LDS"):
            sentences.append("Bank conflicts show only with a launch.")
        yield Table(title, [["Line", "Instructions", "Source"], *rows]), sentences


def excess(totals: Counter[str], counter: str) -> float:
    return totals[counter] / totals[f"ideal_{counter}"] if totals[f"ideal_{counter}"] else 1


def launch_cells(totals: Counter[str]) -> list[str]:
    costs = [
        f"{totals[name]:,} ({excess(totals, name):.3g}x)" if totals[name] else "" for name in COSTS.values()
    ]
    return [*costs, (f"{totals['matrix_instructions']:,}" if totals["matrix_instructions"] else "")]


def all_notes(report: Report) -> list[str]:
    return [*report.notes, *report.models.values(), *([_CAVEAT] if report.models else [])]
