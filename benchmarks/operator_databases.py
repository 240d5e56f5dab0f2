"""How many entries of PyTorch's `op_db` and `module_db` run and pass on a route, and why the rest do not.

    python benchmarks/operator_databases.py [--route inductor-passes] [--part 1/4]

An entry passes once one of its samples, as the generator draws them but unvaried, has its values compared
and found right. It gets up to `--tries` samples, in float32 first and then in its other dtypes.
"""

import argparse
from collections import defaultdict

from graphrift.generators.builder import Target
from graphrift.generators.torch_databases import from_entry, samples
from graphrift.generators.torch_databases.editor import DTYPE_WEIGHTS
from graphrift.generators.torch_databases.samples import Entry
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import ONLY_TYPES, judge
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Route
from graphrift.runner.workers import Workers

PASSED = "passed"
REASONS = {
    ONLY_TYPES: "random or uninitialized: only dtype and shape are compared",
    "sparse": "sparse tensors",
    "public calls": "no public call",
    "returns no tensor": "returns no tensor",
    "only supported on CUDA": "only on a GPU",
    "compiled no graph": "Dynamo does not trace it",
}


def outcome(workers: Workers, route: Route, entry: Entry, tries: int) -> str:
    dtypes = [dtype for dtype in DTYPE_WEIGHTS if dtype in entry.dtypes]
    if not dtypes:
        return "only on a GPU, or in dtypes that are not fed"
    said = []
    for attempt in range(tries):
        draw, dtype = SeededChoices(entry.name, attempt), dtypes[attempt // 2 % len(dtypes)]
        try:
            case = from_entry(draw, Target("torch", workers=workers), entry, dtype, variations=0)
        except Invalid as error:
            said.append(str(error))
            continue
        verdict = judge(workers, Trial(route, case))
        if verdict.outcome == "passed":
            return PASSED
        said.append(f"{verdict.outcome}: {verdict.message}")
    return next((reason for words, reason in REASONS.items() if words in said[0]), said[0][:150])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--route",
        default="inductor-passes",
        choices=[r.name for r in BUILT_IN.values() if r.dialect == "torch"],
    )
    parser.add_argument("--tries", type=int, default=3)
    parser.add_argument("--part", default="1/1", help="I/N: every Nth entry, from the Ith on")
    arguments = parser.parse_args()
    part, parts = map(int, arguments.part.split("/"))

    results: dict[str, dict[str, list[str]]] = {"op_db": defaultdict(list), "module_db": defaultdict(list)}
    with Workers() as workers:
        for entry in samples.catalogue(workers).entries[part - 1 :: parts]:
            result = outcome(workers, BUILT_IN[arguments.route], entry, arguments.tries)
            results["module_db" if entry.family == "module" else "op_db"][result].append(entry.name)
    for database, by_outcome in results.items():
        total = sum(map(len, by_outcome.values()))
        print(f"{database}: {len(by_outcome.pop(PASSED, ()))} of {total} entries pass on {arguments.route}")
        for reason, names in sorted(by_outcome.items(), key=lambda item: -len(item[1])):
            print(f"  {len(names):3}  {reason}: {', '.join(names)}")


if __name__ == "__main__":
    main()
