"""Derivatives of what reads, joins and writes elements. A write's rule performs the same write on the tangent.

The transposes of reads and writes work in place on an adjoint's memory, and so are in `sot.autodiff.accesses`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot import primitives as p
from sot.autodiff.errors import NoDerivative
from sot.autodiff.markers import blank_type
from sot.autodiff.rules.registry import derivative, transpose
from sot.autodiff.terms import Formula, Term, plain
from sot.ir.operands import numeric_type
from sot.ir.sizes import Size


def _like(y: Term, op: p.Primitive, *operands: Formula) -> Formula:
    return y.wrap(y.emitter.emit(op, plain(operands), blank_type(numeric_type(y.operand))))


@derivative(p.Load, p.Gather, p.Compress)
def read(op: p.Primitive, y: Term, array: Term, *choice: Term) -> Formula:
    return _like(y, op, array.tangent, *choice)


@derivative(p.Concatenate)
def concatenate(op: p.Concatenate, y: Term, *arrays: Term) -> Formula:
    return _like(y, op, *(x.tangent or y.emitter.zeros(numeric_type(x.operand)) for x in arrays))


@transpose(p.Concatenate)
def concatenate_transposed(op: p.Concatenate, ct: Term, *arrays: Term) -> Sequence[Formula]:
    start: Size = 0
    pieces = []
    for x in arrays:
        pieces.append(ct.along(op.axis, start, x.shape[op.axis]) if x.is_linear else None)
        start += x.shape[op.axis]
    return pieces


@derivative(p.Store, p.Assign, p.Place)
def write(op: p.Primitive, y: None, array: Term, value: Term, *choice: Term) -> None:
    written = value.tangent.astype(array.dtype) if value.tangent else array.dtype.type(0)
    array.emitter.add(op, plain([array.tangent, written, *choice]), [])


@derivative(p.Scatter)
def scatter(op: p.Scatter, y: None, array: Formula, values: Formula, *indices: Term) -> None:
    """It comes before the write itself, so `array` still has its old elements."""
    e, t = array.emitter, values.tangent and values.tangent.astype(array.dtype)
    if op.ufunc is None:
        write(op, y, array, values, *indices)
    elif op.ufunc in (np.add, np.subtract):
        if t is not None:
            e.add(p.Scatter(np.add, op.distinct), plain([array.tangent, t if op.ufunc is np.add else -t, *indices]), [])
    elif op.ufunc in (np.maximum, np.minimum):
        after = array.wrap(e.copy(array.operand))
        e.add(op, plain([after, values, *indices]), [])
        is_chosen, is_kept = np.equal(after.take(*indices), values), np.equal(after, array)
        count = after.wrap(e.copy(is_kept.operand, numeric_type(after.operand)))
        e.add(p.Scatter(np.add), plain([count, is_chosen.astype(array.dtype), *indices]), [])
        array.tangent.assign(np.where(is_kept, array.tangent / count, 0))
        if t is not None:
            share = np.where(is_chosen, t / count.take(*indices), 0)
            e.add(p.Scatter(np.add), plain([array.tangent, share, *indices]), [])
    else:
        raise NoDerivative(f"`{op.ufunc.__name__}.at` has no derivative", "write it as a loop")
