"""A user's inputs: `.npz` or JSON, held against what the model declares."""

import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from graphrift.ir.types import NUMPY, Array, TensorType, is_float
from graphrift.loaders.loading import FileError
from graphrift.loaders.made_inputs import as_pairs
from graphrift.loaders.pastes import unfenced
from graphrift.text import as_text

NPZ_BYTES = 1 << 30
JSON_BYTES = 64 << 20
_EXAMPLE = '{"x": [[1, 2], [3, 4]]}'


def beside(model: Path) -> Path | None:
    """`NAME.inputs.json` next to `NAME.*`."""
    path = model.parent / f"{model.stem}.inputs.json"
    return path if path.is_file() else None


def read_feeds(path: Path, types: Mapping[str, TensorType]) -> list[dict[str, Array]]:
    """Each feed has the declared dtypes, in the order of `types`. It need not have every input."""
    return [_conformed(path, feed, types) for feed in read_arrays(path)]


def made_note(types: Mapping[str, TensorType], feeds: Sequence[Mapping[str, Array]]) -> list[str]:
    """A name that was forgotten must not go unnoticed."""
    missing = [name for name in types if any(name not in feed for feed in feeds)]
    listed = ", ".join(missing[:5]) + ", ..." * (len(missing) > 5)
    return [f"its inputs file lacks {listed}, so values were made for that"] if missing and feeds else []


def read_arrays(path: Path) -> list[dict[str, Array]]:
    """The feeds as the file has them. Numbers from JSON are Python objects, which have lost nothing yet."""
    try:
        with path.open("rb") as file:
            data = file.read(JSON_BYTES + 1)
        if data.startswith(b"PK"):
            return [_npz(path)]
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror or error}") from error
    if data.startswith(b"\x93NUMPY"):
        raise FileError(
            path, "a .npy file does not name its array; save it with numpy.savez(FILE, NAME=array)"
        )
    if len(data) > JSON_BYTES:
        raise FileError(path, f"is larger than the limit of {JSON_BYTES >> 20} MiB for JSON; use .npz")
    return _json(path, unfenced(as_text(data)))


def _npz(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            total = 0
            for name in archive.namelist():
                with archive.open(name) as member:
                    old = np.lib.format.read_magic(member) == (1, 0)
                    header = (
                        np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                    )
                    shape, _, dtype = header(member)
                if dtype.hasobject:
                    raise FileError(
                        path, f"{name} holds pickled objects, which are never loaded; save numbers"
                    )
                total += prod(shape) * dtype.itemsize
        if total > NPZ_BYTES:
            raise FileError(path, f"its arrays pass the limit of {NPZ_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError) as error:
        raise FileError(path, f"is not a complete .npz file: {error}") from error


def _json(path: Path, text: str) -> list[dict[str, Array]]:
    def unique(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise FileError(path, f"{name!r} is given {count} times")
        return dict(pairs)

    if not text.strip():
        raise FileError(path, "the file is empty")
    try:
        document = json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise FileError(path, f"is neither .npz nor valid JSON: {where}: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise FileError(path, f"cannot be read as JSON: {error}") from error
    feeds = document if isinstance(document, list) else [document]
    if not feeds or not all(isinstance(feed, dict) for feed in feeds):
        raise FileError(
            path, f"must map each input's name to its values, as in {_EXAMPLE}, or list such maps"
        )
    return [{name: _numbers(path, name, value) for name, value in feed.items()} for feed in feeds]


def _numbers(path: Path, name: str, value: Any) -> Array:
    array = np.array(value, dtype=object)
    for element in array.ravel():
        if isinstance(element, list):
            raise FileError(path, f"the rows of {name!r} differ in length")
        if not isinstance(element, int | float):
            raise FileError(path, f"{name!r} holds {json.dumps(element)[:40]}, which is not a number")
    return array


def _conformed(path: Path, feed: Mapping[str, Array], types: Mapping[str, TensorType]) -> dict[str, Array]:
    if unknown := [name for name in feed if name not in types]:
        takes = ", ".join(f"{name} {type_}" for name, type_ in islice(types.items(), 20)) or "no inputs"
        raise FileError(path, f"the model has no input {unknown[0]!r}; it takes {takes}")
    arrays = {name: _converted(path, name, feed[name], types[name].dtype) for name in types if name in feed}
    for name, array in arrays.items():
        require_shape(path, name, array.shape, types[name])
    sizes: dict[str, tuple[int, str]] = {}
    for name, array in arrays.items():
        for dim, size in zip(types[name].shape, array.shape):
            # A symbol stands for one size, and optimizers rely on that.
            if isinstance(dim, str) and (first := sizes.setdefault(dim, (size, name)))[0] != size:
                raise FileError(path, f"the size {dim} is {first[0]} in {first[1]!r} but {size} in {name!r}")
    return arrays


def require_shape(path: Path, name: str, shape: Sequence[int], type_: TensorType) -> None:
    if len(shape) != type_.rank or any(
        isinstance(d, int) and d != size for d, size in zip(type_.shape, shape)
    ):
        raise FileError(path, f"the input {name!r} has the shape {list(shape)}, but the model takes {type_}")


def _converted(path: Path, name: str, array: Array, dtype: str) -> Array:
    """Floats are rounded to the declared type. Any other loss is an error."""
    target = np.dtype(dtype)
    if array.dtype == target:
        return array
    if array.dtype.kind == "c" and is_float(target):
        array = as_pairs(array)
    elif array.dtype == "V2":  # An .npz has no name for bfloat16.
        array = array.view(NUMPY["bfloat16"]).astype(np.float32)
    if array.dtype.kind not in "Obiuf":
        raise FileError(path, f"the input {name!r} holds {array.dtype.name}, but the model takes {dtype}")
    try:
        with np.errstate(all="ignore"):
            if is_float(target):
                wide = array.astype(np.float64)
                converted = wide.astype(target)
                lost = np.isfinite(wide) & ~np.isfinite(converted)
            else:
                converted = array.astype(target)
                lost = converted != array
    except (OverflowError, ValueError) as error:
        raise FileError(path, f"the input {name!r} does not fit {dtype}: {error}") from error
    if np.any(lost):
        raise FileError(path, f"the input {name!r} holds {array[lost].flat[0]}, which does not fit {dtype}")
    return converted
