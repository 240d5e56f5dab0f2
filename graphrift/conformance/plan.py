"""Which cases a tier runs on a route."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import chain, zip_longest
from typing import TypeAlias

from graphrift.conformance.cells import Cell, cells_of, exists
from graphrift.conformance.node_tests import NodeTest, node_test_modules, node_tests
from graphrift.emit import DIALECTS
from graphrift.errors import UsageError
from graphrift.ops import REGISTRY
from graphrift.routes.route import Route

Item: TypeAlias = Cell | NodeTest

CHEAP = 0.01
"""A route that costs no more than this runs everything in the quick tier too."""
QUICK_CELL_SECONDS = 40.0
QUICK_NODE_TEST_SECONDS = 12.0


@dataclass(frozen=True)
class Plan:
    tier: str = "quick"
    operators: Sequence[str] = ()
    patterns: Sequence[str] = ()
    """For the ids of cells, in the shell's notation."""
    node_tests: bool = True

    def __post_init__(self) -> None:
        if self.tier not in ("quick", "full"):
            raise UsageError(f"there is no tier {self.tier!r}; choose quick or full")
        names = [*REGISTRY, *node_test_modules()]
        for name in self.operators:
            if name not in names:
                near = get_close_matches(name, names, 1)
                raise UsageError(
                    f"there is no operator {name!r}" + (f"; did you mean {near[0]}?" if near else "")
                )

    def items(self, route: Route) -> list[Item]:
        return [*self.cells(route), *self._node_tests(route)]

    def cells(self, route: Route) -> list[Item]:
        """An operator that the dialect lacks costs nothing, and one cell is enough to say so."""
        spelled: list[Sequence[Item]] = []
        lacking: list[Item] = []
        for name in self._among(list(REGISTRY)):
            cells = cells_of(name, route.dialect)
            if REGISTRY[name].spellings[route.dialect]:
                spelled.append(
                    self._matching(cells if self._is_whole(route) else _ordinary_first(cells, route))
                )
            else:
                lacking += self._matching(cells)[: None if self._is_whole(route) else 1]
        count = max(sum(map(bool, spelled)), int(QUICK_CELL_SECONDS / route.cost))
        return [*self._sample(spelled, route, count), *lacking]

    def node_test_operators(self, route: Route) -> list[str]:
        wanted = self.node_tests and DIALECTS[route.dialect].onnx_model
        return self._among(list(node_test_modules())) if wanted else []

    def _node_tests(self, route: Route) -> list[Item]:
        groups = [self._matching(node_tests(name)) for name in self.node_test_operators(route)]
        return self._sample(groups, route, int(QUICK_NODE_TEST_SECONDS / route.cost))

    def node_tests_of(self, operator: str, route: Route) -> list[Item]:
        """One operator's even share of the tier, without building the tests of all the others."""
        share = QUICK_NODE_TEST_SECONDS / route.cost / len(node_test_modules())
        return self._sample([self._matching(node_tests(operator))], route, max(1, round(share)))

    def _among(self, names: list[str]) -> list[str]:
        return sorted(name for name in names if not self.operators or name in self.operators)

    def _matching(self, items: Sequence[Item]) -> Sequence[Item]:
        if not self.patterns:
            return items
        return [item for item in items if any(fnmatchcase(item.id, pattern) for pattern in self.patterns)]

    def _is_whole(self, route: Route) -> bool:
        return self.tier == "full" or route.cost <= CHEAP

    def _sample(self, groups: Sequence[Sequence[Item]], route: Route, count: int) -> list[Item]:
        """Every group's first item, then the others in turn. A larger count only ever adds items."""
        if self._is_whole(route):
            return list(chain.from_iterable(groups))
        shuffled = [[group[0], *sorted(group[1:], key=_lot)] for group in groups if group]
        shuffled.sort(key=lambda group: _lot(group[0]))
        turns = chain.from_iterable(zip_longest(*shuffled))
        return [item for item in turns if item is not None][:count]


def _ordinary_first(cells: Sequence[Cell], route: Route) -> Sequence[Cell]:
    """An operator may get only one cell, which must be in a dtype that the dialect has for it."""
    plain = (cell for cell in cells if cell.feature == "plain" and not route.missing())
    first = next((cell for cell in plain if exists(cell.operator, cell.dtype, route.dialect)), cells[0])
    return [first, *(cell for cell in cells if cell != first)]


def _lot(item: Item) -> int:
    return zlib.crc32(item.id.encode())
