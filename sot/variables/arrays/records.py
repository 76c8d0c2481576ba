"""Arrays of records, and single records. A field is a view, and where it is aligned an ordinary array."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.operands import base_of
from sot.ir.types import DType
from sot.ops.numpy import records as words
from sot.variables.arrays.packing import (
    aligned_copy,
    as_variable,
    copy_words,
    element,
    elements,
    key_of_words,
    like,
    new_words,
    number_type,
    typed,
)
from sot.variables.arrays.requests import (
    Rules,
    apply,
    index_parts,
    is_integer,
    items,
    members,
    plain_array,
    require_writeable,
)
from sot.variables.base import Variable
from sot.variables.exceptions import unsupported
from sot.variables.kinds.arrays import (
    EncodedVariable,
    PackedVariable,
    dtype_variable,
    is_record,
    is_storable,
)
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import NONE, ZERO, ArrayVariable, ConstantVariable, from_operand, scalar_operand
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.dispatcher import handles
from sot.variables.state.trace import Trace

RULES = Rules()

_ELLIPSIS = ConstantVariable(...)


# Fields.


def _field_name(trace: Trace, x: PackedVariable, key: Variable) -> str | None:
    """None for a key that does not name one field."""
    names = x.dtype.names
    if names is None or not (key.cls is str or (key.cls is int and not x.is_array)):
        return None
    name = as_constant(trace, key, "the field")
    if name not in (range(-len(names), len(names)) if key.cls is int else x.dtype.fields or ()):
        raise WouldRaise
    return names[name] if key.cls is int else str(name)


def _field_words(trace: Trace, x: PackedVariable, name: str) -> tuple[Value, DType]:
    """With the dtype of its elements. A field that is an array adds its axes."""
    assert x.dtype.fields is not None
    dtype, offset, *_ = x.dtype.fields[name]
    if not is_storable(dtype.base) or not dtype.itemsize:
        raise unsupported(f"the field `{name}` holds {dtype.base}, which a graph cannot compute with")
    storage = words.part(trace.builder, x.storage.operand, offset, dtype.itemsize)
    return words.split(trace.builder, storage, dtype.shape, dtype.base.itemsize) if dtype.shape else storage, dtype.base


def field(trace: Trace, x: PackedVariable, name: str) -> Variable:
    storage, dtype = _field_words(trace, x, name)
    if x.is_array or trace.builder.array_type(storage).ndim > 1:
        return elements(trace, storage, dtype, np.recarray if x.cls is np.recarray else np.ndarray)
    is_named = x.cls is np.record and is_record(dtype)
    return element(trace, storage, dtype_variable(np.dtype((np.record, dtype)) if is_named else dtype))


def _set_field(trace: Trace, x: PackedVariable, name: str, value: Variable) -> Variable | None:
    storage, dtype = _field_words(trace, x, name)
    if not x.is_array and trace.builder.array_type(storage).ndim == 1:
        return _set_elements(trace, PackedVariable(as_variable(storage), dtype_variable(dtype), np.ndarray), [], value)
    if not x.is_array and not (isinstance(value, ArrayVariable) or scalar_operand(value) is not None):
        return None  # A record has a way of its own with sequences.
    target = elements(trace, storage, dtype)
    if isinstance(value, type(target)) and _is_same_view(target, value):
        require_writeable(x.storage)
        return NONE
    return apply(trace, operator.setitem, target, _ELLIPSIS, value)


def _is_same_view(first: Variable, second: Variable) -> bool:
    if isinstance(first, EncodedVariable) and isinstance(second, EncodedVariable):
        return first.form == second.form and _is_same_view(first.storage, second.storage)
    are_arrays = isinstance(first, ArrayVariable) and isinstance(second, ArrayVariable)
    return are_arrays and words.is_same_view(plain_array(first).operand, plain_array(second).operand)


def attribute(trace: Trace, x: PackedVariable, name: str) -> Variable | None:
    """A field, for the classes that give those as attributes."""
    is_field = x.cls in (np.recarray, np.record) and name in (x.dtype.fields or ()) and not hasattr(x.cls, name)
    return field(trace, x, name) if is_field else None


@handles(np.recarray.__setattr__, np.record.__setattr__, receiver=PackedVariable)
def set_attribute(trace: Trace, x: PackedVariable, name: Variable, value: Variable, /) -> Variable | None:
    text = as_constant(trace, name, "the attribute's name")
    is_field = text in (x.dtype.fields or ()) and not hasattr(x.cls, text)
    return _set_field(trace, x, text, trace.resolve(value)) if is_field else None


# Indexing.


def _is_element(x: PackedVariable, parts: list[Variable]) -> bool:
    return len(parts) == len(x.shape) and all(map(is_integer, parts))


def _is_positional(trace: Trace, parts: list[Variable]) -> bool:
    """Whether an index names no fields, and has no array of rank 0, with which NumPy gives a view of a record."""
    listed = (item for part in parts for item in items(trace, part) or ())
    if any(each.cls is str for each in (*parts, *listed)):
        return False
    return not any(isinstance(part, ArrayVariable) and not part.type.ndim for part in parts)


@RULES(operator.getitem)
def get_item(trace: Trace, _: object, x: Variable, key: Variable, /) -> Variable | None:
    if not isinstance(x, PackedVariable):
        return None
    if (name := _field_name(trace, x, key)) is not None:
        return field(trace, x, name)
    parts = index_parts(trace, key)
    if not x.is_array or not _is_positional(trace, parts):
        return None
    chosen = plain_array(apply(trace, operator.getitem, x.storage, key_of_words(parts)))
    if _is_element(x, parts):
        return element(trace, chosen.operand, x.children[1])
    if base_of(chosen.operand) is base_of(x.storage.operand):
        return like(x, chosen)
    if chosen.type.ndim > 2 and len(x.shape) > 1:
        return None  # The extra axis could change the memory order that NumPy chooses.
    return like(x, chosen) if is_record(x.dtype) else aligned_copy(trace, like(x, chosen))


@RULES(operator.setitem)
def set_item(trace: Trace, _: object, x: Variable, key: Variable, value: Variable, /) -> Variable | None:
    if not isinstance(x, PackedVariable):
        return None
    if (name := _field_name(trace, x, key)) is not None:
        return _set_field(trace, x, name, value)
    parts = index_parts(trace, key)
    return _set_elements(trace, x, parts, value) if x.is_array and _is_positional(trace, parts) else None


def _set_elements(trace: Trace, x: PackedVariable, parts: list[Variable], value: Variable) -> Variable | None:
    b = trace.builder
    require_writeable(x.storage)
    if _is_element(x, parts) and not is_record(x.dtype):
        chosen = plain_array(apply(trace, operator.getitem, x.storage, key_of_words(parts)))
        number = as_variable(words.reinterpreted(b, chosen.operand, number_type(x.dtype)))
        return apply(trace, operator.setitem, typed(number, x.dtype), ZERO, value)
    source = _converted(trace, x.dtype, value)
    is_advanced = any(part.cls in (np.ndarray, list, tuple) for part in parts)
    if source is None or b.array_type(source).ndim > (1 if _is_element(x, parts) else 2 if is_advanced else np.inf):
        return None
    for offset, size in _filled_spans(x.dtype):
        target, given = (words.part(b, each, offset, size) for each in (x.storage.operand, source))
        copy_words(trace, target, parts, given)
    return NONE


def _converted(trace: Trace, dtype: DType, value: Variable) -> Value | None:
    """The words of a value that is assigned to an array of the dtype. They are made apart, in case that fails."""
    if isinstance(value, PackedVariable) and value.dtype == dtype:
        return value.storage.operand
    is_number = scalar_operand(value) is not None
    if not is_record(dtype):
        if not (is_number or isinstance(value, ArrayVariable | EncodedVariable)):
            return None
        shape = (
            () if is_number else value.shape if isinstance(value, EncodedVariable) else plain_array(value).type.shape
        )
        storage = new_words(trace, np.empty, shape, dtype).operand
        apply(trace, operator.setitem, elements(trace, storage, dtype), _ELLIPSIS, value)
        return storage
    names = dtype.names or ()
    if not is_number and not (isinstance(value, TupleVariable) and len(value.children) == len(names)):
        return None
    record = PackedVariable(new_words(trace, np.zeros, (), dtype), dtype_variable(dtype), np.void)
    values = value.children if isinstance(value, TupleVariable) else [value] * len(names)
    for name, each in zip(names, values, strict=True):
        if _set_field(trace, record, name, trace.resolve(each)) is None:
            return None
    return record.storage.operand


def _filled_spans(dtype: DType) -> list[tuple[int, int]]:
    """The offset and size of each run of fields. The gaps may hold the other fields of a wider array."""

    def leaves(dtype: DType, start: int) -> Iterator[tuple[int, int]]:
        if dtype.base.fields is None:
            yield start, start + dtype.itemsize
            return
        for first in range(start, start + dtype.itemsize, dtype.base.itemsize or 1):
            for inner, offset, *_ in dtype.base.fields.values():
                yield from leaves(inner, first + offset)

    runs: list[list[int]] = []
    for start, end in sorted(leaves(dtype, 0)):
        if runs and start <= runs[-1][1]:
            runs[-1][1] = max(end, runs[-1][1])
        elif start < end:
            runs.append([start, end])
    return [(start, end - start) for start, end in runs]


# Whole arrays.


@RULES(np.copy, np.array, *members("copy"))
def copy(trace: Trace, function: object, x: Variable, /) -> Variable | None:
    is_method = function is not np.copy and function is not np.array
    if not isinstance(x, PackedVariable) or not is_record(x.dtype):
        return None
    if not is_method and (x.cls is not np.ndarray or len(x.shape) > 1):
        return None
    return like(x, apply(trace, *members("copy"), x.storage))


@RULES(np.zeros_like, np.empty_like)
def new_alike(trace: Trace, function: object, x: Variable, /) -> Variable | None:
    if not isinstance(x, PackedVariable) or not is_record(x.dtype) or not x.is_array or len(x.shape) > 1:
        return None
    return like(x, new_words(trace, np.zeros, x.shape, x.dtype))


@RULES(*members("ravel", "flatten", "reshape"))
def reshape(trace: Trace, function: Any, x: Variable, /, *shape: Variable) -> Variable | None:
    if not isinstance(x, PackedVariable) or not is_record(x.dtype) or not x.is_array:
        return None
    storage, name = x.storage, function.__name__
    if (name == "reshape") != bool(shape) or storage.type.dense_order() != tuple(range(storage.type.ndim)):
        return None
    sizes = (items(trace, shape[0]) if len(shape) == 1 else None) or shape or [ConstantVariable(-1)]
    source = apply(trace, *members("copy"), storage) if name == "flatten" else storage
    return like(x, apply(trace, *members("reshape"), source, *sizes, from_operand(storage.type.shape[-1])))
