"""The builder that every generator and pattern writes through."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphrift.cases.generated import GraphCase
from graphrift.cases.trace import Trace
from graphrift.emit import DIALECTS
from graphrift.generators import data
from graphrift.generators.scope import Scope
from graphrift.ir.graph import DEFAULT_OPSET, Graph, Node
from graphrift.ir.types import (
    FLOATS,
    NUMPY,
    Array,
    Dialect,
    Dim,
    Invalid,
    Shape,
    TensorType,
    dtype_of,
    require,
)
from graphrift.ops import REGISTRY, Alias, Op
from graphrift.ops.choices import Choices
from graphrift.ops.proposer import Domain, Value
from graphrift.runner.workers import Workers

BINDINGS = 3
DTYPES = ("float32", "int64", "int32", "float64", "float16", "uint8", "bool", "int8", "int16", "bfloat16")
DTYPE_WEIGHTS = (60, 7, 8, 6, 6, 3, 4, 2, 1, 2)
VECTOR_SIZES = (8, 9, 15, 16, 17, 31, 32, 33, 40, 64)


@dataclass(frozen=True)
class Target:
    """What the graphs are for."""

    dialect: Dialect
    nodes: int = 10
    opsets: Sequence[int] = (DEFAULT_OPSET,)
    avoid: frozenset[tuple[str, str]] = frozenset()
    """Operators, each with a dtype of its anchor, that the route is known to refuse."""
    symbolic: bool = True
    """If false, a graph has symbolic sizes only where its generator insists on them."""
    workers: Workers | None = None
    """For the generators whose reference is the framework's own eager run."""
    scope: Scope | None = None
    turn: tuple[int, int] | None = None
    """For a generator that takes its subjects in turn: the seed of their order, and this graph's place."""

    @property
    def operators(self) -> tuple[Op, ...]:
        return self.scope.candidates if self.scope else operators(self.dialect)

    def has_dtype(self, dtype: str) -> bool:
        return self.scope is None or self.scope.has_dtype(dtype)


@cache
def operators(dialect: Dialect) -> tuple[Op, ...]:
    return tuple(op for _, op in sorted(REGISTRY.items()) if op.general and op.spellings[dialect])


def kernels(graph: Graph) -> Iterator[tuple[str, str]]:
    """Each node's operator with the dtype of its anchor, as `Target.avoid` lists them."""
    return ((node.op, graph.types[node.inputs[REGISTRY[node.op].anchor] or ""].dtype) for node in graph.nodes)


@cache
def _elementwise(dialect: Dialect, scope: Scope | None, dtype: str) -> tuple[Op, ...]:
    families = ("unary", "binary", "activation")
    return tuple(
        op
        for op in Target(dialect, scope=scope).operators
        if op.family in families and dtype in op.dtypes_in(dialect)
    )


class Builder:
    """Computes real values as it adds nodes. A step that is not valid raises `Invalid` and adds nothing.

    Any operator is a method: `g.mul(x, 2)` is `g.apply("mul", x, 2)`, and `g.and_(a, b)` is `and`.
    """

    def __init__(
        self,
        draw: Choices,
        target: Target,
        *,
        symbolic: bool | None = None,
        style: dict[str, Any] | None = None,
        parent: "Builder | None" = None,
    ) -> None:
        self.draw = draw
        self.target = target
        self.dialect = DIALECTS[target.dialect]
        self.values: list[Value] = []
        """Inputs and results, oldest first."""
        self.exact = False
        """While true, weights and settings are constants and operands keep their usual order."""
        self._parent = parent
        self._read: set[str | None] = set()
        self._exposed: list[Value] = []
        self._by_type: dict[TensorType, list[Value]] = {}
        if parent:
            self.symbolic: bool = False
            self.rng: np.random.Generator = parent.rng
            self.sizes: list[int] = parent.sizes
            self._numbers: Iterator[int] = parent._numbers
            self._constant_share = 1.0
            self.trace: Trace = Trace(target.dialect, parent.trace.style, len(parent.trace.feeds))
            return
        self.symbolic = draw.chance(0.15) and target.symbolic if symbolic is None else symbolic
        self.rng = np.random.default_rng(draw.integer(0, 2**32 - 1))
        # Few sizes to a graph, so that dimensions often happen to be equal.
        self.sizes = [draw.integer(2, 5) for _ in range(draw.integer(1, 4))]
        self._numbers = count()
        self._constant_share = draw.choice((0.5, 0.2, 0.8))
        style = self.dialect.style(draw, target.opsets) if style is None else style
        if self.dialect.onnx_model and target.scope and not target.scope.has_operator("Constant"):
            style = {key: value for key, value in style.items() if key != "constants"}
        self.trace = Trace(target.dialect, style, BINDINGS if self.symbolic else 1)

    def spells(self, op: str) -> bool:
        return bool(REGISTRY[op].spellings[self.target.dialect])

    @property
    def node_count(self) -> int:
        return len(self.trace.nodes)

    @property
    def operators(self) -> tuple[Op, ...]:
        return self.target.operators

    # Types

    def dtype(self, among: Sequence[str] = DTYPES) -> str:
        among = list(filter(self.target.has_dtype, among))
        allowed = [(dtype, weight) for dtype, weight in zip(DTYPES, DTYPE_WEIGHTS) if dtype in among]
        return self.draw.weighted([dtype for dtype, _ in allowed], [weight for _, weight in allowed])

    def size(self) -> int:
        return 1 if self.draw.chance(0.1) else self.draw.choice(self.sizes)

    def symbol(self, like: str | None = None) -> str:
        """A new symbolic dimension, with the same sizes as `like` if that is given."""
        require(self.symbolic, "the graph is static")
        name = f"N{len(self.trace.symbols)}"
        # The first size is what tracing sees, and torch specializes on 0 and 1.
        sizes = (
            self.trace.symbols[like] if like else (self.draw.integer(2, 5), *self.draw.sample(range(2, 9), 2))
        )
        self.trace.symbols[name] = sizes
        return name

    def dim(self) -> Dim:
        if not (self.symbolic and self.draw.chance(0.4)):
            return self.size()
        known = list(self.trace.symbols)
        return self.draw.choice(known) if known and not self.draw.chance(0.3) else self.symbol()

    def shape(self, rank: int | None = None) -> Shape:
        if rank is None:
            rank = self.draw.weighted((2, 1, 3, 4, 0), (35, 17, 23, 22, 3))
        dims = [self.dim() for _ in range(rank)]
        if dims and self.draw.chance(0.12 if rank < 4 else 0.03):
            dims[-1] = self.draw.choice(VECTOR_SIZES)
        elif dims and self.draw.chance(0.02):
            dims[self.draw.integer(0, rank - 1)] = 0
        return tuple(dims)

    def axis(self, rank: int) -> int:
        axis = self.draw.integer(0, rank - 1)
        return axis - rank if self.draw.chance(0.3) else axis

    # Leaves

    def bound(self, shape: Sequence[Dim]) -> list[list[int]]:
        """The sizes under each binding."""
        require(None not in shape, "an input needs sizes or symbols")
        return [
            [dim if isinstance(dim, int) else self.trace.symbols[str(dim)][binding] for dim in shape]
            for binding in range(len(self.trace.feeds))
        ]

    def input(self, dtype: str, shape: Sequence[Dim], domain: Domain = "any") -> Value:
        arrays = [data.elements(self.rng, dtype, sizes, domain) for sizes in self.bound(shape)]
        return self.feeding(arrays, dtype, shape)

    def feeding(self, arrays: Sequence[Array], dtype: str, shape: Sequence[Dim]) -> Value:
        """A new input with this value under each binding."""
        require(self._parent is None, "a body is closed")
        if dtype == "bfloat16":
            wide = self.feeding([array.astype(np.float32) for array in arrays], "float32", shape)
            return self.apply("cast", wide, to=dtype)
        return self._add_input(TensorType(dtype, tuple(shape)), arrays)

    def fed(self, array: Array) -> Value:
        """A new input with this value under every binding."""
        return self.feeding([array] * len(self.trace.feeds), dtype_of(array), array.shape)

    def _add_input(self, type_: TensorType, arrays: Sequence[Array]) -> Value:
        name = f"x{next(self._numbers)}"
        self.trace.add_input(name, type_, arrays)
        return self._register(name)

    def constant(self, value: ArrayLike, dtype: str) -> Value:
        array = np.asarray(value)
        require(dtype != "uint8" or not (array < 0).any(), "uint8 is never negative")
        name = f"c{next(self._numbers)}"
        self.trace.add_constant(name, array.astype(NUMPY[dtype], order="C"))
        return Value(name, self.trace.types[name], self.trace.data[name])

    def random_constant(self, dtype: str, shape: Sequence[Dim], domain: Domain = "any") -> Value:
        sizes = TensorType(dtype, tuple(shape)).sizes
        if dtype != "bool" and self.draw.chance(0.08 if sizes else 0.6):
            special = np.full(
                sizes, self.draw.choice(data.SPECIAL_FLOATS if dtype in FLOATS else data.SPECIAL_INTEGERS)
            )
            if data.within(special, domain) and (dtype != "uint8" or data.within(special, "natural")):
                return self.constant(special, dtype)
        return self.constant(data.elements(self.rng, dtype, sizes, domain), dtype)

    def holding(self, value: ArrayLike, dtype: str) -> Value:
        fixed = self._parent or self.exact or not self.target.has_dtype(dtype)
        if fixed or not self.draw.chance(0.4 * (1 - self._constant_share)):
            return self.constant(value, dtype)
        array = np.asarray(value).astype(NUMPY[dtype], order="C")
        return self.feeding([array] * len(self.trace.feeds), dtype, array.shape)

    def indices(
        self, shape: Sequence[int], below: int, dtype: str = "int64", *, negative: bool = False
    ) -> Value:
        require(below > 0, "an empty axis has no indices")
        return self.holding(self.rng.integers(-below if negative else 0, below, tuple(shape)), dtype)

    def weight(self, dtype: str, shape: Sequence[Dim], domain: Domain = "any") -> Value:
        return self._leaf(dtype, shape, domain, 1 if self.exact else max(0.85, self._constant_share))

    def _leaf(self, dtype: str, shape: Sequence[Dim], domain: Domain, constant_share: float) -> Value:
        if all(isinstance(dim, int) for dim in shape) and self.draw.chance(constant_share):
            return self.random_constant(dtype, shape, domain)
        return self.input(dtype, shape, domain)

    def operand(self, dtype: str, shape: Sequence[Dim], domain: Domain = "any") -> Value:
        existing = self._by_type.get(TensorType(dtype, tuple(shape)))
        if existing and (None in shape or self.draw.chance(0.35)):
            value = self.draw.choice(existing)
            if self.within(value, domain):
                return value
        return self._leaf(dtype, shape, domain, self._constant_share)

    def partner(self, x: Value, dtype: str | None = None, domain: Domain = "any") -> Value:
        dtype = dtype or x.dtype
        if self.draw.chance(0.25):
            # Joining two branches is what makes diamonds and shared intermediates.
            other = self.draw.choice(self.values[-12:])
            pairs = zip(reversed(x.shape), reversed(other.shape))
            fits = other.dtype == dtype and all(a == b or a == 1 or b == 1 for a, b in pairs)
            if fits and (other is not x or self.draw.chance(0.2)) and self.within(other, domain):
                return other
        shape: list[Dim] = [1 if dim is None else dim for dim in x.shape]
        way = self.draw.weighted(("same", "scalar", "suffix", "ones", "wider"), (40, 25, 15, 13, 7))
        if way == "scalar":
            return self._leaf(dtype, (), domain, 0.85)
        if way == "suffix":
            shape = shape[self.draw.integer(0, len(shape)) :]
        elif way == "ones":
            shape = [1 if self.draw.chance(0.5) else dim for dim in shape]
        elif way == "wider":
            leading = [self.size()] * self.draw.chance(0.5)
            shape = [*leading, *(self.size() if dim == 1 else dim for dim in shape)]
        elif self.symbolic and self.draw.chance(0.15):
            shape = [self.symbol(like=dim) if isinstance(dim, str) else dim for dim in shape]
        return self.operand(dtype, shape, domain)

    def tensor(
        self,
        dtypes: str | Sequence[str] = FLOATS,
        shape: Sequence[Dim] | None = None,
        *,
        rank: int | None = None,
        static: bool = False,
        domain: Domain = "any",
    ) -> Value:
        """Where a pattern starts: a recent value that fits, or else a new input."""
        among = (dtypes,) if isinstance(dtypes, str) else dtypes
        fitting = [
            value
            for value in self.values[-6:]
            if value.dtype in among
            and (shape is None or value.shape == tuple(shape))
            and rank in (None, value.rank)
            and (value.type.static or not static)
            and self.within(value, domain)
        ]
        if fitting and (self._parent or self.draw.chance(0.8)):
            return self.draw.choice(fitting[::-1])
        if shape is None:
            shape = [self.size() if static and isinstance(dim, str) else dim for dim in self.shape(rank)]
        return self.input(self.dtype(among), shape, domain)

    # Nodes

    def apply(self, op: str, *operands: Any, **attrs: Any) -> Value:
        """Add a node and return its first result. A number or list as an operand becomes a constant."""
        return self.apply_all(op, *operands, **attrs)[0]

    def apply_all(
        self, op: str, *operands: Any, outside: bool = False, spelling: int | None = None, **attrs: Any
    ) -> list[Value]:
        record = REGISTRY[op]
        if not all(operand is None or isinstance(operand, Value) for operand in operands):
            anchor = operands[record.anchor]
            like = anchor if isinstance(anchor, Value) else [x for x in operands if isinstance(x, Value)][-1]
            operands = tuple(
                x if x is None or isinstance(x, Value) else self.constant(x, like.dtype) for x in operands
            )
        inputs = [None if operand is None else operand.name for operand in operands]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attrs = {name: value for name, value in attrs.items() if value is not None}
        types = self.trace.infer(op, inputs, attrs)
        require((op, operands[record.anchor].dtype) not in self.target.avoid, "the route refuses it")
        require(self._parent is None or record.alias is not Alias.WRITES, "a body does not write")
        if spelling is None:
            spelling = self.draw.integer(0, max(0, len(record.spellings[self.target.dialect]) - 1))
        outputs = tuple(f"v{next(self._numbers)}" for _ in types)
        node, scope = Node(op, tuple(inputs), outputs, attrs, spelling, outside), self.target.scope
        self.trace.add_node(scope.spelled(node, types, self.trace) if scope else node, types)
        self._read.update(inputs)
        return [self._register(name) for name in outputs]

    def __getattr__(self, op: str) -> Callable[..., Value]:
        if op.rstrip("_") not in REGISTRY and op not in REGISTRY:
            raise AttributeError(f"{op} is neither a method of the builder nor an operator")
        return partial(self.apply, op if op in REGISTRY else op.rstrip("_"))

    def _register(self, name: str) -> Value:
        value = Value(name, self.trace.types[name], self.trace.data[name])
        self.values.append(value)
        self._by_type.setdefault(value.type, []).append(value)
        return value

    def forget_inputs(self, mark: int) -> None:
        """Stop offering the inputs after `values[:mark]` that were made for a node that was refused."""
        for value in self.values[mark:]:
            if value.name in self.trace.feeds[0] and value.name not in self._read:
                self.values.remove(value)
                self._by_type[value.type].remove(value)

    def extend(self, op: str, x: Value) -> Value:
        """Apply an operator to `x`, with whatever other operands and attributes its record proposes."""
        record = REGISTRY[op]
        require(self.takes(record, x), f"{op} does not take {x.type}")
        operands, attrs = record.propose(self, self.fit(x, record.domain))
        return self.apply(op, *operands, **attrs)

    def start(self, op: Op, dtypes: Sequence[str] = ()) -> Value:
        """Apply an operator to a recent value that suits it, or else to a new input."""
        rank = self.draw.choice(op.ranks) if op.ranks else None
        dtypes = dtypes or op.dtypes_in(self.target.dialect)
        return self.extend(op.name, self.tensor(dtypes, rank=rank, domain=op.domain))

    def takes(self, op: Op, x: Value) -> bool:
        return (
            x.dtype in op.dtypes_in(self.target.dialect)
            and (op.ranks is None or x.rank in op.ranks)
            and (op.name, x.dtype) not in self.target.avoid
        )

    def within(self, x: Value, domain: Domain) -> bool:
        return all(data.within(array, domain) for array in x.data)

    def fit(self, x: Value, domain: Domain) -> Value:
        """`x`, or a function of it that lies in the domain."""
        if self.within(x, domain):
            return x
        if domain in ("unit", "small"):
            bound = 0.875 if domain == "unit" else 3
            return self.apply("clip", x, 0 if x.dtype == "uint8" else -bound, bound)
        if not self.within(x, "natural"):
            x = self.apply(self.draw.choice(("abs", "relu")), x)
        if not self.within(x, domain):
            x = self.apply("add", x, self.draw.choice((1, 0.5, 1e-5)) if x.dtype in FLOATS else 1)
        return x

    def evolve(self, x: Value) -> Value:
        choices = [
            op for op in _elementwise(self.target.dialect, self.target.scope, x.dtype) if self.takes(op, x)
        ]
        result = x
        for _ in range(self.draw.integer(2, 4)):
            with suppress(Invalid):
                step = self.extend(self.draw.choice(choices).name, result)
                result = step if step.type == x.type else result
        return result

    def body(self, like: Sequence[Value], build: Callable[..., Sequence[Value]]) -> Graph:
        inner = Builder(self.draw, self.target, parent=self)
        inputs = [inner._add_input(value.type, value.data) for value in like]
        graph = inner.trace.graph([value.name for value in build(inner, *inputs)])
        types = {value.name: value.type for value in inputs} | dict(graph.types)
        return Graph(
            tuple(value.name for value in inputs), graph.constants, graph.nodes, graph.outputs, types
        )

    # The end

    def unread(self) -> list[Value]:
        """Results that no node reads yet."""
        unread = (name for node in self.trace.nodes for name in node.outputs if name not in self._read)
        return [Value(name, self.trace.types[name], self.trace.data[name]) for name in unread]

    def is_read(self, value: Value) -> bool:
        return value.name in self._read

    def expose(self, *values: Value) -> None:
        """Make values outputs even if nodes read them."""
        self._exposed.extend(values)

    def finish(self, *outputs: Value) -> GraphCase:
        """The case with these outputs or, if none is given, with every exposed or unread result."""
        chosen = {value.name: value for value in outputs or (*self.unread(), *self._exposed)}
        names = [
            self.apply("cast", value, to="float32").name if value.dtype == "bfloat16" else name
            for name, value in chosen.items()
        ]
        return GraphCase.of(self.trace, names)
