"""Telling when a change leaves only a trace of a plain error, which then is not the same failure."""

from typing import NamedTuple

import numpy as np

from graphrift.cases.case import Case
from graphrift.ir.types import is_float
from graphrift.numerics.spread import gaps
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.reduction.cut import Dataflow
from graphrift.reduction.hard_values import hard_values, masks

PLAIN = 1e-2
"""A relative error that nobody takes for rounding."""
AMPLIFIED = 300
"""More than the operators behind an error usually make of it."""


class _Error(NamedTuple):
    """The largest among the wrong elements."""

    of_element: float
    of_tensor: float
    """Relative to the largest expected number."""


def fades(trial: Trial, verdict: Verdict, other: Trial, its_verdict: Verdict) -> bool:
    """With milder values, a trace would read like rounding. With other operators, it is another bug."""
    before, after = _error(verdict), _error(its_verdict)
    if before is None or after is None:
        return False
    if [each.op for each in other.case.operations()] != [each.op for each in trial.case.operations()]:
        assert its_verdict.mismatch
        is_tiny = _has_tiny(other.case, its_verdict.mismatch.feed)  # Its error is as small as it is.
        return not is_tiny and min(before.of_tensor, 1) > max(PLAIN, AMPLIFIED * after.of_tensor)
    is_trace = after.of_element < PLAIN <= before.of_element
    return is_trace and hard_values(other.case) != hard_values(trial.case)


def is_faint(verdict: Verdict) -> bool:
    """Beside the element that it is in or, where that is nearly zero, beside the others."""
    error = _error(verdict)
    return error is not None and (error.of_element < PLAIN or error.of_tensor < PLAIN / 10)


def _has_tiny(case: Case, feed: int) -> bool:
    """Among one call's inputs, or as a constant of one element."""
    leaves = case.whole.leaves if isinstance(case, Dataflow) else {}
    scalars = [x for name, (x, *_) in leaves.items() if name not in case.feeds[feed] and x.size == 1]
    return any("tiny" in masks(array) for array in (*case.feeds[feed].values(), *scalars))


@np.errstate(all="ignore")
def _error(verdict: Verdict) -> _Error | None:
    """Only of wrong floats. A comparison or an index turns the least error into a whole one."""
    found = verdict.mismatch
    if found is None or found.wrong is None or found.expected is None or found.actual is None:
        return None
    if not is_float(found.expected.dtype):
        return None
    apart, sizes = gaps(found.expected, found.actual)[found.wrong], np.abs(found.expected.astype(np.float64))
    scales = sizes[found.wrong], sizes[np.isfinite(sizes)].max(initial=0)
    return _Error(*(float(np.nan_to_num(apart / scale, nan=np.inf).max()) for scale in scales))
