"""What the rows of the speed benchmark have in common: running a command, and describing graphs."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from graphrift.campaign.fuzz import choose_generators, generator_weights
from graphrift.campaign.fuzz_cases import FuzzCases
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.generated import GraphCase
from graphrift.reports.summary import Run, read_runs
from graphrift.routes import BUILT_IN
from graphrift.runner.environment import package_environment
from graphrift.runner.workers import Workers

NODES = 10
GRAPHRIFT = (sys.executable, "-m", "graphrift")


class Row(NamedTuple):
    measure: str
    ours: str
    reference: str
    result: str
    goal: str
    met: bool | None
    """None where there is nothing to meet."""
    graphs: str = ""

    def markdown(self) -> str:
        goal = self.goal if self.met is None else f"{self.goal}: {'met' if self.met else '**missed**'}"
        return f"| {' | '.join([*self[:4], goal, self.graphs])} |"


@dataclass
class Sizes:
    """Elements are those of the inputs and of every node's results."""

    operators: set[str] = field(default_factory=set)
    nodes: list[int] = field(default_factory=list)
    elements: list[int] = field(default_factory=list)

    def add(self, cases: Iterable[object]) -> "Sizes":
        for case in cases:
            if isinstance(case, GraphCase):
                graph = case.graph
                names = (*graph.inputs, *(name for node in graph.nodes for name in node.outputs))
                self.operators.update(node.op for node in graph.walk())
                self.nodes.append(len(graph.nodes))
                self.elements.append(sum(case.values[name][0].size for name in names))
            elif isinstance(case, EagerCase):
                self.operators.update(operation.op for operation in case.operations())
                self.nodes.append(len(case.operations()))
                self.elements.append(sum(getattr(value, "size", 0) for value in case.values[0].values()))
        return self

    def __str__(self) -> str:
        return (
            f"{len(self.operators)} operators in {len(self.nodes):,} graphs, "
            f"{mean(self.nodes):,.1f} nodes, {mean(self.elements):,.0f} elements"
        )


@dataclass(frozen=True)
class Bench:
    folder: Path
    seed: int
    scale: float
    memory_seconds: float
    memory_jobs: int

    def size(self, usual: float) -> int:
        return max(1, round(usual * self.scale))

    def new_folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.folder))

    def fuzz_command(self, out: Path, *arguments: object) -> list[str]:
        line = ("fuzz", "--seed", self.seed, "--no-known", "--exit-zero", "--out", out, *arguments)
        return [*GRAPHRIFT, *map(str, line)]

    def fuzz(self, out: Path, *arguments: object) -> tuple[Run, float]:
        """The run's record, and the CPU seconds of the whole command."""
        seconds = cpu_of(self.fuzz_command(out, *arguments))
        return read_runs(out)[-1], seconds

    def cases(self, route: str) -> FuzzCases:
        """Those of `graphrift fuzz --no-feedback`."""
        return FuzzCases(self.seed, NODES, generator_weights(choose_generators(()), BUILT_IN[route]))

    def sample(self, route: str, count: int = 300) -> Sizes:
        """Of the first cases. Making them also fills the cache that a machine's first run fills."""
        cases = self.cases(route)
        with Workers() as workers:
            made = [cases.make(item, BUILT_IN[route], workers) for item in range(count)]
        return Sizes().add(each.trial.case for each in made if each.trial)


def cpu_of(command: Sequence[str]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(command, env=package_environment(), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
