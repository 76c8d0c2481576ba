"""Real objects, which the graph uses in place, and how the values in them are loaded."""

from __future__ import annotations

import array
import collections
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from guards import ConstTracker, GetAttrTracker, Guard, Tracker, Weak
from opcodes import UNBOUND
from sot import primitives as p
from sot.ir.graph import Held, Operand, Value
from sot.ir.primitive import Effects
from sot.ir.sizes import SIZE_MAX, Expr, Truth, equal, negation
from sot.ir.types import INT, OBJECT, ArrayType, ScalarType, Type, scalar_type_of
from sot.ops.callouts.fake_inputs import GENERATORS, class_name, is_generator_class
from sot.primitives import objects
from sot.primitives.objects import BY_CLASS, BY_IDENTITY
from sot.variables.base import MISSING, GraphVariable, Mutable, UnionVariable, Variable
from sot.variables.exceptions import Exited, NeedsReal
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds import nans
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import (
    NONE,
    RuntimeObjectVariable,
    from_operand,
)
from sot.variables.state import sampling
from sot.variables.state.effects import age_of
from sot.variables.state.forms import Form, Kind
from sot.variables.state.trace import Trace

CHANGES = Effects(reads=True, escapes=True)
DEEPEST_TUPLE = 3  # Tuples can nest without end, as in a chain of pairs.


class RealVariable(RuntimeObjectVariable):
    """An instance or a container of a known class, whose state the trace does not simulate.

    It is a `view_of` a simulated object from outside while that has no pending change and is only read.
    """

    def __init__(self, operand: Value, kind: Kind, factory: Variable | None = None) -> None:
        cls: Any = kind.witness.get()
        super().__init__(operand, cls)
        self.parts, self.typecode = kind.parts, kind.layout
        self.factory = factory  # A `defaultdict`'s, where it need not be loaded.
        self.view_of: Mutable | None = None
        self.is_one_entry = False  # Whether the rest of the dict is simulated.

    @property
    def kind(self) -> Kind:
        return Kind(Weak(self.cls), parts=self.parts, layout=self.typecode)

    @property
    def items(self) -> Form:
        """Of a list, a deque, a set or a cell. Those of a dict are its values."""
        return self.parts[sampling.ITEMS]

    def like(self, operand: Value) -> RealVariable:
        """Another object of the same kind."""
        return RealVariable(operand, self.kind, self.factory)


def _add(
    trace: Trace, function: Any, operands: Sequence[Operand], results: Sequence[Value], can_fail: bool, **options: Any
) -> None:
    trace.objects.is_used = True
    name = function.__qualname__.replace("__", "")
    op = p.ObjectOp(name, len(results) - 1 if results else None, function=function, **options)
    if can_fail:
        trace.builder.add(op, operands, results, can_fail=True, is_check=True)
    else:
        trace.builder.add_infallible(op, operands, results)


def compute(trace: Trace, function: object, *operands: Operand, gives: Type = OBJECT, can_fail: bool = False) -> Value:
    """Adds an operation that changes nothing. One that cannot fail may still run out of memory."""
    _add(trace, function, operands, [result := Value(gives)], can_fail)
    return result


def count(trace: Trace, function: object, *operands: Operand, most: int = SIZE_MAX, can_fail: bool = False) -> Expr:
    """As `compute`, for an int that is not negative."""
    _add(trace, function, operands, [result := Value(INT, 0, most)], can_fail)
    return Expr.of(result)


def create(trace: Trace, function: object, *operands: Operand, can_fail: bool = False) -> Value:
    """As `compute`, for a new object."""
    _add(trace, function, operands, [result := Value(OBJECT)], can_fail, is_fresh=True)
    return result


def check(trace: Trace, function: object, *operands: Operand) -> None:
    _add(trace, function, operands, [], True)


def publish(trace: Trace, operand: Value) -> Value:
    """The object of an array, which others may then keep."""
    _add(trace, objects.box, [operand], [result := Value(OBJECT)], False, effects=CHANGES)
    return result


def change(trace: Trace, function: object, owner: RealVariable, *operands: Operand, can_fail: bool = False) -> None:
    _change(trace, function, owner, operands, [], can_fail)


def take(trace: Trace, function: object, owner: RealVariable, *operands: Operand, gives: Value | None = None) -> Value:
    """As `change`, for a method that also gives something: by default, an object."""
    _change(trace, function, owner, operands, [result := gives or Value(OBJECT)], True)
    return result


def _change(
    trace: Trace,
    function: object,
    owner: RealVariable,
    operands: Sequence[Operand],
    results: list[Value],
    can_fail: bool,
) -> None:
    if owner.view_of is not None:
        raise NeedsReal(owner.view_of)
    if age_of(owner.operand) < 0 and not owner.is_one_entry:
        trace.objects.changed.add(id(owner.cls))
    _add(trace, function, [owner.operand, *operands], results, can_fail, effects=CHANGES)
    trace.effects.record(trace.builder.region.nodes[-1])


def constant_object(trace: Trace, value: object) -> Operand:
    """An object that is known by identity. One of the user's is an input, so that the graph does not keep it alive."""
    if Weak(value).is_strong:
        return Held(value)
    return trace.inputs.object(ConstTracker(value), value)


def from_outside(trace: Trace, tracker: Tracker, value: object) -> RealVariable:
    """For an object whose class has been guarded."""
    form = trace.forms.place(tracker)
    sampling.sample(trace.forms, form, value)
    kind = sampling.kind_of_value(value)
    assert kind is not None
    made = RealVariable(trace.inputs.object(tracker, value), form.add(kind))
    if type(value) is collections.defaultdict:
        made.factory = trace.wrap(GetAttrTracker(tracker, "default_factory"), value.default_factory)
    elif type(value) is array.array:
        made.typecode = value.typecode
        trace.guards.add(Guard.equals(GetAttrTracker(tracker, "typecode"), value.typecode))
    made.tracker = tracker
    return made


def load(trace: Trace, operand: Value, form: Form, *, may_be_missing: bool = False, depth: int = 0) -> Variable:
    """The Variable for an object from a place of that form. If it `may_be_missing`, UNBOUND gives MISSING."""
    trace.objects.rely_on(form.outline)
    kinds = [kind for kind in form.kinds if depth < DEEPEST_TUPLE or kind.test in (BY_CLASS, BY_IDENTITY)]
    has_others = form.has_others or len(kinds) < len(form.kinds)
    if may_be_missing:
        kinds.insert(0, Kind(Weak(UNBOUND), BY_IDENTITY))
    report = _reporter(trace, form)
    tests = [each for kind in kinds for each in (kind.test, constant_object(trace, kind.witness.get()))]
    last = max(len(kinds) + has_others - 1, 0)
    if has_others and not kinds:
        return from_operand(operand)
    tag = count(
        trace,
        objects.kind_of,
        operand,
        Held(None) if has_others else report,
        *tests,
        most=last,
        can_fail=not has_others,
    )
    if not kinds:  # Nothing has been seen there. If something is, the check above reports it.
        trace.builder.add(p.Exit(), [], [], can_fail=True)
        raise Exited
    if not last:
        return _remembered(trace, _unpacked(trace, operand, kinds[0], report, depth), operand)
    alternatives = {
        code: alternative(trace, operand, form, kind, equal(tag, code), depth) for code, kind in enumerate(kinds)
    }
    others = {last: from_operand(operand)} if has_others else {}
    return _remembered(trace, UnionVariable(tag, alternatives | others), operand)


def load_or_leave(trace: Trace, operand: Value, form: Form) -> Variable:
    """For an entry or a slot whose absence is an error. A place that may hold anything would let UNBOUND through."""
    if form.has_others:
        trace.builder.require(negation(is_missing(trace, operand)))
    return load(trace, operand, form)


def _reporter(trace: Trace, form: Form) -> Held:
    return Held(functools.partial(sampling.report_surprise, trace.forms, form))


def _remembered(trace: Trace, variable: Variable, operand: Value) -> Variable:
    """Storing it again needs no new object. What is made of constants could outlive the region of the load."""
    parts = variable.children if isinstance(variable, TupleVariable) else [variable]
    if any(isinstance(part, GraphVariable | UnionVariable) and part.tracker is None for part in parts):
        trace.boxes[variable] = operand
    return variable


def alternative(trace: Trace, operand: Value, form: Form, kind: Kind, is_chosen: Truth, depth: int = 0) -> Variable:
    """The value if the object is of that kind. Otherwise it is made of placeholders."""
    cls: Any = kind.witness.get()
    report = _reporter(trace, form)
    if kind.test == BY_CLASS and (scalar := scalar_type_for(cls)):
        number = compute(trace, objects.unbox_if, operand, Held(cls), gives=scalar, can_fail=cls is int)
        return nans.unboxed(trace, from_operand(number))
    if kind.test == BY_IDENTITY or (kind.test == BY_CLASS and kind.layout is None):
        return _unpacked(trace, operand, kind, report, depth)
    either = trace.interpreter.branch(is_chosen, lambda: _unpacked(trace, operand, kind, report, depth), lambda: NONE)
    found = either.alternatives.values() if isinstance(either, UnionVariable) else [either]
    return next((each for each in found if each is not NONE), NONE)


def scalar_type_for(cls: type) -> ScalarType | None:
    return (
        scalar_type_of(cls(0))
        if is_builtin_class(cls) and issubclass(cls, np.generic | int | float | complex)
        else None
    )


def _unpacked(trace: Trace, operand: Value, kind: Kind, report: Held, depth: int) -> Variable:
    """For an object that has passed the kind's test."""
    cls: Any = kind.witness.get()
    if kind.test == BY_IDENTITY:
        return MISSING if cls is UNBOUND else trace.known(cls)
    if kind.test != BY_CLASS:
        items = (compute(trace, tuple.__getitem__, operand, position) for position in range(kind.test))
        return TupleVariable(
            [load(trace, item, part, depth=depth + 1) for item, part in zip(items, kind.parts, strict=True)], cls
        )
    if scalar := scalar_type_for(cls):
        number = compute(trace, objects.unbox, operand, gives=scalar, can_fail=cls is int)
        return nans.unboxed(trace, from_operand(number))
    if cls is np.ndarray:
        return from_operand(_array(trace, operand, kind, report))
    if cls is array.array:
        check(trace, objects.check_typecode, operand, report, ord(str(kind.layout)))
    elif sampling.is_container_class(cls):
        check(trace, objects.check_apart, operand, Held(cls))  # `executor.escapes` completes it or drops it.
    return reached(trace, operand, kind)


def reached(trace: Trace, operand: Value, kind: Kind) -> Variable:
    """For an object of a kind that the graph holds as an object."""
    cls: Any = kind.witness.get()
    if cls is str or cls is bytes:
        return RuntimeObjectVariable(operand, cls)
    if is_generator_class(cls):
        return RuntimeObjectVariable(operand, cls, example=GENERATORS[class_name(cls)]())
    trace.objects.loaded.add(id(cls))
    return RealVariable(operand, kind)


def _array(trace: Trace, operand: Value, kind: Kind, report: Held) -> Value:
    assert isinstance(kind.layout, tuple)
    dtype, rank, order, is_writeable = kind.layout
    sizes = [trace.builder.new_size() if size is None else size for size in kind.shape]
    shape = [Expr.of(size) if isinstance(size, Value) else size for size in sizes]
    dense = ArrayType.dense(dtype, shape, range(rank)[:: 1 if order == "C" else -1])
    results = [*(size for size in sizes if isinstance(size, Value)), Value(replace(dense, writeable=is_writeable))]
    _add(trace, objects.as_array, [operand, report], results, True)
    return results[-1]


def or_else(trace: Trace, found: Variable, otherwise: Callable[[], Variable]) -> Variable:
    """What was loaded, or where that is MISSING, what the function gives."""
    if not isinstance(found, UnionVariable):
        return otherwise() if found is MISSING else found
    present = found.without(0)
    return trace.interpreter.branch(equal(found.tag, 0), otherwise, lambda: trace.narrow(present))


def is_missing(trace: Trace, operand: Value) -> Truth:
    return equal(count(trace, objects.kind_of, operand, Held(None), BY_IDENTITY, Held(UNBOUND), most=1), 0)
