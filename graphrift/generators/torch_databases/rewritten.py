"""The graphs that Inductor's passes look for, with the variations that only torch can spell.

A match seldom checks every keyword, dtype, stride and kind of operand, as in `add(x, y, alpha=2)`.
"""

from dataclasses import replace

from graphrift.cases.eager.case import EagerCase
from graphrift.generators.builder import Target
from graphrift.generators.generator import GENERATORS, generator
from graphrift.generators.torch_databases import arguments, samples
from graphrift.generators.torch_databases.varying import varied
from graphrift.ops.choices import Choices

# The patterns that have the shape of one of Inductor's own, in torch/_inductor/fx_passes.
PATTERNS = """attention multi-head-attention grouped-query-attention softmax softmax-of-scaled
    neutral-element constant-on-the-left folded-constant cast-there-and-back casts-in-a-row cast-to-the-same
    views-in-a-row transposes-in-a-row move-that-changes-nothing slice-of-everything
    slice-scatter-of-everything scan-of-a-constant scatter-into-a-constant split-joined-again join-split-again
    slice-of-a-join join-with-filler matmul-plus-bias sum-of-matmuls degenerate-matmul
    partial-and-full-reduction conv-and-batch-norm arithmetic-after-conv arithmetic-after-dense
    parallel-matmuls result-copied-back scatter-with-a-live-source write-after-a-copy""".split()  # noqa: SIM905


@generator("rewritten", weight=2, dialects=("torch",), asks_workers=True)
def varied_pattern(draw: Choices, target: Target) -> EagerCase:
    assert target.workers
    bare = replace(target, nodes=draw.choice((0, 0, 1)), symbolic=False)
    case = GENERATORS[f"pattern/{draw.choice(PATTERNS)}"].make(draw, bare)
    draft = samples.recorded(target.workers, case)
    roomy = replace(target, nodes=len(draft.graph.nodes) + 4)
    return varied(draft, draw, roomy, draw.choice((0, 1, 1, 2)), {arguments.keyword: 10, arguments.nudged: 5})
