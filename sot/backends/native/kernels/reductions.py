"""The running state of one reduction."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot.backends.native.assembler import Register
from sot.backends.native.kernels.memory import Memory
from sot.backends.native.lanes import Lanes, register_type
from sot.ir.types import DType
from sot.loopir.steps import Combine, Extreme
from sot.ops import scalar_math
from sot.ops.scalar_math import Vec
from sot.ops.scalar_math.floats import fma, is_nan

State = Sequence[Vec]
_INT64 = np.dtype(np.int64)
_LEVELS = 48


def _identity(combine: Combine, dtype: DType) -> complex:
    if combine in (np.fmax, np.fmin) and dtype.kind in "fc":
        return complex(np.nan, np.nan) if dtype.kind == "c" else np.nan
    if isinstance(combine, np.ufunc) and combine.identity is not None:
        return int(combine.identity)
    is_max = combine in (np.maximum, np.fmax, Extreme.ARGMAX)
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if is_max else np.iinfo(dtype).max
    extreme = -np.inf if is_max else np.inf
    return not is_max if dtype.kind == "b" else complex(extreme, extreme) if dtype.kind == "c" else extreme


def prefix_totals(lanes: Lanes, combine: np.ufunc, terms: Vec) -> Vec:
    """Each lane combined with all that come before it, in steps that double their reach."""
    neutral, count = lanes.constant(_identity(combine, terms.dtype), terms.dtype), lanes.count
    for step in range(count.bit_length() - 1):
        start = count - (1 << step)
        terms = scalar_math.apply(combine, [lanes.shuffle(neutral, terms, range(start, start + count)), terms])
    return terms


class Accumulator:
    """Partial results, lane by lane, for each lane count that feeds it.

    A long sum of floats moves them now and then onto a stack that merges equal levels, so that it is pairwise.
    """

    def __init__(self, lanes: Lanes, counts: Sequence[int], combine: Combine, dtype: DType, is_long: bool) -> None:
        self.c, self.lanes, self.combine = lanes.builder, lanes, combine
        self.dtypes = (dtype, _INT64) if isinstance(combine, Extreme) else (dtype,)
        self.slots = {count: [self.c.stack(register_type(d, count)) for d in self.dtypes] for count in counts}
        self.is_pairwise = is_long and combine is np.add and dtype.kind in "fc"
        if self.is_pairwise:
            self.levels = self.c.stack(register_type(dtype, lanes.count), _LEVELS)
            self.pushes = self.c.variable(0)
        self.reset()

    def identity(self, count: int) -> State:
        numbers = _identity(self.combine, self.dtypes[0]), 0  # If nothing beats the identity, the first ties with it.
        return [self.lanes.with_count(count).constant(n, d) for n, d in zip(numbers, self.dtypes, strict=False)]

    def reset(self) -> None:
        for count in self.slots:
            self.set(count, self.identity(count))

    def get(self, count: int) -> State:
        lanes = self.lanes.with_count(count)
        pairs = zip(self.slots[count], self.dtypes, strict=True)
        return [lanes.wrap(slot.load(register_type(d, count)), d) for slot, d in pairs]

    def set(self, count: int, state: State) -> None:
        for slot, value in zip(self.slots[count], state, strict=True):
            slot.store(value.raw)

    def combined(self, first: State, second: State, is_in_order: bool = False) -> State:
        """`is_in_order`: the positions in `second` are the later ones."""
        if not isinstance(self.combine, Extreme):
            return [scalar_math.apply(self.combine, [first[0], second[0]])]
        (best, best_at), (value, at) = first, second
        if value.dtype.kind in "bf" and value.dtype.itemsize <= 2:
            best, value = (scalar_math.cast(x, np.float32 if x.dtype.kind == "f" else np.uint8) for x in (best, value))
        is_float = value.dtype.kind == "f"
        wins = ~(value <= best if self.combine is Extreme.ARGMAX else value >= best)
        wins = wins & best.eq(best) if is_float else wins
        if not is_in_order:
            ties = value.eq(best) | (value.ne(value) & best.ne(best)) if is_float else value.eq(best)
            wins = wins | (ties & (at < best_at))
        return [value.lanes.select(wins, new, old) for new, old in zip(second, first, strict=True)]

    def add(self, state: State, mask: Vec | None) -> None:
        lanes = state[0].lanes
        if mask is not None:
            pairs = zip(state, self.identity(lanes.count), strict=True)
            state = [lanes.opaque(lanes.select(mask, value, neutral)) for value, neutral in pairs]
        self.set(lanes.count, self.combined(self.get(lanes.count), state, is_in_order=True))

    def halved(self, state: State, count: int) -> State:
        """Fold the lanes down to this many."""
        while (have := state[0].lanes.count) > count:
            lanes = self.lanes.with_count(have)
            low, high = ([lanes.shuffle(x, x, range(at, at + have // 2)) for x in state] for at in (0, have // 2))
            state = self.combined(low, high)
        return state

    def current(self) -> State:
        states = [self.halved(self.get(count), self.lanes.count) for count in self.slots]
        return states[0] if len(states) == 1 else self.combined(states[0], states[1])

    def level(self, depth: Register) -> Register:
        return self.levels + depth * (self.dtypes[0].itemsize * self.lanes.count)

    def stacked(self, depth: Register) -> State:
        raw = self.level(depth).load(register_type(self.dtypes[0], self.lanes.count), align=1)
        return [self.lanes.wrap(raw, self.dtypes[0])]

    def push(self) -> None:
        c, count, pushes = self.c, self.lanes.count, self.pushes.get()
        self.set(count, self.current())
        depth = c.variable(0)
        with c.loop() as carrying:
            c.jump_if(((pushes >> depth.get()) & 1).eq(0), carrying)
            self.set(count, self.combined(self.stacked(depth.get()), self.get(count)))
            depth.set(depth.get() + 1)
        self.level(depth.get()).store(self.get(count)[0].raw, align=1)
        self.pushes.set(pushes + 1)
        self.reset()

    def result(self, count: int) -> Vec:
        """The total for each of `count` lanes: one where the reduced loop ran in vectors, and else all of them."""
        state = self.current()
        if self.is_pairwise:
            c, own = self.c, self.lanes.count
            self.set(own, state)
            with c.loop() as merging:
                left = self.pushes.get()
                c.jump_if(left.eq(0), merging)
                depth = left.count_bits("cttz")
                self.set(own, self.combined(self.stacked(depth), self.get(own)))
                self.pushes.set(left & (left - 1))
            state = self.get(own)
        return self.halved(state, count)[-1]


class Tally(Accumulator):
    """Counts the true lanes of the bools that it is given."""

    def __init__(self, lanes: Lanes) -> None:
        super().__init__(lanes.with_count(1), [1], np.add, _INT64, is_long=False)

    def add(self, state: State, mask: Vec | None) -> None:
        count = Memory(self.lanes.with_count(state[0].lanes.count), mask=mask).count_chosen(state[0])
        super().add([self.lanes.wrap(count, _INT64)], None)


class SequentialTotal(Accumulator):
    """Starts from a given value, and takes its terms in order. Each lane has a total of its own."""

    def __init__(self, lanes: Lanes, start: Vec, combine: Combine) -> None:
        self.start = start
        super().__init__(lanes, [lanes.count], combine, start.dtype, is_long=False)

    def identity(self, count: int) -> State:
        return [self.start]


class DotProduct(Accumulator):
    """Adds products with fused multiply-adds, as BLAS does, so that a product which joins a NaN raises no flag.

    BLAS takes what is left after its wide loop one element at a time, and a NaN there silences all that follow.
    """

    def __init__(self, lanes: Lanes, counts: Sequence[int], dtype: DType, is_long: bool, is_across_lanes: bool) -> None:
        super().__init__(lanes, counts, np.add, dtype, is_long)
        self.is_across_lanes = is_across_lanes

    def add(self, state: State, mask: Vec | None) -> None:
        (left, right), lanes = state, state[0].lanes
        (total,) = self.get(lanes.count)
        if self.is_across_lanes and lanes.count == self.lanes.count:
            has_nan = is_nan(left) | is_nan(right) | is_nan(total)
            total = lanes.branch(has_nan, lambda: lanes.opaque(total.like(np.nan)), lambda: total)
        if mask is not None:
            left, right = (lanes.opaque(lanes.select(mask, factor, factor.like(0))) for factor in (left, right))
        self.set(lanes.count, [fma(left, right, total)])


class FloatExtremum(Accumulator):
    """A long `max` or `min`. NaNs are set aside, so that each step is one of the CPU's own, which signal on them."""

    def __init__(self, lanes: Lanes, counts: Sequence[int], combine: Combine, dtype: DType) -> None:
        super().__init__(lanes, counts, combine, dtype, is_long=True)
        self.nans = Accumulator(lanes, counts, combine, dtype, is_long=True)

    def add(self, state: State, mask: Vec | None) -> None:
        (value,), lanes = state, state[0].lanes
        (best,), (nans,), (neutral,) = self.get(lanes.count), self.nans.get(lanes.count), self.identity(lanes.count)
        if mask is not None:
            value = lanes.opaque(lanes.select(mask, value, neutral))
        is_aside = is_nan(value)
        self.nans.set(lanes.count, [lanes.select(is_aside, value, nans)])
        number = lanes.opaque(lanes.select(is_aside, neutral, value))
        stays = lanes.compare(">" if self.combine is np.maximum else "<", best, number, quiet=False)
        self.set(lanes.count, [lanes.select(stays, best, number)])

    def current(self) -> State:
        return self.combined(super().current(), self.nans.current())
