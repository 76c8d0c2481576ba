"""Derivatives of the other call-outs: those that order, rearrange, interpolate, summarise or draw."""

from __future__ import annotations

import functools
import math
import operator
import sys

import numpy as np

from sot import primitives as p
from sot.autodiff.errors import NoDerivative
from sot.autodiff.rules.registry import constant, derivative, restatement
from sot.autodiff.terms import Formula, Term, call, plain, total, where
from sot.ir.sizes import Size, at_least, derive, product
from sot.ir.types import ArrayType
from sot.ops import api
from sot.ops.arguments import leaves, map_leaves
from sot.ops.numpy.views import slid

_REARRANGING = {
    "numpy": "append block choose compress delete diagflat insert pad repeat resize roll take tile",
    "numpy.fft": "fftshift ifftshift",
    "scipy.fft": "fftshift ifftshift",
    "scipy.linalg": "block_diag circulant hankel toeplitz",
}
_COPYING_PADS = ("constant", "edge", "wrap", "reflect", "symmetric")
_MARK = 0.25  # It tells an element's number from any int among the arguments.


def _flat(x: Formula) -> Formula:
    return x.reshape([product(x.shape)])


def _declare_rearranging(module: str, name: str) -> None:
    @derivative(f"{module}.{name}")
    def rearranged(y: Formula, /, *args: Formula, **kwargs: Formula) -> Formula:
        """The same call, with numbers in place of the varied elements, shows where each one goes."""
        e, tangents = y.emitter, [y.zeros([1])]
        e.tangents.add(tangents[0].operand)
        mode = args[2] if len(args) > 2 else kwargs.get("mode", "constant")
        if name == "pad" and (mode not in _COPYING_PADS or "reflect_type" in kwargs):
            raise NoDerivative("`np.pad` has no derivative in this mode", f"use one of {_COPYING_PADS}")
        if name == "toeplitz" and y.is_complex:
            raise NoDerivative("`toeplitz` has no derivative for complex numbers")

        def numbered(x: Formula) -> Formula:
            if not isinstance(x, Term) or x.tangent is None:
                is_inexact = (
                    x.dtype.kind in "fc" if isinstance(x, Term) else isinstance(x, float | complex | np.inexact)
                )
                return (e.zeros(ArrayType.dense(float, x.shape)) if getattr(x, "ndim", 0) else 0.0) if is_inexact else x
            start: Size = sum(each.shape[0] for each in tangents)
            tangents.append(_flat(x.tangent))
            numbers = (tangents[-1].iota(0) + x.wrap(start) + _MARK).reshape(x.shape)
            return numbers if x.ndim else numbers.sum()

        given, named = plain(map_leaves((args, kwargs), numbered))
        places = y.wrap(api.call(e, getattr(sys.modules[module], name), given, named))
        index = where(np.equal(places - np.floor(places), _MARK), places, 0).astype(np.dtype(np.intp))
        return np.concatenate(tangents).take(index)


for _module, _names in _REARRANGING.items():
    for _name in _names.split():
        _declare_rearranging(_module, _name)


@derivative("numpy.sort")
def sort(y: Formula, a: Formula, axis: Formula = -1, kind: object = None, *, stable: object = None) -> Formula:
    x, t = (_flat(a), _flat(a.tangent)) if axis is None else (a, a.tangent)
    axis = -1 if axis is None else constant(axis)
    return t.take_along(np.argsort(x, axis, kind="stable"), axis)


@derivative("numpy.partition")
def partition(y: Formula, a: Formula, kth: object, axis: Formula = -1) -> Formula:
    return sort(y, a, axis).take_along(np.argsort(np.argsort(y, axis), axis), -1 if axis is None else constant(axis))


@restatement("numpy.quantile")
def quantile(a: Formula, q: Formula, axis: Formula = None, *, keepdims: Formula = False) -> Formula:
    axis = constant(axis)
    axes = sorted(each % a.ndim for each in (range(a.ndim) if axis is None else np.atleast_1d(axis).tolist()))
    kept = [each for each in range(a.ndim) if each not in axes]
    count, rest = product([a.shape[each] for each in axes]), [a.shape[each] for each in kept]
    ordered = np.sort(a.transpose(axes + kept).reshape([count, *rest]), 0)
    share = q if isinstance(q, Term) else call(a.emitter, np.asarray, q)
    position = _flat(share) * a.wrap(count - 1)
    below = np.floor(position).astype(np.dtype(np.intp))
    low, high = ordered.take(below), ordered.take(np.minimum(below + 1, a.wrap(count - 1)))
    found = low + (high - low) * (position - below).expand(*range(1, low.ndim))
    sizes = [1 if each in axes else size for each, size in enumerate(a.shape)] if constant(keepdims) else rest
    return found.reshape([*share.shape, *sizes])


@restatement("numpy.percentile")
def percentile(a: Formula, q: Formula, axis: Formula = None, *, keepdims: Formula = False) -> Formula:
    return quantile(a, call(a.emitter, np.asarray, q) / 100, axis, keepdims=keepdims)


@restatement("numpy.median")
def median(a: Formula, axis: Formula = None, *, keepdims: Formula = False) -> Formula:
    return quantile(a, 0.5, axis, keepdims=keepdims)


def _arrays(*given: Formula) -> list[Formula]:
    e = next(each for each in leaves(given) if isinstance(each, Term)).emitter
    return [call(e, np.asarray, each) for each in given]


@restatement("numpy.interp")
def interp(x: Formula, xp: Formula, fp: Formula, left: Formula = None, right: Formula = None) -> Formula:
    x, xp, fp, _ = _arrays(x, xp, fp, [each for each in (left, right) if each is not None])
    last, points = x.wrap(xp.shape[0] - 1), _flat(x)
    upper = np.minimum(np.maximum(np.searchsorted(xp, points, "right"), 1), last)
    lower = np.maximum(upper - 1, 0)
    width = xp.take(upper) - xp.take(lower)
    share = (points - xp.take(lower)) / where(np.equal(width, 0), 1, width)
    found = fp.take(lower) + (fp.take(upper) - fp.take(lower)) * share
    found = where(points < xp.along(0, 0), fp.along(0, 0) if left is None else left, found)
    found = where(points > xp.along(0, last.operand), fp.along(0, last.operand) if right is None else right, found)
    return found.reshape(x.shape)


@derivative("numpy.bincount")
def bincount(y: Formula, x: Formula, weights: Formula, minlength: object = 0) -> Formula:
    t = weights.tangent.astype(y.dtype)
    made = t.zeros(y.shape)
    y.emitter.add(p.Scatter(np.add), plain([made, t, _arrays(x, t)[0].astype(np.dtype(np.intp))]), [])
    return made


@restatement("scipy.special.logsumexp")
def logsumexp(a: Formula, axis: Formula = None, b: Formula = None, keepdims: Formula = False) -> Formula:
    (a,) = _arrays(a, b if b is not None else 0)[:1]
    top = np.max(a.real.detached(), axis, keepdims=True)
    top = where(np.isfinite(top), top, 0)
    terms = np.exp(a - top)
    return np.log(np.sum(terms if b is None else terms * b, axis, keepdims=keepdims))


@restatement("scipy.special.log_softmax")
def log_softmax(x: Formula, axis: Formula = None) -> Formula:
    return x - logsumexp(x, axis, keepdims=True)


@restatement("scipy.special.softmax")
def softmax(x: Formula, axis: Formula = None) -> Formula:
    terms = np.exp(x - np.max(x.detached(), axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


@restatement("numpy.sinc")
def sinc(x: Formula) -> Formula:
    angle = math.pi * x
    is_small = np.abs(angle) < 1e-3
    return where(is_small, 1 - angle**2 / 6 + angle**4 / 120, np.sin(angle) / where(is_small, 1, angle))


@restatement("numpy.kron")
def kron(a: Formula, b: Formula) -> Formula:
    rank = max(each.ndim for each in _arrays(a, b))
    a, b = (each.expand(*range(rank - each.ndim)) for each in _arrays(a, b))
    pairs = a.expand(*range(1, 2 * rank, 2)) * b.expand(*range(0, 2 * rank, 2))
    return pairs.reshape([*map(operator.mul, a.shape, b.shape)])


@restatement("numpy.linalg.multi_dot")
def multi_dot(arrays: Formula) -> Formula:
    return functools.reduce(operator.matmul, arrays)


@restatement("numpy.vander")
def vander(x: Formula, N: Formula = None, increasing: Formula = False) -> Formula:
    count = x.shape[0] if N is None else plain(N)
    powers = x.zeros([1, count]).iota(1)
    return x.expand(1) ** (powers if constant(increasing) else x.wrap(count - 1) - powers)


@restatement("numpy.cov")
def cov(m: Formula, y: Formula = None, rowvar: Formula = True, bias: Formula = False, ddof: Formula = None) -> Formula:
    parts = _arrays(m) if y is None else _arrays(m, y)
    rows = np.concatenate([x.expand(0) if x.ndim == 1 else x if constant(rowvar) else x.mT for x in parts])
    centred = rows - np.mean(rows, 1, keepdims=True)
    lost = 1 - constant(bias) if ddof is None else ddof
    return np.squeeze(centred @ centred.H / (centred.wrap(rows.shape[1]) - lost))


@restatement("numpy.corrcoef")
def corrcoef(x: Formula, y: Formula = None, rowvar: Formula = True) -> Formula:
    c = cov(x, y, rowvar)
    if not c.ndim:
        return None
    spread = np.sqrt(np.diagonal(c).real)
    return c / spread.expand(0) / spread.expand(1)


@restatement("numpy.correlate")
def correlate(a: Formula, v: Formula, mode: str = "valid") -> Formula:
    a, v = _arrays(a, v)
    if a.emitter.decide(at_least(a.shape[0], v.shape[0]), "the derivative of `correlate`"):
        return convolve(a, v.conj().flip(0), mode)
    return convolve(v.conj(), a.flip(0), mode).flip(0)


@restatement("numpy.convolve")
def convolve(a: Formula, v: Formula, mode: str = "full") -> Formula:
    a, v = _arrays(a, v)
    if not a.emitter.decide(at_least(a.shape[0], v.shape[0]), "the derivative of `convolve`"):
        a, v = v, a
    (length,), (width,) = a.shape, v.shape
    padded: Formula = np.concatenate([a.zeros([width - 1]), a, a.zeros([width - 1])])
    full = (a.wrap(slid(a.emitter, padded.operand, [0], [width])) * v.flip(0)).sum(1)
    if mode == "same":
        return full.along(0, derive("floordiv", width - 1, 2), length)
    return full if mode == "full" else full.along(0, width - 1, length - width + 1)


def _without_nans(reduce: Formula, blank: float) -> Formula:
    def restated(a: Formula, axis: Formula = None, **options: Formula) -> Formula:
        return reduce(where(np.isnan(a), blank, a), axis, **options)

    return restated


for _name, _blank in (("sum", 0.0), ("cumsum", 0.0), ("prod", 1.0), ("max", -math.inf), ("min", math.inf)):
    restatement(f"numpy.nan{_name}")(_without_nans(getattr(np, _name), _blank))


@restatement("numpy.nanvar")
def nanvar(a: Formula, axis: Formula = None, *, ddof: Formula = 0, keepdims: Formula = False) -> Formula:
    is_given = ~np.isnan(a)
    mean = np.sum(where(is_given, a, 0), axis, keepdims=True) / np.sum(is_given, axis, keepdims=True)
    squares = np.sum(np.abs(where(is_given, a - mean, 0)) ** 2, axis, keepdims=keepdims)
    return squares / (np.sum(is_given, axis, keepdims=keepdims) - ddof)


@restatement("numpy.nanstd")
def nanstd(a: Formula, axis: Formula = None, *, ddof: Formula = 0, keepdims: Formula = False) -> Formula:
    return np.sqrt(nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@derivative(p.Draw)
def draw(op: p.Draw, y: Formula, generator: Formula, *operands: Formula) -> Formula:
    """A sample moves with its location and its scale, for the same random bits."""
    if op.sampler in ("normal", "laplace", "logistic", "gumbel"):
        location, scale = operands[:2]
        return total(location.tangent, scale.tangent and scale.tangent * ((y - location) / scale))
    if op.sampler == "uniform":
        low, high = operands[:2]
        share = (y - low) / (high - low)
        return total(low.tangent and low.tangent * (1 - share), high.tangent and high.tangent * share)
    if op.sampler in ("exponential", "rayleigh"):
        return operands[0].tangent * (y / operands[0])
    if op.sampler == "lognormal":
        mean, sigma = operands[:2]
        return total(mean.tangent, sigma.tangent and sigma.tangent * ((np.log(y) - mean) / sigma)) * y
    raise NoDerivative(f"`{op.callee}` has no derivative", "draw with constant parameters, and transform the samples")


def _digamma(x: Formula) -> Formula:
    """By its asymptotic series, ten steps further from the poles, and by reflection for a negative argument."""
    is_reflected, z = x < 0, where(x < 0, 1 - x, x)
    series, inverse_square = 0, 1 / (z + 10) ** 2
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) * inverse_square
    found = np.log(z + 10) - 0.5 / (z + 10) - series - total(*(1 / (z + step) for step in range(10)))
    return found - where(is_reflected, math.pi / np.tan(math.pi * where(is_reflected, x, 0.25)), 0)


@derivative("gamma", "lgamma", "round")
def of_one_number(op: p.Call, y: Formula, x: Formula, *digits: Formula) -> Formula:
    return None if op.callee == "round" else x.tangent * (_digamma(x) * (y if op.callee == "gamma" else 1))


@restatement("numpy.vecdot", "numpy.linalg.vecdot")
def vecdot(x1: Formula, x2: Formula, *, axis: Formula = -1) -> Formula:
    x1, x2 = (np.moveaxis(x, axis, -1) for x in _arrays(x1, x2))
    return (x1.conj() * x2).sum(-1)


@restatement("numpy.linalg.vector_norm")
def vector_norm(x: Formula, *, axis: Formula = None, keepdims: Formula = False) -> Formula:
    return np.sqrt(np.sum(np.abs(x) ** 2, axis, keepdims=keepdims))


@restatement("numpy.logspace")
def logspace(
    start: Formula, stop: Formula, num: Formula = 50, endpoint: Formula = True, base: Formula = 10.0
) -> Formula:
    return base ** call(_arrays(start, stop, base)[0].emitter, np.linspace, start, stop, num, endpoint)


@restatement("numpy.polynomial.polynomial.polyval")
def polyval(x: Formula, c: Formula) -> Formula:
    x, c = _arrays(x, c)
    if c.ndim != 1:
        raise NoDerivative("`polyval` has a derivative only for a vector of coefficients")
    return (x.expand(-1) ** c.iota(0) * c).sum(-1)


@restatement("numpy.polyfit")
def polyfit(x: Formula, y: Formula, deg: Formula) -> Formula:
    x, y = _arrays(x, y)
    q, r = call(x.emitter, np.linalg.qr, vander(x, constant(deg) + 1))
    return np.linalg.solve(r, q.H @ y)
