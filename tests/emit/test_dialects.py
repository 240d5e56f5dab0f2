"""A dialect is a record."""

import ast
from pathlib import Path

import pytest

import graphrift
from graphrift.emit import DIALECTS

ROOT = Path(graphrift.__file__).parent


def comparisons_with_a_name(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Compare(left, _, comparators):
                sides = [left, *comparators]
            case ast.Match(subject, cases):
                sides = [subject, *(case.pattern for case in cases)]
            case _:
                continue
        values = [getattr(inner, "value", None) for side in sides for inner in ast.walk(side)]
        named = any(isinstance(value, str) and value in DIALECTS for value in values)
        if named and any("dialect" in ast.unparse(side).lower() for side in sides):
            yield node.lineno


@pytest.mark.parametrize(
    "source",
    ["g.target.dialect != 'tf'", "dialect in ('torch', 'tf')", "match dialect:\n  case 'onnx': pass"],
)
def test_a_comparison_is_seen(source):
    assert list(comparisons_with_a_name(source)) == [1]


def test_no_code_asks_for_a_dialect_by_name():
    texts = {path: path.read_text() for path in ROOT.rglob("*.py")}
    found = [
        f"{path.relative_to(ROOT)}:{line}"
        for path, text in texts.items()
        if "dialect" in text
        for line in comparisons_with_a_name(text)
    ]
    assert not found, "ask the Dialect record for the property that matters"
