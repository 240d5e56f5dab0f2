"""`repro.py` and `issue.md` follow from a finding's record and its case, so a kept example may lack them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from graphrift.cases.case import Case
from graphrift.errors import UsageError
from graphrift.extensions.devices import placed, read_device
from graphrift.numerics.standard import Standard
from graphrift.oracles.compare import Mismatch, Reference
from graphrift.oracles.judge import THOROUGH_SAMPLES
from graphrift.oracles.verdict import Verdict
from graphrift.reports.issue import issue_draft
from graphrift.reports.minimal import MINIMAL
from graphrift.reports.repro import repro_files
from graphrift.routes import BUILT_IN
from graphrift.triage.blame import Blame
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.finding import Finding
from graphrift.triage.store import read_files, read_finding
from graphrift.triage.trials import read_trial

SCRIPT, DRAFT = "repro.py", "issue.md"


def whole_files(folder: Path) -> dict[str, bytes]:
    """All of a finding but its record, with whatever the folder lacks derived. No compiler runs."""
    finding, files = read_finding(folder), read_files(folder)
    if SCRIPT not in files:
        try:
            files |= repro_files(diagnosis_of(finding, folder), finding)
        except Exception as error:  # Each kind of case is damaged, or lacks its framework, in its own ways.
            raise UsageError(f"cannot make a {SCRIPT} for {folder}: {error}") from error
    if DRAFT not in files:
        files[DRAFT] = issue_draft(
            finding, *(files.get(name, b"").decode(errors="replace") for name in (SCRIPT, MINIMAL))
        ).encode()
    return files


def diagnosis_of(finding: Finding, folder: Path) -> Diagnosis:
    name = finding.repro_route or finding.route
    if name not in BUILT_IN:
        raise UsageError(f"{name} is not a built-in route")
    trial = read_trial(
        route := placed(BUILT_IN[name], read_device(finding.device or "cpu")), folder, code=True
    )
    witnesses = {one.label: one for one in (route.baseline, route.second_opinion) if one}
    verdict = Verdict(
        "disputed" if finding.disputed else "failed",
        finding.message,
        finding.symptom,
        finding.stage,
        finding.system,
        mismatch=_mismatch(finding, trial.case, trial.route.profile.standard),
        witness=witnesses.get(finding.witness, route.baseline) if finding.witness else None,
    )
    return Diagnosis(
        trial=trial,
        verdict=verdict,
        blame=Blame(tuple(finding.blame), finding.blame_note),
        reduced=finding.reduced,
        rate=finding.rate,
        original_nodes=finding.original_nodes,
        compiles=finding.compiles,
        fill=finding.fill,
    )


def _mismatch(finding: Finding, case: Case, standard: Standard) -> Mismatch | None:
    """The recorded wrong elements, put among the right ones, give the script the oracle's own tolerance."""
    if not (difference := finding.difference):
        counted = finding.symptom == "invalid-output" and not finding.detail
        return Mismatch("invalid-output", 0, 0, finding.message) if counted else None
    names = [*case.output_names(), *(f"{name} (an input)" for name in case.feeds[0])]
    feed, tensor = difference["feed"], names.index(difference["tensor"])
    reference = Reference(case)
    # Of a masked array this keeps the data. What is open altogether is not looked at.
    results = [[np.array(array) for array in row] for row in reference.expected]
    if not difference["elements"]:
        return Mismatch("wrong-shape", feed, tensor, finding.message, results[feed][tensor])
    for element in difference["elements"]:
        results[feed][tensor][tuple(element["index"])] = _number(element, results[feed][tensor].dtype)
    if mismatch := reference.compare(results, THOROUGH_SAMPLES, standard).mismatch:
        return mismatch
    raise UsageError("the values that it records are no longer wrong")


def _number(element: Mapping[str, str], dtype: np.dtype) -> bool | int | float:
    text = element["actual"]
    return text == "True" if dtype.kind == "b" else int(text) if dtype.kind in "iu" else float(text)
