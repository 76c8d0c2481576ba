"""Calls one of NumPy's loops over LAPACK, which reports an error by a floating-point flag."""

from __future__ import annotations

from typing import NamedTuple

from sot.backends.native.assembler import I1, I32, PTR, VOID, Code, Module, Register, define
from sot.backends.native.support import fpflags, gil
from sot.backends.native.support.routines import Routines


class Arguments(NamedTuple):
    """A ufunc's loop, with the three C arrays that it takes. `fatal` are the flags with which it has failed."""

    arena: Register
    loop: Register
    pointers: Register
    sizes: Register
    steps: Register
    fatal: Register


ARGUMENT_TYPES = PTR, PTR, PTR, PTR, PTR, I32


def run_numpy_loop(c: Code, arguments: Arguments) -> Register:
    """Whether it succeeded. The flags are left as they were, and the GIL is held."""
    return Routines(_write).call(c, "run", I1, *arguments)


def _write(module: Module) -> None:
    with define(module, "run", I1, *ARGUMENT_TYPES) as (c, (arena, loop, pointers, sizes, steps, fatal)):
        before = fpflags.read(c)
        fpflags.clear(c)
        c.call(loop.load(PTR), VOID, pointers, sizes, steps, (loop + 8).load(PTR))
        raised = fpflags.read(c)
        fpflags.clear(c)
        fpflags.raise_flags(c, before)
        gil.acquire_gil(c, arena)  # A loop that runs out of memory sets an exception.
        c.ret((raised & fatal).eq(0) & c.call("PyErr_Occurred", PTR).is_null)
