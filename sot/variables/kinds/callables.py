"""Things that can be called."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable
from typing import Any

from guards import ConstTracker, GetAttrTracker, Guard, Tracker
from sot.variables import libraries
from sot.variables.base import MISSING, Arguments, Composite, Keywords, Result, Slots, Variable
from sot.variables.kinds.instances import INSTANCE_DICT, Member, ObjectVariable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.values import NONE, ConstantVariable
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state.trace import Trace


class CallableVariable(Variable):
    """A callable that defines a call itself, in terms of other calls. `semantics.calls` defines the rest."""

    def call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        raise NotImplementedError


class FunctionVariable(Variable):
    """A callable that becomes a method when it is found on an instance's class."""

    def binds(self) -> bool:
        return True

    def bind(self, receiver: Variable) -> Variable:
        return MethodVariable(self, receiver) if self.binds() else self


class BuiltinVariable(FunctionVariable):
    """A function known by identity, whose meaning the `Dispatcher` knows or does not."""

    def __init__(self, value: Any) -> None:
        self.value, self.cls, self.tracker = value, type(value), ConstTracker(value)

    def binds(self) -> bool:
        return hasattr(self.cls, "__get__")


class NumpyApiVariable(BuiltinVariable):
    """A function of NumPy's or SciPy's, or a registered op. A call becomes nodes."""


class TensorFunctionVariable(Composite):
    """A method of an array, a NumPy scalar or a random generator. `form` is its name, and the child its receiver."""

    cls = types.BuiltinFunctionType
    form: str

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(getattr, out.build(self.children[0]), out.constant(self.form), out.build(NONE))


class MethodVariable(Composite, CallableVariable):
    """The children are the function and its receiver."""

    def __init__(self, function: Variable, receiver: Variable, tracker: Tracker | None = None) -> None:
        super().__init__([function, receiver])
        self.tracker = tracker
        self.cls = _BOUND_CLASSES.get(function.cls, types.MethodType)

    def call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        return trace.invoke(self.children[0], [self.children[1], *args], kwargs)

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(_bind, *out.items(self.children))


_BOUND_CLASSES: dict[type, type] = {
    types.MethodDescriptorType: types.BuiltinFunctionType,
    types.ClassMethodDescriptorType: types.BuiltinFunctionType,
    types.WrapperDescriptorType: types.MethodWrapperType,
}


def _partial(function: Callable[..., object], args: tuple[object, ...], keywords: dict[str, object]) -> object:
    return functools.partial(function, *args, **keywords)


def _bind(function: Any, receiver: Any) -> Any:
    if receiver is None:  # It is in an alternative that was not chosen, or a method of None itself.
        return getattr(None, getattr(function, "__name__", ""), None)
    if type(function) is types.ClassMethodDescriptorType:
        return function.__get__(None, receiver)
    if type(function) in _BOUND_CLASSES:  # Without the class, CPython crashes on some methods, such as `Pattern.sub`.
        return function.__get__(receiver, type(receiver))
    return types.MethodType(function, receiver)


class UserDefinedFunctionVariable(ObjectVariable, FunctionVariable):
    """A Python function, which is inlined. It is guarded by its code, and its slots are named as its attributes."""

    FIELDS = ("__defaults__", "__kwdefaults__", "__name__", "__qualname__", "__doc__", "__module__")
    made_from: types.CodeType
    namespace: dict[str, Any]

    @staticmethod
    def new(trace: Trace, code: types.CodeType, maker: UserDefinedFunctionVariable) -> UserDefinedFunctionVariable:
        made = UserDefinedFunctionVariable(types.FunctionType)
        made.made_from, made.namespace = code, maker.real_globals
        slots: dict[Hashable, Variable] = {name: trace.read(maker, name) for name in ("__globals__", "__builtins__")}
        trace.heap.replace(made, {**slots, INSTANCE_DICT: DictVariable.new(trace)})
        return made

    @property
    def form(self) -> Hashable:
        return super().form, id(self.value.__code__ if self.tracker else self.made_from), id(self.real_globals)

    @property
    def real_globals(self) -> dict[str, Any]:
        return self.value.__globals__ if self.tracker else self.namespace

    def code(self, trace: Trace) -> types.CodeType:
        if self.tracker is None:
            return self.made_from
        code: types.CodeType = self.value.__code__
        if not (isinstance(self.tracker, ConstTracker) and libraries.module_of(self.value).startswith("sot.")):
            trace.guards.add(Guard.identity(GetAttrTracker(self.tracker, "__code__"), code))
        return code

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        if not isinstance(key, str) or key == INSTANCE_DICT:
            return super().initial(trace, key)
        is_ours = self.tracker is not None and libraries.module_of(self.value).startswith("sot.")
        if is_ours and key in ("__defaults__", "__kwdefaults__") and self.value.__closure__ is None:
            self.code(trace)  # Our own defaults go with the code.
            return trace.literal(getattr(self.value, key))
        if self.tracker:
            return trace.wrap(GetAttrTracker(self.tracker, key), getattr(self.value, key))
        if key == "__module__":
            namespace = trace.resolve(trace.read(self, "__globals__"))
            assert isinstance(namespace, DictVariable)
            found = namespace.get(trace, "__name__")
            return NONE if found is MISSING else found
        if key in ("__name__", "__qualname__", "__doc__"):
            cells = tuple(types.CellType() for _ in self.made_from.co_freevars)
            return ConstantVariable(getattr(types.FunctionType(self.made_from, {}, closure=cells), key))
        return NONE

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        namespace, closure = out.build(slots["__globals__"]), out.build(slots.get("__closure__", NONE))
        return out.call(types.FunctionType, out.constant(self.made_from), namespace, closure=closure)

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        super().fill(out, name, slots)
        for key in (*self.FIELDS, "__annotate__", "__annotations__"):
            if key in slots:
                out.emit(setattr, name, out.constant(key), out.build(slots[key]))


class DecoratedVariable(ObjectVariable, FunctionVariable, CallableVariable):
    """What `symbolic_translate` returned."""

    def binds(self) -> bool:
        return type(self.value.__wrapped__) is types.FunctionType

    def call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        assert self.tracker is not None
        wrapped = trace.wrap(GetAttrTracker(self.tracker, "_inlined"), self.value._inlined)
        return trace.invoke(wrapped, args, kwargs)


class PartialVariable(ObjectVariable):
    PARTS = tuple(Member(vars(functools.partial)[name]) for name in ("func", "args", "keywords"))

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(_partial, *(out.build_whole(slots[part]) for part in self.PARTS))

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        super().fill(out, name, {key: value for key, value in slots.items() if key not in self.PARTS})


def is_placeholder(trace: Trace, variable: Variable) -> bool:
    placeholder = getattr(functools, "Placeholder", None)
    return placeholder is not None and trace.class_of(variable) is type(placeholder)
