"""NumPy's functions that call back into Python, written so that they can be traced. See `polyfills`.

`resume(real, first, function, ...)` hands over to the real one, once the first call has given something unusual.
"""

from __future__ import annotations

from typing import Any

import numpy as np

_NUMBERS = (bool, int, float, complex, np.number, np.bool_)


def from_function(function: Any, shape: Any, dtype: Any, /, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype=dtype), **kwargs)


def vectorized(resume: Any, function: Any, arguments: tuple[Any, ...]) -> Any:
    """The dtype is that of a trial call on NumPy's scalars. The arguments are C arrays with elements, or numbers."""
    first = function(*[np.ravel(each)[0] for each in arguments])
    if not isinstance(first, _NUMBERS):
        return resume(_vectorize, first, function, *arguments)
    return mapped(function, np.asarray(first).dtype, arguments)


def _vectorize(function: Any, *arguments: object) -> Any:
    return np.vectorize(function)(*arguments)


def mapped(function: Any, dtype: Any, arguments: tuple[Any, ...]) -> Any:
    shape = np.broadcast_shapes(*[np.shape(each) for each in arguments])
    spread = [np.broadcast_to(each, shape) if type(each) is np.ndarray else each for each in arguments]
    result = np.empty(shape, dtype)
    refusals: list[Exception] = []
    _fill(result, function, spread, refusals)
    if refusals:  # NumPy converts the results only after the last call.
        raise refusals[0]
    return result


def _fill(result: Any, function: Any, spread: list[Any], refusals: list[Exception]) -> None:
    for n in range(len(result)):
        if result.ndim > 1:
            _fill(result[n], function, [each[n] if type(each) is np.ndarray else each for each in spread], refusals)
            continue
        value = function(*[each[n].item() if type(each) is np.ndarray else each for each in spread])
        try:
            result[n] = value
        except (ArithmeticError, TypeError, ValueError) as refusal:
            refusals.append(refusal)


def along_axis(resume: Any, function: Any, axis: int, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For an array of two or more axes, none of them empty, and an axis that is not negative."""
    rows = np.moveaxis(array, axis, -1)
    outer = rows.shape[:-1]
    origin = (0,) * len(outer)
    first = np.asanyarray(function(rows[origin], *args, **kwargs))
    if type(first) is not np.ndarray:
        return resume(np.apply_along_axis, first, function, axis, array, *args, **kwargs)
    results = np.zeros(outer + first.shape, first.dtype)
    results[origin] = first
    for n in range(1, array.size // array.shape[axis]):
        index = _unravelled(n, outer)
        results[index] = np.asanyarray(function(rows[index], *args, **kwargs))
    axes = tuple(range(results.ndim))
    return results.transpose(axes[:axis] + axes[len(outer) :] + axes[axis : len(outer)])


def _unravelled(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) == 1:
        return (position,)
    return (*_unravelled(position // shape[-1], shape[:-1]), position % shape[-1])
