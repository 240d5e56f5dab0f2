"""A node test as a case. Importing this needs onnx."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphrift.cases.onnx_model import OnnxCase
from graphrift.ir.types import Array, is_float
from graphrift.numerics.spread import Spread
from graphrift.numerics.standard import Standard
from graphrift.oracles.compare import SPREADS


@dataclass(frozen=True, eq=False)
class NodeTestCase(OnnxCase):
    """Some expected outputs are written with four digits, so they hold only to the test's own tolerance."""

    rtol: float = 0.0
    atol: float = 0.0

    def spreads(self, feed: int, standard: Standard) -> Iterator[Spread]:
        expected, outputs = self.expected()[feed], len(self.output_names())
        yield [
            self._slack(array) if index < outputs else np.zeros(()) for index, array in enumerate(expected)
        ]
        yield from super().spreads(feed, standard)

    def _slack(self, expected: Array | None) -> Array:
        if expected is None or not is_float(expected.dtype):
            return np.zeros(())
        size = np.abs(np.ma.getdata(expected).astype(np.float64))
        return np.where(np.isfinite(size), self.rtol * np.nan_to_num(size) + self.atol, 0) / SPREADS
