"""The types that FX prints beside a name: `f32[s0, 4][4, 1]cuda:0`, `Sym(s0)` or a Python type."""

import re
from dataclasses import dataclass

from graphrift.fxtext import brackets

DTYPE = r"(?:bf|[fiucb]|q(?:u?int)?|bits)\d\w*+"
# A tensor subclass wraps the plain form: `DTensor(f32[4], S(0))`.
_TENSOR = re.compile(rf"(?:\w+\()?({DTYPE}) ?(?=\[)")
_DEVICE = re.compile(r"\s*(\w+(?::\d+)?)")


@dataclass(frozen=True)
class Annotation:
    """`text` is always set; the other fields only where it gives them. A symbolic size stays a string."""

    text: str
    dtype: str | None = None
    shape: tuple[int | str, ...] | None = None
    strides: tuple[int | str, ...] | None = None
    device: str | None = None
    symbol: str | None = None  # the expression inside `Sym(...)`


def parse_annotation(text: str) -> Annotation | None:
    text = text.strip()
    if text[:1] in ("'", '"') and text.endswith(text[0]):
        text = text[1:-1]
    if not text:
        return None
    if text.startswith("Sym(") and text.endswith(")"):
        return Annotation(text, symbol=text[4:-1])
    tensor = _TENSOR.match(text)
    if not tensor:
        return Annotation(text)
    shape, rest = _take_sizes(text[tensor.end() :])
    strides, rest = _take_sizes(rest) if rest.startswith("[") else (None, rest)
    device = _DEVICE.match(rest)
    return Annotation(text, tensor[1], shape, strides, device[1] if device else None)


def _take_sizes(text: str) -> tuple[tuple[int | str, ...], str]:
    inside, rest = brackets.take_group(text)
    sizes = filter(None, brackets.split(inside, ","))
    return tuple(int(size) if re.fullmatch(r"-?[0-9]{1,19}", size) else size for size in sizes), rest
