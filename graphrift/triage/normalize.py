"""Error messages without what differs between two hits of one bug."""

import re

LONGEST = 160

_DTYPE = (
    r"(?:DT_)?(?:b?float(?:16|32|64)?|double|half|u?int(?:8|16|32|64)?|bool|long|short|byte|char"
    r"|b?f(?:16|32|64)|u?[isu](?:8|16|32|64)|i1|pred)(?:_t)?"
)
_REWRITES = [
    (re.compile(pattern, flags), replacement)
    for pattern, replacement, flags in (
        (r"\x1b\[[0-9;]*m", "", 0),
        (r"\btflite/(?=\w+/)", "tensorflow/lite/", 0),  # LiteRT moved the same sources.
        (r"(?:[A-Za-z]:)?(?:/[\w.+@-]+)+/([\w.+-]+)", r"\1", 0),
        (r"(\.(?:cc|cpp|c|h|py)):\d+ .*?\)(?: const)?(?: \[with .*?\])? (?=[A-Z]|.* was false)", r"\1 ", 0),
        (r", node name: [^()]*(?=\))", "", 0),  # ONNX adds it only where the node has one.
        (r"'(?!NoneType)\w+' (object has no attribute)", r"_ \1", 0),  # One line meets several types.
        (r"\b[LR]HS\b", "an operand", 0),
        (r"0x[0-9a-f]+|\b[0-9a-f]{12,}\b", "N", 0),
        # The names of values and nodes, ours and those that compilers derive from them.
        (r"\b\w*?(?<![A-Za-z])(?:[xvckt]|N|D|s|u|lv|gv|arg|body|node)\d+(?:_\w+)?\b", "_", 0),
        (r"\b(op_type|Op|OpType|operator|Node|node|node name)( ?[:(] ?)[\w./]*", r"\1\2_", 0),
        (rf"\b(?:torch\.|tf\.|numpy\.|np\.)?{_DTYPE}\b", "T", re.IGNORECASE),
        (r"\b([Nn]ame:? ?|node:)_?(?:'[^']*'|\([^()]*\))", r"\1_", 0),
        (r"\b(?:tensor|memref)<[^<>]*>", "tensor", 0),
        (r"(?<![A-Za-z\d])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", "N", 0),
        (r"(?:T\.)?T\(N\)", "N", 0),
        (r"_N\b", "", 0),
        (r"[\[({](?:[\s,N_?x*+-]|None|unk)*[\])}]", "()", 0),
        (r"(?<=size=\(\)), dtype=T(?=\))", "", 0),  # torch prints only a dtype that is not the default.
        (r"\s+", " ", 0),
    )
]


def normalize(error: str) -> str:
    """The first telling line, with names, numbers, shapes, dtypes and folders blanked."""
    lines = [line.strip() for line in error.splitlines() if line.strip()] or [""]
    # A line that ends in a colon only announces the next, unless that one is a dump of the model.
    announces = len(lines) > 1 and lines[0].endswith(":") and len(lines[0]) < 60
    text = " ".join(lines[: 1 + announces])[:2000]
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()[:LONGEST]
