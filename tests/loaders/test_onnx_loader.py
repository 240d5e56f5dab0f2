"""The inputs that are made for a model, and its answers where `onnx.reference` has none to trust."""

import numpy as np
import pytest

from graphrift.cases.onnx_model import corrections
from graphrift.cases.stored import load_case
from graphrift.loaders.loading import FileError
from graphrift.oracles.compare import Reference


def shapes(loaded):
    return [[array.shape for array in feed.values()] for feed in loaded.case.feeds]


def test_symbolic_sizes_get_several_values(load_graph):
    graph = "g (float[B,T] x, float[T,K] w) => (float[B,K] y) { y = MatMul(x, w) }"
    assert shapes(load_graph(graph)) == [[(2, 5), (5, 6)], [(1, 8), (8, 9)], [(3, 17), (17, 18)]]
    assert {(x, w[0]) for x, w in shapes(load_graph(graph, shapes={"x": (4, 7)}))} == {((4, 7), 7)}


def test_sizes_that_must_be_equal_or_large(load_graph):
    equal = shapes(load_graph("g (float[2,A] x, float[2,B] z) => (float[2,?] y) { y = Add(x, z) }"))
    assert len(equal) == 3 and all(x == z for x, z in equal)
    large = load_graph("g (float[1,1,H] x) => (float[1,1,?] y) { y = MaxPool<kernel_shape=[30]>(x) }")
    assert shapes(large) == [[(1, 1, 32)], [(1, 1, 64)], [(1, 1, 224)]]


def test_values_suit_what_reads_them(load_graph):
    loaded = load_graph(
        """g (float[50] table, int32[20] ids, int64[20] d, float[20] p)
        => (float[20] y, int64[20] q, float[20] r) {
        i = Cast<to=7>(ids)  y = Gather(table, i)  q = Div(i, d)  r = Log(p) }"""
    )
    for feed in loaded.case.feeds:
        assert 0 <= feed["ids"].min() < 20 < feed["ids"].max() < 50
        assert feed["d"].all()
        assert (feed["p"] > 0).all()


def test_inputs_that_the_baseline_rejects_are_an_input_problem(load_graph, tmp_path):
    (inputs := tmp_path / "given.json").write_text('{"x": [1, 2], "i": [5]}')
    with pytest.raises(
        FileError, match=r"model\.onnx: does not run on the inputs in .*given\.json: .*Gather"
    ):
        load_graph("g (float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }", inputs=inputs)


def test_inputs_that_cannot_be_guessed_are_asked_for(load_graph):
    with pytest.raises(FileError, match="give some with --inputs"):
        load_graph("g (float[N] x) => (float[11,13] y) <int64[2] s={11,13}> { y = Reshape(x, s) }")


def test_operator_that_nothing_runs(load_graph):
    with pytest.raises(FileError, match=r"neither onnx\.reference nor ONNX Runtime runs Mystery"):
        load_graph("g (float[2] x) => (float[2] y) { y = my.Mystery(x) }")


def test_result_over_the_limit(load_graph):
    with pytest.raises(FileError, match="is too large: the result 'y' of Expand"):
        load_graph("g (float x) => (float[?,?] y) <int64[2] s={900000,900000}> { y = Expand(x, s) }")


def test_outputs_are_numeric_or_chosen(load_graph):
    graph = """g (float[1,2] x) => (seq(map(int64, float)) z, float[1,2] y) {
        h = Neg(x)  y = Softmax(h)  z = ai.onnx.ml.ZipMap<classlabels_int64s=[0,1]>(y) }"""
    assert load_graph(graph).case.output_names() == ["y"]
    assert load_graph(graph, outputs=["h"]).case.output_names() == ["h"]
    with pytest.raises(FileError, match="has no tensor 'absent'"):
        load_graph(graph, outputs=["absent"])


def wrong_by(case, error):
    results = [[np.ma.getdata(y) + np.float32(error), *rest] for y, *rest in case.expected()]
    return Reference(case).compare(results).mismatch is not None


def test_onnx_runtime_stands_in_for_a_contrib_operator(load_graph):
    case = load_graph("g (float[8] x) => (float[8] y) { h = com.microsoft.QuickGelu(x)  y = Neg(h) }").case
    x = case.feeds[0]["x"]
    np.testing.assert_allclose(case.expected()[0][0], -x / (1 + np.exp(-1.702 * x)), 1e-5)
    for same in (case, load_case(case.kind, case.files())):
        assert (wrong_by(same, 0), wrong_by(same, 0.01)) == (False, True)


def test_wrong_reference_is_disputed_and_blames_nobody(load_graph, monkeypatch):
    monkeypatch.delitem(corrections.CORRECTIONS, "Softmax")
    loaded = load_graph("g (float[2,3,4] x) => (float[2,3,4] y) { h = Neg(x)  y = Softmax<axis=1>(h) }", 11)
    assert [operation.op for operation in loaded.dispute.operations()] == ["softmax"]
    np.testing.assert_allclose(loaded.case.expected()[0][0].sum((1, 2)), 1, 1e-5)
    theirs = [[y, *feed.values()] for (y, _), feed in zip(loaded.dispute.expected(), loaded.case.feeds)]
    np.testing.assert_allclose(theirs[0][0].sum(1), 1, 1e-5)
    assert Reference(loaded.case).compare(theirs).mismatch is None
    assert wrong_by(loaded.case, 10)
