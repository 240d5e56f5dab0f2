"""The graphs that a worker took from a script, and the form in which they travel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphrift.cases.case import Feed
from graphrift.cases.eager.graph import GRAPH_FILE, WEIGHTS_FILE, Graph

MOST_GRAPHS = 16
MOST_CALLS = 3


class Captured(NamedTuple):
    graph: Graph
    feeds: Sequence[Feed]
    trained: Sequence[str] = ()
    """The values whose gradients the script takes."""
    options: Mapping[str, Any] = {}
    """For the routes that have them."""


def to_answer(found: Iterable[Captured | str]) -> dict[str, Any]:
    """A string says why a graph could not be taken."""
    answer: dict[str, Any] = {"graphs": []}
    for index, each in enumerate(found):
        if isinstance(each, str):
            answer["graphs"].append(each)
            continue
        answer["graphs"].append([len(each.feeds), each.trained, each.options])
        answer |= {
            f"{index}/{name}": np.frombuffer(data, np.uint8) for name, data in each.graph.files().items()
        }
        answer |= {f"{index}/{i}/{name}": x for i, feed in enumerate(each.feeds) for name, x in feed.items()}
    return answer


def from_answer(answer: Mapping[str, Any]) -> Iterator[Captured | str]:
    for index, each in enumerate(answer["graphs"]):
        if isinstance(each, str):
            yield each
            continue
        calls, trained, options = each
        graph = Graph.load({name: answer[f"{index}/{name}"].tobytes() for name in (GRAPH_FILE, WEIGHTS_FILE)})
        feeds = [{name: answer[f"{index}/{i}/{name}"] for name in graph.inputs} for i in range(calls)]
        yield Captured(graph, feeds, trained, options)
