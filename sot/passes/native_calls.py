"""Replaces the call-outs whose meaning is known by operations that need no Python.

    y = call numpy.fft.rfft2(x)    =>    y = empty(); rfft(y, x, axis=1); fft(y, y, axis=0)

It runs after `licm`, which has by then had each call that a loop does not change made once.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.builder import Builder
from sot.ir.graph import Graph, Node, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, shape_of
from sot.ir.sizes import Size, at_least, derive
from sot.ir.types import ArrayType
from sot.ops.callouts.fourier import factor, length_of
from sot.ops.numpy.conversion import cast
from sot.ops.numpy.ufuncs import apply
from sot.passes.counting import check, count_bins, find_unique, give_sizes
from sot.passes.rewriter import InsertionPoint, builder_for, rewrite
from sot.primitives import lowered, meanings
from sot.primitives.meanings import FourierStep, Meaning, OperandAt
from sot.primitives.rowwise import Rowwise, SortRows, Transform


def make_calls_native(graph: Graph, analyses: Analyses, has_routine: Callable[[Rowwise], bool]) -> bool:
    def replaced(at: InsertionPoint) -> list[Node] | None:
        node = at.node
        assert isinstance(node.op, p.Call)
        if node.op.meaning is None:
            return None
        form, arguments = node.op.meaning.form, arguments_of(node, node.op.meaning)
        b = builder_for(node)
        _EXPANSIONS.get(type(form), _shortcut)(b, node, form, *arguments)
        if all(has_routine(each.op) for each in b.region.nodes if isinstance(each.op, Rowwise)):
            return b.region.nodes
        return [replace(node)]  # A new node takes its results back.

    return rewrite(graph, replaced, p.Call)


def arguments_of(node: Node, meaning: Meaning) -> list[Any]:
    return [node.operands[x.position] if isinstance(x, OperandAt) else x for x in meaning.arguments]


def _shortcut(b: Builder, node: Node, *_: object) -> None:
    """It runs nothing of the user's, so it is no barrier."""
    call = node.op
    assert isinstance(call, p.Call)
    effects = replace(call.effects, barrier=False)
    op = lowered.Shortcut(call.callee, call.nesting, effects, function=call.function, meaning=call.meaning)
    b.append(replace(node, op=op))


def _sort(b: Builder, node: Node, form: meanings.Sort, x: Value) -> None:
    for result in arrays_of(node.results):
        give_sizes(b, node, result, shape_of(x))
        b.add(p.Empty(), [], [result])
    op = SortRows(form.axis, dtype_of(x), form.is_stable, gives_positions=form.gives == "positions")
    b.add(op, [x if form.gives == "nothing" else node.results[-1], x], [])


def _transform(b: Builder, node: Node, form: meanings.Fourier, x: Value, *given: Size | None) -> None:
    result, shape, lengths, types = node.results[-1], list(shape_of(x)), [], []
    for step, chosen in zip(form.steps, given, strict=True):
        lengths.append(length := length_of(step.kind, shape[step.axis]) if chosen is None else chosen)
        check(b, at_least(length, 1))
        shape[step.axis] = derive("floordiv", length, 2) + 1 if step.kind == "rfft" else length
        types.append(ArrayType.dense(step.dtypes(step.working)[1], shape, array_type(result).dense_order()))
    give_sizes(b, node, result, shape)
    data, may_be_huge = x, any(chosen is not None for chosen in given)
    for position, (step, length, made) in enumerate(zip(form.steps, lengths, types, strict=True)):
        out = source = cast(b, data, step.dtypes(step.working)[0])
        # Once the data has its final type, the steps work in the result itself.
        is_final = made.dtype == dtype_of(result) and all(later == made for later in types[position:])
        if source is not result and (is_final or source is x or array_type(source) != made):
            out = b.add(p.Empty(), [], [result if is_final else Value(made)], can_fail=may_be_huge).result
        op = Transform(step.axis, step.working, step.kind, form.quiet)
        b.add(op, [out, source, length, _factor(b, step, length)], [])
        data = out if step is form.steps[-1] else cast(b, out, step.dtypes(step.precision)[1])
    if data is not result:
        b.add(p.Cast(), [data], [result])


def _factor(b: Builder, step: FourierStep, length: Size) -> Any:
    if isinstance(step.scale, float):
        return step.working.type(step.scale)
    if isinstance(length, int):
        return step.working.type(factor(step.scale, length, step.precision))
    number = cast(b, length, step.precision)
    divisor = apply(b, np.sqrt, number) if step.scale == "root" else number
    return cast(b, apply(b, np.divide, step.precision.type(1), divisor), step.working)


_EXPANSIONS: dict[type[meanings.Form], Callable[..., None]] = {
    meanings.Fourier: _transform,
    meanings.Sort: _sort,
    meanings.Unique: find_unique,
    meanings.Bincount: count_bins,
}
