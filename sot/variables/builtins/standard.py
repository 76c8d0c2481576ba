"""`functools`, `itertools`, `operator`, `bisect`, and NumPy's iterators."""

from __future__ import annotations

import bisect
import collections
import dataclasses
import functools
import itertools
import math
import operator
import sys
import types
from typing import Any

import numpy as np

from sot.ir.errors import WouldRaise
from sot.ir.sizes import SIZE_MAX, at_least
from sot.ir.sizes import product as product_of_sizes
from sot.variables import limits, polyfills, polyfills_containers
from sot.variables.base import MISSING, Arguments, Composite, Keywords, Result, Variable
from sot.variables.builtins.dicts import entries_of
from sot.variables.builtins.ranges import range_parts
from sot.variables.exceptions import unsupported
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.callables import (
    CallableVariable,
    MethodVariable,
    PartialVariable,
    UserDefinedFunctionVariable,
    is_placeholder,
)
from sot.variables.kinds.generators import UNTIL_SENTINEL
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.iterators import GridIterator
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import ListVariable, TupleVariable, check_length, length_of
from sot.variables.kinds.values import (
    FALSE,
    NONE,
    ONE,
    ZERO,
    ArrayVariable,
    ConstantVariable,
    from_operand,
    is_none,
    scalar_operand,
)
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.semantics import arithmetic, attributes, folding
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import index_of, truth
from sot.variables.semantics.descriptors import instance_dict
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.iterables import stand_in, unpack
from sot.variables.state.trace import Trace

_NOTHING = ConstantVariable(polyfills.NOTHING)
_FEW_SELECTIONS = 64  # More combinations of numbers than this are made at run time.


@handles(functools.partial)
def make_partial(trace: Trace, function: Variable, /, *args: Variable, **kwargs: Variable) -> Variable | None:
    if truth(trace, trace.apply(callable, function)) is not True or any(is_placeholder(trace, arg) for arg in args):
        return None
    inner = trace.resolve(function)
    if isinstance(inner, PartialVariable):  # CPython flattens it, unless it has been given attributes.
        if inner.tracker or inner.cls is not functools.partial or "__dict__" in trace.heap.slots(inner):
            return None
        function, given, keywords = (trace.read(inner, part) for part in inner.PARTS)
        args, kwargs = (*unpack(trace, given), *args), {**dict(entries_of(trace, keywords, pairs=False)), **kwargs}
    made = PartialVariable(functools.partial)
    parts = (function, TupleVariable(args), DictVariable.new(trace, kwargs.items()))
    trace.heap.replace(made, dict(zip(made.PARTS, parts, strict=True)))
    return made


@handles(functools.reduce)
def reduce(trace: Trace, function: Variable, iterable: Variable, initial: Variable | None = None, /) -> Result | None:
    if initial is not None and trace.class_of(initial) is type(polyfills.NOTHING):
        return None
    return trace.delegate(polyfills.reduce, function, iterable, initial or _NOTHING)


@handles(functools.update_wrapper)
def update_wrapper(trace: Trace, /, wrapper: Variable, wrapped: Variable, **options: Variable) -> Variable | None:
    defaults = {"assigned": functools.WRAPPER_ASSIGNMENTS, "updated": functools.WRAPPER_UPDATES}
    if any(as_constant(trace, value, f"`{name}`") != defaults.get(name) for name, value in options.items()):
        return None
    target, source = trace.resolve(wrapper), trace.resolve(wrapped)
    if not isinstance(target, UserDefinedFunctionVariable) or not isinstance(source, UserDefinedFunctionVariable):
        return None
    if target.tracker:
        return None
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        trace.heap.write(target, name, trace.read(source, name))
    lazy = next(name for name in ("__annotate__", "__annotations__") if name in functools.WRAPPER_ASSIGNMENTS)
    if source.tracker or lazy in trace.heap.slots(source):
        trace.heap.write(target, lazy, trace.read(source, lazy))
    own, theirs = instance_dict(trace, target), instance_dict(trace, source)
    assert own is not None and theirs is not None
    for key, value in [*theirs.entries(trace), ("__wrapped__", source)]:
        own.set(trace, key, value)
    return target


class GetterVariable(Composite, CallableVariable):
    """`operator.itemgetter` or `attrgetter`, which is its `form`, of the children."""

    form: Any

    def call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        if len(args) != 1 or kwargs:
            raise WouldRaise
        found = [self._get(trace, args[0], key) for key in self.children]
        return found[0] if len(found) == 1 else TupleVariable(found)

    def _get(self, trace: Trace, owner: Variable, key: Variable) -> Variable:
        if self.form is operator.itemgetter:
            return trace.apply(operator.getitem, owner, key)
        for name in as_constant(trace, key, "the attribute's name").split("."):
            owner = trace.force(attributes.get(trace, owner, name))
        return owner

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(self.form, *out.items(self.children))


def _register_getter(cls: Any) -> None:
    @handles(cls)
    def make_getter(trace: Trace, first: Variable, /, *rest: Variable) -> Variable:
        if cls is operator.attrgetter and any(trace.class_of(name) is not str for name in (first, *rest)):
            raise WouldRaise
        made = GetterVariable([first, *rest], cls)
        made.cls = cls
        return made

    @handles(cls.__call__, receiver=ObjectVariable)
    def call_getter(trace: Trace, getter: ObjectVariable, owner: Variable, /) -> Result:
        keys = trace.guards.pin_identity(getter).__reduce__()[1]
        return trace.invoke(make_getter(trace, *map(trace.known, keys)), [owner])


_register_getter(operator.itemgetter)
_register_getter(operator.attrgetter)


@handles(math.prod)
def product_of(trace: Trace, iterable: Variable, /, *, start: Variable = ONE) -> Result:
    return trace.delegate(polyfills.multiply_up, iterable, start)


@handles(itertools.chain)
def chain(trace: Trace, /, *iterables: Variable) -> Variable:
    return stand_in(trace, itertools.chain, polyfills.chain, TupleVariable(iterables))


@handles(vars(itertools.chain)["from_iterable"])
def chain_from(trace: Trace, cls: Variable, iterables: Variable, /) -> Variable:
    return stand_in(trace, itertools.chain, polyfills.chain, trace.apply(iter, iterables))


@handles(itertools.count)
def count(trace: Trace, /, start: Variable = ZERO, step: Variable = ONE) -> Variable | None:
    given = [trace.resolve(start), trace.resolve(step)]
    if all(arithmetic.is_number(each) and each.cls is not bool for each in given):
        return stand_in(trace, itertools.count, polyfills.count, *given)
    return None


@handles(itertools.repeat)
def repeat(trace: Trace, /, object: Variable, times: Variable | None = None) -> Variable:
    return stand_in(
        trace, itertools.repeat, polyfills.repeat, object, from_operand(index_of(trace, times)) if times else NONE
    )


@handles(itertools.accumulate)
def accumulate(trace: Trace, /, iterable: Variable, func: Variable = NONE, *, initial: Variable = NONE) -> Variable:
    return stand_in(trace, itertools.accumulate, polyfills.accumulate, trace.apply(iter, iterable), func, initial)


@handles(itertools.islice)
def islice(trace: Trace, iterable: Variable, first: Variable, /, *rest: Variable) -> Variable | None:
    if len(rest) > 2:
        return None
    given = [*((first, *rest) if rest else (NONE, first)), NONE][:3]
    bounds = []
    for part, default, least in zip(given, (ZERO, NONE, ONE), (ZERO, ZERO, ONE), strict=True):
        bounds.append(default if is_none(trace.resolve(part)) else from_operand(index_of(trace, part)))
        if bounds[-1] is not NONE:
            trace.builder.require(truth(trace, trace.apply(operator.ge, bounds[-1], least)))
    return stand_in(trace, itertools.islice, polyfills.islice, trace.apply(iter, iterable), *bounds)


@handles(itertools.product)
def product(trace: Trace, /, *iterables: Variable, repeat: Variable = ONE) -> Variable:
    times = trace.builder.constant(index_of(trace, repeat), "`repeat`")
    if not 0 <= times * len(iterables) <= limits.NESTING:
        raise unsupported("this many factors in `itertools.product` are not captured")
    pools = [each if trace.class_of(each) is range else _pool(trace, each) for each in iterables]
    if any(isinstance(pool, RealVariable) for pool in pools):
        return stand_in(trace, itertools.product, polyfills_containers.product, TupleVariable(pools * times))
    return _product(trace, itertools.product, pools * times)


def _register_wrapper(cls: Any, polyfill: object, arity: int, *extra: Variable) -> None:
    @handles(cls)
    def wrap(trace: Trace, /, *args: Variable) -> Variable | None:
        if len(args) != arity:
            return None
        return stand_in(trace, cls, polyfill, *args[:-1], trace.apply(iter, args[-1]), *extra)


_register_wrapper(itertools.cycle, polyfills.cycle, 1)
_register_wrapper(itertools.pairwise, polyfills.pairwise, 1)
_register_wrapper(itertools.starmap, polyfills.starmap, 2)
_register_wrapper(itertools.takewhile, polyfills.takewhile, 2)
_register_wrapper(itertools.dropwhile, polyfills.dropwhile, 2)
_register_wrapper(itertools.filterfalse, polyfills.filtered, 2, FALSE)


def _pool(trace: Trace, iterable: Variable) -> Variable:
    """The tuple of its items, which is a real one if they are many."""
    source = trace.resolve(iterable)
    if isinstance(source, ListVariable) and runtime_lists.has_many_objects(trace, source):
        return trace.apply(polyfills_containers.converted, trace.known(tuple), source)
    return trace.resolve(trace.apply(tuple, source))


def _register_selection(cls: Any, polyfill: object, *extra: Variable) -> None:
    @handles(cls)
    def select(trace: Trace, /, iterable: Variable, r: Variable = NONE) -> Variable:
        pool, size = _pool(trace, iterable), as_constant(trace, r, "`r`")
        try:
            chosen = list(itertools.islice(cls(getattr(pool, "children", ()), size), _FEW_SELECTIONS + 1))
        except (TypeError, ValueError):
            raise WouldRaise from None
        if isinstance(pool, TupleVariable) and (len(chosen) <= _FEW_SELECTIONS or not _are_numbers(trace, pool)):
            chosen = list(itertools.islice(cls(pool.children, size), limits.UNROLLED_TRIPS + 1))
            check_length(len(chosen) * limits.CONTAINER_ITEMS // limits.UNROLLED_TRIPS, cls.__name__)
            return stand_in(trace, cls, polyfills.chain, TupleVariable([TupleVariable([*map(TupleVariable, chosen)])]))
        size = trace.builder.constant(length_of(trace, pool), "`r`") if size is None else operator.index(size)
        if not size:
            return stand_in(trace, cls, polyfills.repeat, TupleVariable(()), ONE)
        return stand_in(trace, cls, polyfill, pool, ConstantVariable(size), *extra)


def _are_numbers(trace: Trace, pool: TupleVariable) -> bool:
    return all(scalar_operand(trace.resolve(item)) is not None for item in pool.children)


_register_selection(itertools.combinations, polyfills_containers.combinations, ONE)
_register_selection(itertools.combinations_with_replacement, polyfills_containers.combinations, ZERO)
_register_selection(itertools.permutations, polyfills_containers.permutations)


@handles(dataclasses.is_dataclass)
def is_dataclass(trace: Trace, /, obj: Variable) -> Variable:
    cls = trace.resolve(obj) if issubclass(trace.class_of(obj), type) else trace.known(trace.class_of(obj))
    return ConstantVariable(attributes.get_or(trace, cls, "__dataclass_fields__", MISSING) is not MISSING)


@handles(globals)
def own_globals(trace: Trace) -> Variable:
    return trace.interpreter.caller_globals(0)


@handles(sys.intern)
def interned(trace: Trace, text: Variable, /) -> Variable | None:
    text = trace.resolve(text)
    return ConstantVariable(sys.intern(text.value)) if isinstance(text, ConstantVariable) and text.cls is str else None


@handles(np.ndindex)
def all_indices(trace: Trace, /, *shape: Variable) -> Variable:
    sizes = unpack(trace, shape[0]) if len(shape) == 1 and trace.class_of(shape[0]) is tuple else shape
    for size in sizes:
        trace.builder.require(at_least(index_of(trace, size), 0))
    return _product(trace, np.ndindex, [trace.apply(range, size) for size in sizes])


@handles(np.ndenumerate)
def enumerate_array(trace: Trace, /, arr: Variable) -> Variable | None:
    is_array = isinstance(trace.resolve(arr), ArrayVariable)
    return stand_in(trace, np.ndenumerate, polyfills.enumerate_array, arr) if is_array else None


def _product(trace: Trace, cls: type, pools: list[Variable]) -> Variable:
    """Over ranges it is one counted loop."""
    if not pools or not all(trace.class_of(pool) is range for pool in pools):
        return stand_in(trace, cls, polyfills.product, TupleVariable(pools))
    parts = [range_parts(trace.resolve(pool)) for pool in pools]
    total = product_of_sizes([length for _, _, length in parts])
    is_small = trace.builder.settle(at_least(SIZE_MAX, total))
    if trace.builder.hint(is_small) is None or not trace.builder.decide(is_small, "the number of items"):
        return stand_in(trace, cls, polyfills.product, TupleVariable(pools))
    ranges = TupleVariable([TupleVariable([*map(from_operand, part)]) for part in parts])
    return GridIterator.new(trace, cls, ranges=ranges, length=from_operand(total), position=ZERO)


@handles(vars(collections)["_count_elements"])
def count_elements(trace: Trace, counts: Variable, iterable: Variable, /) -> Result:
    return trace.delegate(polyfills.count_elements, counts, iterable)


@handles(iter)
def until(trace: Trace, function: Variable, sentinel: Variable, /) -> Variable | None:
    if truth(trace, trace.apply(callable, function)) is not True:
        return None
    return stand_in(trace, UNTIL_SENTINEL, polyfills.until, function, sentinel)


@handles(itertools.compress)
def compress(trace: Trace, /, data: Variable, selectors: Variable) -> Variable:
    return stand_in(trace, itertools.compress, polyfills.compress, *(trace.apply(iter, x) for x in (data, selectors)))


@handles(itertools.zip_longest)
def zip_longest(trace: Trace, /, *iterables: Variable, fillvalue: Variable = NONE) -> Variable | None:
    if not all(is_builtin_class(trace.class_of(each)) for each in iterables):
        return None  # One that is exhausted is asked again, which only a built-in one is sure not to notice.
    iterators = TupleVariable([trace.apply(iter, each) for each in iterables])
    return stand_in(trace, itertools.zip_longest, polyfills.zip_longest, iterators, fillvalue)


def _register_bisection(function: object) -> None:
    @handles(function)
    def search(
        trace: Trace, /, a: Variable, x: Variable, lo: Variable = ZERO, hi: Variable = NONE, *, key: Variable = NONE
    ) -> Result:
        bounds = [index_of(trace, lo), length_of(trace, a) if is_none(trace.resolve(hi)) else index_of(trace, hi)]
        for bound in bounds:
            trace.builder.require(at_least(bound, 0))
        is_left = ConstantVariable(function is bisect.bisect_left)
        return trace.delegate(polyfills.bisect, is_left, a, x, *map(from_operand, bounds), key)


_register_bisection(bisect.bisect_left)
_register_bisection(bisect.bisect_right)


@handles(functools.cached_property.__get__)
def cached_value(trace: Trace, descriptor: Variable, instance: Variable, owner: Variable = NONE, /) -> Result | None:
    if is_none(trace.resolve(instance)):
        return descriptor
    name, compute = (trace.force(attributes.get(trace, descriptor, part)) for part in ("attrname", "func"))
    if trace.class_of(name) is not str or instance_dict(trace, trace.resolve(instance)) is None:
        return None
    return trace.delegate(polyfills.cached_value, instance, name, compute)


@handles(types.MethodType)
def make_method(trace: Trace, function: Variable, receiver: Variable, /) -> Variable | None:
    function = trace.resolve(function)
    is_usual = isinstance(function, UserDefinedFunctionVariable) and not is_none(trace.resolve(receiver))
    return MethodVariable(function, receiver) if is_usual else None


@handles(types.FunctionType.__get__)
def bind(trace: Trace, function: Variable, receiver: Variable, owner: Variable = NONE, /) -> Variable | None:
    return function if is_none(trace.resolve(receiver)) else make_method(trace, function, receiver)


class CallerVariable(Composite, CallableVariable):
    """`operator.methodcaller`. The children are the name and the arguments."""

    cls = operator.methodcaller

    def call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        if len(args) != 1 or kwargs:
            raise WouldRaise
        return trace.invoke(trace.apply(getattr, args[0], self.children[0]), self.children[1:])

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(self.cls, *out.items(self.children))


@handles(operator.methodcaller)
def make_caller(trace: Trace, name: Variable, /, *args: Variable) -> Variable | None:
    return CallerVariable([name, *args]) if trace.class_of(name) is str else None


@handles(np.fromiter)
def from_iterable(trace: Trace, /, iter: Variable, dtype: Variable) -> Result | None:
    is_float = (
        np.dtype(as_constant(trace, dtype, "the dtype")) == np.float64 if folding.is_plain(trace, dtype) else False
    )
    return trace.delegate(polyfills.from_iterable, iter, dtype) if is_float else None
