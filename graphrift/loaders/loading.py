"""What a loader is asked and what it answers. A loader is a module with the functions of `Loader`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from graphrift.cases.case import Case
from graphrift.errors import UsageError
from graphrift.reports.listing import Listing
from graphrift.routes.route import Options, Route
from graphrift.runner.workers import Workers


class FileError(UsageError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.args[1]}"


@dataclass(frozen=True)
class Request:
    path: Path
    inputs: Path | None = None
    """Without it the loader makes inputs, from `seed`."""
    seed: int = 0
    outputs: Sequence[str] = ()
    """The values to compare. By default, the model's own outputs."""
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For inputs that are made."""


@dataclass(frozen=True)
class Part:
    """One of the cases that a file gives."""

    case: Case
    options: Options = field(default_factory=dict)
    """The file's own, for the routes that have them."""
    fits: Callable[[Route], bool] = lambda route: True
    repeats: bool = False
    """It holds the parts before it, so that it would only show their bugs again."""
    nodes: int = 0
    """How much there is to compile, if the case's operations do not tell."""


@dataclass(frozen=True)
class Loaded:
    case: Case
    seconds: float = 0.0
    """About what one run of the baseline costs. It is added to each route's cost and time-out."""
    dispute: Case | None = None
    """A part of the model on which the reference and the baseline disagree."""
    parts: Sequence[Part] = ()
    """What to test, in this order, if that is more than `case`."""
    given: bool = False
    """The inputs are the user's own."""
    notes: Sequence[str] = ()
    """Warnings about the file, each of which follows its name."""


class Loader(Protocol):
    """Each function raises `FileError` for whatever is wrong with the file or its inputs."""

    def survey(self, request: Request) -> None:
        """The checks that need no worker, so that a bad file stops the run before it starts."""

    def load(self, request: Request, workers: Workers) -> Loaded:
        """Runs in the job that tests the case. Only `workers` may import torch or TensorFlow."""

    def listings(self, path: Path) -> Sequence[tuple[str, Listing]]:
        """For `inspect`: each graph's title and listing, the main graph first."""
