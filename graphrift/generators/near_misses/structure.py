"""Mutations of which nodes there are, and what they read."""

from typing import Any

import numpy as np

from graphrift.emit import DIALECTS
from graphrift.generators.builder import operators
from graphrift.generators.near_misses.spot import Spot, mutation
from graphrift.ir.types import NUMPY, require
from graphrift.ops import REGISTRY, Alias


@mutation(4)
def second_user(spot: Spot) -> None:
    name = spot.intermediate()
    boolean = spot.draft.types[name].dtype == "bool"
    user = spot.insert("not" if boolean else spot.draw.choice(("neg", "abs", "identity")), name)
    spot.draft.types[user] = spot.draft.types[name]
    spot.draft.expose([*spot.draft.outputs, user])


@mutation(3)
def expose_intermediate(spot: Spot) -> None:
    spot.draft.expose(spot.draw.shuffled([*spot.draft.outputs, spot.intermediate()]))


@mutation(3)
def swap_operands(spot: Spot) -> None:
    inputs = list(spot.node.inputs)
    a, b = spot.draw.sample(range(len(inputs)), 2)
    require(inputs[a] and inputs[b] and inputs[a] != inputs[b], "nothing changes")
    inputs[a], inputs[b] = inputs[b], inputs[a]
    spot.draft.change(spot.node, inputs=tuple(inputs))


@mutation(2)
def share_operand(spot: Spot) -> None:
    """Another value of the same type in an operand's place, which shares weights and breaks diamonds."""
    draft, old = spot.draft, spot.operand()
    earlier = [name for node in draft.nodes[: draft.nodes.index(spot.node)] for name in node.outputs]
    alike = [
        name for name in (*draft.leaves, *earlier) if name != old and draft.types[name] == draft.types[old]
    ]
    spot.read_instead(old, spot.draw.choice(alike))


@mutation(1)
def omit_operand(spot: Spot) -> None:
    require(len(spot.node.inputs) > 1, "the operand is needed")
    spot.draft.change(spot.node, inputs=spot.node.inputs[:-1])


@mutation(1.5)
def repeat_operator(spot: Spot) -> None:
    node = spot.node
    require(len(node.outputs) == 1 and not node.bodies() and not node.outside, "it cannot be repeated")
    first = spot.insert(node.op, *node.inputs, before=True, **node.attrs)
    if spot.draw.chance(0.7):
        spot.read_instead(node.inputs[REGISTRY[node.op].anchor] or "", first)
    else:  # A twin on the same operands, for common subexpression elimination.
        spot.draft.types[first] = spot.draft.types[node.outputs[0]]
        spot.draft.expose([*spot.draft.outputs, first])


@mutation(2.5)
def insert_no_op(spot: Spot) -> None:
    name = spot.operand()
    dtype, shape = spot.draft.types[name]
    no_ops: dict[str, dict[str, Any]] = {
        "identity": {},
        "cast": {"to": dtype},
        "dropout": {},
        "transpose": {"perm": list(range(len(shape)))},
        "reshape": {"shape": [dim if isinstance(dim, int) else -1 for dim in shape]},
        "add": {},
        "mul": {},
    }
    op, attrs = spot.draw.choice(list(no_ops.items()))
    inputs = [name]
    if op in ("add", "mul"):
        inputs.append(spot.draft.fresh_name("c"))
        spot.draft.set_constant(inputs[1], np.array(op == "mul", NUMPY[dtype]))
    spot.read_instead(name, spot.insert(op, *inputs, before=True, **attrs))


@mutation(3)
def sibling_operator(spot: Spot) -> None:
    record = REGISTRY[spot.node.op]

    def arity(name: str) -> tuple[object, ...]:
        op = REGISTRY[name]
        return op.family, op.broadcasts, op.anchor, op.alias is Alias.WRITES, sorted(op.defaults)

    require(
        set(spot.node.attrs) <= set(record.defaults) and len(spot.node.outputs) == 1, "it has no siblings"
    )
    require(
        record.family in ("unary", "activation", "binary", "logic", "reduce", "normalization"), "no siblings"
    )
    siblings = [op.name for op in operators(spot.target.dialect) if arity(op.name) == arity(record.name)]
    spot.draft.change(
        spot.node, op=spot.draw.choice([name for name in siblings if name != record.name]), spelling=0
    )


@mutation(1)
def leave_dead_code(spot: Spot) -> None:
    """A node and a constant that no output needs."""
    require(
        DIALECTS[spot.target.dialect].onnx_model and not spot.draft.style.get("dead_code"), "nothing changes"
    )
    spot.draft.with_style(dead_code=True)
