"""The types of what a layer or a decorated function gives, from tracing it on stand-ins."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

from sot import primitives as p
from sot.executor import ExitState
from sot.ir.errors import Unsupported
from sot.ir.graph import Value, as_operand
from sot.ir.operands import dtype_of, is_array, ndim_of, numeric_type, scalar_type, shape_of
from sot.ir.sizes import Expr, Size, substitute
from sot.ir.types import ArrayType
from sot.ops.arguments import leaves, map_leaves
from sot.runtime.declarations import NO_DEFAULT, Argument, Declaration, leaves_of
from sot.runtime.dispatch.ahead import MOST_VARIANTS, always_raises
from sot.runtime.outlines import Other, Outline, outlines
from sot.specs import InputSpec, ScalarSpec
from sot.static.inference import is_symbolic, open_size, writes_to
from sot.static.steps import Statement
from sot.variables.exceptions import Abandon
from sot.variables.state.inputs import shape_tracker


def infer_traced(step: Statement, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
    """Raises `Unsupported` unless it is captured whole, with results of one rank and dtype, for every size."""
    places = [*((n, None) for n in range(len(args))), *((None, key) for key in kwargs)]
    given = [*args, *kwargs.values()]
    arguments = [Argument("", *at, NO_DEFAULT, map_leaves(x, _spec)) for at, x in zip(places, given, strict=True)]
    traced = outlines(step.target, Declaration(step.label, tuple(arguments)))
    try:
        found = list(itertools.islice((each for each in traced if not always_raises(each.captured)), MOST_VARIANTS + 1))
    except Abandon as abandoned:
        raise Unsupported(abandoned.cause.reason) from None
    if not 0 < len(found) <= MOST_VARIANTS:
        raise Unsupported("it raises, or takes another form for each size")
    results = [_result(step, outline, given) for outline in found]
    if any(map_leaves(each, _kind) != map_leaves(results[0], _kind) for each in results):
        raise Unsupported("what it gives depends on a size")
    columns = zip(*map(leaves, results), strict=True)
    return map_leaves(results[0], lambda _: functools.reduce(_common, next(columns)))


def _spec(x: Any) -> Any:
    if not is_symbolic(x):
        return x
    if is_array(x):
        return InputSpec([size if isinstance(size, int) else None for size in shape_of(x)], dtype_of(x))
    return scalar_type(x).python or ScalarSpec((), dtype_of(x))


def _kind(x: Any) -> Any:
    return (dtype_of(x), ndim_of(x)) if is_array(x) else numeric_type(x) if is_symbolic(x) else x


def _common(first: object, second: Any) -> Any:
    if not is_array(first):
        return first
    sizes = zip(shape_of(first), shape_of(second), strict=True)
    return Value(ArrayType.dense(dtype_of(first), [a if a == b else open_size() for a, b in sizes]))


def _result(step: Statement, outline: Outline, given: list[Any]) -> Any:
    """In terms of the program's own sizes."""
    captured, body = outline.captured, outline.captured.graph.body
    if isinstance(captured.ending, ExitState) or any(isinstance(x, Other) for x in leaves(outline.result)):
        raise Unsupported("it is not one graph")
    params = dict(zip(captured.inputs, body.params, strict=True))
    sizes: dict[Value, Size] = {}
    for argument, nest in zip(outline.subject.declaration.arguments, given, strict=True):
        for path, _ in leaves_of(argument.entry):
            operand = functools.reduce(operator.getitem, path, nest)
            for tracker in outline.subject.trackers(argument, path):
                pairs = [(shape_tracker(tracker, n), size) for n, size in enumerate(numeric_type(operand).shape)]
                sizes |= {params[at]: size for at, size in pairs or [(tracker, operand)] if at in params}
                step.copies |= is_array(operand) and tracker in params and writes_to(body, {params[tracker]})
    # The sizes that a call-out gives for an open size are only a prediction.
    is_doubtful = any(
        is_array(x) and any(isinstance(size, Expr) for size in numeric_type(x).shape)
        for node in body.walk()
        if isinstance(node.op, p.CallOut) and not node.has_effect
        for x in node.operands
    )

    def renamed(x: Any) -> Any:
        if not is_array(x):
            return as_operand(Value(numeric_type(x))) if is_symbolic(x) else x
        shape = [open_size() if is_doubtful else substitute(size, sizes) for size in shape_of(x)]
        return Value(ArrayType.dense(dtype_of(x), shape))

    return map_leaves(outline.result, renamed)
