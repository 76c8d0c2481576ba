"""Identity, classes and attributes, as built-in functions see them."""

from __future__ import annotations

import abc
import functools
import operator
import types

from guards import DerivedTracker, Guard, Tracker, predicates
from guards.guard import hold
from sot import primitives as p
from sot.ir.errors import WouldRaise
from sot.ir.graph import Held, Operand, Value
from sot.ir.sizes import Truth, equal
from sot.ir.types import BOOL
from sot.variables.base import MISSING, Composite, Mutable, Result, UnionVariable, Unread, Variable
from sot.variables.exceptions import unsupported
from sot.variables.immutables import SINGLETON_TYPES, is_builtin_class
from sot.variables.kinds import real
from sot.variables.kinds.callables import BuiltinVariable, MethodVariable, TensorFunctionVariable
from sot.variables.kinds.classes import ClassVariable, known_class
from sot.variables.kinds.instances import ObjectVariable, SuperVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import (
    FALSE,
    NONE,
    TRUE,
    ArrayVariable,
    ConstantVariable,
    IdentityVariable,
    RuntimeObjectVariable,
    SymbolicScalarVariable,
    from_operand,
    is_none,
    scalar_operand,
)
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.semantics import attributes
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.descriptors import call_special, instance_dict
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.mro import builtin_owner, definer_of, has_base, lookup
from sot.variables.state.trace import Trace


def _is_singleton(variable: Variable) -> bool:
    return isinstance(variable, ConstantVariable) and variable.cls in SINGLETON_TYPES


def _is_this_singleton(trace: Trace, variable: Variable, value: object) -> Truth | Value | None:
    """Looks no further into the variable than it must."""
    if isinstance(variable, Unread):
        predicate = predicates.IS if variable.value is value else predicates.IS_NOT
        trace.guards.add(Guard(predicate, variable.tracker, value=value))
        return variable.value is value
    if isinstance(variable, UnionVariable):
        answers = {code: _is_this_singleton(trace, each, value) for code, each in variable.alternatives.items()}
        matching = [code for code, answer in answers.items() if answer is not False]
        if not matching:
            return False
        return equal(variable.tag, matching[0]) if len(matching) == 1 and answers[matching[0]] is True else None
    if isinstance(variable, RuntimeObjectVariable) and not variable.has_known_class:
        return trace.builder.emit(p.Same(), [variable.operand, Held(value)], BOOL)
    if isinstance(variable, SymbolicScalarVariable) and variable.cls is bool and type(value) is bool:
        return variable.operand if value else scalar_operand(trace.apply(operator.not_, variable))  # type: ignore[no-any-return]
    return isinstance(variable, ConstantVariable) and variable.value is value


def identical(trace: Trace, left: Variable, right: Variable) -> Truth | Value:
    left, right = trace.narrow(left), trace.narrow(right)
    if left is right:
        return True
    for one, other in ((left, right), (right, left)):
        if (
            isinstance(one, ConstantVariable)
            and _is_singleton(one)
            and (answer := _is_this_singleton(trace, other, one.value)) is not None
        ):
            return answer
    if isinstance(left, Unread) and isinstance(right, Unread):
        trace.guards.add(Guard.aliases(left.tracker, right.tracker, left.value is right.value))
        return left.value is right.value
    if any(isinstance(each, RuntimeObjectVariable) and not each.has_known_class for each in (left, right)):
        return _same_at_run_time(trace, trace.resolve(left), trace.resolve(right))
    if trace.class_of(left) is not trace.class_of(right):
        return False
    return _same_of_one_class(trace, trace.resolve(left), trace.resolve(right))


def _same_at_run_time(trace: Trace, left: Variable, right: Variable) -> Truth | Value:
    operands: list[Operand] = []
    for each in (left, right):
        if isinstance(each, RuntimeObjectVariable):
            operands.append(each.operand)
        elif not isinstance(each, Mutable | BuiltinVariable):
            raise unsupported(f"whether a `{each.type_name}` is the same object as another is up to CPython")
        elif each.tracker is None:
            return False  # No real object can refer to one that is still simulated.
        else:
            operands.append(trace.inputs.object(each.tracker, each.value))
    return True if operands[0] is operands[1] else trace.builder.emit(p.Same(), operands, BOOL)


def _same_of_one_class(trace: Trace, left: Variable, right: Variable) -> Truth | Value:
    if left is right:
        return True
    if isinstance(left, RealVariable) or isinstance(right, RealVariable):
        return _same_at_run_time(trace, left, right)
    if isinstance(left, Mutable | BuiltinVariable) and isinstance(right, Mutable | BuiltinVariable):
        if left.tracker is None or right.tracker is None:
            return False
        trace.guards.add(Guard.aliases(left.tracker, right.tracker, left.value is right.value))
        return left.value is right.value
    if isinstance(left, ArrayVariable | RuntimeObjectVariable) and isinstance(right, type(left)):
        if left.operand is right.operand:
            return True
        if left.tracker and right.tracker:
            same = trace.inputs.examples[left.operand] is trace.inputs.examples[right.operand]
            trace.guards.add(Guard.aliases(left.tracker, right.tracker, same))
            return same
        if isinstance(left, ArrayVariable):
            return trace.builder.emit(p.Same(), [left.operand, right.operand], BOOL)
    if left.cls is bool:
        return truth(trace, trace.apply(operator.eq, left, right))
    if isinstance(left, ConstantVariable) and isinstance(right, ConstantVariable):
        if (
            left.cls in SINGLETON_TYPES or (left.cls is int and -5 <= left.value <= 256) or left.value != right.value
        ) and left.value == left.value:
            return bool(left.value == right.value)
        if left.tracker is None and right.tracker is None and left.value is right.value:
            return True
    if (
        isinstance(left, TupleVariable)
        and isinstance(right, TupleVariable)
        and len(left.children) != len(right.children)
    ):
        return False
    if isinstance(left, MethodVariable | TensorFunctionVariable) and not (left.tracker and right.tracker):
        return False
    raise unsupported(f"whether two `{left.type_name}` values are the same object is up to CPython")


@handles(type)
def type_of(trace: Trace, variable: Variable, /) -> Variable:
    return trace.known(trace.class_of(variable))


@handles(id)
def identity_number(trace: Trace, variable: Variable, /) -> Variable | None:
    variable = trace.resolve(variable)
    if isinstance(variable, Mutable) and variable.tracker:
        return _guarded_id(trace, variable.tracker, variable.value)
    if isinstance(variable, RealVariable):
        return from_operand(real.count(trace, id, variable.operand, most=2**62))
    if isinstance(variable, ArrayVariable) and variable.tracker:
        return _guarded_id(trace, variable.tracker, trace.inputs.examples[variable.operand])
    return IdentityVariable([variable]) if isinstance(variable, Mutable) else None


def _guarded_id(trace: Trace, tracker: Tracker, value: object) -> Variable:
    """A guard on the object itself would keep it alive, unless it has weak references."""
    trace.guards.add(Guard.equals(DerivedTracker("id({0})", tracker), id(value)))
    return ConstantVariable(id(value))


@handles(callable)
def is_callable(trace: Trace, variable: Variable, /) -> Variable:
    return ConstantVariable(lookup(trace, trace.class_of(variable), "__call__") is not None)


def _classes_in(trace: Trace, wanted: Variable) -> list[ClassVariable]:
    wanted = trace.resolve(wanted)
    if isinstance(wanted, TupleVariable):
        return [cls for item in wanted.children for cls in _classes_in(trace, item)]
    if isinstance(wanted, ClassVariable):
        return [wanted]
    if isinstance(wanted, ClassUnion):
        return [cls for item in wanted.children for cls in _classes_in(trace, item)]
    if isinstance(wanted, ObjectVariable) and wanted.cls is types.UnionType:
        return _classes_in(trace, trace.literal(trace.guards.pin_identity(wanted).__args__))
    raise unsupported(f"a `{wanted.type_name}` in place of a class is not captured")


class ClassUnion(Composite):
    """`A | B`."""

    cls = types.UnionType

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(functools.reduce, out.constant(operator.or_), out.display(tuple, out.items(self.children)))


def _derives(trace: Trace, cls: type, wanted: ClassVariable, hook: str) -> bool:
    checker = lookup(trace, wanted.cls, hook)
    if builtin_owner(trace, checker) is type:
        return has_base(trace, cls, wanted.value)
    if hook == "__subclasscheck__" and (verdict := _own_verdict(trace, wanted, hook, trace.known(cls))) is not None:
        return verdict
    if getattr(wanted.cls, hook) is not getattr(abc.ABCMeta, hook) or not _has_standard_hooks(wanted.value):
        raise unsupported(f"`{hook}` of the metaclass `{wanted.type_name}` is not captured")
    assert wanted.tracker is not None
    answer = issubclass(cls, wanted.value)
    test = DerivedTracker("issubclass({cls}, {0})", wanted.tracker, cls=hold(cls))
    trace.guards.add(Guard(predicates.SUBCLASS_TEST_GIVES, test, answer=answer))
    return answer


def _own_verdict(trace: Trace, wanted: ClassVariable, hook: str, subject: Variable) -> bool | None:
    """What the hook says, if the metaclass has its own in Python."""
    if issubclass(wanted.cls, abc.ABCMeta) or definer_of(trace, wanted.cls, hook):
        return None
    answer = truth(trace, trace.force(call_special(trace, wanted, hook, [subject])))
    if not isinstance(answer, bool):
        raise unsupported(f"`{hook}` of the metaclass `{wanted.type_name}` depends on a value known only at run time")
    return answer


def _has_standard_hooks(cls: type) -> bool:
    """Whether asking an abstract class about its subclasses runs no user code."""
    hook = getattr(cls.__subclasshook__, "__func__", None)
    return hook is None or hook.__module__ in ("collections.abc", "_collections_abc", "contextlib", "os")


@handles(isinstance)
def is_instance(trace: Trace, variable: Variable, wanted: Variable, /) -> Variable | None:
    cls = trace.class_of(variable)
    for each in _classes_in(trace, wanted):
        if each.value is not cls and (answer := _own_verdict(trace, each, "__instancecheck__", variable)) is not None:
            if answer:
                return TRUE
        elif each.value is cls or _derives(trace, cls, each, "__instancecheck__"):
            return TRUE
    if is_builtin_class(cls):
        return FALSE if cls.__module__ != "weakref" else None
    claimed = lookup(trace, cls, "__class__")
    getter = definer_of(trace, cls, "__getattribute__")
    return FALSE if getter and claimed and trace.class_of(claimed) is types.GetSetDescriptorType else None


@handles(issubclass)
def is_subclass(trace: Trace, cls: Variable, wanted: Variable, /) -> Variable | None:
    cls = trace.resolve(cls)
    if not isinstance(cls, ClassVariable):
        return None
    return ConstantVariable(any(_derives(trace, cls.value, c, "__subclasscheck__") for c in _classes_in(trace, wanted)))


@DISPATCHER.methods(ClassVariable | ClassUnion, type, types.UnionType)("__or__")
def either_class(trace: Trace, left: Variable, right: Variable, /) -> Variable | None:
    right = trace.resolve(right)
    if right is left:
        return left
    return ClassUnion([left, right]) if isinstance(right, ClassVariable) else None


def _name(trace: Trace, name: Variable) -> str:
    if trace.class_of(name) is not str:
        raise WouldRaise
    return as_constant(trace, name, "the attribute's name")  # type: ignore[no-any-return]


@handles(getattr)
def get_attribute(trace: Trace, owner: Variable, name: Variable, default: Variable | None = None, /) -> Result:
    if default is None:
        return attributes.get(trace, owner, _name(trace, name))
    return attributes.get_or(trace, owner, _name(trace, name), default)


@handles(hasattr)
def has_attribute(trace: Trace, owner: Variable, name: Variable, /) -> Variable:
    return attributes.has(trace, owner, _name(trace, name))


@handles(setattr)
def set_attribute(trace: Trace, owner: Variable, name: Variable, value: Variable, /) -> Variable:
    trace.force(attributes.put(trace, owner, _name(trace, name), value))
    return NONE


@handles(delattr)
def delete_attribute(trace: Trace, owner: Variable, name: Variable, /) -> Variable:
    return set_attribute(trace, owner, name, MISSING)


_of_objects = DISPATCHER.methods(
    ObjectVariable | RealVariable, object, dict, list, types.SimpleNamespace, BaseException
)


@_of_objects("__getattribute__")
def get_ordinary(trace: Trace, owner: Variable, name: Variable, /) -> Result:
    return attributes.get_ordinary(trace, owner, _name(trace, name))


@_of_objects("__setattr__")
def set_ordinary(trace: Trace, owner: Variable, name: Variable, value: Variable, /) -> Variable:
    trace.force(attributes.put_ordinary(trace, owner, _name(trace, name), value))
    return NONE


@_of_objects("__delattr__")
def delete_ordinary(trace: Trace, owner: Variable, name: Variable, /) -> Variable:
    return set_ordinary(trace, owner, name, MISSING)


@handles(vars)
def attributes_of(trace: Trace, owner: Variable, /) -> Result | None:
    owner = trace.resolve(owner)
    return instance_dict(trace, owner) if isinstance(owner, ObjectVariable) else None


@handles(super)
def proxy(trace: Trace, cls: Variable | None = None, receiver: Variable | None = None, /) -> Variable | None:
    if cls is None:
        cls, receiver = trace.interpreter.super_arguments()
    start = trace.resolve(cls)
    if receiver is None or is_none(receiver := trace.resolve(receiver)) or not isinstance(start, ClassVariable):
        return None
    candidates = [trace.class_of(receiver), *([receiver.value] if isinstance(receiver, ClassVariable) else [])]
    if not any(base is start.value for each in candidates for base in known_class(trace, each).mro(trace)):
        raise WouldRaise
    return SuperVariable([start, receiver])
