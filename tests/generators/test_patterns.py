"""Every registered pattern: it builds, it is valid, and the frameworks agree with our reference on it."""

from contextlib import suppress

import onnx
import pytest

from graphrift.emit import DIALECTS
from graphrift.emit.onnx_text import OnnxWriter
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Builder, Target
from graphrift.generators.planting import PATTERNS
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.ops.proposer import Value
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN

ROUTES = {"onnx": BUILT_IN["ort"], "torch": BUILT_IN["aot-eager"], "tf": BUILT_IN["grappler"]}
ATTEMPTS = 24


def each_pattern(*dialects):
    cases = [
        pytest.param(dialect, function, id=f"{dialect}-{function.__name__}")
        for dialect in dialects
        for function in PATTERNS[dialect]
    ]
    return pytest.mark.parametrize(("dialect", "function"), cases)


def exact_matches(dialect, function):
    opsets = ROUTES[dialect].opsets if dialect in ROUTES else BUILT_IN[dialect].opsets
    for seed in range(ATTEMPTS):
        g = Builder(SeededChoices(function.__name__, seed), Target(dialect, opsets=opsets))
        with suppress(Invalid):
            results = function(g)
            yield g.finish(*([results] if isinstance(results, Value) else results))


@each_pattern(*DIALECTS)
def test_pattern_builds_in_a_good_share_of_attempts(dialect, function):
    built = 0
    for case in exact_matches(dialect, function):
        if dialect == "onnx":
            onnx.checker.check_model(onnx.parser.parse_model(OnnxWriter.text(case.graph)), full_check=True)
        else:
            compile(case.program().source, function.__name__, "exec")
        built += 1
        if built == ATTEMPTS // 4:
            return
    pytest.fail(f"only {built} of {ATTEMPTS} attempts made a graph")


# JAX's baseline would take a minute. It shares these patterns, and its spellings have their own test.
@each_pattern(*ROUTES)
def test_pattern_agrees_with_the_baseline(workers, dialect, function):
    route, passed = ROUTES[dialect], 0
    for case in exact_matches(dialect, function):
        verdict = run_baseline(workers, Trial(route, case), Reference(case), route.baseline)
        assert verdict.outcome in ("passed", "unsupported", "inconclusive"), (
            f"{verdict.message}\n{case.program().source}\n{case.feeds}\n{verdict.mismatch}"
        )
        passed += verdict.outcome == "passed"
        if passed == 2:
            return
    pytest.fail("the baseline ran fewer than two of its graphs")


def test_every_pattern_is_a_generator_with_a_one_line_docstring():
    for dialect, functions in PATTERNS.items():
        assert len(functions) >= 110
        for function in functions:
            assert dialect in GENERATORS[f"pattern/{function.__name__.replace('_', '-')}"].dialects
            assert len(function.__doc__.splitlines()) == 1


@pytest.mark.parametrize("dialect", DIALECTS)
def test_planted_patterns_follow_from_their_seed(dialect):
    names = [
        name for name, each in GENERATORS.items() if each.answers_to("pattern") and dialect in each.dialects
    ]
    for name in names[::5]:
        first, second = (GENERATORS[name].generate(SeededChoices(name), Target(dialect)) for _ in range(2))
        assert first.to_json() == second.to_json()
