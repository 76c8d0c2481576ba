"""Samplers that draw each element from a distribution, with parameters of its own or the same for all."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sot.backends.native.assembler import I64, VOID, Block, Int
from sot.backends.native.draws import legacy
from sot.backends.native.draws.stream import Example, Items, Request, Sampler, Stream
from sot.ir.types import DType
from sot.ops.scalar_math import Vec

Domain = Callable[..., Sequence[Vec]]
"""Conditions on the parameters under which NumPy is sure to accept them. It is left to NumPy to judge the others."""

_LARGEST_RATE = 1e18
_LEAST_CHANCE = 1e-15  # Below it, the number of a geometric distribution's trials may not fit an int64.
_SHAPES = (0.002, 0.6, 1.0, 2.5)
# NumPy has C functions that fill an array with these, by these names. They raise no flag that it would warn of.
_STANDARD = {
    "random": "standard_uniform",
    "standard_exponential": "standard_exponential",
    "standard_normal": "standard_normal",
}


def _is_unsigned(x: Vec) -> Vec:
    """NumPy refuses -0.0 too."""
    return (x.view(np.int64) >= 0) & x.eq(x)


def _positive(*parameters: Vec) -> list[Vec]:
    return [each > 0.0 for each in parameters]


def _unsigned(*parameters: Vec) -> list[Vec]:
    return [*map(_is_unsigned, parameters)]


def _placed(centre: Vec, spread: Vec) -> list[Vec]:
    return _unsigned(spread)


def _interval(low: Vec, high: Vec) -> list[Vec]:
    return [_is_unsigned(high - low), high - low < np.inf]


_ONE_SHAPE = [(shape,) for shape in _SHAPES]
_TWO_SHAPES = [*zip(_SHAPES, _SHAPES, strict=True), (0.6, 2.5)]
_PLACES = [(0.3, 1.7)]
_DOMAINS: dict[str, tuple[Domain, Sequence[Example]]] = {
    "beta": (_positive, _TWO_SHAPES),
    "binomial": (lambda n, p: [n >= 0, p >= 0.0, p <= 1.0], [(0, 0.5), (9, 0.0), (20, 0.3), (20, 0.9), (900, 0.6)]),
    "chisquare": (_positive, _ONE_SHAPE),
    "exponential": (_unsigned, [(1.7,)]),
    "f": (_positive, _TWO_SHAPES[1:]),
    "gamma": (_unsigned, _TWO_SHAPES),
    "geometric": (lambda p: [p >= _LEAST_CHANCE, p <= 1.0], [(0.01,), (0.6,)]),
    "gumbel": (_placed, _PLACES),
    "laplace": (_placed, _PLACES),
    "logistic": (_placed, _PLACES),
    "lognormal": (_placed, _PLACES),
    "normal": (_placed, _PLACES),
    "pareto": (_positive, _ONE_SHAPE),
    "poisson": (lambda rate: [rate >= 0.0, rate <= _LARGEST_RATE], [(2.5,), (70.0,)]),
    "power": (_positive, _ONE_SHAPE),
    "random": (_positive, [()]),
    "rayleigh": (_unsigned, [(1.7,)]),
    "standard_cauchy": (_positive, [()]),
    "standard_exponential": (_positive, [()]),
    "standard_gamma": (_unsigned, _ONE_SHAPE),
    "standard_normal": (_positive, [()]),
    "standard_t": (_positive, _ONE_SHAPE[1:]),
    "triangular": (lambda left, mode, right: [left <= mode, mode <= right, left < right], [(0.3, 0.7, 2.5)]),
    "uniform": (_interval, _PLACES),
    "vonmises": (_placed, _PLACES),
    "wald": (_positive, _PLACES),
    "weibull": (_unsigned, _ONE_SHAPE),
    "zipf": (lambda a: [a > 1.0], [(1.7,)]),
}
# Further conditions, under which every sample fits the 32 bits of a `RandomState`'s integers on Windows.
_FITS_INT32: dict[str, Domain] = {
    "binomial": lambda n, p: [n < 1 << 31],
    "geometric": lambda p: [p >= 1e-7],
    "poisson": lambda rate: [rate <= 2e9],
}


def _sample(s: Stream, name: str, dtype: DType, parameters: Sequence[Vec]) -> Vec:
    if s.is_legacy and name in legacy.SAMPLES:
        return legacy.SAMPLES[name](s, *parameters)
    if name == "random" and dtype == np.float64:
        return s.uniform()
    if name == "uniform":
        low, high = parameters
        return s.sample(name, dtype, low, high - low)
    if name == "binomial":
        trials, chance = parameters
        return s.lanes.wrap(s.call(name, I64, chance.raw, trials.raw, s.generator + s.layout.binomial), np.int64)
    return s.sample(_STANDARD.get(name, name) + _suffix(dtype), dtype, *parameters)


def _suffix(dtype: DType) -> str:
    return "_f" if dtype == np.float32 else ""


def _prepared(s: Stream, name: str, request: Request, position: Int) -> Callable[[], Vec]:
    """What draws a sample with the parameters at that position."""
    parameters = _parameters_at(s, request, position)
    if s.is_legacy and name == "binomial":
        return legacy.binomial(s, *parameters)
    return lambda: _sample(s, name, request.dtype, parameters)


def _parameters_at(s: Stream, request: Request, position: Int) -> list[Vec]:
    return [
        s.lanes.load(each.data + position * each.dtype.itemsize, each.dtype) if isinstance(each, Items) else each
        for each in request.parameters
    ]


@contextlib.contextmanager
def _each_position(s: Stream, count: Int) -> Iterator[Int]:
    with contextlib.nullcontext(0) if isinstance(count, int) and count == 1 else s.c.range(0, count) as position:
        yield position


def _fill(name: str, domain: Domain, s: Stream, request: Request, refused: Block) -> None:
    if name in _STANDARD and not s.is_legacy and not isinstance(request.count, int):
        s.call(f"{_STANDARD[name]}_fill{_suffix(request.dtype)}", VOID, request.count, request.out)
        return
    varies = any(isinstance(each, Items) for each in request.parameters)
    if request.parameters:
        with _each_position(s, request.count if varies else 1) as position:
            parameters = _parameters_at(s, request, position)
            conditions = [*domain(*parameters), *(_FITS_INT32[name](*parameters) if request.dtype == np.int32 else ())]
            s.c.require(functools.reduce(operator.and_, conditions).raw, refused)
    shared = None if varies else _prepared(s, name, request, 0)
    with _each_position(s, request.count) as position:
        draw = shared or _prepared(s, name, request, position)
        s.lanes.store(draw().to(request.dtype), request.out + position * request.dtype.itemsize)


SAMPLERS = {
    name: Sampler(functools.partial(_fill, name, domain), examples, may_flag=name not in _STANDARD)
    for name, (domain, examples) in _DOMAINS.items()
}
