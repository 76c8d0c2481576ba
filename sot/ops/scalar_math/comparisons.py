"""Comparisons, logic, classification and the choices that they decide."""

import importlib
import operator
from functools import partial

import numpy as np

from sot.ops.scalar_math.casts import truth
from sot.ops.scalar_math.floats import bits, is_finite, is_infinite, is_nan
from sot.ops.scalar_math.registry import body
from sot.ops.scalar_math.value import Flags, Vec, everywhere, where

CLIP: np.ufunc = importlib.import_module("numpy._core.umath").clip
COMPARISONS = {
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.equal: "==",
    np.not_equal: "!=",
}
# NumPy follows its CPU: AArch64 puts -0.0 below 0.0, and x86 gives the second of two equal operands.
ZEROS_ARE_ORDERED = not np.signbit(np.maximum(np.zeros(16), -np.zeros(16))[0])


def compare(symbol: str, a: Vec, b: Vec) -> Vec:
    return a.lanes.compare(symbol, a, b)


def compare_across_signs(symbol: str, a: Vec, b: Vec) -> Vec:
    """int64 with uint64, exactly: a negative operand decides alone."""
    signed_first = a.dtype.kind == "i"
    holds_if_negative = symbol == "!=" or symbol[0] == ("<" if signed_first else ">")
    negative = (a if signed_first else b) < 0
    return where(negative, holds_if_negative, compare(symbol, a.to(np.uint64), b.to(np.uint64)))


for _ufunc, _symbol in COMPARISONS.items():
    body(_ufunc, "b i u f")(partial(compare, _symbol))
    body(_ufunc, "iu ui", cost=3)(partial(compare_across_signs, _symbol))


@body(np.logical_and, "b i u f c")
def logical_and(a: Vec, b: Vec) -> Vec:
    return truth(a) & truth(b)


@body(np.logical_or, "b i u f c")
def logical_or(a: Vec, b: Vec) -> Vec:
    return truth(a) | truth(b)


@body(np.logical_xor, "b i u f c")
def logical_xor(a: Vec, b: Vec) -> Vec:
    return truth(a) ^ truth(b)


@body(np.logical_not, "b i u f c")
def logical_not(x: Vec) -> Vec:
    return ~truth(x)


body(np.isnan, "f")(is_nan)
body(np.isinf, "f", cost=2)(is_infinite)
body(np.isfinite, "f", cost=2)(is_finite)
body(np.isnan, "b i u", cost=0)(partial(everywhere, truth=False))
body(np.isinf, "b i u", cost=0)(partial(everywhere, truth=False))
body(np.isfinite, "b i u", cost=0)(partial(everywhere, truth=True))

for _larger, _smaller in ((np.maximum, np.minimum), (np.fmax, np.fmin)):
    body(_larger, "b")(operator.or_)
    body(_smaller, "b")(operator.and_)


@body(np.maximum, "i u")
@body(np.fmax, "i u")
def integer_maximum(a: Vec, b: Vec) -> Vec:
    return a.call("smax" if a.dtype.kind == "i" else "umax", b)


@body(np.minimum, "i u")
@body(np.fmin, "i u")
def integer_minimum(a: Vec, b: Vec) -> Vec:
    return a.call("smin" if a.dtype.kind == "i" else "umin", b)


def is_known_number(x: Vec) -> bool:
    return x.constant is not None and x.constant == x.constant


def first_if(symbol: str, a: Vec, b: Vec, *, or_nan: Vec | None = None) -> Vec:
    """`a` where `a < b` (or `a > b`) or the operand `or_nan` is NaN, and `b` elsewhere."""
    lanes = a.lanes
    if or_nan is not None and is_known_number(or_nan):
        or_nan = None

    def quiet() -> Vec:
        if or_nan is None:
            return where(compare(symbol, a, b), a, b)
        if is_known_number(b if or_nan is a else a):
            return where(compare(symbol + "=", b, a), b, a)
        return where(compare(symbol, a, b) | is_nan(or_nan), a, b)

    def quick() -> Vec:
        x, y = lanes.anchored(a), lanes.anchored(b)
        return where(lanes.compare(symbol, x, y, quiet=False), x, y)

    if lanes.count > 1 or (lanes.flags is Flags.IGNORED and or_nan is None):
        return quiet()
    # A quiet scalar comparison is an unpredictable jump; the CPU's own max and min signal on NaN.
    return lanes.branch(is_nan(a) | is_nan(b), quiet, quick)


def extremum(symbol: str, propagates_nan: bool, a: Vec, b: Vec) -> Vec:
    chosen = first_if(symbol, a, b, or_nan=a if propagates_nan else b)
    if not ZEROS_ARE_ORDERED:
        return chosen
    tie = bits(a) & bits(b) if symbol == ">" else bits(a) | bits(b)
    return where(a.eq(b), tie.view(a.dtype), chosen)


body(np.maximum, "f", cost=3)(partial(extremum, ">", True))
body(np.minimum, "f", cost=3)(partial(extremum, "<", True))
body(np.fmax, "f", cost=3)(partial(extremum, ">", False))
body(np.fmin, "f", cost=3)(partial(extremum, "<", False))


def half_extremum(symbol: str, propagates_nan: bool, a: Vec, b: Vec) -> Vec:
    """NumPy's float16 loops give the first of two equal zeros, on every CPU."""
    return first_if(symbol, b, a, or_nan=b if propagates_nan else a)


body(np.maximum, "e", cost=3)(partial(half_extremum, ">", True))
body(np.minimum, "e", cost=3)(partial(half_extremum, "<", True))
body(np.fmax, "e", cost=3)(partial(half_extremum, ">", False))
body(np.fmin, "e", cost=3)(partial(half_extremum, "<", False))


@body(CLIP, "e", cost=5)
def half_clip(x: Vec, low: Vec, high: Vec) -> Vec:
    return half_extremum("<", True, half_extremum(">", True, x, low), high)


@body(CLIP, "b", cost=2)
def boolean_clip(x: Vec, low: Vec, high: Vec) -> Vec:
    return (x | low) & high


@body(CLIP, "i u", cost=2)
def integer_clip(x: Vec, low: Vec, high: Vec) -> Vec:
    return integer_minimum(integer_maximum(x, low), high)


@body(CLIP, "f", cost=5)
def clip(x: Vec, low: Vec, high: Vec) -> Vec:
    """A zero that ties with a scalar bound keeps its sign; with an array's, it takes the bound's."""
    if low.uniform and high.uniform:
        return first_if("<", high, first_if(">", low, x, or_nan=low), or_nan=high)
    raised = first_if(">", x, low, or_nan=x)
    return first_if("<", raised, high, or_nan=raised)
