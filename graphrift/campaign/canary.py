"""Proof, before a route is trusted, that it runs and that it can fail."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import prepared, run_baseline, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.routes.route import Route, Stage
from graphrift.runner.workers import Workers

_KNOWS_OPSET = Stage(
    "frontend",
    "onnx",
    "assert model.opset_import[0].version <= onnx.defs.onnx_opset_version()",
    ("import onnx",),
)

_opsets: WeakKeyDictionary[Workers, dict[tuple[int, ...], tuple[int, ...]]] = WeakKeyDictionary()


def _graph(route: Route, op: str, **style: int) -> GraphCase:
    g = Builder(SeededChoices("canary"), Target(route.dialect), symbolic=False, style=style)
    x, y = g.input("float32", (2, 3)), g.input("float32", (2, 3), "positive")
    return g.finish(g.apply(op, x, y, spelling=0))


def canary(workers: Workers, route: Route) -> str:
    """What is wrong with the route, or nothing. It runs a sum, which must not pass for a difference."""
    # Where nothing is right, nothing would be a regression.
    if route.against and (trouble := canary(workers, route.there)):
        return f"in {route.against.python}, {trouble}"
    trial = Trial(route, _graph(route, "add"))
    reference = Reference(trial.case)
    # The route goes first, so that its worker is forked after its imports and need not repeat them.
    stages = prepared(trial.case.program(), route.stages({}))
    reply = run_stages(workers, trial, stages)
    baseline = run_baseline(workers, trial, reference, route.baseline)
    if baseline.outcome != "passed":
        return f"{route.baseline.label} cannot add two tensors: {baseline.message}"
    if failure := reply.failure:
        # A user's compiler that gets this wrong has a bug to report. One of ours is badly installed.
        setup = failure.stage is None or stages[failure.stage].bookkeeping
        return f"it cannot add two tensors: {failure.error}" if setup or not route.external else ""
    if not reply.results:
        return "its stages leave no results"
    if (mismatch := reference.compare(reply.results).mismatch) and not route.external:
        return f"it gets the sum of two tensors wrong: {mismatch.message}"
    if not mismatch and not Reference(_graph(route, "sub")).compare(reply.results).mismatch:
        return "a planted fault went unnoticed"
    return ""


def usable_opsets(workers: Workers, route: Route) -> tuple[int, ...]:
    """Those of the route's that the installed onnx knows and the baseline runs, or else all of them."""
    if not DIALECTS[route.dialect].onnx_model:
        return route.opsets
    if route.against:
        here, there = (usable_opsets(workers, one) for one in (replace(route, against=None), route.there))
        return tuple(opset for opset in here if opset in there) or here
    known = _opsets.setdefault(workers.within(route.environment), {})
    if route.opsets not in known:
        stages = (_KNOWS_OPSET, *route.baseline.stages)
        trials = {opset: Trial(route, _graph(route, "add", opset=opset)) for opset in sorted({*route.opsets})}
        usable = {opset for opset, trial in trials.items() if not run_stages(workers, trial, stages).failure}
        known[route.opsets] = tuple(opset for opset in route.opsets if opset in usable) or route.opsets
    return known[route.opsets]


def every_pass(workers: Workers, route: Route) -> list[str]:
    """The names against which the passes that fired are held."""
    if route.catalogue is None:
        return []
    return run_stages(workers, Trial(route, _graph(route, "add")), route.catalogue({})).fired or []
