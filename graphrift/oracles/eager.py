"""Asking the workers, which alone may import torch and TensorFlow, what eager execution gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from graphrift.cases.case import Feed
from graphrift.cases.eager import source
from graphrift.cases.eager.answers import from_row
from graphrift.cases.eager.case import Rows
from graphrift.cases.eager.graph import Graph
from graphrift.cases.limits import TooLarge
from graphrift.emit import weights
from graphrift.emit.program import Program
from graphrift.ir.types import Dialect, Invalid
from graphrift.routes.route import Stage
from graphrift.runner.messages import Task
from graphrift.runner.workers import Workers

LONGEST_CAUSE = 600


class Answerer(NamedTuple):
    worker: str
    package: str
    seconds: float = 900.0


ANSWERERS: dict[Dialect, Answerer] = {
    "torch": Answerer("pytorch", "torch"),
    "tf": Answerer("tensorflow", "tensorflow"),
}
"""The workers that the routes use too."""


class WorkerFailure(Invalid):
    """The framework died or hung, or raised where no node or file is known to be at fault."""


class Hang(WorkerFailure):
    """It has cost a whole time-out, and is not worth trying again in parts."""


def ask(
    workers: Workers, graph: Graph, feeds: Sequence[Feed], question: str, who: Answerer | None = None
) -> Rows:
    engine = f"{graph.dialect}_engine"
    apart = weights.large(graph.constants)
    lean = replace(graph, constants={name: x for name, x in graph.constants.items() if name not in apart})
    files = {**lean.files(), **source.definitions(graph).files}
    imports = (f"from graphrift.cases.eager import answers, {engine}",)
    program = Program(imports, "", "None", files, weights=weights.by_file(apart))
    places = {name: (weights.file_name(x), x.dtype.name, x.shape) for name, x in apart.items()}
    code = f"results = answers.answer({engine}, HERE, feeds, {question!r}, {places!a})"
    return rows(workers, who or ANSWERERS[graph.dialect], program, code, feeds)


def rows(workers: Workers, who: Answerer, program: Program, code: str, feeds: Sequence[Feed]) -> Rows:
    """`code` leaves `results`: for each feed, what `answers.to_row` makes."""
    reply = workers.run(who.worker, Task(program, [Stage("run", who.worker, code)], feeds), who.seconds)
    if reply.failure is None:
        return list(map(from_row, reply.results))
    kind, _, cause = reply.failure.error.partition(": ")
    if known := {"Invalid": Invalid, "TooLarge": TooLarge}.get(kind):
        raise known(" ".join(cause.split())[:LONGEST_CAUSE])
    error = Hang if reply.failure.kind == "hang" else WorkerFailure
    raise error(f"{who.package} fails on it: {' '.join(reply.failure.error.split())[:LONGEST_CAUSE]}")
