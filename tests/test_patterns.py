"""No regular expression of the package can take exponential time.

Backtracking is exponential exactly when some text leads from a position of the pattern back to that position
in two ways. That is decided on the pattern's automaton, so nothing here is timed.
"""

import ast
import importlib
import re
from collections import defaultdict
from pathlib import Path
from re import _compiler, _parser

import pytest

import graphrift
from graphrift.routes import BUILT_IN

ROOT = Path(graphrift.__file__).parent
ALPHABET = [*map(chr, range(128)), "é", "…", "“"]
FUNCTIONS = ("compile", "search", "match", "fullmatch", "sub", "subn", "findall", "finditer", "split")


class Automaton:
    """A position for each character class, and an edge for each way in which one can follow another."""

    def __init__(self, pattern, flags):
        tree = _parser.parse(pattern, flags)
        self.state, self.classes, self.edges = tree.state, [], defaultdict(list)
        self.sequence(tree)

    def link(self, lasts, firsts):
        for last, barred in lasts:
            self.edges[last] += [(first, self.classes[first] - barred) for first in firsts]

    def sequence(self, items):
        """Whether it can be empty, its first positions, and its last with what cannot follow each."""
        empty, firsts, lasts = True, [], []
        for item in items:
            can_be_empty, starts, ends = self.item(*item)
            self.link(lasts, starts)
            firsts += starts * empty
            lasts = [*ends, *lasts * can_be_empty]
            empty &= can_be_empty
        return empty, firsts, lasts

    def item(self, op, value):
        name = str(op)
        if name in ("LITERAL", "NOT_LITERAL", "ANY", "IN"):
            one = _compiler.compile(_parser.SubPattern(self.state, [(op, value)]))
            self.classes.append(frozenset(filter(one.match, ALPHABET)))
            return False, [len(self.classes) - 1], [(len(self.classes) - 1, frozenset())]
        if name == "SUBPATTERN":
            return self.sequence(value[-1])
        if name == "BRANCH":
            empties, firsts, lasts = zip(*map(self.sequence, value[1]))
            return any(empties), [p for part in firsts for p in part], [p for part in lasts for p in part]
        if name.endswith("REPEAT"):
            least, most, body = value
            empty, firsts, lasts = self.sequence(body)
            if name == "POSSESSIVE_REPEAT":
                # It is never entered again, and leaves none of its characters to what follows.
                if len(body) == len(firsts) == 1 and lasts[0][0] == firsts[0] and most > 1:
                    self.link(lasts, firsts)
                    lasts = [(firsts[0], self.classes[firsts[0]])]
            elif most > 8:
                self.link(lasts, firsts)
            return empty or not least, firsts, lasts
        if name == "ATOMIC_GROUP":
            return self.sequence(value)
        if name.startswith("ASSERT"):
            self.sequence(value[1])
        at_end = str(value) == "AT_END" and not self.state.flags & re.MULTILINE
        return not at_end, [], []

    def has_two_ways_back(self, start):
        waiting, seen = [(start, start, False)], set()
        while waiting:
            one, other, parted = waiting.pop()
            for i, (first, these) in enumerate(self.edges[one]):
                for j, (second, those) in enumerate(self.edges[other]):
                    step = first, second, parted or i != j
                    if step not in seen and not these.isdisjoint(those):
                        seen.add(step)
                        waiting.append(step)
        return (start, start, True) in seen


def is_exponential(pattern, flags=0):
    automaton = Automaton(pattern, flags)
    loops = {first for last, edges in automaton.edges.items() for first, _ in edges if first <= last}
    return any(map(automaton.has_two_ways_back, loops))


def compiled_in(value):
    if isinstance(value, re.Pattern):
        yield value.pattern, value.flags
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from compiled_in(item)


def patterns_of(path):
    """Those written in a call, those that the module keeps, and the raw strings of its tables."""
    source = path.read_text()
    if not re.search(r"\bre\.\w|\br[f]?[\"']", source):
        return
    lines, kept = source.encode().split(b"\n"), False
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and lines[node.lineno - 1][node.col_offset :].startswith(b'r"'):
            yield node.value, 0
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in [f"re.{name}" for name in FUNCTIONS]:
            if isinstance(pattern := node.args[0], ast.Constant) and "VERBOSE" not in ast.unparse(node):
                yield pattern.value, re.DOTALL if "DOTALL" in ast.unparse(node) else 0
            else:
                kept |= node.func.attr == "compile"
    if kept:
        module = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        yield from compiled_in(vars(importlib.import_module(module)))


def every_pattern():
    found = {pattern: path.name for path in ROOT.rglob("*.py") for pattern in patterns_of(path)}
    for route in BUILT_IN.values():
        for stage in (*route.stages({}), *route.baseline.stages):
            found |= {
                (text, re.DOTALL): route.name for text in (*stage.refusals, *stage.headlines, stage.cause)
            }
    for (pattern, flags), place in found.items():
        try:
            re.compile(pattern, flags)
        except re.error:
            continue  # A replacement, or a piece of a pattern.
        if isinstance(pattern, str):
            yield pattern, flags, place


@pytest.mark.parametrize(
    ("pattern", "verdict"),
    [
        (r"\s*(#.*\s*)*node", True),
        (r"(?s)(<!--.*?-->\s*)*<html", True),
        (r"\[(?:[,_]|unk_*)*\]", True),
        (r"(a+)+b", True),
        (r"\s*(#.*\n)*node", False),
        (r"(?:/\w++)*x", False),
        (r"(?:#.*\s*)*+x", False),
    ],
)
def test_the_check_tells_the_two_kinds_apart(pattern, verdict):
    assert is_exponential(pattern) == verdict


def test_no_pattern_is_exponential():
    patterns = list(every_pattern())
    assert len(patterns) > 200
    assert [(place, pattern) for pattern, flags, place in patterns if is_exponential(pattern, flags)] == []
