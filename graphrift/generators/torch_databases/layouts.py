"""Operands with other strides and other sizes than the samples have."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from graphrift.cases.eager import kinds
from graphrift.fxtext.graph import Argument, Ref, Symbol
from graphrift.generators.builder import VECTOR_SIZES
from graphrift.generators.torch_databases.editor import Editor, Use, variation
from graphrift.generators.torch_databases.neighbours import keeping_type
from graphrift.ir.types import Array, require

MOST_ELEMENTS = 6000


def _view(
    e: Editor, use: Use, stored: Callable[[Array], Array], op: str, *args: Argument, computed: bool = False
) -> None:
    """The operand as a view of an input, made by the caller or by the model, or of an intermediate."""
    base = e.given(use.name, stored)
    computed = computed or e.draw.chance(0.2)
    view = e.call(use.node, op, keeping_type(e, use.node, base) if computed else base, *args)
    e.change(view.name, outside=not computed and e.draw.chance(0.6))
    e.rewire(use, view)


def _of_rank(e: Editor, least: int) -> Use:
    return e.use(lambda use: e.array(use.name).ndim >= least and e.array(use.name).size > 1)


@variation(3)
def permuted(e: Editor, computed: bool = False) -> None:
    use = _of_rank(e, 2)
    axes = list(range(e.array(use.name).ndim))
    order = e.draw.choice((axes[::-1], [*axes[:-2], *axes[:-3:-1]], e.draw.shuffled(axes)))
    require(order != axes, "nothing changes")
    back = np.argsort(order).tolist()
    if e.is_given(use.name):
        _view(e, use, lambda array: array.transpose(order), "Tensor.permute", back, computed=computed)
    else:
        call = e.calls(use.node)
        moved = call("Tensor.contiguous", call("Tensor.permute", Ref(use.name), order))
        e.rewire(use, call("Tensor.permute", moved, back))


@variation(2)
def channels_last(e: Editor) -> None:
    use = e.use(lambda use: e.array(use.name).ndim in (4, 5))
    rank = e.array(use.name).ndim
    if e.is_given(use.name) and e.draw.chance(0.7):
        back = [0, rank - 1, *range(1, rank - 1)]
        _view(e, use, lambda array: np.moveaxis(array, 1, -1), "Tensor.permute", back)
    else:
        format_ = Symbol("torch.channels_last" + "_3d" * (rank == 5))
        e.rewire(use, e.call(use.node, "Tensor.contiguous", Ref(use.name), memory_format=format_))


@variation(2.5)
def sliced(e: Editor, computed: bool = False) -> None:
    """With gaps between its elements, an offset into its storage, or both."""
    use = e.use(lambda use: e.is_given(use.name) and e.array(use.name).ndim)
    axis = e.draw.integer(0, e.array(use.name).ndim - 1)
    start, step, rest = e.draw.choice(((0, 2, 0), (1, 1, 0), (0, 1, 1), (1, 2, 0), (2, 3, 1), (3, 1, 2)))
    index = (*[slice(None)] * axis, slice(start or None, -rest or None, step if step > 1 else None))

    def stored(array: Array) -> Array:
        shape = list(array.shape)
        shape[axis] = start + step * shape[axis] + rest
        whole = e.like(array, shape)
        whole[index] = array
        return whole

    _view(e, use, stored, "operator.getitem", index, computed=computed)


@variation(2.5)
def expanded(e: Editor, computed: bool = False) -> None:
    use = _of_rank(e, 1)
    array = e.array(use.name)
    long = [axis for axis, size in enumerate(array.shape) if size > 1]
    axes = e.draw.sample(long, e.draw.choice((1, 1, len(long))))
    first = tuple(slice(1 if axis in axes else None) for axis in range(array.ndim))
    sizes = e.sizes(use.node, use.name)
    if e.is_given(use.name):
        _view(e, use, lambda array: array[first], "Tensor.expand", sizes, computed=computed)
    else:
        call = e.calls(use.node)
        e.rewire(use, call("Tensor.expand", call("operator.getitem", Ref(use.name), first), sizes))


@variation(1)
def view_of_an_intermediate(e: Editor) -> None:
    """A compiler chooses such a tensor's layout, may never store it whole, and may reuse its memory."""
    views: Sequence[Callable[..., None]] = (permuted, sliced, sliced, expanded, expanded)
    e.draw.choice(views)(e, computed=True)


def _resizing(e: Editor) -> tuple[int, dict[str, list[int]]]:
    """A size, and the axes that have it: all of them, or those at one distance from the end."""
    given = {**e.constants, **e.feeds[0]}
    require(len(e.feeds) == 1, "its sizes vary already")
    shape = e.draw.choice([array.shape for array in given.values() if array.ndim])
    place = e.draw.choice((-1, e.draw.integer(-len(shape), -1)))
    everywhere = e.draw.chance(0.5)
    axes = {
        name: [
            axis
            for axis, size in enumerate(array.shape)
            if size == shape[place] and (everywhere or axis - array.ndim == place)
        ]
        for name, array in given.items()
    }
    return shape[place], {name: found for name, found in axes.items() if found}


def _resized(e: Editor, array: Array, axes: list[int], size: int) -> Array:
    shape = [size if axis in axes else old for axis, old in enumerate(array.shape)]
    require(prod(shape) <= MOST_ELEMENTS, "it would be too large")
    return e.like(array, shape)


def _respell(e: Editor, old: int, new: Argument) -> None:
    """A number that equals the size may be that size, as in a reshape. A low one is likelier an axis."""
    if e.draw.chance(0.7 if old > 3 else 0.3):
        e.nodes = [
            node.mapped(lambda leaf: new if type(leaf) is int and leaf == old else leaf)
            if kinds.counts(node) and node.op != "Tensor.size"
            else node
            for node in e.nodes
        ]


@variation(5)
def resized(e: Editor) -> None:
    """Mostly to about the width of a vector register, so that a kernel has a body and a tail."""
    old, axes = _resizing(e)
    new = e.draw.choice((*VECTOR_SIZES, *VECTOR_SIZES, 0, 1, 1, 2, 7, 65, 129, 513))
    for name, found in axes.items():
        holder = e.constants if name in e.constants else e.feeds[0]
        holder[name] = _resized(e, holder[name], found, new)
    _respell(e, old, new)


@variation(1.2)
def symbolic(e: Editor) -> None:
    """One size differs from call to call. Dynamo specializes on 0 and 1."""
    old, axes = _resizing(e)
    require(e.may_be_symbolic and old > 1 and e.constants.keys().isdisjoint(axes), "the size is fixed")
    (feed,) = e.feeds
    for size in e.draw.sample([size for size in (old + 1, old + 2, 2 * old, 9, 17, 33) if size > old], 2):
        e.feeds.append(feed | {name: _resized(e, feed[name], found, size) for name, found in axes.items()})
    name = next(iter(axes))
    _respell(e, old, e.call(e.nodes[0].name, "Tensor.size", Ref(name), axes[name][0]))
