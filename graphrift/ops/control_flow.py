"""Operators with bodies.

`cond(pred, *operands, then_branch, else_branch)`: each branch takes the operands.
`loop(*carried, body, start, stop, step)`: the body takes the counter and the carried values, and gives the
next carried values. The results are the last carried values, and then the counter.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphrift.ir.graph import Graph, Node
from graphrift.ir.types import INDICES, Array, TensorType, require
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal, unless_default
from graphrift.ops.record import Alias, define
from graphrift.ops.site import Site
from graphrift.ops.subscripts import listed, unpacked

DTYPES = ("float32", "int32", "int64")
MOST_TRIPS = 16
_FLAG = TensorType("bool", ())

Body = Callable[..., list[Array]]


def _results(body: Graph, operands: Sequence[TensorType]) -> list[TensorType]:
    """A body's types were inferred for its own inputs, so the operands must have exactly those."""
    require([body.types[name] for name in body.inputs] == list(operands), "the body takes other types")
    results = [body.types[name] for name in body.outputs]
    require(
        all(None not in type_.shape for type_ in (*operands, *results)),
        "a size is not known to stay the same",
    )
    require(results and all(type_.dtype != "bfloat16" for type_ in (*operands, *results)), "no such results")
    return results


def _infer_cond(
    pred: TensorType, *operands: TensorType, then_branch: Graph, else_branch: Graph
) -> list[TensorType]:
    require(pred == _FLAG, "the predicate is a boolean scalar")
    results = _results(then_branch, operands)
    require(results == _results(else_branch, operands), "the branches give different types")
    return results


def _with_company(g: Proposer, x: Value) -> list[Value]:
    require(None not in x.shape, "a size is unknown")
    return [x, g.operand(x.dtype, x.shape)] if g.draw.chance(0.3) else [x]


def _predicate(g: Proposer, x: Value) -> Value:
    if g.draw.chance(0.5):
        return g.operand("bool", ())
    first = g.apply("select", g.apply("reshape", x, shape=[-1]), index=0)
    return g.apply("greater", first, g.constant(0, x.dtype))


def _propose_cond(g: Proposer, x: Value) -> Proposal:
    operands = _with_company(g, x)
    count = g.draw.integer(1, len(operands))

    def result(inner: Proposer, value: Value) -> Value:
        way = g.draw.weighted(("computed", "operand", "constant"), (80, 10, 10 * value.type.static))
        return (
            inner.evolve(value)
            if way == "computed"
            else value
            if way == "operand"
            else inner.weight(*value.type)
        )

    def branch(inner: Proposer, *inputs: Value) -> list[Value]:
        return [result(inner, value) for value in g.draw.sample(inputs, count)]

    return proposal(
        _predicate(g, x),
        *operands,
        then_branch=g.body(operands, branch),
        else_branch=g.body(operands, branch),
    )


def _onnx_cond(n: Site) -> str:
    return n.call(
        "If", n.x, **{key: n.body(n.given[key], *n.args[1:]) for key in ("then_branch", "else_branch")}
    )


def _fresh(tensor: str) -> str:
    """torch's control flow refuses operands that alias each other, and carried values whose strides change."""
    return f"{tensor}.clone(memory_format=torch.contiguous_format)"


def _torch_cond(n: Site) -> str:
    operands = ", ".join([n.y, *map(_fresh, n.args[2:])])
    return unpacked(n, f"torch.cond({n.x}, {n.body(n.then_branch)}, {n.body(n.else_branch)}, ({operands},))")


def _tf_cond(n: Site) -> str:
    calls = (
        f"lambda: {n.body(branch)}({', '.join(n.args[1:])})" for branch in (n.then_branch, n.else_branch)
    )
    return unpacked(n, f"tf.cond({n.x}, {', '.join(calls)})")


define(
    "cond",
    DTYPES,
    family="control",
    infer=_infer_cond,
    reference=lambda pred, *operands, then_branch, else_branch: (then_branch if pred else else_branch)(
        *operands
    ),
    propose=_propose_cond,
    anchor=1,
    alias=Alias.NEVER,
    onnx=_onnx_cond,
    torch=_torch_cond,
    tf=_tf_cond,
)


def _infer_loop(*carried: TensorType, body: Graph, start: int, stop: int, step: int) -> list[TensorType]:
    require(
        step and max(map(abs, (start, stop, step))) < 2**30, "the step is zero, or the counter may overflow"
    )
    require(
        len(range(start, stop, step)) <= MOST_TRIPS and body.inputs, "there are too many trips, or no counter"
    )
    counter = body.types[body.inputs[0]]
    require(counter.dtype in INDICES and counter.rank == 0, "the counter is an integer scalar")
    require(_results(body, [counter, *carried]) == list(carried), "a carried value changes its type")
    return [*carried, counter]


def _loop(*carried: Array, body: Body, start: int, stop: int, step: int) -> list[Array]:
    counts = range(start, stop, step)
    values = list(carried)
    for count in counts:
        values = body(np.array(count), *values)
    return [*values, np.array(start + len(counts) * step)]


def _propose_loop(g: Proposer, x: Value) -> Proposal:
    carried = _with_company(g, x)
    start, step = g.draw.choice((0, 0, 1, 2, -1, 5)), g.draw.choice((1, 1, 2, 3, -1, -2))
    trips = g.draw.choice((2, 1, 3, 0, 1, 4))
    stop = start + trips * step - g.draw.choice((0, abs(step) - 1)) * (1 if step > 0 else -1)

    def build(inner: Proposer, counter: Value, *inputs: Value) -> list[Value]:
        results = [inner.evolve(value) for value in g.draw.shuffled(inputs)]
        if g.draw.chance(0.5):
            count = counter if counter.dtype == x.dtype else inner.apply("cast", counter, to=x.dtype)
            results[0] = inner.apply(g.draw.choice(("add", "mul", "sub")), results[0], count)
        return results

    body = g.body([g.constant(start, g.draw.choice(INDICES)), *carried], build)
    return proposal(
        *carried, body=body, start=unless_default(g, start, 0), stop=stop, step=unless_default(g, step, 1)
    )


def counting_body(n: Site, *, flags: bool = False) -> Graph:
    """The body as frameworks want it: the counter comes last, and advances. `flags` adds ONNX's own two."""
    body: Graph = n.given["body"]
    counter, *carried = body.inputs
    type_ = body.types[counter]
    step, stop, next_, trip, going, more = (
        f"{counter}_{role}" for role in ("step", "stop", "next", "trip", "going", "more")
    )
    constants: dict[str, Any] = {step: np.array(n.step, type_.dtype), stop: np.array(n.stop, type_.dtype)}
    types = dict.fromkeys((step, stop, next_), type_) | {
        trip: TensorType("int64", ()),
        going: _FLAG,
        more: _FLAG,
    }
    nodes = [*body.nodes, Node("add", (counter, step), (next_,))]
    inputs, outputs = (*carried, counter), (*body.outputs, next_)
    if flags:
        nodes.append(Node("less" if n.step > 0 else "greater", (next_, stop), (more,)))
        inputs, outputs = (trip, going, *inputs), (more, *outputs)
    return Graph(inputs, {**body.constants, **constants}, tuple(nodes), outputs, {**body.types, **types})


def initial_values(n: Site) -> list[str]:
    return [*n.args, n.literal(n.start, n.out[-1].dtype)]


def trips_of(n: Site) -> int:
    return len(range(n.start, n.stop, n.step))


def _condition(n: Site) -> str:
    return f"lambda {''.join(f'_{index}, ' for index in range(len(n.types)))}i: i {'<' if n.step > 0 else '>'} {n.stop}"


def _onnx_loop(n: Site, limit: str) -> str:
    return n.call(
        "Loop",
        limit,
        n.literal(trips_of(n) > 0, "bool"),
        *initial_values(n),
        body=n.body(counting_body(n, flags=True)),
    )


def _tf_loop(n: Site, options: str = "") -> str:
    return f"tf.while_loop({_condition(n)}, {n.body(counting_body(n))}, {listed(initial_values(n))}{options})"


define(
    "loop",
    DTYPES,
    family="control",
    infer=_infer_loop,
    reference=_loop,
    propose=_propose_loop,
    defaults={"start": 0, "step": 1},
    alias=Alias.NEVER,
    onnx=[lambda n: _onnx_loop(n, ""), lambda n: _onnx_loop(n, n.literal(trips_of(n)))],
    torch=lambda n: (
        f"torch.while_loop({_condition(n)}, {n.body(counting_body(n))}, ({', '.join(map(_fresh, initial_values(n)))}))"
    ),
    tf=[_tf_loop, lambda n: _tf_loop(n, f", maximum_iterations={MOST_TRIPS}")],
)
