"""torch's control flow as graphs print it, spelled with the public calls, which alone can be traced again."""

PREFIX = "torch.ops.higher_order."

# A graph passes what a body reads from outside as further operands. The public calls take closures.
DEFINITIONS = {
    "cond": """\
def _cond(test, then, otherwise, given):
    return torch.cond(test, lambda: then(*given), lambda: otherwise(*given))""",
    "while_loop": """\
def _while_loop(test, body, carried, given):
    return torch.while_loop(lambda *x: test(*x, *given), lambda *x: body(*x, *given), tuple(carried))""",
    "map_impl": """\
def _map_impl(body, rows, given):
    return torch._higher_order_ops.map(lambda row: body(*row, *given), tuple(rows))""",
    "scan": """\
def _scan(body, start, rows, given):
    def step(carried, row):
        results = body(*carried, *row, *given)
        return tuple(results[: len(start)]), tuple(results[len(start) :])

    carried, stacked = torch._higher_order_ops.scan(step, tuple(start), tuple(rows))
    return (*carried, *stacked)""",
}

FUNCTIONS = {PREFIX + name: f"_{name}" for name in DEFINITIONS}
"""No value's name starts with an underscore."""
