"""Where one piece of a project's code answers under several names, so that its bug is one finding."""

import re
from collections.abc import Iterable, Sequence

# A pass or an option, as a regular expression, and the name of the code that it runs. Empty for an option
# that only chooses the way there.
_NAMES = {
    "pytorch": {
        # std_mean repeats the lines of std.
        r"(?:decomposition/)?aten\.std_mean(?:\.\w+)?": "decomposition/aten.std",
        # torch.export and torch.compile draw on one table of decompositions.
        r"(aten\.\w+)\.\w+": r"decomposition/\1",
        r"backend=aot_eager_decomp_partition": "",
    },
    # Both leave it to the matcher which constants are zero.
    "onnxscript": {"sub_0_rule": "add_0_rule"},
    # The subclass only passes another operator's name to its base.
    "onnxruntime-transformers": {"FusionSkipSimplifiedLayerNormalization": "FusionSkipLayerNormalization"},
}

# Operators that run the code of another, in a failure that has all of these: a system, a symptom, passes,
# operators and needs. A need that only the first operator has becomes empty.
_OPERATORS: dict[tuple[str, ...], dict[str, str]] = {
    ("decomposition/aten.std", "std_mean"): {"std_mean": "std", "getitem": "std"},
    ("add_0_rule", "value=tiny"): {"sub": "add"},
    **{  # Einsum calls that kernel for its sums.
        ("onnxruntime", need): {"einsum": "reduce_sum"} for need in ("through float64", "value=int-limit")
    },
    ("fuse_consecutive_reduce", "invalid-output"): {  # It joins the axes alike for every reduction.
        f"{several}reduce_{how}": f"{several}reduce_sum"
        for how in ("l1", "l2", "max", "min", "mean", "prod")
        for several in ("", "several ")
    },
    # It moves the pads into either pool alike, however wide they are.
    ("fuse_pad_into_pool", "invalid-output"): {"max_pool": "avg_pool"},
    # In x - floor(x / y) * y, the quotient or the divisor is huge.
    ("tf2onnx", "mod"): {"value=tiny": "value=large", "value=inf": "value=large"},
    # Whatever spoils its running sum stays in it.
    ("onnxruntime", "lrn"): {"value=nan": "value=large", "value=inf": "value=large"},
    ("tf2onnx", "through float32"): {"argsort": "sort"},  # Both are a TopKV2.
    ("tf2onnx",): {"masked_fill": "where"},  # Both are tf.where.
    ("tf2onnx", "where"): {"value=inf": "value=nan"},  # It multiplies the other branch by 0.
    ("xla", "wrong-shape", "ones_like"): {"compress": "argwhere", "bool": "int64"},  # A mask calls tf.where.
    ("openvino", "compress"): {"compress": "gather", "bool": ""},  # The frontend makes a Gather of it.
}

# Failures with one cause, whatever their dtype and their other operators. Each has all of a system, a symptom
# or an error's words, operators and needs, and no pass but the one that is named. A name never changes.
_CAUSES: dict[tuple[str, ...], str] = {
    **{  # In Inductor's C++ a signed overflow is undefined, so the compiler moves the step across the sign.
        ("pytorch", "wrong-value", f"lowerings/aten.{order}", step, "value=int-limit"): "overflow compared"
        for order in ("lt", "le", "gt", "ge")
        for step in ("add", "sub", "mul")
    },
    # The operand is computed twice in one fusion, and is rounded otherwise than its maximum.
    ("xla", "wrong-value", "fusion", "softmax", "value=large"): "softmax of a fused operand",
    # Without a kernel for its opset or its dtype, it runs as the function that the standard defines.
    ("onnxruntime", "wrong-value", "reduce_log_sum_exp", "value=large"): "expanded ReduceLogSumExp",
    **{  # After a Unique of nothing, whichever nodes would have run next do not.
        ("openvino", symptom, "unique", "empty"): "skipped after Unique"
        for symptom in ("wrong-value", "wrong-shape")
    },
    **{  # It takes the folded result from a node that has others, which is then left with too few.
        ("onnxslim", "constant_folding", *marks): "partly folded"
        for marks in (
            ("invalid-output", "split"),
            ("invalid-output", "top_k"),
            ("(op_type:_): Output N is out of bounds.",),
        )
    },
    # Whatever the scatter, it is done in place on a tensor whose elements share memory.
    ("pytorch", "reinplace_inplaceable_ops", "expand"): "write to an expanded tensor",
    # Dynamo and export both trace it with its reference in Python, which takes no uint8 for a condition.
    ("pytorch", "expected predicate to be T, got T", "where"): "condition of where",
}

# Normalized errors that are the same slip after any pass and for any operator. Users' known files hold keys
# made of these names, so a name never changes.
_ERRORS = {
    # Before IR version 4 every initializer is an input too. A tool either minds that or does not.
    "unlisted initializer": r"in initializer but not in graph input",
    # torchlib's amax and amin are twins.
    "amax without dim": r"Required parameter 'dim' is not provided.*aten_am(?:ax|in)\(",
    # The fusion into a skip layer norm never looks at the shapes of the weights.
    "skip norm weights": r"Skip\w*LayerNormalization node.*Message: (?:gamma|beta) "
    r"|Last dimension of (?:gamma|beta) and input",
    # OpenVINO connects both branches of an If with the same code.
    "branch connection": r"Non-existent connection in (?:then|else)-branch",
    # It wants the indices of a GatherElements as large as the data, whether their sizes are static or not.
    "smaller indices": r"`data` and `indices` must have equal or intersecting dimensions",
    # IREE links one small C library, both for kernels and when it evaluates constants.
    "unlinked function": r"^undefined symbol",
    # AOTAutograd saves an input for the backward pass, and then copies the graph's write into it.
    "saved input overwritten": r"modified by an inplace operation: .* of torch::autograd::C",
    # One macro writes TVM's sum, difference and product, and takes whatever is no integer for a float.
    "arithmetic of bools": r"kDLFloat\)\) is false: @ codegen_llvm\.cc:.*::Create(?:Add|Sub|Mul)\(",
    # One function of TVM's PyTorch frontend converts all unary operators.
    "unary of integers": r"\[in _unary_op\] relax\.\w+ requires the input tensor to have T dtype",
}

_SUMS = frozenset(f"reduce_{how}" for how in ("sum", "mean", "prod", "l1", "sum_square"))
_CACHES = frozenset({"config.fx_graph_cache"})


def shared_skeleton(
    system: str, symptom: str, ops: Sequence[str], blame: Sequence[str], needs: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The operators and the needs."""
    for marks, others in _OPERATORS.items():
        if {system, symptom, *blame, *ops, *needs}.issuperset(marks):
            ops, needs = (sorted({others.get(name, name) for name in each} - {""}) for each in (ops, needs))
    return _shared_ops(ops, blame, needs), tuple(needs)


def shared_cause(blame: Sequence[str], *others: str) -> str:
    """For a failure with these marks. Empty if none is known."""
    found = {*blame, *others}
    return next((name for marks, name in _CAUSES.items() if found >= set(marks) >= set(blame)), "")


def _shared_ops(ops: Sequence[str], blame: Sequence[str], needs: Sequence[str]) -> tuple[str, ...]:
    """Reductions of integers share their accumulator, and a cache is the same for all operators."""
    if blame and _CACHES.issuperset(blame):
        return ()
    if blame:  # A graph pass sees a write as its functional form, whose name captured graphs have for both.
        ops = sorted({"full_like" if op == "fill_" else op.removesuffix("_") for op in ops})
    is_long = any(need == "value=int-limit" or need.startswith("through ") for need in needs)
    return ("reduce_sum",) if is_long and len(ops) == 1 and ops[0] in _SUMS else tuple(ops)


def shared_names(system: str, names: Iterable[str]) -> tuple[str, ...]:
    def shared(name: str) -> str:
        matches = ((re.fullmatch(pattern, name), code) for pattern, code in _NAMES.get(system, {}).items())
        return next((match.expand(code) for match, code in matches if match), name)

    # Behind a converter, a whole runtime is one switch, which has the runtime's name.
    return tuple(sorted({*map(shared, names)} - {"", system}))


def shared_error(error: str) -> str:
    """The name of every error with the same cause. Empty if its pass or its operator may matter."""
    return next((name for name, pattern in _ERRORS.items() if re.search(pattern, error)), "")
