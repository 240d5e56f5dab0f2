"""Arrays and strings as text that reads back to the same bits."""

import re
from typing import Any

import numpy as np

from graphrift.ir.types import Array, is_float


def shortest(array: Array) -> Any:
    """Nested lists of Python numbers, with few digits where that loses nothing."""
    if not is_float(array.dtype):
        return array.tolist()
    exact = array.astype(np.float64)
    with np.errstate(all="ignore"):
        short = exact.round(3)
        fits = short.astype(array.dtype) == array
    if fits.all():
        return short.tolist()
    if array.dtype.kind == "f":
        exact = np.array([float(str(x)) for x in array.ravel()]).reshape(array.shape)
    return np.where(fits, short, exact).tolist()


def python_numbers(array: Array) -> str:
    text = repr(shortest(array))
    if is_float(array.dtype) and "n" in text:
        return text.replace("nan", "np.nan").replace("inf", "np.inf")
    return text


def numpy_array(array: Array) -> str:
    dtype = repr(array.dtype.name)
    if array.size == 0:
        return f"np.zeros({array.shape}, {dtype})"
    if array.size > 4 and array.tobytes() == array.ravel()[:1].tobytes() * array.size:
        return f"np.full({array.shape}, {python_numbers(array.ravel()[:1].reshape(()))}, {dtype})"
    if array.ndim > 2 or (array.ndim == 2 and array.size > 16):
        return f"np.array({python_numbers(array.ravel())}, {dtype}).reshape{array.shape}"
    return f"np.array({python_numbers(array)}, {dtype})"


def long_string(text: str) -> str:
    """A string literal of any text, which still reads as that text."""
    escaped = "".join(c if c == "\n" or (c.isprintable() and c != "\\") else repr(c)[1:-1] for c in text)
    escaped = re.sub(r"'(?=''|\Z)", r"\\'", escaped)
    return f"'''\\\n{escaped}'''"
