"""What a Python file's text says about it, without running it."""

import ast
import re
from pathlib import Path

from graphrift.cases.script.statements import called_name
from graphrift.ir.types import Dialect
from graphrift.loaders.loading import FileError
from graphrift.loaders.pastes import unfenced
from graphrift.text import as_text

TEXT_BYTES = 8 << 20
_FRAMEWORKS = {"torch": "torch", "tensorflow": "tf", "keras": "tf", "tf_keras": "tf"}

# What makes a file with `model` and `inputs()` an ordinary script.
_CALL = {
    "torch": "torch.compile(model, **{options})(*{arguments})",
    "tf": "tf.function(model, **{options})(*{arguments})",
}
_TRAIN = {
    "torch": """\
given = {arguments}
floats = [x for x in torch.utils._pytree.tree_leaves(given) if torch.is_tensor(x) and x.is_floating_point()]
if not any(x.requires_grad for x in floats):
    [x.requires_grad_() for x in floats]
outputs = torch.utils._pytree.tree_leaves(torch.compile(model, **{options})(*given))
outputs = [y for y in outputs if torch.is_tensor(y) and y.requires_grad]
torch.autograd.backward(outputs, [torch.rand_like(y) + 0.5 for y in outputs])""",
    "tf": """\
def with_gradients(*given):
    floats = [x for x in tf.nest.flatten(given) if tf.is_tensor(x) and x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(floats)
        outputs = model(*given)
        terms = [y for y in tf.nest.flatten(outputs) if tf.is_tensor(y) and y.dtype.is_floating]
        # Equal weights would hide the gradient of a softmax or a norm.
        terms = [tf.reshape(y, [-1]) * tf.cast(tf.range(tf.size(y)) % 3 + 1, y.dtype) for y in terms]
    return outputs, tape.gradient(terms, [*floats, *tape.watched_variables()])

tf.function(with_gradients, **{options})(*{arguments})""",
}
_IMPORTS = {"torch": "import torch", "tf": "import tensorflow as tf"}
_AS_TUPLE = "given if isinstance(given := inputs(), tuple | list) else [given]"


def read_script(path: Path) -> str:
    """Raises `FileError` unless it is Python."""
    try:
        with path.open("rb") as file:
            data = file.read(TEXT_BYTES + 1)
    except OSError as error:
        raise FileError(path, f"cannot be read: {error.strerror}") from error
    if len(data) > TEXT_BYTES:
        raise FileError(path, f"is larger than the limit of {TEXT_BYTES >> 20} MiB for a script")
    text = as_text(data)
    # Browsers and chats put no-break spaces where a paste was indented.
    readings = (text, unfenced(text.replace("\u00a0", " "), lambda block: "import " in block))
    for reading in readings:
        try:
            ast.parse(reading)
        except SyntaxError as error:
            cause = f"line {error.lineno or 1}: {error.msg}"
        except (ValueError, RecursionError, MemoryError) as error:
            cause = str(error) or "it is nested too deeply"
        else:
            return reading
    raise FileError(path, f"is not valid Python: {cause}")


def framework(path: Path, text: str) -> Dialect:
    """The one whose compiler it names, or else the first that it or a module beside it imports."""
    compilers = {"torch": r"\btorch\.compile\b", "tf": r"\b(tf|tensorflow)\.function\b"}
    if len(named := [dialect for dialect, name in compilers.items() if re.search(name, text)]) == 1:
        return named[0]
    modules = _imported(text)
    for module in list(modules):
        if (neighbour := path.with_name(f"{module}.py")).is_file():
            modules += _imported(as_text(neighbour.read_bytes()))
    return next((_FRAMEWORKS[module] for module in modules if module in _FRAMEWORKS), "torch")


def _imported(text: str) -> list[str]:
    return re.findall(r"^[ \t]*+(?:import|from) ++(\w+)", text, re.MULTILINE)


def _is_main_block(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) in (
        "__name__ == '__main__'",
        "'__main__' == __name__",
    )


def _bound(text: str) -> dict[str, ast.AST]:
    """The module's own names outside its main block, each with the last node that binds it."""
    names: dict[str, ast.AST] = {}
    waiting: list[ast.AST] = [s for s in reversed(ast.parse(text).body) if not _is_main_block(s)]
    while waiting:
        match node := waiting.pop():
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                names[name] = node
            case ast.alias(name, alias):
                names[alias or name] = node
            case ast.Assign([ast.Name(name)], ast.Lambda() as function):
                names[name] = function
            case _:
                waiting += reversed(list(ast.iter_child_nodes(node)))
    return names


def has_model(text: str) -> bool:
    """Many an ordinary script has a `model`, and `inputs` that are tensors."""
    names = _bound(text)
    match names.get("inputs"):
        case ast.FunctionDef(args=parameters) | ast.Lambda(args=parameters):
            return "model" in names and len(parameters.args) == len(parameters.defaults)
    return "model" in names and isinstance(names.get("inputs"), ast.alias)


def own_route(path: Path) -> str | None:
    """An ordinary script has chosen its compiler. A file with a model has not."""
    if has_model(text := read_script(path)):
        return None
    with_xla = re.search(r"\bjit_compile\s*+=(?!\s*+(False|None)\b)", text)
    return {"torch": "inductor", "tf": "xla" if with_xla else "grappler"}[framework(path, text)]


def has_main_block(text: str) -> bool:
    return any(map(_is_main_block, ast.parse(text).body))


def calling_its_model(text: str, dialect: Dialect) -> str:
    """The file without its main block, and with a call of its compiled model at the end."""
    lines, names = text.split("\n"), _bound(text)
    for block in filter(_is_main_block, ast.parse(text).body):
        end = block.end_lineno or block.lineno
        lines[block.lineno - 1 : end] = [""] * (end - block.lineno + 1)
    fields = {"options": "options" if "options" in names else "{}", "arguments": f"({_AS_TUPLE})"}
    call, train = (table[dialect].format(**fields).replace(", **{}", "") for table in (_CALL, _TRAIN))
    if "backward" in names and not isinstance(names["backward"], ast.FunctionDef):
        call = "\n    ".join(["if backward:", *train.split("\n")]) + f"\nelse:\n    {call}"
    return "\n".join(lines).rstrip() + f"\n\n\n{_IMPORTS[dialect]}\n{call}\n"


def wants_gpu(error: str) -> bool:
    return bool(re.search(r"(?i)cuda|nvidia|\bgpu\b|\bmps\b|\bxpu\b", error))


def on_cpu(text: str) -> str:
    """With the CPU in place of each accelerator that it names."""

    class Move(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            is_device = isinstance(node.value, str) and re.fullmatch(r"(cuda|mps|xpu)(:\d+)?", node.value)
            return ast.Constant("cpu") if is_device else node

        def visit_Assert(self, node: ast.Assert) -> ast.AST:
            return (
                ast.Pass() if ast.unparse(node.test).endswith(".is_available()") else self.generic_visit(node)
            )

        def visit_Call(self, node: ast.Call) -> ast.AST:
            self.generic_visit(node)
            if called_name(node) == "cuda" and isinstance(node.func, ast.Attribute):
                return ast.Call(ast.Attribute(node.func.value, "cpu"), [], [])
            idle = r"torch\.(cuda|mps|xpu)\.(synchronize|empty_cache|set_device|get_device_name|reset_\w+)"
            return ast.Constant(None) if re.fullmatch(idle, ast.unparse(node.func)) else node

    return f"{ast.unparse(Move().visit(ast.parse(text)))}\n"
