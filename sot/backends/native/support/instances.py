"""Routines for the attributes of instances.

CPython keeps those in an array of values, whose order is that of the keys which the class's instances share. A *hint*
is a word that remembers a name's position among those keys. For a name that is not there it is below -1, and tells
how many keys there were. Where that layout is not confirmed, or an instance has left it, CPython does the work.
"""

from __future__ import annotations

import functools
import sys

from sot.backends.native.assembler import F64, I1, I8, I32, I64, PTR, Code, Field, Module, Register, define
from sot.backends.native.support import layout, objects, places, scalars
from sot.backends.native.support.process import peek
from sot.backends.native.support.routines import Routines

NO_HINT = -1
_ARE_INLINE, _ARE_TAGGED = sys.version_info >= (3, 13), sys.version_info[:2] == (3, 12)
_HAS_VALUES = 1 << 2 if _ARE_INLINE else 1 << 4  # Among the class's flags.
_DICT, _VALUES = Field(-24, PTR), Field(-32, PTR)
_CAPACITY, _SIZE, _IS_VALID, _FIRST_INLINE = Field(16, I8), Field(17, I8), Field(19, I8), 24
_DICT_KEYS, _DICT_VALUES, _VALUES_HEADER = Field(32, PTR), Field(40, PTR), 8 * _ARE_INLINE
_INDEX_BITS, _KEYS_KIND, _KEY_COUNT, _INDICES = Field(9, I8), Field(10, I8), Field(24), 32


@functools.cache
def _shared_keys() -> Field | None:
    """Where a class has its shared keys, if all the rest is as expected too."""
    if sys.version_info >= (3, 16):
        return None
    cls = type("Probe", (), {})
    instance, first, second = cls(), object(), object()
    instance.first, instance.second = first, second
    if not cls.__flags__ & _HAS_VALUES:
        return None
    if _ARE_INLINE:
        values = id(instance) + _FIRST_INLINE
        size, order = peek(id(instance), _SIZE), values + 8 * peek(id(instance), _CAPACITY) + 1
    else:
        values = peek(id(instance), _DICT) + 1 if _ARE_TAGGED else peek(id(instance), _VALUES)
        size, order = peek(values, Field(-2, I8)), values - 4
    if (size, peek(order, Field(0, I8)), peek(values, Field(8))) != (2, 1, id(second)):
        return None
    own = id(vars(instance))
    keys = peek(own, _DICT_KEYS)
    entries = keys + _INDICES + (1 << peek(keys, _INDEX_BITS))
    found = (
        peek(id(instance), _DICT),
        peek(own, _DICT_VALUES) + _VALUES_HEADER,
        peek(keys, _KEY_COUNT),
        peek(entries, Field(16)),
    )
    if found != (own, values, 2, id(sys.intern("second"))):
        return None
    fields = (Field(offset, PTR) for offset in range(0, type.__basicsize__, 8))
    return next((field for field in fields if peek(id(cls), field) == keys), None)


def _values(c: Code, obj: Register) -> tuple[Register, Register]:
    """The array, and whether the instance has one, for a class whose instances can."""
    if _ARE_INLINE:
        return obj + _FIRST_INLINE, obj[_IS_VALID].ne(0)
    if _ARE_TAGGED:
        return obj[_DICT] + 1, (obj[_DICT].to(I64) & 1).ne(0)
    return obj[_VALUES], ~obj[_VALUES].is_null


def _entries(c: Code, keys: Register) -> Register:
    return keys + (c.binary("shl", c.wrap(1), keys[_INDEX_BITS].to(I64)) + _INDICES)


def read(c: Code, obj: Register, name: Register, hint: Register) -> Register:
    """A borrowed reference, or NULL."""
    if _shared_keys() is None:
        return ROUTINES.call(c, "read_field", PTR, obj, name, hint)
    if "_read_field" not in c.module.functions:
        with define(c.module, "_read_field", PTR, PTR, PTR, PTR, attributes="alwaysinline") as (inner, given):
            with inner.when(given[2].load() >= 0, likely=True):
                values, has_values = _values(inner, given[0])
                with inner.when(has_values, likely=True):
                    inner.ret((values + given[2].load() * 8).load(PTR))
            inner.ret(ROUTINES.call(inner, "read_field", PTR, *given))
    return c.call("_read_field", PTR, obj, name, hint)


def _write_finding(module: Module, shared: Field) -> None:
    with define(module, "_search", I64, PTR, PTR) as (c, (keys, name)):
        with c.range(0, keys[_KEY_COUNT]) as index:
            key = (_entries(c, keys) + index * 16).load(PTR)
            c.return_if(key.eq(name), index)
            c.return_if(key[layout.TEXT_HASH].eq(name[layout.TEXT_HASH]), NO_HINT)  # It may be an equal string.
        c.ret(-2 - keys[_KEY_COUNT])

    with define(module, "_position", I64, PTR, PTR, PTR, attributes="alwaysinline") as (c, (obj, name, hint)):
        c.return_if(hint.load() >= 0, hint.load())
        cls = obj[layout.OBJECT_TYPE]
        is_usual = cls[layout.TYPE_SIZE].eq(object.__basicsize__) if _ARE_INLINE else True
        c.return_if(~((cls[layout.TYPE_FLAGS] & _HAS_VALUES).ne(0) & is_usual), NO_HINT)
        c.return_if((keys := cls[shared]).is_null, NO_HINT)
        with c.when(hint.load().ne(-2 - keys[_KEY_COUNT]), likely=False):
            hint.store(c.call("_search", I64, keys, name))
        c.ret(hint.load())

    with define(module, "_place", PTR, PTR, PTR, I64, attributes="alwaysinline") as (c, (obj, name, position)):
        c.return_if(position < 0, c.null)
        values, has_values = _values(c, obj)
        c.return_if(has_values, values + position * 8)
        c.return_if((own := obj[_DICT]).is_null, c.null)
        keys = own[_DICT_KEYS]
        c.return_if(keys[_KEYS_KIND].eq(0) | (position >= keys[_KEY_COUNT]), c.null)
        c.return_if((entry := _entries(c, keys) + position * 16).load(PTR).ne(name), c.null)
        c.ret(c.select(own[_DICT_VALUES].is_null, entry + 8, own[_DICT_VALUES] + (position * 8 + _VALUES_HEADER)))


def _note_insertion(c: Code, obj: Register, values: Register, position: Register) -> None:
    if _ARE_INLINE:
        size = obj[_SIZE]
        (values + (obj[_CAPACITY].to(I64) * 8 + size.to(I64))).store(position.to(I8))
        obj[_SIZE] = size + 1
    else:
        size = (values + -2).load(I8) + 1
        (values + (-2 - size.to(I64))).store(position.to(I8))
        (values + -2).store(size)


def _write(module: Module) -> None:
    if shared := _shared_keys():
        _write_finding(module, shared)

    with define(module, "read_field", PTR, PTR, PTR, PTR) as (c, (obj, name, hint)):
        if shared:
            position = c.call("_position", I64, obj, name, hint)
            with c.when(position < NO_HINT):
                c.return_if(_values(c, obj)[1] | obj[_DICT].is_null, c.null)
                c.return_if(obj[_DICT][_DICT_KEYS].eq(obj[layout.OBJECT_TYPE][shared]), c.null)
                c.ret(c.call("PyDict_GetItemWithError", PTR, obj[_DICT], name))
            with c.when(~(place := c.call("_place", PTR, obj, name, position)).is_null, likely=True):
                c.ret(place.load(PTR))
        c.return_if((own := c.call("PyObject_GenericGetDict", PTR, obj, c.null)).is_null, c.null)
        value = c.call("PyDict_GetItemWithError", PTR, own, name)
        objects.release(c, own)
        c.ret(value)

    with define(module, "write_field", I1, PTR, PTR, PTR, PTR) as (c, (obj, name, hint, value)):
        if shared:
            position = c.call("_position", I64, obj, name, hint)
            with c.when(~(place := c.call("_place", PTR, obj, name, position)).is_null, likely=True):
                values, has_values = _values(c, obj)
                has_no_dict, is_new = (
                    has_values & (obj[_DICT].is_null if _ARE_INLINE else True),
                    place.load(PTR).is_null,
                )
                with c.when(has_no_dict & is_new):
                    _note_insertion(c, obj, values, position)
                # A dict has to count its entries, and to tell the collector when it first holds a container.
                with c.when(
                    has_no_dict | (~is_new & (objects.has_type(c, value, float) | objects.has_type(c, value, int)))
                ):
                    places.store(c, place, value)
                    c.ret(True)
        status = c.call("PyObject_GenericSetAttr", I32, obj, name, value)
        objects.release(c, value)
        c.ret(status.eq(0))

    with define(module, "write_float", I1, PTR, PTR, PTR, F64) as (c, (obj, name, hint, number)):
        if shared:
            with c.when(~(place := c.call("_place", PTR, obj, name, hint.load())).is_null, likely=True):
                places.return_if_overwritten(c, place, number)
        c.return_if((made := scalars.box_python(c, number, float)).is_null, False)
        c.ret(c.call("write_field", I1, obj, name, hint, made))


ROUTINES = Routines(_write)
