"""Products with SciPy's compressed matrices add their terms in SciPy's order, with no Python on the usual inputs."""

import sys
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

import sot
from sot.backends import native
from sot.backends.native import jit
from sot.primitives.lowered import ProductRows
from tests.frontend.differential import observe
from tests.ops.native_calls import function_of, python_calls

ROUNDING = 0 if jit.host().is_x86 else 64  # Elsewhere SciPy's compiler fuses each product with its sum.


def dense(*shape, dtype="f8"):
    parts = 10 * np.random.default_rng(0).random((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def matrix(rows, columns, cls=sp.csr_array, dtype="f8"):
    kept = np.random.default_rng(1).random((rows, columns)) < 0.3
    kept[::7] = False
    return cls(dense(rows, columns, dtype=dtype) * kept)


def banded(side, bands, dtype="f8"):
    """The diagonals wrap round, and some elements are missing."""
    rows, offsets = np.divmod(np.arange(side * bands), bands)
    entries = np.stack([dense(side * bands), rows, (rows + 5 * offsets - 3) % side])[:, np.arange(len(rows)) % 401 > 0]
    return sp.csr_array((entries[0].astype(dtype), tuple(entries[1:].astype(int))), shape=(side, side))


def assert_same(translated, function, *args):
    assert observe(lambda: translated(*args), (), ROUNDING) == observe(lambda: function(*args), (), ROUNDING)


@pytest.mark.parametrize(
    ("source", "a", "x"),
    [
        ("a @ x", matrix(400, 300), dense(300)),
        ("a @ x", banded(3000, 5), dense(3000)),
        ("a @ x", sp.block_diag([banded(90, n, "f4") for n in (3, 7, 2, 9)], "csr"), dense(360)),
        ("x @ a", banded(70, 11).tocsc(), dense(70)),
        ("a.dot(x[::-2])", matrix(9, 20, sp.csc_array, "f4"), dense(40, dtype="f4")),
        ("x @ a", matrix(20, 9, dtype="c16"), dense(20)),
        ("x * a", matrix(20, 9, sp.csc_matrix, "?"), dense(20, dtype="c8")),
        ("a * x", matrix(9, 20, sp.csr_matrix, "i4"), dense(20, dtype="i8")),
        ("a @ x", matrix(90, 70), dense(70, 45, dtype="f4")),
        ("a @ x", matrix(9, 20, sp.csc_array, "c16"), dense(20, 7, dtype="c16")),
    ],
)
def test_agrees_with_scipy_and_calls_no_python(source, a, x):
    function = function_of(source, "a, x")
    assert_same(sot.symbolic_translate(function, fullgraph=True), function, a, x)
    assert python_calls(function, a, x) == 0


def test_a_matrix_that_changes_between_calls():
    def iterate(a, x):
        for _ in range(20):
            x = (a @ x) / 64
        return x

    a, x, translated = matrix(30, 30), dense(30), sot.symbolic_translate(iterate)
    changes = [
        {},
        {"data": a.data[::-1]},
        {"data": np.full(a.nnz, 1e308)},
        {"data": a.data.astype("f4")},
        {"data": a.data * 1j},
        {"data": a.data, "indices": a.indices.astype("i8")},
        {"indptr": a.indptr.astype("i8")},
        vars(matrix(30, 31)),
        vars(matrix(29, 30)),
        vars(sp.csr_array((30, 30))),
    ]
    for change in changes:
        vars(a).update(change)
        assert_same(translated, iterate, a, x)
    assert sot.stats(translated).translations > 0 and sot.stats(translated).fallbacks == 0


def test_sees_writes_to_the_matrix_from_the_same_graph():
    def scaled(a, data, x):
        total = np.zeros(30)
        for _ in range(20):
            total += a @ x
            data *= 0.5
        return total

    ours, theirs, x = matrix(30, 30), matrix(30, 30), dense(30)
    translated = sot.symbolic_translate(scaled, fullgraph=True)
    np.testing.assert_allclose(translated(ours, ours.data, x), scaled(theirs, theirs.data, x), rtol=1e-14)


def _updated(a, x):
    x += a @ x
    return x


def _into_the_matrix(a, x, data):
    data += a @ x
    return data


EPILOGUES = {
    "x @ (a @ x)": (lambda a, x: x @ (a @ x), True),
    "x - 0.5 * (a @ x)": (lambda a, x: x - 0.5 * (a @ x), True),
    "abs(a @ x).max()": (lambda a, x: abs(a @ x).max(), True),
    "a shifted read": (lambda a, x: np.diff(a @ x), False),
    "a write to the vector": (_updated, False),
}


def fusing(function):
    """The translated function, and the list that says of each graph whether it has an epilogue."""
    found = []

    def backend(graph):
        run = native.compile_graph(graph._graph)
        found.append(any(isinstance(node.op, ProductRows) for node in native.describe(run).graph.body.walk()))
        return run

    return sot.symbolic_translate(function, backend=backend), found


@pytest.mark.parametrize("name", EPILOGUES)
def test_the_nest_after_a_product_is_its_epilogue(name):
    (function, is_fused), usual, x = EPILOGUES[name], banded(9001, 5), np.round(dense(9001))
    usual.data = np.round(usual.data)  # Sums of whole numbers are the same in any order.
    translated, found = fusing(function)
    wide, strided = usual.copy(), usual.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    strided.data = np.repeat(strided.data, 2)[::2]
    references = sys.getrefcount(usual.data)
    for a in usual, wide, strided, usual[:-1], usual:
        assert observe(partial(translated, a), (x,)) == observe(partial(function, a), (x,))
    leaked = sys.getrefcount(usual.data) - references
    assert found[0] == is_fused and not leaked


def test_an_epilogue_cannot_write_what_the_matrix_may_hold():
    results = []
    for function in _into_the_matrix, fusing(_into_the_matrix)[0]:
        a = sp.csr_array((np.arange(9000.0), np.arange(9000)[::-1], np.arange(9001)))
        results.append(function(a, np.ones(9000), a.data[::-1]))
    np.testing.assert_array_equal(*results)
