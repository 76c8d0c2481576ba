"""The types of a step's results, from the same rules that the tracer uses. Nothing is computed."""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.facts import Facts
from sot.ir.graph import Location, Region, Snapshot, Value, as_operand, type_of
from sot.ir.operands import dtype_of, is_array, shape_of, viewed
from sot.ir.sizes import Condition, Expr, at_least, equal, less, negation
from sot.ir.types import PYTHON_NUMBERS, ArrayType, is_numeric
from sot.ops import api
from sot.ops.arguments import leaves, map_leaves
from sot.ops.numpy.views import copied
from sot.ops.operands import python_class
from sot.static.steps import Form, Statement

_SAMPLE_SIZE = 6
_ON_SIZES: dict[Any, Any] = {
    **{function: function for function in (operator.add, operator.sub, operator.mul, operator.neg)},
    **{function: function for function in (operator.floordiv, operator.mod)},
    operator.eq: equal,
    operator.ne: lambda a, b: negation(equal(a, b)),
    operator.lt: less,
    operator.gt: lambda a, b: less(b, a),
    operator.ge: at_least,
    operator.le: lambda a, b: at_least(b, a),
}


class _Host:
    """There is no call at hand, so nothing has a hint, and nothing can be guarded."""

    def location(self) -> Location | None:
        return None

    def snapshot(self, *, may_be_earlier: bool = False) -> Snapshot:
        return Snapshot((), None)

    def guard(self, condition: Condition) -> None:
        raise Unsupported("it depends on a size that is not known until the program runs")

    def pin(self, value: Value) -> None:
        raise Unsupported("it depends on a value that is not known until the program runs")

    def note_name(self, name: Value, size: Expr) -> None:
        raise AssertionError("nothing has a hint")


def open_size() -> Expr:
    return Expr.of(Builder.new_size())


def new_array(shape: tuple[int, ...], dtype: object) -> Value:
    return Value(ArrayType.dense(dtype, [open_size() if size < 0 else size for size in shape]))


def is_symbolic(x: object) -> bool:
    return isinstance(x, Value | Expr | Condition)


def _as_operand(x: object) -> Any:
    if not isinstance(x, np.ndarray):
        return x
    if type(x) not in (np.ndarray, np.memmap) or not is_numeric(x.dtype):
        raise TypeError(f"a program computes with plain numeric arrays, not a {type(x).__name__} of {x.dtype}")
    return new_array(x.shape, x.dtype)


def infer(step: Statement, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments hold operands in place of variables, and so does the answer."""
    if step.form is Form.CALL and step.target in vars(operator).values() and all(map(python_class, args)):
        return _on_numbers(step.target, args)
    b = Builder(_Host(), optimistic=False)
    operands, named = map_leaves((args, kwargs), _as_operand)
    try:
        result = _build(b, step, operands, named)
    except WouldRaise:
        step.perform(*map_leaves((args, kwargs), _sample))  # Let NumPy say what is wrong.
        raise ValueError(f"`{step.label}` cannot be part of a program: NumPy rejects or warns of this call") from None
    except Unsupported as error:
        raise TypeError(f"`{step.label}` cannot be part of a program: {error}") from None
    if writes_to(b.region, set(filter(is_array, leaves((operands, named))))):
        raise in_place_error(step.label)
    if any(isinstance(node.op, p.CallOut) for node in b.region.nodes):
        return _without_doubtful_sizes(result, step, (operands, named))
    return result


def _without_doubtful_sizes(result: object, step: Statement, arguments: tuple[object, object]) -> Any:
    """A call-out's sizes are predicted for large inputs, and `min(n, 6)` then looks like 6. So try small ones too."""
    if not any(type(size) is Expr for x in leaves(arguments) if is_array(x) for size in shape_of(x)):
        return result
    trials = []
    for size in (1, 2):
        with contextlib.suppress(Unsupported, WouldRaise):
            small = map_leaves(arguments, functools.partial(_with_open_sizes, size=size))
            trials.append([shape_of(x) if is_array(x) else () for x in leaves(_build(Builder(_Host()), step, *small))])
    doubtful = {
        (x, axis)
        for n, x in enumerate(leaves(result))
        for axis, size in enumerate(shape_of(x) if is_array(x) else ())
        if isinstance(size, int) and (not trials or any(shapes[n][axis : axis + 1] != (size,) for shapes in trials))
    }

    def opened(x: Any) -> Any:
        if not any(x is array for array, _ in doubtful):
            return x
        shape = [open_size() if (x, n) in doubtful else size for n, size in enumerate(shape_of(x))]
        return Value(ArrayType.dense(dtype_of(x), shape))

    return map_leaves(result, opened)


def _with_open_sizes(x: object, size: int) -> Any:
    return new_array(tuple(n if isinstance(n, int) else size for n in shape_of(x)), dtype_of(x)) if is_array(x) else x


def in_place_error(label: str) -> TypeError:
    return TypeError(
        f"`{label}` would change an array in place, and a program's values never change: "
        "use a form that gives a new array, or sot.static.setitem(x, index, value)"
    )


def _build(b: Builder, step: Statement, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
    if step.form is Form.ATTRIBUTE:
        return api.attribute(b, args[0], step.target)
    if step.form is Form.METHOD:
        return api.call_method(b, args[0], step.target, args[1:], kwargs)
    if step.form is Form.UPDATE:
        copy = copied(b, args[0])
        with contextlib.suppress(Unsupported):  # The type is known all the same, and the program breaks its graph.
            api.call(b, step.target, [copy, *args[1:]], {})
        return copy
    return api.call(b, step.target, args, kwargs)


def _on_numbers(function: Any, args: tuple[object, ...]) -> Any:
    if function in _ON_SIZES and all(python_class(x) is int for x in args):
        if function in (operator.floordiv, operator.mod) and args[1] == 0:
            raise ZeroDivisionError("integer division or modulo by zero")
        result = _ON_SIZES[function](*args)
        return Facts().settle(result) if isinstance(result, Condition) else result
    return as_operand(Value(PYTHON_NUMBERS[type(function(*map(_sample, args)))]))


def _sample(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x.copy()
    if not is_symbolic(x):
        return x
    declared: Any = type_of(x)
    if isinstance(declared, ArrayType):
        return np.ones([size if isinstance(size, int) else _SAMPLE_SIZE for size in declared.shape], declared.dtype)
    return declared.cls(_SAMPLE_SIZE)


def writes_to(region: Region, arrays: set[Value]) -> bool:
    """It errs towards yes where an array comes out of a loop or a branch."""
    for node in region.walk():
        for target in node.written:
            while target.node and isinstance(target.node.op, p.View) and target not in arrays:
                target = viewed(target.node)
            if target in arrays or (target.node.regions if target.node else target not in region.params):
                return True
    return False
