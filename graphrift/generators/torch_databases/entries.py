"""Choosing an entry of the databases."""

from collections.abc import Callable

from graphrift.generators.builder import Target
from graphrift.generators.torch_databases import samples
from graphrift.generators.torch_databases.samples import Entry
from graphrift.numerics.names import own_to_canonical
from graphrift.numerics.traits import Traits, traits_of
from graphrift.ops.choices import Choices, SeededChoices

# Compilers leave most of these to the eager kernel, or people seldom call them.
_RARE = ("linalg.", "fft.", "signal.", "masked.", "special.", "_")


def traits(entry: Entry) -> Traits:
    return traits_of(own_to_canonical(samples.call_name(entry), "torch"))


def some_entry(draw: Choices, target: Target, favour: Callable[[Entry], float]) -> Entry:
    """`favour` is a factor on an entry's weight. If the scope leaves none that has any, all others do."""
    assert target.workers
    entries = [entry for entry in samples.catalogue(target.workers).entries if _suits(entry, target)]
    weights = [_weight(entry) * favour(entry) for entry in entries]
    return draw.weighted(entries, weights if any(weights) else list(map(_weight, entries)))


def in_turn(target: Target, wanted: Callable[[Entry], bool]) -> tuple[Entry, int]:
    """The common entry whose turn it is, and how often it has had one. Chance leaves many out for long."""
    assert target.workers and target.turn
    entries = [
        e for e in samples.catalogue(target.workers).entries if wanted(e) and not e.name.startswith(_RARE)
    ]
    seed, place = target.turn
    round_, place = divmod(place, len(entries))
    return SeededChoices(seed, "turns").shuffled(entries)[place], round_


def _weight(entry: Entry) -> float:
    return 0.3 if entry.name.startswith(_RARE) else 2 if entry.family == "binary" else 1


def _suits(entry: Entry, target: Target) -> bool:
    """Going by its name. The finished case is checked too, which is all that tells what a module calls."""
    if (scope := target.scope) is None:
        return True
    name = own_to_canonical(samples.call_name(entry), target.dialect)
    inside = entry.family == "module" or scope.operators is None or name in scope.operators.canonical
    return inside and (scope.wanted is None or name in scope.wanted.canonical)
