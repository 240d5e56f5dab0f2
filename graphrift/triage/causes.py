"""Signatures that name a cause which the reduced case shows, in the place of what follows from it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import LEAF
from graphrift.cases.generated import GraphCase
from graphrift.emit.rewrites import PYTHON
from graphrift.ir.types import NUMPY, Array, Invalid
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.verdict import Trial
from graphrift.reduction.hard_values import VALUE
from graphrift.routes.route import OFF
from graphrift.triage.signature import Signature

ROUNDINGS = 4
SLIGHT = 1e-6
"""An error this small shows only in a result near zero."""
_NARROWER = {"float64": ["float32"], "int32": ["float32"], "int64": ["float32", "float64"]}


def causes_of(signature: Signature, trial: Trial, mismatch: Mismatch | None) -> tuple[Signature, ...]:
    return (
        *in_any_wide_type(signature, trial.case, mismatch),
        *without_an_index(signature, mismatch),
        *saturating(signature, mismatch),
        *near_zero(signature, mismatch),
        *with_an_empty_result(signature, trial.case),
        *by_its_arguments(signature, trial),
    )


@np.errstate(all="ignore")
def narrower_float(mismatch: Mismatch | None) -> str:
    """The type that holds every wrong element and none of the right ones, which it rounds to those."""
    if not (wrong := _wrong_elements(mismatch)):
        return ""
    expected, actual = wrong
    for narrow in _NARROWER.get(expected.dtype.name, ()):
        rounded, got = expected.astype(narrow), actual.astype(narrow)
        holds = (got.astype(actual.dtype) == actual) & (rounded.astype(expected.dtype) != expected)
        if (holds & np.isclose(got, rounded, ROUNDINGS * np.finfo(narrow).eps, 0)).all():
            return narrow
    return ""


@np.errstate(all="ignore")
def _narrower_inputs(case: object, mismatch: Mismatch | None) -> str:
    """float32, if what came out is right for the inputs as that type holds them."""
    if not (mismatch and isinstance(case, GraphCase)):
        return ""
    feed = case.feeds[mismatch.feed]
    rounded = {name: x.astype("float32").astype(x.dtype) for name, x in feed.items() if x.dtype == np.float64}
    if not rounded:
        return ""
    with suppress(Invalid):
        answer = case.with_feeds([{**feed, **rounded}]).expected()[0][mismatch.tensor]
        if np.array_equal(np.asarray(answer), np.asarray(mismatch.actual)):
            return "float32"
    return ""


def in_any_wide_type(signature: Signature, case: object, mismatch: Mismatch | None) -> tuple[Signature, ...]:
    """The failure of one operator, by the type that it passes through and not by its own or its values."""
    if len(signature.ops) > 1 or not (narrow := narrower_float(mismatch) or _narrower_inputs(case, mismatch)):
        return ()
    return (_by_cause(signature, f"through {narrow}"),)


def without_an_index(signature: Signature, mismatch: Mismatch | None) -> tuple[Signature, ...]:
    """A search for the largest or smallest element that finds none gives the -1 that it starts from. It does
    so at either end of every type's range."""
    wrong = _wrong_values(signature, mismatch)
    if signature.ops not in (("argmax",), ("argmin",)) or not wrong or (wrong[1] != -1).any():
        return ()
    return (replace(_by_cause(signature, "no index"), ops=("argmax",)),)


def saturating(signature: Signature, mismatch: Mismatch | None) -> tuple[Signature, ...]:
    """Integers that stop at the end of their range do so for operands of any size."""
    if not (wrong := _wrong_values(signature, mismatch)) or (actual := wrong[1]).dtype.kind not in "iu":
        return ()
    stops = (actual == np.iinfo(actual.dtype.name).max).all()
    return (_by_cause(signature, "saturates").needing(actual.dtype.name),) if stops else ()


def _wrong_values(signature: Signature, mismatch: Mismatch | None) -> tuple[Array, Array] | None:
    """Of a lone operator."""
    is_plain = len(signature.ops) <= 1 and mismatch and mismatch.symptom == "wrong-value"
    return _wrong_elements(mismatch) if is_plain else None


def _wrong_elements(mismatch: Mismatch | None) -> tuple[Array, Array] | None:
    """The expected elements where it is wrong, and the actual ones."""
    if mismatch is None or mismatch.expected is None or mismatch.actual is None or mismatch.wrong is None:
        return None
    return np.asarray(mismatch.expected)[mismatch.wrong], np.asarray(mismatch.actual)[mismatch.wrong]


@np.errstate(all="ignore")
def near_zero(signature: Signature, mismatch: Mismatch | None) -> tuple[Signature, ...]:
    """An operator that loses the digits of tiny results loses the last ones of somewhat larger ones too."""
    if not (wrong := _wrong_values(signature, mismatch)):
        return ()
    expected, actual = wrong
    is_ordinary = not any(need.startswith(VALUE) for need in signature.needs)
    is_slight = expected.dtype.kind == "f" and (np.abs(expected - actual) < SLIGHT).all()
    return (signature.needing(f"{VALUE}tiny"),) if is_ordinary and is_slight else ()


def with_an_empty_result(signature: Signature, case: object) -> tuple[Signature, ...]:
    """Where the values decide a size, its type does not say that it is 0."""
    is_empty = isinstance(case, GraphCase) and any(
        not np.asarray(x).size for row in case.expected() for x in row
    )
    is_untold = not signature.error and "empty" not in signature.needs
    return (signature.needing("empty"),) if is_empty and is_untold else ()


def _by_cause(signature: Signature, cause: str) -> Signature:
    """With that in the place of its dtypes and values."""
    rest = (need for need in signature.needs if need not in NUMPY and not need.startswith(VALUE))
    return replace(signature, needs=tuple(sorted((*rest, cause))))


def shares_inputs(case: object) -> bool:
    """Whether the caller passes a view of one of its tensors."""
    nodes = case.graph.nodes if isinstance(case, GraphCase | EagerCase) else ()
    return any(node.outside and node.op != LEAF for node in nodes)


def by_its_arguments(signature: Signature, trial: Trial) -> tuple[Signature, ...]:
    """An error that needs both an option and inputs that share memory lies in how that option passes the
    arguments. Its message is that of whichever operator gets a wrong one."""
    options = [f"{name}={value}" for name, value in trial.options.items() if name not in (OFF, PYTHON)]
    if not (signature.error and options and shares_inputs(trial.case)):
        return ()
    return (replace(signature, error="inputs share memory", needs=tuple(sorted(options))),)
