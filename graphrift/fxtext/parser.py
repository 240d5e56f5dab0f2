"""Finds the graphs in a text, and hands each statement to the reader of its form.

Text between graphs is skipped. Inside a graph every line must be understood, so that no node is lost
silently. Indentation is never needed.
"""

import re
import warnings

from graphrift.fxtext import brackets, graph_form
from graphrift.fxtext.annotation import DTYPE
from graphrift.fxtext.code_form import CodeReader
from graphrift.fxtext.errors import (
    MAX_DEPTH,
    MAX_SIZE,
    MAX_STATEMENT,
    TOO_DEEP,
    FxTextError,
    Unreadable,
    excerpt,
)
from graphrift.fxtext.graph import FxGraph
from graphrift.fxtext.open_graph import OpenGraph
from graphrift.fxtext.paste import Line, clean_lines

# TORCH_LOGS puts a file name before the class.
_CLASS = re.compile(r"(?:[^#=]{1,500}\s)?class\s+([^\s(]+)\s*\([\w.]*Module\)\s*:")
_HEADER = re.compile(r"def\s+forward\s*\(|graph\(\s*\)\s*:$")
_FUNCTION = re.compile(r"def\s++\w++\s*+\(")
_BANNER = re.compile(r"ExportedProgram:|TRACED GRAPH|Graph signature:|={5} ")
_ELISION = re.compile(r"[\[(<]?(?:\.{3,}|\u2026)[\])>]?$")
_GRAPH_NODE = re.compile(r"%\w+\s*:")
_ASSIGNMENT = re.compile(
    r"""[^\W\d]\w*+\s*+ (?: :\s*+ (?: "[^"]*" | [\w.]++ (?:[\[(][^=]*+)? ) | \[[^=]*+ | ,[\w\s,]*+ )?
        \s*+ [-+*/%@&|^<>]{0,2} =(?!=)""",
    re.VERBOSE,
)
# What sets a line of FX apart from any other Python.
_SURELY_FX = re.compile(rf"""^\w+\s*:\s*["']?(?:{DTYPE}\[|Sym\()|=\s*torch\.ops\.|;\s*\w+ = """)


def parse_fx_text(text: str) -> FxGraph:
    """The graph printed in `text`, with its nested graphs in `subgraphs`.

    Raises `FxTextError` if the text cannot be read, or holds several unrelated graphs.
    """
    first, *others = parse_fx_graphs(text)
    if others:
        cause = f"a second graph starts here, after the one at line {first.line}; give one graph at a time"
        raise FxTextError(cause, others[0].line)
    return first


def parse_fx_graphs(text: str) -> tuple[FxGraph, ...]:
    """Every outermost graph in `text`, such as the forward and backward graphs of a log. At least one.

    A graph that several ranks printed counts once.
    """
    if len(text) > MAX_SIZE:
        raise FxTextError(f"the text is longer than the limit of {MAX_SIZE:,} characters")
    with warnings.catch_warnings():
        # Python's parser warns about the style of what it reads, such as an unknown escape in a string.
        warnings.simplefilter("ignore")
        streams = clean_lines(text)
        lines = [line for stream in streams for line in stream]
        # Assignments with no sign of FX count as a graph only where the text offers nothing better.
        any_code_counts = not any(
            _HEADER.match(line.text) or _GRAPH_NODE.match(line.text) or _SURELY_FX.search(line.text)
            for line in lines
        )
        graphs = _distinct([_Parser(stream, any_code_counts).parse() for stream in streams])
    if graphs:
        return graphs
    advice = "expected the output of print_readable(), gm.code, str(graph) or a printed ExportedProgram"
    if first := next((line for line in lines if not line.fence), None):
        raise FxTextError(f"no FX graph in the text from {excerpt(first.text)} on; {advice}", first.number)
    raise FxTextError(f"the text is empty or holds only comments; {advice}")


def _distinct(streams: list[list[OpenGraph]]) -> tuple[FxGraph, ...]:
    graphs: list[FxGraph] = []
    seen: set[str] = set()
    for drafts in streams:
        own = [draft.finish() for draft in drafts]
        keys = [_content(graph) if len(streams) > 1 else "" for graph in own]
        graphs += [graph for graph, key in zip(own, keys) if key not in seen]
        seen.update(keys)
    return tuple(sorted(graphs, key=lambda graph: graph.line))


def _content(graph: FxGraph) -> str:
    """All but its place in the text and its device, which is another on each rank."""
    nodes = [
        (
            (node.name, node.op, node.args, {**node.kwargs, "device": None}),
            (note.dtype, note.shape, note.strides, note.symbol) if (note := node.annotation) else None,
        )
        for node in (*graph.placeholders, *graph.nodes, *filter(None, [graph.output]))
    ]
    return repr((nodes, graph.elided, list(map(_content, graph.subgraphs.values()))))


class _Parser:
    def __init__(self, lines: list[Line], any_code_counts: bool) -> None:
        self._lines = lines
        self._next = 0
        self._graphs: list[OpenGraph] = []
        self._ancestors: list[OpenGraph] = []
        self._title = ""  # from a log's `===== Forward graph 0 =====`, which says more than the class does
        self._class: tuple[str, int] | None = None  # the name and indentation of a class awaiting its graph
        self._any_code_counts = any_code_counts

    def parse(self) -> list[OpenGraph]:
        while line := self._peek():
            if _HEADER.match(line.text) or _GRAPH_NODE.match(line.text) or self._heads_a_graph(line):
                self._read_graph(line)
            elif _ASSIGNMENT.match(line.text):
                self._read_or_skip_assignments(line)
            else:
                self._next += 1
                if found := _CLASS.match(line.text):
                    self._class = found[1], line.indent
                elif _BANNER.match(line.text):
                    self._ancestors.clear()
                    self._title = line.text.strip("= ") if line.text.startswith("=") else ""
        if self._any_code_counts:
            return [draft for draft in self._graphs if any(node.kind != "value" for node in draft.nodes)]
        return self._graphs

    def _peek(self) -> Line | None:
        return self._lines[self._next] if self._next < len(self._lines) else None

    def _peek_in_graph(self) -> Line | None:
        """The next line, unless it starts something else, as it does after a graph whose end was cut off."""
        line = self._peek()
        starts = (_CLASS, _HEADER, _FUNCTION, _BANNER)
        if line is None or line.fence or any(start.match(line.text) for start in starts):
            return None
        return line

    def _heads_a_graph(self, line: Line) -> bool:
        """A function that is not named `forward` is a graph only if its body looks like one."""
        if not _FUNCTION.match(line.text):
            return False
        start = self._next
        try:
            self._take_statement()
            return self._assignments_are_a_graph()
        except Unreadable:
            return False
        finally:
            self._next = start

    def _assignments_are_a_graph(self) -> bool:
        """Moves on through a run of assignments until one says so."""
        while (line := self._peek()) and _ASSIGNMENT.match(line.text):
            if self._any_code_counts or _SURELY_FX.search(line.text):
                return True
            self._next += 1
        return False

    def _read_or_skip_assignments(self, first: Line) -> None:
        """Reads a run of assignments as a graph that lost its header, if it looks like one."""
        start = self._next
        if self._assignments_are_a_graph():
            self._next = start
            self._read_graph(first)

    def _read_graph(self, first: Line) -> None:
        line = first
        try:
            draft = self._open_graph(first)
            code = CodeReader(draft)
            if _HEADER.match(first.text) or _FUNCTION.match(first.text):
                header = self._take_statement()
                if header.startswith("def"):
                    code.read_header(header, first.number)
            while draft.output is None and (following := self._peek_in_graph()):
                line = following
                if line.text.startswith("%"):
                    graph_form.read_node(draft, self._take_graph_node(), line.number)
                elif line.text == '"""':
                    self._skip_metadata()
                elif _ELISION.match(line.text):
                    draft.elided = True
                    self._next += 1
                else:
                    code.read(self._take_statement(), line.number)
        except Unreadable as cause:
            raise FxTextError(str(cause), line.number) from None

    def _open_graph(self, first: Line) -> OpenGraph:
        declared, self._class = self._class, None
        draft = (
            OpenGraph(declared[0], first.number, declared[1])
            if declared
            else OpenGraph("graph", first.number)
        )
        parents = self._ancestors if declared else []
        while parents and not _can_own(parents[-1], draft):
            parents.pop()
        if len(parents) > MAX_DEPTH:
            raise Unreadable(f"graphs are {TOO_DEEP}")
        if parents:
            parents[-1].subgraphs[draft.name] = draft
        else:
            draft.name, self._title = self._title or draft.name, ""
            self._graphs.append(draft)
        self._ancestors = [*parents, draft]
        return draft

    def _take(self, length_so_far: int) -> str:
        text = self._lines[self._next].text
        self._next += 1
        if length_so_far + len(text) > MAX_STATEMENT:
            raise Unreadable(f"the statement is longer than the limit of {MAX_STATEMENT:,} characters")
        return text

    def _take_statement(self) -> str:
        """One logical line of code: it goes on while a bracket is open, or after a backslash."""
        opened: list[str] = []
        pieces, length = [], 0
        while True:
            piece = brackets.strip_comment(self._take(length), opened)
            pieces.append(piece.removesuffix("\\"))
            length += len(piece)
            goes_on = opened or piece.endswith(("\\", "="))
            if not goes_on or not self._peek_in_graph():
                break
        if opened:
            raise Unreadable(f"'{opened[-1]}' is never closed; is the text cut off?")
        return " ".join(pieces)

    def _take_graph_node(self) -> str:
        """One node of `str(graph)`, joined up again if it was wrapped."""
        pieces = [self._take(0)]
        length = len(pieces[0])
        if not graph_form.is_whole(pieces[0]):
            while not pieces[-1].endswith("})") and (line := self._peek_in_graph()):
                if _GRAPH_NODE.match(line.text) or line.text.startswith("return"):
                    break
                pieces.append(self._take(length))
                length += len(line.text)
        return " ".join(pieces)

    def _skip_metadata(self) -> None:
        """Skips the triple-quoted block that FX_GRAPH_SHOW_META=1 prints before each node."""
        self._next += 1
        while line := self._peek():
            self._next += 1
            if line.text == '"""':
                return
        raise Unreadable('the quote """ is never closed')


def _can_own(parent: OpenGraph, child: OpenGraph) -> bool:
    """Where indentation was lost, a graph belongs to the nearest one that uses it and lacks it."""
    if child.name in parent.subgraphs:
        return False
    flat = child.indent == parent.indent <= 1  # a log prefix leaves one space behind
    return child.indent > parent.indent or (flat and child.name in parent.members)
