"""Assembles text with an `llvm-mc` of this machine's, as llvmlite has no assembler for AMD GPUs."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys

from lanewise.hardware.rocm import SYSTEM_ROCM, TRIPLE
from lanewise.ir.diagnostics import CompileError, Location, printable

INSTALL_HELP = (
    "install LLVM 22's with `apt install llvm-22` or `conda install -c conda-forge llvm-tools`, "
    "or set ROCM_PATH to a ROCm that has one"
)
_NAMES = ("llvm-mc-22", "llvm-mc", "llvm-mc-23", "llvm-mc-24")
_SECONDS = 300
_READS_A_FILE = re.compile(r"^.*\.(include|incbin)\s.*", re.IGNORECASE | re.MULTILINE)


class AssemblyError(CompileError):
    """`line` is the one that was refused, if it is known."""

    line = ""


def assemblers() -> list[str]:
    """In order of preference: LLVM 22 wrote the text, so its own is sure to read it."""
    roots = os.environ.get("ROCM_PATH"), SYSTEM_ROCM
    folders = [*(f"{root}/llvm/bin" for root in roots if root), f"{sys.prefix}/bin", *os.get_exec_path()]
    found = (
        shutil.which(name, path=folder) for name in _NAMES for folder in folders if os.path.isabs(folder)
    )
    return list({os.path.realpath(path): path for path in found if path}.values())


def assemble(text: str, chip: str, features: str = "", location: Location | None = None) -> bytes:
    """A relocatable object. `features` are LLVM's, such as +wavefrontsize64."""
    if not (programs := assemblers()):
        raise AssemblyError(
            "this inline assembly needs llvm-mc, and none was found", location, help=INSTALL_HELP
        )
    if found := _READS_A_FILE.search(text):  # The cache would not know that the file had changed.
        raise _refusal(text, text.count("\n", 0, found.start()) + 1, f".{found[1]} is not allowed", location)
    failures = []
    for program in programs:
        try:
            return _run(program, text, [f"-mcpu={chip}", f"-mattr={features}"], location)
        except AssemblyError as failure:
            failure.note = f"the assembler is {program}"
            failures.append(failure)
    raise failures[0]


def _run(program: str, text: str, flags: list[str], location: Location | None) -> bytes:
    command = [program, f"-triple={TRIPLE}", "-filetype=obj", *flags]
    try:
        done = subprocess.run(
            command, input=text.encode("utf-8", "surrogateescape"), capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise AssemblyError(f"the assembler did not run to its end: {error}", location) from None
    if not done.returncode:
        return done.stdout
    printed = done.stderr.decode(errors="replace")
    found = re.search(r"(?:<stdin>:(\d+):\d+: )?error: (.*)", printed)
    reason = found[2] if found else printed.strip().partition("\n")[0]
    raise _refusal(text, int(found and found[1] or 0), reason, location)


def _refusal(text: str, number: int, reason: str, location: Location | None) -> AssemblyError:
    line = "".join(text.split("\n")[number - 1 : number]).strip() if number else ""
    error = AssemblyError(
        printable(f"cannot assemble {f'{line!r:.200}' if line else 'this'}: {reason:.300}"), location
    )
    error.line = line
    return error
