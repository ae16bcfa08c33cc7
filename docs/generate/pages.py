"""Writes the generated pages: each other script here has a `render` that gives docs/NAME.md."""

import runpy
from pathlib import Path

HERE = Path(__file__).parent


def pages():
    """Each page's path, with the text that it should have."""
    scripts = sorted(set(HERE.glob("*.py")) - {Path(__file__)})
    return {HERE.parent / f"{script.stem}.md": runpy.run_path(str(script))["render"]() for script in scripts}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
