"""Hypothesis strategies, on the same builder that campaigns use."""

from collections.abc import Sequence

try:
    from hypothesis import assume
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError('graphrift.strategies needs Hypothesis: pip install "graphrift[strategies]"') from error

from graphrift.cases.case import Case
from graphrift.emit import DIALECTS
from graphrift.generators import GENERATORS, Generator
from graphrift.generators.builder import Target
from graphrift.ir.types import Dialect, Invalid, require
from graphrift.ops.choices import Choices

__all__ = ["graphs"]


class _HypothesisChoices(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        require(low <= high, "the range is empty")
        return self._draw(st.integers(low, high))


@st.composite
def _cases(draw: st.DrawFn, generators: Sequence[Generator], dialect: Dialect, max_nodes: int) -> Case:
    generator = draw(st.sampled_from(generators))
    target = Target(dialect, draw(st.integers(1, max_nodes)))
    for _ in range(3):
        try:
            return generator.make(_HypothesisChoices(draw), target)
        except Invalid:
            continue
    assume(False)
    raise AssertionError("assume(False) always raises")


def graphs(
    dialect: Dialect = "onnx", *, max_nodes: int = 10, generator: str = "random"
) -> st.SearchStrategy[Case]:
    """Valid graphs with their inputs and right answers, which shrink toward fewer and simpler nodes.

    `dialect` is the framework that they are written for: onnx, torch or tf. `generator` takes the names
    that `graphrift fuzz --generator` does. A graph may have a few nodes more than `max_nodes`, where an
    operator needs its operand brought into range.
    """
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}")
    if max_nodes < 1:
        raise ValueError(f"max_nodes must be at least 1, not {max_nodes}")
    chosen = [g for _, g in sorted(GENERATORS.items()) if g.answers_to(generator) and dialect in g.dialects]
    chosen = [g for g in chosen if not g.asks_workers]  # A strategy starts no process.
    if not chosen:
        raise ValueError(f"there is no generator {generator!r} for {dialect}")
    return _cases(chosen, dialect, max_nodes)
