"""Tables of text, written for a terminal, CSV, Markdown, AsciiDoc or HTML."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from shutil import get_terminal_size
from typing import NamedTuple

from lanewise.report.page import Markup, tag

Json = Mapping[str, "Json"] | Sequence["Json"] | str | float | None


class Table(NamedTuple):
    """The first row holds the headings of the columns, and the first column those of the rows."""

    title: str
    rows: Sequence[Sequence[str]]

    def transposed(self) -> Table:
        return self._replace(rows=list(zip(*self.rows)))


def as_text(table: Table) -> str:
    """Columns that do not fit the terminal follow below, with the first column repeated."""
    widths = [max(map(len, column)) + 2 for column in zip(*table.rows)]
    room = get_terminal_size((120, 24)).columns + 2
    parts = [[0]]
    for column in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[shown] for shown in parts[-1]) + widths[column] > room:
            parts.append([0])
        parts[-1].append(column)
    blocks = [
        "\n".join(
            "".join(row[column].ljust(widths[column]) for column in part).rstrip() for row in table.rows
        )
        for part in parts
    ]
    return _titled(table.title, "{}\n", "\n\n".join(blocks))


def as_csv(table: Table) -> str:
    text = io.StringIO()
    title = [[table.title]] if table.title else []
    csv.writer(text, lineterminator="\n").writerows([*title, *table.rows])
    return text.getvalue().rstrip("\n")


def as_markdown(table: Table) -> str:
    heading, *rows = (f"| {_between_bars(row)} |" for row in table.rows)
    return _titled(table.title, "**{}**\n\n", "\n".join([heading, "|---" * len(table.rows[0]) + "|", *rows]))


def as_asciidoc(table: Table) -> str:
    rows = (f"| {_between_bars(row)}" for row in table.rows)
    return _titled(table.title, ".{}\n", "\n".join(['[options="header"]', "|===", *rows, "|==="]))


def as_html(table: Table) -> Markup:
    heading, *rows = table.rows
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", (tag("th", cell) for cell in heading)), body, class_="plain")


def _between_bars(row: Sequence[str]) -> str:
    return " | ".join(cell.replace("|", "\\|") for cell in row)


def _titled(title: str, pattern: str, body: str) -> str:
    return pattern.format(title) + body if title else body


TEXT_FORMATS: dict[str, Callable[[Table], str]] = {
    "text": as_text,
    "csv": as_csv,
    "markdown": as_markdown,
    "asciidoc": as_asciidoc,
}
