"""Derivatives of arithmetic. A *partial* takes one operand's tangent, the result and all the operands."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from sot import primitives as p
from sot.autodiff.errors import NoDerivative
from sot.autodiff.markers import Scale
from sot.autodiff.rules.registry import derivative, transpose
from sot.autodiff.rules.special import special_partials
from sot.autodiff.terms import Formula, Term, total
from sot.ops import numbers
from sot.ops.operands import is_constant

Partial: TypeAlias = Callable[..., Formula] | None  # None where the derivative is zero.


def _same(t: Formula, y: Formula, *x: Formula) -> Formula:
    return t


def _negated(t: Formula, y: Formula, *x: Formula) -> Formula:
    return -t


def _absolute(t: Formula, y: Formula, x: Formula) -> Formula:
    if not x.is_complex:
        return t * np.sign(x)
    return (t * (x.conj() / np.where(np.equal(y, 0), 1, y))).real


def _sign(t: Formula, y: Formula, x: Formula) -> Formula:
    return (t / np.where(np.equal(x, 0), 1, x)).imag * (1j * y) if x.is_complex else None


def _by_base(t: Formula, y: Formula, x: Formula, n: Formula) -> Formula:
    if not is_constant(n.operand):
        return t * (n * x ** np.where(np.equal(n, 0), 1, n - 1))
    if n.operand in (0, 1):
        return t if n.operand else None
    if n.operand == 0.5:
        return t / (2 * y)
    return t * (n * (x if n.operand == 2 else x * x if n.operand == 3 else x ** (n - 1)))


def _by_exponent(t: Formula, y: Formula, x: Formula, n: Formula) -> Formula:
    return t * (y * np.log(np.where(np.equal(x, 0), 1, x).astype(y.dtype)))


def _if_chosen(t: Formula, y: Formula, own: Formula, other: Formula) -> Formula:
    """Equal operands share it. A NaN that is passed on counts as chosen."""
    is_chosen = np.equal(own, y) | (np.isnan(own) & np.isnan(y))
    return np.where(is_chosen, np.where(np.equal(own, other), t * 0.5, t), 0)


def _if_first(t: Formula, y: Formula, first: Formula, second: Formula) -> Formula:
    """Python's `min` and `max` give the first of equals."""
    return np.where(np.equal(y, first), t, 0)


def _if_second(t: Formula, y: Formula, first: Formula, second: Formula) -> Formula:
    return np.where(np.equal(y, first), 0, t)


def _nonzero(x: Formula) -> Formula:
    return np.where(np.equal(x, 0), 1, x)


_EXTREME = (_if_chosen, lambda t, y, a, b: _if_chosen(t, y, b, a))
_FLAT: tuple[Partial, ...] = (None, None)

PARTIALS: dict[object, Sequence[Partial]] = {
    np.add: (_same, _same),
    np.subtract: (_same, _negated),
    np.multiply: (lambda t, y, a, b: t * b, lambda t, y, a, b: t * a),
    np.divide: (lambda t, y, a, b: t / b, lambda t, y, a, b: -(t * y) / b),
    np.negative: (_negated,),
    np.positive: (_same,),
    np.conjugate: (lambda t, y, x: t.conj(),),
    np.absolute: (_absolute,),
    np.fabs: (_absolute,),
    np.sign: (_sign,),
    np.square: (lambda t, y, x: t * (2 * x),),
    np.sqrt: (lambda t, y, x: t / (2 * y),),
    np.cbrt: (lambda t, y, x: t / (3 * y * y),),
    np.reciprocal: (lambda t, y, x: t * -(y * y),),
    np.power: (_by_base, _by_exponent),
    np.float_power: (_by_base, _by_exponent),
    np.exp: (lambda t, y, x: t * y,),
    np.exp2: (lambda t, y, x: t * (y * math.log(2)),),
    np.expm1: (lambda t, y, x: t * np.exp(x),),
    np.log: (lambda t, y, x: t / x,),
    np.log2: (lambda t, y, x: t / (x * math.log(2)),),
    np.log10: (lambda t, y, x: t / (x * math.log(10)),),
    np.log1p: (lambda t, y, x: t / (1 + x),),
    np.logaddexp: (lambda t, y, a, b: t * np.exp(a - y), lambda t, y, a, b: t * np.exp(b - y)),
    np.logaddexp2: (lambda t, y, a, b: t * np.exp2(a - y), lambda t, y, a, b: t * np.exp2(b - y)),
    np.sin: (lambda t, y, x: t * np.cos(x),),
    np.cos: (lambda t, y, x: t * -np.sin(x),),
    np.tan: (lambda t, y, x: t * (1 + y * y),),
    np.arcsin: (lambda t, y, x: t / (np.sqrt(1 - x) * np.sqrt(1 + x)),),
    np.arccos: (lambda t, y, x: -t / (np.sqrt(1 - x) * np.sqrt(1 + x)),),
    np.arctan: (lambda t, y, x: t / (1 + x * x),),
    np.arctan2: (
        lambda t, y, a, b: t * (b / _nonzero(a * a + b * b)),
        lambda t, y, a, b: t * (-a / _nonzero(a * a + b * b)),
    ),
    np.hypot: (lambda t, y, a, b: t * (a / _nonzero(y)), lambda t, y, a, b: t * (b / _nonzero(y))),
    np.sinh: (lambda t, y, x: t * np.cosh(x),),
    np.cosh: (lambda t, y, x: t * np.sinh(x),),
    np.tanh: (lambda t, y, x: t * (1 - y * y),),
    np.arcsinh: (lambda t, y, x: t / np.cosh(y),),
    np.arccosh: (lambda t, y, x: t / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    np.arctanh: (lambda t, y, x: t / ((1 - x) * (1 + x)),),
    **dict.fromkeys((np.deg2rad, np.radians), (lambda t, y, x: t * (math.pi / 180),)),
    **dict.fromkeys((np.rad2deg, np.degrees), (lambda t, y, x: t * (180 / math.pi),)),
    **dict.fromkeys((np.maximum, np.minimum, np.fmax, np.fmin), _EXTREME),
    **dict.fromkeys((np.remainder, np.fmod), (_same, lambda t, y, a, b: t * np.rint((y - a) / b))),
    np.copysign: (lambda t, y, a, b: t * (np.sign(a) * np.sign(y)), None),
    np.ldexp: (lambda t, y, x, n: t * np.ldexp(y.dtype.type(1), n), None),
    np.nextafter: (_same, None),
    np.heaviside: (None, lambda t, y, x, middle: np.where(np.equal(x, 0), t, 0)),
    **dict.fromkeys((np.floor, np.ceil, np.trunc, np.rint, np.spacing, np.floor_divide), _FLAT),
    np._core.umath.clip: (  # type: ignore[attr-defined]
        lambda t, y, x, low, high: np.where(np.equal(y, x), t, 0),
        lambda t, y, x, low, high: np.where((x < low) & (low < high), t, 0),
        lambda t, y, x, low, high: np.where(np.equal(y, high) & np.not_equal(y, x), t, 0),
    ),
}

_RENAMED = {"pow": "power", "truediv": "divide", "mul": "multiply", "sub": "subtract", "neg": "negative"}
_RENAMED |= {"pos": "positive", "float": "positive", "mod": "remainder", "floordiv": "floor_divide", "abs": "absolute"}
_RENAMED |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_OF_NUMBERS: dict[object, Sequence[Partial]] = {
    **dict.fromkeys((min, max), (_if_first, _if_second)),
    numbers.real: (lambda t, y, x: t.real,),
    numbers.imag: (lambda t, y, x: t.imag if x.is_complex else None,),
    complex: (_same, lambda t, y, a, b: t * 1j),
    math.erf: (lambda t, y, x: t * (2 / math.sqrt(math.pi) * np.exp(-x * x)),),
    math.erfc: (lambda t, y, x: t * (-2 / math.sqrt(math.pi) * np.exp(-x * x)),),
}


def partials_of_ufunc(ufunc: np.ufunc) -> Sequence[Partial] | None:
    special = sys.modules.get("scipy.special")
    if ufunc not in PARTIALS and special is not None and getattr(special, ufunc.__name__, None) is ufunc:
        return special_partials(special).get(ufunc.__name__)
    return PARTIALS.get(ufunc)


def partials_of_number(function: Callable[..., object], count: int) -> Sequence[Partial] | None:
    if function is math.log and count == 2:
        return lambda t, y, x, base: t / (x * np.log(base)), lambda t, y, x, base: t * (-y / (base * np.log(base)))
    name = function.__name__.strip("_")
    is_in_place = name.startswith("i") and getattr(operator, name, None) is function
    name = name[is_in_place:]
    return _OF_NUMBERS.get(function) or PARTIALS.get(getattr(np, _RENAMED.get(name, name), None))


def _applied(name: str, partials: Sequence[Partial] | None, y: Term, operands: Sequence[Term]) -> Formula:
    terms = []
    for position, x in enumerate(operands):
        if x.tangent is not None:
            if partials is None or position >= len(partials):
                raise NoDerivative(f"`{name}` has no derivative with respect to argument {position + 1}")
            partial = partials[position]
            dtype = y.dtype if x.is_complex == y.is_complex else x.dtype
            terms.append(partial and partial(x.tangent.astype(dtype), y, *operands))
    return total(*terms)


@derivative(p.Ufunc)
def ufunc(op: p.Ufunc, y: Term, *operands: Term) -> Formula:
    given = []
    for x, dtype in zip(operands, op.loop, strict=True):
        is_kept = is_constant(x.operand) or (x.dtype.kind in "fc" and x.is_complex == (dtype.kind == "c"))
        given.append(x if is_kept else Term(x.emitter, x.astype(dtype).operand, x.tangent and x.tangent.operand))
    return _applied(op.name, partials_of_ufunc(op.ufunc), y, given)


@derivative(p.Number)
def number(op: p.Number, y: Term, *operands: Term) -> Formula:
    given = [x if x.dtype.kind in "fc" or is_constant(x.operand) else x.astype(np.dtype(float)) for x in operands]
    return _applied(op.function.__name__, partials_of_number(op.function, len(given)), y, given)


@derivative(p.Cast, p.Unwrap)
def conversion(op: p.Cast | p.Unwrap, y: Term, x: Term) -> Formula:
    return x.tangent


@derivative(p.Part)
def part_of_scalar(op: p.Part, y: Term, x: Term) -> Formula:
    return getattr(x.tangent, op.part)


@derivative(p.Where)
def where(op: p.Where, y: Term, mask: Formula, yes: Term, no: Term) -> Formula:
    return np.where(mask, yes.tangent or 0, no.tangent or 0)


@derivative(Scale)
def scale(op: Scale, y: Term, x: Term, factor: Term) -> Formula:
    e = y.emitter
    by_first = x.tangent and y.wrap(
        e.scale(x.tangent.operand, factor.operand, divides=op.divides, is_symmetric=op.is_symmetric)
    )
    if factor.tangent is None:
        return by_first
    by_factor = y.wrap(e.scale(factor.tangent.operand, (y if op.divides else x).operand, is_symmetric=True))
    return total(by_first, -by_factor / factor if op.divides else by_factor)


@transpose(p.Ufunc)
def ufunc_transposed(op: p.Ufunc, ct: Formula, *operands: Formula) -> Sequence[Formula]:
    if op.ufunc in (np.multiply, np.divide):
        return scale_transposed(Scale(op.ufunc is np.divide), ct, *operands)
    if op.ufunc is np.subtract:
        return ct, -ct if operands[1].is_linear else None
    assert op.ufunc in (np.add, np.negative, np.conjugate), op
    return (ct, ct) if op.ufunc is np.add else (-ct if op.ufunc is np.negative else ct.conj(),)


@transpose(Scale)
def scale_transposed(op: Scale, ct: Term, x: Term, factor: Term) -> Sequence[Formula]:
    scaled = ct.emitter.scale(ct.operand, factor.conj().operand, divides=op.divides, is_symmetric=op.is_symmetric)
    return ct.wrap(scaled), None


@transpose(p.Cast)
def conversion_transposed(op: p.Cast, ct: Term, x: Term) -> Sequence[Formula]:
    return (ct,)


@transpose(p.Part)
def part_transposed(op: p.Part, ct: Term, x: Term) -> Sequence[Formula]:
    return (ct if op.part == "real" else ct * 1j,)


@transpose(p.Where)
def where_transposed(op: p.Where, ct: Formula, mask: Formula, yes: Term, no: Term) -> Sequence[Formula]:
    return None, np.where(mask, ct, 0) if yes.is_linear else None, np.where(mask, 0, ct) if no.is_linear else None
