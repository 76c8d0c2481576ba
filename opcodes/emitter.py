"""Writes a program's instructions out again as CPython's own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable
from types import CoroutineType
from typing import Any, Final, TypeAlias

from opcodes.assembler import Assembler, Catch, on_line
from opcodes.disassemble import CONDITION_OPS, LANDINGS, SLOT_OPS, CPythonOp
from opcodes.instructions import Opcode
from opcodes.layouts import CALL_OPS, HIDDEN, call_size
from opcodes.liveness import all_successors
from opcodes.program import DecodedProgram
from opcodes.versions import VERSION

OnCall: TypeAlias = Callable[[Any], Any]

SUSPENDS: Final = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
ENTRY: Final = "entry"
_MAY_ENTER_PYTHON: Final = CALL_OPS | {"FOR_ITER", "SEND", "LOAD_ATTR", "LOAD_METHOD", "BINARY_SUBSCR"}
_STOP_ITERATION: Final = "stop iteration"
_STOP_ITERATION_ERROR: Final = 3  # The intrinsic that turns StopIteration into RuntimeError.


def reachable(program: DecodedProgram, starts: Iterable[int], stops: Collection[int] = ()) -> set[int]:
    """The pcs that control can arrive at from `starts`, going no further than `stops`."""
    found = set(starts)
    pending = list(found)
    while pending:
        pc = pending.pop()
        if pc not in stops:
            fresh = set(all_successors(program.instructions, pc)) - found
            found |= fresh
            pending += fresh
    return found


def _bind_special(*found: Any) -> Any:
    """LOAD_SPECIAL gives either a bound method, or a self and its method."""
    if len(found) == 1:
        return found[0]
    owner, method = found
    return type(method).__get__(method, owner, type(owner))


class CodeEmitter:
    """The label of an instruction is its pc. Instructions keep their order, so jumps keep their direction."""

    def __init__(self, program: DecodedProgram, *, suspends: bool, on_call: OnCall | None = None) -> None:
        self.program = program
        self.out = Assembler(program.code)
        self.suspends = suspends
        self.on_call = on_call
        self.intercepts_in_loops = True
        self.binds_methods = on_call is not None
        self.real_iterators: Collection[int] = ()  # The places on the stack at which an INDEX has to be NULL.
        self.slot_shift = 0  # Slots of ours before the program's.
        self.stack_shift = 0  # Stack entries of ours under the program's.
        self._landings: dict[int, int] = {}

    def copy_free_variables(self) -> None:
        if self.program.code.co_freevars:
            self.out.add("COPY_FREE_VARS", len(self.program.code.co_freevars))

    def become_generator(self) -> None:
        line = self.program.code.co_firstlineno
        self.out.position, self.out.catch = on_line(line), None
        self.out.add("RETURN_GENERATOR")
        self.out.add("POP_TOP")

    def start(self, line: int, catch: Catch | None = None) -> None:
        """Tracers and other threads see the frame from here on, so its cells must be in place."""
        self.out.position, self.out.catch = on_line(line), catch or self._outermost_catch()
        self.out.add("RESUME", 0)
        self.out.catch = None

    def perform_all(self) -> None:
        """The whole program, from a frame that is as a call leaves it."""
        for pc in range(len(self.program.instructions)):
            if pc == self.program.body_start:
                if self.suspends:
                    self.become_generator()
                self.start(self.program.code.co_firstlineno)
            self.arrive(pc)
            self.perform(pc)

    def arrive(self, pc: int) -> None:
        """Marks where jumps to `pc` land."""
        if pc in self._landings:
            source = self._landings[pc]
            op = self.program.encodings[source].op
            self.out.position, self.out.catch = op.position, self.catch_at(source)
            if op.name == "SEND":
                self.out.mark(("thrown", pc))
                self.out.add("CLEANUP_THROW")
            self.out.mark(("landing", pc))
            for name in LANDINGS[op.name]:
                self.out.add(name)
        self.out.mark(pc)

    def perform(self, pc: int) -> None:
        encoding, out = self.program.encodings[pc], self.out
        out.catch = self.catch_at(pc)
        for op in encoding.prelude:
            out.position = op.position
            self._add(op)
        op, target = encoding.op, self.program.instructions[pc].target
        out.position = op.position
        if op.name == "YIELD_VALUE":
            self._yield(pc)
            return
        if op.name in _MAY_ENTER_PYTHON:
            out.open_range()
        if op.name in CONDITION_OPS and VERSION >= (3, 13):
            out.add("TO_BOOL")
        if op.name in CALL_OPS and self._intercepts(pc):
            size = call_size(op)
            self._replace_callee(size - (encoding.op_layout[-size] in HIDDEN))
        if op.name == "GET_ITER" and len(encoding.op_layout) in self.real_iterators:
            self._get_real_iterator(op)
        elif target is None:
            self._add(op)
        elif op.name in LANDINGS:
            self._landings[target] = pc
            out.jump(op.name, ("landing", target))
        else:
            out.jump(op.name, target)

    def _intercepts(self, pc: int) -> bool:
        return self.on_call is not None and (self.intercepts_in_loops or not self.program.flow.loops_around(pc))

    def end(self) -> None:
        if self._outermost_catch() is not None:
            self.out.position, self.out.catch = (None, None, None, None), None
            self.out.mark(_STOP_ITERATION)
            self.out.add("CALL_INTRINSIC_1", _STOP_ITERATION_ERROR)
            self.out.add("RERAISE", 1)

    def catch_at(self, pc: int) -> Catch | None:
        handler = self.program.encodings[pc].handler
        if handler is None:
            return self._outermost_catch()
        return Catch(handler.target, handler.depth + self.stack_shift, handler.pushes_lasti)

    def _outermost_catch(self) -> Catch | None:
        return Catch(_STOP_ITERATION, 0, True) if self.suspends and VERSION >= (3, 12) else None

    def _add(self, op: CPythonOp) -> None:
        out, name, arg = self.out, op.name, op.arg
        match name:
            case "SKIP":
                pass
            case "LOAD_CONST":
                out.load_constant(arg)
            case "LOAD_FAST":
                out.load_slot(arg + self.slot_shift)
            case "BINARY_SUBSCR":
                out.load_item()
            case "CALL":
                out.call(*arg)
            case "LOAD_ATTR" | "LOAD_METHOD" | "LOAD_SUPER_METHOD":
                self._load_attribute(name, arg)
            case "GET_BARE_ITER":
                self._call_on_top(iter)
            case "LOAD_SPECIALS":
                self._enter_with(*arg)
            case _:
                out.add(name, arg + self.slot_shift if name in SLOT_OPS else arg)

    def _call_on_top(self, function: Callable[[Any], object]) -> None:
        """From 3.13 on. The top of the stack goes where a method has its self."""
        self.out.load_constant(function)
        self.out.add("SWAP", 2)
        self.out.call(0)

    def _get_real_iterator(self, op: CPythonOp) -> None:
        """A state has no room for a sequence and its position."""
        out, ordinary, done = self.out, object(), object()
        if op.arg:  # `yield from` has its own rule for coroutines.
            out.add("COPY", 1)
            self._call_on_top(type)
            out.load_constant(CoroutineType)
            out.add("IS_OP", 0)
            out.jump("POP_JUMP_IF_FALSE", ordinary)
            self._add(op)
            out.jump("JUMP", done)
        out.mark(ordinary)
        self._call_on_top(iter)
        out.add("PUSH_NULL")
        out.mark(done)

    def _load_attribute(self, name: str, arg: int) -> None:
        is_method = name != "LOAD_ATTR"
        keeps_self_apart = is_method and not self.binds_methods
        if name == "LOAD_SUPER_METHOD":
            self.out.add("LOAD_SUPER_ATTR", arg | keeps_self_apart)
        elif VERSION >= (3, 12):
            self.out.add("LOAD_ATTR", arg << 1 | keeps_self_apart)
        else:
            self.out.add("LOAD_METHOD" if keeps_self_apart else "LOAD_ATTR", arg)
        if is_method and not keeps_self_apart:
            self.out.make_callee()

    def _enter_with(self, exit_method: int, enter_method: int) -> None:
        out = self.out
        out.add("COPY", 1)
        out.add("LOAD_SPECIAL", exit_method)
        out.load_constant(_bind_special)
        out.add("SWAP", 3)
        out.call(1)
        out.make_callee()
        out.add("SWAP", 2)
        out.add("SWAP", 3)
        out.add("LOAD_SPECIAL", enter_method)
        out.call(0)

    def _replace_callee(self, distance: int) -> None:
        out, skipped = self.out, object()
        out.load_constant(self.on_call)
        if VERSION >= (3, 13):
            out.add("TO_BOOL")
        out.jump("POP_JUMP_IF_FALSE", skipped)
        out.load_constant(self.on_call)
        out.make_callee()
        out.add("COPY", distance + 2)
        out.call(1)
        out.add("SWAP", distance + 1)
        out.add("POP_TOP")
        out.mark(skipped)

    def _yield(self, pc: int) -> None:
        out, encoding = self.out, self.program.encodings[pc]
        if not self.suspends:
            out.catch = None
            out.load_constant(RuntimeError)
            out.make_callee()
            out.load_constant(f"resumed code of {self.program.code.co_qualname} cannot yield: use revive")
            out.call(1)
            out.add("RAISE_VARARGS", 1)
            return
        before = self.program.instructions[pc - 1]
        if before.opcode is Opcode.SEND and "SEND" in LANDINGS:
            out.catch = Catch(("thrown", before.target), len(encoding.op_layout) + self.stack_shift)
        yield_arg, resume_arg = encoding.op.arg
        out.add("YIELD_VALUE", yield_arg)
        out.catch = self.catch_at(pc)
        out.add("RESUME", resume_arg)
