"""Views and writes mean in the reference what they mean in torch."""

from contextlib import suppress

import numpy as np
import pytest

from graphrift.cases.generated import GraphCase
from graphrift.generators.builder import Builder, Target, operators
from graphrift.ir.types import Invalid
from graphrift.numerics.standard import STRICT
from graphrift.ops import Alias
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN

ROUTE = BUILT_IN["aot-eager"]
STRUCTURAL = ("shape", "indexing", "creation", "sorting", "dynamic", "inplace")


def start(*key):
    g = Builder(SeededChoices(*key), Target("torch"), symbolic=False, style={})
    return g, g.feeding([np.arange(6, dtype=np.float32).reshape(2, 3)], "float32", (2, 3))


def eager(workers, case):
    return run_baseline(workers, Trial(ROUTE, case), Reference(case), ROUTE.baseline)


def test_a_write_through_views_reaches_the_input_but_not_an_earlier_copy(workers):
    g, x = start()
    before = g.clone(x)
    corner = g.select(g.select(g.transpose(x), index=2), index=-1)
    g.mul_(corner, -2)
    case = g.finish(before, corner)
    expected = [[[0, 1, 2], [3, 4, 5]], -10, [[0, 1, 2], [3, 4, -10]]]

    assert case.feeds[0][x.name][1, 2] == 5
    for again in (case, GraphCase.from_json(case.to_json())):
        assert [array.tolist() for array in again.expected()[0]] == expected
    for spread, exact in zip(next(case.spreads(0, STRICT)), expected):
        assert (spread <= 1e-5 * np.abs(exact)).all()
    assert eager(workers, case).outcome == "passed"


def test_outside_views_are_aliased_arguments(workers):
    g, x = start()
    column, row = g.select(x, axis=1, index=0, outside=True), g.select(x, index=1, outside=True)
    g.fill_(column, 9)
    case = g.finish(g.neg(row))

    assert f"def forward(self, {column.name}, {row.name})" in case.program().source
    assert case.expected()[0][0].tolist() == [-9, -4, -5]
    assert eager(workers, case).outcome == "passed"


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda g, x: g.zero_(g.constant([1, 2], "float32")), "not writable"),
        (lambda g, x: g.zero_(g.reshape(x, shape=[6])), "not writable"),
        (lambda g, x: (g.reshape(x, shape=[6]), g.zero_(x)), "not writable"),
        (lambda g, x: g.add_(x, g.select(x, index=0)), "overlap"),
        (lambda g, x: g.add_(g.select(g.clone(x), index=0), x), "too many axes"),
    ],
)
def test_a_write_whose_effect_is_open_is_refused(write, reason):
    with pytest.raises(Invalid, match=reason):
        write(*start())


@pytest.mark.parametrize(
    "op",
    [op for op in operators("torch") if op.family in STRUCTURAL and op.alias is not Alias.MAYBE],
    ids=lambda op: op.name,
)
def test_every_spelling_shares_memory_as_its_record_says(workers, op):
    """The operand is overwritten afterwards, which shows in the result only if they share memory."""
    for spelling in range(len(op.spellings["torch"])):
        ran = 0
        for seed in range(200):
            g, _ = start(op.name, spelling, seed)
            with suppress(Invalid):
                x = g.input(op.dtypes[0], g.shape(g.draw.choice(op.ranks) if op.ranks else None))
                operands, attrs = op.propose(g, x)
                results = g.apply_all(op.name, *operands, spelling=spelling, **attrs)
                if g.trace.nodes[-1].spelling == spelling:
                    g.fill_(x, 11)
                    case = g.finish(*results)
                    verdict = eager(workers, case)
                    assert verdict.outcome == "passed", f"{verdict.message}\n{case.program().source}"
                    ran += 1
            if ran == 4:
                break
        assert ran, f"spelling {spelling} never ran"
