"""PyTorch's bar for a wrong value that a fuzzer has found.

It must fail `torch.testing.assert_close` at the default tolerances, and against a float64 baseline too.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.cases.script.case import ENDING
from graphrift.ir.types import Array
from graphrift.oracles.judge import run_stages
from graphrift.routes import pytorch
from graphrift.routes.stages import Feeds, stage
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis

# torch.testing's, relative and absolute. Other dtypes must be equal.
DEFAULTS = {"float16": (1e-3, 1e-5), "float32": (1.3e-6, 1e-5), "float64": (1e-7, 1e-7)}

MET = "met"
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
        feed.update({name: x.astype("float64") for name, x in feed.items() if x.dtype.kind == "f"})


def with_bar(workers: Workers, diagnosis: Diagnosis) -> Diagnosis:
    """The diagnosis with one of the keys of `WORDS`, if the bar applies to it."""
    verdict, mismatch = diagnosis.verdict, diagnosis.verdict.mismatch
    eager = verdict.witness
    if verdict.system != "pytorch" or not eager or eager.label != pytorch.BASELINE.label or mismatch is None:
        return diagnosis
    if diagnosis.trial.case.output_names()[mismatch.tensor :][:1] in [[name] for name in ENDING]:
        return diagnosis  # How a script ends is no tensor.
    expected, actual = mismatch.expected, mismatch.actual
    if mismatch.wrong is None or expected is None or actual is None:
        return diagnosis
    wrong = mismatch.wrong & fails_by_default(actual, expected)
    if not wrong.any():
        return replace(diagnosis, bar="within tolerances")
    reply = run_stages(workers, diagnosis.trial, (_widened(), *eager.stages))
    if reply.failure or (wide := reply.results[mismatch.feed][mismatch.tensor]).shape != actual.shape:
        return replace(diagnosis, bar="no float64")
    return replace(
        diagnosis, bar=MET if (wrong & fails_by_default(actual, wide)).any() else "agrees with float64"
    )


def fails_by_default(actual: Array, expected: Array) -> Array:
    with np.errstate(all="ignore"):
        expected = expected.astype(actual.dtype)
        if actual.dtype.name not in DEFAULTS:
            return np.asarray(actual != expected)
        wide = actual.astype(np.float64), expected.astype(np.float64)
        return ~np.isclose(*wide, *DEFAULTS[actual.dtype.name], equal_nan=True)
