"""`minimal.py`: a failure as a person would write it down."""

from collections.abc import Iterator
from typing import NamedTuple

from graphrift.cases.script.case import ScriptCase
from graphrift.reports.minimal.scripts import variants
from graphrift.reports.minimal.writing import FOLDED, LITERAL, PLAIN, written
from graphrift.triage.diagnosis import Diagnosis

MINIMAL = "minimal.py"


class Candidate(NamedTuple):
    text: str
    faithful: bool
    """It runs the very stages that failed, so wrong numbers need not be the same ones to be the same bug."""
    own_check: bool = False
    """It is a user's script that fails by an assertion of its own."""


def candidates(diagnosis: Diagnosis) -> Iterator[Candidate]:
    """The plainest first. None is known to fail until it has been run."""
    case = diagnosis.trial.case
    if isinstance(case, ScriptCase) and case.whole:
        yield from (Candidate(text, False, own_check) for text, own_check in variants(diagnosis, case))
    else:
        yield from (Candidate(written(diagnosis, form), form != PLAIN) for form in (PLAIN, FOLDED, LITERAL))
