"""What the generator differentiates, JAX can."""

import pytest

from graphrift.generators.builder import Builder, Target
from graphrift.generators.gradients import differentiated
from graphrift.ops.choices import SeededChoices


@pytest.mark.parametrize("seed", range(8))
def test_a_windows_sum_is_differentiated_in_the_spelling_that_has_a_derivative(seed):
    g = Builder(SeededChoices(seed), Target("jax"), symbolic=False)
    x = g.input("float64", (5,))
    case = g.finish(differentiated(g, x, lambda inner, y: inner.apply("window_sum", y, kernel=[2])))
    assert "lax.add" in case.program().source
