"""The one list of passes. A kind of case adds what only its format can shrink."""

from collections.abc import Sequence

from graphrift.reduction import nodes, tensors, values
from graphrift.reduction.search import Pass, Passes

# What these leave goes into a finding's key, and they cost little where nothing is unusual.
REVIEWED = (
    nodes.fewer_outputs,
    values.ordinary_values,
    tensors.no_empty_axes,
    tensors.usual_dtypes,
    nodes.last_nodes,
)


def passes(
    shrinking: Sequence[Pass] = (), deciding: Sequence[Pass] = (), cosmetic: Sequence[Pass] = ()
) -> Passes:
    return Passes(
        [
            nodes.halves,
            tensors.one_static_feed,
            nodes.fewer_effects,
            nodes.fewer_outputs,
            nodes.bisect,
            nodes.sweep,
            *shrinking,
            tensors.no_large_tensors,
        ],
        [
            tensors.fewer_feeds,
            values.ordinary_values,
            tensors.no_empty_axes,
            tensors.usual_dtypes,
            nodes.plain_neighbours,
            nodes.usual_operators,
            nodes.default_options,
            nodes.constants_last,
            *deciding,
        ],
        [
            tensors.smaller_sizes,
            tensors.lower_rank,
            values.single_hard_elements,
            values.mildest_magnitudes,
            values.whole_numbers,
            *cosmetic,
        ],
    )
