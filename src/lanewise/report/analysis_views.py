"""A kernel report as terminal text, and as a page with the source beside the ISA."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from textwrap import fill

from lanewise.ir.diagnostics import counted, listed, printable
from lanewise.report.analysis import KernelReport, Report
from lanewise.report.listing import Line, place_of
from lanewise.report.occupancy import PADDING
from lanewise.report.page import Content, Markup, page, tag
from lanewise.report.tables import Table, as_html, as_text

_COSTS = {"LDS cycles": "lds_cycles", "Transactions": "transactions"}
_LAUNCH_COLUMNS = [*_COSTS, "Matrix"]
_CONTEXT = 2  # lines shown around those that have code
_LONGEST_GAP = 12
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


def _summary(kernel: KernelReport) -> list[Table]:
    mix = kernel.listing.mix
    rows = [["Kind", "Count"], *([kind, f"{count:,}"] for kind, count in mix.items())]
    tables = [_resources(kernel), Table(f"Instructions in the code: {sum(mix.values()):,}", rows)]
    if ran := kernel.matrix_instructions:
        rows = [["Instruction", "Count"], *([name, f"{count:,}"] for name, count in ran.items())]
        tables.append(Table("Matrix instructions run, over all waves", rows))
    return tables


def _quote(report: Report, line: Line) -> str:
    return printable(report.source_line(line).strip())[:_SOURCE_WIDTH]


def _loop_sections(report: Report, kernel: KernelReport) -> Iterator[tuple[Table, list[str]]]:
    """For each hot loop, its costliest lines, and what was found in it. The findings of a kind share their remedy."""
    for number, loop in enumerate(loops := kernel.loops, 1):
        title = f"Hot loop {number} of {len(loops)}: {counted(loop.instructions, 'instruction')}"
        if products := loop.matrix_instructions:
            title += f", {loop.per_matrix_instruction:.3g} for each of its {counted(products, 'matrix instruction')}"
        rows = [[place_of(line), str(count), _quote(report, line)] for line, count in loop.costliest]
        sentences = []
        for remedy, findings in groupby(loop.findings, key=lambda finding: finding.remedy):
            sentences += [f"{place_of(each.line)}: {each.kind}: {each.text}." for each in findings]
            sentences.append(f"Remedy: {remedy}" if remedy else "There is nothing to mend in that.")
        if kernel.counts is None and kernel.listing.mix.get("LDS"):
            sentences.append("Bank conflicts show only with a launch.")
        yield Table(title, [["Line", "Instructions", "Source"], *rows]), sentences


def _excess(totals: Counter[str], counter: str) -> float:
    return totals[counter] / totals[f"ideal_{counter}"] if totals[f"ideal_{counter}"] else 1


def _launch_cells(totals: Counter[str]) -> list[str]:
    costs = [
        f"{totals[name]:,} ({_excess(totals, name):.3g}x)" if totals[name] else "" for name in _COSTS.values()
    ]
    return [*costs, (f"{totals['matrix_instructions']:,}" if totals["matrix_instructions"] else "")]


def _notes(report: Report) -> list[str]:
    return [*report.notes, *report.models.values(), *([_CAVEAT] if report.models else [])]


def as_terminal_text(report: Report) -> str:
    parts = []
    for name, kernel in report.kernels.items():
        parts += [f"{printable(name)} on {report.chip}, wave{report.wave}", *map(as_text, _summary(kernel))]
        for table, sentences in _loop_sections(report, kernel):
            parts.append(
                "\n".join([as_text(table), *(fill(each, 100, subsequent_indent="  ") for each in sentences)])
            )
        rows = [
            [
                place_of(line),
                *cells,
                _quote(report, line),
            ]
            for line, totals in kernel.lines.items()
            if any(cells := _launch_cells(totals))
        ]
        if rows:
            columns = zip(["Line", *_LAUNCH_COLUMNS, "Source"], *rows)
            parts.append(
                as_text(Table("This launch", [column for column in columns if any(column[1:])]).transposed())
            )
    return "\n\n".join([*parts, *(fill(note, 100) for note in _notes(report))])


_STYLE = """
.summary { display: flex; flex-wrap: wrap; gap: 0 40px; }
.panes { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 1fr); gap: 16px; margin: 20px 0; }
.pane { max-height: 78vh; overflow: auto; border: 1px solid var(--rule); border-radius: 6px;
  font: 12px/1.5 ui-monospace, monospace; white-space: pre; }
.pane table { width: 100%; }
.pane th { position: sticky; top: 0; background: var(--paper); font-family: system-ui, sans-serif; }
.pane :is(th, td) { padding: 0 8px; text-align: right; }
.pane :is(th, td):last-child { text-align: left; width: 100%; }
.pane td:first-child, .label, .note { color: var(--faint); }
.file td { padding-top: 6px; text-align: left; }
[data-line] { cursor: pointer; }
.wasteful { background: #f9731640; }
.picked { background: #3b82f630; }
"""
_SCRIPT = """
for (const panes of document.querySelectorAll(".panes")) {
  const rows = [...panes.querySelectorAll("[data-line]")];
  const pick = event => {
    const row = event.target.closest("[data-line]");
    if (!row) return;
    for (const each of rows) each.classList.toggle("picked", each.dataset.line === row.dataset.line);
    const twin = rows.find(each => each.dataset.line === row.dataset.line
      && each.closest(".pane") !== row.closest(".pane"));
    if (twin && event.type === "click") twin.closest(".pane").scrollTop = twin.offsetTop - 60;
  };
  panes.addEventListener("mouseover", pick);
  panes.addEventListener("click", pick);
}
"""


def _shown_lines(lines: list[Line]) -> list[Line]:
    """Those with code, a little around them, and the short gaps between."""
    shown = {(file, near) for file, number in lines for near in range(max(1, number - _CONTEXT), number + 1)}
    for (file, number), (next_file, next_number) in zip(lines, lines[1:]):
        if file == next_file and next_number - number <= _LONGEST_GAP:
            shown.update((file, between) for between in range(number, next_number))
    return sorted(shown.union(lines))


def _source_pane(report: Report, kernel: KernelReport, keys: dict[Line, int]) -> Markup:
    lines, launched = kernel.lines, kernel.counts is not None
    headings = ["Line", "ISA", *_LAUNCH_COLUMNS * launched, "Source"]
    rows = [tag("tr", (tag("th", heading) for heading in headings))]
    for file, group in groupby(_shown_lines(list(lines)), key=lambda line: line[0]):
        rows.append(tag("tr", tag("td", file, colspan=len(headings)), class_="file"))
        for line in group:
            totals = lines.get(line, Counter())
            marks = ["wasteful" if _excess(totals, name) > 1 else None for name in _COSTS.values()]
            costs = [
                tag("td", text, class_=mark) for text, mark in zip(_launch_cells(totals), [*marks, None])
            ]
            cells = tag("td", line[1]), tag("td", totals["instructions"] or ""), costs * launched
            rows.append(tag("tr", cells, tag("td", report.source_line(line)), data_line=keys.get(line)))
    return tag("div", tag("table", rows), class_="pane source")


def _isa_pane(kernel: KernelReport, keys: dict[Line, int]) -> Markup:
    rows = [tag("tr", tag("th", "Line"), tag("th", "ISA"))]
    for text, kind, line in kernel.listing.instructions:
        cells = tag("td", line[1] if line else ""), tag("td", f"  {text}" if kind else text)
        rows.append(
            tag("tr", cells, data_line=keys[line] if line else None, class_=None if kind else "label")
        )
    return tag("div", tag("table", rows), class_="pane isa")


def as_page(report: Report) -> str:
    body: list[Content] = []
    for name, kernel in report.kernels.items():
        keys = {line: number for number, line in enumerate(kernel.lines)}
        summary = (tag("div", tag("h2", table.title), as_html(table)) for table in _summary(kernel))
        body += [
            tag("h1", f"{name} on {report.chip}, wave{report.wave}"),
            tag("div", summary, class_="summary"),
            [
                tag("section", tag("h2", table.title), as_html(table), (tag("p", each) for each in sentences))
                for table, sentences in _loop_sections(report, kernel)
            ],
            tag("div", _source_pane(report, kernel, keys), _isa_pane(kernel, keys), class_="panes"),
        ]
    notes = [*_notes(report), "Point at a line to see its twins in the other pane; click to scroll to them."]
    body += [tag("p", note, class_="note") for note in notes]
    return page(f"{listed(report.kernels)} on {report.chip}", body, style=_STYLE, script=_SCRIPT)
