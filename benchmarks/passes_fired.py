"""The share of an optimizer's passes that a blind campaign fires, and why the others stay idle.

    python benchmarks/passes_fired.py [--time 10m] [--route R ...] [--seed N] [--out DIR]

Each route gets the whole time, with one job. The exit status is 1 if a route misses its goal.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

GOALS = {"onnxoptimizer": 0.8, "ort": 0.6}

_GPU = "it rewrites only nodes that are placed on a GPU provider"
_GPU_FUSIONS = """FusionBiasAdd FusionBiasSplitGelu FusionGroupNorm FusionInsertTranspose FusionNhwcConv
    FusionSkipGroupNorm FusionQOrderedAttention FusionQOrderedGelu FusionQOrderedLayerNormalization
    FusionQOrderedMatMul"""
_BLAMED = "a finding blames it, but only cases that pass are traced"
_OPT_IN = "it is not a default pass"

# Passes that are left out of the share. Every other pass counts, whether or not graphrift can fire it.
EXCLUDED = {
    "ort": {
        "BiasDropoutFusion": _GPU,
        "BiasSoftmaxFusion": _GPU,
        "GroupQueryAttentionFusion": _GPU,
        "GroupQueryAttentionPreNormFusion": _GPU,
        "MatMulActivationFusion": _GPU,
        "SwiGluFusion": _GPU,
        "DoubleQDQPairsRemover": "it is lossy by design, and the route switches it off",
        "WeightBiasQuantization": "it is lossy by design, and the route switches it off",
        "MemcpyTransformer": "it copies between devices",
        "FreeDimensionOverrideTransformer": "a session option triggers it, not a graph",
    },
    "ort-transformers": dict.fromkeys(_GPU_FUSIONS.split(), "its result has no CPU kernel"),
    "onnxoptimizer": dict.fromkeys(
        ("adjust_add", "adjust_slice_and_matmul", "replace_einsum_with_matmul"), _OPT_IN
    ),
}

# Passes that count against the share, and what graphrift lacks to fire them.
OUT_OF_REACH = {
    "UnsqueezeElimination": "it matches the axes attribute, which opset 13 removed",
    "eliminate_nop_dropout": "it matches the ratio attribute, which opset 12 removed",
    "InlinePass": "generated models have no functions",
    "dropout_zero_rule": "it matches the ratio attribute, which opset 12 removed",
    "dropout_inference_rule": "it matches training_mode as an attribute, which is an input",
    "NormalizePadFormatConvInteger": "there is no record for ConvInteger",
    "FuseConvIntegerPad": "there is no record for ConvInteger",
    "RemoveOptionalBiasFromQLinearConv": "there is no record for QLinearConv",
}


def campaign(route: str, time: str, seed: int, out: Path) -> None:
    options = ["--route", route, "--time", time, "--seed", str(seed), "--out", str(out)]
    command = [
        sys.executable,
        "-m",
        "graphrift",
        "fuzz",
        *options,
        "--jobs",
        "1",
        "--no-known",
        "--exit-zero",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"the campaign on {route} failed:\n{done.stdout}{done.stderr}")


def report(route: str, out: Path) -> float:
    summary = json.loads((out / "summary.json").read_text())
    blames = [json.loads(path.read_text())["blame"] for path in out.glob("findings/*/finding.json")]
    reasons = {blame[0]: _BLAMED for blame in blames if len(blame) == 1} | OUT_OF_REACH
    tally, excluded = summary["routes"][route], EXCLUDED.get(route, {})
    fired = tally["fired"].keys() - excluded.keys()
    idle = sorted(set(tally["never_fired"]) - excluded.keys())
    if not fired:
        sys.exit(f"no pass of {route} fired: give it more --time, or a route that reports its passes")
    share = len(fired) / (len(fired) + len(idle))
    print(
        f"{route}: {len(fired)} of {len(fired) + len(idle)} passes fired ({share:.0%}) in {tally['cases']} "
        f"cases, {tally['traced']} of them traced, and {summary['cpu_seconds']:.0f} CPU-seconds"
    )
    for name in idle:
        print(f"  idle      {name}: {reasons.get(name, 'no traced case matched it')}")
    for name, reason in excluded.items():
        print(f"  excluded  {name}: {reason}")
    return share


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--time", default="10m", help="for each route")
    parser.add_argument("--route", action="append", help=f"default: {', '.join(GOALS)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, help="keep the runs here")
    arguments = parser.parse_args()
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        for route in arguments.route or GOALS:
            out = (arguments.out or Path(scratch)) / route
            campaign(route, arguments.time, arguments.seed, out)
            if report(route, out) < GOALS.get(route, 0):
                missed.append(f"{route} misses its goal of {GOALS[route]:.0%}")
    for line in missed:
        print(line)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
