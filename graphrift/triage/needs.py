"""What a failure needs besides its operators.

The reducer tries the usual dtype, ordinary values, fixed sizes and default options. Whatever is still
unusual in a reduced case therefore matters, and tells its bug from another on the same operators.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from graphrift.cases.case import Operation
from graphrift.emit.rewrites import PYTHON, kinds
from graphrift.ir.types import NUMPY
from graphrift.ops import REGISTRY
from graphrift.oracles.verdict import Trial
from graphrift.reduction.hard_values import hard_values
from graphrift.routes.route import OFF, Options

_TYPE = re.compile(r"(\w+)\[([^\]]*)\]$")
_WORD_ATTRIBUTE = re.compile(r"\b(\w+)=['\"]?([A-Za-z_]\w*)['\"]?(?:,|$)")

# Python's own words, which are the same for every slip of that sort in a function.
_VAGUE = re.compile(
    r"(?:AssertionError:?|IndexError: .* out of range|KeyError: (?:'_'|N)|StopIteration:?) @ "
)


def needs_of_trial(trial: Trial) -> tuple[str, ...]:
    needs = needs_of_graph(trial.case.operations(), trial.case.value_types(), trial.options)
    return tuple(sorted({*needs, *(f"value={hard.key}" for hard in hard_values(trial.case))}))


def needs_of_graph(
    operations: Sequence[Operation], types: Mapping[str, str], options: Options
) -> tuple[str, ...]:
    """It reads no more than a finding's record holds, so records that predate `needs` have them too."""
    needs = {f"{name}={value}" for name, value in options.items() if name not in (OFF, PYTHON)}
    needs |= {f"{PYTHON}={kind}" for kind in kinds(options.get(PYTHON))}
    needs |= {f"several {op}" for op, count in Counter(each.op for each in operations).items() if count > 1}
    computed = {name for operation in operations for name in operation.outputs}
    for operation in operations:
        needs.update(_unusual_attributes(operation))
        for name in (*operation.inputs, *operation.outputs):
            if not (type_ := _TYPE.search(types.get(name, ""))):
                continue
            dtype, sizes = type_[1], re.findall(r"[^, ]+", type_[2])
            # Axes and indices are int64 operands in one format and attributes in another.
            if dtype != "float32" and (dtype != "int64" or name == next(iter(operation.inputs), "")):
                needs.add(dtype)
            if name not in computed and not all(size.isdigit() for size in sizes):
                needs.add("symbolic")
            if "0" in sizes:
                needs.add("empty")
    return tuple(sorted(needs))


def _unusual_attributes(operation: Operation) -> Iterator[str]:
    """Those that select a mode by a word. Numbers follow the shapes, and differ by format."""
    defaults = REGISTRY[operation.op].defaults if operation.op in REGISTRY else {}
    for name, word in _WORD_ATTRIBUTE.findall(operation.detail):
        usual = defaults.get(name)
        if isinstance(usual, str) and word != usual and word not in NUMPY:
            yield f"{operation.op} with {name}"


def needs_of_error(error: str, traceback: str) -> tuple[str, ...]:
    """The statement that raised, if the message says nothing of its own."""
    statements = re.findall(r'^  File "[^\n]*\n    (\S[^\n]*)', traceback, re.MULTILINE)
    return (f"at {statements[-1][:120]}",) if statements and _VAGUE.match(error) else ()
