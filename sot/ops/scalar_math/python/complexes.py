"""Python's complex. Products and quotients fail on NaN, for which Python versions have different rules."""

import math
import operator
from functools import partial

from sot.ops.scalar_math import complexes
from sot.ops.scalar_math.complexes import pair
from sot.ops.scalar_math.floats import outside
from sot.ops.scalar_math.python import floats
from sot.ops.scalar_math.python.floats import MODERATE
from sot.ops.scalar_math.python.maths import c_hypot
from sot.ops.scalar_math.python.rules import Checked, conjugate, imag, real, rule, same, smaller_than, without_flags
from sot.ops.scalar_math.trigonometry import larger_size
from sot.ops.scalar_math.value import Body, Vec, where

LARGEST_MULTIPLIED_POWER = 100
# Older Pythons first make the real operand complex, which can change the sign of a zero.
KEEPS_REALS_REAL = math.copysign(1, (complex(1, -0.0) + 1.0).imag) < 0

for _function in (complex, operator.pos):
    rule(_function, complex, result=complex)(same)

rule(complex, float, float, result=complex)(pair)
rule(real, complex, result=float)(lambda z: z.real)
rule(imag, complex, result=float)(lambda z: z.imag)
rule(conjugate, complex, result=complex)(complexes.conjugate)
rule(operator.neg, complex, result=complex)(complexes.negative)
rule(abs, complex, result=float, fails=True)(lambda z: c_hypot(z.real, z.imag))


def equal_to_int(a: Vec, b: Vec) -> Vec:
    z, whole = (a, b) if a.dtype.kind == "c" else (b, a)
    return floats.compare_with_int("==", z.real, whole) & z.imag.eq(0)


rule(operator.eq, complex, complex, result=bool)(complexes.equal)
rule(operator.ne, complex, complex, result=bool)(complexes.not_equal)
for _types in ((complex, int), (int, complex)):
    rule(operator.eq, *_types, result=bool)(equal_to_int)
    rule(operator.ne, *_types, result=bool)(lambda a, b: ~equal_to_int(a, b))


def by_parts(operation: Body, a: Vec, b: Vec) -> Vec:
    return pair(operation(a.real, b.real), operation(a.imag, b.imag))


rule(operator.add, complex, complex, result=complex)(partial(by_parts, floats.add))
rule(operator.sub, complex, complex, result=complex)(partial(by_parts, floats.subtract))


@rule(operator.mul, complex, complex, result=complex, fails=True)
def multiply(a: Vec, b: Vec) -> Checked:
    def is_tame(a: Vec, b: Vec) -> Vec:
        return smaller_than(MODERATE, a.real, a.imag, b.real, b.imag)

    product = without_flags("mul", complexes.unfused_multiply, (a, b), is_tame)
    return product, complexes.isnan(product)


def quotient(a: Vec, b: Vec) -> Vec:
    wide, large, small = complexes.ordered_parts(b)
    ratio = small / large
    if a.dtype.kind == "c":
        first, second = complexes.scaled_products(a, wide, ratio)
    else:
        scaled = a * ratio
        first, second = where(wide, a, scaled), -where(wide, scaled, a)
    size = large + small * ratio
    return pair(first / size, second / size)


@rule(operator.truediv, complex, complex, result=complex, fails=True)
def divide(a: Vec, b: Vec) -> Checked:
    """Dividing by zero gives NaN, so it fails too."""

    def is_tame(a: Vec, b: Vec) -> Vec:
        moderate_divisor = ~outside(larger_size(b.real, b.imag), 1 / MODERATE, MODERATE)
        return smaller_than(MODERATE, a.real, a.imag) & moderate_divisor

    result = without_flags("div", quotient, (a, b), is_tame)
    return result, complexes.isnan(result)


@rule(operator.pow, complex, int, result=complex, fails=True)
def power(z: Vec, count: Vec) -> Checked:
    """It fails for the exponents that CPython does not simply multiply out."""
    is_unusual = (count < 0) | (count > LARGEST_MULTIPLIED_POWER)
    most = count.constant if count.constant in range(1, LARGEST_MULTIPLIED_POWER) else LARGEST_MULTIPLIED_POWER

    def is_tame(z: Vec, _: Vec) -> Vec:
        return smaller_than(2.0 ** (1000 // most - 1), z.real, z.imag)

    result = without_flags("pow", complexes.multiplied_power, (z, where(is_unusual, 0, count)), is_tame)
    return result, is_unusual | ~complexes.isfinite(result)


def scaled(z: Vec, x: Vec) -> Vec:
    return pair(floats.multiply(z.real, x), floats.multiply(z.imag, x))


def divide_by_real(z: Vec, x: Vec) -> Checked:
    (first, by_zero), (second, _) = floats.divide(z.real, x), floats.divide(z.imag, x)
    return pair(first, second), by_zero


if KEEPS_REALS_REAL:
    rule(operator.add, complex, float, result=complex)(lambda z, x: pair(floats.add(z.real, x), z.imag))
    rule(operator.add, float, complex, result=complex)(lambda x, z: pair(floats.add(x, z.real), z.imag))
    rule(operator.sub, complex, float, result=complex)(lambda z, x: pair(floats.subtract(z.real, x), z.imag))
    rule(operator.sub, float, complex, result=complex)(lambda x, z: pair(floats.subtract(x, z.real), -z.imag))
    rule(operator.mul, complex, float, result=complex)(scaled)
    rule(operator.mul, float, complex, result=complex)(lambda x, z: scaled(z, x))
    rule(operator.truediv, complex, float, result=complex, fails=True)(divide_by_real)
    rule(operator.truediv, float, complex, result=complex, fails=True)(divide)
