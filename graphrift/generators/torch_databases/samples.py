"""What the workers know of PyTorch's `op_db` and `module_db`, as the job that generates sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from graphrift.cases.case import Case, Feed
from graphrift.cases.eager.case import Ask, Rows
from graphrift.cases.eager.graph import Graph
from graphrift.cases.eager.rebuild import FedGraph, from_graph_row
from graphrift.emit.program import Program
from graphrift.errors import HarnessError
from graphrift.ir.types import Invalid
from graphrift.oracles.eager import Answerer, ask, rows
from graphrift.runner.workers import Workers

DATABASES = Answerer("pytorch-databases", "torch", 120.0)
EAGER = Answerer("pytorch-eager", "torch", 10.0)
"""Kernels do crash on odd operands, which must not cost a worker that took seconds to get warm."""

# The databases are imported by the stage, since the nursery would hand them down to every worker.
_PROGRAM = Program(
    ("import torch._dynamo", "from graphrift.cases.eager import answers, torch_recording"), "", "None"
)
_IMPORT = "from graphrift.cases.eager import torch_samples"


class Entry(NamedTuple):
    name: str
    family: str
    """unary, binary or reduction where the database says so, and otherwise operator or module."""
    dtypes: Sequence[str]


class Catalogue(NamedTuple):
    entries: Sequence[Entry]
    keywords: Mapping[str, Mapping[str, str]]
    """For each call, the kind of each optional parameter: bool, dtype, number or int."""
    dtypes: Sequence[str]
    """Those that a graph can be fed."""
    elementwise: frozenset[str]
    """The names of the calls for which every element of every operand is a plain number."""
    modes: Mapping[str, Mapping[str, int]]
    """For each call, the name and place of the integers that stand for an enumeration."""


_CATALOGUES: WeakKeyDictionary[Workers, Catalogue] = WeakKeyDictionary()


def catalogue(workers: Workers) -> Catalogue:
    if workers not in _CATALOGUES:
        try:
            row = _ask(workers, "catalogue()")
        except Invalid as error:
            advice = 'pip install "graphrift[torch]", or choose others with --generator'
            raise HarnessError(f"PyTorch's operator databases do not load ({error}): {advice}") from error
        entries = [Entry(name, *facts) for name, facts in sorted(row["entries"].items())]
        names = frozenset(call_name(entry) for entry in entries if entry.family in ("unary", "binary"))
        _CATALOGUES[workers] = Catalogue(entries, row["keywords"], row["dtypes"], names, row["modes"])
    return _CATALOGUES[workers]


def call_name(entry: Entry) -> str:
    """Without namespace and variant: `div` for `div.floor_rounding`, `norm` for `linalg.norm`."""
    spaces = (
        "torch",
        "ops",
        "aten",
        "nn",
        "functional",
        "special",
        "linalg",
        "fft",
        "masked",
        "signal",
        "windows",
    )
    *parts, last = entry.name.split(".")
    return next((part for part in parts if part not in spaces), last)


def sample(workers: Workers, entry: Entry, dtype: str, seed: int, *, training: bool) -> FedGraph:
    """Raises `Invalid` with the reason if no sample can be written as a graph."""
    return from_graph_row(_ask(workers, f"sample({entry.name!a}, {dtype!a}, {seed}, {training})"))


def recorded(workers: Workers, case: Case) -> FedGraph:
    """Any torch case as the calls that it makes for its first feed. Its weights become inputs."""
    program = replace(case.program(), imports=(*case.program().imports, *_PROGRAM.imports))
    code = "results = [answers.graph_row(*torch_recording.record(lambda: model(*arguments(feeds[0]))))]"
    return from_graph_row(rows(workers, EAGER, program, code, case.feeds[:1])[0])


def screened(workers: Workers, graph: Graph, feeds: Sequence[Feed]) -> Rows:
    """What `torch_screen.screened` says."""
    program = Program(("from graphrift.cases.eager import torch_screen",), "", "None", graph.files())
    return rows(workers, EAGER, program, "results = torch_screen.screened(HERE, feeds)", feeds)


def asker(workers: Workers) -> Ask:
    return partial(ask, workers, who=EAGER)


def _ask(workers: Workers, call: str) -> Mapping[str, Any]:
    return rows(workers, DATABASES, _PROGRAM, f"{_IMPORT}\nresults = [torch_samples.{call}]", [{}])[0]
