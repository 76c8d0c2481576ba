"""Sees, without loading the compiler, that a loop would leave its graph on every trip and so cannot gain."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
from typing import Any

from opcodes import DecodedProgram, NaturalLoop, Opcode
from sot.variables import libraries

_READABLE_ITERATORS = ("range_iterator", "list_iterator", "iterator", "enumerate", "zip")  # Those with cursors.
_CAPTURED_PACKAGES = frozenset(
    ("builtins", "numpy", "math", "cmath", "operator", "itertools", "functools", "collections", "heapq", "bisect")
) | {"random", "array", "sot"}
_INPUT_AND_OUTPUT = (print, open, input)


def breaks_on_every_trip(
    program: DecodedProgram, loop: NaturalLoop, namespace: dict[str, Any], state: list[Any]
) -> bool:
    """Whether all the innermost loops in `loop` do. The state is that at the top of one of the nest's loops."""
    flow = program.flow
    nest = (each for pc in loop.body if (each := flow.loop_at(pc)) and each.is_innermost)
    if loop.is_innermost and program.instructions[loop.header].opcode is Opcode.FOR_ITER:
        is_shared = any(each is state[-1] for each in state[:-1])  # A comprehension's is also its argument, on 3.11.
        if is_shared or type(state[-1]).__name__ not in _READABLE_ITERATORS:
            return True
    return all(any(map(_is_opaque, _always_loaded(program, each, namespace, state))) for each in nest)


def _always_loaded(
    program: DecodedProgram, loop: NaturalLoop, namespace: dict[str, Any], state: list[Any]
) -> Iterator[object]:
    """What the names and their attributes are now, for those that every trip reads. It runs none of the user's code."""
    latches = [pc for pc in loop.body if loop.header in program.successors(pc)]
    value: object = None
    for pc in sorted(loop.body):
        instruction = program.instructions[pc]
        match instruction.opcode:
            case Opcode.LOAD_GLOBAL:
                value = namespace.get(instruction.arg, vars(builtins).get(instruction.arg))
            case Opcode.LOAD_LOCAL:
                value = state[instruction.arg]
            case Opcode.LOAD_ATTR:
                value = inspect.getattr_static(value, instruction.arg, None)
            case _:
                value = None
        if all(program.flow.dominates(pc, latch) for latch in latches):
            yield value


def _is_opaque(value: Any) -> bool:
    if type(value) is FunctionType:
        return libraries.library_of(value) not in (None, *_CAPTURED_PACKAGES)
    if type(value) is BuiltinFunctionType:
        module = value.__module__ or type(value.__self__).__module__
    elif type(value) is MethodDescriptorType:
        module = value.__objclass__.__module__
    else:
        return False
    return value in _INPUT_AND_OUTPUT or module.lstrip("_").partition(".")[0] not in _CAPTURED_PACKAGES
