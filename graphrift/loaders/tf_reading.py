"""Opens GraphDefs and SavedModels. Only workers import this."""

import re
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf import message, text_format
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from graphrift.cases import limits
from graphrift.cases.eager.graph import Graph
from graphrift.ir.types import Array, Invalid, require
from graphrift.loaders import tf_conversion
from graphrift.loaders.output_names import no_such_value

DEFAULT_SIGNATURE = "serving_default"
MOST_CANDIDATES = 20
_NO_RESULT = ("NoOp", "Assert", "Const", "Placeholder", "SaveV2", "AssignVariableOp", "Assign")


class Frozen(NamedTuple):
    graph_def: Any
    inputs: Mapping[str, str]
    """The user's names for placeholders, where they differ from the nodes'."""
    outputs: Mapping[str, str]
    """A signature's tensors, by their keys."""


def contents(path: str, text: str | None, outputs: Sequence[str], ranks: Mapping[str, int]) -> dict[str, Any]:
    """The graph's stored form, and the `types` of its inputs. `ranks` stands in for those that it lacks."""
    if Path(path).is_dir():
        signatures = _signatures(path)
        chosen = [name for name in outputs if name in signatures] or _default(list(signatures))
        frozen = _frozen(signatures[chosen[0]])
        outputs = [name for name in outputs if name != chosen[0]] or list(frozen.outputs)
    else:
        frozen = Frozen(_graph_def(Path(path), text), {}, {})
    graph_def = frozen.graph_def
    tensors = [frozen.outputs.get(name, name) for name in outputs] or _own_outputs(graph_def)
    nodes = {node.name: node for node in graph_def.node}
    for name in tensors:
        known = [*frozen.outputs, *nodes]
        require(_node_name(name) in nodes, no_such_value(name, known, [*frozen.outputs] or _sinks(graph_def)))
    graph = _imported(graph_def, tensors)
    wanted = {}
    for name, tensor in zip(outputs or tensors, tensors):
        try:
            wanted[name] = graph.get_tensor_by_name(tensor if ":" in tensor else f"{tensor}:0")
        except (KeyError, ValueError) as error:
            raise Invalid(f"{name!r} is not a tensor: {error}") from None

    placeholders = {
        frozen.inputs.get(op.name, op.name): op for op in graph.get_operations() if op.type == "Placeholder"
    }
    types = _types(placeholders, ranks)
    converted = tf_conversion.convert(graph, placeholders, types, wanted)
    return {"types": types} | {
        name: np.frombuffer(data, np.uint8) for name, data in converted.files().items()
    }


def graph_of(function: Any, arrays: Sequence[Array]) -> Graph:
    """A concrete function, with its variables as they are now. `arrays` are those of a call."""
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False, aggressive_inlining=True)
    inputs, outputs = [x.op.name for x in frozen.inputs], [y.name for y in frozen.outputs]
    graph = _imported(frozen.graph.as_graph_def(), [*inputs, *outputs])
    placeholders = {name: graph.get_operation_by_name(name) for name in inputs}
    types = _types(placeholders, {name: array.ndim for name, array in zip(inputs, arrays)})
    return tf_conversion.convert(
        graph, placeholders, types, {y: graph.get_tensor_by_name(y) for y in outputs}
    )


def _graph_def(path: Path, text: str | None) -> Any:
    """`text` is the file's, if it is in text form."""
    data = path.read_bytes()
    try:
        if text is not None:
            graph_def = text_format.Parse(text, tf.compat.v1.GraphDef())
        else:
            graph_def = tf.compat.v1.GraphDef.FromString(data)
    except text_format.ParseError as error:
        raise Invalid(f"is truncated, or not a GraphDef in text form: line {error}") from None
    except (message.DecodeError, UnicodeError):
        raise Invalid(
            f"is truncated or corrupt: its {len(data):,} bytes do not parse as a GraphDef"
        ) from None
    require(graph_def.node, "holds no TensorFlow node; for a SavedModel, name its folder")
    return graph_def


def _signatures(path: str) -> dict[str, Any]:
    try:
        model = tf.saved_model.load(path)
    except Exception as error:
        raise Invalid(
            f"TensorFlow {tf.__version__} cannot load it, so it may be truncated: {error}"
        ) from None
    require(model.signatures, "has no signature; save it with `signatures=`")
    # A signature does not keep its variables alive.
    return {name: (function, model) for name, function in model.signatures.items()}


def _default(names: Sequence[str]) -> list[str]:
    chosen = [name for name in names if name == DEFAULT_SIGNATURE or len(names) == 1]
    require(chosen, f"has several signatures; choose one with --output: {', '.join(sorted(names))}")
    return chosen


def _frozen(signature: tuple[Any, Any]) -> Frozen:
    function = signature[0]
    try:
        frozen = convert_variables_to_constants_v2(
            function, lower_control_flow=False, aggressive_inlining=True
        )
    except Exception as error:
        raise Invalid(f"TensorFlow cannot freeze it: {error}") from None
    keys = sorted(function.structured_outputs)
    keywords = getattr(function, "_arg_keywords", None) or [x.op.name for x in frozen.inputs]
    inputs = {x.op.name: name for x, name in zip(frozen.inputs, keywords)}
    return Frozen(frozen.graph.as_graph_def(), inputs, {key: y.name for key, y in zip(keys, frozen.outputs)})


def _node_name(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def _sinks(graph_def: Any) -> list[str]:
    read = {_node_name(name) for node in graph_def.node for name in node.input}
    return [node.name for node in graph_def.node if node.name not in read and node.op not in _NO_RESULT]


def _own_outputs(graph_def: Any) -> list[str]:
    """A GraphDef does not mark its outputs. Freezing a function ends each in an Identity."""
    sinks = _sinks(graph_def)
    marked = [name for name in sinks if re.fullmatch(r"Identity(_\d+)?", name)]
    candidates = sinks or [node.name for node in graph_def.node][::-1]
    listed = ", ".join(candidates[:MOST_CANDIDATES])
    require(marked or len(sinks) == 1, f"does not say what its outputs are; choose with --output: {listed}")
    return marked or sinks


def _imported(graph_def: Any, tensors: Sequence[str]) -> Any:
    """A graph of the nodes that the tensors need."""
    nodes = {node.name: node for node in graph_def.node}
    needed, waiting = set(), list(map(_node_name, tensors))
    while waiting:
        if (name := waiting.pop()) not in needed:
            require(name in nodes, f"reads the node {name!r}, which it lacks; it may be truncated")
            needed.add(name)
            waiting += map(_node_name, nodes[name].input)
    part = tf.compat.v1.GraphDef(library=graph_def.library, versions=graph_def.versions)
    part.node.extend(node for node in graph_def.node if node.name in needed)
    for node in part.node:
        node.device = ""
        if "_class" in node.attr:
            del node.attr["_class"]
    _require_small([*part.node, *(node for function in part.library.function for node in function.node_def)])
    try:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(part, name="")
    except (ValueError, tf.errors.OpError) as error:
        raise Invalid(f"is not a valid graph: {error}") from None
    return graph


def _require_small(nodes: Sequence[Any]) -> None:
    """A constant may give one value for a shape of any size."""
    total = 0
    for node in nodes:
        if node.op == "Const" and (tensor := node.attr["value"].tensor).dtype:
            total += (size := prod(d.size for d in tensor.tensor_shape.dim) * tf.as_dtype(tensor.dtype).size)
            limits.require_within(size, limits.TENSOR_BYTES, f"the constant {node.name!r}")
    limits.require_within(total, limits.WEIGHT_BYTES, "its weights")


def _types(placeholders: Mapping[str, Any], ranks: Mapping[str, int]) -> dict[str, Any]:
    tensors = {name: op.outputs[0] for name, op in placeholders.items()}
    if unknown := [name for name, x in tensors.items() if x.shape.rank is None and name not in ranks]:
        shapes = " ".join(f"--shape {name}=1,2,3" for name in unknown)
        raise Invalid(f"has no shape for {', '.join(unknown)}; give --inputs, or sizes as in {shapes}")
    return {
        name: (x.dtype.name, [None] * ranks[name] if x.shape.rank is None else x.shape.as_list())
        for name, x in tensors.items()
    }


def listings(path: str, text: str | None) -> dict[str, Any]:
    """A GraphDef need not be valid. A SavedModel's signatures are listed as they are after freezing."""
    if Path(path).is_dir():
        signatures = sorted(_signatures(path).items(), key=lambda entry: entry[0] != DEFAULT_SIGNATURE)
        frozen = {name: _frozen(signature) for name, signature in signatures}
    else:
        frozen = {"main": Frozen(_graph_def(Path(path), text), {}, {})}
    graphs = []
    for title, (graph_def, _, outputs) in frozen.items():
        names = list(map(_node_name, outputs.values())) or _sinks(graph_def)
        graphs.append(_listing(title, [], graph_def.node, names))
        for function in graph_def.library.function:
            inputs = [arg.name for arg in function.signature.input_arg]
            names = [_node_name(function.ret[arg.name]) for arg in function.signature.output_arg]
            graphs.append(_listing(f"function {function.signature.name}", inputs, function.node_def, names))
    return {"graphs": graphs}


def _listing(title: str, inputs: Sequence[str], nodes: Sequence[Any], outputs: Sequence[str]) -> list[Any]:
    inputs = [*inputs, *(node.name for node in nodes if node.op == "Placeholder")]
    listed = [
        (node.name, node.op, list(dict.fromkeys(map(_node_name, node.input))))
        for node in nodes
        if node.op != "Placeholder"
    ]
    defined = {*inputs, *(node.name for node in nodes)}
    undefined = dict.fromkeys(name for _, _, reads in listed for name in reads if name not in defined)
    return [title, inputs, list(undefined), listed, outputs]
