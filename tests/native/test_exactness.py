"""What the promise keeps to the bit, in kernels that are fused, reordered in memory or divided among threads."""

import functools

import numpy as np
import pytest

from sot.backends import native
from sot.backends import numpy as numpy_backend
from tests.frontend.differential import agree
from tests.native.test_kernels import calls_of, compiled
from tests.ops.harness import Case, Fate, Sizes
from tests.ops.samples import laid_out


def factors(shape, dtype, layout):
    def make():
        rng = np.random.default_rng(0)
        x = laid_out(np.exp(rng.normal(0, 0.01, shape)).astype(dtype), layout)
        return {"x": x, "m": rng.random(shape) < 0.7}

    return make


@pytest.mark.parametrize(
    "source",
    [
        "x.prod(), x.T.copy().prod(), np.asfortranarray(x).prod(), (x * 1).T.prod((0, 2)), x[m].prod()",
        "x.prod(0), x.prod(-1), x.transpose(1, 0, 2).copy().prod((0, 1)), x.prod(where=m), x.T.cumprod()",
        "x.prod(initial=0.3), x.prod(1, initial=3), np.nanprod(x[::-1].T.copy())",
    ],
)
@pytest.mark.parametrize(("shape", "layout"), [((3, 4, 5), "rotated"), ((40, 70, 61), "C")])
def test_products_keep_numpys_order(source, shape, layout):
    make = factors(shape, "f8", layout)
    assert compiled(source, make()).compare(make, exact=True) in (Fate.PRIMITIVES, Fate.CALL_OUT)


@pytest.mark.parametrize("layout", ["C", "F", "strided"])
def test_float16_rounds_where_numpy_does(layout):
    make = factors((5, 3000, 3), "f2", layout)
    source = "x.prod(0), x.prod(2), x.prod((0, 2)), x.prod(), x.sum(1), x.sum(1, initial=1), x.prod(1, where=m)"
    assert compiled(source, make()).compare(make, exact=True) is Fate.CALL_OUT


@pytest.mark.parametrize(
    "source",
    [
        "a.copy(), a.T.copy(), np.concatenate([a, b]), np.roll(a, 1, 1), np.repeat(a, 2), a[[2, 0]], a[b]",
        "np.where(b, a, ~a), np.where(a, True, b), np.pad(a, 1), np.tril(a), a.astype(bool)",
        "a[1:] = b[:-1]; b[:, [0, 2]] = a[:, :2]; a[0, 0] = b[1, 1]; np.copyto(b, a, where=b)",
        "a & b, a ^ b, a == b, a.sum(), a.argmax(1), a.max(0), a * 1, a[0].cumsum(), a[0] @ b[0]",
    ],
)
def test_bools_keep_their_bytes_where_they_are_only_moved(source):
    def make():
        a, b = np.random.default_rng(0).choice(np.array([0, 0, 1, 2, 255], np.uint8), (2, 37, 70)).view(bool)
        return {"a": a.copy(), "b": b.copy()}

    assert compiled(source, make()).compare(make, exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize(
    "source",
    [
        'np.einsum("ij,ij->i", x - y, x)',
        'np.einsum("ij,ij->ij", x, y) + 1',
        'np.einsum("ij,kj", x, y), np.sqrt(y)',
        "np.vdot(np.sqrt(x), y), np.convolve(x[0] / y[0], [2.0, 3.0], 'valid')",
        'm = y != 1; np.einsum("i,i->i", x[m], y[m]).max()',
        "np.histogram(np.arange(x.size) / 2, 2, (0, 2), weights=(x - y).ravel())[0]",
    ],
)
@pytest.mark.parametrize("shape", [(2, 2), (300, 700)])
def test_only_the_operations_that_warn_in_numpy_do(source, shape):
    def filled(first, second):
        return lambda: {"x": np.full(shape, first), "y": np.full(shape, second)}

    case = compiled(source, filled(1.0, 1.0)(), Sizes.CONSTANT)
    assert not calls_of(case.run)
    for pair in ((1e300, -1e300), (np.inf, 0.0), (np.inf, np.inf), (-1.0, 0.0), (1.7e308, -1.7e308)):
        assert case.compare(filled(*pair)) is Fate.PRIMITIVES, pair


def test_a_quiet_operation_in_a_loop_hides_only_its_own_flags():
    def run(x, y):
        total = 0.0
        for row, weight in zip(x, y, strict=True):
            total += np.minimum(np.vdot(row, row), 1) / weight
        return total

    large = np.full((20, 3), 1e200)
    agree(run, (large, np.ones(20)), (large, np.zeros(20)), backend="native")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("size", "sizes"), [(2, Sizes.CONSTANT), (11, Sizes.CONSTANT), (7, Sizes.GUARDED)])
def test_a_product_that_joins_a_nan_warns_only_if_numpy_does(size, sizes, dtype):
    def starting_with_nan(last):
        return {"x": np.array([np.nan, *[1] * (size - 2), last], dtype), "y": np.zeros(size, dtype)}

    case = compiled("x @ y, np.linalg.norm(x), np.linalg.norm(x[:, None])", starting_with_nan(1), sizes)
    for last in (np.inf, np.finfo(dtype).max):
        assert case.compare(functools.partial(starting_with_nan, last)) is Fate.PRIMITIVES
    with pytest.warns(RuntimeWarning, match="invalid value"):
        case.call({"x": np.full(size, np.inf, dtype), "y": np.zeros(size, dtype)})


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_ties_between_zeros_go_as_in_numpy(dtype):
    def make():
        x, y = np.random.default_rng(0).choice(np.array([0.0, -0.0, 1, np.nan], dtype), (2, 70))
        return {"x": x, "y": y}

    source = "np.maximum(x, y), np.minimum(x, y), np.minimum(x, 0), np.clip(x, y, 1), np.clip(x, -1, 0)"
    assert compiled(source, make()).compare(make, exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize("backend", [native, numpy_backend])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    "source",
    [
        "np.maximum.at(x, i, v)",
        "np.minimum.at(x, i.reshape(2, 2), v[0])",
        "np.maximum.at(x, i, v[0])",
        "np.minimum.at(x.reshape(2, 2), (i // 2, i % 2), v)",
        "np.fmax.at(x, i, v)",
    ],
)
def test_at_warns_of_a_nan_where_numpy_does(source, dtype, backend):
    def make(stored, given):
        x, v = np.array([stored, -0.0, np.inf, 1], dtype), np.array([given, -0.0, 2, -np.inf], dtype)
        return {"x": x, "i": np.array([0, 1, 2, 2]), "v": v}

    case = Case(source, make(1, 1), Sizes.CONSTANT, backend.compile_graph)
    for pair in ((1, 2), (np.nan, 1), (1, np.nan)):
        assert case.compare(functools.partial(make, *pair), exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize(
    "source",
    [
        "x.sum(initial=-0.0), x.sum(0, initial=z), x.sum(1, where=x != 0, initial=-0.0), x[:0].sum(initial=-0.0)",
        "x.sum(initial=0.0), x.sum(), x[0] @ y[0], np.dot(x[0], y[0]), np.dot(x[:, :1], y[:1]), x[0, :1] @ y[0, :1]",
        "np.dot(x[0, :1], y[0, :1]), np.inner(x[:1, :1], y[0, :1]), x[:1, :1].dot(y[:1, :1])",
    ],
)
def test_totals_of_negative_zeros_have_numpys_sign(source, dtype):
    def make():
        return {"x": -np.zeros((3, 9), dtype), "y": np.ones((3, 9), dtype), "z": -0.0}

    assert compiled(source, make()).compare(make, exact=True) in (Fate.PRIMITIVES, Fate.CALL_OUT)
