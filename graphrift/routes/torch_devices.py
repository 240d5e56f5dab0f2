"""Torch programs and stages on a GPU.

The text is edited as a person would edit it. `torch.set_default_device` would miss `from_numpy`, and would
have Dynamo trace under a function mode that most users do not have.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

from graphrift.emit.program import Program
from graphrift.routes.route import Placement, Stage
from graphrift.routes.stages import stage

if TYPE_CHECKING:
    import torch

_FACTORY = re.compile(
    r"torch(\.fft|\.ops\.aten|\.ops\.prims|\.signal\.windows)?\.(tensor|as_tensor|asarray|scalar_tensor|zeros|ones"
    r"|full|empty(_strided|_permuted)?|eye|a?range|linspace|logspace|rand(n|int|perm)?|tri[lu]_indices|r?fftfreq"
    r"|[a-z]+_window)(\.\w+)?"
)
_LAYER = re.compile(r"torch\.nn\.(?!Parameter|Buffer)[A-Z]\w*")

_PREAMBLE = '''\
# Floats keep all their digits in products and convolutions.
torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
MOVED = {{}}

def on_device(array):
    """As with torch.from_numpy, the tensors of one array share their memory."""
    key = array.ctypes.data, array.shape, array.dtype
    if key not in MOVED:
        MOVED[key] = array, torch.from_numpy(array).to("{device}", copy=True)
    return MOVED[key][1].data
'''

_FULL = r"^OutOfMemoryError|CUDA out of memory|CUBLAS_STATUS_ALLOC_FAILED"
# The reference ran on the CPU, whose kernels take more dtypes and arguments. No compiler answers for that.
_EAGER_LACKS = r"^(?:Runtime|Type|Value|Index)Error: (?!.*(?:CUDA error|INTERNAL ASSERT))"

Edit: TypeAlias = tuple[ast.expr, int, str]
"""A node, how many bytes to take from its end or -1 for all, and the text that goes there."""


def _edited(source: str, edits_of: Callable[[ast.AST], Iterator[Edit]]) -> str:
    """Comments and layout stay, since stages look for lines of the text."""
    text = source.encode()
    starts = [0, 0, *(found.end() for found in re.finditer(b"\n", text))]
    spans = []
    for node, taken, new in chain.from_iterable(map(edits_of, ast.walk(ast.parse(source)))):
        end = starts[node.end_lineno or 0] + (node.end_col_offset or 0)
        spans.append((starts[node.lineno] + node.col_offset if taken < 0 else end - taken, end, new))
    for start, end, new in sorted(spans, reverse=True):
        text = text[:start] + new.encode() + text[end:]
    return text.decode()


def _to_host(node: ast.AST) -> Iterator[Edit]:
    match node:
        case ast.Call(ast.Attribute(_, "numpy") as method):
            yield method, len("numpy"), "cpu().numpy"


def _moved(source: str, device: str) -> str:
    def edits(node: ast.AST) -> Iterator[Edit]:
        yield from _to_host(node)
        match node:
            case ast.Constant("cpu") | ast.keyword("device", ast.Constant(None)):
                yield node.value if isinstance(node, ast.keyword) else node, -1, repr(device)
            case ast.Attribute(ast.Name("torch"), "from_numpy"):
                yield node, -1, "on_device"
            case ast.Call(function, _, keywords) if _FACTORY.fullmatch(ast.unparse(function)):
                if not {"device", "out"} & {keyword.arg for keyword in keywords}:
                    inside = (ast.get_source_segment(source, node) or "")[:-1].rstrip()
                    yield node, 1, f"{'' if inside.endswith((',', '(')) else ','} device={device!r})"
            case ast.Call(function) if _LAYER.fullmatch(ast.unparse(function)):
                yield node, 1, f").to({device!r})"

    return _edited(source, edits)


def placed_program(program: Program, device: str) -> Program:
    """A user's script names its own devices."""
    source = program.source if program.foreign else _moved(program.source, device)
    steps = tuple(replace(step, code=_moved(step.code, device)) for step in program.preparation)
    imports = tuple(dict.fromkeys((*program.imports, "import torch")))
    return replace(
        program, imports=imports, source=f"{_PREAMBLE.format(device=device)}\n{source}", preparation=steps
    )


@stage("run", "pytorch", refusals=(_FULL,))
def _write_back(MOVED: dict[Any, tuple[Any, Any]]) -> None:
    """Inputs are compared as the run leaves them."""
    for array, tensor in MOVED.values():
        array[...] = tensor.cpu().numpy()


def _placed_stage(step: Stage, refusals: tuple[str, ...]) -> Stage:
    others: dict[str, Any] = {
        one.name: _placed_stage(other, refusals)
        for one in fields(step)
        if isinstance(other := getattr(step, one.name), Stage)
    }
    return replace(
        step,
        code=_edited(step.code, _to_host),
        definitions=_edited(step.definitions, _to_host),
        # Warm-ups only save time, and take the CPU for granted.
        imports=tuple(line for line in step.imports if "torch_warmup" not in line),
        refusals=(*step.refusals, *refusals),
        **others,
    )


def placed_stages(stages: Sequence[Stage], baseline: bool) -> tuple[Stage, ...]:
    placed = [_placed_stage(step, (_FULL, *[_EAGER_LACKS] * baseline)) for step in stages]
    shown = [step for step in stages if not step.bookkeeping]
    return (*placed, *(replace(_write_back(), system=step.system) for step in shown[-1:]))


@stage("run", "pytorch")
def _probe() -> None:
    if not torch.backends.cuda.is_built():
        raise LookupError(f"torch {torch.__version__} was built without CUDA")
    if not torch.cuda.is_available():
        raise LookupError("torch sees none")
    torch.ones(1, device="cuda").add(1).item()


ON_EAGER_KERNELS = Placement(placed_program, placed_stages, _probe())
ON_OWN_KERNELS = replace(ON_EAGER_KERNELS, own_kernels=True)
