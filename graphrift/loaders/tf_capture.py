"""The graphs that TensorFlow traces from a script, with their tensors. Only workers import this."""

from typing import Any

import numpy as np

from graphrift.cases.script.questions import run_softly
from graphrift.cases.script.tf_harness import TfWatcher
from graphrift.loaders import tf_reading
from graphrift.loaders.captured import MOST_CALLS, MOST_GRAPHS, Captured, to_answer


class _Capturing(TfWatcher):
    def __init__(self, script: Any) -> None:
        super().__init__(script, {})
        self.found: dict[Any, Captured | str] = {}

    def invoke(self, compiled: Any, original: Any, args: Any, kwargs: Any) -> Any:
        function, key = compiled.__self__, original
        try:
            tensors, keywords = self.converted(function, args, kwargs)
            concrete = function.get_concrete_function(*tensors, **keywords)
            key = concrete.graph
            bound = concrete.function_type.bind_with_defaults(tensors, keywords, {})
            arrays = [np.array(x.numpy()) for x in concrete.function_type.unpack_inputs(bound)]
            if key not in self.found and len(self.found) < MOST_GRAPHS:
                self.found[key] = Captured(tf_reading.graph_of(concrete, arrays), [])
            known = self.found.get(key)
            if isinstance(known, Captured) and len(known.feeds) < MOST_CALLS:
                feed = dict(zip(known.graph.inputs, arrays, strict=True))
                self.found[key] = known._replace(feeds=[*known.feeds, feed])
        except Exception as error:  # The script itself is still compared, and shows what tracing raises.
            self.found[key] = str(error)
        return compiled(*args, **kwargs)


def graphs(script: Any) -> dict[str, Any]:
    watcher = _Capturing(script)
    run_softly(watcher)
    return to_answer(watcher.found.values())
