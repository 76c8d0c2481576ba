"""Sends one thread's calls of a Python function somewhere else, while the function stays what it is.

CPython calls a function through a pointer in it, its *vectorcall*, which Python code cannot see. A diverted function's
points to a routine that looks the function up in the calling thread's own dict.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from types import FunctionType
from typing import cast

from sot import system
from sot.backends.native.assembler import I32, I64, PTR, VOID, Field, Module, define
from sot.backends.native.support import process
from sot.backends.native.support.routines import Routines

Routes = dict[FunctionType, Callable[..., object]]

_VECTORCALL_OFFSET = Field(56)  # In a type object.
_DEEPEST_ON_C_STACK = min(4000, system.USUAL_STACK_BYTES // 1500)  # Python frames.


class _Shared(ctypes.Structure):
    """What the routines and Python both use. `frames` counts those that ran while inlining was off."""

    _fields_ = (("ordinary", ctypes.c_void_p), ("frames", ctypes.c_int64), ("last_frame", ctypes.c_int64))


_ORDINARY, _FRAMES, _LAST_FRAME = Field(0, PTR), Field(8), Field(16)


def _write(module: Module, has_evaluator: bool) -> None:
    with define(module, "shared", PTR) as (c, _):
        c.ret(c.data("[3 x i64] zeroinitializer", is_constant=False))

    with define(module, "diverted_call", PTR, PTR, PTR, I64, PTR) as (c, (function, *arguments)):
        routes = c.call("PyThreadState_GetDict", PTR)
        with c.when(~routes.is_null):
            target = c.call("PyDict_GetItem", PTR, routes, function)
            with c.when(~target.is_null):
                c.call("Py_IncRef", VOID, target)  # The call may remove its route.
                result = c.call("PyObject_Vectorcall", PTR, target, *arguments)
                c.call("Py_DecRef", VOID, target)
                c.ret(result)
        c.ret(c.call(c.call("shared", PTR)[_ORDINARY], PTR, function, *arguments))

    if has_evaluator:
        with define(module, "evaluate_frame", PTR, PTR, PTR, I32) as (c, arguments):
            shared = c.call("shared", PTR)
            shared[_FRAMES] += 1
            with c.when(shared[_FRAMES] > shared[_LAST_FRAME], likely=False):
                c.call("_PyInterpreterState_SetEvalFrameFunc", VOID, c.call("PyInterpreterState_Get", PTR), c.null)
            c.ret(c.call("_PyEval_EvalFrameDefault", PTR, *arguments))


def _vectorcall_writer() -> Callable[[FunctionType, int], None]:
    """In place of `PyFunction_SetVectorcall`, where CPython lacks that."""
    offset = process.peek(id(FunctionType), _VECTORCALL_OFFSET)

    def write(function: FunctionType, address: int) -> None:
        ctypes.c_void_p.from_address(id(function) + offset).value = address

    return write


class Diverter:
    """Making one compiles its routines. A process needs only one.

    A CPython without `PyFunction_SetVectorcall` inlines calls between Python functions, whatever their vectorcall is,
    unless a frame evaluator is installed. There one is, which makes every Python call a little slower. So it counts
    the frames, and removes itself once it has run as many as were allowed.
    """

    def __init__(self) -> None:
        function, pointer, obj = process.python_function, ctypes.c_void_p, ctypes.py_object
        self._needs_evaluator = not hasattr(ctypes.pythonapi, "PyFunction_SetVectorcall")
        library = Routines(_write, self._needs_evaluator).library()
        self._shared = _Shared.from_address(ctypes.CFUNCTYPE(pointer)(library.address("shared"))())
        self._diverted = library.address("diverted_call")
        self._thread_dict = function("PyThreadState_GetDict", pointer)
        self._vectorcall = function("PyVectorcall_Function", pointer, obj)
        self._ordinary = self._shared.ordinary = self._vectorcall(lambda: None)
        if not self._needs_evaluator:
            self._set_vectorcall = function("PyFunction_SetVectorcall", None, obj, pointer)
            return
        self._set_vectorcall = _vectorcall_writer()
        self._interpreter = function("PyInterpreterState_Get", pointer)()
        self._evaluator = function("_PyInterpreterState_GetEvalFrameFunc", pointer, pointer)
        self._set_evaluator = function("_PyInterpreterState_SetEvalFrameFunc", None, pointer, pointer)
        self._counting = library.address("evaluate_frame")
        self._default = ctypes.cast(ctypes.pythonapi._PyEval_EvalFrameDefault, pointer).value

    def routes(self) -> Routes:
        """For each attached function, what this thread calls in its place. One with no entry runs as usual."""
        return cast(Routes, ctypes.cast(self._thread_dict(), ctypes.py_object).value)

    def attach(self, function: FunctionType) -> bool:
        """Makes its calls follow the routes. False if someone has done that already, or has diverted it otherwise."""
        is_free = bool(self._vectorcall(function) == self._ordinary)
        if is_free:
            self._set_vectorcall(function, self._diverted)
        return is_free

    def detach(self, function: FunctionType) -> None:
        if self._vectorcall(function) == self._diverted:
            self._set_vectorcall(function, self._ordinary)

    @property
    def slowed_frames(self) -> int:
        """How many Python calls the frame evaluator has slowed so far."""
        return int(self._shared.frames)

    def allow(self, frames: int) -> None:
        """Sees to it that calls from Python code follow the routes too, for at least so many more frames."""
        if self._needs_evaluator and sys.getrecursionlimit() <= _DEEPEST_ON_C_STACK:
            shared = self._shared
            shared.last_frame = max(shared.last_frame, shared.frames + frames)
            if self._evaluator(self._interpreter) == self._default:
                self._set_evaluator(self._interpreter, self._counting)

    @property
    def is_slowing(self) -> bool:
        return self._needs_evaluator and self._evaluator(self._interpreter) == self._counting

    def stop_slowing(self) -> None:
        """The evaluator removes itself at the next Python call."""
        self._shared.last_frame = 0
