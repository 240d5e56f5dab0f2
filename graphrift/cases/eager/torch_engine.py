"""Eager PyTorch as an `Engine`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from graphrift.cases.eager import graph, higher_order, kinds
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.graph import map_leaves
from graphrift.ir.types import NUMPY, Array

# Another interpreter may lack ml_dtypes, which gives NumPy its bfloat16.
DTYPES: Sequence[str] = (*graph.DTYPES, "bfloat16") if NUMPY["bfloat16"].name == "bfloat16" else graph.DTYPES

# The public calls go through Dynamo.
OVERRIDES: Mapping[str, Any] = {
    "cond": lambda test, then, otherwise, operands: (then if test else otherwise)(*operands),
    **{
        function: getattr(torch.ops.higher_order, op.removeprefix(higher_order.PREFIX))
        for op, function in higher_order.FUNCTIONS.items()
    },
}

_SCATTER_PARAMETERS = {
    "scatter": ("dim", "index"),
    "index_copy": ("dim", "index"),
    "put": ("index", "source", "accumulate"),
}


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def tensor(array: Array) -> Any:
    if array.dtype == NUMPY["bfloat16"]:
        return torch.from_numpy(array.view("int16").copy()).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def array(tensor: Any) -> Any:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(NUMPY["bfloat16"])
    return tensor.numpy(force=True)


def cast(tensor: Any, dtype: str) -> Any:
    return tensor.to(getattr(torch, dtype))


def refilled(old: Any, array: Array, in_place: bool) -> Any:
    return (old if in_place else torch.empty_like(old)).copy_(tensor(array))


def random_state() -> bytes:
    return bytes(torch.get_rng_state().numpy())


def result_bytes(call: Callable[..., Any], operands: Sequence[Any]) -> int:
    mode = FakeTensorMode()
    try:
        fakes = map_leaves(list(operands), lambda x: mode.from_tensor(x) if is_tensor(x) else x)
        with mode:
            results = [x for x in leaves(call(*fakes)) if is_tensor(x)]
        return max((int(x.numel() * x.element_size()) for x in results), default=0)
    except Exception:  # The kernel says better what is wrong, if anything is.
        return 0


def write_counts(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name = kinds.base(op)
    names = _SCATTER_PARAMETERS.get(name, ("indices", "values", "accumulate"))
    given = dict(zip(names, args[1:])) | dict(kwargs)
    target = args[0] if args else kwargs.get("input", kwargs.get("self"))
    combines = name.endswith(("_add", "_reduce")) or given.get("accumulate") or given.get("reduce")
    if combines or not is_tensor(target):
        return None
    # The same indices, read from a tensor of positions, say where the writes go.
    positions = torch.arange(target.numel()).reshape(target.shape)
    if name == "scatter":
        written = positions.gather(given["dim"], given["index"])
    elif name == "index_copy":
        written = positions.index_select(given["dim"], given["index"])
    elif name == "put":
        written = positions.take(given["index"])
    elif name == "setitem":
        written = positions[given["indices"]]
    else:
        written = torch.ops.aten.index.Tensor(positions, list(given["indices"]))
    return torch.bincount(written.flatten(), minlength=target.numel()).reshape(target.shape).numpy(force=True)


def is_defined(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    name = kinds.name_of(op)

    def given(place: int, key: str) -> Any:
        return args[place] if len(args) > place else kwargs.get(key)

    if name == "isin":
        tensors = filter(is_tensor, args) if kwargs.get("assume_unique") else ()
        return all(x.unique().numel() == x.numel() for x in tensors)
    if name == "max_unpool":
        # Windows that overlap may share their maximum, and then agree on what is written there.
        axes = int(kinds.base(op)[-2])
        values, places = (given(place, key).flatten(-axes) for place, key in enumerate(("input", "indices")))
        places, order = places.sort()
        return not ((places.diff() == 0) & (values.gather(-1, order).diff() != 0)).any()
    key = {"searchsorted": "sorted_sequence", "bucketize": "boundaries"}.get(name, "bins")
    edges = given(int(name != "searchsorted"), key)
    if is_tensor(sorter := kwargs.get("sorter")):
        edges = edges.gather(-1, sorter)
    return all((x[..., 1:] >= x[..., :-1]).all() for x in leaves(edges) if is_tensor(x) and x.ndim)
