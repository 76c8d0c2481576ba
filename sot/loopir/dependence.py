"""Whether the elements that loop nests touch can be the same."""

from __future__ import annotations

from collections.abc import Sequence

from sot.analysis.aliases import Aliases
from sot.ir.facts import Facts
from sot.ir.graph import Value, new_index
from sot.ir.operands import array_type
from sot.ir.sizes import Expr, Size, at_least, substitute, symbols_in
from sot.loopir.nests import Axis, Ref, coefficient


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


def _ranging(index: Size, axes: Sequence[Axis], facts: Facts) -> tuple[Size, Facts]:
    """The index over fresh symbols, and what is known of those."""
    renamed: dict[Value, Size] = {}
    for axis in axes:
        if axis.symbol in symbols_in(index):
            symbol, renamed[axis.symbol] = new_index()
            facts = facts.in_loop(symbol, axis.size)
    return substitute(index, renamed), facts


def meet_only_at_equal(symbol: Value, varying: set[Value], first: Ref, second: Ref) -> bool:
    """Whether two elements can be the same only where the symbol, one of those `varying`, has the same value."""
    if first.array is not second.array or not has_distinct_elements(first.array):
        return False
    for dimension, (one, other) in enumerate(zip(first.index, second.index, strict=True)):
        if one == other and dimension not in first.indirect + second.indirect:
            step = coefficient(one, symbol)
            if isinstance(step, int) and step and varying.isdisjoint(symbols_in(one - Expr.of(symbol) * step)):
                return True
    return False


def is_same_element(first: Ref, second: Ref) -> bool:
    return first == second and not first.indirect and has_distinct_elements(first.array)
