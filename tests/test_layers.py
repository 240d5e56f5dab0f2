"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import graphrift

# From the top down. A module may import its own layer and those below it.
LAYERS = [
    "__main__ pytest_plugin cli testing strategies plugin",
    "conformance",
    "campaign",
    "loaders",
    "reports",
    "triage",
    "generators",
    "oracles",
    "extensions",
    "runner",
    "routes",
    "cases",
    "reduction",
    "emit",
    "ops",
    "numerics ir fxtext",
    "errors progress text __init__",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}
ROOT = Path(graphrift.__file__).parent


@pytest.mark.parametrize("package", sorted({path.relative_to(ROOT).parts[0] for path in ROOT.rglob("*.py")}))
def test_imports_point_down(package):
    for path in [ROOT / package] if package.endswith(".py") else (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("graphrift."):
                imported = node.module.split(".")[1]
                assert DEPTH[imported] >= DEPTH[package.removesuffix(".py")], f"{path} imports {node.module}"


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count too."""
    paths = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")
    }
    paths = {module.removesuffix(".__init__"): path for module, path in paths.items()}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in paths else node.module for name in names)

    graph = {module: set(imported(path)) & set(paths) for module, path in paths.items()}
    assert "graphrift.cases.onnx_model" in graph["graphrift.cases.generated"]
    TopologicalSorter(graph).prepare()  # Raises CycleError, which names the circle.
