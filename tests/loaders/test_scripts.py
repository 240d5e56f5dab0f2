"""Python files as cases. A planted backend stands in for Inductor, whose compiles cost seconds each."""

import json
import textwrap

import pytest

from graphrift.cases.stored import load_case
from graphrift.emit.program import Program
from graphrift.errors import UsageError
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.extensions.user_file import UserFile
from graphrift.loaders import script_loader, script_text
from graphrift.loaders.formats import identify
from graphrift.loaders.loading import FileError, Request
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Stage
from graphrift.runner.messages import Task
from graphrift.triage.replay import replay

BACKENDS = """
import torch

def backend(gm, inputs):
    "What is wrong depends on the operator that it meets."
    for node in gm.graph.nodes:
        if node.target == "tanh":
            node.target = "sin"
        elif node.target == "detach":
            node.target = "contiguous"
        elif node.target == "clone":
            node.target = "contiguous"
        elif node.target == "cosh":
            raise RuntimeError("no rule for cosh")
        elif node.target == "mean":
            node.target = lambda x: x.flip(0).cumsum(0)[-1] / len(x)
            node.op = "call_function"
    gm.recompile()
    return gm.forward
"""

TRAINING = """
import dataclasses, sys, torch
from layers import Net

@dataclasses.dataclass
class Batch:
    x: torch.Tensor

def main():
    model = Net().to("cuda")
    model.compile()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        loss = model(Batch(torch.randn(4, 3).cuda()), scale=2.0)["loss"]
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

if __name__ == "__main__":
    sys.exit(main())
"""
LAYERS = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.Dropout(0.3))

    def forward(self, batch, scale):
        return {"loss": (self.layers(batch.x) * scale).square().sum()}
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="bug.py"):
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def loaded(write, workers):
    return lambda text: script_loader.load(Request(write(text)), workers)


@pytest.fixture
def backend(write):
    return f"{write(BACKENDS, 'backends.py')}:backend"


@pytest.fixture
def planted_route(backend):
    return all_routes(Extensions(torch_backends=(UserFile.read_function(backend),)))["torch-backend"]


def test_a_training_script_is_compared_as_graphs_and_as_a_whole(loaded, write, workers):
    write(LAYERS, "layers.py")
    found = loaded(TRAINING)
    assert found.notes == ["it asks for an accelerator that is not there, and is run on the CPU instead"]
    assert list(found.case.source.neighbours) == ["layers.py"]
    assert {
        "call 2: result['loss']",
        "call 2: args[0].x",
        "call 2: function.__self__.layers.1.running_mean",
        "call 2: gradient of function.__self__.layers.0.weight",
    } <= set(found.case.names)
    forward, step, script = found.parts
    assert len(step.case.output_names()) == len(forward.case.output_names()) + 4
    for part in (step, script):
        assert judge(workers, Trial(BUILT_IN["aot-eager"], part.case)).outcome == "passed"


def test_a_fault_in_a_graph_is_reduced_and_stored_as_data(check_files, write, backend):
    script = write("""
        import torch
        schema = "(Tensor x) -> Tensor"
        twice = torch.library.custom_op("mine::twice", lambda x: x * 2, mutates_args=(), schema=schema)
        twice.register_fake(torch.empty_like)
        model = lambda x: twice(x.exp()).tanh().sigmoid() + 1
        def inputs():
            return torch.randn(2, 3)
        if __name__ == "__main__":
            pass
    """)
    status, [folder] = check_files(script, "--torch-backend", backend)
    finding = json.loads((folder / "finding.json").read_text())
    assert (status, finding["case_kind"], finding["ops"]) == (1, "native", ["tanh"])


def test_a_fault_in_the_python_is_a_reduced_script_that_runs_only_when_allowed(
    check_files, write, backend, workers, planted_route
):
    script = write("""
        import torch
        unused = 3
        x = torch.ones(2)
        torch.compile(lambda x: x.clone())(x).add_(1)
        assert x[0] == 1
    """)
    status, [folder] = check_files(script, "--torch-backend", backend)
    finding = json.loads((folder / "finding.json").read_text())
    assert (status, finding["case_kind"], finding["symptom"]) == (1, "script", "wrong-value")
    assert finding["message"].endswith("at `assert x[0] == 1`")
    assert "unused" not in (folder / "case.script.py").read_text()
    routes = {"torch-backend": planted_route}
    refused = replay(workers, routes, folder)
    assert (refused.result, "--run-scripts" in refused.detail) == ("cannot be run", True)
    assert replay(workers, routes, folder, code=True).result == "still fails"
    with pytest.raises(UsageError, match="--run-scripts"):
        load_case("script", {path.name: path.read_bytes() for path in folder.iterdir()})
    alone = Stage("run", "", f"runpy.run_path({str(folder / 'repro.py')!r})", ("import runpy",))
    failure = workers.run("repro", Task(Program((), "", "None"), [alone], ()), 120, fresh=True).failure
    assert "Arrays are not equal" in failure.error


@pytest.mark.parametrize(
    ("body", "outcome", "message"),
    [
        (
            "try:\n  torch.compile(lambda x: x.cosh())(x)\nexcept Exception as e:\n  print(e)",
            "failed",
            "no rule",
        ),
        (
            "f = torch.compile(lambda x: x.detach() * x)\nf(x).sum().backward()",
            "failed",
            "gradient of args[0]",
        ),
        ("assert torch.equal(torch.compile(lambda x: (x * x).mean())(x), (x * x).mean())", "passed", ""),
        ("torch.compile(lambda x: x.tanh(), backend='eager')(x)", "passed", ""),
    ],
    ids=["caught", "gradient", "rounding", "own backend"],
)
def test_what_counts_as_a_difference(loaded, workers, planted_route, body, outcome, message):
    case = loaded(f"import torch\nx = torch.randn(999, requires_grad=True) * 1\n{body}\n").case
    verdict = judge(workers, Trial(planted_route, case))
    assert (verdict.outcome, message in verdict.message) == (outcome, True)


def test_an_exporter_gets_the_model_itself(loaded, workers):
    found = loaded("""
        import torch
        def model(x, more):
            return {"y": x.sin() + more["w"], "n": 3}
        def inputs():
            return torch.randn(2), {"w": torch.randn(2)}
    """)
    route = BUILT_IN["export"]
    _, direct = (part.case for part in found.parts if part.fits(route))
    assert judge(workers, Trial(route, direct)).outcome == "passed"
    assert Reference(direct).compare([[array + 1 for array in direct.expected()[0]]]).mismatch


def test_tensorflow_scripts_have_graphs_variables_and_gradients(loaded, workers):
    found = loaded("""
        import numpy as np, tensorflow as tf
        w = tf.Variable(tf.random.normal([3, 2]))
        @tf.function(jit_compile=True)
        def f(x, scale):
            return {"y": tf.tanh(x @ w) * scale}
        with tf.GradientTape() as tape:
            y = f(np.random.default_rng().random((4, 3), "float32"), scale=2.0)["y"]
        tape.gradient(y, w)
    """)
    assert {"call 1: result['y']", "call 1: function.w", "call 1: gradient of tape 1"} <= set(
        found.case.names
    )
    graph, script = found.parts
    assert [each.op for each in graph.case.operations() if each.op != "identity"] == ["matmul", "tanh", "mul"]
    verdict = judge(workers, Trial(BUILT_IN["xla"], script.case))
    assert (verdict.outcome, verdict.message) == ("passed", "")


def test_a_keras_layer_runs_without_compilation(loaded):
    found = loaded("""
        import tensorflow as tf
        tf.function(tf.keras.layers.Dense(3, activation="softmax"))(tf.ones((2, 4)))
    """)
    assert found.case.values["call 1: result"].shape == (2, 3)


def test_what_differs_only_in_tf_function_is_a_failure(loaded, workers):
    found = loaded("""
        import tensorflow as tf
        rate = 1.0
        f = tf.function(lambda x: tf.exp(x) * rate)
        for rate in (1.0, 1.01):
            f(tf.ones(2))
    """)
    verdict = judge(workers, Trial(BUILT_IN["grappler"], found.case))
    assert verdict.message == "call 2: result: 2 of 2 elements differ"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import torch, absent_module", "needs the module absent_module"),
        ("import torch\nprint(torch.ones(1))", "compiles nothing"),
        ("import torch\n\ntorch.compile(torch.mm)(1, 2)", "fails without compilation, at line 3: TypeError"),
        ("import sys\nsys.exit(4)", "fails without compilation, at line 2: SystemExit: 4"),
        ("import os\nos._exit(0)", "fails without compilation"),
        ("model = abs\ndef inputs(): 1 / 0", "at line 2: ZeroDivisionError"),
        ("import torch\nx = (", "is not valid Python: line 2"),
    ],
)
def test_a_script_that_tests_nothing_gets_its_cause(loaded, text, cause):
    with pytest.raises(FileError, match=cause):
        loaded(text)


def test_only_a_file_that_is_named_as_python_is_executed(write):
    script = "import torch\ntorch.compile(torch.sin)(torch.ones(1))\n"
    assert script_text.read_script(write(f"It fails:\n```python\n{script}```\n")).strip() == script.strip()
    with pytest.raises(FileError, match=r"save that as NAME\.py"):
        identify(write(f"```python\n{script}```\n", "issue.md"))
    printed = (
        'def forward(self, x: "f32[2]"):\n    y: "f32[2]" = torch.ops.aten.relu.default(x)\n    return y\n'
    )
    assert identify(write(printed, "fx_graph_readable.py")).name == "FX text"


@pytest.mark.parametrize(
    ("text", "route"),
    [
        ("import torch\nmodel = 1\ninputs = [2]\ntorch.compile(model)", "inductor"),
        ("import tensorflow as tf\ntf.function(f, jit_compile=True)", "xla"),
        ("import keras\nmodel.compile(jit_compile=False)", "grappler"),
        ("import torch\nmodel = 1\ninputs = lambda: [2]", None),
    ],
)
def test_an_ordinary_script_chooses_its_route(write, text, route):
    assert script_text.own_route(write(text)) == route
