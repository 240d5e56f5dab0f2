"""The trackers of the projects that several routes share."""

from dataclasses import replace

from graphrift.routes.route import OFF
from graphrift.routes.tracker import Backend, Tracker

_EXPECTED_FIRST = (
    ("Expected behavior", "expected"),
    ("Actual behavior", "summary actual evidence log"),
    ("Environment", "environment"),
    ("Steps to reproduce", "repro"),
)

_ONNX = Tracker(
    "onnx/onnx",
    name="ONNX",
    sections=(
        ("Describe the bug", "summary actual evidence log"),
        ("System information", "environment"),
        ("Reproduction instructions", "repro"),
        ("Expected behavior", "expected"),
    ),
)

_TENSORFLOW = Tracker(
    "tensorflow/tensorflow",
    name="TensorFlow",
    tag="tf.function",
    sections=(
        ("Issue type", "=Bug"),
        ("Have you reproduced the bug with TensorFlow Nightly?", "nightly"),
        ("Source", "source"),
        ("TensorFlow version", "version"),
        ("Custom code", "=Yes"),
        ("OS platform and distribution", "distribution"),
        ("Python version", "python"),
        ("Current behavior?", "summary expected actual evidence environment"),
        ("Standalone code to reproduce the issue", "repro"),
        ("Relevant log output", "log"),
    ),
    code_fields=("Standalone code to reproduce the issue", "Relevant log output"),
    chores=("Run the script with tf-nightly, and answer the question about it.",),
)

_TVM = Tracker(
    "apache/tvm",
    "[Bug] ",
    (*_EXPECTED_FIRST, ("Triage", "=* needs-triage")),
    name="TVM",
    wording={
        "pipeline=fused": "under relax.get_default_pipeline",
        "pipeline=unfused": "under the default pipeline",
        "llvm=3": "when LLVM optimizes",
        r"llvm=(\d)": r"at LLVM's opt-level \1",
        "passes=(.*)": r"after the opt-in \1",
        "decompose=False": "without PyTorch's decompositions",
    },
    opt_in=("passes",),
    defaults={"pipeline": "unfused", "llvm": 3},
    lacking=r"LegalizeOps left",
    marks=r"\[(?:in|LegalizeOps left) [^]\n]*\] |\S*MistypedResult: [^\n]*\n",
)

_AI_POLICY = (
    "File it yourself: PyTorch closes what agents file. If an AI wrote any text that you add, put it in a "
    "quote or under a heading that says so, and add your own comment (AI_POLICY.md)."
)
_PYTORCH = Tracker(
    "pytorch/pytorch",
    name="PyTorch",
    sections=(
        ("🐛 Describe the bug", "summary repro expected actual evidence"),
        ("Error logs", "log"),
        ("Versions", "environment"),
    ),
    chores=(
        "Add the output of `python -m torch.utils.collect_env` under Versions.",
        "Ask for the label `topic: fuzzer`.",
        _AI_POLICY,
    ),
)
_COMPILE = replace(
    _PYTORCH,
    name="torch.compile",
    wording={
        r"config\.cpp\.simdlen": "when it is vectorized",
        r"config\.(.*)": r"with \1 on",
        "aot_autograd": "",
        "lowerings/(.*)": r"in the lowering of \1",
        "decomposition/(.*)": r"in the decomposition of \1",
        "(freezing|memory_planning)=True": r"with \1",
        "build=cpp_wrapper": "with cpp_wrapper",
        "build=scalar": "with cpp.simdlen=1",
        "loops=True": "when a reduction is not unrolled",
        "threads=True": "on several threads",
    },
    opt_in=("freezing", "memory_planning"),
    backends=(
        Backend("eager", "dynamo", "aot-eager", {"backend": "aot_eager", OFF: ["aot_autograd"]}),
        Backend("aot_eager", "aot_autograd", "aot-eager", {"backend": "aot_eager"}),
        Backend("inductor", "inductor", "inductor", {}),
    ),
)

# The exporter decomposes a program and promotes its types. ONNX Script then translates each operator.
_UNTRANSLATED = (
    Backend(
        "untranslated",
        "",
        "torch-onnx",
        {OFF: ["translation"]},
        "the exporter's program before its translation to ONNX",
        elsewhere="onnxscript's torch_lib",
    ),
)

TRACKERS = {
    "onnx": _ONNX,
    "onnx on onnx-version": replace(_ONNX, name="ONNX's version converter", tag="version converter"),
    "onnxruntime": Tracker(
        "microsoft/onnxruntime",
        name="ONNX Runtime",
        sections=(
            ("Describe the issue", "summary expected actual evidence log environment"),
            ("To reproduce", "repro"),
            ("Platform", "system"),
            ("OS Version", "distribution"),
            ("ONNX Runtime Installation", "installation"),
            ("ONNX Runtime Version or Commit ID", "version"),
            ("ONNX Runtime API", "api"),
            ("Architecture", "architecture"),
            ("Execution Provider", "provider"),
        ),
        wording={"level=(.*)": r"at ORT_ENABLE_\1", "prepacking=False": "without prepacking"},
    ),
    "onnxoptimizer": Tracker("onnx/optimizer"),
    "onnxscript": Tracker("microsoft/onnxscript", name="ONNX Script"),
    "onnxscript's torch_lib": Tracker(
        "microsoft/onnxscript",
        name="torch.onnx.export",
        tag="torchlib",
        backends=_UNTRANSLATED,
        raised_in=r"onnxscript/function_libs/torch_lib/",
    ),
    "onnxslim": Tracker("inisis/OnnxSlim", "[BUG] ", _EXPECTED_FIRST, name="OnnxSlim"),
    "onnxsim": Tracker("onnxsim/onnxsim", "[BUG] "),
    "tvm": _TVM,
    "tvm on onnx-tvm": replace(_TVM, tag="TVM from ONNX"),
    "tvm on tf-tvm": replace(_TVM, tag="TVM from tf2onnx"),
    "tvm on torch-tvm": replace(_TVM, tag="TVM from PyTorch"),
    "tvm on tflite-tvm": replace(_TVM, tag="TVM from TFLite"),
    "pytorch": _PYTORCH,
    "pytorch on aot-eager": replace(_COMPILE, tag="aot_autograd"),
    "pytorch on inductor": replace(_COMPILE, tag="inductor"),
    "pytorch on export": replace(_PYTORCH, name="torch.export", tag="export"),
    "pytorch on torch-onnx": replace(
        _PYTORCH,
        name="torch.onnx.export",
        tag="ONNX export",
        wording={"optimize": "when the model is optimized"},
        chores=("Ask for the label `module: onnx`.", *_PYTORCH.chores),
        backends=_UNTRANSLATED,
    ),
    "tensorflow": _TENSORFLOW,
    # The scripts reach XLA through TensorFlow's API.
    "xla": replace(_TENSORFLOW, name="XLA", tag="XLA", wording={r"level=(\d)": r"at LLVM's level \1"}),
    "tflite": Tracker(
        "google-ai-edge/LiteRT",
        name="LiteRT",
        tag="LiteRT",
        wording={"xnnpack=False": "without XNNPACK", "XNNPACK": "with XNNPACK"},
    ),
    "tf2onnx": Tracker(
        "onnx/tensorflow-onnx",
        wording={"layout=NCHW": "with inputs_as_nchw", "control_flow=v1": "with lowered control flow"},
        ordinary=("opset", "control_flow", "asserts"),
    ),
}
