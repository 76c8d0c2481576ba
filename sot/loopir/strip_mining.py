"""Divides a reduction over the rows of a wide array into strips of columns, which need no partial results."""

from __future__ import annotations

from sot import primitives as p
from sot.ir.graph import Node, Region, new_index
from sot.ir.sizes import derive, product
from sot.loopir.costs import SEGMENT_WORK, point_cost, work
from sot.loopir.nests import Nest, Role
from sot.primitives import lowered

_WIDE_ROW = 16384
_NARROW_STRIP, _STRIP_POINTS = 64, 2048
_ROWS_PER_PASS = 8


def has_wide_rows(nest: Nest) -> bool:
    rows, *kept = nest.axes
    width = product([axis.size for axis in kept])
    is_by_rows = rows.role is Role.REDUCED and all(axis.role is Role.FREE for axis in kept)
    return is_by_rows and isinstance(width, int) and width >= _WIDE_ROW


def in_strips(nest: Nest) -> Node:
    """Each pass adds a few rows to the totals, in order, as NumPy adds one."""
    rows, columns, *rest = nest.axes
    affordable = derive("floordiv", SEGMENT_WORK // point_cost(nest), derive("max", rows.size, 1))
    points = derive("min", derive("max", affordable // _NARROW_STRIP, 1) * _NARROW_STRIP, _STRIP_POINTS)
    width = derive("max", derive("floordiv", points, product([axis.size for axis in rest])), 1)
    (task, strip), (trip, passed) = new_index(1 << 48), new_index(1 << 48)
    (row, down), (column, along) = new_index(), new_index()
    axes = [
        rows._replace(symbol=row, size=derive("min", _ROWS_PER_PASS, rows.size - passed * _ROWS_PER_PASS)),
        columns._replace(symbol=column, size=derive("min", width, columns.size - strip * width)),
    ]
    mapping = {rows.symbol: passed * _ROWS_PER_PASS + down, columns.symbol: strip * width + along}
    part = nest.mapped(axes + rest, mapping)
    part.writes = [write._replace(resumes=passed) if write.combine else write for write in part.writes]
    body = part.as_node()
    passes = derive("max", derive("floordiv", rows.size + _ROWS_PER_PASS - 1, _ROWS_PER_PASS), 1)
    loop = Node(p.For(), (passes,), regions=(Region((trip,), [body], (True,)),), location=body.location)
    operands = derive("floordiv", columns.size + width - 1, width), 1
    region = Region((task,), [loop], ())
    return Node(lowered.Parallel(work=work(nest)), operands, regions=(region,), location=body.location)
