"""Routines that sift a list as `heapq` does. They give false, and have changed nothing, where Python has to compare."""

from __future__ import annotations

import numpy as np

from sot.backends.native.assembler import F64, I1, I32, I64, PTR, Code, Local, Module, Register, define
from sot.backends.native.support import layout, objects, scalars
from sot.backends.native.support.routines import Routines

_LESS, _EQUAL, _UNDECIDED = 1, 2, -1  # What a comparison gives. For "greater" that is 0.
_LARGEST_EXACT = 1 << 53
_DEEPEST = 8


def _write_comparison(module: Module) -> None:
    def ordered(c: Code, is_less: Register, is_equal: Register) -> Register:
        return c.select(is_equal, _EQUAL, is_less.to(I64))

    with define(module, "_as_float", F64, PTR, attributes="alwaysinline") as (c, (obj,)):  # NaN unless it is exact.
        c.return_if(
            objects.has_type(c, obj, float) | objects.has_type(c, obj, np.float64),
            (obj + layout.SCALAR_VALUE).load(F64),
        )
        number, unknown = c.variable(_LARGEST_EXACT), c.constant(F64, float("nan"))
        with c.when(objects.has_type(c, obj, np.int64)):
            number.set((obj + layout.SCALAR_VALUE).load())
        with c.when(objects.has_type(c, obj, int) | objects.has_type(c, obj, bool)):
            small, is_small = scalars.unbox_small_int(c, obj)
            c.return_if(is_small, small.cast("sitofp", F64))
            value, fits = scalars.unbox_int(c, obj)
            number.set(c.select(fits, value, _LARGEST_EXACT))
        is_exact = (number.get() < _LARGEST_EXACT) & (number.get() > -_LARGEST_EXACT)
        c.ret(c.select(is_exact, number.get().cast("sitofp", F64), unknown))

    with define(module, "_compare_atoms", I64, PTR, PTR) as (c, (left, right)):
        a, b = (c.call("_as_float", F64, each) for each in (left, right))
        with c.when(c.compare("==", a, a, "f") & c.compare("==", b, b, "f"), likely=True):
            c.ret(ordered(c, c.compare("<", a, b, "f"), c.compare("==", a, b, "f")))
        with c.when(objects.has_type(c, left, str) & objects.has_type(c, right, str)):
            sign = c.call("PyUnicode_Compare", I32, left, right)
            c.ret(ordered(c, sign < 0, sign.eq(0)))
        with c.when(objects.has_type(c, left, int) & objects.has_type(c, right, int)):
            is_less, is_equal = (
                c.call("PyObject_RichCompareBool", I32, left, right, c.i32(how)).ne(0) for how in (0, 2)
            )
            c.ret(ordered(c, is_less, is_equal))
        c.ret(_UNDECIDED)

    with define(module, "_compare", I64, PTR, PTR, I64) as (c, (left, right, depth)):
        with c.when(~(objects.has_type(c, left, tuple) & objects.has_type(c, right, tuple))):
            c.ret(c.call("_compare_atoms", I64, left, right))
        c.return_if(depth.eq(0), _UNDECIDED)
        lengths = left[layout.OBJECT_LENGTH], right[layout.OBJECT_LENGTH]
        with c.range(0, c.min(*lengths)) as index:
            a, b = (objects.tuple_item(each, index) for each in (left, right))
            with c.when(a.ne(b)):
                found = c.variable(c.call("_compare_atoms", I64, a, b))
                with c.when(found.get().eq(_UNDECIDED), likely=False):
                    found.set(c.call("_compare", I64, a, b, depth - 1))
                c.return_if(found.get().ne(_EQUAL), found.get())
        c.ret(ordered(c, lengths[0] < lengths[1], lengths[0].eq(lengths[1])))


def _is_less(c: Code, left: Register, right: Register) -> Register:
    """Floats, and tuples that start with different ones, need no call."""
    first = [c.variable(each) for each in (left, right)]
    with c.when(objects.has_type(c, left, tuple) & objects.has_type(c, right, tuple)):  # noqa: SIM117
        with c.when((left[layout.OBJECT_LENGTH] > 0) & (right[layout.OBJECT_LENGTH] > 0), likely=True):
            for item, owner in zip(first, (left, right), strict=True):
                item.set(objects.tuple_item(owner, 0))
    order, (a, b) = c.variable(_UNDECIDED), (item.get() for item in first)
    are_floats = [objects.has_type(c, each, float) | objects.has_type(c, each, np.float64) for each in (a, b)]
    with c.when(are_floats[0] & are_floats[1]):
        x, y = ((each + layout.SCALAR_VALUE).load(F64) for each in (a, b))
        with c.when(c.assign(I1, f"fcmp one {x}, {y.name}"), likely=True):
            order.set(c.compare("<", x, y, "f").to(I64))
    with c.when(order.get().eq(_UNDECIDED)):
        order.set(c.call("_compare", I64, left, right, _DEEPEST))
        c.return_if(order.get().eq(_UNDECIDED), False)
    return order.get().eq(_LESS)


def _descend_by_two_levels(c: Code, heap: Register, position: Local) -> None:
    """For as long as the items are tuples that start with different floats of one class.

    Each level waits for the loads of the one above, so the children of both children are compared meanwhile.
    """
    done = c.new_block()

    def first_of(index: Register) -> Register:
        item = objects.list_item(heap, index)
        c.require(objects.has_type(c, item, tuple), done)
        c.require(item[layout.OBJECT_LENGTH] > 0, done)
        return objects.tuple_item(item, 0)

    def key_of(index: Register) -> Register:
        c.require((first := first_of(index))[layout.OBJECT_TYPE].eq(cls), done)
        return (first + layout.SCALAR_VALUE).load(F64)

    def is_right_less(left: Register) -> Register:
        x, y = key_of(left), key_of(left + 1)
        c.require(c.assign(I1, f"fcmp one {x}, {y.name}"), done)
        return c.compare(">", x, y, "f")

    model = first_of(position.get())
    cls, end = model[layout.OBJECT_TYPE], heap[layout.OBJECT_LENGTH]
    c.require(objects.has_type(c, model, float) | objects.has_type(c, model, np.float64), done)
    with c.loop() as near_leaves:
        child = position.get() * 2 + 1
        c.jump_if((grandchild := child * 2 + 1) + 3 >= end, near_leaves)
        upper, left, right = map(is_right_less, (child, grandchild, grandchild + 2))
        position.set(grandchild + c.select(upper, right.to(I64) + 2, left.to(I64)))
    c.jump(done)
    c.block = done


def _write(module: Module) -> None:
    _write_comparison(module)
    with define(module, "rise", I1, PTR, I64, I64) as (c, (heap, top, start)):
        c.return_if((top < 0) | (start < 0) | (start >= heap[layout.OBJECT_LENGTH]), False)
        items, item, target = heap[layout.LIST_ITEMS], objects.list_item(heap, start), c.variable(start)
        with c.loop() as found:
            c.jump_if(target.get() <= top, found)
            parent = (target.get() - 1) >> 1
            c.require(_is_less(c, item, objects.list_item(heap, parent)), found)
            target.set(parent)
        position = c.variable(start)
        with c.loop() as moved:
            c.jump_if(position.get() <= target.get(), moved)
            parent = (position.get() - 1) >> 1
            (items + position.get() * 8).store(objects.list_item(heap, parent))
            position.set(parent)
        (items + target.get() * 8).store(item)
        c.ret(True)

    with define(module, "sink", I1, PTR, I64) as (c, (heap, top)):
        end, items, position = heap[layout.OBJECT_LENGTH], heap[layout.LIST_ITEMS], c.variable(top)
        c.return_if((top < 0) | (top >= end), True)
        _descend_by_two_levels(c, heap, position)
        with c.loop() as leaf:
            c.jump_if((child := position.get() * 2 + 1) >= end, leaf)
            position.set(child)
            with c.when(child + 1 < end, likely=True):
                position.set(
                    child + (~_is_less(c, objects.list_item(heap, child), objects.list_item(heap, child + 1))).to(I64)
                )
        carried = c.variable(objects.list_item(heap, top))
        with c.loop() as found:
            c.jump_if(position.get() <= top, found)
            c.require(_is_less(c, carried.get(), objects.list_item(heap, position.get())), found)
            position.set((position.get() - 1) >> 1)
        with c.loop():
            displaced = objects.list_item(heap, position.get())
            (items + position.get() * 8).store(carried.get())
            c.return_if(position.get() <= top, True)
            carried.set(displaced)
            position.set((position.get() - 1) >> 1)


ROUTINES = Routines(_write)
