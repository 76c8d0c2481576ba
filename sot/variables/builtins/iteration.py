"""`iter`, `next`, `range`, and the built-in functions that consume or wrap iterators."""

from __future__ import annotations

import collections
import operator
import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from guards import LocalTracker
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import values_in
from sot.ir.sizes import INT_MAX, INT_MIN, Size, at_least, equal, less, negation
from sot.variables import attributes, bridge, folding, limits, polyfills
from sot.variables.base import EXHAUSTED, Result, UnionVariable, Variable
from sot.variables.builtins import numbers
from sot.variables.builtins.operators import index_of
from sot.variables.dispatcher import DISPATCHER, handles
from sot.variables.exceptions import BreakKind, GraphBreak, Raised, unsupported
from sot.variables.generators import FINISHED, Suspended, UserDefinedGeneratorVariable
from sot.variables.immutables import is_builtin_class
from sot.variables.instances import ExceptionVariable
from sot.variables.iterators import (
    Cursor,
    EnumerateIterator,
    IteratorVariable,
    MapIterator,
    RangeIterator,
    ReversedIterator,
    SequenceIterator,
    ZipIterator,
)
from sot.variables.mappings import DictVariable
from sot.variables.sequences import ListVariable, RangeVariable, TupleVariable, check_length
from sot.variables.values import (
    FALSE,
    NONE,
    TRUE,
    ArrayVariable,
    ConstantVariable,
    from_operand,
    is_none,
    scalar_operand,
    size_of,
)

if TYPE_CHECKING:
    from sot.variables.trace import Trace

_ZERO, _ONE = ConstantVariable(0), ConstantVariable(1)
_RANGE_ITERATOR: type = type(iter(range(0)))


@handles(range)
def make_range(trace: Trace, first: Variable, second: Variable | None = None, step: Variable = _ONE, /) -> Variable:
    given = [_ZERO, first, step] if second is None else [first, second, step]
    parts = [trace.apply(operator.index, part) for part in given]
    if all(isinstance(part, ConstantVariable) for part in parts):
        return folding.fold(trace, range, parts, {})
    b = trace.builder
    start, stop, stride = (index_of(trace, part) for part in parts)
    b.require(negation(equal(stride, 0)))
    rises = isinstance(stride, int) and stride > 0
    if not isinstance(stride, int):
        rises = b.hint(stride) is None or b.decide(less(0, stride), "the range's direction")
        b.require(less(0, stride) if rises else less(stride, 0))
    ends = [parts[1], parts[0]] if rises else [parts[0], parts[1]]
    span, pace = size_of(numbers.apply(trace, operator.sub, ends)), stride if rises else -stride
    if isinstance(span, int) and not INT_MIN <= span <= INT_MAX:
        raise unsupported("a range with such huge bounds is not captured")
    b.require(less(INT_MIN, stride))  # Or its negation would wrap.
    if pace != 1 and not b.facts.fits(span - 1):
        span = b.maximum(span, 0)
    count = span if pace == 1 else (span - 1) // pace + 1
    return RangeVariable([*map(from_operand, (start, stop, stride, b.maximum(count, 0)))])


def range_parts(variable: Variable) -> tuple[Size, Size, Size]:
    """The start, step and length of a resolved range."""
    if isinstance(variable, RangeVariable):
        start, _, step, length = map(size_of, variable.children)
        return start, step, length
    assert isinstance(variable, ConstantVariable)
    real: range = variable.value
    if any(abs(part) >= 2**62 for part in (real.start, real.stop, real.step)):
        raise unsupported("a range with such huge bounds is not captured")
    return real.start, real.step, len(real)


def range_iterator(trace: Trace, start: Size, step: Size, length: Size) -> IteratorVariable:
    slots = {"start": from_operand(start), "step": from_operand(step), "length": from_operand(length)}
    return RangeIterator.new(trace, _RANGE_ITERATOR, position=_ZERO, **slots)


_of_ranges = DISPATCHER.methods(RangeVariable | ConstantVariable, range)


@_of_ranges("__iter__")
def iterate_range(trace: Trace, variable: Variable, /) -> Variable:
    return range_iterator(trace, *range_parts(variable))


@_of_ranges("__reversed__")
def reverse_range(trace: Trace, variable: Variable, /) -> Variable:
    start, step, length = range_parts(variable)
    return range_iterator(trace, start + (length - 1) * step, -step, length)


@DISPATCHER.methods(RangeVariable, range)("__len__")
def range_length(trace: Trace, variable: RangeVariable, /) -> Variable:
    return variable.children[3]


def checked_index(trace: Trace, key: Variable, length: Size, message: str | None = None) -> Size:
    """In range and not negative."""
    b, index = trace.builder, index_of(trace, key)
    if isinstance(index, int) and isinstance(length, int) and not -length <= index < length:
        raise trace.error(IndexError, [ConstantVariable(message)] if message else None)
    if b.prefers(at_least(index, 0)):
        b.require(less(index, length))
        return index
    b.require(at_least(index, -length))
    b.require(less(index, length))
    return index + length if b.knows(less(index, 0)) else index % length


@_of_ranges("__getitem__")
def range_item(trace: Trace, variable: Variable, key: Variable, /) -> Variable | None:
    if trace.class_of(key) is slice:
        return None
    start, step, length = range_parts(variable)
    return from_operand(start + step * checked_index(trace, key, length))


def sequence_iterator(trace: Trace, sequence: Variable, real_class: type) -> IteratorVariable:
    return SequenceIterator.new(trace, real_class, sequence=sequence, position=_ZERO)


def _register_sequence(cls: Any, receiver: Any) -> None:
    @handles(cls.__iter__, receiver=receiver)
    def iterate_sequence(trace: Trace, sequence: Variable, /) -> Variable:
        example = sequence.value if isinstance(sequence, ConstantVariable) else cls()
        return sequence_iterator(trace, sequence, type(iter(example)))


_register_sequence(list, ListVariable)
_register_sequence(collections.deque, ListVariable)
_register_sequence(tuple, TupleVariable)
_register_sequence(str, ConstantVariable)
_register_sequence(bytes, ConstantVariable)


@handles(iter)
def iterate(trace: Trace, iterable: Variable, /) -> Result:
    iterable = trace.resolve(iterable)
    if isinstance(iterable, IteratorVariable):
        return iterable
    if isinstance(iterable, ArrayVariable):
        if not iterable.type.ndim:
            raise WouldRaise
        return sequence_iterator(trace, iterable, _BY_INDEX)
    cls = trace.class_of(iterable)
    if iterable.tracker and is_builtin_class(cls) and hasattr(cls, "__next__"):
        return iterable
    method = attributes.special_method(trace, iterable, "__iter__")
    if method is None:
        if not is_builtin_class(cls) and attributes.lookup(trace, cls, "__getitem__"):
            return stand_in(trace, _BY_INDEX, polyfills.by_index, iterable)
        raise WouldRaise
    iterator = trace.call(method, [])
    if not attributes.lookup(trace, trace.class_of(iterator), "__next__"):
        raise WouldRaise
    return iterator


class _Indexed:
    def __getitem__(self, index: int) -> None: ...


_BY_INDEX: type = type(iter(_Indexed()))


def stand_in(trace: Trace, cls: type, polyfill: Any, *args: Variable) -> Variable:
    """An iterator of a built-in class, simulated as a generator."""
    generator = trace.apply(polyfill, *args)
    assert isinstance(generator, UserDefinedGeneratorVariable)
    generator.cls = cls
    return generator


def advance(trace: Trace, iterator: Variable) -> Variable:
    iterator = trace.resolve(iterator)
    if isinstance(iterator, IteratorVariable):
        return iterator.next(trace)
    method = attributes.lookup(trace, trace.class_of(iterator), "__next__")
    if method is None:
        raise WouldRaise
    if attributes.builtin_owner(trace, method) is not None or iterator.cls is Cursor:
        source = "this loop" if iterator.cls is Cursor else f"a `{iterator.type_name}`"
        cause = GraphBreak(BreakKind.UNKNOWN_ITERATOR, f"the items of {source} are not known in advance")
        is_loops_own = isinstance(iterator.tracker, LocalTracker) and not iterator.tracker.name.isidentifier()
        cause.is_quiet = is_loops_own and iterator.cls.__name__.endswith(("iterator", "enumerate", "zip", "Cursor"))
        raise cause
    try:
        return trace.force(trace.call_special(iterator, "__next__", []))
    except Raised as raised:
        if not issubclass(raised.exception.cls, StopIteration):
            raise
    return EXHAUSTED


def _stop(trace: Trace, iterator: Variable) -> Variable:
    returned = trace.read(iterator, "returned") if isinstance(iterator, UserDefinedGeneratorVariable) else NONE
    if isinstance(iterator, UserDefinedGeneratorVariable):
        trace.heap.write(iterator, "returned", NONE)
    raise trace.error(StopIteration, [] if is_none(trace.resolve(returned)) else [returned])


@handles(next)
def next_item(trace: Trace, iterator: Variable, default: Variable | None = None, /) -> Result:
    iterator = trace.resolve(iterator)
    if default is None and not is_builtin_class(trace.class_of(iterator)):
        return trace.call_special(iterator, "__next__", [])
    return trace.unless_exhausted(
        advance(trace, iterator), lambda item: item, lambda: default or _stop(trace, iterator)
    )


def unpack(trace: Trace, iterable: Variable, limit: int | None = None) -> Sequence[Variable]:
    """At most `limit` items, if one is given."""
    iterable = trace.resolve(iterable)
    if isinstance(iterable, TupleVariable) and (iterable.cls is tuple or iterates_as(trace, iterable, tuple)):
        return iterable.children
    if isinstance(iterable, ListVariable) and iterable.cls is list and not trace.is_data(iterable):
        return iterable.items(trace)
    iterator, items = trace.resolve(trace.apply(iter, iterable)), list[Variable]()
    count = iterator.remaining(trace) if isinstance(iterator, IteratorVariable) else None
    if count is not None and not isinstance(count, int):
        if limit is not None:
            trace.builder.require(equal(count, limit - 1))
            assert isinstance(iterator, IteratorVariable)
            return [iterator.take(trace) for _ in range(limit - 1)]
        count = trace.builder.constant(count, "the number of items")
    if count is not None and limit is None:
        check_length(count, "sequence")
    while limit is None or len(items) < limit:
        has_item, item = trace.split_exhausted(advance(trace, iterator))
        if not isinstance(has_item, bool):
            raise NeedsConstant("the number of items is known only at run time", values_in(has_item))
        if not has_item:
            break
        items.append(item)
        check_length(len(items), "sequence")
    return items


def iterates_as(trace: Trace, variable: Variable, cls: type) -> bool:
    return attributes.builtin_owner(trace, attributes.lookup(trace, variable.cls, "__iter__")) is cls


def _wrapping(trace: Trace, kind: Any, cls: type, iterables: Sequence[Variable], **slots: Variable) -> Variable:
    iterables = [trace.resolve(each) for each in iterables]
    sources = [trace.resolve(trace.apply(iter, each)) for each in iterables]
    parts = [part for source in sources if isinstance(source, IteratorVariable) for part in source.parts(trace)]
    is_countable = all(isinstance(source, IteratorVariable) for source in sources) and len(set(parts)) == len(parts)
    if len(sources) > 1 and any(isinstance(part, MapIterator) for part in parts):
        is_countable = False  # Its function is called once more if a later source is shorter.
    is_shared = any(isinstance(each, IteratorVariable) and trace.is_referenced(each) for each in iterables)
    is_made_here = all(is_builtin_class(each.cls) or isinstance(each, ArrayVariable) for each in iterables)
    owns = TRUE if is_countable and is_made_here and not is_shared else FALSE
    made: Variable = kind.new(trace, cls, sources=TupleVariable(sources), owns_sources=owns, **slots)
    return made


@handles(zip)
def zipped(trace: Trace, /, *iterables: Variable, strict: Variable = FALSE) -> Variable:
    return _wrapping(trace, ZipIterator, zip, iterables, strict=TRUE if trace.constant(strict, "`strict`") else FALSE)


@handles(enumerate)
def enumerated(trace: Trace, /, iterable: Variable, start: Variable = _ZERO) -> Variable:
    return _wrapping(trace, EnumerateIterator, enumerate, [iterable], position=from_operand(index_of(trace, start)))


@handles(map)
def mapped(trace: Trace, function: Variable, first: Variable, /, *rest: Variable) -> Variable:
    return _wrapping(trace, MapIterator, map, [first, *rest], function=function)


@handles(filter)
def filtered(trace: Trace, function: Variable, iterable: Variable, /) -> Variable:
    return stand_in(trace, filter, polyfills.filtered, function, trace.apply(iter, iterable), TRUE)


@handles(reversed)
def backwards(trace: Trace, sequence: Variable, /) -> Result | None:
    sequence = trace.resolve(sequence)
    if sequence.cls in (list, tuple, str) or isinstance(sequence, ArrayVariable):
        cls: type = type(reversed([])) if sequence.cls is list else reversed
        length = from_operand(trace.length(sequence))
        return ReversedIterator.new(trace, cls, sequence=sequence, length=length, position=_ZERO)
    if method := attributes.special_method(trace, sequence, "__reversed__"):
        return trace.invoke(method, [])
    if not isinstance(sequence, DictVariable) and attributes.lookup(trace, sequence.cls, "__getitem__"):
        return stand_in(trace, reversed, polyfills.backwards, sequence, from_operand(trace.length(sequence)))
    return None


@handles(sum)
def total(trace: Trace, iterable: Variable, /, start: Variable = _ZERO) -> Result | None:
    if folding.is_foldable(trace, iterable, start) or issubclass(trace.class_of(start), str | bytes | bytearray):
        return None
    if trace.class_of(iterable) is np.ndarray and start is _ZERO:
        return bridge.call(trace, sum, [iterable], {})
    return trace.delegate(polyfills.SUM, iterable, start)


def _register_extreme(function: Any) -> None:
    is_max = TRUE if function is max else FALSE

    @handles(function)
    def extreme(
        trace: Trace, /, *args: Variable, key: Variable = NONE, default: Variable | None = None
    ) -> Result | None:
        given, has_key = [trace.resolve(arg) for arg in args], not is_none(trace.resolve(key))
        if not given or (len(given) > 1 and default) or (default and trace.class_of(default) is types.EllipsisType):
            return None
        if not has_key and not default:
            if folding.is_foldable(trace, *given):
                return None
            if len(given) == 1 and given[0].cls is np.ndarray:
                return bridge.call(trace, function, given, {})
            if len(given) == 2 and all(each.cls is int and scalar_operand(each) is not None for each in given):
                return numbers.apply(trace, function, given)
            if len(given) == 2:
                return trace.delegate(polyfills.extreme_of_two, is_max, *given)
        items = given[0] if len(given) == 1 else TupleVariable(given)
        return trace.delegate(polyfills.extreme, is_max, items, key, default or ConstantVariable(polyfills.NOTHING))


_register_extreme(min)
_register_extreme(max)


def _register_quantifier(function: Any, polyfill: Any) -> None:
    @handles(function)
    def quantifier(trace: Trace, iterable: Variable, /) -> Result:
        if trace.class_of(iterable) is np.ndarray:
            return bridge.call(trace, function, [iterable], {})
        return trace.delegate(polyfill, iterable)


_register_quantifier(any, polyfills.any_of)
_register_quantifier(all, polyfills.all_of)

_of_generators = DISPATCHER.methods(UserDefinedGeneratorVariable, types.GeneratorType)


@_of_generators("__next__", "send")
def send(trace: Trace, generator: UserDefinedGeneratorVariable, value: Variable = NONE, /) -> Variable:
    frame = trace.resolve(trace.read(generator, "frame"))
    if isinstance(frame, Suspended) and frame.form is None and not is_none(trace.resolve(value)):
        raise WouldRaise
    return trace.unless_exhausted(trace.resume(generator, value), lambda item: item, lambda: _stop(trace, generator))


@_of_generators("__iter__")
def itself(trace: Trace, generator: Variable, /) -> Variable:
    return generator


def as_exception(trace: Trace, given: Variable) -> ExceptionVariable:
    """What `raise` makes of a class or an instance."""
    given = trace.resolve(given)
    if issubclass(trace.class_of(given), type) and issubclass(getattr(given, "value", object), BaseException):
        given = trace.resolve(trace.call(given, []))
    if not isinstance(given, ExceptionVariable):
        raise WouldRaise
    return given


@_of_generators("throw")
def throw(trace: Trace, generator: UserDefinedGeneratorVariable, thrown: Variable, /, *legacy: Variable) -> Variable:
    if legacy:  # `contextlib` on Python 3.11 passes the class, the instance and the traceback.
        if (
            not _THROW_TAKES_THREE
            or len(legacy) != 2
            or trace.class_of(legacy[0]) is not getattr(thrown, "value", None)
        ):
            raise WouldRaise
        thrown = legacy[0]
    item = trace.resume(generator, as_exception(trace, thrown), throws=True)
    return trace.unless_exhausted(item, lambda item: item, lambda: _stop(trace, generator))


_THROW_TAKES_THREE = "deprecated" not in (types.GeneratorType.throw.__doc__ or "")


@_of_generators("close")
def close(trace: Trace, generator: UserDefinedGeneratorVariable, /) -> Variable:
    if trace.resolve(trace.read(generator, "frame")) is FINISHED:
        return NONE
    try:
        item = trace.resume(generator, trace.error(GeneratorExit, []).exception, throws=True)
    except Raised as raised:
        if not issubclass(raised.exception.cls, GeneratorExit):
            raise
        return NONE
    if isinstance(item, UnionVariable) or item is not EXHAUSTED or not is_none(trace.read(generator, "returned")):
        raise WouldRaise
    return NONE


def short_items(trace: Trace, iterable: Variable) -> Sequence[Variable] | None:
    """The items, where reading them all now is cheap and runs no code."""
    iterable = trace.resolve(iterable)
    if isinstance(iterable, ListVariable):
        return iterable.items(trace) if iterable.cls is list and not trace.is_data(iterable) else None
    if isinstance(iterable, TupleVariable):
        return iterable.children if iterable.cls is tuple else None
    if isinstance(iterable, ConstantVariable) and iterable.cls in (range, str):
        return (
            unpack(trace, iterable)
            if len(iterable.value[: limits.UNROLLED_TRIPS + 1]) <= limits.UNROLLED_TRIPS
            else None
        )
    return None
