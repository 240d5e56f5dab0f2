"""How many small faults the oracle catches, when they are injected into correct outputs.

    python benchmarks/sensitivity.py [--cases N] [--seed N]

The cases are the default mix of a campaign. No compiler runs.
"""

import argparse
from collections import Counter

import numpy as np

from graphrift.campaign.fuzz import choose_generators, generator_weights
from graphrift.cases.case import Case
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.ir.types import Array
from graphrift.ops.choices import Choices, SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import THOROUGH_SAMPLES
from graphrift.routes import BUILT_IN


def one_percent(array: Array, draw: Choices) -> bool:
    places = np.flatnonzero(array)
    if array.dtype != np.float32 or not places.size:
        return False
    array.flat[draw.choice(places)] *= 1.01
    return True


def off_by_one(array: Array, draw: Choices) -> bool:
    if array.dtype.kind not in "iu" or not array.size:
        return False
    array.flat[draw.integer(0, array.size - 1)] ^= 1
    return True


def swapped(array: Array, draw: Choices) -> bool:
    first = draw.integer(0, max(0, array.size - 1))
    others = np.flatnonzero(array != array.flat[first]) if array.size else []
    if not len(others):
        return False
    places = [first, draw.choice(others)]
    array.flat[places] = array.flat[places[::-1]]
    return True


def open_elements(case: Case, reference: Reference) -> tuple[int, int]:
    """Of one output: the elements on which any value at all would be excused, and all of them."""
    results = [[np.array(array) for array in row] for row in case.expected()]
    output = results[0][0]
    far = ~output if output.dtype == bool else output ^ 64 if output.dtype.kind in "iu" else output * 3 + 1000
    results[0][0] = np.asarray(far, output.dtype)
    return reference.compare(results, THOROUGH_SAMPLES).excused, output.size


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", type=int, default=600)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()

    tried, caught, blind = Counter(), Counter(), Counter()
    excused = elements = 0
    for index in range(arguments.cases):
        draw = SeededChoices(arguments.seed, index)
        route = BUILT_IN[draw.choice(("ort", "inductor", "xla"))]
        weights = generator_weights([g for g in choose_generators(()) if not g.asks_workers], route)
        generator = GENERATORS[draw.weighted(list(weights), list(weights.values()))]
        case = generator.generate(draw, Target(route.dialect))
        reference = Reference(case)
        let_off, size = open_elements(case, reference)
        excused, elements = excused + let_off, elements + size
        for fault in (one_percent, off_by_one, swapped):
            results = [[np.array(array) for array in row] for row in case.expected()]
            tensor = draw.integer(0, len(case.output_names()) - 1)
            if fault(results[0][tensor], draw):
                tried[fault.__name__] += 1
                if reference.compare(results, THOROUGH_SAMPLES).mismatch:
                    caught[fault.__name__] += 1
                else:
                    blind[generator.name] += 1

    print("| Fault | Injected | Caught |\n|---|---|---|")
    for name, count in [*tried.items(), ("all", tried.total())]:
        print(f"| {name.replace('_', ' ')} | {count} | {caught.get(name, caught.total()) / count:.1%} |")
    print(f"\nAny value is excused on {excused / elements:.1%} of {elements:,} output elements.")
    print("Most misses:", ", ".join(f"{name} {count}" for name, count in blind.most_common(8)))


if __name__ == "__main__":
    main()
