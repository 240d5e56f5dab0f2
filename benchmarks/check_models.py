"""What `graphrift check` costs on a buried bug and on real networks.

    python benchmarks/check_models.py buried [--nodes 240 --nodes 2400]
    python benchmarks/check_models.py clean [MODEL.onnx ...] [--route R ...]
    python benchmarks/check_models.py faulty MODEL.onnx
    python benchmarks/check_models.py large MODEL.onnx

Without a model, `clean` runs the light_*.onnx networks of the onnx wheel. `faulty` needs a transformer with
Erf in it, such as onnx/model.onnx of Xenova/all-MiniLM-L6-v2. `large` makes its first output 50% too large,
and holds peak memory against that of a tiny model in the same run. The exit status is 1 if a result is wrong.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import psutil

FAULTY_PASS = '''
def fold(model):
    """Takes Erf(x / c) for Erf(x)."""
    producers = {node.output[0]: node for node in model.graph.node}
    for node in model.graph.node:
        if node.op_type == "Erf" and (before := producers.get(node.input[0])) and before.op_type == "Div":
            node.input[0] = before.input[0]
    return model


def enlarge(model):
    """Makes the first output half as large again."""
    from onnx import TensorProto, helper

    output = model.graph.output[0].name
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = ["right" if name == output else name for name in names]
    model.graph.initializer.append(helper.make_tensor("factor", TensorProto.FLOAT, [], [1.5]))
    model.graph.node.append(helper.make_node("Mul", ["right", "factor"], [output]))
    return model
'''
TINY = '<ir_version: 8, opset_import: ["" : 17]> tiny (float[2] x) => (float[2] y) { y = Exp(x) }'
MOST_GROWTH = 6
"""Of peak memory, in multiples of the weights."""
MOST_CPU_SECONDS = 120


class Measured(NamedTuple):
    status: int
    findings: list[dict[str, Any]]
    undecided: int
    """Cases that neither passed nor failed."""
    cpu_seconds: float
    peak_bytes: int


def buried(nodes: int) -> str:
    """ONNX Runtime's integer `(1 / a) * b`, in the middle of a chain of harmless nodes."""

    def chain(start: str, count: int) -> list[str]:
        steps = ("Add({}, k)", "Neg({})", "Transpose({})", "Add({}, k)")
        names = [start, *(f"{start}{index}" for index in range(count))]
        return [f"{names[index + 1]} = {steps[index % 4].format(names[index])}" for index in range(count)]

    half = nodes // 2
    lines = [*chain("a", half), f"r = Div(one, a{half - 1})", "m = Mul(r, b)", *chain("m", nodes - half)]
    return (
        '<ir_version: 8, opset_import: ["" : 17]>\n'
        f"buried (int32[4,4] a, int32[4,4] b) => (int32[4,4] m{nodes - half - 1})\n"
        "<int32 one = {1}, int32 k = {3}>\n{\n" + "\n".join(lines) + "\n}\n"
    )


def measure(label: str, scratch: Path, *arguments: str | Path) -> Measured:
    """Memory is the peak of all processes together, with shared pages counted once."""
    out = Path(tempfile.mkdtemp(dir=scratch))
    command = [sys.executable, "-m", "graphrift", "check", *arguments, "--jobs=1", "--no-known", "--out", out]
    started, cpu_before, peak, highest = time.monotonic(), sum(os.times()[2:4]), 0, 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [root, *root.children(recursive=True)]
                # Shares of pages are dear to count, so that is done only where a new peak is likely.
                if (resident := sum(member.memory_info().rss for member in family)) > highest:
                    highest = resident
                    peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.1)
    cpu, wall = sum(os.times()[2:4]) - cpu_before, time.monotonic() - started
    findings = [json.loads(path.read_text()) for path in out.glob("findings/*/finding.json")]
    summary = out / "summary.json"
    tallies = json.loads(summary.read_text())["routes"].values() if summary.exists() else []
    passed, failed, cases = (sum(tally[key] for tally in tallies) for key in ("passed", "failed", "cases"))
    print(f"{label}: {cpu:.0f} CPU s, {wall:.0f} s, {peak / 1e6:,.0f} MB; {passed} of {cases} cases passed")
    for finding in findings:
        size = sum(path.stat().st_size for path in (out / "findings" / finding["id"]).iterdir())
        print(
            f"  {finding['route']}: {finding['symptom']}, blame {finding['blame']}, "
            f"{finding['original_nodes']} nodes to {finding['nodes']} {finding['ops'][:8]} "
            f"in {finding['compiles']} compiles, {size:,} bytes"
        )
    sys.stdout.flush()
    return Measured(process.returncode, findings, cases - passed - failed, cpu, peak)


def reduced_to(result: Measured, nodes: int) -> bool:
    return result.status == 1 and len(result.findings) == 1 and result.findings[0]["nodes"] <= nodes


def large(path: Path, scratch: Path, faulty: str) -> bool:
    (tiny := scratch / "tiny.onnxtxt").write_text(TINY)
    floor, result = (measure(model.name, scratch, model, faulty) for model in (tiny, path))
    weights = sum(tensor.ByteSize() for tensor in onnx.load(path).graph.initializer)
    growth = (result.peak_bytes - floor.peak_bytes) / weights
    print(f"peak memory grew by {growth:.1f} times the {weights / 1e6:,.0f} MB of weights")
    return reduced_to(result, 3) and growth <= MOST_GROWTH and result.cpu_seconds <= MOST_CPU_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("buried", "clean", "faulty", "large"))
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--nodes", type=int, action="append")
    parser.add_argument("--route", action="append")
    options = parser.parse_args()
    if options.what in ("faulty", "large") and not options.models:
        parser.error(f"{options.what} needs a model")
    right = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (source := scratch / "faulty.py").write_text(FAULTY_PASS)
        if options.what == "buried":
            for nodes in options.nodes or (240, 2400):
                (path := scratch / "buried.onnxtxt").write_text(buried(nodes))
                right.append(reduced_to(measure(f"{nodes} nodes", scratch, path, "--route=ort"), 3))
        elif options.what == "clean":
            light = sorted(Path(onnx.__file__).parent.glob("backend/test/data/light/light_*.onnx"))
            routes = [f"--route={name}" for name in options.route or ("ort", "onnxoptimizer")]
            for path in options.models or light:
                right.append(measure(path.name, scratch, path, *routes)[:3] == (0, [], 0))
        elif options.what == "large":
            right += [large(path, scratch, f"--onnx-pass={source}:enlarge") for path in options.models]
        else:
            for path in options.models:
                right.append(reduced_to(measure(path.name, scratch, path, f"--onnx-pass={source}:fold"), 5))
    return int(not right or not all(right))


if __name__ == "__main__":
    sys.exit(main())
