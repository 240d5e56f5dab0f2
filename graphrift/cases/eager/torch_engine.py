"""Eager PyTorch as an `Engine`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from graphrift.cases.eager import kinds
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.graph import map_leaves
from graphrift.ir.types import Array

# torch.cond itself goes through Dynamo.
OVERRIDES = {"cond": lambda test, then, otherwise, operands: (then if test else otherwise)(*operands)}


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor)


def dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def tensor(array: Array) -> Any:
    return torch.from_numpy(array.copy())


def array(tensor: Any) -> Any:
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
    names = ("indices", "values", "accumulate") if name not in ("scatter", "index_copy") else ("dim", "index")
    given = dict(zip(names, args[1:])) | dict(kwargs)
    target = args[0] if args else kwargs.get("input", kwargs.get("self"))
    if given.get("accumulate") or given.get("reduce") or not is_tensor(target):
        return None
    # The same indices, read from a tensor of positions, say where the writes go.
    positions = torch.arange(target.numel()).reshape(target.shape)
    if name == "scatter":
        written = positions.gather(given["dim"], given["index"])
    elif name == "index_copy":
        written = positions.index_select(given["dim"], given["index"])
    elif name == "setitem":
        written = positions[given["indices"]]
    else:
        written = torch.ops.aten.index.Tensor(positions, list(given["indices"]))
    return torch.bincount(written.flatten(), minlength=target.numel()).reshape(target.shape).numpy()
