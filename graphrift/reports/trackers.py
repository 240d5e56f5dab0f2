"""Where each system's bugs are filed, and the form that the tracker asks for."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Tracker:
    repository: str = ""
    """On GitHub."""
    prefix: str = ""
    """Of the title."""
    sections: tuple[tuple[str, str], ...] = (
        ("Description", "summary evidence"),
        ("To reproduce", "repro"),
        ("Expected behavior", "expected"),
        ("Actual behavior", "actual log"),
        ("Environment", "environment"),
    )
    """Each heading, and the parts of the draft that go under it."""
    chores: tuple[str, ...] = ()
    """What the tracker wants that a finding does not record."""

    @property
    def url(self) -> str:
        return f"https://github.com/{self.repository}/issues" if self.repository else ""


_EXPECTED_FIRST = (
    ("Expected behavior", "expected"),
    ("Actual behavior", "summary actual evidence log"),
    ("Environment", "environment"),
    ("Steps to reproduce", "repro"),
)

_TENSORFLOW = Tracker(
    "tensorflow/tensorflow",
    sections=(
        ("Have you reproduced the bug with TensorFlow Nightly?", "nightly"),
        ("Versions and platform", "environment"),
        ("Current behavior?", "summary actual expected evidence"),
        ("Standalone code to reproduce the issue", "repro"),
        ("Relevant log output", "log"),
    ),
    chores=("Run the script with tf-nightly, and answer the first question.",),
)

TRACKERS = {
    "onnx": Tracker("onnx/onnx"),
    "onnxruntime": Tracker(
        "microsoft/onnxruntime",
        sections=(
            ("Describe the issue", "summary expected actual evidence log"),
            ("To reproduce", "repro"),
            ("Platform and versions", "environment"),
            ("ONNX Runtime API", "api"),
            ("Execution Provider", "provider"),
        ),
    ),
    "onnxoptimizer": Tracker("onnx/optimizer"),
    "onnxscript": Tracker("microsoft/onnxscript"),
    "onnxslim": Tracker("inisis/OnnxSlim", "[BUG] ", _EXPECTED_FIRST),
    "onnxsim": Tracker("onnxsim/onnxsim", "[BUG] "),
    "openvino": Tracker("openvinotoolkit/openvino", "[Bug]: "),
    "tvm": Tracker("apache/tvm", "[Bug] ", _EXPECTED_FIRST),
    "pytorch": Tracker(
        "pytorch/pytorch",
        sections=(
            ("Describe the bug", "summary repro expected actual evidence"),
            ("Error logs", "log"),
            ("Versions", "environment"),
        ),
        chores=(
            "Add the output of `python -m torch.utils.collect_env` under Versions.",
            "Say which of the backends eager, aot_eager and inductor fail.",
            "For a wrong value, check it with the default tolerances of `torch.testing.assert_close`, "
            "against a float64 baseline. Indices of max and min are not compared.",
            "Ask for the label `topic: fuzzer`. File it yourself, and disclose any use of AI.",
        ),
    ),
    "tensorflow": _TENSORFLOW,
    # The scripts reach XLA through TensorFlow's API.
    "xla": replace(_TENSORFLOW, prefix="[XLA] "),
    "tflite": Tracker("google-ai-edge/LiteRT"),
    "tf2onnx": Tracker("onnx/tensorflow-onnx"),
}


def tracker_of(system: str) -> Tracker:
    """A user's own system gets the plain form."""
    return TRACKERS.get(system, Tracker())
