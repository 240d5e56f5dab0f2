"""What triggers a failure, in words. Each condition has a key, and the first keys say the most."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from graphrift.cases.case import Operation
from graphrift.emit.rewrites import PYTHON, effects, kinds, steps
from graphrift.routes.route import OFF, Options
from graphrift.routes.tracker import Tracker

OPTION = "option "
FAILS, RIGHT = "fails", "is right"
MOST_PASSES = 4
SECOND_USE = "when an intermediate result has a second use"
STEERING = ("bool", "int64", "int32")
"""The dtypes of conditions and indices."""
ORDER = (
    "dtype", "values", "quotient", "zero", "small", "result", "negative", "integer", "index", "empty",
    "selection", "rank", "scalar", "inner axis", "body", "order", "symbolic", "calls", OPTION, "shared",
    "second use", "spelling", "attribute", "number", "size", "given", "constant", "fraction", "opset",
    "listed", "omitted",
)  # fmt: skip

_TYPE = re.compile(r"(const )?(\w+)\[([^\]]*)\]$")
_AROUND = {
    **{kind: f"under torch.func.{kind}" for kind in steps.TRANSFORMS},
    **{kind: f"inside a {kind.replace('-', ' ')}" for kind in steps.PYTHON},
    **{kind: f"beside a Python side effect ({kind})" for kind in effects.EFFECTS},
    "autograd-function": "inside an autograd.Function",
    "checkpoint": "under activation checkpointing",
    "graph-break": "before a graph break",
    "nested-break": "with a graph break in a nested call",
    "disabled": "under torch.compiler.disable",
    "factory": "in a model that a function defines",
    "aliases": "as to which tensors share memory",
    "requires-grad": "when an input requires grad",
    "other-sizes": "after calls with other sizes",
    "other-strides": "after a call with other strides",
    "other-dtypes": "after a call with another dtype",
    "changing-float": "when a Python float changes between calls",
    "changing-integer": "when a Python int changes between calls",
    "size-arithmetic": "with a number that is computed from a size",
}


def remaining(
    operations: Sequence[Operation],
    types: Mapping[str, str],
    outputs: Sequence[str],
    options: Options,
    values: Sequence[str],
    tracker: Tracker,
) -> dict[str, str]:
    """What is unusual in a reduced case. The reducer has tried the usual in the place of each."""
    found = {name: match for name, text in types.items() if (match := _TYPE.search(text))}
    computed = {name for operation in operations for name in operation.outputs}
    # Operands after the first are often axes, shapes or placeholders, which are no data.
    data = [found[name] for each in operations for name in (*each.inputs[:1], *each.outputs) if name in found]
    fed = [match for name, match in found.items() if name not in computed and not match[1]]
    conditions = {}
    # Conditions are booleans and indices are integers, whatever the bug. As data, they go in and come out.
    through = {match[2] for match in fed} & {found[name][2] for name in outputs if name in found}
    leaves = [match for name, match in found.items() if name not in computed]
    dtypes = dict.fromkeys(match[2] for match in (*data, *leaves))
    if unusual := [
        each for each in dtypes if each != "float32" and (each in through or each not in STEERING)
    ]:
        conditions["dtype"] = f"for {' and '.join(unusual[:2])}"
    if values:
        conditions["values"] = " and ".join(
            each if each.startswith("for ") else f"for values {each}" for each in values
        )
    if any("0" in re.split(r", ?", match[3]) for match in (*data, *fed)):
        conditions["empty"] = "with an empty tensor"
    if any(re.search(r"[^\d, ]", match[3]) for match in fed):
        conditions["symbolic"] = "with a dynamic size"
    conditions |= {
        OPTION + name: option_words(name, value, tracker) for name, value in options.items() if name != OFF
    }
    # A backward pass starts from the outputs, and is no second use of them.
    uses = [*outputs, *(name for each in operations if each.op != "gradient" for name in set(each.inputs))]
    if len(outputs) > 1 and any(uses.count(name) > 1 for name in computed):
        conditions["second use"] = SECOND_USE
    return conditions


def option_words(name: str, value: Any, tracker: Tracker) -> str:
    if name == PYTHON:
        return ", ".join(_AROUND.get(kind, f"with {kind}") for kind in kinds(value))
    setting = f"{name}={' and '.join(map(str, value)) if isinstance(value, list) else value}"
    usual = {
        "opset": f"at opset {value}",
        "opt_in": "with opt-in passes",
        "infer_shapes": "after shape inference",
    }
    return _worded(setting, tracker, usual.get(name, f"with {setting}"))


def without_option(name: str, value: Any, usual: Any, tracker: Tracker) -> str:
    """The words for its default, which is `usual`."""
    if name == PYTHON:
        return "in its values" if kinds(value) == ("aliases",) else "without the Python around the graph"
    if isinstance(usual, str | int) and not isinstance(usual, bool):
        return option_words(name, usual, tracker)
    first, _, rest = option_words(name, value, tracker).partition(" ")
    opposite = {"with": "without", "after": "without", "without": "with"}.get(first)
    return f"{opposite} {rest}" if opposite else f"without {name}={value}"


def joined(phrases: Sequence[str]) -> str:
    """Two that start with the same word share it, but a model or an output pairs with nothing."""
    text = previous = ""
    for phrase in phrases:
        first, _, rest = phrase.partition(" ")
        shares = first == previous and not phrase.startswith(("in a model", "for its "))
        text, previous = f"{text} and {rest}" if shares else f"{text} {phrase}", first
    return text.strip()


def blame_words(passes: Sequence[str], symptom: str, tracker: Tracker) -> str:
    if len(passes) > MOST_PASSES:  # Such a cure only moves what lies in memory.
        return ""
    plain = [name for name in passes if _worded(name, tracker, name) == name]
    words = [_worded(name, tracker, name) for name in passes if name not in plain]
    words += [f"{'in' if symptom in ('crash', 'hang') else 'after'} {' and '.join(plain)}"] * bool(plain)
    return " and ".join(filter(None, words))


def _worded(text: str, tracker: Tracker, otherwise: str) -> str:
    matches = ((re.fullmatch(pattern, text), words) for pattern, words in tracker.wording.items())
    return next((match.expand(words) for match, words in matches if match), otherwise)


def ordered(conditions: Mapping[str, str]) -> Iterator[str]:
    for start in ORDER:
        yield from (words for key, words in conditions.items() if key.startswith(start) and words)
