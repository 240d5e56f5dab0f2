"""Asking the workers, which alone may import torch and TensorFlow, about a file or a graph."""

import importlib.util
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphrift.cases.case import Feed
from graphrift.cases.eager import source
from graphrift.cases.eager.answers import from_row
from graphrift.cases.eager.case import Rows
from graphrift.cases.eager.graph import Graph
from graphrift.cases.limits import TooLarge
from graphrift.emit.program import Program
from graphrift.ir.types import Dialect, Invalid
from graphrift.loaders.loading import FileError
from graphrift.routes.route import Stage
from graphrift.runner.messages import Task
from graphrift.runner.workers import Workers

SECONDS = 900.0
LONGEST_CAUSE = 600

# The worker that the routes use too, and the package that it needs.
_FRAMEWORKS = {"torch": ("pytorch", "torch"), "tf": ("tensorflow", "tensorflow")}


def require_framework(path: Path, dialect: Dialect) -> None:
    package = _FRAMEWORKS[dialect][1]
    if importlib.util.find_spec(package) is None:
        raise FileError(path, f'reading it needs {package}: pip install "graphrift[{package}]"')


def ask(workers: Workers, graph: Graph, feeds: Sequence[Feed], question: str) -> Rows:
    engine = f"{graph.dialect}_engine"
    files = {**graph.files(), **source.definitions(graph).files}
    program = Program((f"from graphrift.cases.eager import answers, {engine}",), "", "None", files)
    code = f"results = answers.answer({engine}, HERE, feeds, {question!r})"
    return _run(workers, graph.dialect, program, code, feeds)


def read(workers: Workers, dialect: Dialect, function: str, path: Path, **options: Any) -> Mapping[str, Any]:
    """Calls `module.function(path, **options)` of this package, which returns arrays and JSON values."""
    require_framework(path, dialect)
    imports = (
        "import json",
        "from graphrift.cases.eager import answers",
        f"from graphrift.loaders import {function.partition('.')[0]}",
    )
    call = f"{function}({str(path.absolute())!a}, **json.loads({json.dumps(options)!a}))"
    try:
        return _run(
            workers, dialect, Program(imports, "", "None"), f"results = [answers.to_row({call})]", [{}]
        )[0]
    except TooLarge as error:
        raise FileError(path, f"is too large: {error}") from error
    except Invalid as error:
        raise FileError(path, str(error)) from error


class WorkerFailure(Invalid):
    """The framework died or hung, or raised where no node or file is known to be at fault."""


def _run(workers: Workers, dialect: Dialect, program: Program, code: str, feeds: Sequence[Feed]) -> Rows:
    system, package = _FRAMEWORKS[dialect]
    reply = workers.run(system, Task(program, [Stage("run", system, code)], feeds), SECONDS)
    if reply.failure is None:
        return list(map(from_row, reply.results))
    kind, _, cause = reply.failure.error.partition(": ")
    if known := {"Invalid": Invalid, "TooLarge": TooLarge}.get(kind):
        raise known(" ".join(cause.split())[:LONGEST_CAUSE])
    raise WorkerFailure(f"{package} fails on it: {' '.join(reply.failure.error.split())[:LONGEST_CAUSE]}")
