"""Whole arrays of dates and durations: moving, reducing and ordering their elements."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from sot.ir.errors import WouldRaise
from sot.ir.sizes import at_least
from sot.ir.types import DType
from sot.variables import polyfills_times as formulas
from sot.variables.arrays.requests import (
    JOINING,
    apply,
    items,
    members,
    plain_array,
)
from sot.variables.arrays.times import RULES, are_plain, binary, expect
from sot.variables.arrays.units import rescaled
from sot.variables.base import Variable
from sot.variables.kinds.arrays import TimeVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ConstantVariable
from sot.variables.semantics import folding
from sot.variables.semantics.constants import as_constant
from sot.variables.state.trace import Trace

# Moving elements.


@RULES(operator.getitem, np.flip, np.roll, np.repeat, np.tile, np.ravel, np.reshape, np.transpose, np.squeeze, np.copy)
@RULES(*members("copy", "ravel", "flatten", "reshape", "transpose", "T", "swapaxes", "squeeze", "repeat"))
def rearrange(trace: Trace, function: object, x: Variable, /, *args: Variable, **kwargs: Variable) -> Variable | None:
    if not isinstance(x, TimeVariable) or not x.is_array or not are_plain(*args, *kwargs.values()):
        return None
    counts = apply(trace, function, x.storage, *args, **kwargs)
    return x if counts is x.storage else TimeVariable.of(counts, x.dtype)


@RULES(np.array, np.zeros_like, np.empty_like)
def new_alike(trace: Trace, function: object, x: Variable, /) -> Variable | None:
    return TimeVariable.of(apply(trace, function, x.storage), x.dtype) if isinstance(x, TimeVariable) else None


def _in_common_unit(trace: Trace, given: list[Variable]) -> tuple[list[Variable], DType] | None:
    times = [each for each in given if isinstance(each, TimeVariable)]
    if len(times) != len(given) or len({each.dtype.kind for each in times}) != 1:
        return None
    dtype = folding.call_now(trace, np.result_type, [each.dtype for each in times], {})
    return [rescaled(trace, each.storage, each.dtype, dtype) for each in times], dtype


@RULES(np.where)
def choose(trace: Trace, function: object, condition: Variable, a: Variable, b: Variable, /) -> Variable | None:
    if not are_plain(condition) or (common := _in_common_unit(trace, [a, b])) is None:
        return None
    return TimeVariable.of(apply(trace, function, condition, *common[0]), common[1])


@RULES(*JOINING)
def join(trace: Trace, function: object, arrays: Variable, /, axis: Variable | None = None) -> Variable | None:
    if (common := _in_common_unit(trace, items(trace, arrays) or [])) is None:
        return None
    return TimeVariable.of(apply(trace, function, TupleVariable(common[0]), *([axis] if axis else [])), common[1])


# Reducing and ordering.


def _options(axis: Variable | None, **more: Variable | None) -> dict[str, Variable]:
    return {name: value for name, value in {"axis": axis, **more}.items() if value is not None}


@RULES(np.min, np.amin, np.max, np.amax, np.argmin, np.argmax, *members("min", "max", "argmin", "argmax"))
def extreme(
    trace: Trace, function: Any, x: Variable, /, axis: Variable | None = None, *, keepdims: Variable | None = None
) -> Variable | None:
    """NaT wins both ways."""
    if not isinstance(x, TimeVariable) or not x.shape:
        return None
    is_max = function.__name__.endswith("max")
    keys = apply(trace, formulas.sort_key, x.storage) if is_max else x.storage
    found = apply(trace, function, keys, **_options(axis, keepdims=keepdims))
    if function.__name__.startswith("arg"):
        return found
    return TimeVariable.of(apply(trace, formulas.from_sort_key, found) if is_max else found, x.dtype)


@RULES(np.sum, np.cumsum, *members("sum", "cumsum"))
def total(trace: Trace, function: Any, x: Variable, /, axis: Variable | None = None) -> Variable | None:
    if not isinstance(x, TimeVariable) or x.dtype.kind != "m" or not x.shape:
        return None
    formula = formulas.total if function.__name__ == "sum" else formulas.running_total
    return TimeVariable.of(apply(trace, formula, x.storage, **_options(axis)), x.dtype)


@RULES(np.mean, *members("mean"))
def mean(trace: Trace, _: object, x: Variable, /) -> Variable | None:
    if (summed := total(trace, np.sum, x)) is None:
        return None
    return binary(trace, np.divide, summed, apply(trace, np.size, x))


@RULES(np.diff)
def differences(trace: Trace, _: object, x: Variable, /, *, axis: Variable | None = None) -> Variable | None:
    if not isinstance(x, TimeVariable) or (axis is not None and axis.cls is not int):
        return None
    number, rank = -1 if axis is None else as_constant(trace, axis, "the axis"), len(x.shape)
    if not -rank <= number < rank:
        raise WouldRaise
    counts = apply(trace, formulas.differences, x.storage, ConstantVariable(number % rank))
    return TimeVariable.of(counts, np.subtract.resolve_dtypes((x.dtype, x.dtype, None))[2])


@RULES(np.sort, np.unique)
def in_order(trace: Trace, function: object, x: Variable, /) -> Variable | None:
    if not isinstance(x, TimeVariable) or not x.shape:
        return None
    keys = apply(trace, function, apply(trace, formulas.sort_key, x.storage))
    return TimeVariable.of(apply(trace, formulas.from_sort_key, keys), x.dtype)


@RULES(np.argsort, *members("argsort"))
def stable_order(trace: Trace, function: object, x: Variable, /, *, kind: Variable) -> Variable | None:
    """NumPy's other sorts of integers leave ties in another order than those of times."""
    if not isinstance(x, TimeVariable) or not x.shape or as_constant(trace, kind, "the kind") != "stable":
        return None
    return apply(trace, function, apply(trace, formulas.sort_key, x.storage), kind=kind)


@RULES(np.searchsorted, *members("searchsorted"))
def search(
    trace: Trace, function: object, x: Variable, v: Variable, /, side: Variable | None = None
) -> Variable | None:
    """It leaves the graph at a NaT, since making the array's keys would take longer than the search."""
    if not isinstance(x, TimeVariable) or len(x.shape) != 1 or not isinstance(v, TimeVariable):
        return None
    if (common := _in_common_unit(trace, [x, v])) is None:
        return None
    counts, sought = common[0]
    trace.builder.require(at_least(x.shape[0], 1))
    for known in (apply(trace, operator.getitem, plain_array(counts), ConstantVariable(-1)), sought):
        expect(trace, apply(trace, np.all, apply(trace, formulas.is_known, known)))
    return apply(trace, function, counts, sought, *([side] if side else []))
