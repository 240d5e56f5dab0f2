"""The Python around a torch graph: rewrites of a program's text that leave its results as they are.

A trial lists them in its option `python`, each as `KIND`, or `KIND:VALUE:NUMBER` with a `Site`. So they fit
any kind of case, and the reducer undoes them as it drops any other option.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from graphrift.emit.program import Program
from graphrift.emit.rewrites import calls, effects, numbers, steps
from graphrift.emit.rewrites.script import Script, Site
from graphrift.ir.types import Array, Invalid, require

PYTHON = "python"

# In the order in which they are applied: numbers are replaced before a step moves them out of `forward`.
REWRITES: Mapping[str, Callable[[Script, Site], None]] = {
    "aliases": calls.checked_aliases,
    "requires-grad": calls.requiring_gradients,
    "other-sizes": calls.other_sizes,
    "other-strides": calls.other_strides,
    "other-dtypes": calls.other_dtypes,
    "changing-float": numbers.changing_floats,
    "changing-integer": numbers.changing_integer,
    "size-arithmetic": numbers.from_a_size,
    **{kind: partial(steps.through_transform, form) for kind, form in steps.TRANSFORMS.items()},
    **{kind: partial(steps.through_python, form) for kind, form in steps.PYTHON.items()},
    **{kind: partial(effects.side_effect, effect) for kind, effect in effects.EFFECTS.items()},
    "nested-break": effects.nested_break,
    "factory": effects.enclosed,
}
REPEATING = frozenset(kind for kind in REWRITES if kind.startswith(("other-", "changing-")))
"""Those that call the model ahead of the calls that count."""

_ITEM = re.compile(r"([a-z-]+)(?::(\w*):(\d{1,9}))?", re.ASCII)


def read(items: Any) -> list[tuple[str, Site]]:
    """Raises `Invalid` for anything but a list of rewrites, since a stored finding may hold anything."""
    require(isinstance(items, list | tuple), f"the option {PYTHON} must be a list")
    found = []
    for item in items:
        match = _ITEM.fullmatch(item) if isinstance(item, str) else None
        if not match or match[1] not in REWRITES:
            raise Invalid(f"{item!a:.80} is not a rewrite that this version of graphrift knows")
        found.append((match[1], Site(match[2] or "", int(match[3] or 0))))
    return sorted(found, key=lambda each: list(REWRITES).index(each[0]))


def kinds(items: Any) -> tuple[str, ...]:
    """For titles and keys, which a finding must have even if it cannot be run."""
    listed = items if isinstance(items, list | tuple) else ()
    return tuple(sorted({str(item).partition(":")[0] for item in listed}))


def rewritten(program: Program, feeds: Sequence[Mapping[str, Array]], items: Any) -> Program:
    """A rewrite for which the program has no place is left out."""
    if not (wanted := read(items)):
        return program
    script = Script(program.source, feeds)
    for kind, site in wanted:
        with suppress(Invalid):
            REWRITES[kind](script, site)
    # The stages go by the list, and so call this even if no rewrite found its place.
    if any(kind in REPEATING for kind, _ in wanted) and calls.EARLIER_CALLS not in script.text():
        calls.add_earlier_calls(script, "return ()")
    return replace(
        program, imports=tuple(dict.fromkeys((*program.imports, *script.imports))), source=script.text()
    )
