"""Runs a program plain and translated, and lets plain Python decide."""

import contextlib
import copy
import dataclasses
import enum
import functools
import io
import warnings

import numpy as np
import pytest

import sot
from tests.ops.harness import bits_of, kind_of, moving_strides

BACKENDS = pytest.mark.parametrize("backend", ["numpy", "native"])


def vector(size=6, seed=0):
    return np.random.default_rng(seed).normal(size=size)


class Numbers:
    """Floats that equal others only bit for bit, or if `rounding` is given, to within that many epsilons."""

    def __init__(self, values, rounding):
        self.values, self.rounding = np.array(values), rounding

    def __eq__(self, other):
        if not isinstance(other, Numbers) or self.values.shape != other.values.shape:
            return False
        if not self.rounding:
            return bits_of(self.values) == bits_of(other.values)
        tolerance = self.rounding * np.finfo(self.values.dtype).eps
        scale = np.abs(self.values[np.isfinite(self.values)]).max(initial=0)
        return np.allclose(self.values, other.values, tolerance, tolerance * scale, equal_nan=True)

    def __repr__(self):
        return repr(self.values.tolist())


def described(value, seen, rounding=0):
    """A comparable form, which also shows which parts are the same object."""
    name, each = type(value).__qualname__, functools.partial(described, seen=seen, rounding=rounding)
    if isinstance(value, float | complex | np.inexact):
        return name, Numbers(value, rounding)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return name, value.dtype, value.view(np.int64)
    if value is None or isinstance(value, int | str | bytes | range | np.generic | enum.Enum | frozenset):
        return name, value
    if isinstance(value, tuple):
        return name, list(map(each, value))
    if id(value) in seen:
        return "again", seen[id(value)][0]
    seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        is_float = value.dtype.kind in "fc" and not isinstance(value, np.ma.MaskedArray)
        items = Numbers(value, rounding) if is_float else list(map(each, value.ravel().tolist()))
        return name, value.dtype, value.shape, moving_strides(value), value.flags.writeable, items
    if isinstance(value, BaseException):
        return name, str(value), each(value.__cause__)
    if isinstance(value, dict):
        return name, [(each(key), each(item)) for key, item in value.items()]
    if isinstance(value, list | set) or name == "deque":
        return name, list(map(each, value))
    if isinstance(value, type) or callable(value):
        return name, getattr(value, "__qualname__", None)
    slots = {slot: getattr(value, slot, "unset") for slot in getattr(value, "__slots__", ())}
    return name, each(slots | getattr(value, "__dict__", {}))


def observe(function, args, rounding=0):
    """The result or the error, the arguments afterwards, what was printed and which warnings were given."""
    args, printed = copy.deepcopy(args), io.StringIO()
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(printed):
        warnings.simplefilter("always")
        try:
            outcome = function(*args)
        except (sot.BreakGraphError, AssertionError):
            raise
        except Exception as error:
            outcome = error
    return described((outcome, args), {}, rounding), printed.getvalue(), set(map(kind_of, caught))


def agree(function, *calls, backend="numpy", breaks=0, translations=None, rounding=0):
    """Each call is a tuple of arguments, and is made three times. `breaks=None` allows any number.

    Floats have to agree bit for bit. Native sums and functions such as `exp` may differ by `rounding` epsilons.
    """
    translated = sot.symbolic_translate(function, backend=backend, fullgraph=breaks == 0)
    rounding = rounding if backend == "native" else 0
    for args in (calls or [()]) * 3:
        assert observe(translated, args, rounding) == observe(function, args, rounding)
    stats = sot.stats(translated)
    assert stats.translations > 0 and stats.fallbacks == 0
    assert breaks is None or stats.breaks == breaks
    assert translations is None or stats.translations <= translations
    return stats


def programs(*calls, **options):
    """Turns a program into a test of it, on both back ends."""

    def make(function):
        @BACKENDS
        def test(backend):
            agree(function, *calls, backend=backend, **options)

        return test

    return make


@dataclasses.dataclass
class Box:
    value: object = None
