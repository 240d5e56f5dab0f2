"""Judging a pack, so that no graph in it is lost or masked by another."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphrift.campaign.batch import CaseResult
from graphrift.cases.case import Case
from graphrift.generators.packing import packed
from graphrift.ir.types import Array
from graphrift.oracles.compare import Comparison, Reference
from graphrift.oracles.judge import ONLY_TYPES, THOROUGH_SAMPLES, judge, run_stages
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN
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
        yield Part(trial, judge(workers, trial), 1)
        return
    reply = run_stages(workers, trial, trial.route.stages(trial.options))
    if reply.failure:
        groups = _suspects_apart(workers, trial, members)
    else:
        comparisons = list(_compared(members, reply.results))
        groups = [[member] for member, each in zip(members, comparisons) if each.mismatch]
        if right := [
            member for member, each in zip(members, comparisons) if each.compared and not each.mismatch
        ]:
            yield Part(trial, Verdict("passed", fired=reply.fired), len(right))
        elif not groups:
            yield Part(trial, Verdict("inconclusive", ONLY_TYPES), 0)
    unexplained = 1 if reply.failure else len(groups)
    for group in groups:
        if time.monotonic() > deadline:
            yield Part(trial, Verdict("inconclusive", "the time ran out while a pack was split"), 0)
            return
        if len(group) == 1:
            parts: Iterable[Part] = [_alone(workers, replace(trial, case=group[0]))]
        else:
            parts = split(workers, replace(trial, case=packed(group)), group, deadline)
        for part in parts:
            unexplained -= part.verdict.outcome != "passed"
            yield part
    if unexplained > 0:  # It takes several graphs together.
        yield Part(trial, judge(workers, trial), 0)


def _compared(members: Sequence[Case], results: Sequence[Sequence[Array]]) -> Iterator[Comparison]:
    """Each member against its own part of the results."""
    output, feed = 0, sum(len(member.output_names()) for member in members)
    for member in members:
        outputs, inputs = len(member.output_names()), len(member.feeds[0])
        rows = [[*row[output : output + outputs], *row[feed : feed + inputs]] for row in results]
        yield Reference(member).compare(rows[: len(member.feeds)], THOROUGH_SAMPLES)
        output, feed = output + outputs, feed + inputs


def _suspects_apart(workers: Workers, trial: Trial, members: Sequence[Case]) -> list[list[Case]]:
    """The members that raise one step upstream, where that is cheap to see, and the rest. Or else halves."""
    rest = list(members)
    if upstream := BUILT_IN.get(trial.route.builds_on or ""):
        options = {name: value for name, value in trial.options.items() if name in upstream.options}
        stages = upstream.stages(options)
        rest = [
            case
            for case in members
            if not run_stages(workers, Trial(upstream, case, options), stages).failure
        ]
    if len(rest) == len(members):
        return [rest[: len(rest) // 2], rest[len(rest) // 2 :]]
    return [group for group in (*([case] for case in members if case not in rest), rest) if group]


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
