"""Changes to a graph, guided by its recorded values. Whether the result runs is for a worker to say."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphrift.cases.case import Feed
from graphrift.cases.eager import kinds
from graphrift.cases.eager.graph import Graph
from graphrift.fxtext.graph import Argument, Ref
from graphrift.ir.types import Array, require

Values: TypeAlias = Sequence[Mapping[str, Any]]


class Draft(NamedTuple):
    graph: Graph
    feeds: Sequence[Feed]


def pruned(draft: Draft) -> Draft:
    """Without what no output, write or check needs."""
    graph = draft.graph
    needed, nodes = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if node.name in needed or kinds.has_effect(node):
            needed.update(node.reads)
            nodes.append(node)
    inputs = {name: axes for name, axes in graph.inputs.items() if name in needed}
    bodies = {name for node in nodes for name in graph.bodies_of(node)}
    graph = replace(
        graph,
        inputs=inputs,
        nodes=nodes[::-1],
        constants={name: array for name, array in graph.constants.items() if name in needed},
        bodies={name: body for name, body in graph.bodies.items() if name in bodies},
        regions={node.op: graph.regions[node.op] for node in nodes if node.op in graph.regions},
    )
    return Draft(graph, [{name: feed[name] for name in inputs} for feed in draft.feeds])


def varying(graph: Graph) -> set[str]:
    """The values that depend on an input."""
    names = set(graph.inputs)
    for node in graph.nodes:
        if names.intersection(node.reads):
            names.add(node.name)
    return names


def removed(
    draft: Draft, values: Values, names: Collection[str], *, expose: bool = False, fold: bool = False
) -> Draft:
    """What the nodes computed becomes an input, or a constant if it was one in effect or with `fold`.

    With `expose`, what they read becomes an output. A node stays if its value is needed and cannot be fed.
    """
    graph, gone = draft.graph, set(names)
    for node in graph.nodes:
        takes_part = kinds.base(node.op) in ("item", "getitem") and node.reads
        if takes_part and node.reads[0] in gone and values[0][node.reads[0]] is None:
            gone.add(node.name)
    outputs = [name for name in graph.outputs if name not in gone]
    if expose:
        read = {name for node in graph.nodes if node.name in gone for name in node.reads}
        computed = (node.name for node in graph.nodes if node.name in read - gone)
        outputs += [name for name in computed if _is_array(values, name) and name not in outputs]

    depends = varying(graph)
    inputs, constants = dict(graph.inputs), dict(graph.constants)
    feeds = [dict(feed) for feed in draft.feeds]
    literals: dict[str, Argument] = {}
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        name, seen = node.name, [row[node.name] for row in values]
        if name not in needed and (name in gone or not kinds.has_effect(node)):
            continue
        same = all(np.array_equal(value, seen[0]) for value in seen[1:])
        if name in gone and _is_array(values, name):
            if same and (fold or name not in depends or _is_shape(graph, seen[0])):
                constants[name] = seen[0]
                continue
            require(len({array.ndim for array in seen}) == 1, "its rank varies")
            inputs[name] = [
                axis for axis, sizes in enumerate(zip(*(a.shape for a in seen))) if len({*sizes}) > 1
            ]
            for feed, array in zip(feeds, seen):
                feed[name] = array
        elif name in gone and same and seen[0] is not None:
            literals[name] = seen[0]
        else:
            needed.update(node.reads)
            nodes.append(node)
    nodes = [node.substituted(literals) for node in reversed(nodes)]
    require(len(nodes) < len(graph.nodes), "nothing is removed")
    return Draft(replace(graph, inputs=inputs, constants=constants, nodes=nodes, outputs=outputs), feeds)


def _is_array(values: Values, name: str) -> bool:
    return isinstance(values[0][name], np.ndarray)


def _is_shape(graph: Graph, array: Array) -> bool:
    """TensorFlow passes sizes and axes as tensors, which most compilers need to be constant."""
    return graph.dialect == "tf" and array.dtype == np.int32 and array.ndim <= 1 and array.size <= 8


def bypassed(draft: Draft, values: Values, names: Collection[str], choice: int = 0) -> Draft:
    """Each node that has an operand of its own type is replaced by it."""

    def signature(name: str) -> object:
        return _is_array(values, name) and [(row[name].dtype, row[name].shape) for row in values]

    graph = draft.graph
    stand_ins: dict[str, str] = {}
    for node in graph.nodes:
        if node.name in names and _is_array(values, node.name):
            alike = [name for name in node.reads if signature(name) == signature(node.name)]
            if len(alike) > choice:
                stand_ins[node.name] = stand_ins.get(alike[choice], alike[choice])
    require(stand_ins, "no operand has the type of the result")
    references: dict[str, Argument] = {name: Ref(other) for name, other in stand_ins.items()}
    nodes = [node.substituted(references) for node in graph.nodes if node.name not in stand_ins]
    computed = {node.name for node in nodes}
    outputs = dict.fromkeys(stand_ins.get(name, name) for name in graph.outputs)
    return Draft(replace(graph, nodes=nodes, outputs=[n for n in outputs if n in computed]), draft.feeds)


def shrunk(draft: Draft, old: int, new: int) -> Draft:
    """Every axis of one size cropped to another, and every whole number that spells that size changed."""

    def cropped(array: Array) -> Array:
        if _is_shape(draft.graph, array) and old in array:
            return np.where(array == old, new, array).astype(array.dtype)
        return np.array(array[tuple(slice(new if size == old else None) for size in array.shape)])

    graph = draft.graph
    nodes = [
        node.mapped(lambda leaf: new if type(leaf) is int and leaf == old else leaf)
        if kinds.counts(node)
        else node
        for node in graph.nodes
    ]
    constants = {name: cropped(array) for name, array in graph.constants.items()}
    feeds = [{name: cropped(array) for name, array in feed.items()} for feed in draft.feeds]
    return Draft(replace(graph, nodes=nodes, constants=constants), feeds)
