"""All that an investigation has learned of a failure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.route import Options
from graphrift.triage.blame import Blame
from graphrift.triage.causes import causes_of
from graphrift.triage.signature import Signature


class Nearby(NamedTuple):
    """What experiments on the reduced case have shown. `Finding` has the first four too."""

    trigger: Mapping[str, str]
    right: Sequence[str]
    backends: Mapping[str, str]
    optimized: str
    defaults: Options
    """Those of the project's own defaults under which it fails as it does under the route's."""


@dataclass(frozen=True)
class Diagnosis:
    trial: Trial
    verdict: Verdict
    blame: Blame
    reduced: bool
    """False if time ran out first."""
    rate: float
    """The share of runs in fresh processes that failed."""
    original_nodes: int
    compiles: int
    also: tuple[Signature, ...] = ()
    """How the same reduced graph failed at other sizes, or on a stand-in for its route."""
    fixed: tuple[Signature, ...] = ()
    """Earlier bugs that it looks like, but whose own examples no longer fail."""
    fill: int | None = None
    """For a failure that depends on what fresh memory holds, the byte under which it showed."""
    bar: str = ""
    """How a wrong value does against PyTorch's bar for reports: a key of `pytorch_bar.WORDS`."""
    nearby: Nearby | None = None

    @cached_property
    def signature(self) -> Signature:
        own = Signature.of(self.verdict, self.trial, self.blame.passes)
        causes = causes_of(own, self.trial, self.verdict.mismatch)
        keys = {key for other in (*self.also, *causes * self.reduced) for key in other.keys} - own.keys
        return replace(own, aliases=tuple(sorted(keys))).unlike(self.fixed)
