"""A graph under noise, with its framework's eager kernels in float64. Only workers call this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf, prod
from typing import Any

import numpy as np

from graphrift.cases.case import Feed
from graphrift.cases.eager import kinds
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.evaluate import Machine, Run
from graphrift.cases.eager.graph import Graph, Node
from graphrift.fxtext.graph import Ref
from graphrift.ir.types import require
from graphrift.numerics import spread
from graphrift.numerics.evaluate import WEIGHT_ELEMENTS, after_write, apply, can_jump
from graphrift.numerics.masks import traps, union
from graphrift.numerics.noise import ULPS, Noise
from graphrift.numerics.standard import Standard
from graphrift.numerics.traits import ACCUMULATING, Traits, scattering
from graphrift.numerics.values import FORMATS, UNKNOWN, Array, Operator, Value, count_terms

ONE_ROUNDING = 0.5 / ULPS


def spreads(machine: Machine, feed: Feed, run: Run, standard: Standard, most: int) -> dict[str, Array | None]:
    """For each output and input: infinite where an element is open, and None where the shape is."""
    names = [*machine.graph.outputs, *feed]

    def taken(noise: Noise) -> tuple[spread.Row, bool]:
        scope = (sample := Sample(machine, run, standard, noise)).values(feed)
        return [scope.get((name, 0), UNKNOWN).result() for name in names], sample.needs_many

    def row(noise: Noise) -> spread.Row:
        return taken(noise)[0] if noise.sample else first

    expected = [machine.engine.array(run.final[name]) for name in names]
    first, jumps = taken(Noise(0))
    samples = spread.sampled(expected, row, run.work * (most > spread.FEWEST), jumps)
    return dict(zip(names, spread.folded(samples, most)))


def can_trap(graph: Graph, run: Run) -> bool:
    """Not if all that it computes is floats, and none of those sets a size."""
    return any(
        kinds.traits(node) & {"sized", "scaled"} or not FORMATS.keys() >= set(run.dtypes[node.name])
        for node in graph.nodes
    )


@dataclass
class Sample:
    machine: Machine
    run: Run
    standard: Standard
    noise: Noise
    guarded: bool = False
    """Raises `Invalid` where an open element is an index, a size or an integer divisor."""
    scope: dict[tuple[str, int], Value] = field(default_factory=dict)
    """The leaves of each value, by its name and their place. Each has its tensor as its `source`."""
    trees: dict[str, Any] = field(default_factory=dict)
    """Each value's lists and tuples."""
    needs_many: bool = False
    """A rounded value has met a jump, or the noise has had no margin, so a few samples say too little."""

    def values(self, feed: Feed) -> dict[tuple[str, int], Value]:
        graph, engine = self.machine.graph, self.machine.engine
        for name, array in {**graph.constants, **feed}.items():
            value = self.run.weights.get(name) or self._presented(
                engine.tensor(array), self.run.dtypes[name][0]
            )
            if name in graph.constants and array.size > WEIGHT_ELEMENTS:
                self.run.weights[name] = value
            self.scope[name, 0], self.trees[name] = value, value.source
        with np.errstate(all="ignore"):
            for node in graph.nodes:
                self._step(node)
        return self.scope

    def _presented(self, leaf: Any, dtype: str) -> Value:
        engine = self.machine.engine
        if not engine.is_tensor(leaf):
            return Value(leaf, source=leaf)
        floating = engine.dtype(leaf) in FORMATS
        tensor = engine.cast(leaf, "float64") if floating else leaf
        try:
            return Value(
                engine.array(tensor), nominal=dtype if floating and dtype in FORMATS else "", source=tensor
            )
        except (TypeError, RuntimeError):  # NumPy has no such type or layout.
            return Value(tensor, source=tensor)

    def _leaves(self, name: str) -> Iterator[Value]:
        return (self.scope.get((name, place), UNKNOWN) for place in range(len(self.run.dtypes[name])))

    def _step(self, node: Node) -> None:
        operands = [value for name in node.reads for value in self._leaves(name)]
        target = kinds.target(node)
        results = None
        if UNKNOWN not in operands:
            results = self._results(node, operands, target)
        if kinds.updates_statistics(node) and (not results or any(v.open is not None for v in results)):
            self.scope.update({(name, 0): UNKNOWN for name in node.reads[1:]})
        written = self.scope.get((target, 0), UNKNOWN) if target else UNKNOWN
        if written.is_tensor:
            results = self._written(target, written, results)
            self.trees.setdefault(node.name, written.source)
        for place, value in enumerate(results or ()):
            if value.is_tensor and not np.may_share_memory(
                value.data, self.machine.engine.array(value.source)
            ):
                tensor = self.machine.engine.refilled(value.source, value.data, False)
                value = replace(value, data=self.machine.engine.array(tensor), source=tensor)
            self.scope[node.name, place] = value

    def _written(self, name: str, old: Value, results: Sequence[Value] | None) -> Sequence[Value] | None:
        """The write reaches every view of its target."""
        new = results[0] if results else Value(old.data.copy(), np.ones(old.data.shape, bool), exact=False)
        if not new.is_tensor or new.data.shape != old.data.shape:
            self.scope[name, 0] = new  # Only its shape was changed.
            return results
        self.machine.engine.refilled(old.source, new.data, True)
        after_write(self.scope, old.data, new)
        self.scope[name, 0] = new = replace(new, data=old.data, nominal=old.nominal, source=old.source)
        return [new, *(results or ())[1:]]

    def _results(self, node: Node, operands: Sequence[Value], target: str) -> Sequence[Value] | None:
        graph, dtypes = self.machine.graph, self.run.dtypes[node.name]
        inner = [kinds.traits_by_op(op) for op in graph.inner_ops(node)]
        if node.name in self.run.random or any(each & {"ties", "overwrites", "arbitrary"} for each in inner):
            return None

        def kernel(arrays: Sequence[Any]) -> list[Value]:
            result = self._call(node, operands, arrays, target, narrow)
            self.trees.setdefault(node.name, result)
            return [
                self._presented(leaf, dtype)
                for leaf, dtype in zip(leaves(result), written or dtypes, strict=True)
            ]

        written = self.run.dtypes[target] if kinds.own_name(node.op) == "setitem" else None
        traits, open_ = self._traits(node, operands)
        # A Python number is rounded to the tensor's dtype first, and that decides where a quotient is whole.
        is_fixed = "quotient" in traits & self.standard.promises and all(value.exact for value in operands)
        narrow = is_fixed or node.op.endswith((".view.dtype", ".Bitcast"))
        require(not (self.guarded and traps(traits, operands)), "an integer division may trap")
        terms, noise = 1, self.noise
        if graph.sharp and not self.standard.precision and dtypes[:1] == ["bfloat16"]:
            # Its kernels compute in float32. Whatever eager loses beyond that is in the spread anyway, which
            # is measured from eager's result.
            noise, self.needs_many = noise.scaled(ONE_ROUNDING), True
        elif traits & ACCUMULATING and "elementwise" not in traits:
            sizes = [
                prod(x.shape) for x in leaves(self.run.final[node.name]) if self.machine.engine.is_tensor(x)
            ]
            terms = count_terms(
                [value.data.shape for value in operands if value.is_tensor], max(sizes, default=1)
            )
        op = Operator(traits, kernel, terms, 0.0 if node.error == inf else node.error, open_)
        try:
            results = apply(op, operands, self.standard, noise)
        except Exception:  # Noise has made the operands invalid.
            return None
        require(results is not None or not self.guarded, "an index or a size is open")
        self.needs_many |= bool(inner or (results and can_jump(traits, operands, results)))
        return results and [self._unless_lost(node, place, value) for place, value in enumerate(results)]

    def _unless_lost(self, node: Node, place: int, value: Value) -> Value:
        """A NaN that only eager's narrower type gives, as in a norm that overflows, leaves the element open.
        A comparison that reads it may else agree with the exact result by luck."""
        nans = self.run.nans.get((node.name, place))
        if nans is None or not value.is_tensor or nans.shape != value.data.shape:
            return value
        return replace(value, open=union([value.open, nans & ~np.isnan(value.data)], nans.shape))

    def _traits(self, node: Node, operands: Sequence[Value]) -> tuple[Traits, Sequence[Any]]:
        """With the elements of each result that no specification fixes."""
        traits, count = kinds.traits(node), len(self.run.dtypes[node.name])
        unsorted = kinds.name_of(node.op) == "top_k" and (
            node.kwargs.get("sorted") is False or node.args[4:] == (False,)
        )
        if unsorted or node.error == inf or self._casts_openly(node) or self._reads_what_it_writes(node):
            return traits, [True] * count
        if traits.isdisjoint(("overwrites", "presumes")):
            return traits, self._against_numpy(node, operands) if "elementwise" in traits else ()
        try:
            arguments = self.machine.arguments(node, self._assembled(node, [v.source for v in operands]))
            if "presumes" in traits:
                return traits, [not self.machine.engine.is_defined(node.op, *arguments)] * count
            counts = self.machine.engine.write_counts(node.op, *arguments)
        except Exception:  # The operator itself is about to fail on these indices.
            return traits, [True]
        return scattering(traits, counts is None), () if counts is None else [counts > 1]

    def _against_numpy(self, node: Node, operands: Sequence[Value]) -> Sequence[Array]:
        """Where eager alone has a NaN, it may be the one that is wrong, as in its `(-inf) ** -0.5`."""
        ufunc, nans = getattr(np, kinds.base(node.op), None), self.run.nans.get((node.name, 0))
        if nans is None or not isinstance(ufunc, np.ufunc) or len(node.args) != ufunc.nin or node.kwargs:
            return ()
        given = dict(zip(node.reads, (value.data for value in operands)))
        args = [given[arg.name] if isinstance(arg, Ref) else arg for arg in node.args]
        try:
            theirs = ufunc(*(np.asarray(arg, np.float64) for arg in args))
            return [nans & ~np.isnan(theirs)]
        except (TypeError, ValueError):  # NumPy's function of that name takes other operands.
            return ()

    def _reads_what_it_writes(self, node: Node) -> bool:
        """Eager sums into its target element by element, and may not check that no factor lies there."""
        target = self.scope.get((kinds.target(node), 0), UNKNOWN)
        if (
            not target.is_tensor
            or "elementwise" in (traits := kinds.traits(node))
            or not traits & ACCUMULATING
        ):
            return False
        refs = (each for each in (*node.args, *node.kwargs.values()) if isinstance(each, Ref))
        values = (value for ref in refs for value in self._leaves(ref.name) if value.is_tensor)
        return sum(np.may_share_memory(value.data, target.data) for value in values) > 1

    def _casts_openly(self, node: Node) -> bool:
        """Whether it makes integers by truncating rounded steps, or from a number that they cannot hold."""
        name, dtype = kinds.name_of(node.op), "".join(self.run.dtypes[node.name][:1])
        if not dtype.startswith(("int", "uint")):
            return False
        if name in ("linspace", "logspace"):
            steps = np.diff(self.machine.engine.array(self.run.final[node.name]).astype(np.float64))
            if name == "logspace" or np.unique(steps).size > 1:
                return True
        if node.reads or "sized" not in kinds.traits(node):
            return False
        numbers = [x for x in (*node.args, *node.kwargs.values()) if isinstance(x, int | float)]
        return not all(np.iinfo(dtype).min <= x <= np.iinfo(dtype).max for x in numbers)

    def _assembled(self, node: Node, tensors: Sequence[Any]) -> list[Any]:
        remaining = iter(tensors)
        return [_rebuilt(self.trees[name], remaining) for name in node.reads]

    def _call(
        self, node: Node, operands: Sequence[Value], arrays: Sequence[Any], target: str, narrow: bool
    ) -> Any:
        """In float64 where it can and may be. A write goes to a copy, which is then the result."""
        engine = self.machine.engine
        written = self.scope[target, 0].source if target else None

        def tensor(value: Value, array: Any, narrow: bool) -> Any:
            made = value.source
            if value.is_tensor and (array.dtype != value.data.dtype or array.shape != value.data.shape):
                made = engine.tensor(np.asarray(array))
            elif value.is_tensor and (array is not value.data or made is written):
                made = engine.refilled(made, np.asarray(array), False)
            return engine.cast(made, value.nominal) if narrow and value.nominal else made

        def attempt(narrow: bool) -> Any:
            given = self._assembled(
                node, [tensor(value, array, narrow) for value, array in zip(operands, arrays)]
            )
            calls = self.machine.wide_calls if self.noise.sample % 2 and not narrow else self.machine.calls
            result = calls[node.name](*given)
            return given[node.reads.index(target)] if result is None and target else result

        try:
            return attempt(narrow)
        except Exception:
            return attempt(narrow=True)


def _rebuilt(tree: Any, remaining: Iterator[Any]) -> Any:
    if not isinstance(tree, tuple | list):
        return next(remaining)
    items = [_rebuilt(item, remaining) for item in tree]
    return items if isinstance(tree, list) else tuple(items)
