"""`iter`, `next`, `range`, and the built-in functions that consume or wrap iterators."""

from __future__ import annotations

import collections
from typing import Any

from sot.ir.errors import WouldRaise
from sot.variables import polyfills
from sot.variables.base import Result, Variable
from sot.variables.builtins.generator_methods import stop_iteration
from sot.variables.exceptions import NeedsReal
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.arrays import EncodedVariable
from sot.variables.kinds.generators import BY_INDEX
from sot.variables.kinds.iterators import DequeIterator, IteratorVariable, ReversedIterator, SequenceIterator
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import DequeVariable, ListVariable, TupleVariable, length_of
from sot.variables.kinds.values import (
    ZERO,
    ArrayVariable,
    ConstantVariable,
    RuntimeObjectVariable,
    from_operand,
)
from sot.variables.semantics.descriptors import call_special, special_method
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.iterables import advance, stand_in, unless_exhausted
from sot.variables.semantics.mro import lookup
from sot.variables.state.trace import Trace


def sequence_iterator(trace: Trace, sequence: Variable, real_class: type) -> IteratorVariable:
    return SequenceIterator.new(trace, real_class, sequence=sequence, position=ZERO)


def _register_sequence(cls: Any, receiver: object) -> None:
    @handles(cls.__iter__, receiver=receiver)
    def iterate_sequence(trace: Trace, sequence: Variable, /) -> Variable:
        example = sequence.value if isinstance(sequence, ConstantVariable) else cls()
        return sequence_iterator(trace, sequence, type(iter(example)))


@handles(collections.deque.__iter__, receiver=DequeVariable)
def iterate_deque(trace: Trace, sequence: DequeVariable, /) -> Variable:
    place = trace.interpreter.origin()
    if place in trace.speculation.real_iterations:
        raise NeedsReal(sequence)
    changes = ConstantVariable((place, sequence.changes))
    return DequeIterator.new(trace, type(iter(collections.deque())), sequence=sequence, changes=changes, position=ZERO)


_register_sequence(list, ListVariable)
_register_sequence(tuple, TupleVariable)
_register_sequence(str, ConstantVariable)
_register_sequence(bytes, ConstantVariable | RuntimeObjectVariable)
_register_sequence(list, RealVariable)
_register_sequence(tuple, RealVariable)
_register_sequence(bytearray, RealVariable)


@handles(iter)
def iterate(trace: Trace, iterable: Variable, /) -> Result:
    iterable = trace.resolve(iterable)
    if isinstance(iterable, IteratorVariable):
        return iterable
    if isinstance(iterable, ArrayVariable):
        if not iterable.type.ndim:
            raise WouldRaise
        return sequence_iterator(trace, iterable, BY_INDEX)
    if isinstance(iterable, EncodedVariable):
        length_of(trace, iterable)  # It raises for what cannot be iterated.
        return sequence_iterator(trace, iterable, BY_INDEX)
    cls = trace.class_of(iterable)
    if iterable.tracker and is_builtin_class(cls) and hasattr(cls, "__next__"):
        return iterable
    method = special_method(trace, iterable, "__iter__")
    if method is None:
        if not is_builtin_class(cls) and lookup(trace, cls, "__getitem__"):
            return stand_in(trace, BY_INDEX, polyfills.by_index, iterable)
        raise WouldRaise
    iterator = trace.call(method, [])
    if not lookup(trace, trace.class_of(iterator), "__next__"):
        raise WouldRaise
    return iterator


@handles(next)
def next_item(trace: Trace, iterator: Variable, default: Variable | None = None, /) -> Result:
    iterator = trace.resolve(iterator)
    if default is None and not is_builtin_class(trace.class_of(iterator)):
        return call_special(trace, iterator, "__next__", [])
    return unless_exhausted(
        trace, advance(trace, iterator), lambda item: item, lambda: default or stop_iteration(trace, iterator)
    )


@handles(reversed)
def backwards(trace: Trace, sequence: Variable, /) -> Result | None:
    sequence = trace.resolve(sequence)
    if sequence.cls in (list, tuple, str) or isinstance(sequence, ArrayVariable):
        cls: type = type(reversed([])) if sequence.cls is list else reversed
        length = from_operand(length_of(trace, sequence))
        return ReversedIterator.new(trace, cls, sequence=sequence, length=length, position=ZERO)
    if method := special_method(trace, sequence, "__reversed__"):
        return trace.invoke(method, [])
    if not isinstance(sequence, DictVariable) and lookup(trace, sequence.cls, "__getitem__"):
        return stand_in(trace, reversed, polyfills.backwards, sequence, from_operand(length_of(trace, sequence)))
    return None
