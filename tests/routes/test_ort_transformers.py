"""ONNX Runtime's transformer optimizer, and the patterns that its fusions and the runtime's look for."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from graphrift.campaign.canary import canary, every_pass
from graphrift.generators.builder import Builder, Target
from graphrift.generators.patterns import (
    classical,
    convolution,
    normalization,
    quantization,
    transformers,
)
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.judge import judge, run_stages
from graphrift.oracles.verdict import Trial
from graphrift.routes import BUILT_IN
from graphrift.triage.blame import blame

ROUTE = BUILT_IN["ort-transformers"]


def trial(build, *, route=ROUTE, opset=17, seed=0, symbolic=False, **options):
    g = Builder(SeededChoices(seed), Target("onnx"), symbolic=symbolic, style={"opset": opset})
    g.exact = True
    return Trial(route, g.finish(g.neg(build(g))), options)


def gelu(g, dtype="float32"):
    x = g.input(dtype, (2, 3))
    return g.mul(g.mul(x, g.add(g.erf(g.div(x, 2**0.5)), 1)), 0.5)


def test_the_canary_sings(workers):
    assert canary(workers, ROUTE) == ""


@pytest.mark.parametrize("model_type", dict.fromkeys(ROUTE.options["model_type"]))
def test_each_model_type_fuses_a_gelu_rightly(workers, model_type):
    subject = trial(gelu, model_type=model_type)
    assert judge(workers, subject).outcome == "passed"
    fired = run_stages(workers, subject, ROUTE.passes(subject.options)).fired
    assert fired == ["FusionGelu"]
    assert {"FusionGelu", "FusionFastGelu"} <= set(
        run_stages(workers, subject, ROUTE.switches(subject.options)).fired
    )


def test_a_fused_operator_without_a_cpu_kernel_is_unsupported(workers):
    def convolution(g):
        return g.conv(g.input("float32", (1, 1, 3, 3)), g.constant(np.ones((1, 1, 2, 2)), "float32"))

    verdict = judge(workers, trial(convolution, model_type="unet"))
    assert verdict.outcome == "unsupported"
    assert "NhwcConv" in verdict.message


@pytest.mark.parametrize("multi_head", [False, True])
def test_padding_on_the_left_is_no_finding(workers, multi_head):
    def layer(g):
        heads = transformers.Heads(2, 2)
        x = transformers._norm(g, g.input("float32", (2, 3, heads.width)))
        return transformers._norm(
            g, g.add(transformers._self_attention(g, x, heads, transformers.FIRST_BERT), x)
        )

    subject = trial(layer, use_multi_head_attention=multi_head)
    (feed,) = subject.case.feeds
    left = {name: x if x.ndim == 3 else np.array([[0, 1, 1], [0, 0, 1]], x.dtype) for name, x in feed.items()}
    subject = replace(subject, case=subject.case.with_feeds([left]))
    assert "FusionAttention" in run_stages(workers, subject, ROUTE.passes(subject.options)).fired
    assert judge(workers, subject).outcome == "passed"

    def by_default(options):
        return [
            replace(s, code=s.code.replace("fusions.use_raw_attention_mask()", ""))
            for s in ROUTE.stages(options)
        ]

    assert judge(workers, replace(subject, route=replace(ROUTE, stages=by_default))).outcome == "failed"


def test_a_negative_token_is_unsupported(workers):
    subject = trial(transformers.embeddings_into_encoder_layer, seed=1)
    (feed,) = subject.case.feeds
    ids = subject.case.graph.inputs[0]
    subject = replace(subject, case=subject.case.with_feeds([{**feed, ids: -1 - feed[ids]}]))
    assert judge(workers, subject).outcome == "unsupported"


@pytest.mark.parametrize(("last", "outcome"), [(100, "passed"), (131072, "unsupported")])
def test_a_position_past_the_tables_of_the_rotary_fusion_is_unsupported(workers, last, outcome):
    def rotary(g):
        query = g.transpose(g.input("float32", (1, 2, 1, 2)), perm=[0, 2, 1, 3])
        positions = g.feeding([np.array([[0, last]])], "int64", (1, 2))
        steps = g.cast(g.unsqueeze(positions, axes=[1]), to="float32")
        turns = g.transpose(g.matmul(g.constant([[[2**-10]]], "float32"), steps), perm=[0, 2, 1])
        turns = g.concat(turns, turns, axis=-1)
        cos, sin = (g.unsqueeze(g.mul(g.apply(op, turns), 1), axes=[1]) for op in ("cos", "sin"))
        first, second = (
            g.slice(query, starts=[start], ends=[end], axes=[3], steps=[1], spelling=transformers.BY_HALVES)
            for start, end in ((0, 1), (1, transformers.LAST))
        )
        return g.add(g.mul(query, cos), g.mul(g.concat(g.neg(second), first, axis=-1), sin))

    assert judge(workers, trial(rotary)).outcome == outcome


def test_an_invalid_model_is_known_by_the_runtime_s_words(workers):
    g = Builder(SeededChoices(), Target("onnx"), symbolic=False, style={})
    y = g.add(g.input("float32", (2,)), 1)
    verdict = judge(workers, Trial(ROUTE, g.finish(g.cast(y, to="float32"), y)))
    assert (verdict.symptom, verdict.cause) == ("invalid-output", "does not exist in the graph")


def test_a_lost_value_is_one_error_whichever_node_read_it(workers):
    g = Builder(SeededChoices(), Target("onnx"), symbolic=False, style={"exported": True})
    x = g.input("float32", (2,))
    gate = g.sigmoid(g.mul(x, 1.702))
    verdict = judge(workers, Trial(ROUTE, g.finish(g.mul(x, gate), g.neg(gate))))
    assert verdict.message == "RuntimeError: Graph is not a DAG"


def test_a_mask_holds_only_zeros_and_ones():
    g = Builder(SeededChoices(), Target("onnx"), symbolic=False, style={})
    with pytest.raises(Invalid):
        g.padding_bias(g.fed(np.int64([[1, 2]])))


def skip_norm_without_epsilon(g):
    x, y = (g.fed(np.float32([[[0.002, -0.001, 0.001]]]) * sign) for sign in (1, 2))
    return g.layer_norm(g.add(x, y), [1, 2, 3], [0, 1, 0], axis=-1, spelling=0)


def rotated_twice(g):
    return g.transpose(g.transpose(g.input("float32", (2, 2, 2)), perm=[1, 2, 0]), perm=[1, 2, 0])


def reshaped_to_a_scalar(g):
    return g.reshape(g.input("float32", (1, 1)), shape=[])


@pytest.mark.parametrize(
    ("build", "guilty"),
    [
        (skip_norm_without_epsilon, "FusionSkipLayerNormalization"),
        (rotated_twice, "FusionConstantFold"),
        (reshaped_to_a_scalar, "preprocess"),
    ],
)
def test_blame_names_the_step_of_a_live_bug(workers, build, guilty):
    failing = trial(build)
    verdict = judge(workers, failing)
    assert (verdict.outcome, verdict.system) == ("failed", "onnxruntime.transformers")
    assert blame(workers, failing, verdict, float("inf")).passes == (guilty,)


@pytest.mark.parametrize(
    ("route", "build", "setting", "wanted"),
    [
        ("ort", transformers.first_bert, {"opset": 12}, "AttentionFusion EmbedLayerNormFusion"),
        ("ort", convolution.depthwise_residual, {}, "ConvAddActivationFusion"),
        ("ort", transformers.feed_forward, {}, "FastGeluFusion"),
        ("ort", quantization.dynamically_quantized_matmul, {}, "DynamicQuantizeMatMulFusion"),
        ("ort", quantization.matmul_of_block_quantized_weight, {"opset": 21}, "MatMulNBitsFusion"),
        ("ort", classical.labels_encoded_twice, {"opset": 21}, "LabelEncoderFusion"),
        (
            ROUTE.name,
            transformers.embeddings_into_encoder_layer,
            {},
            "FusionAttention FusionEmbedLayerNormalization",
        ),
        (
            ROUTE.name,
            transformers.encoder_layer_that_normalizes_first,
            {"model_type": "clip"},
            "FusionAttentionClip",
        ),
        (
            ROUTE.name,
            transformers.attention_with_merged_heads,
            {"model_type": "mmdit"},
            "FusionMultiHeadAttentionDiT",
        ),
        (
            ROUTE.name,
            transformers.residual_into_norm,
            {},
            "FusionBiasSkipLayerNormalization FusionSkipSimplifiedLayerNormalization",
        ),
        (
            ROUTE.name,
            transformers.layer_norm_over_channels,
            {"model_type": "sam2"},
            "FusionLayerNormalizationNCHW",
        ),
        (ROUTE.name, transformers.feed_forward, {}, "FusionFastGelu FusionBiasGelu"),
        (ROUTE.name, transformers.heads_split_by_sizes, {}, "FusionReshape"),
        (ROUTE.name, transformers.rotary_embedding_of_a_decoder, {}, "FusionRotaryEmbeddings"),
        (ROUTE.name, normalization.layer_norm_from_moments, {}, "FusionLayerNormalizationTF"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_pattern_fires_the_fusions_that_it_is_for(workers, route, build, setting, wanted):
    route, idle = BUILT_IN[route], set(wanted.split())
    assert idle <= set(every_pass(workers, route))
    for seed in range(30):
        with suppress(Invalid):
            subject = trial(build, route=route, seed=seed, symbolic=True, **setting)
            idle -= set(run_stages(workers, subject, route.passes(subject.options)).fired or ())
        if not idle:
            return
    pytest.fail(f"{idle} did not fire")
