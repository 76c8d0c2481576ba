"""What `sot.autodiff.intrinsics` mean in a trace: they mark a span of the graph, to be differentiated at the end."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.autodiff import intrinsics
from sot.autodiff.errors import refusal
from sot.autodiff.markers import Begin, Custom, Detach, End, Mode, PullBack, Seed, Span, blank_type
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import UNDEFINED, Node, Operand, Region, Value, type_of
from sot.ir.operands import dtype_of, numeric_type, shape_of
from sot.ir.primitive import ANY_EFFECT
from sot.ir.types import OBJECT, ArrayType, NumericType, ScalarType
from sot.ops.numpy.conversion import cast
from sot.variables.base import GraphVariable, UnionVariable, Variable
from sot.variables.exceptions import Exited, GraphBreak, NeedsSplit, Raised, Refused
from sot.variables.kinds.boxing import for_each_alternative
from sot.variables.kinds.sequences import ListVariable, TupleVariable
from sot.variables.kinds.values import FALSE, NONE, TRUE, ArrayVariable, ConstantVariable, from_operand, scalar_operand
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.iterables import unpack
from sot.variables.state.trace import Trace

_LEFT = "CPython had to take over here, for an error that is then caught or a value that native code does not cover"
_FOR_LEAVING = "test for the case with `if` in place of `try`, and keep ints within 64 bits"


class SpanVariable(Variable):
    """An exit makes it a note of where the graph was left."""

    cls = intrinsics.Abandoned

    def __init__(self, trace: Trace) -> None:
        self.trace, self.span = trace, Span(trace.interpreter.location())

    def rebuild(self, out: Rebuilder) -> Term:
        cause, where = self.trace.leaving, self.trace.interpreter.location()
        if cause is None:
            return out.constant(intrinsics.Abandoned(where, _LEFT, _FOR_LEAVING))
        return out.constant(intrinsics.Abandoned(cause.where or where, cause.reason, cause.remedy))


def _operand(trace: Trace, leaf: Variable) -> Operand:
    leaf = trace.resolve(leaf)
    operand: Operand | None = leaf.operand if isinstance(leaf, ArrayVariable) else scalar_operand(leaf)
    if operand is None:
        reason = f"a `{leaf.type_name}` cannot be differentiated"
        raise Refused(refusal(trace.interpreter.location(), reason, "pass in `np.array` of it"))
    return operand


def _operands(trace: Trace, leaves: Variable) -> list[Operand]:
    return [_operand(trace, leaf) for leaf in unpack(trace, leaves)]


def _outputs(trace: Trace, leaves: Variable) -> list[Operand]:
    """A span has one end, so a number whose type depends on data is given the widest."""

    def widened(leaf: Variable) -> Variable:
        number = scalar_operand(leaf)
        return (
            leaf
            if number is None
            else from_operand(cast(trace.builder, number, np.result_type(dtype_of(number), float)))
        )

    given = map(trace.narrow, unpack(trace, leaves))
    return [
        _operand(trace, for_each_alternative(trace, x, widened) if isinstance(x, UnionVariable) else x) for x in given
    ]


def _like(x: Operand) -> Value:
    """A value for its derivative, which is one of Python's numbers if it is."""
    declared = numeric_type(x)
    return Value(declared if isinstance(declared, ScalarType) else blank_type(declared))


def _listed(trace: Trace, values: Sequence[Value]) -> Variable:
    return ListVariable.new(trace, [*map(from_operand, values)])


def _span(trace: Trace, variable: Variable) -> SpanVariable:
    """A trace that resumes a frame after an exit has the note instead, and leaves the rest to CPython."""
    if isinstance(variable, SpanVariable):
        return variable
    raise WouldRaise


@handles(intrinsics.begin)
def begin(trace: Trace, /) -> Variable:
    if trace.speculation.calls_derivatives:
        return NONE
    before = None
    with contextlib.suppress(Unsupported):
        before = trace.interpreter.snapshot()
    if trace.inputs.profile.is_derivative and not trace.has_markers:
        trace.restart = before
    made, trace.has_markers = SpanVariable(trace), True
    is_exact = before is not None and getattr(before.state, "is_exact", False)
    trace.builder.append(Node(Begin(made.span), (), snapshot=before if is_exact else None))
    return made


@handles(intrinsics.seed)
def seed(trace: Trace, span: Variable, leaf: Variable, /) -> Variable:
    opened, operand = _span(trace, span), _operand(trace, leaf)
    trace.builder.add_infallible(Seed(opened.span), [operand], [result := Value(type_of(operand))])
    return from_operand(result)


def _seeds(trace: Trace, span: Span) -> list[Operand]:
    regions, region = [trace.builder.region], trace.builder.region
    while region in trace.outer_regions:
        regions.append(region := trace.outer_regions[region])
    return [node.result for region in regions for node in region.nodes if node.op == Seed(span)]


def _block_type(output: Operand, seeded: Operand) -> NumericType:
    shape, dtype = shape_of(output) + shape_of(seeded), np.result_type(dtype_of(output), dtype_of(seeded))
    return ArrayType.dense(dtype, shape) if shape else ScalarType(dtype)


@handles(intrinsics.end)
def end(
    trace: Trace, span: Variable, mode: Variable, outputs: Variable, tangents: Variable | None = None, /
) -> Variable:
    opened, given = _span(trace, span), _outputs(trace, outputs)
    op, seeds = End(opened.span, Mode[as_constant(trace, mode, "the mode")], len(given)), _seeds(trace, opened.span)
    if op.mode is Mode.JACOBIAN:
        results = [Value(_block_type(output, seeded)) for output in given for seeded in seeds]
    elif op.mode is Mode.PULLBACK:
        results = [Value(OBJECT)]
        trace.pullbacks[results[0]] = seeds
    else:
        results = [*map(_like, seeds if op.mode is Mode.GRADIENT else given)]
    trace.builder.add_infallible(op, [*given, *(_operands(trace, tangents) if tangents else ())], results)
    trace.effects.uses_numpy = True
    return _listed(trace, results)


@handles(intrinsics.pull_in_graph)
def pull_in_graph(trace: Trace, residuals: Variable, cotangents: Variable, /) -> Variable:
    made = residuals.operand if isinstance(residuals, GraphVariable) else None
    if made not in trace.pullbacks or not isinstance(made, Value) or not made.node or not isinstance(made.node.op, End):
        return NONE
    results = [*map(_like, trace.pullbacks[made])]
    trace.builder.add_infallible(PullBack(made.node.op.span), [made, *_operands(trace, cotangents)], results)
    return _listed(trace, results)


@handles(intrinsics.detach)
def detach(trace: Trace, leaf: Variable, /) -> Variable:
    value = trace.resolve(leaf) if trace.spans() else None
    if not isinstance(value, GraphVariable) or not isinstance(value.operand, Value) or value.operand.type == OBJECT:
        return leaf
    trace.builder.add_infallible(Detach(), [value.operand], [result := value.operand.twin()])
    return from_operand(result)


@handles(intrinsics.is_same)
def is_same(trace: Trace, first: Variable, second: Variable, /) -> Variable:
    if first is second or (first.tracker is not None and first.tracker == second.tracker):
        return TRUE
    is_graph = isinstance(first, GraphVariable) and isinstance(second, GraphVariable)
    return TRUE if is_graph and first.operand is second.operand else FALSE  # type: ignore[attr-defined]


@handles(intrinsics.open_rules)
def open_rules(trace: Trace, custom: Variable, /) -> Variable:
    custom = trace.resolve(custom)
    applying = trace.interpreter.first_arguments(intrinsics.apply_rule.__code__)
    return ConstantVariable(max(trace.spans() - sum(trace.resolve(each) is custom for each in applying), 0))


@handles(intrinsics.attach)
def attach(trace: Trace, name: Variable, inputs: Variable, outputs: Variable, backward: Variable, /) -> Variable:
    callee, given, made = as_constant(trace, name, "the name"), _operands(trace, inputs), _operands(trace, outputs)
    cotangents = [Value(blank_type(numeric_type(x))) for x in made]
    rule = _trace_backward(trace, backward, cotangents) or _call_backward(trace, backward, cotangents, given)
    results = [*map(_like, made)]
    node = Node(Custom(callee, len(given)), (*given, *made), tuple(results), (rule,), trace.interpreter.location())
    trace.builder.append(node)
    return _listed(trace, results)


def _trace_backward(trace: Trace, backward: Variable, cotangents: Sequence[Value]) -> Region | None:
    """It runs later, in the reverse sweep, so it has to leave the trace's state as it is. None if it does not."""
    before, rule = trace.checkpoint(), Region(tuple(cotangents))
    outer, trace.is_in_backward, trace.builder.region = trace.is_in_backward, True, rule
    trace.region_depth += 1
    try:
        found = [*map(trace.resolve, unpack(trace, trace.call(backward, [_listed(trace, cotangents)])))]
        rule.results = tuple(UNDEFINED if each.cls is type(None) else _operand(trace, each) for each in found)
    except (GraphBreak, Unsupported, Exited, WouldRaise, Raised, NeedsSplit):
        pass
    finally:
        trace.is_in_backward = outer
        trace.region_depth -= 1
    is_pure = all(owner.born > before.time for owner, _ in trace.heap.changed_since(before.heap))
    needs_python = any(isinstance(node.op, p.Exit | p.ObjectOp) for node in rule.walk())
    trace.roll_back(before)
    return rule if rule.results is not None and is_pure and not needs_python else None


def _call_backward(trace: Trace, backward: Variable, cotangents: Sequence[Value], inputs: Sequence[Operand]) -> Region:
    """As `_trace_backward`, by a call-out."""
    out, results = Rebuilder(trace.heap.objects), tuple(Value(blank_type(numeric_type(x))) for x in inputs)
    models = [(x.type.dtype, x.type.dense_order()) if isinstance(x.type, ArrayType) else dtype_of(x) for x in results]
    shapes = out.display(list, [out.display(tuple, [*map(out.operand, shape_of(x))]) for x in inputs])
    found = out.call(operator.call, out.build(backward), out.display(list, [*map(out.operand, cotangents)]))
    recipe = out.finish(out.call(_as_declared, found, shapes, out.constant(tuple(models))))
    operands = (*recipe.operands, *(trace.inputs.object(tracker, None) for tracker in recipe.trackers))
    op = p.Call("a backward function", tuple(range(len(results))), ANY_EFFECT, function=recipe.compile())
    return Region(tuple(cotangents), [Node(op, operands, results, location=trace.interpreter.location())], results)


def _as_declared(found: Sequence[Any], shapes: Sequence[tuple[int, ...]], models: Sequence[Any]) -> tuple[object, ...]:
    """Each model is a scalar's dtype, or an array's dtype and order."""
    given = zip((0 if x is None else x for x in found), shapes, models, strict=True)
    return tuple(
        p.Cast().evaluate(ArrayType.dense(model[0], shape, model[1]) if type(model) is tuple else ScalarType(model), x)
        for x, shape, model in given
    )


@handles(intrinsics.is_traced)
def is_traced(trace: Trace, /) -> Variable:
    return TRUE


@handles(intrinsics.is_differentiating)
def is_differentiating(trace: Trace, /) -> Variable:
    return TRUE if trace.spans() else FALSE


@handles(intrinsics.is_always_int)
def is_always_int(trace: Trace, value: Variable, /) -> Variable:
    value = trace.narrow(value)
    kinds = value.alternatives.values() if isinstance(value, UnionVariable) else [value]
    return TRUE if all(trace.class_of(each) is int for each in kinds) else FALSE


@handles(intrinsics.items_of)
def items_of(trace: Trace, sequence: Variable, /) -> Variable:
    sequence = trace.resolve(sequence)
    return TupleVariable(sequence.items(trace) if isinstance(sequence, ListVariable) else unpack(trace, sequence))
