"""What is tested after a model has been called with ordinary inputs."""

from contextlib import suppress

import numpy as np

from graphrift.cases.case import Case
from graphrift.generators.hard_calls import hard_feeds
from graphrift.ir.types import Invalid
from graphrift.loaders.loading import Part

HARD_FEEDS = 12
HARD_SECONDS = 1.0
"""What the reference may spend on them, by its estimate."""


def with_hard_values(case: Case, seed: int, seconds: float) -> list[Part]:
    """Nothing for a model that takes too long for a further call. `seconds` is what its own feeds take."""
    count = min(HARD_FEEDS, int(HARD_SECONDS * len(case.feeds) / max(seconds, 1e-6)))
    feeds = []
    for feed in hard_feeds(case, np.random.default_rng(seed), count) if count and case.feeds[0] else ():
        with suppress(Invalid):
            case.with_feeds([feed])
            feeds.append(feed)
    with suppress(Invalid):
        return [Part(case.with_feeds(feeds), repeats=True)] if feeds else []
    return []
