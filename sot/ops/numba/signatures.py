"""Numba's types for the graph's operands, and the version of a function that Numba would call with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numba
import numpy as np
from numba.core import types
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError

from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.operands import array_type, dtype_of, is_array
from sot.ir.sizes import INT_MAX, INT_MIN
from sot.ops.layout import is_contiguous
from sot.ops.operands import is_scalar


class NotCompiledYet(Exception):
    """Numba has no version for these types, and will try to compile one when it is called with them."""


class Overload(NamedTuple):
    """`given` has the type of the argument for each parameter, which Numba may convert to that of the parameter."""

    compiled: CompileResult
    given: tuple[types.Type, ...]


def _type_of(b: Builder, x: object) -> types.Type:
    if type(x) is tuple:
        return types.BaseTuple.from_types([_type_of(b, item) for item in x])
    if x is None or type(x) is str:
        return numba.typeof(x)
    if not (is_array(x) or is_scalar(x)) or (type(x) is int and not INT_MIN <= x <= INT_MAX):
        raise Unsupported("an argument is not a number, an array, a string, None or a tuple of these")
    dtype = dtype_of(x)  # type: ignore[arg-type]
    if dtype == np.float16:
        raise Unsupported("Numba has no float16")
    if not is_array(x):
        return numba.from_dtype(dtype)
    layout = next((order for order in "CF" if is_contiguous(b, x, order)), "A")
    return types.Array(numba.from_dtype(dtype), array_type(x).ndim, layout, readonly=not array_type(x).writeable)


def _unstarred(declared: types.Type) -> types.Type:
    """A call from Python passes `*args` as an ordinary tuple."""
    is_starred = isinstance(declared, types.StarArgTuple | types.StarArgUniTuple)
    return types.BaseTuple.from_types([*declared]) if is_starred else declared


def overload_for(b: Builder, function: Dispatcher, args: Sequence[object], kwargs: Mapping[str, object]) -> Overload:
    positional, named = [_type_of(b, x) for x in args], {name: _type_of(b, x) for name, x in kwargs.items()}
    try:
        given = tuple(map(_unstarred, function.fold_argument_types(positional, named)[1]))
    except (NumbaError, TypeError, ValueError):
        raise WouldRaise from None
    if given in function.overloads:
        return Overload(function.overloads[given], given)
    if function._can_compile:
        raise NotCompiledYet
    try:  # It was declared with its signatures, so Numba converts the arguments to the nearest.
        known = function.nopython_signatures
        signature = function.typingctx.resolve_overload(function.py_func, known, given, {}, allow_ambiguous=False)
    except (NumbaError, TypeError):
        signature = None
    if signature is None:
        raise Unsupported("none of its signatures is the best for these arguments")
    return Overload(function.overloads[signature.args], given)
