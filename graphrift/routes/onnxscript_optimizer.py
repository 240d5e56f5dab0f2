"""ONNX Script's optimizer: constant folding, rewrite rules and clean-up passes."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

from graphrift.routes import ort
from graphrift.routes.route import OFF, Options, Stage, option
from graphrift.routes.stages import stage, switched

if TYPE_CHECKING:
    from unittest.mock import patch

    import onnx
    import onnxscript.optimizer
    import onnxscript.rewriter.rules.common
    from onnx_ir.passes import PassBase, PassResult
    from onnxscript.rewriter import RewriteRule

OPTIONS = {"infer_shapes": (False, True), "opt_in": (False, False, True)}

BEFORE_THE_RULES = ["InlinePass", "FoldConstantsPass"]
AFTER_THE_RULES = [
    "RemoveUnusedNodesPass",
    "LiftConstantsToInitializersPass",
    "LiftSubgraphInitializersToMainGraphPass",
    "DeduplicateInitializersPass",
    "CommonSubexpressionEliminationPass",
]

# The pass managers wrap an error twice, and the worker puts its cause first.
_HEADLINES = (r"^(.*?)\n\nraised again as",)


@stage("optimize", "onnxscript")
def _opt_in() -> None:
    """The public rules that `optimize` leaves out."""
    rules = onnxscript.rewriter.rules.common
    opt_in = [
        rules.transpose_ab_matmul_add_to_gemm_rule, rules.transpose_a_matmul_add_to_gemm_rule,
        rules.transpose_b_matmul_add_to_gemm_rule, rules.matmul_add_to_gemm_rule,
        rules.gemm_to_matmul_add_rule, rules.affine_conv_fusion_rule, rules.conv_affine_fusion_rule,
        *rules.fuse_hardswish_rules(), *rules.expand_before_binary_op_rules,
    ]  # fmt: skip


@functools.cache
def rule_name(rule: RewriteRule) -> str:
    """A rule without a name goes by that of its variable. Its commuted forms share its replacement."""
    public = vars(onnxscript.rewriter.rules.common).items()
    same = (name for name, x in public if getattr(x, "_replacement_pattern", 0) is rule._replacement_pattern)
    return rule.name or next(same, "unnamed_rule")


@stage("optimize", "onnxscript")
def _switch_off(*, off: list[str]) -> None:
    """ONNX Script has no switches, so a rule or a pass is patched out."""

    def try_rewrite(rule: RewriteRule, *args: Any, call: Any = RewriteRule.try_rewrite, **kwargs: Any) -> Any:
        return None if rule_name(rule) in off else call(rule, *args, **kwargs)

    def run_pass(step: PassBase, x: Any, call: Any = PassBase.__call__) -> PassResult:
        return PassResult(getattr(x, "model", x), False) if type(step).__name__ in off else call(step, x)


@stage("optimize", "onnxscript", bookkeeping=True)
def _watch() -> None:
    fired = []

    def try_rewrite(rule: RewriteRule, *args: Any, call: Any = RewriteRule.try_rewrite, **kwargs: Any) -> Any:
        replacement = call(rule, *args, **kwargs)
        if replacement is not None:
            fired.append(rule_name(rule))
        return replacement

    def run_pass(step: PassBase, x: Any, call: Any = PassBase.__call__) -> PassResult:
        result = call(step, x)
        if result.modified and type(step).__name__ in BEFORE_THE_RULES + AFTER_THE_RULES:
            fired.append(type(step).__name__)
        return result


@stage("optimize", "onnxscript", headlines=_HEADLINES)
def _optimize(
    model: onnx.ModelProto,
    opt_in: list[RewriteRule],
    try_rewrite: Any,
    run_pass: Any,
    *,
    more: bool,
    patched: bool,
) -> None:
    with (
        patch.multiple(RewriteRule, try_rewrite=try_rewrite) if patched else contextlib.nullcontext(),
        patch.multiple(PassBase, __call__=run_pass) if patched else contextlib.nullcontext(),
    ):
        model = onnxscript.optimizer.optimize(model)
        if more:
            model = onnxscript.rewriter.rewrite(model, opt_in)


@stage("optimize", "onnxscript")
def _names(opt_in: list[RewriteRule], *, more: bool) -> None:
    fired = [*BEFORE_THE_RULES, *map(rule_name, onnxscript.rewriter._DEFAULT_REWRITE_RULES), *AFTER_THE_RULES]
    if more:
        fired += map(rule_name, opt_in)


def _optimization(options: Options, *patches: Stage) -> tuple[Stage, ...]:
    typed = [ort.infer_shapes()] if option(options, OPTIONS, "infer_shapes") else []
    rules = [_opt_in()] if option(options, OPTIONS, "opt_in") else []
    return *patches, *typed, *rules, _optimize(more=bool(rules), patched=bool(patches))


def _stages(options: Options) -> tuple[Stage, ...]:
    patches = [_switch_off(off=switched(options))] if OFF in options else []
    return *_optimization(options, *patches), ort.checked("onnxscript"), *ort.UNOPTIMIZED


def _switches(options: Options) -> tuple[Stage, ...]:
    return (_opt_in(), _names(more=True)) if option(options, OPTIONS, "opt_in") else (_names(more=False),)


ROUTES = (
    ort.onnx_route(
        "onnxscript",
        "onnxscript",
        "ONNX Script's optimizer and rewrite rules",
        _stages,
        ("onnxscript", "onnx_ir"),
        options=OPTIONS,
        passes=lambda options: _optimization(options, _watch()),
        switches=_switches,
        catalogue=lambda options: _switches({"opt_in": True}),
        cost=0.02,
    ),
)
