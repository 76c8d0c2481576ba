"""Hands to NumPy the writes in which it does not guard against overlap, and so reads what it has just written.

Our nests act as if the operands had been copied first.
"""

from __future__ import annotations

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Value
from sot.ir.operands import array_type, arrays_of, is_array, shape_of
from sot.ir.sizes import Size, exact_quotient, less
from sot.loopir.dependence import Dependence, has_distinct_elements
from sot.loopir.lower_to_loops import element, new_point
from sot.loopir.nests import Axis, coefficient, without
from sot.loopir.steps import (
    Ref,
)
from sot.passes.fallbacks import as_fallback
from sot.passes.rewriter import InsertionPoint, rewrite


def call_numpy_for_unguarded_writes(graph: Graph, analyses: Analyses) -> bool:
    aliases = analyses.aliases

    def by_numpy(at: InsertionPoint) -> list[Node] | None:
        return [as_fallback(at.node)] if _is_unguarded(at.node, Dependence(aliases, at.facts)) else None

    return rewrite(graph, by_numpy, p.Assign | p.Place)


def _is_unguarded(node: Node, dependence: Dependence) -> bool:
    (target,), (_, value, *masks) = node.written, node.operands

    def overlaps(source: Value, is_copy: bool) -> bool:
        if not dependence.aliases.may_alias(target, source):
            return False
        if is_copy and _is_copied_safely(target, source, dependence.facts):
            return False
        written, read = _every_element(target), _every_element(source)
        return dependence.may_overlap(*written, *read) and not (is_copy and _cross_in_step(*written, *read))

    # An array under a mask comes from a ufunc's `where`, which NumPy does guard.
    is_by_index = isinstance(node.op, p.Place) or not is_array(value)
    if is_by_index and any(mask is not target and overlaps(mask, False) for mask in arrays_of(masks)):
        return True
    return any(overlaps(source, isinstance(node.op, p.Assign)) for source in arrays_of([value]))


def _is_copied_safely(target: Value, source: Value, facts: Facts) -> bool:
    """NumPy makes a temporary copy for several axes or opposed strides, and picks a safe direction for equal ones."""
    to, from_ = array_type(target), array_type(source)
    if to.ndim != 1 or from_.ndim == 0 or to.shape[0] == 1:
        return True
    step = 0 if from_.shape[-1] == 1 else from_.strides[-1]
    if (step == 0 and to.dtype == from_.dtype) or (step == to.strides[0] and to.dtype.itemsize == from_.dtype.itemsize):
        return True
    return facts.proves(less(step * to.strides[0], 0))


def _every_element(array: Value) -> tuple[Ref, list[Axis]]:
    shape = shape_of(array)
    symbols, index = new_point(shape)
    return element(array, index), [Axis(symbol, shape[axis]) for axis, symbol in symbols.items()]


def _cross_in_step(written: Ref, written_axes: list[Axis], read: Ref, read_axes: list[Axis]) -> bool:
    """Whether a row and a column can share only an element that is copied onto itself, as in `a[i:, i] = a[i, i:]`."""
    if written.array is not read.array or not has_distinct_elements(read.array) or len(read_axes) != 1:
        return False
    one, other = written_axes[0].symbol, read_axes[0].symbol
    position = _crossing(written, one, read, other)
    return position is not None and position == _crossing(read, other, written, one)


def _crossing(line: Ref, along: Value, other: Ref, other_along: Value) -> Size | None:
    """The one position along the line at which it can meet the other."""
    for mine, theirs in zip(line.index, other.index, strict=True):
        if (step := coefficient(mine, along)) != 0 and coefficient(theirs, other_along) == 0:
            return exact_quotient(theirs - without(mine, {along}), step)
    return None
