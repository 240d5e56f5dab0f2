"""PyTorch's bar for a wrong value that a fuzzer has found.

It must fail `torch.testing.assert_close` at the default tolerances, and against a float64 baseline too.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.generated import GraphCase
from graphrift.cases.script.case import ENDING
from graphrift.ir.types import Array, Invalid
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.judge import judge, run_stages
from graphrift.routes import pytorch
from graphrift.routes.route import OFF
from graphrift.routes.stages import Feeds, stage
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.reduce import same_failure

# torch.testing's, relative and absolute. Other dtypes must be equal.
DEFAULTS = {"float16": (1e-3, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}

MET = "met"
BELOW = ("agrees with float64", "within tolerances")
"""What PyTorch does not take from a fuzzer."""
WORDS = {
    MET: "It fails `torch.testing.assert_close` at the default tolerances, against eager and against eager "
    "with inputs and weights in float64.",
    "no float64": "It fails `torch.testing.assert_close` at the default tolerances. Eager gives no result in "
    "float64 to hold it against.",
    "agrees with float64": "It fails `torch.testing.assert_close` against eager, but agrees with eager in "
    "float64. PyTorch may not count that as a bug.",
    "within tolerances": "It passes `torch.testing.assert_close` at the default tolerances, so PyTorch will "
    "want a model in which it matters, such as one that divides by the result.",
}


@stage("run", "pytorch", bookkeeping=True)
def _widened(model: Any, feeds: Feeds) -> None:
    model = model.double()
    for feed in feeds:
        feed.update({name: x.astype("float64") for name, x in feed.items() if "float" in x.dtype.name})


def with_bar(workers: Workers, diagnosis: Diagnosis) -> Diagnosis:
    """The diagnosis with one of the keys of `WORDS`, if the bar applies to it."""
    verdict, mismatch = diagnosis.verdict, diagnosis.verdict.mismatch
    eager = verdict.witness
    if verdict.system != "pytorch" or not eager or eager.label != pytorch.BASELINE.label or mismatch is None:
        return diagnosis
    if diagnosis.trial.case.output_names()[mismatch.tensor :][:1] in [[name] for name in ENDING]:
        return diagnosis  # How a script ends is no tensor.
    if mismatch.wrong is None or (actual := mismatch.actual) is None:
        return diagnosis
    if not (wrong := _plainly_wrong(mismatch)).any():
        divided = _divided(workers, diagnosis, mismatch.tensor)
        return with_bar(workers, divided) if divided else replace(diagnosis, bar="within tolerances")
    reply = run_stages(workers, diagnosis.trial, (_widened(), *eager.stages))
    if reply.failure or (wide := reply.results[mismatch.feed][mismatch.tensor]).shape != actual.shape:
        return replace(diagnosis, bar="no float64")
    return replace(
        diagnosis, bar=MET if (wrong & fails_by_default(actual, wide)).any() else "agrees with float64"
    )


def _divided(workers: Workers, diagnosis: Diagnosis, tensor: int) -> Diagnosis | None:
    """The same bug in a model that divides by the small result, if the default tolerances show it there."""
    case = diagnosis.trial.case
    if not isinstance(case, GraphCase | EagerCase) or tensor >= len(case.output_names()):
        return None
    try:
        trial = replace(diagnosis.trial, case=case.with_reciprocal(case.output_names()[tensor]))
    except Invalid:
        return None
    verdict = judge(workers, trial, fresh=True)
    if not same_failure(verdict, diagnosis.verdict) or not _plainly_wrong(verdict.mismatch).any():
        return None
    passes = list(diagnosis.blame.passes)
    if passes and judge(workers, trial.with_options(**{OFF: passes})).outcome != "passed":
        return None
    return replace(diagnosis, trial=trial, verdict=verdict, also=(*diagnosis.also, diagnosis.signature))


def _plainly_wrong(mismatch: Mismatch | None) -> Array:
    """The elements that both our oracle and the default tolerances reject."""
    if mismatch is None or mismatch.wrong is None or mismatch.expected is None or mismatch.actual is None:
        return np.zeros((), bool)
    return np.asarray(mismatch.wrong & fails_by_default(mismatch.actual, mismatch.expected))


def fails_by_default(actual: Array, expected: Array) -> Array:
    with np.errstate(all="ignore"):
        expected = expected.astype(actual.dtype)
        if actual.dtype.name not in DEFAULTS:
            return np.asarray(actual != expected)
        wide = actual.astype(np.float64), expected.astype(np.float64)
        return ~np.isclose(*wide, *DEFAULTS[actual.dtype.name], equal_nan=True)
