"""The NumPy reference of a graph, exactly or with noise."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphrift.cases.noise import Noise
from graphrift.ir.graph import Graph, Node
from graphrift.ir.types import FLOATS, INTS, NUMPY, Array, Invalid, TensorType, require
from graphrift.ops import REGISTRY, Alias, Op

# Floats stay where a square neither overflows nor underflows, so that reordering cannot either.
_LARGEST = {"float16": 250.0, "bfloat16": 1e10, "float32": 1e10, "float64": 1e10}
_SMALLEST = 1e-18
_INTEGER_RANGE = {dtype: (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) for dtype in INTS}
_INTEGER_RANGE["int64"] = (-(2**53), 2**53)
_WIDE = {dtype: NUMPY["float64" if dtype in FLOATS else "int64"] for dtype in FLOATS + INTS} | {
    "bool": NUMPY["bool"]
}
_ACCUMULATING = {"accumulates", "normalizes"}
_APPROXIMATING = {"function", "approximates", "quotient", "normalizes"}
_SATURATING = ("tanh", "sigmoid", "softsign", "hard_sigmoid")
_EXACT = {"moves", "exact", "casts"}
_least = partial(np.minimum.reduce, axis=None)
_most = partial(np.maximum.reduce, axis=None)


def compute(
    node: Node, operands: Sequence[Any], types: Mapping[str, TensorType], finite: bool = True
) -> list[Array]:
    """A node's results, correctly rounded. Raises `Invalid` where implementations are free to differ."""
    op = REGISTRY[node.op]
    if "moves" not in op.traits:
        operands = [
            None if name is None else array.astype(_WIDE[types[name].dtype], copy=False)
            for name, array in zip(node.inputs, operands)
        ]
    attrs = _attributes(op, node, types, lambda body: partial(_call, body, None))
    results = _reference(op, operands, attrs)
    if not op.traits & _EXACT and types[node.outputs[0]].dtype in INTS:
        _refuse_wrapping(op, operands, attrs)
    checked = "moves" not in op.traits and finite
    return [
        _narrow(result, types[name].dtype, checked)
        for name, result in zip(node.outputs, results, strict=True)
    ]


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


def _reference(op: Op, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Sequence[Any]:
    try:
        with np.errstate(all="ignore"):
            require(op.defined is None or op.defined(*operands, **attrs), "the result is undefined")
            results = op.reference(*operands, **attrs)
    except (ValueError, IndexError) as error:
        # Symbolic and data-dependent sizes, and indices, can only be checked on the values.
        raise Invalid(f"{op.name}: {error}") from error
    return results if isinstance(results, tuple | list) else (results,)


def _refuse_wrapping(op: Op, operands: Sequence[Any], attrs: Mapping[str, Any]) -> None:
    """int64 arithmetic wraps without a sign, so products are tried in floats too."""
    if op.family in ("binary", "reduce", "linear", "inplace"):
        floats = [x.astype(np.float64) if x is not None and x.dtype.kind == "i" else x for x in operands]
        try:
            with np.errstate(all="ignore"):
                shadow = op.reference(*floats, **attrs)
        except (TypeError, IndexError):
            return  # The operator exists for integers only, or an operand is an index.
        require(not (np.abs(shadow) > 2.0**62).any(), "an integer overflows")


def _narrow(result: Any, dtype: str, checked: bool) -> Array:
    array = np.asarray(result)
    if array.dtype == NUMPY[dtype] and dtype != "int64" and not (checked and dtype in _LARGEST):
        return array
    if array.size and dtype in _INTEGER_RANGE and array.dtype != NUMPY["bool"]:
        low, high = _INTEGER_RANGE[dtype]
        require(low <= _least(array) and _most(array) <= high, "an integer overflows")
    elif array.size and checked and dtype in _LARGEST:
        magnitude = np.abs(array)
        require(_most(magnitude) <= _LARGEST[dtype], "a value is too large or not finite")
        require(
            _least(magnitude) >= _SMALLEST or not magnitude[magnitude < _SMALLEST].any(),
            "a value is too small",
        )
    with np.errstate(all="ignore"):
        return array.astype(NUMPY[dtype], copy=False)


def bind(node: Node, operands: Sequence[Any], results: Sequence[Array], writes: bool) -> Sequence[Array]:
    """The arrays that a node's outputs name. Where a graph writes, they share memory as torch's do."""
    alias = REGISTRY[node.op].alias
    if alias is Alias.WRITES:
        operands[0][...] = results[0]
        return operands[:1]
    return [np.array(result) for result in results] if writes and alias is not Alias.VIEW else results


def run(graph: Graph, feed: Mapping[str, Array], noise: Noise | None) -> dict[str, Any]:
    """Every value of a valid graph. Under noise, one that has become undefined is None."""
    values: dict[str, Any] = {**graph.constants, **feed}
    writes = any(REGISTRY[node.op].alias is Alias.WRITES for node in graph.nodes)
    if noise or writes:
        values = {
            name: array.astype(np.float64 if noise and graph.types[name].dtype in FLOATS else array.dtype)
            for name, array in values.items()
        }
    exact = set() if writes else set(values)
    for node in graph.nodes:
        operands = [values[name] if name else None for name in node.inputs]
        if noise is None:
            results = compute(node, operands, graph.types)
        else:
            try:
                require(all(values[name] is not None for name in node.inputs if name), "undefined operand")
                results = _perturbed(node, operands, graph.types, noise, exact)
            except Invalid:
                if writes:
                    return dict.fromkeys(graph.types)
                values.update(dict.fromkeys(node.outputs))
                continue
        values.update(zip(node.outputs, bind(node, operands, results, writes)))
    return values


def _call(body: Graph, noise: Noise | None, *arrays: Array) -> list[Array]:
    feed = {name: np.asarray(array) for name, array in zip(body.inputs, arrays, strict=True)}
    if noise is None:
        feed = {name: array.astype(NUMPY[body.types[name].dtype], copy=False) for name, array in feed.items()}
    values = run(body, feed, noise)
    require(all(values[name] is not None for name in body.outputs), "the result is undefined")
    return [values[name] for name in body.outputs]


def _perturbed(
    node: Node, operands: Sequence[Any], types: Mapping[str, TensorType], noise: Noise, exact: set[str]
) -> list[Array]:
    """A node's results under noise. Adds those that every implementation gets exactly right to `exact`."""
    op = REGISTRY[node.op]
    terms = 1
    if op.traits & _ACCUMULATING:
        terms = max(array.size for array in operands if array is not None)
        outer = types[node.outputs[0]]
        if outer.static and outer.size:
            longest = max(max(array.shape, default=1) for array in operands if array is not None)
            terms = max(terms // outer.size, longest)

    # Each use gets an error of its own: a compiler may fuse a value into one user and round it for another.
    shaken = []
    for index, (name, array) in enumerate(zip(node.inputs, operands)):
        if name is not None and op.alias is not Alias.VIEW:
            dtype = types[name].dtype
            # An approximation rescales its argument. An exponent or other parameter is taken as it is.
            rescaled = op.traits & (_APPROXIMATING - _ACCUMULATING) and index == op.anchor
            if dtype in FLOATS and (name not in exact or rescaled or op.traits & _ACCUMULATING):
                array = noise.relative(array, dtype, terms)
            elif "moves" not in op.traits:
                array = array.astype(_WIDE[dtype], copy=False)
        shaken.append(array)

    # Finite differences would divide a body's noise by their step.
    body_noise = None if op.family == "gradient" else noise
    attrs = _attributes(op, node, types, lambda body: partial(_call, body, body_noise))
    passes_on = op.traits & _EXACT and not node.bodies() and exact.issuperset(filter(None, node.inputs))
    results = []
    for name, result in zip(node.outputs, _reference(op, shaken, attrs), strict=True):
        dtype = types[name].dtype
        if dtype not in FLOATS:
            results.append(_narrow(result, dtype, checked=False))
            if passes_on:
                exact.add(name)
            continue
        result = np.asarray(result, np.float64)
        if op.traits & _APPROXIMATING:
            # An activation such as x * sigmoid(x) multiplies its approximation's error by its operand.
            gated = op.family == "activation" and op.name not in _SATURATING
            result = noise.approximate(result, dtype, np.maximum(1, np.abs(shaken[0])) if gated else 1.0)
        elif not op.traits & _EXACT:
            result = noise.relative(result, dtype, terms)
        elif passes_on and np.array_equal(_narrow(result, dtype, checked=False), result):
            exact.add(name)
        results.append(np.asarray(result))
    return results
