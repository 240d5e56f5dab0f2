"""Which errors are so faint that other values may hide them."""

import numpy as np
import pytest

from graphrift.oracles.compare import Mismatch
from graphrift.oracles.verdict import Verdict
from graphrift.triage.fading import is_faint


@pytest.mark.parametrize(
    ("expected", "actual", "faint"),
    [([1, 2], [1.001, 2], True), ([1e-4, 2], [3e-4, 2], True), ([0.1, 2], [0.3, 2], False)],
)
def test_an_error_is_faint_beside_its_element_or_beside_the_others(expected, actual, faint):
    expected, actual = np.float32(expected), np.float32(actual)
    mismatch = Mismatch("wrong-value", 0, 0, "", expected, actual, wrong=expected != actual)
    assert is_faint(Verdict("failed", mismatch=mismatch)) == faint
