"""A graph as Python source. Every name and operator is checked here, and every literal is escaped."""

import keyword
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from graphrift.cases.case import Feed
from graphrift.cases.eager import higher_order, kinds, torch_calls
from graphrift.cases.eager.graph import GRADIENT, ITEM, LEAF, RESERVED, Graph, Node, pack
from graphrift.emit import weights
from graphrift.emit.literals import numpy_array
from graphrift.emit.program import Program, dynamic_axes
from graphrift.fxtext.graph import Argument, Ref, Symbol
from graphrift.ir.types import NUMPY, Array, Invalid, is_float, require

INLINE_ELEMENTS = 256
INLINE_CONSTANTS = 40
WEIGHTS = "weights.npz"

METHOD = "Tensor."
ATTRIBUTES = ("shape", "ndim", "dtype", "device", "T", "mT", "H", "mH", "real", "imag", "data")
_NAMESPACES = (
    *("torch", "torch.nn.functional", "torch.functional", "torch._C._nn", "torch.special", "torch.linalg"),
    *("torch.fft", "Tensor", "operator", "math"),
)
_ATEN = re.compile(r"torch\.ops\.(aten|prims)\.\w+(\.\w+)?", re.ASCII)
LIBRARIES = {
    **dict.fromkeys(("quantized", "mkldnn", "onednn"), "import torch"),
    "quantized_decomposed": "import torch.ao.quantization.fx._decomposed",
    "torchvision": "import torchvision",
    "torchaudio": "import torchaudio",
    "torchao": "import torchao",
}
"""The namespaces of custom operators that a graph may call, and what registers each."""
_CUSTOM = re.compile(rf"torch\.ops\.({'|'.join(LIBRARIES)})\.\w+(\.\w+)?", re.ASCII)
_TF_OP = re.compile(r"tf\.raw_ops\.[A-Z]\w*", re.ASCII)
_REACHES_OUT = re.compile(
    r"(?i)file|print|save|restore|py_?func|debug|summary|dataset|reader|send|recv|checkpoint|immutableconst"
    r"|remap|recordinput|remote|abort|callmodule|customcall|codeproto|unigram|sparsecore|minibatch|collective"
)
_SYMBOL = re.compile(
    r"(torch|tf)\.(b?float(16|32|64)|u?int(8|16|32|64)|complex(64|128)|bool|float|double|half|long|int|short"
    r"|string|strided|(contiguous|preserve)_format|channels_last(_3d)?)"
)
_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "matmul": "@",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and_": "&", "or_": "|",
}  # fmt: skip

_IMPORTED = '''\
def imported(file, inputs, outputs):
    """Nodes that only run as a graph."""
    graph_def = text_format.Parse((HERE / file).read_text(), tf.compat.v1.GraphDef())
    whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    return whole.prune(inputs, outputs)'''

BFLOAT16 = "import ml_dtypes"
"""In the source of a model that takes or returns that dtype, which is how stages know."""
_AS_TENSOR = f"""\
{BFLOAT16}  # It gives NumPy a bfloat16.

def _as_tensor(array):
    if array.dtype != ml_dtypes.bfloat16:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view("int16")).view(torch.bfloat16)"""

# Its seeds differ from element to element, and are exact in every dtype.
_GRADIENTS = f'''\
@torch.compiler.disable
def {GRADIENT}(outputs, inputs):
    """The backward pass, started from outside the compiled graph as in training."""
    outputs = [y for y in outputs if y.requires_grad]
    seeds = [(torch.arange(y.numel()) * 3 % 7 - 2.5).view(y.shape).to(y.dtype) for y in outputs]
    return torch.autograd.grad(outputs, inputs, seeds, materialize_grads=True)'''


def is_listed(op: str) -> bool:
    """Whether printed text may call this torch operator."""
    namespace, _, name = op.rpartition(".")
    known = _ATEN.fullmatch(op) or (namespace in _NAMESPACES and re.fullmatch(r"\w+", name, re.ASCII))
    listed = kinds.is_listed(op) or kinds.own_name(op).removesuffix("_") in torch_calls.NAMES
    return op in (ITEM, "getattr", "cond", GRADIENT, *higher_order.FUNCTIONS) or (bool(known) and listed)


def is_allowed(op: str) -> bool:
    """A saved model may call any of its framework's operators that only computes."""
    computes = not _REACHES_OUT.search(op)
    return is_listed(op) or (
        computes and bool(_ATEN.fullmatch(op) or _CUSTOM.fullmatch(op) or _TF_OP.fullmatch(op))
    )


def identifier(name: str) -> str:
    plain = re.fullmatch(r"[a-z][a-z0-9_]*", name) and not keyword.iskeyword(name) and name not in RESERVED
    require(plain, f"{name!a} cannot name a value")
    return name


def expression(graph: Graph, node: Node, spellings: Mapping[str, str] | None = None) -> str:
    """`spellings` is for the values that are not variables."""

    def spell(argument: Argument) -> str:
        return literal(graph, argument, spellings or {})

    op, args = node.op, list(map(spell, node.args))
    require(op in graph.regions or is_allowed(op), f"the operator {op!a} is not allowed")
    for key in node.kwargs:
        require(key.isascii() and key.isidentifier(), f"{key!a} cannot name an argument")
    keywords = [f"{key}={spell(value)}" for key, value in node.kwargs.items()]
    name = op.rpartition(".")[2]
    on_value = bool(args) and isinstance(node.args[0], Ref)
    if op in (ITEM, "operator.getitem") and on_value and len(args) == 2:
        return f"{args[0]}[{_subscript(node.args[1], spell)}]"
    if op == "getattr":
        require(on_value and len(args) == 2 and node.args[1] in ATTRIBUTES, "this attribute is not allowed")
        return f"{args[0]}.{node.args[1]!s}"
    if op.startswith("operator.") and name in _INFIX and len(args) == 2:
        return f"{args[0]} {_INFIX[name]} {args[1]}"
    if op.startswith(METHOD) or op == ITEM:
        require(on_value and op != ITEM, f"{name} must be called on a tensor")
        return f"{args[0]}.{name}({', '.join([*args[1:], *keywords])})"
    op = higher_order.FUNCTIONS.get(op, op)
    return f"{identifier(op) if op in graph.regions else op}({', '.join([*args, *keywords])})"


def _subscript(index: Argument, spell: Callable[[Argument], str]) -> str:
    def part(item: Argument) -> str:
        if not isinstance(item, slice):
            return spell(item)
        bounds = ("" if bound is None else spell(bound) for bound in (item.start, item.stop, item.step))
        return ":".join(bounds).removesuffix(":")

    if isinstance(index, tuple) and (len(index) > 1 or any(isinstance(item, slice) for item in index)):
        return ", ".join(map(part, index))
    return part(index)


def literal(graph: Graph, argument: Argument, spellings: Mapping[str, str]) -> str:
    def joined(items: Sequence[Argument]) -> str:
        return ", ".join(literal(graph, item, spellings) for item in items)

    match argument:
        case Ref(name):
            return spellings.get(name) or identifier(name)
        case Symbol(path) if path in graph.bodies:
            return identifier(path)
        case Symbol(path):
            require(_SYMBOL.fullmatch(path), f"the constant {path!a} is not allowed")
            return path
        case float() if not math.isfinite(argument):
            return f'float("{argument}")'
        case None | int() | float() | str() | bytes():
            return ascii(argument)
        case complex():
            return f"complex({joined([argument.real, argument.imag])})"
        case list():
            return f"[{joined(argument)}]"
        case tuple():
            return f"({joined(argument)}{',' * (len(argument) == 1)})"
        case slice():
            return f"slice({joined([argument.start, argument.stop, argument.step])})"
    if argument is ...:
        return "..."
    raise Invalid(f"an argument of type {type(argument).__name__} is not supported")


def definitions(graph: Graph) -> Program:
    """The imports, bodies and regions that the nodes need."""
    ops = {op for node in graph.nodes for op in (node.op, *graph.inner_ops(node))}
    imports = [_FORMS[graph.dialect].imports]
    called = {op.partition(".")[0] for op in ops if op.rpartition(".")[2] not in (*_INFIX, "getitem")}
    imports += [f"import {module}" for module in ("math", "operator") if module in called]
    imports += sorted({LIBRARIES[found[1]] for found in map(_CUSTOM.fullmatch, ops) if found} - {*imports})
    imports += ["from torch import cond"] if "cond" in ops else []
    parts, files = [_GRADIENTS] * (GRADIENT in ops), {}
    parts += [text for name, text in higher_order.DEFINITIONS.items() if higher_order.PREFIX + name in ops]
    for name in dict.fromkeys(name for node in graph.nodes for name in graph.bodies_of(node)):
        body = graph.bodies[name]
        parts.append("\n".join(_function(graph, identifier(name), _names(list(body.inputs)), body, {})))
    for name, region in graph.regions.items():
        if name in ops:
            files[file := f"{identifier(name)}.pbtxt"] = region.text.encode()
            edge = literal(graph, (file, list(region.inputs), list(region.outputs)), {})
            parts += [_IMPORTED, f"{name} = imported{edge}"]
            imports.append("from google.protobuf import text_format")
    return Program(tuple(imports), "\n\n".join(dict.fromkeys(parts)), "None", files)


def program(graph: Graph, feed: Feed, results: Iterable[Any] = ()) -> Program:
    """`results` are the values that the model gives for the feed."""
    shared = definitions(graph)
    limit = INLINE_ELEMENTS if len(graph.constants) <= INLINE_CONSTANTS else 8
    apart = weights.large(graph.constants)
    constants = {name: _widened(array) for name, array in graph.constants.items() if name not in apart}
    stored = {name: array for name, array in constants.items() if array.size > limit}
    arrays = {
        identifier(name): f"WEIGHTS[{name!r}]" if name in stored else numpy_array(array)
        for name, array in constants.items()
    }
    arrays |= {identifier(name): _from_file(array) for name, array in apart.items()}
    loading = f'WEIGHTS = dict(np.load(HERE / "{WEIGHTS}"))' if stored else ""
    form = _FORMS[graph.dialect]
    lines = form.write(graph, arrays, feed)
    narrow = (
        _AS_TENSOR if any(map(_is_bfloat16, feed.values())) else BFLOAT16 * any(map(_is_bfloat16, results))
    )
    source = "\n\n".join(filter(None, [narrow, loading, shared.source, "\n".join(lines)]))
    files = {**shared.files, **({WEIGHTS: pack(stored)} if stored else {})}
    return Program(shared.imports, source, form.model, files, weights=weights.by_file(apart))


def _from_file(array: Array) -> str:
    read = f'np.fromfile(HERE / "{weights.file_name(array)}", '
    if _is_bfloat16(array):  # It is the upper half of a float32.
        return f'({read}"uint16").astype("uint32") << 16).view("float32").reshape{array.shape}'
    return f"{read}{array.dtype.name!r}).reshape{array.shape}"


def _is_bfloat16(value: Any) -> bool:
    return getattr(value, "dtype", None) == NUMPY["bfloat16"]


def _widened(array: Array) -> Array:
    return array.astype("float32") if _is_bfloat16(array) else array


def _names(names: Sequence[str]) -> list[str]:
    return list(map(identifier, names))


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _function(
    graph: Graph, name: str, parameters: Sequence[str], body: Graph, spellings: Mapping[str, str]
) -> list[str]:
    lines = [f"{identifier(node.name)} = {expression(graph, node, spellings)}" for node in body.nodes]
    outputs: list[Argument] = [Ref(output) for output in body.outputs]
    returned = outputs[0] if body.bare else _FORMS[graph.dialect].results(outputs)
    lines.append(f"return {literal(graph, returned, spellings)}")
    return [f"def {name}({', '.join(parameters)}):", *_indented(lines)]


def _module(graph: Graph, arrays: Mapping[str, str], feed: Feed) -> list[str]:
    # The prefix keeps a weight from taking the name of one of Module's own attributes.
    members = {name: name if re.search(r"^[pbc]_|\d$", name) else f"c_{name}_" for name in arrays}
    state = [_member(members[name], graph.constants[name], text) for name, text in arrays.items()]
    start = ["def __init__(self):", *_indented(["super().__init__()", *state]), ""] if state else []
    outside, passed = callers_part(graph)
    inner = replace(graph, nodes=[node for node in graph.nodes if node.name not in outside])
    spellings = {name: f"self.{member}" for name, member in members.items()}
    return [
        "class Model(torch.nn.Module):",
        *_indented([*start, *_function(graph, "forward", ["self", *_names(list(passed))], inner, spellings)]),
        "",
        "def arguments(feed):",
        *_indented(_arguments(graph, feed, list(outside.values()), list(passed))),
        *dynamic_axes([list(map(int, axes)) for axes in passed.values()]),
    ]


def callers_part(graph: Graph) -> tuple[dict[str, Node], dict[str, Sequence[int]]]:
    """The nodes that run ahead of the model, and the model's arguments with their dynamic axes."""
    outside, axes = {}, dict(graph.inputs)
    for node in graph.nodes:
        # Which axes of a view are dynamic is not recorded, so such a view is left to the model.
        ready = all(name in axes and (node.op == LEAF or not axes[name]) for name in node.reads)
        if node.outside and node.reads and ready:
            outside[node.name], axes[node.name] = node, axes[node.reads[0]]
    read = {name for node in graph.nodes if node.name not in outside for name in node.reads}
    spent = {name for node in outside.values() for name in node.reads} - read.union(graph.outputs)
    return outside, {name: dynamic for name, dynamic in axes.items() if name not in spent}


def _arguments(graph: Graph, feed: Feed, outside: Sequence[Node], passed: Sequence[str]) -> list[str]:
    convert = "_as_tensor" if any(map(_is_bfloat16, feed.values())) else "torch.from_numpy"
    tensors = f"map({convert}, feed.values())"
    if not outside:
        return [f"return tuple({tensors})"]
    return [
        f"{literal(graph, tuple(map(Ref, graph.inputs)), {})} = {tensors}",
        *(f"{identifier(node.name)} = {expression(graph, node)}" for node in outside),
        f"return {literal(graph, tuple(map(Ref, passed)), {})}",
    ]


def _member(name: str, array: Array, text: str) -> str:
    if is_float(array.dtype):
        tensor = f"torch.tensor({text}){'.bfloat16()' * _is_bfloat16(array)}"
        return f"self.{name} = torch.nn.Parameter({tensor}, requires_grad=False)"
    return f"self.register_buffer({name!r}, torch.tensor({text}))"


def _tf_function(graph: Graph, arrays: Mapping[str, str], feed: Feed) -> list[str]:
    header, *statements = _function(graph, "forward", _names(list(graph.inputs)), graph, {})
    specs = []
    for name, axes in graph.inputs.items():
        sizes = [None if axis in axes else size for axis, size in enumerate(feed[name].shape)]
        specs.append(f"tf.TensorSpec({sizes}, tf.{feed[name].dtype.name}, {name!r})")
    constants = _indented([f"{name} = tf.constant({text})" for name, text in arrays.items()])
    return [header, *constants, *statements, "", f"SIGNATURE = [{', '.join(specs)}]"]


class _Form(NamedTuple):
    imports: str
    write: Callable[[Graph, Mapping[str, str], Feed], list[str]]
    model: str
    results: Callable[[list[Argument]], Argument]


_FORMS = {
    "torch": _Form("import torch", _module, "Model()", tuple),
    "tf": _Form("import tensorflow as tf", _tf_function, "forward", list),
}
