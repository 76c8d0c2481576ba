"""Makes our own code look, to warnings and tracebacks, as if it stood on a line of the user's."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from sot.ir.graph import Location

_LINE_WITHOUT_COLUMNS = 0x80 | 13 << 3
_UNITS_PER_ENTRY = 8


def _signed_varint(number: int) -> bytes:
    rest = -number << 1 | 1 if number < 0 else number << 1
    encoded = bytearray()
    while rest >= 64:
        encoded.append(64 | rest & 63)
        rest >>= 6
    return bytes([*encoded, rest])


def relocate(code: CodeType, where: Location, line_of: Callable[[int], int]) -> CodeType:
    """The same code in the location's file and function, with each line number replaced by `line_of` it."""
    table, previous = bytearray(), where.line
    for start, end, old in code.co_lines():
        line = previous if old is None else line_of(old)
        for offset in range(start // 2, end // 2, _UNITS_PER_ENTRY):
            table.append(_LINE_WITHOUT_COLUMNS | min(end // 2 - offset, _UNITS_PER_ENTRY) - 1)
            table += _signed_varint(line - previous)
            previous = line
    return code.replace(
        co_filename=where.filename,
        co_name=where.function,
        co_qualname=where.function,
        co_firstlineno=where.line,
        co_linetable=bytes(table),
        co_consts=tuple(relocate(c, where, line_of) if isinstance(c, CodeType) else c for c in code.co_consts),
    )


def globals_at(location: Location | None) -> dict[str, Any]:
    """The location's globals. As `exec` does, this adds the builtins, without which a frame cannot issue a warning."""
    namespace = location.namespace if location else {}
    namespace.setdefault("__builtins__", builtins)
    return namespace


def _call(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
    return function(*args, **kwargs)


@functools.lru_cache(maxsize=4096)
def _code_at(filename: str, line: int, function: str) -> CodeType:
    return relocate(_call.__code__, Location(filename, line, function), lambda _: line)


def call_from(location: Location | None) -> Callable[..., Any]:
    """`f(function, *args, **kwargs)`, which makes that call from a frame at the location.

    Only the code is cached, so that the cache keeps no module's globals alive.
    """
    if location is None:
        return _call
    return FunctionType(_code_at(location.filename, location.line, location.function), globals_at(location))
