"""Runs a script in a process of its own."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path


def script_command(source, *args):
    return [sys.executable, "-c", textwrap.dedent(source), *map(str, args)]


def run_script(source, *args, **environment):
    command, variables = script_command(source, *args), os.environ | environment
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ends_soon(pid):
    """An orphan that nothing has collected yet counts as ended."""
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.01)
    return False
