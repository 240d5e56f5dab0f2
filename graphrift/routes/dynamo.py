"""The stages that call torch.compile, whatever its backend, and that check the Python around the graph."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphrift.emit import rewrites
from graphrift.emit.rewrites import PYTHON
from graphrift.emit.rewrites.effects import EFFECTS
from graphrift.routes import torch_internals
from graphrift.routes.pytorch import DATA_DEPENDENT, HEADLINES, MISUSED, UNTRACEABLE, as_arrays, warm
from graphrift.routes.route import OFF, Options, Stage
from graphrift.routes.stages import Feeds, changed, stage, switched

if TYPE_CHECKING:
    from unittest import mock

    import torch
    import torch._inductor.config
    from torch._inductor.compiler_bisector import CompilerBisector
    from torch._inductor.virtualized import V


def one_in(times: int) -> tuple[bool, ...]:
    return (False,) * (times - 1) + (True,)


# Making every size symbolic costs several ordinary compiles.
KEYWORDS = {"fullgraph": one_in(2), "dynamic": one_in(12)}
OPTIONS: Mapping[str, Sequence[Any]] = {**KEYWORDS, PYTHON: ([],)}

# What Dynamo has traced, a backend must compile. PyTorch tracks a guard on data that fails there as a bug.
_IN_BACKEND = r"(?:.*\nraised again as )?(?:InductorError|LoweringException|BackendCompilerFailed): "
# No one graph has as many results as a tensor's value says, whichever stage notices that.
_RESULTS_BY_DATA = rf"(?s)(?:{DATA_DEPENDENT}).*Caused by: [^\n]*tensor_indices_or_sections"
_REFUSALS = (
    rf"^(?!{_IN_BACKEND}).*?(?:{DATA_DEPENDENT})",
    MISUSED,
    r"^(?:.*\nraised again as )?FailOnRecompileLimitHit",
    # A backward pass is traced ahead of time, so this comes at once, where eager waits for `backward()`.
    r"derivative for [^\n]{1,80} is not implemented",
    # PyTorch's note on numerical accuracy lets torch.linalg raise or not, for inputs that are not finite.
    r"linalg\.\w+: (?:\(Batch element \d+\): )?(?:The algorithm failed to converge|input tensor should not)",
)


@contextlib.contextmanager
def switched_off(names: list[str]) -> Iterator[None]:
    """Without these passes and settings, and with these operators left to their eager kernels."""

    def is_off(backend: str, subsystem: str, describe: Callable[[], str] = str) -> bool:
        op = repr(V.current_node.target) if subsystem == "lowerings" else describe()
        kinds = (f"{subsystem}/", "decomposition/")
        return any(f"'{name.partition('/')[2]}'" in op for name in names if name.startswith(kinds))

    settings: dict[str, Any] = {n.removeprefix("config."): False for n in names if n.startswith("config.")}
    if names:
        settings |= {"disabled_passes": ",".join(filter(str.isidentifier, names)), "fx_graph_cache": False}
    bisector = mock.patch.object(CompilerBisector, "disable_subsystem", is_off)
    with torch._inductor.config.patch(settings), bisector:
        yield


def eager_accepts(module: Any, inputs: Sequence[Any]) -> bool:
    try:
        module(*copy.deepcopy(inputs))
    except Exception:
        return False
    return True


def shared_memory(function: Any, inputs: Sequence[Any], checked: Sequence[int]) -> set[tuple[str, str]]:
    """The pairs of an output and another tensor that changes when that output is written to."""
    outputs, pairs = function(*inputs), set()
    tensors = {f"output {i}": outputs[i].data for i in checked} | {
        f"input {i}": x for i, x in enumerate(inputs)
    }
    for name in (f"output {i}" for i in checked):
        storage = tensors[name].untyped_storage()
        saved, counts = storage.clone(), []
        for value in (0, 1):
            tensors[name].fill_(value)
            counts.append({other: x.count_nonzero() for other, x in tensors.items() if other != name})
        storage.copy_(saved)
        pairs |= {(name, other) for other in counts[0] if counts[0][other] != counts[1][other]}
    return pairs


# Freezing is decided while Dynamo traces, which is too early for torch.compile's own `options`.
@stage("compile", "pytorch", headlines=HEADLINES, only_with="\nDYNAMIC = ")
def _compiled(
    model: Any,
    arguments: Any,
    feeds: Feeds,
    DYNAMIC: Any,
    CHECKED_OUTPUTS: Any,
    earlier_calls: Any,
    side_effects: Any,
    *,
    found: bool,
    backend: Any,
    keywords: Mapping[str, bool],
    settings: Mapping[str, Any],
    switches: bool,
    off: list[str],
    or_dynamo: bool,
    earlier: bool,
    effects: bool,
    aliases: bool,
    minimal: bool,
) -> None:
    compiled = torch.compile(
        model,
        backend="eager" if or_dynamo and "aot_autograd" in off else backend,
        options=settings if minimal and settings and "freezing" not in settings else None,
        **keywords,
    )
    if earlier or effects or aliases:
        first = copy.deepcopy(feeds[0])
    results = []
    with (
        torch._inductor.config.patch(settings)
        if settings and (not minimal or "freezing" in settings)
        else contextlib.nullcontext(),
        torch.no_grad() if "freezing" in settings else contextlib.nullcontext(),
        switched_off(off) if switches else contextlib.nullcontext(),
    ):
        if earlier:
            for inputs in earlier_calls(model, lambda: arguments(copy.deepcopy(first))):
                if eager_accepts(model, inputs):
                    compiled(*inputs)
        for feed in feeds:
            inputs = arguments(feed)
            if found:
                for tensor, axes in zip(inputs, DYNAMIC):
                    torch._dynamo.maybe_mark_dynamic(tensor, axes)
            results.append([y.detach().clone() for y in compiled(*inputs)])
        if effects:
            compiled_effects = list(side_effects())
        if aliases:
            shared = shared_memory(compiled, arguments(copy.deepcopy(first)), CHECKED_OUTPUTS)


@stage("compile", "pytorch", symptom="wrong-value", cause=r"side effects differ from eager's")
def _same_effects(model: Any, arguments: Any, first: Any, side_effects: Any, compiled_effects: Any) -> None:
    model(*arguments(copy.deepcopy(first)))
    eager_effects = list(side_effects())
    assert compiled_effects == eager_effects, (
        f"side effects differ from eager's: {compiled_effects}, not {eager_effects}"
    )


# A pass that drops a copy does so for every operator that decomposes into one, so they are not in the key.
@stage("compile", "pytorch", symptom="wrong-value", cause=r"memory is shared that eager keeps apart")
def _same_sharing(model: Any, arguments: Any, first: Any, shared: Any, CHECKED_OUTPUTS: Any) -> None:
    in_eager = shared_memory(model, arguments(copy.deepcopy(first)), CHECKED_OUTPUTS)
    assert not shared - in_eager, f"memory is shared that eager keeps apart: {sorted(shared - in_eager)}"
    assert not in_eager - shared, f"memory is apart that eager shares: {sorted(in_eager - shared)}"


def compile_and_call(
    options: Options,
    backend: Any = None,
    settings: Mapping[str, Any] | None = None,
    *,
    system: str = "pytorch",
    refusals: tuple[str, ...] = (),
) -> tuple[Stage, ...]:
    """`backend` is a name, a `Variable`, or None for Inductor."""
    kinds = set(rewrites.kinds(options.get(PYTHON, ())))
    effects, aliases = bool(kinds & EFFECTS.keys()), "aliases" in kinds
    call = _compiled(
        backend=backend,
        keywords={name: True for name in KEYWORDS if options.get(name)},
        settings=settings or {},
        switches=OFF in options,
        off=switched(options),
        or_dynamo=OFF in options and isinstance(backend, str),
        earlier=repeats(options),
        effects=effects,
        aliases=aliases,
    )
    # Without fullgraph, Dynamo promises to leave to eager whatever it cannot trace.
    refusals = (*_REFUSALS, *refusals, *[UNTRACEABLE, _RESULTS_BY_DATA] * bool(options.get("fullgraph")))
    later = [*[_same_effects()] * effects, *[_same_sharing()] * aliases, as_arrays()]
    return changed(call, system=system, refusals=refusals), *(changed(step, system=system) for step in later)


def repeats(options: Options) -> bool:
    """Whether the model is called with other scalars or tensors first."""
    return not rewrites.REPEATING.isdisjoint(rewrites.kinds(options.get(PYTHON, ())))


# Dynamo leaves to eager what it cannot trace, without a word. The canary fails if that is everything.
@stage("compile", "pytorch", refusals=(r"Dynamo compiled no graph",), bookkeeping=True)
def require_compiled(*, through_aot: bool) -> None:
    torch_internals.require_compiled(through_aot)


@stage("compile", "pytorch", (warm("load_inductor"),), bookkeeping=True)
def watched(*, caches: bool = False, reported: bool = True) -> None:
    watch = torch_internals.watch(caches)
    if reported:
        fired = watch.fired()
