"""Telling formats apart, by content where that says enough and otherwise by name."""

import importlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from graphrift.ir.types import Dialect
from graphrift.loaders.loading import FileError, Loader

HEAD_BYTES = 1 << 16
ONNX_TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


@dataclass(frozen=True)
class Format:
    name: str
    dialect: Dialect
    module: str
    """In this package. It is imported on demand, since it may need a framework."""
    extra: str
    matches: Callable[[Path, bytes], bool]
    """Given the file's first bytes, of which a folder has none."""

    def loader(self, path: Path) -> Loader:
        try:
            return cast(Loader, importlib.import_module(f"{__package__}.{self.module}"))
        except ModuleNotFoundError as error:
            advice = f'pip install "graphrift[{self.extra}]"'
            raise FileError(path, f"reading {self.name} needs {error.name}: {advice}") from error


def as_text(data: bytes) -> str:
    """Whichever of UTF-8, UTF-16 and UTF-32 an editor chose, or else the Windows code page."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding, "strict" if encoding == "utf-8" else "replace")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def is_onnx_binary(head: bytes) -> bool:
    """It starts with its IR version. A SavedModel starts with the same field, but with 1 in it."""
    return len(head) > 1 and head[0] == 0x08 and 3 <= head[1] < 64


def _is_onnx(path: Path, head: bytes) -> bool:
    named = path.suffix.lower() in (".onnx", *ONNX_TEXT_SUFFIXES)
    header = r"\s*(#.*\n\s*)*(<[^>]*\b)?(ir_version|opset_import)\s*:"
    return bool(head) and (named or is_onnx_binary(head) or bool(re.match(header, as_text(head))))


def _is_exported_program(path: Path, head: bytes) -> bool:
    """torch.save's files match too, so that the loader can say what they lack."""
    suffix = path.suffix.lower()
    zipped = head.startswith(b"PK") and (
        suffix in (".pt", ".pth") or b"/data/" in head or b"/archive_" in head
    )
    return bool(head) and (suffix == ".pt2" or zipped)


def _is_saved_model(path: Path, head: bytes) -> bool:
    return path.name in SAVED_MODEL_FILES or any((path / name).is_file() for name in SAVED_MODEL_FILES)


def _is_graph_def(path: Path, head: bytes) -> bool:
    named = path.suffix.lower() in (".pb", ".pbtxt", ".graphdef")
    return bool(head) and (named or bool(re.match(r"\s*(#.*\n\s*)*node\s*:?\s*\{", as_text(head))))


def _is_fx_text(path: Path, head: bytes) -> bool:
    named = bool(head) and path.suffix.lower() == ".fx"
    return named or bool(re.search(r"def\s+forward\s*\(|graph\(\s*\)\s*:|torch\.ops\.", as_text(head)))


# The first that matches counts.
FORMATS = (
    Format("ONNX", "onnx", "onnx_loader", "onnx", _is_onnx),
    Format(".pt2", "torch", "pt2_loader", "torch", _is_exported_program),
    Format("SavedModel", "tf", "tf_loader", "tensorflow", _is_saved_model),
    Format("GraphDef", "tf", "tf_loader", "tensorflow", _is_graph_def),
    Format("FX text", "torch", "fx_loader", "torch", _is_fx_text),
)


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
    start = as_text(head[:512]).lstrip().lower()
    if start.startswith("version https://git-lfs"):
        raise FileError(path, "is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")
    if re.match(r"(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype html|html|head|body)\b", start, re.DOTALL):
        raise FileError(path, "is an HTML page, not a model; download the raw file instead")
    return next((format_ for format_ in FORMATS if format_.matches(path, head)), None)


def identify(path: Path) -> Format:
    if format_ := recognize(path):
        return format_
    what = "is a folder, not a model" if path.is_dir() else "is not in a format that graphrift knows"
    raise FileError(path, f"{what}; it reads {', '.join(format_.name for format_ in FORMATS)}")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)
