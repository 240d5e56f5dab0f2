"""One fault gets one skeleton, whichever operator has led to it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from graphrift.cases.eager import kinds
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import STRICT
from graphrift.oracles.judge import judge
from graphrift.oracles.verdict import Trial
from graphrift.reduction.search import Search
from graphrift.routes import BUILT_IN
from graphrift.triage.examples import Examples
from graphrift.triage.investigate import Investigator
from graphrift.triage.store import read_finding

ROOT = Path(__file__).parents[3]
NAN = np.float32([np.nan, 1])


def ops(case):
    return [operation.op for operation in case.operations()]


def reduced(case, fails):
    search = Search(case, fails)
    search.run(cosmetic=False)
    return search.case


@pytest.fixture
def on_inductor_passes(workers):
    def reduce(case):
        def fails(candidate):
            return judge(workers, Trial(BUILT_IN["inductor-passes"], candidate)).outcome == "failed"

        assert fails(case), "this PyTorch has the bug no more"
        return reduced(case, fails)

    return reduce


@pytest.mark.parametrize(
    "call", ["torch.nn.functional.softshrink(x)", "torch.index_add(z, 0, i, x, alpha=0)"]
)
def test_a_product_with_zero_inside_a_composite_is_the_bug(torch_case, on_inductor_passes, call):
    case = torch_case(f"y = {call}; return y", x=NAN, z=np.float32([1, 2]), i=np.int64([0, 1]))
    assert ops(on_inductor_passes(case)) == ["mul"]


def test_a_tensor_that_only_has_to_be_fresh_becomes_a_relu(torch_case):
    case = torch_case("a = torch.arange(2.0); y = torch.index_fill(a, 0, i, 1); return y", i=np.int64([0]))
    result = reduced(case, lambda other: len(ops(other)) == 2 and ops(other)[1] == "index_fill")
    assert ops(result) == ["relu", "index_fill"]


def test_a_composite_whose_parts_are_right_stays(torch_case):
    case = torch_case("y = torch.nn.functional.softshrink(x); return y", x=NAN)
    result = reduced(case, lambda other: ops(other) == ops(case) and np.isnan(other.feeds[0]["x"]).any())
    assert ops(result) == ops(case) and "mul" in ops(case.decomposed())


@pytest.mark.parametrize(
    "call", ["torch.select_scatter(x, u, 0, 1)", "torch.diagonal_scatter(x, u)", "x.index_put((i, i), u)"]
)
def test_scatters_that_lose_their_copy_are_one_bug(torch_case, on_inductor_passes, call):
    feed = {"x": np.float32([[1, 2], [3, 4]]), "u": np.float32([5, 6]), "i": np.int64([0, 1])}
    case = torch_case(f"y = {call}; w = x.fill_(7); return y", **feed)
    assert ops(on_inductor_passes(case)) == ["index_fill", "full_like"]


@pytest.mark.parametrize("write", ["x.mul_(2)", "x.zero_()", "x.pow_(0.5)"])
def test_writes_that_only_have_to_happen_are_one_bug(torch_case, write):
    case = torch_case(f"y = torch.relu(x); w = {write}; return y", x=np.float32([4, 9]))

    def fails(other):
        return "relu" in ops(other) and any(map(kinds.writes, other.graph.nodes))

    assert [node.op for node in reduced(case, fails).graph.nodes] == ["torch.relu", "Tensor.fill_"]


def test_a_reduction_keeps_the_gates_of_a_recurrent_layer_whole(torch_case):
    feed = {
        name: np.ones(shape, "float32")
        for name, shape in {"x": (1, 2), "h": (1, 2), "w": (6, 2), "u": (6, 2)}.items()
    }
    case = torch_case("y = torch.gru_cell(x, h, w, u); return y", **feed)
    search = Search(case, lambda other: ops(other) == ops(case) and other.feeds[0]["h"].shape == (1, 2))
    search.run()
    assert search.case.feeds[0]["w"].shape[0] == 6


@pytest.mark.parametrize("operand", ["x", "v"])
def test_a_reduction_keeps_the_axes_that_a_roll_of_nothing_names(torch_case, operand):
    case = torch_case(
        f"v = torch.neg(x); y = torch.roll({operand}, [1, 1], [1, 0]); return y",
        x=np.zeros((0, 2), "float32"),
    )
    assert case.rebuilt(case.whole.mapped(lambda _, x: x.reshape(0, 1)))
    with pytest.raises(Invalid, match="eager does not check"):
        case.rebuilt(case.whole.mapped(lambda _, x: x.reshape(0)))


def test_a_deviation_is_one_bug_with_or_without_its_mean(torch_case, workers):
    def outcome(source, seen):
        trial = Trial(BUILT_IN["inductor-passes"], torch_case(source, x=np.float32([1e30, -1e30, 3])))
        return Investigator(workers, BUILT_IN).investigate(trial, judge(workers, trial), seen)

    first = outcome("y = torch.std(x); return y", ()).signature
    assert outcome("y = torch.std_mean(x); s = y[0]; m = y[1]; return (s, m)", [first]) == first


def test_no_reduction_returns_a_size_in_the_place_of_a_tensor(torch_case):
    case = torch_case("n = x.size(-1); y = x / n; return y", x=np.float32([4, 9]))
    with pytest.raises(Invalid, match="Python number"):
        case.rebuilt(replace(case.whole, outputs=["n"]).pruned())


def test_a_composite_that_the_first_release_stored_is_still_known(workers, tmp_path):
    folder = shutil.copytree(ROOT / "suites/known/pytorch-b543812c", tmp_path / "softshrink")
    form = json.loads((folder / "finding.json").read_text())
    (folder / "finding.json").write_text(json.dumps({k: v for k, v in form.items() if k != "needs"}))
    stored = read_finding(folder).signature
    product = read_finding(ROOT / "suites/known/pytorch-4ae28fab").signature
    assert (stored.ops, product.ops) == (("shrink",), ("mul",))
    again = Investigator(workers, BUILT_IN)._signature_now
    assert Examples({stored: folder}).dated_forms(product, workers, BUILT_IN, again) == (stored,)


def test_a_comparison_of_what_eager_has_lost_to_cancellation_is_open(torch_case):
    source = "n = torch.nn.functional.batch_norm(x, m, v, w, b); e = torch.nn.functional.elu(n, -0.5)"
    feed = {"x": [[-1e14]], "m": [-1e14], "v": [0], "w": [-12], "b": [-1]}
    case = torch_case(f"{source}; y = e.le(0.483); return y", **{k: np.float32(x) for k, x in feed.items()})
    assert np.isinf(next(case.spreads(0, STRICT))[0]).all()
