"""An edit reuses the values that it leaves alone, and must come out as a replay from nothing does."""

import pytest

from graphrift.cases import graph_reductions
from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices


def outcome(make, *arguments):
    try:
        case = make(*arguments)
    except Invalid as refusal:
        return str(refusal)
    values = [(x.dtype, x.shape, x.tobytes()) for name in case.graph.types for x in case.values[name]]
    return case.program().source, case.graph.types, values


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_edited_case_equals_one_checked_from_nothing(dialect):
    compared = reused = 0
    for seed in range(6):
        case = GENERATORS["random"].generate(SeededChoices(seed), Target(dialect, 6))
        for edit in (edit for drafts in graph_reductions.PASSES for edit in drafts(case.draft, 0)):
            try:
                draft = edit()
            except Invalid:
                continue
            ours = outcome(case.edited, draft)
            assert ours == outcome(GraphCase.checked, draft.graph(), draft.feeds, dialect)
            if not isinstance(ours, str):
                compared += 1
                name = (edited := case.edited(draft)).graph.nodes[0].outputs[0]
                reused += edited.values[name] is case.values.get(name)
    assert compared > 50
    assert bool(reused) == (dialect != "torch")
