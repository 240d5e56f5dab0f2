"""Operands in other dtypes than the samples have, and in several at once.

A kernel, its shape rule and its decomposition each promote dtypes in their own code. Eager rejects most
mixtures and the three agree on most of the rest, so a worker screens many before one is compiled.
"""

from functools import partial
from itertools import product

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.rebuild import FedGraph
from graphrift.generators.builder import Target
from graphrift.generators.generator import generator
from graphrift.generators.torch_databases import samples
from graphrift.generators.torch_databases.entries import some_entry
from graphrift.generators.torch_databases.operands import converted
from graphrift.generators.torch_databases.varying import varied
from graphrift.ir.types import Array, dtype_of, require
from graphrift.ops.choices import Choices

DTYPES = ("float32", "float16", "bfloat16", "float64", "int64", "int32", "uint8", "bool")
MIXTURES = 100
UNSUSPECTED_SHARE = 0.3
"""Of the samples without a suspect mixture, those that make a case. Lowering is not screened."""


@generator("promotions", weight=5, dialects=("torch",), asks_workers=True)
def mixed_sample(draw: Choices, target: Target) -> EagerCase:
    assert target.workers
    entry = some_entry(draw, target, lambda entry: entry.family != "module")
    own = draw.choice([dtype for dtype in DTYPES if dtype in entry.dtypes][:1])
    graph, (feed,) = samples.sample(target.workers, entry, own, draw.integer(0, 2**31), training=False)
    require(all(array.size for array in feed.values()), "eager may skip its check of an empty tensor's dtype")
    numbers = [name for name, array in feed.items() if dtype_of(array) == own]
    dtypes = list(filter(target.has_dtype, filter(samples.catalogue(target.workers).dtypes.count, DTYPES)))

    def mixed(usual: str, odd: str = "", dtype: str = "", alone: bool = False) -> dict[str, Array]:
        """With no axis at all, the odd one counts less."""
        changed = {name: converted(feed[name], dtype if name == odd else usual) for name in numbers}
        return {**feed, **changed, **({odd: changed[odd].reshape(-1)[0, ...]} if alone else {})}

    odd = product(dtypes, numbers if len(numbers) > 1 else (), dtypes, (False, True))
    ways = [partial(mixed, *way) for way in odd if way[0] != way[2]]
    feeds = [*map(mixed, dtypes), *(way() for way in draw.sample(ways, min(len(ways), MIXTURES)))]
    _, *rows = samples.screened(target.workers, graph, [feed, *feeds])
    chosen = [feed for feed, row in zip(feeds, rows) if row["suspect"]]
    if not chosen:
        require(target.scope or (ways and draw.chance(UNSUSPECTED_SHARE)), "no mixture is suspect")
        chosen = [feed for feed, row in zip(feeds, rows) if row["accepts"]]
    return varied(FedGraph(graph, [draw.choice(chosen)]), draw, target, 0)
