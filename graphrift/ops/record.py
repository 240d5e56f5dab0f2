"""The record that holds all that is known about an operator, and the registry of them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from graphrift.ir.types import Dialect
from graphrift.numerics.traits import Traits, traits_of
from graphrift.ops.proposer import Domain, Proposal, Proposer, Value, proposal
from graphrift.ops.site import Spelling


class Alias(Enum):
    """Whether the result shares memory with the first operand in torch, in every spelling."""

    NEVER = auto()
    MAYBE = auto()
    VIEW = auto()
    """The reference must return a NumPy view."""
    WRITES = auto()
    """The reference's result is written into the first operand, which is returned."""


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    family: str
    traits: Traits
    dtypes: tuple[str, ...]
    also: dict[Dialect, tuple[str, ...]]
    infer: Callable[..., Any]
    reference: Callable[..., Any]
    propose: Callable[[Proposer, Value], Proposal]
    spellings: dict[Dialect, tuple[Spelling, ...]]
    defaults: Mapping[str, Any]
    domain: Domain
    defined: Callable[..., Any] | None
    broadcasts: bool
    alias: Alias
    anchor: int
    ranks: tuple[int, ...] | None
    typed: bool
    special_values: bool
    general: bool
    ordinary: Callable[..., Any] | None

    def dtypes_in(self, dialect: Dialect) -> tuple[str, ...]:
        return self.dtypes + self.also.get(dialect, ())


REGISTRY: dict[str, Op] = {}

Spellings = Spelling | Sequence[Spelling] | None


def define(
    name: str,
    dtypes: Sequence[str],
    *,
    family: str,
    infer: Callable[..., Any],
    reference: Callable[..., Any],
    propose: Callable[[Proposer, Value], Proposal] = lambda g, x: proposal(x),
    onnx: Spellings = None,
    torch: Spellings = None,
    tf: Spellings = None,
    defaults: Mapping[str, Any] | None = None,
    domain: Domain = "any",
    defined: Callable[..., Any] | None = None,
    broadcasts: bool = False,
    alias: Alias | None = None,
    anchor: int = 0,
    ranks: Sequence[int] | None = None,
    typed: bool = False,
    special_values: bool = False,
    general: bool = True,
    also: Mapping[Dialect, tuple[str, ...]] | None = None,
    ordinary: Callable[..., Any] | None = None,
) -> Op:
    """Register an operator. Its name also goes into the table in `numerics/traits.py`.

    - `infer(*types, **attrs)` gives the result's type, or a list for several, or raises `Invalid`. It must
      refuse what no framework takes, because the reducer and near misses try arbitrary edits. A spelling
      refuses what its own framework does not define.
    - `reference(*arrays, **attrs)` gives an array or a tuple of them; the caller rounds to the result's
      dtype. It sees float64 and int64, unless it only moves elements.
      With `typed` it also gets the anchor's `dtype`.
    - `defined(*arrays, **attrs)` is false where a specification leaves the result open.
    - `ordinary(*arrays, **attrs)` is false where the result is so sensitive that only hard calls have it.
    - `propose(g, x)` draws the operands and attributes around `x`, the operand at index `anchor`, which has
      one of `dtypes` and `ranks` and lies in `domain`.
    - `also` has further dtypes, for the dialects that take them.
    - `defaults` holds the attributes that may be omitted.
    - `special_values` says that every framework defines the result for NaN and infinities.
    - `general` is false for an operator that only its own generator may use.
    """
    if name in REGISTRY:
        raise ValueError(f"the operator {name} is defined twice")
    REGISTRY[name] = op = Op(
        name=name,
        family=family,
        traits=traits_of(name),
        dtypes=tuple(dtypes),
        infer=infer,
        reference=reference,
        propose=propose,
        spellings=defaultdict(tuple, onnx=_many(onnx), torch=_many(torch), tf=_many(tf)),
        defaults=defaults or {},
        domain=domain,
        defined=defined,
        broadcasts=broadcasts,
        alias=alias or (Alias.MAYBE if "moves" in traits_of(name) else Alias.NEVER),
        anchor=anchor,
        ranks=None if ranks is None else tuple(ranks),
        typed=typed,
        special_values=special_values,
        general=general,
        also=dict(also or {}),
        ordinary=ordinary,
    )
    return op


def spell(dialect: Dialect, /, **operators: Spellings) -> None:
    """For a dialect that keeps its spellings in its own file."""
    for name, spellings in operators.items():
        REGISTRY[name].spellings[dialect] = _many(spellings)


def widen(dialect: Dialect, dtypes: Sequence[str], names: str) -> None:
    """The same for further dtypes."""
    for name in names.split():
        REGISTRY[name].also[dialect] = tuple(dtypes)


def _many(spellings: Spellings) -> tuple[Spelling, ...]:
    if spellings is None:
        return ()
    if isinstance(spellings, str) or callable(spellings):
        return (spellings,)
    return tuple(spellings)
