"""Generators stay inside a profile and go for an operator, as the compiler's own parser sees it."""

from dataclasses import replace

import onnx
import pytest

from graphrift.campaign.aim import check_names, misses, reaching
from graphrift.campaign.fuzz import choose_generators, generator_weights
from graphrift.emit.onnx_text import OnnxWriter
from graphrift.generators import GENERATORS
from graphrift.generators.aiming import scope_of
from graphrift.generators.builder import Target
from graphrift.generators.near_misses import near_miss
from graphrift.ops.choices import SeededChoices
from graphrift.routes import BUILT_IN
from graphrift.routes.profile import BadClaim, claimed

FEW = ["Add", "Mul", "Relu", "MatMul", "Gemm", "Conv", "Reshape", "Transpose", "Softmax", "Concat", "MaxPool"]


def narrowed(name="ort", **claims):
    return replace(BUILT_IN[name], profile=claimed(claims))


def weights_of(route):
    return generator_weights([one for one in choose_generators(()) if not one.asks_workers], route)


def cases(route, wanted=(), count=40):
    weights = weights_of(route)
    target = Target(route.dialect, scope=scope_of(route, wanted))
    for index in range(count):
        draw = SeededChoices(index)
        first = draw.weighted(list(weights), list(weights.values()))
        case = GENERATORS[reaching(first, draw, weights, target)].generate(draw, target)
        yield case if wanted else near_miss(case, (), draw, target, 2)


def graph_of(case):
    return onnx.shape_inference.infer_shapes(onnx.parser.parse_model(OnnxWriter.text(case.graph))).graph


def test_every_node_and_value_is_inside():
    graphs = list(map(graph_of, cases(narrowed(operators=FEW, dtypes=["float32"]))))
    assert {node.op_type for graph in graphs for node in graph.node} == set(FEW)
    assert sum(len(graph.node) for graph in graphs) > 5 * len(graphs)
    for graph in graphs:
        shapes = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
        assert {tensor.data_type for tensor in graph.initializer if tensor.name not in shapes} <= {1}
        assert {x.type.tensor_type.elem_type for x in (*graph.input, *graph.value_info, *graph.output)} == {1}


def test_the_values_between_helper_nodes_have_a_listed_dtype():
    for graph in map(graph_of, cases(narrowed(dtypes=["float16", "int32"]), count=25)):
        constants = {node.output[0] for node in graph.node if node.op_type == "Constant"}
        values = [x for x in (*graph.input, *graph.value_info, *graph.output) if x.name not in constants]
        assert {x.type.tensor_type.elem_type for x in values} <= {10, 6}


def test_our_names_stand_for_what_it_takes_to_write_them():
    made = list(cases(narrowed(operators=["softmax", "add", "not_equal"]), count=20))
    assert {node.op_type for case in made for node in graph_of(case).node} == {
        "Softmax",
        "Add",
        "Equal",
        "Not",
    }


def test_a_torch_profile_takes_any_spelling_of_a_name():
    route = narrowed(
        "fx", operators=["aten.add.Tensor", "torch.nn.functional.relu", "mm"], dtypes=["float32"]
    )
    made = list(cases(route, count=12))
    assert {operation.op for case in made for operation in case.operations()} == {"add", "relu", "matmul"}


def test_every_case_holds_an_operator_asked_for():
    made = list(cases(BUILT_IN["ort"], ["Gemm", "layer_norm"], 20))
    held = [{node.op_type for node in graph_of(case).node} & {"Gemm", "LayerNormalization"} for case in made]
    assert all(held)
    assert len(set.union(*held)) == 2
    assert len({operation.op for case in made for operation in case.operations()}) > 20


def test_an_aim_that_nothing_reaches_is_told():
    route = narrowed(operators=["Add"])
    assert misses(route, ["random", "chain"], ["Add"]) is None
    assert "holds Conv and lies inside" in misses(route, ["random", "chain"], ["Conv"])


@pytest.mark.parametrize(("wrong", "right"), [("Matmull", "MatMul"), ("sofmax", "softmax")])
def test_a_wrong_name_gets_a_suggestion(wrong, right):
    check_names(["LSTM", "matmul", "MatMul"], [BUILT_IN["ort"]])
    with pytest.raises(BadClaim, match=f"no operator '{wrong}'; did you mean '{right}'"):
        check_names([wrong], [BUILT_IN["ort"]])
