"""LLVM's and MLIR's own programs, as filters of text."""

import subprocess

from support import tool


def run(program, text, *flags):
    done = subprocess.run([tool(program), *flags], input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
