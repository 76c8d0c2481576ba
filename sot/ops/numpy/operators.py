"""Python's operators and builtins, on arrays and NumPy's scalars."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.operands import dtype_of, is_array, ndim_of, numeric_type
from sot.ir.sizes import equal, negation
from sot.ir.types import BOOL, COMPLEX, FLOAT, ScalarType
from sot.ops.numpy.conversion import as_data, cast, sole_element, truncated, truth
from sot.ops.numpy.ufuncs import COMPARISONS, apply, resolve, write
from sot.ops.numpy.views import fitted
from sot.ops.operands import (
    FLOAT64,
    as_size,
    is_constant,
    is_integer,
    is_scalar,
    python_class,
    require_writable,
    unwrap,
)
from sot.ops.registry import declare, decline_unless

_ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and_": np.bitwise_and,
    "or_": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_COMPARISON: dict[str, np.ufunc] = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY: dict[str, np.ufunc] = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_QUICK_POWERS: dict[tuple[type, float], np.ufunc] = {
    (int, 2): np.square,
    (int, -1): np.reciprocal,
    (float, 0.5): np.sqrt,
}
_LARGEST_PINNED_POWER = 8
_OPERATORS_OF_COMPLEX = (np.add, np.subtract, np.multiply, np.divide, np.power, np.equal, np.not_equal)


def _power(b: Builder, base: object, exponent: Any) -> tuple[np.ufunc, list[Any]]:
    """The ufunc that `array ** number` runs, and its inputs."""
    cls = python_class(exponent)
    if not is_array(base) or cls not in (int, float):
        return np.power, [base, exponent]
    likely = b.hint(exponent)
    is_small = likely is not None and b.optimistic and cls is int and abs(likely) <= _LARGEST_PINNED_POWER
    if is_small or likely in (2, 0.5, -1):
        exponent = b.constant(exponent, "the exponent")
    kind = dtype_of(base).kind
    if is_constant(exponent):
        quick = _QUICK_POWERS.get((cls, exponent))
        if quick is np.square or (quick and kind in "fc"):
            return quick, [base]
    elif kind == "b" and cls is int:
        b.require(negation(equal(exponent, 2)))  # The square of a bool has another dtype than its other powers.
    return np.power, [base, exponent]


def _as_python_would(b: Builder, function: Any, ufunc: np.ufunc, left: Any, right: object) -> Any:
    """`np.float64` is a Python float, so a Python complex on its left takes the operation for itself."""
    result = BOOL if ufunc in COMPARISONS else COMPLEX
    return b.emit(p.Number(function), [left, unwrap(b, right)], result, can_fail=ufunc in (np.divide, np.power))


def binary(b: Builder, function: object, ufunc: np.ufunc, left: object, right: object) -> Any:
    if not is_array(left) and not is_array(right) and not (is_scalar(left) and is_scalar(right)):
        decline_unless(function is not operator.mul, "repeating a sequence")
    left, right = as_data(b, left), as_data(b, right)
    if python_class(left) is complex and numeric_type(right) == ScalarType(FLOAT64) and ufunc in _OPERATORS_OF_COMPLEX:
        return _as_python_would(b, function, ufunc, left, right)
    ufunc, inputs = _power(b, left, right) if ufunc is np.power else (ufunc, [left, right])
    return apply(b, ufunc, *inputs, spelling=function)


def in_place(b: Builder, function: object, ufunc: np.ufunc, target: object, value: object) -> Any:
    if is_scalar(target):
        return binary(b, function, ufunc, target, value)
    if not is_array(target):
        raise Unsupported("an in-place operator with an array on its right, and no array on its left, is not captured")
    require_writable(target)
    value = fitted(b, as_data(b, value), b.shape_of(target))
    ufunc, inputs = _power(b, target, value) if ufunc is np.power else (ufunc, [target, value])
    return write(b, target, apply(b, ufunc, *inputs, loop=resolve(ufunc, inputs, out=target)))


def _declare_operator(name: str, ufunc: np.ufunc) -> None:
    function = getattr(operator, name)
    names = [f"operator.{name}", *([f"builtins.{name}"] if name in ("abs", "pow") else [])]
    if ufunc.nin == 1:
        declare(*names)(lambda b, x, /: apply(b, ufunc, as_data(b, x), spelling=function))
        return
    declare(*names)(lambda b, left, right, /: binary(b, function, ufunc, left, right))
    if name in _ARITHMETIC:
        declare(f"operator.i{name.rstrip('_')}")(lambda b, left, right, /: in_place(b, function, ufunc, left, right))


for _name, _ufunc in (_ARITHMETIC | _COMPARISON | _UNARY).items():
    _declare_operator(_name, _ufunc)


@declare("builtins.divmod")
def quotient_and_remainder(b: Builder, left: object, right: object, /) -> Any:
    quotient = binary(b, operator.floordiv, np.floor_divide, left, right)
    return quotient, binary(b, operator.mod, np.remainder, left, right)


@declare("operator.truth", "builtins.bool")
def to_bool(b: Builder, x: object, /) -> Any:
    decline_unless(is_array(x) or is_scalar(x))
    return truth(b, x)


@declare("operator.not_")
def logical_not(b: Builder, x: object, /) -> Any:
    decline_unless(is_array(x) or is_scalar(x))
    return truth(b, apply(b, np.logical_not, sole_element(b, x)))


def _number_in(b: Builder, x: Any, kinds: str) -> Any:
    decline_unless(is_array(x) or is_scalar(x))
    if ndim_of(x) or dtype_of(x).kind not in kinds:
        raise WouldRaise
    return sole_element(b, x)


@declare("operator.index")
def to_index(b: Builder, x: object, /) -> Any:
    if not is_integer(x):
        raise WouldRaise
    return unwrap(b, x) if is_constant(x) else as_size(b, x)


@declare("builtins.int")
def to_int(b: Builder, x: object, /) -> Any:
    return truncated(b, _number_in(b, x, "biuf"))


@declare("builtins.float")
def to_float(b: Builder, x: object, /) -> Any:
    number = _number_in(b, x, "biuf")
    return unwrap(b, number if dtype_of(number).kind == "f" else cast(b, number, FLOAT.dtype))


@declare("builtins.complex")
def to_complex(b: Builder, real: Any, imag: Any = None) -> Any:
    if imag is None:
        return unwrap(b, cast(b, _number_in(b, real, "biufc"), COMPLEX.dtype))
    decline_unless(all((is_array(x) or is_scalar(x)) and dtype_of(x).kind != "c" for x in (real, imag)))
    parts = [to_float(b, real), to_float(b, imag)]
    return complex(*parts) if all(map(is_constant, parts)) else b.emit(p.Number(complex), parts, COMPLEX)


@declare("builtins.len")
def length(b: Builder, x: Any, /) -> Any:
    decline_unless(is_array(x) or is_scalar(x))
    if not ndim_of(x):
        raise WouldRaise
    return b.shape_of(x)[0]
