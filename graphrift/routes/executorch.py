"""ExecuTorch: lowering to the Edge dialect, the XNNPACK delegate, and the runtime with its own kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from graphrift.cases.eager.source import BFLOAT16
from graphrift.numerics.traits import TRAITS
from graphrift.routes import pytorch
from graphrift.routes.profile import Profile
from graphrift.routes.promises import ONE_OPERATOR, promise
from graphrift.routes.pytorch import as_array
from graphrift.routes.route import Options, Route, Stage, option
from graphrift.routes.stages import Feeds, stage, switched
from graphrift.routes.tracker import Tracker

if TYPE_CHECKING:
    import torch
    from executorch.backends.xnnpack.partition.config import ALL_PARTITIONER_CONFIGS
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
    from executorch.runtime import Runtime

OPTIONS = {"xnnpack": (True, False)}

# They are outside Core ATen, or the runtime has no kernel. So are most that graphrift has no name for.
LACKS = frozenset({
    "adaptive_max_pool2d", "argsort", "bernoulli", "bucketize", "compress", "cummax", "cummin", "cumprod",
    "digamma", "embedding_bag", "erfc", "erfcx", "erfinv", "gcd", "gradient", "hash_tensor", "histogram",
    "histogramdd", "hypot", "i0", "i0e", "i1", "i1e", "index_reduce", "kthvalue", "lcm", "lgamma",
    "log_ndtr", "logcumsumexp", "masked_select", "median", "mode", "msort", "multinomial", "mvlgamma",
    "ndtri", "nextafter", "nonzero_static", "polygamma", "put", "searchsorted", "signbit", "sort", "unique",
    "unique_consecutive", "vander",
})  # fmt: skip
PROFILE = Profile(frozenset(TRAITS) - LACKS, beyond=0.1)

_WATCH = "from graphrift.routes import executorch_watch; executorch_watch.load()"

NOT_LOWERED = (
    r"is not in Core ATen opset",
    r"These operators are taking Tensor inputs with mismatched dtypes",
    r"Missing out variants",
    r"^[^\n]*\bis not supported for ExecuTorch",
    *pytorch.NOT_CAPTURED,
)
KERNEL_LIMITS = (
    r"Expect input tensor to be \d-D",
    r"kernel '[^']+' not found|Missing operator: ",
    r"Unhandled dtype",
    r"(?i)^[^\n]*(?:\bnot (?:yet |currently )?(?:supported|implemented)|\bunsupported\b|\bonly support)",
)
HEADLINES = (r"^RuntimeError: (\[[\w.]+:\d+\] [^\n]+)", *pytorch.HEADLINES)


@stage("frontend", "executorch", (_WATCH,), refusals=("^NotImplementedError",), bookkeeping=True)
def _dense(arguments: Any, feeds: Feeds) -> None:
    for x in filter(torch.is_tensor, arguments(feeds[0])):
        if not (x.is_contiguous() or x.is_contiguous(memory_format=torch.channels_last)):
            raise NotImplementedError("ExecuTorch takes only contiguous and channels-last inputs")


@stage(
    "frontend",
    "pytorch",
    refusals=pytorch.EXPORT.refusals,
    headlines=pytorch.HEADLINES,
    only_with=pytorch.EXPORT.only_with,
)
def _export(model: Any, arguments: Any, feeds: Feeds, DYNAMIC: Any, *, found: bool) -> None:
    example = arguments(feeds[0])
    if found:
        "Memory is planned ahead, so each size needs a bound."
        shapes = torch.export.ShapesCollection()
        for tensor, axes, *calls in zip(example, DYNAMIC, *map(arguments, feeds)):
            if axes:
                bounds = {axis: max(3, *(x.shape[axis] for x in calls)) for axis in axes}
                shapes[tensor] = {axis: torch.export.Dim.AUTO(max=bound) for axis, bound in bounds.items()}
    exported = torch.export.export(model, example, **({"dynamic_shapes": shapes} if found else {}))


@stage("compile", "executorch", refusals=NOT_LOWERED, headlines=HEADLINES)
def _lower(exported: Any, *, xnnpack: bool, some: bool, off: list[str]) -> None:
    if not xnnpack:
        edge = to_edge_transform_and_lower(exported)
    elif not some:
        edge = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    else:
        configs = [config for config in ALL_PARTITIONER_CONFIGS if config.__name__ not in off]
        partitioners = [] if "XNNPACK" in off else [XnnpackPartitioner(configs)]
        edge = to_edge_transform_and_lower(exported, partitioner=partitioners)


@stage("compile", "executorch", refusals=NOT_LOWERED, headlines=HEADLINES, only_with="register_buffer")
def _emit(edge: Any, *, found: bool, some: bool, off: list[str]) -> None:
    if found or some:
        "A buffer that is written to starts with its value only if that is asked for."
        config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])])
        if some:
            config.remove_view_copy = "remove_view_copy" not in off
        blob = edge.to_executorch(config).buffer
    else:
        blob = edge.to_executorch().buffer


@stage("run", "executorch", refusals=KERNEL_LIMITS, headlines=HEADLINES, only_with=BFLOAT16)
def _run(blob: bytes, exported: Any, arguments: Any, feeds: Feeds, *, found: bool) -> None:
    program = Runtime.get().load_program(blob)
    method = program.load_method("forward")
    "Inputs that the model writes to come back before its outputs."
    count = len(exported.graph_signature.user_outputs)
    if found:
        results = [[as_array(y) for y in method.execute(arguments(feed))[-count:]] for feed in feeds]
    else:
        results = [[y.numpy() for y in method.execute(arguments(feed))[-count:]] for feed in feeds]


@stage("run", "pytorch", refusals=("^NotImplementedError", *pytorch.MISSING_KERNEL), bookkeeping=True)
def _write_inputs(model: Any, edge: Any, arguments: Any, feeds: Feeds) -> None:
    """The runtime copies its inputs. Eager makes the writes, so the outputs alone are on trial."""
    signature = edge.exported_program().graph_signature
    given = dict(zip(signature.user_inputs, arguments(feeds[0])))
    memory = {name: x.untyped_storage().data_ptr() for name, x in given.items() if torch.is_tensor(x)}
    written = signature.user_inputs_to_mutate.values()
    if any(list(memory.values()).count(memory[name]) > 1 for name in written):
        raise NotImplementedError("ExecuTorch copies each input, so a write to one never shows in another")
    for feed in feeds if written else ():
        model(*arguments(feed))


@stage("compile", "executorch", bookkeeping=True)
def _configs(exported: Any, *, xnnpack: bool) -> None:
    """Blame prefers later names, so the delegate as a whole comes before its operators."""
    fired = ["remove_view_copy"]
    if xnnpack:
        fired.append("XNNPACK")
        graphs = exported.graph, exported.run_decompositions().graph
        used = {
            str(node.target).split(".")[1]
            for graph in graphs
            for node in graph.nodes
            if "aten." in str(node.target)
        }
        stems = {
            config: config.target_name.split(".")[0].removesuffix("_copy")
            for config in ALL_PARTITIONER_CONFIGS
        }
        fired += [config.__name__ for config, stem in stems.items() if stem in used]


_EXPORTED = (pytorch.RESET, _dense(), _export(), pytorch.ADMITTED)


def _stages(options: Options) -> tuple[Stage, ...]:
    off = switched(options)
    lower = _lower(xnnpack=option(options, OPTIONS, "xnnpack"), some=bool(off), off=off)
    return *_EXPORTED, lower, _emit(some=bool(off), off=off), _run(), _write_inputs()


ROUTES = (
    Route(
        "executorch",
        "torch",
        "executorch",
        "ExecuTorch's lowering and runtime, with and without XNNPACK",
        _stages,
        pytorch.BASELINE,
        ("executorch", "torch"),
        extra="executorch",
        options=OPTIONS,
        switches=lambda options: (*_EXPORTED, _configs(xnnpack=option(options, OPTIONS, "xnnpack"))),
        builds_on="export",
        profile=PROFILE,
        optional=True,
        cost=1.2,
        timeout=90,
    ),
)

PROMISES = {
    "executorch": promise(
        ONE_OPERATOR,
        "ExecuTorch delegates to XNNPACK, which promises nothing for NaN (tensorflow/tfjs#3855).",
    )
}

TRACKERS = {
    "executorch": Tracker(
        "pytorch/executorch",
        sections=(
            ("🐛 Describe the bug", "summary repro expected actual evidence log"),
            ("Versions", "environment"),
        ),
        chores=("Add the output of `python -m torch.utils.collect_env` under Versions.",),
        name="ExecuTorch",
        wording={
            "xnnpack=False": "without XNNPACK",
            "XNNPACK": "in the XNNPACK delegate",
            r"(\w+)Config": r"when XNNPACK takes \1",
        },
    )
}
