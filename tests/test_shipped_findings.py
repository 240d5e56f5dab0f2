"""The known findings that the repository ships, and their page."""

import ast
import runpy
from pathlib import Path

import pytest

from graphrift.reports.derived import whole_files
from graphrift.triage.known import DEFAULT_FILE, load_known
from graphrift.triage.store import read_case, read_finding

ROOT = Path(__file__).resolve().parent.parent
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "bugs_page.py"))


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
    bugs = {entry.id: SCRIPT["original_of"](entry) or entry.id for entry in known}
    for entry in known:
        finding = read_finding(entry.repro)
        assert {bugs[other.id] for other in known if other.covers(finding)} == {bugs[entry.id]}


def test_no_example_is_without_an_entry(known):
    assert {path.parent for path in (ROOT / "suites/known").glob("*/finding.json")} == {
        entry.repro for entry in known
    }


def test_a_duplicate_names_a_bug(known):
    originals = {entry.id: SCRIPT["original_of"](entry) for entry in known}
    bugs = {name for name, original in originals.items() if original is None}
    assert set(originals.values()) - {None} <= bugs


def test_the_page_is_up_to_date(known):
    text = SCRIPT["PAGE"].read_text("utf-8")
    assert SCRIPT["page"](text, known) == text, "run: python scripts/bugs_page.py"
