"""What generated code calls while it runs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sot.ir.types import Array, ArrayType, DType
from sot.primitives.calls import Nesting
from sot.primitives.creation import allocate


def arrange(array: Array, order: tuple[int, ...]) -> Array:
    """A fresh array, or a copy of it, whose axes lie in memory in this order."""
    permuted = array.transpose(order)
    if permuted.flags.c_contiguous:
        return array
    out = np.empty_like(np.empty(permuted.shape, array.dtype).transpose(np.argsort(order)))
    out[...] = array
    return out


def spread(value: ArrayLike, declared: ArrayType) -> Array:
    """The value, broadcast into a fresh array of this type."""
    out = allocate(declared)
    out[...] = value
    return out


def has_layout(array: Array, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...], writeable: bool) -> bool:
    """Whether an array has this type. The strides count bytes."""
    flags = array.flags
    if array.shape != shape or array.dtype != dtype or flags.writeable != writeable or not flags.aligned:
        return False
    return (
        array.strides == strides
        or array.size == 0
        or all(size == 1 or have == want for size, have, want in zip(shape, array.strides, strides, strict=True))
    )


def unpack(returned: object, nesting: Nesting, found: dict[int, object]) -> bool:
    """Put the parts of what a call returned under their result numbers. False if it is not nested as expected."""
    if isinstance(nesting, tuple):
        return (
            isinstance(returned, tuple | list)
            and len(returned) == len(nesting)
            and all(unpack(part, inner, found) for part, inner in zip(returned, nesting, strict=True))
        )
    if nesting is not None:
        found[nesting] = returned
    return True


def unwarned(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    with np.errstate(all="ignore"):
        return function(*args, **kwargs)
