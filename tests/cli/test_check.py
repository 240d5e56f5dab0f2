"""`graphrift check` on real bugs, on graphs that only look like bugs, and on what users get wrong."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from benchmarks.check_models import FAULTY_PASS, buried
from graphrift.campaign.check import route_options
from graphrift.cases.onnx_model import corrections
from graphrift.cli import main
from graphrift.errors import UsageError
from graphrift.routes import BUILT_IN

MODELS = Path(__file__).parents[1] / "fixtures/onnx"

# The route, the symptom, and the passes that may be named, if one is to blame.
BUGS = {
    "ort_divmul_integer": ("ort", "wrong-value", {"DivMulFusion"}),
    "ort_relu_clip_double": ("ort", "crash", {"FuseReluClip"}),
    "ort_layernorm_keepdims0": ("ort", "wrong-value", {"LayerNormFusion", "SimplifiedLayerNormFusion"}),
    "onnxopt_pad_maxpool": ("onnxoptimizer", "wrong-value", {"fuse_pad_into_pool"}),
    "onnxopt_log_softmax_no_axis": ("onnxoptimizer", "crash", {"fuse_consecutive_log_softmax"}),
    "onnxscript_scatternd_add": ("onnxscript", "wrong-value", {"ScatterAllStatic"}),
    "onnxscript_add_small_epsilon": ("onnxscript", "wrong-value", {"add_0_rule"}),
    "onnxslim_gemm_mul_shared": ("onnxslim", "wrong-value", {"FusionGemmMul"}),
    "tvm_slice_empty_negative_step": ("onnx-tvm", "crash", set()),
    "tvm_where_distinct_symbols": ("onnx-tvm", "crash", set()),
    "tvm_parallel_matmul_vector": ("onnx-tvm", "crash", {"CombineParallelMatmul"}),
}
OPTIONS = {"tvm_parallel_matmul_vector": ["--option", "passes=CombineParallelMatmul"]}
# No element of their outputs is defined.
UNTESTABLE = {"nan_into_reducemax", "topk_unsorted"}


@pytest.fixture
def check(inline, unscripted, tmp_path):
    """Runs the command on the warm workers. Returns its status and its findings."""

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main(["check", *map(str, arguments), "--no-known", "--out", str(tmp_path / "run")])
        found = sorted(tmp_path.glob("run/findings/*/finding.json"))
        return exit_.value.code, [json.loads(path.read_text()) for path in found]

    return run


def tallies(folder):
    return json.loads((folder / "run/summary.json").read_text())["routes"]


@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("bugs/*.onnxtxt")))
def test_bug_is_reported_with_its_symptom_and_pass(check, name):
    route, symptom, passes = BUGS[name]
    status, [finding] = check(MODELS / f"bugs/{name}.onnxtxt", "--route", route, *OPTIONS.get(name, ()))
    assert (status, finding["route"], finding["symptom"], finding["reduced"]) == (1, route, symptom, True)
    assert set(finding["blame"]) <= passes
    assert bool(finding["blame"]) == bool(passes)


@pytest.mark.parametrize("name", sorted(path.stem for path in MODELS.glob("traps/*.onnxtxt")))
def test_trap_gives_no_finding_on_any_route(check, tmp_path, name):
    # Each further value of an option would cost IREE a second.
    fixed = ("--option=opt_level=O0", "--option=cpu=host", "--option=data_tiling=False")
    status, found = check(MODELS / f"traps/{name}.onnxtxt", *() if BUILT_IN["onnx-iree"].missing() else fixed)
    routes = tallies(tmp_path)
    # IREE keeps a NaN as the reference does, which is a pass even where nobody has to.
    assert (status, found) == (0 if any(tally["passed"] for tally in routes.values()) else 3, [])
    assert {"ort", "onnxsim", "onnx-tvm"} <= set(routes)
    for route, tally in routes.items():
        assert tally["failed"] == tally["disputed"] == tally["harness_error"] == 0
        if not BUILT_IN[route].optional:
            assert bool(tally["passed"]) == (name not in UNTESTABLE)


def test_buried_bug_comes_back_alone_and_replays(command, tmp_path):
    onnx.save(onnx.parser.parse_model(buried(240)), path := tmp_path / "buried.onnx")
    before = path.read_bytes()
    done = command("check", path.name, "--route", "ort", "--jobs", 1, "--no-known", "--out", "run")
    assert done.returncode == 1, done.stderr
    [folder] = tmp_path.glob("run/findings/*")
    finding = json.loads((folder / "finding.json").read_text())
    assert (finding["original_nodes"], finding["ops"], finding["blame"]) == (
        242,
        ["div", "mul"],
        ["DivMulFusion"],
    )
    assert finding["compiles"] < 60
    assert path.read_bytes() == before
    assert "= Div (one, " in (folder / "repro.py").read_text()
    for flags, status in (([], 1), (["--off"], 0)):
        assert (
            subprocess.run([sys.executable, folder / "repro.py", *flags], capture_output=True).returncode
            == status
        )
    assert command("replay", folder).returncode == 1


def test_faulty_pass_on_a_model_with_a_contrib_operator(check, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY_PASS)
    (path := tmp_path / "model.onnxtxt").write_text(
        """<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
        g (float[N,6] x) => (float[N,6] y) <float c = {1.5}> {
            h = com.microsoft.QuickGelu(x)  d = Div(h, c)  e = Erf(d)  y = com.microsoft.QuickGelu(e) }"""
    )
    status, [finding] = check(path, "--onnx-pass", f"{tmp_path / 'faulty.py'}:fold")
    assert (status, finding["ops"]) == (1, ["div", "erf"])


def test_nobody_is_blamed_on_the_word_of_a_wrong_reference(check, tmp_path, monkeypatch):
    monkeypatch.delitem(corrections.CORRECTIONS, "Softmax")
    assert check(MODELS / "traps/reference_wrong_softmax11.onnxtxt", "--route", "ort") == (0, [])
    tally = tallies(tmp_path)["ort"]
    assert (tally["failed"], tally["disputed"]) == (0, 1)
    assert tally["passed"]


def test_real_network_passes(check, tmp_path):
    path = Path(onnx.__file__).parent / "backend/test/data/light/light_squeezenet.onnx"
    assert check(path, "--route", "ort") == (0, [])
    tally = tallies(tmp_path)["ort"]
    assert tally["passed"] + tally["inconclusive"] == tally["cases"]  # A hard value can leave all of it open.
    assert tally["passed"]


def test_other_option_values_are_tried_unless_one_is_given(check, tmp_path):
    path = MODELS / "traps/float16_accumulation.onnxtxt"
    check(path, "--route", "ort", "--option", "level=basic")
    assert tallies(tmp_path)["ort"]["cases"] == 2  # With ordinary values, and with hard ones.
    check(path, "--route", "ort")
    assert tallies(tmp_path)["ort"]["cases"] > 6


def test_options_go_to_the_routes_that_have_them():
    routes = [BUILT_IN["ort"], BUILT_IN["onnx-tvm"]]
    assert route_options({"level": "basic", "llvm": "3", "passes": "combineparallelmatmul"}, routes) == {
        "ort": {"level": "BASIC"},
        "onnx-tvm": {"llvm": 3, "passes": ["CombineParallelMatmul"]},
    }
    with pytest.raises(UsageError, match="ort has level"):
        route_options({"speed": "9"}, routes)
    with pytest.raises(UsageError, match=r"cannot be 'exit\(\)'; choose from .*CombineParallelMatmul"):
        route_options({"passes": "exit()"}, routes)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--route", "inductor"], "the route inductor does not take ONNX"),
        (["--inputs", MODELS / "traps/nan_into_reducemax.inputs.json"], "the model has no input 'x'"),
        (["--shape", "a=9"], "'a' has the shape [9], but the model takes int32[8]"),
        (["--shape", "a=big"], "is not a shape"),
    ],
)
def test_bad_usage_stops_before_the_run(check, capsys, tmp_path, arguments, cause):
    assert check(MODELS / "bugs/ort_divmul_integer.onnxtxt", *arguments) == (2, [])
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_rejected_inputs_are_one_line_and_no_finding(command, tmp_path):
    (tmp_path / "zero.json").write_text(json.dumps({"a": [0] * 8, "b": [1] * 8}))
    model = MODELS / "bugs/ort_divmul_integer.onnxtxt"
    done = command("check", model, "--inputs", "zero.json", "--route", "ort", "--jobs", 1, "--out", "run")
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert "does not run on the inputs in zero.json" in line
    assert not list(tmp_path.glob("run/findings/*"))
