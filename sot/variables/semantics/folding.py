"""Pure functions of immutable values: called now on constants, and at run time where they make text from data."""

from __future__ import annotations

import cmath
import math
import operator
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from guards import pass_on_interruption
from sot import primitives as p
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import Value, type_of
from sot.ir.types import BOOL, INT, OBJECT, Type, scalar_type_of
from sot.variables import limits
from sot.variables.base import Arguments, Keywords, UnionVariable, Variable
from sot.variables.exceptions import BreakKind, GraphBreak
from sot.variables.immutables import is_immutable
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.errors import python_error
from sot.variables.kinds.instances import underlying
from sot.variables.kinds.mappings import DictVariable, SetVariable
from sot.variables.kinds.sequences import ListVariable, RangeVariable, SliceVariable, TupleVariable
from sot.variables.kinds.values import (
    ArrayVariable,
    CharacterVariable,
    ConstantVariable,
    RuntimeObjectVariable,
    SymbolicScalarVariable,
    from_operand,
    scalar_operand,
)
from sot.variables.rebuild import Rebuilder
from sot.variables.semantics.constants import as_constant, operand_constant
from sot.variables.state.trace import Trace

_IMMUTABLE_CLASSES = (str, bytes, int, float, complex, bool, range, slice, frozenset, tuple, types.NoneType, np.dtype)
_MUTATING_OPERATORS = ("setitem", "delitem", "call", "attrgetter", "itemgetter", "methodcaller")
_PURE = {
    id(function): function
    for function in (
        *(abs, ascii, bin, chr, divmod, format, hash, hex, len, max, min, oct, ord, pow, repr, round, sum, sorted),
        *(str, bytes, int, float, complex, bool, range, frozenset, str.maketrans),
        *(member for module in (math, cmath) for name, member in vars(module).items() if callable(member)),
        *(getattr(operator, name) for name in operator.__all__ if name not in _MUTATING_OPERATORS),
    )
}
_GIVES_TEXT = {id(function) for function in (str, repr, ascii, format, chr, bin, hex, oct)}
_TEXT_METHODS: dict[str, Type] = {
    **dict.fromkeys(("format", "join", "upper", "lower", "title", "strip", "lstrip", "rstrip", "replace"), OBJECT),
    **dict.fromkeys(("ljust", "rjust", "center", "zfill", "__add__", "__mod__", "__mul__", "__rmul__"), OBJECT),
    **dict.fromkeys(("startswith", "endswith", "__contains__"), BOOL),
    **dict.fromkeys(("__len__", "find", "count"), INT),
}
_GROWING = ("pow", "ipow", "lshift", "ilshift", "mul", "imul", "__mul__", "__rmul__", "factorial", "bytes")
_LARGEST_RESULT = 1 << 20


def is_pure(function: Any) -> bool:
    if type(function) in (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType):
        owner = function.__objclass__
        return owner in _IMMUTABLE_CLASSES or issubclass(owner, np.dtype | np.generic)
    return id(function) in _PURE


def is_plain(trace: Trace, variable: Variable, *, arrays: bool = False, depth: int = 0) -> bool:
    """Whether it is made only of Python's own numbers, text and containers, so that using it runs no user code."""
    if depth > limits.NESTING:
        return False
    variable = trace.resolve(variable)
    parts: Arguments
    match variable:
        case ConstantVariable() | SymbolicScalarVariable() | RangeVariable() | CharacterVariable():
            return True
        case ClassVariable():
            return is_immutable(variable.value)
        case RuntimeObjectVariable():
            return variable.cls in (str, bytes)
        case ArrayVariable():
            return arrays
        case TupleVariable() | SliceVariable() if variable.cls in (tuple, slice):
            parts = variable.children
        case ListVariable() if variable.cls is list and not runtime_lists.is_data(trace, variable):
            parts = variable.items(trace)
        case DictVariable() if variable.cls is dict and all(map(is_immutable, variable.keys(trace))):
            parts = [value for _, value in variable.entries(trace)]
        case SetVariable() if variable.cls is set and not variable.tracker:
            return all(map(is_immutable, variable.members(trace, ordered=True)))
        case _:
            return False
    return all(is_undecided(trace, part) or is_plain(trace, part, arrays=arrays, depth=depth + 1) for part in parts)


def is_undecided(trace: Trace, item: Variable) -> bool:
    """Whether it is one of several numbers or constants. To ask which, of each item, would take 2**n branches."""
    item = trace.narrow(item)
    return isinstance(item, UnionVariable) and all(
        isinstance(each, ConstantVariable | SymbolicScalarVariable) for each in item.alternatives.values()
    )


def is_constant(trace: Trace, variable: Variable) -> bool:
    """For a plain variable: whether folding it needs no new guard on a number."""
    variable = trace.resolve(variable)
    parts: Arguments
    match variable:
        case TupleVariable() | SliceVariable() | RangeVariable():
            parts = variable.children
        case ListVariable():
            parts = variable.items(trace)
        case DictVariable():
            parts = [value for _, value in variable.entries(trace)]
        case _:
            return isinstance(variable, ConstantVariable | ClassVariable | SetVariable)
    return all(not is_undecided(trace, part) and is_constant(trace, part) for part in parts)


def is_foldable(trace: Trace, *given: Variable) -> bool:
    return all(is_plain(trace, each) and is_constant(trace, each) for each in given)


def attempt(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Variable | None:
    if not is_pure(function):
        return None
    owner = getattr(function, "__objclass__", None)
    if owner in (int, str) and function.__name__ not in ("format", "__mod__", "__format__", "__getnewargs__"):
        args = [underlying(trace, arg) for arg in args]
    given = [*args, *kwargs.values()]
    result_type = OBJECT if id(function) in _GIVES_TEXT else _TEXT_METHODS.get(function.__name__)
    makes_text = result_type is not None and owner in (str, None)
    if not all(is_plain(trace, arg, arrays=makes_text) for arg in given):
        return None
    if result_type and makes_text and not all(is_constant(trace, arg) for arg in given):
        return at_run_time(trace, function, args, kwargs, result_type)
    return fold(trace, function, args, kwargs)


def fold(trace: Trace, function: object, args: Arguments, kwargs: Keywords) -> Variable:
    try:
        return _fold_now(trace, function, args, kwargs)
    except NeedsConstant:
        result = _numbers_at_run_time(trace, function, args, kwargs)
        if result is None:
            raise
        return result


def _numbers_at_run_time(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Variable | None:
    """A function of numbers or tuples of them. A trial predicts its result's type, which is then checked."""
    given = [trace.resolve(arg) for arg in (*args, *kwargs.values())]
    flat = (part for arg in given for part in (arg.children if isinstance(arg, TupleVariable) else [arg]))
    if not all(scalar_operand(trace.resolve(part)) is not None for part in flat):
        return None
    packed, operands = packed_call(trace, function, args, kwargs)
    try:
        trial = packed(*(type_of(operand).cls(1) for operand in operands))  # type: ignore[union-attr]
    except (ArithmeticError, TypeError, ValueError):
        return None
    expected = [scalar_type_of(part) for part in (trial if type(trial) is tuple else [trial])]
    results = [Value(each) for each in expected if each]
    if len(results) != len(expected):
        return None
    nesting = tuple(range(len(results))) if type(trial) is tuple else 0
    trace.builder.add(p.Call(function.__name__, nesting, function=packed), operands, results, can_fail=True)
    return TupleVariable([*map(from_operand, results)]) if type(trial) is tuple else from_operand(results[0])


def _fold_now(trace: Trace, function: object, args: Arguments, kwargs: Keywords) -> Variable:
    purpose = f"the result of `{getattr(function, '__name__', 'a call')}`"
    values = [as_constant(trace, arg, purpose) for arg in args]
    result = call_now(trace, function, values, {name: as_constant(trace, arg, purpose) for name, arg in kwargs.items()})
    for value, arg in zip(values, args, strict=True):
        if result is value and not is_immutable(value):
            return arg
    if _shares_containers(result, values) or not _is_literal(result):
        raise GraphBreak(BreakKind.UNSUPPORTED, f"{purpose} is a `{type(result).__name__}`, which is not captured")
    return trace.literal(result)


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple, set):
        return len(value) <= limits.CONTAINER_ITEMS and all(map(_is_literal, value))
    return all(map(_is_literal, value.items())) if type(value) is dict else is_immutable(value)


def _containers_in(value: Any) -> set[int]:
    if type(value) not in (list, tuple, dict, set):
        return set()
    inner = {found for item in (value.values() if type(value) is dict else value) for found in _containers_in(item)}
    return inner if type(value) is tuple else inner | {id(value)}


def _shares_containers(result: object, values: list[Any]) -> bool:
    """The arguments were copies, so a result that holds part of one would lose its identity."""
    inside = _containers_in(result)
    return bool(inside) and not inside.isdisjoint(_containers_in(values))


def call_now(trace: Trace, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if is_too_large(getattr(function, "__name__", ""), args):
        reason = "this constant is too large to compute while tracing"
        raise GraphBreak(BreakKind.LIMIT, reason, "compute it once, outside the function")
    try:
        with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn"):
            warnings.simplefilter("always")
            result = function(*args, **kwargs)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        if caught or isinstance(error, UnicodeError) or not is_immutable((type(error), error.args)):
            raise WouldRaise from None
        raise python_error(trace, type(error), [trace.literal(arg) for arg in error.args]) from None
    except Exception as error:
        pass_on_interruption(error)
        raise WouldRaise from None
    if caught:
        raise WouldRaise
    return result


def is_too_large(name: str, args: list[Any]) -> bool:
    """The code may be in an arm that never runs, so the cost may be ours alone."""
    if name not in _GROWING or len(args) > 2:
        return False
    counts = [abs(arg) for arg in args if type(arg) is int]
    if "mul" in name:
        return len(counts) == 1 and any(
            type(arg) in (str, bytes, tuple) and len(arg) * counts[0] > _LARGEST_RESULT for arg in args
        )
    if "pow" in name:
        return len(counts) == 2 and (counts[0].bit_length() - 1) * counts[1] > _LARGEST_RESULT
    return bool(counts) and counts[-1] > _LARGEST_RESULT // 64


def packed_call(
    trace: Trace, function: object, args: Arguments, kwargs: Keywords
) -> tuple[Callable[..., Any], list[Any]]:
    """A function of graph operands that rebuilds plain arguments and makes the call, and those operands."""
    out = Rebuilder(trace.heap.objects)
    positional = out.items(copied(trace, arg) for arg in args)
    named = {name: out.build(copied(trace, arg)) for name, arg in kwargs.items()}
    recipe = out.finish(out.call(function, *positional, **named))
    assert not recipe.trackers
    return recipe.compile(), list(recipe.operands)


def copied(trace: Trace, variable: Variable) -> Variable:
    """An equal plain value in which nothing is tracked."""
    if is_undecided(trace, variable) and isinstance(union := trace.narrow(variable), UnionVariable):
        return UnionVariable(union.tag, {code: copied(trace, each) for code, each in union.alternatives.items()})
    variable = trace.resolve(variable)
    if isinstance(variable, TupleVariable | SliceVariable | RangeVariable):
        return variable.with_children([copied(trace, part) for part in variable.children])
    if isinstance(variable, ListVariable):
        return ListVariable.new(trace, [copied(trace, part) for part in variable.items(trace)])
    if isinstance(variable, DictVariable):
        return DictVariable.new(trace, [(key, copied(trace, part)) for key, part in variable.entries(trace)])
    if isinstance(variable, ConstantVariable | ClassVariable):
        return ConstantVariable(variable.value)
    if isinstance(variable, SymbolicScalarVariable | ArrayVariable | RuntimeObjectVariable) and variable.tracker:
        return from_operand(variable.operand)
    return variable


def at_run_time(trace: Trace, function: Any, args: Arguments, kwargs: Keywords, result_type: Type) -> Variable:
    args, kwargs = [copied(trace, arg) for arg in args], {name: copied(trace, arg) for name, arg in kwargs.items()}
    packed, operands = packed_call(trace, function, args, kwargs)
    result = Value(result_type)
    trace.builder.add(p.Call(function.__name__, 0, function=packed), operands, [result], can_fail=True)
    if result_type != OBJECT:
        return from_operand(result)

    def fold_later() -> Any:
        return packed(*(operand_constant(trace, operand, "this text") for operand in operands))

    trace.folds[result] = fold_later
    is_data = any(type_of(each) != OBJECT and trace.builder.hint(each) is None for each in operands)
    return RuntimeObjectVariable(result, str, None if is_data else fold_later)
