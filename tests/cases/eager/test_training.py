"""Gradients of eager torch cases, bfloat16, and results that only some of torch's operators leave open."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from graphrift.cases.eager import gradients
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import Graph, Node
from graphrift.cases.eager.training import differentiated
from graphrift.cases.stored import load_case
from graphrift.fxtext import Ref
from graphrift.ir.types import NUMPY, Invalid
from graphrift.oracles.compare import Reference
from graphrift.oracles.eager import ask
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reduction.cut import built
from graphrift.reduction.removal import removed
from graphrift.routes import BUILT_IN

X, W, Y = Ref("x"), Ref("w"), Ref("y")
f32 = partial(np.array, dtype=np.float32)


@pytest.fixture
def case(workers):
    def make(*nodes, **feed):
        graph = Graph("torch", dict.fromkeys(feed, ()), nodes, [nodes[-1].name])
        return EagerCase(graph, [feed], ask(workers, graph, [feed], "outputs"), partial(ask, workers))

    return make


@pytest.fixture
def layer(case):
    rng = np.random.default_rng(0)
    nodes = [
        Node("t", "Tensor.permute", (X, [1, 0]), outside=True),
        Node("y", "torch.matmul", (Ref("t"), W)),
        Node("z", "torch.tanh", (Y,)),
        Node("out", "torch.softmax", (Ref("z"), -1)),
    ]
    return case(*nodes, x=f32(rng.normal(size=(3, 2))), w=f32(rng.normal(size=(3, 4))))


def accepts(case, place, array):
    row = list(case.expected()[0])
    row[place] = np.array(array, row[place].dtype)
    return Reference(case).compare([row]).mismatch is None


def test_the_gradient_of_a_product_is_the_other_factor_times_the_seed(case):
    step = differentiated(case(Node("y", "torch.mul", (X, W)), x=f32([1, 2]), w=f32([3, 5])))
    assert [array.tolist() for array in step.expected()[0][:3]] == [[3, 10], [-7.5, 2.5], [-2.5, 1]]
    assert [operation.op for operation in step.operations()] == ["mul", "gradient"]


def test_rounding_in_the_backward_pass_is_excused_and_a_small_error_is_not(case, layer):
    step = differentiated(layer)
    assert not accepts(step, 1, step.expected()[0][1] * 1.01)
    # 1 - tanh(x)**2 cancels, so that its error is a unit of the seed and not of the result.
    nodes = Node("y", "torch.tanh", (X,)), Node("z", "torch.mul", (Y, 1e4))
    saturated = differentiated(case(*nodes, x=f32([8.0])))
    assert accepts(saturated, 1, -2.5e4 / np.cosh([8.0]) ** 2) and not accepts(saturated, 1, [-1])


def test_a_step_compiles_and_opens_again(workers, layer):
    step = differentiated(layer)
    assert gradients.forward(step.graph).nodes == list(layer.graph.nodes)
    stored = load_case(step.kind, step.files())
    assert judge(workers, Trial(BUILT_IN["aot-eager"], stored)).outcome == "passed"


def test_inputs_that_autograd_refuses_get_no_gradient(case):
    norm = Node("y", "torch.nn.functional.batch_norm", (X, Ref("mean"), Ref("var")), {"training": True})
    step = differentiated(case(norm, x=f32([[1, 2], [4, 8]]), mean=f32([0, 0]), var=f32([1, 1])))
    assert gradients.trained(step.graph) == ["x"]
    with pytest.raises(Invalid):
        differentiated(case(Node("y", "torch.argmax", (X,)), x=f32([1, 2])))


def test_a_cut_through_a_step_differentiates_what_is_left(layer):
    step = differentiated(layer)
    rest = built(step, removed(step, step.whole.nodes[:2], expose=False))
    assert [operation.op for operation in rest.operations()] == ["tanh", "softmax", "gradient"]
    assert gradients.trained(rest.graph) == ["y"] and np.any(rest.expected()[0][1])


@pytest.mark.parametrize(
    ("node", "w", "is_open"),
    [
        (Node("y", "torch.searchsorted", (W, X)), f32([0, 1, 2]), False),
        (Node("y", "torch.searchsorted", (W, X)), f32([2, 0, 1]), True),
        (Node("y", "torch.bucketize", (X, W)), f32([2, 0, 1]), True),
        (Node("y", "torch.put", (X, W, X)), np.array([2, 0, 1]), False),
        (Node("y", "torch.put", (X, W, X)), np.array([0, 0, 1]), True),
        (Node("y", "torch.scatter_reduce", (X, 0, W, X, "mean")), np.array([0, 0, 1]), False),
        (Node("y", "torch.scatter_add", (X, 0, W, X)), np.array([0, 0, 1]), False),
    ],
)
def test_a_result_is_open_only_where_torch_leaves_it_undefined(case, node, w, is_open):
    made = case(node, x=f32([0.5, 1.5, 2.5]), w=w)
    wrong = made.expected()[0][0] + np.array([1, 0, 0])
    assert accepts(made, 0, wrong) == is_open


@pytest.mark.parametrize("route", ["aot-eager", "export"])
def test_bfloat16_goes_in_and_comes_out_as_it_is(workers, case, route):
    x = f32([0.3, -2]).astype(NUMPY["bfloat16"])
    made = case(Node("y", "Tensor.mul_", (X, 3)), Node("z", "torch.add", (Y, W)), x=x, w=x)
    made = made.edited((replace(made.graph, inputs={"x": ()}, constants={"w": x}), made.feeds))
    stored = load_case(made.kind, made.files())
    assert [array.dtype for array in stored.expected()[0]] == [x.dtype] * 2
    assert judge(workers, Trial(BUILT_IN[route], stored)).outcome == "passed"
    assert judge(workers, Trial(BUILT_IN["torch-onnx"], stored)).outcome == "unsupported"
    assert not accepts(stored, 0, [1.2, -16])
