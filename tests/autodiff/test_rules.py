"""Each rule against central differences, to second order, and the conventions at kinks against PyTorch."""

import inspect
import math
import operator

import numpy as np
import pytest
import scipy.fft
import scipy.linalg as sl
import scipy.ndimage
import scipy.sparse
import scipy.special as sp
from numpy import linalg as la
from numpy.lib.stride_tricks import sliding_window_view

import sot
from sot import primitives as p
from sot.autodiff import accesses
from sot.autodiff.rules.elementwise import PARTIALS, partials_of_number
from sot.autodiff.rules.registry import DERIVATIVES
from sot.autodiff.rules.special import special_partials
from sot.ops.scalar_math.python import rules
from sot.primitives.windows import ArgMaxPool2d
from tests.autodiff.checks import by_name, check, data, sampled, weighted

INDEX = np.array([2, 0, 2, -1])
SPARSE = scipy.sparse.random(4, 4, 0.6, "csr", random_state=0)
UFUNCS = sorted({f for f in vars(np).values() if isinstance(f, np.ufunc)}, key=lambda f: f.__name__)
REAL_UFUNCS = [f for f in UFUNCS if not f.signature and f.nout == 1 and "d" * f.nin + "->d" in f.types]
NUMBERS = {
    (f, types)
    for (f, types), rule in rules.RULES.items()
    if rule.result in (float, complex) and {float, complex} & {*types}
}


def spd(x):
    return x + 3 * np.eye(4)


def z(x):
    return x + 1j * x[::-1] ** 2


def written(write):
    def function(x):
        y = np.sin(x)
        write(y, x)
        return y * y

    return function


ARRAYS = {
    "views": lambda x: (x.T[::-1, 1:], x.reshape(2, 8)[1], x[None, :, 2], np.diagonal(x) ** 2, x.T.ravel()),
    "broadcast": lambda x: (np.broadcast_to(x[0], (3, 4))[1:] * x[:2], x[:, :1] * x[1] * x[2, 2]),
    "windows": lambda x: sliding_window_view(x, (2, 3)) ** 2,
    "gather": lambda x: (x[INDEX] ** 2, x[INDEX, INDEX], x[:, INDEX]),
    "mask": lambda x: (x[x > 0.5] ** 2, x[x[:, 0] > 0.5]),
    "join": lambda x: (np.concatenate([x, np.ones((1, 4)), x**2]), np.array([x[0, 0], 1.0, x[1, 1] ** 2])),
    "sums": lambda x: (x.sum(0) ** 2, x.mean(1, keepdims=True) * x, x.std(), x.cumsum(1) ** 2),
    "products": lambda x: (x.prod(), x.prod(0), np.where(x > 0.8, 0, x).prod(1), x.cumprod(1)),
    "extremes": lambda x: (x.max() ** 2, x.min(1), np.maximum.accumulate(x, 1), x.clip(0.4, x[0, 0])),
    "logaddexp": lambda x: np.logaddexp.accumulate(x),
    "matmul": lambda x: (x @ x, x[0] @ x, x @ x[0], x[0] @ x[1]),
    "stacks": lambda x: (
        x.reshape(2, 2, 4) @ x,
        x @ x.reshape(2, 4, 2),
        x[0] @ x.reshape(2, 4, 2),
        x.reshape(2, 2, 4) @ x[0],
    ),
    "einsum": lambda x: (np.einsum("ij,kj,k->i", x, x, x[0]), np.trace(x @ x), np.outer(x[0], x[1])),
    "complex": lambda x: (
        np.exp(z(x)) / z(x.T),
        abs(z(x)),
        z(x) @ z(x).conj(),
        np.angle(z(x)),
        z(x).imag,
        np.sign(z(x)),
    ),
    "pairs": lambda x: x.view(complex) ** 2,
    "assign": written(lambda y, x: operator.setitem(y, np.s_[1:], y[:-1] * x[0])),
    "repeats": written(lambda y, x: operator.setitem(y, INDEX, x)),
    "place": written(lambda y, x: operator.setitem(y, x > 0.5, x[x > 0.5] ** 2)),
    "fill": written(lambda y, x: operator.setitem(y, x > 0.5, x[0, 0])),
    "where=": written(lambda y, x: np.multiply(y, x, out=y, where=x > 0.5)),
    "add.at": written(lambda y, x: np.add.at(y, INDEX, x)),
    "maximum.at": written(lambda y, x: np.maximum.at(y, INDEX, x)),
    "fill_diagonal": written(lambda y, x: np.fill_diagonal(y, x[0])),
    "sort in place": written(lambda y, x: y.sort(0)),
}
CALLS = {
    "solve": lambda x: (la.solve(spd(x), x[0]), la.solve(spd(z(x)), x), la.solve(spd(x)[None], x[0])),
    "scipy solve": lambda x: (sl.solve(spd(x), x[0]), sl.solve(spd(x), x, assume_a="pos")),
    "inv": lambda x: (la.inv(spd(z(x))), sl.inv(spd(x)), la.matrix_power(spd(x), -2)),
    "det": lambda x: (la.det(x), la.det(z(x).reshape(4, 2, 2)), *la.slogdet(spd(z(x)))),
    "cholesky": lambda x: (la.cholesky(spd(x)), la.cholesky(spd(z(x) / 2), upper=True), sl.cholesky(spd(x))),
    "cho_solve": lambda x: (sl.cho_solve(sl.cho_factor(spd(x)), x[0]), sl.cho_factor(spd(x), lower=True)[0]),
    "eigh": lambda x: (*la.eigh(x), la.eigvalsh(z(x), "U"), abs(la.eigh(z(x))[1]), sl.eigh(x)[0]),
    "svd": lambda x: (*la.svd(x), *la.svd(x[:3], full_matrices=False), *la.svd(x[:, :2], False), la.svd(x[1:])[1]),
    "complex svd": lambda x: (lambda u, s, vh: (u * s**2) @ vh)(*la.svd(z(x)[1:], False)),
    "qr": lambda x: (*la.qr(x[:, :3]), *la.qr(z(x)[:2]), la.qr(x, "r")),
    "norm": lambda x: (la.norm(x, 2), la.norm(x, "nuc"), la.norm(x[0], 3), la.norm(x, 1), sl.norm(x)),
    "lstsq": lambda x: (la.pinv(x[:3]), *la.lstsq(x[:, :2], x[0])[:2]),
    "expm": lambda x: (sl.expm(x), sl.expm(z(x))),
    "triangular": lambda x: (
        sl.solve_triangular(spd(x), x[0]),
        sl.solve_triangular(spd(z(x)), x, "T", True),
        sl.solve_triangular(z(x), x, trans="C", unit_diagonal=True),
    ),
    "fft": lambda x: (
        np.fft.fft(x) ** 2,
        np.fft.ifft(z(x), 6, 0),
        np.fft.fft2(x, (3, 5), norm="ortho"),
        scipy.fft.ifftn(x),
    ),
    "rfft": lambda x: (
        np.fft.rfft(x, 5) ** 2,
        np.fft.irfft(z(x)),
        np.fft.irfft(z(x), 5),
        np.fft.irfft2(z(x)),
        np.fft.rfftn(x),
    ),
    "filters": lambda x: (
        scipy.fft.dct(x, norm="ortho"),
        scipy.ndimage.gaussian_filter(x, 1.5) ** 2,
        scipy.ndimage.laplace(x),
    ),
    "sort": lambda x: (
        np.sort(x) ** 2,
        np.sort(x, None),
        np.partition(x, 1),
        np.median(x, 0),
        np.percentile(x, [10, 75]),
    ),
    "interp": lambda x: (np.interp(x, x[0].cumsum() - 0.33, x[1]), np.interp(x[2, 2], [0, 1], x[0, :2])),
    "sparse": lambda x: ((SPARSE @ x[0]) ** 2, x @ SPARSE, SPARSE.dot(x), SPARSE.T @ x[1], SPARSE * x[2]),
    "rearranging": lambda x: (
        np.pad(x, 2, "reflect") ** 2,
        np.insert(x[0], [1, 3], 7),
        np.block([[x, 2 * x]]),
        np.fft.fftshift(x),
        sl.toeplitz(x[0]),
        np.repeat(x[0], abs(INDEX)),
        np.diagflat(x[1]),
    ),
    "statistics": lambda x: (np.cov(x), np.corrcoef(x[0], x[1]), np.bincount(abs(INDEX), x[0]) ** 2),
    "nans": lambda x: (
        np.nansum(x + np.where(x > 0.7, np.nan, 0)),
        np.nanstd(np.where(x > 0.8, np.nan, x), 1),
        np.nanmax(x),
    ),
    "logsumexp": lambda x: (sp.logsumexp(x), sp.logsumexp(x, 1, x), sp.log_softmax(x, 0), sp.softmax(x)),
    "polynomials": lambda x: (np.kron(x[:2], x[0]), np.vander(x[0]), np.sinc(x), la.multi_dot([x, x, x])),
    "fits": lambda x: (np.polyfit(x[0], x[1], 2), np.polynomial.polynomial.polyval(x, x[0]), np.logspace(*x[0, :2], 3)),
    "vectors": lambda x: (la.vecdot(z(x), x), la.vector_norm(x, axis=0), math.lgamma(x[0, 0]), math.gamma(-x[1, 1])),
    "convolve": lambda x: (
        np.convolve(z(x).ravel(), x[0], "same"),
        np.correlate(x[0], z(x).ravel(), "same"),
        np.correlate(x.ravel(), x[0], "full"),
    ),
}


@by_name(ARRAYS, every=9)
def test_operations_on_arrays(function):
    check(weighted(function), data(4, 4), order=2)


@by_name(ARRAYS | CALLS)
def test_rules_on_the_numpy_back_end(function):
    check(weighted(function), data(4, 4), backend="numpy")


@by_name(CALLS, every=15)
def test_call_outs(function):
    check(weighted(function), data(4, 4), order=2)


@pytest.mark.parametrize("ufunc", REAL_UFUNCS, ids=lambda f: f.__name__)
def test_ufuncs(ufunc):
    x = data(ufunc.nin, 3) + (ufunc is np.arccosh)
    check(lambda x: np.sum(ufunc(*x) ** 2), x, backend="numpy")


@pytest.mark.parametrize(
    "ufunc", sampled([f for f in REAL_UFUNCS if "D" * f.nin + "->D" in f.types], 4), ids=lambda f: f.__name__
)
def test_complex_ufuncs(ufunc):
    check(weighted(lambda x: ufunc(*z(x - 0.6))), data(ufunc.nin, 3), backend="numpy")


@pytest.mark.parametrize("name", sampled(sorted(special_partials(sp).keys() - {"_zeta"}), 4))
def test_scipy_ufuncs(name):
    ufunc = getattr(sp, name)
    fixed = [1.5] * {"gammainc": 1, "gammaincc": 1, "betainc": 2, "jv": 1, "yv": 1, "iv": 1, "kv": 1}.get(name, 0)
    check(weighted(lambda x: ufunc(*fixed, *x)), data(ufunc.nin - len(fixed), 3), backend="numpy")


@pytest.mark.parametrize(
    ("function", "count"),
    sampled(
        sorted(
            {(f, len(types)) for f, types in NUMBERS if float in types and f.__module__ != rules.__name__},
            key=lambda pair: (pair[0].__name__, pair[1]),
        ),
        3,
    ),
)
def test_python_numbers(function, count):
    x = data(count) + (function is math.acosh)
    check(lambda x: abs(function(*x.tolist()) + 2), x, backend="numpy")


def test_every_operation_has_a_derivative():
    by_structure = (p.View, p.Control, p.CallOut, p.Empty, p.Zeros, p.Literal)
    whole_numbers = (p.Search, p.Count, p.Iota, p.Same, ArgMaxPool2d)
    classes = [cls for cls in map(vars(p).get, p.__all__) if not inspect.isabstract(cls)]
    concrete = [cls for cls in classes if cls.evaluate is not p.Primitive.evaluate]
    missing = [cls for cls in concrete if cls not in DERIVATIVES and not issubclass(cls, by_structure + whole_numbers)]
    assert missing == []
    assert all(cls in DERIVATIVES for cls in (*accesses.READS, *accesses.WRITES))
    assert [f for f in REAL_UFUNCS if f not in PARTIALS] == []
    assert [f for f, types in NUMBERS if partials_of_number(f, len(types)) is None] == []


def test_the_determinant_of_a_singular_matrix():
    np.testing.assert_allclose(sot.grad(la.det)(np.array([[1.0, 2.0], [2.0, 4.0]])), [[4, -2], [-2, 1]])


def test_samples_move_with_their_parameters():
    def loss(x, rng):
        return np.sum(rng.normal(x[0], x[1], 3) * rng.uniform(x[2], 2 + x[3], 3) * rng.exponential(x[4], 3))

    x, direction = data(5), data(5, seed=1)
    ends = [loss(x + step * direction, np.random.default_rng(0)) for step in (1e-6, -1e-6)]
    assert sot.grad(loss)(x, np.random.default_rng(0)) @ direction == pytest.approx((ends[0] - ends[1]) / 2e-6)


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, x: m.maximum(x, x * 0 + 1).sum() + m.amax(x) + m.abs(x).sum() + m.prod(x) + m.cumprod(x, 0).sum(),
        lambda m, x: m.linalg.slogdet(m.outer(x, x) + m.diag(x + 3))[1] + m.linalg.svdvals(m.diag(x + 2)).sum(),
        lambda m, x: m.abs(m.fft.rfft(m.sin(x)) + 1).sum() + (x**0).sum() + (x**2.5).sum(),
    ],
)
def test_against_pytorch_with_ties_and_zeros(formula):
    torch = pytest.importorskip("torch")
    x = np.array([0.0, 1.0, 2.0, 2.0])
    expected = torch.func.grad(lambda x: formula(torch, x))(torch.tensor(x))
    np.testing.assert_allclose(sot.grad(lambda x: formula(np, x))(x), expected.numpy(), atol=1e-12)
