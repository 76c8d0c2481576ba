"""Turns Variables into objects while the graph runs, so that real objects can hold them.

A simulated object that is put in a real one is made real there and then, and the real one takes its place. One from
outside cannot change over like that, as guards have read it, so the trace starts again with it real throughout.
"""

from __future__ import annotations

import collections
import sys
import types
from collections.abc import Callable

from guards import Weak
from opcodes import UNBOUND
from sot import primitives as p
from sot.ir.graph import Held, Operand, Value
from sot.ir.sizes import equal
from sot.ir.types import OBJECT
from sot.primitives import objects
from sot.variables import limits
from sot.variables.base import MISSING, Mutable, UnionVariable, Unread, Variable
from sot.variables.exceptions import NeedsReal, Restart, unsupported
from sot.variables.kinds import nans, real
from sot.variables.kinds.callables import BuiltinVariable, UserDefinedFunctionVariable
from sot.variables.kinds.instances import INSTANCE_DICT, CellVariable, Member, ObjectVariable, may_be_missing
from sot.variables.kinds.mappings import DEFAULT_FACTORY, DictVariable, SetVariable, update_source
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import DequeVariable, ListVariable, TupleVariable, is_list_of_warnings
from sot.variables.kinds.values import (
    ArrayVariable,
    CharacterVariable,
    ConstantVariable,
    MappedViewVariable,
    RuntimeObjectVariable,
    from_operand,
    scalar_operand,
    size_of,
)
from sot.variables.rebuild import Rebuilder
from sot.variables.state import sampling
from sot.variables.state.forms import Form, Kind
from sot.variables.state.heap import GIVEN_AWAY, NO_SLOTS, REAL
from sot.variables.state.trace import Trace


def stored(trace: Trace, variable: Variable, form: Form) -> Operand:
    """The operand with which to put the value in a place of that form."""
    admit(trace, variable, form)
    return boxed(trace, variable)


def admit(trace: Trace, variable: Variable, form: Form, depth: int = 0) -> None:
    """Adds the value's kinds to the form. What it is made of becomes real, as far as that can be."""
    variable = trace.narrow(variable)
    for each in variable.alternatives.values() if isinstance(variable, UnionVariable) else [variable]:
        each = each if isinstance(each, Unread) else _settled(trace, each)
        if isinstance(each, Unread | Mutable | BuiltinVariable) and each.tracker:
            trace.objects.escaped.add(id(each.value))
            sampling.sample(trace.forms, form, each.value)
        elif (kind := kind_of_variable(each)) is None or (
            isinstance(each, TupleVariable) and depth >= real.DEEPEST_TUPLE
        ):
            form.add_others()
        elif isinstance(each, TupleVariable):
            own = form.add(kind)
            for position, item in enumerate(each.children):
                admit(trace, item, own.part(position), depth + 1)
        elif isinstance(each, ConstantVariable) and each.cls is frozenset:
            sampling.sample(trace.forms, form, each.value)
        else:
            form.add(kind)


def _settled(trace: Trace, variable: Variable) -> Variable:
    variable = trace.resolve(variable)
    is_due = isinstance(variable, Mutable) and variable.tracker is None and can_be_real(trace, variable)
    return make_real(trace, variable) if is_due and isinstance(variable, Mutable) else variable


def kind_of_variable(variable: Variable) -> Kind | None:
    """For a resolved Variable."""
    match variable:
        case RealVariable():
            return variable.kind
        case TupleVariable():
            return sampling.kind_of_tuple(variable.cls, len(variable.children))
        case ArrayVariable() if not isinstance(variable, MappedViewVariable):
            declared, axes = variable.type, tuple(range(variable.type.ndim))
            order = {axes[::-1]: "F", axes: "C", None: None}.get(declared.dense_order())
            shape = tuple(size if isinstance(size, int) else None for size in declared.shape)
            return sampling.kind_of_array(declared.dtype, shape, order, declared.writeable)
        case ConstantVariable() | BuiltinVariable():
            return sampling.kind_of_value(variable.value)
        case Mutable():
            return sampling.kind_of_value(variable.value) if variable.tracker else None
    is_plain = isinstance(variable, RuntimeObjectVariable | CharacterVariable) and variable.has_known_class
    return sampling.kind_of_class(variable.cls) if is_plain or scalar_operand(variable) is not None else None


def for_each_alternative(trace: Trace, variable: Variable, use: Callable[[Variable], Variable]) -> Variable:
    """Uses a value that may be a union, under a branch for each thing that it may be."""
    union = trace.narrow(variable)
    if not isinstance(union, UnionVariable):
        return use(trace.resolve(union))
    code, first = next(iter(union.alternatives.items()))
    return trace.interpreter.branch(
        equal(union.tag, code),
        lambda: use(trace.resolve(first)),
        lambda: for_each_alternative(trace, union.without(code), use),
    )


def boxed(trace: Trace, variable: Variable) -> Operand:
    """An object, or a number that stands for one."""
    if (number := _number_for(trace, variable)) is not None:
        return number
    if variable in trace.boxes:
        return trace.boxes[variable]
    if isinstance(trace.narrow(variable), UnionVariable):
        joined = for_each_alternative(trace, variable, lambda each: from_operand(as_object(trace, each)))
        assert isinstance(joined, RuntimeObjectVariable)
        return joined.operand
    variable = trace.narrow(variable)
    return _boxed(trace, variable if isinstance(variable, Unread) else _settled(trace, variable))


def _number_for(trace: Trace, variable: Variable) -> Operand | None:
    """What may be a NaN is stored as the object that it is, where that is known."""
    if (number := scalar_operand(variable)) is not None and nans.can_be_nan(variable.cls):
        return trace.boxes.get(variable) or (None if nans.is_nan(variable) else number)
    return number  # type: ignore[no-any-return]


def as_object(trace: Trace, variable: Variable) -> Value:
    operand = trace.boxes.get(variable) or boxed(trace, variable)
    is_object = isinstance(operand, Value) and operand.type == OBJECT
    return operand if is_object and isinstance(operand, Value) else real.compute(trace, objects.box, operand)


def _boxed(trace: Trace, variable: Variable) -> Operand:
    if (number := _number_for(trace, variable)) is not None:
        return number
    match variable:
        case RuntimeObjectVariable():
            if isinstance(variable, RealVariable) and variable.view_of:
                raise NeedsReal(variable.view_of)
            return variable.operand
        case ConstantVariable():
            return Held(variable.value)
        case ArrayVariable() if not isinstance(variable, MappedViewVariable):
            return trace.boxes.get(variable) or real.publish(trace, variable.operand)
        case CharacterVariable():
            return real.compute(trace, chr, size_of(variable.children[0]))
        case Variable(tracker=tracker) if tracker is not None:
            return trace.inputs.object(tracker, getattr(variable, "value", None))
        case TupleVariable():
            items = real.create(trace, objects.make_tuple, *(boxed(trace, item) for item in variable.children))
            cls = variable.cls
            return items if cls is tuple else real.create(trace, tuple.__new__, real.constant_object(trace, cls), items)
    return Held(UNBOUND) if variable is MISSING else _rebuilt(trace, variable, is_given_away=True)


def _rebuilt(trace: Trace, variable: Variable, *, is_given_away: bool) -> Value:
    """Python builds what native code cannot. The trace then knows nothing more of the objects that are part of it."""
    out = Rebuilder(trace.heap.objects)
    recipe = out.finish(out.build(variable))
    for built in out.built if is_given_away else ():
        if isinstance(built, Mutable):
            trace.heap.replace(built, GIVEN_AWAY)
    operands = [*recipe.operands, *(trace.inputs.object(tracker, None) for tracker in recipe.trackers)]
    op = p.Intrinsic(variable.type_name, 0, real.CHANGES, function=recipe.compile())
    trace.builder.add_infallible(op, operands, [result := Value(OBJECT)])
    return result


def can_be_real(trace: Trace, owner: object) -> bool:
    if not isinstance(owner, ObjectVariable | CellVariable) or is_list_of_warnings(owner):
        return False
    slots = trace.heap.objects.get(owner, NO_SLOTS)
    if slots is GIVEN_AWAY or REAL in slots or owner.origin is INSTANCE_DICT:
        return False
    if type(owner) is ObjectVariable:
        return sampling.is_instance_class(owner.cls) and (
            owner.tracker is None or id(owner.value) in trace.heap.tracked
        )
    if owner.cls is collections.OrderedDict and INSTANCE_DICT in slots:
        return False
    if isinstance(owner, DictVariable) and (owner.is_namespace or not _has_portable_factory(trace, owner)):
        return False
    return sampling.is_container_class(owner.cls)


def _has_portable_factory(trace: Trace, owner: DictVariable) -> bool:
    """A function with no closure can be copied into the real dict, and still be inlined."""
    if owner.cls is not collections.defaultdict or owner.tracker:
        return True
    factory = trace.read(owner, DEFAULT_FACTORY)
    is_simple = (
        isinstance(factory, UserDefinedFunctionVariable) and not factory.tracker and not factory.made_from.co_freevars
    )
    return is_simple or factory.tracker is not None or isinstance(factory, ConstantVariable)


def make_real(trace: Trace, owner: Mutable) -> RealVariable:
    """For one that `can_be_real`."""
    if owner.tracker is not None:
        if owner.tracker in trace.forms.real:
            raise unsupported(f"this `{owner.type_name}` cannot be used while the graph runs")
        trace.forms.real.add(owner.tracker)
        raise Restart
    kind = sampling.kind_of_class(owner.cls)
    assert kind is not None
    if kind.parts:
        kind = trace.forms.place(owner.origin, Weak(owner.cls)).add(kind)
    if isinstance(owner, ListVariable):
        return _make_list(trace, owner, kind)
    if isinstance(owner, DictVariable):
        return _make_dict(trace, owner, kind)
    if isinstance(owner, SetVariable):
        return _make_set(trace, owner, kind)
    return _make_cell(trace, owner, kind) if isinstance(owner, CellVariable) else _make_instance(trace, owner, kind)


def _take_over(trace: Trace, owner: Mutable, made: RealVariable) -> RealVariable:
    """It comes before the filling, so that cycles close."""
    attributes = trace.heap.slots(owner).get(INSTANCE_DICT)
    if isinstance(attributes, Mutable):
        trace.heap.replace(attributes, GIVEN_AWAY)
    trace.heap.replace(owner, {REAL: made})
    return made


def _make_list(trace: Trace, owner: ListVariable, kind: Kind) -> RealVariable:
    items, form = owner.items(trace), kind.parts[sampling.ITEMS]
    form.add_count(len(items))
    is_flat = owner.cls is list and all(
        scalar_operand(item) is not None or isinstance(item, ConstantVariable) for item in items
    )
    if not is_flat:
        arguments = [Held(()), Held(owner.maxlen)] if isinstance(owner, DequeVariable) else []
        operand = real.create(trace, owner.layout if arguments else objects.make_list, *arguments)
        made = _take_over(trace, owner, RealVariable(operand, kind))
        for item in items:
            real.change(trace, owner.layout.append, made, stored(trace, item, form))
        return made
    operands = [stored(trace, item, form) for item in items]
    if len(items) > limits.SHORT_LIST and all(isinstance(item, ConstantVariable) for item in items):
        values = tuple(item.value for item in items if isinstance(item, ConstantVariable))
        return _take_over(trace, owner, RealVariable(real.create(trace, list, Held(values)), kind))
    return _take_over(trace, owner, RealVariable(real.create(trace, objects.make_list, *operands), kind))


def _make_dict(trace: Trace, owner: DictVariable, kind: Kind) -> RealVariable:
    entries, factory = owner.entries(trace), trace.heap.slots(owner).get(DEFAULT_FACTORY)
    is_ordered = owner.cls is collections.OrderedDict
    if is_ordered:
        operand = real.create(trace, collections.OrderedDict)
    elif factory is None:
        operand = real.create(trace, dict.__new__, real.constant_object(trace, owner.cls))
    elif isinstance(factory, UserDefinedFunctionVariable) and not factory.tracker:
        kind.parts[sampling.FACTORY].add_others()
        operand = real.create(trace, collections.defaultdict, _rebuilt(trace, factory, is_given_away=False))
    else:
        operand = real.create(trace, collections.defaultdict, stored(trace, factory, kind.parts[sampling.FACTORY]))
    made = _take_over(trace, owner, RealVariable(operand, kind, factory))
    for key, value in entries:
        boxes = stored(trace, trace.literal(key), kind.parts[sampling.KEYS]), stored(trace, value, made.items)
        real.change(trace, owner.layout.__setitem__ if is_ordered else objects.set_entry, made, *boxes)
    return made


def _make_set(trace: Trace, owner: SetVariable, kind: Kind) -> RealVariable:
    """The same edits give the same order."""
    edits = owner.edits(trace)
    made = _take_over(trace, owner, RealVariable(real.create(trace, set), kind))
    for method, argument in edits:
        for member in argument if method == "update" else [argument]:
            admit(trace, trace.literal(member), made.items)
        real.change(
            trace,
            getattr(set, method),
            made,
            Held(update_source(argument)) if method == "update" else boxed(trace, trace.literal(argument)),
        )
    return made


def _make_cell(trace: Trace, owner: CellVariable, kind: Kind) -> RealVariable:
    content = trace.read(owner, owner.CONTENT)
    content = trace.resolve(content) if may_be_missing(content) else content
    made = _take_over(trace, owner, RealVariable(real.create(trace, types.CellType), kind))
    if content is not MISSING:
        real.change(trace, objects.set_cell, made, stored(trace, content, made.items))
    return made


def _make_instance(trace: Trace, owner: Mutable, kind: Kind) -> RealVariable:
    slots = trace.heap.slots(owner)
    own = slots.get(INSTANCE_DICT)
    entries = own.entries(trace) if isinstance(own, DictVariable) else []
    members = [
        (key.descriptor, trace.resolve(x) if may_be_missing(x) else x)
        for key, x in slots.items()
        if isinstance(key, Member)
    ]
    if not all(type(name) is str for name, _ in entries):
        raise unsupported("an object with attributes whose names are not strings is needed while the graph runs")
    operand = real.create(trace, objects.new_instance, real.constant_object(trace, owner.cls))
    made = _take_over(trace, owner, RealVariable(operand, kind))
    for name, value in entries:
        set_field(trace, made, name, value)
    for descriptor, value in members:
        if value is not MISSING:
            set_slot(trace, made, descriptor, value)
    return made


def set_field(trace: Trace, owner: RealVariable, name: str, value: Variable) -> None:
    operand = stored(trace, value, trace.forms.field(owner.cls, name))
    real.change(trace, objects.set_field, owner, Held(sys.intern(name)), operand)


def set_slot(trace: Trace, owner: RealVariable, descriptor: types.MemberDescriptorType, value: Variable) -> None:
    operand = stored(trace, value, trace.forms.field(owner.cls, descriptor.__name__))
    real.change(trace, objects.set_slot, owner, Held(descriptor), operand)


def in_place(trace: Trace, owner: Mutable) -> RealVariable:
    """For a container that `can_be_real`. One from outside is read where it is, while it has no pending change."""
    if owner.tracker is None and owner.origin == trace.interpreter.origin():  # There is no earlier point to do it at.
        return make_real(trace, owner)
    if owner.tracker is None or owner in trace.heap.written:
        raise NeedsReal(owner)
    if owner not in trace.objects.views:
        trace.objects.views[owner] = real.from_outside(trace, owner.tracker, owner.value)
    view = trace.objects.views[owner]
    assert isinstance(view, RealVariable)
    view.view_of = owner
    return view


def as_real(trace: Trace, variable: Variable) -> RealVariable | None:
    """An argument that is only read, as a real container."""
    variable = trace.resolve(variable)
    if isinstance(variable, RealVariable):
        return variable
    if isinstance(variable, TupleVariable | ConstantVariable) and (variable.cls is tuple or variable.cls is frozenset):
        form = trace.forms.place(trace.interpreter.origin(), Weak(variable.cls))
        kind = form.add(Kind(Weak(variable.cls), parts=(Form(),)))
        admit(trace, variable, form)
        kind.parts[0].add_count(len(variable.children) if isinstance(variable, TupleVariable) else None)
        return RealVariable(as_object(trace, variable), kind)
    if not isinstance(variable, Mutable) or not can_be_real(trace, variable):
        return None
    return in_place(trace, variable) if variable.tracker else make_real(trace, variable)


def new_container(trace: Trace, cls: type) -> RealVariable:
    """An empty one."""
    kind = sampling.kind_of_class(cls)
    assert kind is not None
    return RealVariable(
        real.create(trace, objects.make_list if cls is list else cls),
        trace.forms.place(trace.interpreter.origin(), Weak(cls)).add(kind),
    )
