"""The generators that draw from PyTorch's own databases."""

from dataclasses import replace

import numpy as np
import pytest

from graphrift.campaign.fuzz_cases import FuzzCases
from graphrift.cases.eager import kinds
from graphrift.cases.eager.graph import Graph, Node
from graphrift.cases.eager.misfits import misfits
from graphrift.cases.eager.rebuild import FedGraph
from graphrift.cases.stored import load_case
from graphrift.emit.program import Program
from graphrift.fxtext import Ref
from graphrift.fxtext.graph import Symbol
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.generators.hard_calls import hard_feeds
from graphrift.generators.python_around import NUMBERED_MODES
from graphrift.generators.scope import Names, Scope
from graphrift.generators.torch_databases import (
    arguments,
    from_entry,
    operands,
    rewritten,
    samples,
    validity,
    varying,
)
from graphrift.generators.torch_databases.editor import VARIATIONS
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference
from graphrift.oracles.judge import ONLY_TYPES, run_baseline
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.routes.route import Stage
from graphrift.runner.messages import Task

ROUTE = BUILT_IN["aot-eager"]


@pytest.fixture(scope="module")
def target(workers):
    return Target("torch", workers=workers)


@pytest.fixture(scope="module")
def cases(target):
    drawn = [("op-db", seed) for seed in range(50)] + [("module-db", seed) for seed in range(10)]
    return [GENERATORS[name].generate(SeededChoices(seed), target) for name, seed in drawn]


def plain(target, name, dtype="float32", seed=0, variations=0):
    (entry,) = [entry for entry in samples.catalogue(target.workers).entries if entry.name == name]
    return from_entry(SeededChoices(seed), target, entry, dtype, variations)


def eager_verdict(workers, case):
    return run_baseline(workers, Trial(ROUTE, case), Reference(case), ROUTE.baseline)


def test_the_databases_are_still_where_they_were(workers):
    families = [entry.family for entry in samples.catalogue(workers).entries]
    assert len(families) - families.count("module") > 650 and families.count("module") > 100
    assert {"unary", "binary", "reduction"} <= set(families)
    assert samples.catalogue(workers).keywords["sum"]["dtype"] == "dtype"
    assert all(NUMBERED_MODES.search(f"torch.{name}") for name in samples.catalogue(workers).modes)


def test_the_source_gives_the_reference_and_needs_only_public_torch(workers, cases):
    verdicts = [eager_verdict(workers, case) for case in cases]
    assert [v.message for v in verdicts if v.outcome != "passed" and v.message != ONLY_TYPES] == []
    assert sum(verdict.outcome == "passed" for verdict in verdicts) > 45
    for program in (case.program() for case in cases):
        assert "torch._" not in (text := " ".join([*program.imports, program.source]))
        assert "testing" not in text and "graphrift" not in text


def test_a_case_is_stored_as_data_and_follows_from_its_seed(target, cases):
    for case in cases[:10]:
        assert load_case(case.kind, case.files()).program() == case.program()
    again = GENERATORS["op-db"].generate(SeededChoices(3), target)
    assert again.files() == cases[3].files()


@pytest.mark.parametrize("variation", VARIATIONS, ids=lambda variation: variation.__name__)
def test_each_variation_changes_some_sample(target, monkeypatch, variation):
    monkeypatch.setattr(varying, "VARIATIONS", {variation: 1})

    def changes(name, seed):
        before, after = (plain(target, name, seed=seed, variations=count) for count in (0, 1))
        return before.graph.files() != after.graph.files() or str(before.feeds) != str(after.feeds)

    assert any(
        changes(name, seed) for seed in range(6) for name in ("mul", "lerp", "nn.functional.conv2d", "sum")
    )


def test_a_view_that_the_caller_makes_reaches_the_model_with_its_strides(workers, target):
    nodes = [
        Node("view", "Tensor.permute", (Ref("x"), [1, 0]), outside=True),
        Node("y", "torch.relu", (Ref("view"),)),
    ]
    feeds = [{"x": np.ones((2, 3), "float32")}]
    draft = samples.FedGraph(Graph("torch", {"x": ()}, nodes, ["y"]), feeds)
    program = varying.varied(draft, SeededChoices(0), target, 0).program()
    strides = Stage("run", "pytorch", "results = [[x.stride() for x in arguments(feeds[0])]]")
    assert workers.run("pytorch", Task(program, [strides], feeds), 60).results[0][0].tolist() == [1, 3]


@pytest.mark.parametrize("name", ["randn_like", "empty_like", "normal"])
def test_of_random_and_uninitialized_results_only_the_type_counts(target, name):
    case = next(c for seed in range(20) if (c := plain(target, name, seed=seed)).expected()[0][0].size > 1)
    ((output, *inputs),) = case.expected()
    assert Reference(case).compare([[np.full_like(output, 7), *inputs]]).mismatch is None
    assert Reference(case).compare([[output.astype("float64"), *inputs]]).mismatch.symptom == "wrong-dtype"


def test_integers_from_a_number_outside_their_range_are_open(target):
    def mismatch(start):
        node = Node("y", "torch.linspace", (start, 9, 4), {"dtype": Symbol("torch.uint8")})
        case = varying.varied(
            samples.FedGraph(Graph("torch", {}, [node], ["y"]), [{}]), SeededChoices(), target, 0
        )
        return Reference(case).compare([[np.zeros(4, "uint8")]]).mismatch

    assert mismatch(0) and not mismatch(-1)


def test_a_division_is_named_for_how_it_rounds():
    modes = (None, "floor", "trunc")
    names = [kinds.canonical(Node("y", "torch.div", (), {"rounding_mode": mode})) for mode in modes]
    assert names == ["div", "floor_divide", "truncate_div"]


def test_a_polynomial_gets_hard_arguments_but_no_degree_that_takes_forever(target):
    case = plain(target, "special.legendre_polynomial_p")
    (x, degree), feeds = case.feeds[0], hard_feeds(case, np.random.default_rng(0), 8)
    assert all(feed[degree] is case.feeds[0][degree] and feed[x] is not case.feeds[0][x] for feed in feeds)


def test_only_an_intermediate_changes_its_shape_in_place():
    def reshapes(first):
        nodes = [Node("v", first, (Ref("x"),)), Node("y", "Tensor.unsqueeze_", (Ref("v"), 0))]
        return validity._reshapes_an_input(Graph("torch", {"x": ()}, nodes, ["y"]))

    assert reshapes("Tensor.neg_") and not reshapes("Tensor.neg")


def test_an_empty_operand_keeps_its_dtype_since_eager_would_take_any(target, monkeypatch):
    monkeypatch.setattr(varying, "VARIATIONS", {operands.mixed_dtypes: 1})
    graph = Graph("torch", {"x": ()}, [Node("y", "torch.softmax", (Ref("x"), 1))], ["y"])
    draft = samples.FedGraph(graph, [{"x": np.ones((0, 2), "float32")}])
    assert [x.dtype for x in varying.varied(draft, SeededChoices(), target, 2).feeds[0].values()] == [
        "float32"
    ]


def test_a_write_never_goes_through_an_expanded_view(target):
    graph = Graph("torch", {"x": ()}, [Node("wide", "Tensor.expand", (Ref("x"), [3, 2]))], ["y"])
    write = Node("y", "Tensor.masked_fill_", (Ref("wide"), Ref("wide"), 1))
    assert kinds.writes(write) and validity._writes_overlap(replace(graph, nodes=[*graph.nodes, write]))


def test_workers_that_compile_never_load_the_databases(workers, cases):
    code = "import sys\nresults = [['torch.testing._internal.common_utils' in sys.modules]]"
    task = Task(Program((), "", "None"), [Stage("run", "pytorch", code)], [{}])
    assert not workers.run(ROUTE.process, task, 60, fresh=True).results[0][0]


def test_a_wanted_operator_is_in_every_case(target):
    wanted = Names("torch", frozenset(), frozenset({"cumsum"}))
    scope = Scope("torch", (), dtypes=frozenset({"int32", "int64"}), wanted=wanted)
    for seed in range(4):
        case = GENERATORS["op-db"].generate(SeededChoices(seed), replace(target, scope=scope))
        assert scope.hits(case) and not scope.outside(case)


def test_training_steps_agree_with_eager_and_get_no_option_that_rules_them_out(workers):
    cases = FuzzCases(1, 6, {"backward": 1})
    trials = [cases.make(item, BUILT_IN["inductor"], workers).trial for item in range(12)]
    assert not {"fullgraph", "freezing"} & {option for trial in trials for option in trial.options}
    assert all(trial.case.operations()[-1].op == "gradient" for trial in trials)
    verdicts = [eager_verdict(workers, trial.case) for trial in trials]
    assert [v.message for v in verdicts if v.outcome != "passed" and v.message != ONLY_TYPES] == []


@pytest.mark.parametrize("name", ["strides", "expressions", "promotions", "rewritten"])
def test_the_aimed_generators_make_cases_that_eager_agrees_with(workers, target, name):
    made = [GENERATORS[name].generate(SeededChoices(name, seed), target) for seed in range(5)]
    verdicts = [eager_verdict(workers, case) for case in made]
    assert [v.message for v in verdicts if v.outcome != "passed" and v.message != ONLY_TYPES] == []
    assert len({case.program().source for case in made}) == len(made)


def test_the_patterns_that_inductor_rewrites_exist_for_torch():
    assert all("torch" in GENERATORS[f"pattern/{name}"].dialects for name in rewritten.PATTERNS)


def test_formulas_read_positions_and_sizes_too(target):
    made = [GENERATORS["expressions"].generate(SeededChoices(seed), target) for seed in range(40)]
    assert {"range", "size", "add"} <= {operation.op for case in made for operation in case.operations()}
    assert any(len({feed["x"].shape for feed in case.feeds if "x" in feed}) > 1 for case in made)


def test_the_screen_suspects_a_mixture_that_only_eager_gets_right(workers):
    def screened(op, *mixtures):
        graph = Graph("torch", {"a": (), "b": ()}, [Node("y", op, (Ref("a"), Ref("b")))], ["y"])
        feeds = [{"a": np.ones(3, a), "b": np.ones(3, b)} for a, b in (("float32", "float32"), *mixtures)]
        return [(row["accepts"], row["suspect"]) for row in samples.screened(workers, graph, feeds)[1:]]

    assert screened("torch.sub", ("int32", "float16"), ("bool", "bool")) == [(True, False), (False, False)]
    assert screened("torch.normal", ("float16", "float32")) == [(True, True)]


@pytest.mark.parametrize(("kwargs", "overlaps"), [({"max_norm": 1.0}, True), ({}, False)])
def test_an_embedding_must_not_renormalize_an_expanded_weight(kwargs, overlaps):
    nodes = [
        Node("w", "Tensor.expand", (Ref("x"), [2, 2])),
        Node("y", "torch.nn.functional.embedding", (Ref("i"), Ref("w")), kwargs),
    ]
    assert validity._writes_overlap(Graph("torch", {"x": (), "i": ()}, nodes, ["y"])) == overlaps


@pytest.mark.parametrize(("size", "refused"), [(0, True), (2, False)])
def test_no_index_points_into_an_empty_tensor(size, refused):
    node = Node("y", "torch.nn.functional.nll_loss", (Ref("x"), Ref("i")))
    assert validity._indexes_nothing(node, [np.zeros(size, "float32"), np.array(0)]) == refused


def test_a_norm_s_weight_keeps_the_size_of_the_channels():
    node = Node("y", "torch.native_batch_norm", (Ref("x"), Ref("w")))
    graph, rows = (
        Graph("torch", {"x": (), "w": ()}, [node], ["y"]),
        [{"x": np.zeros((2, 3)), "w": np.zeros(3)}],
    )
    validity.require_checked(graph, rows, rows)
    with pytest.raises(Invalid, match="does not check"):
        validity.require_checked(graph, rows, [{**rows[0], "w": np.zeros(5)}])


@pytest.mark.parametrize(
    ("dtype", "bound", "refused"), [("uint8", -3, True), ("uint8", 3, False), ("int8", -3, False)]
)
def test_no_bound_wraps_around(dtype, bound, refused):
    node = Node("y", "torch.clamp", (Ref("x"),), {"min": bound})
    assert bool(misfits(Graph("torch", {"x": ()}, [node], ["y"]), {"x": np.zeros(1, dtype)})) == refused


@pytest.mark.parametrize(("op", "refused"), [("fmod", True), ("floor_divide", True), ("add", False)])
def test_no_divisor_wraps_around(op, refused):
    graph = Graph("torch", {"x": ()}, [Node("y", f"torch.{op}", (Ref("x"), -2))], ["y"])
    assert bool(misfits(graph, {"x": np.zeros(1, "uint8")})) == refused


@pytest.mark.parametrize(
    ("op", "rest", "second", "refused"),
    [
        ("torch.take_along_dim", (1,), [[-2, 1]], False),
        ("torch.take_along_dim", (1,), [[-3, 1]], True),
        ("torch.take_along_dim", (-1,), [[0, 2]], True),
        ("torch.take_along_dim", (), [[0, 5]], False),
        ("torch.nn.functional.binary_cross_entropy_with_logits", (), [[0.0, 1.0]] * 3, False),
        ("torch.nn.functional.binary_cross_entropy_with_logits", (), [[0.0, -2.0]] * 3, True),
    ],
)
def test_indices_and_targets_keep_to_their_range(op, rest, second, refused):
    graph = Graph("torch", {"x": (), "z": ()}, [Node("y", op, (Ref("x"), Ref("z"), *rest))], ["y"])
    assert bool(misfits(graph, {"x": np.zeros((3, 2)), "z": np.array(second)})) == refused


@pytest.mark.parametrize("op", ["conv3d", "conv_transpose1d"])
@pytest.mark.parametrize(("bias", "refused"), [("float64", True), ("float32", False)])
def test_a_convolution_has_one_dtype(op, bias, refused):
    node = Node("y", f"torch.nn.functional.{op}", (Ref("x"), Ref("x"), Ref("b")))
    values = {"x": np.zeros(1, "float32"), "b": np.zeros(1, bias)}
    assert bool(misfits(Graph("torch", {"x": (), "b": ()}, [node], ["y"]), values)) == refused


@pytest.mark.parametrize(("shape", "refused"), [((1, 2, 3), False), ((6,), True), ((1, 3, 2), True)])
def test_a_group_norm_gets_the_sizes_that_it_is_told(shape, refused):
    node = Node("y", "torch.native_group_norm", (Ref("x"), None, None, 1, 2, 3, 1, 1e-5))
    assert bool(misfits(Graph("torch", {"x": ()}, [node], ["y"]), {"x": np.zeros(shape)})) == refused


@pytest.mark.parametrize(("window", "refused"), [([2, 0], True), ([2, 1], False)])
def test_no_pool_has_an_empty_window(window, refused):
    node = Node("y", "torch.nn.functional.fractional_max_pool2d", (Ref("x"), window))
    assert bool(misfits(Graph("torch", {"x": ()}, [node], ["y"]), {"x": np.zeros((1, 4, 4))})) == refused


@pytest.mark.parametrize(("args", "kwargs"), [((0, -1, True), {}), ((), {"interpolation_mode": 3})])
def test_an_enumeration_keeps_to_its_members(workers, args, kwargs):
    def sampler(*args, **kwargs):
        return Graph(
            "torch",
            {"x": ()},
            [Node("y", "torch.grid_sampler_2d", (Ref("x"), Ref("x"), *args), kwargs)],
            ["y"],
        )

    validity.require_known_modes(sampler(2, 0, True), samples.catalogue(workers).modes)
    with pytest.raises(Invalid, match="no such mode"):
        validity.require_known_modes(sampler(*args, **kwargs), samples.catalogue(workers).modes)


def test_no_result_is_written_to_a_number():
    node = Node("y", "torch.div", (Ref("x"), Ref("x")), {"out": 2.0})
    with pytest.raises(Invalid, match="to a number"):
        validity.require_defined(Graph("torch", {"x": ()}, [node], ["y"]))


@pytest.mark.parametrize(("name", "finite"), [("softplus", True), ("threshold", False)])
def test_a_parameter_of_a_formula_stays_finite_and_a_bound_need_not(target, name, finite):
    graph = Graph("torch", {"x": ()}, [Node("y", f"torch.nn.functional.{name}", (Ref("x"), 1.5, 2.5))], ["y"])
    draft, numbers = FedGraph(graph, [{"x": np.float32([1, 2])}]), []
    for seed in range(60):
        case = varying.varied(draft, SeededChoices(seed), target, 1, {arguments.another_number: 1e6})
        numbers += [x for n in case.graph.nodes for x in (*n.args, *n.kwargs.values()) if type(x) is float]
    assert len(set(numbers)) > 10 and (np.abs(numbers) < 3.5e38).all() == finite


def test_a_norm_keeps_a_positive_epsilon_wherever_it_stands(target):
    node = Node("y", "torch.layer_norm", (Ref("x"), [2], None, None, 0.25))
    draft = FedGraph(Graph("torch", {"x": ()}, [node], ["y"]), [{"x": np.float32([1, 2])}])
    cases = (
        varying.varied(draft, SeededChoices(seed), target, 1, {arguments.another_number: 1e6})
        for seed in range(60)
    )
    numbers = {
        n.args[-1]
        for case in cases
        for n in case.graph.nodes
        if n.name == "y" and not isinstance(n.args[-1], Ref)
    }
    assert len(numbers) > 5 and min(numbers) > 0


@pytest.mark.parametrize(("dtype", "refused"), [("bool", True), ("float32", False)])
def test_an_empty_tensor_of_booleans_gets_no_further_reader(dtype, refused):
    x = np.zeros(0, dtype)
    assert validity._unchecked([{"x": x}], [{"x": x, "y": x}]) == refused
