"""Small cases on hard values, and the passes that they are tried on."""

from pathlib import Path

import numpy as np

from graphrift.extensions.loading import Extensions, pass_routes
from graphrift.extensions.user_file import UserFile
from graphrift.generators.builder import Builder, Target
from graphrift.numerics.standard import STRICT
from graphrift.ops.choices import SeededChoices
from graphrift.oracles.compare import Reference

NAN, INF = np.nan, np.inf


def hard(build, *values, dtype="float32", dialect="onnx"):
    """The graph is built on ordinary values, and then called with these."""
    arrays = [np.array(each, dtype) if isinstance(each, list) else each for each in values]
    g = Builder(SeededChoices(0), Target(dialect), symbolic=False, style={})
    inputs = [
        g.feeding([np.arange(1, a.size + 1, dtype=a.dtype).reshape(a.shape)], a.dtype.name, a.shape)
        for a in arrays
    ]
    case = g.finish(build(g, *inputs))
    return case.with_feeds([{value.name: array for value, array in zip(inputs, arrays)}])


def accepts(case, output, standard=STRICT):
    expected, *inputs = case.expected()[0]
    return not Reference(case).compare([[np.array(output, expected.dtype), *inputs]], 32, standard).mismatch


def op(name, **attrs):
    return lambda g, *operands: g.apply(name, *operands, **attrs)


def rewriting(name):
    [route] = pass_routes(Extensions((UserFile.read(str(Path(__file__).with_name("rewrites.py")), name),)))
    return route
