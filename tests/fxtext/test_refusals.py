"""What cannot be read gets a line number and a cause, and never another exception."""

import random

import pytest

from graphrift.errors import UsageError
from graphrift.fxtext import FxTextError, parse_fx_graphs, parse_fx_text, read_fx_file
from graphrift.fxtext.errors import MAX_DEPTH, MAX_SIZE, MAX_STATEMENT

NODE = "%y : [num_users=1] = call_function[target=f]"
UNREADABLE = {
    "open bracket": ("y = torch.cat([x, x", "'[' is never closed"),
    "wrong bracket": ("y = torch.cat([x, x)", "'[' is closed by ')'"),
    "stray bracket": ("y = x)", "')' closes no bracket"),
    "open quote": ('y: "f32[4 = f(x)', 'the quote " is never closed'),
    "cut after the type": ('y: "f32[4]"', "has no '=' and no value"),
    "prose": ("and so on", "'and so on' is not FX code"),
    "control flow": ("if x: y = x", "expected 'name = operation'"),
    "lambda": ("y = f(lambda: x)", "this kind of expression (Lambda)"),
    "star argument": ("y = f(*x)", "this kind of expression (Starred)"),
    "list as key": ("y = f({[x]: 1})", "a dictionary key must be"),
    "after return": ("return x; y = f(x)", "comes after the graph's return"),
    "escape sequence": ("y = \x1bc\x07", "\\x1bc"),
    "cut node": (f"{NODE}(args = (%x,", "is the line cut off?"),
    "unknown node kind": ("%y : int = prim::Constant[value=1]()", "expected '%name : [num_users=N]"),
    "deep brackets": ("y = " + "[" * 5000, f"more than {MAX_DEPTH} levels"),
    "deep node": (f"{NODE}(args = ({'[' * 2000}{']' * 2000},), kwargs = {{}})", f"{MAX_DEPTH} levels"),
    "long sum": ("y = x" + " + x" * 100, f"more than {MAX_DEPTH} levels"),
    "very long sum": ("y = x" + " + x" * 20_000, f"more than {MAX_DEPTH} levels"),
    "many signs": ("y = " + "-" * 20_000 + "x", f"more than {MAX_DEPTH} levels"),
    "long statement": ("y = " + "x" * MAX_STATEMENT, f"limit of {MAX_STATEMENT:,} characters"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_unreadable_line(case):
    statement, cause = UNREADABLE[case]
    with pytest.raises(UsageError) as caught:
        parse_fx_text(f"def forward(self, x):\n\n  w = self.w\n  {statement}\n  return y\n")
    message = str(caught.value)
    assert message.startswith("line 4: ")
    assert cause in message
    assert message.isprintable() and len(message) < 200


def test_nesting_up_to_the_limit_is_read():
    depth = MAX_DEPTH - 1
    assert parse_fx_text(f"y = f({'[' * depth}x{']' * depth})").undefined == ("x",)


def test_subgraph_depth_is_limited():
    text = "".join(f"{' ' * n}class g(torch.nn.Module):\ndef forward(self): return 1\n" for n in range(2000))
    with pytest.raises(FxTextError, match=f"graphs are nested more than {MAX_DEPTH}"):
        parse_fx_text(text)


def test_text_size_is_limited():
    with pytest.raises(FxTextError, match="longer than the limit"):
        parse_fx_text(" " * (MAX_SIZE + 1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the text is empty"),
        (b"\n<!DOCTYPE html>\n<p>Not found</p>", "line 2: no FX graph"),
        (b"name = 'settings'\nsize = 3\n", "line 1: no FX graph"),
        (b"PK\x03\x04" + bytes(9), "line 1: binary data"),
        ("y = f(x)\nz = f(y)".encode("utf-16")[:-1], "line 1: binary data"),
    ],
)
def test_unreadable_file_is_named(tmp_path, content, cause):
    path = tmp_path / "graph.txt"
    path.write_bytes(content)
    with pytest.raises(FxTextError) as caught:
        read_fx_file(path)
    assert str(caught.value).startswith(f"{path}: {cause}")


def test_file_size_is_limited(tmp_path):
    path = tmp_path / "huge.txt"
    with path.open("wb") as file:
        file.truncate(MAX_SIZE + 1)
    with pytest.raises(FxTextError, match="larger than the limit of 32 MiB"):
        read_fx_file(path)


def test_corrupted_text_is_read_or_refused_with_a_line():
    text = f"""class G(torch.nn.Module):
    def forward(self, L_x_: "f32[s0, 4][4, 1]cpu", k: int = 3, *rest):
        x = L_x_
        y: f32[] = getattr(self.l, "0")(x[slice(1, None)], -2 ** x, at = {{'a': (1-2j)}});  x = None
        y += 1;  z: "Sym(u0)" = y
        return (z, None)
graph():
    %x : [num_users=1] = placeholder[target=x](default=3)
    {NODE}(args = ([%x], slice(1, x, None), a,b), kwargs = {{k: {{a: -inf}}}})
    return y"""
    rng = random.Random(0)
    refused = 0
    for _ in range(1000):
        start = rng.randrange(len(text))
        corrupted = text[:start] + rng.choice("()[]{}'\"\\\n\0:;,=%#.* x") + text[start + rng.randrange(6) :]
        try:
            parse_fx_graphs(corrupted)
        except FxTextError as error:
            assert 1 <= error.line <= corrupted.count("\n") + 1
            refused += 1
    assert 100 < refused < 900
