"""Pieces that the spellings and rules of numeric operators share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from graphrift.ir.types import Array, require
from graphrift.ops.site import Site

FUNCTIONAL = "torch.nn.functional"

Rule = Callable[..., Any]


def operands(least: int, most: int | None = None) -> Callable[[Rule], Rule]:
    """Makes a type rule refuse a missing or surplus operand."""

    def decorate(rule: Rule) -> Rule:
        @wraps(rule)
        def checked(*types: Any, **attrs: Any) -> Any:
            require(least <= len(types) <= (most or least), "the number of operands is wrong")
            require(None not in types[:least], "an operand is missing")
            return rule(*types, **attrs)

        return checked

    return decorate


def exp_is_safe(x: Array, *, dtype: str, **attrs: Any) -> bool:
    """ONNX defines several operators through a bare exponential, which may overflow."""
    return bool((np.abs(x) <= (10 if dtype == "float16" else 80)).all())


def step(n: Site, op: str, *inputs: str, **attrs: Any) -> str:
    """An intermediate ONNX node."""
    return n.let(n.call(op, *inputs, **attrs))


def onnx_size(n: Site, x: str, axis: int, divisor: int | None = None) -> str:
    """A vector with one size, as tracing records it."""
    size = step(n, "Gather", step(n, "Shape", x), n.literal(axis))
    return step(n, "Unsqueeze", step(n, "Div", size, n.literal(divisor)) if divisor else size, n.literal([0]))


def number(n: Site, value: float) -> str:
    """A scalar of the first operand's dtype."""
    return n.literal(value, n.types[0].dtype)


def require_wide(n: Site) -> None:
    require(n.types[0].dtype in ("float32", "float64"), "the steps lose too much in half precision")


def onnx_node(op: str, *floats: str) -> Callable[[Site], str]:
    """The node with its given attributes. The text format tells `floats` from integers by their digits."""

    def spell(n: Site) -> str:
        attrs = {name: float(value) if name in floats else value for name, value in n.given.items()}
        return n.call(op, *n.args, **attrs)

    return spell


def invoke(function: str, *args: object, **keywords: object) -> str:
    """A Python call. Arguments are source text, keywords are values, and None omits a keyword."""
    written = [f"{name}={value!r}" for name, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*map(str, args), *written])})"


def along(n: Site, index: int, axis: int) -> str:
    """A 1-D operand in Python, indexed so that it broadcasts along an axis of the first one."""
    rank = n.types[0].rank
    after = rank - 1 - axis % rank if n.types[index].rank else 0
    return f"{n.arg(index)}[:{', None' * after}]" if after else n.arg(index)
