"""What a stored torch or TensorFlow graph may not do, beyond what `source` refuses to spell."""

import re

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import Graph, map_leaves
from graphrift.cases.eager.source import is_allowed
from graphrift.ir.types import require

# A line as protobuf's printer writes it. The parser takes much more, in which an operator could hide.
_LINE = re.compile(r' *(?:\w+ \{|\}|(\w+): ("(?:[^"\\]|\\.)*"|[-+.\w]+))?', re.ASCII)
_RAW_OP = re.compile(r"_?([A-Z]\w*)")
_RAW_OPS = "tf.raw_ops."


def confine(case: EagerCase) -> None:
    _confine(case.graph)
    for region in case.graph.regions.values():
        _confine_text(region.text)


def _confine(graph: Graph) -> None:
    """A name that nothing defines would be one of Python's own, such as `eval`."""
    defined = {*graph.inputs, *graph.constants}
    for node in graph.nodes:
        for name in node.reads:
            require(name in defined, f"{node.name!a} reads {name!a}, which is not defined")
        defined.add(node.name)
        if node.op.startswith(_RAW_OPS):
            map_leaves([*node.args, *node.kwargs.values()], _confine_callee)
    for name in graph.outputs:
        require(name in defined, f"the output {name!a} is not defined")
    for body in graph.bodies.values():
        _confine(body)


def _confine_callee(name: object) -> None:
    """Where TensorFlow takes the name of a function, it takes that of an operator too."""
    text = name.decode(errors="replace") if isinstance(name, bytes) else name
    if isinstance(text, str) and (match := _RAW_OP.fullmatch(text)):
        require(is_allowed(_RAW_OPS + match[1]), f"the operator {text!a} is not allowed")


def _confine_text(text: str) -> None:
    blocks: list[str] = []
    for line in text.split("\n"):
        match = _LINE.fullmatch(line)
        require(match, f"a subgraph has the line {line[:80]!a}, which graphrift did not write")
        field, value = match.groups() if match else (None, "")
        if field in ("op", "gradient_func") or (field == "name" and blocks[-1:] == ["func"]):
            require("\\" not in value, f"the operator {value[:80]!a} is not allowed")
            _confine_callee(value.strip('"'))
        elif line.endswith("{"):
            blocks.append(line.split()[0])
        elif line.strip() == "}":
            del blocks[-1:]
