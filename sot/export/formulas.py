"""Each ufunc in terms of ONNX's operators. Operands arrive in one dtype, widened."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sot.export.errors import NoEquivalent
from sot.export.scopes import BOOL, INT64, Scope, Tensor

Formula = Callable[..., Tensor]

_SAME = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "float_power": "Pow"},
    **{
        "maximum": "Max",
        "minimum": "Min",
        "absolute": "Abs",
        "fabs": "Abs",
        "sqrt": "Sqrt",
        "exp": "Exp",
        "log": "Log",
    },
    **{"bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr", "bitwise_xor": "BitwiseXor", "invert": "BitwiseNot"},
    **{"sin": "Sin", "cos": "Cos", "sinh": "Sinh", "cosh": "Cosh", "tanh": "Tanh", "erf": "Erf"},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
_COMPARISONS = {
    **{"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual"},
    **{"greater": "Greater", "greater_equal": "GreaterOrEqual"},
}
_LOGICAL = {"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not"}
_ON_BOOLS = {
    **dict.fromkeys(("add", "maximum", "fmax", "bitwise_or"), "Or"),
    **dict.fromkeys(("multiply", "minimum", "fmin", "bitwise_and"), "And"),
    **{"bitwise_xor": "Xor", "invert": "Not"},
}
_POWERS_OF_TWO = np.left_shift(1, np.arange(64, dtype=np.int64))


def _is_float(x: Tensor) -> bool:
    return x.dtype.kind == "f"


def _never(s: Scope, x: Tensor) -> Tensor:
    return s.test("Less", x, x)


def is_nan(s: Scope, x: Tensor) -> Tensor:
    return s.op("Not", s.test("Equal", x, x))


def _is_infinite(s: Scope, x: Tensor) -> Tensor:
    return s.test("Equal", s.op("Abs", x), math.inf) if _is_float(x) else _never(s, x)


def _sign_bit(s: Scope, x: Tensor) -> Tensor:
    return s.op("Or", s.test("Less", x, 0), s.test("Less", s.op("Div", 1, x), 0))


def _negative(s: Scope, x: Tensor) -> Tensor:
    return s.op("Neg", x) if _is_float(x) else s.op("Sub", 0, x)


def _copy_sign(s: Scope, x: Tensor, sign: Tensor) -> Tensor:
    return s.op("Mul", s.op("Abs", x), s.where(_sign_bit(s, sign), s.constant(-1, x.dtype), 1))


def _safe_divisor(s: Scope, x: Tensor) -> Tensor:
    """A runtime may crash on dividing an integer by 0, or the lowest by -1. Both leave no remainder, as 1 does."""
    return s.where(s.op("Or", s.test("Equal", x, 0), s.test("Equal", x, -1 if x.dtype.kind == "i" else 0)), 1, x)


def _fmod(s: Scope, a: Tensor, b: Tensor) -> Tensor:
    if _is_float(a):
        return s.op("Mod", a, b, fmod=1)
    rest = remainder(s, a, b)
    differs = s.op("And", s.op("Xor", s.test("Less", a, 0), s.test("Less", b, 0)), s.cast(rest, BOOL))
    return s.where(differs, s.op("Sub", rest, b), rest)


def _rounds_down(s: Scope, rest: Tensor, b: Tensor) -> Tensor:
    """Whether flooring differs from truncating."""
    differs = s.op("Xor", s.test("Less", rest, 0), s.test("Less", b, 0))
    return s.op("And", differs, s.op("Not", s.test("Equal", rest, 0)))


def remainder(s: Scope, a: Tensor, b: Tensor) -> Tensor:
    if not _is_float(a):
        return s.op("Mod", a, _safe_divisor(s, b))
    rest = _fmod(s, a, b)
    return s.where(_rounds_down(s, rest, b), s.op("Add", rest, b), rest)


def floor_divide(s: Scope, a: Tensor, b: Tensor) -> Tensor:
    rest = _fmod(s, a, b)
    below = s.cast(_rounds_down(s, rest, b), a.dtype)
    if _is_float(a):
        floored = s.op("Round", s.op("Sub", s.op("Div", s.op("Sub", a, rest), b), below))
        return s.where(s.test("Equal", b, 0), s.op("Div", a, b), floored)
    divisor = _safe_divisor(s, b)
    return s.where(s.test("Equal", divisor, b), s.op("Sub", s.op("Div", a, divisor), below), s.op("Mul", a, b))


def _shift(s: Scope, a: Tensor, count: Tensor, *, left: bool) -> Tensor:
    count = s.cast(count, INT64)
    is_within = s.op("And", s.test("GreaterOrEqual", count, 0), s.test("Less", count, 64))
    count = s.where(is_within, count, 63)

    def power(exponent: Tensor) -> Tensor:
        return s.op("Gather", s.names.constant(_POWERS_OF_TWO), exponent)

    if left:
        return s.where(is_within, s.op("Mul", s.cast(a, INT64), power(count)), 0)
    if a.dtype == np.uint64:
        return s.where(is_within, s.op("BitShift", a, s.cast(count, a.dtype), direction="RIGHT"), 0)
    half = s.op("Div", count, 2)  # In two steps, since 2**63 does not fit.
    return floor_divide(s, floor_divide(s, s.cast(a, INT64), power(half)), power(s.op("Sub", count, half)))


def _expm1(s: Scope, x: Tensor) -> Tensor:
    half = s.op("Tanh", s.op("Mul", x, 0.5))
    small = s.op("Div", s.op("Add", half, half), s.op("Sub", 1, half))
    return s.where(s.test("Less", s.op("Abs", x), 0.5), small, s.op("Sub", s.op("Exp", x), 1))


def _log1p(s: Scope, x: Tensor) -> Tensor:
    """The quotient undoes the rounding of `1 + x`."""
    total = s.op("Add", x, 1)
    corrected = s.op("Mul", s.op("Log", total), s.op("Div", x, s.op("Sub", total, 1)))
    return s.where(s.op("Or", s.test("Equal", total, 1), s.test("Equal", x, math.inf)), x, corrected)


def _log_add_exp(s: Scope, a: Tensor, b: Tensor) -> Tensor:
    gap = s.where(s.test("Equal", a, b), 0, s.op("Abs", s.op("Sub", a, b)))
    return s.op("Add", s.op("Max", a, b), _log1p(s, s.op("Exp", s.op("Neg", gap))))


def _hypot(s: Scope, a: Tensor, b: Tensor) -> Tensor:
    sizes = s.op("Abs", a), s.op("Abs", b)
    larger = s.op("Max", *sizes)
    ratio = s.where(s.test("Equal", larger, 0), 0, s.op("Div", s.op("Min", *sizes), larger))
    length = s.op("Mul", larger, s.op("Sqrt", s.op("Add", s.op("Mul", ratio, ratio), 1)))
    return s.where(s.op("Or", _is_infinite(s, a), _is_infinite(s, b)), math.inf, length)


def _arctan2(s: Scope, y: Tensor, x: Tensor) -> Tensor:
    rise, run = s.op("Abs", y), s.op("Abs", x)
    slope = s.where(s.test("Equal", rise, run), s.op("Sign", rise), s.op("Div", rise, run))
    angle = s.op("Atan", slope)
    return _copy_sign(s, s.where(_sign_bit(s, x), s.op("Sub", math.pi, angle), angle), y)


def _ignoring_nan(kind: str) -> Formula:
    return lambda s, a, b: s.op(kind, s.where(is_nan(s, a), b, a), s.where(is_nan(s, b), a, b))


def _rounding(kind: str) -> Formula:
    return lambda s, x: s.op(kind, x) if _is_float(x) else x


def _truncate(s: Scope, x: Tensor) -> Tensor:
    return s.where(s.test("Less", x, 0), s.op("Ceil", x), s.op("Floor", x)) if _is_float(x) else x


_FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(("positive", "conjugate"), lambda s, x: x),
    **dict.fromkeys(("degrees", "rad2deg"), lambda s, x: s.op("Mul", x, 180 / math.pi)),
    **dict.fromkeys(("radians", "deg2rad"), lambda s, x: s.op("Mul", x, math.pi / 180)),
    **{"floor": _rounding("Floor"), "ceil": _rounding("Ceil"), "rint": _rounding("Round"), "trunc": _truncate},
    **{"isnan": is_nan, "isinf": _is_infinite, "signbit": _sign_bit, "copysign": _copy_sign, "negative": _negative},
    **{"fmod": _fmod, "remainder": remainder, "floor_divide": floor_divide, "hypot": _hypot, "arctan2": _arctan2},
    **{"expm1": _expm1, "log1p": _log1p, "logaddexp": _log_add_exp},
    **{"fmax": _ignoring_nan("Max"), "fmin": _ignoring_nan("Min")},
    "isfinite": lambda s, x: s.op("Not", s.op("Or", is_nan(s, x), _is_infinite(s, x))),
    "not_equal": lambda s, a, b: s.op("Not", s.test("Equal", a, b)),
    "sign": lambda s, x: s.where(is_nan(s, x), x, s.op("Sign", x)),
    "square": lambda s, x: s.op("Mul", x, x),
    "reciprocal": lambda s, x: s.op("Div", 1, x) if _is_float(x) else s.where(s.test("Equal", s.op("Abs", x), 1), x, 0),
    "tan": lambda s, x: s.op("Div", s.op("Sin", x), s.op("Cos", x)),
    "cbrt": lambda s, x: _copy_sign(s, s.op("Pow", s.op("Abs", x), 1 / 3), x),
    "exp2": lambda s, x: s.op("Pow", 2, x),
    "log2": lambda s, x: s.op("Div", s.op("Log", x), math.log(2)),
    "log10": lambda s, x: s.op("Div", s.op("Log", x), math.log(10)),
    "expit": lambda s, x: s.op("Div", 1, s.op("Add", s.op("Exp", s.op("Neg", x)), 1)),
    "clip": lambda s, x, low, high: s.op("Min", s.op("Max", x, low), high),
    "left_shift": functools.partial(_shift, left=True),
    "right_shift": functools.partial(_shift, left=False),
}


def apply_ufunc(s: Scope, name: str, operands: Sequence[Tensor], dtype: object) -> Tensor:
    """The operands have the dtypes of the ufunc's loop, and `dtype` is that of its result."""
    if name in _LOGICAL:
        return s.op(_LOGICAL[name], *(s.cast(x, BOOL) for x in operands))
    if name in _ON_BOOLS and operands[0].dtype == BOOL:
        return s.op(_ON_BOOLS[name], *operands)
    wide = list(map(s.widened, operands))
    if any(x.dtype != wide[0].dtype for x in wide):
        raise NoEquivalent(f"`{name}` of {' and '.join(str(x.dtype) for x in operands)}")
    if name in _COMPARISONS:
        return s.test(_COMPARISONS[name], *wide)
    if name not in _SAME and name not in _FORMULAS:
        raise NoEquivalent(f"`{name}`")
    return s.cast(s.op(_SAME[name], *wide) if name in _SAME else _FORMULAS[name](s, *wide), dtype)


_PYTHON_NAMES = {
    **{"sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide", "mod": "remainder"},
    **{"pow": "power", "neg": "negative", "pos": "positive", "abs": "absolute", "min": "minimum", "max": "maximum"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "not": "logical_not", "round": "rint"},
    **{"lshift": "left_shift", "rshift": "right_shift", "eq": "equal", "ne": "not_equal", "lt": "less"},
    **{"le": "less_equal", "gt": "greater", "ge": "greater_equal"},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}


def apply_to_numbers(s: Scope, name: str, operands: Sequence[Tensor], dtype: Any) -> Tensor:
    """An operator, a builtin or a function of `math`, on Python's own numbers."""
    if name in ("bool", "truth", "int", "float", "index", "real"):
        return s.cast(operands[0], dtype)
    if name in ("log", "round") and len(operands) > 1:
        raise NoEquivalent(f"`{name}` with two arguments")
    common = np.result_type(dtype, *(x.dtype for x in operands))
    return apply_ufunc(s, _PYTHON_NAMES.get(name, name), [s.cast(x, common) for x in operands], dtype)
