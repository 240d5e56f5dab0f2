"""Variants that write the same generated graph as other Python."""

import ast
import re
from collections.abc import Iterator

from graphrift.cases.generated import GraphCase
from graphrift.triage.triggers.variant import Variant


def of_spelling(case: GraphCase) -> Iterator[Variant]:
    source = case.program().source
    if outside := _with_constants_outside(source):
        words, right = "when its body makes a constant tensor", "when that is made outside"
        yield Variant("body", words, right, case.respelled(outside), fragile=False)
    if (from_zero := re.sub(r", None, (?=\d)", ", 0, ", source)) != source:  # The start of a slice.
        words, right = "when an argument is None", "with 0 in its place"
        yield Variant("spelling", words, right, case.respelled(from_zero), fragile=False)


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
