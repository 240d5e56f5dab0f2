"""What goes to a worker and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from graphrift.emit import weights
from graphrift.emit.program import Program
from graphrift.ir.types import Array
from graphrift.routes.route import Stage
from graphrift.runner import wire


@dataclass(frozen=True)
class Task:
    program: Program
    stages: Sequence[Stage]
    feeds: Sequence[Mapping[str, Array]]
    off: Sequence[str] = ()
    fill: int | None = 0x55
    """The byte that fresh memory holds during the stages. With None it holds what was there before."""
    inherited: bool = False
    """Programs that the stages start have their memory filled too."""

    def imports(self) -> tuple[str, ...]:
        lines = (*self.program.imports, *(line for stage in self.stages for line in stage.imports))
        return tuple(dict.fromkeys(("import numpy as np", *lines)))

    def packed(self, shelf: Path | None = None) -> tuple[Any, ...]:
        """Weights are left in the folder `shelf`, unless they are there already, and go as their paths."""
        program = self.program
        shared = {name: _shelved(shelf, name, array) for name, array in program.weights.items()}
        return (
            "\n".join(self.imports()),
            f"{program.source}\nmodel = {program.model}\n",
            {**program.files, **shared},
            [(f"{stage.definitions}\n{stage.code}\n", stage.bookkeeping) for stage in self.stages],
            [
                {str(name): wire.pack(np.asarray(array)) for name, array in feed.items()}
                for feed in self.feeds
            ],
            list(map(str, self.off)),
            self.fill,
            self.inherited,
        )


def _shelved(shelf: Path | None, name: str, array: Array) -> str | bytes:
    if shelf is None:
        return bytes(weights.content(array))
    # A full disk leaves part of a file.
    if not (path := shelf / name).is_file() or path.stat().st_size != array.nbytes:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(weights.content(array))
    return str(path)


@dataclass(frozen=True, slots=True)
class Failure:
    kind: Literal["exception", "absent", "signal", "hang", "memory"]
    """`absent`: a stage's own code uses a name or a keyword that the installed version does not have."""
    stage: int | None
    """The index of the stage, or None while the model was being made."""
    error: str
    """`ErrorType: message`, or what ended the process."""
    origin: str = ""
    """The file and function that raised."""
    detail: str = ""
    """The traceback, or the end of the process's output."""


@dataclass
class Reply:
    results: list[list[Array]] = field(default_factory=list)
    """For each feed: the outputs, then the feed's arrays as the call left them."""
    fired: list[str] | None = None
    failure: Failure | None = None
    seconds: float = 0.0
    """CPU time, with child processes, of the stages that do more than observe."""

    @classmethod
    def unpacked(cls, results: Any, fired: list[str] | None, failure: Any, seconds: float) -> "Reply":
        arrays = [list(map(wire.unpack, row)) for row in results]
        return cls(arrays, fired, failure and Failure(*failure), seconds)
