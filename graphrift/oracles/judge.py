"""The verdict on a trial, cheapest step first."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from graphrift.cases.case import Case
from graphrift.cases.generated import GraphCase
from graphrift.emit.program import Program
from graphrift.emit.rewrites import PYTHON
from graphrift.numerics.standard import LENIENT, ORDINARY, Standard
from graphrift.oracles.compare import SAMPLES, Mismatch, Reference
from graphrift.oracles.heap import fill_for
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes.route import OFF, Baseline, Stage
from graphrift.runner.messages import Failure, Reply, Task
from graphrift.runner.workers import Workers

# Sampling stops as soon as a difference is excused, so only real failures pay for all of these.
THOROUGH_SAMPLES = 192
# Hard values make plain kernels differ all the time. These few tell whether to ask the baseline first.
FEW_SAMPLES = 4

ONLY_TYPES = "it ran with the right output types, but no output value is determined"


def run_together(workers: Workers, trials: Sequence[Trial]) -> list[Reply]:
    """Trials of one route, in one exchange with its worker. Each reply is still to be judged."""
    route = trials[0].route
    tasks = [
        _task(trial, prepared(trial.program, route.stages(trial.options)), fill_for(trial.case))
        for trial in trials
    ]
    return workers.within(route.environment).run_all(route.process, tasks, route.timeout)


def judge(
    workers: Workers,
    trial: Trial,
    *,
    fresh: bool = False,
    samples: int = THOROUGH_SAMPLES,
    reply: Reply | None = None,
    hasty: bool = False,
) -> Verdict:
    """With `fresh`, the route runs in a new process. With a `reply`, it has run already. A failure that was
    judged hastily, or with fewer samples, is still to be confirmed."""
    reference = Reference(trial.case, hasty=hasty or samples < THOROUGH_SAMPLES)
    verdict = observe(workers, trial, reference, fresh=fresh, samples=samples, reply=reply)
    if verdict.outcome == "harness_error" and verdict.failure and verdict.failure.kind == "signal":
        # A stage of ours may ask the baseline about the case.
        baseline = trial.route.baseline
        if (its := _run_baseline(workers, trial, reference, baseline).failure) and its.kind == "signal":
            return Verdict("inconclusive", f"{baseline.label} gets this case wrong itself: {its.error}")
    return cross_examine(workers, trial, reference, verdict) if verdict.outcome == "failed" else verdict


def observe(
    workers: Workers,
    trial: Trial,
    reference: Reference,
    *,
    fresh: bool = False,
    samples: int = SAMPLES,
    fill: Callable[[Case], int | None] = fill_for,
    reply: Reply | None = None,
) -> Verdict:
    """The route against the reference, except on special values that the baseline gets wrong too.

    `failed` is not yet a finding.
    """
    route = trial.route
    stages = prepared(trial.program, route.stages(trial.options))
    fresh = fresh or (route.switches_need_restart and bool(trial.options.get(OFF)))
    reply = reply or _run(workers, trial, stages, fill(trial.case), fresh=fresh)
    if (
        (failure := reply.failure)
        and failure.stage is not None
        and _is_provoked(trial, stages[failure.stage], failure)
    ):
        return Verdict("unsupported", failure.error, stage=stages[failure.stage].name, failure=failure)
    standard, promised = route.profile.standard, route.profile.promised
    read = partial(_read, reply, stages, system=route.system)
    verdict = read(reference, samples=min(FEW_SAMPLES, samples), standard=standard)
    if verdict.mismatch and not _is_special(reference, verdict.mismatch, standard):
        verdict = read(reference, samples=samples, standard=standard)
    if verdict.mismatch and (standard != promised or _is_special(reference, verdict.mismatch, standard)):
        reference = _agreed(workers, trial, reference)
        verdict = read(reference, samples=samples, standard=standard)
    if verdict.mismatch and standard != promised:
        # A failure that the project answers for makes the better report.
        within = read(reference, samples=samples, standard=promised)
        verdict = within if within.mismatch else replace(verdict, unpromised=True)
    return verdict if reply.fired is None else replace(verdict, fired=reply.fired)


def _is_provoked(trial: Trial, stage: Stage, failure: Failure) -> bool:
    is_tool = stage.system != trial.route.baseline.stages[-1].system and stage.symptom == "crash"
    return is_tool and any(re.search(pattern, failure.error) for pattern in trial.program.refusals)


def _is_special(reference: Reference, found: Mismatch, standard: Standard) -> bool:
    """Whether some element is wrong only by what the standard promises of special values."""
    if found.actual is None:
        return False
    lenient = replace(LENIENT, precision=standard.precision)
    anyway = reference.compare_tensor(found.feed, found.tensor, found.actual, FEW_SAMPLES, lenient).mismatch
    if anyway is None or found.wrong is None:
        return anyway is None
    return bool((found.wrong & ~np.asarray(anyway.wrong)).any())


def _agreed(workers: Workers, trial: Trial, reference: Reference, reply: Reply | None = None) -> Reference:
    """Without the special values on which the baseline disagrees. `reply` is the baseline's."""
    route, standard = trial.route, trial.route.profile.standard
    key = (route.baseline, route.system, standard)
    if key not in reference.agreed:
        reply = reply or _run_baseline(workers, trial, reference, route.baseline)
        floor, second = LENIENT, _second_opinion(trial)
        # A project answers for its plain kernels too, where a second opinion is the reference's.
        if second and route.baseline.stages[-1].system == route.system and not reply.failure:
            floor = ORDINARY
            if reference.compare(reply.results, FEW_SAMPLES, floor).mismatch:
                other = _run_baseline(workers, trial, reference, second)
                if other.failure or reference.compare(other.results, FEW_SAMPLES, floor).mismatch:
                    floor = LENIENT
        reference.agreed[key] = reference.conceding(reply.results, standard, floor, FEW_SAMPLES, SAMPLES)
    return reference.agreed[key]


def _second_opinion(trial: Trial) -> Baseline | None:
    """An implementation that made the case's answers is no second opinion on them."""
    second = trial.route.second_opinion
    return None if second and second.label == getattr(trial.case, "answered_by", None) else second


def prepared(program: Program, stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """A route's stages, behind the program's own."""
    own = (Stage("frontend", **asdict(step)) for step in program.preparation)
    is_unread = "model.onnx" in program.files  # A model that is a file may have any text.
    chosen = (s if is_unread or s.only_with in program.source else s.otherwise for s in stages)
    return (*own, *filter(None, chosen))


def run_stages(workers: Workers, trial: Trial, stages: Sequence[Stage], *, fresh: bool = False) -> Reply:
    """A failure's stage is an index into `prepared` stages."""
    return _run(workers, trial, prepared(trial.program, stages), None, fresh=fresh)


def _run(
    workers: Workers, trial: Trial, stages: Sequence[Stage], fill: int | None, *, fresh: bool = False
) -> Reply:
    route = trial.route
    return workers.within(route.environment).run(
        route.process, _task(trial, stages, fill), route.timeout, fresh=fresh
    )


def _task(trial: Trial, stages: Sequence[Stage], fill: int | None) -> Task:
    return Task(
        trial.program, stages, trial.case.feeds, trial.options.get(OFF, ()), fill, trial.route.external
    )


def _run_baseline(workers: Workers, trial: Trial, reference: Reference, baseline: Baseline) -> Reply:
    # The route's own fill, or the baseline's unwritten output would count against a route that runs on it.
    return _run(workers, trial, baseline.stages, fill_for(trial.case))


def run_baseline(workers: Workers, trial: Trial, reference: Reference, baseline: Baseline) -> Verdict:
    reply = _run_baseline(workers, trial, reference, baseline)
    return _read(reply, baseline.stages, reference, baseline.stages[-1].system, THOROUGH_SAMPLES, ORDINARY)


def cross_examine(workers: Workers, trial: Trial, reference: Reference, verdict: Verdict) -> Verdict:
    """On a route that is held against another environment, a failure must also be right there."""
    verdict = _witnessed(workers, trial, reference, verdict)
    if not trial.route.against or verdict.outcome not in ("failed", "disputed"):
        return verdict
    # The reference keeps what was conceded here, so both environments are asked the same question.
    other = replace(trial, route=trial.route.there)
    there = observe(workers, other, reference, samples=THOROUGH_SAMPLES)
    there = _witnessed(workers, other, reference, there) if there.outcome == "failed" else there
    if there.outcome == "passed":  # That settles a dispute too.
        return replace(verdict, outcome="failed")
    if there.outcome == "harness_error":
        return replace(there, message=f"in {other.route.environment.python}: {there.message}")
    message = f"no regression, since it is {there.outcome} in the other environment: {there.message}"
    return Verdict(
        "inconclusive", message, fired=verdict.fired, here_and_there=(verdict.outcome, there.outcome)
    )


def _witnessed(workers: Workers, trial: Trial, reference: Reference, verdict: Verdict) -> Verdict:
    """Our reference alone blames nobody: another implementation has to agree with it."""
    route, case = trial.route, trial.case
    if verdict.failure and isinstance(case, GraphCase) and case.rounding_may_trap(SAMPLES):
        return Verdict("inconclusive", f"rounding may make an index or a divisor invalid: {verdict.message}")
    reply, stages = _run_baseline(workers, trial, reference, route.baseline), route.baseline.stages
    agreed = _agreed(workers, trial, reference, reply)
    baseline = _read(reply, stages, agreed, stages[-1].system, THOROUGH_SAMPLES, route.profile.standard)
    # Types and shapes are determined even where no value is.
    if baseline.outcome == "passed" or (baseline.message == ONLY_TYPES and verdict.symptom != "wrong-value"):
        return _of_the_runtime(workers, trial, agreed, verdict) or replace(verdict, witness=route.baseline)
    if baseline.outcome != "failed":
        return replace(baseline, message=f"{route.baseline.label}: {baseline.message}")
    if trial.options.get(PYTHON):  # torch.func, for one, takes only some operators and dtypes.
        return Verdict(
            "inconclusive", f"{route.baseline.label} rejects the rewritten model: {baseline.message}"
        )
    second = _second_opinion(trial)
    if second is None or run_baseline(workers, trial, reference, second).outcome != "passed":
        return replace(baseline, outcome="disputed")
    if baseline.system == route.system:
        return replace(verdict, witness=second)
    return Verdict("inconclusive", f"{route.baseline.label} gets this case wrong itself: {baseline.message}")


def _of_the_runtime(workers: Workers, trial: Trial, reference: Reference, verdict: Verdict) -> Verdict | None:
    """A tool may rightly choose an operator whose kernel mishandles a special value. That is not its bug.
    Nor is a runtime's error, if the tool's own project has a runtime that runs the output."""
    route, standard = trial.route, trial.route.profile.standard
    if not route.second_opinion:
        return None
    is_special = verdict.mismatch and _is_special(reference, verdict.mismatch, standard)
    raised_in = verdict.failure.stage if verdict.failure and verdict.failure.kind == "exception" else None
    stages = route.stages(trial.options)
    for place, stage in enumerate(stages):
        is_own = stage.rival and stage.rival.system == route.system
        objects = is_own and raised_in is not None and raised_in >= place
        if stage.rival and stage.system != route.system and (is_special or objects):
            reply = run_stages(workers, trial, (*stages[:place], stage.rival))
            if not reply.failure and not reference.compare(reply.results, SAMPLES, standard).mismatch:
                message = f"the output is right, but {stage.system} runs it wrongly: {verdict.message}"
                return Verdict("inconclusive", message, fired=verdict.fired)
    return None


def _read(
    reply: Reply, stages: Sequence[Stage], reference: Reference, system: str, samples: int, standard: Standard
) -> Verdict:
    if reply.failure:
        return _read_failure(reply.failure, stages, system)
    comparison = reference.compare(reply.results, samples, standard)
    if mismatch := comparison.mismatch:
        own = [stage.name for stage in stages if stage.system == system and not stage.bookkeeping]
        stage = next((name for name in ("optimize", "compile", "frontend") if name in own), "run")
        return Verdict("failed", mismatch.message, mismatch.symptom, stage, system, mismatch=mismatch)
    if not comparison.compared:
        return Verdict("inconclusive", ONLY_TYPES)
    return Verdict("passed")


def _read_failure(failure: Failure, stages: Sequence[Stage], system: str) -> Verdict:
    if failure.stage is None:
        return Verdict("harness_error", f"the model could not be made: {failure.error}", failure=failure)
    stage = stages[failure.stage]
    if failure.kind == "absent":
        message = f"the installed version lacks what graphrift needs: {failure.error}"
        return Verdict("harness_error", message, stage=stage.name, failure=failure)
    message = stage.headline(failure.error)
    if failure.kind == "exception" and stage.refuses(failure.error):
        return Verdict("unsupported", message, stage=stage.name, system=stage.system, failure=failure)
    if stage.bookkeeping or "No space left on device" in failure.error:
        return Verdict("harness_error", failure.error, stage=stage.name, failure=failure)
    symptom = "hang" if failure.kind == "hang" else stage.symptom if failure.kind == "exception" else "crash"
    match = re.search(stage.cause, failure.error) if stage.cause else None
    verdict = Verdict(
        "failed", message, symptom, stage.name, stage.system, failure, cause=match[0] if match else ""
    )
    # Whatever runs after the system under test merely executes its output.
    own = [index for index, other in enumerate(stages) if other.system == system]
    if any(re.search(pattern, failure.error) for pattern in stage.objections):
        own = [index for index in own if index < failure.stage]
    if own and failure.stage > own[-1]:
        return replace(verdict, symptom="invalid-output", stage=stages[own[-1]].name, system=system)
    return verdict
