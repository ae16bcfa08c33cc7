import os
from collections import Counter

from support import ROOT

# The tests would otherwise push the user's own entries out of the cache.
os.environ.setdefault("LANEWISE_CACHE_DIR", str(ROOT / "build" / "cache"))
os.environ.setdefault("TRITON_CACHE_DIR", str(ROOT / "build" / "triton"))


def pytest_terminal_summary(terminalreporter):
    reasons = Counter(
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])
    )
    if reasons:
        terminalreporter.section("left out")
        for reason, count in reasons.most_common():
            terminalreporter.line(f"{count:5}  {reason}")
        terminalreporter.line("A whole file counts as one. CONTRIBUTING.md says how to get each reference.")
