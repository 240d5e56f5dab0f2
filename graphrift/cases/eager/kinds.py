"""What a call's dotted path says about it."""

import re
from dataclasses import replace
from functools import cache

from graphrift.cases.eager.graph import ITEM, LEAF, Node
from graphrift.fxtext.graph import Symbol
from graphrift.numerics.names import own_to_canonical
from graphrift.numerics.traits import TRAITS, Traits, scaling, traits_of

_CHECKS = ("assert", "check", "sym_constrain_range")
_ROUNDED = {"floor": "floor_divide", "trunc": "truncate_div"}
_SHORT = ("torch.float16", "torch.half", "torch.bfloat16")
TF_PREFIX = "tf.raw_ops."
_TF_RANDOM = re.compile(r"Random|TruncatedNormal|Multinomial|Sampler|SampleDistorted")


def own_name(op: str) -> str:
    """As the framework spells it, without namespace and overload."""
    parts = op.split(".")
    return parts[3] if op.startswith("torch.ops.") and len(parts) > 3 else parts[-1]


@cache
def base(op: str) -> str:
    """The name that an operator shares with its in-place form and its later versions."""
    name = own_name(op)
    if op.startswith(TF_PREFIX):
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", re.sub(r"V\d$", "", name)).lower()
    name = name.strip("_")
    viewed = own_to_canonical(name.removesuffix("_copy"), "torch")
    return name.removesuffix("_copy") if "moves" in traits_of(viewed) and viewed != "index" else name


@cache
def name_of(op: str) -> str:
    """The canonical name."""
    return own_to_canonical(base(op), "tf" if op.startswith(TF_PREFIX) else "torch")


def canonical(node: Node) -> str:
    """The name of what it does, which a keyword may decide."""
    own = name_of(node.op)
    return _ROUNDED.get(str(node.kwargs.get("rounding_mode")), own) if own == "div" else own


def is_listed(op: str) -> bool:
    return name_of(op) in TRAITS


def traits_by_op(op: str) -> Traits:
    """TensorFlow divides before it floors, leaves ties in its ArgMax open, and fixes them in its TopK."""
    name = name_of(op)
    own = traits_of(name)
    if not op.startswith(TF_PREFIX):
        return own
    if "quotient" in own:
        return own - {"quotient"} | {"approximates"}
    return own | {"ties"} if name.startswith("argm") else own - {"ties"} if name == "top_k" else own


def traits(node: Node) -> Traits:
    name = name_of(node.op)
    if name == "cond":
        return traits_of("")  # Its branches are not looked into.
    if name == "div" and (mode := node.kwargs.get("rounding_mode")):
        # Eager truncates the rounded quotient, so it is no more exact there than any other formula.
        own = traits_of("floor_divide")
        return own if mode == "floor" else own - {"quotient"} | {"approximates"}
    if name == "round" and (node.kwargs.get("decimals") or len(node.args) > 1):
        return frozenset(("function", "elementwise", "jumps"))  # It scales by a power of ten, and back.
    if node.kwargs.get("stable") is True:
        return traits_of(name) - {"ties"}
    if name in ("reduce_max", "reduce_min") and len(node.reads) > 1 and not node.op.startswith(TF_PREFIX):
        return traits_of("maximum")
    if base(node.op) in ("max", "min") and (len(node.args) > 1 or "dim" in node.kwargs):
        return traits_of("median")  # It returns an index too.
    if name == "where" and len(node.args) + len(node.kwargs) == 1:
        return traits_of("nonzero")
    return scaling(traits_by_op(node.op), node.kwargs)


def writes(node: Node) -> bool:
    """Whether it changes its first operand, or the one in `out`."""
    name = own_name(node.op)
    trailing = name.endswith("_") and not name.endswith("__") and not node.op.startswith("operator.")
    flagged = node.kwargs.get("inplace") is True or node.kwargs.get("out") is not None
    return trailing or flagged or name == "setitem"


def widened(node: Node) -> Node:
    """With float64 for the 16-bit floats that it names. The node itself if there are none."""
    if node.op in ("Tensor.half", "Tensor.bfloat16"):
        return replace(node, op="Tensor.double")

    def is_short(leaf: object) -> bool:
        return isinstance(leaf, Symbol) and leaf.path in _SHORT

    if not any(map(is_short, (*node.args, *node.kwargs.values()))):
        return node
    return node.mapped(lambda leaf: Symbol("torch.float64") if is_short(leaf) else leaf)


def updates_statistics(node: Node) -> bool:
    """Whether it is a norm that may write to its operands after the first."""
    return bool(re.search("(batch|instance)_norm", node.op))


def writes_unasked(node: Node) -> bool:
    """Whether it may change an operand although it is no in-place form."""
    return updates_statistics(node) or node.kwargs.get("max_norm") is not None


def target(node: Node) -> str:
    """The value that it writes to, if any."""
    if not writes(node) or not node.reads or name_of(node.op) in ("detach", "requires_grad"):
        return ""
    return str(getattr(node.kwargs.get("out"), "name", node.reads[0]))


def has_effect(node: Node) -> bool:
    return (writes(node) and base(node.op) != "detach") or base(node.op).startswith(_CHECKS)


def is_random(op: str) -> bool:
    """Dropout and attention are random only on request, which shows in the generator's state."""
    if op.startswith(TF_PREFIX):
        return bool(_TF_RANDOM.search(op))
    return traits_by_op(op) >= {"exact", "arbitrary"}


def counts(node: Node) -> bool:
    return node.op not in (ITEM, LEAF)
