"""Samplers of integers in a range, of choices, and of orders."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from sot.backends.native.assembler import (
    F64,
    I8,
    I32,
    I64,
    PTR,
    VOID,
    Block,
    Code,
    Int,
    Register,
    Type,
    integer,
    vector,
)
from sot.backends.native.draws.stream import Items, Request, Sampler, Stream
from sot.ir.sizes import INT_MAX
from sot.ops.operands import integer_range
from sot.ops.scalar_math import Vec

_SUMS_ON_STACK = 256


def _ints(request: Request) -> list[Register]:
    return [each.raw for each in request.parameters if isinstance(each, Vec)]


def _items(request: Request) -> Items:
    (items,) = request.parameters
    assert isinstance(items, Items)
    return items


def _up_to(s: Stream, most: Register, low: Int = 0) -> Register:
    """`low` and an integer from 0 to `most`, as `Generator.integers` draws it."""
    return s.call("bounded_uint64", I64, low, most, 0, s.c.i32(0))


def _integers(is_closed: bool, s: Stream, request: Request, refused: Block) -> None:
    c, dtype, (low, high) = s.c, request.dtype, _ints(request)
    least, most = (0, 1) if dtype.kind == "b" else integer_range(dtype)
    last = high if is_closed else high - 1
    c.require((low <= high if is_closed else low < high) & (low >= least) & (last <= min(most, INT_MAX)), refused)
    if dtype.itemsize == 8 and isinstance(request.count, int) and not s.is_legacy:
        request.out.store(_up_to(s, last - low, low))
        return
    bits = 8 * dtype.itemsize
    # C passes an unsigned number that is narrower than an int as an int with the same value.
    start, span = (x if bits == 64 else (x & (1 << bits) - 1).to(I32) for x in (low, last - low))
    name = "bounded_bool_fill" if dtype.kind == "b" else f"bounded_uint{bits}_fill"
    s.call(name, VOID, start, span, request.count, c.i32(int(s.is_legacy)), request.out)


def _swap(first: Register, second: Register, type: Type) -> None:
    values = first.load(type, align=1), second.load(type, align=1)
    first.store(values[1], align=1)
    second.store(values[0], align=1)


def _swap_bytes(c: Code, first: Register, second: Register, size: Register) -> None:
    def in_pieces() -> None:
        start: Int = 0
        for width, piece in ((64, vector(I64, 8)), (8, I64), (1, I8)):
            with c.range(start, start := size & -width, width) as offset:
                _swap(first + offset, second + offset, piece)

    c.choose(
        (size.eq(8), lambda: _swap(first, second, I64)),
        (size.eq(4), lambda: _swap(first, second, I32)),
        (True, in_pieces),
    )


def _shuffle(s: Stream, request: Request, refused: Block) -> None:
    """Fisher and Yates's shuffle, from the last item down. NumPy draws nothing for an empty array."""
    c, items = s.c, _items(request)
    with c.range(1, c.select(items.size.eq(0), 0, items.count)) as done:
        last = items.count - done
        _swap_bytes(c, items.at(last), items.at(s.call("interval", I64, last)), items.size)


def _distinct_choice(s: Stream, request: Request, refused: Block) -> None:
    """Floyd's algorithm, which gives a set, and then a shuffle of that."""
    c, out, count, (population,) = s.c, request.out, s.c.wrap(request.count), _ints(request)
    c.require(count <= population, refused)
    with c.range(0, count) as position:
        newest = population - count + position
        pick = c.variable(drawn := _up_to(s, newest))
        with c.range(0, position) as earlier:
            pick.set(c.select((out + earlier * 8).load().eq(drawn), newest, pick.get()))
        (out + position * 8).store(pick.get())
    with c.range(1, count) as done:
        _swap(out + (count - done) * 8, out + _up_to(s, count - done) * 8, I64)


def _running_sums(s: Stream, weights: Items, sums: Register) -> tuple[Vec, Vec]:
    """Stores them. Gives the total, and whether NumPy is sure to take the weights as probabilities."""
    c, lanes = s.c, s.lanes
    running, are_unsigned = c.variable(c.constant(F64, 0.0)), c.variable(True)
    with c.range(0, weights.count) as position:
        weight = lanes.load(weights.at(position), weights.dtype).to(np.float64)
        are_unsigned.set(are_unsigned.get() & (weight >= 0.0).raw)
        running.set((lanes.wrap(running.get(), np.float64) + weight).raw)
        (sums + position * 8).store(running.get())
    total = lanes.wrap(running.get(), np.float64)
    # NumPy tests a compensated sum, from which this one may differ by a rounding for each term.
    doubt = lanes.wrap(weights.count + 2, np.int64).to(np.float64) * float(np.finfo(np.float64).eps)
    is_near_one = abs(total - 1.0) + doubt <= float(np.sqrt(np.finfo(weights.dtype).eps))
    return total, is_near_one & lanes.wrap(are_unsigned.get(), np.bool_)


def _first_above(c: Code, count: Register, value_at: Callable[[Register], Vec], bound: Vec) -> Register:
    """The position of the first of some rising values that exceeds the bound. The last one does."""
    start, length = c.variable(0), c.variable(count)
    with c.loop() as found:
        c.jump_if(length.get() <= 1, found)
        half = length.get() >> 1
        is_passed = value_at(start.get() + half - 1) <= bound
        start.set(start.get() + is_passed.raw.to(I64) * half)  # A branch would be mispredicted half the time.
        length.set(length.get() - half)
    return start.get()


def _weighted_choice(s: Stream, request: Request, refused: Block) -> None:
    c, weights = s.c, _items(request)
    allocated, is_short = c.variable(c.null), weights.count <= _SUMS_ON_STACK
    with c.when(~is_short):
        allocated.set(c.call("malloc", PTR, weights.count * 8))
        c.require(~allocated.get().is_null, refused)
    sums = c.select(is_short, c.stack(F64, _SUMS_ON_STACK), allocated.get())
    total, are_probabilities = _running_sums(s, weights, sums)

    def stored(position: Register) -> Vec:
        return s.lanes.load(sums + position * 8, np.float64)

    def choose(position: Int, running_sum: Callable[[Register], Vec]) -> None:
        chosen = _first_above(c, weights.count, running_sum, s.uniform())
        (request.out + position * request.dtype.itemsize).store(chosen.to(integer(8 * request.dtype.itemsize)))

    with c.when(are_probabilities.raw, likely=True):
        if isinstance(request.count, int):  # One search looks at few of the sums, so only those are divided.
            choose(0, lambda at: stored(at) / total)
        else:
            with c.range(0, weights.count) as position:
                s.lanes.store(stored(position) / total, sums + position * 8)
            with c.range(0, request.count) as position:
                choose(position, stored)
    with c.when(~is_short):
        c.call("free", VOID, allocated.get())
    c.require(are_probabilities.raw, refused)


SAMPLERS = {
    "integers": Sampler(functools.partial(_integers, False), [(0, 2), (1, 2), (3, 100), (-5, 2**40)], may_flag=False),
    "closed_integers": Sampler(functools.partial(_integers, True), [(0, 1), (3, 100), (-5, 2**40)], may_flag=False),
    "shuffle": Sampler(_shuffle, [(np.arange(20),), (np.arange(21).reshape(7, 3),)], may_flag=False),
    "distinct_choice": Sampler(_distinct_choice, [(40,), (10**6,)], may_flag=False),
    "weighted_choice": Sampler(_weighted_choice, [(np.array([0.125, 0.0, 0.5, 0.375, 0.0]),)]),
}
