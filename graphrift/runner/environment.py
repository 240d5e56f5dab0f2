"""The environment that frameworks run in."""

import os
from pathlib import Path

import graphrift
from graphrift.routes.environment import Environment
from graphrift.runner.kernel import NO_THREAD_CACHE
from graphrift.runner.telemetry import TELEMETRY_OFF

ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "MKL_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "TF_NUM_INTEROP_THREADS",
        "TF_NUM_INTRAOP_THREADS",
        "TVM_NUM_THREADS",
        "TORCHINDUCTOR_COMPILE_THREADS",
    ),
    "1",
)


_HOME = Path(graphrift.__file__).parent.parent


def package_environment() -> dict[str, str]:
    """For any process of ours: it must find this copy of graphrift, even one that is not installed."""
    environment = {**os.environ, **TELEMETRY_OFF, **ONE_THREAD}
    if _HOME.name not in ("site-packages", "dist-packages"):
        environment["PYTHONPATH"] = _joined(os.environ.get("PYTHONPATH"), str(_HOME))
    return environment


def worker_environment(environment: Environment, scratch: Path) -> dict[str, str]:
    """Every cache and temporary file goes under `scratch`, so that removing it leaves nothing."""
    variables = {
        **NO_THREAD_CACHE,
        **package_environment(),
        **_device_variables(environment.device),
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "OMP_WAIT_POLICY": "passive",  # An idle thread would spin on a core that another job needs.
        "PYTHONHASHSEED": "0",
        "PYTHONWARNINGS": "ignore",
        "TMPDIR": str(scratch),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
    }
    if environment.path:  # As if it were activated, and read-only.
        folders = variables.get("PYTHONPATH", "").split(os.pathsep)
        variables |= {
            "PATH": _joined(os.path.dirname(environment.path), os.environ.get("PATH")),
            "PYTHONPATH": _joined(*(folder for folder in folders if folder != str(_HOME))),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
    return variables


def _device_variables(device: str) -> dict[str, str]:
    """A worker sees one GPU at most, so that programs need not number it."""
    if not device:
        return {"CUDA_VISIBLE_DEVICES": ""}
    index = int(device.partition(":")[2] or 0)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {
        "CUDA_VISIBLE_DEVICES": str(index) if visible is None else "".join(visible.split(",")[index:][:1]),
        "NVIDIA_TF32_OVERRIDE": "0",
        # Otherwise the first JAX worker takes three quarters of the memory that all jobs share.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def _joined(*folders: str | None) -> str:
    return os.pathsep.join(filter(None, folders))
