"""How the opsets before 13 write what the spellings say in today's form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from graphrift.ir.types import Array, is_float, require

# The opset that made these attributes inputs, in their order after the first input.
_WERE_ATTRIBUTES = {
    "Clip": (11, ("min", "max")),
    "Dropout": (12, ("ratio",)),
    "Pad": (11, ("pads", "value")),
    "Slice": (10, ("starts", "ends", "axes")),
    "Split": (13, ("split",)),
    "Squeeze": (13, ("axes",)),
    "TopK": (10, ("k",)),
    "Unsqueeze": (13, ("axes",)),
}


def with_attributes(
    op: str, opset: int, inputs: Sequence[str], constants: Mapping[str, Array]
) -> tuple[Sequence[str], dict[str, Any]]:
    """The inputs that the operator has in this opset, and the others as attributes."""
    since, names = _WERE_ATTRIBUTES.get(op, (0, ()))
    if opset >= since:
        return inputs, {}
    require(len(inputs) <= 1 + len(names), f"{op} has fewer settings in this opset")
    attrs = {}
    for name, operand in zip(names, inputs[1:]):
        if operand:
            require(operand in constants, f"the {name} of {op} is an attribute in this opset")
            attrs[name] = _attribute(constants[operand], name)
    require(
        attrs.get("min", -np.inf) <= attrs.get("max", np.inf), "this opset gives crossed bounds no meaning"
    )
    return inputs[:1], attrs


def _attribute(array: Array, name: str) -> Any:
    if name == "k":
        return int(array[0])
    if not is_float(array.dtype):
        return array.tolist()
    require(np.isfinite(array) and np.float32(array) == array, "attributes are finite and float32")
    return float(array)


def from_the_front(op: str, attrs: Mapping[str, Any], rank: Callable[[], int]) -> dict[str, Any]:
    """Before opset 11, few operators count an axis from the end."""
    counted = dict(attrs)
    for name in ("axis", "axes"):
        axes = np.asarray(attrs.get(name) or 0)
        if (axes < 0).any():
            added = axes.size if op in ("Unsqueeze", "OneHot") else 0
            counted[name] = np.where(axes < 0, axes + rank() + added, axes).tolist()
    return counted
