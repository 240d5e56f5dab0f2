"""The private parts of torch that bookkeeping stages use. Nothing here changes what a model computes.

These functions run in workers, so each imports torch for itself.
"""

import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

# Inductor's settings that can be off, each more specific than those before it.
SETTINGS = (
    "pattern_matcher",
    "max_fusion_size",
    "allow_buffer_reuse",
    "inplace_buffers",
    "layout_optimization",
    "constant_and_index_propagation",
    "unroll_reductions_threshold",
)
# A switch for the tails alone would cure whatever fails in a short row, and split one bug in two.
VECTOR_SETTINGS = ("cpp.simdlen",)
# Without these passes there is no graph that Inductor can lower.
REQUIRED_PASSES = re.compile(r"stable_sort|decompose_|fix_auto_functionalized")


def reset() -> None:
    import torch._dynamo

    torch.compiler.reset()
    torch._dynamo.utils.counters.clear()
    torch._dynamo.config.suppress_errors = False
    torch._dynamo.config.fail_on_recompile_limit_hit = True


def require_compiled(through_aot: bool) -> None:
    from torch._dynamo.utils import counters

    if not (counters["aot_autograd"]["ok"] if through_aot else counters["stats"]["unique_graphs"]):
        reason = next(iter(counters["graph_break"]), "it saw no operator")
        raise RuntimeError(f"Dynamo compiled no graph: {reason}")


def check_guards(exported: Any, calls: Iterable[tuple[Any, ...]]) -> None:
    """Raises as the exported program would for sizes that it does not hold for, but runs none of it."""
    if (calls := list(calls)) and (guards := getattr(exported.module(), "_guards_fn", None)):
        for arguments in calls:
            guards(*arguments)


def writes_to_traced_constant(traced: Any) -> bool:
    constants = (tensor for name, tensor in traced.named_buffers() if name.startswith("_tensor_constant"))
    return any(tensor._version for tensor in constants)


@dataclass
class Watch:
    """What the compiles of one task did. The methods are generators, to be read when the task ends."""

    passes: list[str] = field(default_factory=list)
    """Those that changed a graph."""
    decomposition: list[str] = field(default_factory=list)
    lowerings: list[str] = field(default_factory=list)

    def fired(self) -> Iterator[str]:
        from torch._dynamo.utils import counters

        events = [name for name, count in counters["inductor"].items() if count and "cache" not in name]
        patterns = counters["inductor_pattern_matcher_per_pattern"]
        yield from dict.fromkeys([*self.passes, *self.decomposition, *events, *patterns])

    def aot_switches(self) -> Iterator[str]:
        yield "aot_autograd"
        yield from self.decomposition

    def pass_switches(self) -> Iterator[str]:
        yield from self.decomposition
        yield "config.pattern_matcher"
        yield from self._last_switches()

    def inductor_switches(self) -> Iterator[str]:
        """Blame prefers later names. Leaving an operator to eager cures nearly anything, so those lead."""
        from torch._inductor import metrics

        vector = VECTOR_SETTINGS if metrics.generated_cpp_vec_kernel_count else ()
        yield from self.decomposition
        yield from (f"config.{name}" for name in SETTINGS[:2])
        # Inductor does not order an eager kernel's write among its own reads, so those lowerings must stay.
        yield from (name for name in self.lowerings if not name.endswith("_") or name.endswith("__"))
        yield from (f"config.{name}" for name in (*SETTINGS[2:], *vector))
        yield from self._last_switches()

    def _last_switches(self) -> Iterator[str]:
        from torch._inductor import config

        yield from (name for name in self.passes if not REQUIRED_PASSES.match(name))
        # Every switch turns the cache off too, so its own comes last.
        yield from ["config.fx_graph_cache"] * config.fx_graph_cache


_current = Watch()


def watch(caches: bool) -> Watch:
    """With `caches`, the graph caches are on as users have them, and hold nothing from another task.

    Kernels are always cached: their key is their source.
    """
    import torch.compiler.config
    from torch._inductor import metrics

    global _current
    _install_hooks()
    torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = caches
    torch.compiler.config.cache_key_tag = uuid.uuid4().hex
    metrics.reset()
    _current = Watch()
    return _current


@cache
def _install_hooks() -> None:
    """Starts recording into the `Watch`."""
    from torch._inductor.compiler_bisector import CompilerBisector
    from torch._inductor.virtualized import V
    from torch.fx.passes.graph_transform_observer import GraphTransformObserver

    # Any value makes Inductor count its patterns by name. It logs only nodes that the value names.
    os.environ.setdefault("TORCHINDUCTOR_PATTERN_MATCH_DEBUG", "-")

    def record(backend: str, subsystem: str, describe: Callable[[], str] = str) -> bool:
        if subsystem in ("decomposition", "lowerings"):
            op = repr(V.current_node.target) if subsystem == "lowerings" else describe()
            getattr(_current, subsystem).extend(
                f"{subsystem}/{name}" for name in re.findall("op='(.*?)'", op)
            )
        return False

    def recording(apply: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(observer: Any, function: Any) -> Any:
            before = _outline(observer.gm.graph)
            changed = True  # A pass that raises is a suspect too.
            try:
                result = apply(observer, function)
                changed = _outline(observer.gm.graph) != before
                return result
            finally:
                _current.passes += [observer.passname] if changed else []

        return wrapper

    CompilerBisector.disable_subsystem = record
    GraphTransformObserver.apply_graph_pass = recording(GraphTransformObserver.apply_graph_pass)
    GraphTransformObserver.apply_gm_pass = recording(GraphTransformObserver.apply_gm_pass)


def _outline(graph: Any) -> list[tuple[object, ...]]:
    return [(id(node), id(node.target), *map(id, node.all_input_nodes)) for node in graph.nodes]
