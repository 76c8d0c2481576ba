"""Runs a program plain and translated, and lets plain Python decide."""

import contextlib
import copy
import dataclasses
import enum
import io
import math
import warnings

import numpy as np
import pytest

import sot

BACKENDS = pytest.mark.parametrize("backend", ["numpy", "native"])


def vector(size=6, seed=0):
    return np.random.default_rng(seed).normal(size=size)


def described(value, seen):
    """A comparable form, which also shows which parts are the same object."""
    name = type(value).__qualname__
    if isinstance(value, float | np.floating):
        return name, "nan" if math.isnan(value) else pytest.approx(float(value), rel=1e-6, abs=1e-12)
    if value is None or isinstance(value, int | complex | str | bytes | range | np.generic | enum.Enum | frozenset):
        return name, value
    if isinstance(value, tuple):
        return name, [described(item, seen) for item in value]
    if id(value) in seen:
        return "again", seen[id(value)][0]
    seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        return name, value.dtype, value.shape, [described(item, seen) for item in value.ravel().tolist()]
    if isinstance(value, BaseException):
        return name, str(value), described(value.__cause__, seen)
    if isinstance(value, dict):
        return name, [(described(key, seen), described(item, seen)) for key, item in value.items()]
    if isinstance(value, list | set) or name == "deque":
        return name, [described(item, seen) for item in value]
    if isinstance(value, type) or callable(value):
        return name, getattr(value, "__qualname__", None)
    slots = {slot: getattr(value, slot, "unset") for slot in getattr(value, "__slots__", ())}
    return name, described(slots | getattr(value, "__dict__", {}), seen)


def observe(function, args):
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
    return described((outcome, args), {}), printed.getvalue(), {each.category for each in caught}


def agree(function, *calls, backend="numpy", breaks=0, translations=None):
    """Each call is a tuple of arguments, and is made three times. `breaks=None` allows any number."""
    translated = sot.symbolic_translate(function, backend=backend, fullgraph=breaks == 0)
    for args in (calls or [()]) * 3:
        assert observe(translated, args) == observe(function, args)
    stats = sot.stats(translated)
    assert stats.translations > 0 and stats.fallbacks == 0
    assert breaks is None or stats.breaks == breaks
    assert translations is None or stats.translations <= translations
    return stats


def programs(*calls, **options):
    """Turns a program into a test of it."""

    def make(function):
        def test():
            agree(function, *calls, **options)

        return test

    return make


def on_both(*calls, **options):
    def make(function):
        @BACKENDS
        def test(backend):
            agree(function, *calls, backend=backend, **options)

        return test

    return make


@dataclasses.dataclass
class Box:
    value: object = None
