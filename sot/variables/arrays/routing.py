"""Takes each of NumPy's operations that involves one of this package's arrays to the rules for its kind."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot.ops import api
from sot.variables import polyfills
from sot.variables.arrays import carried, creation, encoded, records, subclasses, times, unaligned
from sot.variables.arrays.requests import index_parts, is_among, members, operands, refusal
from sot.variables.base import Arguments, Keywords, Result, Variable
from sot.variables.kinds.arrays import (
    EncodedVariable,
    PackedVariable,
    SubclassArrayVariable,
    is_record,
)
from sot.variables.kinds.values import FALSE, NONE, TRUE, ZERO, ConstantVariable
from sot.variables.semantics import bridge, refusals
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.dispatcher import handles
from sot.variables.state.trace import Trace

_FOR_TIMES = "compute with `.view('int64')` of the array, which counts its unit"
_FOR_RECORDS = "work on the fields one at a time"
_FOR_UNALIGNED = "work on a copy of the field, or make the dtype with `align=True`"
_FOR_SUBCLASSES = "work on `np.asarray` of it"
_ITERATING = (sum, min, max, any, all)
(_VIEW,) = members("view")


@bridge.extension
def route(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Result | None:
    if function is getattr:
        return _other_attribute(trace, trace.resolve(args[0]), as_constant(trace, args[1], "the attribute's name"))
    given = [*operands(trace, function, args, kwargs)]
    if _has_subclass(trace, function, given):
        return _of_subclasses(trace, function, args, kwargs, given)
    if given and isinstance(given[0], carried.CarriedArrayVariable):
        return carried.RULES.attempt(trace, function, args, kwargs)
    made = creation.RULES.attempt(trace, function, args, kwargs)
    if made is None and function is _VIEW:
        made = subclasses.RULES.attempt(trace, function, args, kwargs) if _names_subclass(given) else None
    if made is not None or not any(isinstance(each, EncodedVariable) for each in given):
        return made
    return _of_encoded(trace, function, args, kwargs, given)


def _other_attribute(trace: Trace, owner: Variable, name: str) -> Result | None:
    """One that a plain array does not have."""
    if not isinstance(owner, EncodedVariable):
        return None
    if isinstance(owner, PackedVariable) and (field := records.attribute(trace, owner, name)) is not None:
        return field
    raise refusals.attribute_refusal(owner, name)


def _names_subclass(given: Arguments) -> bool:
    return len(given) == 2 and given[1].cls is type and subclasses.is_users_subclass(getattr(given[1], "value", object))


def _has_subclass(trace: Trace, function: Any, given: Arguments) -> bool:
    is_indexing = getattr(function, "__name__", None) in ("getitem", "setitem") and len(given) > 1
    parts = index_parts(trace, given[1]) if is_indexing else []
    return any(isinstance(each, SubclassArrayVariable) for each in (*given, *parts))


def _of_subclasses(trace: Trace, function: Any, args: Arguments, kwargs: Keywords, given: Arguments) -> Result:
    instances = [each for each in given if isinstance(each, SubclassArrayVariable)]
    result: Result | None = None
    if type(function) is np.ufunc:
        result = subclasses.call_ufunc(trace, function, args, kwargs)
    elif type(function) is not type(np.sum) or all(
        subclasses.inherits(trace, each, "__array_function__") for each in instances
    ):
        result = subclasses.RULES.attempt(trace, function, args, kwargs)
    if result is None:
        raise refusal(function, "a subclass of `np.ndarray`", _FOR_SUBCLASSES)
    return result


def _of_encoded(trace: Trace, function: Any, args: Arguments, kwargs: Keywords, given: Arguments) -> Result:
    if len(args) == 1 and not kwargs and is_among(function, _ITERATING):
        return _iterating(trace, function, args[0])
    packed = [each for each in given if isinstance(each, PackedVariable)]
    result = encoded.QUERIES.attempt(trace, function, args, kwargs)
    if result is None and packed:
        result = records.RULES.attempt(trace, function, args, kwargs)
        if result is None and not any(is_record(each.dtype) for each in packed):
            result = unaligned.on_copies(trace, function, args, kwargs)
    elif result is None:
        result = times.RULES.attempt(trace, function, args, kwargs)
    if result is not None:
        return result
    if any(is_record(each.dtype) for each in packed):
        raise refusal(function, "records", _FOR_RECORDS)
    if packed:
        raise refusal(function, "unaligned numbers", _FOR_UNALIGNED)
    raise refusal(function, "dates or durations", _FOR_TIMES)


def _iterating(trace: Trace, function: object, array: Variable) -> Result:
    """Python's own reductions, which take the elements one by one."""
    if function is sum:
        return trace.delegate(polyfills.SUM, array, ZERO)
    if function is any or function is all:
        return trace.delegate(polyfills.any_of if function is any else polyfills.all_of, array)
    is_max = TRUE if function is max else FALSE
    return trace.delegate(polyfills.extreme, is_max, array, NONE, ConstantVariable(polyfills.NOTHING))


def _register_member(member: Any) -> None:
    """One that Python finds on the class of an instance, as it does for any object."""

    @handles(member, receiver=SubclassArrayVariable | carried.CarriedArrayVariable)
    def use(trace: Trace, /, *args: Variable, **kwargs: Variable) -> Result | None:
        return route(trace, member, args, kwargs)


for _member in vars(np.ndarray).values():
    if subclasses.RULES.covers(_member) and not api.is_api(_member):
        _register_member(_member)
