"""Self-contained HTML pages. Any string that is not `Markup` is escaped, so users' text stays text."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2330; --paper: #fff; --faint: #667085; --rule: #d9dee7; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e9ef; --paper: #14181f; --faint: #98a2b3; --rule: #333b49; }
}
body { margin: 0 24px 24px; color: var(--ink); background: var(--paper);
  font: 14px/1.45 system-ui, sans-serif; }
h1 { font-size: 20px; margin: 16px 0 4px; overflow-wrap: anywhere; }
h2 { font-size: 15px; margin: 20px 0 6px; }
p { margin: 4px 0; }
table { border-collapse: collapse; }
th { color: var(--faint); font-weight: normal; }
table.plain :is(th, td) { padding: 2px 18px 2px 0; text-align: left; border-bottom: 1px solid var(--rule); }
"""


class Markup(str):
    """HTML that is already safe."""


Content = str | int | Iterable["Content"]


def tag(name: str, /, *children: Content, **attributes: str | int | None) -> Markup:
    """An element. In attribute names `_` is `-`, or ends a Python keyword. None leaves one out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{_render(children)}</{name}>")


def _render(content: Content) -> str:
    if isinstance(content, Markup):
        return content
    return escape(str(content)) if isinstance(content, str | int) else "".join(map(_render, content))


def page(title: str, *body: Content, style: str = "", script: str = "") -> str:
    """A whole document that loads nothing from elsewhere. `style` and `script` are ours, never a user's."""
    meta = Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">')
    head = tag("head", meta, tag("title", title), tag("style", Markup(_STYLE + style)))
    return (
        f"<!DOCTYPE html>\n{tag('html', head, tag('body', body, tag('script', Markup(script))), lang='en')}\n"
    )


def notebook_frame(document: str, height: int = 640) -> str:
    """A page as a notebook's output. The frame keeps its style and script apart from the notebook's."""
    return tag(
        "iframe", srcdoc=document, sandbox="allow-scripts", style=f"width:100%;height:{height}px;border:0"
    )
