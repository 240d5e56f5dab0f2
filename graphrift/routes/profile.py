"""What a compiler claims. Generators aim inside it, and the oracle judges by it."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from typing import Any

from graphrift.ir.types import ALL, FLOATS
from graphrift.numerics.standard import PROMISES, STRICT, Standard

USERS_WORD = "Its profile says so."

# No case has these, but a compiler may well take them.
_OTHER_DTYPES = ("uint16", "uint32", "uint64", "complex64", "complex128", "string")
_NICKNAMES = {"float": "float32", "double": "float64", "half": "float16", "long": "int64", "int": "int32"}
_NICKNAMES |= {f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)}


@dataclass(frozen=True)
class Promise:
    """The special values that a project answers for."""

    values: frozenset[str]
    """Keys of `numerics.standard.PROMISES`."""
    source: str
    """Where it says so."""


@dataclass(frozen=True)
class Profile:
    operators: frozenset[str] | None = None
    """By graphrift's names or the dialect's own. None is all of them."""
    dtypes: frozenset[str] | None = None
    """Of inputs, constants and results. None is all of them."""
    precision: str | None = None
    """The float dtype to which it may round any wider float."""
    unsupported: tuple[str, ...] = ()
    """Regular expressions for deliberate refusals, searched in `ErrorType: message`."""
    opsets: tuple[int, ...] = ()
    """ONNX opsets, in place of the route's."""
    beyond: float = 0.0
    """The share of a campaign's cases that ignore `operators` and `dtypes`, for a compiler that takes the
    rest now and then."""
    recompiles: bool = False
    """It compiles anew for each set of inputs."""
    promise: Promise | None = None
    """None is all special values."""
    strict: bool = False
    """The user asked for all of them, whatever it promises."""

    @property
    def promised(self) -> Standard:
        return Standard((self.promise.values if self.promise else STRICT.promises), self.precision)

    @property
    def standard(self) -> Standard:
        """What it is judged by."""
        return Standard(STRICT.promises, self.precision) if self.strict else self.promised

    def on_given_inputs(self) -> "Profile":
        """Whoever hands in a special value cares about it, unless their own profile says otherwise."""
        return self if self.promise and self.promise.source == USERS_WORD else replace(self, strict=True)

    @property
    def narrow(self) -> bool:
        """Whether some graphs lie outside it."""
        return self.operators is not None or self.dtypes is not None

    def under(self, other: "Profile") -> "Profile":
        """With what `other` says in place of what this says. Refusals add up."""
        said = {
            one.name: value for one in fields(other) if (value := getattr(other, one.name)) != one.default
        }
        said["unsupported"] = (*self.unsupported, *other.unsupported)
        said["beyond"] = other.beyond if other.narrow else self.beyond
        return replace(self, **said)


class BadClaim(ValueError):
    def __init__(self, message: str, key: str = "", word: object = "") -> None:
        super().__init__(message)
        self.key, self.word = key, word


def claimed(claims: Mapping[str, Any]) -> Profile:
    """From a user's keys and values. Operators are checked later, against the route's dialect."""
    values: dict[str, Any] = {}
    for key, value in claims.items():
        if key not in KEYS:
            raise BadClaim(f"there is no key {key!r}; {suggestion(key, KEYS)}", key)
        try:
            values |= {} if value is None else {key: KEYS[key](value)}
        except BadClaim as error:
            raise BadClaim(f"{key}: {error}", key, error.word) from None
    return Profile(promise=values.pop("values", None), **values)


def suggestion(word: str, known: Collection[str], otherwise: str = "") -> str:
    # Among names that differ only in case, the one that is written like the word comes last and wins.
    spellings = {name.lower(): name for name in sorted(known, key=lambda n: n.islower() == word.islower())}
    if near := get_close_matches(word.lower(), spellings, 1):
        return f"did you mean {spellings[near[0]]!r}?"
    return otherwise or f"choose from {', '.join(known)}"


def _listed(value: Any, kind: type, example: str) -> Sequence[Any]:
    if not isinstance(value, list | tuple | set | frozenset) or any(type(item) is not kind for item in value):
        raise BadClaim(f"write a list, such as {example}")
    return sorted(value) if isinstance(value, set | frozenset) else value


def _some(value: Any, kind: type, example: str) -> Sequence[Any]:
    if not (items := _listed(value, kind, example)):
        raise BadClaim("an empty list leaves nothing to test; to allow all, leave the key out")
    return items


def _dtype(name: Any, among: Sequence[str]) -> str:
    if name not in among:
        meant = _NICKNAMES.get(str(name).lower(), str(name))
        raise BadClaim(f"{name!r} is not among its dtypes; {suggestion(meant, among)}", word=name)
    return str(name)


def _dtypes(value: Any) -> frozenset[str]:
    return frozenset(_dtype(name, (*ALL, *_OTHER_DTYPES)) for name in _some(value, str, '["float32"]'))


def _patterns(value: Any) -> tuple[str, ...]:
    for pattern in (patterns := tuple(_listed(value, str, '["is not supported"]'))):
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise BadClaim(f"{pattern!r} is not a regular expression: {error}", word=pattern) from None
    return patterns


def _opsets(value: Any) -> tuple[int, ...]:
    if min(opsets := tuple(_some(value, int, "[13, 17]"))) < 1:
        raise BadClaim(f"there is no opset {min(opsets)}")
    return opsets


def _promise(value: Any) -> Promise:
    for word in (words := _listed(value, str, '["nan", "large"]')):
        if word not in PROMISES:
            raise BadClaim(f"{word!r} is no kind of special value; {suggestion(word, PROMISES)}", word=word)
    return Promise(frozenset(words), USERS_WORD)


KEYS: dict[str, Callable[[Any], Any]] = {
    "operators": lambda value: frozenset(_some(value, str, '["Add", "MatMul"]')),
    "dtypes": _dtypes,
    "precision": lambda value: _dtype(value, FLOATS),
    "unsupported": _patterns,
    "opsets": _opsets,
    "values": _promise,
}
"""What a user may claim, each with the function that checks its value."""
