"""A seeded sample of somebody else's Triton tests: with cold caches, with warm ones, and in Triton's interpreter.

    python benchmarks/triton_suite.py gfx942 300 path/to/triton/python/test/unit/language/test_core.py

Further arguments go to pytest. All times are CPU time, with that of LLVM's worker processes.
This file is also the pytest plugin that samples and times.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

_spent, _tests = Counter(), {}


def workers_seconds():
    """With those that have been replaced."""
    import psutil

    return sum(os.times()[2:4]) + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def _time_calls(owner, name):
    function = getattr(owner, name)

    def timed(*args, **kwargs):
        start = time.process_time()
        try:
            return function(*args, **kwargs)
        finally:
            _spent[name] += time.process_time() - start

    setattr(owner, name, timed)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if os.environ["SAMPLE_RUN"] != "cold":  # The interpreter collects other cases, so a seed would not do.
        chosen, _ = json.loads(Path(os.environ["SAMPLE_RESULTS"]).with_stem("cold").read_text())
        items[:] = [item for item in items if item.nodeid in chosen]
    else:
        chosen = random.Random(1).sample(range(len(items)), min(len(items), int(os.environ["SAMPLE_SIZE"])))
        items[:] = [items[number] for number in sorted(chosen)]
        import triton.compiler

        from lanewise.simulator.launch import api

        _time_calls(triton.compiler, "compile")
        _time_calls(api, "loaded")
        _spent["workers"] = -workers_seconds()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    start = time.process_time()
    try:
        return (yield)
    finally:
        item.user_properties.append(("seconds", time.process_time() - start))


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        _tests[report.nodeid] = report.outcome, dict(report.user_properties).get("seconds", 0)


def pytest_sessionfinish():
    _spent["workers"] += workers_seconds()
    Path(os.environ["SAMPLE_RESULTS"]).write_text(json.dumps([_tests, _spent]))


def run(label, size, folder, arguments, **environment):
    results = Path(folder, f"{label}.json")
    paths = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment |= {"SAMPLE_RUN": label, "SAMPLE_SIZE": size, "SAMPLE_RESULTS": results, "PYTHONPATH": paths}
    environment |= {"TRITON_CACHE_DIR": f"{folder}/triton", "LANEWISE_CACHE_DIR": f"{folder}/lanewise"}
    command = [sys.executable, "-m", "pytest", "-p", "triton_suite", "-q", "--tb=no", *arguments]
    subprocess.run(command, env=os.environ | environment, stdout=subprocess.DEVNULL)
    tests, spent = json.loads(results.read_text())
    print(f"{label}: {dict(Counter(outcome for outcome, _ in tests.values()))}", flush=True)
    return tests, spent


def main(chip, size, *arguments):
    ours = ["--lanewise", chip, *arguments]
    with tempfile.TemporaryDirectory() as folder:
        tests, spent = run("cold", size, folder, ours)
        print(
            *(f"  failed: {name}\n" for name, (outcome, _) in tests.items() if outcome == "failed"),
            sep="",
            end="",
        )
        building = spent["loaded"] + spent["workers"]
        print(
            f"  Triton's compiler {spent['compile']:.1f} s; our reading and JIT {building:.1f} s, "
            f"{spent['workers']:.1f} s of it in LLVM: {building / spent['compile']:.2f}x"
        )
        warm, _ = run("warm", size, folder, ours)
        on_host = ["--device", "cpu"] if any("unit/language" in each for each in arguments) else []
        peer, _ = run("interpreter", size, folder, [*on_host, *arguments], TRITON_INTERPRET="1")
    both = [name for name in warm.keys() & peer.keys() if warm[name][0] == peer[name][0] == "passed"]
    seconds, peers = (sum(tests[name][1] for name in both) for tests in (warm, peer))
    print(f"the {len(both)} that both pass: {seconds:.1f} s warm, {peers:.1f} s in the interpreter")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[3:] else print(
        "left out, as it needs a suite:", __doc__.split("\n\n")[1].strip()
    )
