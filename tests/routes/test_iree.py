"""A compile takes a second, so each test covers several things at once."""

from dataclasses import replace

import numpy as np
import pytest

from graphrift.oracles.judge import judge
from graphrift.routes import iree
from graphrift.routes.route import OFF


def mixed(g):
    """Results that IREE would narrow, or hand back without their sign."""
    x = g.input("float64", (g.symbol() if g.symbolic else 3,))
    return [g.add(x, 1e-9), g.add(g.fed(np.uint8([200])), 1), g.less(g.input("float32", ()), 0)]


def test_onnx_keeps_its_dtypes_and_symbolic_sizes(workers, built):
    assert judge(workers, built("onnx-iree", mixed, symbolic=True)).outcome == "passed"


def test_jax_keeps_its_dtypes_and_unused_inputs_under_every_option(workers, built):
    def build(g):
        g.input("float32", (2,))
        return mixed(g)

    options = {name: values[-1] for name, values in iree.OPTIONS.items()}
    assert judge(workers, built("jax-iree", build, **options)).outcome == "passed"


@pytest.mark.parametrize(("source", "target"), [("uint8", "int8"), ("int8", "uint8")])
def test_a_results_sign_is_the_models_in_either_direction(workers, built, source, target):
    trial = built("onnx-iree", lambda g: g.cast(g.feeding([np.ones(1, source)], source, (1,)), to=target))
    assert judge(workers, trial).outcome == "passed"


def test_the_compiler_knows_every_switch(workers, built):
    trial = built("jax-iree", lambda g: g.neg(g.input("float32", (2,))), **{OFF: list(iree.SWITCHES)})
    assert judge(workers, trial).outcome == "passed"


@pytest.mark.parametrize(("threshold", "outcome"), [(-1.0, "passed"), (1.0, "unsupported")])
def test_values_that_a_lowering_says_it_does_not_cover_are_refused(workers, built, threshold, outcome):
    def build(g):
        boxes, scores = g.fed(np.float32([[0, 0, 1, 1], [2, 2, 3, 3]])), g.fed(np.float32([2, 0.5]))
        return g.nms(boxes, scores, max_output=2, iou_threshold=0.5, score_threshold=threshold)

    assert judge(workers, built("onnx-iree", build)).outcome == outcome


def test_an_operator_without_a_lowering_is_refused(workers, built):
    trial = built("onnx-iree", lambda g: g.cumprod(g.input("float32", (2,)), axis=0), style={"opset": 26})
    verdict = judge(workers, trial)
    assert (verdict.outcome, verdict.system) == ("unsupported", "iree")


@pytest.mark.parametrize(
    ("script", "kind", "says"),
    [
        (
            "echo \"x.mlir:1:2: error: failed to legalize operation 'arith.addf'\"; exit 1",
            "exception",
            "addf",
        ),
        ("echo 'Assertion failed: rank'; kill -ABRT $$", "signal", "killed by SIGABRT: Assertion failed"),
    ],
)
def test_a_failure_of_the_compiler_is_told_in_its_words(workers, built, tmp_path, script, kind, says):
    (planted := tmp_path / "iree-compile").write_text(f"#!/bin/sh\nexec >&2\n{script}")
    planted.chmod(0o755)
    trial = built("onnx-iree", lambda g: g.neg(g.input("float32", (2,))))
    stages = [
        replace(stage, code=stage.code.replace("find_tool('iree-compile')", repr(str(planted))))
        for stage in trial.route.stages({})
    ]
    verdict = judge(workers, replace(trial, route=replace(trial.route, stages=lambda options: stages)))
    assert (verdict.outcome, verdict.failure.kind) == ("failed", kind)
    assert says in verdict.message
