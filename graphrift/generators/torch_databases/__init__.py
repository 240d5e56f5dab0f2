"""Operators and modules from PyTorch's own test databases, varied in the ways that its CI does not."""

from collections.abc import Collection, Mapping

from graphrift.cases.eager.case import EagerCase
from graphrift.generators.builder import Target
from graphrift.generators.generator import generator
from graphrift.generators.torch_databases import samples
from graphrift.generators.torch_databases.editor import DTYPE_WEIGHTS
from graphrift.generators.torch_databases.samples import Entry
from graphrift.generators.torch_databases.varying import varied
from graphrift.numerics.names import own_to_canonical
from graphrift.ops.choices import Choices

# Compilers leave most of these to the eager kernel, or people seldom call them.
_RARE = ("linalg.", "fft.", "signal.", "masked.", "special.", "_")


def _weight(entry: Entry) -> float:
    return 0.3 if entry.name.startswith(_RARE) else 2 if entry.family == "binary" else 1


def _suits(entry: Entry, target: Target) -> bool:
    """Going by its name. The finished case is checked too, which is all that tells what a module calls."""
    if (scope := target.scope) is None:
        return True
    name = own_to_canonical(samples.call_name(entry), target.dialect)
    inside = entry.family == "module" or scope.operators is None or name in scope.operators.canonical
    return inside and (scope.wanted is None or name in scope.wanted.canonical)


def from_entry(
    draw: Choices, target: Target, entry: Entry, dtype: str, variations: int, *, training: bool = False
) -> EagerCase:
    assert target.workers
    draft = samples.sample(target.workers, entry, dtype, draw.integer(0, 2**31), training=training)
    return varied(draft, draw, target, variations)


def drawn(
    draw: Choices,
    target: Target,
    dtypes: Mapping[str, float],
    *,
    modules: bool,
    training: bool = False,
    families: Collection[str] = (),
) -> EagerCase:
    """`dtypes` has the weight of each that a sample may start in. `families` narrows the entries."""
    assert target.workers
    listed = samples.catalogue(target.workers).entries
    entries = [entry for entry in listed if (entry.family == "module") == modules and _suits(entry, target)]
    entries = [entry for entry in entries if entry.family in families] or entries
    entry = draw.weighted(entries, list(map(_weight, entries)))
    offered = [dtype for dtype in entry.dtypes if dtype in dtypes and target.has_dtype(dtype)]
    dtype = draw.weighted(offered, [dtypes[dtype] for dtype in offered])
    return from_entry(draw, target, entry, dtype, draw.choice((1, 2, 2, 3, 3, 4)), training=training)


@generator("op-db", weight=12, dialects=("torch",), asks_workers=True)
def operator_sample(draw: Choices, target: Target) -> EagerCase:
    return drawn(draw, target, DTYPE_WEIGHTS, modules=False)


@generator("kernels", weight=2, dialects=("torch",), asks_workers=True)
def kernel_sample(draw: Choices, target: Target) -> EagerCase:
    """The operators for which a compiler writes its own loops, once for each dtype and vector width."""
    return drawn(draw, target, DTYPE_WEIGHTS, modules=False, families=("unary", "binary", "reduction"))


@generator("module-db", weight=1.5, dialects=("torch",), asks_workers=True)
def module_sample(draw: Choices, target: Target) -> EagerCase:
    return drawn(draw, target, DTYPE_WEIGHTS, modules=True, training=draw.chance(0.5))
