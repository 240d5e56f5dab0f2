"""A generated graph as a cut and back, and the edits that only its format has."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from graphrift.cases.case import Feed
from graphrift.cases.graph_edits import GraphEditor
from graphrift.ir.graph import Graph, Node
from graphrift.ir.types import NUMPY, Array, TensorType, dtype_of, require, type_of
from graphrift.ops import REGISTRY, Alias
from graphrift.reduction import cut as cuts
from graphrift.reduction.nodes import USUAL_WRITES, plainer
from graphrift.reduction.search import all_then_each
from graphrift.reduction.tensors import cast

Ideas: TypeAlias = Iterator[tuple[Hashable, GraphEditor]]

_USUAL: dict[str, Any] = {"outside": False, "spelling": 0}


def whole(graph: Graph, feeds: Sequence[Feed]) -> cuts.Cut:
    nodes = [
        cuts.Node(
            place,
            node.op,
            [name for name in node.inputs if name],
            node.outputs,
            [key for key in node.attrs if key in REGISTRY[node.op].defaults],
            {inner.op for body in node.bodies().values() for inner in body.walk()},
            REGISTRY[node.op].alias is Alias.WRITES,
            arity=len(node.inputs),
        )
        for place, node in enumerate(graph.nodes)
    ]
    symbols = {
        name: {axis: dim for axis, dim in enumerate(type_.shape, -type_.rank) if isinstance(dim, str)}
        for name, type_ in graph.types.items()
    }
    return cuts.Cut(nodes, graph.outputs, feeds, graph.constants, symbols)


def rebuilt(editor: GraphEditor, cut: cuts.Cut) -> GraphEditor:
    before = editor.nodes
    editor.nodes = [_changed(before[node.place], node) for node in cut.nodes]
    gone = set(range(len(before))) - {node.place for node in cut.nodes}
    editor.feeds, editor.constants = [dict(feed) for feed in cut.feeds], dict(cut.constants)
    editor.types |= {name: type_of(array) for name, array in cut.constants.items()}
    for name, array in cut.feeds[0].items():
        editor.types[name] = TensorType(dtype_of(array), cut.shape(name))
        if dtype_of(array) == "bfloat16":
            editor.feed_through_cast(name, [feed.pop(name) for feed in editor.feeds], cut.shape(name))
    for old_name, new_name in cut.aliases.items():
        editor.reroute(old_name, new_name)
    for old, new in cut.sizes.items():
        editor.respell(old, new)
    editor.expose(cut.outputs)
    # bfloat16 enters and leaves a graph through casts, so cutting one of those only puts another there.
    only_casts = gone and all(before[place].op == "cast" for place in gone)
    require(not only_casts or len(editor.nodes) < len(before), "nothing goes")
    return editor


def _changed(node: Node, change: cuts.Node) -> Node:
    op, inputs = change.usual or node.op, node.inputs[change.operands]
    kept = set(REGISTRY[op].defaults if change.usual else node.attrs) - set(change.omitted)
    attrs = {key: value for key, value in node.attrs.items() if key in kept}
    attrs |= {key: tuple(value) if isinstance(value, list) else value for key, value in change.given.items()}
    if not change.given and (op, inputs, len(attrs)) == (node.op, node.inputs, len(node.attrs)):
        return node  # The same object, so that its values are not computed again.
    return replace(node, op=op, inputs=inputs, attrs=attrs, spelling=0 if change.usual else node.spelling)


def simpler_bodies(fresh: Callable[[], GraphEditor]) -> Ideas:
    """A branch, or one trip of a loop, in the place of its control flow. Or a body with a node less, or
    with a negation for a node: where the control flow is at fault, any operator inside it shows that."""
    bodies = [(node, key, body) for node in fresh().nodes for key, body in node.bodies().items()]
    for node, key, body in bodies:
        if REGISTRY[node.op].family == "mapping":
            yield from _on_single_rows(fresh, node, body)
        else:
            yield (node.outputs, key), (inlined := _inlined(fresh(), node, body))
            if not (graph := inlined.graph()).inputs and graph.constants:  # Only its condition was one.
                yield (node.outputs, key, "fed"), _inlined(fresh(), node, body).as_input(min(graph.constants))
        # A wrong number of trips shows in the counter, whatever the body does.
        if (counters := list(node.outputs[len(body.outputs) :])) and fresh().outputs != counters:
            yield (node.outputs, "counter"), fresh().expose(counters)
    for node, key, body in bodies:
        for inner in body.nodes:
            for source in filter(None, inner.inputs):
                if len(inner.outputs) == 1 and body.types[source] == body.types[inner.outputs[0]]:
                    thin = GraphEditor(body, [dict.fromkeys(body.inputs, np.zeros(0))], {})
                    thin.nodes.remove(inner)
                    if len(thin.reroute(inner.outputs[0], source).outputs) == len(body.outputs):
                        graph = replace(thin.graph(), inputs=body.inputs, types=body.types)
                        edited = fresh().change(node, attrs={**node.attrs, key: graph})
                        yield (node.outputs, key, inner.outputs, source), edited
                    if inner.op != "neg" and body.types[source].dtype in REGISTRY["neg"].dtypes:
                        usual = Node("neg", (source,), inner.outputs)
                        graph = replace(
                            body, nodes=tuple(usual if one is inner else one for one in body.nodes)
                        )
                        graph = replace(graph.pruned(), inputs=body.inputs, types=body.types)
                        edited = fresh().change(node, attrs={**node.attrs, key: graph})
                        yield (node.outputs, key, inner.outputs, source, "neg"), edited


def _on_single_rows(fresh: Callable[[], GraphEditor], node: Node, body: Graph) -> Ideas:
    """One call of a body that is called for each row."""
    axes = node.attrs.get("in_axes", (None, 0))
    mapped = [(place, axis) for place, axis in enumerate(axes) if axis is not None]
    for index in range(fresh().types[node.inputs[mapped[0][0]] or ""].sizes[mapped[0][1]]):
        editor, inputs = fresh(), list(node.inputs)
        for place, axis in mapped:
            row = editor.fresh_name("v")
            select = Node("select", (inputs[place],), (row,), {"axis": axis, "index": index})
            editor.nodes.insert(editor.nodes.index(node), select)
            inputs[place] = row
        call = replace(node, inputs=tuple(inputs))
        editor.nodes[editor.nodes.index(node)] = call
        yield (node.outputs, "row", index), _inlined(editor, call, body)


def _inlined(editor: GraphEditor, node: Node, body: Graph) -> GraphEditor:
    place = editor.nodes.index(node)
    editor.nodes[place : place + 1] = body.nodes
    editor.types |= body.types
    editor.constants |= body.constants
    # A body's last inputs are the node's last operands. One before those is a counter.
    operands = dict(zip(reversed(body.inputs), reversed(node.inputs)))
    for name in body.inputs:
        if operand := operands.get(name):
            editor.reroute(name, operand)
        else:
            editor.set_constant(name, np.array(node.attrs.get("start", 0), body.types[name].dtype))
    counters = node.outputs[len(body.outputs) :]
    editor.outputs = [name for name in editor.outputs if name not in counters] or [node.outputs[0]]
    for result, inner in zip(node.outputs, body.outputs):
        editor.reroute(result, operands.get(inner) or inner)
    return editor


def usual_style(fresh: Callable[[], GraphEditor]) -> Ideas:
    editor = fresh()
    unusual = [(node.outputs, key) for node in editor.nodes for key in _USUAL if getattr(node, key)]
    for some in all_then_each([*editor.style, *unusual]):
        if some == ("opset",) and "ir_3" in editor.style:  # No real file has today's opset in that version.
            continue
        plain = fresh().with_style(**{key: None for key in editor.style if key in some})
        plain.nodes = [
            replace(node, **{key: _USUAL[key] for key in _USUAL if (node.outputs, key) in some})
            for node in plain.nodes
        ]
        yield ("style", *some), plain


def usual_writes(fresh: Callable[[], GraphEditor]) -> Ideas:
    """A `fill_` for a write that only has to happen, or else an `add_` if it has to read its target too."""
    nodes = fresh().nodes
    for node in nodes if len(nodes) > 1 else ():
        for op in plainer(node.op, USUAL_WRITES) if REGISTRY[node.op].alias is Alias.WRITES else ():
            editor, target = fresh(), node.inputs[0] or ""
            editor.set_constant(one := editor.fresh_name("c"), np.ones((), NUMPY[editor.types[target].dtype]))
            yield (
                ("write", node.outputs, op),
                editor.change(node, op=op, inputs=(target, one), attrs={}, spelling=0),
            )


def usual_types_in_bodies(fresh: Callable[[], GraphEditor]) -> Ideas:
    """A body has types of its own, where a change of the inputs' dtype does not reach."""
    graph = fresh().graph()
    carried = {
        type_.dtype
        for node in graph.nodes
        for body in node.bodies().values()
        for type_ in body.types.values()
    }
    for old in sorted(carried & {graph.types[name].dtype for name in fresh().leaves} - {"float32", "bool"}):
        yield ("types in bodies", old), in_float32(old, fresh())


def in_float32(old: str, editor: GraphEditor) -> GraphEditor:
    """With that in the place of a dtype, in all bodies too."""
    feeds = [_as_float32(old, feed) for feed in editor.feeds]
    return GraphEditor(_retyped(old, editor.graph()), feeds, editor.values)


def _as_float32(old: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: cast("float32", name, x) if dtype_of(x) == old else x for name, x in arrays.items()}


def _retyped(old: str, graph: Graph) -> Graph:
    nodes = tuple(
        replace(
            node, attrs={**node.attrs, **{key: _retyped(old, body) for key, body in node.bodies().items()}}
        )
        for node in graph.nodes
    )
    types = {name: TensorType("float32", t.shape) if t.dtype == old else t for name, t in graph.types.items()}
    return replace(graph, nodes=nodes, types=types, constants=_as_float32(old, graph.constants))


def without_bfloat16(editor: GraphEditor) -> Ideas:
    """It lives between casts, where a change of the inputs' dtype does not reach."""
    if nodes := [node for node in editor.nodes if any(value == "bfloat16" for value in node.attrs.values())]:
        for node in nodes:
            editor.change(node, attrs={k: "float32" if v == "bfloat16" else v for k, v in node.attrs.items()})
        for name in [name for name in editor.constants if editor.types[name].dtype == "bfloat16"]:
            editor.set_constant(name, editor.constants[name].astype(np.float32))
        yield "without bfloat16", editor
