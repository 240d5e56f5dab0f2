"""Loads a printed FX graph. The text is parsed, and only listed operators are called."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from graphrift.cases import limits
from graphrift.cases.eager import source
from graphrift.fxtext import FxGraph, FxNode, read_fx_file, read_fx_graphs
from graphrift.ir.types import Array, Invalid, TensorType
from graphrift.loaders import eager_inputs
from graphrift.loaders.eager_loading import Model, given_feeds, loaded
from graphrift.loaders.fx_conversion import convert, fed_type, tensor_type
from graphrift.loaders.inputs import read_arrays
from graphrift.loaders.loading import FileError, Loaded, Request
from graphrift.reports.listing import ListedNode, Listing
from graphrift.runner.workers import Workers


def survey(request: Request) -> None:
    model = _model(request)
    types = model.types
    if given_feeds(request, model) is None:
        try:
            eager_inputs.require_small(types, eager_inputs.plans(types, request.shapes, {}, "torch")[0])
        except limits.TooLarge as error:
            raise FileError(request.path, f"is too large: {error}") from error


def load(request: Request, workers: Workers) -> Loaded:
    return loaded(request, _model(request), workers)


def _model(request: Request) -> Model:
    fx = read_fx_file(request.path)
    if not fx.complete:
        raise FileError(request.path, f"the graph is not complete: {_gap(fx)}; `graphrift inspect` lists it")
    attributes = [node for node in fx.nodes if node.kind == "get_attr" and tensor_type(node.annotation)]
    sizes = {node.name for node in fx.placeholders if node.annotation and node.annotation.symbol}
    fed = [node for node in (*fx.placeholders, *attributes) if node.name not in sizes]
    types = _types(request, fed)
    try:
        return Model(
            convert(fx, types, {}, request.outputs, source.is_listed),
            {name: fed_type(type_) for name, type_ in types.items()},
        )
    except Invalid as error:
        raise FileError(request.path, str(error)) from error


def _gap(fx: FxGraph) -> str:
    if fx.undefined:
        return f"it never defines {', '.join(fx.undefined[:5])}"
    if fx.elided:
        return "some lines are cut out"
    if fx.output is None:
        return "it ends before its `return`"
    return _gap(next(graph for graph in fx.subgraphs.values() if not graph.complete))


def _types(request: Request, nodes: Sequence[FxNode]) -> dict[str, TensorType]:
    """Where the text has none, those of `--inputs`, or float32 with `--shape`."""
    types = {node.name: tensor_type(node.annotation) for node in nodes}
    if unknown := [name for name, type_ in types.items() if type_ is None]:
        feed = read_arrays(request.inputs)[0] if request.inputs else {}
        for name in unknown:
            if name in feed:
                types[name] = TensorType(_dtype(feed[name]), feed[name].shape)
            elif name in request.shapes:
                types[name] = TensorType("float32", request.shapes[name])
            else:
                advice = "give each with --inputs or --shape, or print the graph with print_readable()"
                raise FileError(request.path, f"has no types for the inputs {', '.join(unknown)}; {advice}")
    return {name: type_ for name, type_ in types.items() if type_}


def _dtype(array: Array) -> str:
    if array.dtype != np.dtype(object):
        return array.dtype.name
    kinds = set(map(type, array.ravel()))
    return "bool" if kinds == {bool} else "int64" if kinds == {int} else "float32"


def listings(path: Path) -> Sequence[tuple[str, Listing]]:
    """The text need not be complete."""
    return [entry for graph in read_fx_graphs(path) for entry in graph_listings(graph, graph.name)]


def graph_listings(graph: FxGraph, path: str) -> Iterator[tuple[str, Listing]]:
    """The title and listing of `graph`, then those of its subgraphs."""
    nodes = tuple(
        ListedNode(node.name, node.op, node.inputs, node.annotation.text if node.annotation else "")
        for node in graph.nodes
    )
    yield f"{path} (line {graph.line})", Listing(graph.inputs, graph.undefined, nodes, graph.outputs)
    for name, subgraph in graph.subgraphs.items():
        yield from graph_listings(subgraph, f"{path}.{name}")
