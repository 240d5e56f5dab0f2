"""The ways in which a run tested less than it was asked to."""

from collections import Counter
from collections.abc import Iterable

from graphrift.reports.markdown import one_line
from graphrift.reports.summary import Run, Tally

TOLERATED_HARNESS_ERRORS = 0.01
"""More than this share of a route's cases lost to our own errors makes the run a failure."""
FEW = 10
"""A campaign that judged fewer graphs than this on a route says next to nothing about it."""

_GET_A_PROFILE = (
    "To aim at what it takes, run `graphrift conformance` on it and give --profile what that writes"
)


def faults(run: Run) -> list[str]:
    """The ways in which graphrift itself let the run down."""
    found = []
    for name, tally in run.routes.items():
        if tally.broken:
            found.append(f"{name} could not be tested: {tally.broken}")
        elif tally.harness_error > TOLERATED_HARNESS_ERRORS * tally.cases:
            example = next(iter(tally.reasons.get("harness_error", ())), "")
            found.append(f"{tally.harness_error} of {tally.cases} cases on {name} were lost: {example}")
    return found


def warnings(run: Run, *, timed: bool) -> list[str]:
    """A run that is not `timed` was told how many cases to try, so few of them are no surprise."""
    found, starved = [], []
    for name, tally in run.routes.items():
        fuzzed = run.command == "fuzz"
        if fuzzed and tally.cases >= FEW and 2 * tally.unsupported > tally.cases:
            refused = f"{name} refused {tally.unsupported:,} of {tally.cases:,} cases"
            found.append(
                f"{refused}, most often with: {_commonest([tally], 'unsupported')}. {_GET_A_PROFILE}"
            )
        elif not tally.judged and not tally.broken:
            found.append(f"no case passed or failed on {name}: {why_untested([tally])}")
        elif fuzzed and tally.cases >= FEW and FEW * tally.judged < tally.cases:
            found.append(
                f"{name} judged only {tally.judged:,} of {tally.cases:,} cases: {why_untested([tally])}"
            )
        elif fuzzed and timed and 0 < tally.graphs < FEW:
            starved.append(f"{tally.graphs} on {name}")
        if tally.harness_error:
            found.append(
                f"errors of graphrift's own cost {tally.harness_error} cases on {name}: see summary.json"
            )
    if starved:
        found.append(f"next to no graphs were judged ({', '.join(starved)}): give the run more --time")
    return found


def why_untested(tallies: Iterable[Tally]) -> str:
    """What became of the cases that compared nothing."""
    tallies, parts = list(tallies), []
    for outcome in ("unsupported", "inconclusive", "disputed", "harness_error"):
        if count := sum(getattr(tally, outcome) for tally in tallies):
            reason = _commonest(tallies, outcome) or _UNEXPLAINED.get(outcome, "")
            parts.append(f"{count:,} {outcome.replace('_', ' ')}{f' ({reason})' * bool(reason)}")
    return ", ".join(parts) or "no case was run"


_UNEXPLAINED = {"disputed": "the framework disagrees with the reference even without optimization"}


def _commonest(tallies: Iterable[Tally], outcome: str) -> str:
    reasons = sum((Counter(tally.reasons.get(outcome, {})) for tally in tallies), Counter[str]())
    return one_line(reasons.most_common(1)[0][0]) if reasons else ""
