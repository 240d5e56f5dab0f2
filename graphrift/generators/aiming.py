"""From the names in a profile and on the command line to a `Scope`."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

from graphrift.emit import DIALECTS
from graphrift.generators.builder import Target, operators
from graphrift.generators.scope import Names, Scope
from graphrift.generators.single import single_operator
from graphrift.ir.graph import DEFAULT_OPSET
from graphrift.ir.types import Dialect, Invalid
from graphrift.numerics.names import canonical
from graphrift.ops import REGISTRY
from graphrift.ops.choices import SeededChoices
from graphrift.routes.ort import OPSETS
from graphrift.routes.route import Route

SAMPLES = 2
ATTEMPTS = 12

_NAMESPACES = re.compile(
    r"(?:(?:torch|ops|aten|prims|nn|functional|F|Tensor|special|linalg|fft|masked|signal|windows"
    r"|tf|math|raw_ops)(?:\.|::))*"
)


def bare(name: str) -> str:
    """`add` for `torch.ops.aten.add.Tensor`, and `AddV2` for `tf.raw_ops.AddV2`."""
    prefix = _NAMESPACES.match(name)
    return name[prefix.end() if prefix else 0 :].partition(".")[0]


def scope_of(route: Route, wanted: Collection[str] = (), *, beyond: bool = False) -> Scope | None:
    """None where any graph will do. With `beyond`, the profile is left out."""
    names, dtypes = (None, None) if beyond else (route.profile.operators, route.profile.dtypes)
    if names is None and dtypes is None and not wanted:
        return None
    return _scope(route.dialect, names, dtypes, frozenset(wanted))


@cache
def _scope(
    dialect: Dialect, names: frozenset[str] | None, dtypes: frozenset[str] | None, asked: frozenset[str]
) -> Scope:
    allowed = None if names is None else _with_helpers(_names(names, dialect))
    candidates = tuple(
        op
        for op in operators(dialect)
        if (dtypes is None or dtypes.intersection(op.dtypes)) and (allowed is None or _fits(op.name, allowed))
    )
    if not asked:
        return Scope(dialect, candidates, allowed, dtypes)
    wanted = _names(asked, dialect)
    seeds = [op for op in candidates if op.name in wanted.canonical]
    # An operator of the dialect that none of ours is named after still occurs in the spellings of some.
    if helpers := {name for name in wanted.own if canonical(name, dialect) not in REGISTRY}:
        seeds += [op for op in candidates if any(helpers & one for one in _spellings(op.name, dialect))]
    return Scope(dialect, candidates, allowed, dtypes, wanted, tuple(seeds))


def _names(given: Collection[str], dialect: Dialect) -> Names:
    own = DIALECTS[dialect].writer.own_names().intersection(given)
    return Names(dialect, own, frozenset(canonical(bare(name), dialect) for name in given if name not in own))


def _with_helpers(names: Names) -> Names:
    """One of our names also stands for what it takes to write it, where the dialect has no word for it."""
    own = set(names.own)
    for name in names.ours.intersection(REGISTRY) - DIALECTS[names.dialect].writer.canonical_names():
        if not _fits(name, names):
            own |= min(_spellings(name, names.dialect), key=len, default=set())
    return Names(names.dialect, frozenset(own), names.ours)


def _fits(op: str, names: Names) -> bool:
    dialect = DIALECTS[names.dialect]
    if op not in names.canonical and not dialect.onnx_model:
        return False
    if op in names.canonical and op in dialect.writer.canonical_names():
        return True
    return any(all(name in names for name in written) for written in _spellings(op, names.dialect))


@cache
def _spellings(name: str, dialect: Dialect) -> Sequence[set[str]]:
    """The dialect's operators in a few samples of each way to write one of ours."""
    op, writer = REGISTRY[name], DIALECTS[dialect].writer
    found: list[set[str]] = []
    target = Target(dialect, opsets=(DEFAULT_OPSET, max(OPSETS)), symbolic=False)
    dtypes = sorted(op.dtypes, key=lambda dtype: dtype != "float32")
    for spelling in range(len(op.spellings[dialect]) if op.general else 0):
        draw, goal = SeededChoices("spellings", name, spelling), len(found) + SAMPLES
        for attempt in range(ATTEMPTS):
            with suppress(Invalid):
                case = single_operator(draw, target, op, dtypes[attempt // 4 % len(dtypes)], spelling)
                found.append(writer.operators_in(case.program().source) - {"Constant"})
            if len(found) == goal:
                break
    return found
