"""Matrix products and contractions."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from graphrift.ir.types import FLOATS, INDICES, Array, Dim, Shape, TensorType, require, type_of
from graphrift.ops.phrases import FUNCTIONAL, invoke, onnx_node, operands, step
from graphrift.ops.proposer import Proposal, Proposer, Value, proposal
from graphrift.ops.record import Alias, define
from graphrift.ops.rules import broadcast, require_surely_stretches, same_dtype, unify
from graphrift.ops.site import Site
from graphrift.ops.subscripts import only


def matmul_shape(a: Shape, b: Shape) -> Shape:
    require(a and b, "a scalar has no matrix product")
    unify(a[-1], b[-2] if len(b) > 1 else b[0])
    for left, right in zip_longest(a[-3::-1], b[-3::-1], fillvalue=1):
        # A dynamic batch size may turn out to be 1, and compilers need not stretch it.
        require(1 in (left, right) or (left == right and left is not None), "the batch sizes differ")
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


@operands(2)
def _infer_matmul(a: TensorType, b: TensorType) -> TensorType:
    return TensorType(same_dtype(a, b), matmul_shape(a.shape, b.shape))


def _factor(g: Proposer, dtype: str, shape: Sequence[Dim]) -> Value:
    return g.weight(dtype, shape) if g.draw.chance(0.5) and None not in shape else g.operand(dtype, shape)


def _propose_matmul(g: Proposer, x: Value) -> Proposal:
    way = g.draw.weighted(("matrix", "batched", "vector"), (5, 4, 1))
    batch: list[Dim] = []
    if way == "batched":
        batch = [1 if dim is None or g.draw.chance(0.2) else dim for dim in x.shape[:-2]]
        batch = [g.size(), *batch] if g.draw.chance(0.25) else batch
    free = [] if way == "vector" else [g.size()]
    if g.draw.chance(0.25):
        return proposal(_factor(g, x.dtype, [*batch, *free, x.shape[-2:][0]]), x)
    return proposal(x, _factor(g, x.dtype, [*batch, x.shape[-1], *free]))


def _ranks(n: Site) -> tuple[int, int]:
    return n.types[0].rank, n.types[1].rank


def _torch_by_rank(n: Site) -> str:
    function = {(1, 1): "dot", (2, 1): "mv", (2, 2): "mm", (3, 3): "bmm"}.get(_ranks(n))
    require(function and n.types[0].shape[:-2] == n.types[1].shape[:-2], "only matmul broadcasts")
    return f"torch.{function}({n.x}, {n.y})"


def _tf_matmul(n: Site) -> str:
    left, right = _ranks(n)
    if left == 1:
        return f"tf.tensordot({n.x}, {n.y}, [[0], [{max(0, right - 2)}]])"
    return f"tf.{'linalg.matvec' if right == 1 else 'matmul'}({n.x}, {n.y})"


define(
    "matmul",
    FLOATS + INDICES,
    family="linear",
    infer=_infer_matmul,
    reference=np.matmul,
    also={"torch": ("int16", "int8", "uint8")},
    propose=_propose_matmul,
    ranks=(1, 2, 3, 4, 5),
    onnx="MatMul",
    torch=["{x} @ {y}", "torch.matmul({x}, {y})", _torch_by_rank],
    tf=[_tf_matmul, only(lambda n: min(_ranks(n)) > 1, "{x} @ {y}")],
)


@operands(2, 3)
def _infer_gemm(a: TensorType, b: TensorType, c: TensorType | None = None, **attrs: Any) -> TensorType:
    require(b.rank == 2, "the factors are matrices")
    require(attrs["transA"] in (0, 1) and attrs["transB"] in (0, 1), "a flag is 0 or 1")
    shape = matmul_shape(a.shape[:: -1 if attrs["transA"] else 1], b.shape[:: -1 if attrs["transB"] else 1])
    if c:
        require_surely_stretches(c.shape, shape)
    return TensorType(same_dtype(a, b, c), shape)


def _gemm(a: Array, b: Array, c: Array | None = None, **attrs: Any) -> Any:
    product = attrs["alpha"] * ((a.T if attrs["transA"] else a) @ (b.T if attrs["transB"] else b))
    return product if c is None else product + attrs["beta"] * c


def _propose_gemm(g: Proposer, x: Value) -> Proposal:
    trans_a, trans_b = g.draw.choice((None, None, 0, 1)), g.draw.choice((None, 0, 1, 1))
    rows, inner = x.shape[:: -1 if trans_a else 1]
    rows, columns = 1 if rows is None else rows, g.size()
    b = _factor(g, x.dtype, (columns, inner) if trans_b else (inner, columns))
    shapes: list[Shape] = [(columns,), (columns,), (rows, columns), (1, columns), (rows, 1), (), (1,)]
    c = _factor(g, x.dtype, g.draw.choice(shapes)) if g.draw.chance(0.7) else None
    alpha = g.draw.choice((None, None, None, 1.0, 0.5, 2.0, -1.0))
    beta = g.draw.choice((None, None, None, 1.0, 0.5, 2.0, -1.0, 0.0))
    return proposal(x, b, c, alpha=alpha, beta=beta, transA=trans_a, transB=trans_b)


def _onnx_gemm(n: Site) -> str:
    exact = all(float(np.float32(factor)) == factor for factor in (n.alpha, n.beta))
    require(exact or n.out[0].dtype != "float64", "attributes are float32")
    return onnx_node("Gemm", "alpha", "beta")(n)


def _scaled_sum(n: Site, product: str) -> str:
    text = product if n.alpha == 1 else f"{float(n.alpha)} * {product}"
    if not n.has(2):
        return text
    return f"{text} + {n.z}" if n.beta == 1 else f"{text} + {float(n.beta)} * {n.z}"


def _torch_factors(n: Site) -> tuple[str, str]:
    return n.x + (".t()" if n.transA else ""), n.y + (".t()" if n.transB else "")


def _torch_addmm(n: Site) -> str:
    require(n.has(2), "addmm needs an addend")
    return invoke(
        "torch.addmm", n.z, *_torch_factors(n), beta=n.given.get("beta"), alpha=n.given.get("alpha")
    )


def _tf_gemm(n: Site) -> str:
    flags = {"transpose_a": bool(n.transA) or None, "transpose_b": bool(n.transB) or None}
    return _scaled_sum(n, invoke("tf.matmul", n.x, n.y, **flags))


define(
    "gemm",
    FLOATS,
    family="linear",
    infer=_infer_gemm,
    reference=_gemm,
    propose=_propose_gemm,
    defaults={"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0},
    ranks=(2,),
    onnx=_onnx_gemm,
    torch=[_torch_addmm, lambda n: _scaled_sum(n, invoke("torch.mm", *_torch_factors(n)))],
    tf=_tf_gemm,
)


@operands(2, 3)
def _infer_linear(x: TensorType, weight: TensorType, bias: TensorType | None = None) -> TensorType:
    require(weight.rank == 2 and weight.static, "the weight is a static matrix of outputs by inputs")
    require(bias is None or bias.shape == weight.shape[:1], "the bias has one element an output")
    return TensorType(same_dtype(x, weight, bias), matmul_shape(x.shape, weight.shape[::-1]))


def _propose_linear(g: Proposer, x: Value) -> Proposal:
    outputs = g.size()
    weight = g.weight(x.dtype, (outputs, x.shape[-1]))
    return proposal(x, weight, g.weight(x.dtype, (outputs,)) if g.draw.chance(0.7) else None)


def _onnx_linear(n: Site) -> str:
    product = n.call("MatMul", n.x, step(n, "Transpose", n.y, perm=[1, 0]))
    return n.call("Add", n.let(product), n.z) if n.has(2) else product


def _onnx_linear_as_gemm(n: Site) -> str:
    require(n.types[0].rank == 2, "Gemm takes matrices")
    return n.call("Gemm", *n.args, transB=1)


def _tf_linear(n: Site) -> str:
    if n.types[0].rank == 1:
        return f"tf.linalg.matvec({n.y}, {n.x})" + (f" + {n.z}" if n.has(2) else "")
    product = f"tf.matmul({n.x}, {n.y}, transpose_b=True)"
    return f"tf.nn.bias_add({product}, {n.z})" if n.has(2) else product


define(
    "linear",
    FLOATS,
    family="linear",
    infer=_infer_linear,
    reference=lambda x, weight, bias=None: x @ weight.T + (0 if bias is None else bias),
    propose=_propose_linear,
    ranks=(1, 2, 3, 4),
    onnx=[_onnx_linear, _onnx_linear_as_gemm],
    torch=FUNCTIONAL + ".linear({args})",
    tf=_tf_linear,
)

_TERM = r"(?:\.\.\.)?[a-z]*"
_EQUATION = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")


@operands(1, 3)
def _infer_einsum(*types: TensorType, equation: str) -> TensorType:
    """No axis broadcasts, and an ellipsis only ever leads: beyond that the frameworks differ."""
    require(_EQUATION.fullmatch(equation) and None not in types, "the equation is malformed")
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    require(len(terms) == len(types), "each operand needs a term")
    dims: dict[str, Dim] = {}
    batches = []
    for term, type_ in zip(terms, types):
        labels = term.lstrip(".")
        extra = type_.rank - len(labels)
        require(extra == 0 if labels == term else extra > 0, "a term does not fit its operand")
        batches += [type_.shape[:extra]] if extra else []
        for label, dim in zip(labels, type_.shape[extra:]):
            dims[label] = unify(dims.get(label, dim), dim)
    require(len(set(batches)) <= 1, "the ellipses differ")
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        result = "..." * bool(batches) + "".join(sorted(label for label in dims if counts[label] == 1))
    labels = result.lstrip(".")
    require((labels != result) == bool(batches), "the result keeps the ellipsis")
    require(len(set(labels)) == len(labels) and set(labels) <= set(dims), "the result's labels are wrong")
    return TensorType(same_dtype(*types), (*(batches[0] if batches else ()), *map(dims.get, labels)))


def _einsum(*arrays: Array, equation: str) -> Any:
    # NumPy would stretch a dynamic size that turns out to be 1.
    _infer_einsum(*(type_of(array).typed("float64") for array in arrays), equation=equation)
    return np.einsum(equation, *arrays)


def _propose_einsum(g: Proposer, x: Value) -> Proposal:
    batch = x.shape[: g.draw.integer(1, x.rank - 1)] if x.rank > 1 and g.draw.chance(0.15) else ()
    dots = "..." if batch else ""
    dims = dict(zip("ijklmn", x.shape[len(batch) :]))
    first = list(dims)
    if len(first) > 1 and dims[first[-1]] == dims[first[-2]] and g.draw.chance(0.2):
        del dims[first[-1]]
        first[-1] = first[-2]
    values, terms = [x], [dots + "".join(first)]
    for fresh in "pq"[: g.draw.weighted((1, 0, 2), (7, 2, 1))]:
        known = [label for label, dim in dims.items() if dim is not None]
        labels = g.draw.sample(known, g.draw.integer(min(1, len(known)), min(3, len(known))))
        if g.draw.chance(0.7):
            dims[fresh] = g.size()
            labels.insert(g.draw.integer(0, len(labels)), fresh)
        batched = bool(batch) and g.draw.chance(0.6)
        values.append(_factor(g, x.dtype, [*(batch if batched else ()), *map(dims.get, labels)]))
        terms.append(dots * batched + "".join(labels))
    left = ",".join(terms)
    kept = [label for label in dims if g.draw.chance(0.85 if left.count(label) == 1 else 0.35)]
    kept = g.draw.shuffled(kept) if g.draw.chance(0.5) else kept
    return proposal(*values, equation=left if g.draw.chance(0.15) else f"{left}->{dots}{''.join(kept)}")


define(
    "einsum",
    FLOATS,
    family="linear",
    infer=_infer_einsum,
    reference=_einsum,
    also={"onnx": INDICES, "torch": ("int64",), "tf": INDICES},
    propose=_propose_einsum,
    ranks=(1, 2, 3, 4),
    alias=Alias.MAYBE,
    onnx="Einsum",
    torch="torch.einsum({equation}, {args})",
    # TensorFlow refuses an ellipsis unless the result is written out.
    tf=only(lambda n: "->" in n.equation or "." not in n.equation, "tf.einsum({equation}, {args})"),
)
