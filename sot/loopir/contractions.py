"""Contractions: sums of products that use each element of either factor many times, as a convolution does.

    for batch, columns, rows:  out[batch, rows, columns] = sum(left[batch, rows, terms] * right[batch, terms, columns])

Each of those is any number of axes. Vectors run along the columns, and a few rows at once keep their totals in
registers. The rows are the inner loop, so that all of them use a strip of `right` while it is in the cache.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from sot.analysis.ranges import likely_size
from sot.ir.facts import Facts
from sot.ir.operands import array_type
from sot.ir.sizes import product
from sot.loopir.dependence import has_distinct_elements
from sot.loopir.nests import Axis, Nest, Role, coefficient
from sot.loopir.steps import Ref

_BLOCK_ROWS = 32  # So many hide the wait for a strip that comes from far.
_BLOCK_COLUMNS, _STRIP_COLUMNS = 192, 32
_MANY_BLOCKS = 8
_MANY_TERMS = 4096  # A strip of more would not stay in the cache.


def is_contraction(nest: Nest) -> bool:
    if any(write.factor is None or write.is_rechecked for write in nest.writes) or not nest.has_role(Role.REDUCED):
        return False
    kept = [axis.symbol for axis in nest.axes if axis.role is Role.FREE]
    is_bare = len(nest.steps) == len(nest.reads) == len(nest.writes) + 1
    return is_bare and all(any(coefficient(ref.offset, axis) == 0 for axis in kept) for ref in nest.reads)


class Contraction(NamedTuple):
    """Each group of axes is in the order in which the target has them in memory."""

    nest: Nest
    kept: list[Axis]
    rows: list[Axis]
    terms: list[Axis]

    @staticmethod
    def of(nest: Nest, facts: Facts) -> Contraction | None:
        if not is_contraction(nest) or len(nest.writes) > 1 or nest.has_role(Role.ORDERED):
            return None
        target = nest.writes[0].target
        if not has_distinct_elements(target.array):
            return None
        kept = in_target_order([axis for axis in nest.axes if axis.role is Role.FREE], target, facts)
        left, right = sorted(nest.reads, key=lambda ref: coefficient(ref.offset, kept[-1].symbol) != 0)
        if [coefficient(ref.offset, kept[-1].symbol) for ref in (target, left, right)] != [1, 0, 1]:
            return None
        rows = [axis for axis in kept if coefficient(right.offset, axis.symbol) == 0]
        return Contraction(nest, kept, rows, [axis for axis in nest.axes if axis.role is Role.REDUCED])

    def in_strips(self) -> Nest:
        """The nest with its rows inside its columns."""
        others = [axis for axis in self.kept if axis not in self.rows]
        return replace(self.nest, axes=[*others, *self.rows, *self.terms])

    def division(self, facts: Facts) -> Blocks:
        """How the threads are to share it: by terms if there are many, by columns if there are enough, or by rows."""

        def likely(axes: list[Axis]) -> int:
            return max(likely_size(product([axis.size for axis in axes]), facts), 1)

        is_deep = likely(self.terms) >= max(_MANY_TERMS, 4 * likely(self.kept[:-1]))
        is_whole = array_type(self.nest.targets[0].array).size == product([axis.size for axis in self.kept])
        if is_deep and is_whole and likely(self.terms[:1]) >= _MANY_BLOCKS:  # Each thread has a copy of the target.
            unit = max(_MANY_TERMS // 4 // likely(self.terms[1:]), 1)
            return Blocks([self.terms[0], *self.kept, *self.terms[1:]], 1, unit)
        first = self.kept.index(self.rows[0])
        outer, columns = self.kept[:first], [axis for axis in self.kept[first:] if axis not in self.rows]
        if likely(outer) >= _MANY_BLOCKS:
            return Blocks([*self.kept, *self.terms], len(outer), 1)
        if len(columns) > 1:
            width = likely(columns[1:])
            whole_strips = _STRIP_COLUMNS // math.gcd(_STRIP_COLUMNS, width)
            unit = -(-_BLOCK_COLUMNS // (width * whole_strips)) * whole_strips
            if likely([*outer, columns[0]]) >= _MANY_BLOCKS * unit:
                return Blocks([*outer, columns[0], *self.rows, *columns[1:], *self.terms], first + 1, unit)
        unit = max(min(_BLOCK_ROWS, likely(self.rows) // 4) // likely(self.rows[1:]) // 4 * 4, 4)
        return Blocks([*self.kept, *self.terms], first + 1, unit)


class Blocks(NamedTuple):
    """With the axes in this order, the first `depth` are divided, and the last of those into multiples of `unit`."""

    axes: list[Axis]
    depth: int
    unit: int


def in_target_order(axes: list[Axis], target: Ref, facts: Facts) -> list[Axis]:
    return sorted(axes, key=lambda axis: -likely_size(coefficient(target.offset, axis.symbol), facts))


def aligned(nest: Nest, contraction: Nest) -> Nest:
    """An elementwise nest that reads the contraction's results, with its axes in the order in which those are made."""
    made = contraction.writes[0].target
    read = next((ref for ref in nest.reads if ref.array is made.array), None)
    if read is None or any(axis.role is not Role.FREE for axis in nest.axes):
        return nest
    strides = [coefficient(made.offset, axis.symbol) for axis in contraction.axes]
    if not all(coefficient(read.offset, axis.symbol) in strides for axis in nest.axes):
        return nest
    return replace(nest, axes=sorted(nest.axes, key=lambda axis: strides.index(coefficient(read.offset, axis.symbol))))
