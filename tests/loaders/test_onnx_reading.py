"""ONNX files in every form, and the ones that are refused."""

import numpy as np
import onnx
import pytest
from google.protobuf import text_format
from onnx import numpy_helper

from graphrift.loaders.formats import identify
from graphrift.loaders.loading import FileError, Request
from graphrift.loaders.onnx_reading import read_model

HEADER = '<ir_version: 8, opset_import: ["" : 17]>\n'
TEXT = HEADER + "# caf\xe9\ng (float[2] x) => (float[2] y)\n<float[2] w = {1, 2}>\n{\n  y = Add(x, w)\n}\n"
MODEL = onnx.parser.parse_model(TEXT)
BINARY = MODEL.SerializeToString()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 90387606\n"


def survey(path):
    identify(path).loader(path).survey(Request(path))


@pytest.mark.parametrize(
    "content",
    [
        BINARY,
        text_format.MessageToString(MODEL).encode(),
        *(TEXT.replace("\n", "\r\n").encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
    ],
    ids=["binary", "textproto", "utf-8-sig", "utf-16", "cp1252"],
)
def test_format_is_known_by_content(tmp_path, content):
    (path := tmp_path / "download").write_bytes(content)
    assert identify(path).name == "ONNX"
    assert read_model(path)[0] == MODEL


BAD = {
    "empty": (b"", "the file is empty"),
    "truncated": (BINARY[:40], "is truncated"),
    "header-only": (BINARY[:2], "holds no ONNX graph"),
    "html": (b"\n<!DOCTYPE html><html>Sign in</html>", "is an HTML page"),
    "lfs": (POINTER, "is a Git LFS pointer"),
    "other": (b"\x89PNG\r\n\x1a\n" * 4, "is not an ONNX model"),
    "truncated-text": (TEXT[:-10].encode(), "is truncated or not valid ONNX text"),
    "undefined": (TEXT.replace("Add(x, w)", "Add(x, v)").encode(), "is not a valid ONNX model.*'v'"),
    "mistyped": (TEXT.replace("<float", "<int32").encode(), "is not a valid ONNX model.*inconsistent type"),
    "huge-input": (
        (HEADER + "g (float[100000,100000] x) => (float[100000,100000] y) { y = Neg(x) }").encode(),
        "is too large: the input 'x' would take 37.3 GiB, over the limit of 1 GiB",
    ),
    "huge-weight": (TEXT.replace("<float[2]", "<float[9000000000]").encode(), "is too large: the tensor 'w'"),
    "string-input": (
        (HEADER + "g (string[1] x) => (int64 y) { y = Size(x) }").encode(),
        "not a numeric tensor",
    ),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_file_is_named_with_its_cause(tmp_path, name):
    content, cause = BAD[name]
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(FileError, match=f"(?s)model.onnx: .*{cause}"):
        survey(path)


def test_what_is_no_model_file(tmp_path):
    with pytest.raises(FileError, match="cannot be read: No such file"):
        survey(tmp_path / "absent.onnx")
    with pytest.raises(FileError, match="is a folder"):
        survey(tmp_path)


@pytest.fixture
def external(tmp_path):
    """Writes `folder/model.onnx`, whose weight is at some location. `weights` is beside that folder."""
    (tmp_path / "folder").mkdir()
    (tmp_path / "weights").write_bytes(np.array([3, 4], np.float32).tobytes())

    def write(location):
        model = onnx.parser.parse_model(TEXT.replace("{1, 2}", f'["location": "{location}"]'))
        (path := tmp_path / "folder/model.onnx").write_bytes(model.SerializeToString())
        return path

    return write


def weight(path):
    return numpy_helper.to_array(read_model(path)[0].graph.initializer[0]).tolist()


def test_external_data(external, tmp_path):
    path = external("data")
    with pytest.raises(FileError, match="the external data 'data' of 'w' is missing"):
        survey(path)
    for content, cause in ((b"1234", "truncated: it has 4 of 8 bytes"), (POINTER, "Git LFS pointer")):
        (tmp_path / "folder/data").write_bytes(content)
        with pytest.raises(FileError, match=cause):
            survey(path)
    (tmp_path / "weights").replace(tmp_path / "folder/data")
    assert weight(path) == [3, 4]


@pytest.mark.parametrize("location", ["../weights", "{root}/weights", "link"])
def test_external_data_cannot_leave_the_folder(external, tmp_path, location):
    (tmp_path / "folder/link").symlink_to(tmp_path / "weights")
    with pytest.raises(FileError, match="is outside the model's folder"):
        survey(external(location.format(root=tmp_path)))


def test_external_data_in_a_download_cache(external, tmp_path):
    blob = external("data")
    (tmp_path / "weights").replace(tmp_path / "folder/0123")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/data").symlink_to(tmp_path / "folder/0123")
    (tmp_path / "snapshot/model.onnx").symlink_to(blob)
    assert weight(tmp_path / "snapshot/model.onnx") == [3, 4]
