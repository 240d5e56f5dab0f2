"""Opens a .pt2 file. Only workers import this. torch unpickles parts of the file, which can run code."""

import importlib
import logging
import re
import zipfile
from typing import Any

import torch
from torch.utils import _pytree

from graphrift.cases import limits
from graphrift.cases.eager import source, torch_engine
from graphrift.ir.types import Invalid, require

LARGEST_SIZE = 1 << 31


def printed(path: str) -> dict[str, Any]:
    return {"text": _text(_load(path))}


def contents(path: str) -> dict[str, Any]:
    """Besides the text: the value of each placeholder that is `given/`, and an `example/` of the others."""
    program = _load(path)
    signature = program.graph_signature
    answer: dict[str, Any] = {"text": _text(program)}
    for spec in signature.input_specs:
        if spec.kind.name != "USER_INPUT":
            weight = {**program.state_dict, **program.constants}.get(spec.target)
            answer[f"given/{spec.arg.name}"] = _array(weight, f"the weight {spec.target!r}")
    users = [spec.arg for spec in signature.input_specs if spec.kind.name == "USER_INPUT"]
    examples = _examples(program)
    for arg, example in zip(users, examples if len(examples) == len(users) else [None] * len(users)):
        if isinstance(example, torch.Tensor):
            answer[f"example/{arg.name}"] = _array(example, f"the input {arg.name!r}")
        elif example is not None or hasattr(arg, "value"):
            answer[f"given/{arg.name}"] = getattr(arg, "value", example)
    answer["ranges"] = {
        str(symbol): [int(max(bounds.lower, 0)), int(min(bounds.upper, LARGEST_SIZE))]
        for symbol, bounds in program.range_constraints.items()
        if bounds.is_int
    }
    return answer


def _load(path: str) -> Any:
    # torch logs the error of its first attempt, and raises one that only points to the log.
    records: list[logging.LogRecord] = []
    logger = logging.getLogger("torch.export")
    logger.addFilter(records.append)  # type: ignore[arg-type]
    try:
        _register_operators(path)
        with open(path, "rb") as file:
            return torch.export.load(file)
    except Exception as error:
        cause = next((record.exc_info[1] for record in records if record.exc_info), error)
        if custom := re.search(r"failed to resolve (torch\.ops\.[\w.]+\w)", str(cause)):
            advice = "check a Python file that defines it, with `model` and `inputs()`"
            raise Invalid(
                f"calls the custom operator {custom[1]}, which it does not hold; {advice}"
            ) from None
        raise Invalid(f"torch {torch.__version__} cannot load it: {cause}") from None
    finally:
        logger.removeFilter(records.append)  # type: ignore[arg-type]


def _register_operators(path: str) -> None:
    with zipfile.ZipFile(path) as archive:
        text = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".json"))
    for namespace, line in source.LIBRARIES.items():
        if f'"torch.ops.{namespace}.'.encode() in text:
            importlib.import_module(line.removeprefix("import "))


def _text(program: Any) -> str:
    return str(program.graph_module.print_readable(print_output=False))


def _examples(program: Any) -> list[Any]:
    """In the order of the placeholders."""
    if program.example_inputs is None:
        return []
    args, kwargs = program.example_inputs
    keywords = program.call_spec.in_spec.child(1).context
    return list(_pytree.tree_leaves((args, {name: kwargs[name] for name in keywords if name in kwargs})))


def _array(tensor: Any, what: str) -> Any:
    require(isinstance(tensor, torch.Tensor) and not tensor.is_meta, f"{what} is not a tensor with values")
    dtype = torch_engine.dtype(tensor)
    require(
        dtype in (*torch_engine.DTYPES, "complex64", "complex128"),
        f"{what} is {dtype}; graphrift takes {', '.join(torch_engine.DTYPES)}",
    )
    limits.require_within(tensor.numel() * tensor.element_size(), limits.TENSOR_BYTES, what)
    return torch_engine.array(tensor).copy()
