"""The NumPy reference of a graph, exactly or with noise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from graphrift.ir.graph import Graph, Node
from graphrift.ir.types import FLOATS, INTS, NUMPY, Array, Invalid, TensorType, require
from graphrift.numerics.evaluate import after_write, apply, as_meant
from graphrift.numerics.masks import is_steering, traps
from graphrift.numerics.noise import Noise
from graphrift.numerics.standard import LENIENT, Standard
from graphrift.numerics.traits import ACCUMULATING, ERRORLESS, Traits, scaling, scattering, traits_of
from graphrift.numerics.values import ABSENT, UNKNOWN, Operator, Value, count_terms
from graphrift.ops import REGISTRY, Alias, Op

HARD = "non_finite"
"""The key of a graph's style that admits hard values, whose open results are masked and not refused."""

# Ordinary floats stay where a square neither overflows nor underflows, so that no element is open.
_LARGEST = {"float16": 250.0, "bfloat16": 1e10, "float32": 1e10, "float64": 1e10}
_SMALLEST = 1e-18
_INTEGER_RANGE = {dtype: (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) for dtype in INTS}
_INTEGER_RANGE["int64"] = (-(2**53), 2**53)
_WIDE = {dtype: NUMPY["float64" if dtype in FLOATS else "int64"] for dtype in FLOATS + INTS} | {
    "bool": NUMPY["bool"]
}
_least = partial(np.minimum.reduce, axis=None)
_most = partial(np.maximum.reduce, axis=None)


@np.errstate(all="ignore")
def compute(
    node: Node, operands: Sequence[Any], types: Mapping[str, TensorType], hard: bool = False
) -> list[Array]:
    """A node's results, correctly rounded. Raises `Invalid` for a bad index or size and, unless `hard`,
    wherever implementations are free to differ."""
    op = REGISTRY[node.op]
    moves = "moves" in op.traits
    if not moves:
        operands = [
            None if name is None else array.astype(_WIDE[types[name].dtype], copy=False)
            for name, array in zip(node.inputs, operands)
        ]
    hard = hard and op.family != "gradient"  # Finite differences need ordinary values.
    attrs = _attributes(op, node, types, lambda body: partial(_call, body, hard))
    results = _reference(op, operands, attrs, hard)
    if not hard and op.traits.isdisjoint(ERRORLESS) and types[node.outputs[0]].dtype in INTS:
        _refuse_wrapping(op, operands, attrs)
    arrays = []
    for name, result in zip(node.outputs, results, strict=True):
        array, dtype = np.asarray(result), types[name].dtype
        saturates = "quantizes" in op.traits and dtype in INTS  # Its reference may not know the range.
        if (saturates or not hard) and array.size and not (moves and dtype in FLOATS):
            _require_ordinary(array, dtype)
        arrays.append(array.astype(NUMPY[dtype], copy=False))
    return arrays


def _attributes(
    op: Op, node: Node, types: Mapping[str, TensorType], runner: Callable[[Graph], Any]
) -> dict[str, Any]:
    attrs = {**op.defaults, **node.attrs}
    for name, value in node.attrs.items():
        if isinstance(value, Graph):
            attrs[name] = runner(value)
    if op.typed:
        attrs["dtype"] = types[node.inputs[op.anchor] or ""].dtype
    return attrs


def _reference(op: Op, operands: Sequence[Any], attrs: Mapping[str, Any], hard: bool) -> Sequence[Any]:
    try:
        if op.defined and not (hard and "elementwise" in op.traits):
            defined = op.defined(*operands, **attrs) or (hard and op.defined(*_tamed(op, operands), **attrs))
            require(defined, "the result is undefined")
        if op.ordinary and not hard:
            require(op.ordinary(*operands, **attrs), "the result is too sensitive")
        results = op.reference(*operands, **attrs)
    except (ValueError, IndexError) as error:
        # Symbolic and data-dependent sizes, and indices, can only be checked on the values.
        raise Invalid(f"{op.name}: {error}") from error
    return results if isinstance(results, tuple | list) else (results,)


def _tamed(op: Op, operands: Sequence[Any]) -> Sequence[Any]:
    """With harmless data. What a record refuses even then is a matter of indices and sizes."""
    if not op.traits.isdisjoint(("moves", "sized", "indexes", "joins")):
        return operands
    x = operands[0]
    tame = np.arange(x.size) / (1 + x.size) / 1e3 + 1 if "ranks" in op.traits or x.dtype.kind == "f" else 1
    return [np.broadcast_to(tame, x.size).reshape(x.shape), *operands[1:]]


def _refuse_wrapping(op: Op, operands: Sequence[Any], attrs: Mapping[str, Any]) -> None:
    """int64 arithmetic wraps without a sign, so products are tried in floats too."""
    if op.family in ("binary", "reduce", "linear", "inplace"):
        floats = [x.astype(np.float64) if x is not None and x.dtype.kind == "i" else x for x in operands]
        try:
            shadow = op.reference(*floats, **attrs)
        except (TypeError, IndexError):
            return  # The operator exists for integers only, or an operand is an index.
        require(not (np.abs(shadow) > 2.0**62).any(), "an integer overflows")


def _require_ordinary(array: Array, dtype: str) -> None:
    if dtype in _LARGEST:
        magnitude = np.abs(array)
        require(_most(magnitude) <= _LARGEST[dtype], "a value is too large or not finite")
        small = _least(magnitude) < _SMALLEST and magnitude[magnitude < _SMALLEST].any()
        require(not small, "a value is too small")
    elif dtype in INTS and array.dtype != NUMPY["bool"] and (array.dtype != NUMPY[dtype] or dtype == "int64"):
        low, high = _INTEGER_RANGE[dtype]
        require(low <= _least(array) and _most(array) <= high, "an integer overflows")


def bind(node: Node, operands: Sequence[Any], results: Sequence[Array], writes: bool) -> Sequence[Array]:
    """The arrays that a node's outputs name. Where a graph writes, they share memory as torch's do."""
    alias = REGISTRY[node.op].alias
    if alias is Alias.WRITES:
        operands[0][...] = results[0]
        return operands[:1]
    return [np.array(result) for result in results] if writes and alias is not Alias.VIEW else results


def _writes(graph: Graph) -> bool:
    return any(REGISTRY[node.op].alias is Alias.WRITES for node in graph.nodes)


def run(graph: Graph, feed: Mapping[str, Array], hard: bool) -> dict[str, Array]:
    """Every value of a graph whose types are known."""
    writes = _writes(graph)
    values = {**graph.constants, **({name: array.copy() for name, array in feed.items()} if writes else feed)}
    for node in graph.nodes:
        operands = [values[name] if name else None for name in node.inputs]
        values.update(
            zip(node.outputs, bind(node, operands, compute(node, operands, graph.types, hard), writes))
        )
    return values


def _call(body: Graph, hard: bool, *arrays: Array) -> list[Array]:
    given = zip(body.inputs, arrays, strict=True)
    values = run(body, {name: np.asarray(x, NUMPY[body.types[name].dtype]) for name, x in given}, hard)
    return [values[name] for name in body.outputs]


def steering(graph: Graph) -> set[str]:
    """The values other than constants that are an index, a size or an integer divisor, or reach a body's."""
    names = set()
    for node in graph.nodes:
        traits, inside = REGISTRY[node.op].traits, any(map(steering, node.bodies().values()))
        for index, name in enumerate(node.inputs):
            floating = not name or graph.types[name].dtype in FLOATS
            if name and (
                inside or is_steering(traits, index, floating) or ("divides" in traits and not floating)
            ):
                names.add(name)
    return names.difference(graph.constants)


def divides_integers(graph: Graph) -> bool:
    divisions = (node for node in graph.nodes if "divides" in REGISTRY[node.op].traits)
    inside = (body for node in graph.nodes for body in node.bodies().values())
    return any(graph.types[node.outputs[0]].dtype in INTS for node in divisions) or any(
        map(divides_integers, inside)
    )


def require_safe(graph: Graph, feeds: Sequence[Mapping[str, Array]], samples: int = 1) -> None:
    """Raises `Invalid` if an element that some compiler leaves open is an index, a size or a divisor, or if
    a sample of noise makes one of those invalid."""
    if steering(graph) or divides_integers(graph):
        for feed, sample in product(feeds, range(samples)):
            Sample(LENIENT, Noise(sample), guarded=True).values(graph, feed)


@dataclass(frozen=True)
class Sample:
    """One more evaluation that a correct implementation could give, with floats in float64."""

    standard: Standard
    noise: Noise
    rough: frozenset[str] = frozenset()
    """Operators that the dialect spells with a formula that loses digits."""
    written_out: frozenset[str] = frozenset()
    """Operators that the program spells in several steps, each of which may overflow or underflow."""
    guarded: bool = False
    """Raises `Invalid` where a value would be unknown, or a compiler's code might trap."""

    def values(self, graph: Graph, feed: Mapping[str, Array | Value]) -> dict[str, Value]:
        writes = _writes(graph)
        scope = {
            name: given if isinstance(given, Value) else _carried(given, graph.types[name].dtype, copy=True)
            for name, given in {**graph.constants, **feed}.items()
        }
        scope |= {name: as_meant(scope[name], self.noise) for name in graph.constants}
        for node in graph.nodes:
            operands = [scope[name] if name else ABSENT for name in node.inputs]
            try:
                results = self._results(node, operands, graph.types)
            except Invalid:
                if self.guarded:
                    raise
                if writes:
                    return dict.fromkeys(graph.types, UNKNOWN)
                results = [UNKNOWN] * len(node.outputs)
            if writes:
                arrays = bind(
                    node, [value.data for value in operands], [value.data for value in results], True
                )
                if REGISTRY[node.op].alias is Alias.WRITES:
                    after_write(scope, arrays[0], results[0])
                results = [replace(value, data=array) for value, array in zip(results, arrays)]
            scope.update(zip(node.outputs, results))
        return scope

    def _results(
        self, node: Node, operands: Sequence[Value], types: Mapping[str, TensorType]
    ) -> Sequence[Value]:
        op = REGISTRY[node.op]
        require(UNKNOWN not in operands, "an operand is not determined")
        if op.family in ("control", "mapping"):
            return self._control(op, node, operands, types)
        require(not (self.guarded and traps(op.traits, operands)), "an integer division may trap")
        # Finite differences would divide a body's noise by their step.
        attrs = _attributes(op, node, types, lambda body: partial(_call, body, False))
        dtypes = [types[name].dtype for name in node.outputs]

        def kernel(arrays: Sequence[Any]) -> list[Value]:
            floated = any(v.is_integer and x.dtype.kind == "f" for v, x in zip(operands, arrays))
            if "moves" not in op.traits:
                arrays = [x if x is None or x.dtype.kind not in "iu" else x.astype(np.int64) for x in arrays]
            results = _reference(op, arrays, attrs, hard=True)
            return (
                [Value(np.asarray(x)) for x in results] if floated else list(map(_carried, results, dtypes))
            )

        terms, outer = 1, types[node.outputs[0]]
        if op.traits & ACCUMULATING:
            shapes = [value.data.shape for value in operands if value.is_tensor]
            terms = count_terms(shapes, outer.size if outer.static else 1)
        standard = self.standard
        if op.name in self.written_out:
            standard = replace(standard, promises=standard.promises - {"tiny"})
        results = apply(Operator(self._traits(op, attrs), kernel, terms), operands, standard, self.noise)
        if results is None:
            raise Invalid("an index or a size is open")
        return results

    def _traits(self, op: Op, attrs: Mapping[str, Any]) -> Traits:
        traits = scaling(scattering(op.traits, attrs.get("reduction") != "none"), attrs)
        # A norm that is one call is still several operators to a frontend that expands its definition.
        if op.name in self.written_out or "variance" in traits or op.name == "rms_norm":
            traits |= {"composed"}
        if op.name not in self.rough:
            return traits
        if "bounds" in traits:
            return traits | {"saturates"}
        return (
            traits | {"ranks"} if "orders" in traits else traits - {"function", "quotient"} | {"approximates"}
        )

    def _control(
        self, op: Op, node: Node, operands: Sequence[Value], types: Mapping[str, TensorType]
    ) -> Sequence[Value]:
        """The references of these only hand values to bodies, so they can hand ours."""

        def call(body: Graph, *given: Array | Value) -> list[Value]:
            scope = self.values(body, dict(zip(body.inputs, given, strict=True)))
            require(all(scope[name] is not UNKNOWN for name in body.outputs), "a result is not determined")
            return [scope[name] for name in body.outputs]

        def move(function: Callable[..., Array], *values: Value) -> Value:
            def kernel(arrays: Sequence[Array]) -> list[Value]:
                return [Value(function(*arrays), nominal=values[0].nominal)]

            return (
                apply(Operator(traits_of("stack"), kernel), values, self.standard, self.noise) or [UNKNOWN]
            )[0]

        first = op.anchor if op.family == "control" else 0
        steering, rest = operands[:first], operands[first:]
        require(all(value.open is None for value in steering), "the branch is open")
        attrs = _attributes(op, node, types, lambda body: partial(call, body))
        attrs |= {"move": move} if op.family == "mapping" else {}
        results = op.reference(*(value.data for value in steering), *rest, **attrs)
        return [
            result if isinstance(result, Value) else _carried(result, types[name].dtype)
            for name, result in zip(node.outputs, results, strict=True)
        ]


def _carried(array: Any, dtype: str, copy: bool = False) -> Value:
    floating = dtype in FLOATS
    with np.errstate(all="ignore"):
        data = np.asarray(array).astype(np.float64 if floating else NUMPY[dtype], copy=copy)
    return Value(data, nominal=dtype if floating else "")
