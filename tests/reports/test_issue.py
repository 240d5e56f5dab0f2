"""Issue drafts say what the finding records, in the tracker's form."""

from pathlib import Path

import pytest

from graphrift.reports.issue import gist, issue_draft
from graphrift.routes import BUILT_IN, TRACKERS


def test_every_built_in_system_has_a_tracker():
    assert {route.system for route in BUILT_IN.values() if route.name != "fuse-conv"} <= TRACKERS.keys()


@pytest.mark.parametrize("system", [*TRACKERS, "mine.py:rewrite"])
def test_every_form_has_all_the_evidence(bug, system):
    draft = issue_draft(bug(system=system, detail="last words"), "print('repro')\n")
    assert "scatter_nd is wrong after ScatterAllStatic" in draft.splitlines()[0]
    for part in (
        "\nprint('repro')\n",
        "ONNX Runtime without optimization",
        "| `[0]` | `-2.0` | `1.0` |",
        "with `ScatterAllStatic` off.",
        "`onnxscript 0.7.2`",
        "`Linux x86_64`",
        "last words",
    ):
        assert draft.count(part) == 1, part
    assert ("github.com" in draft) == (system in TRACKERS)


def test_what_was_not_established_is_not_claimed(bug):
    finding = bug(
        system="xla", blame=[], blame_note="", witness="", rate=0.4, reduced=False, original_nodes=1
    )
    draft = issue_draft(finding, "pass\n")
    for part in ("Nightly?\n\nNo\n", "No other implementation", "40%", "not fully reduced"):
        assert part in draft
    assert "is right" not in draft
    assert "reduced from" not in draft


def test_a_draft_fits_the_tracker_and_names_no_home(bug):
    home = f"{Path.home()}/models/a.py"
    draft = issue_draft(
        bug(symptom="crash", message=f"in {home}", detail=f"{home}\n" * 10**4), "x = 1\n" * 10**5
    )
    assert len(draft) < 65_536
    assert "Attach repro.py" in draft
    assert home not in draft


def test_the_log_keeps_to_whole_lines_of_the_compiler_and_the_script(bug):
    detail = (
        '  File "graphrift/runner/execute.py", line 42, in execute\n    exec(code, scope)\n'
        '  File "<stage 1234>", line 2, in <module>\n    model = slim(model)\n            ^^^^\nError\n'
    )
    kept = '  File "repro.py", in <module>\n    model = slim(model)\nError\n'
    assert f"```text\n{kept}```" in issue_draft(bug(detail=detail), "pass\n")
    assert "```text\n…\nwhole line\n" in issue_draft(bug(detail="whole line\n" * 1000), "pass\n")


def test_a_title_has_the_words_that_people_search_for():
    message = (
        "Fail: [ONNXRuntimeError] : 1 : FAIL : /src/a.cc:83 virtual Status ns::A::Apply(Graph&) const Bad min"
    )
    assert gist(message, 100) == "Bad min"
    assert gist("KeyError: 'x'", 100) == "KeyError: 'x'"
