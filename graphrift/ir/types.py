"""Element types, dimensions and tensor types."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

try:
    from ml_dtypes import bfloat16
except ImportError:  # A worker beside torch alone. No array there has this dtype.
    bfloat16 = np.dtype("V2")

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

Dialect: TypeAlias = str
"""The name of one of `emit.DIALECTS`."""

# A size, the name of a symbolic size, or None for one that is derived from symbols or from data.
Dim: TypeAlias = int | str | None
Shape: TypeAlias = tuple[Dim, ...]

FLOATS = ("float32", "float64", "float16", "bfloat16")
SIGNED_INTS = ("int64", "int32", "int16", "int8")
INTS = (*SIGNED_INTS, "uint8")
SIGNED = FLOATS + SIGNED_INTS
NUMBERS = FLOATS + INTS
BOOL = ("bool",)
ALL = NUMBERS + BOOL
INDICES = ("int64", "int32")

NUMPY: dict[str, np.dtype[Any]] = {name: np.dtype(bfloat16 if name == "bfloat16" else name) for name in ALL}
_NAMES = {dtype: name for name, dtype in NUMPY.items()}


class Invalid(Exception):
    """The operands, attributes or values do not make a valid graph."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Invalid(reason)


class TensorType(NamedTuple):
    dtype: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def static(self) -> bool:
        return all(isinstance(dim, int) for dim in self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, for rules that need every size."""
        return tuple(size_of(dim) for dim in self.shape)

    @property
    def size(self) -> int:
        return prod(self.sizes)

    def shaped(self, shape: Sequence[Dim]) -> "TensorType":
        return TensorType(self.dtype, tuple(shape))

    def typed(self, dtype: str) -> "TensorType":
        return TensorType(dtype, self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join('?' if dim is None else str(dim) for dim in self.shape)}]"


def size_of(dim: Dim) -> int:
    if not isinstance(dim, int):
        raise Invalid("the size must be static")
    return dim


def dtype_of(array: Array) -> str:
    return _NAMES.get(array.dtype) or array.dtype.name


def type_of(array: Array) -> TensorType:
    return TensorType(dtype_of(array), array.shape)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype == NUMPY["bfloat16"]
