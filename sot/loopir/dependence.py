"""Whether the elements that loop nests touch can be the same, and if so, how many trips apart."""

from __future__ import annotations

from collections.abc import Sequence, Set

from sot.analysis.aliases import Aliases
from sot.ir.facts import Facts
from sot.ir.graph import Value, new_index
from sot.ir.operands import array_type
from sot.ir.sizes import Expr, Size, at_least, substitute, symbols_in
from sot.loopir.nests import Axis, coefficient
from sot.loopir.steps import (
    Ref,
)

NO_DISTANCE, SAME_TRIP = frozenset[int](), frozenset([0])


def has_distinct_elements(array: Value) -> bool:
    """Whether different indices are sure to be different memory."""
    declared = array_type(array)
    if declared.dense_order() is not None:
        return True
    axes = [(stride, size) for stride, size in zip(declared.strides, declared.shape, strict=True) if size != 1]
    known = [(abs(stride), size) for stride, size in axes if isinstance(stride, int) and isinstance(size, int)]
    if len(known) < len(axes):
        return len(axes) == 1 and isinstance(axes[0][0], int) and axes[0][0] != 0
    reach = 0
    for stride, size in sorted(known):
        if stride <= reach:
            return False
        reach += stride * (size - 1)
    return True


class Dependence:
    def __init__(self, aliases: Aliases, facts: Facts) -> None:
        self.aliases, self.facts = aliases, facts

    def may_overlap(self, first: Ref, first_axes: Sequence[Axis], second: Ref, second_axes: Sequence[Axis]) -> bool:
        """Whether they can name the same memory, each at any point of its axes."""
        if first.array is not second.array:
            return self.aliases.may_alias(first.array, second.array)
        if first.index == second.index or not has_distinct_elements(first.array):
            return True
        for dimension, (one, other) in enumerate(zip(first.index, second.index, strict=True)):
            if one != other and dimension not in first.indirect + second.indirect:
                one, facts = _ranging(one, first_axes, self.facts)
                other, facts = _ranging(other, second_axes, facts)
                if facts.proves(at_least(one, other + 1)) or facts.proves(at_least(other, one + 1)):
                    return False
        return True

    def is_carried(
        self, loop: Axis, first: Ref, first_axes: Sequence[Axis], second: Ref, second_axes: Sequence[Axis]
    ) -> bool:
        """Whether they can name the same memory on two different trips of the loop."""
        varying = {axis.symbol for axis in (loop, *first_axes, *second_axes)}
        if meet_only_at_equal(loop.symbol, varying, first, second):
            return False
        return self.may_overlap(first, [loop, *first_axes], second, [loop, *second_axes])


def _ranging(index: Size, axes: Sequence[Axis], facts: Facts) -> tuple[Size, Facts]:
    """The index over fresh symbols, and what is known of those."""
    renamed: dict[Value, Size] = {}
    for axis in axes:
        if axis.symbol in symbols_in(index):
            symbol, renamed[axis.symbol] = new_index()
            facts = facts.in_loop(symbol, axis.size)
    return substitute(index, renamed), facts


def distances(symbol: Value, varying: Set[Value], first: Ref, second: Ref) -> frozenset[int] | None:
    """By how much the symbol must be larger at `second` than at `first` for the two to be one element.

    There is at most one such distance. None: it is not known. The other symbols that are `varying` may have any values.
    """
    if first.array is not second.array or not has_distinct_elements(first.array):
        return None
    found = None
    for dimension, (one, other) in enumerate(zip(first.index, second.index, strict=True)):
        step = coefficient(one, symbol)
        if dimension in first.indirect + second.indirect or not isinstance(step, int) or not step:
            continue
        if isinstance(gap := one - other, int) and varying.isdisjoint(symbols_in(one - Expr.of(symbol) * step)):
            allowed = NO_DISTANCE if gap % step else frozenset([gap // step])
            found = allowed if found is None else found & allowed
    return found


def meet_only_at_equal(symbol: Value, varying: Set[Value], first: Ref, second: Ref) -> bool:
    """Whether two elements can be the same only where the symbol has the same value."""
    return distances(symbol, varying, first, second) in (NO_DISTANCE, SAME_TRIP)


def is_same_element(first: Ref, second: Ref) -> bool:
    return first == second and not first.indirect and has_distinct_elements(first.array)
