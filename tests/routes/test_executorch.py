"""A lowering takes a second, so each test covers several things at once."""

from dataclasses import replace

import numpy as np
import pytest

from graphrift.cases.generated import GraphCase
from graphrift.emit.program import Program
from graphrift.oracles.judge import judge, prepared, run_stages
from graphrift.routes import BUILT_IN
from graphrift.routes.route import OFF, Stage
from graphrift.runner.messages import Task

ROUTE = BUILT_IN["executorch"]
pytestmark = pytest.mark.skipif(bool(ROUTE.missing()), reason="needs executorch")

DELEGATED = Stage("run", "executorch", "fired = [b'XnnpackBackend' in blob]")


def run(workers, forward, *feeds, state="pass", given="x"):
    source = (
        "class Model(torch.nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n        {state}\n"
        f"    def forward(self, x):\n        {forward}\n"
        f"def arguments(feed):\n    x = torch.from_numpy(feed['x'])\n    return ({given},)"
    )
    program = Program(("import torch",), source, "Model()")
    stages = prepared(program, ROUTE.stages({"xnnpack": False}))
    reply = workers.run(ROUTE.process, Task(program, stages, [{"x": x} for x in feeds]), ROUTE.timeout)
    return reply, reply.failure and stages[reply.failure.stage]


def test_xnnpack_takes_a_graph_whose_sizes_grow_after_export(workers, built):
    trial = built("executorch", lambda g: g.tanh(g.input("float32", (g.symbol(), 3))), symbolic=True)
    rising = sorted(trial.case.feeds, key=lambda feed: sum(x.size for x in feed.values()))
    rising = [feed for feed in rising if all(len(x) > 1 for x in feed.values())]
    trial = replace(trial, case=GraphCase.checked(trial.case.graph, rising, "torch"))
    reply = run_stages(workers, trial, (*ROUTE.stages({}), DELEGATED))
    assert len(reply.results[0][0]) < len(reply.results[-1][0])
    assert (judge(workers, trial, reply=reply).outcome, reply.fired) == ("passed", ["True"])


def test_each_operator_of_the_delegate_can_be_switched_off(workers, built):
    trial = built("executorch", lambda g: g.tanh(g.input("float32", (3,))))
    assert run_stages(workers, trial, ROUTE.switches({})).fired == [
        "remove_view_copy",
        "XNNPACK",
        "TanhConfig",
    ]
    off = trial.with_options(**{OFF: ["TanhConfig"]})
    assert run_stages(workers, off, (*ROUTE.stages(off.options), DELEGATED)).fired == ["False"]


def test_a_buffer_starts_with_its_value_and_a_written_input_is_no_output(workers):
    state = "self.register_buffer('total', torch.tensor([10.0]))"
    feeds = np.float32([1]), np.float32([2])
    reply, _ = run(workers, "return (self.total.add_(x.mul_(2)) + 0,)", *feeds, state=state)
    assert np.array(reply.results).tolist() == [[[12], [2]], [[16], [4]]]


@pytest.mark.parametrize(
    ("forward", "given", "says"),
    [
        ("return (x.cumprod(0),)", "x", "not in Core ATen"),
        ("return (x.sort().values,)", "x", "aten::sort"),
        ("return (x + 1,)", "x[::2]", "contiguous"),
    ],
)
def test_a_refusal_says_what_is_lacking(workers, forward, given, says):
    reply, stage = run(workers, forward, np.float32([3, 1, 2]), given=given)
    assert stage.refuses(reply.failure.error)
    assert says in reply.failure.error


def test_an_error_of_a_kernel_is_no_refusal_and_has_the_runtimes_log(workers):
    reply, stage = run(workers, "return (x.gather(0, x),)", np.int64([0, 7]))
    assert not stage.refuses(reply.failure.error)
    assert "Index" in stage.headline(reply.failure.error)
