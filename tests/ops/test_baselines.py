"""Every operator, dtype and spelling against each framework with its optimizations off."""

import os
import tomllib
from collections import Counter
from contextlib import suppress
from pathlib import Path

import onnx
import pytest

from graphrift.emit.onnx_text import OnnxWriter
from graphrift.generators.builder import Target, operators
from graphrift.generators.single import single_operator
from graphrift.ir.types import Invalid
from graphrift.ops import REGISTRY
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN

ROUTES = {"onnx": BUILT_IN["ort"], "torch": BUILT_IN["aot-eager"], "tf": BUILT_IN["grappler"]}
JAX = BUILT_IN["jax"]

# Cases for each dtype and spelling. Raise it through the environment after changing an operator.
CASES = int(os.environ.get("GRAPHRIFT_OPERATOR_CASES", "2"))

# Where a framework's own kernel is wrong: "dialect operator dtype" = "reason", with * for any dtype.
# The second opinion must then agree with the reference.
EXCEPTIONS = {
    key: reason
    for path in Path(__file__).parent.glob("*exceptions.toml")
    for key, reason in tomllib.loads(path.read_text()).items()
}
IN_PATTERNS_ONLY = [op for op in REGISTRY.values() if op.family == "classical" or op.name == "padding_bias"]


def cases(dialect, op, dtype, spelling, wanted):
    target = Target(dialect, opsets=ROUTES.get(dialect, JAX).opsets)
    draw = SeededChoices(dialect, op.name, dtype, spelling)
    for _ in range(20 * wanted + 60):
        with suppress(Invalid):
            case = single_operator(draw, target, op, dtype, spelling)
            if any(node.op == op.name and node.spelling == spelling for node in case.graph.nodes):
                yield case
                wanted -= 1
                if not wanted:
                    return


@pytest.mark.parametrize(
    ("dialect", "op"),
    [pytest.param(dialect, op, id=f"{dialect}-{op.name}") for dialect in ROUTES for op in operators(dialect)]
    + [pytest.param("onnx", op, id=f"onnx-{op.name}") for op in IN_PATTERNS_ONLY],
)
def test_operator_agrees_with_the_baseline(workers, dialect, op):
    route = ROUTES[dialect]
    passed = Counter()
    for spelling in range(len(op.spellings[dialect])):
        for dtype in op.dtypes_in(dialect):
            excepted = any(f"{dialect} {op.name} {name}" in EXCEPTIONS for name in (dtype, "*"))
            for case in cases(dialect, op, dtype, spelling, CASES * (4 if dtype == op.dtypes[0] else 1)):
                if dialect == "onnx":
                    onnx.checker.check_model(
                        onnx.parser.parse_model(OnnxWriter.text(case.graph)), full_check=True
                    )
                trial, reference = Trial(route, case), Reference(case)
                verdict = run_baseline(workers, trial, reference, route.baseline)
                if verdict.outcome == "unsupported" and dialect == "onnx" and not passed[spelling]:
                    second = run_baseline(workers, trial, reference, route.second_opinion)
                    passed[spelling] += second.outcome == "passed"
                passed[spelling] += verdict.outcome == "passed"
                if verdict.outcome == "failed" and excepted:
                    verdict = run_baseline(workers, trial, reference, route.second_opinion)
                assert verdict.outcome in ("passed", "unsupported", "inconclusive"), (
                    f"{verdict.message}\n{case.program().source}\n{case.feeds}\n{verdict.mismatch}"
                )
        assert passed[spelling], f"spelling {spelling} never ran"


@pytest.mark.parametrize(
    ("number", "op"), [pytest.param(*one, id=one[1].name) for one in enumerate(operators("jax"))]
)
def test_operator_agrees_with_jax(workers, number, op):
    """JAX without jit compiles every primitive, at three times the cost of StableHLO's interpreter. So that
    takes most operators first, and each spelling gets one dtype, unless the environment asks for more."""
    thorough = "GRAPHRIFT_OPERATOR_CASES" in os.environ
    judges = [JAX.baseline] if thorough or number % 12 == 0 else [JAX.second_opinion, JAX.baseline]
    dtypes = op.dtypes_in("jax")
    for spelling in range(len(op.spellings["jax"])):
        rotated = (dtypes[(number + spelling + turn) % len(dtypes)] for turn in range(len(dtypes)))
        passed = 0
        for case in (case for dtype in rotated for case in cases("jax", op, dtype, spelling, CASES)):
            for judge in judges:
                verdict = run_baseline(workers, Trial(JAX, case), Reference(case), judge)
                if verdict.outcome == "passed":
                    break
            assert verdict.outcome in ("passed", "unsupported", "inconclusive"), (
                f"{verdict.message}\n{case.program().source}\n{case.feeds}\n{verdict.mismatch}"
            )
            passed += verdict.outcome == "passed"
            if passed and not thorough:
                break
        assert passed, f"spelling {spelling} never ran"


def test_every_exception_names_an_operator_and_gives_a_reason():
    for key, reason in EXCEPTIONS.items():
        dialect, name, dtype = key.split()
        (op,) = (op for op in operators(dialect) if op.name == name)
        assert dtype in (*op.dtypes_in(dialect), "*")
        assert len(reason) > 20
