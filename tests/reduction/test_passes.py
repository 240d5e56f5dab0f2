"""Every kind of case under the one list of passes, with made-up failures."""

from functools import partial

import numpy as np
import onnx
import pytest

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import Graph, Node
from graphrift.cases.graph_cuts import simpler_bodies
from graphrift.cases.onnx_model import OnnxCase
from graphrift.emit.onnx_text import OnnxWriter
from graphrift.fxtext import Ref
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.eager import ask
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reduction.passes import REVIEWED
from graphrift.reduction.removal import with_only, without_all
from graphrift.reduction.search import Search, first_failing
from graphrift.reduction.values import ordinary_values
from graphrift.routes import BUILT_IN


def builder(dialect="onnx"):
    return Builder(SeededChoices("passes"), Target(dialect), symbolic=False, style={})


def reduced(case, fails):
    search = Search(case, lambda candidate: candidate.kind == case.kind and fails(candidate))
    search.run()
    return search.case


def ops(case):
    return [operation.op for operation in case.operations()]


@pytest.fixture(params=["graph", "onnx", "torch", "tf"])
def chain(request, workers):
    """Makes `x -> abs -> sin -> cos` in each kind."""

    def make(x):
        names = ["abs", "sin", "cos"]
        if request.param in ("graph", "onnx"):
            g = builder()
            case = g.finish(g.cos(g.sin(g.abs(g.feeding([x], x.dtype.name, x.shape)))))
            model = onnx.parser.parse_model(OnnxWriter.text(case.graph))
            return case if request.param == "graph" else OnnxCase(model, case.feeds)
        nodes = [
            Node(f"y_{op}", f"torch.{op}", (Ref(source),))
            if request.param == "torch"
            else Node(f"y_{op}", f"tf.raw_ops.{op.title()}", (), {"x": Ref(source)})
            for op, source in zip(names, ["x", "y_abs", "y_sin"])
        ]
        graph, feeds = Graph(request.param, {"x": ()}, nodes, ["y_cos"]), [{"x": x}]
        return EagerCase(graph, feeds, ask(workers, graph, feeds, "outputs"), partial(ask, workers))

    return make


def test_what_does_not_matter_becomes_usual(chain):
    case = reduced(chain(np.full((3, 5), 0.25, np.float64)), lambda candidate: True)
    [x] = case.feeds[0].values()
    assert (ops(case), x.dtype, x.tolist()) == (["relu"], np.float32, [1])


def test_what_matters_stays(chain):
    def fails(candidate):
        x = next(iter(candidate.feeds[0].values()))
        return "sin" in ops(candidate) and x.dtype == np.float64 and x.ndim == 2 and x.shape[1] >= 4

    case = reduced(chain(np.full((3, 16), 0.25, np.float64)), fails)
    assert (ops(case), [x.shape for x in case.feeds[0].values()]) == (["sin"], [(1, 4)])


def test_operators_are_left_out_or_left_alone(chain):
    case = chain(np.ones(2, np.float32))
    assert ops(with_only(case, ["sin"])) == ["sin"]
    assert ops(without_all(case, ["abs", "cos"])) == ["sin"]
    assert without_all(case, ["abs", "sin", "cos"]) is None
    assert [ops(rest) for rest in case.without(["sin"])] == [["abs", "cos"]]


def test_an_option_stays_only_if_it_matters():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 18]>
        g (float[2,2] a, float[2,2] b, float[2] c) => (float[2,2] y) {
            y = Gemm<alpha = 2.0, beta = 3.0, transB = 1>(a, b, c) }"""
    )
    square = np.ones((2, 2), np.float32)
    case = OnnxCase(model, [{"a": square, "b": square, "c": square[0]}])
    [gemm] = reduced(case, lambda candidate: "alpha" in candidate.operations()[0].detail).operations()
    assert (gemm.inputs, gemm.detail) == (("a", "b"), "alpha=2")


def test_an_axis_stays_empty_only_if_that_matters():
    g = builder()
    case = g.finish(g.sin(g.feeding([np.ones((0, 3), np.float32)], "float32", (0, 3))))
    assert [x.size for x in reduced(case, lambda candidate: True).feeds[0].values()] == [1]


def test_an_indexed_axis_shrinks_with_its_indices():
    g = builder()
    case = g.finish(g.gather(g.input("float32", (9,)), g.constant([8, -7, 6], "int64")))
    case = reduced(case, lambda candidate: any((a < 0).any() for a in candidate.graph.constants.values()))
    assert [array.shape for array in case.feeds[0].values()] == [(1,)]


@pytest.mark.parametrize("op", ["loop", "cond"])
def test_control_flow_shrinks_with_its_bodies(workers, op):
    g = builder()

    def fails(candidate):
        assert judge(workers, Trial(BUILT_IN["ort"], candidate)).outcome == "passed"
        return op in ops(candidate)

    case = reduced(g.finish(g.extend(op, g.input("float32", (5, 7)))), fails)
    assert all(array.size == 1 for array in case.feeds[0].values())


@pytest.mark.parametrize(("dtype", "left"), [("bfloat16", ["cast", "neg", "cast"]), ("float", ["neg"])])
def test_bfloat16_and_its_casts_stay_only_if_they_matter(dtype, left):
    g = builder("torch")

    def fails(candidate):
        graph = candidate.graph
        return any(node.op == "neg" and dtype in graph.types[node.outputs[0]].dtype for node in graph.nodes)

    assert ops(reduced(g.finish(*(g.neg(g.input("bfloat16", (2,))) for _ in range(2))), fails)) == left


def test_a_symbolic_size_shows_in_the_types():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> g (float[N,2] x) => (float[N,2] y) { y = Neg(x) }'
    )
    assert OnnxCase(model, [{"x": np.ones((3, 2), np.float32)}]).value_types()["x"] == "float32[N,2]"


@pytest.mark.parametrize(
    "reader", [lambda g, x: g.reduce_sum(x), lambda g, x: g.mul(x, x), lambda g, x: g.transpose(x)]
)
def test_any_reader_of_a_faulty_result_becomes_the_same_one(reader):
    g = builder()
    case = g.finish(reader(g, g.softmax(g.input("float32", (2, 3)))))
    least = reduced(case, lambda candidate: ops(candidate)[:1] == ["softmax"] and len(ops(candidate)) > 1)
    assert ops(least) == ["softmax", "relu"]


def test_two_operators_that_must_be_alike_become_usual_together():
    g = builder()
    inner = g.reduce_prod(g.input("float32", (2, 3)), axes=[0])
    least = reduced(
        g.finish(g.reduce_prod(inner)),
        lambda case: len(ops(case)) == 2 and len(set(ops(case))) == 1 and "reduce" in ops(case)[0],
    )
    assert ops(least) == ["reduce_sum"] * 2


@pytest.mark.parametrize("write", [lambda g, x, y: g.zero_(x), lambda g, x, y: g.sub_(x, y)])
@pytest.mark.parametrize("is_view", [False, True])
def test_any_later_write_and_any_earlier_reader_become_the_same_ones(write, is_view):
    g = builder("torch")
    x, y = (g.input("float32", (2, 2)) for _ in range(2))
    read = g.transpose(x) if is_view else g.sin(x)
    g.copy_(y, read if is_view else x)
    write(g, x, y)

    def fails(case):
        """The source of a copy is read before, and written after."""
        if len(steps := case.operations()) != 3:
            return False
        reader, copy, later = steps
        is_source = copy.inputs[-1] in (reader.inputs[0], *reader.outputs * (reader.op == "transpose"))
        is_written = later.op.endswith("_") and later.inputs[0] == reader.inputs[0]
        return copy.op == "copy_" and is_source and is_written

    assert ops(reduced(g.finish(read), fails)) == ["relu", "copy_", "fill_"]


def test_a_review_drops_what_only_the_larger_case_needed():
    g = builder()
    case = g.finish(g.neg(g.feeding([np.float64([1, 2, 3, 4])], "float64", (4,))))

    def fails(candidate):
        (x,) = candidate.feeds[0].values()
        return x.dtype == np.float64 or x.size == 1

    search = Search(case, lambda candidate: candidate.kind == case.kind and fails(candidate))
    search.run()
    before = search.case.expected()[0][0].dtype
    search.review(REVIEWED)
    assert (before, search.case.expected()[0][0].dtype) == (np.float64, np.float32)


@pytest.mark.parametrize(("needed", "left"), [(None, "float32"), ("int32", "int32")])
def test_a_dtype_in_the_branches_stays_only_if_it_matters(needed, left):
    g = builder()
    case = g.finish(g.extend("cond", g.input("int32", (2, 3))))
    least = reduced(
        case, lambda one: "cond" in ops(one) and needed in (None, one.expected()[0][0].dtype.name)
    )
    assert least.expected()[0][0].dtype == left


def test_a_branch_is_inlined_although_only_the_condition_is_an_input():
    g = builder("torch")
    x = g.constant([1, 2], "float32")
    then, other = (g.body([x], lambda inner, y, op=op: [inner.apply(op, y)]) for op in ("tanh", "sin"))
    condition = g.feeding([np.array(True)], "bool", ())
    case = g.finish(g.apply("cond", condition, x, then_branch=then, else_branch=other))
    search = Search(case, lambda one: "tanh" in ops(one))
    first_failing(lambda one: simpler_bodies(one.editor))(search)
    assert ops(search.case) == ["tanh"]


def test_an_output_that_only_keeps_an_input_alive_goes():
    g = builder("torch")
    case = g.finish(g.relu(g.input("float32", (2,))), g.tanh(g.constant([1, 2], "float32")))
    assert ops(reduced(case, lambda one: "tanh" in ops(one))) == ["tanh"]


def test_a_nan_goes_if_only_a_factor_of_zero_needs_it():
    g = builder()
    x = g.input("float32", (2,))
    case = g.finish(g.mul(x, g.constant([0, 0], "float32"))).with_feeds([{x.name: np.float32([np.nan, 1])}])
    search = Search(case, lambda one: bool(one.expected()[0][0].any()))
    ordinary_values(search)
    assert np.isfinite(search.case.expected()[0][0]).all()


def test_the_second_reader_beside_a_long_pattern_becomes_the_same_one():
    g = builder()
    inner = g.softmax(g.exp(g.input("float32", (2, 3))))
    case = g.finish(g.cumsum(g.transpose(inner), axis=0), g.reduce_sum(inner))
    least = reduced(
        case,
        lambda one: ops(one)[:4] == ops(case)[:4] and len(one.output_names()) == 2 and len(ops(one)) == 5,
    )
    assert ops(least)[4:] == ["relu"]


def test_updates_get_the_usual_dtype_and_their_indices_keep_theirs():
    g = builder()
    index, updates = g.constant([[0]], "int64"), g.constant([[5]], "int64")
    case = g.finish(g.apply("scatter_nd", g.input("int64", (1, 1)), index, updates))
    least = reduced(case, lambda one: ops(one) == ["scatter_nd"] and len(one.whole.constants) == 2)
    assert least.expected()[0][0].dtype == "float32"
