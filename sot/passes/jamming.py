"""Reduces several long rows at once. They share what does not depend on the row."""

from __future__ import annotations

from sot.ir.facts import Facts
from sot.ir.sizes import Expr, derive
from sot.passes.graphs import dtype_of, likely_size
from sot.passes.nests import Nest, Role, coefficient, step_cost

JAMMED_ROWS = 4
_LONG_ROW_BYTES = 12 << 10  # What the rows share no longer stays in the first-level cache.
_LIGHT_BODY = 4


def wants_jamming(nest: Nest, facts: Facts) -> bool:
    if [axis.role for axis in nest.axes] != [Role.FREE, Role.REDUCED] or len(nest.writes) > 2:
        return False
    is_light = sum(step_cost(step, nest.steps) for step in nest.steps) <= _LIGHT_BODY
    rows, columns = nest.axes
    shared = sum(dtype_of(ref.array).itemsize for ref in nest.reads if coefficient(ref.offset, rows.symbol) == 0)
    return is_light and shared * likely_size(columns.size, facts) >= _LONG_ROW_BYTES


def jammed(nest: Nest) -> list[Nest]:
    """A nest for the whole groups of rows, and one for those that are left."""
    rows, *rest = nest.axes
    row, groups = Expr.of(rows.symbol), derive("floordiv", rows.size, JAMMED_ROWS)
    together = Nest([rows._replace(size=groups), *rest], nest.sources)
    for offset in range(JAMMED_ROWS):
        together.append(nest.mapped(together.axes, {rows.symbol: row * JAMMED_ROWS + offset}))
    left = derive("mod", rows.size, JAMMED_ROWS)
    last = nest.mapped([rows._replace(size=left), *rest], {rows.symbol: row + groups * JAMMED_ROWS})
    return [each for each in (together, last) if each.axes[0].size != 0]
