"""The operations on lists, tuples, dicts, sets, buffers and strings that need no call of a method."""

from __future__ import annotations

import collections

import numpy as np

from opcodes import UNBOUND
from sot import primitives as p
from sot.backends.native.assembler import I1, I32, I64, PTR, Register
from sot.backends.native.lowering import calls
from sot.backends.native.lowering.borrowing import SIZED
from sot.backends.native.lowering.exits import exit_of, leave_if
from sot.backends.native.lowering.function import FunctionLowering
from sot.backends.native.lowering.objects import (
    METHOD_WORK,
    boxed,
    give,
    give_number,
    new_reference,
    or_unbound,
    performs,
    store,
)
from sot.backends.native.support import collector, containers, heaps, layout, objects
from sot.ir.graph import Held, Node, Operand
from sot.ir.operands import dtype_of
from sot.ir.sizes import INT_MAX
from sot.ops import scalar_math
from sot.primitives import objects as meanings

_MANY_ITEMS = 16


@performs(*(vars(cls)["__len__"] for cls in SIZED))
def _length(f: FunctionLowering, node: Node) -> None:
    give_number(f, node, f.object_of(node.operands[0])[layout.OBJECT_LENGTH])


@performs(set.__len__, frozenset.__len__)
def _set_length(f: FunctionLowering, node: Node) -> None:
    give_number(f, node, f.object_of(node.operands[0])[layout.SET_LENGTH])


def _position(f: FunctionLowering, node: Node, owner: Register, index: Operand) -> Register:
    """In range, and not negative."""
    given, length = f.c.wrap(f.size(index)), owner[layout.OBJECT_LENGTH]
    position = f.c.select(given < 0, given + length, given)
    if node.snapshot:
        f.c.require(f.c.compare("<", position, length, "u"), exit_of(f, node))
    return position


def _list_place(f: FunctionLowering, node: Node, index: Operand) -> Register:
    owner = f.object_of(node.operands[0])
    position = _position(f, node, owner, index)
    return owner[layout.LIST_ITEMS] + position * 8


@performs(list.__getitem__)
def _list_item(f: FunctionLowering, node: Node) -> None:
    f.references.lend(node.result, _list_place(f, node, node.operands[1]).load(PTR))


@performs(tuple.__getitem__)
def _tuple_item(f: FunctionLowering, node: Node) -> None:
    """The index is known to be in range."""
    f.references.lend(node.result, objects.tuple_item(f.object_of(node.operands[0]), f.size(node.operands[1])))


@performs(collections.deque.__getitem__)
def _deque_item(f: FunctionLowering, node: Node) -> None:
    give(f, node, f.c.call("PySequence_GetItem", PTR, f.object_of(node.operands[0]), f.size(node.operands[1])))


@performs(list.__setitem__)
def _set_list_item(f: FunctionLowering, node: Node) -> None:
    store(f, _list_place(f, node, node.operands[1]), node.operands[2])


@performs(list.__delitem__)
def _delete_list_item(f: FunctionLowering, node: Node) -> None:
    owner = f.object_of(node.operands[0])
    f.fail_if(~containers.ROUTINES.call(f.c, "delete", I1, owner, _position(f, node, owner, node.operands[1])))


@performs(list.append)
def _append(f: FunctionLowering, node: Node) -> None:
    f.fail_if(
        ~containers.ROUTINES.call(f.c, "append", I1, f.object_of(node.operands[0]), new_reference(f, node.operands[1]))
    )


@performs(list.insert)
def _insert(f: FunctionLowering, node: Node) -> None:
    with boxed(f, node.operands[0], node.operands[2]) as (owner, item):
        status = f.c.call("PyList_Insert", I32, owner, f.size(node.operands[1]), item)
    f.fail_if(status.ne(0))


@performs(meanings.swap)
def _swap(f: FunctionLowering, node: Node) -> None:
    first, second = (_list_place(f, node, index) for index in node.operands[1:])
    items = first.load(PTR), second.load(PTR)
    first.store(items[1])
    second.store(items[0])


@performs(meanings.rise, meanings.sink)
def _sift(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, p.ObjectOp)
    heap, *positions = node.operands
    leave_if(
        f, ~heaps.ROUTINES.call(f.c, node.op.function.__name__, I1, f.object_of(heap), *map(f.size, positions)), node
    )


@performs(meanings.make_tuple, meanings.make_list)
def _make_sequence(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, p.ObjectOp)
    if len(node.operands) > _MANY_ITEMS:
        calls.call_python(f, node)
        return
    is_tuple = node.op.function is meanings.make_tuple
    with collector.paused(f.c):
        made = f.c.call("PyTuple_New" if is_tuple else "PyList_New", PTR, len(node.operands))
    give(f, node, made)
    items = made + layout.TUPLE_ITEMS if is_tuple else made[layout.LIST_ITEMS]
    for position, operand in enumerate(node.operands):
        (items + 8 * position).store(new_reference(f, operand))


@performs(meanings.sliced)
def _sliced(f: FunctionLowering, node: Node) -> None:
    owner, *bounds = node.operands
    give(f, node, containers.ROUTINES.call(f.c, "sliced", PTR, f.object_of(owner), *map(f.size, bounds)))
    f.spend(METHOD_WORK)


@performs(meanings.assign_slice)
def _assign_slice(f: FunctionLowering, node: Node) -> None:
    owner, *bounds, source = node.operands
    arguments = f.object_of(owner), *map(f.size, bounds), f.object_of(source)
    leave_if(f, ~containers.ROUTINES.call(f.c, "assign_slice", I1, *arguments), node)
    f.spend(METHOD_WORK)


@performs(meanings.next_item)
def _next_item(f: FunctionLowering, node: Node) -> None:
    give(f, node, containers.ROUTINES.call(f.c, "next_item", PTR, f.object_of(node.operands[0]), f.held(Held(UNBOUND))))


@performs(meanings.entry)
def _entry(f: FunctionLowering, node: Node) -> None:
    with boxed(f, *node.operands) as arguments:
        value = f.c.call("PyDict_GetItemWithError", PTR, *arguments)
    failure = exit_of(f, node)
    with f.c.when(value.is_null):
        f.c.require(f.c.call("PyErr_Occurred", PTR).is_null, failure)
    f.references.lend(node.result, or_unbound(f, value))


_BY_STATUS = {
    meanings.set_entry: "PyDict_SetItem",
    dict.__delitem__: "PyDict_DelItem",
    meanings.is_member: "PySet_Contains",
    set.add: "PySet_Add",
    set.discard: "PySet_Discard",
    str.__contains__: "PyUnicode_Contains",
}
"""Functions of CPython's that take objects, and give a truth, or -1 for an error."""


@performs(*_BY_STATUS)
def _by_status(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, p.ObjectOp)
    with boxed(f, *node.operands) as arguments:
        status = f.c.call(_BY_STATUS[node.op.function], I32, *arguments)
    leave_if(f, status < 0, node)
    if node.results:
        give_number(f, node, status.ne(0))


def _element(f: FunctionLowering, node: Node) -> tuple[Register, np.dtype[np.generic]]:
    owner, code = f.object_of(node.operands[0]), node.operands[-1]
    assert isinstance(code, int)
    position, dtype = (
        _position(f, node, owner, node.operands[1]),
        np.dtype(chr(code) if code > meanings.BYTEARRAY else "B"),
    )
    if code == meanings.BYTES:
        return owner + layout.BYTES_CONTENT + position, dtype
    return owner[
        layout.BYTEARRAY_START if code == meanings.BYTEARRAY else layout.TYPED_ITEMS
    ] + position * dtype.itemsize, dtype


@performs(meanings.element)
def _read_element(f: FunctionLowering, node: Node) -> None:
    address, dtype = _element(f, node)
    f.scalars[node.result] = value = scalar_math.cast(f.lanes.load(address, dtype), dtype_of(node.result))
    if dtype == np.uint64:
        leave_if(f, (value < 0).raw, node)


@performs(meanings.set_element)
def _set_element(f: FunctionLowering, node: Node) -> None:
    (address, dtype), value = _element(f, node), f.scalar(node.operands[2])
    if dtype.kind != "f":
        limits = np.iinfo(dtype)  # type: ignore[type-var]
        leave_if(f, ((value < limits.min) | (value > min(limits.max, INT_MAX))).raw, node)
    elif dtype.itemsize < 8:  # Narrowing would raise the flag for overflow, of which Python says nothing.
        leave_if(f, (abs(value) > float(np.finfo(np.float32).max)).raw, node)
    f.lanes.store(scalar_math.cast(value, dtype), address)


@performs(meanings.code_point)
def _code_point(f: FunctionLowering, node: Node) -> None:
    text = f.object_of(node.operands[0])
    give_number(f, node, f.c.call("PyUnicode_ReadChar", I32, text, _position(f, node, text, node.operands[1])).to(I64))


@performs(chr)
def _character(f: FunctionLowering, node: Node) -> None:
    give(f, node, f.c.call("PyUnicode_FromOrdinal", PTR, f.c.wrap(f.size(node.operands[0])).to(I32)))


@performs(str.__add__)
def _concatenate(f: FunctionLowering, node: Node) -> None:
    give(f, node, f.c.call("PyUnicode_Concat", PTR, *map(f.object_of, node.operands)))
    f.spend(METHOD_WORK)


@performs(str.__eq__, str.__ne__)
def _equal_text(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, p.ObjectOp)
    c, (left, right) = f.c, map(f.object_of, node.operands)
    is_equal = c.variable(left.eq(right))
    hashes = left[layout.TEXT_HASH], right[layout.TEXT_HASH]  # They are -1 until they are computed.
    may_be_equal = left[layout.OBJECT_LENGTH].eq(right[layout.OBJECT_LENGTH]) & (
        hashes[0].eq(hashes[1]) | hashes[0].eq(-1) | hashes[1].eq(-1)
    )
    with c.when(~is_equal.get() & may_be_equal):
        is_equal.set(c.call("PyUnicode_Compare", I32, left, right).eq(0))
    give_number(f, node, is_equal.get() if node.op.function is str.__eq__ else ~is_equal.get())
