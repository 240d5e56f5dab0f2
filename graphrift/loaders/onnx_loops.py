"""Counting a model's loops on ONNX Runtime, which finds an endless one far sooner than we would."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from graphrift.cases.limits import TooLarge
from graphrift.cases.onnx_model import protos, sizes
from graphrift.ir.types import Array

_PREFIX = "graphrift/"


def require_short_loops(model: ModelProto, run: Callable[[ModelProto], Sequence[Array] | None]) -> None:
    """`run` gives a model's outputs, if it has any. Loops inside others are left to the evaluation."""
    if not any(node.op_type == "Loop" for node in model.graph.node):
        return
    steps: list[int] = []
    counting = protos.copy(model)
    graph = counting.graph
    nodes = list(map(protos.copy, graph.node))
    del graph.node[:], graph.output[:]
    for node in nodes:
        if node.op_type == "Loop" and (body := protos.bodies(node).get("body")) and body.input:
            name = f"{_PREFIX}{len(steps)}"
            steps.append(len(body.node) + 1)
            most = numpy_helper.from_array(np.array(sizes.STEPS // steps[-1] + 1))
            graph.node.append(helper.make_node("Constant", [], [f"{name}/most"], value=most))
            node.input.extend([""] * (2 - len(node.input)))
            graph.node.append(
                helper.make_node("Min", [node.input[0] or f"{name}/most", f"{name}/most"], [name])
            )
            node.input[0] = name
            body.node.append(helper.make_node("Identity", [body.input[0].name], [f"{name}/trip"]))
            body.output.append(helper.make_tensor_value_info(f"{name}/trip", TensorProto.INT64, None))
            node.output.append(f"{name}/trips")
            graph.output.append(helper.make_tensor_value_info(f"{name}/trips", TensorProto.INT64, None))
        graph.node.append(node)
    if sum(each * trips.size for each, trips in zip(steps, run(counting) or ())) > sizes.STEPS:
        raise TooLarge(sizes.TOO_MANY_STEPS)
