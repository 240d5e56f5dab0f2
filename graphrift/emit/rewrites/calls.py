"""What the caller does: calls with other tensors ahead of the ones that count, and a look at the outputs."""

import ast

from graphrift.emit.rewrites.script import Script, Site, assigned, called, parsed, walk, writes
from graphrift.ir.types import require

EARLIER_CALLS = "earlier_calls"
CHECKED_OUTPUTS = "CHECKED_OUTPUTS"

# PyTorch tells users not to depend on whether these return a view or a copy. Autograd may hand on the
# gradient that it was given.
VIEW_OR_COPY = {"reshape", "reshape_as", "flatten", "ravel", "contiguous", "einsum", "grad"}
# With nothing to do, eager's kernels for these hand back their operand, which no page promises.
VIEW_OR_COPY |= {"dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout"}
VIEW_OR_COPY |= {"sum_to_size", "conj_physical", "cartesian_prod", "diff", "tensordot", "matrix_power"}


def add_earlier_calls(script: Script, code: str) -> None:
    """The code yields argument tuples. It gets the case's own from `inputs()`."""
    script.function(f"{EARLIER_CALLS}(model, inputs)").body += parsed(code)


def other_sizes(script: Script, site: Site) -> None:
    size = site.pick([size for array in script.feeds[0].values() for size in array.shape if size])
    tensor = f"x.repeat([times if size == {size} else 1 for size in x.shape])"
    add_earlier_calls(script, f"for times in (2, 3): yield [{tensor} for x in inputs()]")


def other_strides(script: Script, site: Site) -> None:
    stepped = "x.repeat_interleave(2, -1)[..., ::2] if x.ndim else x"
    tensor = site.pick((stepped, "x.mT.contiguous().mT if x.ndim > 1 else x"))
    add_earlier_calls(script, f"yield [{tensor} for x in inputs()]")


def other_dtypes(script: Script, site: Site) -> None:
    tensor = "x.double() if x.dtype == torch.float32 else x.float() if x.is_floating_point() else x"
    add_earlier_calls(script, f"yield [{tensor} for x in inputs()]")


def requiring_gradients(script: Script, site: Site) -> None:
    """Then the forward graph is cut out of a joint one, and views among its outputs are made anew."""
    require(not writes(script.forward), "autograd forbids writes to a leaf")
    result = script.arguments.body[-1]
    assert isinstance(result, ast.Return)
    inputs = ast.unparse(result).removeprefix("return ")
    script.arguments.body[-1:] = parsed(
        f"return tuple(x.detach().requires_grad_(x.is_floating_point()) for x in {inputs})"
    )


def checked_aliases(script: Script, site: Site) -> None:
    """Lists the outputs of which it is certain whether they share memory with another tensor."""
    uncertain: set[str] = set()

    def is_uncertain(tree: ast.AST) -> bool:
        names = {node.id for node in walk([tree]) if isinstance(node, ast.Name)}
        return bool(names & uncertain or called(tree) & VIEW_OR_COPY)

    for node in script.nodes:
        uncertain.update(assigned(node) if is_uncertain(node.value) else ())
    outputs = getattr(getattr(script.forward.body[-1], "value", None), "elts", ())
    checked = [index for index, output in enumerate(outputs) if not is_uncertain(output)]
    script.body += parsed(f"{CHECKED_OUTPUTS} = {checked}")
