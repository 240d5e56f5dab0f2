"""Which variants of a reduced case are tried, and in which order."""

from dataclasses import replace
from typing import Any

from graphrift.cases.case import Case
from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.rebuild import ordinary_numbers
from graphrift.cases.generated import GraphCase
from graphrift.emit import DIALECTS
from graphrift.ir.types import dtype_of
from graphrift.reduction import nodes, tensors
from graphrift.reduction.cut import Cut, Dataflow
from graphrift.reduction.hard_values import masks
from graphrift.reduction.operands import data_of, first_operands
from graphrift.reduction.search import first_failing
from graphrift.reduction.values import ordinary_values
from graphrift.triage.causes import shares_inputs
from graphrift.triage.conditions import STEERING
from graphrift.triage.fading import is_faint
from graphrift.triage.signature import error_of
from graphrift.triage.triggers import (
    attributes,
    constants,
    eager_calls,
    edges,
    last_resort,
    shapes,
    spelling,
    values,
    wiring,
)
from graphrift.triage.triggers.study import Study
from graphrift.triage.triggers.variant import Variant, varied

ONE_OUTPUT = "with a single output"


def find_trigger(study: Study, case: Any) -> None:
    _leftovers(study, case)
    if isinstance(case, EagerCase):
        study.each(eager_calls.of_later_result(case))
        numbers = first_failing(lambda one: ordinary_numbers(one.graph, one.feeds))
        study.vary("values of numbers", "for an extreme Python number", numbers, "for an ordinary one")
        study.first(eager_calls.of_zero_operands(case) if study.is_short else ())
        study.first(eager_calls.of_float_operands(case) if study.verdict.symptom == "wrong-dtype" else ())
    if study.is_short and study.verdict.symptom == "wrong-value" and "values" not in study.trigger:
        if not study.first(values.of_quotients(case)):
            study.each(values.of_data(case, is_faint(study.verdict)))
    else:
        study.each(constants.of_zeros(case))
    is_model = DIALECTS[case.dialect].onnx_model
    study.first(shapes.of_ranks(case), edges.of_expansions(case))
    overhangs = study.first(edges.of_overhangs(case))
    study.first(wiring.of_order(case))
    study.each(
        attributes.of_reduced_axes(case, not study.watched),
        shapes.without_empty_results(case),
        shapes.of_channel_scales(case),
        wiring.of_constants(case),
        wiring.of_results(case),
        wiring.of_bodies(case),
        edges.of_exchanges(case),
        edges.of_uneven_parts(case),
        edges.of_index_shapes(case),
        values.of_narrow_indices(case),
        wiring.of_fed_settings(case),
        () if overhangs or study.first(values.of_stray_indices(case)) else values.of_indices(case),
        attributes.of_negative_axes(case, is_model),
        attributes.of_open_ends(case),
    )
    study.forget("empty", "selection" in study.trigger)  # That says which tensor it is.
    study.forget("inner axis", "index axis" in study.trigger)  # It is right over that very axis.
    # Fewer indices repeat less, and another size moves the end of an axis.
    if study.is_short and not study.trigger.keys() & {"symbolic", "index twice", edges.OVERHANG}:
        _sizes(study, case)
    if study.blame and len(case.operations()) == 1 and not study.trigger.keys() & {"empty", "symbolic"}:
        study.each(shapes.without_single_axes(case))
    # Leaving out one argument may change how the others are spelled.
    if is_model or not (isinstance(case, GraphCase) and study.first(spelling.of_spelling(case))):
        _attributes(study, case)
    model = _format(study, case) if is_model else None
    if isinstance(case, GraphCase) and not is_model:
        study.first(attributes.of_lists(case))
    # ONNX allows more than our operators do.
    if study.knows_little and model and isinstance(case, GraphCase):
        study.first(attributes.of_optional(model, not study.watched, ()))
    if study.knows_little:
        last_resort.guess(study, model or case)
    if study.knows_little and study.watched and study.verdict.failure and model:
        _unread_result(study, model)
    study.forget_the_pattern(case)


def _leftovers(study: Study, case: Dataflow) -> None:
    """The conditions that the reducer has left."""
    whole = case.whole
    _dtypes(study, case)
    study.first(values.of_integer_scalars(case) if study.is_short and "dtype" not in study.trigger else ())
    if words := study.trigger.get("values"):
        fixed = {key for x in whole.constants.values() for key in masks(x)}
        is_fed = not fixed.issuperset(key for feed in whole.feeds for x in feed.values() for key in masks(x))
        study.vary("values", words + " in a constant" * (not is_fed), ordinary_values, "for ordinary values")
    if any(not x.size for x in data_of(whole).values()):
        study.trigger["empty"] = "with an empty tensor"
    if words := study.trigger.get("empty"):
        right = "when no tensor is empty"
        if shapes.is_given_empty(whole):
            study.vary("empty", words, tensors.no_empty_axes, right)
        elif not study.cures(Variant("empty", words, right, shapes.filled(case), False)):
            # A long pattern has empty slices as soon as its sizes are 1.
            study.forget("empty", not study.is_short)
    else:
        study.each(shapes.without_empty_calls(case))
    if words := study.trigger.get("symbolic"):
        study.vary("symbolic", words, tensors.one_static_feed, "with static sizes")
    if len(whole.feeds) > 1 and "symbolic" not in study.trigger:
        last = study.verdict.mismatch.feed if study.verdict.mismatch else -1
        alone = varied(case, replace(whole, feeds=[whole.feeds[last]]))
        study.cures(Variant("calls", "on a later call", "when that call is the only one", alone, False))
    if len(whole.outputs) > 1:
        words = study.trigger.get("second use", "beside another output")
        study.vary("second use", words, nodes.fewer_outputs, ONE_OUTPUT)
    if shares_inputs(case):  # The reducer has tried each such view inside the model.
        study.trigger["shared"] = "when an argument is a view"


def _dtypes(study: Study, case: Dataflow) -> None:
    whole = case.whole
    unusual = set(map(dtype_of, first_operands(whole).values())) - {"float32"}
    if not (words := study.trigger.get("dtype", unusual and f"for {' and '.join(sorted(unusual))}")):
        return
    if study.vary("dtype", words, tensors.usual_dtypes, lambda other: f"in {_new_dtypes(whole, other)}", 2):
        # If they fail when they are all alike too, the dtype still matters.
        if not study.first(values.of_mixed_dtypes(case)):
            study.trigger["dtype"] = words
    elif "dtype" in study.trigger and not study.first(
        values.of_another_width(case, words), values.of_gradients(case) if error_of(study.verdict) else ()
    ):
        # The reducer could try no other type for a body, a shape or a condition.
        only_steer = set(words.removeprefix("for ").split(" and ")).issubset(STEERING)
        study.forget("dtype", only_steer or whole.has_bodies)


def _sizes(study: Study, case: Dataflow) -> None:
    if study.first(shapes.of_largest_size(case, lambda size: size // 2)) and error_of(study.verdict):
        # A check that forgets to broadcast may hold by chance for small sizes.
        study.forget("size", "rank" not in study.trigger and study.first(shapes.of_unequal_operands(case)))


def _attributes(study: Study, case: Dataflow) -> None:
    told: tuple[str, ...] = attributes.AXES if study.trigger.keys() & {"index axis", "inner axis"} else ()
    told += ("start", "end") * (edges.OVERHANG in study.trigger)
    variants = list(attributes.of_optional(case, not study.watched, told))
    study.each(variants)
    # A default may not fit the sizes that the reducer has left, or may be an axis with only one element.
    unfit = {
        one.key
        for one in variants
        if one.case is None or (one.key in study.trigger and attributes.is_axis(one))
    }
    larger = varied(case, shapes.larger(case.whole)) if unfit and study.is_short else None
    if larger and study.fails_alike(larger):
        study.each(one for one in attributes.of_optional(larger, not study.watched, told) if one.key in unfit)


def _format(study: Study, case: Any) -> Case | None:
    """Returns the case as a model, with ONNX's own names, if that fails alike."""
    from graphrift.triage.triggers import model_format  # It imports ONNX, which is optional.

    is_ours, model = isinstance(case, GraphCase), model_format.rewritten(case)
    study.trigger |= model_format.left_by_the_reducer(case) if is_ours else {}
    # A model has wider tolerances. A faint error, such as a wrong epsilon, may grow as the values shrink.
    ways = (model, model and is_faint(study.verdict) and varied(model, values.shrunk(model.whole)))
    if not (model := next((each for each in ways if each and study.fails_alike(each)), None)):
        return None
    study.first(() if is_ours else model_format.of_versions(model))
    # Another output may matter only for the input that it brings.
    spare = model_format.with_spare_inputs(model) if "second use" in study.trigger else ()
    needs_inputs = any(map(study.fails_alike, spare))
    if needs_inputs:
        study.learn("second use", "", study.verdict, ONE_OUTPUT)
    study.each(model_format.of_omissions(model, study.is_short and study.knows_little))
    study.trigger |= {"given inputs": "in a model with several inputs"} if needs_inputs else {}
    if "empty" not in study.trigger:
        study.first(model_format.of_empty_lists(model), model_format.of_idle_expansions(model))
    study.each(constants.of_idle_loops(model))
    study.first(attributes.of_lists(model) if "empty" not in study.trigger else ())
    return model


def _unread_result(study: Study, model: Any) -> None:
    from graphrift.triage.triggers import model_format

    study.first(model_format.of_unread_results(model, study.is_trusted))


def _new_dtypes(whole: Cut, case: Case) -> str:
    assert isinstance(case, Dataflow)
    before = whole.leaves
    changed = {
        dtype_of(x[0])
        for name, x in case.whole.leaves.items()
        if name not in before or before[name][0].dtype != x[0].dtype
    }
    return " and ".join(sorted(changed)) or "float32"
