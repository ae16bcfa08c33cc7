"""Opens a page in headless Chromium."""

import html
import json
import os
import re
import subprocess

from support import tool

QUIET = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


def chromium(document, folder, *flags):
    (folder / "page.html").write_text(document, encoding="utf-8")
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    command = [tool("chromium"), *QUIET, *as_root, f"--user-data-dir={folder / 'profile'}", *flags]
    url = (folder / "page.html").as_uri()
    return subprocess.run([*command, url], capture_output=True, text=True, check=True, timeout=120).stdout


def evaluate(document, script, folder):
    """What the JavaScript function body `script` returns once the page has loaded.

    It can call `hover(element)`, and `all(selector)` for an array of elements.
    """
    probe = f"""<script>{{
      const all = selector => [...document.querySelectorAll(selector)];
      const hover = element => element.dispatchEvent(new MouseEvent("mouseover", {{bubbles: true}}));
      document.body.dataset.answer = JSON.stringify((() => {{ {script} }})());
    }}</script>"""
    dom = chromium(document + probe, folder, "--dump-dom")
    return json.loads(html.unescape(re.search(r'<body data-answer="([^"]*)"', dom)[1]))
