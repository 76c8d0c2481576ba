"""The operations on Python's objects: boxing, the checks of kinds, attributes, and plain calls of built-in methods."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Iterator

from opcodes import UNBOUND
from sot import primitives as p
from sot.backends.native.assembler import I1, I64, PTR, Block, Register
from sot.backends.native.lowering import calls
from sot.backends.native.lowering.exits import exit_of, leave_if, table_of
from sot.backends.native.lowering.function import FunctionLowering, Lowering, lowers
from sot.backends.native.support import buffers, collector, instances, layout, objects, places, scalars
from sot.ir.graph import Held, Node, Operand, Value, type_of
from sot.ir.operands import arrays_of, scalar_type
from sot.ir.sizes import Condition, Expr
from sot.ir.types import FLOAT, INT, OBJECT, ScalarType
from sot.loopir.costs import CYCLE
from sot.ops import scalar_math
from sot.primitives import objects as meanings

METHOD_WORK = 1000 * CYCLE  # Most take a tenth of that, and some take time in proportion to a length.
_LOWERINGS: dict[object, Lowering] = {}


def performs(*functions: object) -> Callable[[Lowering], Lowering]:
    """Register for the `ObjectOp`s with those functions. Any other is called."""

    def register(lowering: Lowering) -> Lowering:
        _LOWERINGS.update(dict.fromkeys(functions, lowering))
        return lowering

    return register


@lowers(p.ObjectOp)
def _object_op(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, p.ObjectOp)
    if lowering := _LOWERINGS.get(node.op.function):
        lowering(f, node)
    elif isinstance(node.op.function, types.FunctionType | types.MethodType) or arrays_of(node.operands):
        calls.call_python(f, node)
    else:
        call_builtin(f, node)


def new_reference(f: FunctionLowering, operand: Operand) -> Register:
    declared = type_of(operand)
    if declared == OBJECT:
        return objects.retain(f.c, f.object_of(operand))
    if (
        isinstance(declared, ScalarType)
        and declared.dtype.char != "e"
        and isinstance(operand, Value | Expr | Condition | int)
    ):
        raw = f.scalar(operand).raw
        made = (
            scalars.box_python(f.c, raw, declared.python)
            if declared.python
            else scalars.box_numpy(f.c, raw, declared.dtype)
        )
        f.fail_if(made.is_null)
        return made
    if not isinstance(operand, Value):
        return objects.retain(f.c, f.held(operand))
    f.fail_if((owner := f.frame.hold_first(table_of(f, [operand]))).is_null)
    made = objects.retain(f.c, buffers.held_object(f.c, owner))
    buffers.release(f.c, f.arena, owner)
    return made


@contextlib.contextmanager
def boxed(f: FunctionLowering, *operands: Operand) -> Iterator[list[Register]]:
    """Borrowed references, for code that does not leave."""
    given = [f.object_of(each) if type_of(each) == OBJECT else new_reference(f, each) for each in operands]
    yield given
    for operand, obj in zip(operands, given, strict=True):
        if type_of(operand) != OBJECT:
            objects.release(f.c, obj)


def give(f: FunctionLowering, node: Node, made: Register) -> None:
    """The node's result is a new reference, or NULL."""
    leave_if(f, made.is_null, node)
    f.references.own(node.result, made)


def give_number(f: FunctionLowering, node: Node, number: Register) -> None:
    f.scalars[node.result] = f.lanes.wrap(number, scalar_type(node.result).dtype)


def call_builtin(f: FunctionLowering, node: Node) -> None:
    callee = f.frame.constant(f.program.constants.callee(node))
    with boxed(f, *node.operands) as arguments:
        returned = objects.call_object(f.c, callee, arguments)
    f.spend(METHOD_WORK)
    if node.results and node.result.type == OBJECT:
        give(f, node, returned)
        return
    leave_if(f, returned.is_null, node)
    if node.results:  # The method gives nothing but that type.
        declared = scalar_type(node.result)
        give_number(
            f,
            node,
            returned.eq(f.c.symbol("_Py_TrueStruct"))
            if declared.python is bool
            else scalars.unbox_int(f.c, returned)[0],
        )
    objects.release(f.c, returned)


@performs(meanings.box)
def _box(f: FunctionLowering, node: Node) -> None:
    f.references.own(node.result, new_reference(f, node.operands[0]))


def _number(f: FunctionLowering, node: Node, obj: Register) -> scalar_math.Vec:
    c, declared = f.c, scalar_type(node.result)
    if declared.python is bool:
        return f.lanes.wrap(obj.eq(c.symbol("_Py_TrueStruct")), declared.dtype)
    if declared != INT:
        return f.lanes.load(obj + layout.SCALAR_VALUE, declared.dtype)
    small, is_small = scalars.unbox_small_int(c, obj)
    number, failure = c.variable(small), exit_of(f, node)
    with c.when(~is_small, likely=False):
        large, fits = scalars.unbox_int(c, obj)
        number.set(large)
        c.require(fits, failure)
    return f.lanes.wrap(number.get(), declared.dtype)


@performs(meanings.unbox)
def _unbox(f: FunctionLowering, node: Node) -> None:
    f.scalars[node.result] = _number(f, node, f.object_of(node.operands[0]))


@performs(meanings.unbox_if)
def _unbox_if(f: FunctionLowering, node: Node) -> None:
    obj, cls = f.object_of(node.operands[0]), scalar_type(node.result).cls
    f.scalars[node.result] = _number(f, node, f.c.select(objects.has_type(f.c, obj, cls), obj, f.held(cls(0))))


def _reporting(f: FunctionLowering, node: Node) -> Block:
    """A block that reports the node's first operand to its second, and leaves."""
    failure = exit_of(f, node)
    with f.c.aside() as block:
        _report(f, node)
        f.c.jump(failure)
    return block


def _report(f: FunctionLowering, node: Node) -> None:
    obj, report = map(f.object_of, node.operands[:2])
    objects.decref(f.c, f.c.call("PyObject_CallOneArg", PTR, report, obj, attributes="cold"))


@performs(meanings.as_array)
def _as_array(f: FunctionLowering, node: Node) -> None:
    owner = buffers.hold(f.c, f.arena, objects.retain(f.c, f.object_of(node.operands[0])))
    calls.take_results(f, node, owner, lambda: _report(f, node))


@performs(meanings.kind_of)
def _kind_of(f: FunctionLowering, node: Node) -> None:
    c, obj, tests = f.c, f.object_of(node.operands[0]), node.operands[2:]
    count = len(tests) // 2
    found = c.wrap(count)
    for code in reversed(range(count)):
        test, witness = tests[2 * code], f.object_of(tests[2 * code + 1])
        assert isinstance(test, int)
        holds = (obj if test == meanings.BY_IDENTITY else obj[layout.OBJECT_TYPE]).eq(witness)
        if test >= 0:  # Only a tuple's length may be read. Its class has one too.
            holds &= c.select(holds, obj, witness)[layout.OBJECT_LENGTH].eq(test)
        found = c.select(holds, code, found)
    if node.snapshot:
        c.require(found.ne(count), _reporting(f, node))
    give_number(f, node, found)


@performs(meanings.check_typecode)
def _check_typecode(f: FunctionLowering, node: Node) -> None:
    actual = f.object_of(node.operands[0])[layout.TYPED_DESCRIPTION][layout.TYPECODE]
    f.c.require(actual.to(I64).eq(f.size(node.operands[2])), _reporting(f, node))


@performs(meanings.check_apart)
def _check_apart(f: FunctionLowering, node: Node) -> None:
    obj, failure = f.object_of(node.operands[0]), _reporting(f, node)
    for other in node.operands[2:]:
        f.c.require(obj.ne(f.object_of(other)), failure)


def or_unbound(f: FunctionLowering, obj: Register) -> Register:
    return f.c.select(obj.is_null, f.held(Held(UNBOUND)), obj)


@performs(meanings.new_instance)
def _new_instance(f: FunctionLowering, node: Node) -> None:
    new = f.c.symbol("PyBaseObject_Type")[layout.TYPE_NEW]
    with collector.paused(f.c):
        made = f.c.call(new, PTR, f.object_of(node.operands[0]), f.held(Held(())), f.c.null)
    give(f, node, made)


def _attribute(f: FunctionLowering, node: Node) -> tuple[Register, Register, Register]:
    """The instance, the name, and the address of this place's hint."""
    return f.object_of(node.operands[0]), f.object_of(node.operands[1]), f.hints + 8 * f.program.constants.new_hint()


@performs(meanings.field)
def _field(f: FunctionLowering, node: Node) -> None:
    f.references.lend(node.result, or_unbound(f, instances.read(f.c, *_attribute(f, node))))


def _is_computed_float(operand: Operand) -> bool:
    return isinstance(operand, Value) and operand.type == FLOAT


@performs(meanings.set_field)
def _set_field(f: FunctionLowering, node: Node) -> None:
    value = node.operands[2]
    name, given = (
        ("write_float", f.scalar(value).raw) if _is_computed_float(value) else ("write_field", new_reference(f, value))
    )
    f.fail_if(~instances.ROUTINES.call(f.c, name, I1, *_attribute(f, node), given))


def store(f: FunctionLowering, place: Register, value: Operand) -> None:
    if _is_computed_float(value):
        f.fail_if(~places.ROUTINES.call(f.c, "store_float", I1, place, f.scalar(value).raw))
    else:
        places.store(f.c, place, new_reference(f, value))


def _slot(f: FunctionLowering, node: Node) -> Register:
    obj, descriptor = map(f.object_of, node.operands[:2])
    return obj + descriptor[layout.MEMBER_DEFINITION][layout.MEMBER_OFFSET]


@performs(meanings.slot)
def _read_slot(f: FunctionLowering, node: Node) -> None:
    f.references.lend(node.result, or_unbound(f, _slot(f, node).load(PTR)))


@performs(meanings.set_slot)
def _set_slot(f: FunctionLowering, node: Node) -> None:
    store(f, _slot(f, node), node.operands[2])


@performs(meanings.cell_content)
def _cell_content(f: FunctionLowering, node: Node) -> None:
    content = (f.object_of(node.operands[0]) + layout.CELL_CONTENT).load(PTR)
    leave_if(f, content.is_null, node)
    f.references.lend(node.result, content)


@performs(meanings.set_cell)
def _set_cell(f: FunctionLowering, node: Node) -> None:
    store(f, f.object_of(node.operands[0]) + layout.CELL_CONTENT, node.operands[1])


@performs(id)
def _address(f: FunctionLowering, node: Node) -> None:
    give_number(f, node, f.object_of(node.operands[0]).to(I64))
