"""An edit reuses the values that it leaves alone, and must come out as a replay from nothing does."""

import pytest

from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.reduction.search import Search


def outcome(make, *arguments):
    try:
        case = make(*arguments)
    except Invalid as refusal:
        return str(refusal)
    values = [(x.dtype, x.shape, x.tobytes()) for name in case.graph.types for x in case.values[name]]
    return case.program().source, case.graph.types, values


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_edited_case_equals_one_checked_from_nothing(dialect, monkeypatch):
    edited, reused = GraphCase.edited, []

    def compared(case, editor):
        fresh = outcome(GraphCase.checked, editor.graph(), editor.feeds, dialect)
        assert outcome(edited, case, editor) == fresh
        name = (result := edited(case, editor)).graph.nodes[0].outputs[0]
        reused.append(result.values[name] is case.values.get(name))
        return result

    cases = [GENERATORS["random"].generate(SeededChoices(seed), Target(dialect, 6)) for seed in range(6)]
    monkeypatch.setattr(GraphCase, "edited", compared)
    for case in cases:
        Search(case, lambda candidate: False).run()
    assert len(reused) > 50
    assert any(reused) == (dialect != "torch")
