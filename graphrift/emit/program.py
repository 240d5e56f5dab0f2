"""A model as Python source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from graphrift.ir.types import Array


@dataclass(frozen=True, slots=True)
class Step:
    """Work that a framework does for the case itself. The fields mean what a `Stage`'s do."""

    system: str
    code: str
    definitions: str = ""
    refusals: tuple[str, ...] = ()
    cause: str = ""
    symptom: str = "crash"


@dataclass(frozen=True, slots=True)
class Program:
    """What the worker executes ahead of a route's stages, and what a repro starts with.

    ONNX: `model` is a ModelProto.
    torch: `model` is a Module that returns a tuple. The source also defines `arguments(feed)`, which makes
    its argument tuple, and `DYNAMIC`, the list of dynamic axes of each argument, if there are any.
    TensorFlow: `model` is a Python function that returns a list. The source also defines `SIGNATURE`, a
    TensorSpec for each entry of a feed, in order.
    """

    imports: tuple[str, ...]
    source: str
    model: str
    """An expression that makes a fresh model."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """What is too big to write inline. The source finds these files in the folder `HERE`."""
    preparation: tuple[Step, ...] = ()
    """Replaces `model` with an equivalent one, ahead of a route's stages. A baseline skips it, and so is a
    witness against whatever goes wrong here."""
    foreign: bool = False
    """It runs a user's script, which may change anything in its process. The worker ends with it."""
    refusals: tuple[str, ...] = ()
    """Errors that the model itself provokes in any tool but the baseline's, which is known to take it."""
    weights: Mapping[str, Array] = field(default_factory=dict)
    """Further files, to be read only: each holds an array's bytes, under the name that `weights.py` gives."""


def dynamic_axes(axes: Sequence[Sequence[int]]) -> list[str]:
    """The lines that give each argument's dynamic axes. Without them a repro has no loop to mark any."""
    return [f"\nDYNAMIC = {axes}"] if any(axes) else []
