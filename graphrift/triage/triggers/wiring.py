"""Variants that read their operands from elsewhere, or return another result."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from graphrift.reduction.cut import Dataflow, Node
from graphrift.reduction.nodes import COMMUTING, constant_first, late_readers
from graphrift.reduction.operands import data_of
from graphrift.triage.conditions import SECOND_USE
from graphrift.triage.triggers.values import indexed, indices_of, places_of, settings_of
from graphrift.triage.triggers.variant import Variant, place_of, varied

FIRST_OUTPUT = "for its first output"
_WEIGHTED = ("conv", "conv_transpose", "gemm", "matmul", "batch_norm", "layer_norm", "prelu", "dequantize")


def of_order(case: Dataflow, ops: Collection[str] = COMMUTING) -> Iterator[Variant]:
    """A pattern may match operands in either order, even where that changes the result."""
    for node in constant_first(case.whole, ops):
        swapped = varied(case, case.whole.changed(node, operands=slice(None, None, -1)))
        yield Variant("order", "when a constant is the first operand", "with those two swapped", swapped)


def of_constants(case: Dataflow) -> Iterator[Variant]:
    whole = case.whole
    if constants := whole.constants.keys() & data_of(whole):
        words = "with a constant operand" if whole.feeds[0] else "on constants"
        fed = varied(case, whole.with_constants(whole.constants.keys() - constants))
        yield Variant("constant", words, "with inputs in the place of its constants", fed, fragile=False)


def of_fed_settings(case: Dataflow) -> Iterator[Variant]:
    """The operands that steer an operator."""
    whole = case.whole
    lists = {name for name, x in indices_of(whole).items() if x.ndim or name in indexed(whole)}
    lists -= {name for node in whole.nodes if node.op == "loop" for name in node.reads}  # It carries them.
    for what, names in (("a shape, axis or index", lists), ("a scalar operand", settings_of(whole) - lists)):
        if len(whole.feeds) == 1 and (fed := whole.feeds[0].keys() & names):
            fixed = varied(case, whole.with_constants(whole.constants.keys() | fed))
            yield Variant(f"given {what}", f"when {what} is an input", "when that is a constant", fixed)


def of_constant_indices(case: Dataflow) -> Iterator[Variant]:
    """A compiler may fold one into a number, where its operator takes only a tensor."""
    whole = case.whole
    if names := whole.constants.keys() & places_of(whole):
        is_scalar = not any(whole.constants[name].ndim for name in names)
        fed = varied(case, whole.with_constants(whole.constants.keys() - names))
        words = f"with a constant {'scalar ' * is_scalar}index"
        yield Variant("index constant", words, "when that is an input", fed, fragile=False)


def of_fed_weights(case: Dataflow) -> Iterator[Variant]:
    """A pass may take for granted that a weight is a constant."""
    whole = case.whole
    for node in whole.nodes if len(whole.feeds) == 1 and len(whole.feeds[0]) > 1 else ():
        fed = whole.feeds[0].keys() & set(node.reads[1:]) - set(node.reads[:1])
        is_bias = node.op == "add" and all(whole.feeds[0][name].ndim == 1 for name in fed)
        if fed and (is_bias or node.op in _WEIGHTED):
            words = f"when {'a bias' if is_bias else f'a weight{place_of(case, node)}'} is an input"
            fixed = varied(case, whole.with_constants(whole.constants.keys() | fed))
            yield Variant("given", words, "when that is a constant", fixed)


def of_results(case: Dataflow) -> Iterator[Variant]:
    whole = case.whole
    for node in whole.nodes:
        if len(whole.outputs) == 1 and whole.outputs[0] in node.results[1:]:
            yield _first_output(case, node, output_words(whole.outputs[0] == node.results[1]))


def of_read_results(case: Dataflow) -> Iterator[Variant]:
    """A pass may take a node's first result for its only one."""
    whole = case.whole
    read = {name for node in whole.nodes for name in node.reads}
    for node in whole.nodes:
        if later := read.intersection(node.results[1:]):
            which = "the second" if node.results[1] in later else "a later"
            yield _first_output(case, node, f"when a node reads {which} output{place_of(case, node)}")


def of_late_readers(case: Dataflow) -> Iterator[Variant]:
    """Such a reader may be no part of the pattern."""
    for outputs, shared in late_readers(case.whole):
        other = varied(case, replace(case.whole, outputs=[name for name in outputs if name not in shared]))
        yield Variant("second use", SECOND_USE, "without that use", other)


def of_bodies(case: Dataflow) -> Iterator[Variant]:
    """A tool that looks only at a node's operands misses what the node's branches read."""
    whole = case.whole
    computed = {name for node in whole.nodes if not node.minor for name in node.results}
    for node in whole.nodes:
        if node.op == "cond" and (outer := [name for name in node.reads[1:] if name in computed]):
            other = varied(case, replace(whole, outputs=outer))
            words = "when a branch reads a result from outside"
            yield Variant("body reads", words, "when the graph returns that result", other, fragile=False)


def output_words(is_second: bool) -> str:
    return f"for {'its second' if is_second else 'a later'} output"


def _first_output(case: Dataflow, node: Node, words: str) -> Variant:
    first = varied(case, replace(case.whole, outputs=node.results[:1]))
    return Variant("result", words, FIRST_OUTPUT, first, fragile=False)
