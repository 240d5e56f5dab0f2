"""For a case of which nothing has been learned. Its title names the first variant that cures it."""

from collections.abc import Iterator
from typing import Any

from graphrift.cases.eager.case import EagerCase
from graphrift.reduction.values import whole_numbers
from graphrift.triage.fading import is_faint
from graphrift.triage.signature import error_of
from graphrift.triage.triggers import attributes, constants, eager_calls, edges, shapes, values, wiring
from graphrift.triage.triggers.study import Study
from graphrift.triage.triggers.variant import Variant


def guess(study: Study, case: Any) -> None:
    is_lone, unmatched = len(case.operations()) == 1, study.unmatched[: study.is_short]
    if _needs_a_fraction(study, case) or study.first(_of_operands(study, case)):
        return
    if unmatched:  # In a short pattern, what the pass needs in order to match is worth telling.
        ((variant, verdict),) = unmatched
        study.learn(variant.key, variant.words, verdict, variant.right)
    elif is_lone:
        study.first(_of_a_lone_node(case))
    elif study.watched:
        study.first(edges.of_last_shape(case, study.verdict.mismatch), _of_a_pattern(case, study.is_trusted))
    elif study.is_trusted:
        study.first(shapes.of_long_constants(case, study.is_trusted), shapes.of_biases(case))


def _needs_a_fraction(study: Study, case: Any) -> bool:
    ops = [each.op for each in case.operations()]
    may_round = (len(ops) == 1 and study.verdict.symptom == "wrong-value") or (
        study.is_short and "cast" in ops
    )
    if not (may_round and study.verdict.mismatch) or is_faint(study.verdict):
        return False
    return study.vary("fraction", "for values with a fraction", whole_numbers, "for whole numbers")


def _of_operands(study: Study, case: Any) -> Iterator[Variant]:
    if study.is_short and study.verdict.symptom == "wrong-shape":  # Then values decide the shape.
        yield from values.of_data(case, False)
    if len(case.operations()) > 1:
        if isinstance(case, EagerCase) and (study.watched or study.is_trusted):
            yield from eager_calls.of_softmax_axes(case) if study.watched else ()
            yield from eager_calls.of_tensor_numbers(case)
            yield from eager_calls.of_permutations(case) if study.watched else ()
        if study.watched or error_of(study.verdict):
            yield from wiring.of_fed_weights(case)
    if study.watched:
        yield from wiring.of_late_readers(case)
    yield from shapes.of_broadcasts(case)
    if study.is_short and study.blame:
        yield from wiring.of_read_results(case)


def _of_a_lone_node(case: Any) -> Iterator[Variant]:
    yield from wiring.of_constant_indices(case)
    yield from attributes.of_fractions(case)
    yield from shapes.of_a_lone_node(case)
    if isinstance(case, EagerCase):
        yield from eager_calls.of_tensor_numbers(case)
        yield from eager_calls.of_positional(case)
    yield from shapes.of_largest_size(case, lambda size: size + 1)
    yield from attributes.of_numeric(case)


def _of_a_pattern(case: Any, is_trusted: bool) -> Iterator[Variant]:
    yield from constants.of_scales(case)
    yield from shapes.of_batches(case)
    yield from shapes.of_long_constants(case, is_trusted)
    yield from constants.of_equals(case)
    yield from constants.of_scalars(case)
    yield from constants.of_factors(case)
    yield from shapes.of_biases(case)
    yield from wiring.of_order(case, ("pow", "sub", "div"))
    yield from edges.of_new_axes(case)
    yield from edges.of_wide_pads(case)
