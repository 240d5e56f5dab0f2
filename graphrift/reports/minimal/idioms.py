"""Steps that put a folded script the way in which each framework's users write."""

import ast
import copy
import re
from functools import partial

from graphrift.reports.minimal.expressions import items
from graphrift.reports.minimal.folding import Script
from graphrift.reports.minimal.trees import (
    Block,
    assigned,
    assignment,
    bound,
    by_patterns,
    expression,
    matched,
    reads,
    reads_of,
    replaced,
    rewritten,
    variable,
)

COMPARED = ("expected", "actual")

_CONVERTERS = ("torch.from_numpy", "tf.constant", "jnp.asarray", "jnp.array")
_COMPILERS = ("torch.compile", "tf.function", "jax.jit")
_SHORTER = {
    "torch.from_numpy(A.copy())": "torch.from_numpy(A).clone()",
    "A.detach().clone()": "A.detach()",
    "torch._dynamo.maybe_mark_dynamic(A, [])": "None",
    "ort.InferenceSession(A, ort.SessionOptions())": "ort.InferenceSession(A)",
    "torch.onnx.export(torch.export.export(A, B), dynamo=True)": "torch.onnx.export(A, B, dynamo=True)",
    "from_exported_program(A.run_decompositions(), run_ep_decomposition=False)": "from_exported_program(A)",
    "tf.constant(np.array(A, 'float32'))": "tf.constant(A)",
    "tf.constant(np.array(A, B))": "tf.constant(A, B)",
    "jnp.asarray(np.array(A, B))": "jnp.array(A, B)",
}
_TORCH_MAKERS = {"np.array": "torch.tensor", "np.full": "torch.full", "np.zeros": "torch.zeros"}
_INFERRED = ("float32", "int64", "bool")


def inlined_arguments(script: Script) -> bool:
    """The statements of a program's `arguments(feed)` in the place of a call."""
    functions = [each for each in script.block if getattr(each, "name", "") == "arguments"]
    for function in (each for each in functions if isinstance(each, ast.FunctionDef)):
        for place, statement in enumerate(script.block):
            for read in reads_of(function.name, [statement]):
                if read.once and (call := matched("arguments(A)", read.parent)):
                    *body, result = _with_own_variables(script, function, call["A"])
                    assert isinstance(result, ast.Return)
                    name = script.fresh("inputs")
                    replaced(statement, [read.parent], variable(name))
                    script.block[place:place] = [*body, assignment(name, result.value or variable("None"))]
                    return True
    return False


def _with_own_variables(script: Script, function: ast.FunctionDef, argument: ast.expr) -> Block:
    body = [assignment(function.args.args[0].arg, variable("argument")), *copy.deepcopy(function.body)]
    for old in sorted({name for statement in body for name in bound(statement)}):
        new = script.fresh(old)
        for node in (each for statement in body for each in ast.walk(statement)):
            if isinstance(node, ast.Name) and node.id == old:
                node.id = new
    body[0].value = argument  # type: ignore[attr-defined]
    return body


def converted_once(script: Script) -> bool:
    """An array that is only ever made into a tensor is one from the start."""
    for one in script.variables():
        compared = [
            r for r in one.reads if isinstance(r.parent, ast.Assign) and bound(r.parent) <= {*COMPARED}
        ]
        others = [read.parent for read in one.reads if read not in compared]
        for converter in _CONVERTERS if others else ():
            if all(matched(f"{converter}(A)", parent) for parent in others):
                script.block[one.place] = assignment(
                    one.name, ast.Call(expression(converter), [one.value], [])
                )
                script.put(one, variable(one.name), others)
                script.put(one, expression(f"{one.name}.detach().numpy()"), [read.node for read in compared])
                return True
    return False


def shorter(script: Script) -> bool:
    return (
        script.rewrite(partial(by_patterns, _SHORTER))
        or script.rewrite(_torch_literal)
        or script.rewrite(_traced_by_the_call)
    )


def _traced_by_the_call(node: ast.AST) -> ast.AST | None:
    if isinstance(node, ast.Call) and (found := matched("A.get_concrete_function()", node.func)):
        return ast.Call(found["A"], node.args, node.keywords)
    return None


def _torch_literal(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.Call(converter, [array], []) if ast.unparse(converter) in (
            "torch.from_numpy",
            "torch.tensor",
        ):
            pass
        case _:
            return None
    match array:
        case ast.Call(ast.Attribute(flat, "reshape"), sizes):
            tensor = _torch_literal(ast.Call(converter, [flat], []))
            return tensor and ast.Call(ast.Attribute(tensor, "reshape", ast.Load()), sizes, [])
        case ast.Call(maker, [*operands, ast.Constant(str(dtype))], []) if (
            ast.unparse(maker) in _TORCH_MAKERS
        ):
            name = _TORCH_MAKERS[ast.unparse(maker)]
            is_inferred = dtype in (_INFERRED[:1] if name == "torch.zeros" else _INFERRED)
            keywords = [] if is_inferred else [ast.keyword("dtype", expression(f"torch.{dtype}"))]
            numbers = [variable(re.sub(r"\bnp\.", "torch.", ast.unparse(each))) for each in operands]
            return ast.Call(expression(name), numbers, keywords)
    return None


def plain_constants(block: Block) -> None:
    for statement in block:
        rewritten(statement, _torch_literal)


def as_function(script: Script) -> bool:
    """A module without state, that is only called and compiled, is a function."""
    for place, statement in enumerate(script.block):
        match statement:
            case ast.ClassDef(name, _, _, [ast.FunctionDef("forward", parameters) as function], []):
                pass
            case _:
                continue
        made = [
            each
            for each in script.block
            if (found := assigned(each)) and ast.unparse(found[1]) == f"{name}()"
        ]
        names = {target for each in made for target in bound(each)}
        others = [each for each in script.block if each not in made]
        uses = [read for each in others for read in reads(each) if read.node.id in (*names, name, "f")]
        if "self" in {read.node.id for each in function.body for read in reads(each)} or not made:
            continue
        if all(read.node.id in names and _is_called_or_compiled(read.node, read.parent) for read in uses):
            del parameters.args[0]
            function.name, script.block[place] = "f", function
            script.block[:] = [
                replaced(x, [r.node for r in uses], variable("f")) for x in script.block if x not in made
            ]
            return True
    return False


def _is_called_or_compiled(node: ast.AST, parent: ast.AST) -> bool:
    return isinstance(parent, ast.Call) and (parent.func is node or ast.unparse(parent.func) in _COMPILERS)


def bare_result(script: Script) -> bool:
    """A function that returns one tensor needs no tuple around it, if every caller takes it out."""
    for function in script.block:
        match function:
            case ast.FunctionDef(body=[*_, ast.Return(ast.expr() as whole) as result]) if (
                len(items(whole) or ()) == 1
            ):
                if (picks := _picks(script.block, variable(function.name))) is not None:
                    result.value = (items(whole) or [])[0]
                    for pick in picks:
                        script.block[:] = [replaced(each, [pick], pick.value) for each in script.block]
                    return True
    return False


def _picks(block: Block, function: ast.expr) -> list[ast.Subscript] | None:
    """Each `[0]` on a call of the function, compiled or not. None if a result goes elsewhere."""
    parents = {
        id(child): node for each in block for node in ast.walk(each) for child in ast.iter_child_nodes(node)
    }
    pending: list[ast.AST] = [read.node for read in reads_of(getattr(function, "id", ""), block)]
    picks = []
    while pending:
        parent = parents[id(node := pending.pop())]
        if isinstance(parent, ast.Assign) and (found := assigned(parent)):
            pending += [read.node for read in reads_of(found[0], block) if read.node is not node]
        elif not isinstance(parent, ast.Call) or not _is_called_or_compiled(node, parent):
            return None
        elif parent.func is not node:
            pending.append(parent)
        elif isinstance(above := parents[id(parent)], ast.Subscript) and matched("A[0]", above):
            picks.append(above)
        elif not isinstance(above, ast.Expr):
            return None
    return picks


def returned_directly(block: Block) -> None:
    """`y = f(x)` and `return y` are one statement."""
    for function in (each for statement in block for each in ast.walk(statement)):
        match function:
            case ast.FunctionDef(body=[*_, ast.Assign([ast.Name(name)], value), ast.Return() as result]):
                found = reads_of(name, [result])
                if len(found) == 1 and len(list(reads(result))) == 1 and name not in declared(function):
                    function.body[-2:] = [replaced(result, [found[0].node], value)]


def declared(function: ast.AST) -> set[str]:
    scoping = (each for each in ast.walk(function) if isinstance(each, ast.Global | ast.Nonlocal))
    return {name for each in scoping for name in each.names}


def as_tensors(block: Block) -> bool:
    """Whether both sides of the comparison were torch's tensors before they were arrays. Then they stay."""
    every = [each for statement in block for each in ast.walk(statement) if isinstance(each, ast.Assign)]
    edits = []
    for side in (each for each in every if bound(each) & {*COMPARED}):
        if found := matched("A.detach().numpy()", side.value):
            edits.append((side, side, found["A"]))
        elif (found := matched("A.numpy()", side.value)) and side in block:
            sources = [each for each in every if bound(each) == {ast.unparse(found["A"])}]
            if len(sources) == 1 and (tensor := matched("A.detach()", sources[0].value)):
                edits.append((side, sources[0], tensor["A"]))
    if len(edits) != len(COMPARED):
        return False
    for side, source, value in edits:
        source.targets, source.value = side.targets, value
        if source is not side:
            block.remove(side)
    return True
