"""Variants with another number in a constant that a rewrite may take for granted."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from graphrift.ir.types import Array, is_float
from graphrift.reduction.cut import Cut, Dataflow
from graphrift.reduction.operands import data_of
from graphrift.triage.triggers.values import without_zeros
from graphrift.triage.triggers.variant import Variant, place_of, varied

_NEUTRAL = {"mul": 1, "div": 1, "add": 0, "sub": 0, "pad": 0}


def of_zeros(case: Dataflow) -> Iterator[Variant]:
    floats = {name: x for name, x in _data_constants(case.whole).items() if is_float(x.dtype)}
    if zeros := [name for name, x in floats.items() if x.size and not x.any()]:
        other = varied(case, case.whole.mapped(without_zeros, zeros))
        yield Variant("zero", "for a constant of zero", "for another", other)


def of_equals(case: Dataflow) -> Iterator[Variant]:
    """An optimizer makes one of them, and then of the nodes that read them."""
    floats = {name: x for name, x in _data_constants(case.whole).items() if is_float(x.dtype) and x.size}
    firsts = {(x.dtype, x.shape, x.tobytes()): name for name, x in reversed(floats.items())}
    if later := [name for name in floats if name not in firsts.values()]:
        apart = case.whole.mapped(lambda name, x: np.asarray(x + 1 + later.index(name), x.dtype), later)
        yield Variant("number", "when two constants are equal", "when they differ", varied(case, apart))


def of_scalars(case: Dataflow) -> Iterator[Variant]:
    """A rewrite may be right for only some of the numbers that it takes, such as a slope below 1."""
    constants = _data_constants(case.whole)
    taken = {x.item() for x in constants.values() if x.size == 1}  # A rewrite may mix two constants up.
    for node in case.whole.nodes:
        for name in (name for name in node.reads if name in constants and constants[name].size == 1):
            old = constants[name].item()
            news = (2 if 0 < old < 1 else 0.5, _NEUTRAL.get(node.op, old))
            for new in (new for new in news if new not in taken and is_float(constants[name].dtype)):
                other = varied(case, case.whole.mapped(partial(_filled, new), [name]))
                words = f"with {old:g} as an operand{place_of(case, node)}"
                yield Variant("number", words, f"with {new} in its place", other)


def of_factors(case: Dataflow) -> Iterator[Variant]:
    """A rewrite may take one factor for all of them."""
    constants = _data_constants(case.whole)
    read = (name for node in case.whole.nodes if node.op == "mul" for name in node.reads if name in constants)
    factors = {name: constants[name].item() for name in read if constants[name].size == 1}
    if len(set(factors.values())) > 1:
        ones = varied(case, case.whole.mapped(partial(_filled, 1), factors))
        yield Variant("number", "when its scalar factors differ", "when they are all 1", ones)


def of_idle_loops(case: Dataflow) -> Iterator[Variant]:
    """Each with a constant that lets it make a trip."""
    constants = case.whole.constants
    for node in case.whole.nodes:
        limits = [name for name in node.reads[:2] if node.op == "loop" and name in constants]
        if idle := [
            name for name in limits if constants[name].dtype.kind in "bi" and not constants[name].any()
        ]:
            other = varied(case, case.whole.mapped(partial(_filled, 1), idle))
            yield Variant(
                "body idle", "when the loop makes no trip", "when it makes one", other, fragile=False
            )


def of_scales(case: Dataflow) -> Iterator[Variant]:
    """A fusion of attention may take the usual scale for granted. That is applied to the scores, or to one
    factor, or its root to both."""
    whole = case.whole
    roots = {node.results[0]: node.reads[0] for node in whole.nodes if node.op == "sqrt"}
    for product in (node for node in whole.nodes if node.op == "matmul"):
        powers = {
            roots.get(name, name): (1 + (name in roots)) * (0.5 if node.op == "div" else -0.5)
            for node in whole.nodes
            if node.op in ("mul", "div")
            and (product.results[0] in node.reads or node.results[0] in product.reads)
            for name in node.reads
            if roots.get(name, name) in whole.leaves
        }
        size = np.shape(case.recorded(product.reads[0])[0])[-1]
        for shares in (1, 2) if powers else ():
            usual = whole
            for name, power in powers.items():
                usual = usual.mapped(partial(_filled, size ** (power / shares)), [name])
            words = "when the scale is not that of the head size"
            yield Variant("number", words, "with the usual scale", varied(case, usual))


def _data_constants(whole: Cut) -> dict[str, Array]:
    return {name: x for name, x in data_of(whole).items() if name in whole.constants}


def _filled(value: float, _: str, array: Array) -> Array:
    return np.full_like(array, value)
