"""A code object, decoded into neutral instructions."""

from __future__ import annotations

import weakref
from collections import deque
from functools import cached_property
from types import CodeType
from typing import Any, Final, NamedTuple

from opcodes.control_flow import ControlFlow
from opcodes.disassemble import SLOT_OPS, CPythonOp, read_ops
from opcodes.genexprs import has_prologue, taking_an_iterator
from opcodes.instructions import ExceptionHandler, Instruction, Opcode
from opcodes.layouts import EXCEPTION, GENEXPR, VALUE, find_layouts, neutral_depth
from opcodes.liveness import successors
from opcodes.normalise import meaning
from opcodes.versions import UNKNOWN_PYTHON

_FRAME_READERS: Final = frozenset({"locals", "vars", "dir", "eval", "exec"})


class Encoding(NamedTuple):
    """How CPython performs one neutral instruction."""

    layout: str  # Before the prelude.
    prelude: tuple[CPythonOp, ...]  # Only moves NULLs.
    op: CPythonOp
    op_layout: str
    handler: ExceptionHandler | None  # Its target is a pc, but its depth counts NULLs.


class DecodedProgram:
    """Get one from `decode`. Every pc is reachable from pc 0."""

    def __init__(self, code: CodeType) -> None:
        self.code: Final = code
        cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
        self.slot_names: Final = code.co_varnames + cells + code.co_freevars
        instructions, encodings = _translate(code)
        self.instructions: Final = instructions
        self.encodings: Final = encodings
        self.depths: Final = tuple(neutral_depth(encoding.layout) for encoding in encodings)

    def __repr__(self) -> str:
        return f"<DecodedProgram {self.code.co_qualname}, {len(self.instructions)} instructions>"

    def resumable(self, pc: int) -> bool:
        """False where an exception is in flight or is being handled."""
        return EXCEPTION not in self.encodings[pc].layout

    def catches(self, pc: int) -> bool:
        """Whether an exception at `pc` reaches an `except`, `finally` or `with` of this frame."""
        handler = self.instructions[pc].handler
        while handler is not None:
            if self.encodings[handler.target].op.name in ("PUSH_EXC_INFO", "END_ASYNC_FOR"):
                return True
            handler = self.instructions[handler.target].handler
        return False

    def successors(self, pc: int) -> frozenset[int]:
        """Where control may go from `pc` without an exception."""
        return frozenset(successors(self.instructions, pc))

    @cached_property
    def loop_headers(self) -> frozenset[int]:
        """The targets of backward jumps: every loop header, and perhaps more."""
        return frozenset(
            instruction.target
            for pc, instruction in enumerate(self.instructions)
            if instruction.target is not None and instruction.target <= pc
        )

    @cached_property
    def body_start(self) -> int:
        """The first pc after the function has made its cells."""
        return next(pc for pc, each in enumerate(self.instructions) if each.opcode is not Opcode.MAKE_CELL)

    @cached_property
    def comprehension_slots(self) -> frozenset[int]:
        """The slots that an inlined comprehension empties for a while."""
        return frozenset(each.arg for each in self.instructions if each.opcode is Opcode.TAKE_LOCAL)

    @cached_property
    def flow(self) -> ControlFlow:
        return ControlFlow(self.instructions, self._implicit_reads())

    def _implicit_reads(self) -> frozenset[int]:
        """The slots that something other than a neutral instruction may read."""
        slots = set()
        if "__class__" in self.code.co_freevars:  # super() finds its arguments in the frame.
            slots |= {0, self.slot_names.index("__class__")}
        for instruction, encoding in zip(self.instructions, self.encodings, strict=True):
            if instruction.opcode is Opcode.LOAD_GLOBAL and instruction.arg in _FRAME_READERS:
                return frozenset(range(len(self.slot_names)))
            if instruction.opcode is Opcode.OTHER and encoding.op.name in SLOT_OPS:
                slots.add(encoding.op.arg)
        return frozenset(slots)


# A program holds its code, so the id stays that code's for as long as the entry exists.
_programs: Final[weakref.WeakValueDictionary[int, DecodedProgram]] = weakref.WeakValueDictionary()
_recent: Final[deque[DecodedProgram]] = deque(maxlen=256)


def opcode_count(code: CodeType) -> int:
    """About as many as its program has instructions, and seldom twice as many. It is far quicker than decoding."""
    opcodes = code.co_code[::2]
    return len(opcodes) - opcodes.count(0)  # Zero is an inline cache.


def decode(code: CodeType) -> DecodedProgram:
    """The program of `code`: the same object for as long as anything holds it."""
    program = _programs.get(id(code))
    if program is None:
        if not isinstance(code, CodeType):
            raise TypeError(f"decode needs a code object, not {type(code).__name__}")
        if UNKNOWN_PYTHON:
            raise NotImplementedError(UNKNOWN_PYTHON)
        program = _programs.setdefault(id(code), DecodedProgram(code))
        _recent.append(program)
    return program


def _translate(code: CodeType) -> tuple[tuple[Instruction, ...], tuple[Encoding, ...]]:
    ops = read_ops(code)
    reachable = [(i, ops[i], layout) for i, layout in enumerate(find_layouts(ops)) if layout is not None]
    own_starts = {op.target for _, op, _ in reachable if op.name != "SKIP"}
    own_starts |= {index for index, op, _ in reachable if op.name == "RETURN_VALUE"}

    # An operation with no neutral meaning joins the next one, unless that is a return or a jump lands on it.
    groups: list[tuple[tuple[Opcode, Any], Encoding]] = []
    pc_of: dict[int, int] = {}
    prelude: list[CPythonOp] = []
    start = None
    for position, (index, op, marked) in enumerate(reachable):
        pc_of[index], layout = len(groups), marked.replace(GENEXPR, VALUE)
        if op.name == "LOAD_CONST" and has_prologue(op.arg):
            op = op.becomes(op.name, taking_an_iterator(op.arg))
        elif op.name == "CALL" and marked[-2] == GENEXPR:
            taking = Encoding(start or layout, tuple(prelude), op.becomes("GET_BARE_ITER"), layout, None)
            groups.append(((Opcode.GET_ITER, None), taking))
            prelude, start = [], None
        start = layout if start is None else start
        neutral = meaning(code, op, layout)
        if neutral is None and reachable[position + 1][0] not in own_starts:
            prelude.append(op)
            continue
        groups.append((neutral or (Opcode.NOP, None), Encoding(start, tuple(prelude), op, layout, None)))
        prelude, start = [], None

    instructions, encodings = [], []
    line = code.co_firstlineno
    for (opcode, arg), encoding in groups:
        op = encoding.op
        line = op.position[0] or line
        target = None if op.target is None or opcode is Opcode.NOP else pc_of[op.target]
        handler = op.handler
        if handler is not None and handler.depth <= len(encoding.op_layout):
            encoding = encoding._replace(
                handler=ExceptionHandler(pc_of[handler.target], handler.depth, handler.pushes_lasti)
            )
            depth = neutral_depth(encoding.op_layout[: handler.depth])
            handler = ExceptionHandler(pc_of[handler.target], depth, handler.pushes_lasti)
        else:
            handler = None
        instructions.append(Instruction(opcode, arg, line, target, handler))
        encodings.append(encoding)
    return tuple(instructions), tuple(encodings)
