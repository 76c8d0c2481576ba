"""Makes a native function of a sampler, which sees to the generator's lock, the GIL and the floating-point flags."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sot.backends.native.assembler import I1, I64, PTR, VOID, Code, Int, Module, Register, Type, define
from sot.backends.native.draws import discrete, distributions
from sot.backends.native.draws.stream import Items, Request, Stream
from sot.backends.native.lanes import register_type
from sot.backends.native.support import gil, layout, objects, process
from sot.backends.native.support.quiet import flags_dropped
from sot.backends.native.support.routines import Routines
from sot.ops.scalar_math import Vec

SAMPLERS = distributions.SAMPLERS | discrete.SAMPLERS
_MOST_WITH_GIL = 4096  # Other threads may run during a draw of more elements, as they may in NumPy.


class Parameter(NamedTuple):
    """A number is passed as it is, and an array as the first four members of `Items`."""

    dtype: str
    is_array: bool

    @property
    def types(self) -> list[Type]:
        return [PTR, I64, I64, I64] if self.is_array else [register_type(np.dtype(self.dtype))]


class Form(NamedTuple):
    """All that decides the code of a draw. Dtypes are given by their characters."""

    sampler: str
    is_legacy: bool
    dtype: str
    is_single: bool
    parameters: tuple[Parameter, ...]

    @property
    def types(self) -> list[Type]:
        """Of the arena, the generator, the samples' address and their count, and the parameters."""
        return [PTR, PTR, PTR, I64, *(type for parameter in self.parameters for type in parameter.types)]


def routine(form: Form) -> Routines:
    """Its function `draw` needs the GIL. It gives False, having drawn nothing, if NumPy has to take over."""
    return Routines(_write, form)


def _request(s: Stream, form: Form, arguments: Sequence[Register]) -> Request:
    out, count, *rest = arguments[2:]
    given = iter(rest)
    parameters: list[Vec | Items] = [
        Items(next(given), next(given), next(given), next(given), np.dtype(dtype))
        if is_array
        else s.lanes.wrap(next(given), dtype)
        for dtype, is_array in form.parameters
    ]
    return Request(out, 1 if form.is_single else count, np.dtype(form.dtype), parameters)


def _is_long(c: Code, request: Request) -> Register:
    work: Int = request.count
    for items in request.parameters:
        work = work + items.count if isinstance(items, Items) else work
    return c.wrap(work) > _MOST_WITH_GIL


def _call_method(c: Code, obj: Register, name: str) -> Register:
    """False, with an exception set, if it raised."""
    method = c.call("PyObject_GetAttrString", PTR, obj, c.data(f"{name}\0".encode()))
    outcome = c.variable(c.null)
    with c.when(~method.is_null):
        outcome.set(c.call("PyObject_CallNoArgs", PTR, method))
        objects.decref(c, method)
        objects.decref(c, outcome.get())
    return ~outcome.get().is_null


def _write(module: Module, form: Form) -> None:
    sampler = SAMPLERS[form.sampler]
    inlining = "noinline" if sampler.may_flag else "alwaysinline"
    with define(module, "_fill", I1, *form.types, attributes=inlining) as (c, arguments):
        with c.aside() as refused:
            c.ret(False)
        stream = Stream(c, arguments[1], form.is_legacy)
        sampler.fill(stream, _request(stream, form, arguments), refused)
        c.ret(True)

    with define(module, "_quiet_fill", I1, *form.types, attributes="") as (c, arguments):
        with flags_dropped(c) if sampler.may_flag else contextlib.nullcontext():
            has_drawn = c.call("_fill", I1, *arguments)
        c.ret(has_drawn)

    with define(module, "_locked_fill", I1, *form.types, attributes="noinline cold") as (c, arguments):
        arena, stream = arguments[0], Stream(c, arguments[1], form.is_legacy)
        lock = objects.incref(c, stream.generator[stream.layout.lock])  # `set_bit_generator` may replace it.
        outcome = c.variable(False)
        with c.when(_call_method(c, lock, "acquire")):
            with c.when(_is_long(c, _request(stream, form, arguments))):
                gil.release_gil(c, arena)
            outcome.set(c.call("_quiet_fill", I1, *arguments))
            gil.acquire_gil(c, arena)
            with c.when(~_call_method(c, lock, "release")):
                c.call("PyErr_WriteUnraisable", VOID, lock)
        objects.decref(c, lock)
        c.ret(outcome.get())

    # No thread can begin to draw while this one holds the GIL, so a lock that is free need not be taken.
    with define(module, "draw", I1, *form.types) as (c, arguments):
        with c.aside() as locked:
            c.ret(c.call("_locked_fill", I1, *arguments))
        stream = Stream(c, arguments[1], form.is_legacy)
        lock = stream.generator[stream.layout.lock]
        c.require(lock[layout.OBJECT_TYPE].eq(c.symbol(process.lock_type)), locked)
        c.require(lock[stream.layout.is_locked].eq(0) & ~_is_long(c, _request(stream, form, arguments)), locked)
        c.ret(c.call("_quiet_fill", I1, *arguments))
