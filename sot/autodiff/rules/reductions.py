"""Derivatives of reductions, scans and matrix products."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot import primitives as p
from sot.autodiff.errors import NoDerivative
from sot.autodiff.markers import blank_type
from sot.autodiff.rules.registry import derivative, transpose
from sot.autodiff.terms import Formula, Term, total, where
from sot.ir.operands import array_type, numeric_type
from sot.ir.sizes import product

_EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)


def scanned(ufunc: np.ufunc, x: Formula, axis: int) -> Formula:
    declared = blank_type(numeric_type(x.operand))
    return x.wrap(x.emitter.emit(p.Accumulate(ufunc, axis % x.ndim), [x.operand], declared))


def _product_before(x: Formula, axis: int) -> Formula:
    """For each element, the product of the earlier ones."""
    shifted = x.take_along(np.maximum(x.iota(axis) - 1, 0).broadcast_to(x.shape), axis)
    return scanned(np.multiply, np.where(x.iota(axis) > 0, shifted, 1), axis)


def _product_of_others(x: Formula, axes: Sequence[int]) -> Formula:
    """With no division, so that it is right where elements are zero."""
    order = [*(axis for axis in range(x.ndim) if axis not in axes), *axes]
    moved = x.transpose(order)
    rows = moved.reshape([*moved.shape[: -len(axes)], product(moved.shape[-len(axes) :])])
    others = _product_before(rows, -1) * _product_before(rows.flip(-1), -1).flip(-1)
    return others.reshape(moved.shape).transpose(np.argsort(order).tolist())


def _is_extreme(x: Formula, extreme: Formula) -> Formula:
    return np.equal(x, extreme) | (np.isnan(x) & np.isnan(extreme))


@derivative(p.Reduce)
def reduce(op: p.Reduce, y: Formula, x: Formula) -> Formula:
    t = x.tangent.astype(y.dtype)
    if op.ufunc is np.add or not op.axes:
        return t.sum(*op.axes, keepdims=op.keepdims)
    if op.ufunc is np.multiply:
        return (t * _product_of_others(x.astype(y.dtype), op.axes)).sum(*op.axes, keepdims=op.keepdims)
    if op.ufunc not in _EXTREMES:
        raise NoDerivative(f"`{op.name}` has no derivative")
    is_chosen = _is_extreme(x, y if op.keepdims or not y.ndim else y.expand(*op.axes))
    count = is_chosen.astype(t.real.dtype).sum(*op.axes, keepdims=op.keepdims)  # Equal elements share it.
    return where(is_chosen, t, 0).sum(*op.axes, keepdims=op.keepdims) / count


@transpose(p.Reduce)
def sum_transposed(op: p.Reduce, ct: Term, x: Term) -> Sequence[Formula]:
    return ((ct if op.keepdims or not ct.ndim else ct.expand(*op.axes)).broadcast_to(x.shape),)


def _recurrence(factors: Formula, terms: Formula, axis: int) -> Formula:
    """`y[i] = factors[i] * y[i - 1] + terms[i]` along the axis."""
    made = terms.zeros(terms.shape)
    made.assign(terms)
    with terms.emitter.repeat(terms.shape[axis] - 1) as trip:
        row = made.along(axis, trip + 1)
        row.assign(row + made.along(axis, trip) * factors.along(axis, trip + 1))
    return made


@derivative(p.Accumulate)
def accumulate(op: p.Accumulate, y: Formula, x: Formula) -> Formula:
    t, axis = x.tangent.astype(y.dtype), op.axis
    if op.ufunc is np.add:
        return scanned(np.add, t, axis)
    if op.ufunc is np.multiply:
        return _recurrence(x, t * _product_before(x.astype(y.dtype), axis), axis)
    if op.ufunc in _EXTREMES:
        return t.take_along(scanned(np.maximum, np.where(_is_extreme(x, y), x.iota(axis), 0), axis), axis)
    if op.ufunc is np.logaddexp:
        share = np.exp(x - y)
        return _recurrence(1 - share, t * share, axis)
    raise NoDerivative(f"`{op.name}` has no derivative")


@transpose(p.Accumulate)
def running_sum_transposed(op: p.Accumulate, ct: Term, x: Term) -> Sequence[Formula]:
    return (scanned(np.add, ct.flip(op.axis), op.axis).flip(op.axis),)


@derivative(p.MatMul)
def matmul(op: p.MatMul, y: Term, left: Term, right: Term) -> Formula:
    return total(left.tangent and left.tangent @ right, right.tangent and left @ right.tangent)


@transpose(p.MatMul)
def matmul_transposed(op: p.MatMul, ct: Formula, left: Formula, right: Formula) -> Sequence[Formula]:
    def scaled(cotangent: Term, factor: Term) -> Formula:
        return ct.wrap(ct.emitter.scale(cotangent.operand, factor.conj().operand))

    if left.is_linear:
        if right.ndim == 1:
            return scaled(ct.expand(-1) if ct.ndim else ct, right), None
        if left.ndim == 1:
            return (right.conj() @ ct if ct.ndim == 1 else (right.conj() @ ct.expand(-1)).along(-1, 0)), None
        return ct @ right.H, None
    if left.ndim == 1:
        return None, scaled(ct, left) if right.ndim == 1 else scaled(ct.expand(-2), left.expand(-1))
    if right.ndim == 1:
        return None, ct @ left.conj() if ct.ndim == 1 else (ct.expand(-2) @ left.conj()).along(-2, 0)
    if right.ndim == 2 and left.ndim > 2:  # One product sums over the stack too.
        rows = product(left.shape[:-1])
        return None, left.reshape([rows, left.shape[-1]]).H @ ct.reshape([rows, ct.shape[-1]])
    if right.ndim == 2 and array_type(right.operand).dense_order() == (1, 0):  # As in `x @ w.T`: no copy is needed.
        return None, (ct.mT @ left.conj()).mT
    return None, left.H @ ct
