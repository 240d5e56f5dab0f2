"""Reduction of ONNX models under made-up failures, and the forms in which a result is kept."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from graphrift.cases.onnx_model import OnnxCase, protos
from graphrift.cases.stored import load_case
from graphrift.reduction.search import Search


def reduced(case, fails):
    """The reducer's loop. Returns the result and how many candidates it took, all of which must be valid."""
    tried = set()

    def judge(candidate):
        onnx.checker.check_model(candidate.model, full_check=True)
        key = (candidate.model.SerializeToString(), str(candidate.feeds), candidate.verbatim)
        new = key not in tried
        tried.add(key)
        return new and fails(candidate)

    search = Search(case, judge)
    search.run()
    return search.case, len(tried)


def ops(case):
    return [operation.op for operation in case.operations()]


def feeds_into(first, second):
    def fails(case):
        results = {name for op in case.operations() if op.op == first for name in op.outputs}
        return any(op.op == second and results.intersection(op.inputs) for op in case.operations())

    return fails


def made(program, folder):
    for name, content in program.files.items():
        (folder / name).write_bytes(content)
    scope = {"HERE": folder}
    exec("\n".join([*program.imports, program.source]), scope)
    return eval(program.model, scope)


def chain(length):
    guilty = {length // 3: "Sin", length // 3 + 1: "Cos"}
    steps = [f"x{n + 1} = {guilty.get(n, 'Neg')}(x{n})" for n in range(length)]
    return f"g (float[2] x0) => (float[2] x{length}) {{ {' '.join(steps)} }}"


def test_candidates_grow_with_the_logarithm_of_the_model(onnx_case):
    results = [reduced(onnx_case(chain(n), x0=[1, 2]), feeds_into("sin", "cos")) for n in (40, 400)]
    assert [ops(case) for case, _ in results] == [["sin", "cos"]] * 2
    assert results[1][1] < 2 * results[0][1]


def test_cut_feeds_the_values_that_were_computed(onnx_case):
    case = onnx_case("g (float[2] x) => (float[2] y) { a = Exp(x)  b = Sin(a)  y = Neg(b) }", x=[0, 1])
    small, _ = reduced(case, lambda c: "sin" in ops(c) and str(c.recorded("a")) == str(case.recorded("a")))
    assert ops(small) == ["sin"]
    np.testing.assert_allclose(small.feeds[0]["a"], [1, np.e], 1e-6)


def test_nodes_between_the_two_that_matter_are_bypassed(onnx_case):
    graph = "g (float[2] x) => (float[2] y) { a = Sin(x)  b = Neg(a)  c = Abs(b)  y = Cos(c) }"
    small, _ = reduced(
        onnx_case(graph, x=[0, 1]), lambda c: {"sin", "cos"} <= set(ops(c)) and len(c.feeds[0]) == 1
    )
    assert ops(small) == ["sin", "cos"]


NESTED = """g (float[2] x, bool c) => (float[2] y) <int64 n = {2}> {
    h = Abs(x)
    y = If(c) <else_branch = e () => (float[2] p) { p = Exp(h) }, then_branch = t () => (float[2] q) {
        q = Loop(n, c, h) <body = b (int64 i, bool go, float[2] s) => (bool again, float[2] r) {
            again = Identity(go)  u = Tanh(s)  v = my.F(u)  r = Add(v, h) }> }> }
    <domain: "my", opset_import: ["" : 18]>
    F (a) => (d) { b = Sin(a)  k = Cos(b)  d = Neg(k) }"""


def test_failure_inside_a_function_inside_bodies_comes_out(onnx_case):
    small, _ = reduced(onnx_case(NESTED, x=[1, 2], c=True), feeds_into("sin", "cos"))
    assert (ops(small), len(small.model.functions)) == (["sin", "cos"], 0)


def test_body_that_is_needed_is_thinned(onnx_case):
    small, _ = reduced(onnx_case(NESTED, x=[1, 2], c=True), lambda c: {"loop", "sin"} <= set(ops(c)))
    assert [op for op in ops(small) if op != "identity"] == ["loop", "sin"]


def test_symbolic_size_stays_only_if_it_matters(onnx_case):
    one = onnx_case("g (float[N] x) => (float[N] y) { a = Neg(x)  y = Sin(a) }", x=[1, 2])
    case = one.with_feeds([*one.feeds, {"x": np.ones(3, np.float32)}])

    def shape(case):
        return protos.declared_type(case.model.graph.input[0]).shape

    assert shape(reduced(case, lambda c: "sin" in ops(c))[0]) == (1,)
    small, _ = reduced(case, lambda c: "sin" in ops(c) and shape(c) == ("N",))
    assert (ops(small), len(small.feeds)) == (["sin"], 1)


@pytest.fixture
def layers():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 18]>
        g (float[1,40] x) => (float[1,40] y) { h = MatMul(x, v)  y = Gemm(h, w) }"""
    )
    for scale, name in enumerate("vw", start=1):
        model.graph.initializer.append(numpy_helper.from_array(np.eye(40, dtype=np.float32) * scale, name))
    return OnnxCase(model, [{"x": np.ones((1, 40), np.float32)}], verbatim=True)


def test_result_is_text_and_carries_only_the_weights_that_it_needs(layers, tmp_path):
    assert list(layers.program().files) == ["model.onnx"]
    small, _ = reduced(layers, lambda c: "gemm" in ops(c) and c.parts.constants["w"].shape == (40, 40))
    program = small.program()
    assert "y = Gemm (h, w)" in program.source
    assert {name: len(content) for name, content in program.files.items()} == {"weights.bin": 40 * 40 * 4}
    [weight] = made(program, tmp_path).graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(weight), 2 * np.eye(40))


def test_tensors_shrink(layers):
    small, _ = reduced(layers, lambda c: "gemm" in ops(c))
    assert (small.parts.constants["w"].shape, small.program().files) == ((1, 1), {})


def test_failure_that_needs_the_binary_form_keeps_it(layers):
    small, _ = reduced(layers, lambda c: "gemm" in ops(c) and "model.onnx" in c.program().files)
    assert (ops(small), list(small.program().files)) == (["gemm"], ["model.onnx"])


@pytest.mark.parametrize("name", ["a/b:0", '"""; raise SystemExit #', "\\x41", "\u03b8\n"])
def test_names_stay_text(onnx_case, tmp_path, name):
    model = onnx_case("g (float[1] x) => (float[1] y) { y = Neg(x) }", x=[1]).model
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    program = OnnxCase(model, [{name: np.ones(1, np.float32)}]).program()
    assert made(program, tmp_path).graph.node[0].input == [name]


def test_old_format_lists_its_constants_as_inputs():
    model = onnx.parser.parse_model(
        """<ir_version: 3, opset_import: ["" : 8]>
        g (float[1] x, float[1] w = {2}) => (float[1] y) { k = Neg(w)  h = Abs(x)  y = Mul(h, k) }"""
    )
    small, _ = reduced(OnnxCase(model, [{"x": np.ones(1, np.float32)}]), lambda c: "mul" in ops(c))
    assert (ops(small), small.expected()[0][0].tolist()) == (["mul"], [-2])


def test_without_keeps_the_rest(onnx_case):
    case = onnx_case("g (float[2] x) => (float[2] y) { a = Exp(x)  b = Sin(a)  y = Neg(b) }", x=[0, 1])
    assert [ops(rest) for rest in case.without({"sin"})] == [["exp", "neg"]]


@pytest.mark.parametrize("outputs", [None, [[np.array([7, 8], np.float32)]]])
def test_stored_case_is_the_same_case(onnx_case, outputs):
    case = onnx_case(
        "g (float[2] x) => (float[2] y) { i = Cast<to=7>(x)  y = Cast<to=1>(i) }",
        outputs=outputs,
        x=[np.nan, 1],
    )
    again = load_case(case.kind, case.files())
    assert again.program() == case.program()
    assert again.expected()[0][0].tolist() == [None, 8 if outputs else 1]
    np.testing.assert_array_equal(again.feeds[0]["x"], [np.nan, 1])
