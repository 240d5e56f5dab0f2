"""What graphrift and NNSmith report, given the same CPU time on the same compiler.

    python benchmarks/versus_nnsmith.py [--route ort|xla]... [--tool graphrift|nnsmith]... [--seconds N]

Each tool runs its ordinary loop and oracle on one core, on graphs of 10 nodes. Imports and operator probes
are not charged. Which groups are real bugs is for an audit to say: see docs/speed.md.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import psutil
import speed_peer
from speed import hardware
from speed_measure import NODES

from graphrift.campaign.batch import Batch
from graphrift.campaign.canary import canary
from graphrift.campaign.capabilities import baseline_refusals
from graphrift.campaign.coordinator import Campaign, Silent, conduct
from graphrift.campaign.crew import InlineCrew, cpu_seconds
from graphrift.campaign.fuzz import FuzzPlan, FuzzSchedule
from graphrift.routes import BUILT_IN
from graphrift.runner.workers import Workers
from graphrift.triage.normalize import normalize

ROUTES = ("ort", "xla")
RESTART_STRIDE = 1000
"""Between the seeds of NNSmith's restarts, so that runs with neighbouring seeds share no cases."""


@dataclass
class Score:
    seconds: float = 0.0
    cases: int = 0
    groups: Counter[str] = field(default_factory=Counter)
    """The failing cases of each."""
    reports: int = 0
    """What a user is given to read."""


class Budgeted(FuzzSchedule):
    def __init__(self, route: str, seed: int, seconds: int) -> None:
        super().__init__(FuzzPlan(seed, nodes=NODES), [BUILT_IN[route]])
        self._end = cpu_seconds(os.getpid()) + seconds

    def next(self, slot: int) -> Batch | None:
        return super().next(slot) if cpu_seconds(os.getpid()) < self._end else None


def run_graphrift(route: str, seed: int, seconds: int, folder: Path, out: Path) -> Score:
    os.environ["GRAPHRIFT_CACHE"] = str(folder / "graphrift-cache")  # Earlier conformance runs must not help.
    campaign = Campaign("fuzz", [BUILT_IN[route]], out, seed)
    with Workers() as workers:
        canary(workers, BUILT_IN[route])
        baseline_refusals(workers, BUILT_IN[route])
        ledger = campaign.open(Silent())
        conduct(campaign, ledger, Budgeted(route, seed, seconds), InlineCrew(workers), Silent())
    if faults := ledger.faults() + ["it was stopped"] * ledger.run.interrupted:
        sys.exit("; ".join(faults))
    groups = Counter({f"{finding.id}: {finding.title}": finding.hits for finding in ledger.new()})
    return Score(ledger.run.cpu_seconds, ledger.run.routes[route].cases, groups, len(groups))


def run_nnsmith(route: str, seed: int, seconds: int, folder: Path, out: Path) -> Score:
    """A crash ends NNSmith's process. It is started again, free of charge, for the time that is left."""
    score, idle = Score(), 0
    for number in count():
        left = round(seconds - score.seconds)
        if left <= 0:
            break
        part = out / f"part-{number}"
        part.mkdir()
        before = children_seconds()
        status = speed_peer.launch(folder, part, route, NODES, left, seed + RESTART_STRIDE * number)
        if not (part / "result.json").exists():
            if (idle := idle + 1) == speed_peer.ATTEMPTS:
                sys.exit(f"NNSmith ran no case in {idle} attempts: see {part / 'log'}")
            if status >= 0:
                speed_peer.forget_operators(folder)
            continue
        result, idle = json.loads((part / "result.json").read_bytes()), 0
        score.seconds += children_seconds() - before - result["startup"]
        score.cases += result["cases"]
        score.groups.update(group_of(report) for report in part.glob("reports/bug-*"))
        if status and score.seconds < seconds and (part / "running.pkl").exists():
            score.groups[f"the process died with status {status}"] += 1
    score.reports = score.groups.total()
    return score


def children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def group_of(report: Path) -> str:
    """An exception's text, or else the symptom and stage that are in the folder's name."""
    kind = report.name.rpartition("-")[0]
    if "EXCEPTION" not in kind:
        return kind
    return normalize((report / "err.log").read_text(errors="replace").strip().splitlines()[-1])


TOOLS = {"graphrift": run_graphrift, "nnsmith": run_nnsmith}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--route", action="append", choices=ROUTES, help="Default: both.")
    parser.add_argument("--tool", action="append", choices=TOOLS, help="Default: both.")
    parser.add_argument("--seconds", type=positive, default=600, help="CPU seconds a run. Default: 600.")
    parser.add_argument("--seed", type=positive, default=1, help="Default: 1.")  # NNSmith takes 0 for none.
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(tempfile.gettempdir(), "graphrift-speed"),
        help="For NNSmith's environment and for both tools' probes. Default: %(default)s.",
    )
    parser.add_argument("--out", type=Path, help="For the reports. Default: a new folder in --folder.")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    out = (arguments.out or Path(tempfile.mkdtemp(prefix="versus-", dir=folder))).resolve()
    runs = {
        out / f"{tool}-{route}": (tool, route)
        for route in arguments.route or ROUTES
        for tool in arguments.tool or TOOLS
    }
    if taken := [str(path) for path in runs if path.exists()]:
        parser.error(f"{', '.join(taken)} would be overwritten; choose another --out")

    print(hardware(), flush=True)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {psutil.Process().cpu_num()})
    for path, (tool, route) in runs.items():
        path.mkdir(parents=True)
        score = TOOLS[tool](route, arguments.seed, arguments.seconds, folder, path)
        print(f"\n{tool} on {route}: {score.seconds:.0f} CPU seconds, {score.cases:,} cases,", end=" ")
        print(f"{score.reports:,} reports in {len(score.groups)} groups, under {path}", flush=True)
        for group, cases in score.groups.most_common():
            print(f"{cases:6,}  {group}", flush=True)


if __name__ == "__main__":
    main()
