"""Views into arrays of records. Such an array is held as unsigned *words*, with a last axis for those of one record.

Words are aligned, so their size is also the alignment that the records are known to have.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, ndim_of
from sot.ir.sizes import equal
from sot.ir.types import ArrayType, DType, is_same_class
from sot.ops.numpy.views import Span, along, with_new_axes

WIDEST_WORD = 8


def word(*byte_counts: int) -> DType:
    """The widest one whose size divides all of those."""
    return np.dtype(f"u{math.gcd(WIDEST_WORD, *byte_counts)}")


def reinterpreted(b: Builder, words: Value, dtype: DType) -> Value:
    """The last axis as another dtype. Its size has to divide that axis and the other strides."""
    base = b.array_type(words)
    if is_same_class(base.dtype, dtype):
        return words
    if base.shape[-1] != 1 and base.strides[-1] != 1:
        raise Unsupported("records in this memory order are not captured")
    old, new = base.dtype.itemsize, dtype.itemsize
    strides = (*(stride * old // new for stride in base.strides[:-1]), 1)
    result = ArrayType(dtype, (*base.shape[:-1], base.shape[-1] * old // new), strides, base.writeable)
    return b.emit(p.Reinterpret(), [words], result)


def narrowed(b: Builder, words: Value, *byte_counts: int) -> Value:
    """The same bytes, in words whose size divides those counts too."""
    return reinterpreted(b, words, word(dtype_of(words).itemsize, *byte_counts))


def part(b: Builder, words: Value, offset: int, size: int) -> Value:
    """So many bytes of each record."""
    words = narrowed(b, words, offset, size)
    unit = dtype_of(words).itemsize
    return along(b, words, ndim_of(words) - 1, Span(offset // unit, size // unit))


def split(b: Builder, words: Value, shape: Sequence[int], itemsize: int) -> Value:
    """Each record as an array of smaller ones."""
    words = narrowed(b, words, itemsize)
    base = b.array_type(words)
    inner = ArrayType.dense(base.dtype, (*shape, itemsize // base.dtype.itemsize))
    result = replace(base, shape=(*base.shape[:-1], *inner.shape), strides=(*base.strides[:-1], *inner.strides))
    return b.emit(p.Reshape(), [words], result)


def is_aligned(b: Builder, words: Value, dtype: DType) -> bool:
    """Whether the records, which each hold one number, make an array that the graph can compute with."""
    base = b.array_type(words)
    unit = base.dtype.itemsize
    if unit % dtype.alignment:
        return False
    return unit % dtype.itemsize == 0 or all(
        size == 1 or b.knows(equal(stride * unit % dtype.itemsize, 0))
        for size, stride in zip(base.shape[:-1], base.strides, strict=False)
    )


def as_numbers(b: Builder, words: Value, dtype: DType) -> Value:
    """For records that `is_aligned` has passed."""
    return along(b, reinterpreted(b, words, dtype), ndim_of(words) - 1, 0)


def as_words(b: Builder, numbers: Value) -> Value:
    """The inverse of `as_numbers`."""
    return reinterpreted(b, with_new_axes(b, numbers, [ndim_of(numbers)]), word(dtype_of(numbers).alignment))


def is_same_view(first: object, second: object) -> bool:
    """Whether two arrays were made from one by the same steps, as at the end of `x["a"] += y`."""
    if not isinstance(first, Value) or not isinstance(second, Value) or first is second:
        return first is second or first == second
    a, b = first.node, second.node
    if a is None or b is None or not isinstance(a.op, p.View) or (a.op, first.type) != (b.op, second.type):
        return False
    return all(map(is_same_view, a.operands, b.operands))
