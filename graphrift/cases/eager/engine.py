"""What evaluation needs from a framework. An engine is a module, and only workers import one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from graphrift.ir.types import Array


class Engine(Protocol):
    DTYPES: Sequence[str]
    """Those whose tensors can leave the framework."""
    OVERRIDES: Mapping[str, Any]
    """Plain stand-ins for names that the source imports."""

    def is_tensor(self, value: Any) -> bool: ...

    def dtype(self, tensor: Any) -> str: ...

    def tensor(self, array: Array) -> Any:
        """A copy."""

    def array(self, tensor: Any) -> Array:
        """It may share the tensor's memory."""

    def cast(self, tensor: Any, dtype: str) -> Any: ...

    def refilled(self, tensor: Any, array: Array, in_place: bool) -> Any:
        """A tensor of the same layout with these elements."""

    def random_state(self) -> bytes: ...

    def result_bytes(self, call: Callable[..., Any], operands: Sequence[Any]) -> int:
        """Of the largest result, without computing it. 0 if only running would tell."""

    def write_counts(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Array | None:
        """How often an operator that overwrites writes each element. None if the order cannot matter."""

    def is_defined(self, op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether the operands are as the operator presumes."""


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    else:
        yield value
