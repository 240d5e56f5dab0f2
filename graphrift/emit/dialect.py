"""What the rest of graphrift may need to know about the framework that a graph is written for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphrift.emit.writer import Writer
from graphrift.ir.types import INTS
from graphrift.ops.choices import Choices


@dataclass(frozen=True)
class Dialect:
    writer: type[Writer]
    style: Callable[[Choices, Sequence[int]], dict[str, Any]] = lambda draw, opsets: {}
    """Draws one of the ways in which its writer can put the same graph, given a route's opsets."""
    tensor_class: str = "Tensor"
    """The owner of the methods that its programs call."""
    aliasing: bool = False
    """Tensors have strides, share memory and can be written to."""
    onnx_model: bool = False
    """Its stored form is an ONNX model. That has an opset, may have no input, and may hold dead code."""
    shifts: tuple[str, ...] = INTS
    """The dtypes whose bits it can shift."""
    block_order: str | None = None
    """The `mode` of its own operators that move blocks between depth and space, if not the default."""
    least_traced_size: int = 1
    """A trace takes a smaller size for a constant, and then holds for no other."""
    shape_operands: bool = False
    """Its eager operators take shapes and axes as small int32 tensors."""
    decomposes: bool = False
    """Its compilers get most eager operators as a few core ones."""
    rough: frozenset[str] = frozenset()
    """The operators whose spelling cancels, rounds before it jumps, or may drop a NaN or an infinity."""

    @property
    def name(self) -> str:
        return self.writer.dialect
