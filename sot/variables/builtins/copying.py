"""`copy.copy` and `copy.deepcopy`, for what has no say in how it is copied."""

from __future__ import annotations

import copy
import copyreg
import operator
from typing import Any

import numpy as np

from sot.primitives import objects
from sot.variables import limits
from sot.variables.base import Variable
from sot.variables.exceptions import unsupported
from sot.variables.immutables import is_builtin_class, is_immutable
from sot.variables.kinds import real, runtime_lists
from sot.variables.kinds.callables import BuiltinVariable, UserDefinedFunctionVariable
from sot.variables.kinds.classes import ClassVariable, known_class
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import ListVariable, TupleVariable
from sot.variables.kinds.values import ArrayVariable, ConstantVariable, SymbolicScalarVariable
from sot.variables.semantics import arithmetic, bridge
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.descriptors import instance_dict
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.mro import definer_of, lookup
from sot.variables.state.trace import Trace

_SHARED = ConstantVariable | SymbolicScalarVariable | ClassVariable | UserDefinedFunctionVariable | BuiltinVariable
_ABSENT_HOOKS = ("__copy__", "__deepcopy__", "__setstate__", "__getnewargs__", "__getnewargs_ex__", "__getattr__")
_INHERITED_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getattribute__")


def _is_plain_instance(trace: Trace, variable: Variable) -> bool:
    cls = variable.cls
    if type(variable) not in (ObjectVariable, RealVariable) or is_builtin_class(cls) or cls in copyreg.dispatch_table:
        return False
    bases = known_class(trace, cls).mro(trace)[:-1]
    if any(is_builtin_class(base) or vars(base).get("__slots__") for base in bases) or not cls.__dictoffset__:
        return False
    if any(lookup(trace, cls, name) for name in _ABSENT_HOOKS):
        return False
    return all(definer_of(trace, cls, name) for name in _INHERITED_HOOKS)


class _Copier:
    def __init__(self, trace: Trace, *, is_deep: bool) -> None:
        self.trace, self.is_deep = trace, is_deep
        self.copies: dict[Variable, Variable] = {}

    def part(self, variable: Variable, depth: int) -> Variable:
        return self.copy(variable, depth + 1) if self.is_deep else variable

    def _earlier_copy(self, variable: Variable) -> Variable | None:
        trace = self.trace
        for earlier, result in self.copies.items():
            if earlier.cls is variable.cls:
                same = truth(trace, trace.apply(operator.is_, earlier, variable))
                if same is True:
                    return result
                trace.builder.require(truth(trace, arithmetic.negated(trace, same)))
        return None

    def copy(self, variable: Variable, depth: int = 0) -> Variable:
        variable = self.trace.resolve(variable)
        if isinstance(variable, _SHARED):
            return variable
        if depth > limits.NESTING or len(self.copies) > limits.COPIED_OBJECTS:
            raise unsupported("this is too big to copy while tracing")
        if isinstance(variable, TupleVariable) and variable.cls is tuple:
            return TupleVariable([self.part(item, depth) for item in variable.children]) if self.is_deep else variable
        return self._earlier_copy(variable) or self._new(variable, depth)

    def _new(self, variable: Variable, depth: int) -> Variable:
        trace = self.trace
        made: Any
        if isinstance(variable, ArrayVariable) and variable.cls is np.ndarray:
            made = trace.force(bridge.call_method(trace, variable, "copy", [ConstantVariable("K")], {}))
            self.copies[variable] = made
        elif isinstance(variable, RealVariable) and variable.cls in (list, dict, set) and not self.is_deep:
            return trace.apply(vars(variable.cls)["copy"], variable)
        elif isinstance(variable, ListVariable) and variable.cls is list:
            if runtime_lists.is_data(trace, variable) and not self.is_deep:
                return trace.apply(list.copy, variable)
            made = self.copies[variable] = ListVariable.new(trace, [])
            made.set_items(trace, [self.part(item, depth) for item in variable.items(trace)])
        elif isinstance(variable, DictVariable) and variable.cls is dict:
            made = self.copies[variable] = DictVariable.new(trace)
            self._fill(made, variable, depth)
        elif not isinstance(variable, RealVariable) and _is_plain_instance(trace, variable):
            cls = trace.known(variable.cls)
            made = self.copies[variable] = trace.resolve(
                trace.call(trace.apply(getattr, cls, ConstantVariable("__new__")), [cls])
            )
            self._fill(instance_dict(trace, made), instance_dict(trace, variable), depth)
        elif isinstance(variable, RealVariable) and not self.is_deep and _is_plain_instance(trace, variable):
            return variable.like(real.create(trace, objects.copy_instance, variable.operand))
        else:
            raise unsupported(f"copying a `{variable.type_name}` is not captured")
        return self.copies[variable]

    def _fill(self, target: DictVariable | None, source: DictVariable | None, depth: int) -> None:
        assert target is not None and source is not None
        for key, value in source.entries(self.trace):
            if self.is_deep and not is_immutable(key):
                raise unsupported("copying a dict whose keys are objects is not captured")
            target.set(self.trace, key, self.part(value, depth))


@handles(copy.copy)
def shallow_copy(trace: Trace, /, x: Variable) -> Variable:
    return _Copier(trace, is_deep=False).copy(x)


@handles(copy.deepcopy)
def deep_copy(trace: Trace, /, x: Variable) -> Variable:
    return _Copier(trace, is_deep=True).copy(x)
