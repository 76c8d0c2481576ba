"""What generated code calls while it runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot.ir.types import ArrayType, DType
from sot.ops.primitives import allocate


def span(start: int, step: int, size: int) -> slice:
    """The slice that takes `size` elements."""
    stop = start + step * size
    return slice(start, stop if stop >= 0 else None, step) if size else slice(0, 0, step)


def arrange(array: Any, order: tuple[int, ...]) -> Any:
    """A fresh array, or a copy of it, whose axes lie in memory in this order."""
    permuted = array.transpose(order)
    if permuted.flags.c_contiguous:
        return array
    out = np.empty_like(np.empty(permuted.shape, array.dtype).transpose(np.argsort(order)))
    out[...] = array
    return out


def spread(value: Any, declared: ArrayType) -> Any:
    """The value, broadcast into a fresh array of this type."""
    out = allocate(declared)
    out[...] = value
    return out


def has_layout(array: Any, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...], writeable: bool) -> bool:
    """Whether an array has this type. The strides count bytes."""
    flags = array.flags
    if array.shape != shape or array.dtype != dtype or flags.writeable != writeable or not flags.aligned:
        return False
    return (
        array.strides == strides
        or array.size == 0
        or all(size == 1 or have == want for size, have, want in zip(shape, array.strides, strides, strict=True))
    )


def unpack(returned: Any, nesting: Any, found: dict[int, Any]) -> bool:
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
