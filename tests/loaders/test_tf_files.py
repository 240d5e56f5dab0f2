"""Real frozen graphs and SavedModels, through `check`, `inspect` and `replay`."""

import json
import re
import shutil
from contextlib import nullcontext

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from graphrift.loaders import tf_loader
from graphrift.loaders.loading import FileError
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.triage.replay import replay

TEXT = """\
node { name: "in/x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "relu" op: "Relu" input: "in/x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "neg" op: "Neg" input: "in/x" attr { key: "T" value { type: DT_FLOAT } } }
"""


def weights(*shape):
    return np.random.default_rng(shape).normal(0, 0.3, shape).astype(np.float32)


def frozen(path, function, *specs, **options):
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    graph_def = convert_variables_to_constants_v2(concrete, **options).graph.as_graph_def()
    path.write_bytes(str(graph_def).encode() if path.suffix == ".pbtxt" else graph_def.SerializeToString())
    return path


class Cnn(tf.Module):
    def __init__(self):
        self.kernel, self.dense = tf.Variable(weights(3, 3, 3, 4)), tf.Variable(weights(4, 5))

    def __call__(self, image, offset):
        x = tf.nn.conv2d(image, self.kernel, 1, "SAME")
        x = tf.compat.v1.nn.fused_batch_norm(
            x, [1.0] * 4, weights(4), weights(4), [2.0] * 4, is_training=False
        )
        x = tf.reduce_mean(tf.nn.max_pool2d(tf.nn.relu(x[0]), 2, 2, "VALID"), [1, 2]) @ self.dense + offset
        return {"scores": tf.nn.softmax(x), "best": tf.argmax(x, 1)}


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    model, folder = Cnn(), tmp_path_factory.mktemp("models") / "cnn"
    specs = tf.TensorSpec([None, 8, 8, 3], name="z_image"), tf.TensorSpec([5], name="Offset")
    signatures = {
        "classify": tf.function(model.__call__, autograph=False).get_concrete_function(*specs),
        "double": tf.function(lambda x: x * 2, autograph=False).get_concrete_function(specs[1]),
    }
    tf.saved_model.save(model, str(folder), signatures)
    return folder


def test_a_saved_cnn_gives_its_own_results_and_passes(load, workers, cnn, tmp_path):
    image, offset = weights(2, 8, 8, 3), weights(5)
    np.savez(tmp_path / "feed.npz", z_image=image, Offset=offset)
    case = load(cnn, outputs=["classify", "scores"], inputs=tmp_path / "feed.npz")
    np.testing.assert_allclose(case.expected()[0][0], Cnn()(image, offset)["scores"], rtol=1e-5)
    case = load(cnn / "saved_model.pb", outputs=["classify"])
    assert len({len(feed["z_image"]) for feed in case.feeds}) == 3
    for route in ("grappler", "tf-onnx", "tflite"):
        assert judge(workers, Trial(BUILT_IN[route], case)).outcome == "passed"


def test_a_frozen_transformer_block_passes(load, workers, tmp_path):
    def block(ids):
        x = tf.gather(weights(50, 16), ids)
        q, k, v = tf.split(tf.einsum("btd,de->bte", x, weights(16, 48)), 3, -1)
        x += tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 4) @ v
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return tf.nn.gelu((x - mean) * tf.math.rsqrt(variance + 1e-5), approximate=True)

    case = load(frozen(tmp_path / "block.pb", block, tf.TensorSpec([None, None], tf.int32)))
    assert all(2 < feed["ids"].max() < 50 for feed in case.feeds)
    np.testing.assert_allclose(case.expected()[0][0], block(case.feeds[0]["ids"]), atol=1e-6)
    for route in ("grappler", "tf-onnx"):
        assert judge(workers, Trial(BUILT_IN[route], case)).outcome == "passed"


@pytest.mark.parametrize("lowered", [True, False])
def test_control_flow_stays_one_node_between_the_others(load, workers, tmp_path, lowered):
    def loop(x):
        _, y = tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 1.5 + x), [0, tf.tanh(x)])
        return tf.squeeze(tf.cond(tf.reduce_sum(y) > 0, lambda: y + 1, lambda: y * 2), 0)

    case = load(frozen(tmp_path / "loop.pbtxt", loop, tf.TensorSpec([1, 4]), lower_control_flow=lowered))
    assert [each.op for each in case.operations() if each.op != "identity"] == ["tanh", "subgraph", "squeeze"]
    for feed, (expected, _) in zip(case.feeds, case.expected()):
        np.testing.assert_allclose(expected, loop(tf.constant(feed["x"])), rtol=1e-6)
    assert judge(workers, Trial(BUILT_IN["grappler"], case)).outcome == "passed"


def test_a_converter_bug_is_dug_out_of_a_larger_graph(check_files, workers, tmp_path):
    """tf.scatter_nd sums what it writes twice, and tf2onnx's model overwrites it."""

    def model(x):
        for _ in range(10):
            x = tf.tanh(x @ weights(20, 20) + 0.1)
        x = tf.scatter_nd([[0], [0], [2]], x, [4, 20])
        for _ in range(10):
            x = tf.sin(x) * 0.1 + x
        return x

    path = frozen(tmp_path / "model.pb", model, tf.TensorSpec([3, 20]))
    status, (folder,) = check_files(path, "--route", "tf-onnx")
    finding = json.loads((folder / "finding.json").read_text())
    assert (status, finding["symptom"], finding["ops"], finding["nodes"]) == (
        1,
        "wrong-value",
        ["scatter_nd_zeros"],
        1,
    )
    assert not (folder / "weights.npz").exists()
    assert replay(workers, BUILT_IN, folder).result == "still fails"


def test_what_a_graph_leaves_unsaid_is_asked_for_with_candidates(load, cnn, tmp_path):
    (path := tmp_path / "graph.txt").write_bytes(TEXT.replace("\n", "\r\n").encode("utf-16"))
    for model, options, cause in [
        (path, {}, "choose with --output: relu, neg"),
        (path, {"outputs": ["rellu"]}, "no value 'rellu' for --output; try relu"),
        (path, {"outputs": ["relu:3"]}, "'relu:3' is not a tensor"),
        (path, {"outputs": ["relu"]}, "no shape for in/x; give --inputs, or sizes as in --shape in/x="),
        (cnn, {}, "several signatures; choose one with --output: classify, double"),
    ]:
        with pytest.raises(FileError, match=re.escape(cause)):
            load(model, **options)
    case = load(path, outputs=["neg:0"], shapes={"in/x": (2, 3)})
    np.testing.assert_array_equal(case.expected()[0][0], -case.feeds[0]["in_x"])


def test_bad_files_are_named_with_the_cause(load, cnn, tmp_path):
    whole = frozen(tmp_path / "whole.pb", lambda x: x @ weights(20, 20), tf.TensorSpec([3, 20])).read_bytes()
    (tmp_path / "cut.pb").write_bytes(whole[:900])
    (tmp_path / "cut.pbtxt").write_text(TEXT[:120])
    (tmp_path / "custom.pbtxt").write_text(TEXT.replace("Neg", "Mine").replace('"neg"', '"Identity"'))
    shutil.copytree(cnn, tmp_path / "lfs")
    (tmp_path / "lfs/variables/variables.index").write_text("version https://git-lfs.github.com/spec/v1\n")
    frozen(
        tmp_path / "reads.pb",
        lambda x: tf.strings.length(tf.io.read_file("a")) + x,
        tf.TensorSpec([], tf.int32),
    )
    frozen(tmp_path / "tiled.pb", lambda x: tf.tile(x, [10**6, 10**6]), tf.TensorSpec([2, 2]))
    splat = "tensor { dtype: DT_FLOAT tensor_shape { dim { size: 9000000000000 } } float_val: 1 }"
    constant = TEXT.replace('"Placeholder"', f'"Const" attr {{ key: "value" value {{ {splat} }} }}')
    (tmp_path / "splat.pbtxt").write_text(constant.replace('"neg"', '"Identity"'))
    for name, cause in {
        "cut.pb": "is truncated or corrupt",
        "cut.pbtxt": "is truncated, or not a GraphDef in text form: line 2",
        "custom.pbtxt": "is not a valid graph: Op type not registered 'Mine'",
        "lfs": "is a Git LFS pointer",
        "reads.pb": "(ReadFile) keeps state or reaches outside the graph",
        "tiled.pb": "is too large: the result of tile would take",
        "splat.pbtxt": "is too large: the constant 'in/x' would take",
    }.items():
        with pytest.raises(FileError, match=f"{name}.*{re.escape(cause)}"):
            load(tmp_path / name)


def test_inspect_lists_nodes_and_signatures(workers, monkeypatch, cnn, tmp_path):
    monkeypatch.setattr(tf_loader, "Workers", lambda: nullcontext(workers))
    (tmp_path / "graph.pbtxt").write_text(TEXT.replace('"Neg" input: "in/x"', '"Neg" input: "lost:1"'))
    ((_, listing),) = tf_loader.listings(tmp_path / "graph.pbtxt")
    assert json.loads(listing.to_json()) == {
        "inputs": ["in/x"],
        "undefined": ["lost"],
        "nodes": [
            {"name": "relu", "op": "Relu", "inputs": ["in/x"]},
            {"name": "neg", "op": "Neg", "inputs": ["lost"]},
        ],
        "outputs": ["relu", "neg"],
    }
    assert "Conv2D" in {node.op for node in dict(tf_loader.listings(cnn))["classify"].nodes}
