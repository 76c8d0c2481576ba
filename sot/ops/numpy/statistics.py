"""Weighted averages, softmax, reductions that skip NaN, and Python's own `sum`, `min`, `max`, `any` and `all`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import at_least
from sot.ir.types import ScalarType
from sot.ops.layout import kept_order
from sot.ops.numpy.conversion import as_array, cast, require_shape, truth
from sot.ops.numpy.indexing import get_item
from sot.ops.numpy.reductions import accumulate, divided_by_count, everywhere, mean, reduce, reduce_with, reduced_axes
from sot.ops.numpy.ufuncs import apply, require_all, select
from sot.ops.numpy.views import with_new_axes
from sot.ops.operands import BOOLS, FLOAT64, INTP, as_flag, promoted
from sot.ops.registry import declare, decline_unless


@declare("numpy.average")
def average(b: Builder, /, a: object, axis: object = None, weights: object = None, *, keepdims: object = False) -> Any:
    x = as_array(b, a)
    if weights is None:
        b.require(at_least(b.array_type(x).size, 1))
        return mean(b, x, axis, keepdims=keepdims)
    shares, axes, keepdims = as_array(b, weights), reduced_axes(b, x, axis), as_flag(b, keepdims)
    if ndim_of(shares) != ndim_of(x):
        decline_unless(ndim_of(shares) == 1 and len(axes) == 1)
        require_shape(b, shares, [b.shape_of(x)[axes[0]]])
        shares = with_new_axes(b, shares, [other for other in range(ndim_of(x)) if other not in axes])
    else:
        require_shape(b, shares, b.shape_of(x))
    dtype = np.result_type(dtype_of(x), dtype_of(shares), *([FLOAT64] if dtype_of(x).kind in "biu" else []))
    scale = reduce(b, np.add, shares, axes, dtype, keepdims)
    require_all(b, apply(b, np.not_equal, scale, 0.0))
    weighted = apply(b, np.multiply, x, shares, loop=(dtype,) * 3)
    return apply(b, np.divide, reduce(b, np.add, weighted, axes, None, keepdims), scale)


def _without_nan(b: Builder, x: Any, stand_in: int) -> Any:
    if dtype_of(x).kind not in "fc":
        return x
    return select(b, apply(b, np.isnan, x), stand_in, x, dtype_of(x), kept_order(b, x))


def _declare_total(name: str, ufunc: np.ufunc) -> None:
    @declare(f"numpy.nan{name}")
    def total(b: Builder, /, a: object, axis: object = None, dtype: object = None, *, keepdims: object = False) -> Any:
        return reduce_with(b, ufunc, _without_nan(b, as_array(b, a), ufunc.identity), axis, dtype, None, keepdims)


def _declare_extreme(name: str, skipping: np.ufunc, ordinary: np.ufunc) -> None:
    of_only_nan = functools.partial(getattr(np, f"nan{name}"), np.array([np.nan]))

    @declare(f"numpy.nan{name}")
    def extreme(b: Builder, /, a: object, axis: object = None, *, keepdims: object = False) -> Any:
        result = reduce_with(b, skipping, as_array(b, a), axis, keepdims=keepdims)
        if dtype_of(result).kind in "fc":
            b.add(p.Check(warns=of_only_nan), [everywhere(b, apply(b, np.equal, result, result))], [], can_fail=True)
        return result

    @declare(f"builtins.{name}")
    def by_comparison(b: Builder, x: Any, /) -> Any:
        _require_vector(x)
        decline_unless(dtype_of(x).kind != "c")
        if dtype_of(x).kind != "f":
            return reduce(b, ordinary, x, [0])
        # Python keeps the first of equals, which shows in the sign of a zero, and skips any NaN but a first one.
        first = get_item(b, x, 0)
        candidates = select(b, apply(b, np.isnan, x), first, x, dtype_of(x))
        return get_item(b, x, b.emit(p.ArgMax(0) if name == "max" else p.ArgMin(0), [candidates], ScalarType(INTP)))


_declare_total("sum", np.add)
_declare_total("prod", np.multiply)
_declare_extreme("max", np.fmax, np.maximum)
_declare_extreme("min", np.fmin, np.minimum)


@declare("numpy.nanmean")
def mean_without_nan(b: Builder, /, a: object, axis: object = None, *, keepdims: object = False) -> Any:
    x = as_array(b, a)
    if dtype_of(x).kind not in "fc":
        return mean(b, x, axis, keepdims=keepdims)
    axes, keepdims = reduced_axes(b, x, axis), as_flag(b, keepdims)
    count = reduce(b, np.add, apply(b, np.equal, x, x), axes, INTP, keepdims)
    require_all(b, count)
    return divided_by_count(b, reduce(b, np.add, _without_nan(b, x, 0), axes, None, keepdims), count)


@declare("scipy.special.softmax")
def softmax(b: Builder, /, x: object, axis: object = None) -> Any:
    scores = as_array(b, x)
    decline_unless(dtype_of(scores).kind == "f")
    axes = reduced_axes(b, scores, axis)
    powers = apply(b, np.exp, apply(b, np.subtract, scores, reduce(b, np.maximum, scores, axes, keepdims=True)))
    return apply(b, np.divide, powers, reduce(b, np.add, powers, axes, keepdims=True))


def _require_vector(x: object) -> None:
    decline_unless(is_array(x) and ndim_of(x) == 1)


@declare("builtins.sum")
def sum_in_order(b: Builder, x: Any, /) -> Any:
    decline_unless(is_array(x))
    if not ndim_of(x):
        raise WouldRaise
    b.require(at_least(b.shape_of(x)[0], 1))  # The sum of nothing is a Python int.
    dtype = promoted(x, 0)
    if dtype == INTP and dtype_of(x) == BOOLS:
        return reduce(b, np.add, x, [0])
    decline_unless(ndim_of(x) == 1 and dtype.kind in "fc")  # A sum of integer scalars warns when it wraps.
    return apply(b, np.add, 0, get_item(b, accumulate(b, np.add, x), -1))


def _declare_logical(name: str, ufunc: np.ufunc) -> None:
    @declare(f"builtins.{name}")
    def logical(b: Builder, x: object, /) -> Any:
        _require_vector(x)
        return truth(b, reduce(b, ufunc, cast(b, x, BOOLS), [0]))


_declare_logical("any", np.logical_or)
_declare_logical("all", np.logical_and)
