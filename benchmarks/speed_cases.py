"""The rows about the cost of a case: making it, judging it and reducing it."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import mean, median
from typing import NamedTuple

import speed_peer
from speed_measure import NODES, Bench, Row, Sizes

from graphrift.campaign.batch import Batch, BatchResult
from graphrift.campaign.crew import cpu_seconds
from graphrift.campaign.job import Job
from graphrift.cases.case import Case
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import observe
from graphrift.oracles.verdict import Trial, Verdict
from graphrift.routes import BUILT_IN, pytorch
from graphrift.routes.route import Options, Route
from graphrift.runner.workers import Workers
from graphrift.triage.investigate import Investigator
from graphrift.triage.signature import Signature
from graphrift.triage.store import Store


def ort(bench: Bench) -> Iterator[Row]:
    peer = speed_peer.measure(bench, "fuzz", NODES, bench.size(20))
    sizes = bench.sample("ort")
    arguments = ("--route", "ort", "--jobs", 1, "--cases", bench.size(8000))
    run, seconds = bench.fuzz(bench.new_folder("ort"), *arguments)
    rate = run.routes["ort"].judged / seconds
    yield Row(
        "Cases judged a CPU-second on `ort`, whole command",
        f"{rate:.0f}",
        f"NNSmith {peer.rate:.1f}",
        f"{rate / peer.rate:.1f}x",
        "10x",
        rate >= 10 * peer.rate,
        f"{sizes}; NNSmith {peer.sizes}",
    )


def generation(bench: Bench) -> Iterator[Row]:
    _generate(bench, NODES, 50)  # Loads the ONNX schemas.
    a_node = {}
    for nodes, count, seconds, goal in ((10, 1500, 8, 20), (100, 150, 15, 100)):
        peer = speed_peer.measure(bench, "generate", nodes, bench.size(seconds))
        rate, sizes = _generate(bench, nodes, bench.size(count))
        a_node[nodes] = len(sizes.nodes) / rate / sum(sizes.nodes)
        # Neither hits the size that it is asked for, so the ratio is of nodes a second.
        ratio = rate * mean(sizes.nodes) / (peer.rate * mean(peer.sizes.nodes))
        yield Row(
            f"Graphs of {nodes} nodes a CPU-second, with reference values",
            f"{rate:.0f}",
            f"NNSmith {peer.rate:.3g}",
            f"{ratio:.0f}x a node",
            f"{goal}x",
            ratio >= goal,
            f"{sizes}; NNSmith {peer.sizes}",
        )
    rate, sizes = _generate(bench, 1000, bench.size(15))
    large = len(sizes.nodes) / rate / sum(sizes.nodes)
    yield Row(
        "CPU time a node, at 1,000 nodes",
        f"{large * 1e6:.0f} µs",
        f"{a_node[10] * 1e6:.0f} µs at 10, {a_node[100] * 1e6:.0f} µs at 100",
        f"{large / a_node[100]:.2f}x that at 100",
        "linear (under 1.5x)",
        large < 1.5 * a_node[100],
        str(sizes),
    )


def _generate(bench: Bench, nodes: int, count: int) -> tuple[float, Sizes]:
    sizes, seconds = Sizes(), 0.0
    for index in range(count):
        started = time.process_time()
        case = GENERATORS["random"].generate(SeededChoices(bench.seed, index), Target("onnx", nodes))
        case.expected()
        seconds += time.process_time() - started
        sizes.add([case])
    return count / seconds, sizes


_PLAIN_COMPILE = "one plain `torch.compile` a graph"


def inductor_passes(bench: Bench) -> Iterator[Row]:
    return _compiler(bench, BUILT_IN["inductor-passes"], 100, [{}], _Plain(_PLAIN_COMPILE, {}, 20, 10))


def inductor(bench: Bench) -> Iterator[Row]:
    route = BUILT_IN["inductor"]
    builds = [{"build": build} for build in dict.fromkeys(route.options["build"])]
    return _compiler(bench, route, 12, builds, _Plain(_PLAIN_COMPILE, {}, 20, 3))


def onnx_tvm(bench: Bench) -> Iterator[Row]:
    plain = _Plain("one default build a graph", {"llvm": 3, "pipeline": "unfused"}, 60, 2)
    return _compiler(bench, BUILT_IN["onnx-tvm"], 100, [{}], plain)


def xla(bench: Bench) -> Iterator[Row]:
    return _compiler(bench, BUILT_IN["xla"], 100, [{}], None)


class _Plain(NamedTuple):
    label: str
    options: Options
    graphs: int
    goal: float


class _NoTriage(Investigator):
    """Reductions would fill a short run, though a night pays for each only once."""

    def investigate(self, trial: Trial, verdict: Verdict, seen: Sequence[Signature]) -> Signature:
        return Signature.of(verdict, trial)


def _compiler(
    bench: Bench, route: Route, count: int, warm_ups: list[Options], plain: _Plain | None
) -> Iterator[Row]:
    if problem := route.missing():
        sys.exit(f"{route.name} {problem}")
    cases, items = bench.cases(route.name), range(bench.size(count))
    with Workers() as workers:
        job = Job(workers, _NoTriage)
        job.run(Batch(route.name, cases, []))
        for index, options in enumerate(warm_ups):
            for name in filter(None, (route.name, route.stands_for)):
                _observe(workers, BUILT_IN[name], _warm_up(route, index), options)
        made = [cases.make(item, route, workers) for item in items]
        graphs = [graph for each in made for graph in each.members or [each.trial.case]]
        sizes = Sizes().add(graphs)

        before, inside = cpu_seconds(os.getpid()), workers.framework_seconds
        results = [job.run(Batch(route.name, cases, [item])) for item in items]
        seconds = cpu_seconds(os.getpid()) - before
        outside = 1 - (workers.framework_seconds - inside) / seconds
        if plain:
            rate, theirs = sum(map(_graphs, results)) / seconds, _plain_rate(bench, route, plain, graphs)
            yield Row(
                f"Graphs judged a CPU-second on `{route.name}`",
                f"{rate:.2f}",
                f"{plain.label}: {theirs:.2f}",
                f"{rate / theirs:.1f}x",
                f"{plain.goal}x",
                rate >= plain.goal * theirs,
                str(sizes),
            )
    measure = f"Share of CPU outside the framework on `{route.name}`"
    yield Row(measure, f"{outside:.1%}", "", "", "at most 10%", outside <= 0.1, str(sizes))


def _graphs(result: BatchResult) -> int:
    if result.broken:
        sys.exit(result.broken)
    return sum(case.judged_graphs for case in result.cases)


def _plain_rate(bench: Bench, route: Route, plain: _Plain, graphs: list[Case]) -> float:
    """On an even sample of the same graphs, in workers with none of our hooks, shortcuts or caches."""
    route = BUILT_IN[route.stands_for or route.name]
    forget = pytorch.BASELINE.stages[:1] if route.dialect == "torch" else ()
    stages = [*forget, *(stage for stage in route.stages(plain.options) if not stage.bookkeeping)]
    bare = replace(route, stages=lambda options: stages)
    with Workers() as workers:
        _observe(workers, bare, _warm_up(route, 0), {})
        before = cpu_seconds(workers.pid)
        sample = graphs[:: max(1, len(graphs) // bench.size(plain.graphs))]
        judged = sum(_observe(workers, bare, case, {}) in ("passed", "failed") for case in sample)
        return judged / (cpu_seconds(workers.pid) - before)


def _warm_up(route: Route, index: int) -> Case:
    """A graph that needs a kernel, so that Inductor precompiles its headers."""
    g = Builder(SeededChoices("warm-up", index), Target(route.dialect), symbolic=False, style={})
    return g.finish(g.tanh(g.neg(g.input("float32", (3, 17 + index)))))


def _observe(workers: Workers, route: Route, case: Case, options: Options) -> str:
    return observe(workers, Trial(route, case, options), Reference(case)).outcome


def reduction(bench: Bench) -> Iterator[Row]:
    """Of real failures, on the routes that are cheap enough to give many."""
    out = bench.new_folder("reduction")
    routes = ("--route", "ort", "--route", "onnxoptimizer", "--route", "onnxslim")
    bench.fuzz(out, *routes, "--jobs", 2, "--nodes", 30, "--time", bench.size(20))
    findings = [each for each in Store(out).findings() if each.reduced and each.original_nodes >= 25]
    if not findings:
        sys.exit("no failure of 25 nodes or more was reduced: raise --scale")
    compiles = sorted(finding.compiles for finding in findings)
    before, after = (median(getattr(each, size) for each in findings) for size in ("original_nodes", "nodes"))
    yield Row(
        "Compiles to reduce a 30-node failure",
        f"median {median(compiles):g}",
        "",
        f"{compiles[0]} to {compiles[-1]}",
        "at most 40",
        median(compiles) <= 40,
        f"{len(findings)} findings, from a median of {before:g} nodes to {after:g}",
    )
