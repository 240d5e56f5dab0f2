"""The questions that a worker answers about a graph, and the form in which answers travel."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphrift.cases.case import Feed
from graphrift.cases.eager import gradients
from graphrift.cases.eager.engine import Engine
from graphrift.cases.eager.evaluate import Machine
from graphrift.cases.eager.graph import GRAPH_FILE, WEIGHTS_FILE, Graph, pack
from graphrift.cases.eager.sample import Sample, can_trap, spreads
from graphrift.emit.weights import content
from graphrift.ir.types import NUMPY, Array
from graphrift.numerics.noise import Noise
from graphrift.numerics.standard import LENIENT, Standard


def answer(
    engine: Engine,
    folder: Path,
    feeds: Sequence[Feed],
    question: str,
    apart: Mapping[str, tuple[str, str, tuple[int, ...]]],
) -> list[list[Array]]:
    """For each feed, in the form of `to_row`: the `outputs` and inputs after the call (`guarded` is the same
    under the size limits, and `safe` refuses a feed on which compiled code could trap), the `values` as each
    was computed, or the `spread` of the former under noise, followed by a standard's words. Or, in
    the form of `graph_row`, the graph `decomposed`.

    `apart` has the file, dtype and shape of the constants that are not in the graph's own files.
    """
    graph = Graph.load({name: (folder / name).read_bytes() for name in (GRAPH_FILE, WEIGHTS_FILE)})
    mapped = {
        name: np.asarray(np.memmap(folder / file, NUMPY.get(dtype, dtype), "r", shape=shape))
        for name, (file, dtype, shape) in apart.items()
    }
    graph = replace(graph, constants={**graph.constants, **mapped})
    whole, rows = Machine(engine, graph, folder), []
    if question == "decomposed":
        from graphrift.cases.eager import torch_recording

        return [graph_row(*torch_recording.decomposed(whole, feed)) for feed in feeds]
    for feed in feeds:
        machine, samples = whole, question.startswith(("safe", "spread"))
        if gradients.trains(graph) and samples:
            machine = Machine(engine, _backward_written_out(whole, feed), folder)
        run = machine.run(feed, record=question == "values", guard=question == "guarded", nans=samples)
        values = run.recorded
        if question == "safe" and can_trap(machine.graph, run):
            Sample(machine, run, LENIENT, Noise(0), guarded=True).values(feed)
        if question.startswith("spread"):
            most, _, words = question.removeprefix("spread ").partition(" ")
            values = spreads(machine, feed, run, Standard.parse(words), int(most))
        elif question != "values":
            values = {name: machine.portable(run.final[name]) for name in (*graph.outputs, *feed)}
            changed = (
                name for name, x in graph.constants.items() if _differ(engine.array(run.final[name]), x)
            )
            values |= {"/work": run.work, "/written": list(changed)}
        rows.append(to_row(values))
    return rows


def _differ(a: Array, b: Array) -> bool:
    x, y = (np.frombuffer(content(each), f"u{min(each.itemsize, 8)}") for each in (a, b))
    return a.shape != b.shape or not np.array_equal(x, y)


def _backward_written_out(machine: Machine, feed: Feed) -> Graph:
    """Noise and masks go node by node, and would not reach what autograd does inside one."""
    from graphrift.cases.eager import torch_recording

    return replace(torch_recording.lowered(machine, feed), sharp=machine.graph.sharp)


def to_row(values: Mapping[str, Any]) -> list[Array]:
    """A worker answers in arrays, so the names and what is no array go first, as JSON."""
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    header = [list(arrays), {name: value for name, value in values.items() if name not in arrays}]
    return [np.frombuffer(json.dumps(header).encode(), np.uint8), *arrays.values()]


def graph_row(graph: Graph, feed: Feed) -> list[Array]:
    """The graph's files, and the feed as one more."""
    files = {**graph.files(), "feed": pack(feed)}
    return to_row({name: np.frombuffer(content, np.uint8) for name, content in files.items()})


def from_row(row: Sequence[Array]) -> dict[str, Any]:
    names, rest = json.loads(row[0].tobytes())
    return {**dict(zip(names, row[1:])), **rest}
