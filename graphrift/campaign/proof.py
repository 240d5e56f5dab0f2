"""How much a passing trial proves. Where rounding could hide a real error, segments are judged as well."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from graphrift.cases.case import Case
from graphrift.ir.types import Array, is_float
from graphrift.numerics.standard import Standard
from graphrift.oracles.compare import Reference, tolerances
from graphrift.oracles.judge import THOROUGH_SAMPLES, judge
from graphrift.oracles.verdict import Trial
from graphrift.progress import announce
from graphrift.reduction.cut import Dataflow
from graphrift.reduction.segments import segments
from graphrift.runner.workers import Workers

ERRORS = (*(step * 10.0**power for power in range(-7, 0) for step in (1, 2, 5)), 1.0)
"""The relative errors that are tried."""
SHARP = 0.01
"""A trial that shows this error, or twice its dtype's tolerance, needs no segments."""
NEGLIGIBLE = 1e-5

# It takes many samples of noise, and is the same on every route with the same standard.
_SMALLEST: WeakKeyDictionary[Case, dict[Standard, float]] = WeakKeyDictionary()


class Proof(NamedTuple):
    notes: Sequence[str]
    failing: Trial | None = None
    """A segment with a wrong value."""


def prove(workers: Workers, trial: Trial) -> Proof:
    case, route, standard = trial.case, trial.route, trial.route.profile.standard
    ops = {operation.op for operation in case.operations()}
    notes = [f"{route.name} ran without {what}" for op, what in route.spared if not op or op in ops]
    if not (floats := _float_outputs(case)):
        return Proof(notes)
    whole = smallest_error(case, standard)
    notes.append(f"{_caught(whole)} in an output would have been caught")
    sharp = max(SHARP, *(2 * tolerances(array, standard)[0] for array in floats.values()))
    if whole <= sharp or not isinstance(case, Dataflow):
        return Proof(notes)

    errors, skipped = list[float](), 0
    for segment in segments(case):
        announce(f"judging segment {len(errors) + skipped + 1} on {route.name}")
        verdict = judge(workers, part := replace(trial, case=segment))
        if (verdict.outcome, verdict.symptom) == ("failed", "wrong-value"):
            announce("")
            return Proof(notes, part)
        # Whatever else a compiler makes of a segment says nothing about the model that it was given.
        if verdict.outcome == "passed":
            errors.append(smallest_error(segment, standard))
        else:
            skipped += 1
    announce("")
    if errors:
        typical, worst = sorted(errors)[len(errors) // 2], max(errors)
        notes.append(
            f"{route.name} also passed {len(errors)} of {len(errors) + skipped} segments on recorded values: "
            f"{_caught(typical)} would have been caught in half of them, and {_caught(worst)} in all"
        )
    return Proof(notes)


def smallest_error(case: Case, standard: Standard) -> float:
    """The least of `ERRORS` by which the oracle lets no float output of the first call be scaled."""
    known = _SMALLEST.setdefault(case, {})
    if standard not in known:
        reference = Reference(case)

        def is_caught(output: int, error: float) -> bool:
            results = [[_data(array) for array in row] for row in reference.expected]
            results[0][output] = _scaled(results[0][output], error)
            return reference.compare(results, THOROUGH_SAMPLES, standard).mismatch is not None

        place = 0
        for output in _float_outputs(case):
            place = bisect_left(ERRORS, True, place, key=partial(is_caught, output))
        known[standard] = (*ERRORS, inf)[place]
    return known[standard]


def _float_outputs(case: Case) -> dict[int, Array]:
    """Those that are more than rounding errors around zero, as a bias's gradient before a norm is."""
    return {
        index: array
        for index, array in enumerate(case.expected()[0][: len(case.output_names())])
        if array is not None
        and is_float(array.dtype)
        and (np.isfinite(array) & (abs(array) > NEGLIGIBLE)).any()
    }


def _data(array: Array | None) -> Array:
    return np.zeros(()) if array is None else np.ma.getdata(array)


@np.errstate(all="ignore")
def _scaled(data: Array, error: float) -> Array:
    scaled = (data.astype(np.float64) * (1 + error)).astype(data.dtype)
    return np.where(np.isfinite(scaled), scaled, data)


def _caught(error: float) -> str:
    percent = np.format_float_positional(round(100 * error, 6), trim="-")
    return "no error of up to 100%" if error == inf else f"an error of {percent}%"
