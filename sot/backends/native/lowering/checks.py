"""Checks Python objects against the graph's types, and reads them."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from sot.backends.native.assembler import Block, Int, Register
from sot.backends.native.lanes import Lanes
from sot.backends.native.support import arrays, layout, objects, scalars
from sot.ir.graph import Value
from sot.ir.operands import scalar_type
from sot.ir.sizes import INT_MAX, INT_MIN, Size
from sot.ir.types import ArrayType
from sot.ops import scalar_math

# C's long is a long long, or on Windows an int.
_TWINS = {a: b for a, b in itertools.permutations("ilqILQ", 2) if np.dtype(a) == np.dtype(b)}


def scalar(lanes: Lanes, obj: Register, value: Value, mismatch: Block) -> scalar_math.Vec:
    declared, c = scalar_type(value), lanes.builder
    c.require(objects.has_type(c, obj, declared.cls), mismatch)
    if declared.python is bool:
        return lanes.wrap(obj.eq(c.symbol("_Py_TrueStruct")), declared.dtype)
    if declared.python is not int:
        return lanes.load(obj + layout.SCALAR_VALUE, declared.dtype)
    number, fits = scalars.unbox_int(c, obj)
    if value.low > INT_MIN or value.high < INT_MAX:
        fits &= (number >= max(value.low, INT_MIN)) & (number <= min(value.high, INT_MAX))
    c.require(fits, mismatch)
    return lanes.wrap(number, declared.dtype)


def array_words(declared: ArrayType, size: Callable[[Size], Int], *, is_exact: bool) -> list[Int]:
    """What `has_layout` compares an array with. Unless it `is_exact`, an equal dtype of another class will do."""
    dtype = declared.dtype
    twin = dtype if is_exact else np.dtype(_TWINS.get(dtype.char, dtype.char))
    flags = arrays.ALIGNED | arrays.WRITEABLE * declared.writeable
    axes = zip(declared.shape, declared.strides, strict=True)
    geometry = [size(each) for extent, stride in axes for each in (extent, stride * dtype.itemsize)]
    return [declared.ndim, dtype.num, twin.num, flags, *geometry]
