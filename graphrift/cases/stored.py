"""Opening a stored case of any kind."""

import importlib
from collections.abc import Mapping

from graphrift.cases.case import Case
from graphrift.errors import UsageError

# Each kind's class, which has `load(files)`. They are imported on demand, since some need a framework.
KINDS = {
    "graph": "graphrift.cases.generated:GraphCase",
    "fx-edit": "graphrift.cases.fx_edit:FxEditCase",
    "onnx": "graphrift.cases.onnx_model:OnnxCase",
    "native": "graphrift.cases.eager.case:EagerCase",
}


def load_case(kind: str, files: Mapping[str, bytes]) -> Case:
    if kind not in KINDS:
        raise UsageError(f"this version of graphrift cannot open a case of kind {kind!r}: upgrade it")
    module, name = KINDS[kind].split(":")
    case: Case = getattr(importlib.import_module(module), name).load(files)
    return case
