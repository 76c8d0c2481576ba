"""What records and dates have in common: how they enter a trace, their dtypes, and the questions about their shape."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from guards import GetAttrTracker, Guard, Tracker, predicates
from sot.ir.errors import WouldRaise
from sot.ir.sizes import product
from sot.ir.types import DType
from sot.variables.arrays.requests import Rules, members
from sot.variables.base import Variable
from sot.variables.kinds.arrays import EncodedVariable, RecordDTypeVariable, is_record, unshared
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ConstantVariable, RuntimeObjectVariable, from_operand, is_none
from sot.variables.semantics import factory, folding
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.dispatcher import handles
from sot.variables.state.trace import Trace

QUERIES = Rules()


def _same_dtype(found: DType, wanted: DType) -> bool:
    """Equality alone takes 1000 ms for 1 s, and `np.record` for `np.void`."""
    if found != wanted or found.type is not wanted.type or found.metadata is not None:
        return False
    return found.names is not None or found.str == wanted.str


def _read_dtype(trace: Trace, tracker: Tracker, dtype: DType) -> Variable:
    trace.guards.add(Guard(predicates.DTYPE_IS, tracker, same=_same_dtype, value=unshared(dtype)))
    return ConstantVariable(dtype, tracker) if dtype.names is None else RecordDTypeVariable(dtype, tracker)


@factory.FACTORY.rule(before=factory.other_constants)
def record_dtypes(trace: Trace, tracker: Tracker, value: Any) -> Variable | None:
    if not issubclass(type(value), np.dtype) or not is_record(value):
        return None
    trace.guards.pin_type(tracker, value)
    return _read_dtype(trace, tracker, value)


def read(
    trace: Trace, kind: type[EncodedVariable], tracker: Tracker, value: Any, source: Tracker, storage: object
) -> EncodedVariable:
    """The Variable for a value from outside. `source` tracks its `storage`."""
    trace.guards.pin_type(tracker, value)
    dtype = _read_dtype(trace, GetAttrTracker(tracker, "dtype"), value.dtype)
    held = trace.resolve(trace.wrap(source, storage))
    if isinstance(value, np.ndarray | np.void):
        original = RuntimeObjectVariable(trace.inputs.object(tracker, value), object)
        original.tracker = tracker
        made = kind(held, dtype, type(value), original)
    else:
        made = kind(held, dtype, type(value))
    made.tracker = tracker
    return made


def spelled_dtype(trace: Trace, given: Variable, **options: object) -> DType | None:
    """The dtype that an argument spells. None where NumPy would complain, or the argument is not made of constants."""
    if isinstance(given, RecordDTypeVariable) and not options:
        return given.dtype
    if is_none(given) or not folding.is_foldable(trace, given):
        return None
    make: Any = np.dtype
    try:
        with warnings.catch_warnings(action="error"):
            dtype: DType = make(as_constant(trace, given, "the dtype"), **options)
    except (TypeError, ValueError, KeyError, SyntaxError, OverflowError, Warning):
        return None
    return dtype


def _register_dtype_attribute(name: str) -> None:
    @handles(vars(np.dtype)[name], receiver=RecordDTypeVariable)
    def get(trace: Trace, owner: RecordDTypeVariable, /) -> Variable:
        return trace.literal(getattr(owner.dtype, name))


for _name in ("names", "itemsize", "kind"):
    _register_dtype_attribute(_name)


@QUERIES(np.shape, *members("shape"))
def shape(trace: Trace, _: object, x: Variable, /) -> Variable | None:
    return TupleVariable([*map(from_operand, x.shape)]) if isinstance(x, EncodedVariable) else None


@QUERIES(np.ndim, *members("ndim"))
def rank(trace: Trace, _: object, x: Variable, /) -> Variable | None:
    return ConstantVariable(len(x.shape)) if isinstance(x, EncodedVariable) else None


@QUERIES(np.size, *members("size"))
def size(trace: Trace, _: object, x: Variable, /) -> Variable | None:
    return from_operand(product(x.shape)) if isinstance(x, EncodedVariable) else None


@QUERIES(*members("nbytes"))
def byte_count(trace: Trace, _: object, x: EncodedVariable, /) -> Variable:
    return from_operand(math.prod(x.shape) * x.dtype.itemsize)


@QUERIES(*members("itemsize"))
def item_size(trace: Trace, _: object, x: EncodedVariable, /) -> Variable:
    return ConstantVariable(x.dtype.itemsize)


@QUERIES(*members("dtype"))
def element_type(trace: Trace, _: object, x: EncodedVariable, /) -> Variable:
    return x.children[1]


@QUERIES(len)
def length(trace: Trace, _: object, x: EncodedVariable, /) -> Variable:
    if not x.is_array and x.dtype.names is not None:
        return ConstantVariable(len(x.dtype.names))
    if not x.shape:
        raise WouldRaise
    return from_operand(x.shape[0])


@QUERIES(np.asarray, np.asanyarray)
def as_array(trace: Trace, _: object, x: Variable, /) -> Variable | None:
    return x if x.cls is np.ndarray else None
