"""Slips that ONNX Runtime overlooks, but that would mislead every other tool and our own evaluation."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, ModelProto

from graphrift.cases.onnx_model import lean, protos
from graphrift.ir.types import Invalid

# What ONNX Runtime refuses too.
_FATAL = re.compile(r"topologically sorted|(inconsistent|unsupported) type|elem type differs|opset_import")


def mend(model: ModelProto) -> tuple[list[str], dict[str, str]]:
    """What was changed, and the checker's message for each flaw that is left, by its kind.

    Raises `Invalid` for a model that nothing loads.
    """
    changes: list[str] = []
    left = _flaws(model)
    for symptom, change in _MENDS:
        if any(re.search(symptom, text) for text in left.values()):
            changes += change(model)
            left = _flaws(model)
    if fatal := next(filter(_FATAL.search, left.values()), None):
        raise Invalid(fatal)
    return changes, left


def _flaws(model: ModelProto) -> dict[str, str]:
    return {kind: str(error).strip() for kind, error in lean.flaws(model)}


def _sort(model: ModelProto) -> Iterator[str]:
    graphs = [
        model.graph,
        *(body for node in protos.walk(model.graph.node) for body in protos.bodies(node).values()),
    ]
    for graph in reversed(graphs):
        _sort_nodes(graph)
    yield "its nodes are out of order, and were sorted"


def _sort_nodes(graph: GraphProto) -> None:
    makers = {name: place for place, node in enumerate(graph.node) for name in node.output}
    needs = [[makers[name] for name in protos.reads(node) if name in makers] for node in graph.node]
    try:
        nodes = [
            protos.copy(graph.node[place])
            for place in TopologicalSorter(dict(enumerate(needs))).static_order()
        ]
    except CycleError:
        raise Invalid("its nodes form a cycle") from None
    del graph.node[:]
    graph.node.extend(nodes)


def _import_domains(model: ModelProto) -> Iterator[str]:
    used = {node.domain for node in protos.walk(model.graph.node) if not protos.is_standard(node)}
    for domain in sorted(used - {opset.domain for opset in model.opset_import}):
        model.opset_import.add(domain=domain, version=1)
        yield f"it does not import the domain {domain}, so version 1 is taken"


def _forget_shapes(model: ModelProto) -> Iterator[str]:
    """An optimizer is entitled to believe them."""
    del model.graph.value_info[:]
    if any("differ in" in text for text in _flaws(model).values()):
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
    yield "it declares shapes that its values do not have, and those declarations were dropped"


_MENDS = (
    ("topologically sorted", _sort),
    ("No opset import for domain", _import_domains),
    ("existing shape differ in", _forget_shapes),
)
