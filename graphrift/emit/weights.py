"""A large model's weights as files of their own. The variants of a model share them, so that each is
written once and no task carries a copy."""

import hashlib
import weakref
from collections.abc import Mapping

import numpy as np

from graphrift.ir.types import Array

MODEL_BYTES = 4 << 20
"""A model with fewer weights travels whole."""
TENSOR_BYTES = 16 << 10

_names: dict[int, str] = {}


def large(constants: Mapping[str, Array]) -> dict[str, Array]:
    """Those that get a file."""
    found = {name: x for name, x in constants.items() if x.nbytes >= TENSOR_BYTES and not x.dtype.hasobject}
    return found if sum(array.nbytes for array in found.values()) >= MODEL_BYTES else {}


def content(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def file_name(array: Array) -> str:
    """It follows from the array, which must never change."""
    if id(array) not in _names:
        digest = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode())
        digest.update(content(array))
        _names[id(array)] = f"weights/{digest.hexdigest()[:16]}.bin"
        weakref.finalize(array, _names.pop, id(array))
    return _names[id(array)]


def by_file(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {file_name(array): array for array in arrays.values()}
