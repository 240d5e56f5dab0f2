"""Reports put the urgent first, and say what the catalogue knows."""

from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from graphrift.reports.issue import issue_draft
from graphrift.reports.markdown import written
from graphrift.triage.store import read_finding

KNOWN = Path(__file__).parents[2] / "suites/known"


def test_every_report_sorts_by_priority(cli, add_run, bug):
    ranks = {"a-pass": "low", "b-pass": "high", "c-pass": "normal"}
    add_run("run", *(bug(id=name, blame=[name], priority=rank) for name, rank in ranks.items()))
    done = cli("report", "run", "--out", "out")
    html = Path("out/index.html").read_text()
    for text in (done.out, html, Path("out/summary.md").read_text()):
        assert sorted(ranks, key=text.index) == ["b-pass", "c-pass", "a-pass"]
    assert '<select name="priority"' in html and 'data-priority="low"' in html


def test_a_catalogued_finding_is_annotated_and_still_new(cli, add_run):
    add_run("run", read_finding(KNOWN / "pytorch-90579324"))
    done = cli("report", "run", "--out", "out", "--no-known")
    assert done.status == 1 and "1 new" in done.out
    for text in (
        done.out,
        *(Path("out", name).read_text() for name in ("index.html", "summary.md", "junit.xml")),
    ):
        assert "unused lanes" in text and "https://github.com/pytorch/pytorch/issues/191499" in text


def test_a_stored_script_is_shown_and_never_run(cli, add_run, bug):
    add_run("run", bug(), files={"minimal.py": b"open('ran', 'w')\n"})
    cli("report", "run", "--out", "out")
    assert "open(&#39;ran&#39;" in Path("out/index.html").read_text()
    assert not list(Path().rglob("ran"))


@pytest.mark.parametrize(
    ("reason", "html"),
    [
        ("Integer `(1 / a) * b` is `b / a`.", "Integer <code>(1 / a) * b</code> is <code>b / a</code>."),
        (
            "It ignores (`axes`), and `Pad`'s mode",
            "It ignores (<code>axes</code>), and <code>Pad</code>'s mode",
        ),
        ("`a``b` *c* `", "<code>a</code> <code>b</code> <code>*c*</code> <code>`</code>"),
    ],
)
def test_a_reason_keeps_its_own_code_spans_and_nothing_else(reason, html):
    assert MarkdownIt().renderInline(written(reason)) == html


def test_errors_are_quoted_without_our_marks():
    finding = read_finding(KNOWN / "tvm-031ed360")
    assert "[in _normalize" in finding.error
    draft = issue_draft(finding, "pass\n")
    assert "Unsqueeze axes must be unique" in draft and "[in " not in draft


def test_tensorflow_s_code_fields_have_no_fences(bug):
    draft = issue_draft(bug(system="xla", detail="last words"), "repro", "if x:\n    y()\n")
    assert draft.endswith("issue\n\nif x:\n    y()\n\n### Relevant log output\n\nlast words\n")
    hostile = issue_draft(bug(system="xla", detail="<evil>\n![a](b)"), "pass\n")
    assert "<evil>" not in MarkdownIt().render(hostile)
