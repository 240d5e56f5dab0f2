"""Telling what has got worse since another environment from what was wrong there too."""

from dataclasses import replace

from graphrift.oracles.judge import judge
from graphrift.routes.route import CHEAP
from graphrift.runner.workers import Workers
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.replay import Replay, attempts_for

BREAKS, FIXES, UNCOMPARED = "broken here", "fixed here", "cannot be compared"


def is_steadily_right_there(workers: Workers, diagnosis: Diagnosis) -> bool:
    """A failure that comes and goes in both environments can pass for a regression by luck."""
    trial = replace(diagnosis.trial, route=diagnosis.trial.route.there)
    runs = max(attempts_for(diagnosis.rate), 5 if trial.route.cost < CHEAP else 3)
    return all(judge(workers, trial, fresh=True).outcome == "passed" for _ in range(runs))


def change(here: Replay, there: Replay) -> str:
    if "cannot be run" in (here.result, there.result):
        return UNCOMPARED
    if here.fails == there.fails:
        return "fails in both" if here.fails else "right in both"
    return BREAKS if here.fails else FIXES
