"""Products with SciPy's compressed matrices add their terms in SciPy's order, with no Python on the usual inputs."""

import numpy as np
import pytest
import scipy.sparse as sp

import sot
from sot.backends.native import jit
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
