"""A deep case in parts. Each starts from the recorded values, so rounding errors do not pile up."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.ir.types import Invalid, is_float
from graphrift.reduction.cut import Dataflow, built
from graphrift.reduction.removal import removed

OVERLAP = 12
"""Nodes that two neighbours share at most, so that a pattern of up to so many is whole in one of them."""
USUAL = 48
SHORTEST = 5
MOST_SEGMENTS = 20
"""Not counting what they share."""


def segments(case: Dataflow) -> Iterator[Any]:
    """From the last to the first, and none of a short case. Their outputs are those of the case's own that
    they compute, and then the floats that other nodes read, the last computed first."""
    order = case.whole.computing()
    length = max(SHORTEST, min(USUAL, len(order) // 3), len(order) // MOST_SEGMENTS)
    overlap = min(OVERLAP, length // 4)
    for end in range(len(order), overlap, overlap - length):
        start = max(0, end - length)
        with suppress(Invalid):
            if cut := removed(case, [*order[:start], *order[end:]]):
                exposed = [name for name in cut.outputs if name not in case.whole.outputs]
                floats = [name for name in reversed(exposed) if _is_float(case.recorded(name)[0])]
                yield built(case, replace(cut, outputs=[n for n in cut.outputs if n not in exposed] + floats))


def _is_float(value: object) -> bool:
    return isinstance(value, np.ndarray) and is_float(value.dtype)
