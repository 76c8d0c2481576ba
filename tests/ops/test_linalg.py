"""Small linear algebra gives NumPy's results and errors with no Python, and our kernels are as accurate as LAPACK."""

from fractions import Fraction

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, agree
from tests.ops.native_calls import calls_python, function_of

WITH_KERNELS = [
    "inv(a)",
    "solve(a, v)",
    "solve(a, r)",
    "det(a)",
    "slogdet(a)",
    "cholesky(a)",
    "cholesky(a, upper=True)",
]
OTHERS = [
    *("eigh(a)", "eigh(a, 'U')", "eigvalsh(a)", "svd(r)", "svd(r.mT, full_matrices=False)", "svd(r, compute_uv=False)"),
    *("svdvals(r)", "qr(r)", "qr(r.mT)", "qr(r, 'complete')", "qr(r.mT, 'complete')", "qr(r, mode='r')"),
]
POWERS = [f"matrix_power(a, {exponent})" for exponent in (2, 3, 11, -2)]


def function_for(call):
    return function_of(f"np.linalg.{call}", "a, v, r")


def arguments(side, dtype="f8", stack=(), order="C"):
    rng = np.random.default_rng(side)

    def made(*shape):
        return rng.normal(size=shape) + (1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else 0)

    matrix = made(*stack, side, side) + 8 * np.eye(side)  # Either triangle is that of a positive definite matrix.
    return tuple(x.astype(dtype, order) for x in (matrix, made(side) * 4, made(*stack, side, 2) * 4))


@pytest.mark.parametrize("call", WITH_KERNELS + OTHERS + POWERS)
@pytest.mark.parametrize(
    ("side", "dtype", "stack", "order"),
    [(3, "f8", (), "C"), (5, "f8", (), "F"), (2, "f4", (3,), "C"), (3, "c16", (2,), "F"), (4, "i8", (), "C")],
)
def test_agrees_with_numpy_and_calls_no_python(call, side, dtype, stack, order):
    given, function = arguments(side, dtype, stack, order), function_for(call)
    is_ours = call in POWERS or (call in WITH_KERNELS and side <= 4 and dtype != "c16")
    for backend in ("numpy", "native"):
        agree(function, given, backend=backend, rounding=32 if is_ours else 0)
    assert not calls_python(function, *given)


@BACKENDS
@pytest.mark.parametrize("call", ["inv(a)", "solve(a[::-1].T, r)", "qr(r, 'complete')", "svd(r)", "eigh(a)"])
def test_sizes_that_vary(call, backend):
    agree(function_for(call), *map(arguments, (2, 3, 6, 1, 0, 70)), backend=backend, rounding=32)


AWKWARD = [
    *([[1, 2], [2, 4]], [[0, 0], [0, 0]], [[1, 2], [2, 1]], [[0.1, 0.3], [0.3, 0.9]], [[1, 1], [1, 1 + 2**-52]]),
    *([[np.nan, 1], [1, 2]], [[1, np.nan], [1, 2]], [[np.inf, 1], [1, 2]], [[1e300, 1], [1, 1e300]]),
    *([[1e-300, 0], [0, 1e-300]], [[5e-324, 0], [0, 1]], [[0, 1], [1, 0]], [[-1, 0], [0, -1]]),
]


@BACKENDS
@pytest.mark.parametrize("call", [*WITH_KERNELS, "eigh(a)", "qr(a)", "matrix_power(a, -1)"])
def test_numpy_decides_every_error_and_warning(call, backend):
    calls = [(np.array(matrix, float), np.ones(2), np.ones((2, 2))) for matrix in AWKWARD]
    calls.append((np.eye(2) / 2, np.array([1, np.inf]), np.array([[1, 1e308], [np.nan, 1]])))
    agree(function_for(call), *calls, backend=backend, rounding=4)


@BACKENDS
@pytest.mark.parametrize("call", ["inv(r)", "inv(v)", "solve(a, r.T)", "inv(a.astype('f2'))", "matrix_power(r, 2)"])
def test_wrong_arguments(call, backend):
    agree(function_for(call), arguments(3), backend=backend, breaks=None)


@BACKENDS
@pytest.mark.parametrize("exponent", [0, 1, 5000])
def test_unusual_exponents(exponent, backend):
    agree(function_for(f"matrix_power(a, {exponent})"), (np.eye(3)[::-1].copy(), None, None), backend=backend)


@BACKENDS
def test_a_singular_matrix_in_a_loop_is_caught(backend):
    def inverses(stack, out):
        for i in range(len(stack)):
            try:
                out[i] = np.linalg.inv(stack[i])
            except np.linalg.LinAlgError:
                out[i] = -1

    stack = np.random.default_rng(0).integers(0, 2, (40, 3, 3)).astype(float)
    agree(inverses, (stack, np.zeros_like(stack)), backend=backend, rounding=8, breaks=None)


@pytest.mark.parametrize("side", [2, 5])
def test_earlier_warnings_are_kept(side):
    agree(function_of("y = v / 0; y, np.linalg.inv(a)", "a, v, r"), arguments(side), backend="native", rounding=8)


@pytest.mark.parametrize("side", [2, 3, 4])
def test_singular_matrices_in_a_stack_get_lapacks_own_determinants(side):
    rng = np.random.default_rng(side)
    stack = rng.integers(-9, 9, (4000, side, side - 1)) @ rng.integers(-9, 9, (4000, side - 1, side))
    stack = stack * 10.0 ** rng.integers(-3, 3, (4000, 1, side))
    is_regular = rng.random(4000) < 0.3
    stack[is_regular] = np.eye(side) * 3
    ours, theirs = sot.symbolic_translate(lambda a: np.linalg.det(a))(stack), np.linalg.det(stack)
    np.testing.assert_array_equal(ours, np.where(is_regular, 3.0**side, theirs))


def exact_determinant(rows):
    if not rows:
        return Fraction(1)
    minors = ([row[:k] + row[k + 1 :] for row in rows[1:]] for k in range(len(rows)))
    return sum((-1) ** k * Fraction(rows[0][k]) * exact_determinant(minor) for k, minor in enumerate(minors))


@pytest.mark.parametrize("side", [1, 2, 3, 4])
def test_our_kernels_are_as_accurate_as_lapack(side):
    rng = np.random.default_rng(side)
    a = rng.normal(size=(300, side, side)) * 10.0 ** rng.uniform(-2, 2, (300, 1, side))
    right, positive = rng.normal(size=(300, side, 2)), a.mT @ a
    exact = np.frompyfunc(Fraction, 1, 1)

    def results(a, right, positive):
        return np.linalg.det(a), np.linalg.solve(a, right), np.linalg.inv(a), np.linalg.cholesky(positive)

    def residual(left, x, wanted):
        scale = (abs(left) @ abs(x)).max(axis=(1, 2), keepdims=True)
        return (abs(exact(left) @ exact(x) - exact(wanted)).astype(float) / scale).mean()

    def errors(determinants, solutions, inverses, factors):
        truths = [exact_determinant(each) for each in a.tolist()]
        relative = [float(abs(Fraction(each) / truth - 1)) for each, truth in zip(determinants, truths, strict=True)]
        others = (a, solutions, right), (a, inverses, np.eye(side)), (factors, factors.mT, positive)
        return np.array([np.median(relative), *(residual(*each) for each in others)])

    ours = sot.symbolic_translate(results, fullgraph=True)(a, right, positive)
    assert (errors(*ours) <= 1.1 * errors(*results(a, right, positive))).all()  # The margin is for the samples' noise.


@pytest.mark.parametrize("factor", [3.0, 10.0, 23.0])
def test_terms_cancel_where_they_do_in_lapack(factor):
    def zeros_of_the_solution(a, right):
        return np.linalg.solve(a, right) == 0

    a, right = np.array([[1, 1 / factor], [0, 1]]), np.array([[1, 2, 4], [factor, 2 * factor, 1]])
    agree(zeros_of_the_solution, (a, right), backend="native")
