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
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType

from guards import Tracker
from opcodes import Instruction, Opcode
from sot.autodiff import attempts, intrinsics
from sot.autodiff.markers import ForeignCall
from sot.executor.exits import ExitState
from sot.executor.frame import Frame
from sot.ir.errors import Unsupported
from sot.ir.graph import Node, Value
from sot.ir.operands import is_array
from sot.ir.primitive import ANY_EFFECT
from sot.ir.types import OBJECT
from sot.variables import libraries
from sot.variables.base import Variable
from sot.variables.exceptions import BreakKind, GraphBreak, NeedsReal, Restart
from sot.variables.immutables import is_immutable
from sot.variables.kinds import boxing, real
from sot.variables.kinds.instances import CellVariable, ObjectVariable
from sot.variables.kinds.mappings import DictVariable, Item
from sot.variables.kinds.values import NONE, ConstantVariable, from_operand
from sot.variables.rebuild import Rebuilder
from sot.variables.state import sampling
from sot.variables.state.trace import Trace

_PERFORMED = frozenset(
    {Opcode.CALL, Opcode.CALL_UNPACKED, Opcode.LOAD_ATTR, Opcode.LOAD_ITEM, Opcode.UNARY, Opcode.BINARY, Opcode.FORMAT}
)
_SEARCHED = 300  # Objects, of those that a foreign call can reach.


def can_perform(frame: Frame, cause: GraphBreak) -> bool:
    """What a `with` enters would be a break again at once, so its function had better be called whole."""
    first, *following = (each.opcode for each in frame.program.instructions[frame.pc : frame.pc + 3])
    is_known = first in _PERFORMED or first is Opcode.GET_ITER
    return is_known and Opcode.LOAD_SPECIAL not in following and cause.kind is not BreakKind.FRAME_ACCESS


def _call(names: Sequence[str], callee: Callable[..., object], *values: object) -> object:
    split = len(values) - len(names)
    return callee(*values[:split], **dict(zip(names, values[split:], strict=True)))


def _call_unpacked(
    callee: Callable[..., object], args: Sequence[object], kwargs: dict[str, object] | None = None
) -> object:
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
    if instruction.opcode is Opcode.GET_ITER:
        frame.push(trace.apply(intrinsics.stepped, frame.pop()))
        return
    is_used = frame.program.instructions[frame.pc].opcode is not Opcode.POP
    if is_used and not trace.inputs.profile.is_derivative:  # Only a derivative's own call can start again.
        trace.speculation.calls_derivatives = True
        raise Restart
    function, given = _operation(frame, instruction)
    out, is_output = Rebuilder(trace.heap.objects), cause.kind is BreakKind.OUTPUT
    recipe = out.finish(out.call(function, *out.items(given)))
    places = set() if is_output else _share(trace, [*given, *out.built])
    operands = [*recipe.operands, *(trace.inputs.object(tracker, None) for tracker in recipe.trackers)]
    run = functools.partial(_first, recipe.compile(), len(operands))
    site = trace.interpreter.origin()
    op = ForeignCall(
        "python",
        0 if is_used else None,
        ANY_EFFECT,
        function=functools.partial(attempts.once, site, run, is_output) if trace.inputs.profile.is_derivative else run,
        reason=cause.reason,
        where=cause.where,
        is_output=is_output,
        tracked=range(len(recipe.operands), len(operands)),
        places=frozenset(places),
    )
    node = Node(op, tuple(operands), (Value(OBJECT),) * is_used, location=trace.interpreter.location())
    try:
        made = trace.interpreter.snapshot()
        node.snapshot = made if isinstance(made.state, ExitState) and made.state.is_exact else None
    except Unsupported:  # What it raises then goes straight to the caller of the derivative.
        pass
    trace.builder.append(node)
    trace.effects.record(node)
    form = trace.forms.place("foreign", site)
    frame.push(from_operand(node.result) if is_used else NONE)
    if is_used:
        frame.mark()  # The checks of its result cannot leave by a state from before the call.
        frame.stack[-1] = real.load(trace, node.result, form)


def _first(function: Callable[..., object], count: int, *operands: object) -> object:
    return function(*operands[:count])


def _share(trace: Trace, given: Sequence[Variable]) -> set[Hashable]:
    """Makes real what both the graph and the call can see. Gives the places in which the call could keep a value."""
    for variable in given:
        if not isinstance(variable, ObjectVariable) or variable.tracker or not boxing.can_be_real(trace, variable):
            continue
        if trace.interpreter.is_referenced(variable):
            raise NeedsReal(variable)
    waiting = [getattr(variable, "value", None) for variable in given if variable.tracker]
    seen, places = set[int](), set[Hashable]()
    while waiting and len(seen) < _SEARCHED:
        if id(found := waiting.pop(0)) not in seen:
            seen.add(id(found))
            trace.exposed[id(found)] = found
            waiting += _referents(trace, found, places)
    return places


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()


def _referents(trace: Trace, value: object, places: set[Hashable]) -> list[object]:
    """It runs none of the user's code. A library counts as one place, for its files and its state."""
    cls = type(value)
    if type(value) is BuiltinFunctionType or type(value) is FunctionType:
        module = value.__module__ if type(value.__module__) is str else "builtins"
        if type(value) is not FunctionType or libraries.is_library_module(module):
            places.update([module.partition(".")[0]] if module not in ("builtins", "math") else [])
            return [getattr(value, "__self__", None)]
        named = {name: value.__globals__[name] for name in _names_in(value.__code__) if name in value.__globals__}
        data = {
            (id(value.__globals__), name) for name, x in named.items() if not callable(x) and type(x) is not ModuleType
        }
        trace.exposed_globals |= data
        places |= data
        return [*(value.__closure__ or ()), *named.values()]
    if type(value) is MethodType:
        return [value.__func__, value.__self__]
    is_mutable = sampling.is_container_class(cls) or sampling.is_instance_class(cls)
    places.update([] if is_immutable(value) or cls is ModuleType or callable(value) else [id(value)])
    parts = gc.get_referents(value)[:_SEARCHED] if is_mutable or cls is tuple else []
    return [part for part in parts if not issubclass(type(part), type)]


def settle_exposed(trace: Trace) -> None:
    """An object that a foreign call can reach is not simulated, as either might miss what the other changes."""
    found: set[Tracker | tuple[Tracker, Hashable]] = set()
    for key, owner in trace.heap.tracked.items():
        assert owner.tracker is not None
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
    for node in trace.builder.region.walk() if trace.exposed else ():
        if isinstance(op := node.op, ForeignCall):  # What it can reach by itself counts among its operands.
            node.operands += tuple(param for param, x in trace.inputs.examples.items() if id(x) in op.places)
            writes = tuple(n for n, x in enumerate(node.operands) if is_array(x) and not op.is_output)
            node.op = replace(op, effects=replace(op.effects, writes=writes))
