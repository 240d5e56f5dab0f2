import io
import zipfile

import numpy as np
import pytest

from graphrift.ir.types import TensorType
from graphrift.loaders.inputs import beside, read_feeds
from graphrift.loaders.loading import FileError

TYPES = {"x": TensorType("float32", ("n", 2)), "größe": TensorType("int64", ("n",))}
CLEAN = '{\n "größe": [9007199254740993],\n "x": [[0.1, -Infinity]]\n}\n'


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "given"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_feeds(path, TYPES)

    return read


def npz(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_json_reads_the_same_however_it_was_saved(read, encoding, newline):
    [feed] = read(CLEAN.replace("\n", newline).encode(encoding))
    assert list(feed) == list(TYPES)
    np.testing.assert_array_equal(feed["x"], np.array([[0.1, -np.inf]], np.float32), strict=True)
    np.testing.assert_array_equal(feed["größe"], np.array([2**53 + 1]), strict=True)


def test_list_gives_several_feeds(read):
    assert len(read(f"[{CLEAN}, {CLEAN}]")) == 2


def test_npz_gets_the_declared_types(read):
    [feed] = read(npz(x=np.ones((1, 2)), größe=np.array([3.0])))
    assert [(array.dtype.name, array.tolist()) for array in feed.values()] == [
        ("float32", [[1, 1]]),
        ("int64", [3]),
    ]


def claiming_a_huge_array():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
        )
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ('{\r"x": [[1, 2]],\r}', "line 3, column 1"),
        ("[[1, 2]]", "must map each input's name"),
        ('{"y": 1}', r"no input 'y'; it takes x float32\[n,2\], größe int64\[n\]"),
        ('{"x": 1, "x": 2}', "'x' is given 2 times"),
        ('{"x": [1, 2], "größe": [1]}', r"'x' has the shape \[2\], but the model takes float32\[n,2\]"),
        ('{"x": [[1, 2]], "größe": [1, 2]}', "the size n is 1 in 'x' but 2 in 'größe'"),
        ('{"x": [[1, 2], [3]]}', "the rows of 'x' differ in length"),
        ('{"x": [["1,5", 2]]}', 'holds "1,5", which is not a number'),
        ('{"x": [[null, 2]]}', "holds null"),
        ('{"x": [[1e60, 2]], "größe": [1]}', r"holds 1e\+60, which does not fit float32"),
        ('{"x": [[1, 2]], "größe": [1.5]}', "holds 1.5, which does not fit int64"),
        ('{"x": [[1, 2]], "größe": [1e30]}', "does not fit int64"),
        (npz(x=np.array([{}])), "pickled objects, which are never loaded"),
        (npz(x=np.ones(99))[:200], "not a complete .npz file"),
        (claiming_a_huge_array(), "pass the limit of 1 GiB"),
        (b"\x93NUMPY\x01\x00", "does not name its array"),
    ],
    ids=lambda value: "npz" if isinstance(value, bytes) else value[:24],
)
def test_bad_inputs_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(FileError, match=f"given: .*{cause}"):
        read(content)


def test_inputs_beside_the_model(tmp_path):
    (tmp_path / "a.v2.inputs.json").touch()
    assert beside(tmp_path / "a.v2.onnx") == tmp_path / "a.v2.inputs.json"
    assert beside(tmp_path / "a.onnx") is None
