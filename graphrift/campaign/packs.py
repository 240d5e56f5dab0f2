"""Judging a pack, so that no graph in it is lost or masked by another."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphrift.campaign.batch import CaseResult
from graphrift.cases.case import Case
from graphrift.extensions.devices import placed
from graphrift.generators.packing import packed
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import THOROUGH_SAMPLES, judge, observe, run_stages
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN
from graphrift.runner.messages import Reply
from graphrift.runner.workers import Workers

_TELLING_FIRST = ("failed", "disputed", "harness_error", "passed", "inconclusive", "unsupported")


class Part(NamedTuple):
    trial: Trial
    verdict: Verdict
    graphs: int
    """Those that no other part accounts for."""


def split(workers: Workers, trial: Trial, members: Sequence[Case], deadline: float) -> Iterator[Part]:
    """One compile for all the members that are right, and one more for each of the others."""
    if len(members) == 1:
        yield _alone(workers, trial)
        return
    if time.monotonic() > deadline:
        yield Part(trial, Verdict("inconclusive", "the time ran out while a pack was split"), 0)
        return
    reply = run_stages(workers, trial, trial.route.stages(trial.options))
    if not reply.failure:
        verdicts = list(_observed(workers, trial, members, reply))
        wrong = [member for member, verdict in zip(members, verdicts) if verdict.outcome == "failed"]
        if right := [verdict for verdict in verdicts if verdict.outcome == "passed"]:
            yield Part(trial, right[0], len(right))
        elif not wrong:
            yield Part(trial, verdicts[0], 0)
        parts: Iterable[Part] = (_alone(workers, replace(trial, case=member)) for member in wrong)
    elif groups := _apart_upstream(workers, trial, members):
        parts = (part for group in groups for part in split(workers, _of(trial, group), group, deadline))
    else:
        parts = _halves(workers, trial, members, deadline)
    unexplained = 1 if reply.failure else len(wrong)
    for part in parts:
        unexplained -= part.verdict.outcome != "passed"
        yield part
    if unexplained > 0:  # It takes several graphs together.
        yield Part(trial, judge(workers, trial), 0)


def _of(trial: Trial, members: Sequence[Case]) -> Trial:
    return replace(trial, case=packed(members))


def _observed(workers: Workers, trial: Trial, members: Sequence[Case], reply: Reply) -> Iterator[Verdict]:
    """Each member on its own part of the results."""
    output, feed = 0, sum(len(member.output_names()) for member in members)
    for member in members:
        outputs, inputs = len(member.output_names()), len(member.feeds[0])
        rows = [[*row[output : output + outputs], *row[feed : feed + inputs]] for row in reply.results]
        own = replace(reply, results=rows[: len(member.feeds)])
        yield observe(
            workers, replace(trial, case=member), Reference(member), samples=THOROUGH_SAMPLES, reply=own
        )
        output, feed = output + outputs, feed + inputs


def _apart_upstream(workers: Workers, trial: Trial, members: Sequence[Case]) -> list[list[Case]]:
    """Each member that raises one step upstream, where that is cheap to see, and the rest; or nothing."""
    if (upstream := BUILT_IN.get(trial.route.builds_on or "")) is None or upstream.cost >= trial.route.cost:
        return []
    environment = trial.route.environment
    upstream = placed(replace(upstream, environment=environment), environment.device)
    options = {name: value for name, value in trial.options.items() if name in upstream.options}

    def raises(case: Case) -> bool:
        return bool(run_stages(workers, Trial(upstream, case, options), upstream.stages(options)).failure)

    suspects = list(filter(raises, members)) if raises(trial.case) else []
    rest = [case for case in members if case not in suspects]
    return [*([case] for case in suspects), *[rest] * bool(rest)] if suspects else []


def _halves(workers: Workers, trial: Trial, members: Sequence[Case], deadline: float) -> Iterator[Part]:
    """For members that raise together. If one half is right, the other need not be seen to raise."""
    first, second = members[: len(members) // 2], members[len(members) // 2 :]
    right = True
    for part in split(workers, _of(trial, first), first, deadline):
        right = right and part.verdict.failure is None
        yield part
    further = _halves if right and len(second) > 1 else split
    yield from further(workers, _of(trial, second), second, deadline)


def _alone(workers: Workers, trial: Trial) -> Part:
    """First without the options that only make a pack cheap, which slow down a reduction."""
    own = trial.route.packing.options if trial.route.packing else {}
    plain = replace(trial, options={name: value for name, value in trial.options.items() if name not in own})
    if own and (verdict := judge(workers, plain)).outcome == "failed":
        return Part(plain, verdict, 1)
    return Part(trial, judge(workers, trial), 1)


def combined(parts: Sequence[CaseResult]) -> CaseResult:
    first, *rest = sorted(parts, key=lambda part: _TELLING_FIRST.index(part.outcome or ""))
    return first._replace(
        graphs=sum(part.judged_graphs for part in parts),
        traits=frozenset().union(*(part.traits for part in parts)),
        also=[part.signature for part in rest if part.signature],
    )
