"""Asking the workers, which alone may import torch and TensorFlow, what eager execution gives."""

from collections.abc import Sequence
from typing import NamedTuple

from graphrift.cases.case import Feed
from graphrift.cases.eager import source
from graphrift.cases.eager.answers import from_row
from graphrift.cases.eager.case import Rows
from graphrift.cases.eager.graph import Graph
from graphrift.cases.limits import TooLarge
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


def ask(
    workers: Workers, graph: Graph, feeds: Sequence[Feed], question: str, who: Answerer | None = None
) -> Rows:
    engine = f"{graph.dialect}_engine"
    files = {**graph.files(), **source.definitions(graph).files}
    program = Program((f"from graphrift.cases.eager import answers, {engine}",), "", "None", files)
    code = f"results = answers.answer({engine}, HERE, feeds, {question!r})"
    return rows(workers, who or ANSWERERS[graph.dialect], program, code, feeds)


def rows(workers: Workers, who: Answerer, program: Program, code: str, feeds: Sequence[Feed]) -> Rows:
    """`code` leaves `results`: for each feed, what `answers.to_row` makes."""
    reply = workers.run(who.worker, Task(program, [Stage("run", who.worker, code)], feeds), who.seconds)
    if reply.failure is None:
        return list(map(from_row, reply.results))
    kind, _, cause = reply.failure.error.partition(": ")
    if known := {"Invalid": Invalid, "TooLarge": TooLarge}.get(kind):
        raise known(" ".join(cause.split())[:LONGEST_CAUSE])
    raise WorkerFailure(f"{who.package} fails on it: {' '.join(reply.failure.error.split())[:LONGEST_CAUSE]}")
