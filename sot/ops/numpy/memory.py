"""An array seen as memory: its strides, views made from strides, and `x.flat`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Size, Truth, at_least, equal
from sot.ir.types import INT
from sot.ops.arguments import Opaque
from sot.ops.callouts.nodes import add_call
from sot.ops.callouts.results import NewObject
from sot.ops.layout import is_contiguous
from sot.ops.numpy.conversion import as_data, checked_cast, require_shape
from sot.ops.numpy.indexing import get_item, set_item
from sot.ops.numpy.views import Span, along, copied, flattened, reshaped, slid
from sot.ops.operands import as_flag, as_sequence, as_shape, as_size, ask, is_fresh, is_integer, is_scalar
from sot.ops.registry import declare, declare_attribute, decline_unless

_FLAT = "ndarray.flat"


def _holds(b: Builder, truth: Truth) -> bool:
    """Whether it is proven, or true on this call and now guarded."""
    return b.knows(truth) or (b.hint(truth) is True and b.decide(truth, "the strides"))


@declare_attribute("strides")
def byte_strides(b: Builder, x: Any) -> tuple[Size, ...]:
    declared = b.array_type(x)
    strides = [stride * declared.dtype.itemsize for stride in declared.strides]
    if all(_holds(b, at_least(size, 2)) for size in declared.shape):
        return tuple(strides)
    # The type says nothing of an axis of size 1, or of an empty array.
    real = add_call(b, operator.attrgetter("strides"), "ndarray.strides", [x], {}, (INT,) * declared.ndim)
    is_filled = all(_holds(b, at_least(size, 1)) for size in declared.shape)
    axes = zip(declared.shape, strides, real, strict=True)
    return tuple(stride if is_filled and _holds(b, at_least(size, 2)) else read for size, stride, read in axes)


@declare("numpy.lib.stride_tricks.as_strided")
def as_strided(b: Builder, /, x: Any, shape: object, strides: object, *, writeable: object = True) -> Any:
    """Each axis is a window that slides over the memory, so the view is checked to stay inside the array."""
    decline_unless(is_array(x) and len(as_sequence(shape)) == len(as_sequence(strides)) > 0 and is_contiguous(b, x))
    itemsize, is_writeable = dtype_of(x).itemsize, as_flag(b, writeable) and b.array_type(x).writeable
    view = reshaped(b, x, [b.array_type(x).size])
    for size, stride in zip(as_shape(b, shape), as_sequence(strides), strict=True):
        is_single = _holds(b, equal(size, 1))
        distance = itemsize if is_single else as_size(b, stride)
        decline_unless(ask(b, at_least(distance, 1)))
        b.require(equal(distance % itemsize, 0))
        b.require(at_least(size, 1))
        step = distance // itemsize
        view = slid(b, view, [0], [(size - 1) * step + 1], writeable=is_writeable)
        view = along(b, view, ndim_of(view) - 1, Span(0, size, step))
    return along(b, view, 0, 0)


@declare_attribute("flat")
def flat(b: Builder, x: object) -> Any:
    decline_unless(is_array(x), "`flat` of a scalar")
    return add_call(b, operator.attrgetter("flat"), _FLAT, [x], {}, NewObject(np.empty(0).flat), effectful=True)


def flat_source(x: object) -> Any:
    """The array, if this is its `flat`."""
    node = x.value.node if isinstance(x, Opaque) else None
    return node.operands[0] if node and isinstance(node.op, p.Call) and node.op.callee == _FLAT else None


def _flat_key(key: object) -> Any:
    is_positions = is_array(key) and ndim_of(key) == 1 and dtype_of(key).kind == "i"
    if not (is_positions or isinstance(key, slice) or (is_scalar(key) and is_integer(key))):
        raise Unsupported("this index of `flat` is not captured")
    return key


def get_flat(b: Builder, x: object, key: object) -> Any:
    part = get_item(b, flattened(b, x), _flat_key(key))
    return copied(b, part) if isinstance(key, slice) else part


def set_flat(b: Builder, x: Any, key: object, value: object) -> None:
    decline_unless(is_contiguous(b, x), "writing through `flat` to an array that is not in C order")
    vector, value = reshaped(b, x, [b.array_type(x).size]), as_data(b, value)
    if is_scalar(value):
        value = checked_cast(b, value, dtype_of(x))
    else:  # NumPy would repeat a shorter value, and read one that overlaps as it writes.
        decline_unless(isinstance(key, slice) and is_fresh(value), "this write through `flat`")
        require_shape(b, value, b.shape_of(get_item(b, vector, key)))
    set_item(b, vector, _flat_key(key), value)
