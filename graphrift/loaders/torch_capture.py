"""The graphs that Dynamo makes of a script, with the tensors that they got. Only workers import this."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from graphrift.cases.eager import source, torch_engine
from graphrift.cases.eager.graph import Graph, Node, map_leaves
from graphrift.cases.script.questions import run_softly
from graphrift.cases.script.torch_harness import TorchWatcher, torch_compile
from graphrift.fxtext import FxTextError, Ref, parse_fx_text
from graphrift.ir.types import Array, Invalid, TensorType
from graphrift.loaders.captured import MOST_CALLS, MOST_GRAPHS, Captured, to_answer
from graphrift.loaders.fx_conversion import convert, tensor_type
from graphrift.loaders.made_inputs import as_pairs


@dataclass
class _Traced:
    module: Any
    options: Mapping[str, Any]
    calls: list[list[Any]] = field(default_factory=list)
    """Copies of the arguments. Weights are kept from the first call alone."""
    weights: set[str] = field(default_factory=set)
    trained: set[str] = field(default_factory=set)
    autocast: Any = None


class _Capturing(TorchWatcher):
    def __init__(self, script: Any) -> None:
        super().__init__(script, {})
        self.traced: list[_Traced] = []

    def compiled(self, model: Any, own: Mapping[str, Any]) -> Any:
        def backend(module: Any, examples: Any) -> Any:
            if len(self.traced) == MOST_GRAPHS:
                return module.forward
            self.traced.append(traced := _Traced(module, own))

            def call(*args: Any) -> Any:
                _note_call(traced, args)
                return module.forward(*args)

            return call

        return torch_compile(model, backend=backend, dynamic=own.get("dynamic"))


def _note_call(traced: _Traced, args: Sequence[Any]) -> None:
    names = [node.name for node in traced.module.graph.find_nodes(op="placeholder")]
    if not traced.calls:
        tensors = {name: x for name, x in zip(names, args) if torch.is_tensor(x)}
        traced.weights = {
            n for n, x in tensors.items() if isinstance(x, torch.nn.Parameter) or "_buffers_" in n
        }
        traced.trained = {name for name, x in tensors.items() if x.requires_grad and torch.is_grad_enabled()}
        traced.autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    if len(traced.calls) < MOST_CALLS:
        first = traced.calls[0] if traced.calls else None
        kept = (
            first[i] if first and name in traced.weights else _copy(args[i]) for i, name in enumerate(names)
        )
        traced.calls.append(list(kept))


def _copy(value: Any) -> Any:
    """With its strides, and as much of its storage as those reach."""
    if not torch.is_tensor(value) or value.layout != torch.strided or value.is_nested:
        return value
    return _storage(value.detach()).clone().as_strided(value.shape, value.stride())


def _storage(tensor: Any) -> Any:
    reach = 1 + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride()))
    return tensor.as_strided((reach if tensor.numel() else 0,), (1,))


def graphs(script: Any) -> dict[str, Any]:
    watcher = _Capturing(script)
    run_softly(watcher)
    trains = any("grad" in name.partition(": ")[2] for name in watcher.values)
    return to_answer(_converted(watcher.traced, trains))


def _converted(found: Sequence[_Traced], trains: bool) -> Iterator[Captured | str]:
    for traced in found:
        try:
            if traced.calls:
                yield _graph(traced, traced.trained if trains else set())
        except (Invalid, FxTextError, RuntimeError, TypeError) as error:
            yield str(error)


def _array(value: Any) -> Any:
    """Tensors as arrays. Raises `Invalid` for what a graph cannot be given."""

    def converted(leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, int | float):
            return leaf
        if torch.is_tensor(leaf) and torch_engine.dtype(leaf) in (
            *torch_engine.DTYPES,
            "complex64",
            "complex128",
        ):
            with contextlib.suppress(RuntimeError, TypeError):
                return np.array(torch_engine.array(leaf), order="C")
        raise Invalid(f"a graph cannot be given this {type(leaf).__name__}")

    return map_leaves(value, converted)


def _recorded(traced: _Traced) -> dict[str, Any]:
    """The result of each node in the first call. One that no array can hold is left out."""
    values = {}

    class Recorder(torch.fx.Interpreter):
        def run_node(self, node: Any) -> Any:
            result = super().run_node(node)
            if node.op != "placeholder":
                with contextlib.suppress(Invalid):
                    values[node.name] = _array(result)
            return result

    with torch.autocast("cpu", traced.autocast, enabled=traced.autocast is not None):
        Recorder(traced.module).run(*map(_copy, traced.calls[0]))
    return values


def _graph(traced: _Traced, trained: set[str]) -> Captured:
    fx = parse_fx_text(traced.module.print_readable(print_output=False))
    names = [node.name for node in traced.module.graph.find_nodes(op="placeholder")]
    calls = [dict(zip(names, call)) for call in traced.calls]
    first, notes = calls[0], {node.name: node.annotation for node in fx.placeholders}
    tensors = {name: x for name, x in first.items() if torch.is_tensor(x)}
    given = {name: _array(tensors[name]) for name in traced.weights - trained}
    types = {
        name: tensor_type(notes.get(name)) or TensorType(torch_engine.dtype(x), tuple(x.shape))
        for name, x in tensors.items()
        if name not in given
    }
    symbols = {dim for type_ in types.values() for dim in type_.shape}
    numbers = {
        name: value
        for name, value in first.items()
        if isinstance(value, int | float) and not ((note := notes.get(name)) and note.symbol in symbols)
    }
    strided = [name for name in types if not (tensors[name].is_contiguous() or tensors[name].is_complex())]
    try:
        graph, opaque = convert(fx, types, given | numbers, (), source.is_allowed), False
    except Invalid:
        graph, opaque = convert(fx, types, given | numbers, (), source.is_allowed, _recorded(traced)), True
    own = dict(zip(types, graph.inputs))
    feeds = [
        {
            own[name]: as_pairs(_array(_storage(call[name]) if name in strided else call[name]))
            for name in types
        }
        for call in (calls[:1] if numbers or strided or opaque else calls)
    ]
    for name in strided:
        graph, feeds[0] = _with_strides(graph, feeds[0], own[name], tensors[name])
    options = {"dynamic": True} if traced.options.get("dynamic") else {}
    return Captured(graph, feeds, [own[name] for name in types if name in trained], options)


def _with_strides(graph: Graph, feed: dict[str, Array], name: str, tensor: Any) -> tuple[Graph, Any]:
    """The input becomes a view that the caller makes of the storage in the feed."""
    storage = f"{name}_storage"
    view = Node(
        name, "Tensor.as_strided", (Ref(storage), list(tensor.shape), list(tensor.stride())), outside=True
    )
    inputs = {
        storage if key == name else key: () if key == name else axes for key, axes in graph.inputs.items()
    }
    graph = replace(graph, inputs=inputs, nodes=[view, *graph.nodes])
    return graph, {storage if key == name else key: array for key, array in feed.items()}
