"""Drawing the Python around a torch graph."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from graphrift.cases.case import Case
from graphrift.emit.rewrites import PYTHON, effects, kinds, rewritten, steps
from graphrift.emit.rewrites.script import Script, assigned
from graphrift.ir.types import Invalid
from graphrift.ops.choices import Choices

ALIASES_SHARE = 0.5
"""The check costs one more call, and no compile."""
SHARE = 0.45
"""Of the cases, those that get a theme."""
NUMBERED_MODES = re.compile(
    r"(?<!functional)\.(?:\w+_loss|binary_cross_entropy|kl_div|embedding_bag|grid_sampler|hash_tensor)"
)
"""Calls that take an integer for an enumeration, where `torch.nn.functional` takes a string."""

_STEPS, _EFFECTS, _TRANSFORMS = tuple(steps.PYTHON), tuple(effects.EFFECTS), tuple(steps.TRANSFORMS)
_CHANGES = (
    *("changing-float",) * 4,
    *("changing-integer", "other-sizes") * 2,
    *("other-strides", "other-dtypes"),
)


def _maybe(choices: Sequence[str]) -> tuple[str, ...]:
    return (*choices, *("",) * len(choices))


# Rewrites that act on each other: one is drawn from each row, where the empty name stands for none.
THEMES: Sequence[Sequence[Sequence[str]]] = (
    [["graph-break"], _maybe(["graph-break", "disabled"]), _maybe(["requires-grad"])],
    [["size-arithmetic"], ["size-arithmetic"], _maybe(["size-arithmetic", "graph-break", "other-sizes"])],
    [_CHANGES, _maybe(_CHANGES)],
    [
        _STEPS,
        _STEPS,
        _STEPS,
        _STEPS,
        _EFFECTS,
        _maybe(_EFFECTS),
        _maybe(["factory"]),
        ["nested-break", *[""] * 3],
    ],
    [_TRANSFORMS, _maybe(_TRANSFORMS), _maybe(["requires-grad"])],
)
_NUMBERS = ([*["size-arithmetic"] * 4, "changing-float", "changing-integer"], _maybe(["size-arithmetic"]))


def with_python(
    draw: Choices, case: Case, options: Mapping[str, Any], matched: bool = False
) -> dict[str, Any]:
    """The options, with rewrites that change this case's program.

    `matched` says that it is near a graph that a pass has rewritten. Passes are written for plain numbers.
    """
    program = case.program()
    if program.preparation:  # Its steps make another model, from names that a rewrite may move.
        return dict(options)
    try:
        script = Script(program.source, case.feeds)
    except Invalid:
        return dict(options)
    theme = _NUMBERS if matched else draw.choice(THEMES) if draw.chance(SHARE) else ()
    wanted = [draw.choice(row) for row in theme]
    wanted += ["aliases"] * draw.chance(ALIASES_SHARE)
    values = [assigned(node)[0] for node in script.nodes] or [""]
    items: list[str] = []
    source = script.text()
    for kind in (kind for kind in wanted if kind and not _goes_unchecked(kind, case)):
        item = f"{kind}:{draw.choice(values)}:{draw.integer(0, 9999)}"
        if (text := rewritten(program, case.feeds, [*items, item]).source) != source:
            items, source = [*items, item], text
    # Most of these constructs may break the graph, and it is then that Dynamo has state to rebuild.
    breaks = not {*_STEPS, *_TRANSFORMS}.isdisjoint(kinds(items))
    kept = {name: value for name, value in options.items() if not (breaks and name == "fullgraph")}
    return kept | {PYTHON: items} if items else kept


def _goes_unchecked(kind: str, case: Case) -> bool:
    """Whether eager may run these earlier calls although they are invalid: it checks few arguments beside an
    empty tensor, it takes any number for a mode, and it resizes an `out` that does not fit."""
    if kind == "changing-integer":
        is_empty = any(re.search(r"\b0\b", type_) for type_ in case.value_types().values())
        return is_empty or bool(NUMBERED_MODES.search(case.program().source))
    return kind == "other-sizes" and bool(re.search(r"\bout=", case.program().source))
