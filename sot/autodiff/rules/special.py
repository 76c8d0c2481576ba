"""Partial derivatives of SciPy's ufuncs. A list that is too short has none for the later operands."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from sot.autodiff.errors import NoDerivative
from sot.autodiff.terms import Formula

_ROOT_PI, _ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)


def _refuse(*terms: Formula) -> Formula:
    raise NoDerivative("this function has no derivative with respect to its order or its shape parameters")


_no_partial: Callable[..., Formula] = _refuse


def _or_one(x: Formula, where_zero: Formula) -> Formula:
    return np.where(np.equal(where_zero, 0), 1, x)


@functools.cache
def special_partials(s: ModuleType) -> dict[str, list[Callable[..., Formula]]]:
    """By the ufunc's name. `s` is `scipy.special`, which only the user imports."""
    zeta = s._ufuncs._zeta

    def gamma_density(a: Formula, x: Formula) -> Formula:
        return np.exp(s.xlogy(a - 1, x) - x - s.gammaln(a))

    def beta_density(a: Formula, b: Formula, x: Formula) -> Formula:
        return np.exp(s.xlogy(a - 1, x) + s.xlog1py(b - 1, -x) - s.betaln(a, b))

    def over(y: Formula, x: Formula) -> Formula:
        """`y / x` for a Bessel function of order 1."""
        return np.where(np.equal(x, 0), 0.5, y / _or_one(x, x))

    def bessel(function: np.ufunc, lower: float, upper: float) -> list[Callable[..., Formula]]:
        return [_no_partial, lambda t, y, n, x: t * (lower * function(n - 1, x) + upper * function(n + 1, x))]

    return {
        "erf": [lambda t, y, x: t * (2 / _ROOT_PI * np.exp(-x * x))],
        "erfc": [lambda t, y, x: t * (-2 / _ROOT_PI * np.exp(-x * x))],
        "erfcx": [lambda t, y, x: t * (2 * x * y - 2 / _ROOT_PI)],
        "erfi": [lambda t, y, x: t * (2 / _ROOT_PI * np.exp(x * x))],
        "erfinv": [lambda t, y, x: t * (_ROOT_PI / 2 * np.exp(y * y))],
        "erfcinv": [lambda t, y, x: t * (-_ROOT_PI / 2 * np.exp(y * y))],
        "dawsn": [lambda t, y, x: t * (1 - 2 * x * y)],
        "wofz": [lambda t, y, x: t * (2j / _ROOT_PI - 2 * x * y)],
        "ndtr": [lambda t, y, x: t * (np.exp(-0.5 * x * x) / _ROOT_TAU)],
        "log_ndtr": [lambda t, y, x: t * (np.exp(-0.5 * x * x - y) / _ROOT_TAU)],
        "ndtri": [lambda t, y, x: t * (_ROOT_TAU * np.exp(0.5 * y * y))],
        "expit": [lambda t, y, x: t * (y * (1 - y))],
        "log_expit": [lambda t, y, x: t * s.expit(-x)],
        "logit": [lambda t, y, x: t / (x * (1 - x))],
        "gamma": [lambda t, y, x: t * (y * s.psi(x))],
        "rgamma": [lambda t, y, x: t * (-y * s.psi(x))],
        "gammaln": [lambda t, y, x: t * s.psi(x)],
        "loggamma": [lambda t, y, x: t * s.psi(x)],
        "gammasgn": [lambda t, y, x: None],
        "psi": [lambda t, y, x: t * zeta(2.0, x)],
        "_zeta": [_no_partial, lambda t, y, n, x: t * (-n * zeta(n + 1, x))],
        "beta": [
            lambda t, y, a, b: t * (y * (s.psi(a) - s.psi(a + b))),
            lambda t, y, a, b: t * (y * (s.psi(b) - s.psi(a + b))),
        ],
        "betaln": [
            lambda t, y, a, b: t * (s.psi(a) - s.psi(a + b)),
            lambda t, y, a, b: t * (s.psi(b) - s.psi(a + b)),
        ],
        "gammainc": [_no_partial, lambda t, y, a, x: t * gamma_density(a, x)],
        "gammaincc": [_no_partial, lambda t, y, a, x: t * -gamma_density(a, x)],
        "betainc": [_no_partial, _no_partial, lambda t, y, a, b, x: t * beta_density(a, b, x)],
        "xlogy": [lambda t, y, a, b: t * np.log(b), lambda t, y, a, b: t * (a / _or_one(b, a))],
        "xlog1py": [lambda t, y, a, b: t * np.log1p(b), lambda t, y, a, b: t * (a / _or_one(1 + b, a))],
        "entr": [lambda t, y, x: t * (-1 - np.log(x))],
        "rel_entr": [lambda t, y, a, b: t * (np.log(a / b) + 1), lambda t, y, a, b: t * (-a / _or_one(b, a))],
        "kl_div": [lambda t, y, a, b: t * np.log(a / b), lambda t, y, a, b: t * (1 - a / _or_one(b, a))],
        "huber": [
            lambda t, y, d, r: t * np.maximum(np.abs(r) - d, 0),
            lambda t, y, d, r: t * np.minimum(np.maximum(r, -d), d),
        ],
        "log1p": [lambda t, y, x: t / (1 + x)],
        "expm1": [lambda t, y, x: t * np.exp(x)],
        "exp2": [lambda t, y, x: t * (y * math.log(2))],
        "exp10": [lambda t, y, x: t * (y * math.log(10))],
        "cbrt": [lambda t, y, x: t / (3 * y * y)],
        "exp1": [lambda t, y, x: t * (-np.exp(-x) / x)],
        "expi": [lambda t, y, x: t * (np.exp(x) / x)],
        "j0": [lambda t, y, x: t * -s.j1(x)],
        "j1": [lambda t, y, x: t * (s.j0(x) - over(y, x))],
        "y0": [lambda t, y, x: t * -s.y1(x)],
        "y1": [lambda t, y, x: t * (s.y0(x) - y / x)],
        "i0": [lambda t, y, x: t * s.i1(x)],
        "i1": [lambda t, y, x: t * (s.i0(x) - over(y, x))],
        "i0e": [lambda t, y, x: t * (s.i1e(x) - np.sign(x) * y)],
        "i1e": [lambda t, y, x: t * (s.i0e(x) - over(y, x) - np.sign(x) * y)],
        "k0": [lambda t, y, x: t * -s.k1(x)],
        "k1": [lambda t, y, x: t * (-s.k0(x) - y / x)],
        "jv": bessel(s.jv, 0.5, -0.5),
        "yv": bessel(s.yv, 0.5, -0.5),
        "iv": bessel(s.iv, 0.5, 0.5),
        "kv": bessel(s.kv, -0.5, -0.5),
    }
