"""Imports point one way."""

import ast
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
    "emit",
    "ops",
    "numerics ir fxtext",
    "errors text __init__",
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
