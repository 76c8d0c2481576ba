"""`array.array`, `bytearray` and `bytes`."""

from __future__ import annotations

import array

from guards import Weak
from sot.ir.graph import Held, Operand, Value
from sot.ir.sizes import at_least
from sot.ir.types import FLOAT, INT
from sot.primitives import objects
from sot.variables import polyfills
from sot.variables.base import Result, Variable
from sot.variables.builtins.in_place.ordered import LONGEST_REPEAT, slice_bounds
from sot.variables.builtins.iteration import sequence_iterator
from sot.variables.builtins.numbers import python_number
from sot.variables.kinds import boxing, real
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import SliceVariable
from sot.variables.kinds.values import NONE, ConstantVariable, RuntimeObjectVariable, from_operand, scalar_operand
from sot.variables.semantics import folding
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import index_of
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.state import sampling
from sot.variables.state.forms import Kind
from sot.variables.state.trace import Trace

_of_mutable = DISPATCHER.methods(RealVariable, array.array, bytearray)
_of_bytes = DISPATCHER.methods(ConstantVariable | RuntimeObjectVariable, bytes)


def _code(owner: Variable) -> int:
    if isinstance(owner, RealVariable) and owner.cls is array.array:
        return ord(str(owner.typecode))
    return objects.BYTES if owner.cls is bytes else objects.BYTEARRAY


def _holds_floats(owner: Variable) -> bool:
    return chr(_code(owner)) in "fd"


def _number(trace: Trace, owner: Variable, value: Variable) -> Operand | None:
    """As the buffer would convert it."""
    if not _holds_floats(owner):
        return index_of(trace, value)
    number = python_number(trace, value, to_float=True)
    return scalar_operand(trace.apply(float, number)) if number and number.cls is not complex else None


def _initial(trace: Trace, source: Variable) -> Operand | None:
    """Bytes, or a real list of numbers."""
    source = trace.resolve(source)
    if source.cls in (bytes, bytearray, array.array):
        return boxing.boxed(trace, source)
    if source.cls is str or real.scalar_type_for(source.cls):
        return None
    items = boxing.as_real(trace, trace.apply(list, source))
    assert items is not None
    trace.objects.rely_on(items.items.outline)
    are_numbers = all(
        isinstance(cls := kind.witness.get(), type) and real.scalar_type_for(cls) for kind in items.items.kinds
    )
    return items.operand if are_numbers and not items.items.has_others else None


@handles(array.array)
def make_array(trace: Trace, typecode: Variable, source: Variable | None = None, /) -> Variable | None:
    code = as_constant(trace, typecode, "the typecode")
    initial = Held(()) if source is None else _initial(trace, source)
    if type(code) is not str or len(code) != 1 or code not in sampling.TYPECODES or initial is None:
        return None
    operand = real.create(trace, array.array, Held(code), initial, can_fail=True)
    return RealVariable(operand, Kind(Weak(array.array), layout=code))


@handles(bytearray)
def make_bytearray(trace: Trace, source: Variable | None = None, /) -> Variable | None:
    initial: Operand | None = 0
    if source is not None and trace.class_of(source) is int:
        initial = index_of(trace, source)
        trace.builder.require(at_least(1 << 40, initial))
    elif source is not None:
        initial = _initial(trace, source)
    if initial is None:
        return None
    return RealVariable(real.create(trace, bytearray, initial, can_fail=True), Kind(Weak(bytearray)))


@handles(bytes)
def make_bytes(trace: Trace, source: Variable, /) -> Variable | None:
    source = trace.resolve(source)
    initial = _initial(trace, source) if isinstance(source, RealVariable) else None
    return None if initial is None else RuntimeObjectVariable(real.create(trace, bytes, initial, can_fail=True), bytes)


def _like(owner: Variable, operand: Value) -> Variable:
    return owner.like(operand) if isinstance(owner, RealVariable) else RuntimeObjectVariable(operand, bytes)


@_of_mutable("__len__")
@_of_bytes("__len__")
def length(trace: Trace, owner: Variable, /) -> Variable | None:
    if isinstance(owner, ConstantVariable):
        return None
    return from_operand(real.count(trace, vars(owner.cls)["__len__"], boxing.boxed(trace, owner)))


@_of_mutable("__getitem__")
@_of_bytes("__getitem__")
def get_item(trace: Trace, owner: Variable, key: Variable, /) -> Variable | None:
    key, items = trace.resolve(key), boxing.boxed(trace, owner)
    if isinstance(owner, ConstantVariable) and folding.is_foldable(trace, key):
        return None
    if isinstance(key, SliceVariable):
        return _like(owner, real.create(trace, objects.sliced, items, *slice_bounds(trace, key)))
    operands = items, index_of(trace, key), _code(owner)
    if owner.cls is not array.array or chr(_code(owner)) == "B":
        return from_operand(real.count(trace, objects.element, *operands, most=255, can_fail=True))
    gives = FLOAT if _holds_floats(owner) else INT
    return from_operand(real.compute(trace, objects.element, *operands, gives=gives, can_fail=True))


@_of_mutable("__setitem__")
def set_item(trace: Trace, owner: RealVariable, key: Variable, value: Variable, /) -> Variable | None:
    key = trace.resolve(key)
    if isinstance(key, SliceVariable):
        if trace.class_of(value) not in (bytes, bytearray, array.array):
            return None
        operands = *slice_bounds(trace, key), boxing.boxed(trace, trace.resolve(value))
        real.change(trace, objects.assign_slice, owner, *operands, can_fail=True)
        return NONE
    index, number = index_of(trace, key), _number(trace, owner, value)
    if number is None:
        return None
    real.change(trace, objects.set_element, owner, index, number, _code(owner), can_fail=True)
    return NONE


@_of_mutable("append")
def append(trace: Trace, owner: RealVariable, value: Variable, /) -> Variable | None:
    if (number := _number(trace, owner, value)) is None:
        return None
    real.change(trace, vars(owner.cls)["append"], owner, number, can_fail=True)
    return NONE


@_of_mutable("__mul__", "__rmul__")
@_of_bytes("__mul__", "__rmul__")
def repeat(trace: Trace, owner: Variable, times: Variable, /) -> Variable | None:
    count = index_of(trace, times)
    if isinstance(owner, ConstantVariable) and isinstance(count, int):
        return None
    trace.builder.require(at_least(LONGEST_REPEAT, count))
    return _like(
        owner, real.create(trace, vars(owner.cls)["__mul__"], boxing.boxed(trace, owner), count, can_fail=True)
    )


@handles(array.array.__iter__, receiver=RealVariable)
def iterate(trace: Trace, owner: RealVariable, /) -> Variable:
    return sequence_iterator(trace, owner, type(iter(array.array("b"))))


@handles(array.array.tolist, receiver=RealVariable)
def to_list(trace: Trace, owner: RealVariable, /) -> Result:
    return trace.delegate(polyfills.list_of, owner)
