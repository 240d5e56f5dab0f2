"""Variants with another attribute, in the framework's own words where it has any."""

import ast
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

import numpy as np

from graphrift.ir.types import Array
from graphrift.reduction.cut import Dataflow, Node
from graphrift.triage.triggers.variant import Variant, varied

MOST_ATTRIBUTES = 3
OPEN_END = 2**31 - 1
AXES = ("axis", "axes", "dim")
_SETTING = r"\b(\w+)=([(\[][^)\]]*[)\]]|[^,]+)"


def of_optional(case: Any, trusts_modes: bool, but: Collection[str]) -> Iterator[Variant]:
    """Each with its default. Another mode is seldom all that keeps a pass from matching."""
    given = [each for each in _attributes(case) if each[1] in each[0].options and each[1] not in but]
    # A mode or a flag says more than a number, which mostly follows the shapes.
    given.sort(key=lambda each: not _is_mode(*each[1:]))
    for place, (node, name, text) in enumerate(given):
        if (is_mode := _is_mode(name, text)) or place < MOST_ATTRIBUTES:
            other = varied(case, case.whole.changed(node, omitted=[name]))
            if other and other.program() == case.program():  # The attribute is only our own.
                continue
            words, right = _spelled(case, other or case, name, text)
            yield Variant(
                f"attribute {name} {node.place}", words, right, other, not (is_mode and trusts_modes)
            )


def is_axis(variant: Variant) -> bool:
    """For one that `of_optional` gave."""
    return variant.key.split()[1] in AXES


def of_numeric(case: Any) -> Iterator[Variant]:
    """For those that have no default, or whose default does not fit: each with ones, and with zeros."""
    for node, name, text in _attributes(case):
        old = _integers(text)
        for new in (np.full_like(old, n).tolist() for n in (1, 0) if (old != n).any()):
            if other := varied(case, case.whole.changed(node, given={name: new})):
                words, _ = _spelled(case, other, name, text)
                yield Variant(f"attribute {name}", words, f"with {new} in its place", other)


def of_fractions(case: Any) -> Iterator[Variant]:
    """A scale that is no whole number leaves a size to be rounded."""
    for node, name, text in _attributes(case):
        if re.fullmatch(r"\d+\.\d*[1-9]", text) and not name.startswith("arg"):
            other = varied(case, case.whole.changed(node, given={name: 2.0}))
            yield Variant(f"attribute {name}", f"with {name}={text}", "with 2.0 in its place", other)


def of_reduced_axes(case: Dataflow, is_trusted: bool) -> Iterator[Variant]:
    """A fusion of several operators may take the last axis for granted."""
    whole = cut = case.whole
    for node in whole.nodes if len(whole.nodes) > 1 else ():
        shape = np.shape(case.recorded(node.reads[0])[0]) if node.op.startswith("reduce_") else ()
        # Along another axis an empty tensor leaves nothing to be wrong.
        if len(shape) > 1 and all(shape) and list_of(case, node).tolist() not in ([-1], [len(shape) - 1]):
            cut = cut.changed(node, given={"axes": [-1]})
    if cut is not whole:
        words = "when it reduces another axis than the last"
        yield Variant("inner axis", words, "over the last axis", varied(case, cut), not is_trusted)


def of_negative_axes(case: Dataflow, is_model: bool) -> Iterator[Variant]:
    """The same axes, counted from the front. In a model, a reduction takes them as an operand."""
    whole = cut = case.whole
    stated = {(node.place, name): _integers(text) for node, name, text in _attributes(case) if name in AXES}
    reductions = (node for node in whole.nodes if node.op.startswith("reduce_"))
    given = {(node.place, "axes"): list_of(case, node) for node in reductions} if is_model else {}
    for (place, name), axes in (given | stated).items():
        node = next(node for node in whole.nodes if node.place == place)
        if (axes < 0).any() and node.reads:
            rank = max(np.ndim(case.recorded(value)[0]) for value in (node.reads[0], node.results[0]))
            forward = axes % max(rank, 1)
            cut = cut.changed(cut.nodes[whole.nodes.index(node)], given={name: forward.tolist()})
    if cut is not whole:
        yield Variant(
            "index axis", "with a negative axis", "when it is counted from the front", varied(case, cut)
        )


def of_open_ends(case: Dataflow) -> Iterator[Variant]:
    """A runtime may take the largest integer for "to the end", in either direction."""
    for node, name, text in _attributes(case):
        if (numbers := _integers(text)).max(initial=0) >= OPEN_END:
            near = varied(case, case.whole.changed(node, given={name: np.minimum(numbers, 1000).tolist()}))
            yield Variant(f"attribute {name}", f"with {name} {text}", "with 1000 in its place", near)


def of_lists(case: Dataflow) -> Iterator[Variant]:
    """The plainest form of a shape, of axes and of pads, under ONNX's names."""
    whole = case.whole
    for node in whole.nodes:
        numbers = list_of(case, node)
        given: dict[str, Any] = {}
        if node.op == "reshape" and not numbers.all():
            words, given = "with a 0 in a shape", {"shape": np.shape(case.recorded(node.results[0])[0])}
        elif node.op == "pad" and (numbers < 0).any():
            words, given = "with negative pads", {"pads": np.abs(numbers).tolist()}
        elif node.op.endswith("squeeze") and (np.diff(numbers) < 0).any():
            words, given = "with axes out of order", {"axes": sorted(numbers.tolist())}
        if given:
            right = f"with {np.ravel(*given.values()).tolist()} there"
            yield Variant("attribute list", words, right, varied(case, whole.changed(node, given=given)))


def _attributes(case: Any) -> Iterator[tuple[Node, str, str]]:
    details = {each.outputs: each.detail for each in case.operations()}
    for node in case.whole.nodes:
        yield from ((node, name, text) for name, text in re.findall(_SETTING, details.get(node.results, "")))


def _integers(text: str) -> Array:
    """Those of an attribute that is one integer or a list of them. Empty for any other."""
    is_plain = re.fullmatch(r"-?\d+|[(\[]-?\d+(?:, -?\d+)*,?[)\]]", text)
    return np.array(ast.literal_eval(text) if is_plain else ())


def integers_of(case: Dataflow, node: Node, name: str) -> Array:
    """Those of one attribute. Empty if the node does not state it."""
    texts = (text for one, key, text in _attributes(case) if (one.place, key) == (node.place, name))
    return _integers(next(texts, ""))


def list_of(case: Dataflow, node: Node) -> Array:
    """Its `axes` or `pads`, or else the constant that is its second operand."""
    stated = (own for name in ("axes", "pads") if (own := integers_of(case, node, name)).size)
    operands = (case.whole.constants.get(name, ()) for name in node.reads[1:2])
    return np.ravel(next(chain(stated, operands), ()))


def _is_mode(name: str, text: str) -> bool:
    return not re.match(r"\W*\d", text) or (text in ("0", "1") and not re.search("axis|dim$", name))


def _spelled(case: Any, other: Any, name: str, text: str) -> tuple[str, str]:
    """Words for the setting, and for its default. The name may be only our own operator's."""
    mine, others = _calls(case), _calls(other)
    if re.search(rf"\b{re.escape(name)}(?:: \w+)? ?=", case.program().source):
        flag = next(iter(_keywords(mine) & {f"{name}=True", f"{name}=False"} - _keywords(others)), None)
        return f"with {flag or f'{name}={text}'}", f"with the default {name}"
    if len(gone := _keywords(mine) - _keywords(others)) == 1:
        return f"with {min(gone)}", f"with the default {min(gone).partition('=')[0]}"
    if len(mine) == len(others) and _arguments(mine) < _arguments(others):
        return "without its optional arguments", "with them"
    return f"with {name} {text}", f"with the usual {name}"


def _calls(case: Any) -> list[ast.Call]:
    return [each for each in ast.walk(ast.parse(case.program().source)) if isinstance(each, ast.Call)]


def _keywords(calls: list[ast.Call]) -> set[str]:
    return {ast.unparse(each) for call in calls for each in call.keywords}


def _arguments(calls: list[ast.Call]) -> int:
    return sum(len(call.args) + len(call.keywords) for call in calls)
