"""The known findings that the repository ships, their list, and the script that adds to them."""

import ast
import runpy
import shutil
import tomllib
from pathlib import Path

import pytest

from graphrift.errors import UsageError
from graphrift.reports.derived import whole_files
from graphrift.triage import catalogue
from graphrift.triage.accept import HEADER
from graphrift.triage.catalogue import original_of
from graphrift.triage.known import DEFAULT_FILE, load_known
from graphrift.triage.store import read_case, read_finding

ROOT = Path(__file__).resolve().parent.parent
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "known_findings.py"))


@pytest.fixture(scope="module")
def known():
    entries = load_known(ROOT / DEFAULT_FILE)
    assert entries
    return entries


def test_each_entry_matches_its_own_example_which_opens(known):
    for entry in known:
        assert read_finding(entry.repro).signature == entry.signature
        assert read_case(entry.repro).feeds
        files = whole_files(entry.repro)
        ast.parse(files["repro.py"])
        assert files["issue.md"].startswith(b"# ")


def test_an_example_matches_no_entry_of_another_bug(known):
    bugs = {entry.id: original_of(entry) or entry.id for entry in known}
    for entry in known:
        finding = read_finding(entry.repro)
        assert {bugs[other.id] for other in known if other.covers(finding)} == {bugs[entry.id]}


def test_no_example_is_without_an_entry(known):
    assert {path.parent for path in (ROOT / "suites/known").glob("*/finding.json")} == {
        entry.repro for entry in known
    }


def test_a_duplicate_names_a_bug(known):
    originals = {entry.id: original_of(entry) for entry in known}
    assert set(originals.values()) - {""} <= {name for name, original in originals.items() if not original}


def test_the_catalogue_is_the_same_file_and_needs_no_examples():
    assert catalogue.FILE.read_bytes() == (ROOT / DEFAULT_FILE).read_bytes()
    assert all("needs" in entry for entry in tomllib.loads(catalogue.FILE.read_text("utf-8"))["finding"])


def test_the_page_is_up_to_date(known):
    text = (ROOT / SCRIPT["PAGE"]).read_text("utf-8")
    assert SCRIPT["page"](text, known) == text, "run: python scripts/known_findings.py"


def test_verdicts_are_shipped_once_and_only_bugs_count(tmp_path):
    bug, twin, feature, alarm = names = [
        "onnxruntime-52cb8b4b", "onnxruntime-8350a138", "onnxruntime-f538412f", "onnxruntime-e150613f"
    ]  # fmt: skip
    for name in names:
        shutil.copytree(ROOT / "suites/known" / name, tmp_path / "run" / name)
    (tmp_path / "suites/known").mkdir(parents=True)
    (tmp_path / SCRIPT["PAGE"]).write_text(SCRIPT["MARK"])
    (tmp_path / DEFAULT_FILE).write_text(HEADER)
    (verdicts := tmp_path / "verdicts.tsv").write_text(
        f"run/{twin}\tduplicate of {bug}\n"
        f"run/{bug}\tbug\tIt divides `b / a`.\thttps://github.com/a/b/issues/1\n"
        f"run/{feature}\tmissing feature\tIt does not clamp.\n"
        f"run/{alarm}\tfalse alarm (mended)\n"
    )
    for _ in range(2):
        SCRIPT["main"]([str(verdicts)], tmp_path)
        assert {entry.id: entry.reason for entry in load_known(tmp_path / DEFAULT_FILE)} == {
            bug: "It divides `b / a`.",
            feature: "Missing feature: It does not clamp.",
            twin: f"Duplicate of {bug}.",
        }
    assert "| ONNX Runtime | 1 | 1 | 0 | 0 | 1 | 1 | 1 |" in (tmp_path / SCRIPT["PAGE"]).read_text()
    assert read_finding(tmp_path / "suites/known" / feature).priority == "low"
    verdicts.write_text(f"run/{alarm}\tprobably real\tIt is wrong.\n")
    with pytest.raises(UsageError, match="line 1"):
        SCRIPT["main"]([str(verdicts)], tmp_path)
