"""Between Variables and the arguments and results of `sot.ops.api`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from sot import primitives as p
from sot.autodiff.intrinsics import call_underived
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.sizes import Condition, Expr
from sot.ops import api
from sot.ops.arguments import Opaque, SymbolicRange
from sot.ops.callouts.custom import find, name_if_impure
from sot.variables import limits
from sot.variables.base import Arguments, GraphVariable, Keywords, Mutable, Result, Tail, Variable
from sot.variables.exceptions import BreakKind, GraphBreak, unsupported
from sot.variables.immutables import is_builtin_class, is_immutable
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.arrays import EncodedVariable
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.instances import ObjectVariable, underlying
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.sequences import ListVariable, RangeVariable, SliceVariable, TupleVariable
from sot.variables.kinds.values import (
    ArrayVariable,
    ConstantVariable,
    MappedViewVariable,
    RuntimeObjectVariable,
    from_operand,
    size_of,
)
from sot.variables.semantics import folding, overrides, refusals
from sot.variables.semantics.constants import as_constant
from sot.variables.state.trace import Trace

INTEGERS = (np.integer, np.bool_)
# What these give for an `np.memmap` is a plain array, a number, or a view.
_MAPPED_METHODS = frozenset({"sum", "mean", "min", "max", "std", "var", "prod", "any", "all", "fill", "item"})
_MAPPED_VIEWS = frozenset({"reshape", "transpose", "T", "swapaxes"})
_MAPPED_ATTRIBUTES = frozenset({"shape", "ndim", "size", "dtype", "itemsize", "nbytes"})

Extension = Callable[[Trace, Any, Arguments, Keywords], Result | None]
_extensions: list[Extension] = []


def extension(handler: Extension) -> Extension:
    """Registers a handler that sees each request first, and gives None for those on plain arrays.

    A method or an attribute comes as its entry in `np.ndarray`, and any other attribute as a call of `getattr`.
    """
    _extensions.append(handler)
    return handler


def _extended(trace: Trace, function: object, args: Arguments, kwargs: Keywords) -> Result | None:
    return next(filter(None, (handler(trace, function, args, kwargs) for handler in _extensions)), None)


def _extended_member(trace: Trace, receiver: Variable, name: str, args: Arguments, kwargs: Keywords) -> Result | None:
    if isinstance(receiver, RuntimeObjectVariable):
        return None
    if name in vars(np.ndarray):
        return _extended(trace, vars(np.ndarray)[name], [receiver, *args], kwargs)
    return _extended(trace, getattr, [receiver, ConstantVariable(name)], {})


def is_numpy(variable: Variable) -> bool:
    """For a resolved variable: whether NumPy's operations decide what operators do with it."""
    if isinstance(variable, RuntimeObjectVariable):
        return variable.example is not None
    if isinstance(variable, ConstantVariable | GraphVariable | EncodedVariable):
        return issubclass(variable.cls, np.ndarray | np.generic)
    return False


def is_index_helper(variable: Variable) -> bool:
    return isinstance(variable, ObjectVariable) and api.is_index_helper(variable.value)


class _Conversion:
    """Remembers the arrays that went in, since one that comes back is the same object.

    `impure_callee` is the name of the user's function that gets the arguments, if it may change or keep them.
    """

    def __init__(self, trace: Trace, impure_callee: str | None = None) -> None:
        self.trace, self.impure_callee = trace, impure_callee
        self.arrays: dict[Value, Variable] = {}

    def argument(self, variable: Variable, depth: int = 0) -> Any:
        trace = self.trace
        variable = runtime_lists.written_out(trace, underlying(trace, variable))
        if depth > limits.NESTING:
            raise unsupported("an argument is nested too deeply")
        if self.impure_callee and isinstance(variable, ListVariable | DictVariable) and self.is_shared(variable):
            reason = f"`{self.impure_callee}` may change the `{variable.type_name}` that it is given"
            raise GraphBreak(BreakKind.OPAQUE_CALL, reason, "pass a tuple or an array, if it changes nothing")
        if listed := runtime_lists.as_listed(trace, variable):
            return listed
        match variable:
            case ConstantVariable():
                return variable.value
            case ClassVariable() if is_builtin_class(variable.value):
                return variable.value
            case RuntimeObjectVariable() if variable.example is not None:
                return Opaque(variable.operand, variable.example)
            case RuntimeObjectVariable():
                return as_constant(trace, variable, "this argument")
            case GraphVariable():
                if isinstance(variable, ArrayVariable):
                    self.arrays[variable.operand] = variable
                return variable.operand
            case TupleVariable():
                return tuple(self.argument(item, depth + 1) for item in variable.children)
            case SliceVariable():
                return slice(*(self.argument(part, depth + 1) for part in variable.children))
            case RangeVariable():
                return SymbolicRange(*map(size_of, variable.children))
            case ListVariable() if is_builtin_class(variable.cls):
                return [self.argument(item, depth + 1) for item in variable.items(trace)]
            case DictVariable() if variable.cls is dict:
                return {key: self.argument(item, depth + 1) for key, item in variable.entries(trace)}
        value = getattr(variable, "value", None)
        if is_index_helper(variable) or (variable.tracker and api.is_api(value)):
            return trace.guards.pin_identity(variable) if isinstance(variable, ObjectVariable) else value
        raise refusals.odd_operand(variable)

    def is_shared(self, container: Mutable) -> bool:
        """Whether the program can see the container after the call, which gets a copy of it."""
        return container.tracker is not None or self.trace.interpreter.is_referenced(container)

    def result(self, value: object) -> Variable:
        if isinstance(value, Value) and value in self.arrays:
            return self.arrays[value]
        if isinstance(value, Value | Expr | Condition):
            return from_operand(value)
        if isinstance(value, Opaque):
            return RuntimeObjectVariable(value.value, type(value.example), example=value.example)
        if isinstance(value, tuple):
            return TupleVariable([self.result(item) for item in value], type(value))
        if isinstance(value, list):
            return ListVariable.new(self.trace, [self.result(item) for item in value])
        if isinstance(value, slice):
            return SliceVariable([self.result(part) for part in (value.start, value.stop, value.step)])
        assert is_immutable(value), value
        return self.trace.literal(value)

    def run(self, build: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Variable:
        converted = [self.argument(arg) for arg in args], {name: self.argument(arg) for name, arg in kwargs.items()}
        first_node = len(self.trace.builder.region.nodes)
        value = build(*converted)
        self.trace.interpreter.note_effects(first_node)
        return self.result(value)

    @property
    def has_mapped(self) -> bool:
        return any(variable.cls is np.memmap for variable in self.arrays.values())


def _mapped_result(result: Variable, conversion: _Conversion, remake: Callable[..., Any], args: Arguments) -> Variable:
    if not isinstance(result, ArrayVariable) or result.operand in conversion.arrays:
        return result
    node = result.operand.node
    if node and isinstance(node.op, p.View):
        base: Any = node.operands[0]
        while base not in conversion.arrays and base.node and isinstance(base.node.op, p.View):
            base = base.node.operands[0]
        if base in conversion.arrays and conversion.arrays[base].cls is np.memmap:
            return MappedViewVariable(result.operand, remake, args)
    return result


def _not_for_mapped(name: str) -> GraphBreak:
    return GraphBreak(
        BreakKind.UNSUPPORTED, f"`{name}` of an `np.memmap` is not captured", "pass in `np.asarray` of it"
    )


def _operations(trace: Trace) -> ModuleType:
    """What builds a call. Where a derivative is being taken, it also marks those that have rules."""
    if not trace.spans():
        return api
    from sot.autodiff import calls  # Loads the rules.

    return calls


def call(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Result:
    if (extended := _extended(trace, function, args, kwargs)) is not None:
        return extended
    op = find(function)
    if op and op.vjp and trace.spans() and not trace.interpreter.first_arguments(call_underived.__code__):
        from sot.gradients.custom import rule_of  # It is traced like the user's code, which this layer serves.

        return trace.delegate(rule_of(op.function, op.vjp), *args, **kwargs)
    given = [*args, *kwargs.values()]
    if (
        api.is_foldable(function)
        and all(folding.is_plain(trace, arg) for arg in given)
        and (all(folding.is_constant(trace, arg) for arg in given) or not api.is_api(function))
    ):
        return folding.fold(trace, function, args, kwargs)
    if (overridden := overrides.override(trace, function, args, kwargs)) is not None:
        return overridden

    def run() -> Variable:
        conversion = _Conversion(trace, name_if_impure(function))
        result = conversion.run(lambda a, k: _operations(trace).call(trace.builder, function, a, k), args, kwargs)
        if not conversion.has_mapped:
            return result
        name = getattr(function, "__name__", "this function")
        if function is operator.getitem:
            return _mapped_result(result, conversion, function, args)
        is_operator = getattr(function, "__module__", None) in ("_operator", "builtins")
        if (is_operator or isinstance(function, np.ufunc) or name in _MAPPED_METHODS or name in ("dot", "array")) and (
            name != "array" or not kwargs.keys() - {"dtype"}
        ):
            return result
        raise _not_for_mapped(name)

    return Tail(run)


def call_method(trace: Trace, receiver: Variable, name: str, args: Arguments, kwargs: Keywords) -> Result:
    if (extended := _extended_member(trace, receiver, name, args, kwargs)) is not None:
        return extended

    def run() -> Variable:
        is_listing = name == "tolist" and not args and not kwargs
        if is_listing and isinstance(receiver, ArrayVariable) and (listed := runtime_lists.from_array(trace, receiver)):
            return listed
        conversion = _Conversion(trace)
        given = [receiver, *args]
        result = conversion.run(
            lambda a, k: _operations(trace).call_method(trace.builder, a[0], name, a[1:], k), given, kwargs
        )
        if not conversion.has_mapped or name in _MAPPED_METHODS:
            return result
        if name in _MAPPED_VIEWS and not kwargs:
            view = _mapped_result(result, conversion, getattr(np.memmap, name), given)
            if isinstance(view, MappedViewVariable):
                return view
        raise _not_for_mapped(name)

    return Tail(run)


def has_method(trace: Trace, receiver: Variable, name: str) -> bool:
    if isinstance(receiver, EncodedVariable):
        return not name.startswith("_") and callable(getattr(receiver.cls, name, None))
    return api.has_method(_Conversion(trace).argument(receiver), name)


def attribute(trace: Trace, receiver: Variable, name: str) -> Result:
    if (extended := _extended_member(trace, receiver, name, [], {})) is not None:
        return extended

    def run() -> Variable:
        conversion = _Conversion(trace)
        result = conversion.run(lambda a, _: api.attribute(trace.builder, a[0], name), [receiver], {})
        if not conversion.has_mapped or name in _MAPPED_ATTRIBUTES:
            return result
        if name in _MAPPED_VIEWS:
            return _mapped_result(result, conversion, operator.attrgetter(name), [receiver])
        raise _not_for_mapped(name)

    return Tail(run)


def reshaped_in_place(trace: Trace, array: Variable, shape: Variable) -> Result:
    """The array as it is after `array.shape = shape`."""
    if not isinstance(array, ArrayVariable):
        raise WouldRaise
    return Tail(
        lambda: _Conversion(trace).run(lambda a, _: api.reshaped_in_place(trace.builder, *a), [array, shape], {})
    )
