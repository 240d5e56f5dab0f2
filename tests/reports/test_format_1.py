"""What the first release stored, which every later one must open. Never regenerate it: add another."""

import json
import re
from pathlib import Path

import pytest

from graphrift.extensions.loading import Extensions, UserFile, all_routes
from graphrift.routes import BUILT_IN
from graphrift.triage.known import entry_for, load_known
from graphrift.triage.replay import replay
from graphrift.triage.store import Store, read_case, read_finding

SYMPTOMS = {
    "onnxoptimizer-aa58abcc": "crash",
    "onnxruntime-d4a8ef4f": "crash",
    "onnxscript-9fc148c8": "invalid-output",
    "onnxscript-fca0fece": "wrong-value",
}
KINDS = {
    "plugin-py-tanh-as-relu-6c4f11c8": "onnx",
    "acme-torch-70953eee": "native",
    "acme-tf-14650326": "native",
    "acme-torch-31471710": "fx-edit",
}


def test_it_opens(sample):
    store, known = Store(sample / "run"), load_known(sample / "graphrift-known.toml")
    assert {finding.id: finding.symptom for finding in store.findings()} == SYMPTOMS
    for finding in store.findings():
        assert [operation.op for operation in read_case(store.folder(finding)).operations()] == finding.ops
    assert [finding.id for finding in store.findings() if entry_for(finding, known)] == [
        "onnxruntime-d4a8ef4f"
    ]
    assert read_case(known[0].repro).dialect == "onnx"


def test_it_merges_and_renders(cli, sample):
    done = cli("report", sample / "run", "--out", "m", "--known", sample / "graphrift-known.toml")
    assert (done.status, f"{len(SYMPTOMS) - 1} new, 1 known" in done.out) == (1, True)
    before, after = (json.loads(Path(folder, "summary.json").read_text()) for folder in (sample / "run", "m"))
    assert after["findings"] == sorted(SYMPTOMS)
    for name, tally in before["routes"].items():
        assert tally.items() <= after["routes"][name].items()
    page = Path("m/index.html").read_text()
    assert page.count('aria-label="The reduced graph"') == page.count("<b>still fails</b>") == len(SYMPTOMS)
    assert page.count("Copy repro.py") == page.count("Copy issue.md") == len(SYMPTOMS)


def test_it_replays(workers, sample):
    store = Store(sample / "run")
    for finding in store.findings():
        result = replay(workers, BUILT_IN, store.folder(finding))
        upgraded = not result.versions.items() <= finding.versions.items()
        assert result.result != "cannot be run" if upgraded else result.result == "still fails", result


@pytest.mark.parametrize(("name", "kind"), KINDS.items())
def test_each_kind_of_case_replays_on_the_plugin_of_that_time(workers, sample, name, kind):
    plugin, folder = sample / "plugin.py", sample / "kinds/findings" / name
    extensions = Extensions(
        onnx_passes=(UserFile.read_function(f"{plugin}:tanh_as_relu"),), plugins=(UserFile.read(str(plugin)),)
    )
    assert read_case(folder).kind == read_finding(folder).case_kind == kind
    result = replay(workers, all_routes(extensions), folder)
    assert result.result == "still fails", result


def test_each_entry_matches_its_own_finding(cli, sample):
    known = load_known(sample / "all-known.toml")
    findings = [*Store(sample / "run").findings(), *Store(sample / "kinds").findings()]
    assert [entry_for(finding, known).id for finding in findings] == [finding.id for finding in findings]
    done = cli("report", sample / "run", sample / "kinds", "--out", "m", "--known", sample / "all-known.toml")
    assert (done.status, "0 new, 8 known" in done.out) == (0, True)


def test_its_conformance_results_are_a_baseline(cli, sample, inline):
    baseline = sample / "conformance.json"
    cells = json.loads(baseline.read_bytes())["routes"]["ort"]["cells"]
    chosen = ["--route", "ort", "--operator", "relu", "--no-node-tests", "--jobs", "1"]
    done = cli("conformance", *chosen, "--baseline", baseline, "--out", "now")
    assert (done.status, f"with {len(cells)} cells in both runs" in done.out) == (0, True), done


def test_it_holds_no_path_of_the_machine_that_made_it(sample):
    for path in filter(Path.is_file, sample.rglob("*")):
        assert not re.search(rb"(?<![\w>.])/(tmp|home|root|usr|opt|Users)/|\.venv", path.read_bytes()), path
