"""A script as a case. Its outputs are what its compiled calls gave and left, in a run without compilation."""

import ast
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphrift.cases.case import Case, Feed, Operation, Results
from graphrift.cases.eager.graph import pack, unpack
from graphrift.cases.script import source as programs
from graphrift.cases.script import statements
from graphrift.cases.script.source import FOLDER, Source
from graphrift.emit.program import Program
from graphrift.ir.types import Array, Dialect, Invalid, require
from graphrift.numerics import spread
from graphrift.numerics.standard import STRICT, Standard
from graphrift.reduction.search import Passes, Search

# Has a worker run a script without compilation: plainly for None, or with that sample of noise.
Ask: TypeAlias = Callable[[Source, tuple[int, Standard] | None], Mapping[str, Any]]

TEXT_FILE = "case.script.py"
FACTS_FILE = "case.json"
ARRAYS_FILE = "case.arrays.npz"

SAMPLES = 8
SAMPLES_WITH_JUMPS = spread.FEWEST_WITH_JUMPS
RANDOM_STATE = "random state"
ENDING = ("compiled calls", "failing line")


class Facts(NamedTuple):
    """How a run without compilation went."""

    calls: int
    raising: Sequence[int] = ()
    line: int = 0
    """Where it failed, if it did."""
    ending: str = ""
    missing: str | None = None
    """The module that it could not import."""
    neighbours: Mapping[str, str] = {}
    random_from: int = 0
    """The first call whose random numbers no compiled run repeats."""
    returned: Sequence[str] = ()


class Leeway(NamedTuple):
    """What rounding can change."""

    spread: spread.Spread
    lines: Collection[int]
    """Where it makes the script's own checks fail."""


@dataclass(frozen=True, eq=False)
class ScriptCase:
    """As with an eager case, a stored one carries its answers, and can be judged but not reduced."""

    source: Source
    values: Mapping[str, Array]
    facts: Facts
    whole: bool = True
    """False for the routes that compile no Python. They get only the last call's function and arguments."""
    ask: Ask | None = None
    stored_leeway: Leeway | None = None

    kind = "script"

    @classmethod
    def observed(cls, source: Source, ask: Ask) -> "ScriptCase":
        values = dict(ask(source, None))
        facts = Facts(**json.loads(values.pop("/facts")))
        return cls(source, values, facts, True, ask)

    def edited(self, text: str) -> "ScriptCase":
        """Raises `Invalid` unless the text, too, succeeds without compilation."""
        if self.ask is None:
            raise Invalid("there is nothing to evaluate")
        case = replace(self.observed(replace(self.source, text=text), self.ask), whole=self.whole)
        require(case.facts.calls and not case.facts.line and (case.whole or case.names), "it does not run")
        return case

    @cached_property
    def names(self) -> Sequence[str]:
        if self.whole:
            return list(self.values)
        is_random = f"call {self.facts.calls}: {RANDOM_STATE}" in self.values
        return () if is_random or not self.values.keys() >= {*self.facts.returned} else self.facts.returned

    @property
    def dialect(self) -> Dialect:
        return self.source.dialect

    @property
    def feeds(self) -> Sequence[Feed]:
        return [{}]

    def operations(self) -> Sequence[Operation]:
        """Its calls and operators, which tell one script's bug from another's."""
        nodes = list(ast.walk(ast.parse(self.source.text)))
        ops = [statements.called_name(node) for node in nodes]
        ops += [type(node).__name__.lower() for node in nodes if isinstance(node, ast.operator | ast.cmpop)]
        return [Operation(op, (), (f"{op}_{index}",)) for index, op in enumerate(filter(None, ops))]

    def output_names(self) -> Sequence[str]:
        return [*self.names, *ENDING] if self.whole else self.names

    def value_types(self) -> Mapping[str, str]:
        return {}

    @cached_property
    def _program(self) -> Program:
        if self.whole:
            return programs.whole(self.source, self.names, self.facts.raising)
        return programs.last_call(self.source, self.names)

    def program(self) -> Program:
        return self._program

    @cached_property
    def _expected(self) -> list[Array]:
        # How many calls there are may depend on a clock, and a script that only ends well proves nothing.
        ending = [np.ma.masked_all((), np.int64)] * len(ENDING) if self.whole else []
        return [*(self.values[name] for name in self.names), *ending]

    def expected(self) -> Results:
        return [self._expected]

    @cached_property
    def _drawn(self) -> dict[Standard, tuple[list[Leeway], Iterator[Leeway]]]:
        return {}

    def _leeways(self, standard: Standard) -> Iterator[Leeway]:
        """Each is wider than the last. A sample runs the whole script, so it is taken only on demand."""
        standard = replace(STRICT, precision=standard.precision)  # A script's inputs are the user's own.
        source = iter([self.stored_leeway]) if self.stored_leeway else self._sampled(standard)
        known, rest = self._drawn.setdefault(standard, ([], source))
        for index in count():
            known += islice(rest, int(index == len(known)))
            if index == len(known):
                return
            yield known[index]

    def _sampled(self, standard: Standard) -> Iterator[Leeway]:
        assert self.ask is not None
        widest: spread.Spread = ()
        lines: set[int] = set()
        still = [np.zeros(())] * (len(self._expected) - len(self.names))
        for index in count():
            try:
                sample = self.ask(self.source, (index, standard))
            except Invalid:
                yield Leeway([None] * len(self._expected), range(1 << 31))
                return
            row = [sample.get(name) for name in self.output_names()]
            gaps = [*spread.between(self._expected, row)[: len(self.names)], *still]
            widest = spread.wider(widest, gaps) if widest else gaps
            lines.update(sample["/failed"])
            yield Leeway([None if each is None else spread.evened(each) for each in widest], sorted(lines))
            if index + 1 >= (SAMPLES_WITH_JUMPS if sample["/jumps"] else SAMPLES):
                return

    def spreads(self, feed: int, standard: Standard) -> Iterator[spread.Spread]:
        return (leeway.spread for leeway in self._leeways(standard))

    def reviewed(self, row: Sequence[Array], standard: Standard) -> tuple[list[Array], list[Array | None]]:
        """A route's results, and what to hold them against. A value that says nothing is left out: one of a
        call that was never made, or one that came after other random numbers."""
        expected: list[Array | None] = list(self._expected)
        actual = list(row)
        if not self.whole or len(row) != len(expected):
            return actual, expected
        calls, line = map(int, row[-2:])
        states = (i for i, name in enumerate(self.names) if name.endswith(RANDOM_STATE))
        parted = [_call_of(self.names[i]) for i in states if not np.array_equal(row[i], self._expected[i])]
        random_from = min(filter(None, [self.facts.random_from, *parted]), default=calls + 1)
        for index, name in enumerate(self.names):
            wanted, call = self._expected[index], _call_of(name)
            is_missing = row[index].ndim == 9 and not row[index].size
            if call > calls or name.endswith(RANDOM_STATE) or (is_missing and call == calls and line):
                expected[index] = None
            elif is_missing and "grad" in name:
                actual[index] = np.zeros_like(wanted)  # No gradient and one of zeros train alike.
            elif call >= random_from:
                expected[index] = None if is_missing else np.ma.MaskedArray(wanted, True)
            elif (row[index].dtype, row[index].shape) == (wanted.dtype, wanted.shape):
                # The sign of a zero counts only where it changes a number.
                actual[index] = np.where((wanted == 0) & (row[index] == 0), wanted, row[index])
        if line and random_from > calls and not self._rounding_fails(line, standard):
            expected[-1] = np.array(0)
        return actual, expected

    def _rounding_fails(self, line: int, standard: Standard) -> bool:
        """A line that is no check itself may be where a script reports those that failed."""
        checks = filter(statements.is_check, statements.statements(self.source.text))
        is_check = any(check.lineno <= line <= (check.end_lineno or 0) for check in checks)
        return any(line in lines or (lines and not is_check) for _, lines in self._leeways(standard))

    def described(self, tensor: int, actual: Array | None, message: str) -> str:
        if self.whole and actual is not None and tensor == len(self.names) + 1:
            statement = [*self.source.text.split("\n"), ""][int(actual) - 1].strip()
            return f"the script fails only when it is compiled, at `{statement[:200]}`"
        return f"{self.output_names()[tensor]}: {message}"

    def with_feeds(self, feeds: Sequence[Feed]) -> "ScriptCase":
        raise Invalid("a script makes its own inputs")

    def reductions(self) -> Passes:
        return Passes([_drop_statements, _unwrap_blocks] if self.ask else [])

    def without(self, ops: Collection[str]) -> Iterator[Case]:
        return iter(())

    def files(self) -> Mapping[str, bytes]:
        *_, leeway = self._leeways(next(iter(self._drawn), STRICT))
        arrays = {f"value{i}": array for i, array in enumerate(self.values.values())}
        arrays |= {f"spread{i}": array for i, array in enumerate(leeway.spread) if array is not None}
        form = {
            "source": {**asdict(replace(self.source, neighbours={})), "text": ""},
            "names": list(self.values),
            "facts": self.facts._replace(neighbours={})._asdict(),
            "whole": self.whole,
            "lines": [line for line in range(self.source.text.count("\n") + 2) if line in leeway.lines],
        }
        stored = {TEXT_FILE: self.source.text.encode(), FACTS_FILE: json.dumps(form).encode()}
        return {**stored, ARRAYS_FILE: pack(arrays), **self._program.files}

    @classmethod
    def load(cls, files: Mapping[str, bytes]) -> "ScriptCase":
        form, arrays = json.loads(files[FACTS_FILE]), unpack(files[ARRAYS_FILE])
        beside = {
            name.removeprefix(f"{FOLDER}/"): files[name] for name in files if name.startswith(f"{FOLDER}/")
        }
        source = Source(**form["source"] | {"text": files[TEXT_FILE].decode(), "neighbours": beside})
        values = {name: arrays[f"value{index}"] for index, name in enumerate(form["names"])}
        case = cls(source, values, Facts(**form["facts"]), form["whole"])
        spreads = [arrays.get(f"spread{index}") for index in range(len(case.output_names()))]
        return replace(case, stored_leeway=Leeway(spreads, form["lines"]))


def _call_of(name: str) -> int:
    return int(name.partition(":")[0].removeprefix("call "))


def _attempt(search: Search, gone: Sequence[ast.stmt], *, keep_bodies: bool = False) -> bool:
    text = statements.without(search.case.source.text, gone, keep_bodies=keep_bodies)
    return search.attempt(search.case.edited, [text], text)


def _drop_statements(search: Search) -> None:
    search.sweep(lambda: statements.statements(search.case.source.text), lambda some: _attempt(search, some))


def _unwrap_blocks(search: Search) -> None:
    blocks = ast.If | ast.With | ast.Try | ast.For | ast.While
    for statement in statements.statements(search.case.source.text):
        if isinstance(statement, blocks) and _attempt(search, [statement], keep_bodies=True):
            return
