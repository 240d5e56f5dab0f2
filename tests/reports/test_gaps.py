"""A report never calls missing work clean."""

import json
import shutil
import time
from pathlib import Path
from weakref import WeakKeyDictionary
from xml.etree import ElementTree

import pytest

from graphrift.campaign import fuzz_cases, job
from graphrift.campaign.coordinator import Campaign, Silent, conduct
from graphrift.campaign.crew import InlineCrew
from graphrift.campaign.fuzz import FuzzPlan, FuzzSchedule
from graphrift.reports import shortfalls
from graphrift.reports.summary import Run, Tally
from graphrift.routes import BUILT_IN
from graphrift.triage.store import Store

TRAPS = Path(__file__).parents[1] / "fixtures/onnx/traps"


def assert_gap(done, out, words):
    """Exit 3 and the words, on the terminal and in every report."""
    assert (done.status, words in done.err) == (3, True), done
    for name in ("index.html", "summary.md", "junit.xml"):
        assert words in Path(out, name).read_text().replace("\\", ""), name
    assert "No new findings" not in Path(out, "summary.md").read_text()
    assert int(ElementTree.parse(f"{out}/junit.xml").getroot().get("errors"))


def test_a_run_is_unfinished_from_its_start(cli, add_run):
    add_run("whole")
    killed = Campaign("fuzz", [BUILT_IN["ort"]], Path("killed")).open(Silent()).run
    assert_gap(
        cli("report", "whole", "killed", "--out", "m", "--exit-zero"), "m", f"{killed.id} is unfinished"
    )
    assert_gap(cli("report", "m", "--out", "again"), "again", f"{killed.id} is unfinished")


def test_a_run_that_has_finished_since_closes_its_gap(cli, add_run):
    add_run("a", id="one", finished=False)
    assert cli("report", "a", "--out", "m").status == 3
    add_run("a", id="one")
    shutil.move("a/runs/a-1.json", "a/runs/a-0.json")
    assert cli("report", "a", "--out", "m").status == 0


@pytest.mark.parametrize("out", ["a", "m"])
def test_findings_that_are_gone_are_missed(cli, add_run, bug, out):
    add_run("a", bug())
    add_run("b", bug(), bug(blame=["Another"]))
    shutil.move("a/findings", "aside")
    folders = ["a"] if out == "a" else ["a", "b"]
    assert_gap(cli("report", *folders, "--out", out), out, "a-0 has lost findings")
    assert len(Store(Path(out)).findings()) == 2 * (out == "m")

    shutil.copytree("aside", "a/findings", dirs_exist_ok=True)
    assert cli("report", *folders, "--out", out).status == 1


def test_an_artifact_without_its_empty_folders_is_whole(cli, add_run):
    add_run("a")
    Path("a/findings").rmdir()
    assert cli("report", "a", "--out", "m").status == 0


def test_a_shard_that_never_saved_is_named(cli, add_run):
    add_run("shard-1")
    Store.create(Path("shard-2"))
    assert_gap(cli("report", "shard-1", "shard-2", "--out", "m"), "m", "shard-2 has no record of a run")
    assert cli("report", "m", "--out", "again").status == 3
    add_run("shard-2")
    assert cli("report", "shard-2", "--out", "m").status == 0


def test_a_route_that_was_not_tested_is_a_gap(cli, add_run):
    add_run("a")
    add_run("b", routes={"xla": Tally(broken="it cannot add")})
    assert_gap(cli("report", "a", "b", "--out", "m"), "m", "b-0, xla could not be tested")


def test_each_version_keeps_its_own_counts(cli, add_run):
    for folder, version, cases in (("pinned", "1.30.0", 11), ("newest", "1.32.0", 22), ("more", "1.32.0", 1)):
        versions = {"onnx": "1.24.0", "onnxruntime": version}
        add_run(folder, routes={"ort": Tally(cases=cases, passed=cases, versions=versions)})
    done = cli("report", "pinned", "newest", "more", "--out", "m")
    summary = json.loads(Path("m/summary.json").read_text())
    expected = {"ort (onnxruntime 1.30.0)": 11, "ort (onnxruntime 1.32.0)": 23}
    assert {label: tally["cases"] for label, tally in summary["by_version"].items()} == expected
    assert summary["routes"]["ort"]["versions"] == {"onnx": "1.24.0", "onnxruntime": "1.30.0, 1.32.0"}
    for text in (
        done.out,
        *(Path("m", name).read_text() for name in ("index.html", "summary.md", "junit.xml")),
    ):
        assert all(label in text for label in expected)


def test_a_check_that_compares_no_value_says_why(cli, inline):
    done = cli("check", TRAPS / "topk_unsorted.onnxtxt", "--route", "ort", "--jobs", "1", "--out", "run")
    assert (done.status, "no output value is determined" in done.err) == (3, True), done


@pytest.mark.parametrize(
    ("tally", "timed", "words"),
    [
        (
            Tally(cases=879, passed=20, graphs=20, unsupported=859, reasons={"unsupported": {"no Conv": 3}}),
            False,
            "ort refused 859 of 879 cases, most often with: no Conv",
        ),
        (
            Tally(cases=200, passed=5, graphs=5, inconclusive=195),
            False,
            "ort judged only 5 of 200 cases: 195 inconclusive",
        ),
        (Tally(cases=1, passed=1, graphs=1), True, "next to no graphs were judged (1 on ort)"),
        (Tally(cases=1, passed=1, graphs=1), False, ""),
        (Tally(cases=100, passed=60, graphs=60, unsupported=40), True, ""),
    ],
)
def test_a_route_that_judged_next_to_nothing_gets_a_warning(tally, timed, words):
    warnings = shortfalls.warnings(Run("r", "fuzz", 0, "", routes={"ort": tally}), timed=timed)
    assert [words in warning for warning in warnings] == [True] * bool(words)


def test_a_slow_probe_takes_nothing_from_the_budget(workers, monkeypatch):
    late = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + late[0])

    def probe(workers, route):
        late[0] = 10_000
        return {}

    monkeypatch.setattr(fuzz_cases, "baseline_refusals", probe)
    monkeypatch.setattr(job, "_PROVEN", WeakKeyDictionary())
    campaign = Campaign("fuzz", [BUILT_IN["ort"]], Path("run"), seconds=1000)
    schedule = FuzzSchedule(FuzzPlan(1, ["chain"], cases=12, seconds=1000, feedback=False), campaign.routes)
    conduct(campaign, ledger := campaign.open(Silent()), schedule, InlineCrew(workers), Silent())
    assert (ledger.run.routes["ort"].cases, ledger.run.finished) == (12, True)
