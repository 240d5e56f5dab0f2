"""What evaluation knows about one value, and about the float formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphrift.numerics.traits import Traits

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class Format(NamedTuple):
    digits: int
    eps: float
    """The unit of noise. Frameworks keep coefficients in float32, so that of float64 is not much finer."""
    tiny: float
    """What an underflow can lose: float16 has subnormals, while the wider types may be flushed to zero."""
    ordinary: float
    """Up to here, a few factors multiply without overflow."""
    largest: float


FORMATS = {
    "bfloat16": Format(8, 2.0**-7, 2.0**-126, 1e9, 3.3895313892515355e38),
    "float16": Format(11, 2.0**-10, 2.0**-24, 250.0, 65504.0),
    "float32": Format(24, 2.0**-23, 2.0**-126, 1e9, 3.4028234663852886e38),
    "float64": Format(53, 2.0**-27, 2.0**-1022, 1e9, 1.7976931348623157e308),
}
_FLOAT_NAMES = {"e": "float16", "f": "float32", "d": "float64", "E": "bfloat16"}


def float_name(array: Any) -> str:
    """Empty for anything but an array of one of `FORMATS`."""
    return _FLOAT_NAMES.get(array.dtype.char, "") if isinstance(array, np.ndarray) else ""


def format_of(dtype: str, precision: str | None) -> Format:
    own, other = FORMATS[dtype], FORMATS[precision or dtype]
    return own if own.digits <= other.digits and own.largest <= other.largest else _coarser(own, other)


def _coarser(a: Format, b: Format) -> Format:
    return Format(*(pick(x, y) for pick, x, y in zip((min, max, max, min, min), a, b)))  # type: ignore[arg-type]


def fits(array: Array, format_: Format) -> bool:
    """Whether rounding to the format would change nothing."""
    if (
        array.dtype.kind in "iub"
        and max(int(array.max(initial=0)), -int(array.min(initial=0))) <= 2**format_.digits
    ):
        return True
    finite = np.abs(array[np.isfinite(array) & (array != 0)].astype(np.float64))
    steps = np.ldexp(np.frexp(finite)[0], format_.digits)
    return not ((steps % 1 != 0) | (finite > format_.largest) | (finite % format_.tiny != 0)).any()


@dataclass(frozen=True, eq=False)
class Value:
    data: Any
    """An array, something else that kernels pass to each other, or None for an operand that is left out."""
    open: Array | None = None
    """The elements that the standard leaves open, if there are any."""
    exact: bool = True
    """No rounding went into it."""
    nominal: str = ""
    """The type of a float that is carried in a wider one, as a compiler may carry it."""
    high: Any = None
    """How large regrouping the sums and products behind it could make an intermediate, if that matters."""
    source: Any = None
    """What the kernel knows it by."""
    cancelled: bool = False
    """It is an exact sum of masks, and its zeros may be ones that have cancelled."""

    @property
    def is_tensor(self) -> bool:
        return isinstance(self.data, np.ndarray) and self.data.dtype.kind not in "OUS"

    @cached_property
    def float_type(self) -> str:
        """Empty unless rounding noise applies."""
        return self.nominal or float_name(self.data)

    @property
    def is_integer(self) -> bool:
        return isinstance(self.data, np.ndarray) and self.data.dtype.kind in "iu"

    @cached_property
    def peak(self) -> float:
        """The largest magnitude. NaN if there is one."""
        return float(np.maximum(float(self.data.max()), -float(self.data.min()))) if self.data.size else 0.0

    @cached_property
    def is_mask(self) -> bool:
        """Exact zeros and ones, which add and multiply alike in any order. Attention masks rely on that."""
        return self.exact and self.is_tensor and self.peak <= 1 and not (self.data % 1).any()

    def result(self) -> Array | None:
        """As a case's results have it."""
        if not self.is_tensor:
            return None
        return self.data if self.open is None else np.ma.MaskedArray(self.data, self.open)


ABSENT = Value(None)
UNKNOWN = Value(None, exact=False)
"""Not even its shape is determined."""


class Operator(NamedTuple):
    """A node, as its kind of case presents it."""

    traits: Traits
    kernel: Callable[[Sequence[Any]], Sequence[Value]]
    """From the operands' data to the results. It writes to nothing, and may be tried on other data."""
    terms: int = 1
    """The length of its sums."""
    error: float = 0.0
    """A relative and absolute error that it is allowed on top of its traits'."""
    open: Sequence[Any] = ()
    """For its first results, the elements that its attributes or indices leave open."""


def count_terms(shapes: Sequence[Sequence[int]], results: int) -> int:
    """About how long the sums are that make this many elements out of operands of these shapes."""
    largest = max((int(np.prod(shape)) for shape in shapes), default=1)
    return max(1, largest // max(1, results), *(size for shape in shapes for size in shape))
