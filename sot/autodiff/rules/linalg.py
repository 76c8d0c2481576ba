"""Derivatives of solvers and factorisations. One that reads a single triangle has no derivative in the other."""

from __future__ import annotations

import operator
import sys

import numpy as np

from sot import primitives as p
from sot.autodiff.errors import NoDerivative
from sot.autodiff.markers import Library, Slot, blank_type
from sot.autodiff.rules.registry import constant, derivative, restatement, tangent_of, transpose
from sot.autodiff.terms import Formula, call, plain, total, where
from sot.ir.graph import Value
from sot.ir.operands import numeric_type
from sot.ir.sizes import at_least, equal
from sot.ir.types import BOOL, Array
from sot.ops.arguments import Opaque


def _scipy(name: str, *args: Formula, **kwargs: object) -> Formula:
    return call(args[0].emitter, getattr(sys.modules["scipy.linalg"], name), *args, **kwargs)


def _numpy(name: str, *args: Formula, **kwargs: object) -> Formula:
    return call(args[0].emitter, getattr(np.linalg, name), *args, **kwargs)


def _is_below(a: Formula) -> Formula:
    return a.iota(-2) > a.iota(-1)


def _is_diagonal(a: Formula) -> Formula:
    return np.equal(a.iota(-2), a.iota(-1))


def _strict(a: Formula, is_lower: bool) -> Formula:
    return where(_is_below(a) if is_lower else a.iota(-2) < a.iota(-1), a, 0)


def _triangle(a: Formula, is_lower: bool) -> Formula:
    return where(a.iota(-2) < a.iota(-1) if is_lower else _is_below(a), 0, a)


def _hermitian(a: Formula, is_lower: bool) -> Formula:
    """The matrix that one triangle stands for."""
    half = _strict(a, is_lower)
    return half + half.H + where(_is_diagonal(a), a.real, 0)


def _diagonal(a: Formula) -> Formula:
    return where(_is_diagonal(a), a, 0).sum(-1)


def _as_columns(b: Formula, is_vector: bool) -> Formula:
    return b and (b.expand(-1) if is_vector else b)


def _residual(y: Formula, da: Formula, b: Formula) -> Formula:
    """`db - da @ y`, as matrices."""
    change = da and -(da @ _as_columns(y, b.ndim == 1))
    return total(_as_columns(b.tangent, b.ndim == 1), change).astype(y.dtype)


def _like_right_side(solved: Formula, b: Formula) -> Formula:
    return solved.along(-1, 0) if b.ndim == 1 else solved


@derivative("numpy.linalg.solve")
def solve(y: Formula, a: Formula, b: Formula) -> Formula:
    return _like_right_side(_numpy("solve", a, _residual(y, a.tangent, b)), b)


@transpose("numpy.linalg.solve")
def solve_transposed(ct: Formula, a: Formula, b: Formula) -> Formula:
    return _numpy("solve", a.H, ct)


@restatement("scipy.linalg.solve")
def scipy_solve(
    a: Formula, b: Formula, lower: Formula = False, check_finite: object = True, assume_a: str | None = None
) -> Formula:
    if assume_a in ("pos", "positive definite", "her", "hermitian") or (
        assume_a in ("sym", "symmetric") and not a.is_complex
    ):
        a = _hermitian(a, constant(lower))
    elif assume_a not in (None, "gen", "general"):
        raise NoDerivative(f"`scipy.linalg.solve` has no derivative with assume_a={assume_a!r}", "leave that out")
    return _numpy("solve", a, b)


def _transposed_as(a: Formula, trans: Formula) -> Formula:
    return {0: a, "N": a}.get(constant(trans)) or (a.mT if constant(trans) in (1, "T") else a.H)


@derivative("scipy.linalg.solve_triangular")
def solve_triangular(
    y: Formula,
    a: Formula,
    b: Formula,
    trans: Formula = 0,
    lower: Formula = False,
    unit_diagonal: Formula = False,
    overwrite_b: object = False,
    check_finite: object = True,
) -> Formula:
    options = {"trans": constant(trans), "lower": constant(lower), "unit_diagonal": constant(unit_diagonal)}
    da = a.tangent and _transposed_as(
        (_strict if options["unit_diagonal"] else _triangle)(a.tangent, options["lower"]), trans
    )
    return _like_right_side(_scipy("solve_triangular", a, _residual(y, da, b), check_finite=False, **options), b)


@transpose("scipy.linalg.solve_triangular")
def solve_triangular_transposed(ct: Formula, a: Formula, b: Formula, trans: Formula, **options: object) -> Formula:
    factor = a.conj() if trans in (1, "T") else a
    return _scipy("solve_triangular", factor, ct, trans="C" if trans in (0, "N") else "N", **options)


@restatement("scipy.linalg.cho_solve")
def cho_solve(c_and_lower: Formula, b: Formula, overwrite_b: object = False, check_finite: object = True) -> Formula:
    c, lower = c_and_lower
    factor = where(lower, _triangle(c, True), _triangle(c, False).H)
    return _scipy("solve_triangular", factor, _scipy("solve_triangular", factor, b, lower=True), lower=True, trans="C")


@derivative("numpy.linalg.inv", "scipy.linalg.inv")
def inv(y: Formula, a: Formula, *, check_finite: object = True) -> Formula:
    return -(y @ a.tangent @ y)


@restatement("numpy.linalg.matrix_power")
def matrix_power(a: Formula, n: Formula) -> Formula:
    if constant(n) > 1 << 10:
        raise NoDerivative("`matrix_power` has no derivative with so large an exponent", "write it as a loop")
    return _numpy("matrix_power", a if constant(n) > 0 else _numpy("inv", a), abs(constant(n))) if constant(n) else None


def _adjugates_of_singular(a: Array, det: Array) -> Array:
    """Zeros for the matrices whose determinant is not."""
    found, is_singular = np.zeros(a.shape, np.asarray(det).dtype), np.asarray(det == 0)
    if is_singular.any():
        u, s, vh = np.linalg.svd(a[is_singular])
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, s[:, None, :]).prod(-1)
        adjugates = (vh.conj().mT * others[:, None, :]) @ u.conj().mT
        found[is_singular] = (np.linalg.det(u) * np.linalg.det(vh))[:, None, None] * adjugates
    return found


@derivative("numpy.linalg.det", "scipy.linalg.det")
def det(y: Formula, a: Formula, *, check_finite: object = True) -> Formula:
    factor = y.expand(-2, -1) if y.ndim else y
    regular = _numpy("inv", where(np.equal(factor, 0), _is_diagonal(a).astype(a.dtype), a)) * factor
    op = Library("adjugate", _adjugates_of_singular, (Slot(0), Slot(1)), {}, is_made=False)
    singular = Value(blank_type(numeric_type(a.zeros(a.shape).operand), y.dtype))
    a.emitter.add(op, plain([a, y]), [singular])
    return (a.tangent * (regular + a.wrap(singular)).mT).sum(-2, -1)


@derivative("adjugate")
def adjugate(y: Formula, a: Formula, det: Formula) -> None:
    e = y.emitter
    count = np.equal(det, 0).astype(np.dtype(np.intp)).sum(*range(det.ndim))
    is_regular = e.emit(p.Unwrap(), [np.equal(count, 0).operand], BOOL)
    e.fail_unless(
        is_regular, "`det` has no second derivative here, as the matrix is singular", "write the determinant out"
    )


@derivative("numpy.linalg.slogdet")
def slogdet(y: Formula, a: Formula) -> Formula:
    trace = (a.tangent * _numpy("inv", a).mT).sum(-2, -1)
    return trace.imag * (1j * y[0]) if a.is_complex else None, trace.real


def _lower_factor_tangent(factor: Formula, da: Formula) -> Formula:
    inverse = _numpy("inv", factor)
    x = inverse @ da @ inverse.H
    return factor @ (_strict(x, True) + where(_is_diagonal(x), x * 0.5, 0))


@derivative("numpy.linalg.cholesky")
def cholesky(y: Formula, a: Formula, *, upper: Formula = False) -> Formula:
    if constant(upper):
        return _lower_factor_tangent(y.H, _hermitian(a.tangent, False)).H
    return _lower_factor_tangent(y, _hermitian(a.tangent, True))


@derivative("scipy.linalg.cholesky")
def scipy_cholesky(y: Formula, a: Formula, lower: Formula = False, *, check_finite: object = True) -> Formula:
    return cholesky(y, a, upper=not constant(lower))


@derivative("scipy.linalg.cho_factor")
def cho_factor(y: Formula, a: Formula, lower: Formula = False, *, check_finite: object = True) -> Formula:
    """The other triangle keeps the argument's elements, unless SciPy has cleared it."""
    c, is_lower = y[0], constant(lower)
    kept = _strict(where(np.equal(c, a), a.tangent, 0), not is_lower)
    return scipy_cholesky(_triangle(c, is_lower), a, is_lower) + kept, None


def _over_gaps(x: Formula, values: Formula) -> Formula:
    """`x[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
    return where(_is_diagonal(x), 0, x) / where(_is_diagonal(x), 1, values.expand(-2) - values.expand(-1))


@derivative("numpy.linalg.eigh")
def eigh(y: Formula, a: Formula, UPLO: str = "L") -> Formula:
    values, vectors = y
    projected = vectors.H @ _hermitian(a.tangent, UPLO.upper() == "L") @ vectors
    return _diagonal(projected).real, vectors @ _over_gaps(projected, values)


@restatement("numpy.linalg.eigvalsh")
def eigvalsh(a: Formula, UPLO: str = "L") -> Formula:
    return _numpy("eigh", a, UPLO)[0]


@derivative("scipy.linalg.eigh", "scipy.linalg.eigvalsh")
def scipy_eigh(
    y: Formula, a: Formula, *, lower: Formula = True, eigvals_only: object = False, check_finite: object = True
) -> Formula:
    triangle = "L" if constant(lower) else "U"
    return eigh(y, a, triangle) if isinstance(y, tuple) else eigh(_numpy("eigh", a, triangle), a, triangle)[0]


@derivative("numpy.linalg.svd", "scipy.linalg.svd")
def svd(y: Formula, a: Formula, full_matrices: Formula = True, compute_uv: object = True) -> Formula:
    if not isinstance(y, tuple):
        return svdvals(y, a)
    (u, s, vh), count = y, y[1].shape[-1]
    if not u.is_wanted and not vh.is_wanted and u.shape != vh.shape:
        return None, svdvals(s, a), None
    for vectors, size in zip((u, vh), a.shape[-2:], strict=True):
        if vectors.is_wanted and constant(full_matrices):
            reason = "the singular vectors that only complete a basis have no derivative"
            a.emitter.fail_unless(equal(size, count), reason, "pass `full_matrices=False`")
    wants_u, wants_v = u.is_wanted, vh.is_wanted
    u, v = u.along(-1, 0, count), vh.along(-2, 0, count).H
    projected, row, column = u.H @ a.tangent @ v, s.expand(-2), s.expand(-1)
    du = dv = None
    if wants_u:
        inner = _over_gaps(projected * row + projected.H * column, s * s)
        inner = inner + where(_is_diagonal(inner), projected.imag, 0) / row * 1j if a.is_complex else inner
        du = u @ inner
        if a.shape[-2] != count:
            du = du + (a.tangent @ v - u @ projected) / row
    if wants_v:
        dv = v @ _over_gaps(projected * column + projected.H * row, s * s)
        if a.shape[-1] != count:
            dv = dv + (a.tangent.H @ u - v @ projected.H) / row
    return du, _diagonal(projected).real, dv and dv.H


@derivative("numpy.linalg.svdvals", "scipy.linalg.svdvals")
def svdvals(y: Formula, a: Formula) -> Formula:
    u, _, vh = _numpy("svd", a, full_matrices=False)
    return ((a.tangent @ vh.H) * u.conj()).sum(-2).real


@restatement("numpy.linalg.norm", "scipy.linalg.norm")
def norm(x: Formula, ord: Formula = None, axis: Formula = None, keepdims: Formula = False) -> Formula:
    order, axis = constant(ord), constant(axis)
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if order in (None, "fro") or (order == 2 and len(axes) == 1):
        return np.sqrt(np.sum(np.abs(x) ** 2, axes, keepdims=keepdims))
    extreme: Formula = np.sum if order == "nuc" else np.max if order > 0 else np.min
    if len(axes) == 1:
        if np.isinf(order):
            return extreme(np.abs(x), axes, keepdims=keepdims)
        return np.sum(np.abs(x) ** order, axes, keepdims=keepdims) ** (1 / order) if order else None
    matrices = np.moveaxis(x, axes, (-2, -1))
    is_spectral = order in ("nuc", 2, -2)
    found = extreme(
        _numpy("svdvals", matrices) if is_spectral else np.sum(np.abs(matrices), -2 if abs(order) == 1 else -1), -1
    )
    return found.expand(*axes) if constant(keepdims) else found


def _tall_qr(q: Formula, r: Formula, da: Formula) -> tuple[Formula, Formula]:
    scaled = da @ _numpy("inv", r)
    projected = q.H @ scaled
    rotation = _strict(projected, True) - _strict(projected, True).H
    if projected.is_complex:
        rotation = rotation + where(_is_diagonal(projected), projected.imag, 0) * 1j
    return q @ (rotation - projected) + scaled, (projected - rotation) @ r


@derivative("numpy.linalg.qr")
def qr(y: Formula, a: Formula, mode: str = "reduced") -> Formula:
    if mode == "r":
        return qr(_numpy("qr", a), a)[1]
    e, (rows, columns) = a.emitter, a.shape[-2:]
    if mode != "reduced":
        reason = f"`qr` of a tall matrix has no derivative with mode={mode!r}"
        e.fail_unless(mode != "raw" and at_least(columns, rows), reason, "use the reduced factorisation")
    q, r = y
    if e.decide(at_least(rows, columns), "the derivative of `qr`"):
        return _tall_qr(q, r, a.tangent)
    dq, _ = _tall_qr(q, r.along(-1, 0, rows), a.tangent.along(-1, 0, rows))
    return dq, _triangle(dq.H @ a + q.H @ a.tangent, False)


@derivative("scipy.linalg.qr")
def scipy_qr(y: Formula, a: Formula, *, mode: str = "full", check_finite: object = True) -> Formula:
    if not isinstance(y, tuple):
        raise NoDerivative(f"`scipy.linalg.qr` has no derivative with mode={mode!r}", "use `np.linalg.qr`")
    return qr(y, a, "reduced" if mode == "economic" else mode)


@derivative("numpy.linalg.pinv", "scipy.linalg.pinv")
def pinv(y: Formula, a: Formula, rcond: object = None, *, rtol: object = None, atol: object = None) -> Formula:
    """The rank is taken to stay as it is."""
    da = a.tangent
    left, right = y @ y.H @ da.H, da.H @ y.H @ y
    return left - left @ a @ y + right - y @ (a @ right) - y @ da @ y


@restatement("numpy.linalg.lstsq")
def lstsq(a: Formula, b: Formula, rcond: Formula = None) -> Formula:
    cutoff = np.finfo(np.result_type(a.dtype, np.float32)).eps * max(map(a.emitter.estimate, a.shape))
    x = _numpy("pinv", a, cutoff if rcond is None else np.maximum(rcond, np.finfo(float).eps)) @ b
    errors = (np.abs(a @ x - b) ** 2).sum(0, keepdims=b.ndim == 1)
    return x, errors, None, _numpy("svdvals", a)


@derivative("scipy.linalg.expm")
def expm(y: Formula, A: Formula) -> Formula:
    return _scipy("expm_frechet", A.astype(y.dtype), A.tangent.astype(y.dtype), compute_expm=False, check_finite=False)


@transpose("scipy.linalg.expm_frechet")
def frechet_transposed(ct: Formula, A: Formula, E: Formula, **options: object) -> Formula:
    return _scipy("expm_frechet", A.H, ct, **options)


@restatement("scipy.linalg.expm_frechet")
def frechet(A: Formula, E: Formula, *, compute_expm: Formula = True, check_finite: object = True) -> Formula:
    size, rows = A.shape[-1], [np.concatenate(row, -1) for row in ([A, E], [A.zeros(A.shape), A])]
    top = _scipy("expm", np.concatenate(rows, -2)).along(-2, 0, size)
    return (top.along(-1, 0, size), top.along(-1, size, size)) if constant(compute_expm) else top.along(-1, size, size)


@derivative("operator.matmul")
def sparse_product(y: Formula, left: Formula, right: Formula) -> Formula:
    """One factor is a sparse matrix, which is a constant. Products of arrays are no call-outs."""
    return call(y.emitter, operator.matmul, tangent_of(left) or left, tangent_of(right) or right)


@transpose("operator.matmul")
def sparse_product_transposed(ct: Formula, left: Formula, right: Formula) -> Formula:
    adjoint = ct.H if ct.ndim > 1 else ct.conj()
    found = call(ct.emitter, operator.matmul, *((adjoint, left) if isinstance(left, Opaque) else (right, adjoint)))
    return found.H if ct.ndim > 1 else found.conj()
