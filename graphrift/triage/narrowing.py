"""Wrong values that a narrower float explains. That is one bug for all the wide types that lose by it."""

from dataclasses import replace

import numpy as np

from graphrift.ir.types import NUMPY
from graphrift.oracles.compare import Mismatch
from graphrift.reduction.hard_values import VALUE
from graphrift.triage.signature import Signature

ROUNDINGS = 4
_NARROWER = {"float64": ["float32"], "int32": ["float32"], "int64": ["float32", "float64"]}
_SUMS = frozenset(f"reduce_{how}" for how in ("sum", "mean", "prod", "l1", "sum_square"))
"""They share their accumulator."""


@np.errstate(all="ignore")
def narrower_float(mismatch: Mismatch | None) -> str:
    """The type that holds every wrong element and none of the right ones, which it rounds to those."""
    if mismatch is None or mismatch.expected is None or mismatch.actual is None or mismatch.wrong is None:
        return ""
    expected, actual = (np.asarray(each)[mismatch.wrong] for each in (mismatch.expected, mismatch.actual))
    for narrow in _NARROWER.get(expected.dtype.name, ()):
        rounded, got = expected.astype(narrow), actual.astype(narrow)
        holds = (got.astype(actual.dtype) == actual) & (rounded.astype(expected.dtype) != expected)
        if (holds & np.isclose(got, rounded, ROUNDINGS * np.finfo(narrow).eps, 0)).all():
            return narrow
    return ""


def in_any_wide_type(signature: Signature, mismatch: Mismatch | None) -> tuple[Signature, ...]:
    """The failure of one operator, by the type that it passes through and not by its own or its values."""
    if len(signature.ops) > 1 or not (narrow := narrower_float(mismatch)):
        return ()
    rest = (need for need in signature.needs if need not in NUMPY and not need.startswith(VALUE))
    ops = ("reduce_sum",) if _SUMS.issuperset(signature.ops) else signature.ops
    return (replace(signature, ops=ops, needs=tuple(sorted((*rest, f"through {narrow}")))),)
