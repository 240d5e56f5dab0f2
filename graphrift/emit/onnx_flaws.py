"""What onnx.checker holds against a model. ONNX Runtime loads many a model that has such flaws."""

import re
from collections.abc import Iterator, Sequence
from typing import Any


def flaws(model: Any) -> Iterator[tuple[str, Exception]]:
    """Each kind of flaw with its error. The checker stops at the first, so a copy is mended to see on."""
    import onnx

    mended = model
    while True:
        try:
            onnx.checker.check_model(mended, full_check=True)
            return
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError) as error:
            text = str(error).strip().partition("\n")[0]
            kind = re.sub(
                r"(?<!Field )'[^' ]*'|^.* (?=in initializer)|, node name: [^)]*|\(?\b\d+\)?", "", text
            )
            yield kind.strip(), error
        before = mended.SerializeToString()
        mended = onnx.ModelProto.FromString(before)
        if unknown := re.match(r"No Op registered for (\w+)", text):
            for node in mended.graph.node:
                node.domain = "unknown" if node.op_type == unknown[1] and not node.domain else node.domain
            if all(opset.domain != "unknown" for opset in mended.opset_import):
                mended.opset_import.add(domain="unknown", version=1)
        elif "in initializer" in text:
            mended.ir_version = max(4, mended.ir_version)
        elif "is required but missing" in text:
            del mended.graph.output[:]
        if mended.SerializeToString() == before:
            return


def check_beyond(model: Any, known: Sequence[str]) -> None:
    """Raises the checker's error, unless it is of a kind that the input had too."""
    for kind, error in flaws(model):
        if kind not in known:
            raise error
