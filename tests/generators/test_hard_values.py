import numpy as np
import pytest

from graphrift.generators.builder import Builder, Target
from graphrift.generators.hard_calls import hard_feeds, hardened
from graphrift.generators.hard_values import THEMES, hard_array, hard_scalar
from graphrift.ir.types import FLOATS, INTS, NUMPY
from graphrift.ops.choices import SeededChoices


def drawn(dtype, shape=(3, 19), count=400):
    rng = np.random.default_rng(0)
    like = np.full(shape, 2, NUMPY[dtype])
    arrays = [hard_array(rng, like, marks=(0.375,)) for _ in range(count)]
    assert (like == 2).all()
    return np.stack(arrays)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTS, "bool"])
@pytest.mark.parametrize("shape", [(), (0, 2), (1,), (2, 3, 4)])
def test_every_theme_keeps_the_type(dtype, shape):
    rng, like = np.random.default_rng(0), np.ones(shape, NUMPY[dtype])
    for theme in THEMES * 3:
        array = hard_array(rng, like, theme)
        assert (type(array), array.dtype, array.shape) == (np.ndarray, like.dtype, shape)
    assert isinstance(hard_scalar(rng, dtype), bool | int | float)


def test_every_class_of_float_reaches_the_first_lane_and_the_tail():
    arrays = drawn("float32")
    for x in (arrays[..., 0], arrays[..., -1]):
        size = np.abs(x)
        assert np.isnan(x).any() and (x == np.inf).any() and (x == -np.inf).any()
        assert ((x == 0) & np.signbit(x)).any()
        assert ((size > 1e30) & np.isfinite(x)).any() and ((size > 0) & (size < 1e-30)).any()
        assert ((size > 88) & (size < 91)).any() and (size == 0.375).any()
        assert not ((size > 0) & (size < np.finfo("float32").tiny)).any()
    assert (arrays == -np.inf).all(axis=-1).any()


@pytest.mark.parametrize("dtype", INTS)
def test_integers_reach_their_limits(dtype):
    arrays = drawn(dtype, count=40)
    assert (arrays.min(), arrays.max()) == (np.iinfo(dtype).min, np.iinfo(dtype).max)


def test_what_goes_into_an_index_stays():
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    table, place = g.input("float32", (5, 3)), g.fed(np.array([1.0, 2.0], "float32"))
    case = g.finish(g.gather(g.neg(table), g.add(g.cast(place, to="int64"), 1)))
    feeds = hard_feeds(case, np.random.default_rng(0), 12)
    assert len(feeds) == 12
    assert all(feed[place.name] is case.feeds[0][place.name] for feed in feeds)
    assert not all(np.isfinite(feed[table.name]).all() for feed in feeds)


@pytest.mark.parametrize(("op", "may_be_nan"), [("add", False), ("maximum", True)])
def test_a_scalar_that_is_added_is_never_nan(monkeypatch, op, may_be_nan):
    monkeypatch.setattr("graphrift.generators.hard_calls.HARD_CONSTANTS", 1)
    g = Builder(SeededChoices(0), Target("onnx"), symbolic=False, style={})
    case = g.finish(g.apply(op, g.feeding([np.float32([1, 2])], "float32", (2,)), g.constant(0.5, "float32")))
    rng = np.random.default_rng(0)
    constants = [x for _ in range(100) for x in hardened(case, rng, 0).graph.constants.values()]
    assert np.isnan(constants).any() == may_be_nan and np.isinf(constants).any()
