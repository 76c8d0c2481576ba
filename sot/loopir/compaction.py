"""Shares selections by a stored mask among the threads. Each block first learns where its chosen elements go.

    x = a[m]; y = b[m]    =>    for k: starts[k + 1] = starts[k] + count(m[block k])
                                parallel k: x[starts[k]:] = a[block k][m[block k]], and the same for y

The number of blocks follows from how many elements are chosen. With one block, nothing is counted.
"""

from __future__ import annotations

import numpy as np

from sot import primitives as p
from sot.analysis.ranges import upper_bound
from sot.ir.graph import Node, Region, Value, new_index
from sot.ir.operands import array_type
from sot.ir.sizes import Expr, Size, derive
from sot.ir.types import INT, ArrayType, ScalarType
from sot.loopir.costs import CYCLE, LEAST_PARALLEL_WORK
from sot.loopir.loops import Namer, divided_up
from sot.loopir.nests import Nest, Role
from sot.loopir.runs import Run
from sot.loopir.steps import Convert, Cursor, Read, Ref, Write
from sot.primitives import lowered

_INT64 = np.dtype(np.int64)
_MOST_BLOCKS, _MASK_WORD = 64, 64
_BYTE_WORK = CYCLE // 8  # Moving the chosen elements is what takes the time.


def divide_compactions(run: Run) -> list[Node]:
    groups: list[list[Nest]] = []
    for nest in run.nests:
        if groups and _can_join(groups[-1], nest):
            groups[-1].append(nest)
        else:
            groups.append([nest])
    return [node for group in groups for node in _in_blocks(group, run) or map(run.node_of, group)]


def _stored_mask(nest: Nest) -> Read | None:
    """The mask, if all that the nest does is to pack the elements which that chooses."""
    write = nest.writes[0]
    if len(nest.writes) > 1 or not nest.axes or write.mask is None or nest.is_tile:
        return None
    mask, cursors = nest.steps[write.mask], [at for at, step in enumerate(nest.steps) if isinstance(step, Cursor)]
    packs = len(cursors) == 1 and write.args == (*cursors,) and nest.steps[cursors[0]].args == (write.mask,)
    return mask if packs and isinstance(mask, Read) and not mask.args else None


def _can_join(group: list[Nest], nest: Nest) -> bool:
    first = group[0]
    if [axis.size for axis in first.axes] != [axis.size for axis in nest.axes] or _stored_mask(first) is None:
        return False
    renamed = {theirs.symbol: Expr.of(mine.symbol) for mine, theirs in zip(first.axes, nest.axes, strict=True)}
    is_apart = {each.targets[0].array for each in group}.isdisjoint(ref.array for ref in nest.reads)
    return is_apart and _stored_mask(nest.mapped(first.axes, renamed)) == _stored_mask(first)


def _in_blocks(group: list[Nest], run: Run) -> list[Node] | None:
    first, facts, least = group[0], run.dependence.facts, LEAST_PARALLEL_WORK[run.in_loop]
    if (mask := _stored_mask(first)) is None:
        return None
    results = [array_type(nest.targets[0].array) for nest in group]
    element_work = sum(each.dtype.itemsize for each in results) * _BYTE_WORK
    if upper_bound(first.points, facts) * element_work < least:
        return None
    work, length, named = results[0].size * element_work, first.axes[0].size, Namer(facts)
    wanted = derive("min", derive("floordiv", work, least) * 2, _MOST_BLOCKS)
    unit = _MASK_WORD if len(first.axes) == 1 else 1
    span = named(derive("max", divided_up(length, derive("max", wanted, 1) * unit), 1) * unit, least=1)
    blocks, starts = named(divided_up(length, span)), Value(ArrayType.dense(_INT64, (_MOST_BLOCKS,)))
    (task, block), where = new_index(_MOST_BLOCKS - 1), first.sources[-1].location
    body, start = _loaded(starts, block)
    for nest in group:
        part = _part(nest, block * span, derive("min", span, length - block * span))
        part.writes = [write._replace(target=Ref(write.target.array, (start,), (0,))) for write in part.writes]
        body.append(part.as_node())
    packing = Node(lowered.Parallel(work=work), (blocks, 1), regions=(Region((task,), body, ()),), location=where)
    preparing = Node(p.Empty(), (), (starts,), location=where), Node(p.Store(), (starts, np.int64(0), 0))
    return [*named.nodes, *preparing, _counting(first, mask, starts, blocks, span), packing]


def _part(nest: Nest, begin: Size, count: Size) -> Nest:
    (symbol, within), (divided, *others) = new_index(), nest.axes
    return nest.mapped([divided._replace(symbol=symbol, size=count), *others], {divided.symbol: begin + within})


def _loaded(starts: Value, block: Size) -> tuple[list[Node], Size]:
    element, number = Value(ScalarType(_INT64)), Value(INT, 0)
    return [Node(p.Load(), (starts, block), (element,)), Node(p.Unwrap(), (element,), (number,))], Expr.of(number)


def _counting(nest: Nest, mask: Read, starts: Value, blocks: Size, span: Size) -> Node:
    """The loop that fills in the start of each block but the first."""
    (trip, block), before = new_index(_MOST_BLOCKS - 2), Value(ScalarType(_INT64))
    count = Nest([axis._replace(role=Role.REDUCED) for axis in nest.axes], nest.sources[-1:])
    ones = count.add(Convert(_INT64, (count.add(mask),)))
    count.writes.append(Write(Ref(starts, (block + 1,)), ones, combine=np.add, resumes=block))
    carrying = [Node(p.Load(), (starts, block), (before,)), Node(p.Store(), (starts, before, block + 1))]
    body = Region((trip,), [*carrying, _part(count, block * span, span).as_node()], (True,))
    return Node(p.For(), (blocks - 1,), regions=(body,), location=nest.sources[-1].location)
