"""A `for` loop's iterator in a form that a trace can read, for while the loop is between two graphs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self


class Cursor:
    """A `for` loop's own iterator, between two graphs. Unlike a real one it can be read, so the loop compiles again."""

    __slots__ = ("fields", "real")

    def __init__(self, fields: tuple[Any, ...]) -> None:
        self.fields = fields
        self.real: Iterator[Any] | None = None

    def open(self) -> Iterator[Any]:
        if self.real is None:
            self.real = open_cursor(self.fields)
        return self.real

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self.open())


def open_cursor(fields: tuple[Any, ...]) -> Iterator[Any]:
    match fields:
        case ("range", start, step, count):
            return iter(range(start, start + step * count, step or 1))
        case ("array" | "list", sequence, position):
            iterator = iter(sequence)
            iterator.__setstate__(position)
            return iterator  # type: ignore[no-any-return]
        case ("enumerate", source, number):
            return enumerate(open_cursor(source), number)
    return zip(*map(open_cursor, fields[1:]), strict=False)
