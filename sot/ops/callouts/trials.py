"""Chooses the sizes at which a call is rehearsed, and works out a result's size from what they gave."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from sot import preemption
from sot.ir.sizes import Expr, Size, derive, product, symbols_in

SMALL = 8
"""A constant up to this may be an axis or the 3 of a cross product, so it is never changed."""

_TRIALS = 4
_NEAR = 2  # Sizes this close keep their distance, as the edges of bins do from their number.
_UNKNOWN_SIZE = 64
_MOST_PAIRED = 6
_TINY, _TINY_TRIALS = range(2, 6), 6

Key = Hashable
"""A `Size`, or any other name for a size that the graph cannot spell."""

Numbers = dict[Key, int]


@dataclass
class Sizes:
    """The sizes and integers among a call's arguments, each with its value on this call if that is known."""

    are_equal: Callable[[Key, Key], bool]
    likely: dict[Key, int | None] = field(default_factory=dict)
    shapes: list[tuple[Key, ...]] = field(default_factory=list)
    scalars: list[Key] = field(default_factory=list)  # One for each integer argument.

    @property
    def are_constant(self) -> bool:
        return all(isinstance(key, int) for key in self.likely)

    @property
    def integers(self) -> list[Key]:
        """Those that are not the size of an axis."""
        axes = set(itertools.chain.from_iterable(self.shapes))
        return [key for key in self.likely if key not in axes]

    def plans(self, shrink: bool) -> Iterator[list[Numbers]]:
        """Sets of trials, from the one that assumes least. Each later one takes more sizes to be equal."""
        fixed = self._fixed(shrink)
        return (self._trials(leaders, fixed, shrink) for leaders in self._distinct_ties(fixed))

    def tiny_plans(self) -> Iterator[list[Numbers]]:
        """As `plans`, with the least numbers that tell sizes apart. They do not keep the sizes' order."""
        fixed = self._fixed(shrink=True)
        return (self._tiny_trials(leaders, fixed) for leaders in self._distinct_ties(fixed))

    def _fixed(self, shrink: bool) -> Numbers:
        return {key: key for key in self.likely if isinstance(key, int) and (key <= SMALL or not shrink)}

    def _distinct_ties(self, fixed: Numbers) -> Iterator[dict[Key, Key]]:
        seen: list[dict[Key, Key]] = []
        for leaders in self._ties([key for key in self.likely if key not in fixed], list(fixed)):
            preemption.check()
            if leaders not in seen:
                seen.append(leaders)
                yield leaders

    def with_least_unknowns(self, trials: list[Numbers]) -> list[Numbers]:
        """The trials with each unknown integer below every small constant, as an index or a lower bound has to be."""
        unknown = [key for key in self.integers if self.likely[key] is None]
        return [numbers | dict.fromkeys(unknown, 1 + (n % 3 > 0)) for n, numbers in enumerate(trials)]

    def _ties(self, varying: list[Key], fixed: list[Key]) -> Iterator[dict[Key, Key]]:
        """Maps from each varying size to the one whose value it takes."""
        varying = sorted(varying, key=lambda key: (not isinstance(key, int), not isinstance(key, Expr)))
        yield {key: key for key in varying}
        axes = [key for key in fixed if key != 1 and key not in self.integers]
        for candidates in (varying, axes + varying):
            tied = {key: self._first_equal(key, candidates) for key in varying}
            yield tied
        unknown = [key for key in varying if self.likely[key] is None or not isinstance(key, int | Expr)]
        for leader in [*unknown[:1], *dict.fromkeys(tied.values()), *axes]:
            yield tied | dict.fromkeys(unknown, leader)

    def _first_equal(self, key: Key, candidates: list[Key]) -> Key:
        likely = self.likely[key]
        return key if likely is None else next(other for other in candidates if self.likely[other] == likely)

    def _rank(self, key: Key) -> int:
        """An unknown integer may be an index, so it comes before every size."""
        likely = self.likely[key]
        return likely if likely is not None else 0 if key in self.integers else _UNKNOWN_SIZE

    def _trials(self, leaders: dict[Key, Key], fixed: Numbers, shrink: bool) -> list[Numbers]:
        ascending = sorted((key for key in dict.fromkeys(leaders.values()) if key not in fixed), key=self._rank)
        if not ascending:
            return [fixed | {key: fixed[leader] for key, leader in leaders.items()}]
        orders = [ascending] * _TRIALS
        if shrink and not self.are_constant:
            orders.append(ascending[::-1])  # Shows where a size is the lesser of two.
        trials = []
        for trial, order in enumerate(orders):
            numbers, gaps, offset = dict(fixed), random.Random(trial), SMALL + trial
            for previous, key in zip([None, *order], order, strict=False):
                gap = _distance(previous, key)
                offset += gap or gaps.randint(1, 5)
                numbers[key] = numbers[previous] + gap if gap else offset + (0 if shrink else self._rank(key))
            trials.append(numbers | {key: numbers[leader] for key, leader in leaders.items()})
        return trials

    def _tiny_trials(self, leaders: dict[Key, Key], fixed: Numbers) -> list[Numbers]:
        trials, draws = [dict(fixed) for _ in range(_TINY_TRIALS)], random.Random(0)
        for key in dict.fromkeys(leaders.values()):
            if key not in fixed:  # It takes every number in the first trials, so that it cannot pass for a constant.
                series = draws.sample(_TINY, len(_TINY)) + draws.choices(_TINY, k=_TINY_TRIALS - len(_TINY))
                for numbers, number in zip(trials, series, strict=True):
                    numbers[key] = number
        return [numbers | {key: numbers[leader] for key, leader in leaders.items()} for numbers in trials]

    def formula(self, trials: Sequence[Numbers], found: Sequence[int]) -> Size | None:
        """The size that was `found` in each trial, if a simple expression gives it."""
        if len(set(found)) == 1:
            return found[0]
        for size, values in self._candidates(trials):
            other = next((n for n, value in enumerate(values) if value != values[0]), None)
            if other is not None:
                scale = (found[other] - found[0]) // (values[other] - values[0])
                shift = found[0] - scale * values[0]
                if all(scale * value + shift == result for value, result in zip(values, found, strict=True)):
                    return size * scale + shift if self._is_unambiguous(size, trials) else None
        return None

    def _is_unambiguous(self, size: Size, trials: Sequence[Numbers]) -> bool:
        """Whether each size in a formula equals all those that the trials could not tell from it."""
        named = set(symbols_in(size))
        for key in self.likely:
            if key == size or (isinstance(key, Expr) and not named.isdisjoint(symbols_in(key))):
                twins = [other for other in self.likely if all(numbers[other] == numbers[key] for numbers in trials)]
                if not all(self.are_equal(key, other) for other in twins):
                    return False
        return True

    def _candidates(self, trials: Sequence[Numbers]) -> Iterator[tuple[Size, list[int]]]:
        keys: list[Size] = [key for key in self.likely if isinstance(key, int | Expr)]
        keys.sort(key=lambda key: isinstance(key, Expr))
        single = [(key, [numbers[key] for numbers in trials]) for key in keys]
        single = [(key, values) for key, values in single if len(set(values)) > 1]
        yield from single
        for shape in self.shapes:
            sizes = [key for key in shape if isinstance(key, int | Expr)]
            if len(sizes) == len(shape):
                yield product(sizes), [int(product([numbers[key] for key in sizes])) for numbers in trials]  # type: ignore[arg-type]
        for key, values in single:
            yield key // 2, [value // 2 for value in values]
            yield key * key, [value * value for value in values]
        for (a, left), (b, right) in itertools.combinations(single[:_MOST_PAIRED], 2):
            pairs = list(zip(left, right, strict=True))
            least, most = derive("min", a, b), derive("max", a, b)
            yield least, [min(pair) for pair in pairs]
            yield most, [max(pair) for pair in pairs]
            yield a + b, [x + y for x, y in pairs]
            yield a - b, [x - y for x, y in pairs]
            yield most - least, [abs(x - y) for x, y in pairs]
            yield a * b, [x * y for x, y in pairs]


def _distance(lower: Key, higher: Key) -> int:
    """How far apart two sizes are, if they are always near, and otherwise 0."""
    if not isinstance(lower, int | Expr) or not isinstance(higher, int | Expr):
        return 0
    gap = higher - lower
    return gap if isinstance(gap, int) and 0 < gap <= _NEAR else 0
