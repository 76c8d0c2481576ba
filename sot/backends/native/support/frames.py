"""The state of one call of a compiled graph, and the routines that leave native code.

Floating-point flags are charged to the current site, which `Constants` numbers. They become warnings before an
effectful call and at the end. Those raised while the site is `UNWATCHED` are dropped.
"""

from __future__ import annotations

from sot.backends.native.assembler import (
    COLD,
    I1,
    I32,
    I64,
    PTR,
    VOID,
    Code,
    Field,
    Int,
    Module,
    Register,
    Type,
    define,
)
from sot.backends.native.support import buffers, fpflags, gil, layout, objects, tables
from sot.backends.native.support.routines import Routines

UNWATCHED = -1
FIXED_CONSTANTS = 6
WARN, OVERLAPPING, MEMMAP, SHORT_AXES, FRUGAL, METER = range(FIXED_CONSTANTS)
_SELF, _ARENA, _SITE, _PENDING = Field(0, PTR), Field(8, PTR), Field(16), Field(24)
_FIRST_SITES = {fpflags.DIVIDE: Field(32), fpflags.OVERFLOW: Field(40), fpflags.INVALID: Field(48)}
BUDGET = Field(56)  # The work until a subroutine next polls.
_WORDS = 8


class NativeFrame:
    def __init__(self, c: Code, builtin_self: Register, pointer: Register | None = None) -> None:
        """A subroutine is given the `pointer` of its caller's."""
        self.c, self.self = c, builtin_self
        if pointer is not None:
            self.pointer, self.arena = pointer, pointer[_ARENA]
            return
        self.pointer, self.arena = c.stack(I64, _WORDS), buffers.open_arena(c)
        frame = self.pointer
        frame[_SELF], frame[_ARENA], frame[_SITE], frame[_PENDING] = builtin_self, self.arena, UNWATCHED, 0
        frame[BUDGET] = 0

    def constant(self, index: int) -> Register:
        return objects.tuple_item(self.self, index)

    def _run(self, name: str, returns: Type, *args: Int) -> Register:
        return ROUTINES.call(self.c, name, returns, self.pointer, *args)

    def enter(self, site: int) -> None:
        self._run("enter", VOID, site)

    def call(self, constant: int, table: Register, warns_first: bool) -> Register:
        """The owner of what the call returned, or NULL with an exception set."""
        return self._run("call", PTR, constant, table, warns_first)

    def hold_first(self, table: Register) -> Register:
        """An owner of the table's first object, or NULL with an exception set."""
        return self._run("hold_first", PTR, table)

    def leave(self, constant: int, table: Register, returned: Register) -> None:
        """Raise what the constant makes of the values, of any exception that is set, and of what a call returned."""
        self._run("leave", VOID, constant, table, returned)

    def finish(self, table: Register) -> Register:
        return self._run("finish", PTR, table)


def _write_warnings(module: Module) -> None:
    with define(module, "enter", VOID, PTR, I64) as (c, (frame, site)):
        earlier = frame[_SITE]
        frame[_SITE] = site
        c.return_if(earlier.eq(UNWATCHED) & site.eq(UNWATCHED))
        flags = fpflags.read(c).to(I64) & fpflags.WARNED
        c.return_if(flags.eq(0))
        fpflags.clear(c)
        c.return_if(earlier.eq(UNWATCHED))
        for flag, first in _FIRST_SITES.items():
            frame[first] = c.select((frame[_PENDING] & flag).eq(0), earlier, frame[first])
        frame[_PENDING] |= flags

    with define(module, "_warn", I1, PTR) as (c, (frame,)):
        gil.acquire_gil(c, frame[_ARENA])
        c.call("enter", VOID, frame, frame[_SITE])
        pending = frame[_PENDING]
        c.return_if(pending.eq(0), True)
        frame[_PENDING] = 0
        for flag, first in _FIRST_SITES.items():
            with c.when((pending & flag).ne(0)):
                number = c.call("PyLong_FromLongLong", PTR, frame[first] * 16 + flag)
                c.return_if(number.is_null, False)
                outcome = objects.call_object(c, objects.tuple_item(frame[_SELF], WARN), [number])
                objects.decref(c, number)
                c.return_if(outcome.is_null, False)
                objects.decref(c, outcome)
        c.ret(True)


def _constant(c: Code, frame: Register, index: Register) -> Register:
    return objects.tuple_item(frame[_SELF], index)


def take_exception(c: Code) -> Register:
    """A new reference to the exception that is set, which is cleared, or to None."""
    cls, value, traceback = (c.stack(PTR) for _ in range(3))
    c.call("PyErr_Fetch", VOID, cls, value, traceback)
    with c.when(~cls.load(PTR).is_null):
        c.call("PyErr_NormalizeException", VOID, cls, value, traceback)
        with c.when(~traceback.load(PTR).is_null):
            c.call("PyException_SetTraceback", I32, value.load(PTR), traceback.load(PTR))
        objects.decref(c, cls.load(PTR))
        objects.decref(c, traceback.load(PTR))
    with c.when(value.load(PTR).is_null):
        value.store(objects.incref(c, objects.none(c)))
    return value.load(PTR)


def _write(module: Module) -> None:
    _write_warnings(module)
    with define(module, "call", PTR, PTR, I64, PTR, I1) as (c, (frame, constant, table, warns_first)):
        c.call("enter", VOID, frame, frame[_SITE])
        with c.when(warns_first & frame[_PENDING].ne(0)):
            c.return_if(~c.call("_warn", I1, frame), c.null)
        arguments = tables.box(c, frame[_ARENA], table)
        c.return_if(arguments.is_null, c.null)
        returned = c.call("PyObject_Call", PTR, _constant(c, frame, constant), arguments, c.null)
        objects.decref(c, arguments)
        fpflags.clear(c)
        c.ret(buffers.hold(c, frame[_ARENA], returned))

    with define(module, "hold_first", PTR, PTR, PTR) as (c, (frame, table)):
        made = tables.box(c, frame[_ARENA], table)
        c.return_if(made.is_null, c.null)
        first = objects.incref(c, objects.tuple_item(made, 0))
        objects.decref(c, made)
        c.ret(buffers.hold(c, frame[_ARENA], first))

    with define(module, "leave", VOID, PTR, I64, PTR, PTR, attributes=COLD) as (c, (frame, constant, table, returned)):
        gil.acquire_gil(c, frame[_ARENA])
        c.call("enter", VOID, frame, frame[_SITE])
        error = take_exception(c)
        with c.when(c.call("_warn", I1, frame)):
            values = tables.box(c, frame[_ARENA], table)
            with c.when(~values.is_null):
                payload = c.variable(objects.none(c))
                with c.when(~returned.is_null):
                    payload.set(buffers.held_object(c, returned))
                raised = objects.call_object(c, _constant(c, frame, constant), [values, error, payload.get()])
                objects.decref(c, values)
                with c.when(~raised.is_null):
                    cls = objects.incref(c, raised[layout.OBJECT_TYPE])
                    c.call("PyErr_Restore", VOID, cls, raised, c.call("PyException_GetTraceback", PTR, raised))
        objects.decref(c, error)

    with define(module, "finish", PTR, PTR, PTR) as (c, (frame, table)):
        results = c.variable(c.null)
        with c.when(c.call("_warn", I1, frame), likely=True):
            results.set(tables.box(c, frame[_ARENA], table))
        buffers.close_arena(c, frame[_ARENA])
        c.ret(results.get())


ROUTINES = Routines(_write)
