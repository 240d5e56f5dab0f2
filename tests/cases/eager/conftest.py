import numpy as np
import pytest

from graphrift.loaders import fx_loader
from graphrift.loaders.loading import Request


@pytest.fixture
def torch_case(workers, tmp_path):
    def make(body, **feed):
        lines = "".join(f"    {line}\n" for line in body.split("; "))
        (tmp_path / "graph.fx").write_text(f"def forward(self, {', '.join(feed)}):\n{lines}")
        np.savez(tmp_path / "feed.npz", **feed)
        return fx_loader.load(Request(tmp_path / "graph.fx", tmp_path / "feed.npz"), workers).case

    return make
