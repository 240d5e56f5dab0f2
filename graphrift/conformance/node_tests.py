"""The ONNX project's own node tests, built by the installed wheel, with their own expected outputs."""

import importlib
import importlib.util
import pkgutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from graphrift.cases.case import Case, Feed
from graphrift.errors import HarnessError
from graphrift.ir.types import Array
from graphrift.ops import REGISTRY
from graphrift.reports.conformance_matrix import NODE_TEST

PACKAGE = "onnx.backend.test.case.node"


@dataclass(frozen=True, eq=False)
class NodeTest:
    """It travels by value, because building all the tests takes seconds."""

    operator: str
    name: str
    model: bytes = b""
    """Empty if the test is not applicable."""
    feeds: Sequence[Feed] = ()
    outputs: Sequence[Sequence[Array]] = ()
    rtol: float = 0.0
    atol: float = 0.0

    @property
    def id(self) -> str:
        return f"{self.operator}/{NODE_TEST}/{self.name}"

    def case(self) -> Case | None:
        from onnx import ModelProto

        from graphrift.conformance.node_case import NodeTestCase

        if not self.model:
            return None
        model = ModelProto.FromString(self.model)
        return NodeTestCase(model, self.feeds, self.outputs, rtol=self.rtol, atol=self.atol)


@cache
def node_test_modules() -> Mapping[str, Sequence[str]]:
    """By operator, under the registry's name where it has one. Listing them imports nothing."""
    spec = importlib.util.find_spec("onnx")
    if spec is None or spec.origin is None:
        return {}
    ours = {name.replace("_", ""): name for name in sorted(REGISTRY, reverse=True)}
    folder = Path(spec.origin).parent.joinpath(*PACKAGE.split(".")[1:])
    modules = {}
    for info in pkgutil.iter_modules([str(folder)]):
        if not info.name.startswith("_"):
            inner = pkgutil.iter_modules([str(folder / info.name)], f"{info.name}.") if info.ispkg else [info]
            name = ours.get(info.name.replace("_", ""), info.name.rstrip("_"))
            modules[name] = [f"{PACKAGE}.{module.name}" for module in inner]
    return modules


@cache
def node_tests(operator: str) -> Sequence[NodeTest]:
    """ONNX's public loader builds every test at once, so this reads the list that each import adds to."""
    built = getattr(importlib.import_module(PACKAGE), "_NodeTestCases", None)
    if built is None:
        raise HarnessError(
            "this onnx keeps its node tests where graphrift does not look: use --no-node-tests"
        )
    before = len(built)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for module in node_test_modules()[operator]:
            importlib.import_module(module)
    return [_converted(operator, test) for test in built[before:]]


def _converted(operator: str, test: Any) -> NodeTest:
    from graphrift.cases.onnx_model.operators import traits_by_type
    from graphrift.cases.onnx_model.protos import every_node

    graph = test.model.graph
    if not all(map(_is_ordinary, (*graph.input, *graph.output))):
        return NodeTest(operator, test.name)
    names = [value.name for value in graph.input]
    feeds = [dict(zip(names, map(_array, inputs), strict=True)) for inputs, _ in test.data_sets]
    nodes = every_node(test.model)
    if any("arbitrary" in traits_by_type(node.op_type) or _drops_at_random(node, feeds[0]) for node in nodes):
        return NodeTest(operator, test.name)
    outputs = [list(map(_array, outputs)) for _, outputs in test.data_sets]
    return NodeTest(operator, test.name, test.model.SerializeToString(), feeds, outputs, test.rtol, test.atol)


def _is_ordinary(value: Any) -> bool:
    """A tensor of booleans or of numbers that every runtime can take from NumPy and give back."""
    from onnx.helper import tensor_dtype_to_np_dtype

    if not value.type.HasField("tensor_type"):
        return False
    dtype = tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
    return bool(dtype.kind in "biuf" and dtype.type.__module__ == "numpy")


def _drops_at_random(node: Any, feed: Feed) -> bool:
    return node.op_type == "Dropout" and len(node.input) == 3 and all(map(feed.get, node.input[1:]))


def _array(value: Any) -> Array:
    from onnx import TensorProto, numpy_helper

    return np.asarray(numpy_helper.to_array(value) if isinstance(value, TensorProto) else value)
