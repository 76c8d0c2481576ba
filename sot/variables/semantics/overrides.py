"""NumPy's `__array_ufunc__`, `__array_function__` and `__array__`, for classes that are written in Python."""

from __future__ import annotations

import operator
import types
from typing import Any

import numpy as np

from guards import pass_on_interruption
from sot.ir.errors import WouldRaise
from sot.ops.windows import spelling_of
from sot.variables.base import Arguments, Keywords, Mutable, Result, UnionVariable, Variable
from sot.variables.exceptions import unsupported
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.classes import known_class
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.sequences import Items, ListVariable, TupleVariable
from sot.variables.kinds.values import FALSE, ArrayVariable, is_none
from sot.variables.semantics.descriptors import call_special
from sot.variables.semantics.mro import lookup
from sot.variables.state.trace import Trace

_UFUNC_NAMES = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power", "matmul": "matmul", "lshift": "left_shift", "rshift": "right_shift"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal"},
}
OPERATOR_UFUNCS = {getattr(operator, f"__{name}__"): getattr(np, ufunc) for name, ufunc in _UFUNC_NAMES.items()}
OPERATOR_UFUNCS[divmod] = np.divmod
_NESTING = 4  # How deep in lists and tuples to look for an override.


def _is_instance(variable: Variable) -> bool:
    return type(variable) is ObjectVariable and not issubclass(variable.cls, np.ndarray)


def ufunc_override(trace: Trace, variable: Variable) -> Variable | None:
    """The `__array_ufunc__` of its class, which may be None itself."""
    return lookup(trace, variable.cls, "__array_ufunc__") if _is_instance(variable) else None


def is_not_implemented(trace: Trace, result: Variable) -> bool:
    result = trace.narrow(result)
    if isinstance(result, UnionVariable):
        if any(is_not_implemented(trace, each) for each in result.alternatives.values()):
            raise unsupported("an operator gives `NotImplemented` on some paths only")
        return False
    return trace.class_of(result) is types.NotImplementedType


def override(trace: Trace, function: object, args: Arguments, kwargs: Keywords) -> Result | None:
    """The call as NumPy hands it to an argument's class, if any asks for it."""
    if type(function) is np.ufunc or (
        type(function) is types.BuiltinFunctionType and type(function.__self__) is np.ufunc
    ):
        hook = "__array_ufunc__"
    elif type(function) is type(np.sum) or spelling_of(function):
        hook = "__array_function__"
    elif function is np.asarray or function is np.asanyarray:
        return _as_array(trace, function, args, kwargs)
    else:
        return None
    if not any(_has_override(trace, hook, each) for each in (*args, *kwargs.values())):
        return None
    asked = _Rehearsal(trace, hook).run(function, args, kwargs)
    for owner, passed, options in asked:
        result = trace.force(call_special(trace, owner, hook, passed, options))
        if not is_not_implemented(trace, result):
            return result
    if asked:
        raise WouldRaise
    return None


def _as_array(trace: Trace, function: object, args: Arguments, kwargs: Keywords) -> Result | None:
    """Through `__array__`, where the object offers none of the ways that NumPy prefers to it."""
    if not args or len(args) + len(kwargs) > 2 or kwargs.keys() - {"dtype"}:
        return None
    source, *dtype = map(trace.resolve, (*args, *kwargs.values()))
    if not _is_instance(source) or lookup(trace, source.cls, "__array__") is None:
        return None
    if any(is_builtin_class(base) and base is not object for base in source.cls.__mro__):
        return None
    for name in ("__buffer__", "__array_struct__", "__array_interface__"):
        if trace.apply(hasattr, source, trace.literal(name)) is not FALSE:
            return None
    dtype = [trace.apply(np.dtype, each) for each in dtype if not is_none(each)]
    array = trace.resolve(trace.call(trace.apply(getattr, source, trace.literal("__array__")), dtype))
    if not isinstance(array, ArrayVariable):
        raise unsupported("`__array__` gives something other than a plain array")
    return trace.delegate(function, array, *dtype)


def items_of(trace: Trace, variable: Variable) -> Arguments | None:
    if isinstance(variable, TupleVariable):
        return variable.children
    if isinstance(variable, ListVariable) and variable.cls is list and isinstance(variable.contents(trace), Items):
        return None if runtime_lists.is_data(trace, variable, as_array=True) else variable.items(trace)
    return None


def _has_override(trace: Trace, hook: str, variable: Variable, depth: int = 0) -> bool:
    variable = trace.resolve(variable)
    if _is_instance(variable):
        return lookup(trace, variable.cls, hook) is not None
    items = items_of(trace, variable) if depth < _NESTING else None
    return any(_has_override(trace, hook, item, depth + 1) for item in items or ())


class _Rehearsal:
    """Calls NumPy on stand-ins that decline, to learn whom it asks, in which order, and with what.

    Which arguments count, and how they are normalised, differs by function and by release. No stand-in holds data,
    so a function that asks nobody fails before it can do anything.
    """

    def __init__(self, trace: Trace, hook: str) -> None:
        self.trace, self.hook = trace, hook
        self.classes: dict[type, type] = {}
        self.originals: dict[int, tuple[object, Variable]] = {}
        self.asked: list[tuple[object, tuple[Any, ...], dict[str, Any]]] = []

    def run(self, function: Any, args: Arguments, kwargs: Keywords) -> list[tuple[Variable, Arguments, Keywords]]:
        stand_ins = list(map(self.stand_in, args)), {name: self.stand_in(value) for name, value in kwargs.items()}
        try:
            function(*stand_ins[0], **stand_ins[1])
        except Exception as error:
            pass_on_interruption(error)
        return [
            (self.real(owner), list(map(self.real, passed)), {name: self.real(x) for name, x in options.items()})
            for owner, passed, options in self.asked
            if _is_instance(self.real(owner))  # An array declines when a stranger is among the arguments.
        ]

    def stand_in(self, variable: Variable, depth: int = 0) -> object:
        variable = self.trace.resolve(variable)
        if is_none(variable):
            return None
        made: object
        if depth < _NESTING and (items := items_of(self.trace, variable)) is not None:
            made = [self.stand_in(item, depth + 1) for item in items]
            made = tuple(made) if isinstance(variable, TupleVariable) else made
        elif isinstance(variable, ArrayVariable) or _has_override(self.trace, self.hook, variable):
            made = self.stand_in_class(variable.cls)()
        elif isinstance(variable, Mutable) and lookup(self.trace, variable.cls, self.hook):
            raise unsupported(f"`{self.hook}` of a `{variable.type_name}` is not captured")
        else:
            made = object()
        self.originals[id(made)] = made, variable
        return made

    def stand_in_class(self, cls: type) -> type:
        """It derives from the stand-ins of the class's bases, since NumPy asks a subclass first."""

        def decline(owner: object, /, *passed: object, **options: object) -> Any:
            self.asked.append((owner, passed, options))
            return NotImplemented

        if cls not in self.classes:
            method = lookup(self.trace, cls, self.hook)
            is_refused = method is not None and is_none(self.trace.resolve(method))
            known_class(self.trace, cls).mro(self.trace)
            bases = tuple(self.stand_in_class(base) for base in cls.__bases__ if base is not object)
            made = self.classes[cls] = type("StandIn", bases, {self.hook: None if is_refused else decline})
            self.originals[id(made)] = made, self.trace.known(cls)
        return self.classes[cls]

    def real(self, value: object) -> Variable:
        if id(value) in self.originals:
            return self.originals[id(value)][1]
        if type(value) is tuple:
            return TupleVariable(list(map(self.real, value)))
        if type(value) is dict:
            return DictVariable.new(self.trace, [(name, self.real(item)) for name, item in value.items()])
        return self.trace.known(value)
