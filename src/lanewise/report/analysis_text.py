"""A kernel report as terminal text."""

from __future__ import annotations

from textwrap import fill

from lanewise.ir.diagnostics import printable
from lanewise.report.analysis import Report
from lanewise.report.analysis_tables import (
    LAUNCH_COLUMNS,
    all_notes,
    launch_cells,
    loop_sections,
    quoted,
    summary_tables,
)
from lanewise.report.listing import place_of
from lanewise.report.tables import Table, as_text


def as_terminal_text(report: Report) -> str:
    parts = []
    for name, kernel in report.kernels.items():
        parts += [
            f"{printable(name)} on {report.chip}, wave{report.wave}",
            *map(as_text, summary_tables(kernel)),
        ]
        for table, sentences in loop_sections(report, kernel):
            parts.append(
                "\n".join([as_text(table), *(fill(each, 100, subsequent_indent="  ") for each in sentences)])
            )
        rows = [
            [place_of(line), *cells, quoted(report, line)]
            for line, totals in kernel.lines.items()
            if any(cells := launch_cells(totals))
        ]
        if rows:
            columns = zip(["Line", *LAUNCH_COLUMNS, "Source"], *rows)
            parts.append(
                as_text(Table("This launch", [column for column in columns if any(column[1:])]).transposed())
            )
    return "\n\n".join([*parts, *(fill(note, 100) for note in all_notes(report))])
