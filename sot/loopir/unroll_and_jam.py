"""Reduces several long rows at once. They share what does not depend on the row."""

from __future__ import annotations

from dataclasses import replace

from sot.analysis.ranges import likely_size
from sot.ir.facts import Facts
from sot.ir.operands import dtype_of
from sot.ir.sizes import Expr, derive
from sot.loopir.nests import Nest, Role, coefficient
from sot.loopir.steps import (
    body_cost,
)

JAMMED_ROWS = 4
_LONG_ROW_BYTES = 1 << 10
_SHORT_ROW_BYTES = 512
_FEW_ROWS = 8
_INTERLEAVED = 3  # Two or four columns fill a vector as they are.
_LIGHT_BODY = 4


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


def wants_jamming(nest: Nest, facts: Facts) -> bool:
    return len(nest.axes) == 2 and _shared_bytes(nest, facts) >= _LONG_ROW_BYTES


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
    *outer, rows, columns = nest.axes
    if not isinstance(rows.size, int) or not 0 < rows.size <= _FEW_ROWS:
        return nest
    together = Nest([*outer, columns], nest.sources)
    for row in range(rows.size):
        together.append(nest.mapped(together.axes, {rows.symbol: row}))
    return together


def jammed(nest: Nest, facts: Facts) -> list[Nest]:
    """A nest for the whole groups of rows, and one for those that are left. Or else just the nest."""
    if not wants_jamming(nest, facts) or nest.axes[0].size in range(_FEW_ROWS + 1):
        return [nest]
    rows, *rest = nest.axes
    row, groups = Expr.of(rows.symbol), derive("floordiv", rows.size, JAMMED_ROWS)
    together = Nest([rows._replace(size=groups), *rest], nest.sources)
    for offset in range(JAMMED_ROWS):
        together.append(nest.mapped(together.axes, {rows.symbol: row * JAMMED_ROWS + offset}))
    left = derive("mod", rows.size, JAMMED_ROWS)
    last = nest.mapped([rows._replace(size=left), *rest], {rows.symbol: row + groups * JAMMED_ROWS})
    together.unjammed = last.unjammed = nest
    return [each for each in (together, last) if each.axes[0].size != 0]
