"""`sum`, `min`, `max`, `any` and `all`."""

from __future__ import annotations

import types

import numpy as np

from sot.variables import polyfills
from sot.variables.base import Result, Variable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import (
    FALSE,
    NONE,
    TRUE,
    ZERO,
    ConstantVariable,
    is_none,
    scalar_operand,
)
from sot.variables.semantics import arithmetic, bridge, folding
from sot.variables.semantics.dispatcher import handles
from sot.variables.state.trace import Trace


@handles(sum)
def total(trace: Trace, iterable: Variable, /, start: Variable = ZERO) -> Result | None:
    if folding.is_foldable(trace, iterable, start) or issubclass(trace.class_of(start), str | bytes | bytearray):
        return None
    if trace.class_of(iterable) is np.ndarray and start is ZERO:
        return bridge.call(trace, sum, [iterable], {})
    return trace.delegate(polyfills.SUM, iterable, start)


def _register_extreme(function: object) -> None:
    is_max = TRUE if function is max else FALSE

    @handles(function)
    def extreme(
        trace: Trace, /, *args: Variable, key: Variable = NONE, default: Variable | None = None
    ) -> Result | None:
        given = [*map(trace.resolve, args)] if len(args) <= 2 else args
        has_key = not is_none(trace.resolve(key))
        if not given or (len(given) > 1 and default) or (default and trace.class_of(default) is types.EllipsisType):
            return None
        if not has_key and not default:
            if folding.is_foldable(trace, TupleVariable(given)):
                return None
            if len(given) == 1 and given[0].cls is np.ndarray:
                return bridge.call(trace, function, given, {})
            if len(given) == 2 and all(each.cls is int and scalar_operand(each) is not None for each in given):
                return arithmetic.apply(trace, function, given)
            if len(given) == 2:
                return trace.delegate(polyfills.extreme_of_two, is_max, *given)
        items = given[0] if len(given) == 1 else TupleVariable(given)
        return trace.delegate(polyfills.extreme, is_max, items, key, default or ConstantVariable(polyfills.NOTHING))


_register_extreme(min)
_register_extreme(max)


def _register_quantifier(function: object, polyfill: object) -> None:
    @handles(function)
    def quantifier(trace: Trace, iterable: Variable, /) -> Result:
        if trace.class_of(iterable) is np.ndarray:
            return bridge.call(trace, function, [iterable], {})
        return trace.delegate(polyfill, iterable)


_register_quantifier(any, polyfills.any_of)
_register_quantifier(all, polyfills.all_of)
