"""`--torch-backend`, with a fault planted in a user's backend."""

import pytest

from graphrift.errors import UsageError
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.extensions.torch_backend import read_backend
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.triage.investigate import Investigator

pytestmark = pytest.mark.skipif(bool(BUILT_IN["aot-eager"].missing()), reason="needs torch")

BACKEND = """\
def backend(graph, example_inputs):
    import torch
    for node in graph.graph.nodes:
        node.target = {torch.sin: torch.cos, "sin": "cos"}.get(node.target, node.target)
    graph.recompile()
    return graph.forward

def one_argument(graph):
    return graph
"""


@pytest.fixture
def routes(tmp_path):
    (tmp_path / "vendor.py").write_text(BACKEND)

    def load(spec):
        return all_routes(Extensions(torch_backends=(read_backend(spec.replace("@", f"{tmp_path}/")),)))

    return load


def chain(*ops):
    g = Builder(SeededChoices(), Target("torch"), symbolic=False, style={})
    x = g.input("float32", (2, 3))
    for op in ops:
        x = g.apply(op, x, spelling=0)
    return g.finish(x)


def test_a_fault_in_a_users_backend_is_reduced_and_is_theirs(workers, routes):
    every = routes("@vendor.py:backend")
    trial = Trial(every["torch-backend"], chain("tanh", "sin", "neg"), {"python": ["graph-break", "aliases"]})
    found = Investigator(workers, every).investigate(trial, judge(workers, trial), ())
    assert (found.signature.system, found.signature.ops) == ("vendor.py:backend", ("sin",))
    assert (found.trial.route.name, found.trial.options) == ("torch-backend", {})
    assert judge(workers, Trial(trial.route, chain("tanh"))).outcome == "passed"


def test_a_registered_backend_gets_what_inductor_gets(workers, routes):
    route = routes("eager")["torch-backend"]
    assert (route.backward, route.builds_on) == (True, "aot-eager")
    assert judge(workers, Trial(route, chain("sin"), {"python": ["other-sizes"]})).outcome == "passed"


def test_what_is_no_backend_is_refused_with_the_reason(routes):
    assert "two arguments" in routes("@vendor.py:one_argument")["torch-backend"].missing()
    for spec in ("@vendor.py", "a b"):
        with pytest.raises(UsageError, match=r"FILE\.py:FUNCTION"):
            routes(spec)
