"""Routines for lists, slices and iterators. A result that is false or NULL has an exception set."""

from __future__ import annotations

from sot.backends.native.assembler import I1, I32, I64, PTR, Code, Module, Register, define
from sot.backends.native.support import frames, layout, objects, scalars
from sot.backends.native.support.routines import Routines

_SHORT_SLICE = 32


def _adjusted(c: Code, owner: Register, start: Register, stop: Register, step: Register) -> tuple[Register, Register]:
    """The first position of a slice, and how many items it has."""
    length, is_backwards = owner[layout.OBJECT_LENGTH], (step < 0).to(I64)
    first, last = (
        c.min(c.max(c.select(x < 0, x + length, x), 0 - is_backwards), length - is_backwards) for x in (start, stop)
    )
    span, pace = c.select(step < 0, first - last, last - first), c.select(step < 0, 0 - step, step)
    count = c.variable(c.max(span, 0))
    with c.when(pace.ne(1), likely=False):
        count.set((count.get() + pace - 1) // pace)
    return first, count.get()


def _slice_object(c: Code, bounds: list[Register]) -> Register:
    numbers = [scalars.box_python(c, bound, int) for bound in bounds]
    made = c.variable(c.null)
    with c.when(~(numbers[0].is_null | numbers[1].is_null | numbers[2].is_null)):
        made.set(c.call("PySlice_New", PTR, *numbers))
    for number in numbers:
        objects.decref(c, number)
    return made.get()


def _write_slices(module: Module) -> None:
    with define(module, "sliced", PTR, PTR, I64, I64, I64) as (c, (owner, *bounds)):
        with c.when(objects.has_type(c, owner, list)):
            c.return_if((made := c.call("PyList_New", PTR, 0)).is_null, c.null)
            first, count = _adjusted(c, owner, *bounds)  # Only now, as a collection may have run finalisers.
            c.return_if(count.eq(0), made)
            with c.when((items := c.call("PyMem_Malloc", PTR, count * 8)).is_null, likely=False):
                objects.release(c, made)
                c.ret(c.call("PyErr_NoMemory", PTR))
            with c.range(0, count) as index:
                (items + index * 8).store(objects.retain(c, objects.list_item(owner, first + index * bounds[2])))
            made[layout.LIST_ITEMS], made[layout.OBJECT_LENGTH], made[layout.LIST_CAPACITY] = items, count, count
            c.ret(made)
        first, count = _adjusted(c, owner, *bounds)
        with c.when(objects.has_type(c, owner, str) & bounds[2].eq(1)):
            c.ret(c.call("PyUnicode_Substring", PTR, owner, first, first + count))
        c.return_if((key := _slice_object(c, bounds)).is_null, c.null)
        made = c.call("PyObject_GetItem", PTR, owner, key)
        objects.release(c, key)
        c.ret(made)

    with define(module, "assign_slice", I1, PTR, I64, I64, I64, PTR) as (c, (owner, *bounds, source)):
        with c.when(objects.has_type(c, owner, list) & bounds[2].eq(1)):
            first, count = _adjusted(c, owner, *bounds)
            with c.when(source[layout.OBJECT_LENGTH].eq(count) & (count <= _SHORT_SLICE) & source.ne(owner)):
                _replace_items(c, owner[layout.LIST_ITEMS] + first * 8, source, count)
                c.ret(True)
            c.ret(c.call("PyList_SetSlice", I32, owner, first, first + count, source).eq(0))
        c.return_if((key := _slice_object(c, bounds)).is_null, False)
        status = c.call("PyObject_SetItem", I32, owner, key, source)
        objects.release(c, key)
        c.ret(status.eq(0))


def _replace_items(c: Code, items: Register, source: Register, count: Register) -> None:
    """The old ones that nothing else holds are dropped once the list is whole again, as that may run any code."""
    dying, dying_count = c.stack(PTR, _SHORT_SLICE), c.variable(0)
    with c.range(0, count) as index:
        old = (items + index * 8).load(PTR)
        (items + index * 8).store(objects.retain(c, objects.list_item(source, index)))
        with c.when(old[layout.OBJECT_COUNT].eq(1), likely=False):
            (dying + dying_count.get() * 8).store(objects.retain(c, old))
            dying_count.set(dying_count.get() + 1)
        objects.release(c, old)
    with c.range(0, dying_count.get()) as index:
        objects.release(c, (dying + index * 8).load(PTR))


def _write_lists(module: Module) -> None:
    with define(module, "append", I1, PTR, PTR) as (c, (owner, item)):  # It takes over the reference.
        length = owner[layout.OBJECT_LENGTH]
        with c.when(length < owner[layout.LIST_CAPACITY], likely=True):
            (owner[layout.LIST_ITEMS] + length * 8).store(item)
            owner[layout.OBJECT_LENGTH] = length + 1
            c.ret(True)
        status = c.call("PyList_Append", I32, owner, item)
        objects.release(c, item)
        c.ret(status.eq(0))

    with define(module, "delete", I1, PTR, I64) as (c, (owner, index)):  # The index is in range.
        length = owner[layout.OBJECT_LENGTH] - 1
        with c.when((length * 2 < owner[layout.LIST_CAPACITY]) & (owner[layout.LIST_CAPACITY] > _SHORT_SLICE)):
            c.ret(c.call("PyList_SetSlice", I32, owner, index, index + 1, c.null).eq(0))  # It gives memory back.
        place = owner[layout.LIST_ITEMS] + index * 8
        item = place.load(PTR)
        with c.when(index < length):
            c.call("memmove", PTR, place, place + 8, (length - index) * 8)
        owner[layout.OBJECT_LENGTH] = length
        objects.release(c, item)
        c.ret(True)


def _write_iteration(module: Module) -> None:
    with define(module, "next_item", PTR, PTR, PTR) as (c, (holder, unbound)):
        item = c.call("PyIter_Next", PTR, objects.list_item(holder, 0))
        c.return_if(~item.is_null, item)
        with c.when(c.call("PyErr_Occurred", PTR).is_null, likely=True):
            c.ret(objects.retain(c, unbound))
        error = frames.take_exception(c)
        c.call("PyList_Append", I32, holder, error)
        objects.release(c, error)
        c.ret(c.null)


def _write(module: Module) -> None:
    _write_slices(module)
    _write_lists(module)
    _write_iteration(module)


ROUTINES = Routines(_write)
