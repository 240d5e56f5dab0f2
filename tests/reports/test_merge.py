"""`graphrift report`"""

import json
from collections import Counter
from dataclasses import replace
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest

from graphrift.reports.merge import merge
from graphrift.reports.summary import Tally
from graphrift.triage.store import Store


def hits(folder):
    return sorted(finding.hits for finding in Store(Path(folder)).findings())


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture
def shards(add_run, bug):
    add_run("a", bug(hits=3, ops=["scatter_nd", "scatter_nd"], nodes=2), bug(blame=["Another"], hits=1))
    add_run("b", bug(hits=4, route="torch-onnx"), files={"repro.py": b"small"})


@pytest.mark.usefixtures("shards")
def test_a_bug_is_one_finding_with_all_hits_and_the_smallest_example(cli):
    before = contents("a"), contents("b")
    assert cli("report", "a", "b", "--out", "m").status == 1
    assert (contents("a"), contents("b")) == before

    store = Store(Path("m"))
    _, shared = sorted(store.findings(), key=lambda finding: finding.hits)
    assert (shared.hits, shared.nodes, shared.routes) == (7, 1, {"onnxscript": 3, "torch-onnx": 4})
    assert (store.folder(shared) / "repro.py").read_bytes() == b"small"
    assert summary("m")["findings"] == sorted(finding.id for finding in store.findings())
    assert (summary("m")["routes"]["onnxscript"]["cases"], summary("m")["cpu_seconds"]) == (28, 8)
    assert ElementTree.parse("m/junit.xml").getroot().get("failures") == "2"


@pytest.mark.usefixtures("shards")
@pytest.mark.parametrize(
    "merges",
    [["a b a > m"], ["a b > m", "a b > m"], ["a > m", "b m > m"], ["a b > x", "b > y", "y x a > m"]],
    ids=str,
)
def test_nothing_counts_twice(cli, merges):
    for line in merges:
        cli("report", *line.replace(">", "--out").split())
    assert (hits("m"), summary("m")["routes"]["onnxscript"]["cases"]) == ([1, 7], 28)


@pytest.mark.usefixtures("shards")
def test_folders_may_grow_between_merges(cli, add_run, bug):
    cli("report", "a", "b", "--out", "m")
    add_run("b", bug(hits=10))
    add_run("m", bug(hits=100))
    cli("report", "a", "b", "--out", "m")
    assert hits("m") == [1, 117]
    cli("report", "m", "--out", "b")
    assert hits("b") == [1, 117]


def test_shards_that_found_the_same_in_the_same_second_both_count(cli, add_run, bug):
    add_run("a", bug(), bug(disputed=True, hits=5))
    add_run("b", bug(), bug(disputed=True, hits=5))
    cli("report", "a", "b", "--out", "m")
    assert hits("m") == [2, 10]


@pytest.mark.usefixtures("shards")
def test_only_new_findings_fail(cli):
    assert cli("report", "a", "--out", "m", "--exit-zero").status == 0
    cli("accept", "a", "--reason", "Looked at.", "--known", "k.toml")
    assert cli("report", "a", "b", "--out", "m", "--known", "k.toml").status == 0
    assert all(finding.known for finding in Store(Path("m")).findings())
    assert "Looked at." in Path("m/index.html").read_text()
    assert cli("report", "a", "m", "--out", "kept").status == 0
    assert cli("report", "m", "--out", "afresh", "--no-known").status == 1


def test_runs_that_tested_nothing_do_not_pass(cli, add_run):
    add_run("a", routes={"ort": Tally(cases=5, unsupported=5)})
    assert cli("report", "a", "--out", "m").status == 3
    assert "Nothing was tested" in Path("m/index.html").read_text()
    assert ElementTree.parse("m/junit.xml").getroot().get("errors") == "1"


def test_bad_input_is_refused_before_anything_is_written(cli, add_run, bug):
    Path("empty").mkdir()
    add_run("escaping", id="../../x")
    (add_run("damaged", bug()).folder(bug()) / "finding.json").write_text("{")
    for folder in ("absent", "empty", "escaping", "damaged"):
        done = cli("report", folder, "--out", "m")
        assert (done.status, folder in done.err) == (2, True)
    assert not Path("m").exists()


@pytest.mark.usefixtures("shards")
def test_the_step_summary_has_one_section_for_a_folder(cli, monkeypatch):
    step = Path("step.md")
    step.write_text("Someone else's.\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(step))
    cli("report", "b", "--out", "m")
    cli("report", "a", "--out", "m")
    assert step.read_text().startswith("Someone else's.\n")
    assert step.read_text().count("## graphrift") == 1
    assert "2 new findings" in step.read_text()
    assert Path("m/summary.md").read_text() in step.read_text()


class Killed(BaseException):
    pass


def test_a_merge_that_is_cut_short_anywhere_can_be_repeated(cli, add_run, bug, monkeypatch):
    """The last shard's finding joins two that the folder has."""
    first, second = bug(hits=3), bug(blame=["Another"], hits=10)
    add_run("a", first)
    add_run("b", second, bug(blame=["Third"], hits=1))
    add_run("c", bug(hits=100, nodes=0, aliases=sorted(second.signature.keys)))
    for steps in count():
        out, left = f"m{steps}", iter(range(steps))
        add_run(out, replace(second, hits=1000, routes={}))

        def step(move, path, target, left=left):
            if next(left, None) is None:
                raise Killed
            return move(path, target)

        with monkeypatch.context() as patch:
            for move in (Path.rename, Path.replace):
                patch.setattr(Path, move.__name__, lambda path, to, move=move: step(move, path, to))
            try:
                merge([Path("a"), Path("b"), Path("c")], Path(out))
                break
            except Killed:
                pass
        if steps and len(list(Path(out).glob("runs/*"))) < 4:
            assert cli("report", out, "--out", f"copy{steps}").status == 3
        assert cli("report", "a", "b", "c", "--out", out).status == 1
        assert (hits(out), summary(out)["routes"]["onnxscript"]["failed"]) == ([1, 1113], 1114), steps
    assert steps > 10


def test_merging_reads_each_finding_a_fixed_number_of_times(add_run, bug, monkeypatch):
    add_run("small", *(bug(blame=[f"Pass{number}"]) for number in range(10)))
    add_run("large", *(bug(blame=[f"Pass{number}"]) for number in range(40)))
    looks, stat = Counter(), Path.stat
    for name in ("small", "large"):
        monkeypatch.setattr(
            Path, "stat", lambda path, name=name, **k: looks.update([name]) or stat(path, **k)
        )
        merge([Path(name)], Path(f"{name}-merged"))
    assert looks["large"] <= 4 * looks["small"]


def test_a_merge_by_the_first_release_is_not_counted_again(cli, sample):
    cli("report", sample / "run", "--out", "m")
    before = hits("m")
    for path in Path("m").glob("findings/*/finding.json"):
        path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "shares"}))
    cli("report", sample / "run", "--out", "m")
    assert hits("m") == before == hits(sample / "run")
