"""One graph, with its reference values, for every route of its dialect. They cost as much as a run."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from graphrift.routes.route import Route

OFFERED = 300
"""How many of a job's latest graphs another route may still take."""
KEPT_NODES = 10_000

Made = TypeVar("Made")
_recent: OrderedDict[tuple[object, ...], Any] = OrderedDict()


def stream_of(route: Route) -> str:
    """Routes of one stream draw the same graphs. One that builds on another would only repeat its work."""
    return route.name if route.builds_on else route.dialect


def shared(key: tuple[object, ...], make: Callable[[], Made], nodes: int) -> Made:
    """What this process last made for the key, which must hold all that `make` depends on."""
    if key not in _recent:
        while len(_recent) * nodes > KEPT_NODES:
            _recent.popitem(last=False)
        _recent[key] = make()
    made: Made = _recent[key]
    return made


class Stream:
    """The indices of an open-ended run. A route first gets those whose graphs the job has made already."""

    def __init__(self, indices: Iterator[int]) -> None:
        self._unused = indices
        self._made: defaultdict[int, deque[int]] = defaultdict(lambda: deque(maxlen=OFFERED))
        self._latest: dict[tuple[int, str], int] = {}

    def take(self, slot: int, route: str, count: int) -> list[int]:
        made, latest = self._made[slot], self._latest.get((slot, route), -1)
        offered = [index for index in made if index > latest][:count]
        fresh = list(islice(self._unused, count - len(offered)))
        made.extend(fresh)
        self._latest[slot, route] = max([latest, *offered, *fresh])
        return offered + fresh
