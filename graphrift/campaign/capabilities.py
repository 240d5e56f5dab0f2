"""What is known to be refused, so that the fuzzer does not waste cases on it.

A baseline's refusals follow from the installed versions, so they may shape what a seed generates: the cache
only saves probing them again. A route's refusals depend on which conformance runs this machine has seen, so
they may only ever drop a case.
"""

import fcntl
import hashlib
import json
import os
import platform
import re
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import islice, tee
from pathlib import Path
from typing import TypeAlias

import graphrift
from graphrift.campaign.canary import usable_opsets
from graphrift.cases.case import Case
from graphrift.cases.generated import GraphCase
from graphrift.generators.builder import Target, kernels, operators
from graphrift.generators.single import single_operator
from graphrift.ir.types import Invalid
from graphrift.ops import REGISTRY, Op
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import run_stages
from graphrift.oracles.verdict import Trial
from graphrift.routes import ort
from graphrift.routes.route import Route
from graphrift.runner.workers import Interrupted, Workers

# Operators, each with a dtype of its anchor.
Pairs: TypeAlias = frozenset[tuple[str, str]]

PROBES = 6
"""Graphs that must all be refused, so that one odd attribute or spelling does not rule an operator out."""

_remembered: dict[Path, Mapping[str, Pairs]] = {}


def cache_folder() -> Path:
    if chosen := os.environ.get("GRAPHRIFT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "graphrift")


def baseline_refusals(workers: Workers, route: Route) -> Mapping[int, Pairs]:
    """By opset. Eager torch and TensorFlow refuse too little to repay a probe."""
    if route.baseline != ort.BASELINE:
        return {}
    path = _baseline_path(cache_folder(), route)
    if path not in _remembered:
        if not (table := _load(path)):
            with _turn_to_probe(path, workers):
                if not (table := _load(path)):
                    table = _probe(workers, route)
                    _save(path, table)
        _remembered[path] = table
    return {int(opset): pairs for opset, pairs in _remembered[path].items()}


def route_refusals(route: Route) -> Pairs:
    """What conformance runs saw the route refuse in every form."""
    path = _route_path(cache_folder(), route)
    if path not in _remembered:
        _remembered[path] = _load(path)
    return _remembered[path].get("refused", frozenset())


def record_route_refusals(route: Route, examined: Collection[tuple[str, str]], refused: Pairs) -> None:
    """Replace what is known about the examined pairs. A user's pass can change without a new version."""
    if not route.external:
        path = _route_path(cache_folder(), route)
        earlier = _load(path).get("refused", frozenset())
        _remembered[path] = table = {"refused": earlier.difference(examined) | refused}
        _save(path, table)


def uses(case: Case, pairs: Pairs) -> bool:
    return isinstance(case, GraphCase) and not pairs.isdisjoint(kernels(case.graph))


# Probing


@contextmanager
def _turn_to_probe(path: Path, workers: Workers) -> Iterator[None]:
    """Of the jobs that start together, one probes and the others read its answer."""
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if workers.stopping():
                    raise Interrupted
                time.sleep(0.1)
        yield


def _probed_opsets(route: Route) -> tuple[int, ...]:
    """One probe serves the routes with the old opsets and those without."""
    return tuple(sorted({*(ort.WITH_OLD_OPSETS if route.opsets == ort.OPSETS else route.opsets)}))


def _probe(workers: Workers, route: Route) -> dict[str, Pairs]:
    stages = route.baseline.stages
    answers: dict[tuple[str, ...], bool] = {}

    def refuses(case: GraphCase) -> bool:
        key = _fingerprint(case)
        if key not in answers:
            failure = run_stages(workers, Trial(route, case), stages).failure
            answers[key] = (
                failure is not None
                and failure.kind == "exception"
                and failure.stage is not None
                and stages[failure.stage].refuses(failure.error)
            )
        return answers[key]

    opsets = list(usable_opsets(workers, replace(route, opsets=_probed_opsets(route))))
    table: dict[int, set[tuple[str, str]]] = {opset: set() for opset in opsets}
    for op in operators(route.dialect):
        for dtype in op.dtypes_in(route.dialect):
            for opset in _refusing_opsets(_samples(op, dtype, opsets[-1]), opsets, refuses):
                table[opset].add((op.name, dtype))
    return {str(opset): frozenset(pairs) for opset, pairs in table.items()}


def _refusing_opsets(
    samples: Iterator[GraphCase], opsets: list[int], refuses: Callable[[GraphCase], bool]
) -> list[int]:
    """Kernels come late or lag behind, so what runs at both ends is not probed in between."""
    copies = dict(zip(opsets, tee(samples, len(opsets))))

    @cache
    def refused_at(opset: int) -> bool:
        refused = 0
        for case in islice(_at_opset(copies[opset], opset), PROBES):
            if not refuses(case):
                return False
            refused += 1
        return refused > 1

    return list(filter(refused_at, opsets)) if refused_at(opsets[-1]) or refused_at(opsets[0]) else []


def _samples(op: Op, dtype: str, opset: int) -> Iterator[GraphCase]:
    draw, target = SeededChoices("probe", op.name, dtype), Target("onnx", opsets=(opset,))
    for attempt in range(4 * PROBES):
        try:
            yield single_operator(draw, target, op, dtype, attempt % len(op.spellings["onnx"]))
        except Invalid:
            continue


def _at_opset(cases: Iterator[GraphCase], opset: int) -> Iterator[GraphCase]:
    for case in cases:
        moved = replace(case, graph=replace(case.graph, style={"opset": opset}))
        try:
            moved.program()
        except Invalid:
            continue
        yield moved


def _fingerprint(case: GraphCase) -> tuple[str, ...]:
    """The same for two opsets between which none of the model's operators changed."""
    text = case.program().source.split(">", 1)[1]
    opset = case.graph.style["opset"]
    return text, *(_since(name, opset) for name in re.findall(r"= ([A-Z]\w*)", text))


@cache
def _since(op_type: str, opset: int) -> str:
    from onnx import defs

    return str(defs.get_schema(op_type, opset).since_version)


# The files


@cache
def definitions_digest() -> str:
    """Of the source that decides which graph an operator stands for and what counts as refusing it."""
    package = Path(graphrift.__file__).parent
    patterns = (
        "ops/*.py",
        "emit/**/*.py",
        "generators/builder.py",
        "generators/single.py",
        "campaign/capa*.py",
    )
    paths = sorted(path for pattern in patterns for path in package.glob(pattern))
    return _digest([sorted(REGISTRY), *(path.read_text(encoding="utf-8") for path in paths)])


@cache
def _baseline_path(folder: Path, route: Route) -> Path:
    versions = replace(route, packages=ort.PACKAGES).versions()
    return _path(folder, "baseline", versions, _probed_opsets(route), repr(route.baseline))


@cache
def _route_path(folder: Path, route: Route) -> Path:
    refusals = [stage.refusals for stage in route.stages({})]
    return _path(folder, "route", route.name, route.versions(), refusals, route.environment.device_kind)


def _path(folder: Path, kind: str, *key: object) -> Path:
    return (
        folder / f"{kind}-{_digest([platform.machine(), platform.system(), definitions_digest(), *key])}.json"
    )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def _load(path: Path) -> dict[str, Pairs]:
    """Nothing, unless the file is whole, was written under this name and lists something."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        form = json.loads(path.read_bytes())
        if form["digest"] == _digest([path.name, form["table"]]) and any(form["table"].values()):
            return {key: frozenset(map(tuple, pairs)) for key, pairs in form["table"].items()}
    return {}


def _save(path: Path, table: Mapping[str, Pairs]) -> None:
    """A folder that cannot be written to costs a probe next time, and nothing else."""
    listed = {key: sorted(pairs) for key, pairs in table.items()}
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.write_text(json.dumps({"digest": _digest([path.name, listed]), "table": listed}))
            draft.replace(path)
