"""Arithmetic, signs and rounding that take a few instructions."""

import math
import operator

import numpy as np

from sot.ops.scalar_math.floats import has_sign, is_nan, replaced
from sot.ops.scalar_math.registry import body
from sot.ops.scalar_math.value import Vec, where

for _ufunc, _emit in ((np.add, operator.add), (np.subtract, operator.sub), (np.multiply, operator.mul)):
    body(_ufunc, "i u")(_emit)
    body(_ufunc, "f", flags=True)(_emit)

body(np.add, "b")(operator.or_)
body(np.multiply, "b")(operator.and_)
body(np.divide, "f", cost=5, flags=True)(operator.truediv)
body(np.negative, "i u f")(operator.neg)
body(np.absolute, "b i u f")(operator.abs)
body(np.fabs, "f")(operator.abs)
body(np.signbit, "f")(has_sign)


@body(np.positive, "i u f c", cost=0)
@body(np.conjugate, "i u f", cost=0)
@body(np.floor, "b i u", cost=0)
@body(np.ceil, "b i u", cost=0)
@body(np.trunc, "b i u", cost=0)
def unchanged(x: Vec) -> Vec:
    return x


@body(np.square, "i u")
@body(np.square, "f", flags=True)
def square(x: Vec) -> Vec:
    return x * x


@body(np.reciprocal, "f", cost=5, flags=True)
def reciprocal(x: Vec) -> Vec:
    return 1 / x


@body(np.sqrt, "f", cost=7, flags=True)
def sqrt(x: Vec) -> Vec:
    return x.call("sqrt")


@body(np.floor, "f")
def floor(x: Vec) -> Vec:
    return x.call("floor")


@body(np.ceil, "f")
def ceil(x: Vec) -> Vec:
    return x.call("ceil")


@body(np.trunc, "f")
def trunc(x: Vec) -> Vec:
    return x.call("trunc")


@body(np.rint, "f")
def rint(x: Vec) -> Vec:
    return x.call("rint")


@body(np.modf, "f", cost=6)
def modf(x: Vec) -> tuple[Vec, Vec]:
    finite = replaced(x, abs(x) >= math.inf)
    return (finite - trunc(finite)).call("copysign", x), trunc(x)


@body(np.copysign, "f", cost=2)
def copysign(x: Vec, y: Vec) -> Vec:
    return x.call("copysign", y)


@body(np.sign, "i u", cost=2)
def integer_sign(x: Vec) -> Vec:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@body(np.sign, "f", cost=5)
def sign(x: Vec) -> Vec:
    return where(abs(x) > 0, copysign(x.like(1), x), where(is_nan(x), x, 0))


@body(np.heaviside, "f", cost=5)
def heaviside(x: Vec, at_zero: Vec) -> Vec:
    return where(x.eq(0), at_zero, where(is_nan(x), x, (x > 0).to(x.dtype)))


@body(np.radians, "f")
@body(np.deg2rad, "f")
def radians(x: Vec) -> Vec:
    return x * float(x.dtype.type(math.pi) / 180)


@body(np.degrees, "f", flags=True)
@body(np.rad2deg, "f", flags=True)
def degrees(x: Vec) -> Vec:
    return x * float(180 / x.dtype.type(math.pi))
