"""A stored case is data: nothing in it runs, and it reaches no file."""

import ast
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphrift.cases.eager.graph import Graph, Node, Region
from graphrift.cases.stored import KINDS, load_case
from graphrift.fxtext.graph import Ref
from graphrift.generators import GENERATORS
from graphrift.generators.builder import Target
from graphrift.ir.types import Invalid
from graphrift.ops.choices import SeededChoices
from graphrift.triage.store import read_files, read_finding

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"
STORED = {folder.name: (read_finding(folder).case_kind, folder) for folder in FIXTURES.glob("*/findings/*")}
PAYLOADS = ['x""" + planted() + """', "x' + planted() + '", "x = planted(); y", "x[planted()]", "x.planted"]


def generated(name, dialect, seed=0):
    case = GENERATORS[name].generate(SeededChoices(name, seed), Target(dialect))
    return case.kind, dict(case.files())


def strings(form):
    if isinstance(form, dict):
        return {*form, *strings(list(form.values()))}
    if isinstance(form, list):
        return {text for item in form for text in strings(item)}
    return {form} if isinstance(form, str) else set()


def examples():
    yield from ((kind, read_files(folder)) for kind, folder in STORED.values())
    yield generated("fx-edit", "torch")
    for dialect in ("onnx", "torch", "tf"):
        yield generated("random", dialect)


def test_every_kind_that_is_data_has_an_example():
    assert {kind for kind, _ in examples()} >= KINDS.keys() - {"script"}


def test_no_string_of_any_kind_becomes_code():
    refused = 0
    for kind, files in examples():
        text = files["case.json"].decode()
        for old in sorted(strings(json.loads(text))):
            for payload in PAYLOADS:
                changed = text.replace(json.dumps(old), json.dumps(payload)).encode()
                try:
                    program = load_case(kind, files | {"case.json": changed}).program()
                except (Invalid, KeyError):
                    refused += 1
                    continue
                tree = ast.parse("\n".join([program.source, *(step.code for step in program.preparation)]))
                names = {getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(tree)}
                assert "planted" not in names or (kind, payload) == ("fx-edit", "x.planted"), (kind, old)
    assert refused > 1000


def test_what_the_generators_make_can_be_stored():
    for name in ("random", "fx-edit", "gradient", "writes", "detection", "dynamic-where"):
        for dialect in GENERATORS[name].dialects:
            kind, files = generated(name, dialect)
            assert load_case(kind, files).feeds


def with_graph(name, **changes):
    kind, folder = STORED[name]
    files = read_files(folder)
    return load_case(kind, files | replace(Graph.load(files), **changes).files())


def test_an_eager_graph_cannot_name_one_of_pythons_functions():
    graph = Graph.load(read_files(STORED["acme-torch-70953eee"][1]))
    call = Node(graph.outputs[0], "torch.add", (Ref("eval"), "1"))
    with pytest.raises(Invalid, match="reads 'eval', which is not defined"):
        with_graph("acme-torch-70953eee", nodes=[call])


@pytest.mark.parametrize(
    "text",
    [
        'node {\n  op: "WriteFile"\n}',
        'node { op: "WriteFile" }',
        'node {\n  op: "Write" "File"\n}',
        'node {\n  op: "Write\\106ile"\n}',
        'node {\n  op: "MergeV2Checkpoints"\n}',
        'func {\n  attr {\n  }\n  name: "ReadFile"\n}',
    ],
)
def test_a_subgraph_cannot_hide_an_operator_that_reaches_out(text):
    harmless = 'node {\n  name: "Save_total"\n  op: "Abs"\n}\n'
    with_graph("acme-tf-14650326", regions={"part": Region(harmless, [], [], [])})
    with pytest.raises(Invalid, match=r"not allowed|did not write"):
        with_graph("acme-tf-14650326", regions={"part": Region(text, [], [], ["tf.raw_ops.Abs"])})


def test_a_call_cannot_name_an_operator_that_reaches_out():
    call = Node("y", "tf.raw_ops.PartitionedCall", (), {"f": "WriteFile"})
    with pytest.raises(Invalid, match="'WriteFile' is not allowed"):
        with_graph("acme-tf-14650326", nodes=[call], outputs=["y"])


def test_an_onnx_model_cannot_name_a_file():
    files = read_files(STORED["plugin-py-tanh-as-relu-6c4f11c8"][1])
    model, weight = onnx.load_from_string(files["case.onnx"]), onnx.numpy_helper.from_array(np.ones(2), "w")
    onnx.external_data_helper.set_external_data(weight, ".env")
    model.graph.initializer.append(weight)
    with pytest.raises(Invalid, match="'w' is in another file"):
        load_case("onnx", files | {"case.onnx": model.SerializeToString()})
