"""The samplers of `RandomState` that NumPy does not export.

NumPy has frozen their streams, which fixes each one's algorithm and the order of its arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from sot.backends.native.assembler import I64
from sot.backends.native.draws.stream import Stream
from sot.ops.scalar_math.value import Vec, where

_MOST_SEARCHED_MEAN = 30.0


def _libm(name: str, *values: Vec) -> Vec:
    return values[0].lanes.libm(name, *values)


def _log(x: Vec) -> Vec:
    return _libm("log", x)


def _exp(x: Vec) -> Vec:
    return _libm("exp", x)


def _root(x: Vec, degree: Vec) -> Vec:
    return _libm("pow", x, 1.0 / degree)


def _normal(s: Stream) -> Vec:
    """Marsaglia's polar method, which gives two samples. The generator keeps the spare one."""
    assert s.layout.spare_normal is not None
    has_spare, spare = s.layout.spare_normal

    def take_spare() -> Vec:
        value = s.lanes.wrap(s.generator[spare], np.float64)
        s.generator[has_spare], s.generator[spare] = 0, value.like(0.0).raw
        return value

    def point_in_disc() -> tuple[Vec, Sequence[Vec]]:
        x, y = s.uniform() * 2.0 - 1.0, s.uniform() * 2.0 - 1.0
        square = x * x + y * y
        return (square < 1.0) & square.ne(0.0), (x, y, square)

    def make_two() -> Vec:
        x, y, square = s.until(point_in_disc)
        stretch = (_log(square) * -2.0 / square).call("sqrt")
        s.generator[has_spare], s.generator[spare] = 1, (stretch * x).raw
        return stretch * y

    return s.either(s.lanes.wrap(s.generator[has_spare].ne(0), np.bool_), take_spare, make_two)


def _exponential(s: Stream) -> Vec:
    return -_log(1.0 - s.uniform())


def _gamma_below_one(s: Stream, shape: Vec) -> Vec:
    """By rejection from a power law near 0, and from an exponential tail."""

    def attempt() -> tuple[Vec, Sequence[Vec]]:
        u, bound = s.uniform(), _exponential(s)
        is_near_zero = u <= 1.0 - shape
        excess = s.either(is_near_zero, lambda: u.like(0.0), lambda: -_log((1.0 - u) / shape))
        x = _root(where(is_near_zero, u, 1.0 - shape + shape * excess), shape)
        return x <= bound + excess, [x]

    return s.until(attempt)[0]


def _gamma_above_one(s: Stream, shape: Vec) -> Vec:
    """Marsaglia and Tsang's method: the cube of a shifted normal sample, with a squeeze that spares most logarithms."""
    centre = shape - 1 / 3
    spread = 1.0 / (centre * 9.0).call("sqrt")

    def positive() -> tuple[Vec, Sequence[Vec]]:
        z = _normal(s)
        base = spread * z + 1.0
        return base > 0.0, (z, base)

    def attempt() -> tuple[Vec, Sequence[Vec]]:
        z, base = s.until(positive)
        cube, u = base * base * base, s.uniform()
        is_squeezed = u < 1.0 - z * z * 0.0331 * (z * z)

        def is_under_density() -> Vec:
            return _log(u) < z * 0.5 * z + centre * (1.0 - cube + _log(cube))

        return s.either(is_squeezed, lambda: is_squeezed, is_under_density), [centre * cube]

    return s.until(attempt)[0]


def _gamma(s: Stream, shape: Vec) -> Vec:
    def below_one() -> Vec:
        return s.either(shape.eq(0.0), lambda: shape.like(0.0), lambda: _gamma_below_one(s, shape))

    def up_to_one() -> Vec:
        return s.either(shape.eq(1.0), lambda: _exponential(s), below_one)

    return s.either(shape > 1.0, lambda: _gamma_above_one(s, shape), up_to_one)


def _share(part: Vec, rest: Vec) -> Vec:
    return part / (part + rest)


def _beta(s: Stream, a: Vec, b: Vec) -> Vec:
    """Jöhnk's method where both shapes are at most 1, and otherwise the share of one of two gamma samples."""

    def attempt() -> tuple[Vec, Sequence[Vec]]:
        u, v = s.uniform(), s.uniform()
        x, y = _root(u, a), _root(v, b)
        return x + y <= 1.0, (u, v, x, y)

    def share_by_logarithms(first: Vec, second: Vec) -> Vec:
        top = where(first > second, first, second)
        return _exp(first - top - _log(_exp(first - top) + _exp(second - top)))

    def johnk() -> Vec:
        u, v, x, y = s.until(attempt)
        return s.either(x + y > 0.0, lambda: _share(x, y), lambda: share_by_logarithms(_log(u) / a, _log(v) / b))

    return s.either((a <= 1.0) & (b <= 1.0), johnk, lambda: _share(_gamma(s, a), _gamma(s, b)))


def _chisquare(s: Stream, freedom: Vec) -> Vec:
    return _gamma(s, freedom / 2.0) * 2.0


def _student(s: Stream, freedom: Vec) -> Vec:
    return (freedom / 2.0).call("sqrt") * _normal(s) / _gamma(s, freedom / 2.0).call("sqrt")


def _binomial_by_search(s: Stream, trials: Vec, chance: Vec) -> Callable[[], Vec]:
    """Takes the probabilities of 0, 1, 2 ... successes off a uniform sample. Far out in the tail it starts again."""
    c, lanes, n, miss = s.c, s.lanes, trials.to(np.float64), 1.0 - chance
    of_none, mean = _exp(n * _log(miss)), n * chance
    far = mean + (mean * miss + 1.0).call("sqrt") * 10.0
    most = where(n < far, n, far).to(np.int64)

    def attempt() -> tuple[Vec, Sequence[Vec]]:
        state = c.variable(0), c.variable(s.uniform().raw), c.variable(of_none.raw)
        with c.loop() as found:
            count, left, mass = map(lanes.wrap, [each.get() for each in state], (np.int64, np.float64, np.float64))
            c.require(((left > mass) & (count <= most)).raw, found)
            next_mass = (trials - count).to(np.float64) * chance * mass / ((count + 1).to(np.float64) * miss)
            for variable, value in zip(state, (count + 1, left - mass, next_mass), strict=True):
                variable.set(value.raw)
        return count <= most, [count]

    return lambda: s.until(attempt)[0]


def binomial(s: Stream, trials: Vec, chance: Vec) -> Callable[[], Vec]:
    """Does the work that all samples with these parameters share, and gives what draws one."""
    rarer = where(chance <= 0.5, chance, 1.0 - chance)
    is_short, by_search = rarer * trials.to(np.float64) <= _MOST_SEARCHED_MEAN, _binomial_by_search(s, trials, rarer)

    def by_rejection() -> Vec:
        raw = s.call("binomial", I64, rarer.raw, trials.raw, s.generator + s.layout.binomial)
        return s.lanes.wrap(raw, np.int64)

    def draw() -> Vec:
        count = s.either(is_short, by_search, by_rejection)
        return where(chance <= 0.5, count, trials - count)

    return draw


def _geometric(s: Stream, chance: Vec) -> Vec:
    def by_inversion() -> Vec:
        return (_libm("log1p", -s.uniform()) / _log(1.0 - chance)).call("ceil").to(np.int64)

    return s.either(chance >= 1 / 3, lambda: s.sample("geometric_search", np.int64, chance), by_inversion)


def _weibull(s: Stream, shape: Vec) -> Vec:
    return s.either(shape.eq(0.0), lambda: shape.like(0.0), lambda: _root(_exponential(s), shape))


SAMPLES: dict[str, Callable[..., Vec]] = {
    "beta": _beta,
    "chisquare": _chisquare,
    "exponential": lambda s, scale: scale * _exponential(s),
    "f": lambda s, above, below: _chisquare(s, above) * below / (_chisquare(s, below) * above),
    "gamma": lambda s, shape, scale: scale * _gamma(s, shape),
    "geometric": _geometric,
    "lognormal": lambda s, mean, sigma: _exp(mean + sigma * _normal(s)),
    "normal": lambda s, mean, scale: mean + scale * _normal(s),
    "pareto": lambda s, shape: _exp(_exponential(s) / shape) - 1.0,
    "power": lambda s, shape: _root(1.0 - _exp(-_exponential(s)), shape),
    "rayleigh": lambda s, scale: scale * (_libm("log1p", -s.uniform()) * -2.0).call("sqrt"),
    "standard_cauchy": lambda s: _normal(s) / _normal(s),
    "standard_exponential": _exponential,
    "standard_gamma": _gamma,
    "standard_normal": _normal,
    "standard_t": _student,
    "weibull": _weibull,
}
"""By the name of the method. Each takes the stream and the parameters."""
