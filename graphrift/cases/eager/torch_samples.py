"""The samples that PyTorch tests its operators and modules with. This is all that touches its private
`torch.testing._internal`.

Importing that freezes the flags of `torch.backends`, so only a worker that never compiles imports this.
"""

import inspect
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db

from graphrift.cases.eager import torch_calls, torch_engine
from graphrift.cases.eager.answers import graph_row, to_row
from graphrift.cases.eager.engine import leaves
from graphrift.cases.eager.graph import ITEM
from graphrift.cases.eager.torch_recording import record
from graphrift.ir.types import Array, Invalid, require

MOST_ELEMENTS = 6000
TRIES = 6

_FAMILIES = {"UnaryUfuncInfo": "unary", "BinaryUfuncInfo": "binary", "ReductionOpInfo": "reduction"}
_SCHEMA_TYPES = {"bool": "bool", "ScalarType": "dtype", "number": "number", "float": "number", "int": "int"}
_NOT_KEYWORDS = (
    "layout",
    "device",
    "pin_memory",
    "memory_format",
    "non_blocking",
    "cudnn_enable",
    "implicit",
)


@cache
def _entries() -> Mapping[str, Any]:
    return {**{op.full_name: op for op in op_db}, **{module.name: module for module in module_db}}


def catalogue() -> list[Array]:
    """Each entry's family and dtypes, and each call's optional parameters."""
    entries = {
        name: [
            _FAMILIES.get(type(entry).__name__, "operator" if hasattr(entry, "op") else "module"),
            [
                dtype
                for dtype in (*torch_engine.DTYPES, "complex64")
                if getattr(torch, dtype) in entry.supported_dtypes("cpu")
            ],
        ]
        for name, entry in _entries().items()
    }
    keywords = {name: dict(_keywords(name)) for name in sorted(torch_calls.NAMES)}
    modes = {name: found for name in sorted(torch_calls.NAMES) if (found := dict(_modes(name)))}
    return to_row({"entries": entries, "keywords": keywords, "dtypes": torch_engine.DTYPES, "modes": modes})


def _modes(name: str) -> Iterator[tuple[str, int]]:
    for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
        for place, argument in enumerate(schema.arguments):
            if str(argument.real_type) == "int" and argument.name.endswith(("mode", "reduction")):
                yield argument.name, place


def _keywords(name: str) -> Iterator[tuple[str, str]]:
    if inspect.isfunction(function := getattr(torch.nn.functional, name, None)):
        for key, parameter in inspect.signature(function).parameters.items():
            kind = "dtype" if key == "dtype" else _SCHEMA_TYPES.get(type(parameter.default).__name__)
            if kind and not key.startswith("_"):
                yield key, kind
        return
    for prefix in ("", "linalg_", "special_", "fft_"):
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{prefix}{name}"):
            for argument in schema.arguments:
                type_ = str(argument.real_type).removeprefix("Optional[").removesuffix("]")
                if (
                    argument.has_default_value()
                    and argument.name not in _NOT_KEYWORDS
                    and type_ in _SCHEMA_TYPES
                ):
                    yield argument.name, _SCHEMA_TYPES[type_]


def sample(name: str, dtype: str, seed: int, training: bool) -> list[Array]:
    """One of the entry's samples as a graph. The same arguments give the same graph."""
    entry, rng = _entries()[name], random.Random(seed)
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)
    element = getattr(torch, dtype)
    try:
        samples = (
            _operator_samples(entry, element)
            if hasattr(entry, "op")
            else _module_samples(entry, element, training)
        )
    except Exception as error:
        raise Invalid(f"its samples cannot be made: {error}") from None
    # Most samples are of scalars and empty tensors, which leave a compiler little to get wrong.
    weights = [min(size, 16) + 1 if size <= MOST_ELEMENTS else 1e-3 for size, _ in samples]
    require(samples, "it has no sample")
    refusal = None
    for _, run in rng.choices(samples, weights, k=TRIES):
        try:
            graph, feed = run()
        except Invalid as error:
            refusal = error
            continue
        allowed = _error(entry, element)
        nodes = [node if node.op == ITEM else replace(node, error=allowed) for node in graph.nodes]
        return graph_row(replace(graph, nodes=nodes), feed)
    raise Invalid(str(refusal))


def _size(*arguments: Any) -> int:
    return sum(x.numel() for x in leaves(arguments) if torch_engine.is_tensor(x))


def _operator_samples(entry: Any, dtype: Any) -> Sequence[tuple[int, Callable[[], Any]]]:
    return [
        (
            _size(each.input, each.args, list(each.kwargs.values())),
            partial(record, partial(entry.op, each.input, *each.args, **each.kwargs)),
        )
        for each in entry.sample_inputs_func(entry, "cpu", dtype, False)
    ]


def _module_samples(entry: Any, dtype: Any, training: bool) -> Sequence[tuple[int, Callable[[], Any]]]:
    def run(made: Any, called: Any) -> Any:
        module = entry.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
        call = partial(module, *called.args, **called.kwargs)
        if entry.is_lazy:
            call()
        return record(call, [*module.parameters(), *module.buffers()])

    inputs = entry.module_inputs_func(
        entry, device="cpu", dtype=dtype, requires_grad=False, training=training
    )
    return [
        (_size(each.forward_input.args), partial(run, each.constructor_input, each.forward_input))
        for each in inputs
        if each.forward_input is not None
    ]


def _error(entry: Any, dtype: Any) -> float:
    """The widest tolerance that any test on the CPU grants the entry in this dtype."""
    if getattr(entry, "has_nondeterministic_output", False):
        return math.inf
    widest = 0.0
    for note in entry.decorators:
        if getattr(note, "device_type", None) in (None, "cpu") and getattr(note, "active_if", True):
            for decorator in getattr(note, "decorators", [note]):
                if isinstance(decorator, precisionOverride):
                    widest = max(widest, decorator.d.get(dtype, 0))
                elif isinstance(decorator, toleranceOverride):
                    widest = max(widest, *decorator.d.get(dtype, (0, 0)))
    return float(widest)
