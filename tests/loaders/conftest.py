import onnx
import pytest

from graphrift.cli import main
from graphrift.loaders import onnx_loader
from graphrift.loaders.formats import identify
from graphrift.loaders.loading import Request


@pytest.fixture
def write_model(tmp_path):
    """Saves a graph's text as a binary model."""

    def write(graph, opset=18):
        header = (
            f'<ir_version: 9, opset_import: ["" : {opset}, "com.microsoft" : 1, "ai.onnx.ml" : 1, "my" : 1]>'
        )
        onnx.save(onnx.parser.parse_model(f"{header} {graph}"), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.fixture
def load_graph(write_model, workers):
    def load(graph, opset=18, **request):
        return onnx_loader.load(Request(write_model(graph, opset), **request), workers)

    return load


@pytest.fixture
def load(workers):
    def run(path, **options):
        loader, request = identify(path).loader(path), Request(path, **options)
        loader.survey(request)
        return loader.load(request, workers).case

    return run


@pytest.fixture
def check_files(inline, unscripted, tmp_path):
    """Runs `check` on the warm workers. Returns its status and the folders of its findings."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main(["check", *map(str, arguments), "--no-known", "--out", str(tmp_path / "run")])
        return exit_.value.code, sorted(tmp_path.glob("run/findings/*"))

    return run
