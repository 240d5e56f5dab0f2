"""Text as it comes from an issue or a chat: in a Markdown fence, or in a form that is only for reading."""

import re
from collections.abc import Callable

_FENCE = re.compile(r"[ \t]*+(`{3,}+|~{3,}+)[ \w+-]*+")
_SEND_ONNX = "send the .onnx file, or the text of onnx.printer.to_text(model)"
_SEND_TORCH = "send the Python script, a .pt2 file, or the text of graph_module.print_readable()"
_SEND_TF = "send the Python script, a SavedModel or a frozen GraphDef"
_SEND_SOURCE = "send the model or the script that it was made from"

# How each form is known, what it is, and what to send instead.
_PRINTED = (
    (r"^graph [^\s(]* ?\(\s*+(?:%|\))", "the output of onnx.helper.printable_graph", _SEND_ONNX),
    (r"^ *+(?:ir_version=\d|inputs=\(\n *+%)", "a model as onnx_ir or onnxscript prints it", _SEND_ONNX),
    (r"^graph\(%", "a TorchScript graph", _SEND_TORCH),
    (r"^opcode ++name ++target", "the table of graph.print_tabular()", _SEND_TORCH),
    (r"^\w++\(\n ++\(\w++\): ", "a torch module as print() shows it", _SEND_TORCH),
    (r"^async_compile = AsyncCompile\(", "the code that Inductor generated", _SEND_TORCH),
    (r"^[^\w\n]*+Layer \(type\)", "the summary of a Keras model", _SEND_TF),
    (r"^HloModule ", "XLA's HLO", _SEND_TF),
    (r"^ *+@(?:I\.ir_module|R\.function|T\.prim_func)", "a TVM module", _SEND_SOURCE),
    (r"^ *+func\.func ", "MLIR", _SEND_SOURCE),
    (r"^Traceback \(most recent call last\)", "a traceback", "send the model or the script that raised it"),
)


def unfenced(text: str, wanted: Callable[[str], object] = str.strip) -> str:
    """The first fenced block that is `wanted`, or else the whole text. Line numbers are kept."""
    if "```" not in text and "~~~" not in text:
        return text
    # A fence that is never closed ends with the text.
    rows = [*text.split("\n"), None]
    opening, start = "", 0
    for number, row in enumerate(rows):
        fence = _FENCE.fullmatch(row) if row else None
        if opening and (row is None or (fence and fence[1].startswith(opening))):
            if wanted(block := "\n".join(row or "" for row in rows[start:number])):
                return "\n" * start + block + "\n"
            opening = ""
        elif fence and not opening:
            opening, start = fence[1], number + 1
    return text


def printed_form(text: str) -> str | None:
    """Why this text cannot be run and what to send instead, if it is in a form that is known for that."""
    for pattern, what, advice in _PRINTED:
        if re.search(pattern, text, re.MULTILINE):
            return f"is {what}, which cannot be read back or run; {advice}"
    return None


def uncommented(text: str) -> str:
    """From the first line on that is neither blank nor a `#` comment."""
    return re.sub(r"\A(?:\s*+#.*+)*+\s*+", "", text)
