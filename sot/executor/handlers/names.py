"""The stack, and every kind of name: locals, cells, globals, attributes and imports."""

from __future__ import annotations

import builtins
import sys
import types
from typing import TypeGuard

from guards import Guard, LocalTracker, predicates
from guards.trackers import BuiltinTracker, GlobalTracker
from opcodes import UNBOUND, Instruction, Opcode, is_lazy_import
from sot import primitives as p
from sot.executor.frame import Frame
from sot.executor.handlers.registry import handles
from sot.executor.paths import older_than, reachable
from sot.ir.errors import WouldRaise
from sot.primitives import objects
from sot.variables import libraries
from sot.variables.base import MISSING, Unread, Variable
from sot.variables.exceptions import unsupported
from sot.variables.finalisers import is_noticed_when_freed
from sot.variables.kinds import boxing, real
from sot.variables.kinds.instances import CellVariable, ModuleVariable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.values import TRUE, ArrayVariable, ConstantVariable
from sot.variables.semantics import attributes, bridge
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.descriptors import special_method

_IMPORT = builtins.__import__

_IMPORT_EARLY = "import it at the top of the module"


@handles(Opcode.NOP)
def nothing(frame: Frame, instr: Instruction) -> None:
    pass


def _is_from_before_a_break(variable: Variable, frame: Frame) -> TypeGuard[Unread]:
    return frame.trace.is_resumed and isinstance(variable, Unread) and isinstance(variable.tracker, LocalTracker)


def release(frame: Frame, variable: Variable) -> None:
    """An object from before a break may have its last reference here, and CPython must finalise it at this moment."""
    if not _is_from_before_a_break(variable, frame):
        return
    is_held = any(variable in each.slots or variable in each.stack for each in frame.frames)
    if not is_held and is_noticed_when_freed(variable.value):
        cause = unsupported("an object that has a finaliser is dropped")
        cause.is_quiet = True
        raise cause


@handles(Opcode.POP)
def pop(frame: Frame, instr: Instruction) -> None:
    release(frame, frame.pop())


@handles(Opcode.COPY)
def copy(frame: Frame, instr: Instruction) -> None:
    frame.push(frame.stack[-instr.arg])


@handles(Opcode.SWAP)
def swap(frame: Frame, instr: Instruction) -> None:
    frame.stack[-1], frame.stack[-instr.arg] = frame.stack[-instr.arg], frame.stack[-1]


@handles(Opcode.LOAD_CONST)
def load_const(frame: Frame, instr: Instruction) -> None:
    frame.push(frame.trace.known(instr.arg))


def _bound(frame: Frame, slot: int) -> Variable:
    trace, variable = frame.trace, frame.slots[slot]
    if isinstance(variable, Unread) and isinstance(variable.tracker, LocalTracker) and trace.is_resumed:
        predicate = predicates.IS_UNSET if variable.value is UNBOUND else predicates.IS_SET
        trace.guards.add(Guard(predicate, variable.tracker, unbound=UNBOUND))
        return trace.present(MISSING if variable.value is UNBOUND else variable)
    return trace.present(variable)


@handles(Opcode.LOAD_LOCAL)
def load_local(frame: Frame, instr: Instruction) -> None:
    frame.push(_bound(frame, instr.arg))


@handles(Opcode.STORE_LOCAL)
def store_local(frame: Frame, instr: Instruction) -> None:
    replaced, frame.slots[instr.arg] = frame.slots[instr.arg], (value := frame.pop())
    if isinstance(replaced, Unread) and _is_from_before_a_break(value, frame) and is_noticed_when_freed(value.value):
        frame.trace.resolve(replaced)  # This guards it, since on a loop's next trip it will have a finaliser too.
    release(frame, replaced)


@handles(Opcode.DELETE_LOCAL)
def delete_local(frame: Frame, instr: Instruction) -> None:
    deleted, frame.slots[instr.arg] = _bound(frame, instr.arg), MISSING
    release(frame, deleted)


@handles(Opcode.TAKE_LOCAL)
def take_local(frame: Frame, instr: Instruction) -> None:
    frame.push(frame.slots[instr.arg])
    frame.slots[instr.arg] = MISSING


@handles(Opcode.MAKE_CELL)
def make_cell(frame: Frame, instr: Instruction) -> None:
    content, cell = frame.slots[instr.arg], CellVariable(types.CellType)
    cell.origin = frame.trace.interpreter.origin()
    is_empty = isinstance(content, Unread) and frame.trace.is_resumed and frame.trace.resolve(content) is MISSING
    frame.trace.heap.write(cell, cell.CONTENT, MISSING if is_empty else content)
    frame.slots[instr.arg] = cell


def _cell(frame: Frame, slot: int) -> CellVariable | RealVariable:
    cell = frame.trace.resolve(frame.slots[slot])
    assert isinstance(cell, CellVariable | RealVariable)
    return cell


@handles(Opcode.LOAD_DEREF)
def load_deref(frame: Frame, instr: Instruction) -> None:
    trace, cell = frame.trace, _cell(frame, instr.arg)
    if isinstance(cell, RealVariable):
        frame.push(real.load(trace, real.compute(trace, objects.cell_content, cell.operand, can_fail=True), cell.items))
    else:
        frame.push(trace.present(trace.read(cell, cell.CONTENT)))


@handles(Opcode.STORE_DEREF)
def store_deref(frame: Frame, instr: Instruction) -> None:
    trace, cell = frame.trace, _cell(frame, instr.arg)
    if isinstance(cell, RealVariable):
        real.change(trace, objects.set_cell, cell, boxing.stored(trace, frame.pop(), cell.items))
    else:
        trace.heap.write(cell, cell.CONTENT, frame.pop())


@handles(Opcode.DELETE_DEREF)
def delete_deref(frame: Frame, instr: Instruction) -> None:
    cell = _cell(frame, instr.arg)
    if isinstance(cell, RealVariable):
        raise unsupported("a variable that a recursive function assigns is deleted")
    frame.trace.present(frame.trace.read(cell, cell.CONTENT))
    frame.trace.heap.write(cell, cell.CONTENT, MISSING)


def _namespace(frame: Frame, name: str) -> DictVariable:
    namespace = frame.trace.resolve(frame.trace.read(frame.function, name))
    if not isinstance(namespace, DictVariable) or namespace.cls is not dict:
        raise unsupported("globals that are not a plain dict are not captured")
    return namespace


def _global(frame: Frame, name: str) -> Variable:
    namespace = frame.function.real_globals
    if libraries.is_own_module(namespace) and (name in namespace or name in vars(builtins)):
        value = namespace[name] if name in namespace else vars(builtins)[name]
        if callable(value) or isinstance(value, types.ModuleType) or name.lstrip("_").isupper():
            return frame.trace.known(value)  # Our own constants need no guard.
    if is_lazy_import(dict.get(namespace, name)) and not libraries.is_users(namespace):
        eval(name, namespace)  # What the standard library imports for itself has no effect that a user could see.
    found = _namespace(frame, "__globals__").get(frame.trace, name, GlobalTracker)
    return found if found is not MISSING else _namespace(frame, "__builtins__").get(frame.trace, name, BuiltinTracker)


@handles(Opcode.LOAD_GLOBAL)
def load_global(frame: Frame, instr: Instruction) -> None:
    found = _global(frame, instr.arg)
    if found is MISSING:
        raise WouldRaise
    frame.push(found)


@handles(Opcode.STORE_GLOBAL)
def store_global(frame: Frame, instr: Instruction) -> None:
    _namespace(frame, "__globals__").set(frame.trace, instr.arg, frame.pop())


@handles(Opcode.DELETE_GLOBAL)
def delete_global(frame: Frame, instr: Instruction) -> None:
    namespace = _namespace(frame, "__globals__")
    frame.trace.present(namespace.get(frame.trace, instr.arg))
    namespace.delete(frame.trace, instr.arg)


@handles(Opcode.LOAD_ATTR)
def load_attr(frame: Frame, instr: Instruction) -> None:
    frame.push_result(attributes.get(frame.trace, frame.pop(), instr.arg))


@handles(Opcode.STORE_ATTR)
def store_attr(frame: Frame, instr: Instruction) -> None:
    owner, value = frame.trace.resolve(frame.pop()), frame.pop()
    if isinstance(owner, ArrayVariable) and instr.arg == "shape":
        _reshape_in_place(frame, owner, value)
    else:
        frame.drop_result(attributes.put(frame.trace, owner, instr.arg, value))


def _reshape_in_place(frame: Frame, array: ArrayVariable, shape: Variable) -> None:
    """Possible where only this frame's own slots and stack hold the array, so that a view can take its place."""
    trace, node = frame.trace, array.operand.node

    def is_it(variable: Variable) -> bool:
        return isinstance(variable, ArrayVariable) and variable.operand is array.operand

    others = [x for each in frame.frames for x in (*each.slots, *each.stack) if each is not frame or not is_it(x)]
    held = reachable([*others, *older_than(frame.born, trace.heap.objects)], trace.heap.objects)
    nodes = trace.builder.region.nodes
    is_kept = any(
        each.has_effect and isinstance(each.op, p.CallOut) and array.operand in each.operands for each in nodes
    )
    if (
        node is None
        or node.regions
        or isinstance(node.op, p.ObjectOp)
        or (isinstance(node.op, p.Call) and node.has_effect and not node.op.is_fresh)
        or node not in nodes
        or is_kept
        or any(map(is_it, held))
    ):
        raise unsupported(
            "setting the shape of an array that other code may hold is not captured",
            "use `reshape`, which gives a view",
        )
    view = trace.force(bridge.reshaped_in_place(trace, array, shape), in_tail=True)
    frame.slots, frame.stack = ([view if is_it(x) else x for x in part] for part in (frame.slots, frame.stack))


@handles(Opcode.DELETE_ATTR)
def delete_attr(frame: Frame, instr: Instruction) -> None:
    frame.drop_result(attributes.put(frame.trace, frame.pop(), instr.arg, MISSING))


@handles(Opcode.LOAD_SUPER_ATTR)
def load_super_attr(frame: Frame, instr: Instruction) -> None:
    name, is_explicit = instr.arg
    function, *arguments = frame.pop_many(3)
    proxy = frame.trace.call(function, arguments if is_explicit else [])
    frame.push_result(attributes.get(frame.trace, proxy, name))


@handles(Opcode.LOAD_SPECIAL)
def load_special(frame: Frame, instr: Instruction) -> None:
    frame.push(frame.trace.present(special_method(frame.trace, frame.pop(), instr.arg) or MISSING))


def _loaded(frame: Frame, name: str) -> ModuleVariable:
    trace = frame.trace
    modules = trace.known(sys.modules)
    assert isinstance(modules, DictVariable)
    module = trace.resolve(modules.get(trace, name))
    if not isinstance(module, ModuleVariable) or getattr(vars(module.value).get("__spec__"), "_initializing", False):
        raise unsupported(f"importing `{name}` for the first time runs its code", _IMPORT_EARLY)
    return module


@handles(Opcode.IMPORT_NAME)
def import_name(frame: Frame, instr: Instruction) -> None:
    trace = frame.trace
    level, names = (as_constant(trace, each, "the import") for each in frame.pop_many(2))
    importer = trace.resolve(_namespace(frame, "__builtins__").get(trace, "__import__"))
    if level or getattr(importer, "value", None) is not _IMPORT:
        raise unsupported("a relative or customised import is not captured", _IMPORT_EARLY)
    module = _loaded(frame, instr.arg)
    if any(attributes.has(trace, module, name) is not TRUE for name in names or ()):
        raise unsupported(f"importing from `{instr.arg}` may run code", _IMPORT_EARLY)
    frame.push(module if names else _loaded(frame, instr.arg.partition(".")[0]))


@handles(Opcode.IMPORT_FROM)
def import_from(frame: Frame, instr: Instruction) -> None:
    found = frame.trace.apply(getattr, frame.stack[-1], ConstantVariable(instr.arg), MISSING)
    frame.push(frame.trace.present(found))
