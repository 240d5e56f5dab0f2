"""A diagnosis as a short script: its model, its baseline and its route's stages, folded for its feeds."""

import ast
import keyword
import re
import textwrap
from collections.abc import Sequence

from graphrift.cases.case import Case
from graphrift.emit.literals import long_string, numpy_array
from graphrift.oracles.compare import Mismatch
from graphrift.oracles.judge import prepared
from graphrift.reduction.cut import Dataflow
from graphrift.reports.formatting import WIDTH, formatted
from graphrift.reports.minimal import idioms
from graphrift.reports.minimal.folding import Script
from graphrift.reports.minimal.trees import DEFINITIONS, Block, bound, rewritten, variable
from graphrift.reports.repro import assertions, feed_literals, filled_heap, import_lines, wrong_input
from graphrift.routes.route import Stage
from graphrift.triage.diagnosis import Diagnosis
from graphrift.triage.pytorch_bar import fails_by_default

PLAIN, FOLDED, LITERAL = "plain", "folded", "literal"
"""With the stages' plain forms and the frameworks' idioms; with the stages that ran; and not folded."""

MANY_NUMBERS = 8
_FEED = "the_feed"
"""It is `feed` in the end, unless a loop of that name is left."""


def written(diagnosis: Diagnosis, form: str) -> str:
    trial, verdict, mismatch = diagnosis.trial, diagnosis.verdict, diagnosis.verdict.mismatch
    program, plain = trial.program, form == PLAIN
    stages = _shown(_up_to_the_failure(diagnosis, plain), plain)
    baseline = (
        _shown(prepared(program, verdict.witness.stages)[len(program.preparation) :], plain)
        if verdict.witness and mismatch
        else []
    )
    definitions = "\n".join(dict.fromkeys(stage.definitions for stage in (*baseline, *stages)))
    place = wrong_input(diagnosis)
    stateful = not plain or bool(place) or _has_effects(trial.case)

    taken = _names(program.source, inside=False) | _names(
        "\n".join([definitions, *map(_code, (*baseline, *stages))])
    )
    feeds = _Feeds(trial.case, mismatch.feed + 1 if mismatch else None, taken)
    lines = [program.source, definitions, f"model = {program.model}", *feeds.lines]
    if baseline and mismatch:
        lines += feeds.copied() if stateful else feeds.only(mismatch.feed)
        lines += [*map(_code, baseline), f"expected = {_compared(mismatch, place, stateful, plain)}"]
        lines += [f"model = {program.model}"] * (not plain or (stateful and "def __init__" in program.source))
    elif mismatch and mismatch.expected is not None:
        lines.append(f"expected = {numpy_array(mismatch.expected)}")
    lines.append(feeds.whole)
    if verdict.symptom == "hang":
        lines.append(f"faulthandler.dump_traceback_later({trial.route.timeout:g}, exit=True)")
    lines += map(_code, stages)
    if mismatch:
        lines.append(f"actual = {_compared(mismatch, place, True, plain)}")

    block = _parsed("\n".join(lines))
    if form != LITERAL:
        needed = {"results", *(() if mismatch else _assigned_by(stages[-1:]))}
        block = _folded(Script(block, idioms.COMPARED, needed), plain)
    check = _check(mismatch, verdict.symptom, block, plain) if mismatch else []
    body = "\n".join([*map(ast.unparse, block), *check])
    if "feed" not in {name for statement in block for name in bound(statement)}:
        body = re.sub(rf"\b{_FEED}(?=(?:_\d+)?\b)", "feed", body)
    imports = [*program.imports, *(line for stage in (*baseline, *stages) for line in stage.imports)]
    return finished(imports, filled_heap(diagnosis) + body)


def finished(imports: Sequence[str], body: str) -> str:
    """With the imports that it needs, and laid out."""
    body = "HERE = Path(__file__).parent\n" * bool(re.search(r"\bHERE\b", body)) + body
    used = [line for line in ("import numpy as np", *imports) if _is_used(line, body)]
    return formatted(f"{import_lines(used, body)}\n\n{body}\n")


def _is_used(line: str, body: str) -> bool:
    last = ast.parse(line).body[-1]
    names = [alias.asname or alias.name for alias in getattr(last, "names", ())]
    registers = line.startswith("import torch") and "torch.ops." in body
    return not names or registers or any(re.search(rf"(?<![\w.]){re.escape(name)}\b", body) for name in names)


def _up_to_the_failure(diagnosis: Diagnosis, plain: bool) -> Sequence[Stage]:
    """Of the stages that only check, one that did not fail has nothing to say."""
    trial, failure = diagnosis.trial, diagnosis.verdict.failure
    defaults = diagnosis.nearby.defaults if plain and diagnosis.nearby else {}
    stages = prepared(trial.program, trial.route.stages({**defaults, **trial.options}))
    end = len(stages) if failure is None or failure.stage is None else failure.stage
    earlier = [
        stage
        for stage in stages[:end]
        if stage.symptom == "crash" or _assigned_by([stage]) & {"results", "model"}
    ]
    return [*earlier, *stages[end : end + 1]]


def _shown(stages: Sequence[Stage], plain: bool) -> list[Stage]:
    chosen = (stage.plain or stage if plain else stage for stage in stages if not stage.bookkeeping)
    return [stage for stage in chosen if stage.code.strip() or stage.definitions]


def _code(stage: Stage) -> str:
    return textwrap.dedent(stage.code).strip("\n")


def _assigned_by(stages: Sequence[Stage]) -> set[str]:
    return {name for stage in stages for name in bound(ast.parse(_code(stage)))}


def _has_effects(case: Case) -> bool:
    return not isinstance(case, Dataflow) or any(node.effect for node in case.whole.nodes)


def _names(text: str, inside: bool = True) -> set[str]:
    tree = ast.parse(text)
    return bound(tree) | {each.id for each in ast.walk(tree) if inside and isinstance(each, ast.Name)}


class _Feeds:
    """Each input is a variable, by its own name where that is free."""

    def __init__(self, case: Case, count: int | None, taken: set[str]) -> None:
        taken = taken | {"model", "feed", "feeds", "f", "np", "os", "torch", "tf", "onnx", *idioms.COMPARED}
        literals = feed_literals(case.feeds)[0][:count]
        self.lines: list[str] = []
        self._variables: dict[str, dict[str, str]] = {}
        for number, feed in enumerate(literals, 1):
            suffix = f"_{number}" * (len(literals) > 1)
            variables = self._variables[f"{_FEED}{suffix}"] = {}
            for place, (name, literal) in enumerate(feed.items()):
                is_free = (
                    re.fullmatch(r"[a-z]\w*", name, re.ASCII)
                    and name not in taken
                    and not keyword.iskeyword(name)
                )
                variables[name] = (name if is_free else f"input{place}") + suffix
                self.lines.append(f"{variables[name]} = {literal}")
            self.lines.append(f"{_FEED}{suffix} = {_dictionary(variables)}")
        self.whole = f"feeds = [{', '.join(self._variables)}]"

    def only(self, feed: int) -> list[str]:
        return [f"feeds = [{list(self._variables)[feed]}]"]

    def copied(self) -> list[str]:
        copies = [f"{x}_copy = {x}.copy()" for feed in self._variables.values() for x in feed.values()]
        feeds = [_dictionary(feed, "_copy") for feed in self._variables.values()]
        return [*copies, f"feeds = [{', '.join(feeds)}]"]


def _dictionary(variables: dict[str, str], suffix: str = "") -> str:
    return "{" + ", ".join(f"{name!r}: {x}{suffix}" for name, x in variables.items()) + "}"


def _compared(mismatch: Mismatch, place: str, every_feed: bool, plain: bool) -> str:
    result = f"results[{mismatch.feed if every_feed else 0}]"
    if place or mismatch.expected is None:
        return f"feeds{place}" if place else result
    return f"{result}[{mismatch.tensor}]" if plain else f"np.asarray({result}[{mismatch.tensor}])"


def _parsed(text: str) -> Block:
    """Long literals become names that are their own text, so they keep their lines and cost no time."""

    def opaque(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Constant(str(lines)) if lines.count("\n") > 1:
                lines = _compact(lines) if lines.startswith("\n<ir_version") else lines
                is_plain = (
                    '"' * 3 not in lines and "\\" not in lines and lines.replace("\n", "").isprintable()
                )
                return variable(f'"""{lines}"""' if is_plain and lines[-1] != '"' else long_string(lines))
            case ast.Call(ast.Attribute(ast.Name("np"), "array"), [ast.List() as numbers, *_]):
                if sum(isinstance(each, ast.Constant) for each in ast.walk(numbers)) > MANY_NUMBERS:
                    node.args[0] = variable(ast.unparse(numbers))
        return None

    return [
        each if isinstance(each, DEFINITIONS) else rewritten(each, opaque) for each in ast.parse(text).body
    ]


def _compact(model: str) -> str:
    """ONNX's text, with the initializers on as few lines as hold them."""

    def filled(found: re.Match[str]) -> str:
        lines: list[str] = []
        for item in found[0].split("\n"):
            fits = lines and len(lines[-1]) + len(item) <= WIDTH
            lines[-1:] = [lines[-1] + item] if fits else [*lines[-1:], item]
        return "\n".join(lines)

    return re.sub(r"(?m)^<.*,(?:\n .*)+>$", filled, model).replace("\n{\n", " {\n").rstrip()


def _folded(script: Script, plain: bool) -> Block:
    if not plain:
        return script.fold([idioms.inlined_arguments])
    block = script.fold(
        [
            idioms.inlined_arguments,
            idioms.converted_once,
            idioms.shorter,
            idioms.as_function,
            idioms.bare_result,
        ]
    )
    idioms.plain_constants(block)
    idioms.returned_directly(block)
    return block


def _check(mismatch: Mismatch, symptom: str, block: Block, plain: bool) -> list[str]:
    if mismatch.expected is None:
        return ["assert len(actual) == len(expected)"]
    if plain and _defaults_tell(mismatch) and idioms.as_tensors(block):
        has_nan = bool((mismatch.expected != mismatch.expected).any())
        return [f"torch.testing.assert_close(actual, expected{', equal_nan=True' * has_nan})"]
    if mismatch.wrong is None:
        part = "shape" if symptom == "wrong-shape" else "dtype"
        return [f"np.testing.assert_equal(actual.{part}, expected.{part})"]
    return assertions(mismatch, mismatch.expected)


def _defaults_tell(mismatch: Mismatch) -> bool:
    """Whether torch's default tolerances fault some wrong element, and no other."""
    if mismatch.wrong is None or mismatch.actual is None or mismatch.expected is None:
        return True
    faulted = fails_by_default(mismatch.actual, mismatch.expected)
    return bool(faulted.any() and not (faulted & ~mismatch.wrong).any())
