"""Gives a loop's arrays fixed places, by unrolling it until each is back where it started."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sot.analysis.aliases import Aliases
from sot.ir.graph import Node, Operand, Value, new_index
from sot.ir.operands import array_type, dtype_of, is_array, shape_of
from sot.ir.sizes import Expr, Size, symbols_in
from sot.ir.types import ArrayType
from sot.loopir.loops import ImperfectNest
from sot.loopir.nests import Axis, Nest, Role, coefficient
from sot.loopir.steps import Read, Ref, Write

_LONGEST_PERIOD = 4
_WIDEST_BORDERS = 8
Box = list[tuple[Size, Size]]  # For each dimension, the first index and how many.


def copy_of(target: Value, source: Value, box: Box, sources: list[Node]) -> Nest:
    order = array_type(target).dense_order() or range(len(box))
    axes = {n: Axis(new_index()[0], box[n][1]) for n in order if box[n][1] != 1}
    index = tuple(start + (Expr.of(axes[n].symbol) if n in axes else 0) for n, (start, _) in enumerate(box))
    nest = Nest(list(axes.values()), sources)
    nest.writes.append(Write(Ref(target, index), nest.add(Read(dtype_of(source), (), Ref(source, index)))))
    return nest


def whole(array: Value) -> Box:
    return [(0, size) for size in shape_of(array)]


def _like(array: Value, aliases: Aliases) -> Value:
    declared = array_type(array)
    made = Value(ArrayType.dense(declared.dtype, declared.shape, declared.dense_order()))
    aliases.add_fresh(made)
    return made


@dataclass
class Unrolled:
    """A loop that carries no arrays, each of whose trips stands for `period` of the original's.

    The `buffers` are made first, and filled by the `copies`. After it, the original's arrays are in `state`.
    """

    loop: ImperfectNest
    period: int
    buffers: list[Value]
    copies: list[Nest]
    state: dict[Value, Operand]


def with_fixed_arrays(loop: ImperfectNest, aliases: Aliases) -> Unrolled | None:
    """For a loop that passes arrays round, as `old, new = new, old` does, or makes one on each trip for the next.

    A new array goes where one was that the trip drops.
    """
    slots = zip(loop.carried, loop.origin.initial, loop.passed, strict=True)
    initial, sources = {}, {}
    for slot, first, source in (each for each in slots if is_array(each[0])):
        if not is_array(first) or not is_array(source) or source.type != slot.type:
            return None
        initial[slot], sources[slot] = first, source
    if len(set(sources.values())) < len(sources) or not {*sources, *loop.private}.issuperset(sources.values()):
        return None
    chained = []
    for dropped in [slot for slot in initial if slot not in sources.values()]:
        chain = list(_followed(dropped, sources))
        sources[chain[-1]] = dropped
        chained += chain
    copied = [slot for slot in chained if slot in initial]
    shared = [array for array in loop.written if array not in loop.private]
    period = math.lcm(*(len(list(_followed(slot, sources))) for slot in sources))
    if period > _LONGEST_PERIOD or any(aliases.may_alias(slot, array) for slot in copied for array in shared):
        return None
    buffers = {slot: _like(slot, aliases) for slot in chained}
    state: dict[Value, Operand] = {**initial, **buffers}
    bodies = []
    for _ in range(period):
        bodies.append((loop.nests, state))
        state = {slot: state[source] for slot, source in sources.items()}
    copies = [copy_of(buffers[x], initial[x], whole(x), loop.nests[0].sources[-1:]) for x in copied]
    return Unrolled(loop.unrolled(bodies), period, list(buffers.values()), copies, state)


def _followed(first: Value, sources: dict[Value, Value]) -> Iterator[Value]:
    """The slot, the one that it gets its next array from, and so on to the end of the chain or cycle."""
    slot: Value | None = first
    while slot is not None:
        yield slot
        slot = None if sources.get(slot) is first else sources.get(slot)


@dataclass
class Swapping:
    """Trips run the `nests` on the `even` and the `odd` arrays in turn. After an even one, arrays are in `others`."""

    loop: ImperfectNest
    nests: list[Nest]
    even: dict[Value, Operand]
    odd: dict[Value, Operand]
    others: dict[Value, Value]
    copies: list[Nest]

    def unrolled(self) -> Unrolled:
        pairs = self.loop.unrolled([(self.nests, self.even), (self.nests, self.odd)])
        return Unrolled(pairs, 2, list(self.others.values()), self.copies, {})


def with_swapped_buffers(loop: ImperfectNest, aliases: Aliases) -> Swapping | None:
    """For a loop that copies an array on each trip, so as to overwrite most of it. Two buffers then take turns.

        old = u.copy()                       other[1:-1] = f(u)          And each time, the border
        u[1:-1] = f(old)            =>       u[1:-1] = f(other)          that is not overwritten.

    So does `u[1:-1] = f(u)`, where the copy follows the computation.
    """
    if any(map(is_array, loop.carried)):
        return None
    swaps: list[_Swap] = []
    nests = loop.nests
    for temporary in loop.private:
        found = _copied_first(nests, temporary) or _copied_back(nests, temporary, aliases)
        if found and loop.varying.isdisjoint(x for part in found[0].box for size in part for x in symbols_in(size)):
            swap, changed = found
            if all(swap.array is not each.array for each in swaps) and _is_alone(swap.array, loop, aliases):
                swaps.append(swap)
                nests = changed
    if not swaps:
        return None
    others = {swap.array: _like(swap.array, aliases) for swap in swaps}
    copies: list[Nest] = []
    for swap in swaps:
        (at, _), *later = _writes_of(nests, swap.array)
        if not later:  # The border never changes.
            copies += [each.substituted({swap.array: others[swap.array], swap.old: swap.array}) for each in swap.border]
        else:
            nests = [*nests[:at], *swap.border, *nests[at:]]
    even: dict[Value, Operand] = {**{swap.old: swap.array for swap in swaps}, **others}
    odd: dict[Value, Operand] = {swap.old: others[swap.array] for swap in swaps}
    named = {ref.array for nest in nests for ref in nest.reads + nest.targets}
    kept = replace(loop, private=[array for array in loop.private if array in named])
    return Swapping(kept, nests, even, odd, others, copies)


def without_overwritten(first: Nest, second: Nest, aliases: Aliases) -> list[Nest] | None:
    """Only the border of a copy, where the next nest overwrites the rest: `new = u.copy(); new[1:-1] = f(u)`."""
    if len(first.writes) != 1 or len(first.steps) != 1 or not first.reads:
        return None
    (read,), (target,), overwrites = first.reads, first.targets, _writes_of([second], first.targets[0].array)
    if read.index != target.index or read.indirect or not covers_whole(first, first.writes[0]) or len(overwrites) != 1:
        return None
    box = _box_of(second, overwrites[0][1])
    if box is None or any(aliases.may_alias(ref.array, target.array) for ref in (read, *second.reads)):
        return None
    return _Swap(target.array, read.array, box, first.sources).border


@dataclass
class _Swap:
    """`old` stands for the array as the trip finds it. The trip's first write to the array covers the `box`."""

    array: Value
    old: Value
    box: Box
    sources: list[Node]

    @property
    def border(self) -> list[Nest]:
        """Copy what lies outside the box."""
        nests, every = [], whole(self.array)
        for n, ((start, count), size) in enumerate(zip(self.box, shape_of(self.array), strict=True)):
            for part in (0, start), (start + count, size - start - count):
                if part[1] != 0:
                    nests.append(copy_of(self.array, self.old, [*self.box[:n], part, *every[n + 1 :]], self.sources))
        return nests


def _is_alone(array: Value, loop: ImperfectNest, aliases: Aliases) -> bool:
    named = {ref.array for nest in loop.nests for ref in nest.reads + nest.targets}
    is_dense = array_type(array).dense_order() is not None and array not in loop.private
    return is_dense and not any(aliases.may_alias(array, other) for other in named if other is not array)


def _box_of(nest: Nest, write: Write) -> Box | None:
    """What it is sure to overwrite, if that is all but a border of constant width."""
    if write.mask is not None or write.combine or write.target.indirect:
        return None
    box: Box = []
    left = {axis for axis in nest.axes if axis.role is Role.FREE}
    for index, size in zip(write.target.index, shape_of(write.target.array), strict=True):
        axis = next((axis for axis in left if coefficient(index, axis.symbol) == 1), None)
        start, count = (index - Expr.of(axis.symbol), axis.size) if axis else (index, 1)
        if (
            not isinstance(start, int)
            or not isinstance(rest := size - count, int)
            or rest > _WIDEST_BORDERS
            or start < 0
        ):
            return None
        left.discard(axis)
        box.append((start, count))
    return None if left or nest.has_role(Role.ORDERED) else box


def covers_whole(nest: Nest, write: Write) -> bool:
    return _box_of(nest, write) == whole(write.target.array)


def _writes_of(nests: list[Nest], array: Value) -> list[tuple[int, Write]]:
    return [(n, write) for n, nest in enumerate(nests) for write in nest.writes if write.target.array is array]


def _reading(nest: Nest, arrays: set[Value], instead: Value) -> Nest:
    return nest.with_steps(
        lambda x: replace(x, ref=replace(x.ref, array=instead)) if isinstance(x, Read) and x.ref.array in arrays else x
    )


def _without(nest: Nest, write: Write) -> list[Nest]:
    others = [each for each in nest.writes if each is not write]
    return [nest.with_writes(others)] if others else []


def _copied_first(nests: list[Nest], copy: Value) -> tuple[_Swap, list[Nest]] | None:
    if len(writes := _writes_of(nests, copy)) != 1:
        return None
    at, write = writes[0]
    read = nests[at].steps[write.value]
    if not isinstance(read, Read) or read.ref.index != write.target.index or not covers_whole(nests[at], write):
        return None
    array, overwrites = read.ref.array, _writes_of(nests, read.ref.array)
    if shape_of(array) != shape_of(copy) or not overwrites or (first := overwrites[0][0]) <= at or read.args:
        return None
    if (box := _box_of(nests[first], overwrites[0][1])) is None:
        return None
    changed = [*nests[:at], *_without(nests[at], write), *nests[at + 1 : first + 1]]
    changed = [_reading(nest, {array}, copy) for nest in changed]
    return _Swap(array, copy, box, nests[at].sources[-1:]), changed + nests[first + 1 :]


def _copied_back(nests: list[Nest], result: Value, aliases: Aliases) -> tuple[_Swap, list[Nest]] | None:
    writes, readers = _writes_of(nests, result), [nest for nest in nests if any(x.array is result for x in nest.reads)]
    if len(writes) != 1 or len(readers) != 1:
        return None
    (at, write), (back,) = writes[0], readers
    if nests[at + 1 : at + 2] != [back] or len(back.steps) != 1 or len(back.writes) != 1:
        return None
    (read,), (target,) = back.reads, back.targets
    array, box = target.array, _box_of(back, back.writes[0])
    if box is None or not covers_whole(nests[at], write) or _writes_of(nests, array)[0][0] != at + 1:
        return None
    if [count for _, count in box] != list(shape_of(result)):
        return None
    if any(there != here + start for there, here, (start, _) in zip(target.index, read.index, box, strict=True)):
        return None
    old = _like(array, aliases)
    direct = Ref(array, tuple(index + start for index, (start, _) in zip(write.target.index, box, strict=True)))
    changed = [_reading(nest, {array}, old) for nest in nests[: at + 1]]
    changed[-1].writes = [each._replace(target=direct) if each is write else each for each in nests[at].writes]
    changed[-1].sources = [*changed[-1].sources, *(x for x in back.sources if x not in changed[-1].sources)]
    return _Swap(array, old, box, back.sources[-1:]), changed + nests[at + 2 :]
