"""Messages as bytes. They hold only Python's own types, so each end may have any Python and any NumPy."""

import pickle
import struct
from typing import Any

import numpy as np

LENGTH = struct.Struct("<Q")

NO_STAGE = 255
"""In place of a stage's index, while the model is being made."""

NEXT_TASK = b"\0next task\0"
"""In a worker's output, between that of one task and the next of the same exchange."""

Packed = tuple[str, tuple[int, ...], Any]


def framed(message: object) -> bytes:
    body = pickle.dumps(message, protocol=4)
    return LENGTH.pack(len(body)) + body


def take(received: bytearray) -> Any:
    """Remove the first message and return it. None until all of it has come."""
    if len(received) < LENGTH.size or len(received) < (end := LENGTH.size + LENGTH.unpack_from(received)[0]):
        return None
    with memoryview(received) as view:
        message = pickle.loads(view[LENGTH.size : end])
    del received[:end]
    return message


def pack(array: Any) -> Packed:
    dtype = array.dtype
    if dtype.hasobject:
        return "O", array.shape, [item if isinstance(item, bytes) else str(item) for item in array.flat]
    # The code of a dtype that another package adds, such as bfloat16, says only how wide it is.
    return dtype.name if dtype.isbuiltin == 2 else dtype.str, array.shape, array.tobytes()


def unpack(packed: Packed) -> Any:
    name, shape, content = packed
    if name == "O":
        return np.array(content, object).reshape(shape)
    if name[0].isalpha():
        import ml_dtypes

        name = getattr(ml_dtypes, name)
    return np.ndarray(shape, name, content).copy()
