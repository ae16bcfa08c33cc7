"""What all pictures of `lanewise layout` share: their text, JSON and HTML, and display in notebooks."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, SupportsIndex

from lanewise.ir.diagnostics import Error, listed
from lanewise.report.page import Content, Markup, notebook_frame, page, tag
from lanewise.report.tables import TEXT_FORMATS, Json, Table, as_html

_STYLE = """
#status { position: sticky; top: 0; z-index: 2; padding: 8px 0; min-height: 20px; background: var(--paper);
  border-bottom: 1px solid var(--rule); font-family: ui-monospace, monospace; font-size: 13px;
  white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
.grids { display: flex; flex-wrap: wrap; gap: 8px 20px; align-items: flex-start; }
.grids > div { max-width: 100%; overflow-x: auto; }
table.grid { font: 11px ui-monospace, monospace; cursor: default; }
table.grid caption { text-align: left; white-space: nowrap; padding: 4px 0;
  font: 13px system-ui, sans-serif; }
table.grid th { padding: 0 3px; white-space: nowrap; }
table.grid th:first-child { text-align: right; }
table.grid td { min-width: 16px; padding: 1px 2px; text-align: center; white-space: nowrap;
  border: 1px solid var(--paper); color: var(--faint); }
table.grid td[style] { color: #1c2330; background: hsl(var(--hue) 65% 84%); }
table.grid td.linked { background: #ffd43b; color: #000; }
table.grid td.same { background: #d6336c; color: #fff; }
"""

_SCRIPT = """
const cellsByKey = new Map(), words = text => text ? text.split(" ") : [];
for (const cell of document.querySelectorAll("td[data-keys]"))
  for (const key of words(cell.dataset.keys + " " + (cell.dataset.groups ?? "")))
    cellsByKey.has(key) ? cellsByKey.get(key).push(cell) : cellsByKey.set(key, [cell]);
const bar = document.getElementById("status"), hint = bar.textContent;
document.addEventListener("mouseover", ({target}) => {
  for (const cell of document.querySelectorAll(".same, .linked")) cell.className = "";
  for (const [keys, mark] of [[target.dataset.links, "linked"], [target.dataset.keys, "same"]])
    for (const key of words(keys))
      for (const cell of cellsByKey.get(key) ?? []) cell.className = mark;
  bar.textContent = target.dataset.tip ?? hint;
});
"""


class Cell(NamedTuple):
    """Hovering over a cell marks those that share a key with it, and those in a group that it links to."""

    text: str
    tip: str | None = None
    colour: int | None = None
    keys: Sequence[str] = ()
    groups: Sequence[str] = ()
    links: Sequence[str] = ()


def grid(caption: str, columns: Sequence[object], rows: Mapping[str, Sequence[Cell]]) -> Markup:
    heading = tag("tr", tag("th"), (tag("th", str(column)) for column in columns))
    body = (tag("tr", tag("th", label), map(_cell, cells)) for label, cells in rows.items())
    return tag("div", tag("table", tag("caption", caption), heading, body, class_="grid"))


def _cell(cell: Cell) -> Markup:
    # Steps of the golden angle keep neighbouring colours apart, however many there are.
    style = None if cell.colour is None else f"--hue:{(210 + cell.colour * 137) % 360}"
    lists = {f"data_{name}": " ".join(getattr(cell, name)) or None for name in ("keys", "groups", "links")}
    return tag("td", cell.text, style=style, data_tip=cell.tip, **lists)


def checked_number(name: str, value: object, allowed: Sequence[int | str], where: str = "") -> int:
    if not isinstance(value, SupportsIndex) or value not in allowed:
        span = len(allowed) > 2 and isinstance(allowed, range)
        choices = f"from {allowed[0]} to {allowed[-1]}" if span else listed(allowed, "or")
        raise Error(f"{name} must be {choices}{where}, but is {value!r}")
    return value.__index__()


def checked_choice(name: str, value: object, allowed: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise Error(f"{name} must be {listed(allowed, 'or')}, but is {value!r}")
    return value


class Picture:
    """Prints as text, and shows in a notebook as a page with hover."""

    title: str
    summary: str

    def tables(self) -> list[Table]:
        raise NotImplementedError

    def data(self) -> dict[str, Json]:
        """What `json` writes."""
        raise NotImplementedError

    def _drawing(self) -> Content:
        return [[tag("h2", table.title), as_html(table)] for table in self.tables()]

    def text(self, format: str = "text", transpose: bool = False, tables: list[Table] | None = None) -> str:
        """`format` is text, csv, markdown or asciidoc. `tables` replaces the usual ones, and the title."""
        write = TEXT_FORMATS[checked_choice("the format", format, list(TEXT_FORMATS))]
        heading = [f"{self.title}\n{self.summary}"] if tables is None and format == "text" else []
        shown = (table.transposed() if transpose else table for table in tables or self.tables())
        return "\n\n".join([*heading, *map(write, shown)])

    def json(self) -> str:
        return json.dumps(self.data())

    def html(self) -> str:
        status = tag("div", "Point at a cell to see what it holds.", id="status")
        body = tag("h1", self.title), tag("p", self.summary), status, self._drawing()
        return page(self.title, body, style=_STYLE, script=_SCRIPT)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return notebook_frame(self.html())
