"""What a call is expected to give: a nest of tuples and lists whose leaves are described here.

A leaf is None, a `ScalarType`, a `NewArray`, a `NewObject`, or the `Value` of an argument that comes back.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sot.ir.errors import Unsupported
from sot.ir.sizes import Size
from sot.ir.types import DType, is_numeric, scalar_type_of
from sot.ops.arguments import like
from sot.ops.callouts.fake_inputs import is_generator_class, is_sparse_class
from sot.ops.callouts.trials import Numbers, Sizes
from sot.ops.layout import order_of

_LONGEST_SEQUENCE = 256


@dataclass(frozen=True)
class NewArray:
    """None in `shape` is a size known only at run time. One that `has_gaps` is copied, as results are dense."""

    dtype: DType
    shape: tuple[Size | None, ...]
    order: tuple[int, ...]
    writeable: bool = True
    has_gaps: bool = False


@dataclass(frozen=True, eq=False)
class NewObject:
    example: object


def is_sequence(value: object) -> bool:
    """A list, a tuple or a named tuple."""
    return type(value) in (tuple, list) or (isinstance(value, tuple) and hasattr(value, "_make"))


def describe_leaf(value: object, name: str) -> Any:
    if value is None:
        return None
    if type(value) is np.ndarray:
        if not is_numeric(value.dtype):
            raise Unsupported(f"`{name}` gives an array of {value.dtype}, and the graph holds only numbers")
        order = order_of(value)
        has_gaps = not value.transpose(order).flags.c_contiguous
        if has_gaps and any(size > 1 and not step for size, step in zip(value.shape, value.strides, strict=True)):
            raise Unsupported(f"`{name}` gives a broadcast array, which is not captured")
        return NewArray(value.dtype, value.shape, order, value.flags.writeable or has_gaps, has_gaps)
    if is_generator_class(type(value)) or is_sparse_class(type(value)):
        return NewObject(value)
    if scalar := scalar_type_of(value):
        return scalar
    raise Unsupported(f"`{name}` gives a `{type(value).__name__}`, which the graph cannot hold")


def generalise(seen: Sequence[Any], sizes: Sizes, trials: Sequence[Numbers], name: str, by_value: bool) -> Any:
    """One description that fits what each trial gave. `by_value`: the sizes depend on the data."""
    first = seen[0]
    varies = Unsupported(f"what `{name}` gives depends on its arguments' sizes or values in a way that is not captured")
    if any(type(other) is not type(first) for other in seen):
        raise varies
    if is_sequence(first):
        if len(first) > _LONGEST_SEQUENCE or any(len(other) != len(first) for other in seen):
            raise varies
        return like(first, [generalise(parts, sizes, trials, name, by_value) for parts in zip(*seen, strict=True)])
    if isinstance(first, NewArray):
        if any((other.dtype, len(other.shape)) != (first.dtype, len(first.shape)) for other in seen):
            raise varies
        axes = zip(*(other.shape for other in seen), strict=True)
        shape = [None if by_value or None in found else sizes.formula(trials, found) for found in axes]
        return replace(first, shape=tuple(shape), has_gaps=any(other.has_gaps for other in seen))
    if not isinstance(first, NewObject) and any(other != first for other in seen):
        raise varies
    return first
