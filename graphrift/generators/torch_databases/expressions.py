"""Short formulas in which one operand and one number keep coming back.

Compilers simplify these by the algebra of real or unbounded numbers: in their graph passes, in their analysis
of indices and value ranges, and again in the C++ compiler. Tensors that follow from positions, sizes and
constants alone are computed by that algebra throughout.
"""

from dataclasses import dataclass, field

import numpy as np

from graphrift.cases.eager.case import EagerCase
from graphrift.cases.eager.graph import Graph, Node
from graphrift.cases.eager.rebuild import pruned
from graphrift.fxtext.graph import Argument, Ref
from graphrift.generators.builder import Target
from graphrift.generators.generator import generator
from graphrift.generators.hard_values import hard_scalar
from graphrift.generators.torch_databases import samples
from graphrift.generators.torch_databases.editor import symbol
from graphrift.generators.torch_databases.operands import converted
from graphrift.generators.torch_databases.varying import varied
from graphrift.ops.choices import Choices

DTYPES = {"float32": 8, "int32": 5, "int64": 4, "bfloat16": 1.5, "float16": 1, "uint8": 1, "int8": 0.5}
# Single elements get no vector code, and the other rows get a body and a tail.
SHAPES = ((1,), (1,), (1, 1), (3,), (19,), (2, 17), (5, 1), (3, 4), (35,))

_OPERATORS = ("add", "add", "add", "sub", "sub", "mul", "mul", "mul", "floordiv", "mod")
_FUNCTIONS = ("minimum", "maximum")
_COMPARISONS = ("gt", "lt", "ge", "le", "eq", "ne")
_UNARY = ("neg", "abs", "square", "sign", "relu")
_FLOAT_UNARY = ("sqrt", "log", "exp", "reciprocal", "floor", "ceil", "trunc", "round", "tanh", "rsqrt")
_ALONG = ("sum", "amax", "amin", "cumsum", "prod", "argmax", "any")
_FLOAT_ALONG = ("mean", "softmax", "log_softmax", "logsumexp", "var")


@dataclass
class _Formula:
    draw: Choices
    rng: np.random.Generator
    dtype: str
    shape: tuple[int, ...]
    varies: bool
    """Whether the last size does."""
    made: float
    """The share of the leaves that read no input's elements."""
    nodes: list[Node] = field(default_factory=list)
    numbers: list[Argument] = field(default_factory=list)
    terms: list[Ref] = field(default_factory=list)

    @property
    def floats(self) -> bool:
        return "float" in self.dtype

    def call(self, op: str, *args: Argument, **kwargs: Argument) -> Ref:
        self.nodes.append(Node(f"v{len(self.nodes)}", op, args, kwargs))
        return Ref(self.nodes[-1].name)

    def size(self) -> Argument:
        return self.call("Tensor.size", Ref("x"), -1) if self.varies else self.shape[-1]

    def number(self, hard: float = 0.15) -> Argument:
        draw = self.draw
        if self.numbers and draw.chance(0.4):
            return draw.choice(self.numbers)
        if self.varies and draw.chance(0.3):
            return self.size()
        usual = (0, 1, 1, 2, 2, 3, 5, 8, -1, -2, -3, *(0.0, 1.0, 0.5, 0.1, 0.3, -0.7, 2.5) * self.floats)
        self.numbers.append(hard_scalar(self.rng, self.dtype) if draw.chance(hard) else draw.choice(usual))
        return self.numbers[-1]

    def leaf(self) -> Ref:
        if not self.draw.chance(self.made):
            return self.draw.choice((*[Ref("x")] * 4, Ref("y"), *self.terms[-2:]))
        if self.draw.chance(0.5):
            return self.call("torch.arange", self.size(), dtype=symbol(self.dtype))
        if self.draw.chance(0.5):
            return self.call("torch.full_like", Ref("x"), self.number(hard=0.4))
        sizes = [*self.shape[:-1], self.size() if self.draw.chance(0.7) else self.shape[-1]]
        return self.call("torch.full", sizes, self.number(hard=0.4), dtype=symbol(self.dtype))

    def operand(self, steps: int) -> Argument:
        return self.term(steps) if steps or self.draw.chance(0.35) else self.number()

    def term(self, steps: int) -> Ref:
        if not steps:
            return self.leaf()
        draw, right = self.draw, self.draw.integer(0, (steps - 1) // 2)
        way = draw.weighted(("operator", "unary", "function", "clamp", "where"), (12, 4, 1, 1, 1))
        x = self.term(steps - 1 - right * (way in ("operator", "function")))
        if way == "operator":
            name = draw.choice((*_OPERATORS, *(("truediv",) * 2 if self.floats else ("and_", "or_"))))
            pair = (x, self.operand(right))
            y = self.call(f"operator.{name}", *(pair[::-1] if draw.chance(0.2) else pair))
        elif way == "unary":
            y = self.call(f"torch.{draw.choice(_UNARY + _FLOAT_UNARY * self.floats)}", x)
        elif way == "function":
            y = self.call(f"torch.{draw.choice(_FUNCTIONS)}", x, self.term(right))
        elif way == "clamp":
            y = self.call("torch.clamp", x, **{draw.choice(("min", "max")): self.number()})
        else:
            y = self.call("torch.where", self.compared(x), x, self.operand(0))
        self.terms.append(y)
        return y

    def compared(self, x: Ref) -> Ref:
        other = self.leaf() if self.draw.chance(0.6) else self.number()
        return self.call(f"operator.{self.draw.choice(_COMPARISONS)}", x, other)

    def result(self, steps: int) -> Ref:
        draw = self.draw
        way = draw.weighted(("term", "compared", "along", "cast", "index"), (3, 3, 1 + 4 * self.made, 1, 1))
        if way == "term" or (way == "index" and self.floats):
            return self.term(steps)
        y = self.term(max(steps - 1, way == "compared"))
        if way == "compared":
            return self.compared(y)
        if way == "along":
            name = draw.choice(_ALONG + _FLOAT_ALONG * 2 * self.floats)
            return self.call(f"torch.{name}", y, draw.integer(-len(self.shape), -1))
        if way == "cast":
            return self.call("Tensor.to", y, symbol(draw.choice([*DTYPES, "bool"])))
        index = self.call("operator.mod", self.call("Tensor.long", y), self.size())
        return self.call("operator.getitem", Ref("y"), (..., index))


@generator("expressions", weight=3, dialects=("torch",), asks_workers=True)
def expression(draw: Choices, target: Target) -> EagerCase:
    assert target.workers
    fed = [dtype for dtype in samples.catalogue(target.workers).dtypes if dtype in DTYPES]
    dtypes = list(filter(target.has_dtype, fed))
    dtype, shape = draw.weighted(dtypes, [DTYPES[name] for name in dtypes]), draw.choice(SHAPES)
    rng = np.random.default_rng(draw.integer(0, 2**31))
    varies = target.symbolic and shape[-1] > 1 and draw.chance(0.6)
    formula = _Formula(draw, rng, dtype, shape, varies, draw.choice((0, 0, 0.2, 1)))
    result = formula.result(draw.integer(1, min(4, target.nodes + 1)))
    shapes = [(*shape[:-1], shape[-1] + more) for more in ((0, 2, 15) if varies else (0,))]
    feeds = [{name: converted(rng.uniform(-9, 9, each).round(2), dtype) for name in "xy"} for each in shapes]
    graph = Graph("torch", dict.fromkeys("xy", [len(shape) - 1] * varies), formula.nodes, [result.name])
    return varied(pruned(graph, feeds), draw, target, draw.choice((0, 0, 0, 1)))
