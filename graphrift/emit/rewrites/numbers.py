"""Python numbers that are no longer literals: they come from a size, or change from call to call."""

import ast
import math
from collections.abc import Iterator
from typing import Any

from graphrift.emit.rewrites.calls import add_earlier_calls
from graphrift.emit.rewrites.script import Script, Site, called, parsed, substitute, writes
from graphrift.ir.types import is_float, require

# Exact in any precision, so that no compiler has a right to another value.
FORMULAS = (
    "{n}", "{n}", "{n}", "{n} * 2", "{n} * {n}", "-{n}", "{n} // 2", "({n} + 3) // 4", "-(-{n} // 2)",
    "{n} % 3", "(1 - {n}) // 2", "(1 - {n}) % 3", "({n} * 3 + 1) // 2 % {n}", "max({n}, 3)", "min({n}, 3)",
    "abs(4 - {n})", "{n} ** 2 // 3", "{n} >> 1", "{n} & 5", "int({n} * 0.75)", "round({n} / 2)",
    "math.ceil({n} / 2)", "math.floor({n} / -4)",
)  # fmt: skip
LARGEST = 2**12


def _literals(tree: ast.AST) -> Iterator[ast.Constant]:
    """Aside from the elements of constant tensors."""
    if isinstance(tree, ast.Constant) and type(tree.value) in (int, float):
        yield tree
    elif not (isinstance(tree, ast.Call) and ast.unparse(tree.func) == "torch.tensor"):
        for part in ast.iter_child_nodes(tree):
            yield from _literals(part)


def _short(script: Script, site: Site, *types: type) -> tuple[ast.Assign, Any]:
    """A node, and one of its literals that has few enough bits for sums to be exact."""

    def fitting(node: ast.Assign) -> list[ast.Constant]:
        numbers: Iterator[Any] = _literals(node.value)
        return [x for x in numbers if type(x.value) in types and x.value < LARGEST and x.value * 256 % 1 == 0]

    node = script.node(site, [node for node in script.nodes if fitting(node)])
    return node, site.pick(fitting(node))


def _plus(expression: str, rest: float) -> str:
    return f"({expression}) {'-' if rest < 0 else '+'} {abs(rest)!r}" if rest else expression


def from_a_size(script: Script, site: Site) -> None:
    node, literal = _short(script, site, int, float)
    parameters = [argument.arg for argument in script.forward.args.args[1:]]
    first = script.feeds[0]
    # Dynamo never makes a size of 0 or 1 symbolic.
    axes = [
        (name, axis, size)
        for name in parameters
        for axis, size in enumerate(first[name].shape if name in first else ())
        if 1 < size < 256 and all(feed[name].shape[axis] == size for feed in script.feeds)
    ]
    name, axis, size = site.pick(axes, salt=7)
    variable, formula = script.fresh("size"), site.pick(FORMULAS, salt=11)
    formula = f"({formula}) / 2" if isinstance(literal.value, float) else formula
    value = eval(formula.format(n=f"({size})"), {"math": math})
    substitute(node, literal, _plus(formula.format(n=variable), literal.value - value))
    script.forward.body[:0] = parsed(f"{variable} = {name}.shape[{axis}]")
    script.imports += ["import math"] if "math" in formula else []
    dynamic: list[list[int]] = [[] for _ in parameters]
    for statement in list(script.body):
        match statement:
            case ast.Assign([ast.Name("DYNAMIC")], lists):
                dynamic = ast.literal_eval(lists)
                script.body.remove(statement)
    marked = dynamic[parameters.index(name)]
    marked += [] if axis in marked else [axis]
    script.body += parsed(f"DYNAMIC = {dynamic}")


def changing_floats(script: Script, site: Site) -> None:
    """All floats follow from one, as a schedule's do from its rate. It has had other values before."""
    found: list[Any] = [(node, x) for node in script.nodes for x in _literals(node.value)]
    found = [(node, x) for node, x in found if isinstance(x.value, float) and 1e-30 < x.value < 1e30]
    require(found, "there is no float")
    rate = site.pick((found[0][1].value, 0.5), salt=3)
    variable = _variable(script, site, "rate", rate, (rate / 4, rate * 0.625))
    for node, literal in found:
        if rate * (ratio := literal.value / rate) == literal.value:
            substitute(node, literal, variable if ratio == 1 else f"{variable} * {ratio!r}")
    # Dynamo passes a factor in as a tensor, and guards on a parameter. The one float may be both.
    parameters = [argument.arg for argument in script.forward.args.args]
    floats = [name for name, x in script.feeds[0].items() if name in parameters and is_float(x.dtype)]
    if floats and not writes(script.forward) and site.pick((True, False), salt=7):
        name = site.pick(floats, salt=13)
        script.forward.body[:0] = parsed(f"{name} = {name} * ({variable} / {rate!r})")


def changing_integer(script: Script, site: Site) -> None:
    node, literal = _short(script, site, int)
    value = literal.value
    others = site.pick(((value + 1, value + 2), (value + 2, value - 1), (value - 2, value - 1)), salt=3)
    substitute(node, literal, _variable(script, site, "number", value, others))


def _variable(script: Script, site: Site, stem: str, value: float, others: tuple[float, ...]) -> str:
    """An attribute, an argument or a global. Two other values make Dynamo stop treating it as a constant."""
    require("while_loop" not in called(script.forward), "the loop might not end with another value")
    name, arguments = script.fresh(stem), script.forward.args
    place = site.pick(("attribute", "argument", "global"))
    if place == "argument":
        between = "".join(f"{ast.unparse(default)}, " for default in arguments.defaults)
        arguments.args.append(ast.arg(name))
        arguments.defaults.append(ast.Constant(value))
        add_earlier_calls(script, f"for {name} in {others!r}: yield (*inputs(), {between}{name})")
        return name
    if place == "attribute":
        script.initialize(f"self.{name} = {value!r}")
        inside, outside = f"self.{name}", f"model.{name}"
    else:
        script.define(f"{name.upper()} = {{'value': {value!r}}}")
        inside = outside = f"{name.upper()}['value']"
    add_earlier_calls(script, f"for {outside} in {others!r}: yield inputs()\n{outside} = {value!r}")
    return inside
