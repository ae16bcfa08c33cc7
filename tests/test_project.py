"""The layers of the source, and the docs."""

import ast
import re
import runpy
from collections import Counter
from functools import cache

import pytest
from support import ROOT

PACKAGE = ROOT / "src" / "lanewise"
FRONT = {"ir", "hardware", "dialects", "target"}
LOWERING = FRONT | {"passes", "llvmir", "cache", "abi", "worker", "program", "progress", "machine_code"}
ENGINES = LOWERING | {"runtime", "codegen", "simulator", "language"}
MAY_IMPORT = {
    "ir": {"hardware"},
    "hardware": set(),
    "progress": set(),
    "target": {"ir", "hardware"},
    "machine_code": {"ir", "hardware"},
    "dialects": {"ir", "hardware"},
    "passes": FRONT,
    "llvmir": FRONT,
    "language": FRONT,
    "cache": {"ir"},
    "abi": {"ir", "hardware", "dialects"},
    "worker": {"ir"},
    "runtime": {"ir", "hardware", "abi", "cache"},
    "program": FRONT | {"passes", "llvmir", "cache", "abi"},
    "codegen": LOWERING | {"runtime"},
    "simulator": LOWERING | {"codegen"},
    "kernels": ENGINES,
    "report": ENGINES,
    "verification": ENGINES,
    "triton": ENGINES,
    "runner": LOWERING | {"simulator"},
    "examples": set(),
    "cli": ENGINES | {"kernels", "report", "runner", "examples"},
}


SIMULATOR = PACKAGE / "simulator"
# The simulator's rooms. All may import its loose files, which import no room.
ROOMS = {
    "graph": set(),
    "checks": {"graph"},
    "instructions": {"graph", "checks"},
    "frontends": {"graph", "checks", "instructions"},
    "host": {"graph", "checks", "instructions"},
    "launch": {"graph", "checks", "instructions", "frontends", "host"},
}


def imported_layers(path, package="lanewise."):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.removeprefix(package).split(".")[0] for name in names if name.startswith(package))


def test_each_layer_imports_only_those_below_it():
    found = {}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if wrong := set(imported_layers(path)) - MAY_IMPORT[layer] - {layer}:
            found[str(path.relative_to(PACKAGE))] = wrong
    assert found == {}


def test_each_room_of_the_simulator_imports_only_those_before_it():
    found = {}
    for path in SIMULATOR.rglob("*.py"):
        room = path.relative_to(SIMULATOR).parts[0]
        rooms = set(imported_layers(path, "lanewise.simulator.")) & set(ROOMS)
        if wrong := rooms - ROOMS.get(room, set()) - {room}:
            found[str(path.relative_to(SIMULATOR))] = wrong
    assert found == {}
    assert len(list(SIMULATOR.glob("*.py"))) <= 6
    assert {path.parent.name for path in SIMULATOR.glob("*/__init__.py")} == set(ROOMS)


def test_no_two_modules_or_classes_of_the_simulator_share_a_name():
    paths = [path for path in SIMULATOR.rglob("*.py") if path.stem != "__init__"]
    classes = [re.findall(r"(?m)^class _?(\w+)", path.read_text(encoding="utf-8")) for path in paths]
    for names in ([path.stem for path in paths], [name for each in classes for name in each]):
        assert [name for name, count in Counter(names).items() if count > 1] == []


def test_generated_pages_are_fresh():
    pages = runpy.run_path(str(ROOT / "docs" / "generate" / "pages.py"))["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text] == []


@cache
def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda path: path.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors(path)] == []
