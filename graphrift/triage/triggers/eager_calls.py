"""Variants of a torch or TensorFlow graph with another Python value in one call."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import ITEM
from graphrift.cases.eager.graph import Node as Call
from graphrift.cases.eager.kinds import TF_PREFIX
from graphrift.cases.eager.rebuild import FedGraph
from graphrift.triage.triggers.variant import Variant, broadcasts, edited, place_of
from graphrift.triage.triggers.wiring import FIRST_OUTPUT, output_words

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_USUAL_MODES = ("sum", "none", "constant", "nearest", "zeros")
"""Of reductions, pads and interpolations. Eager refuses those that do not apply."""


def of_positional(case: EagerCase) -> Iterator[Variant]:
    """The first call with another Python value in the place of each, without the last, and with a
    leading number behind the tensor."""
    call = case.graph.nodes[0]
    for place, (ordinal, old) in enumerate(zip(_ORDINALS, call.args)):
        for what, new in _replacements(old):
            other = _with_call(case, replace(call, args=(*call.args[:place], new, *call.args[place + 1 :])))
            yield Variant("number", f"with {what} as the {ordinal} argument", f"with {new!r} there", other)
    for ordinal, last in list(zip(_ORDINALS, call.args))[len(call.args) - 1 :]:
        if isinstance(last, int | float | str):
            other = _with_call(case, replace(call, args=call.args[:-1]))
            yield Variant("number", f"with {last!r} as the {ordinal} argument", "without it", other)
    if len(call.args) > 1 and type(call.args[0]) in (int, float) and broadcasts(case.whole.nodes[0]):
        other = _with_call(case, replace(call, args=(*call.args[1::-1], *call.args[2:])))
        yield Variant("number", "with a Python number as the first operand", "with it as the second", other)


def of_zero_operands(case: EagerCase) -> Iterator[Variant]:
    """A compiler may fold a product or a sum with a Python 0."""
    for place, other in _with_two(case, lambda x: None if x else type(x)(2)):
        yield Variant("number zero", f"with 0 as an operand{place}", "with 2 there", other)


def of_float_operands(case: EagerCase) -> Iterator[Variant]:
    """Or give a Python float the dtype of the tensor beside it."""
    for place, other in _with_two(case, lambda x: 2 if type(x) is float else None):
        yield Variant("number", f"with a Python float as an operand{place}", "with an int there", other)


def _with_two(case: EagerCase, two: Callable[[float], float | None]) -> Iterator[tuple[str, Any]]:
    """Each elementwise call for whose Python operands `two` has another, and the words for its place."""
    for node in filter(broadcasts, case.whole.nodes):
        call = case.graph.nodes[node.place]
        new = [two(x) if type(x) is int or type(x) is float else None for x in call.args[:2]]
        if any(new):
            args = (*(x or old for x, old in zip(new, call.args)), *call.args[2:])
            yield place_of(case, node), _with_call(case, replace(call, args=args))


def _replacements(old: object) -> Iterator[tuple[str, int | float | str]]:
    """Each with words for what it replaces."""
    if old is None:  # Mostly the start or the end of a slice.
        yield from (("None", 0), ("None", 1000))
    if type(old) is str:
        yield from ((repr(old), mode) for mode in _USUAL_MODES if mode != old)
    if type(old) is int:
        yield "an int", float(old)
    if type(old) is int or type(old) is float:
        yield repr(old), type(old)(2 if old == 1 else 1)


def of_later_result(case: EagerCase) -> Iterator[Variant]:
    """There a call has one result, a tuple, and a node of its own takes an item."""
    last = case.graph.nodes[-1]
    if last.op == ITEM and last.args[1] and tuple(case.graph.outputs) == (last.name,):
        first = _with_call(case, replace(last, args=(last.args[0], 0)))
        yield Variant("result", output_words(last.args[1] == 1), FIRST_OUTPUT, first, fragile=False)


def of_tensor_numbers(case: EagerCase) -> Iterator[Variant]:
    """A pattern may take for granted that a factor or a bound is a Python number."""
    for node in case.whole.nodes:
        scales = node.op in ("mul", "div") and len(case.whole.nodes) > 1
        for name in node.reads[1:]:
            value = case.recorded(name)[0]
            if isinstance(value, np.ndarray) and (not value.ndim or (scales and np.unique(value).size == 1)):
                call = case.graph.nodes[node.place].substituted({name: value.item(0)})
                other = _with_call(case, call)
                what = "the second operand" if value.ndim else "a scalar operand"
                words = f"when {what}{place_of(case, node)} is a tensor"
                yield Variant("number", words, "with a Python number there", other, fragile=False)


def of_softmax_axes(case: EagerCase) -> Iterator[Variant]:
    """Or that a softmax, as in attention, is over the last axis."""
    for node in (node for node in case.whole.nodes if node.op.endswith("softmax")):
        call, last = case.graph.nodes[node.place], np.ndim(case.recorded(node.results[0])[0]) - 1
        if call.op.startswith(TF_PREFIX):
            continue
        axis = call.args[1] if len(call.args) > 1 else call.kwargs.get("dim")
        if axis not in (-1, last):
            kwargs = {key: value for key, value in call.kwargs.items() if key != "dim"}
            other = _with_call(case, replace(call, args=(call.args[0], -1, *call.args[2:]), kwargs=kwargs))
            words = "when the softmax is over another axis than the last"
            yield Variant("inner axis", words, "over the last axis", other)


def of_permutations(case: EagerCase) -> Iterator[Variant]:
    """Or that a factor is merely transposed. The variant is given a tensor for which that is so."""
    whole = case.whole
    for node in whole.nodes:
        call = case.graph.nodes[node.place]
        if not (call.op.endswith(".permute") and node.reads[0] in whole.feeds[0]):
            continue
        name, axes = node.reads[0], np.ravel(np.array((*call.args[1:], *call.kwargs.values()))).tolist()
        transposes = len(axes) > 2 and axes[-1] % len(axes) != len(axes) - 1
        if transposes and axes[:-2] != list(range(len(axes) - 2)):
            swap = [*range(len(axes) - 2), len(axes) - 1, len(axes) - 2]
            feeds = [{**feed, name: feed[name].transpose(axes).transpose(swap).copy()} for feed in case.feeds]
            graph = case.graph.with_node(replace(call, args=(call.args[0], swap), kwargs={}))
            words, right = f"with the permutation {axes}", "when only the last two axes are swapped"
            other = edited(case, FedGraph(graph, feeds))
            yield Variant("attribute list", words, right, other, fragile=False, equal=True)


def _with_call(case: EagerCase, call: Call) -> Any:
    return edited(case, FedGraph(case.graph.with_node(call), case.feeds))
