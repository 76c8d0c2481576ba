"""NumPy's `__array_ufunc__` and `__array_function__`, for classes that are written in Python."""

from __future__ import annotations

import operator
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sot.ir.errors import WouldRaise
from sot.ops.windows import spelling_of
from sot.variables import realized
from sot.variables.base import Arguments, Keywords, Result, UnionVariable, Variable
from sot.variables.instances import ObjectVariable
from sot.variables.mappings import DictVariable
from sot.variables.sequences import Items, ListVariable, TupleVariable
from sot.variables.signals import unsupported
from sot.variables.values import ArrayVariable, ConstantVariable, is_none

if TYPE_CHECKING:
    from sot.variables.trace import Trace

_UFUNC_NAMES = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power", "matmul": "matmul", "lshift": "left_shift", "rshift": "right_shift"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal"},
}
OPERATOR_UFUNCS = {getattr(operator, f"__{name}__"): getattr(np, ufunc) for name, ufunc in _UFUNC_NAMES.items()}


def _is_instance(variable: Variable) -> bool:
    return type(variable) is ObjectVariable and not issubclass(variable.cls, np.ndarray)


def ufunc_override(trace: Trace, variable: Variable) -> Variable | None:
    """The `__array_ufunc__` of its class, which may be None itself."""
    return trace.class_attribute(variable.cls, "__array_ufunc__") if _is_instance(variable) else None


def _in_order(candidates: list[Variable]) -> list[Variable]:
    """One of each class: subclasses before their bases, and otherwise from left to right."""
    ordered: list[Variable] = []
    for candidate in candidates:
        if not any(candidate.cls is other.cls for other in ordered):
            bases = (n for n, other in enumerate(ordered) if other.cls in candidate.cls.__mro__)
            ordered.insert(next(bases, len(ordered)), candidate)
    return ordered


def is_not_implemented(trace: Trace, result: Variable) -> bool:
    result = trace.narrow(result)
    if isinstance(result, UnionVariable):
        if any(is_not_implemented(trace, each) for each in result.alternatives.values()):
            raise unsupported("an operator gives `NotImplemented` on some paths only")
        return False
    return trace.class_of(result) is types.NotImplementedType


def _first_answer(trace: Trace, name: str, owners: list[Variable], args: Arguments, kwargs: Keywords) -> Variable:
    for owner in _in_order(owners):
        result = trace.force(trace.call_special(owner, name, args, kwargs))
        if not is_not_implemented(trace, result):
            return result
    raise WouldRaise


def override(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Result | None:
    """The call as NumPy hands it to an argument's class, if any asks for it."""
    if type(function) is np.ufunc:
        return _ufunc(trace, function, "__call__", args, kwargs)
    if type(function) is types.BuiltinFunctionType and type(function.__self__) is np.ufunc:
        return _ufunc(trace, function.__self__, function.__name__, args, kwargs)
    if type(function) is not type(np.sum) and not spelling_of(function):
        return None
    relevant = list(_relevant(trace, [*args, *kwargs.values()]))
    owners = [x for x in relevant if _is_instance(x) and trace.class_attribute(x.cls, "__array_function__")]
    if not owners:
        return None
    # Which arguments count differs by function. The first always does, and others cannot matter if they are its kin.
    if not any(x is owners[0] for x in _relevant(trace, args[:3])) or len({id(x.cls) for x in owners}) > 1:
        raise unsupported("`__array_function__` with such a mix of arguments is not captured")
    if not _dispatches_on(function, args, kwargs, trace, owners[0]):
        return None
    classes = dict.fromkeys(x.cls for x in relevant if isinstance(x, ArrayVariable) or x.cls is owners[0].cls)
    passed = [trace.known(function), trace.literal(tuple(classes)), TupleVariable(args)]
    return _first_answer(trace, "__array_function__", owners, [*passed, DictVariable.new(trace, kwargs.items())], {})


class _Probe:
    def __array_function__(self, *_: Any) -> Any:
        return self


def _dispatches_on(function: Any, args: Arguments, kwargs: Keywords, trace: Trace, owner: Variable) -> bool:
    """Ask NumPy, with a probe where the owner's kind stands and nothing that could be computed with elsewhere."""
    probe = _Probe()

    def stand_in(variable: Variable, depth: int = 0) -> Any:
        variable = trace.resolve(variable)
        if depth < 2 and (items := _items(trace, variable)) is not None:
            return [stand_in(item, depth + 1) for item in items]
        return probe if variable.cls is owner.cls else _Probe

    try:
        return function(*map(stand_in, args), **{name: stand_in(x) for name, x in kwargs.items()}) is probe
    except Exception:
        return False


def _items(trace: Trace, variable: Variable) -> Arguments | None:
    if isinstance(variable, TupleVariable):
        return variable.children
    if isinstance(variable, ListVariable) and isinstance(variable.contents(trace), Items):
        return None if realized.is_data(trace, variable, as_array=True) else variable.items(trace)
    return None


def _relevant(trace: Trace, args: Arguments, depth: int = 0) -> Iterator[Variable]:
    for arg in map(trace.resolve, args):
        items = _items(trace, arg) if depth < 2 else None
        yield from [arg] if items is None else _relevant(trace, items, depth + 1)


def _ufunc(trace: Trace, ufunc: np.ufunc, method: str, args: Arguments, kwargs: Keywords) -> Result | None:
    outputs = list(_relevant(trace, [kwargs["out"]], 1)) if "out" in kwargs else []
    operands = [*map(trace.resolve, args), *outputs]
    owners = [x for x in operands if ufunc_override(trace, x)]
    if not owners:
        return None
    count = {"__call__": ufunc.nin, "outer": 2, "reduce": 1, "accumulate": 1}.get(method, len(args))
    if len(args) != count or "where" in kwargs or any(map(is_none, outputs)):
        raise unsupported("`__array_ufunc__` with such arguments is not captured")
    normalised = {**kwargs, "out": TupleVariable(outputs)} if outputs else kwargs
    passed = [trace.known(ufunc), ConstantVariable(method), *args]
    return _first_answer(trace, "__array_ufunc__", owners, passed, normalised)
