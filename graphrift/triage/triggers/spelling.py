"""Variants that write the same generated graph as other Python."""

import ast
import re
from collections.abc import Iterator

from graphrift.cases.generated import GraphCase
from graphrift.triage.triggers.variant import Variant

# Of a slice: both, the start, or the end. With the wrong one, the eager program disagrees.
_BOUNDS = (("None, None", "0, 1000"), ("None", "0"), ("None", "1000"))


def of_spelling(case: GraphCase) -> Iterator[Variant]:
    source = case.program().source
    if outside := _with_constants_outside(source):
        words, right = "when its body makes a constant tensor", "when that is made outside"
        yield Variant("body", words, right, case.respelled(outside), fragile=False)
    for bounds, numbers in _BOUNDS:
        if (written := re.sub(rf", {bounds}, (?=\d)", f", {numbers}, ", source)) != source:
            words, right = "when an argument is None", "with a number in its place"
            yield Variant("spelling", words, right, case.respelled(written), fragile=False)


def _with_constants_outside(source: str) -> str:
    """With bodies that close over their constants. Empty if none makes one."""
    tree, moved = ast.parse(source), False
    for outer in [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)]:
        for body in [each for each in outer.body if isinstance(each, ast.FunctionDef)]:
            constants = list(filter(_makes_a_constant, body.body))
            body.body = [statement for statement in body.body if statement not in constants]
            outer.body[:0], moved = constants, moved or bool(constants)
    return f"{ast.unparse(tree)}\n" if moved else ""


def _makes_a_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and ast.unparse(statement.value).startswith("torch.tensor(")
