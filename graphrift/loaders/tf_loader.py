"""Loads a frozen GraphDef or a SavedModel, which a worker reads."""

from collections.abc import Sequence
from pathlib import Path

from graphrift.cases import limits
from graphrift.cases.eager.graph import GRAPH_FILE, WEIGHTS_FILE, Graph
from graphrift.ir.types import TensorType
from graphrift.loaders.eager_loading import Model, loaded
from graphrift.loaders.eager_workers import read
from graphrift.loaders.formats import HEAD_BYTES, SAVED_MODEL_FILES, is_graph_def_text, recognize
from graphrift.loaders.inputs import read_arrays
from graphrift.loaders.loading import FileError, Loaded, Request
from graphrift.loaders.pastes import unfenced
from graphrift.reports.listing import ListedNode, Listing
from graphrift.runner.workers import Workers
from graphrift.text import as_text


def survey(request: Request) -> None:
    path = _root(request.path)
    parts = [path]
    if path.is_dir():
        parts = [part for part in path.glob("*") if part.name in SAVED_MODEL_FILES]
        for part in parts:
            recognize(part)
        for part in (variables := sorted(path.glob("variables/variables.*"))):
            if part.stat().st_size:
                recognize(part)
        parts += variables
    try:
        limits.require_within(sum(part.stat().st_size for part in parts), limits.WEIGHT_BYTES, "its weights")
    except limits.TooLarge as error:
        raise FileError(request.path, f"is too large: {error}") from error
    if request.inputs:
        read_arrays(request.inputs)


def _root(path: Path) -> Path:
    return path.parent if path.name in SAVED_MODEL_FILES else path


def _text(path: Path) -> str | None:
    """Of a GraphDef in text form. It is decoded here, since a worker may lack the means."""
    if path.is_dir():
        return None
    with path.open("rb") as file:
        start = unfenced(as_text(file.read(HEAD_BYTES)), is_graph_def_text)
    if is_graph_def_text(start) or path.suffix == ".pbtxt":
        return unfenced(as_text(path.read_bytes()), is_graph_def_text)
    return None


def load(request: Request, workers: Workers) -> Loaded:
    given = read_arrays(request.inputs)[0] if request.inputs else {}
    ranks = {name: array.ndim for name, array in given.items()}
    ranks |= {name: len(shape) for name, shape in request.shapes.items()}
    path, outputs = _root(request.path), list(request.outputs)
    answer = read(workers, "tf", "tf_reading.contents", path, text=_text(path), outputs=outputs, ranks=ranks)
    graph = Graph.load({name: answer[name].tobytes() for name in (GRAPH_FILE, WEIGHTS_FILE)})
    types = {name: TensorType(dtype, tuple(shape)) for name, (dtype, shape) in answer["types"].items()}
    return loaded(request, Model(graph, types), workers)


def listings(path: Path) -> Sequence[tuple[str, Listing]]:
    survey(Request(path))
    with Workers() as workers:
        graphs = read(workers, "tf", "tf_reading.listings", _root(path), text=_text(_root(path)))["graphs"]
    return [
        (title, Listing(tuple(inputs), tuple(undefined), _listed(nodes), tuple(outputs)))
        for title, inputs, undefined, nodes, outputs in graphs
    ]


def _listed(nodes: Sequence[tuple[str, str, Sequence[str]]]) -> tuple[ListedNode, ...]:
    return tuple(ListedNode(name, op, tuple(inputs)) for name, op, inputs in nodes)
