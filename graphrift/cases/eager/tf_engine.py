"""Eager TensorFlow as an `Engine`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from graphrift.cases.eager import graph
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.graph import map_leaves
from graphrift.ir.types import Array

DTYPES: Sequence[str] = graph.DTYPES
OVERRIDES: Mapping[str, Any] = {}
SHAPE_ELEMENTS = 16
"""Shape inference sees the elements of operands up to this size."""


def is_tensor(value: Any) -> bool:
    return isinstance(value, tf.Tensor)


def dtype(tensor: Any) -> str:
    return str(tensor.dtype.name)


def tensor(array: Array) -> Any:
    return tf.constant(array)


def array(tensor: Any) -> Array:
    return np.asarray(tensor.numpy())


def cast(tensor: Any, dtype: str) -> Any:
    return tf.cast(tensor, dtype)


def refilled(old: Any, array: Array, in_place: bool) -> Any:
    return tf.constant(array)


def random_state() -> bytes:
    """TensorFlow's random operators are known by their names."""
    return b""


def result_bytes(call: Callable[..., Any], operands: Sequence[Any]) -> int:
    def symbolic(x: Any) -> Any:
        if x.dtype.is_integer and x.shape.num_elements() <= SHAPE_ELEMENTS:
            return tf.constant(x.numpy())
        return tf.compat.v1.placeholder(x.dtype, x.shape)

    try:
        with tf.Graph().as_default():
            results = [x for x in leaves(call(*map_leaves(list(operands), symbolic))) if is_tensor(x)]
        return max((int((x.shape.num_elements() or 0) * x.dtype.size) for x in results), default=0)
    except Exception:  # The kernel says better what is wrong, if anything is.
        return 0


def write_counts(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Array:
    zeros, ones = tf.zeros(kwargs["tensor"].shape), tf.ones(kwargs["updates"].shape)
    return array(tf.tensor_scatter_nd_add(zeros, kwargs["indices"], ones))


def is_defined(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Its kernels check their operands, or the attributes that they search are sorted already."""
    return True
