"""pytest --lanewise gfx942. Every run of pytest loads this, so it imports the rest only for that flag."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Generator
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Protocol, Unpack

import pytest

import lanewise.triton
from lanewise.triton.options import Options, add_flags, from_flags

if TYPE_CHECKING:
    from lanewise.triton.state import Tally

_PREFIX = "lanewise-"
_USUAL_CHIPS = ("gfx942", "gfx950", "gfx1100", "gfx1201")
_TALLY = pytest.StashKey["Tally"]()


class _Worker(Protocol):
    config: pytest.Config


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest rewrites the asserts of a plugin's whole package, which would add seconds to a first launch.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("lanewise")
    group = parser.getgroup("lanewise", "a simulated AMD GPU for Triton and torch")
    group.addoption("--lanewise", metavar="CHIP", help="run all tests as on this chip, such as gfx942")
    add_flags(group.addoption, _PREFIX)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Suites look for their GPU as they are imported, even in conftest.py."""
    _activate(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    options = ", ".join(f"{name}=" for name in Options.__annotations__)
    config.addinivalue_line("markers", f"lanewise(chip, {options}): the simulated GPU of this test")
    _activate(config, config.option)  # A conftest.py that names this plugin loads it after the hook above.


def _activate(config: pytest.Config, flags: object) -> None:
    if _TALLY in config.stash or not (chip := getattr(flags, "lanewise", None)):
        return
    from lanewise.ir.diagnostics import Error

    stack = ExitStack()
    try:
        config.stash[_TALLY] = stack.enter_context(_device(chip, from_flags(flags, _PREFIX)))
    except Error as error:
        raise pytest.UsageError(f"--lanewise: {str(error).removeprefix('error: ')}") from None
    config.add_cleanup(stack.close)


def _device(chip: str, options: Options) -> AbstractContextManager[Tally]:
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        from lanewise.worker import core_count

        options.setdefault("threads", max(1, core_count() // int(workers)))
    return lanewise.triton.device(chip, **options)


def _only_options(chip: str | None = None, **options: Unpack[Options]) -> Options:
    return options


def _chip_of(test: pytest.Item) -> str | None:
    for marker in test.iter_markers("lanewise"):
        if chip := marker.args[0] if marker.args else marker.kwargs.get("chip"):
            return str(chip)
    return test.config.getoption("lanewise") or None


@pytest.fixture(autouse=True)
def _lanewise_marker(request: pytest.FixtureRequest) -> Generator[None]:
    """Without a chip the marker does nothing, so that the same suite runs on a real GPU."""
    with ExitStack() as stack:
        if (markers := list(request.node.iter_markers("lanewise"))) and (chip := _chip_of(request.node)):
            options = from_flags(request.config.option, _PREFIX)
            for marker in reversed(markers):
                kinds = marker.kwargs.get("ignore", ())
                ignored = {*options.get("ignore", ()), *([kinds] if isinstance(kinds, str) else kinds)}
                options = _only_options(**{**options, **marker.kwargs, "ignore": ignored})
            stack.enter_context(_device(chip, options))
        yield


@pytest.fixture
def chip(request: pytest.FixtureRequest) -> str:
    """The chip of --lanewise or of the test's marker. Without one, each of four common chips in turn."""
    return getattr(request, "param", None) or _chip_of(request.node) or _USUAL_CHIPS[0]


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # A suite's own fixture or parameter of that name comes last in this list.
    definitions = metafunc._arg2fixturedefs.get("chip")
    is_ours = definitions and definitions[-1].func.__module__ == __name__
    if is_ours and not _chip_of(metafunc.definition) and not any("chip" in c.params for c in metafunc._calls):
        metafunc.parametrize("chip", _USUAL_CHIPS, indirect=True)


def pytest_report_header(config: pytest.Config) -> list[str]:
    return [f"lanewise: simulating {config.getoption('lanewise')}"] if _TALLY in config.stash else []


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Under xdist, each worker sends its tally home."""
    if (tally := session.config.stash.get(_TALLY, None)) and hasattr(session.config, "workeroutput"):
        session.config.workeroutput["lanewise"] = tally.launches, dict(tally.faults), tally.spills


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: _Worker) -> None:
    if sent := getattr(node, "workeroutput", {}).pop("lanewise", None):
        from lanewise.triton.state import Tally

        launches, faults, spills = sent
        node.config.stash[_TALLY].add(Tally(launches, Counter(faults), spills))


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if tally := config.stash.get(_TALLY, None):
        terminalreporter.section(f"lanewise on {config.getoption('lanewise')}")
        for line in tally.lines():
            terminalreporter.line(line)
