"""Questions about an array that its type answers, and its elements as Python's own objects."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Size
from sot.ir.types import ScalarType
from sot.ops.numpy.conversion import as_data
from sot.ops.operands import as_dtype, is_scalar, python_class, unwrap
from sot.ops.registry import declare, decline_unless

LONGEST_LIST = 64

declare("numpy.iscomplexobj")(lambda b, /, x: dtype_of(as_data(b, x)).kind == "c")
declare("numpy.isrealobj")(lambda b, /, x: dtype_of(as_data(b, x)).kind != "c")


@declare("numpy.isscalar")
def is_a_scalar(b: Builder, /, element: object) -> bool:
    decline_unless(is_scalar(element) or is_array(element) or isinstance(element, tuple | list))
    return is_scalar(element)


@declare("numpy.iterable")
def is_iterable(b: Builder, /, y: Any) -> bool:
    if isinstance(y, tuple | list):
        return True
    decline_unless(is_scalar(y) or is_array(y))
    return ndim_of(y) > 0


@declare("numpy.result_type")
def result_type(b: Builder, first: object, /, *rest: object) -> Any:
    def stand_in(x: Any) -> Any:
        decline_unless(type(x) is not int or abs(x) < 2**63)
        return cls() if (cls := python_class(x)) else dtype_of(x) if is_scalar(x) or is_array(x) else as_dtype(x)

    return np.result_type(*map(stand_in, (first, *rest)))


@declare("ndarray.tolist")
def to_list(b: Builder, x: Any, /) -> Any:
    if not ndim_of(x):
        return unwrap(b, x)
    count = b.hint(b.array_type(x).size)
    decline_unless(count is not None and 0 < count <= LONGEST_LIST)
    shape = [b.constant(size, "the length of the list") for size in b.shape_of(x)]

    def nested(index: list[Size]) -> Any:
        if len(index) == len(shape):
            return unwrap(b, b.emit(p.Load(), [x, *index], ScalarType(dtype_of(x))))
        return [nested([*index, n]) for n in range(shape[len(index)])]

    return nested([])
