"""One node's results: from `onnx.reference`, our corrections of it, or a stand-in."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from graphrift.cases.onnx_model.corrections import CORRECTIONS
from graphrift.cases.onnx_model.plan import Opsets, Step
from graphrift.cases.onnx_model.protos import declaration
from graphrift.ir.types import Array, Invalid, require


@dataclass(frozen=True)
class StandIn:
    """Another implementation, for the nodes that `onnx.reference` cannot run."""

    run: Callable[[ModelProto, Mapping[str, Array]], Sequence[Array]]
    """Raises `Invalid` if it cannot either."""
    disputed: frozenset[str] = frozenset()
    """Operators on which the two disagree. The stand-in's answer is expected, and either is accepted."""


def by_reference(step: Step, operands: Sequence[Any]) -> list[Any]:
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            results = _corrected(step, operands)
            if results is None:
                feed = {f"x{index}": array for index, array in enumerate(operands)}
                results = _spread(step, _evaluator(step.anonymous, _opsets(step)).run(None, feed))
                if step.op.startswith("Reduce"):  # NumPy widens the sums of integers.
                    results = [np.asarray(results[0]).astype(operands[0].dtype, copy=False)]
    except Exception as error:  # Its kernels raise whatever NumPy does.
        cause = str(error.__cause__ or error).partition("\n")[0][:200]
        raise Invalid(f"onnx.reference cannot run {step.op} for {step.outputs[0]!r}: {cause}") from error
    return [np.asarray(result) if isinstance(result, np.generic) else result for result in results]


def by_stand_in(step: Step, operands: Sequence[Any], stand_in: StandIn) -> list[Any]:
    node = NodeProto.FromString(step.anonymous)
    feed = {name: array for name, array in zip(node.input, operands) if name}
    require(all(isinstance(array, np.ndarray) for array in feed.values()), f"{step.op} takes a sequence")
    inputs = [declaration(name, array) for name, array in feed.items()]
    graph = helper.make_graph([node], "node", inputs, [ValueInfoProto(name=y) for y in node.output if y])
    opsets = [helper.make_opsetid(*entry) for entry in step.opsets]
    version = max(8, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
    return _spread(
        step, stand_in.run(helper.make_model(graph, opset_imports=opsets, ir_version=version), feed)
    )


def _spread(step: Step, results: Sequence[Any]) -> list[Any]:
    """With None for each output that the node leaves out."""
    given = iter(results)
    return [next(given) if name else None for name in step.outputs]


def _opsets(step: Step) -> Opsets:
    """`onnx.reference` starts at DequantizeLinear-19, which only added types."""
    return (("", 19),) if step.op == "DequantizeLinear" and step.opset < 19 else step.opsets


def _corrected(step: Step, operands: Sequence[Any]) -> list[Any] | None:
    if step.op == "Constant" and "value" in step.attrs:
        return [numpy_helper.to_array(step.attrs["value"])]
    if step.op in CORRECTIONS and len(step.outputs) == 1:
        result = CORRECTIONS[step.op](operands, step.attrs, step.opset)
        if result is not None:
            return [result if result.dtype == np.int32 else result.astype(operands[0].dtype, copy=False)]
    return None


@lru_cache(maxsize=1024)
def _evaluator(anonymous: bytes, opsets: Opsets) -> ReferenceEvaluator:
    node = NodeProto.FromString(anonymous)
    outputs = [ValueInfoProto(name=name) for name in node.output if name]
    return ReferenceEvaluator(helper.make_graph([node], "node", [], outputs), opsets=dict(opsets))
