"""graphrift's speed, beside NNSmith and beside the compilers' own cost. docs/speed.md has the method.

    python benchmarks/speed.py [--row NAME]... [--scale X] [--folder DIR]

Times are CPU times with children included. Run it on an idle machine with two cores or more.
"""

import argparse
import os
import platform
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

# Before NumPy starts a thread pool, and so that this checkout is the one that is measured.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(1, str(Path(__file__).resolve().parent.parent))

import psutil
import speed_cases
import speed_machine
from speed_measure import Bench

from graphrift.cli.options import parse_duration

ROWS = {
    "ort": speed_cases.ort,
    "generation": speed_cases.generation,
    "inductor-passes": speed_cases.inductor_passes,
    "inductor": speed_cases.inductor,
    "onnx-tvm": speed_cases.onnx_tvm,
    "xla": speed_cases.xla,
    "reduction": speed_cases.reduction,
    "jobs": speed_machine.jobs,
    "help": speed_machine.help_time,
    "cluster": speed_machine.cluster,
    "memory": speed_machine.memory,
}


def hardware() -> str:
    processor = platform.machine()
    with suppress(OSError, StopIteration), open("/proc/cpuinfo") as lines:
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total >> 30} GiB, "
        f"Python {platform.python_version()}; load {os.getloadavg()[0]:.1f} at the start."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--row", action="append", choices=ROWS, help="Default: all but memory.")
    parser.add_argument("--scale", type=float, default=1.0, help="Multiplies the size of all but memory.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(tempfile.gettempdir(), "graphrift-speed"),
        help="For NNSmith's environment and for the runs' output, which is kept. Default: %(default)s.",
    )
    parser.add_argument("--memory-time", type=parse_duration, default="30m", metavar="TIME")
    parser.add_argument("--memory-jobs", type=int, default=2, metavar="N")
    arguments = parser.parse_args()
    bench = Bench(
        arguments.folder.resolve(),
        arguments.seed,
        arguments.scale,
        arguments.memory_time,
        arguments.memory_jobs,
    )
    bench.folder.mkdir(parents=True, exist_ok=True)

    print(f"{hardware()}\n")
    print("| Measure | graphrift | Reference point | Result | Goal | Graphs |\n|---|---|---|---|---|---|")
    for name in arguments.row or [name for name in ROWS if name != "memory"]:
        started = time.monotonic()
        for row in ROWS[name](bench):
            print(row.markdown(), flush=True)
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
