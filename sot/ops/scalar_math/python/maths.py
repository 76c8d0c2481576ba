"""The `math` module's functions of floats. They call the C library, as CPython does."""

import math
import operator
from functools import partial

from sot.ops.scalar_math import arithmetic, modulo
from sot.ops.scalar_math.floats import bits, fma, is_finite, is_infinite, is_nan, libm, outside
from sot.ops.scalar_math.python.floats import MODERATE, divide, multiply, range_checked
from sot.ops.scalar_math.python.rules import Checked, Function, rule, smaller_than, unspeculated, without_flags
from sot.ops.scalar_math.trigonometry import larger_size
from sot.ops.scalar_math.value import Body, Vec

TOTAL: tuple[Function, ...] = (math.atan, math.tanh, math.asinh, math.cbrt, math.erf, math.erfc)
# Where each of the others raises no flag.
DOMAINS: dict[Function, Body] = {
    math.exp: lambda x: x < 709,
    math.expm1: lambda x: x < 709,
    math.exp2: lambda x: x < 1023,
    math.log: lambda x: x > 0,
    math.log2: lambda x: x > 0,
    math.log10: lambda x: x > 0,
    math.log1p: lambda x: x > -1,
    math.sin: is_finite,
    math.cos: is_finite,
    math.tan: is_finite,
    math.asin: lambda x: abs(x) <= 1,
    math.acos: lambda x: abs(x) <= 1,
    math.sinh: lambda x: abs(x) < 709,
    math.cosh: lambda x: abs(x) < 709,
    math.acosh: lambda x: x >= 1,
    math.atanh: lambda x: abs(x) < 1,
}


def in_domain(function: Function, x: Vec) -> Checked:
    name = function.__name__
    return range_checked(without_flags(name, libm(name), (x,), DOMAINS[function]), x)


for _function in TOTAL:
    rule(_function, float, result=float)(libm(_function.__name__))
for _function in DOMAINS:
    rule(_function, float, result=float, fails=True)(partial(in_domain, _function))

rule(math.atan2, float, float, result=float)(libm("atan2"))
rule(math.fabs, float, result=float)(operator.abs)
rule(math.copysign, float, float, result=float)(arithmetic.copysign)
rule(math.isnan, float, result=bool)(is_nan)
rule(math.isinf, float, result=bool)(is_infinite)
rule(math.isfinite, float, result=bool)(is_finite)
rule(math.degrees, float, result=float)(lambda x: multiply(x, x.like(180 / math.pi)))
rule(math.radians, float, result=float)(lambda x: multiply(x, x.like(math.pi / 180)))


@rule(math.sqrt, float, result=float, fails=True)
def sqrt(x: Vec) -> Checked:
    failed = x < 0
    return x.lanes.branch(failed, lambda: x, lambda: unspeculated(arithmetic.sqrt, x)), failed


@rule(math.log, float, float, result=float, fails=True)
def log_in_base(x: Vec, base: Vec) -> Checked:
    (top, top_failed), (bottom, bottom_failed) = in_domain(math.log, x), in_domain(math.log, base)
    quotient, by_zero = divide(top, bottom)
    return quotient, top_failed | bottom_failed | by_zero


@rule(math.fmod, float, float, result=float, fails=True)
def fmod(a: Vec, b: Vec) -> Checked:
    return range_checked(without_flags("fmod", modulo.fmod, (a, b), lambda *v: ~modulo.is_awkward(*v)), a, b)


def c_hypot(a: Vec, b: Vec) -> Checked:
    return range_checked(without_flags("hypot", libm("hypot"), (a, b), partial(smaller_than, MODERATE)), a, b)


@rule(math.hypot, float, float, result=float, fails=True)
def hypot(a: Vec, b: Vec) -> Checked:
    """CPython has its own, which rounds correctly where the C library's may not."""
    if not a.lanes.has_fma:
        return c_hypot(a, b)
    size = larger_size(a, b)
    failed = outside(size, 2.0**-450, 2.0**450) & size.ne(0)
    return a.lanes.branch(failed | size.eq(0), lambda: size, lambda: unspeculated(rounded_hypot, a, b)), failed


def rounded_hypot(a: Vec, b: Vec) -> Vec:
    """One Newton step, on the exact amount by which the rough root's square is off."""
    large, small = larger_size(a, b), smaller_size(a, b)
    root = fma(large, large, small * small).call("sqrt")
    squares = [(x * x, fma(x, x, -(x * x))) for x in (large, small, root)]
    (first, first_low), (second, second_low), (total, total_low) = squares
    return root + (first - total + second + (first_low + second_low - total_low)) / (root + root)


def smaller_size(a: Vec, b: Vec) -> Vec:
    return bits(abs(a)).call("smin", bits(abs(b))).view(a.dtype)
