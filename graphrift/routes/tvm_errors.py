"""TVM's errors: which are deliberate refusals, and which part of one tells its cause."""

import re

from graphrift.routes.route import Stage

# The frontends refuse with whatever exception came to hand, `assert` included, so the wording decides.
# The assertions of `emit_te` are about their caller's mistake, though they read like refusals.
_DELIBERATE = r"(?!.*(?:only supports? te\.tensor|emit_te now))"
_DELIBERATE += r"(?:ValueError|TypeError|AssertionError|RuntimeError|OpAttributeInvalid): "
_NOT_SUPPORTED = (
    r"not (?:yet |currently )?(?:supported|implemented)|[Uu]nsupported|does not support"
    r"|[Oo]nly (?:\w+ )?supports?|[Oo]nly [^\n]* supported|supported only"
)
REFUSALS = (
    r"^(?:NotImplementedError|OpNotImplemented|OpAttributeUnImplemented):",
    rf"^{_DELIBERATE}[^\n]*(?:{_NOT_SUPPORTED})",
)

ONNX_REFUSALS = (
    *REFUSALS,
    r"^ValueError: [^\n]*requires (?:a statically (?:known|typed)|known input rank)",
    r"^ValueError: [^\n]*TopK (?:k must be a constant|sorted must be 1)",
    r"^ValueError: [^\n]* cannot handle ShapeExpr inputs",
    r"^ValueError: [^\n]*Cannot broadcast symbolic dimension",
    r"^ValueError: [^\n]*Squeeze axis \S+ has a symbolic extent",
    r'^OpAttributeInvalid: [^\n]* in attribute "mode" is invalid for operator Pad',
)

# Past the frontend, only an operator's own lowering or library function may decline.
LOWERING_REFUSALS = (
    # The C++ half of the operator library has only one type of error, so it refuses a dtype with that too.
    r"^InternalError: \[in a LegalizeOps rule\][^\n]*only supports? (?:b?float|u?int)\d",
    r"^InternalError: \[in a LegalizeOps rule\][^\n]*Data type \S+ not supported for",
    r"^NotImplementedError: \[in (?:a LegalizeOps rule|DispatchSortScan)\]",
    rf"^{_DELIBERATE}\[in (?:a LegalizeOps rule|DispatchSortScan)\][^\n]*(?:{_NOT_SUPPORTED})",
)
KERNEL_REFUSALS = (r"^InternalError: Unsupported \w+ dtype",)

_REWRITES = [
    (re.compile(pattern, re.DOTALL), replacement)
    for pattern, replacement in (
        (r"\[in _?check_\w+\] ", ""),
        # Any operator ends here once its operand's shape is unknown.
        (r"\[in [^]]*\] (emit_te now only)", r"[in emit_te] \1"),
        (r"(Cannot decide) (?:min|max)_value", r"\1 min_value or max_value"),
        (r"CodeGenVMTIR", "CodeGenVM"),
        # The key is usually the name of a tensor.
        (r"""^KeyError: ['"](\[in [^]]*\]).*""", r"KeyError: \1"),
        # An operator prints as its whole definition.
        (r'ir\.Op\(span=.*?, name="([\w.]+)", description=.*?support_level=\d+\)', r"\1"),
        # A check's condition matters only where no message follows it.
        (r"Check failed: \([^\n]*?\) is false:[: ]*(?=[^\s:])", ""),
        (r"Check failed: (?>[^\n]*? \()(?>[^\n]*? vs\. )[^\n]*?\) :[: ]*(?=[^\s:])", ""),
        (r"(LLVM module verification failed) with the following errors:\s*", r"\1: "),
        # One gap in the lowering of float16 leaves out many intrinsics.
        (r"(unknown intrinsic) tirx\.\w+", r"\1"),
        (
            r"(Invalid SLayout):can't find \w+ in source layout ?\w*",
            r"\1: an axis is not in the source layout",
        ),
        (r"(Invalid layout) [^\s:]+", r"\1"),
        (r"(PrimExpr) (?>[^\n]*? in function )[^\n]* (has not been computed)", r"\1 \2"),
        # The names of kernels and their parameters follow the operators that were fused.
        (r"(?<![\w.])[\w.]+\.(shape|strides|ndim|dtype)\b(?=[^\n]* on argument #)", r"\1"),
        (r" when calling:\s+`(?!relax\.|topi\.|tirx\.|te\.|vm\.)[^`]*`,?\s*", ", "),
        (r"((?:shape|strides)\[\d+\] on argument #\d+), expected.*", r"\1 of a kernel"),
        (r"(when calling: `[\w.]+)\([^`]*`", r"\1`"),
        # What follows the first sentence is advice, or the expressions at hand.
        (r"(?<!vs)\.\s+[A-Z].*|\n.*", ""),
    )
]
_PRINTED = re.compile(r"\b(?:[RT]\.[\w.]+|ErrorContext)\(")


def headline(error: str) -> str:
    """One line that is the same for every hit of a bug, whatever the operators and shapes around it."""
    for pattern, replacement in _REWRITES:
        error = pattern.sub(replacement, error)
    while printed := _PRINTED.search(error):
        error = f"{error[: printed.start()]}...{_after_bracket(error[printed.end() :])}"
    return error.strip()


def _after_bracket(text: str) -> str:
    depth = 1
    for index, character in enumerate(text):
        depth += {"(": 1, ")": -1}.get(character, 0)
        if not depth:
            return text[index + 1 :]
    return ""


class TvmStage(Stage):
    """TVM prints expressions in mid-sentence, so no one stretch of an error is its headline."""

    def headline(self, error: str) -> str:
        return headline(error)
