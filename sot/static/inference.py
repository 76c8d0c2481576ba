"""The types of a step's results, from the same rules that the tracer uses. Nothing is computed."""

from __future__ import annotations

import contextlib
import operator
from typing import Any

import numpy as np

from sot.executor import Exit
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.facts import Facts
from sot.ir.graph import Kind, Location, Node, Region, Snapshot, Value, as_operand, replace_in, type_of, values_in
from sot.ir.sizes import Condition, Expr, Size, at_least, equal, less, negation
from sot.ir.types import PYTHON_NUMBERS, ArrayType, is_numeric
from sot.ops import api
from sot.ops.arguments import leaves, map_leaves
from sot.ops.operands import is_array, python_class
from sot.ops.views import copied
from sot.runtime.declarations import NO_DEFAULT, Argument, Declaration, leaves_of
from sot.runtime.outlines import Other, outlines
from sot.specs import InputSpec, ScalarSpec
from sot.static.steps import Form, Step
from sot.variables.inputs import shape_tracker
from sot.variables.signals import Abandon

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

    def snapshot(self) -> Snapshot:
        return Snapshot((), None)

    def guard(self, condition: Condition) -> None:
        raise Unsupported("it depends on a size that is not known until the program runs")

    def pin(self, value: Value) -> None:
        raise Unsupported("it depends on a value that is not known until the program runs")


def new_array(shape: tuple[int, ...], dtype: Any) -> Value:
    return Value(ArrayType.dense(dtype, [Expr.of(Builder.new_size()) if size < 0 else size for size in shape]))


def is_symbolic(x: Any) -> bool:
    return isinstance(x, Value | Expr | Condition)


def _as_operand(x: Any) -> Any:
    if not isinstance(x, np.ndarray):
        return x
    if type(x) not in (np.ndarray, np.memmap) or not is_numeric(x.dtype):
        raise TypeError(f"a program computes with plain numeric arrays, not a {type(x).__name__} of {x.dtype}")
    return new_array(x.shape, x.dtype)


def infer(step: Step, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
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
    if _writes_to(b.region, set(filter(is_array, leaves((operands, named))))):
        raise in_place_error(step.label)
    return result


def in_place_error(label: str) -> TypeError:
    return TypeError(
        f"`{label}` would change an array in place, and a program's values never change: "
        "use a form that gives a new array, or sot.static.setitem(x, index, value)"
    )


def _build(b: Builder, step: Step, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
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


def _on_numbers(function: Any, args: tuple[Any, ...]) -> Any:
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


def _written_by(node: Node) -> list[Any]:
    return [node.operands[0]] if node.op.writes else [node.operands[n] for n in node.attrs.get("writes", ())]


def _writes_to(region: Region, arrays: set[Value]) -> bool:
    """It errs towards yes where an array comes out of a loop or a branch."""
    for node in region.walk():
        for target in _written_by(node):
            while target.node and target.node.op.kind is Kind.VIEW and target not in arrays:
                target = target.node.operands[0]
            if target in arrays or (target.node.regions if target.node else target not in region.params):
                return True
    return False


def infer_traced(step: Step, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """For a layer or a decorated function. Raises `Unsupported` where it is not one graph for all sizes."""
    given = [*((n, None, x) for n, x in enumerate(args)), *((None, key, x) for key, x in kwargs.items())]
    arguments = [Argument("", position, key, NO_DEFAULT, map_leaves(x, _spec)) for position, key, x in given]
    try:
        outline = next(outlines(step.target, Declaration(step.label, tuple(arguments))))
    except Abandon as abandoned:
        raise Unsupported(abandoned.cause.reason) from None
    captured = outline.captured
    if isinstance(captured.ending, Exit) or any(isinstance(x, Other) for x in leaves(outline.result)):
        raise Unsupported("it is not one graph")
    params = dict(zip(captured.inputs, captured.graph.body.params, strict=True))
    sizes: dict[Value, Size] = {}
    inputs = set()
    for argument, (_, _, nest) in zip(arguments, given, strict=True):
        for path, _ in leaves_of(argument.entry):
            operand = nest
            for key in path:
                operand = operand[key]
            for tracker in outline.subject.trackers(argument, path):
                inputs.add(params.get(tracker))
                pairs = [(shape_tracker(tracker, n), size) for n, size in enumerate(type_of(operand).shape)]  # type: ignore[union-attr]
                sizes |= {params[at]: size for at, size in pairs or [(tracker, operand)] if at in params}
    if any(fact.relation == "==" and len(set(values_in(fact))) == 1 for fact in captured.graph.facts):
        raise Unsupported("it was traced for one size only")
    step.copies = _writes_to(captured.graph.body, set(filter(is_array, inputs)))  # type: ignore[arg-type]
    return map_leaves(outline.result, lambda x: _renamed(x, sizes))


def _spec(x: Any) -> Any:
    if not is_symbolic(x):
        return x
    declared: Any = type_of(x)
    if isinstance(declared, ArrayType):
        return InputSpec([size if isinstance(size, int) else None for size in declared.shape], declared.dtype)
    return declared.python or ScalarSpec((), declared.dtype)


def _renamed(x: Any, sizes: dict[Value, Size]) -> Any:
    if is_array(x):
        return Value(ArrayType.dense(x.type.dtype, [replace_in(size, sizes) for size in x.type.shape]))  # type: ignore[misc]
    return Value(x.type) if isinstance(x, Value) else replace_in(x, sizes)
