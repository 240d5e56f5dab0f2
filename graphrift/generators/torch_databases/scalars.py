"""The numbers that variations write into a graph."""

from graphrift.generators.hard_values import hard_scalar
from graphrift.generators.torch_databases.editor import Editor
from graphrift.ir.types import FLOATS, INTS, Array, dtype_of

_ORDINARY_FLOATS = (0.5, 2.0, 1.0, 0.0, -1.0, 0.1, 0.3, -0.7, 3.0, 1.5, -2.5, 10.0, 1e-3)
_ORDINARY_INTS = (2, 1, 0, 3, -1, -2, 5, 7, 8, -3, 100)


def scalar(e: Editor, like: Array | None = None) -> bool | int | float:
    """Usually of the kind of the tensor that it meets, and often a value that is hard in its dtype."""
    kind: str = "f" if like is None or like.dtype.kind not in "biu" else like.dtype.kind
    if e.draw.chance(0.25):
        kind = e.draw.choice("ffiib")
    if kind == "b":
        return e.draw.chance(0.5)
    if e.draw.chance(0.4):
        own = like is not None and dtype_of(like) in (FLOATS if kind == "f" else INTS)
        return hard_scalar(
            e.rng, dtype_of(like) if like is not None and own else "float32" if kind == "f" else "int32"
        )
    return e.draw.choice(_ORDINARY_FLOATS if kind == "f" else _ORDINARY_INTS)
