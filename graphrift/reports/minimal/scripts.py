"""A user's reduced script, with what it takes to make it fail by itself."""

import ast
import re
import textwrap
from collections.abc import Iterator
from itertools import count

from graphrift.cases.script.case import ScriptCase
from graphrift.cases.script.source import FOLDER
from graphrift.oracles.judge import prepared
from graphrift.reports.formatting import formatted
from graphrift.reports.minimal.trees import Block, assignment, rewritten
from graphrift.triage.diagnosis import Diagnosis

_ENTRIES = {"torch": "torch.compile", "tf": "tf.function"}
_IMPORTS = {"torch": ["import torch"], "tf": ["import numpy as np", "import tensorflow as tf"]}

_VALUES = {
    "torch": "[x for x in locals().values() if isinstance(x, (torch.Tensor, tuple, list, int, float))]",
    "tf": "tf.nest.flatten([x for x in locals().values() if tf.is_tensor(x) or isinstance(x, tuple | list)])",
}
_GRADIENTS = {
    "torch": """\
leaves = [x.parameters() if isinstance(x, torch.nn.Module) else [x] for x in list(locals().values())]
return [x.grad for some in leaves for x in some if torch.is_tensor(x) and x.is_leaf]"""
}
_SEEDS = {"torch": "torch.manual_seed({})", "tf": "tf.random.set_seed({})"}
_TWICE = {
    "torch": """\
with torch.compiler.set_stance("force_eager"):
    expected = run()
actual = run()
torch.testing.assert_close(actual, expected, equal_nan=True)""",
    "tf": """\
actual = run()
tf.config.run_functions_eagerly(True)
expected = run()
for a, e in zip(actual, expected):
    np.testing.assert_allclose(a, e, rtol=1e-4, atol=1e-5, strict=True)""",
}
_EACH_CALL = {
    "torch": '''\
def checked(f=None, *, compile=torch.compile, **options):
    """torch.compile, with each call and its arguments held against eager's."""
    if f is None:
        return functools.partial(checked, **options)
    compiled = compile(f, **options)

    def call(*args):
        eager, copies = copy.deepcopy((f, args))
        expected, actual = (eager(*copies), copies), (compiled(*args), args)
        torch.testing.assert_close(actual, expected, equal_nan=True)
        return actual[0]

    return call'''
}


def variants(diagnosis: Diagnosis, case: ScriptCase) -> Iterator[tuple[str, bool]]:
    """As it is; run twice, with its variables compared; and with each compiled call compared.

    Each comes with whether it relies on the script's own checks.
    """
    source, mismatch = case.source, diagnosis.verdict.mismatch
    entry, seeds = _ENTRIES[source.dialect], _seeds(case)
    body = ast.parse(source.text).body
    imports = [ast.unparse(each) for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
    rest = [each for each in body if not isinstance(each, ast.Import | ast.ImportFrom)]
    start = [
        f'sys.path.insert(0, os.path.join(os.path.dirname(__file__), "{FOLDER}"))',
        "os.chdir(sys.path[0])",
    ]
    imports = [*["import os", "import sys", *start] * bool(source.neighbours), *imports]
    keywords = _keywords(diagnosis, entry)
    setup = [f"{entry} = functools.partial({entry}, {keywords})"] * bool(keywords)

    def script(*lines: str) -> str:
        text = "\n".join([*setup, *lines])
        standard = [
            f"import {name}"
            for name in ("copy", "functools", "random")
            if re.search(rf"(?<![\w.]){name}\.", text)
        ]
        own = [line for line in _IMPORTS[source.dialect] if f"{line.split()[-1]}." in text]
        first = [line for line in imports if line.startswith("from __future__")]
        return formatted("\n".join([*dict.fromkeys([*first, *standard, *imports, *own]), "", text, ""]))

    if mismatch is None or "assert" in source.text:
        yield script(*seeds, *map(ast.unparse, rest)), True
    if mismatch is None:
        return
    wants_gradients = "grad" in case.output_names()[mismatch.tensor]
    ending = (wants_gradients and _GRADIENTS.get(source.dialect)) or f"return {_VALUES[source.dialect]}"
    inner = "\n".join(
        [
            *seeds,
            *map(ast.unparse, _as_function_body(ast.parse(ast.unparse(ast.Module(rest, []))).body)),
            ending,
        ]
    )
    yield script("def run():", textwrap.indent(inner, "    "), _TWICE[source.dialect]), False
    if checker := _EACH_CALL.get(source.dialect):
        yield script(checker, *seeds, *(ast.unparse(each).replace(entry, "checked") for each in rest)), False


def _seeds(case: ScriptCase) -> list[str]:
    text, seed = case.source.text, int(case.source.seed)
    own = re.search(r"rand|nn\.[A-Z]|keras", text) and not re.search(r"manual_seed|set_seed", text)
    seeds = [_SEEDS[case.dialect].format(seed)] * bool(own)
    seeds += [f"np.random.seed({seed})"] * ("np.random." in text)
    return seeds + [f"random.seed({seed})"] * bool(re.search(r"(?<![\w.])random\.", text))


def _keywords(diagnosis: Diagnosis, entry: str) -> str:
    """Those that the route gives to the compiler, and the script does not."""
    trial = diagnosis.trial
    stages = prepared(trial.program, trial.route.stages(trial.options))
    trees = (
        ast.parse(textwrap.dedent((stage.plain or stage).code)) for stage in stages if not stage.bookkeeping
    )
    calls = [
        x
        for tree in trees
        for x in ast.walk(tree)
        if isinstance(x, ast.Call) and ast.unparse(x.func) == entry
    ]
    given = [
        each for call in calls for each in call.keywords if each.arg not in ("autograph", "input_signature")
    ]
    return ", ".join(ast.unparse(each) for each in given if str(each.arg) not in trial.case.source.text)  # type: ignore[attr-defined]


def _as_function_body(block: Block) -> Block:
    """Its globals become the function's variables, and what it prints or discards is kept in some."""
    numbers = count(1)

    def kept(statements: Block) -> Block:
        for place, statement in enumerate(statements):
            match statement:
                case ast.Expr(ast.Call(ast.Name("print"), printed)):
                    values = [x for x in printed if not isinstance(x, ast.Constant | ast.JoinedStr)]
                    statements[place] = assignment(f"printed{next(numbers)}", ast.List(values, ast.Load()))
                case ast.Expr(ast.Call() as call):
                    statements[place] = assignment(f"result{next(numbers)}", call)
                case ast.If(body=inner) | ast.With(body=inner) | ast.For(body=inner):
                    kept(inner)
        return statements

    return [
        rewritten(each, lambda x: ast.Nonlocal(x.names) if isinstance(x, ast.Global) else None)
        for each in kept(block)
    ]
