"""A script that works for any feeds, as one would write it for the feeds at hand.

Loops are unrolled, containers dissolve, and what nothing needs goes. The steps take for granted what holds
for a route's stages, and not for every Python program, so the result must be run before it is believed.
"""

import ast
import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from graphrift.reports.minimal.expressions import is_cheap, is_pure, items, simpler, unpacked
from graphrift.reports.minimal.trees import (
    DEFINITIONS,
    Block,
    Read,
    assigned,
    assignment,
    bound,
    declared_global,
    names_in,
    reads,
    reads_of,
    replaced,
    rewritten,
    variable,
)

LINE = 100
MOST_STEPS = 600

_ENTER, _EXIT = "__enter_with", "__exit_with"
_READING = ("values", "items", "get")


class Variable(NamedTuple):
    """One assignment, and the statements that may see it."""

    place: int
    name: str
    value: ast.expr
    reach: Block
    reads: list[Read]


class Script:
    """`with` blocks are flattened between two marks, so that each step works on one list of statements."""

    def __init__(self, block: Block, kept: Collection[str], needed: Collection[str]) -> None:
        """Variables in `kept` stay as they are. Those in `needed` are computed even if nothing reads them."""
        self.block, self.kept, self.needed = _flat(block), set(kept), set(needed)

    def fold(self, more: Sequence[Callable[["Script"], bool]] = ()) -> Block:
        steps = (_expressions, _statements, _appended, _dead, _opened, *more, _repeated, _inlined)
        for _ in range(MOST_STEPS):
            if not any(step(self) for step in steps):
                break
        return _nested(iter(self.block))

    def rewrite(self, rule: Callable[[ast.AST], ast.AST | None]) -> bool:
        """Everywhere but in functions and classes, which are the model's or run as they are."""
        changes = []

        def watched(node: ast.AST) -> ast.AST | None:
            changes.append(new := rule(node))
            return new

        for statement in self.block:
            if not isinstance(statement, DEFINITIONS):
                rewritten(statement, watched)
        return any(changes)

    def variables(self) -> Iterator[Variable]:
        """From the last to the first, and without those that functions or branches can read or bind."""
        shared = set(self.kept)
        for statement in self.block:
            if not isinstance(statement, ast.Assign):
                shared |= bound(statement) | declared_global(statement)
            if isinstance(statement, DEFINITIONS):
                shared |= {read.node.id for read in reads(statement)}
        for place in reversed(range(len(self.block))):
            if (found := assigned(self.block[place])) and found[0] not in shared:
                later = self.block[place + 1 :]
                end = next((at + 1 for at, each in enumerate(later) if found[0] in bound(each)), len(later))
                yield Variable(place, *found, later[:end], reads_of(found[0], later[:end]))

    def fresh(self, stem: str) -> str:
        taken = {each.id for one in self.block for each in ast.walk(one) if isinstance(each, ast.Name)}
        names = (f"{stem}{'_' * stem[-1].isdigit()}{number or ''}".rstrip("_") for number in count())
        return next(name for name in names if name not in taken | self.kept | self.needed)

    def put(self, one: Variable, value: ast.expr, where: Sequence[ast.AST]) -> None:
        for statement in one.reach:
            replaced(statement, where, value)


def _mark(name: str, contexts: Sequence[ast.expr] = ()) -> ast.stmt:
    return ast.Expr(ast.Call(variable(name), list(contexts), []))


def _flat(block: Block) -> Block:
    flat: Block = []
    for statement in block:
        match statement:
            case ast.With(contexts, body) if not any(each.optional_vars for each in contexts):
                flat += [_mark(_ENTER, [each.context_expr for each in contexts]), *_flat(body), _mark(_EXIT)]
            case ast.Try(body, [], [], _):  # The process ends anyway, so nothing needs to be put back.
                flat += _flat(body)
            case _:
                flat.append(statement)
    return flat


def _nested(statements: Iterator[ast.stmt]) -> Block:
    block: Block = []
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(ast.Name(name), contexts)) if name == _ENTER:
                if body := _nested(statements):
                    block.append(ast.With([ast.withitem(each) for each in contexts], body, lineno=0))
            case ast.Expr(ast.Call(ast.Name(name))) if name == _EXIT:
                break
            case _:
                block.append(statement)
    return block


def _expressions(script: Script) -> bool:
    return script.rewrite(simpler)


def _statements(script: Script) -> bool:
    for place, statement in enumerate(script.block):
        if (new := _simpler_statement(statement)) is not None:
            script.block[place : place + 1] = new
            return True
    return False


def _simpler_statement(statement: ast.stmt) -> Block | None:
    match statement:
        case ast.For(target, source, body, []) if (parts := items(source)) is not None:
            if any(isinstance(each, ast.Break | ast.Continue) for each in ast.walk(statement)):
                return None
            rounds = ([ast.Assign([target], part, lineno=0), *body] for part in parts)
            return _flat([copy.deepcopy(each) for one in rounds for each in one])
        case ast.Assign([ast.Tuple() | ast.List() as target], value) if values := unpacked(target, value):
            crossed = any(names_in(x) & (values.keys() - {name}) for name, x in values.items())
            return None if crossed else [assignment(name, x) for name, x in values.items()]
        case ast.Assign([ast.Name(name)], ast.Name(same)) if name == same:
            return []
        case ast.Expr(value) if is_pure(value):
            return []
        case ast.Expr(ast.Call(ast.Attribute(inner, "detach"), [], []) | ast.Attribute(ast.Call() as inner)):
            return [ast.Expr(inner)]
        case ast.Expr(value) if parts := items(value):
            return [ast.Expr(part) for part in parts]
        case ast.Expr(ast.ListComp(element, [ast.comprehension(ast.Name(name), source, [])])):
            return [ast.Expr(source)] if _receiver(element) == name else None
    return None


def _receiver(node: ast.expr) -> str:
    """The variable on which a chain of methods starts, such as those that only copy a result."""
    match node:
        case ast.Call(ast.Attribute(inner), [], []):
            return _receiver(inner)
    return getattr(node, "id", "")


def _appended(script: Script) -> bool:
    for one in script.variables():
        first = next((each for each in one.reach if reads_of(one.name, [each])), None)
        match one.value, first:
            case ast.List(parts), ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item])) if (
                name == one.name and is_cheap(one.value)
            ):
                place, part = script.block.index(first), _part_name(script, name)
                whole = ast.List([*parts, variable(part)], ast.Load())
                script.block[place : place + 1] = [assignment(part, item), assignment(name, whole)]
                del script.block[one.place]
                return True
    return False


def _part_name(script: Script, whole: str) -> str:
    name = script.fresh(whole.removesuffix("s") or whole)
    script.needed.update([name] * (whole in script.needed))
    return name


def _dead(script: Script) -> bool:
    for one in script.variables():
        if not one.reads:
            script.block[one.place : one.place + 1] = [ast.Expr(one.value)] * (one.name in script.needed)
            return True
    for place, statement in enumerate(script.block):
        others = script.block[:place] + script.block[place + 1 :]
        if isinstance(statement, DEFINITIONS) and not reads_of(statement.name, others):
            del script.block[place]
            return True
    return False


def _looks_into(read: Read) -> bool:
    match read.parent:
        case ast.Subscript(ctx=ast.Load()) | ast.Starred() | ast.For() | ast.comprehension():
            return True
        case ast.Call(ast.Name(name)):
            return name in ("zip", "map", "list", "tuple", "dict")
    return getattr(read.parent, "attr", "") in _READING


def _is_changed(one: Variable) -> bool:
    return any(
        isinstance(getattr(read.parent, "ctx", None), ast.Store)
        or getattr(read.parent, "attr", _READING[0]) not in _READING
        for read in one.reads
    )


def _stays_valid(one: Variable) -> bool:
    """Nothing that its value names is bound again before the last read."""
    last = max(at for at, each in enumerate(one.reach) if reads_of(one.name, [each]))
    before = [*one.reach[:last], *[one.reach[last]] * (not isinstance(one.reach[last], ast.Assign))]
    return not any(names_in(one.value) & bound(each) for each in before)


def _opened(script: Script) -> bool:
    """A second name for a value goes, and so does a container that is only taken apart again."""
    for one in script.variables():
        inside, parts = list(filter(_looks_into, one.reads)), items(one.value)
        if isinstance(one.value, ast.Dict):  # A key that is not known yet would copy it whole.
            inside = [
                x for x in inside if isinstance(getattr(x.parent, "slice", ast.Constant(0)), ast.Constant)
            ]
        if not isinstance(one.value, ast.Name) and (not inside or _is_changed(one)):
            continue
        if is_cheap(one.value) and _stays_valid(one):
            is_dictionary = isinstance(one.value, ast.Dict)
            script.put(one, one.value, [read.node for read in (inside if is_dictionary else one.reads)])
            if not is_dictionary:
                del script.block[one.place]
            return True
        for at, part in enumerate(parts or ()):
            if parts and not is_cheap(part):
                parts[at] = variable(name := _part_name(script, one.name))
                script.block.insert(one.place, assignment(name, part))
                return True
        match one.reads:
            case [Read(_, ast.Subscript(slice=ast.Constant(int())) as picked)] if not is_cheap(one.value):
                value = ast.Subscript(one.value, picked.slice, ast.Load())
                script.block[one.place] = assignment(one.name, value)
                script.put(one, variable(one.name), [picked])
                return True
    return False


def _repeated(script: Script) -> bool:
    """An object that is made and configured just as the last one of its name was."""
    last: dict[str, str] = {}
    for place, statement in enumerate(script.block):
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(_, [], [])):
                end = place + 1
                while end < len(script.block) and ast.unparse(script.block[end]).startswith(f"{name}."):
                    end += 1
                text = "\n".join(map(ast.unparse, script.block[place:end]))
                if end > place + 1 and last.get(name) == text:
                    del script.block[place:end]
                    return True
                last[name] = text
    return False


def _is_constant(script: Script, value: ast.expr) -> bool:
    """It is made of literals by libraries, so when it is made does not matter."""
    calls = [each for each in ast.walk(value) if isinstance(each, ast.Call)]
    own = {name for statement in script.block for name in bound(statement)}
    return all(isinstance(call.func, ast.Attribute) for call in calls) and own.isdisjoint(names_in(value))


def _calls_first(node: ast.AST, read: ast.AST) -> bool:
    """Whether a call is made before the name is read."""
    for child in ast.iter_child_nodes(node):
        if read in ast.walk(child):
            return _calls_first(child, read)
        if not is_pure(child):
            return True
    return False


def _inlined(script: Script) -> bool:
    """A value that is read once goes where it is read, if that leaves the order of calls as it is."""
    for one in script.variables():
        if len(one.reads) != 1 or not (read := one.reads[0]).once:
            continue
        reader = next(each for each in one.reach if reads_of(one.name, [each]))
        between = one.reach[: one.reach.index(reader)]
        name, value = assigned(reader) or ("", None)
        if value is read.node and not any(name in bound(x) or reads_of(name, [x]) for x in between):
            script.block[one.place] = assignment(name, one.value)
            script.block.remove(reader)
            return True
        is_taken_apart = isinstance(one.value, ast.ListComp | ast.GeneratorExp) and _looks_into(read)
        length = len(ast.unparse(reader)) + len(ast.unparse(one.value)) - len(one.name)
        is_next = not between and (_is_constant(script, one.value) or not _calls_first(reader, read.node))
        is_movable = is_next or (is_pure(one.value) and _stays_valid(one))
        is_changed = isinstance(getattr(read.parent, "ctx", None), ast.Store)
        is_text = isinstance(one.value, ast.Name)
        if is_movable and not is_changed and (length <= LINE or is_taken_apart or is_text):
            script.put(one, one.value, [read.node])
            del script.block[one.place]
            return True
    return False
