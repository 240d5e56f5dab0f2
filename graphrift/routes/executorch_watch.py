"""ExecuTorch's start-up work, done once in the nursery, and errors that say what went wrong."""

import gc
import io
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import cache, wraps
from typing import Any


class _Copy(io.StringIO):
    """Passes everything on at once, since an abort may follow."""

    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stderr__, flush=True)
        return super().write(text)


def _telling(method: Callable[..., Any]) -> Callable[..., Any]:
    """The runtime raises with a bare code. Its reason is in the log, which it writes to `sys.stderr`."""

    @wraps(method)
    def wrapper(*arguments: Any) -> Any:
        with redirect_stderr(_Copy()) as log:
            try:
                return method(*arguments)
            except RuntimeError as error:
                lines = [line for line in log.getvalue().splitlines() if not re.match(r"\[cpuinfo", line)]
                error.args = ("\n".join([*lines, str(error)]),)
                raise

    return wrapper


@cache
def load() -> None:
    import torch
    import torch.hub
    from executorch import runtime
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    runtime.Program.load_method = _telling(runtime.Program.load_method)
    runtime.Method.execute = _telling(runtime.Method.execute)
    # The first lowering fills tables for seconds. It computes on fake tensors only, so forking stays safe.
    torch.hub.tqdm.monitor_interval = 0  # Even a hidden progress bar would start a thread.
    exported = torch.export.export(torch.nn.ReLU(), (torch.zeros(2),))
    to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
    gc.freeze()
