"""Between packed values and the words that hold them: how they enter a trace, and how they are made and copied."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from guards import DerivedTracker, Tracker
from sot.ir.graph import Value
from sot.ir.sizes import Size
from sot.ir.types import Array, DType
from sot.ops.numpy import records as words
from sot.variables.arrays import encoded
from sot.variables.arrays.requests import (
    apply,
    items,
    plain_array,
)
from sot.variables.base import Variable
from sot.variables.kinds.arrays import (
    PackedVariable,
    TimeVariable,
    dtype_variable,
    is_record,
    is_storable,
    is_time,
)
from sot.variables.kinds.sequences import SliceVariable, TupleVariable
from sot.variables.kinds.values import NONE, ZERO, ArrayVariable, ConstantVariable, from_operand
from sot.variables.semantics import factory
from sot.variables.state.inputs import is_plain_array, shape_tracker
from sot.variables.state.trace import Trace

_ALL, _ELLIPSIS = SliceVariable([NONE, NONE, NONE]), ConstantVariable(...)
_COUNTS = np.dtype(np.int64)
_CLASSES = (np.ndarray, np.recarray, np.void, np.record)


def _words_of(records: Any, word: DType) -> Array:
    return np.asarray(records)[..., None].view(word)


@factory.FACTORY.rule(before=factory.text)
def packed_values(trace: Trace, tracker: Tracker, value: Any) -> Variable | None:
    if not any(type(value) is cls for cls in _CLASSES) or not is_storable(value.dtype):
        return None
    if not is_record(value.dtype) and (type(value) is not np.ndarray or _is_aligned(value)):
        return None
    views = (_words_of(value, words.word(value.dtype.itemsize, size)) for size in (8, 4, 2, 1))
    if (storage := next(filter(is_plain_array, views), None)) is None:
        return None
    source = DerivedTracker("{words}({0}, {word})", tracker, words=_words_of, word=storage.dtype, phrase="{0}")
    trace.inputs.profile.declared[shape_tracker(source, value.ndim)] = False
    return encoded.read(trace, PackedVariable, tracker, value, source, storage)


def _is_aligned(array: Array) -> bool:
    return array.flags.aligned and not any(stride % array.itemsize for stride in array.strides)


def as_variable(operand: Value) -> ArrayVariable:
    return ArrayVariable(operand, np.ndarray)


def number_type(dtype: DType) -> DType:
    return _COUNTS if is_time(dtype) else dtype


def typed(numbers: Variable, dtype: DType) -> Variable:
    return TimeVariable.of(numbers, dtype) if is_time(dtype) else numbers


def like(x: PackedVariable, storage: Variable) -> PackedVariable:
    return PackedVariable(storage, x.children[1], x.cls)


def element(trace: Trace, storage: Value, dtype: Variable) -> Variable:
    """The scalar in those words. A record is a view of them."""
    record = PackedVariable(as_variable(storage), dtype, np.void)
    if is_record(record.dtype):
        return PackedVariable(record.storage, dtype, record.dtype.type)
    number = as_variable(words.reinterpreted(trace.builder, storage, number_type(record.dtype)))
    return typed(apply(trace, operator.getitem, number, ZERO), record.dtype)


def elements(trace: Trace, storage: Value, dtype: DType, cls: type = np.ndarray) -> Variable:
    """The array in those words. `cls` is its class if it holds records."""
    if is_record(dtype):
        dtype = np.dtype((np.record, dtype)) if cls is np.recarray else dtype
        return PackedVariable(as_variable(storage), dtype_variable(dtype), cls)
    if words.is_aligned(trace.builder, storage, number_type(dtype)):
        return typed(as_variable(words.as_numbers(trace.builder, storage, number_type(dtype))), dtype)
    return PackedVariable(as_variable(storage), dtype_variable(dtype), np.ndarray)


def new_words(trace: Trace, make: object, shape: tuple[Size, ...], dtype: DType) -> ArrayVariable:
    word = words.word(dtype.itemsize)
    sizes = TupleVariable([*map(from_operand, (*shape, dtype.itemsize // word.itemsize))])
    return plain_array(apply(trace, make, sizes, ConstantVariable(word)))


def new_records(trace: Trace, make: object, shape: Variable, dtype: Variable) -> Variable:
    """`make` is `np.zeros` or `np.empty`."""
    itemsize = PackedVariable(NONE, dtype, np.ndarray).dtype.itemsize
    word, sizes = words.word(itemsize), items(trace, shape)
    full = TupleVariable([*([shape] if sizes is None else sizes), ConstantVariable(itemsize // word.itemsize)])
    return PackedVariable(apply(trace, make, full, ConstantVariable(word)), dtype, np.ndarray)


def aligned_copy(trace: Trace, x: PackedVariable) -> Variable:
    """Of unaligned numbers. Its axes lie in memory in the same order."""
    b, dtype = trace.builder, number_type(x.dtype)
    first_words = apply(trace, operator.getitem, x.storage, TupleVariable([_ELLIPSIS, ZERO]))
    copy = plain_array(apply(trace, np.empty_like, first_words, ConstantVariable(dtype)))
    copy_words(trace, words.as_words(b, copy.operand), [], x.storage.operand)
    return typed(copy, x.dtype)


def copy_words(trace: Trace, target: Value, parts: list[Variable], source: Value) -> None:
    b = trace.builder
    sizes = [b.array_type(each).dtype.itemsize for each in (target, source)]
    target, source = (words.narrowed(b, each, *sizes) for each in (target, source))
    apply(trace, operator.setitem, as_variable(target), key_of_words(parts), as_variable(source))


def _has_ellipsis(parts: list[Variable]) -> bool:
    return any(isinstance(part, ConstantVariable) and part.value is ... for part in parts)


def key_of_words(parts: list[Variable]) -> Variable:
    return TupleVariable([*parts, *([] if _has_ellipsis(parts) else [_ELLIPSIS]), _ALL])
