"""A case's operators by the names that the framework's users know them by."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from graphrift.cases.case import Case, Operation
from graphrift.cases.script.case import ScriptCase
from graphrift.emit import DIALECTS
from graphrift.reduction.cut import Dataflow

LONGEST_EXPRESSION = 24
INSIDE = " (in a body)"
THEN, AND = " → ", " and "

_SETTING_UP = re.compile(
    r"\.(?:compile|function|tensor|constant|rand\w*|ones|zeros|\w*seed|allclose|equal)$|testing|random"
)
_EQUATION = re.compile(r"[\w.]+(?:,[\w.]+)*->[\w.]*|(?<=equation=)[\w.]+(?:,[\w.]+)*")
# Calls that only bring an operand or a result into the form that the operator has.
_GLUE = {
    "transpose",
    "permute",
    "reshape",
    "cast",
    "to",
    "astype",
    "clone",
    "constant",
    "tensor",
    "stack",
    "squeeze",
}
# Keywords that make another operator of a call, and so are no attribute of ours.
_ANOTHER_OPERATOR = ("batch_dims",)
# Spellings that most readers would take for another operator.
_TWO_MEANINGS = {
    ("x[y]", "compress"): "x[mask]",
    ("tf.unique", "unique"): "tf.sort(tf.unique)",
    **{
        (name, op): f"{name}(condition)"
        for name in ("tf.where", "torch.where")
        for op in ("nonzero", "argwhere")
    },
}


def calls_of(case: Case) -> list[str]:
    """One for each operation, or a script's calls of its framework. They are read from the program."""
    operations = case.operations()
    if isinstance(case, ScriptCase):
        paths = re.findall(r"\b((?:torch|tf|F|nn)\.[\w.]+)\(", case.source.text)
        return [path for path in dict.fromkeys(paths) if not _SETTING_UP.search(path)]
    if not isinstance(case, Dataflow):
        return [operation.op for operation in operations]
    source = case.program().source
    is_model = DIALECTS[case.dialect].onnx_model
    names = [_onnx_name(each, source) for each in operations] if is_model else _python_names(case, source)
    outer = {name for node in case.whole.nodes for name in node.results}
    has_bodies = case.whole.has_bodies
    names = _with_dtypes(names, case)
    return [
        _with_equation(name, each) + INSIDE * (has_bodies and outer.isdisjoint(each.outputs))
        for name, each in zip(names, operations)
    ]


def chain(names: Sequence[str], graph: Mapping[str, Any]) -> str:
    """If they are those of all of a finding's `graph`, only one that reads a result follows an arrow."""
    operations = graph.get("operations", ())
    computed = {name for each in operations for name in each["outputs"]}
    # A body reads through its parameters.
    is_whole = len(names) == len(operations) and not any(INSIDE in name for name in names)
    text = ""
    for place, name in enumerate(names):
        is_apart = is_whole and computed.isdisjoint(operations[place]["inputs"])
        text += (AND if is_apart else THEN) * bool(place) + name
    return text


def _with_dtypes(names: list[str], case: Case) -> list[str]:
    """What a chain of casts goes through is all that it is about."""
    operations, types = case.operations(), case.value_types()
    if sum(each.op == "cast" for each in operations) < 2:
        return names
    made = (
        re.match(r"\w+", types.get(each.outputs[0], "")) if each.op == "cast" else None for each in operations
    )
    return [f"{name}({dtype[0]})" if dtype else name for name, dtype in zip(names, made)]


def _with_equation(name: str, operation: Operation) -> str:
    """An einsum is as many operators as there are equations."""
    equation = _EQUATION.search(operation.detail) if operation.op == "einsum" else None
    return f'{name}("{equation[0]}")' if equation else name


def _python_names(case: Case, source: str) -> list[str]:
    operations = case.operations()
    values = {
        name.id: statement.value
        for statement in ast.walk(ast.parse(source))
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        for name in ast.walk(target)
        if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
    }
    of_the_graph = {name for operation in operations for name in (*operation.inputs, *operation.outputs)}
    names = [_python_name(operation, values, of_the_graph) for operation in operations]
    names = [re.sub(r"\bTensor(?=\.)", DIALECTS[case.dialect].tensor_class, name) for name in names]
    return [_TWO_MEANINGS.get((name, each.op), name) for name, each in zip(names, operations)]


def _onnx_name(operation: Operation, source: str) -> str:
    own = operation.op.title().replace("_", "") if operation.op.islower() else operation.op
    for output in map(re.escape, operation.outputs):
        if found := re.search(
            rf'(?m)^ *(?:\[[^]\n]*\] )?(?:[^=\n]*, )?"?{output}"?(?:, [^=\n]*)? = ([\w.]+)([^\n]*)', source
        ):
            # The last node of a spelling in several steps reads one of its temporaries.
            operands = found[2].partition(")")[0].rpartition("(")[2]
            steps = set(re.findall(r"\bt\d+\b", operands)).difference(operation.inputs)
            is_another = steps and _likeness(found[1], own) <= 0
            is_square = found[1] == "Mul" and len(set(operands.split(", "))) == 1
            return f"{own} (written out)" if is_another else found[1] + "(x, x)" * is_square
    return own


def _python_name(operation: Operation, values: Mapping[str, ast.expr], of_the_graph: set[str]) -> str:
    """A spelling may take several calls and statements. The call most like the operator stands for it."""
    if operation.op == "gradient":
        return "backward"
    spelling = [values[name] for name in operation.outputs if name in values]
    for value in spelling:  # It grows by the temporaries that it reads.
        read = {each.id for each in ast.walk(value) if isinstance(each, ast.Name)} - of_the_graph
        spelling += [values[name] for name in sorted(read & values.keys()) if values[name] not in spelling]
    names = [name for value in spelling for name in _names(value, operation)]
    best = max(names, key=lambda name: _likeness(name, operation.op), default=operation.op)
    unlike = {name for name in names if _likeness(name, operation.op) == 0}
    if best in unlike and len(unlike) > 1 and len(spelling) > 1 and operation.op not in best:
        return f"{operation.op} (written out)"
    keywords = (each for value in spelling for each in ast.walk(value) if isinstance(each, ast.keyword))
    if mode := next((ast.unparse(each) for each in keywords if each.arg in _ANOTHER_OPERATOR), None):
        return f"{best}({mode})"
    # A call around it that the operator's name has too is no glue, as the log in a reduce_log_sum.
    missing = set(operation.op.split("_")) - set(re.split(r"[._]", best)) - _GLUE
    around = (name for name in names[: names.index(best) if names else 0] if name.split(".")[-1] in missing)
    return next((f"{name}({best})" for name in around), best)


def _likeness(name: str, op: str) -> float:
    likeness = SequenceMatcher(None, name.rpartition(".")[2].lower(), op.rpartition(".")[2].lower()).ratio()
    return likeness if likeness > 0.6 else -(name.rpartition(".")[2] in _GLUE)


def _names(value: ast.expr, operation: Operation) -> Iterator[str]:
    """The outermost first."""
    calls = [each for each in ast.walk(value) if isinstance(each, ast.Call)]
    is_operator = isinstance(value, ast.BinOp | ast.UnaryOp | ast.Compare)
    if is_operator or (isinstance(value, ast.Subscript) and not isinstance(value.value, ast.Call)):
        letters = dict(zip(dict.fromkeys(operation.inputs), "xyzw"))
        text = re.sub(r"(?:self\.)?\b([a-z]\w*)", lambda m: letters.get(m[1], m[0]), ast.unparse(value))
        if len(text) <= LONGEST_EXPRESSION and not re.search(r"\bt\d+\b", text):  # A temporary says nothing.
            yield text
        elif not is_operator:
            yield "x[...]"
    for call in calls:
        path = ast.unparse(call.func)
        is_dotted = re.fullmatch(r"[\w.]+", path) and not path.startswith("self.")
        if is_dotted and path.partition(".")[0] not in operation.inputs:
            yield (
                path.replace("torch.nn.functional.", "F.").removeprefix("torch.ops.").removesuffix(".default")
            )
        elif isinstance(call.func, ast.Attribute):
            yield f"Tensor.{call.func.attr}" if ".at[" not in path else f"x.at[...].{call.func.attr}"
