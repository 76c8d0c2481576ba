"""Reduces several rows at once, with their totals in registers. They share what does not depend on the row."""

from __future__ import annotations

from dataclasses import replace

from sot.analysis.ranges import likely_size
from sot.ir.facts import Facts
from sot.ir.operands import dtype_of
from sot.ir.sizes import Expr, Size, derive, product
from sot.loopir.contractions import Contraction
from sot.loopir.nests import Axis, Nest, Role, coefficient
from sot.loopir.steps import (
    body_cost,
)

JAMMED_ROWS = 4
_LONG_ROW_BYTES = 1 << 10
_SHORT_ROW_BYTES = 512
_FEW_ROWS = 8
_INTERLEAVED = 3  # Two or four columns fill a vector as they are.
_LIGHT_BODY = 4
_MANY_POINTS = 8192


def _shared_bytes(nest: Nest, facts: Facts) -> int:
    """What a light reduction over the last axis reads anew for each index of the one before, though it is the same."""
    if [axis.role for axis in nest.axes[-2:]] != [Role.FREE, Role.REDUCED] or len(nest.writes) > 2:
        return 0
    if nest.has_role(Role.ORDERED) or body_cost(nest.steps) > _LIGHT_BODY:
        return 0
    rows, columns = nest.axes[-2:]
    if any(ref.indirect or coefficient(ref.offset, columns.symbol) not in (0, 1) for ref in nest.reads):
        return 0
    shared = sum(dtype_of(ref.array).itemsize for ref in nest.reads if coefficient(ref.offset, rows.symbol) == 0)
    return shared * likely_size(columns.size, facts)


def rows_to_jam(nest: Nest, facts: Facts) -> Axis | None:
    if len(nest.axes) == 2 and _shared_bytes(nest, facts) >= _LONG_ROW_BYTES:
        return nest.axes[0] if nest.axes[0].size not in range(_FEW_ROWS + 1) else None
    return _rows_of_a_tile(nest, facts)


def _rows_of_a_tile(nest: Nest, facts: Facts) -> Axis | None:
    """For a reduction whose vectors run along an axis that it keeps, as those of a matrix product do."""
    (write, *others), kept = nest.writes, [axis for axis in nest.axes if axis.role is Role.FREE]
    terms = product([axis.size for axis in nest.axes if axis.role is Role.REDUCED])
    if others or nest.finds_position or body_cost(nest.steps) > _LIGHT_BODY or likely_size(terms, facts) < _FEW_ROWS:
        return None
    columns = next((axis for axis in kept if coefficient(write.target.offset, axis.symbol) == 1), None)
    if columns is None or likely_size(nest.points, facts) < _MANY_POINTS or likely_size(columns.size, facts) < 4:
        return None
    strides = {ref: coefficient(ref.offset, columns.symbol) for ref in nest.reads}
    if any(ref.indirect or stride not in (0, 1) for ref, stride in strides.items()):
        return None
    vectors = [ref for ref, stride in strides.items() if stride == 1]
    sharing = (axis for axis in reversed(kept) if any(coefficient(x.offset, axis.symbol) == 0 for x in vectors))
    return next((axis for axis in sharing if likely_size(axis.size, facts) >= JAMMED_ROWS), None)


def _reduces_interleaved(nest: Nest) -> bool:
    """Whether it reduces the few columns of a narrow array, each of which would take a pass over all of it."""
    if [axis.role for axis in nest.axes] != [Role.REDUCED, Role.FREE] or len(nest.writes) > 1 or nest.keeps_order:
        return False
    is_light = body_cost(nest.steps) <= _LIGHT_BODY
    return is_light and nest.axes[1].size == _INTERLEAVED and not any(ref.indirect for ref in nest.reads)


def with_few_rows_jammed(nest: Nest, facts: Facts) -> Nest:
    """The nest without its last kept axis, if that is short enough to be written out."""
    if _reduces_interleaved(nest):
        nest = replace(nest, axes=nest.axes[::-1])
    elif _shared_bytes(nest, facts) < _SHORT_ROW_BYTES:
        return nest
    return _written_out(nest, nest.axes[-2])


def _written_out(nest: Nest, rows: Axis) -> Nest:
    if not isinstance(rows.size, int) or not 0 < rows.size <= _FEW_ROWS:
        return nest
    together = Nest([axis for axis in nest.axes if axis != rows], nest.sources)
    for row in range(rows.size):
        together.append(nest.mapped(together.axes, {rows.symbol: row}))
    return together


def jammed(nest: Nest, facts: Facts) -> list[Nest]:
    """A nest for the whole groups of rows, and one for those that are left. Or else just the nest."""
    if contraction := Contraction.of(nest, facts):
        nest = contraction.in_strips()
        whole = [axis for axis in contraction.rows if axis.size in range(_FEW_ROWS)]
        rows = next((axis for axis in reversed(contraction.rows) if axis not in whole), None)
        if rows is None:
            return [_written_out(nest, max(whole, key=lambda axis: likely_size(axis.size, facts)))]
    elif (rows := rows_to_jam(nest, facts)) is None:
        return [nest]

    def with_rows(count: Size) -> list[Axis]:
        return [axis._replace(size=count) if axis is rows else axis for axis in nest.axes]

    row, groups = Expr.of(rows.symbol), derive("floordiv", rows.size, JAMMED_ROWS)
    together = Nest(with_rows(groups), nest.sources)
    # The CPU fetches ahead along one run in each page. Rows that lie far apart make several runs, and long ones.
    step, apart = (1, groups) if _shared_bytes(nest, facts) >= _LONG_ROW_BYTES else (JAMMED_ROWS, 1)
    for offset in range(JAMMED_ROWS):
        together.append(nest.mapped(together.axes, {rows.symbol: row * step + offset * apart}))
    left = derive("mod", rows.size, JAMMED_ROWS)
    last = nest.mapped(with_rows(left), {rows.symbol: row + groups * JAMMED_ROWS})
    together.unjammed = last.unjammed = nest
    return [each for each, count in ((together, groups), (last, left)) if count != 0]
