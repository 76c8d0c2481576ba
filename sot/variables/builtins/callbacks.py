"""NumPy's functions that call a function of the user's, which is traced with them."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot.ir.sizes import at_least
from sot.ir.types import is_numeric
from sot.variables import polyfills_numpy
from sot.variables.base import Result, Variable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ArrayVariable, ConstantVariable, is_none
from sot.variables.semantics import attributes
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.iterables import unpack
from sot.variables.state.trace import Trace


def _resume(real: Any, first: object, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `real(function, ...)`, whose first call of the function has been made already."""
    ready = [first]
    return real(lambda *a, **k: ready.pop() if ready else function(*a, **k), *args, **kwargs)


def _plain_array(trace: Trace, variable: Variable) -> ArrayVariable | None:
    variable = trace.resolve(variable)
    return variable if isinstance(variable, ArrayVariable) and variable.cls is np.ndarray else None


def _require_elements(trace: Trace, array: ArrayVariable) -> None:
    for size in array.type.shape:
        trace.builder.require(at_least(size, 1))


@handles(np.fromfunction)
def from_function(trace: Trace, /, function: Variable, shape: Variable, **kwargs: Variable) -> Result | None:
    dtype = kwargs.pop("dtype", trace.known(float))
    return None if "like" in kwargs else trace.delegate(polyfills_numpy.from_function, function, shape, dtype, **kwargs)


@handles(np.apply_along_axis)
def apply_along_axis(
    trace: Trace, /, func1d: Variable, axis: Variable, arr: Variable, *args: Variable, **kwargs: Variable
) -> Result | None:
    array = _plain_array(trace, arr)
    if array is None or array.type.ndim < 2 or trace.class_of(axis) is not int:
        return None
    number, rank = as_constant(trace, axis, "the axis"), array.type.ndim
    if not -rank <= number < rank:
        return None
    _require_elements(trace, array)
    leading = trace.known(_resume), func1d, ConstantVariable(number % rank), array
    return trace.delegate(polyfills_numpy.along_axis, *leading, *args, **kwargs)


@handles(np.vectorize.__call__)
def call_vectorized(trace: Trace, owner: Variable, /, *args: Variable) -> Result | None:
    def option(name: str) -> Variable:
        return trace.resolve(trace.force(attributes.get(trace, owner, name)))

    # The real one reports the floating-point flags that Python's own arithmetic leaves, which may then raise.
    if trace.class_of(owner) is not np.vectorize or trace.builder.precise:
        return None
    if not is_none(option("signature")) or any(
        truth(trace, option(name)) is not False for name in ("cache", "excluded")
    ):
        return None
    arrays = [_plain_array(trace, each) for each in args if trace.class_of(each) not in (int, float)]
    # Any other layout would change the order of the calls, and of the result.
    if not arrays or not all(x and x.type.ndim and x.type.dense_order() == tuple(range(x.type.ndim)) for x in arrays):
        return None
    function, otypes = option("pyfunc"), option("otypes")
    if truth(trace, trace.apply(callable, function)) is not True:
        return None
    for array in filter(None, arrays):
        _require_elements(trace, array)
    if is_none(otypes):
        return trace.delegate(polyfills_numpy.vectorized, trace.known(_resume), function, TupleVariable(args))
    dtypes = [np.dtype(as_constant(trace, each, "the dtype")) for each in unpack(trace, otypes)]
    if len(dtypes) != 1 or not is_numeric(dtypes[0]):
        return None
    return trace.delegate(polyfills_numpy.mapped, function, ConstantVariable(dtypes[0]), TupleVariable(args))
