"""Comparing results with the reference, and excusing what rounding explains."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from graphrift.cases.case import Case
from graphrift.cases.script.case import ScriptCase
from graphrift.ir.types import Array, dtype_of
from graphrift.numerics.spread import Spread, gaps, wider
from graphrift.numerics.standard import ORDINARY, Standard
from graphrift.numerics.traits import traits_of
from graphrift.numerics.values import FORMATS, format_of

# Relative and absolute differences that pass without a look at the noise. No maintainer acts on less.
# Where tiny results are promised, the absolute one shrinks to the subnormals, which are never compared.
TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1e-4, 1e-5),
    "float64": (1e-7, 1e-7),
}
SPREADS = 4
SAMPLES = 32
GLARING, GLANCE = 64, 12
"""An error this many times its allowance after this many samples. Only a jump could still excuse it."""
_STEEP = frozenset(("jumps", "casts", "partial", "divides", "ranks", "ties", "variance", "arbitrary"))
_WHOLE = re.compile(r"(?:const )?(?:u?int|bool)")


@dataclass(frozen=True)
class Mismatch:
    symptom: Literal["invalid-output", "wrong-dtype", "wrong-shape", "wrong-value"]
    feed: int
    tensor: int
    """The index among the outputs and, after them, the inputs."""
    message: str
    expected: Array | None = None
    actual: Array | None = None
    wrong: Array | None = None
    """Which elements differ by more than rounding explains."""
    allowed: Array | None = None
    """How far each element may be off, on top of the tolerances."""
    tolerances: tuple[float, float] = (0.0, 0.0)
    """Relative and absolute."""


@dataclass(frozen=True)
class Comparison:
    mismatch: Mismatch | None
    compared: int
    """Tensors on which a difference would have counted."""
    excused: int = 0
    """Elements that differ, though by no more than rounding explains."""


@dataclass
class _Noise:
    """The samples of one feed under one standard, so far."""

    rest: Iterator[Spread]
    widest: Spread
    drawn: int = 0

    def draw(self, most: int) -> bool:
        """False if there is no more to be had."""
        spread = next(self.rest, None) if self.drawn < most else None
        if spread is not None:
            self.widest, self.drawn = wider(self.widest, spread), self.drawn + 1
        return spread is not None


class Reference:
    """A case's right answers, with the noise around them sampled only as far as it is needed."""

    def __init__(self, case: Case, *, hasty: bool = False) -> None:
        """If `hasty`, sampling ends at a glaring error. That is for the search, and not for confirming."""
        self.case, self._hasty = case, hasty
        self.expected = case.expected()
        self.agreed: dict[tuple[object, ...], Reference] = {}
        """What is left to compare once a baseline has had its say."""
        self._noises: dict[tuple[int, Standard], _Noise] = {}

    def compare(
        self, results: Sequence[Sequence[Array]], samples: int = SAMPLES, standard: Standard = ORDINARY
    ) -> Comparison:
        if len(results) != len(self.expected):
            message = f"results for {len(results)} calls instead of {len(self.expected)}"
            return Comparison(Mismatch("invalid-output", 0, 0, message), 0)
        if isinstance(self.case, ScriptCase):
            return self._compare_script(self.case, results[0], samples, standard)
        return self._compare_feeds(results, samples, standard)

    def _compare_script(
        self, case: ScriptCase, row: Sequence[Array], samples: int, standard: Standard
    ) -> Comparison:
        """Which of a script's values count depends on how far its run came."""
        reviewed = copy(self)
        actual, expected = case.reviewed(row, standard)
        reviewed.expected = [expected]
        comparison = reviewed._compare_feeds([actual], samples, standard)
        if (mismatch := comparison.mismatch) and mismatch.expected is not None:
            message = case.described(mismatch.tensor, mismatch.actual, mismatch.message)
            return replace(comparison, mismatch=replace(mismatch, message=message))
        return comparison

    def _compare_feeds(
        self, results: Sequence[Sequence[Array]], samples: int, standard: Standard
    ) -> Comparison:
        compared = excused = 0
        for feed, (wanted, got) in enumerate(zip(self.expected, results)):
            outputs = len(wanted) - len(self.case.feeds[feed])
            if len(wanted) != len(got):
                message = f"{outputs + len(got) - len(wanted)} outputs instead of {outputs}"
                return Comparison(Mismatch("invalid-output", feed, 0, message), compared)
            for tensor, actual in enumerate(got):
                one = self.compare_tensor(feed, tensor, actual, samples, standard)
                excused += one.excused
                if one.mismatch:
                    return replace(one, compared=compared, excused=excused)
                compared += one.compared * (tensor < outputs)
        return Comparison(None, compared, excused)

    def conceding(
        self, results: Sequence[Sequence[Array]], standard: Standard, floor: Standard, few: int, most: int
    ) -> "Reference":
        """Without the elements on which these results miss the standard, though they meet `floor`.

        Results that lose one NaN of a tensor have its others by luck, so those go too.
        """
        other = copy(self)
        other.expected = rows = [list(row) for row in self.expected]
        for feed, (row, got) in enumerate(zip(rows, results)):
            for tensor, (expected, actual) in enumerate(zip(row, got)):
                missed = self.compare_tensor(feed, tensor, actual, few, standard).mismatch
                if expected is None or missed is None:
                    continue
                below = self.compare_tensor(feed, tensor, actual, most, floor).mismatch
                if missed.wrong is not None:
                    liberty = missed.wrong if below is None else missed.wrong & ~np.asarray(below.wrong)
                    data, spread = np.ma.getdata(expected), self._noise(feed, floor).widest[tensor]
                    unpromised = True if spread is None else np.isinf(spread)
                    alike = unpromised & _alike(data, liberty & unpromised)
                    row[tensor] = np.ma.MaskedArray(data, np.ma.getmaskarray(expected) | liberty | alike)
                elif below is None:
                    row[tensor] = None
        return other

    def _signs_count(self, tensor: int, standard: Standard) -> bool:
        """Those of zeros."""
        if "signed-zero" in standard.promises or "specified" not in standard.promises:
            return "signed-zero" in standard.promises
        name = self.case.output_names()[tensor : tensor + 1]
        last = (each.op for each in self.case.operations() if name and name[0] in each.outputs)
        return any("specified" in traits_of(op) for op in last)

    def _noise(self, feed: int, standard: Standard) -> _Noise:
        if (feed, standard) not in self._noises:
            still = [np.zeros(())] * len(self.expected[feed])
            self._noises[feed, standard] = _Noise(self.case.spreads(feed, standard), still)
        return self._noises[feed, standard]

    @cached_property
    def _is_smooth(self) -> bool:
        """Whether rounding can change its results only a little."""
        operations, types = self.case.operations(), self.case.value_types()
        steep = (each for each in operations if traits_of(each.op) & _STEEP)
        whole = (
            _WHOLE.match(types.get(name, "")) for each in steep for name in (*each.inputs, *each.outputs)
        )
        return bool(types) and all(whole)

    def _glares(self, expected: Array, error: Array, allowed: Array, wrong: Array) -> bool:
        """Never between a number and a NaN or an infinity, since an overflow is a jump too."""
        measurable = np.isfinite(error) | (expected.dtype.kind in "iub")
        return self._is_smooth and bool((wrong & measurable & (error / GLARING > allowed)).any())

    def compare_tensor(
        self, feed: int, tensor: int, actual: Array, samples: int, standard: Standard
    ) -> Comparison:
        expected = self.expected[feed][tensor]
        if expected is None:
            return Comparison(None, 0)
        if expected.dtype != actual.dtype:
            message = f"dtype {actual.dtype} instead of {expected.dtype}"
            return Comparison(Mismatch("wrong-dtype", feed, tensor, message, expected, actual), 0)
        if expected.shape != actual.shape:
            noise = self._noise(feed, standard)
            while expected.ndim == actual.ndim:
                if noise.widest[tensor] is None:
                    return Comparison(None, 0)
                if not noise.draw(samples):
                    break
            message = f"shape {actual.shape} instead of {expected.shape}"
            return Comparison(Mismatch("wrong-shape", feed, tensor, message, expected, actual), 0)
        if not isinstance(expected, np.ma.MaskedArray) and expected.tobytes() == actual.tobytes():
            return Comparison(None, 1)

        open_, expected = np.ma.getmaskarray(expected), np.ma.getdata(expected)
        limits = tolerances(expected, standard)
        error = gaps(expected, actual)
        if any(limits):
            slack = np.nan_to_num(limits[0] * np.abs(expected.astype(np.float64)), posinf=0) + limits[1]
            zeros = (expected == 0) & (actual == 0)
            error = error - np.where(zeros & (zeros.any() and self._signs_count(tensor, standard)), 0, slack)
        differs = (error > 0) & ~open_
        if not differs.any():
            return Comparison(None, int(not (open_.size and open_.all())))
        noise = self._noise(feed, standard)
        while True:
            spread = noise.widest[tensor]
            with np.errstate(over="ignore"):
                allowed = np.where(open_, np.inf, np.inf if spread is None else SPREADS * spread)
            wrong = np.asarray(differs & (error > allowed))
            if not wrong.any():
                return Comparison(None, int(not np.isinf(allowed).all()), int(differs.sum()))
            glaring = self._hasty and noise.drawn >= GLANCE and self._glares(expected, error, allowed, wrong)
            if glaring or not noise.draw(samples):
                message = f"{wrong.sum()} of {wrong.size} elements differ"
                mismatch = Mismatch(
                    "wrong-value", feed, tensor, message, expected, actual, wrong, allowed, limits
                )
                return Comparison(mismatch, 0, int(differs.sum() - wrong.sum()))


def _alike(array: Array, chosen: Array) -> Array:
    """The elements that are NaN, infinite or finite if one of the chosen is."""
    kinds = np.isnan(array) + 2 * np.isinf(array)
    return np.isin(kinds, np.asarray(kinds)[chosen])


def tolerances(array: Array, standard: Standard = ORDINARY) -> tuple[float, float]:
    """Floats of eight bits or fewer, which only users' models have, are left to the noise."""
    dtype = dtype_of(array)
    if dtype not in FORMATS:
        return 0.0, 0.0
    relative, absolute = max(TOLERANCES[dtype], TOLERANCES[standard.precision or dtype])
    tiny = format_of(dtype, standard.precision).tiny
    return relative, tiny if "tiny" in standard.promises and tiny < FORMATS["float16"].tiny else absolute
