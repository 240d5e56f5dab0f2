"""One graph, damaged as people paste it, must read the same."""

import random
import re
import textwrap

import pytest

from graphrift.fxtext import FxTextError, parse_fx_graphs, parse_fx_text, read_fx_file

CODE = """\
class GraphModule(torch.nn.Module):
    def forward(self, a: "f32[s0, 10][10, 1]cuda:0", b: "f32[10, 784][784, 1]cuda:0"):
        # File: model.py:7 in forward, code: return (a @ b).sum()  # it's (unbalanced
        mm: "f32[s0, 784][784, 1]cuda:0" = torch.ops.aten.mm.default(a, b);  a = b = None
        sum_1: "f32[][]cuda:0" = torch.ops.aten.sum.dim_IntList(mm, [0, 1], keepdim = False)
        return (sum_1, None, mm)
"""
GRAPH = """\
graph():
    %a : [num_users=1] = placeholder[target=a]
    %b : [num_users=1] = placeholder[target=b]
    %mm : [num_users=2] = call_function[target=torch.ops.aten.mm.default](args = (%a, %b), kwargs = {})
    %sum_1 : [num_users=1] = call_function[target=torch.ops.aten.sum.dim_IntList](args = (%mm, [0, 1]), \
kwargs = {keepdim: False})
    return (sum_1, None, mm)
"""
TORCH_LOGS = "V1225 03:38:30.491000 5101 torch/_dynamo/output_graph.py:2835] [0/0] [__graph_code] "
PREFIXES = [
    TORCH_LOGS,
    "[rank3]:" + TORCH_LOGS,
    "    " + TORCH_LOGS,
    "[2023-11-02 10:01:02,345] [0/0_1] torch._dynamo.output_graph.__graph_code: [DEBUG] ",
    "2025-01-02 10:01:02,345 - my.logger - INFO - ",
    "2025-01-02T10:01:02.1234567Z ",
    "INFO:root:",
    "(Worker pid=12) INFO 01-02 10:01:02 [backends.py:41] ",
    "> > ",
    "E       ",
]


def prefixed(text, prefix):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def numbered(text, layout):
    return "\n".join(layout.format(n) + line for n, line in enumerate(text.splitlines(), start=8))


def assert_is_the_graph(graph):
    assert graph.inputs == ("a", "b")
    assert [(node.name, node.op, node.inputs) for node in graph.nodes] == [
        ("mm", "torch.ops.aten.mm.default", ("a", "b")),
        ("sum_1", "torch.ops.aten.sum.dim_IntList", ("mm",)),
    ]
    assert (graph.nodes[1].args[1], graph.nodes[1].kwargs) == ([0, 1], {"keepdim": False})
    assert graph.outputs == ("sum_1", "mm")
    assert graph.complete


DAMAGE = {
    "indentation lost": lambda text: re.sub(r"(?m)^ +", "", text),
    "indented": lambda text: textwrap.indent(text, "\t"),
    "annotations unquoted": lambda text: text.replace('"', ""),
    "curly quotes": lambda text: re.sub(r'"(.*?)"', "\u201c\\1\u201d", text),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0"),
    "CRLF and BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "double spaced": lambda text: text.replace("\n", " \n\n"),
    "colours": lambda text: prefixed(text.replace("None", "\x1b[34mNone\x1b[0m"), "\x1b[2m"),
    "wrapped": lambda text: re.sub(r", (?=[bk%N\[])", ",\n", text),
    "fence and prose": lambda text: f"It's odd (see:\n\n```python\n{text}```\nwhy = is this slow?\n",
    "fence on the code's lines": lambda text: f"```{text.strip()}```",
    "after other code": lambda text: f"```\ngm = trace(m)\nprint(gm)\n```\nprints\n```\n{text}```",
    "string literal": repr,
    "line numbers": lambda text: numbered(text, "{:4}  "),
    "unknown logger": lambda text: numbered(text, "<job-7|step {}> "),
}


@pytest.mark.parametrize("text", [CODE, GRAPH], ids=["code", "graph"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_text(text, damage):
    assert_is_the_graph(parse_fx_text(DAMAGE[damage](text)))


@pytest.mark.parametrize("prefix", PREFIXES)
def test_log_prefixes(prefix):
    assert_is_the_graph(parse_fx_text(prefixed(CODE, prefix)))
    body = parse_fx_text(prefixed(CODE.split("\n", 2)[2], prefix))
    assert ([node.name for node in body.nodes], body.undefined) == (["mm", "sum_1"], ("a", "b"))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_file_encodings(tmp_path, encoding):
    path = tmp_path / "graph.txt"
    path.write_bytes(CODE.replace("model.py", "modèle.py").replace("\n", "\r\n").encode(encoding))
    assert_is_the_graph(read_fx_file(path))


def test_lines_are_numbered_as_in_the_original_text():
    graph = parse_fx_text("Look:\r\n\x0c\r\n```\r\n" + prefixed(CODE, TORCH_LOGS))
    assert [node.line for node in (*graph.placeholders, *graph.nodes, graph.output)] == [5, 5, 7, 8, 9]


def test_padded_row_that_almost_has_the_learned_prefix_does_not_stall():
    almost = ("1" + " " * 200) * 8
    assert_is_the_graph(parse_fx_text(almost + "\n" + prefixed(CODE, "1 2 3 4 5 6 7 8 9 ")))


def test_log_with_several_graphs():
    log = "".join(
        f"TRACED GRAPH\n ===== {title} graph 0 =====\n <eval_with_key>.2 {CODE}\naot_config id: 0, x=Meta(\n"
        for title in ("Forward", "Backward")
    )
    graphs = parse_fx_graphs(prefixed(log, TORCH_LOGS))
    assert [graph.name for graph in graphs] == ["Forward graph 0", "Backward graph 0"]
    for graph in graphs:
        assert_is_the_graph(graph)
    with pytest.raises(FxTextError, match="line 14: a second graph starts here, after the one at line 4"):
        parse_fx_text(log)


def test_logged_graph_keeps_its_subgraph():
    nested = textwrap.indent(CODE.replace("GraphModule", "branch"), "    ")
    graph = parse_fx_text(prefixed(f" /lib/fx/_lazy_graph_module.py {CODE}\n{nested}", TORCH_LOGS))
    assert_is_the_graph(graph.subgraphs["branch"])


def test_graph_whose_top_was_cut_off_is_not_hidden_by_a_later_one():
    cut, whole = parse_fx_graphs(f"w = self.w\ny = x + w;  x = w = None\nreturn y\n{CODE}")
    assert ([node.name for node in cut.nodes], cut.undefined) == (["w", "y"], ("x",))
    assert_is_the_graph(whole)


@pytest.mark.parametrize(
    "text",
    [
        CODE.replace("        return (sum_1, None, mm)\n", ""),
        CODE.replace("        return", "        ...\n        return"),
        CODE.replace("(a, b)", "(a, c)"),
    ],
    ids=["no return", "elision", "undefined name"],
)
def test_partial_graph_is_read_but_not_complete(text):
    graph = parse_fx_text(text)
    assert len(graph.nodes) == 2
    assert not graph.complete


RANKS = [
    "[rank{0}]:" + TORCH_LOGS,
    TORCH_LOGS.replace("5101", "510{0}"),
    "(Worker pid=7{0}) ",
    "[default{0}]:",
    "[1,{0}]<stderr>:",
]


def interleaved(prefix, texts, seed):
    rows = [[prefix.format(rank) + row for row in text.splitlines()] for rank, text in enumerate(texts)]
    turns = [rank for rank, own in enumerate(rows) for _ in own]
    random.Random(seed).shuffle(turns)
    return "\n".join(rows[rank].pop(0) for rank in turns)


@pytest.mark.parametrize("prefix", RANKS)
@pytest.mark.parametrize("text", [CODE, GRAPH], ids=["code", "graph"])
def test_ranks_that_print_one_graph_give_one_however_their_lines_mix(prefix, text):
    texts = [text.replace("cuda:0", f"cuda:{rank}") for rank in range(3)]
    for seed in range(10):
        graph = parse_fx_text(interleaved(prefix, texts, seed))
        assert (graph.inputs, [node.name for node in graph.nodes]) == (("a", "b"), ["mm", "sum_1"])
        assert graph.complete


@pytest.mark.parametrize(("old", "new"), [("[0, 1]", "[0]"), ("784", "392"), ("aten.mm", "aten.mul")])
def test_ranks_whose_graphs_differ_keep_each(old, new):
    graphs = parse_fx_graphs(interleaved(RANKS[0], [CODE, CODE.replace(old, new), CODE], 0))
    assert [len(graph.nodes) for graph in graphs] == [2, 2]


@pytest.mark.parametrize("prefix", ["", "app-1 | "])
@pytest.mark.parametrize("header", ["def gradient(self, upstream):", "def gradient(\n  upstream,\n):"])
def test_a_function_of_another_name_keeps_its_parameters(header, prefix):
    text = f'{header}\n  halved: "f32[4, 6]" = torch.ops.aten.mul.Tensor(upstream, 0.5)\n  return halved'
    graph = parse_fx_text(textwrap.indent(text, prefix))
    assert (graph.inputs, graph.undefined, graph.outputs) == (("upstream",), (), ("halved",))


def test_other_functions_around_a_graph_are_skipped():
    text = f"def helper(size):\n    half = size // 2\n    return half\n{CODE}def main():\n    run()\n"
    assert parse_fx_text(text).inputs == ("a", "b")
