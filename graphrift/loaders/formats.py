"""Telling formats apart, by content where that says enough and otherwise by name."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from graphrift.ir.types import Dialect
from graphrift.loaders import script_text
from graphrift.loaders.loading import FileError, Loader
from graphrift.loaders.pastes import printed_form, uncommented, unfenced
from graphrift.text import as_text

HEAD_BYTES = 1 << 16
ONNX_TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


@dataclass(frozen=True)
class Format:
    name: str
    dialect: Dialect
    """Empty if each file has its own."""
    module: str
    """In this package. It is imported on demand, since it may need a framework."""
    extra: str
    suffixes: tuple[str, ...] = ()
    is_binary: Callable[[Path, bytes], bool] = lambda path, head: False
    """Given the file's first bytes, of which a folder has none."""
    is_text: Callable[[str], bool] = lambda text: False

    def dialect_of(self, path: Path) -> Dialect:
        return self.dialect or script_text.framework(path, script_text.read_script(path))

    def holds(self, path: Path, head: bytes, text: str) -> bool:
        return self.is_binary(path, head) or self.is_text(unfenced(text, self.is_text))

    def loader(self, path: Path) -> Loader:
        try:
            return cast(Loader, importlib.import_module(f"{__package__}.{self.module}"))
        except ModuleNotFoundError as error:
            advice = f'pip install "graphrift[{self.extra}]"'
            raise FileError(path, f"reading {self.name} needs {error.name}: {advice}") from error


def is_onnx_binary(head: bytes) -> bool:
    """It starts with its IR version. A SavedModel starts with the same field, but with 1 in it."""
    return len(head) > 1 and head[0] == 0x08 and 3 <= head[1] < 64


def is_onnx_text(text: str) -> bool:
    """ONNX's own syntax, with or without its header, or protobuf's."""
    start = r"(<[^>]*\b)?(ir_version|opset_import)\s*:|\S++ ?\([^()]*+\)\s*+=>\s*+\("
    return bool(re.match(start, uncommented(text)))


def is_graph_def_text(text: str) -> bool:
    return bool(re.match(r"(node|versions|library)\s*+:?\s*+[{<]", uncommented(text)))


def _is_fx_text(text: str) -> bool:
    return bool(re.search(r"def\s++forward\s*+\(|graph\(\s*+\)\s*+:|torch\.ops\.", text))


def _is_script(text: str) -> bool:
    imports = re.search(r"^(import|from) (torch|tensorflow)\b", text, re.MULTILINE)
    return bool(imports and re.search(r"torch\.compile\b|tf\.function\b", text))


def _is_torch_archive(path: Path, head: bytes) -> bool:
    """torch.save's files match too, so that the loader can say what they lack."""
    named = path.suffix.lower() in (".pt", ".pth")
    return head.startswith(b"PK") and (named or b"/data/" in head or b"/archive_" in head)


def _is_saved_model(path: Path, head: bytes) -> bool:
    return path.name in SAVED_MODEL_FILES or any((path / name).is_file() for name in SAVED_MODEL_FILES)


# The first that matches counts.
FORMATS = (
    Format(
        "ONNX",
        "onnx",
        "onnx_loader",
        "onnx",
        (".onnx", *ONNX_TEXT_SUFFIXES),
        lambda path, head: is_onnx_binary(head),
        is_onnx_text,
    ),
    Format(".pt2", "torch", "pt2_loader", "torch", (".pt2",), _is_torch_archive),
    Format("SavedModel", "tf", "tf_loader", "tensorflow", (), _is_saved_model),
    Format(
        "GraphDef", "tf", "tf_loader", "tensorflow", (".pb", ".pbtxt", ".graphdef"), is_text=is_graph_def_text
    ),
    Format("FX text", "torch", "fx_loader", "torch", (".fx",), is_text=_is_fx_text),
)

# Only a file that is named as one is executed.
SCRIPT = Format("Python", "", "script_loader", "torch")


def _is_printed_graph(text: str) -> bool:
    """torch's debugging output has files such as `fx_graph_readable.py`, which compile nothing."""
    code = re.sub(r"#.*", "", text)
    compiles = re.search(r"\bcompile\b|_dynamo\.optimize|^(def inputs\b|inputs ?=)", code, re.MULTILINE)
    is_printed = re.search(r""": ["']\w++\[|; ++\w++ = None""", code) or "import " not in code
    return _is_fx_text(code) and bool(is_printed) and not compiles


def recognize(path: Path) -> Format | None:
    """Raises `FileError` for a file that cannot be read, or that stands where a download should be."""
    try:
        if not path.is_dir() and path.exists() and not path.is_file():
            raise FileError(path, "is not a regular file; save it first, since it is read more than once")
        head = b"" if path.is_dir() else _head(path)
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror}") from error
    if not head and not path.is_dir():
        raise FileError(path, "the file is empty")
    text = as_text(head)
    start = text[:512].lstrip().lower()
    if start.startswith("version https://git-lfs"):
        raise FileError(path, "is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")
    if re.match(r"(?s)(<\?xml[^>]*>\s*)?(?><!--.*?-->\s*)*+<(!doctype html|html|head|body)\b", start):
        raise FileError(path, "is an HTML page, not a model; download the raw file instead")
    if head and path.suffix.lower() == ".py" and not _is_printed_graph(text):
        return SCRIPT
    held = [format_ for format_ in FORMATS if format_.holds(path, head, text)]
    if _is_script(text) and not re.search(r""": ["']?\w++\[|; ++\w++ = None|graph\(\):""", text):
        raise FileError(path, "holds a Python script; save that as NAME.py, which `check` then executes")
    if not held and (cause := printed_form(text)):
        raise FileError(path, cause)
    suffix = path.suffix.lower() if head else ""
    return next((format_ for format_ in FORMATS if format_ in held or suffix in format_.suffixes), None)


def identify(path: Path) -> Format:
    if format_ := recognize(path):
        return format_
    what = "is a folder, not a model" if path.is_dir() else "is not in a format that graphrift knows"
    raise FileError(path, f"{what}; it reads {', '.join(format_.name for format_ in (*FORMATS, SCRIPT))}")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)
