"""Routines for the places that hold references."""

from __future__ import annotations

from sot.backends.native.assembler import COLD, F64, I1, I64, PTR, VOID, Code, Module, Register, define
from sot.backends.native.support import gil, layout, objects, scalars
from sot.backends.native.support.routines import Routines


def store(c: Code, place: Register, value: Register) -> None:
    """It takes over the reference. What was there is dropped last, since that can run any code."""
    old = place.load(PTR)
    place.store(value)
    with c.when(~old.is_null, likely=True):
        objects.release(c, old)


def return_if_overwritten(c: Code, place: Register, number: Register) -> None:
    """A float that nothing else refers to can take the new value, which spares an allocation."""
    old = place.load(PTR)
    with c.when(~old.is_null, likely=True):  # noqa: SIM117
        with c.when(objects.has_type(c, old, float) & old[layout.OBJECT_COUNT].eq(1), likely=True):
            (old + layout.SCALAR_VALUE).store(number)
            c.ret(True)


def _write(module: Module) -> None:
    with define(module, "store_float", I1, PTR, F64) as (c, (place, number)):
        return_if_overwritten(c, place, number)
        made = scalars.box_python(c, number, float)
        c.return_if(made.is_null, False)
        store(c, place, made)
        c.ret(True)

    with define(module, "release_references", VOID, PTR, PTR, I64, attributes=COLD) as (c, (arena, places, count)):
        gil.acquire_gil(c, arena)
        with c.range(0, count) as index:
            objects.decref(c, (places + index * 8).load(PTR))


ROUTINES = Routines(_write)
