"""Naming the passes whose removal cures a failure."""

import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import observe, run_stages
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.route import OFF
from graphrift.runner.workers import Workers
from graphrift.triage.reduce import same_failure

CHECKS = 4


class Blame(NamedTuple):
    passes: tuple[str, ...]
    note: str
    finished: bool = True


class _OutOfTime(Exception):
    pass


def blame(workers: Workers, trial: Trial, verdict: Verdict, deadline: float) -> Blame:
    """Only what was seen counts: the failure with nothing off, and a right result with these passes off."""
    list_names = trial.route.switches or trial.route.passes
    if list_names is None:
        return Blame((), "This route has no pass switches.")
    names = tuple(dict.fromkeys(run_stages(workers, trial, list_names(trial.options)).fired or ()))
    if verdict.symptom == "invalid-output":  # That another runtime takes the model does not make it valid.
        runtimes = {stage.system for stage in trial.route.stages({})}
        names = tuple(name for name in names if name not in runtimes)
    reference = Reference(trial.case)

    @cache
    def with_off(off: tuple[str, ...]) -> Verdict:
        if time.monotonic() > deadline:
            raise _OutOfTime
        return observe(workers, trial.with_options(**{OFF: list(off)}), reference)

    def cures(off: tuple[str, ...]) -> bool:
        return with_off(off).outcome == "passed"

    def holds(off: tuple[str, ...]) -> bool:
        """A read out of bounds may pass by luck, which seldom lasts when one more pass is off."""
        others = [name for name in names if name not in off]
        return cures(off) and all(cures((*off, other)) for other in others[:: max(1, len(others) // CHECKS)])

    try:
        if not names or same_failure(with_off(names), verdict):
            guilty: tuple[str, ...] = ()
        elif cures(names):
            guilty = smallest_cure(names, cures)
        else:  # Some pass is needed, so they are tried one at a time.
            guilty = next(((name,) for name in reversed(names) if cures((name,))), ())
        if guilty and not holds(guilty):
            guilty = next(((name,) for name in reversed(names) if holds((name,))), guilty)
        if not guilty:
            return Blame((), "Switching passes off does not cure it.")
        if with_off(()).outcome != "failed":
            return Blame((), "The failure goes away as soon as passes are listed, even with none off.")
    except _OutOfTime:
        return Blame((), "There was no time left to look for the guilty pass.", finished=False)
    together = " together" if len(guilty) > 1 else ""
    return Blame(
        guilty, f"It fails with every pass on, and is right with {' and '.join(guilty)} off{together}."
    )


def smallest_cure(
    names: tuple[str, ...], cures: Callable[[tuple[str, ...]], bool], also: tuple[str, ...] = ()
) -> tuple[str, ...]:
    """A subset that cures, along with `also`, and from which no name can go. All of `names` must cure.

    Later passes are preferred: an early one often only sets the stage for the one that is at fault.
    """
    if len(names) == 1:
        return names
    early, late = names[: len(names) // 2], names[len(names) // 2 :]
    for half in (late, early):
        if cures((*also, *half)):
            return smallest_cure(half, cures, also)
    from_early = smallest_cure(early, cures, (*also, *late))
    return from_early + smallest_cure(late, cures, (*also, *from_early))
