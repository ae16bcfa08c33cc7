"""A kernel report as a page, with the source beside the ISA."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

from lanewise.ir.diagnostics import listed
from lanewise.report.analysis import KernelReport, Report
from lanewise.report.analysis_tables import (
    COSTS,
    LAUNCH_COLUMNS,
    all_notes,
    excess,
    launch_cells,
    loop_sections,
    summary_tables,
)
from lanewise.report.listing import Line
from lanewise.report.page import Content, Markup, page, tag
from lanewise.report.tables import as_html

_CONTEXT = 2  # lines shown around those that have code
_LONGEST_GAP = 12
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
    headings = ["Line", "ISA", *(LAUNCH_COLUMNS if launched else []), "Source"]
    rows = [tag("tr", (tag("th", heading) for heading in headings))]
    for file, group in groupby(_shown_lines(list(lines)), key=lambda line: line[0]):
        rows.append(tag("tr", tag("td", file, colspan=len(headings)), class_="file"))
        for line in group:
            totals = lines.get(line, Counter())
            marks = ["wasteful" if excess(totals, name) > 1 else None for name in COSTS.values()]
            costs = [tag("td", text, class_=mark) for text, mark in zip(launch_cells(totals), [*marks, None])]
            cells = tag("td", line[1]), tag("td", totals["instructions"] or ""), costs if launched else []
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
        summary = (tag("div", tag("h2", table.title), as_html(table)) for table in summary_tables(kernel))
        body += [
            tag("h1", f"{name} on {report.chip}, wave{report.wave}"),
            tag("div", summary, class_="summary"),
            [
                tag("section", tag("h2", table.title), as_html(table), (tag("p", each) for each in sentences))
                for table, sentences in loop_sections(report, kernel)
            ],
            tag("div", _source_pane(report, kernel, keys), _isa_pane(kernel, keys), class_="panes"),
        ]
    notes = [
        *all_notes(report),
        "Point at a line to see its twins in the other pane; click to scroll to them.",
    ]
    body += [tag("p", note, class_="note") for note in notes]
    return page(f"{listed(report.kernels)} on {report.chip}", body, style=_STYLE, script=_SCRIPT)
