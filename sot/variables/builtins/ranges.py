"""`range` and its methods."""

from __future__ import annotations

import operator

from sot.ir.sizes import INT_MAX, INT_MIN, Size, equal, less, negation
from sot.variables.base import Variable
from sot.variables.exceptions import unsupported
from sot.variables.kinds.iterators import IteratorVariable, RangeIterator
from sot.variables.kinds.sequences import RangeVariable
from sot.variables.kinds.values import (
    ONE,
    ZERO,
    ConstantVariable,
    from_operand,
    size_of,
)
from sot.variables.semantics import arithmetic, folding
from sot.variables.semantics.conversions import checked_index, index_of
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.state.trace import Trace

_RANGE_ITERATOR: type = type(iter(range(0)))


@handles(range)
def make_range(trace: Trace, first: Variable, second: Variable | None = None, step: Variable = ONE, /) -> Variable:
    given = [ZERO, first, step] if second is None else [first, second, step]
    parts = [trace.apply(operator.index, part) for part in given]
    if all(isinstance(part, ConstantVariable) for part in parts):
        return folding.fold(trace, range, parts, {})
    b = trace.builder
    start, stop, stride = (index_of(trace, part) for part in parts)
    b.require(negation(equal(stride, 0)))
    rises = isinstance(stride, int) and stride > 0
    if not isinstance(stride, int):
        rises = b.hint(stride) is None or b.decide(less(0, stride), "the range's direction")
        b.require(less(0, stride) if rises else less(stride, 0))
    ends = [parts[1], parts[0]] if rises else [parts[0], parts[1]]
    span, pace = size_of(arithmetic.apply(trace, operator.sub, ends)), stride if rises else -stride
    if isinstance(span, int) and not INT_MIN <= span <= INT_MAX:
        raise unsupported("a range with such huge bounds is not captured")
    b.require(less(INT_MIN, stride))  # Or its negation would wrap.
    if pace != 1 and not b.facts.fits(span - 1):
        span = b.maximum(span, 0)
    count = span if pace == 1 else (span - 1) // pace + 1
    return RangeVariable([*map(from_operand, (start, stop, stride, b.maximum(count, 0)))])


def range_parts(variable: Variable) -> tuple[Size, Size, Size]:
    """The start, step and length of a resolved range."""
    if isinstance(variable, RangeVariable):
        start, _, step, length = map(size_of, variable.children)
        return start, step, length
    assert isinstance(variable, ConstantVariable)
    real: range = variable.value
    if any(abs(part) >= 2**62 for part in (real.start, real.stop, real.step)):
        raise unsupported("a range with such huge bounds is not captured")
    return real.start, real.step, len(real)


def range_iterator(trace: Trace, start: Size, step: Size, length: Size) -> IteratorVariable:
    slots = {"start": from_operand(start), "step": from_operand(step), "length": from_operand(length)}
    return RangeIterator.new(trace, _RANGE_ITERATOR, position=ZERO, **slots)


_of_ranges = DISPATCHER.methods(RangeVariable | ConstantVariable, range)


@_of_ranges("__iter__")
def iterate_range(trace: Trace, variable: Variable, /) -> Variable:
    return range_iterator(trace, *range_parts(variable))


@_of_ranges("__reversed__")
def reverse_range(trace: Trace, variable: Variable, /) -> Variable:
    start, step, length = range_parts(variable)
    return range_iterator(trace, start + (length - 1) * step, -step, length)


@DISPATCHER.methods(RangeVariable, range)("__len__")
def range_length(trace: Trace, variable: RangeVariable, /) -> Variable:
    return variable.children[3]


@_of_ranges("__getitem__")
def range_item(trace: Trace, variable: Variable, key: Variable, /) -> Variable | None:
    if trace.class_of(key) is slice:
        return None
    start, step, length = range_parts(variable)
    return from_operand(start + step * checked_index(trace, key, length))
