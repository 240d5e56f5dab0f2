"""onnxoptimizer, and onnxsim, which is built on it. Each result is checked, then run without optimization."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphrift.routes import ort
from graphrift.routes.route import OFF, Options, Stage, option
from graphrift.routes.stages import stage, switched

if TYPE_CHECKING:
    import onnx
    import onnxoptimizer
    import onnxsim
    import onnxsim.onnxsim_cpp2py_export as native

# Many passes do nothing to a value whose type is not written in the model.
OPTIMIZER_OPTIONS = {
    "infer_shapes": (False, True, True),
    "fixed_point": (False, False, False, True),
    "opt_in": (False, False, False, True),
}

# The passes outside the default set that keep a model's meaning and its interface.
OPT_IN = ["adjust_add", "adjust_slice_and_matmul", "replace_einsum_with_matmul"]

# Some releases of ONNX's C++ graph library repeat the place of an assertion before its message.
_ASSERTIONS = (r"Assertion `.*?` failed: (?:\S+:\d+: \w+: )?(\S.*)", r"(Assertion `.*)")


# Of 4-bit constants, for one.
_REFUSALS = (r"no supported data type",)

_optimizer = stage("optimize", "onnxoptimizer", refusals=_REFUSALS, headlines=_ASSERTIONS)


@_optimizer
def _choose(*, first: list[str], off: list[str], switchable: bool) -> None:
    if switchable:
        passes = [
            name for name in [*first, *onnxoptimizer.get_fuse_and_elimination_passes()] if name not in off
        ]
    else:
        passes = [*first, *onnxoptimizer.get_fuse_and_elimination_passes()]


@_optimizer
def _optimize(model: onnx.ModelProto, passes: list[str], *, chosen: bool, fixed_point: bool) -> None:
    model = onnxoptimizer.optimize(model, passes=passes if chosen else None, fixed_point=fixed_point or None)


@_optimizer
def _one_by_one(model: onnx.ModelProto, passes: list[str]) -> None:
    """The first call runs no pass, so that the round trip itself does not count as a change."""
    fired = []
    model = onnxoptimizer.optimize(model, [])
    for name in passes:
        before, model = model, onnxoptimizer.optimize(model, [name])
        if model.graph != before.graph:
            fired.append(name)


@_optimizer
def _list(passes: list[str]) -> None:
    fired = [name for name in passes if name != "nop"]


def _chosen(options: Options) -> Stage:
    first = OPT_IN if option(options, OPTIMIZER_OPTIONS, "opt_in") else []
    return _choose(first=first, off=switched(options), switchable=OFF in options)


def _typed(options: Options) -> tuple[Stage, ...]:
    return (ort.infer_shapes(),) if option(options, OPTIMIZER_OPTIONS, "infer_shapes") else ()


def _onnxoptimizer(options: Options) -> tuple[Stage, ...]:
    choice = [_chosen(options)] if OFF in options or option(options, OPTIMIZER_OPTIONS, "opt_in") else []
    optimize = _optimize(chosen=bool(choice), fixed_point=option(options, OPTIMIZER_OPTIONS, "fixed_point"))
    return *_typed(options), *choice, optimize, ort.checked("onnxoptimizer"), *ort.UNOPTIMIZED


@stage("optimize", "onnxsim", refusals=_REFUSALS, headlines=(*_ASSERTIONS, *ort.HEADLINES))
def _simplify(model: onnx.ModelProto, *, off: list[str], switchable: bool) -> None:
    model, _ = onnxsim.simplify(
        model,
        skipped_optimizers=off,
        skip_constant_folding="constant_folding" in off if switchable else None,
        skip_shape_inference="shape_inference" in off if switchable else None,
    )


@stage("optimize", "onnxsim")
def _onnxsim_switches() -> None:
    """onnxsim registers its own passes on first use, and runs one that is not among the defaults."""
    others = set(native._list_other_optimizers()) & {"fuse_matmul_add_bias_into_gemm_batched"}
    fired = ["shape_inference", "constant_folding", *native._list_optimizers(), *others]


def _onnxsim(options: Options) -> tuple[Stage, ...]:
    simplify = _simplify(off=switched(options), switchable=OFF in options)
    return simplify, ort.checked("onnxsim"), ort.feed_remaining(), *ort.UNOPTIMIZED


ROUTES = (
    ort.onnx_route(
        "onnxoptimizer",
        "onnxoptimizer",
        "onnxoptimizer's passes",
        _onnxoptimizer,
        ("onnxoptimizer",),
        options=OPTIMIZER_OPTIONS,
        passes=lambda options: (*_typed(options), _chosen(options), _one_by_one()),
        switches=lambda options: (_chosen(options), _list()),
        catalogue=lambda options: (_chosen({"opt_in": True}), _list()),
    ),
    ort.onnx_route(
        "onnxsim",
        "onnxsim",
        "onnxsim's constant folding and passes",
        _onnxsim,
        ("onnxsim",),
        switches=lambda options: (_onnxsim_switches(),),
        builds_on="onnxoptimizer",  # It runs a copy of those passes.
        builds_with={"infer_shapes": True, "fixed_point": True},
        cost=0.025,
    ),
)
