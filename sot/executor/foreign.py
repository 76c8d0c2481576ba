"""Breaks inside a function that is being differentiated.

The graph cannot end there, since the reverse sweep needs all of it. So the instruction becomes a *foreign call*, which
CPython performs from inside the graph. `sot.autodiff` then decides whether a differentiated value goes through it.
"""

from __future__ import annotations

import functools
import gc
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from types import CodeType, FunctionType, MethodType

import numpy as np

from opcodes import Instruction, Opcode
from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.autodiff import attempts
from sot.autodiff.markers import ForeignCall
from sot.executor.exits import ExitKind, ExitState
from sot.executor.frame import Frame
from sot.ir.errors import Unsupported
from sot.ir.graph import Graph, Held, Node, Operand, Snapshot, Value
from sot.ir.operands import is_array
from sot.ir.primitive import ANY_EFFECT
from sot.ir.types import OBJECT
from sot.variables import libraries
from sot.variables.base import Variable
from sot.variables.exceptions import BreakKind, GraphBreak, NeedsReal, Restart
from sot.variables.kinds import boxing, real
from sot.variables.kinds.instances import CellVariable, ObjectVariable
from sot.variables.kinds.mappings import DictVariable, Item
from sot.variables.kinds.values import NONE, ConstantVariable
from sot.variables.rebuild import Rebuilder
from sot.variables.state import sampling
from sot.variables.state.effects import age_of
from sot.variables.state.trace import Trace

_PERFORMED = frozenset(
    {Opcode.CALL, Opcode.CALL_UNPACKED, Opcode.LOAD_ATTR, Opcode.LOAD_ITEM, Opcode.UNARY, Opcode.BINARY, Opcode.FORMAT}
)
_SEARCHED = 300  # Objects, of those that a foreign call can reach.


def can_perform(instruction: Instruction, cause: GraphBreak) -> bool:
    return instruction.opcode in _PERFORMED and cause.kind is not BreakKind.FRAME_ACCESS


def _call(names: Sequence[str], callee: Callable[..., object], *values: object) -> object:
    split = len(values) - len(names)
    return callee(*values[:split], **dict(zip(names, values[split:], strict=True)))


def _call_unpacked(callee: Callable[..., object], args: Sequence[object], kwargs: dict[str, object] | None = None) -> object:
    return callee(*args, **kwargs or {})


def _format(conversion: Callable[[object], str] | None, value: object, specification: str = "") -> str:
    return format(conversion(value) if conversion else value, specification)


def _operation(frame: Frame, instruction: Instruction) -> tuple[Callable[..., object], list[Variable]]:
    """Pops the instruction's operands."""
    match instruction.opcode:
        case Opcode.CALL:
            return functools.partial(_call, instruction.arg[1]), frame.pop_many(instruction.arg[0] + 1)
        case Opcode.CALL_UNPACKED:
            return _call_unpacked, frame.pop_many(2 + bool(instruction.arg))
        case Opcode.LOAD_ATTR:
            return getattr, [frame.pop(), ConstantVariable(instruction.arg)]
        case Opcode.FORMAT:
            return functools.partial(_format, instruction.arg[0]), frame.pop_many(1 + instruction.arg[1])
        case Opcode.LOAD_ITEM:
            return operator.getitem, frame.pop_many(2)
    return instruction.arg, frame.pop_many(1 if instruction.opcode is Opcode.UNARY else 2)


def perform(frame: Frame, cause: GraphBreak) -> None:
    trace, instruction = frame.trace, frame.program.instructions[frame.pc]
    frame.pc += 1
    is_used = frame.program.instructions[frame.pc].opcode is not Opcode.POP
    if is_used and not trace.inputs.profile.is_derivative:  # Only a derivative's own call can start again.
        trace.speculation.calls_derivatives = True
        raise Restart
    function, given = _operation(frame, instruction)
    out, is_output = Rebuilder(trace.heap.objects), cause.kind is BreakKind.OUTPUT
    recipe = out.finish(out.call(function, *out.items(given)))
    reached = [] if is_output else _share(trace, [*given, *out.built])
    operands = [*recipe.operands, *(trace.inputs.object(tracker, None) for tracker in recipe.trackers), *reached]
    run = functools.partial(_first, recipe.compile(), len(operands) - len(reached))
    op = ForeignCall(
        "python",
        0 if is_used else None,
        replace(ANY_EFFECT, writes=() if is_output else tuple(n for n, x in enumerate(operands) if is_array(x))),
        function=functools.partial(attempts.once, run) if trace.inputs.profile.is_derivative else run,
        reason=cause.reason,
        where=cause.where,
        is_output=is_output,
    )
    node = Node(op, tuple(operands), (Value(OBJECT),) * is_used, location=trace.interpreter.location())
    try:
        made = trace.interpreter.snapshot()
        node.snapshot = made if isinstance(made.state, ExitState) and made.state.is_exact else None
    except Unsupported:  # What it raises then goes straight to the caller of the derivative.
        pass
    trace.builder.append(node)
    trace.effects.record(node)
    form = trace.forms.place("foreign", trace.interpreter.origin())
    frame.push(real.load(trace, node.result, form) if is_used else NONE)


def _first(function: Callable[..., object], count: int, *operands: object) -> object:
    return function(*operands[:count])


def _share(trace: Trace, given: Sequence[Variable]) -> list[Value]:
    """Makes real what both the graph and the call can see. Gives the graph's arrays that it can reach by itself."""
    for variable in given:
        if isinstance(variable, ObjectVariable) and not variable.tracker:
            if boxing.can_be_real(trace, variable) and trace.interpreter.is_referenced(variable):
                raise NeedsReal(variable)
    waiting = [getattr(variable, "value", None) for variable in given if variable.tracker]
    for _ in range(_SEARCHED):
        if waiting and id(found := waiting.pop(0)) not in trace.exposed:
            trace.exposed[id(found)] = found
            waiting += _referents(trace, found)
    examples = trace.inputs.examples
    return [param for param, example in examples.items() if is_array(param) and id(example) in trace.exposed]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()


def _referents(trace: Trace, value: object) -> list[object]:
    """It runs none of the user's code."""
    if type(value) is FunctionType:
        if libraries.is_library_module(libraries.module_of(value)):
            return []
        names = [name for name in _names_in(value.__code__) if name in value.__globals__]
        trace.exposed_globals.update((id(value.__globals__), name) for name in names)
        return [*(value.__closure__ or ()), *(dict.get(value.__globals__, name) for name in names)]
    if type(value) is MethodType:
        return [value.__func__, value.__self__]
    cls = type(value)
    is_open = sampling.is_container_class(cls) or cls is tuple or sampling.is_instance_class(cls)
    return [x for x in gc.get_referents(value)[:_SEARCHED] if not isinstance(x, type)] if is_open else []


def settle_exposed(trace: Trace) -> None:
    """An object that a foreign call can reach is not simulated, as either might miss what the other changes."""
    found: set[Hashable] = set()
    for key, owner in trace.heap.tracked.items():
        is_written = owner in trace.heap.written
        if isinstance(owner, DictVariable) and owner.is_namespace:
            written = (slot.key for slot in trace.heap.objects.get(owner, ()) if isinstance(slot, Item))
            names = {name for place, name in trace.exposed_globals if place == key}
            found.update((owner.tracker, name) for name in names.intersection(written))
            found.update((owner.tracker, name) for name in names if type(dict.get(owner.value, name)) in (int, float))
        elif key in trace.exposed and boxing.can_be_real(trace, owner):
            holds_number = any(type(x) in (int, float) for x in gc.get_referents(owner.value))
            found.update([owner.tracker] if is_written or holds_number or not isinstance(owner, CellVariable) else [])
    if not trace.forms.real.issuperset(found):
        trace.forms.real.update(found)
        raise Restart


def restart_on_surprises(graph: Graph, start: Snapshot) -> None:
    """Where an object is not of the kind expected, has the derivative's call start again, if that can be done."""
    assert isinstance(start.state, ExitState)
    again = Snapshot(start.values, replace(start.state, kind=ExitKind.RESTART))
    aliases, changed = Aliases(graph, inputs_overlap=False), dict[Operand, None]()
    needed: list[Operand] = []
    for statement in graph.body.nodes:
        nodes = statement.walk()
        if not all(_can_undo(node, aliases, changed) for node in nodes if node.has_effect):
            break
        for node in nodes:
            reports = (x.value for x in node.operands if isinstance(x, Held) and type(x.value) is functools.partial)
            if node.snapshot and any(report.func is sampling.report_surprise for report in reports):
                node.snapshot, needed = again, [*changed]
    if needed:
        graph.body.nodes.insert(0, Node(p.Call("remember", None, ANY_EFFECT, function=attempts.remember), tuple(needed)))


def _can_undo(node: Node, aliases: Aliases, changed: dict[Operand, None]) -> bool:
    """Notes the inputs that it changes."""
    op = node.op
    if isinstance(op, ForeignCall):
        return True
    if isinstance(op, p.Call) and op.callee == "errstate.enter":
        changed[Held(np.errstate)] = None
    if isinstance(op, p.Call) and op.callee.startswith("errstate."):
        return True
    if isinstance(op, p.Call) and op.callee == "psdb.print":
        node.op = replace(op, function=functools.partial(attempts.once, op.function))
        return True
    if isinstance(op, p.Draw):
        changed[node.operands[0]] = None
        if isinstance(node.operands[0], Value) and node.operands[0] not in aliases.inputs:
            return False
    elif isinstance(op, p.ObjectOp):
        return op.callee == "box" or age_of(node.operands[0]) >= 0
    elif op.effects.escapes and type(op) is not p.Intrinsic:
        return False
    origins = {origin for array in node.written for origin in aliases.origins(array)}
    changed.update(dict.fromkeys(origins & aliases.inputs))
    return not any(map(aliases.is_foreign, origins))
