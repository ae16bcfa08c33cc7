"""Follows a page of the manual, as a reader in a clone would."""

import os
import re
import subprocess
import sys
import sysconfig

from support import ROOT

_BLOCK = re.compile(r"(?ms)^(<!-- not run[^\n]*\n)?```(\w+)\n(.*?)^```$")


def follow_page(page, folder, **environment):
    """Runs the page's fenced blocks in order, as one program, but for those behind `<!-- not run: why -->`."""
    blocks = _BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))
    steps = [_as_python(language, text) for left_out, language, text in blocks if not left_out]
    assert any(steps)
    prelude = "import pathlib, subprocess\n"
    (script := folder / "page.py").write_text("\n".join([prelude, *steps]), encoding="utf-8")
    (folder / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([sysconfig.get_path("scripts"), environment.get("PATH", os.environ["PATH"])])
    environment = os.environ | environment | {"PATH": path}
    done = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


def _as_python(language, text):
    """A block that starts with a comment naming a file is saved as that. A console's output must be as shown."""
    if name := re.match(r"(?://|#) (\w+\.\w+)\n", text):
        return f"pathlib.Path({name[1]!r}).write_text({text!r})"
    if language == "sh":
        return f"subprocess.run(['sh', '-ec', {text!r}], check=True)"
    if language == "console":
        command, _, shown = text.removeprefix("$ ").partition("\n")
        printed = f"subprocess.getoutput({command!r}).replace(f'{{pathlib.Path.cwd()}}/', '')"
        return f"assert (printed := {printed}) == {shown.rstrip()!r}, printed"
    return text if language == "python" else ""
