"""Layers, and the questions that `sot.nn` and `sot.compat` ask of a trace.

A layer is guarded by its class, its `training` flag and whatever its call reads, never by its identity, so one
translation serves every model of the same structure. Its weights are the graph's inputs.
"""

from __future__ import annotations

import numpy as np

from guards import Guard, Tracker
from sot.compat.callers import called_by_sot, is_own_name
from sot.nn.arguments import setting
from sot.nn.containers import Container
from sot.nn.functional.activations import rectified
from sot.nn.layer import Layer, attributes_of, first_positions
from sot.nn.weights import new_weight
from sot.primitives.elementwise import Rectify, Ufunc
from sot.variables.base import MISSING, Arguments, Keywords, Result, Variable
from sot.variables.exceptions import BreakKind, GraphBreak
from sot.variables.kinds.callables import CallableVariable
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.sequences import ListVariable, TupleVariable
from sot.variables.kinds.values import FALSE, TRUE, ArrayVariable, SymbolicScalarVariable
from sot.variables.semantics import attributes, bridge, factory
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.descriptors import call_special
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.iterables import unpack
from sot.variables.semantics.mro import lookup
from sot.variables.state.trace import Trace


class LayerVariable(ObjectVariable, CallableVariable):
    """A layer from outside the trace. One that is made inside is an ordinary new object, rebuilt if it escapes."""

    def attribute(self, trace: Trace, name: str) -> Variable:
        return trace.force(attributes.get(trace, self, name))

    def call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        truth(trace, self.attribute(trace, "training"))
        return self.run(trace, args, kwargs)

    def run(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        return call_special(trace, self, "__call__", args, kwargs)


class UserDefinedLayerVariable(LayerVariable):
    """It is inlined through `__call__`."""


class BuiltinLayerVariable(LayerVariable):
    """One of ours. On arrays and with no hooks, a call is just the operations of its `forward`."""

    def run(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        caller = lookup(trace, self.cls, "__call__")
        is_bare = caller is not None and getattr(caller, "value", None) is _CALL and not kwargs
        if not is_bare or not all(isinstance(trace.resolve(arg), ArrayVariable) for arg in args):
            return super().run(trace, args, kwargs)
        assert caller is not None and caller.tracker is not None
        trace.guards.add(Guard.identity(caller.tracker, _CALL))
        if any(unpack(trace, self.attribute(trace, hooks)) for hooks in ("_pre_hooks", "_post_hooks")):
            return super().run(trace, args, kwargs)
        return trace.invoke(self.attribute(trace, "forward"), args, kwargs)


class ContainerLayerVariable(BuiltinLayerVariable):
    """A `Sequential` or a `LayerList`. Its length and the class of each member are guarded when it is called."""

    def run(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        for member in unpack(trace, self.attribute(trace, "_members")):
            trace.class_of(member)
        return super().run(trace, args, kwargs)


_CALL = Layer.__call__


@factory.FACTORY.rule(before=factory.mutables)
def layers(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    cls = type(value)
    if not type.__subclasscheck__(Layer, cls) or issubclass(cls, dict | list | set):
        return None
    if not is_own_name(vars(cls).get("__module__")):
        return factory.tracked_object(trace, tracker, value, UserDefinedLayerVariable)
    kind = ContainerLayerVariable if issubclass(cls, Container) else BuiltinLayerVariable
    return factory.tracked_object(trace, tracker, value, kind)


@handles(setting)
def constant_setting(trace: Trace, value: Variable, /) -> Variable:
    value = trace.resolve(value)
    is_known = isinstance(value, SymbolicScalarVariable) and trace.builder.hint(value.operand) is not None
    return trace.literal(as_constant(trace, value, "a layer's setting")) if is_known else value


@handles(attributes_of)
def typed_attributes(trace: Trace, layer: Variable, cls: Variable, /) -> Variable | None:
    """A gradient walks its model several times, and most attributes are settings."""
    wanted, namespace = (
        as_constant(trace, cls, "a class"),
        trace.resolve(trace.force(attributes.get(trace, layer, "__dict__"))),
    )
    if not isinstance(namespace, DictVariable):
        return None
    found = [
        (name, value)
        for name, value in namespace.entries(trace)
        if type.__subclasscheck__(wanted, trace.class_of(value))
    ]
    return ListVariable.new(trace, [TupleVariable((trace.literal(name), value)) for name, value in found])


@handles(first_positions)
def guarded_sharing(trace: Trace, arrays: Variable, /) -> Variable:
    positions: dict[object, int] = {}
    trackers: dict[int, Tracker] = {}
    found = []
    for position, array in enumerate(map(trace.resolve, unpack(trace, arrays))):
        if not isinstance(array, ArrayVariable):
            first = positions.setdefault(as_constant(trace, trace.apply(id, array), "a weight's identity"), position)
        elif array.tracker is None:
            first = positions.setdefault(array.operand, position)
        else:
            first = positions.setdefault(id(trace.inputs.examples[array.operand]), position)
            if trackers.setdefault(first, array.tracker) != array.tracker:
                trace.guards.add(Guard.aliases(trackers[first], array.tracker, same=True))
        found.append(trace.literal(first))
    if len(trackers) > 1:
        trace.guards.add(Guard.distinct([*trackers.values()]))
    return ListVariable.new(trace, found)


@handles(rectified)
def rectify(trace: Trace, array: Variable, out: Variable, /) -> Variable:
    first = len(trace.builder.region.nodes)
    result = trace.force(bridge.call(trace, np.maximum, [array, trace.literal(0)], {"out": out}))
    for node in trace.builder.region.nodes[first:]:
        if isinstance(node.op, Ufunc) and node.op.ufunc is np.maximum:
            node.op = Rectify(**vars(node.op))
    return result


@handles(new_weight)
def make_weights(trace: Trace, /, *args: Variable, **kwargs: Variable) -> Variable:
    reason = "a layer with weights is created here, and gets new weights on every call"
    raise GraphBreak(BreakKind.UNSUPPORTED, reason, "create the layer once, outside the translated function")


@handles(called_by_sot)
def simulated_caller(trace: Trace) -> Variable:
    try:
        namespace = trace.resolve(trace.interpreter.caller_globals(1))
    except GraphBreak:  # The dispatcher is itself the translated function, which only outside code asks for.
        return FALSE
    name = namespace.get(trace, "__name__") if isinstance(namespace, DictVariable) else MISSING
    is_named = name is not MISSING and trace.class_of(name) is str
    return TRUE if is_named and is_own_name(as_constant(trace, name, "the caller's module")) else FALSE
