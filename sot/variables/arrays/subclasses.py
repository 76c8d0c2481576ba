"""Subclasses of `np.ndarray` that are written in Python.

An operation is done on plain arrays, and then calls the hooks that NumPy would, as often and with the same arguments.
Where that is not known for a function, it is a break.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from guards import Tracker
from sot.ir.errors import WouldRaise
from sot.ir.operands import base_of
from sot.variables import libraries
from sot.variables.arrays.requests import IN_PLACE, Rules, apply, index_parts, is_integer, items, members
from sot.variables.base import Arguments, Keywords, Mutable, Result, Variable
from sot.variables.exceptions import Raised, unsupported
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.arrays import EncodedVariable, SubclassArrayVariable, adopted
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.iterators import SequenceIterator
from sot.variables.kinds.sequences import SliceVariable, TupleVariable
from sot.variables.kinds.values import FALSE, NONE, TRUE, ZERO, ArrayVariable, ConstantVariable, is_none
from sot.variables.semantics import factory
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.descriptors import call_special
from sot.variables.semantics.mro import definer_of, has_base, lookup
from sot.variables.semantics.overrides import OPERATOR_UFUNCS, is_not_implemented
from sot.variables.state.trace import Trace

RULES = Rules()

_ELLIPSIS = ConstantVariable(...)
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}


def is_users_subclass(cls: type) -> bool:
    """Whether all that it adds to `np.ndarray` can be traced, and an instance can be made again."""
    if cls is np.ndarray or type(cls) is not type or not issubclass(cls, np.ndarray):
        return False
    added = [base for base in cls.__mro__ if base is not np.ndarray and base is not object]
    if any(is_builtin_class(base) or "__del__" in vars(base) for base in added):
        return False
    if any(issubclass(base, np.ndarray) and libraries.is_library_module(str(base.__module__)) for base in added):
        return False
    try:
        adopted(np.empty(0), cls)
    except TypeError:
        return False
    return True


@factory.FACTORY.rule(before=factory.text)
def subclass_arrays(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if not is_users_subclass(type(value)):
        return None
    return factory.tracked_object(trace, tracker, value, SubclassArrayVariable)


def _data(trace: Trace, x: SubclassArrayVariable) -> ArrayVariable:
    data = trace.resolve(trace.read(x, x.DATA))
    if not isinstance(data, ArrayVariable):
        raise unsupported(f"a `{x.type_name}` that holds anything but ordinary numbers is not captured")
    return data


def _stripped(trace: Trace, given: Variable) -> Variable:
    """With plain arrays in place of instances."""
    given = trace.resolve(given)
    if isinstance(given, SubclassArrayVariable):
        return _data(trace, given)
    if isinstance(given, TupleVariable) and given.cls is tuple:
        return TupleVariable([_stripped(trace, item) for item in given.children])
    is_strange = isinstance(given, ObjectVariable | EncodedVariable) and not isinstance(given, ClassVariable)
    if (is_strange and given.cls is not list) or given.cls is np.memmap:
        raise unsupported(f"a `{given.type_name}` together with a subclass of `np.ndarray` is not captured")
    return given


def _plainly(trace: Trace, function: object, /, *args: Variable, **kwargs: Variable) -> Variable:
    named = {name: _stripped(trace, value) for name, value in kwargs.items()}
    return apply(trace, function, *(_stripped(trace, each) for each in args), **named)


def inherits(trace: Trace, x: Variable, name: str) -> bool:
    return definer_of(trace, x.cls, name) is np.ndarray


# Hooks.


def _instance(trace: Trace, cls: type, data: Variable, source: Variable) -> SubclassArrayVariable:
    """A new one, which has been finalised from the source."""
    made = SubclassArrayVariable(cls)
    trace.heap.replace(made, {made.DATA: data})
    if not inherits(trace, made, "__array_finalize__"):
        trace.force(call_special(trace, made, "__array_finalize__", [source]))
    return made


def _wrapped(trace: Trace, owner: Variable, result: Variable, context: Variable, *, is_new: bool = True) -> Variable:
    """What the owner's `__array_wrap__` makes of a ufunc's result."""
    is_scalar = is_new and not isinstance(result, ArrayVariable)
    array = apply(trace, np.array, result) if is_scalar else result
    wrap = apply(trace, getattr, owner, ConstantVariable("__array_wrap__"))
    try:
        return trace.call(wrap, [array, context, TRUE if is_scalar else FALSE])
    except Raised:  # NumPy may call it again, with fewer arguments.
        raise WouldRaise from None


def _wrapper_among(trace: Trace, operands: Arguments) -> Variable:
    """The first instance that has the highest priority."""
    instances = [each for each in operands if isinstance(each, SubclassArrayVariable)]
    name = ConstantVariable("__array_priority__")
    priorities = [as_constant(trace, apply(trace, getattr, each, name), "the priority") for each in instances]
    if not all(type(each) in (int, float) and each >= 0 for each in priorities):
        raise unsupported("this `__array_priority__` is not captured")
    return instances[priorities.index(max(priorities))]


@RULES(*members("__array_priority__"))
def default_priority(trace: Trace, _: object, x: Variable, /) -> Variable:
    return ConstantVariable(0.0)


@RULES(*members("__array_finalize__"))
def default_finalize(trace: Trace, _: object, x: Variable, source: Variable, /) -> Variable:
    return NONE


@RULES(*members("__array_wrap__"))
def default_wrap(
    trace: Trace, _: object, x: Variable, array: Variable, context: Variable = NONE, return_scalar: Variable = NONE, /
) -> Variable | None:
    if not isinstance(x, SubclassArrayVariable) or not isinstance(array, ArrayVariable | SubclassArrayVariable):
        return None
    return array if array.cls is x.cls else _instance(trace, x.cls, _plainly(trace, *members("view"), array), x)


@RULES(*members("__array_ufunc__"))
def default_ufunc(
    trace: Trace, _: object, x: Variable, ufunc: Variable, method: Variable, /, *args: Variable, **kwargs: Variable
) -> Variable | None:
    given = [*args, *kwargs.values(), *(item for each in kwargs.values() for item in items(trace, each) or ())]
    if any(isinstance(each, Mutable) for each in given):
        return None
    return trace.call(apply(trace, getattr, ufunc, method), args, kwargs)


# Ufuncs and operators.


def call_ufunc(
    trace: Trace, ufunc: np.ufunc, args: Arguments, kwargs: Keywords, spelling: object = None
) -> Variable | None:
    """`spelling` is the operator that stands for it, if any."""
    inputs, outputs = [*map(trace.resolve, args)], list[Variable]()
    if ufunc.nout != 1 or len(inputs) != ufunc.nin or kwargs.keys() - {"out"}:
        return None
    if "out" in kwargs:
        outputs = items(trace, kwargs["out"]) or [trace.resolve(kwargs["out"])]
        if len(outputs) != 1 or not isinstance(outputs[0], ArrayVariable | SubclassArrayVariable):
            return None
    instances = [each for each in (*inputs, *outputs) if isinstance(each, SubclassArrayVariable)]
    overriding = [each for each in instances if not inherits(trace, each, "__array_ufunc__")]
    has_hooks = overriding or not all(inherits(trace, each, "__array_wrap__") for each in instances)
    if has_hooks and spelling in (operator.pow, operator.ipow):  # The operator chooses among several ufuncs.
        return None
    if overriding:
        return _overridden(trace, overriding, ufunc, inputs, outputs)
    named = {"out": outputs[0]} if outputs and spelling is None else {}
    result = _plainly(trace, spelling or ufunc, *inputs, **named)
    context = TupleVariable([trace.known(ufunc), TupleVariable([*inputs, *outputs]), ZERO])
    if not outputs:
        return _wrapped(trace, _wrapper_among(trace, inputs), result, context)
    if not isinstance(outputs[0], SubclassArrayVariable):
        return outputs[0]
    return _wrapped(trace, outputs[0], outputs[0], context, is_new=False)


def _overridden(
    trace: Trace, owners: Arguments, ufunc: np.ufunc, inputs: Arguments, outputs: Arguments
) -> Variable | None:
    hook = lookup(trace, owners[0].cls, "__array_ufunc__")
    if any(each.cls is not owners[0].cls for each in owners) or hook is None or is_none(trace.resolve(hook)):
        return None
    for each in inputs:
        _stripped(trace, each)  # No other class may have a say.
    given = [trace.known(ufunc), ConstantVariable("__call__"), *inputs]
    named = {"out": TupleVariable(outputs)} if outputs else {}
    result = trace.force(call_special(trace, owners[0], "__array_ufunc__", given, named))
    if is_not_implemented(trace, result):
        raise WouldRaise
    return result


def _register_operator(function: Any, ufunc: np.ufunc) -> None:
    name = function.__name__.strip("_")
    reflected = f"__{_MIRRORED.get(name, f'r{name}')}__"

    @RULES(*members(f"__{name}__"))
    def forward(trace: Trace, _: object, left: Variable, right: Variable, /) -> Variable | None:
        is_numeric = not is_none(right) and right.cls not in (str, bytes)
        return call_ufunc(trace, ufunc, [left, right], {}, function) if is_numeric else None

    @RULES(function)
    def from_plain(trace: Trace, _: object, left: Variable, right: Variable, /) -> Variable | None:
        """A subclass on the right goes first."""
        is_array = isinstance(left, ArrayVariable)
        if inherits(trace, right, reflected) and not (is_array and name in _MIRRORED):
            is_mirrored = name in _MIRRORED and not is_array
            return None if is_mirrored and _has_hooks(trace, right) else forward(trace, function, left, right)
        result = trace.force(call_special(trace, right, reflected, [left])) if is_array else None
        return None if result is None or is_not_implemented(trace, result) else result

    if name not in _MIRRORED:
        RULES(*members(reflected))(lambda trace, _, right, left, /: forward(trace, function, left, right))


def _has_hooks(trace: Trace, x: Variable) -> bool:
    return not (inherits(trace, x, "__array_ufunc__") and inherits(trace, x, "__array_wrap__"))


def _register_in_place(function: Any, ufunc: np.ufunc) -> None:
    @RULES(function, *members(f"__{function.__name__}__"))
    def update(trace: Trace, _: object, left: Variable, right: Variable, /) -> Result | None:
        if isinstance(left, ArrayVariable | SubclassArrayVariable):
            return call_ufunc(trace, ufunc, [left, right], {"out": left}, function)
        return RULES.attempt(trace, IN_PLACE[function], [left, right], {})


for _function, _ufunc in OPERATOR_UFUNCS.items():
    if _function is not divmod:
        _register_operator(_function, _ufunc)
for _function, _plain in IN_PLACE.items():
    _register_in_place(_function, OPERATOR_UFUNCS[_plain])


@RULES(*members(*(f"__{name}__" for name in _UNARY)))
def unary(trace: Trace, function: Any, x: Variable, /) -> Variable | None:
    name = function.__name__.strip("_")
    return call_ufunc(trace, _UNARY[name], [x], {}, getattr(operator, name))


_REDUCTIONS = ("sum", "prod", "min", "max", "any", "all", "mean")


@RULES(*members(*_REDUCTIONS), *(getattr(np, name) for name in _REDUCTIONS))
def reduce(
    trace: Trace, function: Any, x: Variable, /, axis: Variable = NONE, *, keepdims: Variable = FALSE
) -> Variable | None:
    name, is_method = function.__name__, hasattr(function, "__objclass__")
    if not isinstance(x, SubclassArrayVariable) or not inherits(trace, x, "__array_ufunc__"):
        return None
    if not is_method and not inherits(trace, x, name):
        return None
    if name == "mean" and (_has_hooks(trace, x) or _data(trace, x).type.dtype == np.float16):
        return None  # It takes more steps, which the hooks would see.
    return _wrapped(trace, x, _plainly(trace, function, x, axis=axis, keepdims=keepdims), NONE)


# Views and copies.


@RULES(*members("view"))
def view_as(trace: Trace, function: object, x: Variable, /, type: Variable) -> Variable | None:
    is_array = isinstance(x, SubclassArrayVariable) or (isinstance(x, ArrayVariable) and x.cls is np.ndarray)
    if not is_array or not isinstance(type, ClassVariable) or not has_base(trace, type.value, np.ndarray):
        return None
    if type.value is np.ndarray:
        return _plainly(trace, function, x)
    return _instance(trace, type.value, _plainly(trace, function, x), x) if is_users_subclass(type.value) else None


@RULES(*members("view", "copy", "flatten"), np.zeros_like, np.ones_like, np.empty_like)
def alike(trace: Trace, function: object, x: Variable, /) -> Variable | None:
    return _instance(trace, x.cls, _plainly(trace, function, x), x) if isinstance(x, SubclassArrayVariable) else None


@RULES(*members("astype"))
def convert(trace: Trace, function: object, x: Variable, /, dtype: Variable) -> Variable | None:
    data = _plainly(trace, function, x, dtype)
    return _instance(trace, x.cls, data, x) if isinstance(data, ArrayVariable) else None


@RULES(*members("reshape", "ravel"))
def rearrange(trace: Trace, function: object, x: Variable, /, *args: Variable) -> Variable | None:
    """Only where it gives a view, as a copy is made in two steps."""
    if not isinstance(x, SubclassArrayVariable) or any(each.cls is str for each in args):
        return None
    data = _plainly(trace, function, x, *args)
    is_view = isinstance(data, ArrayVariable) and base_of(data.operand) is base_of(_data(trace, x).operand)
    return _instance(trace, x.cls, data, x) if is_view else None


@RULES(*members("T", "transpose", "swapaxes"))
def transpose(trace: Trace, function: object, x: Variable, /, *args: Variable) -> Variable | None:
    """NumPy moves the axes only after the view has been finalised."""
    if not isinstance(x, SubclassArrayVariable):
        return None
    data = _plainly(trace, function, x, *args)
    made = _instance(trace, x.cls, _data(trace, x), x)
    trace.heap.write(made, made.DATA, data)
    return made


def _has_array_of_rank_0(trace: Trace, key: Variable) -> bool:
    parts = index_parts(trace, _stripped(trace, key))
    return any(isinstance(part, ArrayVariable) and not part.type.ndim for part in parts)


@RULES(operator.getitem, *members("__getitem__"))
def get_item(trace: Trace, _: object, x: Variable, key: Variable, /) -> Variable | None:
    if _has_array_of_rank_0(trace, key):
        return None  # NumPy takes a view, and then copies that.
    data = _plainly(trace, operator.getitem, x, key)
    is_instance = isinstance(x, SubclassArrayVariable) and isinstance(data, ArrayVariable)
    return _instance(trace, x.cls, data, x) if is_instance else data


@RULES(operator.setitem, *members("__setitem__"))
def set_item(trace: Trace, _: object, x: Variable, key: Variable, value: Variable, /) -> Variable | None:
    """NumPy writes to a part of an instance through the view that its `__getitem__` gives."""
    if _has_array_of_rank_0(trace, key):
        return None
    parts = index_parts(trace, key)
    is_ellipsis = [isinstance(part, ConstantVariable) and part.value is ... for part in parts]
    is_basic = all(
        is_integer(part) or is_none(part) or isinstance(part, SliceVariable) or is_dots
        for part, is_dots in zip(parts, is_ellipsis, strict=True)
    )
    if isinstance(x, SubclassArrayVariable) and is_basic and is_ellipsis != [True]:
        is_element = len(parts) == _data(trace, x).type.ndim and all(map(is_integer, parts))
        if not is_element:
            if not _data(trace, x).type.writeable:
                raise WouldRaise
            x, key = apply(trace, operator.getitem, x, key), _ELLIPSIS
            if not isinstance(x, ArrayVariable | SubclassArrayVariable):
                raise WouldRaise
    return _plainly(trace, operator.setitem, x, key, value)


@RULES(*members("__iter__"))
def iterate(trace: Trace, _: object, x: SubclassArrayVariable, /) -> Variable | None:
    if not _data(trace, x).type.ndim:
        raise WouldRaise
    is_ordinary = inherits(trace, x, "__len__") and inherits(trace, x, "__getitem__")
    return SequenceIterator.new(trace, type(iter(np.empty(0))), sequence=x, position=ZERO) if is_ordinary else None


# What does not depend on the class.

_CONVERSIONS = {"len": len, "bool": bool, "int": int, "float": float, "complex": complex, "index": operator.index}


@RULES(*members(*(f"__{name}__" for name in _CONVERSIONS)))
def to_python(trace: Trace, function: Any, x: Variable, /) -> Variable:
    return _plainly(trace, _CONVERSIONS[function.__name__.strip("_")], x)


@RULES(*members("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "fill", "item"), np.linalg.norm)
def ignore_class(trace: Trace, function: object, /, *args: Variable) -> Variable:
    return _plainly(trace, function, *args)


@RULES(np.shape, np.ndim, np.size)
def describe(trace: Trace, function: Any, x: Variable, /) -> Variable:
    return apply(trace, getattr, x, ConstantVariable(function.__name__))


@RULES(np.where)
def choose(trace: Trace, function: object, condition: Variable, a: Variable, b: Variable, /) -> Variable:
    return _plainly(trace, function, condition, a, b)


@RULES(np.asarray, np.array, np.ascontiguousarray)
def to_plain(trace: Trace, function: object, x: Variable, /, dtype: Variable = NONE) -> Variable:
    return apply(trace, function, _plainly(trace, *members("view"), x), dtype)


@RULES(np.asanyarray)
def as_any_array(trace: Trace, _: object, x: Variable, /) -> Variable:
    return x
