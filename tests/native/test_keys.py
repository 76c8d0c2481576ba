"""Compiled code is found by the text of the traced graph, so graphs that differ must have texts that differ."""

import numpy as np
import pytest

import sot
from sot.ir.serialiser import Serialised

X = np.arange(12.0).reshape(3, 4)


def key(source, x):
    def backend(graph):
        texts.append(Serialised(graph).text)
        return compile_graph(graph)

    texts, compile_graph = [], sot.backends.numpy.compile_graph
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sot.backends.numpy, "compile_graph", backend)
        sot.symbolic_translate(eval(f"lambda x: {source}", {"np": np}), backend="numpy", fullgraph=True)(x)
    (text,) = texts
    return text


def test_the_same_code_has_the_same_key():
    assert key("np.interp(x, x[0], x[1]).sum()", X) == key("np.interp(x, x[0], x[1]).sum()", X + 1)


def test_every_difference_shows_in_the_key():
    sources = ["x + 0.0", "x + -0.0", "x + 1", "x + np.float32(1)", "x - 1", "x.sum(0)", "x.sum(1)", "x.max(0)"]
    sources += ["x[1:] * 2", "x[:-1] * 2", "np.sin(x)", "np.cos(x)", "x.astype('i4')", "x.astype('u4')"]
    keys = [key(source, X) for source in sources]
    keys += [key("x + 1", x) for x in (X.astype("f4"), X.T, X[0], X[:, ::2])]
    assert len(set(keys)) == len(keys)
