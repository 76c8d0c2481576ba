"""`np.errstate`, which the graph enters and leaves for real, in order with its other nodes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.primitive import ANY_EFFECT
from sot.ir.types import OBJECT
from sot.variables.base import Variable
from sot.variables.exceptions import Restart
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.values import NONE, RuntimeObjectVariable
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.dispatcher import handles
from sot.variables.state.trace import Trace

DEFAULT_MODES = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


def is_ordinary(modes: Mapping[str, object]) -> bool:
    """Whether each kind of error has NumPy's default or is ignored."""
    return all(modes[kind] in ("ignore", default) for kind, default in DEFAULT_MODES.items())


class ErrstateVariable(ObjectVariable):
    """Its slot `real` holds the run-time object, once it has been entered."""

    options: dict[str, Any]

    def create(self, out: Rebuilder, slots: Any) -> Term:
        options = {name: out.constant(value) for name, value in self.options.items()}
        return out.build(slots["real"]) if "real" in slots else out.call(np.errstate, **options)

    @property
    def form(self) -> Any:
        return super().form, tuple(self.options.items())


@handles(np.errstate)
def make(trace: Trace, /, **given: Variable) -> Variable | None:
    options = {name: as_constant(trace, value, "the error mode") for name, value in given.items()}
    if not all(
        name in ("all", *DEFAULT_MODES) and mode in ("ignore", "warn", "raise") for name, mode in options.items()
    ):
        return None
    made = ErrstateVariable(np.errstate)
    made.options = options
    return made


def _call_out(trace: Trace, function: Any, name: str, operands: list[Value], results: list[Value]) -> None:
    first_node, nesting = len(trace.builder.region.nodes), 0 if results else None
    trace.builder.add_infallible(p.Call(name, nesting, function=function, effects=ANY_EFFECT), operands, results)
    trace.interpreter.note_effects(first_node)


@handles(np.errstate.__enter__, receiver=ErrstateVariable)
def enter(trace: Trace, manager: ErrstateVariable, /) -> Variable:
    options = manager.options
    if "real" in trace.heap.slots(manager):
        raise WouldRaise
    modes = {kind: options.get(kind, options.get("all", default)) for kind, default in DEFAULT_MODES.items()}
    if not is_ordinary(modes) and not trace.speculation.precise:
        trace.speculation.precise = True
        raise Restart

    def entered() -> np.errstate:
        real = np.errstate(**options)
        real.__enter__()
        return real

    real = Value(OBJECT)
    _call_out(trace, entered, "errstate.enter", [], [real])
    trace.heap.write(manager, "real", RuntimeObjectVariable(real, np.errstate))
    return NONE


@handles(np.errstate.__exit__, receiver=ErrstateVariable)
def leave(trace: Trace, manager: ErrstateVariable, /, *_: Variable) -> Variable | None:
    real = trace.resolve(trace.read(manager, "real"))
    if not isinstance(real, RuntimeObjectVariable):
        return None
    _call_out(trace, np.errstate.__exit__, "errstate.exit", [real.operand], [])
    return NONE
