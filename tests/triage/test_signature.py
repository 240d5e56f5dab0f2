"""Messages that compilers really gave, and what makes two of them one bug."""

from dataclasses import replace

import pytest

from graphrift.cases.case import Operation
from graphrift.generators.builder import Builder, Target
from graphrift.ops.choices import SeededChoices
from graphrift.triage.calls import calls_of
from graphrift.triage.needs import needs_of_error, needs_of_graph
from graphrift.triage.normalize import normalize
from graphrift.triage.signature import Signature
from tests.oracles.hard import hard, op

MISSING = (
    "Failed to find kernel for com.microsoft.MatMulIntegerToFloat(1) (node:'{0}' ep:'CPUExecutionProvider'). "
    "Op with name ({0}) domain (com.microsoft) and type (MatMulIntegerToFloat) kernel is not supported"
)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (MISSING.format(""), MISSING.format("node0")),
        ("'Var' object has no attribute 'value'", "'Mul' object has no attribute 'value'"),
        ("expression has LHS of another type", "expression has RHS of another type"),
        ("no FakeTensor(..., size=(u0, 2))", "no FakeTensor(..., size=(u0, 2), dtype=torch.float16)"),
        ("KeyError: 'v1_subg_1_body0'", "KeyError: 'v6_subg_1_body7'"),
        (
            "(op_type:TopK): Output 1 is out of bounds.",
            "(op_type:Loop, node name: node0): Output 2 is out of bounds.",
        ),
    ],
)
def test_two_hits_of_one_bug_read_the_same(one, other):
    assert normalize(one) == normalize(other)


def test_two_bugs_behind_one_assertion_stay_apart():
    message = "Assertion `!required || it != values_.end()` failed: required undefined attribute '{}'"
    assert normalize(message.format("axis")) != normalize(message.format("perm"))


def wrong(blame, *ops):
    return Signature("onnxslim", "optimize", "wrong-value", "", blame, ops)


def raised(blame, *ops):
    return Signature("onnxslim", "optimize", "crash", "KeyError: 'axis' @ fold.py:fold", blame, ops)


MATMUL = wrong((), "matmul")
RMS = wrong(("fuse",), "add", "div", "pow", "reduce_mean", "sqrt")


def overflow(blame, *ops, dtype="int64"):
    return replace(wrong((blame,), *ops).needing("bool", dtype, "value=int-limit"), system="pytorch")


def large(system, blame, *ops):
    return replace(wrong(blame, *ops).needing("value=large"), system=system)


LLVM = "kDLFloat)) is false: @ codegen_llvm.cc:T::Create{}("
OVERFLOW = overflow("lowerings/aten.gt", "sub", "greater")
REINPLACED = replace(wrong(("reinplace_inplaceable_ops",), "expand", "index_fill"), system="pytorch")
INTERSECTING = "are not consistent, `data` and `indices` must have equal or intersecting dimensions"
EXPANDED = large("onnxruntime", (), "reduce_log_sum_exp")
PREDICATE = Signature(
    "pytorch", "compile", "crash", "expected predicate to be T, got T @ exc.py:f", (), ("where",)
)
PARTLY_FOLDED = Signature("onnxslim", "optimize", "invalid-output", "", ("constant_folding",), ("loop",))
UNLISTED = replace(raised(("fold",), "add"), error="_ in initializer but not in graph input")
EXPORTED = Signature(
    "pytorch", "optimize", "wrong-dtype", "", ("aten.addr.default",), ("addr",), 0, ("float64",)
)
COMPILED = replace(
    EXPORTED, blame=("decomposition/aten.addr",), needs=("backend=aot_eager_decomp_partition", "float16")
)


def errors(*texts):
    """Each after a pass of its own."""
    return (replace(raised((text,), "add"), error=text) for text in texts)


SKIP = "running Skip{}LayerNormalization node. Name:_ Status Message: {} is expected to have N dimension"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (raised((), "add"), raised((), "mul", "relu"), True),
        (raised(("fold", "fuse"), "add"), raised(("fuse",), "add"), True),
        (raised(("fold",), "add"), raised(("fuse",), "add"), False),
        (
            RMS,
            replace(RMS, ops=("add", "mul", "reciprocal", "reduce_mean", "sqrt"), needs=("several mul",)),
            True,
        ),
        (RMS, replace(RMS, ops=(*RMS.ops, "sub")), False),
        (wrong(("fold",), "add", "mul"), wrong(("fold",), "add", "div"), False),
        (MATMUL, wrong((MATMUL.system,), "matmul"), True),
        (
            wrong((), "reduce_l1").needing("value=int-limit"),
            wrong((), "reduce_sum").needing("value=int-limit"),
            True,
        ),
        (
            wrong((), "reduce_l1").needing("value=large"),
            wrong((), "reduce_sum").needing("value=large"),
            False,
        ),
        (wrong(("config.fx_graph_cache",), "clip"), wrong(("config.fx_graph_cache",), "add"), True),
        (
            replace(wrong((), "compress").needing("bool", "empty"), system="openvino"),
            replace(wrong((), "gather").needing("empty"), system="openvino"),
            True,
        ),
        (wrong((), "compress").needing("bool", "empty"), wrong((), "gather").needing("empty"), False),
        *(
            (
                *(replace(wrong((), op, "unique").needing(need), system="openvino") for op in ("abs", "neg")),
                need == "empty",
            )
            for need in ("empty", "symbolic")
        ),
        *(
            (
                replace(PARTLY_FOLDED, ops=("add", op)),
                replace(
                    PARTLY_FOLDED, symptom="crash", error="(op_type:_): Output N is out of bounds. @ a:f"
                ),
                op == "split",
            )
            for op in ("split", "if")
        ),
        (*(replace(wrong((), op), system="tf2onnx") for op in ("masked_fill", "where")), True),
        *(
            (
                *(
                    replace(wrong(("fuse_consecutive_reduce",), op).needing(f"several {op}"), symptom=symptom)
                    for op in ("reduce_l2", "reduce_sum")
                ),
                symptom == "invalid-output",
            )
            for symptom in ("invalid-output", "wrong-value")
        ),
        *(
            (
                *(
                    replace(wrong((), op).needing(need), system="onnxruntime")
                    for op in ("einsum", "reduce_sum")
                ),
                need == "through float64",
            )
            for need in ("through float64", "value=nan")
        ),
        (
            wrong(("decomposition/aten.std",), "getitem", "std_mean"),
            wrong(("decomposition/aten.std",), "std"),
            True,
        ),
        (
            wrong(("decomposition/aten.std",), "getitem", "std"),
            wrong(("decomposition/aten.std",), "std"),
            False,
        ),
        (*errors(SKIP.format("", "beta"), SKIP.format("Simplified", "gamma")), True),
        (*errors(SKIP.format("", "beta"), "Last dimension of gamma and input does not match"), True),
        (*errors(SKIP.format("", "beta"), SKIP.format("", "skip")), False),
        (
            *errors(*(f"Required parameter 'dim' is not provided. aten_{op}(" for op in ("amax", "amin"))),
            True,
        ),
        (*errors(*(f"Non-existent connection in {side}-branch to _" for side in ("then", "else"))), True),
        *(
            (
                *(
                    replace(wrong(("fuse_pad_into_pool",), "pad", op), symptom=symptom)
                    for op in ("avg_pool", "max_pool")
                ),
                symptom == "invalid-output",
            )
            for symptom in ("invalid-output", "wrong-value")
        ),
        (
            *(replace(wrong((), "mod").needing(f"value={v}"), system="tf2onnx") for v in ("tiny", "inf")),
            True,
        ),
        (
            *(
                replace(wrong((), op).needing("through float32"), system="tf2onnx")
                for op in ("sort", "argsort")
            ),
            True,
        ),
        (OVERFLOW, overflow("lowerings/aten.lt", "mul", "less", "full_like", dtype="int32"), True),
        (OVERFLOW, overflow("lowerings/aten.gt", "cast", "greater"), False),
        (OVERFLOW, overflow("lowerings/aten.sub", "sub", "greater"), False),
        (OVERFLOW, OVERFLOW.needing("freezing=True"), False),
        (OVERFLOW, OVERFLOW.unlike([OVERFLOW]), False),
        (large("xla", ("fusion",), "matmul", "softmax"), large("xla", ("fusion",), "div", "softmax"), True),
        (large("xla", ("algsimp",), "mul", "softmax"), large("xla", ("algsimp",), "div", "softmax"), False),
        (EXPANDED, replace(EXPANDED.needing("bfloat16", "several cast"), ops=("cast", *EXPANDED.ops)), True),
        (EXPANDED, replace(EXPANDED, blame=("NoopElimination",)), False),
        (large("onnxruntime", (), "lrn"), replace(EXPANDED, ops=("lrn",), needs=("value=nan",)), True),
        (
            replace(raised((), "gather_elements"), error=f"Shapes () and () {INTERSECTING}"),
            replace(raised((), "compress", "gather_elements"), error=f"Shapes [..N] and () {INTERSECTING}"),
            True,
        ),
        *(
            (REINPLACED, replace(REINPLACED, symptom="crash", ops=("diagonal_scatter", op)), op == "expand")
            for op in ("expand", "transpose")
        ),
        (PREDICATE, replace(PREDICATE, error=PREDICATE.error.replace("exc.py", "refs.py")), True),
        (PREDICATE, replace(PREDICATE, error=PREDICATE.error.replace("exc", "refs"), ops=("mul_",)), False),
        (
            replace(wrong((), "compress", "ones_like").needing("bool"), system="xla", symptom="wrong-shape"),
            replace(wrong((), "argwhere", "ones_like").needing("int64"), system="xla", symptom="wrong-shape"),
            True,
        ),
        (*errors(*(LLVM.format(op) for op in ("Add", "Mul"))), True),
        (
            *errors(*(LLVM.format(op) for op in ("Add", "Cast"))),
            False,
        ),
        (*errors("undefined symbol", "undefined symbol: sin"), True),
        (UNLISTED, replace(UNLISTED, blame=("lift",)), True),
        (UNLISTED, replace(UNLISTED, system="onnxsim"), False),
        (UNLISTED, UNLISTED.unlike([UNLISTED]), False),
        (EXPORTED, COMPILED, True),
        (EXPORTED, replace(COMPILED, blame=("lowerings/aten.addr",)), False),
        (replace(EXPORTED, system="mine"), replace(COMPILED, system="mine"), False),
        (MATMUL, replace(MATMUL, stage="compile"), True),
        (MATMUL, replace(MATMUL, system="tvm"), False),
        (MATMUL, wrong((), "matmul", "softmax"), False),
        (MATMUL, wrong(("fold",), "matmul"), False),
        (MATMUL, replace(MATMUL, symptom="wrong-dtype"), False),
        (MATMUL, replace(MATMUL, forks=1), False),
        (MATMUL, MATMUL.needing("float64"), False),
        (MATMUL, replace(MATMUL, symptom="wrong-shape", aliases=tuple(MATMUL.keys)), True),
        (MATMUL, MATMUL.unlike([MATMUL]), False),
        (wrong(("add_0",), "add", "log"), wrong(("add_0",), "add", "div"), False),
    ],
)
def test_same_bug(one, other, same):
    assert one.same_bug(other) == other.same_bug(one) == same


@pytest.mark.parametrize(
    ("x", "detail", "options", "needs"),
    [
        ("float32[2,3]", "", {}, ()),
        ("int64[2,3]", "", {}, ("int64",)),
        ("const float16[0,3]", "", {}, ("empty", "float16")),
        ("float32[N,3]", "", {"off": ["fold"], "freezing": True}, ("freezing=True", "symbolic")),
        ("float32[2,3]", "axis=1, reduction=add", {}, ("scatter_elements with reduction",)),
        ("float32[2,3]", "reduction=none", {}, ()),
    ],
)
def test_what_is_unusual_is_needed(x, detail, options, needs):
    scatter = Operation("scatter_elements", ("x", "indices", "x"), ("y",), detail)
    assert needs_of_graph([scatter], {"x": x, "indices": "const int64[1,3]"}, options) == needs


def test_an_error_without_words_is_told_by_its_statement():
    traceback = 'Traceback:\n  File "fold.py", line 9, in fold\n    assert axis >= 0\nAssertionError\n'
    assert needs_of_error("AssertionError: @ fold.py:fold", traceback) == ("at assert axis >= 0",)
    assert needs_of_error("AssertionError: negative axis @ fold.py:fold", traceback) == ()


def test_a_wrong_promotion_is_one_bug_in_every_mixture_and_a_wrong_value_is_not():
    half = Signature("pytorch", "compile", "wrong-dtype", "", ("rule",), ("lerp",), needs=("float16",))
    double = replace(half, needs=("float64",))
    assert half.same_bug(double) and half.id != double.id
    assert not half.same_bug(replace(double, ops=("normal",)))
    assert not replace(half, symptom="wrong-value").same_bug(replace(double, symptom="wrong-value"))


def test_an_operator_of_two_calls_is_named_by_both():
    case = hard(op("reduce_log_sum", axes=(0,)), [1, 2], dialect="tf")
    assert calls_of(case) == ["tf.math.log(tf.reduce_sum)"]


def test_an_operator_that_is_written_out_is_not_named_by_one_of_its_steps():
    case = hard(op("attention"), *[[[[1, 2]]]] * 3, dialect="tf")
    assert calls_of(case) == ["attention (written out)"]


def test_a_keyword_that_makes_another_operator_of_a_call_is_in_its_name():
    g = Builder(SeededChoices(0), Target("tf"), symbolic=False, style={})
    case = g.finish(g.gather_elements(g.input("float32", (1, 2)), g.constant([[1]], "int64"), axis=1))
    assert calls_of(case) == ["tf.gather(batch_dims=1)"]
