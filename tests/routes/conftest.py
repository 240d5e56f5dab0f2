import pytest

from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN


@pytest.fixture
def built():
    """A trial on the graph that a function builds. The test is skipped if the route is not installed."""

    def make(name, build, *, symbolic=False, style=(), **options):
        route = BUILT_IN[name]
        if reason := route.missing():
            pytest.skip(reason)
        g = Builder(SeededChoices(), Target(route.dialect), symbolic=symbolic, style=dict(style))
        outputs = build(g)
        return Trial(route, g.finish(*outputs if isinstance(outputs, list) else [outputs]), options)

    return make
