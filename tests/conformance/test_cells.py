from dataclasses import replace

import numpy as np
import pytest

from graphrift.conformance.cells import FEATURES, Cell, build, cells_of
from graphrift.conformance.node_tests import node_tests
from graphrift.conformance.plan import Plan
from graphrift.emit import DIALECTS
from graphrift.errors import UsageError
from graphrift.generators.builder import operators
from graphrift.numerics.standard import STRICT
from graphrift.oracles.compare import Reference
from graphrift.routes import BUILT_IN


def made(cell_id, dialect="onnx"):
    case = build(Cell(*cell_id.split("/")), dialect)
    node = next(node for node in case.graph.nodes if node.op == cell_id.split("/")[0])
    return case, node, [case.graph.types[name] for name in node.inputs if name]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_even_the_slowest_route_runs_every_operator(dialect):
    slow = replace(next(route for route in BUILT_IN.values() if route.dialect == dialect), cost=10)
    tested = {cell.operator for cell in Plan().cells(slow) if build(cell, dialect)}
    assert tested >= {op.name for op in operators(dialect)}


def test_a_record_never_rules_out_a_feature_that_its_operator_has():
    for op in operators("onnx"):
        dtype = cells_of(op.name, "onnx")[0].dtype
        for name in ("negative-axis", "constant-operands"):
            if not FEATURES[name].possible(op):
                assert build(Cell(op.name, dtype, name), "onnx") is None, (op.name, name)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_case_has_its_feature(dialect):
    assert made("add/int32/scalar", dialect)[2][0] == ("int32", ())
    assert 0 in made("abs/float32/empty", dialect)[2][0].shape
    assert len({type_.shape for type_ in made("mul/float32/broadcast", dialect)[2]}) == 2
    assert made("softmax/float32/negative-axis", dialect)[1].attrs["axis"] < 0
    assert made("softmax/float32/defaults-omitted", dialect)[1].attrs == {}
    assert made("softmax/float32/defaults-written", dialect)[1].attrs == {"axis": -1, "flat": 0}
    assert made("softmax/float32/other-attributes", dialect)[1].attrs["axis"] != -1

    case, _, (x,) = made("neg/float32/symbolic", dialect)
    assert not x.static
    assert len(case.feeds) == 3
    case, node, _ = made("gather/float32/constant-operands", dialect)
    assert node.inputs[1] in case.graph.constants
    case, node, _ = made("gather/float32/input-operands", dialect)
    assert node.inputs[1] in case.graph.inputs
    (x,) = made("neg/float16/special-values", dialect)[0].feeds[0].values()
    assert np.isnan(x).any() and np.isposinf(x).any() and np.isneginf(x).any()


def test_opset_cells_use_their_opset():
    assert '"" : 13' in made("add/float32/oldest-opset")[0].program().source
    assert '"" : 28' in made("add/float32/newest-opset")[0].program().source
    assert build(Cell("bitwise_and", "int32", "oldest-opset"), "onnx") is None


def test_special_values_are_only_for_operators_that_define_them():
    assert not any(cell.feature == "special-values" for cell in cells_of("maximum", "onnx"))
    assert not any(cell[1:] == ("int32", "special-values") for cell in cells_of("add", "onnx"))


def test_a_lost_nan_is_a_mismatch():
    case = made("neg/float32/special-values")[0]
    ((y, x),) = case.expected()
    assert Reference(case).compare([[y.copy(), x]]).mismatch is None
    assert Reference(case).compare([[np.where(np.isnan(y), np.float32(0), y), x]], standard=STRICT).mismatch


def test_the_quick_tier_has_every_operator_and_fits_its_budget():
    seconds = {False: 0, True: 0}
    for route in BUILT_IN.values():
        spelled = {op.name for op in operators(route.dialect)}
        cells = [cell for cell in Plan().cells(route) if cell.operator in spelled]
        assert {cell.operator for cell in cells} == spelled
        assert len(set(cells)) == len(cells)
        seconds[route.optional] += len(cells) * route.cost
    # Of the 3,600 that two cores have in half an hour. The rest is for node tests and reductions.
    assert seconds[False] < 2000
    # The optional routes get a quarter of an hour more.
    assert seconds[True] < 1200


def test_a_misspelled_operator_gets_a_hint():
    with pytest.raises(UsageError, match="did you mean scatter_nd"):
        Plan(operators=["scater_nd"])


def test_node_tests_that_cannot_be_compared_are_not_applicable():
    tests = {test.name: test for name in ("bernoulli", "identity", "dropout") for test in node_tests(name)}
    for name in ("test_bernoulli", "test_identity_sequence", "test_training_dropout"):
        assert tests[name].case() is None
    assert tests["test_identity"].case().expected()[0][0].shape == (1, 1, 2, 2)


def test_a_node_test_holds_to_its_own_tolerance_and_no_further():
    case = next(test for test in node_tests("abs") if test.name == "test_abs").case()
    ((y, x),) = case.expected()
    assert Reference(case).compare([[y * np.float32(1.0008), x]]).mismatch is None
    assert Reference(case).compare([[y * np.float32(1.002), x]]).mismatch
