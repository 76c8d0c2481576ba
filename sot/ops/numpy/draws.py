"""Random draws, from a `Generator`, a `RandomState` or the functions of `np.random`.

A draw cannot be taken back, so everything that may decline or fail comes before it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Operand, Value, as_operand
from sot.ir.operands import dtype_of, is_array, ndim_of, scalar_type
from sot.ir.primitive import Effects
from sot.ir.sizes import Size, at_least, equal, product
from sot.ir.types import BOOL, FLOAT, INT, Array, DType, ScalarType
from sot.ops.layout import dense, is_contiguous, require_room
from sot.ops.numpy.conversion import as_array, as_strong, cast, iota, sole_element
from sot.ops.numpy.views import Span, along, broadcast, copied, permuted, reshaped_for_reading, stretched
from sot.ops.operands import (
    FLOAT64,
    INTP,
    as_axis,
    as_count,
    as_dtype,
    as_flag,
    as_int,
    as_shape,
    as_size,
    is_integer,
    is_scalar,
    require_writable,
)
from sot.ops.registry import declare, decline_unless, numpy_is_at_least

_FLOAT32 = np.dtype(np.float32)
_MOST_COPIED = 4096  # Elements of a parameter that is spelt out in memory, where NumPy only broadcasts it.
_MOST_DISTINCT = 64  # NumPy has another algorithm from 200 on.

# Each one's parameters, with their defaults.
_DISTRIBUTIONS: dict[str, dict[str, float | None]] = {
    "beta": {"a": None, "b": None},
    "binomial": {"n": None, "p": None},
    "chisquare": {"df": None},
    "exponential": {"scale": 1.0},
    "f": {"dfnum": None, "dfden": None},
    "gamma": {"shape": None, "scale": 1.0},
    "geometric": {"p": None},
    "gumbel": {"loc": 0.0, "scale": 1.0},
    "laplace": {"loc": 0.0, "scale": 1.0},
    "logistic": {"loc": 0.0, "scale": 1.0},
    "lognormal": {"mean": 0.0, "sigma": 1.0},
    "normal": {"loc": 0.0, "scale": 1.0},
    "pareto": {"a": None},
    "poisson": {"lam": 1.0},
    "power": {"a": None},
    "random": {},
    "rayleigh": {"scale": 1.0},
    "standard_cauchy": {},
    "standard_exponential": {},
    "standard_gamma": {"shape": None},
    "standard_normal": {},
    "standard_t": {"df": None},
    "triangular": {"left": None, "mode": None, "right": None},
    "uniform": {"low": 0.0, "high": 1.0},
    "vonmises": {"mu": None, "kappa": None},
    "wald": {"mean": None, "scale": None},
    "weibull": {"a": None},
    "zipf": {"a": None},
}
_OF_INTEGERS = ("binomial", "geometric", "poisson", "zipf")
_WITH_DTYPE = ("random", "standard_exponential", "standard_normal")
# `RandomState` has algorithms of its own for these, which NumPy does not export.
_NOT_LEGACY = ("vonmises", "wald", "zipf")
SHARES_BINOMIAL = not numpy_is_at_least("2.5")  # Whether both generators still use one rejection sampler.

Shape = tuple[Size, ...]
"""The shape of what is drawn. A single sample has no axes."""


class Source(NamedTuple):
    """A `Generator`, or a `RandomState` if it `is_legacy`, and the name of the function that is called."""

    callee: str
    operand: Operand
    is_legacy: bool

    @property
    def integers(self) -> DType:
        """A `RandomState` draws C's longs, which have 32 bits on Windows."""
        return np.dtype(np.long) if self.is_legacy else INTP


def _call_method(name: str, count: int, options: Mapping[str, object], generator: object, *operands: object) -> object:
    return getattr(generator, name)(*operands[:count], operands[count:] or None, **options)


def _call_choice(generator: np.random.Generator, weights: Array, *shape: int) -> object:
    return generator.choice(len(weights), shape or None, p=weights)


def _call_shuffle(generator: np.random.Generator, array: Array) -> None:
    generator.shuffle(array)


def _method(name: str, count: int, **options: object) -> Callable[..., object]:
    """Calls the generator's method with so many parameters, and the rest of the operands as its size."""
    return functools.partial(_call_method, name, count, options)


def _draw(
    b: Builder,
    source: Source,
    sampler: str,
    function: Callable[..., object],
    parameters: Sequence[Operand],
    shape: Shape,
    dtype: DType,
    single: ScalarType,
) -> Operand:
    require_room(b, dtype, shape)
    effects = Effects(reads=True, escapes=True)
    op = p.Draw(source.callee, 0, effects, function=function, sampler=sampler, dtype=dtype, is_legacy=source.is_legacy)
    result = dense(dtype, shape) if shape else single
    return as_operand(b.emit(op, [source.operand, *parameters, *shape], result, can_fail=True))


def _shape_of_size(b: Builder, size: object) -> Shape:
    if size is None:
        return ()
    shape = as_shape(b, size)
    decline_unless(bool(shape), "a draw of a 0-d array")
    return shape


def _real(b: Builder, x: object, kinds: str) -> Operand:
    number: Operand = as_strong(b, x)
    decline_unless(dtype_of(number).kind in kinds)
    return number if ndim_of(number) else sole_element(b, number)


def _spelt_out(b: Builder, x: Value, shape: Shape, dtype: DType) -> Value:
    """A parameter with one element for each sample, in C order."""
    if b.shape_of(x) == shape and dtype_of(x) == dtype and b.array_type(x).dense_order() == tuple(range(len(shape))):
        return x
    decline_unless(b.prefers(at_least(_MOST_COPIED, product(shape))), "a large parameter that has to be copied")
    return copied(b, stretched(b, x, shape), dtype, range(len(shape)))


def _with_shape(b: Builder, parameters: list[Operand], size: object) -> tuple[list[Operand], Shape]:
    """The parameters, which are known to broadcast to the shape of what is drawn."""
    shape = _shape_of_size(b, size)
    if not any(map(is_array, parameters)):
        return parameters, shape
    parameters, common = broadcast(b, parameters)
    if size is None:
        shape = common
    decline_unless(len(common) <= len(shape))
    for own, wanted in zip(common[::-1], shape[::-1], strict=False):
        decline_unless(own == 1 or b.prefers(equal(own, wanted)))
    decline_unless(all(b.prefers(at_least(each, 1)) for each in shape), "a parameter that may be empty")
    return parameters, tuple(map(b.simplify, shape))


def _from_distribution(name: str, b: Builder, source: Source, /, *args: object, **kwargs: object) -> Operand:
    decline_unless(name != "binomial" or SHARES_BINOMIAL or not source.is_legacy)
    defaults = _DISTRIBUTIONS[name]
    names = [*defaults, "size", *["dtype"] * (name in _WITH_DTYPE and not source.is_legacy)]
    decline_unless(len(args) <= len(names) and kwargs.keys() <= set(names[len(args) :]))
    given = {**defaults, **dict(zip(names, args, strict=False)), **kwargs}
    dtypes = [INTP if (name, key) == ("binomial", "n") else FLOAT64 for key in defaults]
    numbers = [_real(b, given[key], "bi" if d == INTP else "biuf") for key, d in zip(defaults, dtypes, strict=True)]
    options = {"dtype": as_dtype(given["dtype"], FLOAT64)} if "dtype" in given else {}
    dtype = source.integers if name in _OF_INTEGERS else options.get("dtype", FLOAT64)
    decline_unless(not options or dtype in (_FLOAT32, FLOAT64))
    numbers, shape = _with_shape(b, numbers, given.get("size"))
    parameters = [
        _spelt_out(b, x, shape, wanted) if is_array(x) else cast(b, x, wanted)
        for x, wanted in zip(numbers, dtypes, strict=True)
    ]
    function = _method(name, len(parameters), **options)
    return _draw(b, source, name, function, parameters, shape, dtype, INT if name in _OF_INTEGERS else FLOAT)


def _declare_distribution(name: str, *spellings: str) -> None:
    @declare(*spellings)
    def rule(b: Builder, source: Source, /, *args: object, **kwargs: object) -> Operand:
        return _from_distribution(name, b, source, *args, **kwargs)


for _name in _DISTRIBUTIONS:
    _declare_distribution(_name, f"Generator.{_name}", *[f"RandomState.{_name}"] * (_name not in _NOT_LEGACY))
_declare_distribution("random", "RandomState.random_sample")


@declare("RandomState.rand")
def rand(b: Builder, source: Source, /, *sizes: object) -> Operand:
    return _from_distribution("random", b, source, sizes or None)


@declare("RandomState.randn")
def randn(b: Builder, source: Source, /, *sizes: object) -> Operand:
    return _from_distribution("standard_normal", b, source, sizes or None)


def _between(b: Builder, source: Source, bounds: Sequence[Size], shape: Shape, kind: object, closed: bool) -> Operand:
    """`kind` is the `dtype` as it was given, since Python's own classes ask for one of its numbers."""
    dtype = source.integers if kind is int else as_dtype(kind)
    decline_unless(dtype.kind in "biu" and dtype.char == np.dtype(dtype.str).char)  # Not its twin of the same width.
    single = INT if kind is int else BOOL if kind is bool else ScalarType(dtype)
    options = {"dtype": kind} if source.is_legacy else {"dtype": kind, "endpoint": closed}
    function = _method("randint" if source.is_legacy else "integers", 2, **options)
    return _draw(b, source, "closed_integers" if closed else "integers", function, bounds, shape, dtype, single)


@declare("Generator.integers")
def integers(
    b: Builder,
    source: Source,
    /,
    low: object,
    high: object = None,
    size: object = None,
    dtype: object = np.int64,
    endpoint: object = False,
) -> Operand:
    bounds = [as_size(b, bound) for bound in ((0, low) if high is None else (low, high))]
    return _between(b, source, bounds, _shape_of_size(b, size), dtype, as_flag(b, endpoint))


@declare("RandomState.randint")
def randint(
    b: Builder, source: Source, /, low: object, high: object = None, size: object = None, dtype: object = int
) -> Operand:
    return integers(b, source, low, high, size, dtype)


def _shuffle_items(b: Builder, source: Source, x: Value) -> None:
    effects = Effects(reads=True, writes=(1,), escapes=True)
    op = p.Draw(
        source.callee, None, effects, function=_call_shuffle, sampler="shuffle", dtype=INTP, is_legacy=source.is_legacy
    )
    b.add(op, [source.operand, x], [], can_fail=True)


def _given_axis(source: Source, axis: object) -> object:
    """Only a `Generator`'s methods have an axis."""
    decline_unless(axis is ... or not source.is_legacy)
    return 0 if axis is ... else axis


@declare("Generator.shuffle", "RandomState.shuffle")
def shuffle(b: Builder, source: Source, /, x: object, axis: object = ...) -> None:
    decline_unless(is_array(x) and ndim_of(x) > 0)
    assert isinstance(x, Value)
    require_writable(x)
    first = as_axis(b, _given_axis(source, axis), ndim_of(x))
    x = permuted(b, x, [first, *(other for other in range(ndim_of(x)) if other != first)])
    layout = b.array_type(x)
    decline_unless(layout.strides[1:] == dense(layout.dtype, layout.shape[1:]).strides)
    _shuffle_items(b, source, x)


def _shuffled_range(b: Builder, source: Source, count: Size, dtype: DType = INTP) -> Value:
    require_room(b, dtype, [count])
    if dtype != INTP:
        b.require(at_least(np.iinfo(dtype).max, count))
    _shuffle_items(b, source, order := copied(b, iota(b, [count]), dtype))
    return order


@declare("Generator.permutation", "RandomState.permutation")
def permutation(b: Builder, source: Source, /, x: object) -> Value:
    if is_scalar(x):
        decline_unless(is_integer(x) and dtype_of(x) == INTP)  # type: ignore[arg-type]
        is_python = scalar_type(x).python is not None  # type: ignore[arg-type]
        return _shuffled_range(b, source, as_count(b, x), source.integers if is_python else INTP)
    items = as_array(b, x)
    if ndim_of(items) == 1:
        _shuffle_items(b, source, result := copied(b, items))
        return result
    decline_unless(ndim_of(items) > 1 and is_contiguous(b, items))
    count = b.shape_of(items)[0]
    return _taken(b, items, _shuffled_range(b, source, count), (count,))


def _weights(b: Builder, probabilities: object, count: Size) -> Value:
    # NumPy lets float32 probabilities be further from a sum of 1, so they keep their dtype.
    is_single = is_array(probabilities) and dtype_of(probabilities) == _FLOAT32
    weights = as_array(b, probabilities)
    decline_unless(ndim_of(weights) == 1 and dtype_of(weights).kind in "iuf" and dtype_of(weights) != np.float16)
    b.require(equal(b.shape_of(weights)[0], count))
    return weights if is_single else as_array(b, weights, FLOAT64)


def _distinct_positions(b: Builder, source: Source, count: Size, shape: Shape) -> Operand:
    decline_unless(bool(shape) and (source.is_legacy or b.prefers(at_least(_MOST_DISTINCT, product(shape)))))
    b.require(at_least(count, product(shape)))
    if not source.is_legacy:
        return _draw(b, source, "distinct_choice", _method("choice", 1, replace=False), [count], shape, INTP, INT)
    first = along(b, _shuffled_range(b, source, count, source.integers), 0, Span(0, product(shape)))
    return reshaped_for_reading(b, first, shape)  # type: ignore[no-any-return]


def _positions(b: Builder, source: Source, count: Size, shape: Shape, replace: bool, weights: object) -> Operand:
    if not replace:
        decline_unless(weights is None)
        return _distinct_positions(b, source, count, shape)
    if weights is None:
        return _between(b, source, [0, count], shape, int, closed=False)
    dtype = source.integers
    return _draw(b, source, "weighted_choice", _call_choice, [_weights(b, weights, count)], shape, dtype, INT)


@declare("Generator.choice", "RandomState.choice")
def choice(
    b: Builder,
    source: Source,
    /,
    a: object,
    size: object = None,
    replace: object = True,
    p: object = None,
    axis: object = ...,
) -> Operand:
    decline_unless(as_int(b, _given_axis(source, axis), "the axis") == 0)
    shape, items = _shape_of_size(b, size), None if is_integer(a) else as_array(b, a)
    if items is not None:
        decline_unless(ndim_of(items) == 1 or (ndim_of(items) > 1 and not source.is_legacy))
        require_room(b, dtype_of(items), shape + b.shape_of(items)[1:])
    count = as_size(b, a) if items is None else b.shape_of(items)[0]
    decline_unless(not isinstance(count, int) or count > 0, "a choice among nothing")
    b.require(at_least(count, 1))
    positions = _positions(b, source, count, shape, as_flag(b, replace), p)
    return positions if items is None else _taken(b, items, positions, shape)


def _taken(b: Builder, items: Value, positions: Operand, shape: Shape) -> Value:
    """The items at positions that are in range, so that nothing can fail."""
    dtype, rest = dtype_of(items), b.shape_of(items)[1:]
    if shape:
        return b.emit(p.Gather(), [items, positions], dense(dtype, shape + rest))
    if not rest:
        return b.emit(p.Load(), [items, positions], ScalarType(dtype))
    return copied(b, along(b, items, 0, positions), order=range(len(rest)))  # type: ignore[arg-type]
