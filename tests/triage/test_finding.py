"""A stored finding's names, priority and tracker, and its place in the catalogue."""

from dataclasses import replace
from pathlib import Path

import pytest

from graphrift.reports.derived import diagnosis_of
from graphrift.reports.issue import issue_draft
from graphrift.triage.calls import calls_of
from graphrift.triage.catalogue import annotated
from graphrift.triage.finding import Finding
from graphrift.triage.store import read_finding
from tests.oracles.hard import hard

KNOWN = Path(__file__).parents[2] / "suites/known"


@pytest.mark.parametrize(
    ("name", "subject"),
    [
        ("onnxoptimizer-743f2c15", 'Einsum("ii,ip->ip")'),
        ("openvino-49298536", "If → Dropout (in a body)"),
        ("tvm-2f64fad6", "x[mask]"),
        ("tvm-dafdf4eb", "tf.sort(tf.unique)"),
        ("tf2onnx-ac27760e", "tf.where(condition)"),
        ("xla-bc7571f9", "tf.where(condition) → tf.range → tf.where(condition)"),
    ],
)
def test_a_name_with_several_meanings_says_which(name, subject):
    diagnosis = diagnosis_of(read_finding(KNOWN / name), KNOWN / name)
    assert Finding.of(diagnosis, diagnosis.trial.route.name, {}).subject == subject


def test_an_einsum_names_an_equation_that_has_no_arrow():
    case = hard(lambda g, x, y: g.apply("einsum", x, y, equation="i,p"), [1.0], [2.0])
    assert calls_of(case) == ['Einsum("i,p")']


def test_a_chain_of_casts_names_its_dtypes():
    case = hard(lambda g, x: g.apply("cast", g.apply("cast", x, to="bool"), to="int64"), [1.0])
    assert calls_of(case) == ["Cast(bool)", "Cast(int64)"]


def test_a_title_has_the_signal_and_not_what_was_printed_before():
    finding = read_finding(KNOWN / "iree-0b6e17bf")
    assert "\n" in finding.words and issue_draft(finding, "pass\n").splitlines()[0].endswith(
        "`killed by SIGSEGV`"
    )


@pytest.mark.parametrize(
    ("changes", "priority"),
    [
        ({}, "high"),
        ({"trigger": {"option python": "inside a closure", "dtype": "for int8"}}, "high"),
        ({"trigger": {"option dynamic": "with dynamic=True"}}, "normal"),
        ({"trigger": {"values": "for NaN"}}, "normal"),
        ({"symptom": "crash"}, "normal"),
        ({"reduced": False}, "normal"),
        ({"trigger": {"option freezing": "with freezing"}}, "low"),
        ({"trigger": {"empty": "with an empty tensor"}}, "low"),
        ({"strict_values": True}, "low"),
        ({"symptom": "crash", "message": "this mode is not implemented"}, "low"),
        (
            {"symptom": "crash", "trigger": {"empty": "with an empty tensor"}, "against": {"torch": "1"}},
            "high",
        ),
    ],
)
def test_priority(changes, priority):
    finding = read_finding(KNOWN / "pytorch-90579324")
    assert replace(finding, **{"trigger": {}, **changes}).ranked().priority == priority


def test_a_title_names_the_first_backend_that_fails():
    finding = replace(read_finding(KNOWN / "pytorch-90579324"), trigger=None, backends={})
    assert finding.title == "[inductor] torch.amax is wrong for int8 when it is vectorized"
    assert replace(finding, backends={"eager": "is right", "aot_eager": "fails"}).tag == "aot_autograd"


def test_an_exporter_s_bug_goes_to_the_part_that_has_it():
    finding = replace(read_finding(KNOWN / "pytorch-1f3d1640"), backends={"untranslated": "fails"})
    assert finding.tracker.repository == "pytorch/pytorch"
    translated = replace(finding, backends={"untranslated": "is right"})
    raised = replace(finding, detail='  File "onnxscript/function_libs/torch_lib/ops/core.py", line 1\nError')
    assert translated.tracker.repository == raised.tracker.repository == "microsoft/onnxscript"


def test_a_duplicate_in_the_catalogue_is_annotated_with_its_bug():
    finding = annotated(read_finding(KNOWN / "pytorch-32aad063"))
    assert finding.catalogue["id"] == "pytorch-0e63d1d9"
    assert finding.catalogue["upstream"] in issue_draft(finding, "pass\n")
    assert not annotated(replace(finding, catalogue={}, blame=["another"], aliases=[])).catalogue


def test_no_arrow_leads_to_an_operator_that_reads_only_inputs():
    finding = read_finding(KNOWN / "onnxoptimizer-54577bee")
    assert finding.subject == "MatMul and MatMul and MatMul"
    assert "`MatMul` and `MatMul` and `MatMul`" in issue_draft(finding, "pass\n")


def test_a_title_has_room_for_the_option_that_a_failure_needs():
    assert read_finding(KNOWN / "tvm-3933be4f").title.endswith("dynamic size after the opt-in ConvertLayout")
