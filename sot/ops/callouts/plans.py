"""Orders the plans of trials for a rehearsal, and leaves out those that could cost too much.

A trial runs the real function, and nothing can interrupt it. Made-up sizes may exceed the real ones, so a function
whose work is a product of many sizes could take hours over arguments that stand for a call of a millisecond.
"""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterator

from sot.ir.sizes import Expr
from sot.ops.callouts.trials import Key, Numbers, Sizes

_CHEAP_ELEMENTS = 2**14  # Up to here a call with constant sizes is rehearsed at its true size.
_LARGEST_CHEAP_INTEGER = 128
_MOST_ELEMENTS = 2**21
_CHEAP_WORK = 2**22
_MOST_GROWTH = 16
_LEAST_SAVING = 256


class Complexity(enum.Enum):
    """The worst that a function's work can be."""

    LINEAR = enum.auto()  # The sum of its arguments' sizes.
    PRODUCT = enum.auto()  # The product of all their axes, and of its integers.
    EXPONENTIAL = enum.auto()


def plans(sizes: Sizes, complexity: Complexity) -> Iterator[list[Numbers]]:
    """The best first. A plan that is just `true_numbers` holds for no other sizes."""
    exact = true_numbers(sizes)
    if exact is not None and sizes.are_constant and _is_small(sizes, exact):
        yield [exact]
        return
    dear: list[list[Numbers]] = []
    if complexity is not Complexity.EXPONENTIAL:
        for trials in _ordinary_plans(sizes):
            if complexity is Complexity.LINEAR or all(_is_cheap(sizes, numbers) for numbers in trials):
                yield trials
            else:
                dear.append(trials)
        if not dear:
            return
        for trials in itertools.chain(sizes.tiny_plans(), dear):
            if all(_is_cheap(sizes, numbers) or _growth(sizes, numbers) <= _MOST_GROWTH for numbers in trials):
                yield trials
    if exact is not None and _elements(sizes, exact) <= _MOST_ELEMENTS:
        yield [exact]


def true_numbers(sizes: Sizes) -> Numbers | None:
    """The sizes on this call, if guards can check them all."""
    known = {key: likely for key, likely in sizes.likely.items() if likely is not None and isinstance(key, int | Expr)}
    return dict(known.items()) if len(known) == len(sizes.likely) else None


def _ordinary_plans(sizes: Sizes) -> Iterator[list[Numbers]]:
    for shrink in (True, False):
        for trials in sizes.plans(shrink):
            if _elements(sizes, trials[-1], with_integers=not shrink) <= _MOST_ELEMENTS:
                yield trials
                if (least := sizes.with_least_unknowns(trials)) != trials:
                    yield least


def _elements(sizes: Sizes, numbers: Numbers, *, with_integers: bool = True) -> int:
    """Of the largest array. The integers count as the axes of one more."""
    shapes = [*sizes.shapes, sizes.integers if with_integers else ()]
    return max(math.prod(max(numbers[key], 1) for key in shape) for shape in shapes)


def _is_small(sizes: Sizes, numbers: Numbers) -> bool:
    has_small_integers = all(numbers[key] <= _LARGEST_CHEAP_INTEGER for key in sizes.integers)
    return has_small_integers and _elements(sizes, numbers) <= _CHEAP_ELEMENTS


def _factors(sizes: Sizes) -> list[Key]:
    return [*itertools.chain.from_iterable(sizes.shapes), *sizes.scalars]


def _is_cheap(sizes: Sizes, numbers: Numbers) -> bool:
    """Whether the trial's worst case is little work, or a small part of the real call's."""
    work = math.prod(max(numbers[key], 1) for key in _factors(sizes))
    real = math.prod(sizes.likely[key] or 1 for key in _factors(sizes))
    return work <= _CHEAP_WORK or (work * _LEAST_SAVING <= real and _growth(sizes, numbers) <= _MOST_GROWTH)


def _growth(sizes: Sizes, numbers: Numbers) -> float:
    """The most by which the trial's work can exceed the real call's. An unknown size may be 1."""
    return math.prod(max(numbers[key] / (sizes.likely[key] or 1), 1) for key in _factors(sizes))
