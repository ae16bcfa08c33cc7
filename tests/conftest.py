import os
import signal
from collections import Counter

import pytest
from support import ROOT, missing

from lanewise import Error
from lanewise.machine_code.assembler import INSTALL_HELP

# The tests would otherwise push the user's own entries out of the cache.
os.environ.setdefault("LANEWISE_CACHE_DIR", str(ROOT / "build" / "cache"))
os.environ.setdefault("TRITON_CACHE_DIR", str(ROOT / "build" / "triton"))
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Lanewise itself asks for an assembler, in any test whose kernel has inline assembly."""
    try:
        return (yield)
    except Error as error:
        if error.help == INSTALL_HELP:
            missing("the program llvm-mc-22")
        raise


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])
    )
    if reasons:
        terminalreporter.section("left out")
        for reason, count in reasons.most_common():
            terminalreporter.line(f"{count:5}  {reason}")
        terminalreporter.line("A whole file counts as one. CONTRIBUTING.md says how to get each reference.")
