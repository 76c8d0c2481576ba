"""Hands a frame to CPython, for one instruction or for good.

A *state* is one list: every slot (UNBOUND where empty), then the neutral stack.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Iterable, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, Final

from opcodes.instructions import Opcode
from opcodes.program import DecodedProgram, decode

RETURNED: Final = -1
"""Stands where a pc would, when the function has returned."""


def resume(
    program: DecodedProgram,
    pc: int,
    globals: dict[str, Any],
    *,
    stops: Iterable[int] = frozenset(),
    ticks: Sequence[int] = (),
    throws: bool = False,
    on_call: Callable[[Any], Any] | None = None,
    intercepts_in_loops: bool = False,
) -> Callable[[list[Any]], tuple[int, Any]]:
    """A function that empties a state into a real frame, and runs that from `pc`.

    It gives `(stop, state)` when control next arrives at one of `stops`, or `(RETURNED, value)`. With
    `throws`, the state ends with an exception, which the instruction at `pc` raises. `on_call` maps each
    callee to what is called in its place, in loops only if `intercepts_in_loops`. Reaching a YIELD is an
    error: see `revive`.

    With `ticks`, the state ends with a *ticker* for each of those pcs: an iterator of True. Each arrival
    there takes one item, and is a stop if there is none left.
    """
    from opcodes.codegen import resuming_code  # Loads bytecode.

    stops = frozenset(stops)
    if ticks and throws:
        raise ValueError("a state cannot end with both tickers and an exception")
    for at in (pc, *stops, *ticks):
        _check_resumable(program, at)
    code = resuming_code(program, pc, stops, tuple(ticks), throws, on_call, intercepts_in_loops, RETURNED)
    return _state_function(code, globals)


def revive(
    program: DecodedProgram,
    pc: int | None,
    globals: dict[str, Any],
    state: list[Any],
    on_call: Callable[[Any], Any] | None = None,
) -> Generator[Any, Any, Any]:
    """A real generator, suspended at the YIELD at `pc`. It empties `state`, which lacks the yielded value.

    With no `pc` it has not started, and `state` is the slots as they are before pc 0.
    """
    if pc is None:
        return revive_before(program, pc, globals, state, on_call)
    state.append(None)
    generator = revive_before(program, pc, globals, state, on_call)
    next(generator)
    return generator


def revive_before(
    program: DecodedProgram,
    pc: int | None,
    globals: dict[str, Any],
    state: list[Any],
    on_call: Callable[[Any], Any] | None = None,
) -> Generator[Any, Any, Any]:
    """As `revive`, but the state ends with the value to yield, which is the generator's first item."""
    from opcodes.codegen import reviving_code  # Loads bytecode.

    if not program.code.co_flags & inspect.CO_GENERATOR:
        raise ValueError(f"{program.code.co_qualname} is not a generator function")
    if pc is not None:
        _check_resumable(program, pc)
        if program.instructions[pc].opcode is not Opcode.YIELD:
            raise ValueError(f"pc {pc} of {program.code.co_qualname} is not a YIELD")
    generator: Generator[Any, Any, Any] = _state_function(reviving_code(program, pc, on_call), globals)(state)
    return generator


def yields_of(program: DecodedProgram) -> frozenset[int]:
    return frozenset(pc for pc, each in enumerate(program.instructions) if each.opcode is Opcode.YIELD)


def intercept_calls(function: FunctionType, on_call: Callable[[Any], Any]) -> FunctionType:
    """A copy of `function` that calls `on_call(callee)` in place of each callee, whenever `on_call` is true."""
    from opcodes.codegen import intercepting_code  # Loads bytecode.

    code = intercepting_code(decode(function.__code__), on_call)
    copy = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__ = function.__qualname__
    copy.__module__ = function.__module__
    copy.__doc__ = function.__doc__
    copy.__dict__.update(function.__dict__)
    return copy


def _check_resumable(program: DecodedProgram, pc: int) -> None:
    if not 0 <= pc < len(program.instructions):
        raise ValueError(f"{program.code.co_qualname} has no pc {pc}")
    if not program.resumable(pc):
        raise ValueError(f"pc {pc} of {program.code.co_qualname} is inside an exception handler")


def _state_function(code: CodeType, globals: dict[str, Any]) -> FunctionType:
    # The state's cells replace these. Until then a debugger may look, and must find cells.
    return FunctionType(code, globals, closure=tuple(CellType() for _ in code.co_freevars))
