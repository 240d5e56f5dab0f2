"""What is right near a new finding. Each experiment changes one thing in its reduced case."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from graphrift.oracles.compare import SAMPLES
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.reduction.cut import Dataflow
from graphrift.routes.route import OFF, Route
from graphrift.runner.workers import Interrupted, Workers
from graphrift.triage.conditions import FAILS, OPTION, RIGHT, option_words, without_option
from graphrift.triage.diagnosis import Diagnosis, Nearby
from graphrift.triage.privacy import scrub
from graphrift.triage.triggers.plan import find_trigger
from graphrift.triage.triggers.study import OutOfTime, Study

LONGEST_GRAPH = 5000


def with_nearby(
    workers: Workers, routes: Mapping[str, Route], diagnosis: Diagnosis, seconds: float
) -> Diagnosis:
    """A variant that passes says nothing of a failure that comes and goes, or is not reduced."""
    if not diagnosis.reduced or diagnosis.rate < 1 or diagnosis.verdict.outcome != "failed":
        return diagnosis
    study = Study(workers, diagnosis, time.monotonic() + seconds)
    backends, graph = {}, ""
    with suppress(OutOfTime, Interrupted):
        backends, graph = dict(_backends(study, routes)), _optimized(study)
        _options(study)
        if isinstance(diagnosis.trial.case, Dataflow):
            find_trigger(study, diagnosis.trial.case)
    return replace(diagnosis, nearby=Nearby(study.trigger, study.right, backends, graph, study.defaults))


def _backends(study: Study, routes: Mapping[str, Route]) -> Iterator[tuple[str, str]]:
    own = study.trial
    for backend in study.tracker.backends:
        if (route := routes.get(backend.route)) is None or route.missing():
            continue
        options = {name: value for name, value in own.options.items() if name in route.options}
        options |= backend.options
        if route.name == own.route.name and route.stages(options) == own.route.stages(own.options):
            yield backend.name, FAILS
            continue
        verdict = judge(
            study.workers,
            Trial(replace(route, profile=own.route.profile), own.case, options),
            samples=SAMPLES,
        )
        if verdict.outcome == "failed":
            yield (
                backend.name,
                FAILS if verdict.symptom == study.verdict.symptom else "fails in another way",
            )
        elif verdict.outcome == "passed":
            yield backend.name, RIGHT


def _optimized(study: Study) -> str:
    stages = study.trial.route.stages(study.trial.options)
    for place, stage in reversed(list(enumerate(stages))):
        if stage.shows and not study.verdict.runs_away:
            reply = run_stages(study.workers, study.trial, (*stages[:place], stage.shows))
            if not reply.failure and reply.fired:
                text = scrub("\n".join(reply.fired)).strip()
                return text if len(text) <= LONGEST_GRAPH else ""
    return ""


def _options(study: Study) -> None:
    trial, tracker = study.trial, study.tracker
    words = partial(option_words, tracker=tracker)
    for name, value in trial.options.items():
        if name != OFF:
            rest = {key: other for key, other in trial.options.items() if key != name}
            usual = trial.route.options.get(name, [None])[0]
            right = without_option(name, value, usual, tracker)
            study.learn(OPTION + name, words(name, value), study.judge(replace(trial, options=rest)), right)
    for name, value in tracker.defaults.items():
        if name not in trial.options and name in trial.route.options:
            verdict = study.judge(trial.with_options(**study.defaults, **{name: value}))
            study.trigger[OPTION + name] = words(name, trial.route.options[name][0])
            study.learn(OPTION + name, study.trigger[OPTION + name], verdict, words(name, value))
            study.defaults |= {} if OPTION + name in study.trigger else {name: value}
