"""Variants of a generated graph that no cut can say. Each has a key, its words, and those for the variant."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.ir.types import Invalid
from graphrift.triage.variants import INNER_AXIS


def of_graph(case: GraphCase) -> Iterator[tuple[str, str, str, GraphCase]]:
    if len(case.graph.nodes) > 1 and (other := _over_last_axes(case)):
        yield *INNER_AXIS, other
    if not DIALECTS[case.dialect].onnx_model and (other := _with_constants_outside(case)):
        yield "body", "when its body makes a constant tensor", "when that is made outside", other


def _over_last_axes(case: GraphCase) -> GraphCase | None:
    editor, types = case.editor(), case.graph.types
    for node in case.graph.nodes:
        rank = types[node.inputs[0] or ""].rank if node.op.startswith("reduce_") else 0
        if rank > 1 and list(node.attrs.get("axes") or ()) not in ([-1], [rank - 1]):
            editor.change(node, attrs={**node.attrs, "axes": (-1,)})
    with suppress(Invalid):
        return case.edited(editor) if tuple(editor.nodes) != case.graph.nodes else None
    return None


def _with_constants_outside(case: GraphCase) -> GraphCase | None:
    """The same graph, in a program whose bodies close over their constants."""
    tree, moved = ast.parse(case.program().source), False
    for outer in [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)]:
        for body in [each for each in outer.body if isinstance(each, ast.FunctionDef)]:
            constants = list(filter(_makes_a_constant, body.body))
            body.body = [statement for statement in body.body if statement not in constants]
            outer.body[:0], moved = constants, moved or bool(constants)
    other = replace(case)
    vars(other)["_program"] = replace(case.program(), source=f"{ast.unparse(tree)}\n")
    return other if moved else None


def _makes_a_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and ast.unparse(statement.value).startswith("torch.tensor(")
