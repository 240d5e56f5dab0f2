"""The passes that leave fewer calls, usual dtypes and smaller tensors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product

import ml_dtypes
import numpy as np

from graphrift.ir.types import INDICES, NUMPY, Array, dtype_of, is_float
from graphrift.reduction.cut import SHAPE_ELEMENTS, Cut, attempt
from graphrift.reduction.hard_values import is_hard
from graphrift.reduction.operands import data_of, first_operands
from graphrift.reduction.search import Search

MANY_ELEMENTS = 1 << 16


def _keep(search: Search, indices: Sequence[int], *, static: bool = False) -> bool:
    whole = search.case.whole
    symbolic = tuple(filter(whole.symbols.get, whole.feeds[0]))
    if not indices or (len(indices) == len(whole.feeds) and not (static and symbolic)):
        return False
    cut = replace(whole, feeds=[whole.feeds[i] for i in indices], symbols={} if static else whole.symbols)
    return attempt(search, [cut], ("feeds", len(whole.feeds), tuple(indices), static and symbolic))


def one_static_feed(search: Search) -> None:
    """Failing that, a feed of each shape stays for now, since it shows which inner axes are symbolic."""
    feeds, wrong = search.case.whole.feeds, search.suspect().feed
    if _keep(search, [wrong], static=True):
        return
    shapes = [tuple(array.shape for array in feed.values()) for feed in feeds]
    kept = sorted({wrong, *map(shapes.index, set(shapes))})
    if len(kept) < len(feeds) and not _keep(search, kept):
        fewer_feeds(search)


def fewer_feeds(search: Search) -> None:
    def indices() -> range:
        return range(len(search.case.whole.feeds))

    if not _keep(search, [search.suspect().feed]):
        search.sweep(indices, lambda gone: _keep(search, [i for i in indices() if i not in gone]))


def usual_dtypes(search: Search) -> None:
    """A bug that does not depend on the dtype is shown in float32, or else in the usual one of its sort."""
    whole = search.case.whole
    dtypes = {name: dtype_of(arrays[0]) for name, arrays in whole.leaves.items()}
    parts = (dtypes, dtypes.keys() - whole.constants, first_operands(whole), data_of(whole))
    for old in sorted(set(dtypes.values()) - {"float32"}):
        names = frozenset(name for name in dtypes if dtypes[name] == old)
        # Shapes and indices often share their dtype with the data, and must keep it.
        groups = dict.fromkeys(filter(None, map(names.intersection, parts)))
        narrower = {"uint8": ["int8"], "bfloat16": ["float16"]}.get(old, [])
        for new in ["float32", *["int64"] * ("int" in old and old != "int64"), *narrower]:
            cuts = (whole.mapped(partial(cast, new), group) for group in groups)
            if attempt(search, cuts, ("dtype", names, new)):
                return


def cast(dtype: str, _: str, array: Array) -> Array:
    if array.dtype.kind == "c":
        array = array.real
    if is_float(array.dtype):
        limit, wide = float(ml_dtypes.finfo(NUMPY[dtype]).max), array.astype(np.float64)
        array = np.where(np.isfinite(wide), wide.clip(-limit, limit), wide)
    return array.astype(NUMPY[dtype])


def no_empty_axes(search: Search) -> None:
    if 0 in _sizes(search.case.whole):
        attempt(search, resized(search, {0: 2}), "not empty")


def smaller_sizes(search: Search) -> bool:
    """Single elements, and else each size on its own, the largest first."""
    whole = search.case.whole
    sizes = sorted(_sizes(whole) - {0, 1}, reverse=True)
    plans = [dict.fromkeys(sizes, 1)] if len(sizes) > 1 else []
    for old in sizes:
        steps = {1, 2, old // 2, *((4, old // 8) if old > 64 else ())}
        plans += [{old: new} for new in sorted(steps) if new < old]
    axes = [(name, *axis) for name in whole.leaves for axis in _steady(whole, name).items()]
    for plan in plans:
        idea = frozenset((name, axis, plan[size]) for name, axis, size in axes if size in plan)
        if attempt(search, resized(search, plan), idea):
            return True
    return False


def no_large_tensors(search: Search) -> None:
    """The passes that follow copy the tensors for every candidate."""
    if _elements(search.case.whole) > MANY_ELEMENTS:
        smaller_sizes(search)


def lower_rank(search: Search) -> None:
    """Without the leading axes of the tensors that have the most."""
    whole = search.case.whole
    rank = max((arrays[0].ndim for arrays in whole.leaves.values()), default=0)
    focus = _focus(search)
    for lower in dict.fromkeys((1, rank - 1) if rank > 1 else ()):

        def lowered(name: str, array: Array, lower: int = lower) -> Array:
            axes = range(-array.ndim, -lower)
            if not array.size or any(axis in whole.symbols.get(name, ()) for axis in axes):
                return array
            return np.array(array[tuple(focus(axis, array.shape[axis]) for axis in axes)])

        cut = whole.mapped(lowered)
        if all(arrays[0].ndim < rank for arrays in cut.leaves.values()) and attempt(
            search, [cut], ("rank", lower)
        ):
            return


def _sizes(whole: Cut) -> set[int]:
    return {size for name in whole.leaves for size in _steady(whole, name).values()}


def _steady(whole: Cut, name: str) -> dict[int, int]:
    """The size of each axis that has the same in every feed."""
    shapes = (
        [feed[name].shape for feed in whole.feeds]
        if name in whole.feeds[0]
        else [whole.constants[name].shape]
    )
    return {
        axis: sizes[0] for axis, sizes in enumerate(zip(*shapes), -len(shapes[0])) if len(set(sizes)) == 1
    }


def _focus(search: Search) -> Callable[[int, int], int]:
    """Where on an axis of some size the failure is: at the wrong element, or else at a hard value."""
    elements = [search.suspect().element]
    for arrays in search.case.whole.leaves.values():
        for array in (array for array in arrays if array.size <= MANY_ELEMENTS):
            elements += [list(zip(array.shape, at)) for at in np.argwhere(is_hard(array))[:1]]

    def index(axis: int, size: int) -> int:
        aligned = [element[axis] for element in elements if len(element) >= -axis]
        return next((int(at) for length, at in chain(aligned, *elements) if length == size), 0)

    return index


def resized(search: Search, sizes: Mapping[int, int]) -> Iterator[Cut]:
    """Every axis of one size gets another. If that alone is not valid, the numbers that spell the size
    change too, and indices wrap around to stay within it."""
    whole, focus = search.case.whole, _focus(search)

    def cropped(name: str, array: Array) -> Array:
        for axis, old in _steady(whole, name).items():
            # Compilers specialize on a size of 1, whatever is declared.
            new = max(sizes.get(old, old), min(old, 2 * (axis in whole.symbols.get(name, ()))))
            if not old and new:
                array = np.ones((*array.shape[:axis], new, *array.shape[axis:][1:]), array.dtype)
            elif new != old:
                start = min(focus(axis, old), old - new)
                array = array.take(range(start, start + new), axis)
        return array

    def changed(respell: bool, wrap: bool, name: str, array: Array) -> Array:
        integers = dtype_of(array) in INDICES and array.size
        if integers and respell and array.ndim <= 1 and array.size <= SHAPE_ELEMENTS:
            spelled = [sizes.get(number, number) for number in array.ravel().tolist()]
            if not wrap or spelled != array.ravel().tolist():
                return np.array(spelled, array.dtype).reshape(array.shape)
        array = cropped(name, array)
        if integers and wrap and array.size and np.abs(array).max() <= max(sizes):
            new = min(sizes.values())
            return np.asarray(array % new - new * (array < 0), array.dtype)
        return array

    before = _elements(whole)
    for wrap, respell in product((False, True), repeat=2):
        cut = whole.mapped(partial(changed, respell, wrap))
        if _elements(cut) != before:
            yield replace(cut, sizes=sizes if respell else {})


def _elements(cut: Cut) -> int:
    return sum(array.size for arrays in cut.leaves.values() for array in arrays)
