"""An accepted bug covers its own repeats and no other bug, however the pass changes between two nights."""

import json
import re
from dataclasses import replace

import pytest

from graphrift.campaign.coordinator import Campaign, Silent, conduct
from graphrift.campaign.crew import InlineCrew
from graphrift.campaign.fixed import FixedSchedule, GivenCases
from graphrift.campaign.fuzz import FuzzPlan, FuzzSchedule
from graphrift.campaign.unfinished import finish
from graphrift.extensions.loading import Extensions, all_routes
from graphrift.extensions.user_file import UserFile
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.reports.overview import Overview
from graphrift.routes import BUILT_IN
from graphrift.triage.accept import accept
from graphrift.triage.known import load_known
from graphrift.triage.store import Store

FAULTS = {
    "on_sign": "if node.op_type == 'Sign': node.op_type = 'Neg'",
    "after_sign": "if node.op_type == 'Softmax' and node.input[0] in signs: node.op_type = 'LogSoftmax'",
    "on_integers": "if node.op_type == 'Sub' and dtype == 7: node.op_type = 'Add'",
    "on_floats": "if node.op_type == 'Sub' and dtype == 1: node.op_type = 'Add'",
    "on_inputs": "if node.op_type == 'Sub' and not weights: node.op_type = 'Add'",
    "on_weights": "if node.op_type == 'Sub' and weights: node.op_type = 'Add'",
}
PASS = """\
def fold(model):
    signs = {node.output[0] for node in model.graph.node if node.op_type == "Sign"}
    dtype = model.graph.output[0].type.tensor_type.elem_type
    weights = len(model.graph.initializer) == len(model.graph.input) == 1
    for node in model.graph.node:
"""


def graph(kind, shape=(3, 4)):
    g = Builder(SeededChoices(kind, *shape), Target("onnx"), symbolic=False, style={})
    x = g.input("int64" if kind == "integers" else "float32", shape)
    if kind == "signs":
        return g.finish(g.softmax(g.sign(g.neg(x))))
    other = g.constant([3, 4, 5, 6], "float32") if kind == "weights" else g.input(x.dtype, shape)
    return g.finish(g.sub(g.neg(x), other))


@pytest.fixture
def night(workers, tmp_path, monkeypatch, unscripted):
    """Runs some cases through the pass with these faults, and gives the books of that run."""
    known = tmp_path / "known.toml"
    monkeypatch.setattr("graphrift.triage.investigate.SMALL", 0)

    def run(faults, *cases, out=None, accepting=False, allowance=20.0, resumes=False):
        folder = tmp_path / (out or f"night-{len(list(tmp_path.iterdir()))}")
        (tmp_path / "fold.py").write_text(
            PASS + "".join(f"        {FAULTS[name]}\n" for name in faults.split()) + "    return model\n"
        )
        extensions = Extensions(onnx_passes=(UserFile.read_function(f"{tmp_path / 'fold.py'}:fold"),))
        (route,) = (one for one in all_routes(extensions).values() if one.external)
        entries = load_known(known) if known.exists() else ()
        campaign = Campaign("check", [route], folder, extensions=extensions, known=entries, resumes=resumes)
        ledger = campaign.open(Silent())
        schedule = FixedSchedule(GivenCases(cases), {route: range(len(cases))}, allowance)
        conduct(campaign, ledger, schedule, InlineCrew(workers), Silent())
        if accepting:
            accept([ledger.store.folder(one) for one in ledger.hit.values()], known, "planted")
        run.extensions = extensions
        return ledger

    return run


def states(ledger):
    return sorted((one.signature.ops, one.known) for one in ledger.hit.values())


def as_released(folder):
    """The known file and its examples without the keys that the first release did not write."""
    path = folder / "known.toml"
    path.write_text(re.sub(r"(?m)^(needs|aliases) = .*\n", "", path.read_text()))
    for record in folder.glob("known/*/finding.json"):
        form = json.loads(record.read_text())
        record.write_text(json.dumps({k: v for k, v in form.items() if k not in ("needs", "aliases")}))


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "kinds", "ops"),
    [
        ("on_sign", "after_sign", ("signs", "signs"), ("sign", "softmax")),
        ("after_sign", "on_sign", ("signs", "signs"), ("sign",)),
        ("on_integers", "on_floats", ("integers", "floats"), ("sub",)),
        ("on_floats", "on_integers", ("floats", "integers"), ("sub",)),
        ("on_inputs", "on_weights", ("floats", "weights"), ("sub",)),
    ],
)
def test_the_next_bug_is_new(night, tmp_path, released, first, second, kinds, ops):
    (old,) = night(first, graph(kinds[0]), accepting=True).hit.values()
    if released:
        as_released(tmp_path)
    assert states(night(first, graph(kinds[0], (2, 2, 4)))) == [(old.signature.ops, True)]
    later = night(second, graph(kinds[1]), graph(kinds[1], (5, 4)), accepting=True)
    assert states(later) == [(ops, False)]
    assert [(one.hits, one.id == old.id) for one in later.hit.values()] == [(2, False)]
    assert states(night(second, graph(kinds[1]))) == [(ops, True)]


def test_a_living_bug_does_not_cover_another_dtype(night):
    night("on_integers", graph("integers"), accepting=True)
    both = night("on_floats on_integers", graph("floats"))
    assert {one.needed: one.known for one in both.hit.values()} == {(): False}


def test_an_entry_without_its_case_asks_for_what_it_gives(night, tmp_path):
    night("on_integers", graph("integers"), accepting=True)
    path = tmp_path / "known.toml"
    path.write_text(re.sub(r"(?m)^(needs|aliases|repro) = .*\n", "", path.read_text()))
    ledger = night("on_integers on_sign", graph("integers"), graph("signs"))
    assert states(ledger) == [(("sign",), False), (("sub",), True)]


def test_an_example_that_was_stored_larger_is_reduced_again(night, tmp_path):
    night("on_sign", graph("signs"), accepting=True, allowance=-1000)
    assert load_known(tmp_path / "known.toml")[0].signature.ops == ("neg", "sign", "softmax")
    assert states(night("on_sign", graph("signs", (2, 4)))) == [(("sign",), True)]
    assert states(night("after_sign", graph("signs"))) == [(("sign", "softmax"), False)]


@pytest.mark.parametrize("by", ["run", "replay"])
@pytest.mark.parametrize("accepted", [False, True])
def test_an_unreduced_failure_is_unfinished_until_it_is_reduced(night, workers, tmp_path, accepted, by):
    night("on_sign", graph("signs", (2, 4)), accepting=accepted)
    known = load_known(tmp_path / "known.toml") if accepted else ()
    (unfinished,) = night("on_sign", graph("signs"), out="run", allowance=-1000).new()
    store = Store.create(tmp_path / "run")
    assert [item.status for item in Overview.read(store, known).items] == ["unfinished"]
    if by == "run":
        night("on_sign", out="run", resumes=True)
    else:
        finish(workers, store, unfinished, night.extensions, known, lambda finding: None)
    (item,) = Overview.read(store, known).items
    assert item.status == ("known" if accepted else "new")
    assert (item.finding.ops, item.finding.hits, item.finding.former_ids) == (["sign"], 1, [unfinished.id])


def test_a_finding_with_two_keys_joins_two_findings(night):
    ledger = night("on_sign on_floats", graph("signs"), graph("floats"))
    one, other = ledger.store.findings()
    joined = ledger.store.add(replace(one, aliases=sorted(other.signature.keys)), {})
    assert ledger.store.findings() == [joined]
    assert (joined.hits, {joined.id, *joined.former_ids}) == (3, {one.id, other.id})


def test_a_slow_route_stops_drawing_before_a_cheap_one(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    schedule = FuzzSchedule(FuzzPlan(0, seconds=600), [BUILT_IN["ort"], BUILT_IN["inductor"]])

    def drawn(at):
        clock[0] = at
        return {batch.route for slot in range(60) if (batch := schedule.next(slot))}

    assert [drawn(0), drawn(570), drawn(599)] == [{"ort", "inductor"}, {"ort"}, set()]
