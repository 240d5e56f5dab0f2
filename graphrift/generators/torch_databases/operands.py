"""Operands of other kinds than the samples have: other dtypes, scalars, and tensors made in the graph."""

from collections.abc import Callable

import numpy as np

from graphrift.cases.eager import kinds
from graphrift.emit.literals import shortest
from graphrift.fxtext.graph import Argument, Ref
from graphrift.generators.hard_values import hard_array
from graphrift.generators.torch_databases.arguments import as_operator
from graphrift.generators.torch_databases.editor import Editor, Use, symbol, variation
from graphrift.generators.torch_databases.neighbours import elementwise
from graphrift.generators.torch_databases.scalars import scalar
from graphrift.ir.types import NUMPY, Array, dtype_of, is_float, require

INLINE_ELEMENTS = 24


def converted(array: Array, dtype: str) -> Array:
    real = np.nan_to_num(array.real.astype(np.float64)).clip(-100, 100)
    if dtype == "bool":
        return np.asarray(real > np.median(real) if real.size else real > 0)
    return np.asarray(np.abs(real) if dtype == "uint8" else real).astype(NUMPY.get(dtype, dtype))


def _perhaps_hard(e: Editor, array: Array) -> Array:
    """Inputs get their hard values in further calls, which a constant cannot."""
    return hard_array(e.rng, array) if e.draw.chance(0.4) else array


def _retype(e: Editor, use: Use, dtype: str) -> None:
    require(dtype != dtype_of(e.array(use.name)), "nothing changes")
    if e.is_given(use.name):
        e.rewire(use, e.given(use.name, lambda array: converted(array, dtype)))
    else:
        e.rewire(use, e.call(use.node, "Tensor.to", Ref(use.name), symbol(dtype)))


@variation(3)
def mixed_dtypes(e: Editor) -> None:
    use = e.use()
    indices = not e.holds_numbers(use)
    _retype(e, use, e.draw.choice(("int32", "int64", "int32", "uint8")) if indices else e.fed_dtype())


@variation(1)
def another_dtype(e: Editor) -> None:
    """For all the numbers at once. Eager takes some that the database does not list."""
    use, dtype = e.use(e.holds_numbers), e.fed_dtype()
    for name in e.node(use.node).reads:
        other = Use(use.node, name)
        if e.is_array(name) and e.array(name).dtype == e.array(use.name).dtype and e.holds_numbers(other):
            _retype(e, other, dtype)


def _one_of_several(e: Editor) -> Use:
    return e.use(lambda use: len(e.node(use.node).reads) > 1 and e.holds_numbers(use))


@variation(4)
def python_scalar(e: Editor) -> None:
    use = _one_of_several(e)
    node = e.node(use.node)
    # Few functions take a number first, while Python's operators all do.
    if node.reads[0] == use.name and (op := as_operator(node)):
        e.change(node.name, op=op)
    elif node.reads[0] == use.name and e.draw.chance(0.8):
        require(e.holds_numbers(use := Use(node.name, node.reads[-1])), "it holds indices")
    e.rewire(use, scalar(e, e.array(use.name)))


@variation(2)
def broadcast_operand(e: Editor) -> None:
    """With no axis at all it also counts less in type promotion."""
    use = _one_of_several(e)
    array = e.array(use.name)
    require(array.size > 1, "nothing changes")
    if e.draw.chance(0.5):
        dtype = e.fed_dtype() if e.draw.chance(0.5) else dtype_of(array)
        e.rewire(use, e.given(use.name, lambda array: converted(e.like(array, ()), dtype)))
    else:
        index = tuple(slice(e.draw.choice((1, None))) for _ in array.shape)
        e.rewire(use, e.given(use.name, lambda array: array[index]))


@variation(0.7)
def same_operand_twice(e: Editor) -> None:
    use = _one_of_several(e)
    # Whether such a norm reads a weight before or after it updates its statistics is not defined.
    require(not kinds.updates_statistics(e.node(use.node)), "it writes to some operands")
    others = [name for name in e.node(use.node).reads if name != use.name and e.is_array(name)]
    e.rewire(
        use, Ref(e.draw.choice([name for name in others if e.array(name).dtype == e.array(use.name).dtype]))
    )


@variation(0.8)
def weight(e: Editor) -> None:
    """A parameter or a buffer, which freezing turns into a constant."""
    name = e.draw.choice([name for name in e.feeds[0] if len(e.feeds) == 1 < len(e.feeds[0])])
    array = e.feeds[0].pop(name)
    e.constants[name] = _perhaps_hard(e, array) if is_float(array.dtype) else array


@variation(4)
def made_in_the_graph(e: Editor) -> None:
    """A compiler folds such an operand, or computes it from the loop's index."""
    use = e.use(lambda use: e.is_given(use.name))
    array, x, call = e.array(use.name), Ref(use.name), e.calls(use.node)
    dtype, sizes = symbol(array), e.sizes(use.node, use.name)

    def fill() -> Argument:
        if array.ndim and e.draw.chance(0.2):
            return call("Tensor.size", x, e.draw.integer(0, array.ndim - 1))
        return scalar(e, array)

    def counted() -> Ref:
        require(array.ndim, "it has no axis")
        if e.draw.chance(0.5):
            return call("Tensor.expand", call("torch.arange", sizes[-1], dtype=dtype), sizes)
        start, step = e.draw.choice(
            ((0, 1), (1, 1), (-3, 2), (5, -1))[: 2 if array.dtype.kind == "u" else None]
        )
        return call(
            "Tensor.view", call("torch.arange", start, start + step * array.size, step, dtype=dtype), sizes
        )

    def written_out() -> Ref:
        require(array.size <= INLINE_ELEMENTS and len(e.feeds) == 1, "it is too large to write out")
        elements = _perhaps_hard(e, array) if e.holds_numbers(use) else array
        return call("torch.tensor", shortest(elements), dtype=dtype)

    makers: list[Callable[[], Ref]] = [
        lambda: call("torch.zeros_like", x),
        lambda: call("torch.zeros", sizes, dtype=dtype),
        written_out,
    ]
    if numbers := e.holds_numbers(use):
        makers += [
            *[lambda: call("torch.full", sizes, fill(), dtype=dtype), counted] * 2,
            lambda: call("torch.full", sizes, fill()),
            lambda: call("torch.full_like", x, fill()),
            lambda: call("torch.ones_like", x),
            lambda: call("Tensor.new_ones", x, sizes),
            lambda: call("Tensor.expand", call("torch.eye", *sizes[-2:], dtype=dtype), sizes),
            lambda: call(
                "Tensor.view",
                call("torch.linspace", -2 * (array.dtype.kind != "u"), 3, array.size, dtype=dtype),
                sizes,
            ),
        ]
    made = e.draw.choice(makers)()
    while numbers and e.draw.chance(0.25):
        made = elementwise(e, use.node, made, array)
    e.rewire(use, made)
