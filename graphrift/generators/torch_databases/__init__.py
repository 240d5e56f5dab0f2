"""Operators and modules from PyTorch's own test databases, varied in the ways that its CI does not."""

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import DTYPES
from graphrift.generators.builder import Target
from graphrift.generators.generator import generator
from graphrift.generators.torch_databases import samples
from graphrift.generators.torch_databases.editor import DTYPE_WEIGHTS
from graphrift.generators.torch_databases.samples import Entry
from graphrift.generators.torch_databases.varying import varied
from graphrift.ops.choices import Choices

# Compilers leave most of these to the eager kernel, or people seldom call them.
_RARE = ("linalg.", "fft.", "signal.", "masked.", "special.", "_")


def _weight(entry: Entry) -> float:
    return 0.3 if entry.name.startswith(_RARE) else 2 if entry.family == "binary" else 1


def from_entry(draw: Choices, target: Target, entry: Entry, dtype: str, variations: int) -> EagerCase:
    assert target.workers
    draft = samples.sample(target.workers, entry, dtype, draw.integer(0, 2**31), training=draw.chance(0.5))
    return varied(draft, draw, target, variations)


def _drawn(draw: Choices, target: Target, *, modules: bool) -> EagerCase:
    assert target.workers
    entries = [e for e in samples.catalogue(target.workers).entries if (e.family == "module") == modules]
    entry = draw.weighted(entries, list(map(_weight, entries)))
    dtypes = [dtype for dtype in entry.dtypes if dtype in DTYPES and dtype in DTYPE_WEIGHTS]
    dtype = draw.weighted(dtypes, [DTYPE_WEIGHTS[dtype] for dtype in dtypes])
    return from_entry(draw, target, entry, dtype, draw.choice((1, 2, 2, 3, 3, 4)))


@generator("op-db", weight=12, dialects=("torch",), asks_workers=True)
def operator_sample(draw: Choices, target: Target) -> EagerCase:
    return _drawn(draw, target, modules=False)


@generator("module-db", weight=1.5, dialects=("torch",), asks_workers=True)
def module_sample(draw: Choices, target: Target) -> EagerCase:
    return _drawn(draw, target, modules=True)
