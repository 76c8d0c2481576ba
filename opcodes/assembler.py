"""Turns operations and labels into a code object for this Python."""

from __future__ import annotations

import dis
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby
from types import CodeType
from typing import Final, NamedTuple

from bytecode import CompilerFlags, ConcreteBytecode, ConcreteInstr
from bytecode.concrete import ExceptionTableEntry
from bytecode.instr import UNSET, InstrLocation

from opcodes.disassemble import NULL_UNDER_CALLEE, SUBSCRIPT, TAKES_ARG, Position
from opcodes.versions import VERSION

_CACHE: Final = ConcreteInstr("CACHE", 0)


def on_line(line: int) -> Position:
    return line, line, None, None


class Catch(NamedTuple):
    label: Hashable
    depth: int
    pushes_lasti: bool = False


@dataclass(slots=True)
class _Item:
    name: str
    arg: int | None
    position: Position
    catch: Catch | None
    label: Hashable = None

    @property
    def size(self) -> int:
        return max(1, ((self.arg or 0).bit_length() + 7) // 8) + _cache_size(self.name)


class Assembler:
    """Each operation takes the `position` and the `catch` that are set when it is added."""

    def __init__(self, original: CodeType) -> None:
        self.position = on_line(original.co_firstlineno)
        self.catch: Catch | None = None
        self._original = original
        self._items: list[_Item] = []
        self._labels: dict[Hashable, int] = {}
        self._constants = list(original.co_consts[:1])  # The docstring's place.
        self._constant_index: dict[int, int] = {}

    def mark(self, label: Hashable) -> None:
        self._labels[label] = len(self._items)

    def add(self, name: str, arg: int | None = None) -> None:
        self._items.append(_Item(name, arg, self.position, self.catch))

    def open_range(self) -> None:
        """From 3.13 on, an error out of a Python callee finds the handler of the operation before the call."""
        if VERSION >= (3, 13) and self._items and self._items[-1].catch != self.catch:
            self.add("NOP")

    def jump(self, name: str, label: Hashable) -> None:
        direction = "BACKWARD" if label in self._labels else "FORWARD"
        if name == "JUMP_NO_INTERRUPT" and direction == "BACKWARD":
            name = "JUMP_BACKWARD_NO_INTERRUPT"
        elif name in ("JUMP", "JUMP_NO_INTERRUPT"):
            name = f"JUMP_{direction}"
        elif VERSION == (3, 11):
            name = name.replace("POP_JUMP", f"POP_JUMP_{direction}")
        self._items.append(_Item(name, 0, self.position, self.catch, label))

    def load_constant(self, value: object) -> None:
        self.add("LOAD_CONST", self._constant(value))

    def load_slot(self, slot: int) -> None:
        """Always checked: what the compiler proved about a slot does not hold for a given state."""
        self.add("LOAD_FAST" if VERSION == (3, 11) else "LOAD_FAST_CHECK", slot)

    def load_item(self) -> None:
        if VERSION >= (3, 14):
            self.add("BINARY_OP", SUBSCRIPT)
        else:
            self.add("BINARY_SUBSCR")

    def make_callee(self) -> None:
        """Puts a NULL beside the top of the stack, on the side where a call expects it."""
        self.add("PUSH_NULL")
        if NULL_UNDER_CALLEE:
            self.add("SWAP", 2)

    def call(self, count: int, keywords: tuple[str, ...] = ()) -> None:
        if keywords and VERSION >= (3, 13):
            self.load_constant(keywords)
            self.add("CALL_KW", count)
            return
        if keywords:
            self.add("KW_NAMES", self._constant(keywords))
        if VERSION == (3, 11):
            self.add("PRECALL", count)
        self.add("CALL", count)

    def finish(self, *, stack_size: int, flags: int, **signature: object) -> CodeType:
        """`signature` replaces the original's `varnames` and argument counts."""
        original = self._original
        offsets = self._resolve_jumps()
        instructions = []
        for item in self._items:
            arg = UNSET if item.arg is None else item.arg
            instructions.append(ConcreteInstr(item.name, arg, location=_location(item.position)))
            instructions += [_CACHE] * _cache_size(item.name)
        built = ConcreteBytecode(
            instructions,
            consts=tuple(self._constants),
            names=original.co_names,
            exception_table=self._exception_table(offsets),
        )
        for field in ("name", "qualname", "filename"):
            setattr(built, field, getattr(original, f"co_{field}"))
        for field in ("argcount", "posonlyargcount", "kwonlyargcount", "varnames", "cellvars", "freevars"):
            setattr(built, field, signature.get(field, getattr(original, f"co_{field}")))
        built.first_lineno = original.co_firstlineno
        built.flags = CompilerFlags(flags)
        return built.to_code(stack_size, compute_exception_stack_depths=False)

    def _constant(self, value: object) -> int:
        if id(value) not in self._constant_index:
            self._constant_index[id(value)] = len(self._constants)
            self._constants.append(value)
        return self._constant_index[id(value)]

    def _resolve_jumps(self) -> list[int]:
        """Gives each item's offset. A jump that grows moves the others, so repeat until none does."""
        jumps = [(index, item) for index, item in enumerate(self._items) if item.label is not None]
        sizes = [item.size for item in self._items]
        while True:
            offsets = [0, *accumulate(sizes)]
            for index, item in jumps:
                item.arg = abs(offsets[self._labels[item.label]] - offsets[index + 1])
                sizes[index] = item.size
            if sum(sizes) == offsets[-1]:
                return offsets

    def _exception_table(self, offsets: list[int]) -> list[ExceptionTableEntry]:
        table = []
        end = 0
        for catch, items in groupby(self._items, key=lambda item: item.catch):
            start, end = end, end + len(list(items))
            if catch is not None:
                target = offsets[self._labels[catch.label]]
                last = offsets[end] - 1
                table.append(ExceptionTableEntry(offsets[start], last, target, catch.depth, catch.pushes_lasti))
        return table


@cache
def _cache_size(name: str) -> int:
    takes_arg = dis.opmap[name] in TAKES_ARG
    return (ConcreteInstr(name, 0) if takes_arg else ConcreteInstr(name)).use_cache_opcodes()


def _location(position: Position) -> InstrLocation:
    line, end_line, column, end_column = position
    if line is None or end_line is None or column is None or end_column is None:
        return InstrLocation(line, line, None, None)
    if (end_line, end_column) < (line, column):  # The compiler makes a few of these; bytecode refuses them.
        return InstrLocation(line, line, None, None)
    return InstrLocation(line, end_line, column, end_column)
