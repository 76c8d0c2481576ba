"""Writes the code that moves a state list into a real frame, and a real frame into a new list."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Collection
from types import CodeType
from typing import Final

from opcodes.assembler import on_line
from opcodes.emitter import SUSPENDS, CodeEmitter, OnCall
from opcodes.instructions import UNBOUND
from opcodes.layouts import HIDDEN, SAVED_LOCAL, VALUE, neutral_depth
from opcodes.program import DecodedProgram

_STATE_SLOT: Final = 0


def _operator_number(source: str) -> int | None:
    instructions = dis.get_instructions(compile(source, "", "exec"))
    return next(each.arg for each in instructions if each.opname in ("COMPARE_OP", "BINARY_OP"))


_EQUALS: Final = _operator_number("a == b")
_MULTIPLY_IN_PLACE: Final = _operator_number("a *= b")


class StateEmitter(CodeEmitter):
    """Builds a function of one argument, the state. That arrives in the first slot, and is overwritten.

    Reading an empty slot raises, which is slow. So a frame that may have to give its state back keeps
    *marks* under its stack: a list, last slot first, with UNBOUND for each slot that came in empty and
    None for the others. Any tickers come before those in the list.
    """

    def __init__(
        self, program: DecodedProgram, *, suspends: bool, on_call: OnCall | None = None, tickers: int = 0
    ) -> None:
        super().__init__(program, suspends=suspends, on_call=on_call)
        code = program.code
        self.slot_shift = 0 if code.co_varnames else 1
        self._slot_count, self._tickers = len(program.slot_names), tickers
        # super() must still find that the function has no arguments, so the state comes as *args.
        self._is_starred = code.co_argcount == 0 and "super" in code.co_names

    def load_state(self, pc: int, layout: str, *, with_marks: bool = False, throws: bool = False) -> None:
        """Fills the slots and the stack, and empties the list. An exception to throw ends up on top."""
        out, count = self.out, self._slot_count
        if self._is_starred:
            self._load_from_state(0)
            out.add("STORE_FAST", _STATE_SLOT)
        if with_marks:
            self.stack_shift = 1
            for index in range(-self._tickers, 0):
                self._load_from_state(index)
            out.add("BUILD_LIST", self._tickers)
            out.load_constant((None,) * count)
            out.add("LIST_EXTEND", 1)
        self._load_stack(layout)
        if throws:
            self._load_from_state(-1)
        out.load_slot(_STATE_SLOT)
        if throws:
            out.load_constant(None)
            out.load_constant(count)
            out.add("BUILD_SLICE", 2)
            out.load_item()
        unpacked = count if throws else count + neutral_depth(layout) + self._tickers
        out.add("UNPACK_SEQUENCE", unpacked)
        out.load_slot(_STATE_SLOT)
        out.load_constant(0)
        out.add("BINARY_OP", _MULTIPLY_IN_PLACE)  # `state *= 0` clears it with no call.
        out.add("POP_TOP")
        if self.slot_shift:
            out.add("DELETE_FAST", _STATE_SLOT)
        cells = self._cell_slots(pc)
        for slot in range(count):
            to_marks = len(layout) + throws + unpacked - slot + 1 if with_marks else None
            self._fill_slot(slot, slot in cells, to_marks)
        for _ in range(unpacked - count):
            out.add("POP_TOP")

    def declare_cells(self) -> None:
        """Dead code: 3.11 and 3.12 show a cell's content in locals() only after a MAKE_CELL of its slot."""
        code = self.program.code
        for slot, name in enumerate(self.program.slot_names[: self._slot_count - len(code.co_freevars)]):
            if name in code.co_cellvars:
                self.out.add("MAKE_CELL", slot + self.slot_shift)

    def tick(self, pc: int, ticker: int, written: Collection[int]) -> None:
        """Takes an item from that ticker, and returns `(pc, state)` if it has none."""
        out, go_on = self.out, object()
        out.position, out.catch = on_line(self.program.instructions[pc].line), self.catch_at(pc)
        out.load_constant(next)
        out.make_callee()
        out.add("COPY", len(self.program.encodings[pc].layout) + 3)
        out.load_constant(ticker)
        out.load_item()
        out.load_constant(False)
        out.call(2)
        out.jump("POP_JUMP_IF_TRUE", go_on)
        self.return_state(pc, written)
        out.mark(go_on)

    def return_state(self, pc: int, written: Collection[int]) -> None:
        """Returns `(pc, state)`. Only the slots in `written` may have been filled or emptied."""
        out, count, layout = self.out, self._slot_count, self.program.encodings[pc].layout
        out.position, out.catch = on_line(self.program.instructions[pc].line), None
        out.load_constant(pc)
        out.add("SWAP", len(layout) + 2)  # The pc goes to the bottom, the marks to the top.
        out.add("UNPACK_SEQUENCE", self._tickers + count)
        for _ in range(self._tickers):
            out.add("POP_TOP")
        for slot in range(count):
            if slot in written:
                self._load_or_unbound(slot + self.slot_shift)
            else:
                self._load_as_marked(slot + self.slot_shift)
        size = count
        for index, entry in enumerate(layout):
            distance = size + count + len(layout) - index
            if entry == VALUE:
                out.add("COPY", distance)
            elif entry == SAVED_LOCAL:
                out.add("PUSH_NULL")
                out.add("SWAP", distance + 1)
                out.add("STORE_FAST", _STATE_SLOT)
                self._load_or_unbound(_STATE_SLOT)
            size += entry not in HIDDEN
        out.add("BUILD_LIST", size)
        if count:  # Drop the marks from under the list, all at once.
            out.add("SWAP", count + 1)
            out.add("BUILD_TUPLE", count)
            out.add("POP_TOP")
        for entry in reversed(layout):
            out.add("SWAP", 2)
            if entry == VALUE:
                out.add("POP_TOP")
            else:
                out.add("STORE_FAST", _STATE_SLOT)  # POP_TOP cannot take a NULL.
        if layout.strip(VALUE) and not self.slot_shift:
            self._restore_first_slot()
        out.add("BUILD_TUPLE", 2)
        out.add("RETURN_VALUE")

    def finish(self) -> CodeType:
        code = self.program.code
        self.end()
        flags = code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        if not self.suspends:
            flags &= ~(SUSPENDS | inspect.CO_ITERABLE_COROUTINE)
        return self.out.finish(
            stack_size=2 * (code.co_stacksize + self._slot_count) + self._tickers + 8,
            flags=flags | (inspect.CO_VARARGS if self._is_starred else 0),
            argcount=0 if self._is_starred else 1,
            posonlyargcount=0,
            kwonlyargcount=0,
            varnames=code.co_varnames or (".state",),
        )

    def _cell_slots(self, pc: int) -> set[int]:
        """The slots in which CPython takes a cell for granted at `pc`."""
        program = self.program
        slots = set(range(self._slot_count - len(program.code.co_freevars), self._slot_count))
        slots.update(each.arg for each in program.instructions[: min(pc, program.body_start)])
        return slots - program.comprehension_slots

    def _load_from_state(self, index: int) -> None:
        self.out.load_slot(_STATE_SLOT)
        self.out.load_constant(index)
        self.out.load_item()

    def _jump_if_bound(self, label: object) -> None:
        self.out.add("COPY", 1)
        self.out.load_constant(UNBOUND)
        self.out.add("IS_OP", 0)
        self.out.jump("POP_JUMP_IF_FALSE", label)

    def _load_stack(self, layout: str) -> None:
        index = self._slot_count
        for entry in layout:
            if entry in HIDDEN:
                self.out.add("PUSH_NULL")
                continue
            self._load_from_state(index)
            index += 1
            if entry == SAVED_LOCAL:
                self._unbound_to_null()

    def _unbound_to_null(self) -> None:
        bound = object()
        self._jump_if_bound(bound)
        self.out.add("POP_TOP")
        self.out.add("PUSH_NULL")
        self.out.mark(bound)

    def _fill_slot(self, slot: int, needs_cell: bool, to_marks: int | None) -> None:
        out, real = self.out, slot + self.slot_shift
        bound, done = object(), object()
        self._jump_if_bound(bound)
        if to_marks is None or needs_cell:
            out.add("POP_TOP")
        else:
            out.add("COPY", to_marks)
            out.load_constant(self._tickers + self._slot_count - 1 - slot)
            out.add("STORE_SUBSCR")
        if real == _STATE_SLOT or slot >= self._slot_count - len(self.program.code.co_freevars):
            out.add("DELETE_FAST", real)
        if needs_cell:
            out.add("MAKE_CELL", real)
        out.jump("JUMP", done)
        out.mark(bound)
        out.add("STORE_FAST", real)
        out.mark(done)

    def _restore_first_slot(self) -> None:
        """From the new state, on top of the stack: the frame may outlive the call, by sys._getframe."""
        out = self.out
        out.add("COPY", 1)
        out.load_constant(0)
        out.load_item()
        self._unbound_to_null()
        out.add("STORE_FAST", _STATE_SLOT)

    def _load_as_marked(self, slot: int) -> None:
        """The marks are unpacked, and each earlier slot's value is above them."""
        out, bound, done = self.out, object(), object()
        out.add("COPY", self._slot_count)
        out.jump("POP_JUMP_IF_NONE", bound)
        out.load_constant(UNBOUND)
        out.jump("JUMP", done)
        out.mark(bound)
        out.load_slot(slot)
        out.mark(done)

    def _load_or_unbound(self, slot: int) -> None:
        """Goes through a cell, the only thing that takes a slot's content without minding a NULL."""
        out, empty, done = self.out, object(), object()
        out.add("MAKE_CELL", slot)
        out.load_slot(slot)
        out.add("PUSH_NULL")
        out.add("STORE_FAST", slot)
        out.add("MAKE_CELL", slot)
        out.load_slot(slot)  # An empty cell, to compare with.
        out.add("COPY", 2)
        out.add("STORE_FAST", slot)
        out.add("COMPARE_OP", _EQUALS)
        out.jump("POP_JUMP_IF_TRUE", empty)
        out.add("LOAD_DEREF", slot)
        out.add("COPY", 1)
        out.add("STORE_FAST", slot)
        out.jump("JUMP", done)
        out.mark(empty)
        out.add("DELETE_FAST", slot)
        out.load_constant(UNBOUND)
        out.mark(done)
