"""A story decorates some functions, calls them as things change, and returns what it saw. Plain Python decides."""

import functools
import inspect

import numpy as np

import sot
from tests.frontend.differential import BACKENDS
from tests.ops.harness import EXHAUSTIVE


def share(cases):
    """Every other one of a costly list, or all of it with `SOT_TEST_ALL=1`."""
    return cases if EXHAUSTIVE else cases[::2]


def exact(value):
    """A form that is equal only for the same types and the same bits. Arrays are copied as they are now."""
    if isinstance(value, np.ndarray | np.generic):
        return type(value).__name__, str(value.dtype), value.shape, repr(value.tolist())
    if isinstance(value, tuple | list):
        return type(value).__name__, [exact(item) for item in value]
    if isinstance(value, dict):
        return type(value).__name__, [exact(item) for item in value.items()]
    return type(value).__name__, repr(value)


def outcome(function, *args):
    """The result, or the error's type and message."""
    try:
        return exact(function(*args))
    except (sot.BreakGraphError, AssertionError):
        raise
    except Exception as error:
        return type(error).__name__, str(error)


def thrice(function, *args):
    """A first call translates, a second reuses, and a third skips the driver."""
    return [outcome(function, *args) for _ in range(3)]


def retell(tell, backend="native", *, may_break=False, translations=None):
    decorated = []

    def decorate(function):
        decorated.append(sot.symbolic_translate(function, backend=backend, fullgraph=not may_break))
        return decorated[-1]

    expected = exact(tell(lambda function: function))
    assert exact(tell(decorate)) == expected
    counts = [sot.stats(function) for function in decorated]
    made = sum(each.translations for each in counts)
    assert made > 0 and not any(each.fallbacks for each in counts)
    assert translations is None or made <= translations


def story(**options):
    """Makes a test for each back end. The story's parameters after the first are pytest's."""

    def make(tell):
        def test(backend, **given):
            retell(functools.partial(tell, **given), backend, **options)

        _, *others = inspect.signature(tell).parameters
        test.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in ("backend", *others)]
        )
        return BACKENDS(test)

    return make


def source_of(function):
    """A test's id, for a lambda on a line of its own."""
    return inspect.getsource(function).partition(":")[2].strip().removesuffix(",")
