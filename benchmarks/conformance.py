"""What the conformance suite costs, and how many cells of each route end in each state.

    python benchmarks/conformance.py full      the whole matrix on ort
    python benchmarks/conformance.py quick     the quick tier on every route that is installed

The exit status is 1 if a goal is missed. The time limits are for two idle cores.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from graphrift.reports.conformance_matrix import NODE_TEST, read, tally
from graphrift.reports.conformance_page import summary_table
from graphrift.reports.summary import read_runs, total

OPTIONS = {"full": ["--route", "ort", "--tier", "full"], "quick": ["--tier", "quick"]}
SECONDS = {"full": 3 * 60, "quick": 30 * 60}
PASSING_ON_ORT = 3000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tier", choices=OPTIONS)
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--out", type=Path, help="a new folder; default: a temporary one, which is kept")
    arguments = parser.parse_args()
    out = arguments.out or Path(tempfile.mkdtemp(prefix="conformance-"))
    if out.exists() and any(out.iterdir()):
        parser.error(f"{out} is not empty, and a resumed run would look faster than it is")

    options = ["conformance", *OPTIONS[arguments.tier], "--jobs", arguments.jobs, "--no-known", "--exit-zero"]
    started = time.monotonic()
    status = subprocess.run(
        [sys.executable, "-m", "graphrift", *options, "--out", out], stdout=sys.stderr
    ).returncode
    seconds = time.monotonic() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)

    matrix = read(out)
    results = [(cell, result) for column in matrix.values() for cell, result in column.cells.items()]
    counts = tally(result for _, result in results)
    own = tally(result for cell, result in results if f"/{NODE_TEST}/" not in cell)
    print(f"\n    graphrift {' '.join(options)}\n\n{summary_table(matrix)}\n")
    spent = sorted(total(read_runs(out)).items(), key=lambda pair: -pair[1].seconds)
    print("Seconds by route:", ", ".join(f"{name} {route.seconds:.0f}" for name, route in spent))
    print(f"{seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} CPU s. Report: {out / 'conformance.html'}")

    goals = {
        f"the run finishes (exit status {status})": status == 0,
        f"under {SECONDS[arguments.tier]} s": seconds < SECONDS[arguments.tier],
        f"no harness error ({counts['harness_error']})": not counts["harness_error"],
    }
    if arguments.tier == "full":
        goal = f"at least {PASSING_ON_ORT:,} passing cases ({own['passed']:,}, node tests aside)"
        goals[goal] = own["passed"] >= PASSING_ON_ORT
    for goal, met in goals.items():
        print("met:" if met else "MISSED:", goal)
    return int(not all(goals.values()))


if __name__ == "__main__":
    sys.exit(main())
