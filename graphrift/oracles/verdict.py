"""What the oracle is asked and what it answers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

from graphrift.cases.case import Case
from graphrift.emit.program import Program
from graphrift.emit.rewrites import PYTHON, rewritten
from graphrift.oracles.compare import Mismatch
from graphrift.routes.route import Baseline, Options, Route
from graphrift.runner.messages import Failure

Outcome: TypeAlias = Literal["passed", "failed", "unsupported", "inconclusive", "disputed", "harness_error"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(frozen=True, eq=False)
class Trial:
    """A case on a route, under some compiler options."""

    route: Route
    case: Case
    options: Options = field(default_factory=dict)

    @cached_property
    def program(self) -> Program:
        """The case's, with the Python that the options put around it. Raises `Invalid` for a bad option."""
        program = rewritten(self.case.program(), self.case.feeds, self.options.get(PYTHON, ()))
        placement, device = self.route.placement, self.route.environment.device_kind
        return placement.program(program, device) if placement and device else program

    def with_options(self, **options: Any) -> "Trial":
        return replace(self, options={**self.options, **options})


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    message: str = ""
    symptom: str = ""
    stage: str = ""
    system: str = ""
    """The project that answers for it."""
    failure: Failure | None = None
    mismatch: Mismatch | None = None
    witness: Baseline | None = None
    """The implementation that agreed with the reference."""
    cause: str = ""
    """What the error has in common with every other hit of the same bug, if the stage knows."""
    fired: list[str] | None = None
    here_and_there: tuple[Outcome, Outcome] | None = None
    """For a failure that is no regression, which is `inconclusive`: its outcomes in the two environments."""
    unpromised: bool = False
    """Only special values that the project does not answer for are wrong."""

    @property
    def runs_away(self) -> bool:
        """It went on until a limit ended it. Whether that of time or of memory comes first is chance."""
        return self.failure is not None and self.failure.kind in ("hang", "memory")
