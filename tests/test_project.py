"""The layers of the source, and the docs."""

import ast
import re
import runpy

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
    "abi": {"ir", "dialects"},
    "worker": {"ir"},
    "runtime": {"ir", "abi", "cache"},
    "program": FRONT | {"passes", "llvmir", "cache", "abi"},
    "codegen": LOWERING | {"runtime"},
    "simulator": LOWERING | {"codegen"},
    "kernels": ENGINES,
    "report": ENGINES,
    "triton": ENGINES,
    "runner": LOWERING | {"simulator"},
    "cli": ENGINES | {"kernels", "report", "runner"},
}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("lanewise."))


def test_each_layer_imports_only_those_below_it():
    found = {}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if wrong := set(imported_layers(path)) - MAY_IMPORT[layer] - {layer}:
            found[str(path.relative_to(PACKAGE))] = wrong
    assert found == {}


def test_generated_pages_are_fresh():
    pages = runpy.run_path(str(ROOT / "docs" / "generate" / "pages.py"))["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text] == []


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda path: path.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
