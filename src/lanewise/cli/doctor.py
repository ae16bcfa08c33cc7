"""Show what was found (LLVM, AMD's device libraries, an assembler, HIP, the cache), and how to get what was not.

The status is 1 only when LLVM does not work: the rest is optional.
"""

from __future__ import annotations

import os
import tempfile
from argparse import ArgumentParser, Namespace
from importlib.metadata import version

from lanewise import cache, worker
from lanewise.cli.status import version_text
from lanewise.codegen import BACKEND, device_libraries
from lanewise.ir.diagnostics import Error, counted, listed
from lanewise.machine_code.assembler import INSTALL_HELP, assemblers
from lanewise.runtime.hip import connect

_USES = {"ocml.bc": "math functions such as tanh and pow", "ockl.bc": "printf"}


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(args: Namespace) -> int:
    print(version_text())
    works = _show_compiler()
    _show_assembler()
    _show_hip()
    _show_cache()
    return 0 if works else 1


def _show(topic: str, found: bool, *lines: str | None) -> None:
    first, *more = filter(None, lines)
    print(f"{topic:<6} {'found' if found else 'missing':<8} {first}")
    for line in more:
        print(f"{'':<15} {line}")


def _show_compiler() -> bool:
    try:
        llvm, paths, skipped = worker.call(f"{BACKEND}:describe", device_libraries.folders())
    except Error as error:
        reason = error.message.removeprefix(worker.FAILURE)
        _show("LLVM", False, reason, 'install it with: pip install --force-reinstall "llvmlite==0.50.*"')
        return False
    _show("LLVM", True, f"{llvm}, from llvmlite {version('llvmlite')}")
    for file, path in paths.items():
        topic = file.removesuffix(".bc").upper()
        passed_over = [reason for reason in skipped if f"{os.sep}{file} " in reason]
        if path:
            _show(topic, True, path, *passed_over)
        else:
            install = f"install it with: {device_libraries.INSTALL_COMMAND}"
            _show(topic, False, f"only compiling {_USES[file]} needs {file}", *passed_over, install)
    return True


def _show_assembler() -> None:
    if programs := assemblers():
        _show("Asm", True, programs[0])
    else:
        _show(
            "Asm",
            False,
            "only inline assembly other than waits, barriers and nops needs llvm-mc",
            INSTALL_HELP,
        )


def _show_hip() -> None:
    try:
        gpus = connect()
        _show(
            "HIP",
            True,
            listed(f"GPU {device} is a {gpus.chip(device)}" for device in range(gpus.count)),
            gpus.path,
        )
    except Error as error:
        _show("HIP", False, error.message, error.help)


def _show_cache() -> None:
    folder = cache.directory()
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        advice = "all works without it, but more slowly; set LANEWISE_CACHE_DIR to a folder of your own"
        _show("Cache", False, f"{folder} cannot be written: {error.strerror}", advice)
        return
    count, size = cache.usage()
    _show(
        "Cache",
        True,
        f"{folder} holds {counted(count, 'file')}, {size / 2**20:.1f} of {cache.LIMIT_BYTES >> 20} MiB",
    )
